//! The named parts of a prompt's head, which a strategy can move.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Name;

/// How often a layer's content changes, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Changes {
    /// The same in every request.
    Never,
    /// With the client's version.
    Release,
    /// Shared by the sessions of a project.
    Project,
    /// Shared by the sessions of a user.
    User,
    /// Fixed within a session.
    Session,
    /// Now and then within a session.
    Turn,
    /// With most requests.
    Request,
}

impl Changes {
    /// Whether unrelated sessions share the layer.
    pub(crate) fn is_stable(self) -> bool {
        self <= Changes::Release
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A part of the tools or system prompt, such as `identity`, `memory` or `clock`. A section with a
/// fixed part and a changing one is two layers of one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layer {
    pub(crate) name: Name,
    pub(crate) changes: Changes,
    /// The model must always see its newest version, so it may not be frozen.
    pub(crate) fresh: bool,
    /// It must stay where it is.
    pub(crate) pinned: bool,
}

impl Layer {
    pub(crate) const TOOLS: &str = "tools";
    /// The fingerprint that a log gives for all layers together.
    pub(crate) const PREFIX: &str = "prefix";
    /// The unchanging opening of a user message whose rest varies.
    pub(crate) const SCAFFOLD: &str = "scaffold";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LayerId(u32);

impl LayerId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Layers(Vec<Layer>);

impl Layers {
    pub fn id(&mut self, name: &str, changes: Changes) -> LayerId {
        let known = self
            .0
            .iter()
            .position(|layer| *layer.name == *name && layer.changes == changes);
        LayerId(known.unwrap_or_else(|| {
            self.0.push(Layer {
                name: name.into(),
                changes,
                fresh: false,
                pinned: false,
            });
            self.0.len() - 1
        }) as u32)
    }

    /// Forbids freezing or moving a layer. What was forbidden before stays so.
    pub fn restrict(&mut self, id: LayerId, fresh: bool, pinned: bool) {
        let layer = &mut self.0[id.index()];
        layer.fresh |= fresh;
        layer.pinned |= pinned;
    }

    pub fn is_pinned(&self, name: &str) -> bool {
        self.0.iter().any(|it| *it.name == *name && it.pinned)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|layer| *layer.name == *name)
    }

    pub fn get(&self, id: LayerId) -> &Layer {
        &self.0[id.index()]
    }
}
