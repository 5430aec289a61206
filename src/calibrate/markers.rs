//! The markers that reached the provider, where the bills show others than the log does.

use foldhash::HashSet;

use crate::catalog::Catalog;
use crate::text::plural;
use crate::trace::{Chains, Kind, Markable, Marker, Node, Prefix, RequestId, Trace};
use crate::units::{Tokens, Ttl};
use crate::warning::{Warning, WarningKind};

/// A gateway can lengthen the TTL of the markers that a log shows, or remove it.
pub(super) fn adopt_billed_ttls(trace: &mut Trace, catalog: &Catalog) {
    let rules = catalog.rules_by_route(&trace.routes);
    // A bill shows its TTL only in what it writes, so a pure hit goes by the last write of its thread.
    let mut is_denied = vec![false; trace.threads.len()];
    let mut denied = Vec::new();
    for (index, request) in trace.requests.iter_mut().enumerate() {
        if request.markers.placed.is_empty() {
            continue;
        }
        let Some(bill) = request.prompt_bill() else {
            continue;
        };
        let placed = &mut request.markers.placed;
        let asks_for_long = placed.last().is_some_and(|last| last.ttl == Ttl::Long)
            && rules[request.route].long.is_some();
        if asks_for_long && !bill.written().is_zero() {
            is_denied[request.thread] = bill.write_long.is_zero();
        }
        let ttl = if bill.last_ttl() == Some(Ttl::Long) {
            Ttl::Long
        } else if asks_for_long && is_denied[request.thread] {
            denied.push(RequestId::new(index));
            Ttl::Short
        } else {
            continue;
        };
        placed.iter_mut().for_each(|marker| marker.ttl = ttl);
    }
    if !denied.is_empty() {
        let message = format!(
            "{} asked for the long TTL and got the short one, by the bills. Something on the way, such as a gateway, \
             removes it, and asking for it helps only once that is mended",
            plural(denied.len(), "request")
        );
        let warning = Warning::new(WarningKind::TtlDenied, message);
        trace.warnings.push(warning);
    }
    trace.calibration.denied_long_ttl = denied;
}

/// Gives markers to the `bodies` that have none although their bills show cached tokens.
///
/// A request's last marker stands where its cached tokens end. A read that ends in the head shows a
/// marker there, which every prompt with that beginning is taken to have. For example, a prompt of
/// 4,000 system tokens and 300 of messages reads 4,000 and writes 300: it has a marker at its end,
/// and it and the request that wrote those 4,000 have one after the system prompt.
pub(super) fn infer_unlogged(trace: &mut Trace, bodies: &[RequestId], catalog: &Catalog) {
    let rules = catalog.rules_by_route(&trace.routes);
    let chains = &trace.chains;
    let mut unmarked = Vec::new();
    let mut read_in_head: HashSet<Node> = HashSet::default();
    for &id in bodies {
        let request = &trace.requests[id];
        let rules = &rules[request.route];
        if let Some(bill) = request.prompt_bill()
            && !bill.cached().is_zero()
            && request.markers.placed.is_empty()
            && rules.needs_markers()
            && !rules.automatic_unmarked
            && !request.explicit_cache
        {
            unmarked.push((id, bill));
            let read = nearest_place(request.prompt, bill.read, chains);
            read_in_head.extend(read.is_in_head().then_some(read.head));
        }
    }
    for &(id, bill) in &unmarked {
        let parent = trace.parent(&trace.requests[id]);
        let inherited = parent.map(|parent| parent.markers.ttl());
        let ttl = bill.last_ttl().or(inherited).unwrap_or_default();
        let is_head_long = !bill.write_long.is_zero();
        let request = &mut trace.requests[id];
        let end = if bill.uncached <= Tokens::FRAMING {
            request.size
        } else {
            bill.cached()
        };
        let last = nearest_place(request.prompt, end, chains);
        let in_head = chains
            .ancestors(last.head)
            .filter(|node| read_in_head.contains(node))
            .map(Prefix::in_head)
            .filter(|&at| at != last)
            .map(|at| Marker::new(at, if is_head_long { Ttl::Long } else { ttl }));
        let last_first = [Marker::new(last, ttl)].into_iter().chain(in_head);
        request.markers.placed = last_first.take(rules[request.route].slots).collect();
        request.markers.placed.reverse();
    }
    if !unmarked.is_empty() {
        let message = format!(
            "the bills of {} show cached tokens where the log shows no marker, so the markers are inferred from the bills. \
             Log `cache_control` to have their exact places",
            plural(unmarked.len(), "request")
        );
        let warning = Warning::new(WarningKind::InferredMarkers, message);
        trace.warnings.push(warning);
    }
}

/// The place for a marker in `prompt` that is nearest to so many `tokens` from its start.
pub(super) fn nearest_place(prompt: Prefix, tokens: Tokens, chains: &Chains) -> Prefix {
    let below = chains.within(prompt, tokens);
    let next = |tip: Node, node: Node| chains.at_depth(tip, chains.depth(node) + 1);
    let above = if below.head == prompt.head {
        let history = next(prompt.history, below.history);
        Prefix { history, ..prompt }
    } else {
        Prefix::in_head(next(prompt.head, below.head))
    };
    let error = |at: Prefix| chains.tokens(at).distance(tokens);
    let nearest = if error(above) < error(below) {
        above
    } else {
        below
    };
    let mut places = chains.prefixes(nearest);
    places
        .find(|(_, block)| block.kind != Kind::Settings && block.carry != Markable::No)
        .map_or(nearest, |(at, _)| at)
}
