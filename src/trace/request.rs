//! One API call, and the conversation that it belongs to.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Name, Node, Prefix, RequestId, RouteId, Seat, Tariff, ThreadId};
use crate::units::{Duration, Time, Tokens, Ttl, Usage};

/// Who holds a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Agent {
    /// The agent that a person talks to.
    Main,
    /// An agent that another one started.
    Subagent,
}

impl Agent {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Agent::Main => "main",
            Agent::Subagent => "subagent",
        }
    }
}

/// What a log shows of its prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Evidence {
    /// Token counts: prefixes are inferred from thread links and bills.
    Usage,
    /// Block hashes: prefixes are exact, without text.
    Structure,
    /// Request bodies: prefixes are exact.
    Content,
}

/// One conversation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Thread {
    /// The program that kept the log, such as `claude-code`.
    pub client: Name,
    pub evidence: Evidence,
    pub session: Name,
    pub agent: Agent,
    /// Tells apart the threads of one session.
    pub branch: Option<Name>,
    pub project: Option<Name>,
    pub user: Option<Name>,
    /// Threads in different workspaces never share a cache.
    pub workspace: Option<Name>,
}

impl Thread {
    /// The client of an application that is known only from its spans.
    pub const TELEMETRY: &str = "telemetry";

    /// The main thread of a session.
    pub fn new(client: &str, evidence: Evidence, session: Name) -> Thread {
        Thread {
            client: client.into(),
            evidence,
            session,
            agent: Agent::Main,
            branch: None,
            project: None,
            user: None,
            workspace: None,
        }
    }
}

/// Where a request went.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub provider: Name,
    /// In its plain spelling, without date or gateway prefix.
    pub model: Name,
}

/// A cache breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marker {
    /// The prefix to cache.
    pub at: Prefix,
    /// For how long.
    pub ttl: Ttl,
}

impl Marker {
    /// A marker that caches the prompt through `at`.
    pub fn new(at: Prefix, ttl: Ttl) -> Marker {
        Marker { at, ttl }
    }

    /// Gives the long TTL to all of some `markers`, in prompt order, that precede a long one.
    pub(crate) fn put_long_first(markers: &mut [Marker]) {
        let last_long = markers.iter().rposition(|marker| marker.ttl == Ttl::Long);
        for marker in &mut markers[..last_long.unwrap_or(0)] {
            marker.ttl = Ttl::Long;
        }
    }
}

/// How a request asks to be cached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Markers {
    /// In prompt order.
    pub placed: Vec<Marker>,
    /// The TTL of the breakpoint that some providers add themselves; `None` turns it off.
    pub implicit: Option<Ttl>,
}

impl Markers {
    /// The TTL of the longest cached prefix.
    pub fn ttl(&self) -> Ttl {
        Markers::ttl_of(&self.placed, self.implicit)
    }

    pub(super) fn ttl_of(placed: &[Marker], implicit: Option<Ttl>) -> Ttl {
        let last = placed.last().map(|marker| marker.ttl);
        last.or(implicit).unwrap_or_default()
    }
}

/// What a tool returned to a reply that called it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ToolResult {
    pub tool: Name,
    /// Its length in the log, which only serves to share tokens among the results of one reply.
    pub bytes: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// The provider's message or response id; with `no_id`, the file and line that logged it.
    pub id: Box<str>,
    pub no_id: bool,
    pub seat: Seat,
    pub thread: ThreadId,
    pub route: RouteId,
    /// The earlier request that this one continues.
    pub parent: Option<RequestId>,
    pub version: Option<Name>,
    /// Which of its provider's deployments, regions or upstream hosts served it. Each has a cache of
    /// its own. Calibrating removes the names unless the bills show that.
    pub host: Option<Name>,
    /// The reasoning effort, where a transcript logs it. A logged body has it among its settings.
    pub effort: Option<Name>,

    pub start: Time,
    pub first_token: Time,
    pub end: Time,
    /// The time that dates its price and puts it in a day. Every way of reading a log knows it.
    pub billed_at: Option<Time>,
    /// When a call that logged no usage last reused the parent's prompt.
    pub renewed: Option<Time>,

    /// The time since the start of the request before it in its thread.
    pub gap: Option<Duration>,

    pub billed: Option<Usage>,
    /// Whether the bill says what this one request cached. If it does not, all of its prompt stands
    /// as uncached, or else the counts are only a share of a sum.
    pub cache_counts: bool,
    /// Whether the log lost the provider's split of the writes by TTL, so that short ones may be long.
    pub lost_split: bool,
    /// The part of the bill that is not this prompt's, such as a server's inner calls. Replays add it as it is.
    pub extra_usage: Option<Box<Usage>>,
    pub tariff: Tariff,
    /// The provider's own reason for a miss.
    pub miss_label: Option<Name>,

    /// Whether a person's message set it off.
    pub turn: bool,
    /// Whether the client compacted the history since the parent.
    pub compacted: bool,
    /// Whether the log says that a person asked for that.
    pub compacted_by_hand: bool,
    /// The results of the tools that its reply called, where a transcript names them.
    pub tool_results: Option<Arc<[ToolResult]>>,
    pub prompt: Prefix,
    /// The whole prompt. What it has over the blocks of `prompt` is never cached.
    pub size: Tokens,
    pub markers: Markers,

    /// Whether the system prompt is an explicit cache, which the client had the server store.
    pub explicit_cache: bool,
    /// Whether the body has `messages`, which at OpenAI means the Chat Completions API.
    pub is_chat: bool,
    /// Whether the body is for Bedrock's Converse API, where a marker is a `cachePoint`.
    pub is_converse: bool,
    /// Where the server put the request's instructions after the input: the head that the prompt
    /// would have had with them at its top.
    pub head_with_instructions: Option<Node>,
}

impl Request {
    /// The bill of the prompt itself, if it says what was cached.
    pub fn prompt_bill(&self) -> Option<Usage> {
        if !self.cache_counts {
            return None;
        }
        let billed = self.billed?;
        Some(
            self.extra_usage
                .as_deref()
                .map_or(billed, |&extra_usage| billed - extra_usage),
        )
    }

    /// Whether its bill can go into a total of cache use, as a share of a sum can too.
    pub fn adds_to_cache_totals(&self) -> bool {
        self.billed
            .is_some_and(|billed| self.cache_counts || !billed.cached().is_zero())
    }

    /// All that was sent, with any instructions that the server put after the input at the top.
    pub fn whole_prompt(&self) -> Prefix {
        Prefix {
            head: self.head_with_instructions.unwrap_or(self.prompt.head),
            ..self.prompt
        }
    }

    pub fn output(&self) -> Tokens {
        let extra_usage = self
            .extra_usage
            .as_ref()
            .map_or(Tokens::ZERO, |extra_usage| extra_usage.output);
        self.billed
            .map_or(Tokens::ZERO, |billed| billed.output - extra_usage)
    }
}
