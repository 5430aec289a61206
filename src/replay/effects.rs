//! What a strategy's rewriting adds to a ledger: the summary calls, and a warning.

use super::{Ledger, Replay, Target};
use crate::error::Result;
use crate::provider::scaled;
use crate::strategy::assemble::Effects;
use crate::trace::Route;
use crate::units::{Tokens, Ttl, Usage};
use crate::warning::{Warning, WarningKind};

const USUAL_WINDOW: Tokens = Tokens(200_000);
const LONG_WINDOW: Tokens = Tokens(1_000_000);

/// The context window for each route, in the tokens of its recorded model.
pub(super) fn windows(replay: &Replay<'_>) -> Result<Vec<Tokens>> {
    let mut largest = vec![Tokens::ZERO; replay.trace.routes.len()];
    for request in &replay.trace.requests {
        largest[request.route as usize] = request.size.max(largest[request.route as usize]);
    }
    let window = |((target, route), largest): ((Target<'_>, &Route), Tokens)| {
        let listed = target.price.and_then(|price| price.window).unwrap_or(USUAL_WINDOW);
        // A prompt past the listed window shows that the long one was switched on.
        let is_extended = largest > listed && *target.model == *route.model;
        scaled(
            if is_extended { largest.max(LONG_WINDOW) } else { listed },
            target.scale.map(f64::recip),
        )
    };
    Ok(replay.targets()?.into_iter().zip(&replay.trace.routes).zip(largest).map(window).collect())
}

pub(super) fn account(mut ledger: Ledger, effects: Effects, replay: &Replay<'_>) -> Result<Ledger> {
    let (trace, targets) = (replay.trace, replay.targets()?);
    for &(index, summary) in &effects.summaries {
        let request = &trace.requests[index];
        let target = &targets[request.route as usize];
        let cached = request.parent.filter(|_| summary.forks).map(|parent| {
            let before = ledger.rows[parent as usize].usage;
            let lifetime = target.rules.lifetime(if before.write_long.is_zero() {
                Ttl::Short
            } else {
                Ttl::Long
            });
            let is_warm = request.start - trace.requests[parent as usize].start <= lifetime;
            if is_warm { before.cached() } else { Tokens::ZERO }
        });
        let [input, output] =
            [summary.input, summary.output].map(|tokens| scaled(tokens, target.scale));
        let read = cached.unwrap_or_default().min(input);
        let usage = Usage { uncached: input - read, read, output, ..Usage::default() };
        ledger.rows[index].add_overhead(usage, target.rates(request));
    }
    if !effects.removed.is_empty() {
        let message = "a strategy that removes context changes what the agent would have done, so its cost is only an estimate";
        ledger.warnings.push(Warning::new(WarningKind::ContextRemoved, message));
    }
    Ok(Ledger { effects, ..ledger })
}
