//! Prompts for transcripts, which log bills and thread links but no prompts.
//!
//! All bills are the evidence here: [`lineage`] finds what each prompt shares with an earlier one,
//! and [`heads`] finds the system prefixes that threads share.

use super::observed::Observed;
use super::undecided::Doubt;
use super::{heads, lineage};
use crate::trace::{ChainBuilder, Chains, Kind, Marker, Markers, Node, Prefix, Request, Trace};
use crate::units::{Tokens, Ttl};
use rayon::prelude::*;

/// `was_alive` says of each request whether its parent's entry was there to be read. Returns the
/// calls of which the bills cannot say whether they share a prefix.
pub(super) fn build_prompts(
    trace: &mut Trace,
    bills: &[Observed],
    was_alive: &[bool],
) -> Vec<Doubt> {
    let (links, segments) = lineage::trace_links(trace, bills, was_alive);
    if segments.is_empty() {
        return Vec::new();
    }
    let (heads, doubts) = heads::assign(trace, &segments);
    drop(segments);
    let mut builder = ChainBuilder::with_capacity(trace.len());
    let mut branch_of = vec![0; trace.len()];
    for ((id, request), link) in trace.iter().zip(&links) {
        let Some(link) = link else {
            continue;
        };
        let own = &bills[id];
        let base = link.base.map(|base| (base, link.shared));
        let from = match base {
            Some((_, shared)) => shared,
            None => trace.chains.length(heads[link.segment()]),
        };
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

    let chains = &trace.chains;
    let requests = trace.requests.par_iter_mut().zip(links).enumerate();
    requests.for_each(|(index, (request, link))| {
        let Some(link) = link else {
            return;
        };
        let head = heads[link.segment()];
        let at = |offset: Tokens| {
            let history = builder.node(branch_of[index], offset);
            let prefix = Prefix { head, history };
            if prefix.is_in_head() {
                chains.within(prefix, offset)
            } else {
                prefix
            }
        };
        set_prompt(request, &bills[index], head, at, chains);
    });
    doubts
}

/// `at` gives the prefix of the request's prompt that has so many tokens.
fn set_prompt(
    request: &mut Request,
    own: &Observed,
    head: Node,
    at: impl Fn(Tokens) -> Prefix,
    chains: &Chains,
) {
    request.prompt = at(own.length);
    // The bill shows where the last marker was. Those on the shared heads are assumed.
    let mut placed: Vec<Marker> = Vec::new();
    if own.marked && !own.cached.is_zero() {
        let is_mixed = own.ttl == Ttl::Short && !own.bill.write_long.is_zero();
        let long_until = is_mixed.then_some(own.bill.read + own.bill.write_long);
        let last = if own.cached == own.length {
            request.prompt
        } else {
            at(own.cached)
        };
        let shared = chains
            .ancestors(head)
            .map(Prefix::in_head)
            .filter(|&prefix| chains.tokens(prefix) <= own.cached);
        let places = shared.take(2).chain(long_until.map(at)).chain([last]);
        let ttl = |at| {
            if long_until >= Some(chains.tokens(at)) {
                Ttl::Long
            } else {
                own.ttl
            }
        };
        // Most have one on the head and one at the end.
        placed.reserve_exact(2);
        placed.extend(places.map(|at| Marker { at, ttl: ttl(at) }));
    } else if !request.cache_counts {
        let places = [Prefix::in_head(head), request.prompt];
        placed = places.map(|at| Marker { at, ttl: own.ttl }).into();
    }
    placed.sort_by_key(|marker| chains.order(marker.at));
    placed.dedup_by_key(|marker| marker.at);
    request.markers = Markers {
        placed,
        implicit: Some(own.ttl),
    };
}
