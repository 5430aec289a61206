//! Prompts for transcripts, which log bills and thread links but no prompts.
//!
//! All bills are the evidence here: [`lineage`] finds what each prompt shares with an earlier one,
//! and [`heads`] finds the system prefixes that threads share.

use super::lineage::Link;
use super::observed::Observed;
use super::undecided::Doubt;
use super::{heads, lineage};
use crate::trace::{ChainBuilder, Kind, Marker, Markers, Prefix, RequestId, Trace};
use crate::units::{Tokens, Ttl};

/// `was_alive` says of each request whether its parent's entry was there to be read. Returns the
/// calls of which the bills cannot say whether they share a prefix.
pub(super) fn build_prompts(
    trace: &mut Trace,
    bills: &[Observed],
    was_alive: &[bool],
) -> Vec<Doubt> {
    let transcript = trace
        .iter()
        .filter(|(_, request)| trace.is_transcript(request));
    let ids: Vec<RequestId> = transcript.map(|(id, _)| id).collect();
    let (links, segments) = lineage::trace_links(trace, &ids, bills, was_alive);
    let (heads, doubts) = heads::assign(trace, &segments, bills);
    let mut builder = ChainBuilder::with_capacity(ids.len());
    let mut branch_of = vec![0; trace.len()];
    for (&id, &Link { segment, base }) in ids.iter().zip(&links) {
        let request = &trace.requests[id];
        let own = &bills[id];
        let from = base.map_or(trace.chains.length(heads[segment]), |(_, shared)| shared);
        let reply = base.filter(|&(base, shared)| shared == bills[base].length);
        let reply = reply.map_or(Tokens::ZERO, |(base, _)| {
            bills[base].bill.output.max(Tokens(1))
        });
        // What is sent again after a break is of all kinds, so it must not pass for a tool result.
        let is_result =
            !request.turn && base.is_some_and(|(base, shared)| shared >= bills[base].cached);
        let input = if is_result {
            Kind::ToolResult
        } else {
            Kind::Human
        };
        let branch = builder.add(
            base.map(|(base, _)| branch_of[base]),
            from..own.length,
            reply,
            input,
        );
        for offset in [own.bill.read, own.bill.read + own.bill.write_long]
            .into_iter()
            .filter(|&offset| offset > from)
        {
            builder.cut(branch, offset);
        }
        builder.cut(branch, own.cached);
        branch_of[id] = branch;
    }
    builder.build(&mut trace.chains);

    for (&id, link) in ids.iter().zip(&links) {
        let own = &bills[id];
        let head = heads[link.segment];
        let chains = &trace.chains;
        let at = |offset: Tokens| {
            let prefix = Prefix {
                head,
                history: builder.node(branch_of[id], offset),
            };
            if prefix.is_in_head() {
                chains.within(prefix, offset)
            } else {
                prefix
            }
        };
        // The bill shows where the last marker was. Those on the shared heads are assumed.
        let mut placed: Vec<Marker> = Vec::new();
        if own.marked && !own.cached.is_zero() {
            let is_mixed = own.ttl == Ttl::Short && !own.bill.write_long.is_zero();
            let long_until = is_mixed.then_some(own.bill.read + own.bill.write_long);
            let shared = chains
                .ancestors(head)
                .map(Prefix::in_head)
                .filter(|&prefix| chains.tokens(prefix) <= own.cached);
            let places = shared
                .take(2)
                .chain(long_until.map(at))
                .chain([at(own.cached)]);
            let ttl = |at| {
                if long_until >= Some(chains.tokens(at)) {
                    Ttl::Long
                } else {
                    own.ttl
                }
            };
            placed.extend(places.map(|at| Marker { at, ttl: ttl(at) }));
        } else if !trace.requests[id].cache_counts {
            placed.extend(
                [Prefix::in_head(head), at(own.length)].map(|at| Marker { at, ttl: own.ttl }),
            );
        }
        placed.sort_by_key(|marker| chains.order(marker.at));
        placed.dedup_by_key(|marker| marker.at);
        let prompt = at(own.length);
        let request = &mut trace.requests[id];
        request.prompt = prompt;
        request.markers = Markers {
            placed,
            implicit: Some(own.ttl),
        };
    }
    doubts
}
