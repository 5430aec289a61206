//! Prefixes for block-hash traces, which say how many tokens each prompt shares with an earlier one.

use crate::provider::Rules;
use crate::read::Shares;
use crate::trace::{ChainBuilder, Kind, Marker, Markers, Node, Prefix, Trace};
use crate::units::{Tokens, Ttl};

/// Gives prompts to requests that say what they share with earlier ones. Their logs have no markers,
/// so each gets one after its system prompt and one at its end.
pub(super) fn build(trace: &mut Trace, hashed: &[(usize, Shares)], rules: &[Rules]) {
    // A partial last block is left out unless another prompt repeats it. The next turn gives that
    // block another id, and would never reach a marker placed after it.
    let mut lengths = vec![Tokens::ZERO; trace.len()];
    for &(
        index,
        Shares {
            with,
            tokens,
            known,
            ..
        },
    ) in hashed
    {
        lengths[index] = lengths[index].max(known);
        for holder in with.into_iter().chain([index]) {
            lengths[holder] = lengths[holder].max(tokens).min(trace.requests[holder].size);
        }
    }
    let places = |index: usize, shares: Shares| {
        [
            shares.system.min(shares.known),
            shares.known,
            lengths[index],
        ]
    };
    let mut builder = ChainBuilder::with_capacity(hashed.len());
    let mut branch_of = vec![None; trace.len()];
    for &(index, shares) in hashed {
        let with = shares
            .with
            .and_then(|with| Some((branch_of[with]?, lengths[with])));
        let shared = with.map_or(Tokens::ZERO, |(_, length)| shares.tokens.min(length));
        let input = if trace.requests[index].turn {
            Kind::Human
        } else {
            Kind::ToolResult
        };
        let new = shared.min(lengths[index])..lengths[index];
        let answered = shares.with.filter(|&with| shared == lengths[with]);
        let output = |with: usize| trace.requests[with].billed.unwrap_or_default().output;
        let reply = answered.map_or(Tokens::ZERO, |with| output(with).max(Tokens(1)));
        let branch = builder.add(with.map(|(branch, _)| branch), new, reply, input);
        for offset in places(index, shares) {
            builder.cut(branch, offset);
        }
        branch_of[index] = Some(branch);
    }
    builder.build(&mut trace.chains);
    for (branch, &(index, shares)) in hashed.iter().enumerate() {
        let at = |offset| Prefix {
            head: Node::ROOT,
            history: builder.node(branch, offset),
        };
        let request = &mut trace.requests[index];
        let is_marked = rules[request.route].needs_markers();
        let offsets = places(index, shares)
            .into_iter()
            .filter(|offset| is_marked && !offset.is_zero());
        let mut placed: Vec<_> = offsets
            .map(|offset| Marker {
                at: at(offset),
                ttl: Ttl::Short,
            })
            .collect();
        placed.dedup();
        request.prompt = at(lengths[index]);
        request.markers = Markers {
            placed,
            implicit: Some(Ttl::Short),
        };
    }
}
