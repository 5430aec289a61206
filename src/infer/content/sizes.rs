//! Sizes for blocks, from the bills of the requests that hold them.
//!
//! A first fit uses only each request's total, in time order. The recorded markers are replayed on
//! those sizes, which predicts each read before its bill is seen; the bill then pins the exact
//! length of the entries that it read and wrote. A second fit uses all that was pinned.

use foldhash::HashMap;

use super::UNLOGGED_MESSAGE;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::provider::Cache;
use crate::read::Body;
use crate::replay::Replay;
use crate::text::plural;
use crate::trace::{Chains, Node, Prefix, Request, Residual, Trace};
use crate::units::{Tokens, Ttl, Usage};
use crate::warning::{Warning, WarningKind};

/// How far an estimate of a marked prefix may be from a read that is taken for it.
const TOLERANCE: f64 = 0.4;

/// The billed length of a prefix, on one route.
type Pins = HashMap<(u32, Prefix), Tokens>;

pub(super) fn fit(
    trace: &mut Trace,
    bodies: &[(usize, Box<Body>)],
    catalog: &Catalog,
) -> Result<()> {
    let estimates: Vec<Tokens> = trace.chains.blocks().iter().map(|block| block.tokens).collect();
    let billed = || {
        bodies
            .iter()
            .map(|&(index, _)| &trace.requests[index])
            .filter(|request| request.billed.is_some())
    };
    let totals: Vec<(Prefix, Tokens)> =
        billed().map(|request| (request.prompt, request.size)).collect();
    trace.chains.resize(solve(&trace.chains, &estimates, &totals));

    let mut facts = predict_and_pin(trace, bodies, catalog)?;
    facts.extend(&totals);
    // Shortest first, so that a prefix has its size before the prompts that hold it.
    facts.sort_by_key(|&(prefix, tokens)| (tokens, trace.chains.order(prefix)));
    trace.chains.resize(solve(&trace.chains, &estimates, &facts));
    shrink_to(&mut trace.chains, &totals);

    for &(index, _) in bodies {
        let request = &mut trace.requests[index];
        request.size = request.size.max(trace.chains.tokens(request.prompt));
    }
    if totals.len() < bodies.len() {
        let requests = plural(bodies.len() - totals.len(), "request");
        let message = format!(
            "the sizes of {requests} are estimated, to about 20% where their text is logged, and as {UNLOGGED_MESSAGE} tokens a message where it is not. Log `response.usage` for exact ones"
        );
        trace.warnings.push(Warning::new(WarningKind::EstimatedSizes, message));
    }
    Ok(())
}

/// A size for each block. Each fact in turn shares its tokens among the blocks that have none yet.
fn solve(chains: &Chains, estimates: &[Tokens], facts: &[(Prefix, Tokens)]) -> Vec<Tokens> {
    let mut sizes: Vec<Option<Tokens>> = vec![None; estimates.len()];
    let mut lengths: Vec<Option<Tokens>> = vec![None; chains.nodes()];
    lengths[Node::ROOT.index()] = Some(Tokens::ZERO);
    for &(prefix, tokens) in facts {
        let (mut open, mut room) = (Vec::new(), tokens);
        for span in [prefix.history, prefix.head] {
            let first = open.len();
            open.extend(chains.ancestors(span).take_while(|node| lengths[node.index()].is_none()));
            let settled = open[first..].last().map_or(span, |&node| chains.parent(node));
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
    sizes.into_iter().zip(estimates).map(|(size, &estimate)| size.unwrap_or(estimate)).collect()
}

/// Where bills disagree, as across tokenizers, takes the excess off a prompt's last blocks, so that
/// no prompt holds more than it was billed for.
fn shrink_to(chains: &mut Chains, totals: &[(Prefix, Tokens)]) {
    let mut sizes: Vec<Tokens> = chains.blocks().iter().map(|block| block.tokens).collect();
    for &(prompt, total) in totals.iter().filter(|&&(prompt, total)| chains.tokens(prompt) > total)
    {
        let blocks =
            || chains.prefixes(prompt).map(|(prefix, _)| chains.id_at(prefix.last_node()).index());
        let mut excess = blocks().map(|block| sizes[block]).sum::<Tokens>() - total;
        for block in blocks() {
            (sizes[block], excess) = (sizes[block] - excess, excess - sizes[block]);
        }
    }
    chains.resize(sizes);
}

fn predict_and_pin(
    trace: &mut Trace,
    bodies: &[(usize, Box<Body>)],
    catalog: &Catalog,
) -> Result<Vec<(Prefix, Tokens)>> {
    let targets = Replay::new(trace, catalog).targets()?;
    let mut caches: HashMap<_, Box<dyn Cache>> = HashMap::default();
    let (mut pins, mut facts, mut predictions) = (Pins::default(), Vec::new(), Vec::new());
    for &(index, ref body) in bodies {
        let request = &trace.requests[index];
        let target = &targets[request.route as usize];
        let cache = caches.entry((request.route, &trace.thread(request).workspace));
        let cache = cache.or_insert_with(|| target.provider.open(&target.rules));
        let outcome = cache.serve(&target.call(trace, request, &request.markers));
        let pinned = outcome.hit.and_then(|hit| pins.get(&(request.route, hit)).copied());
        let Some(bill) = request.prompt_bill() else { continue };
        if body.stored_system {
            // An explicit cache is read whole however long the pause, and nothing is read past it.
            let stored = Prefix::in_head(request.prompt.head);
            let known = pins.insert((request.route, stored), bill.read);
            let residual = if outcome.read > bill.read {
                Residual::Missed { expected: request.size }
            } else {
                Residual::SharedWarm
            };
            predictions.push((index, known.unwrap_or(trace.chains.tokens(stored)), Some(residual)));
            facts.push((stored, bill.read));
            continue;
        }
        predictions.push((index, pinned.unwrap_or(outcome.read), None));

        let implicit =
            request.markers.implicit.filter(|_| target.rules.implicit).map(|_| request.prompt);
        let last = implicit.or(request.markers.placed.last().map(|marker| marker.at));
        if let Some(last) = last.filter(|_| target.rules.bills_writes()) {
            for (prefix, tokens) in
                revealed(request, &bill, last, outcome.hit, &pins, &trace.chains)
            {
                pins.insert((request.route, prefix), tokens);
                facts.extend((!tokens.is_zero()).then_some((prefix, tokens)));
            }
        }
    }
    drop((caches, targets));
    for (index, read, residual) in predictions {
        let request = &mut trace.requests[index];
        (request.predicted, request.residual) = (Some(read.min(request.size)), residual);
    }
    Ok(facts)
}

/// The prefixes whose length a bill gives away, `last` being the request's last breakpoint.
fn revealed(
    request: &Request,
    bill: &Usage,
    last: Prefix,
    hit: Option<Prefix>,
    pins: &Pins,
    chains: &Chains,
) -> Vec<(Prefix, Tokens)> {
    let placed = &request.markers.placed;
    let mut revealed = vec![(last, bill.cached())];
    if !bill.write_long.is_zero() && !bill.write_short.is_zero() {
        let last_long = placed.iter().rfind(|marker| marker.ttl == Ttl::Long);
        revealed.extend(last_long.map(|marker| (marker.at, bill.read + bill.write_long)));
    }
    let pin = |prefix: Prefix| pins.get(&(request.route, prefix)).copied();
    let places = || placed.iter().map(|marker| marker.at).chain(hit).filter(|&at| at != last);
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
        revealed.extend(
            candidates.min_by_key(|&at| (Some(at) != hit, error(at))).map(|at| (at, bill.read)),
        );
    }
    revealed
}
