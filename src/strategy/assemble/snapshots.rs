//! What a thread has frozen, and what it last put into its history.

use foldhash::HashMap;

use crate::trace::{BlockId, Name, Node};

/// A rule's index, and the prompt that it is applied to: a thread may send several.
type RuleInPrompt = (usize, Option<Name>);

/// A replay names blocks and places by their ids in its trace. A planner has a new trace for each
/// request, so it keeps them in a form of its own in between.
#[derive(Clone)]
pub(crate) struct Snapshots<Block = BlockId, End = Node> {
    pub(super) frozen: HashMap<RuleInPrompt, Vec<Block>>,
    pub(super) appended: HashMap<RuleInPrompt, Appended<Block, End>>,
}

#[derive(Clone)]
pub(super) struct Appended<Block, End> {
    pub blocks: Vec<Block>,
    /// The recorded history that they follow. A request that does not go on from it lacks them.
    pub after: End,
}

impl<Block, End> Default for Snapshots<Block, End> {
    fn default() -> Self {
        Snapshots {
            frozen: HashMap::default(),
            appended: HashMap::default(),
        }
    }
}

impl<Block, End> Snapshots<Block, End> {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let appended = self.appended.values().map(|it| &it.blocks);
        self.frozen.values().chain(appended).flatten()
    }

    /// Whether no rule has anything to remember, not even that its layers were absent.
    pub fn is_empty(&self) -> bool {
        self.frozen.is_empty() && self.appended.is_empty()
    }

    /// Whether some text is frozen.
    pub fn freezes(&self) -> bool {
        self.frozen.values().any(|blocks| !blocks.is_empty())
    }

    /// The same in another form, without what followed an end that has no such form.
    pub fn converted<B, E>(
        &self,
        mut block: impl FnMut(&Block) -> Option<B>,
        end: impl Fn(&End) -> Option<E>,
    ) -> Snapshots<B, E> {
        let mut all = |blocks: &[Block]| Vec::from_iter(blocks.iter().filter_map(&mut block));
        let mut converted = Snapshots::default();
        for (key, blocks) in &self.frozen {
            converted.frozen.insert(key.clone(), all(blocks));
        }
        for (key, Appended { blocks, after }) in &self.appended {
            if let Some(after) = end(after) {
                let blocks = all(blocks);
                let appended = Appended { blocks, after };
                converted.appended.insert(key.clone(), appended);
            }
        }
        converted
    }
}
