//! How far a replay of the recorded settings is from the bill.

use serde::Serialize;

use super::Selection;
use crate::replay::Ledger;
use crate::units::Money;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Agreement {
    /// How many requests have a bill with cache counts. Both sums are over those.
    pub requests: usize,
    /// Whether that is all of them.
    pub whole: bool,
    pub replayed_usd: Money,
    pub billed_usd: Money,
}

impl Agreement {
    /// As a share of the bill.
    pub fn distance(&self) -> f64 {
        (self.replayed_usd - self.billed_usd).abs().share_of(self.billed_usd).unwrap_or(0.0)
    }
}

pub fn agreement(selection: &Selection<'_>, recorded: &Ledger) -> Option<Agreement> {
    let billed = selection.with_bills()?;
    let agreement = Agreement {
        requests: billed.indices.len(),
        whole: billed.indices.len() == selection.indices.len(),
        replayed_usd: billed.totals(recorded).usd,
        billed_usd: billed.billed().usd,
    };
    (agreement.billed_usd > Money::ZERO).then_some(agreement)
}
