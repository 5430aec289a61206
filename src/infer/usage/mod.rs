//! Prefixes for transcripts, which log bills and thread links but no prompts.
//!
//! The bills are the evidence, taken in time order: [`forecast`] predicts each read before it sees
//! it, [`lineage`] finds what each prompt shares with an earlier one, and [`heads`] finds the system
//! prefixes that threads share. What a replay of all that still gets wrong is kept as a residual.

mod forecast;
mod heads;
mod lineage;

use forecast::{Forecaster, Question};
use lineage::Link;

use super::length_chains::ChainBuilder;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::provider::Rules;
use crate::replay::Replay;
use crate::text::plural;
use crate::trace::{Kind, Marker, Markers, Prefix, Request, Residual, Trace};
use crate::units::{Duration, Tokens, Ttl, Usage};
use crate::warning::{Warning, WarningKind};

/// Up to this many tokens after the last marker are the API's framing, which nothing could cache.
const FRAMING: Tokens = Tokens(32);

/// What a request's bill shows.
#[derive(Clone, Copy, Default)]
struct Facts {
    bill: Usage,
    ttl: Ttl,
    lifetime: Duration,
    /// Whether the bill shows where the last marker was, so that a miss within the TTL is a break.
    marked: bool,
    /// The prefix that a next request can read.
    cached: Tokens,
    /// The prompt without its framing.
    length: Tokens,
}

/// Fills in the prompts, markers, predictions and residuals of the requests at `indices`.
pub(super) fn infer(
    trace: &mut Trace,
    indices: &[usize],
    rules: &[Rules],
    catalog: &Catalog,
) -> Result<()> {
    if indices.is_empty() {
        return Ok(());
    }
    let facts = facts(trace, indices, rules);
    let mut forecaster = Forecaster::new(trace.len());
    for &index in indices {
        let request = &trace.requests[index];
        let question =
            Question::about(request, trace, facts[index].ttl, &rules[request.route as usize]);
        let predicted = forecaster.predict(&question);
        forecaster.learn(index, &question, &facts[index]);
        trace.requests[index].predicted = request.cache_counts.then_some(predicted);
    }
    drop(forecaster);
    build_prompts(trace, indices, &facts);
    keep_residuals(trace, indices, &facts, catalog)
}

fn facts(trace: &mut Trace, indices: &[usize], rules: &[Rules]) -> Vec<Facts> {
    let mut facts = vec![Facts::default(); trace.len()];
    for &index in indices {
        let request = &trace.requests[index];
        let rules = &rules[request.route as usize];
        let plain =
            || Usage { uncached: request.size, output: request.output(), ..Usage::default() };
        let bill = request.prompt_bill().unwrap_or_else(plain);
        let (start, parent) = (request.start, request.parent.map(|parent| parent as usize));
        let ttl = match (bill.write_short.is_zero(), bill.write_long.is_zero()) {
            (false, _) => Ttl::Short,
            (true, false) => Ttl::Long,
            (true, true) => parent.map_or(Ttl::Short, |parent| facts[parent].ttl),
        };
        let marked = rules.needs_markers() && request.cache_counts;
        let cached = if marked { bill.cached() } else { request.size };
        let length = if !cached.is_zero() && request.size - cached <= FRAMING {
            cached
        } else {
            request.size
        };
        facts[index] = Facts { bill, ttl, lifetime: rules.lifetime(ttl), marked, cached, length };
        if let Some(parent) = parent {
            // A request holds its parent's reply, whatever the clocks say.
            let parent = &mut trace.requests[parent];
            (parent.first_token, parent.end) =
                (parent.first_token.min(start), parent.end.min(start));
        }
    }
    facts
}

fn build_prompts(trace: &mut Trace, indices: &[usize], facts: &[Facts]) {
    let (links, eras) = lineage::trace_links(trace, indices, facts);
    let heads = heads::assign(trace, &eras, facts);
    let mut strands = ChainBuilder::with_capacity(indices.len());
    let mut strand_of = vec![0; trace.len()];
    for (&index, &Link { era, base }) in indices.iter().zip(&links) {
        let (request, own) = (&trace.requests[index], &facts[index]);
        let from = base.map_or(trace.chains.length(heads[era]), |(_, shared)| shared);
        let reply = base.filter(|&(base, shared)| shared == facts[base].length);
        let reply = reply.map_or(Tokens::ZERO, |(base, _)| facts[base].bill.output.max(Tokens(1)));
        // What is sent again after a break is of all kinds, so it must not pass for a tool result.
        let is_result =
            !request.turn && base.is_some_and(|(base, shared)| shared >= facts[base].cached);
        let input = if is_result { Kind::ToolResult } else { Kind::Human };
        let strand =
            strands.add(base.map(|(base, _)| strand_of[base]), from..own.length, reply, input);
        for offset in [own.bill.read, own.bill.read + own.bill.write_long]
            .into_iter()
            .filter(|&offset| offset > from)
        {
            strands.cut(strand, offset);
        }
        strands.cut(strand, own.cached);
        strand_of[index] = strand;
    }
    strands.build(&mut trace.chains);

    for (&index, link) in indices.iter().zip(&links) {
        let (own, head, chains) = (&facts[index], heads[link.era], &trace.chains);
        let at = |offset: Tokens| {
            let prefix = Prefix { head, history: strands.node(strand_of[index], offset) };
            if prefix.is_in_head() { chains.within(prefix, offset) } else { prefix }
        };
        let mut placed: Vec<Marker> = Vec::new();
        if own.marked && !own.cached.is_zero() {
            let is_mixed = own.ttl == Ttl::Short && !own.bill.write_long.is_zero();
            let long_until = Some(own.bill.read + own.bill.write_long).filter(|_| is_mixed);
            let shared = chains
                .ancestors(head)
                .map(Prefix::in_head)
                .filter(|&prefix| chains.tokens(prefix) <= own.cached);
            let places = shared.take(2).chain(long_until.map(at)).chain([at(own.cached)]);
            let ttl = |at| if long_until >= Some(chains.tokens(at)) { Ttl::Long } else { own.ttl };
            placed.extend(places.map(|at| Marker { at, ttl: ttl(at) }));
        } else if !trace.requests[index].cache_counts {
            placed.extend(
                [Prefix::in_head(head), at(own.length)].map(|at| Marker { at, ttl: own.ttl }),
            );
        }
        placed.sort_by_key(|marker| chains.order(marker.at));
        placed.dedup_by_key(|marker| marker.at);
        let request = &mut trace.requests[index];
        (request.prompt, request.markers) =
            (at(own.length), Markers { placed, implicit: Some(own.ttl) });
    }
}

fn keep_residuals(
    trace: &mut Trace,
    indices: &[usize],
    facts: &[Facts],
    catalog: &Catalog,
) -> Result<()> {
    let ledger = Replay::new(trace, catalog).run()?;
    let (mut warm_requests, mut warm_tokens) = (0, Tokens::ZERO);
    for &index in indices {
        let request = &trace.requests[index];
        let extra_usage =
            request.extra_usage.as_ref().map_or(Tokens::ZERO, |extra_usage| extra_usage.read);
        let expected = ledger.rows[index].usage.read - extra_usage;
        trace.requests[index].residual = residual(request, expected, trace, facts);
        if facts[index].bill.read > expected {
            warm_requests += 1;
            warm_tokens += facts[index].bill.read - expected;
        }
    }
    if warm_requests > 0 {
        let requests = plural(warm_requests, "request");
        trace.warnings.push(Warning::new(
            WarningKind::OutsideWarmth,
            format!("{requests} read {warm_tokens} tokens that no logged call had left warm; what-ifs assume the same help from outside the logs"),
        ));
    }
    Ok(())
}

fn residual(
    request: &Request,
    expected: Tokens,
    trace: &Trace,
    facts: &[Facts],
) -> Option<Residual> {
    let read = request.prompt_bill()?.read;
    let head = trace.chains.length(request.prompt.head);
    let parent =
        trace.parent(request).zip(request.parent.map(|parent| facts[parent as usize].lifetime));
    Some(match parent {
        _ if read == expected => return None,
        _ if read < expected => Residual::Missed { expected },
        _ if read <= head => Residual::SharedWarm,
        Some((parent, lifetime)) if expected <= head && request.start - parent.start > lifetime => {
            Residual::Late { lifetime }
        }
        _ => Residual::Extended { expected },
    })
}
