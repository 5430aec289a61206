//! The one way in which a change is priced. Every command uses it, so one change has one figure.

use serde::Serialize;

use super::Selection;
use super::interval::Estimate;
use super::spread::{Census, Spread};
use crate::error::Result;
use crate::merge::tally;
use crate::replay::{Ledger, Replay, Totals};
use crate::strategy::Effect;
use crate::trace::RequestId;
use crate::units::{Money, Tokens};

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

tally! {
    /// The baseline's sums over some requests, beside their bills.
    pub struct Recorded {
        pub totals: Totals,
        /// What was billed, or else replayed.
        paid: Money,
        priced_prompts: Tokens,
        unpriced_prompts: Tokens,
        /// The requests that have a bill with cache counts. The rest is about those.
        comparable: usize,
        replayed_usd: Money,
        billed_usd: Money,
        best_effort_usd: Money,
    }
}

impl Recorded {
    pub fn agreement(&self) -> Option<Agreement> {
        (self.billed_usd > Money::ZERO).then(|| Agreement {
            requests: self.comparable,
            whole: self.comparable == self.totals.requests,
            replayed_usd: self.replayed_usd,
            billed_usd: self.billed_usd,
            best_effort: self.best_effort_usd > self.billed_usd.times(FAR),
        })
    }

    /// Whether most prompt tokens have no price, so that the dollars of the rest must not choose a
    /// setting for all.
    pub fn is_mostly_unpriced(&self) -> bool {
        self.unpriced_prompts > self.priced_prompts
    }

    /// No change can save more than was paid, however far the replay is from the bill.
    pub fn capped(&self, saving: Money) -> Money {
        saving.min(self.paid)
    }
}

tally! {
    /// All that a saving and its interval are measured against.
    pub struct Baseline {
        pub recorded: Recorded,
        pub census: Census,
        costs: Spread,
    }
}

impl Baseline {
    /// What a change saves, with which the same requests cost so much. It is negative where the
    /// change costs more.
    pub fn saving_usd(&self, cost: Money) -> Money {
        self.recorded.capped(self.recorded.totals.usd - cost)
    }

    /// The same with its interval.
    pub fn saving(&self, costs: &Spread) -> Estimate {
        Estimate::of(&(&self.costs - costs), &self.census).map(|usd| self.recorded.capped(usd))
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

    pub fn tally(&self, selection: &Selection<'_>) -> Recorded {
        let mut sums = Recorded::default();
        for (id, request) in selection.requests() {
            let row = &*selection.weighed_row(id, &self.ledger);
            sums.totals.add(row);
            if row.priced {
                sums.priced_prompts += row.usage.prompt();
            } else {
                sums.unpriced_prompts += row.usage.prompt();
            }
            let usage = request.billed.filter(|_| self.is_billed);
            let bill = usage.and_then(|usage| Some(selection.rates(request)?.cost(&usage)));
            let bill = bill.map(|bill| selection.weighed(id, bill));
            sums.paid += bill.unwrap_or(row.cost);
            if self.is_billed && request.adds_to_cache_totals() {
                sums.comparable += 1;
                sums.replayed_usd += row.cost;
                sums.billed_usd += bill.unwrap_or_default();
                if self.is_best_effort[request.route] {
                    sums.best_effort_usd += bill.unwrap_or_default();
                }
            }
        }
        sums
    }

    pub fn baseline(&self, selection: &Selection<'_>) -> Baseline {
        Baseline {
            recorded: self.tally(selection),
            census: selection.census().clone(),
            costs: selection.spread(|id| self.cost(id)),
        }
    }

    pub fn agreement(&self, selection: &Selection<'_>) -> Option<Agreement> {
        self.tally(selection).agreement()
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
        let cost = |&id: &RequestId| selection.weighed(id, self.costs[id]);
        selection.indices.iter().map(cost).sum()
    }

    pub fn saving_usd(&self, selection: &Selection<'_>, baseline: &AsRecorded) -> Money {
        let recorded = baseline.tally(selection);
        recorded.capped(recorded.totals.usd - self.total(selection))
    }

    pub fn saving(&self, selection: &Selection<'_>, baseline: &AsRecorded) -> Estimate {
        baseline
            .baseline(selection)
            .saving(&selection.spread(|id| self.costs[id]))
    }
}
