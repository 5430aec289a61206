//! The named parts of a prompt's head, which a strategy can move.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Digest, Name, Node};

/// How often a layer's content changes, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Changes {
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
/// long fixed part and a changing one is two layers of one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layer {
    pub(crate) name: Name,
    pub(crate) changes: Changes,
    /// The model must always see its newest version, so it may not be frozen.
    pub(crate) fresh: bool,
    /// It must stay where it is.
    pub(crate) pinned: bool,
    /// Its [roles](super::role). A layer that a user named has none.
    pub(crate) roles: Vec<Name>,
    /// Whether its name was taken from a title in the prompt.
    pub(crate) is_quoted: bool,
    /// The heading or opening tag by which a layer file can name exactly this layer.
    pub(crate) heading: Option<Name>,
}

impl Layer {
    pub(crate) const TOOLS: &str = "tools";
    /// The fingerprint that a log gives for all layers together.
    pub(crate) const PREFIX: &str = "prefix";
    /// The unchanging opening of a user message whose rest varies.
    pub(crate) const SCAFFOLD: &str = "scaffold";

    /// Whether all the words of a name are so common in titles that it gives nothing away.
    pub(crate) fn is_common_name(name: &str) -> bool {
        let is_common = |word: &str| {
            word.parse::<u8>().is_ok() || COMMON_WORDS.split(' ').any(|common| common == word)
        };
        name.split(['-', '_']).all(is_common)
    }

    /// Its name in files that hold no prompt text.
    pub(crate) fn stored_name(&self) -> Name {
        stored_name(&self.name, self.is_quoted)
    }

    /// Whether it has this name, or had it before it was stored.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        *self.name == *name || (self.name.starts_with(MASKED) && self.name == masked(name))
    }

    pub(crate) fn has_role(&self, name: &str) -> bool {
        self.roles.iter().any(|role| **role == *name)
    }
}

/// What a name begins with when a hash stands in for it.
const MASKED: &str = "section-";

/// Words that head the sections of so many prompts that they give nothing away.
const COMMON_WORDS: &str = "about agent and assistant available background clock constraints context \
    current customer date docs documents dynamic environment examples files format guidelines history \
    identity instructions knowledge memories memory notes output persona policies policy preferences \
    profile project recall results retrieved role rules safety search section session skills style \
    summary system task time tone tools user workspace";

fn masked(name: &str) -> Name {
    format!("{MASKED}{}", Digest::of(name.as_bytes())).into()
}

/// A name that quotes a prompt is stored as a hash, unless all its words are common.
fn stored_name(name: &Name, is_quoted: bool) -> Name {
    if is_quoted && !Layer::is_common_name(name) {
        masked(name)
    } else {
        name.clone()
    }
}

/// The name of one of an application's prompts: an agent, a route or a helper call.
#[derive(Clone, Debug)]
pub(crate) struct PromptName {
    pub name: Name,
    /// Whether it was taken from a title in the prompt.
    pub is_quoted: bool,
}

impl PromptName {
    /// The name in files that hold no prompt text.
    pub fn stored(&self) -> Name {
        stored_name(&self.name, self.is_quoted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LayerId(u32);

impl LayerId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The layers of a trace, and the prompts that they make up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layers {
    layers: Vec<Layer>,
    ids: HashMap<(Name, Changes), LayerId>,
    /// The prompt that each recorded head is a version of. Copies of a trace share it.
    prompts: Arc<HashMap<Node, PromptName>>,
}

impl Layers {
    pub fn id(&mut self, name: &str, changes: Changes) -> LayerId {
        let name = Name::from(name);
        *self.ids.entry((name.clone(), changes)).or_insert_with(|| {
            self.layers.push(Layer {
                name,
                changes,
                fresh: false,
                pinned: false,
                roles: Vec::new(),
                is_quoted: false,
                heading: None,
            });
            LayerId(self.layers.len() as u32 - 1)
        })
    }

    /// Forbids freezing or moving a layer. What was forbidden before stays so.
    pub fn restrict(&mut self, id: LayerId, fresh: bool, pinned: bool) {
        let layer = self.get_mut(id);
        layer.fresh |= fresh;
        layer.pinned |= pinned;
    }

    pub fn add_role(&mut self, id: LayerId, role: &str) {
        let layer = self.get_mut(id);
        if !layer.has_role(role) {
            layer.roles.push(role.into());
        }
    }

    pub fn is_pinned(&self, name: &str) -> bool {
        self.iter()
            .any(|layer| layer.is_called(name) && layer.pinned)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.iter().any(|layer| layer.is_called(name))
    }

    /// Whether some layer has this name or role.
    pub fn has(&self, name: &str) -> bool {
        self.iter()
            .any(|layer| layer.is_called(name) || layer.has_role(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Layer> {
        self.layers.iter_mut()
    }

    pub fn get(&self, id: LayerId) -> &Layer {
        &self.layers[id.index()]
    }

    pub fn get_mut(&mut self, id: LayerId) -> &mut Layer {
        &mut self.layers[id.index()]
    }

    pub fn set_prompt(&mut self, head: Node, prompt: PromptName) {
        Arc::make_mut(&mut self.prompts).insert(head, prompt);
    }

    /// The same layers in a trace whose chains are copies: the first node of each pair has become the second.
    pub fn for_heads(&self, nodes: impl Iterator<Item = (Node, Node)>) -> Layers {
        let prompts = nodes.filter_map(|(old, new)| Some((new, self.prompts.get(&old)?.clone())));
        Layers {
            prompts: Arc::new(prompts.collect()),
            ..self.clone()
        }
    }

    /// The prompt that a recorded head is a version of, where the logs show that.
    pub fn prompt(&self, head: Node) -> Option<&PromptName> {
        self.prompts.get(&head)
    }
}
