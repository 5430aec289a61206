//! Chains for prompts of which only lengths are known: how many tokens each shares with an earlier one.
//!
//! Each prompt adds a branch of new tokens. Branches become blocks only once all are known, so that
//! a block ends wherever any later prompt branches off.
//!
//! For example, prompt 1 has 900 tokens, prompt 2 shares all of them and has 1,200, and prompt 3
//! shares 500 with prompt 2 and has 800. The first branch is cut into blocks of 500 and 400 tokens;
//! prompt 2 adds 300 after both, and prompt 3 adds 300 after the first.

use super::{Block, Boundary, Chains, Kind, Node};
use crate::units::Tokens;

struct Branch {
    /// The branch that holds token number `from`, the last one shared.
    base: Option<usize>,
    /// A skew-binary jump pointer along the bases, and their number. A first branch jumps to itself.
    jump: usize,
    depth: u32,
    from: Tokens,
    /// Up to here the new tokens are the previous reply, and after it a message of kind `input`.
    reply_end: Tokens,
    input: Kind,
}

pub(crate) struct ChainBuilder {
    branches: Vec<Branch>,
    cuts: Vec<(usize, Tokens)>,
    /// The node that ends at each cut.
    nodes: Vec<Node>,
}

impl ChainBuilder {
    pub fn with_capacity(prompts: usize) -> ChainBuilder {
        let branches = Vec::with_capacity(prompts);
        let cuts = Vec::with_capacity(prompts * 4);
        ChainBuilder {
            branches,
            cuts,
            nodes: Vec::new(),
        }
    }

    /// Adds a history that shares the tokens before `new.start` with branch `with`; without one,
    /// those tokens are its head. Its new tokens open with `reply` tokens of the model's own.
    pub fn add(
        &mut self,
        with: Option<usize>,
        new: std::ops::Range<Tokens>,
        reply: Tokens,
        input: Kind,
    ) -> usize {
        let base = with.and_then(|with| self.cut(with, new.start));
        // A reply that is longer than the growth still parts two tool results, which would
        // otherwise be one run that no lookback can end in.
        let ends = [reply, reply.min(Tokens(1))].map(|reply| new.start + reply);
        let reply_end = ends
            .into_iter()
            .find(|&end| end < new.end)
            .unwrap_or(new.start);
        self.branches.push(Branch {
            base,
            jump: base.map_or(self.branches.len(), |base| self.jump_over(base)),
            depth: base.map_or(0, |base| self.branches[base].depth + 1),
            from: new.start,
            reply_end,
            input,
        });
        let branch = self.branches.len() - 1;
        self.cut(branch, reply_end);
        self.cut(branch, new.end);
        branch
    }

    /// Makes a block of a branch's history end at `offset`. Returns the branch that holds it.
    pub fn cut(&mut self, branch: usize, offset: Tokens) -> Option<usize> {
        let holder = self.holder(branch, offset)?;
        if self.cuts.last() != Some(&(holder, offset)) {
            self.cuts.push((holder, offset));
        }
        Some(holder)
    }

    fn jump_over(&self, base: usize) -> usize {
        let near = &self.branches[base];
        let far = &self.branches[near.jump];
        if near.depth - far.depth == far.depth - self.branches[far.jump].depth {
            far.jump
        } else {
            base
        }
    }

    /// A base begins earlier than its branches, so the search can pass over many at once.
    fn holder(&self, mut branch: usize, offset: Tokens) -> Option<usize> {
        let is_past = |branch: usize| self.branches[branch].from >= offset;
        while is_past(branch) {
            let Branch { base, jump, .. } = self.branches[branch];
            let base = base?;
            branch = if is_past(jump) { jump } else { base };
        }
        Some(branch)
    }

    pub fn build(&mut self, chains: &mut Chains) {
        self.cuts.sort_unstable();
        self.cuts.dedup();
        chains.reserve(self.cuts.len());
        self.nodes.reserve_exact(self.cuts.len());
        let mut last = (usize::MAX, Tokens::ZERO, Node::ROOT);
        for &(index, end) in &self.cuts {
            let Branch {
                base,
                from,
                reply_end,
                input,
                ..
            } = self.branches[index];
            let (start, parent) = match last {
                (same, start, parent) if same == index => (start, parent),
                _ => (from, base.map_or(Node::ROOT, |base| self.node(base, from))),
            };
            let block = Block {
                opens: if start == from || start == reply_end {
                    Boundary::Message
                } else {
                    Boundary::Cut
                },
                ..Block::opaque(
                    if end <= reply_end {
                        Kind::Assistant
                    } else {
                        input
                    },
                    end - start,
                )
            };
            last = (index, end, chains.push_new(parent, block));
            self.nodes.push(last.2);
        }
    }

    /// The history of a branch up to a cut, once built.
    pub fn node(&self, branch: usize, offset: Tokens) -> Node {
        let cut = self
            .holder(branch, offset)
            .and_then(|holder| self.cuts.binary_search(&(holder, offset)).ok());
        cut.map_or(Node::ROOT, |cut| self.nodes[cut])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_can_share_any_beginning_of_a_long_session() {
        let mut builder = ChainBuilder::with_capacity(0);
        let mut add = |with, from| {
            builder.add(
                with,
                Tokens(from)..Tokens(from + 10),
                Tokens::ZERO,
                Kind::Human,
            )
        };
        let last = (0..100).fold(None, |with, turn| Some(add(with, 10 * turn)));
        let forks = Vec::from_iter((0..1_000).step_by(7).map(|from| (add(last, from), from)));
        let mut chains = Chains::default();
        builder.build(&mut chains);
        let session = builder.node(last.unwrap(), Tokens(1_000));
        for (fork, from) in forks {
            let shared = chains.common_node(builder.node(fork, Tokens(from + 10)), session);
            assert_eq!(chains.length(shared), Tokens(from));
        }
    }
}
