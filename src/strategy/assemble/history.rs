//! Following a thread's recorded history into the one that a strategy makes of it.

use foldhash::HashMap;

use crate::trace::{Chains, Node};

#[derive(Default)]
pub(crate) struct History {
    /// What each recorded chain has become. Where none is known, nothing has changed yet.
    became: HashMap<Node, Node>,
}

impl History {
    pub fn set(&mut self, recorded: Node, new: Node) {
        self.became.insert(recorded, new);
    }

    /// What the longest known beginning of `recorded` became, and then the rest of it.
    pub fn follow(&mut self, recorded: Node, chains: &mut Chains) -> Node {
        let mut unknown = Vec::new();
        let mut known = recorded;
        let mut new = loop {
            match self.became.get(&known) {
                Some(&new) => break new,
                None if known == Node::ROOT => break Node::ROOT,
                None => unknown.push(known),
            }
            known = chains.parent(known);
        };
        for node in unknown.into_iter().rev() {
            new = if new == chains.parent(node) {
                node
            } else {
                chains.push(new, chains.id_at(node))
            };
            self.set(node, new);
        }
        new
    }

    /// Where a marker at `at` of the `recorded` history goes in the `new` one: on the same block if
    /// that is still there, and as far from the end if not.
    pub fn marker_place(&self, at: Node, recorded: Node, new: Node, chains: &Chains) -> Node {
        let ancestor = |depth: u32| chains.at_depth(new, depth);
        let same = self
            .became
            .get(&at)
            .copied()
            .filter(|&node| ancestor(chains.depth(node)) == node);
        same.unwrap_or_else(|| {
            ancestor(
                chains
                    .depth(new)
                    .saturating_sub(chains.depth(recorded) - chains.depth(at)),
            )
        })
    }
}
