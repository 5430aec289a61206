//! What was spent, and what it paid for.

use serde::{Deserialize, Serialize};

use crate::analysis::Selection;
use crate::analysis::cost::Bill;
use crate::analysis::explain::{Cause, Miss};
use crate::analysis::what_if::AsRecorded;
use crate::merge::tally;
use crate::replay::Totals;
use crate::trace::Trace;
use crate::units::Money;

/// The one total of a report. Every share in it is a share of this.
#[derive(Debug, Serialize)]
pub struct Spent {
    pub usd: Money,
    /// How many requests count at their simulated cost: those without a bill, or all of them where
    /// no bill says what was cached.
    pub simulated: usize,
    /// Of the billed requests, where the bills say what was cached.
    pub purposes: Option<Purposes>,
}

/// A bill by what it paid for. The four parts add up to it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Purposes {
    /// Reading from the cache what had been sent before.
    pub reread_usd: Money,
    /// What misses cost over hits, other than first uses.
    pub resent_usd: Money,
    pub new_text_usd: Money,
    pub output_usd: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Reread,
    Resent,
    NewText,
    Output,
}

tally! {
    pub(super) struct SpentTally {
        replayed: Totals,
        /// The replay of the requests that have no bill.
        unbilled: Totals,
        resent: Money,
    }
}

impl SpentTally {
    pub fn of(selection: &Selection<'_>, baseline: &AsRecorded, misses: &[Miss]) -> SpentTally {
        SpentTally {
            replayed: selection.totals(&baseline.ledger),
            unbilled: selection
                .only(|it| it.billed.is_none())
                .totals(&baseline.ledger),
            resent: resent(misses.iter(), selection.trace),
        }
    }

    pub fn conclude(&self, bill: &Bill) -> Spent {
        let purposes = Purposes::of(bill, self.resent);
        let (billed_usd, simulated) = match purposes {
            Some(_) => (bill.totals.usd, self.unbilled),
            None => (Money::ZERO, self.replayed),
        };
        Spent {
            usd: billed_usd + simulated.usd,
            simulated: simulated.requests,
            purposes,
        }
    }
}

/// What the billed ones of some misses cost over hits, other than first uses.
pub(super) fn resent<'a>(misses: impl Iterator<Item = &'a Miss>, trace: &Trace) -> Money {
    let faults = misses.filter(|miss| miss.finding.cause != Cause::Cold);
    faults
        .filter(|miss| trace.requests[miss.request].billed.is_some())
        .map(|miss| miss.usd)
        .sum()
}

impl Purposes {
    /// `None` where the bill does not say what was cached.
    pub(super) fn of(bill: &Bill, resent: Money) -> Option<Purposes> {
        bill.totals.hit_rate()?;
        let kinds = bill.spend.usd_by_kind;
        let fresh = kinds.uncached + kinds.write_short + kinds.write_long;
        let resent_usd = resent.min(fresh).max(Money::ZERO);
        Some(Purposes {
            reread_usd: kinds.read,
            resent_usd,
            new_text_usd: fresh - resent_usd,
            output_usd: kinds.output,
        })
    }

    /// The largest first.
    pub fn ranked(&self) -> [(Purpose, Money); 4] {
        let mut parts = [
            (Purpose::Reread, self.reread_usd),
            (Purpose::Resent, self.resent_usd),
            (Purpose::NewText, self.new_text_usd),
            (Purpose::Output, self.output_usd),
        ];
        parts.sort_by_key(|&(_, usd)| std::cmp::Reverse(usd));
        parts
    }
}
