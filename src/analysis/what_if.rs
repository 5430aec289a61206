//! The one way in which a change is priced. Every command uses it, so one change has one figure.

use serde::Serialize;

use super::Selection;
use super::interval::Estimate;
use crate::error::Result;
use crate::replay::{Ledger, Replay};
use crate::strategy::Effect;
use crate::trace::RequestId;
use crate::units::Money;

/// A replay that is further from its bill than this share makes every saving rough.
const FAR: f64 = 0.05;

/// The baseline of every saving: a replay with nothing changed.
pub struct AsRecorded {
    pub ledger: Ledger,
    /// Whether the requests went where the logs say and with the prompts that they show, so that the
    /// bills are the bills of this very traffic.
    is_billed: bool,
    /// By route, whether its cache may miss a live prefix.
    is_best_effort: Vec<bool>,
}

/// How far the baseline is from the bill.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Agreement {
    /// How many requests have a bill with cache counts. Both sums are over those.
    pub requests: usize,
    /// Whether that is all of them.
    pub whole: bool,
    pub replayed_usd: Money,
    pub billed_usd: Money,
    /// Whether a notable part of the bill is from caches that may miss a live prefix. A replay can
    /// then match the bill and still overstate what a change saves.
    pub best_effort: bool,
}

impl Agreement {
    /// What the replay is over the bill, as a share of the bill.
    pub fn excess(&self) -> f64 {
        (self.replayed_usd - self.billed_usd)
            .share_of(self.billed_usd)
            .unwrap_or(0.0)
    }

    pub fn is_far(&self) -> bool {
        self.excess().abs() > FAR
    }
}

impl AsRecorded {
    /// `replay` may send the requests elsewhere, but changes nothing else.
    pub fn of(replay: Replay<'_>) -> Result<AsRecorded> {
        let ledger = Replay {
            explains: true,
            ..replay
        }
        .run()?;
        Ok(AsRecorded {
            ledger,
            is_best_effort: replay
                .targets()?
                .iter()
                .map(|it| it.rules.best_effort)
                .collect(),
            is_billed: replay.stays() && !replay.trace.calibration.profiled,
        })
    }

    pub fn cost(&self, request: RequestId) -> Money {
        self.ledger.rows[request].cost
    }

    pub fn agreement(&self, selection: &Selection<'_>) -> Option<Agreement> {
        if !self.is_billed {
            return None;
        }
        let billed = selection.with_bills()?;
        let billed_usd = billed.billed().usd;
        let unsure = billed.only(|request| self.is_best_effort[request.route]);
        let agreement = Agreement {
            requests: billed.indices.len(),
            whole: billed.indices.len() == selection.indices.len(),
            replayed_usd: billed.totals(&self.ledger).usd,
            billed_usd,
            best_effort: unsure.billed().usd > billed_usd.times(FAR),
        };
        (agreement.billed_usd > Money::ZERO).then_some(agreement)
    }

    /// No change can save more than was paid, however far the replay is from the bill.
    fn capped(&self, saving: Money, selection: &Selection<'_>) -> Money {
        let mut paid = Money::ZERO;
        for (id, request) in selection.requests() {
            if paid >= saving {
                break;
            }
            let bill = request.billed.zip(selection.rates(request));
            paid += match bill {
                Some((usage, rates)) if self.is_billed => rates.cost(&usage),
                _ => self.cost(id),
            };
        }
        saving.min(paid)
    }
}

/// What each request would have cost with a change.
pub struct WhatIf {
    costs: Vec<Money>,
    pub effect: Effect,
}

impl WhatIf {
    pub fn of(ledger: &Ledger) -> WhatIf {
        let costs = ledger.rows.iter().map(|row| row.cost).collect();
        WhatIf {
            costs,
            effect: ledger.effects.effect,
        }
    }

    /// Takes an amount off a request, for a part of a change that the logs show too little to replay.
    pub fn spare(&mut self, request: RequestId, amount: Money) {
        self.costs[request] = (self.costs[request] - amount).max(Money::ZERO);
    }

    pub fn cost(&self, request: RequestId) -> Money {
        self.costs[request]
    }

    pub fn total(&self, selection: &Selection<'_>) -> Money {
        selection.indices.iter().map(|&id| self.costs[id]).sum()
    }

    /// What the change saves on the selected requests. It is negative where the change costs more.
    pub fn saving_usd(&self, selection: &Selection<'_>, baseline: &AsRecorded) -> Money {
        let saved = selection
            .indices
            .iter()
            .map(|&id| baseline.cost(id) - self.costs[id]);
        baseline.capped(saved.sum(), selection)
    }

    /// The same with its interval.
    pub fn saving(&self, selection: &Selection<'_>, baseline: &AsRecorded) -> Estimate {
        let estimate = Estimate::of(selection, |id| baseline.cost(id) - self.costs[id]);
        estimate.map(|usd| baseline.capped(usd, selection))
    }
}
