//! Why a request can miss the cache, and what to do about each.

use serde::{Deserialize, Serialize};

use crate::strategy::Effect;

/// Why a request missed the cache. It displays as its name, and is parsed from that.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The first use of a prompt.
    Cold,
    /// A pause that outlasted the cache.
    Expired,
    /// A clock or other per-request value in the prefix.
    Timestamp,
    /// A tool added, removed or edited.
    ToolsChanged,
    /// The same items in another order.
    Reordered,
    /// A change of white space alone.
    Whitespace,
    /// The same text in another format.
    Formatting,
    /// Per-user data in a prefix that sessions could share.
    PerUser,
    /// A rewritten part of the system prompt.
    LayerChanged,
    /// Earlier messages edited or dropped.
    HistoryRewritten,
    /// A history replaced by a shorter one.
    Compaction,
    /// A switch of model within a conversation.
    ModelChanged,
    /// A change of a setting that is part of the cache key.
    SettingsChanged,
    /// A turn too long for the provider to look back over.
    Lookback,
    /// A prefix too short to be cached.
    BelowMinimum,
    /// Repeated tokens that no cache marker covers.
    Unmarked,
    /// Parallel requests that raced one write.
    Concurrent,
    /// Top-level instructions, which the model never caches.
    InstructionsLast,
    /// A miss for which the logs show no reason.
    Unexplained,
    /// A move to another deployment, account, workspace or upstream host.
    HostChanged,
}

impl Cause {
    /// What happened, in a few words.
    pub(crate) fn about(self) -> &'static str {
        match self {
            Cause::Cold => "the first use of a prompt",
            Cause::Expired => "a pause that outlasted the cache",
            Cause::Timestamp => "a clock or other per-request value in the prefix",
            Cause::ToolsChanged => "a tool added, removed or edited",
            Cause::Reordered => "the same items in another order",
            Cause::Whitespace => "a change of white space alone",
            Cause::Formatting => "the same text in another format",
            Cause::PerUser => "per-user data in a prefix that sessions could share",
            Cause::LayerChanged => "a rewritten part of the system prompt",
            Cause::HistoryRewritten => "earlier messages edited or dropped",
            Cause::Compaction => "a history replaced by a shorter one",
            Cause::ModelChanged => "a switch of model within a conversation",
            Cause::SettingsChanged => "a change of a setting that is part of the cache key",
            Cause::Lookback => "a turn too long for the provider to look back over",
            Cause::BelowMinimum => "a prefix too short to be cached",
            Cause::Unmarked => "repeated tokens that no cache marker covers",
            Cause::Concurrent => "parallel requests that raced one write",
            Cause::InstructionsLast => "top-level instructions, which this model never caches",
            Cause::Unexplained => "a miss for which the logs show no reason",
            Cause::HostChanged => "a move to a host that has a cache of its own",
        }
    }

    pub(crate) fn fix(self) -> &'static str {
        match self {
            Cause::Cold => "None is needed: a prompt's first use has nothing to read.",
            Cause::Expired => "Ask for the long TTL on every marker.",
            Cause::Timestamp => "Move the value to the newest message, after the last marker.",
            Cause::ToolsChanged => "Send all of these tools from the start, in every request.",
            Cause::Reordered => "Sort tools, files and JSON keys before building the prompt.",
            Cause::Whitespace => "Trim each part and settle its line endings before joining them.",
            Cause::Formatting => "Render with one locale, one kind of quote and one Unicode form.",
            Cause::PerUser => "Put what all sessions share first, and a marker after it.",
            Cause::LayerChanged => {
                "Keep the system prompt as the conversation began, and add what changes as a message."
            }
            Cause::HistoryRewritten => {
                "Only append: resend old messages unchanged, and add what is new after them."
            }
            Cause::Compaction => {
                "None is needed: a compaction usually saves more later on than its miss costs."
            }
            Cause::ModelChanged => "Keep one model for a conversation; use subagents for others.",
            Cause::HostChanged => {
                "Send every request of a prompt to one host, account and workspace."
            }
            Cause::SettingsChanged => "Choose the settings once, when a conversation starts.",
            Cause::Lookback => "Keep a marker where the previous request had its last.",
            Cause::BelowMinimum => "Lengthen the shared prefix to the model's minimum.",
            Cause::Unmarked => "Put a marker at the end of what the next request repeats.",
            Cause::Concurrent => "Send one request first, and the others once its reply begins.",
            Cause::InstructionsLast => {
                "Send the instructions as a developer message at the start of the input."
            }
            Cause::Unexplained => {
                "Log request bodies to rule out a change; if there is none, the provider missed."
            }
        }
    }

    /// What its fix does to what the model sees. Keeping a tool, a setting or a model as it was
    /// counts as a freeze.
    pub(crate) fn effect(self) -> Effect {
        use Cause::*;
        match self {
            Cold | Expired | Lookback | Unmarked | Concurrent | Unexplained | HostChanged
            | Compaction => Effect::None,
            Timestamp | Reordered | Whitespace | Formatting | PerUser | BelowMinimum
            | InstructionsLast => Effect::Moves,
            ToolsChanged | LayerChanged | HistoryRewritten | ModelChanged | SettingsChanged => {
                Effect::Freezes
            }
        }
    }

    /// The fix for somebody who uses an agent and does not write its prompts, if there is one.
    pub(crate) fn habit(self) -> Option<&'static str> {
        Some(match self {
            Cause::ToolsChanged => "Connect MCP servers and plugins before a session, not in it.",
            Cause::LayerChanged => "Change instructions, modes and versions between sessions.",
            Cause::HistoryRewritten => {
                "Avoid resuming or rewinding long sessions, which clients rebuild."
            }
            Cause::SettingsChanged => {
                "Choose the effort, thinking and speed before a session, not in it."
            }
            Cause::Unmarked => "Turn the client's caching on, and let no gateway strip it.",
            Cause::Cold
            | Cause::Expired
            | Cause::Compaction
            | Cause::ModelChanged
            | Cause::HostChanged
            | Cause::Unexplained => self.fix(),
            _ => return None,
        })
    }
}

/// A kind of miss for which the usual fix of its cause would be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Special {
    /// Claude Code's billing line, which a proxy has made a part of the system prompt.
    BillingLine,
    /// The server, and not the client, dropped earlier thinking.
    ServerDropsThinking,
    /// The first image or citation of a conversation, which is part of the cache key.
    FirstImage,
    /// The log shows the whole prompt, and the provider promises a hit on it.
    UnchangedPrompt,
    /// The same at a provider that promises none.
    BestEffort,
    /// The bills show that a prompt got shorter, and nothing shows why.
    Shrunk,
    /// Tools that differ between two conversations, and not within one.
    OtherTools,
    /// A `prompt_cache_key` that differs between requests with the same prefix.
    OtherCacheKey,
    /// An agent marks its prompts, but not where a later one stops repeating them.
    MarkerElsewhere,
}

impl Special {
    /// Its fix, or `None` for that of its cause.
    pub fn fix(self) -> Option<&'static str> {
        Some(match self {
            Special::BillingLine => {
                "Have the proxy drop the line `x-anthropic-billing-header`, as Anthropic's own server does."
            }
            Special::ServerDropsThinking => {
                "Have the server keep earlier thinking: add a `clear_thinking_20251015` edit with `keep` set to `all` to `context_management`."
            }
            Special::FirstImage => {
                "None: the provider writes a conversation anew when its first image or citation comes."
            }
            Special::UnchangedPrompt => {
                "None is known. Check that nothing after the logger edits requests or switches accounts."
            }
            Special::BestEffort => "None: this provider's cache can miss an unchanged prompt.",
            Special::Shrunk => {
                "None is known: the client took something out of the history, such as old thinking or tool results."
            }
            Special::OtherTools => {
                "Give these conversations the same tools, so that they share a cache."
            }
            Special::OtherCacheKey => {
                "Send one `prompt_cache_key` with all requests that share a prefix."
            }
            Special::MarkerElsewhere => return None,
        })
    }

    /// Whether no change that can be priced would avoid it.
    pub fn is_unavoidable(self) -> bool {
        use Special::*;
        matches!(self, FirstImage | UnchangedPrompt | BestEffort | Shrunk)
    }

    /// Whether somebody who uses an agent, and does not write its prompts, can act on it.
    pub fn suits_agents(self) -> bool {
        !matches!(
            self,
            Special::ServerDropsThinking | Special::OtherCacheKey | Special::MarkerElsewhere
        )
    }
}
