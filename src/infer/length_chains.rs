//! Chains for prompts of which only lengths are known: how many tokens each shares with an earlier one.
//!
//! Each prompt adds a strand of new tokens. Strands become blocks only once all are known, so that
//! a block ends wherever any later prompt branches off.

use crate::provider::Rules;
use crate::read::Shares;
use crate::trace::{Block, Boundary, Chains, Kind, Marker, Markers, Node, Prefix, Trace};
use crate::units::{Tokens, Ttl};

struct Strand {
    /// The strand that holds token number `from`, the last one shared.
    base: Option<usize>,
    from: Tokens,
    /// Up to here the new tokens are the previous reply, and after it a message of kind `input`.
    reply_end: Tokens,
    input: Kind,
}

pub(super) struct ChainBuilder {
    strands: Vec<Strand>,
    cuts: Vec<(usize, Tokens)>,
    /// The node that ends at each cut.
    nodes: Vec<Node>,
}

impl ChainBuilder {
    pub fn with_capacity(prompts: usize) -> ChainBuilder {
        let (strands, cuts) = (Vec::with_capacity(prompts), Vec::with_capacity(prompts * 4));
        ChainBuilder { strands, cuts, nodes: Vec::new() }
    }

    /// Adds a history that shares the tokens before `new.start` with strand `with`; without one,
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
        let reply_end = ends.into_iter().find(|&end| end < new.end).unwrap_or(new.start);
        self.strands.push(Strand { base, from: new.start, reply_end, input });
        let strand = self.strands.len() - 1;
        self.cut(strand, reply_end);
        self.cut(strand, new.end);
        strand
    }

    /// Makes a block of a strand's history end at `offset`. Returns the strand that holds it.
    pub fn cut(&mut self, strand: usize, offset: Tokens) -> Option<usize> {
        let holder = self.holder(strand, offset)?;
        if self.cuts.last() != Some(&(holder, offset)) {
            self.cuts.push((holder, offset));
        }
        Some(holder)
    }

    fn holder(&self, strand: usize, offset: Tokens) -> Option<usize> {
        std::iter::successors(Some(strand), |&strand| self.strands[strand].base)
            .find(|&strand| self.strands[strand].from < offset)
    }

    pub fn build(&mut self, chains: &mut Chains) {
        self.cuts.sort_unstable();
        self.cuts.dedup();
        chains.reserve(self.cuts.len());
        self.nodes.reserve_exact(self.cuts.len());
        let mut last = (usize::MAX, Tokens::ZERO, Node::ROOT);
        for &(index, end) in &self.cuts {
            let Strand { base, from, reply_end, input } = self.strands[index];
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
                ..Block::opaque(if end <= reply_end { Kind::Assistant } else { input }, end - start)
            };
            last = (index, end, chains.push_new(parent, block));
            self.nodes.push(last.2);
        }
    }

    /// The history of a strand up to a cut, once built.
    pub fn node(&self, strand: usize, offset: Tokens) -> Node {
        let cut = self
            .holder(strand, offset)
            .and_then(|holder| self.cuts.binary_search(&(holder, offset)).ok());
        cut.map_or(Node::ROOT, |cut| self.nodes[cut])
    }
}

/// Gives prompts to requests that say what they share with earlier ones. Their logs have no markers,
/// so each gets one after its system prompt and one at its end.
pub(super) fn build_hashed(trace: &mut Trace, hashed: &[(usize, Shares)], rules: &[Rules]) {
    // A partial last block is left out unless another prompt repeats it. The next turn gives that
    // block another id, and would never reach a marker placed after it.
    let mut lengths = vec![Tokens::ZERO; trace.len()];
    for &(index, Shares { with, tokens, known, .. }) in hashed {
        lengths[index] = lengths[index].max(known);
        for holder in with.into_iter().chain([index]) {
            lengths[holder] = lengths[holder].max(tokens).min(trace.requests[holder].size);
        }
    }
    let places = |index: usize, shares: Shares| {
        [shares.system.min(shares.known), shares.known, lengths[index]]
    };
    let mut strands = ChainBuilder::with_capacity(hashed.len());
    let mut strand_of = vec![None; trace.len()];
    for &(index, shares) in hashed {
        let with = shares.with.and_then(|with| Some((strand_of[with]?, lengths[with])));
        let shared = with.map_or(Tokens::ZERO, |(_, length)| shares.tokens.min(length));
        let input = if trace.requests[index].turn { Kind::Human } else { Kind::ToolResult };
        let new = shared.min(lengths[index])..lengths[index];
        let answered = shares.with.filter(|&with| shared == lengths[with]);
        let output = |with: usize| trace.requests[with].billed.unwrap_or_default().output;
        let reply = answered.map_or(Tokens::ZERO, |with| output(with).max(Tokens(1)));
        let strand = strands.add(with.map(|(strand, _)| strand), new, reply, input);
        for offset in places(index, shares) {
            strands.cut(strand, offset);
        }
        strand_of[index] = Some(strand);
    }
    strands.build(&mut trace.chains);
    for (strand, &(index, shares)) in hashed.iter().enumerate() {
        let at = |offset| Prefix { head: Node::ROOT, history: strands.node(strand, offset) };
        let request = &mut trace.requests[index];
        let is_marked = rules[request.route as usize].needs_markers();
        let offsets =
            places(index, shares).into_iter().filter(|offset| is_marked && !offset.is_zero());
        let mut placed: Vec<_> =
            offsets.map(|offset| Marker { at: at(offset), ttl: Ttl::Short }).collect();
        placed.dedup();
        request.prompt = at(lengths[index]);
        request.markers = Markers { placed, implicit: Some(Ttl::Short) };
    }
}
