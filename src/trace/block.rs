//! The units of a prompt, apart from where they stand.

use std::array::from_fn;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use super::{LayerId, Name};
use crate::units::Tokens;

/// What a block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Tool,
    /// Request settings that are part of the cache key. They hold no tokens and take no position.
    Settings,
    /// The system prompt, or a system message inside the history.
    System,
    Human,
    Assistant,
    Thinking,
    ToolUse,
    ToolResult,
    /// A message of any other role, such as `developer`.
    Other,
}

/// The largest unit that begins where a block does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Boundary {
    Message,
    /// A further content block of the same message.
    Block,
    /// Nothing: this is the rest of a content block, after a place where a marker could cut it.
    Cut,
}

/// Whether a block can carry a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Markable {
    Yes,
    /// A chat message without content, which only a marker on the message itself can reach.
    Envelope,
    No,
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub kind: Kind,
    pub opens: Boundary,
    pub carry: Markable,
    pub tokens: Tokens,
    pub layer: Option<LayerId>,
    /// `None` where the log shows only that the tokens were there.
    pub content: Option<Arc<Content>>,
}

/// All that decides whether a block is a place for a marker or an entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub kind: Kind,
    pub opens: Boundary,
    pub carry: Markable,
}

impl Block {
    pub fn shape(&self) -> Shape {
        Shape {
            kind: self.kind,
            opens: self.opens,
            carry: self.carry,
        }
    }
    /// A message of which only the size is known.
    pub fn opaque(kind: Kind, tokens: Tokens) -> Block {
        Block {
            kind,
            opens: Boundary::Message,
            carry: Markable::Yes,
            tokens,
            layer: None,
            content: None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Content {
    pub digest: Digest,
    pub bytes: usize,
    /// The name of a tool or of the tool that is called, the name that a layered log gave, or [`Content::COMPACTION`].
    pub label: Option<Name>,
    /// Kept for tools, settings and the system prompt, and for the history only when asked.
    pub text: Option<Box<str>>,
}

impl Content {
    /// What the text of a layer begins with when a log gives only its hash.
    pub const GIVEN_HASH: &str = "sha:";

    /// The label of an item that stands for a compacted history.
    pub const COMPACTION: &str = "compaction";

    /// The hash that a log gave in place of the text.
    pub fn given_hash(&self) -> Option<&str> {
        self.label
            .as_ref()
            .and(self.text.as_ref()?.strip_prefix(Content::GIVEN_HASH))
    }

    /// Its text, if that is known and is no such hash.
    pub fn prose(&self) -> Option<&str> {
        if self.given_hash().is_some() {
            return None;
        }
        self.text.as_deref()
    }
}

/// A SHA-256 hash. It prints as its first 12 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(Sha256::digest(bytes).into())
    }

    pub fn of_all(parts: impl IntoIterator<Item = Digest>) -> Digest {
        let hasher = parts
            .into_iter()
            .fold(Sha256::new(), |hasher, part| hasher.chain_update(part.0));
        Digest(hasher.finalize().into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[..6]
            .iter()
            .try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// All 64 hex digits.
impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [high, low] = [0, 16].map(|from| u128::from_be_bytes(from_fn(|at| self.0[from + at])));
        serializer.collect_str(&format_args!("{high:032x}{low:032x}"))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        let text = String::deserialize(deserializer)?;
        let byte = |at: usize| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..text.len()).step_by(2).map(byte).collect();
        let digest = bytes.and_then(|bytes| bytes.try_into().ok()).map(Digest);
        digest.ok_or_else(|| de::Error::custom("expected 64 hex digits"))
    }
}
