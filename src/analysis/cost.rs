//! What was billed, and what caching saved.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::groups::GroupKey;
use super::{By, Selection};
use crate::merge::{Ends, Merge, tally};
use crate::price::Rates;
use crate::replay::Totals;
use crate::trace::Request;
use crate::units::{Money, Time};

#[derive(Debug, Serialize)]
pub struct Cost {
    #[serde(flatten)]
    pub spend: Spend,
    pub totals: Totals,
    pub first: Option<Time>,
    pub last: Option<Time>,
    pub by: Vec<By>,
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub key: String,
    #[serde(flatten)]
    pub totals: Totals,
    #[serde(flatten)]
    pub spend: Spend,
}

tally! {
    #[derive(Copy)]
    pub struct Spend {
        pub usd_by_kind: ByKind,
        /// What the same requests would have cost with no cache, less what they did. Writes that are
        /// never read make it negative.
        pub saved_usd: Money,
    }
}

tally! {
    #[derive(Copy)]
    pub struct ByKind {
        pub uncached: Money,
        pub read: Money,
        pub write_short: Money,
        pub write_long: Money,
        pub output: Money,
    }
}

tally! {
    /// What the logs say was billed for some requests. Calls without usage are left out.
    #[derive(Copy)]
    pub struct Bill {
        pub totals: Totals,
        pub spend: Spend,
    }
}

impl Bill {
    pub fn of(selection: &Selection<'_>) -> Bill {
        let mut bill = Bill::default();
        for (_, request) in selection.requests() {
            bill.add(request, selection.rates(request));
        }
        bill
    }

    pub fn add(&mut self, request: &Request, rates: Option<Rates>) {
        let Some(usage) = request.billed else { return };
        self.totals.requests += 1;
        self.totals.tokens += usage;
        if !request.adds_to_cache_totals() {
            self.totals.uncounted += usage;
        }
        let Some(rates) = rates else {
            self.totals.unpriced += 1;
            return;
        };
        let own = ByKind {
            uncached: rates.input * usage.uncached,
            read: rates.read * usage.read,
            write_short: rates.write_short * usage.write_short,
            write_long: rates.write_long * usage.write_long,
            output: rates.output * usage.output,
        };
        let prompt = own.uncached + own.read + own.write_short + own.write_long;
        self.totals.usd += prompt + own.output;
        self.spend.saved_usd += rates.input * usage.prompt() - prompt;
        self.spend.usd_by_kind.merge(own);
    }

    pub fn named(self, key: String) -> Group {
        Group {
            key,
            totals: self.totals,
            spend: self.spend,
        }
    }
}

tally! {
    pub struct CostTally {
        groups: BTreeMap<GroupKey, Bill>,
        times: Ends,
    }
}

impl CostTally {
    pub fn of(selection: &Selection<'_>, by: &[By]) -> CostTally {
        let (keys, numbers) = selection.number_groups(by);
        let mut bills = vec![Bill::default(); keys.len()];
        let mut times = Ends::default();
        for ((_, request), number) in selection.requests().zip(numbers) {
            bills[number as usize].add(request, selection.rates(request));
            if let (Some(_), Some(at)) = (request.billed, request.billed_at) {
                times.add(at);
            }
        }
        let groups = keys.into_iter().zip(bills);
        CostTally {
            groups: groups
                .filter(|(_, bill)| bill.totals.requests > 0)
                .collect(),
            times,
        }
    }

    pub fn total(&self) -> Bill {
        let mut all = Bill::default();
        self.groups.values().for_each(|&bill| all.merge(bill));
        all
    }

    /// Groups of dates come in order, and others dearest first.
    pub fn conclude(&self, by: &[By]) -> Cost {
        let mut groups =
            Vec::from_iter(self.groups.iter().map(|(key, bill)| bill.named(key.name())));
        if !matches!(by.first(), Some(By::Day | By::Month)) {
            groups.sort_by_key(|group| Reverse(group.totals.usd));
        }
        let Bill { totals, spend } = self.total();
        Cost {
            totals,
            spend,
            first: self.times.0.map(|[first, _]| first),
            last: self.times.0.map(|[_, last]| last),
            by: by.to_vec(),
            groups,
        }
    }
}
