//! How many pings could pay, so that no replay is spent on more.

use crate::analysis::Selection;
use crate::replay::{Ledger, Target};
use crate::trace::Agent;
use crate::units::{Money, Tokens, Ttl};

/// So many pings cost as much as the write that they spare, so no more of them can pay.
pub(super) fn worth_a_write(own: &Selection<'_>, targets: &[Target<'_>], ttl: Ttl) -> f64 {
    let mut last_requests = vec![None; targets.len()];
    own.requests()
        .for_each(|(_, request)| last_requests[request.route] = Some(request));
    let rates = last_requests
        .into_iter()
        .flatten()
        .filter_map(|it| targets[it.route].rates(it));
    let worth = rates.map(|rates| {
        let write = match ttl {
            Ttl::Long => rates.write_long,
            _ => rates.write_short,
        };
        let [write, read] = [write, rates.read].map(|rate| rate * Tokens(1));
        (write - read).share_of(read).unwrap_or(f64::from(u16::MAX))
    });
    worth.fold(0.0, f64::max)
}

/// The limit past which pings cost more than a single one does, whatever they spare. `plain` is the
/// replay with the same TTL and no pings.
///
/// A conversation that is over gets every ping, and each reads its last prompt. All pings together
/// spare at most what was repeated and not read. For example, if a round of pings to the last prompts
/// costs $10 and $35 could be spared, the 2nd to 4th round may pay, and the 5th cannot.
pub(super) fn worth_the_misses(own: &Selection<'_>, targets: &[Target<'_>], plain: &Ledger) -> f64 {
    let trace = own.trace;
    let next = trace.next();
    let mut a_round = Money::ZERO;
    let mut sparable = Money::ZERO;
    for (id, request) in own.requests() {
        let Some(rates) = targets[request.route].rates(request) else {
            continue;
        };
        let usage = plain.rows[id].usage;
        if next[id].is_none() && trace.thread(request).agent == Agent::Main {
            a_round += rates.read * usage.cached();
        }
        // Bills show what a prompt shares with its parent and its head, and bodies may share anything.
        let repeated = if trace.is_transcript(request) {
            let before = trace
                .parent(request)
                .map_or(Tokens::ZERO, |parent| parent.size);
            before.max(trace.chains.length(request.prompt.head))
        } else {
            request.size
        };
        let missed = repeated.min(request.size) - usage.read;
        let write = if usage.write_long.is_zero() {
            rates.write_short
        } else {
            rates.write_long
        };
        sparable += write.max(rates.input) * missed - rates.read * missed;
    }
    sparable
        .share_of(a_round)
        .map_or(f64::INFINITY, |rounds| 1.0 + rounds)
}
