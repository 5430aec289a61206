//! Sizes for blocks, from the bills of the requests that hold them.
//!
//! A first fit uses only each request's total, in time order. The recorded markers are replayed on
//! those sizes, which predicts each read before its bill is seen; the bill then pins the exact
//! length of the entries that it read and wrote. A second fit uses all that was pinned.
//!
//! For example, the text of a system prompt and a message suggests 3,000 and 1,000 tokens, and the
//! bill's total is 4,400. The first fit gives them 3,300 and 1,100. If the system prompt is marked
//! and the bill wrote 3,150 tokens, that pins it, and the second fit leaves 1,250 for the message.

use foldhash::HashMap;

use super::{layer_markers, markers};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::provider::Call;
use crate::replay::Replay;
use crate::trace::{Block, Chains, Node, Prefix, Request, RequestId, Trace};
use crate::units::{Tokens, Ttl, Usage};

/// How far an estimate of a marked prefix may be from a read that is taken for it.
const TOLERANCE: f64 = 0.4;

/// The billed length of each prefix, in one cache.
type Pins = HashMap<Prefix, Tokens>;

pub(super) fn fit(trace: &mut Trace, bodies: &[RequestId], catalog: &Catalog) -> Result<()> {
    if bodies.is_empty() {
        return Ok(());
    }
    let estimates: Vec<Tokens> = trace
        .chains
        .blocks()
        .map(|(_, block)| block.tokens)
        .collect();
    let billed = bodies
        .iter()
        .map(|&id| &trace.requests[id])
        .filter(|it| it.billed.is_some());
    let totals: Vec<(Prefix, Tokens)> = billed.map(|it| (it.whole_prompt(), it.size)).collect();
    let first_fit = solve(trace, &estimates, &totals);
    trace.chains.resize(first_fit.iter().copied());
    // Finding a marker from its bill takes sizes, and pinning a size takes its marker.
    layer_markers::infer(trace, bodies, catalog);
    markers::infer_unlogged(trace, bodies, catalog);

    let is_body = |id| bodies.binary_search(&id).is_ok();
    let mut lengths_known = predict_and_pin(
        Replay::new(trace, catalog),
        &trace.chains,
        is_body,
        |_, _| {},
    )?;
    lengths_known.extend(&totals);
    // Shortest first, so that a prefix has its size before the prompts that hold it.
    lengths_known.sort_by_key(|&(prefix, tokens)| (tokens, trace.chains.order(prefix)));
    let second_fit = solve(trace, &estimates, &lengths_known);
    trace.chains.resize(second_fit);
    shrink_to(&mut trace.chains, &totals);

    let sizes = trace.chains.blocks().zip(first_fit);
    let changed = sizes.filter(|((_, block), first)| block.tokens != *first);
    trace
        .calibration
        .blind_sizes
        .extend(changed.map(|((id, _), first)| (id, first)));
    for &id in bodies {
        let request = &mut trace.requests[id];
        request.size = request
            .size
            .max(trace.chains.tokens(request.whole_prompt()));
    }
    Ok(())
}

/// Fills in the predictions for the requests whose prompts the logs show.
pub(super) fn predict(replay: Replay<'_>, predictions: &mut [Option<Usage>]) -> Result<()> {
    let trace = replay.trace;
    let is_exact = |id: RequestId| !trace.is_transcript(&trace.requests[id]);
    if !trace
        .iter()
        .any(|(id, request)| is_exact(id) && request.prompt_bill().is_some())
    {
        return Ok(());
    }
    let blind_size = |(id, block): (_, &Block)| {
        trace
            .calibration
            .blind_sizes
            .get(&id)
            .copied()
            .unwrap_or(block.tokens)
    };
    let mut chains = trace.chains.clone();
    chains.resize(trace.chains.blocks().map(blind_size));
    predict_and_pin(replay, &chains, is_exact, |id, usage| {
        predictions[id] = Some(usage)
    })
    .map(drop)
}

/// A size for each block. Each fact in turn shares its tokens among the blocks that have none yet.
fn solve(trace: &Trace, estimates: &[Tokens], lengths_known: &[(Prefix, Tokens)]) -> Vec<Tokens> {
    let chains = &trace.chains;
    let mut sizes: Vec<Option<Tokens>> = vec![None; estimates.len()];
    for block in &trace.calibration.declared_sizes {
        sizes[block.index()] = Some(estimates[block.index()]);
    }
    let mut lengths: Vec<Option<Tokens>> = vec![None; chains.nodes()];
    lengths[Node::ROOT.index()] = Some(Tokens::ZERO);
    for &(prefix, tokens) in lengths_known {
        let mut open = Vec::new();
        let mut room = tokens;
        for span in [prefix.history, prefix.head] {
            let first = open.len();
            open.extend(
                chains
                    .ancestors(span)
                    .take_while(|node| lengths[node.index()].is_none()),
            );
            let settled = open[first..]
                .last()
                .map_or(span, |&node| chains.parent(node));
            room = room - lengths[settled.index()].unwrap_or_default();
        }
        open.reverse();
        let blocks = || open.iter().map(|&node| chains.id_at(node).index());
        room = room - blocks().filter_map(|block| sizes[block]).sum();
        let unsized_blocks: Vec<usize> = blocks().filter(|&block| sizes[block].is_none()).collect();
        let mut weight: Tokens = unsized_blocks.iter().map(|&block| estimates[block]).sum();
        for block in unsized_blocks {
            let share = room.times(estimates[block].share_of(weight).unwrap_or(0.0));
            room = room - *sizes[block].get_or_insert(share);
            weight = weight - estimates[block];
        }
        for &node in &open {
            let before = lengths[chains.parent(node).index()].unwrap_or_default();
            lengths[node.index()] =
                Some(before + sizes[chains.id_at(node).index()].unwrap_or_default());
        }
    }
    sizes
        .into_iter()
        .zip(estimates)
        .map(|(size, &estimate)| size.unwrap_or(estimate))
        .collect()
}

/// Where bills disagree, as across tokenizers, takes the excess off a prompt's last blocks, so that
/// no prompt holds more than it was billed for.
fn shrink_to(chains: &mut Chains, totals: &[(Prefix, Tokens)]) {
    let mut sizes: Vec<Tokens> = chains.blocks().map(|(_, block)| block.tokens).collect();
    for &(prompt, total) in totals
        .iter()
        .filter(|&&(prompt, total)| chains.tokens(prompt) > total)
    {
        let blocks = || {
            chains
                .prefixes(prompt)
                .map(|(prefix, _)| chains.id_at(prefix.last_node()).index())
        };
        let mut excess = blocks().map(|block| sizes[block]).sum::<Tokens>() - total;
        for block in blocks() {
            let taken = excess.min(sizes[block]);
            sizes[block] = sizes[block] - taken;
            excess = excess - taken;
        }
    }
    chains.resize(sizes);
}

/// Sends the `wanted` requests through their caches, with the sizes in `chains`. Each bill is
/// `predicted` before it is looked at. Returns the prefixes whose lengths the bills then gave away.
fn predict_and_pin(
    replay: Replay<'_>,
    chains: &Chains,
    wanted: impl Fn(RequestId) -> bool,
    mut predicted: impl FnMut(RequestId, Usage),
) -> Result<Vec<(Prefix, Tokens)>> {
    let trace = replay.trace;
    let targets = replay.targets()?;
    let mut scopes = replay.scopes(&targets);
    scopes.sort_unstable();
    let mut lengths_known = Vec::new();
    for members in scopes {
        let target = &targets[trace.requests[members[0]].route];
        let mut cache = target.provider.open(&target.rules);
        let mut pins = Pins::default();
        for id in members.into_iter().filter(|&id| wanted(id)) {
            let request = &trace.requests[id];
            let call = Call {
                chains,
                ..target.call(&trace.chains, request.into(), &request.markers)
            };
            let mut outcome = cache.serve(&call);
            let Some(bill) = request.prompt_bill() else {
                continue;
            };
            if request.explicit_cache {
                // No cache model decides this read: it is always the stored system prompt, whole.
                lengths_known.push((Prefix::in_head(request.prompt.head), bill.read));
                continue;
            }
            if let Some(&pinned) = outcome.hit.and_then(|hit| pins.get(&hit)) {
                outcome.read = pinned;
            }
            predicted(id, outcome.usage(request.size));

            let has_implicit = request.markers.implicit.is_some() && target.rules.implicit;
            let marked = request.markers.placed.last().map(|marker| marker.at);
            let last = if has_implicit {
                Some(request.prompt)
            } else {
                marked
            };
            if let Some(last) = last
                && target.rules.bills_writes()
            {
                for (prefix, tokens) in pinned_by(request, &bill, last, outcome.hit, &pins, chains)
                {
                    pins.insert(prefix, tokens);
                    lengths_known.extend((!tokens.is_zero()).then_some((prefix, tokens)));
                }
            }
        }
    }
    Ok(lengths_known)
}

/// The prefixes whose length a bill gives away, `last` being the request's last breakpoint.
fn pinned_by(
    request: &Request,
    bill: &Usage,
    last: Prefix,
    hit: Option<Prefix>,
    pins: &Pins,
    chains: &Chains,
) -> Vec<(Prefix, Tokens)> {
    let placed = &request.markers.placed;
    let mut pinned_by = vec![(last, bill.cached())];
    if !bill.write_long.is_zero() && !bill.write_short.is_zero() {
        let last_long = placed.iter().rfind(|marker| marker.ttl == Ttl::Long);
        pinned_by.extend(last_long.map(|marker| (marker.at, bill.read + bill.write_long)));
    }
    let pin = |prefix: Prefix| pins.get(&prefix).copied();
    let places = || {
        placed
            .iter()
            .map(|marker| marker.at)
            .chain(hit)
            .filter(|&at| at != last)
    };
    if !bill.read.is_zero()
        && bill.read < bill.cached()
        && places().all(|at| pin(at) != Some(bill.read))
    {
        let is_in_order = |at: Prefix| {
            let agrees = |other: Prefix, length: Tokens| {
                (chains.order(other) < chains.order(at)) == (length < bill.read)
            };
            places().all(|other| pin(other).is_none_or(|length| agrees(other, length)))
        };
        let error = |at: Prefix| chains.tokens(at).distance(bill.read);
        let is_likely = |at: Prefix| Some(at) == hit || error(at) <= bill.read.times(TOLERANCE);
        let candidates =
            places().filter(|&at| pin(at).is_none() && is_in_order(at) && is_likely(at));
        pinned_by.extend(
            candidates
                .min_by_key(|&at| (Some(at) != hit, error(at)))
                .map(|at| (at, bill.read)),
        );
    }
    pinned_by
}
