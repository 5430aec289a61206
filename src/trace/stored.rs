//! A trace as a text-free file: a header, and then a JSON line for each thread, block and call.
//! Lines refer to earlier ones by their number `n`.
//!
//! Users keep these files. A change here needs a new [`VERSION`], and must still read the old ones.

use serde::{Deserialize, Serialize};

use super::{Boundary, Changes, Digest, Kind, Markable, Name, Tariff, Thread, ToolResult};
use crate::units::{Time, Tokens, Ttl, Usage};

pub(crate) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    CachereplayTrace(Header),
    Thread {
        n: u32,
        #[serde(flatten)]
        thread: Thread,
    },
    Block(Block),
    Call(Box<Call>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub version: u32,
    /// How many `call` lines follow, so that a file which was cut short shows it.
    #[serde(default)]
    pub calls: usize,
    /// Calls that the logs showed to have happened, without their usage.
    #[serde(default)]
    pub unlogged_calls: u32,
    /// Codes and messages.
    #[serde(default)]
    pub warnings: Vec<(String, String)>,
}

/// A block in its place, and so the chain that ends in it. Number 0 is the empty chain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    pub n: u32,
    pub after: u32,
    /// Of its content. A block whose content the logs did not show is known by its first call.
    pub sha256: Digest,
    /// The size of its content, where the logs showed that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u32>,
    pub tokens: u32,
    /// Its size before any bill's cache counts were used, where that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blind_tokens: Option<u32>,
    pub kind: Kind,
    pub opens: Boundary,
    pub carry: Markable,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<(Name, Changes)>,
    /// Its layer's roles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub roles: Vec<Name>,
    /// A layer file forbade freezing its layer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fresh: bool,
    /// A layer file forbade moving its layer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// A tool's name, or the name that a layered log gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Name>,
}

/// A request. Its fields are those of [`Request`](super::Request).
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub n: u32,
    pub id: Box<str>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_id: bool,
    pub thread: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    pub provider: Name,
    pub model: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Name>,
    /// A hash, since a host's name can be private.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Name>,
    pub start: Time,
    /// Milliseconds from `start`, as are the next three.
    pub first_token: i64,
    pub end: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewed: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed: Option<Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried: Option<Counts>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_cache_counts: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_split: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tariff: Tariff,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub miss_label: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub compacted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub compacted_by_hand: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_results: Vec<ToolResult>,
    /// Left out for transcripts, whose prefixes are inferred anew from all the bills at hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Prompt>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Parent {
    Number(u32),
    /// One that a filter left out. Another file may have it.
    Id(Box<str>),
}

/// Uncached, read, short writes, long writes and output.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Counts(pub [Tokens; 5]);

impl From<Usage> for Counts {
    fn from(usage: Usage) -> Counts {
        Counts([
            usage.uncached,
            usage.read,
            usage.write_short,
            usage.write_long,
            usage.output,
        ])
    }
}

impl From<Counts> for Usage {
    fn from(Counts([uncached, read, write_short, write_long, output]): Counts) -> Usage {
        Usage {
            uncached,
            read,
            write_short,
            write_long,
            output,
        }
    }
}

/// The last block of a head, and of a history.
pub(crate) type Place = [u32; 2];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub end: Place,
    pub tokens: u32,
    pub markers: Vec<(Place, Ttl)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub implicit: Option<Ttl>,
    /// It has some value where an explicit cache served the prompt.
    #[serde(rename = "residual", skip_serializing_if = "Option::is_none")]
    pub explicit_cache: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chat: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub converse: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_with_instructions: Option<u32>,
    /// Which of its application's prompts it is a version of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
}
