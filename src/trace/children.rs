//! Finding the node that a chain and a further block lead to.

use std::sync::Arc;

use foldhash::HashMap;

use super::{BlockId, Node};

/// Copies share what it held when they were made.
#[derive(Clone, Debug, Default)]
pub(super) struct Children {
    shared: Arc<Index>,
    own: Index,
}

#[derive(Clone, Debug, Default)]
struct Index {
    /// By node, its first child, or else the root. Most have no other, so they need no hash.
    first: Vec<Node>,
    others: HashMap<(Node, BlockId), Node>,
    len: usize,
}

impl Children {
    pub fn len(&self) -> usize {
        self.shared.len + self.own.len
    }

    /// The child that was inserted last for this block. `block_of` gives a node's last block.
    pub fn get(
        &self,
        parent: Node,
        block: BlockId,
        block_of: impl Fn(Node) -> BlockId,
    ) -> Option<Node> {
        [&self.own, &*self.shared].into_iter().find_map(|index| {
            let first = *index.first.get(parent.index())?;
            if first == Node::ROOT {
                return None;
            }
            let other = index.others.get(&(parent, block)).copied();
            other.or_else(|| (block_of(first) == block).then_some(first))
        })
    }

    pub fn insert(&mut self, parent: Node, block: BlockId, child: Node) {
        let index = if self.own.len == 0
            && let Some(only) = Arc::get_mut(&mut self.shared)
        {
            only
        } else {
            &mut self.own
        };
        if index.first.len() <= parent.index() {
            index.first.resize(parent.index() + 1, Node::ROOT);
        }
        let first = &mut index.first[parent.index()];
        if *first == Node::ROOT {
            *first = child;
        } else {
            index.others.insert((parent, block), child);
        }
        index.len += 1;
    }
}
