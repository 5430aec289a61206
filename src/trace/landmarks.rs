//! What a log showed of where its layers lie, so that they can be found in a single prompt.
//!
//! Layers are discovered by comparing many versions of a prompt, and a planner sees only one. So
//! `optimize` and `layers` end their files with landmarks: hashes and counts, and no prompt text.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Agent, Changes, Digest, Name, cuts};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Landmarks {
    pub prompt: Vec<PromptLandmarks>,
    pub scaffold: Vec<Scaffold>,
}

/// One of an application's system prompts.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PromptLandmarks {
    /// The kind of agent that sent it, unless both kinds did.
    pub agent: Option<Agent>,
    /// In prompt order. Together they are the whole prompt.
    pub layers: Vec<Landmark>,
}

/// A run of lines that belong to one layer. It has any length that the keys leave open.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Landmark {
    pub name: Name,
    pub changes: Changes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Name>,
    /// Hashes of its first and last line, which leave out a time or the value of a field.
    pub first: Option<u32>,
    pub last: Option<u32>,
    pub paragraphs: Option<usize>,
    pub lines: Option<usize>,
    /// Whether it may begin inside a paragraph.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inline: bool,
    /// Whether some requests lack it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// The fixed opening of a person's message, as the digest of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scaffold {
    pub bytes: usize,
    pub sha: Digest,
}

impl Landmarks {
    pub fn layers(&self) -> impl Iterator<Item = &Landmark> {
        self.prompt.iter().flat_map(|prompt| &prompt.layers)
    }
}

impl Scaffold {
    /// Whether `text` begins with it and goes on after it.
    pub fn opens(&self, text: &str) -> bool {
        if text.len() <= self.bytes {
            return false;
        }
        let mut left = self.bytes;
        let pieces = cuts::pieces(text).into_iter().map_while(|piece| {
            left = left.checked_sub(piece.len())?;
            Some(Digest::of(piece.as_bytes()))
        });
        let digest = match &Vec::from_iter(pieces)[..] {
            &[only] => only,
            all => Digest::of_all(all.iter().copied()),
        };
        left == 0 && digest == self.sha
    }
}

/// The tables that end a strategy or layer file.
impl fmt::Display for Landmarks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.prompt.is_empty() && self.scaffold.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            "\n# By these landmarks, `plan` and `record` find each layer in a request. A replay does not use them."
        )?;
        for prompt in &self.prompt {
            writeln!(f, "[[landmarks.prompt]]")?;
            if let Some(agent) = prompt.agent {
                writeln!(f, "agent = \"{}\"", agent.name())?;
            }
            writeln!(f, "layers = [")?;
            for layer in &prompt.layers {
                let mut table = String::new();
                let written = layer.serialize(toml::ser::ValueSerializer::new(&mut table));
                written.map_err(|_| fmt::Error)?;
                writeln!(f, "  {table},")?;
            }
            writeln!(f, "]")?;
        }
        for scaffold in &self.scaffold {
            let keys = toml::to_string(scaffold).map_err(|_| fmt::Error)?;
            write!(f, "[[landmarks.scaffold]]\n{keys}")?;
        }
        Ok(())
    }
}
