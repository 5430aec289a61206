//! Replacing old tool results by placeholders.

use super::rewrite::Marks;
use crate::trace::{Block, Chains, Kind, Node};
use crate::units::Tokens;

const PLACEHOLDER: Tokens = Tokens(15);

/// By node, the tool results of its chain. With them, a turn need not search the whole history.
#[derive(Default)]
pub(super) struct Results(Vec<InChain>);

#[derive(Clone, Copy, Default)]
struct InChain {
    tokens: Tokens,
    /// The last result that is no smaller than a placeholder, or else the root.
    last: Node,
}

impl Results {
    fn catch_up(&mut self, chains: &Chains) {
        if self.0.is_empty() {
            self.0.push(InChain::default());
        }
        for node in chains.nodes_from(self.0.len()) {
            let mut own = self.0[chains.parent(node).index()];
            if chains.shape_at(node).kind == Kind::ToolResult {
                let tokens = chains.block_at(node).tokens;
                own.tokens += tokens;
                if tokens >= PLACEHOLDER {
                    own.last = node;
                }
            }
            self.0.push(own);
        }
    }

    /// Replaces all but the newest `keep` tokens of tool results by placeholders.
    pub fn prune(
        &mut self,
        history: Node,
        keep: Tokens,
        min_gain: Tokens,
        chains: &mut Chains,
        marks: &mut Marks,
    ) -> Option<Node> {
        self.catch_up(chains);
        let all = self.0[history.index()];
        let before = |node: Node| self.0[chains.parent(node).index()];
        let results = std::iter::successors(Some(all.last), |&node| Some(before(node).last));
        let stale = results
            .take_while(|&node| node != Node::ROOT && !marks.contains(&chains.id_at(node)))
            .filter(|&node| {
                all.tokens - before(node).tokens > keep
                    && chains.block_at(node).tokens > PLACEHOLDER
            });
        let mut stale: Vec<Node> = stale.collect();
        if stale
            .iter()
            .map(|&node| chains.block_at(node).tokens - PLACEHOLDER)
            .sum::<Tokens>()
            < min_gain
        {
            return None;
        }
        let intact = chains.parent(*stale.last()?);
        let nodes: Vec<Node> = chains
            .ancestors(history)
            .take_while(|&node| node != intact)
            .collect();
        Some(nodes.into_iter().rev().fold(intact, |new, node| {
            let mut block = chains.id_at(node);
            if stale.pop_if(|next| *next == node).is_some() {
                block = chains.add_block(Block {
                    tokens: PLACEHOLDER,
                    ..chains.block(block).clone()
                });
                marks.insert(block);
            }
            chains.push(new, block)
        }))
    }
}
