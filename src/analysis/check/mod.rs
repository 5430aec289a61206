//! Whether traffic stays within limits: the gate for CI.

mod baseline;
mod first_release;
mod skipped;
mod strategy;

pub use baseline::Baseline;
use serde::Serialize;
pub use strategy::Followed;

use super::explain::{Cause, Miss};
use super::{Selection, explain};
use crate::error::{Error, Result};
use crate::replay::{Row, Totals};
use crate::text::plural;
use crate::trace::{Name, Request};
use crate::units::Money;
use crate::warning::{Warning, WarningKind};

pub struct Limits {
    pub min_hit_rate: Option<f64>,
    pub max_usd: Option<Money>,
    pub forbid: Vec<Cause>,
    pub baseline: Option<Baseline>,
    /// By what share the cost per request may rise over the baseline's.
    pub tolerance: f64,
    /// Whether the layers may differ from the baseline's, so that only its cost counts.
    pub cost_only: bool,
    pub strategy: Option<Followed>,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub passed: bool,
    pub failures: Vec<Outcome>,
    pub passes: Vec<Outcome>,
    /// As billed, with a replay standing in for each request that has no bill.
    pub totals: Totals,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

/// What one check found.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// `min_hit_rate`, `max_usd`, `forbid`, `drift`, `cost_per_request`, `layout` or `markers`.
    pub check: &'static str,
    pub cause: Option<Cause>,
    pub layer: Option<Name>,
    pub message: String,
}

impl Outcome {
    fn new(check: &'static str, message: String) -> Outcome {
        Outcome {
            check,
            cause: None,
            layer: None,
            message,
        }
    }
}

impl Verdict {
    fn add(&mut self, passed: bool, outcome: Outcome) {
        self.passed &= passed;
        if passed {
            self.passes.push(outcome);
        } else {
            self.failures.push(outcome);
        }
    }
}

/// A limit that the logs cannot be held to is an error, never a pass.
pub fn check(selection: &Selection<'_>, limits: &Limits) -> Result<Verdict> {
    if let Some(unread) = selection
        .trace
        .warnings
        .iter()
        .find(|it| it.kind == WarningKind::Unreadable)
    {
        return Err(Error::Invalid(format!(
            "a check needs all of its input: {}",
            unread.message
        )));
    }
    let totals = totals(selection)?;
    let explanation = explain(selection)?;
    let mut verdict = Verdict {
        passed: true,
        failures: Vec::new(),
        passes: Vec::new(),
        totals,
        warnings: explanation.warnings,
    };
    let worst = explanation
        .causes
        .iter()
        .find(|group| group.cause != Cause::Cold)
        .map(|it| (it.cause, it.layers.first().map(|it| it.layer.clone())));
    let mut limit = |check, passed: bool, message: String| {
        let mut outcome = Outcome::new(check, message);
        if !passed && let Some((cause, layer)) = worst.clone() {
            outcome.message += &format!("; the dearest fault is {cause}{}", within(layer.as_ref()));
            outcome.cause = Some(cause);
            outcome.layer = layer;
        }
        verdict.add(passed, outcome);
    };

    if let Some(least) = limits.min_hit_rate {
        let why = "--min-hit-rate cannot be checked, since these logs do not say what was cached";
        let rate = totals
            .hit_rate()
            .ok_or_else(|| Error::Invalid(why.into()))?;
        let [shown, wanted] = [rate, least].map(|share| 100.0 * share);
        let message = format!("the hit rate is {shown:.2}%, and the minimum {wanted:.2}%");
        limit("min_hit_rate", rate >= least, message);
    }
    if let Some(most) = limits.max_usd {
        let usd = priced(&totals, "--max-usd")?;
        limit(
            "max_usd",
            usd <= most,
            format!("the cost is {usd}, and the maximum {most}"),
        );
    }
    let before = limits.baseline.as_ref().and_then(Baseline::usd_per_request);
    if let Some(before) = before {
        let now = priced(&totals, "the baseline's cost")?.times(1.0 / totals.requests as f64);
        let change = (now - before).share_of(before).unwrap_or(0.0) * 100.0;
        let message = format!(
            "a request costs {now:.4} against the baseline's {before:.4}: {change:+.1}%, where {:+.1}% is allowed",
            limits.tolerance * 100.0
        );
        limit(
            "cost_per_request",
            now <= before.times(1.0 + limits.tolerance),
            message,
        );
    }
    if let Some(baseline) = &limits.baseline {
        if !limits.cost_only {
            baseline.compare(selection, &mut verdict)?;
        } else if before.is_none() {
            let why = "--cost-only cannot be checked, since a model of the baseline had no price. Save it again with --prices";
            return Err(Error::Invalid(why.into()));
        }
    }
    if let Some(followed) = &limits.strategy {
        strategy::hold_to(followed, selection, &mut verdict)?;
    }
    forbid(&limits.forbid, &explanation.misses, &mut verdict);
    if !limits.forbid.is_empty() && explanation.without_prompts > 0 {
        let message = format!(
            "the logs hold no prompt for {}, so most changes to a prompt go unseen there",
            plural(explanation.without_prompts, "request")
        );
        verdict
            .warnings
            .push(Warning::new(WarningKind::NoPrompts, message));
    }
    skipped::require_certainty(&verdict, limits, selection)?;
    Ok(verdict)
}

fn totals(selection: &Selection<'_>) -> Result<Totals> {
    let is_billed =
        |request: &Request| request.billed.is_some() && !selection.trace.calibration.profiled;
    let mut totals = selection.only(is_billed).billed();
    let unbilled = selection.only(|it| !is_billed(it));
    if !unbilled.indices.is_empty() {
        let rows: Vec<Row> = selection.replay().run()?.rows;
        unbilled
            .indices
            .iter()
            .for_each(|&index| totals.add(&rows[index]));
    }
    Ok(totals)
}

fn priced(totals: &Totals, limit: &str) -> Result<Money> {
    match totals.unpriced {
        0 => Ok(totals.usd),
        count => Err(Error::Invalid(format!(
            "{limit} cannot be checked, since there is no price for {}. Add one with --prices",
            plural(count, "request")
        ))),
    }
}

fn within(layer: Option<&Name>) -> String {
    layer
        .map(|layer| format!(" in the layer `{layer}`"))
        .unwrap_or_default()
}

/// A cause counts even where another hid it.
fn forbid(causes: &[Cause], misses: &[Miss], verdict: &mut Verdict) {
    let mut absent = Vec::new();
    for &cause in causes {
        let found: Vec<&Miss> = misses
            .iter()
            .filter(|miss| miss.finding.involves(cause))
            .collect();
        let own = found.iter().find(|miss| miss.finding.cause == cause);
        let Some(first) = own.or(found.first()) else {
            absent.push(cause.to_string());
            continue;
        };
        let layer = own.and_then(|miss| miss.finding.layer.clone());
        let detail = match own {
            Some(miss) => miss.finding.detail.clone(),
            None => format!("it lay behind {}", first.finding.cause),
        };
        let requests = plural(found.len(), "request");
        let id = &first.id;
        let message = format!(
            "{cause}{} hit {requests}; at {id}, {detail}",
            within(layer.as_ref())
        );
        verdict.add(
            false,
            Outcome {
                cause: Some(cause),
                layer,
                ..Outcome::new("forbid", message)
            },
        );
    }
    if !absent.is_empty() {
        verdict.add(
            true,
            Outcome::new("forbid", format!("no miss by {}", absent.join(", "))),
        );
    }
}
