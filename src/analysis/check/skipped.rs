//! Whether the lines that could not be read could change a verdict.
//!
//! A skipped line is taken to be a call no larger than the largest that was read. At worst it wrote
//! its whole prompt to the cache, and at best it read all of it for nothing.

use super::{Baseline, Limits, Outcome, Verdict};
use crate::analysis::Selection;
use crate::error::{Error, Result};
use crate::text::plural;
use crate::units::{Money, Usage};

/// Fails unless a check has failed for certain, or all have passed for certain.
pub(super) fn require_certainty(
    verdict: &Verdict,
    limits: &Limits,
    selection: &Selection<'_>,
) -> Result<()> {
    let warnings = &selection.trace.warnings;
    let lines: usize = warnings.iter().map(|it| it.skipped_lines).sum();
    if lines == 0 {
        return Ok(());
    }
    let totals = &verdict.totals;
    let most_usd = totals.usd + dearest_miss(selection).times(lines as f64);
    let largest = selection.requests().map(|(_, request)| request.size).max();
    let unknown_tokens = largest.unwrap_or_default().0 as f64 * lines as f64;
    let known_tokens = (totals.tokens - totals.uncounted).prompt().0 as f64;
    let hit_rate_with = |more_read: f64| {
        let read = totals.hit_rate().unwrap_or(0.0) * known_tokens + more_read;
        Some(read / (known_tokens + unknown_tokens))
    };
    let each = |usd: Money| Some(usd.times(1.0 / (totals.requests + lines) as f64));
    let before = limits.baseline.as_ref().and_then(Baseline::usd_per_request);
    let allowed_each = before.map(|usd| usd.times(1.0 + limits.tolerance));

    let could_fail = |pass: &&Outcome| match pass.check {
        "min_hit_rate" => hit_rate_with(0.0) < limits.min_hit_rate,
        "max_usd" => Some(most_usd) > limits.max_usd,
        "cost_per_request" => each(most_usd) > allowed_each,
        // One line is enough to hold a forbidden miss or a changed layer.
        _ => true,
    };
    let could_pass = |failure: &Outcome| match failure.check {
        "min_hit_rate" => hit_rate_with(unknown_tokens) >= limits.min_hit_rate,
        "cost_per_request" => each(totals.usd) <= allowed_each,
        _ => false,
    };
    if !verdict.failures.iter().all(could_pass) {
        return Ok(());
    }
    let in_doubt = verdict.failures.first();
    match in_doubt.or_else(|| verdict.passes.iter().find(could_fail)) {
        None => Ok(()),
        Some(outcome) => Err(Error::Invalid(format!(
            "the {} that could not be read could change the result of `{}`. Mend or remove each bad line",
            plural(lines, "line"),
            outcome.check
        ))),
    }
}

/// The most that one of the requests would have cost, had it read nothing.
fn dearest_miss(selection: &Selection<'_>) -> Money {
    let costs = selection.requests().filter_map(|(_, request)| {
        let rates = selection.rates(request)?;
        let output = Usage {
            output: request.output(),
            ..Usage::default()
        };
        let uncached = Usage {
            uncached: request.size,
            ..output
        };
        let written = (rates.write_short.max(rates.write_long)) * request.size;
        Some(rates.cost(&uncached).max(written + rates.cost(&output)))
    });
    costs.max().unwrap_or_default()
}
