//! The rules that change what is sent: where layers go, and how history is rewritten.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

use super::StrategyFile;
use crate::error::Error;
use crate::trace::{Agent, Changes, Layer, Name, Thread};
use crate::units::{Duration, Tokens};

/// The `place`, `rewrite` and `subagents` parts of a strategy file. Parse one from such a file's text.
#[derive(Clone, Debug, Default)]
pub struct Assembly {
    pub(crate) place: Vec<Place>,
    pub(crate) rewrite: Vec<Rewrite>,
    pub(crate) subagents: Subagents,
}

impl Assembly {
    pub(crate) fn is_empty(&self) -> bool {
        self.place.is_empty() && self.rewrite.is_empty() && self.subagents == Subagents::Recorded
    }
}

impl FromStr for Assembly {
    type Err = Error;
    fn from_str(text: &str) -> Result<Assembly, Error> {
        text.parse::<StrategyFile>().map(|file| file.assembly)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subagents {
    #[default]
    Recorded,
    /// Each continues the prompt of the agent that started it.
    Fork,
    /// Each begins with none of that agent's history.
    Fresh,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Place {
    pub layers: Vec<Name>,
    pub changes: Vec<Changes>,
    pub at: At,
    pub refresh: Refresh,
    pub sort: bool,
    pub cap: Option<Size>,
    pub omit_for_subagents: bool,
    /// The size of a layer to add, under the first name, where a prompt has none of them.
    pub add: Option<Tokens>,
    /// A preset describes a whole harness, so it is no fault that a trace lacks one of its layers.
    #[serde(skip)]
    pub optional: bool,
    /// Whether its names also select the layers with those roles, even where a layer has the name.
    #[serde(skip)]
    pub names_are_roles: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum At {
    /// Before all other system text.
    Top,
    /// In the order of the rules, in the places that these layers had.
    #[default]
    System,
    /// After all other system text.
    End,
    /// Messages between the system prompt and the history.
    Prefill,
    /// After the person's message, when it has changed. It stays in the history.
    Turn,
    /// After the last marker, in this request only.
    Tail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refresh {
    /// Whenever it changed in the logs.
    #[default]
    Live,
    /// It differs on every call, as a clock with seconds does.
    Request,
    Turn,
    /// Frozen until the history is compacted.
    Session,
}

impl Refresh {
    /// Whether a request keeps the content that its thread sent before.
    pub fn holds(self, is_turn: bool) -> bool {
        self == Refresh::Session || (self == Refresh::Turn && !is_turn)
    }
}

impl Place {
    pub fn fits_rate_of(&self, layer: &Layer) -> bool {
        self.changes.is_empty() || self.changes.contains(&layer.changes)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rewrite {
    #[serde(rename = "do")]
    pub action: Action,
    /// Only a larger prompt is rewritten.
    #[serde(default)]
    pub over: Size,
    /// Only after a longer gap.
    pub idle: Option<Duration>,
    /// The end of the history that stays whole; for pruning, the newest tool results.
    #[serde(default)]
    pub keep: Size,
    #[serde(default = "usual_summary")]
    pub summary: Size,
    #[serde(default)]
    pub call: SummaryCall,
    /// Nothing is done unless it frees this much.
    #[serde(default)]
    pub min_gain: Size,
    /// The whole prompt afterwards. What the summary and the kept end leave of it is context that the
    /// client loads again, such as project notes and open files.
    pub after: Option<Size>,
    /// What the agent then reads a second time, because it no longer has it.
    #[serde(default)]
    pub reread: Size,
    pub agent: Option<Agent>,
    /// As in the exported ledger.
    pub client: Option<Name>,
}

impl Rewrite {
    pub fn applies_to(&self, thread: &Thread) -> bool {
        self.agent.is_none_or(|agent| agent == thread.agent)
            && self.client.as_ref().is_none_or(|it| *it == thread.client)
    }

    pub fn fault(&self) -> Option<&'static str> {
        (self.after.is_some() && !self.action.restarts())
            .then_some("`after` goes with `do = \"compact\"` or `do = \"clear\"`")
    }
}

fn usual_summary() -> Size {
    Size {
        plus: 2_000,
        ..Size::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    /// All but the end of the history becomes a summary.
    Compact,
    /// At each turn, the agent's oldest turn is folded into a rolling summary.
    Micro,
    /// At each turn, old tool results become placeholders.
    Prune,
    /// At a turn, all but the end of the history is dropped, and no summary is written.
    Clear,
}

impl Action {
    /// Whether the conversation begins anew, so that frozen layers are loaded again.
    pub fn restarts(self) -> bool {
        matches!(self, Action::Compact | Action::Clear)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SummaryCall {
    /// A request of its own, which shares no prefix with the session.
    #[default]
    Separate,
    /// The session's prompt with an instruction added, so it reads the cache.
    Fork,
}

/// A number of tokens, or a share of the model's context window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct Size {
    window: f64,
    plus: i64,
    min: Tokens,
    max: Option<Tokens>,
}

impl Size {
    pub fn at(self, window: Tokens) -> Tokens {
        let size =
            Tokens(window.times(self.window).0.saturating_add_signed(self.plus)).max(self.min);
        self.max.map_or(size, |max| size.min(max))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
        struct TokensOrShare;
        impl<'de> de::Visitor<'de> for TokensOrShare {
            type Value = Size;
            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(
                    "a number of tokens, or a share of the window such as { window = 0.75 }",
                )
            }
            fn visit_i64<E: de::Error>(self, plus: i64) -> Result<Size, E> {
                if plus < 0 {
                    return Err(E::invalid_value(de::Unexpected::Signed(plus), &self));
                }
                Ok(Size {
                    plus,
                    ..Size::default()
                })
            }
            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Size, M::Error> {
                let size = Size::deserialize(de::value::MapAccessDeserializer::new(map))?;
                let is_share = (0.0..=1.0).contains(&size.window);
                is_share
                    .then_some(size)
                    .ok_or_else(|| de::Error::custom("`window` is a share from 0 to 1"))
            }
        }
        deserializer.deserialize_any(TokensOrShare)
    }
}
