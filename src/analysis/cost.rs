//! What was billed, and what caching saved.

use std::cmp::Reverse;

use rayon::prelude::*;
use serde::Serialize;

use super::{By, Selection};
use crate::replay::Totals;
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

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spend {
    pub usd_by_kind: ByKind,
    /// What the same requests would have cost with no cache, less what they did. Writes that are
    /// never read make it negative.
    pub saved_usd: Money,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ByKind {
    pub uncached: Money,
    pub read: Money,
    pub write_short: Money,
    pub write_long: Money,
    pub output: Money,
}

impl Group {
    pub fn of(key: String, selection: &Selection<'_>) -> Group {
        Group {
            key,
            totals: selection.billed(),
            spend: Spend::of(selection),
        }
    }
}

impl Spend {
    fn of(selection: &Selection<'_>) -> Spend {
        let mut spend = Spend::default();
        for (usage, rates) in selection
            .requests()
            .filter_map(|(_, request)| request.billed.zip(selection.rates(request)))
        {
            let kind = &mut spend.usd_by_kind;
            kind.uncached += rates.input * usage.uncached;
            kind.read += rates.read * usage.read;
            kind.write_short += rates.write_short * usage.write_short;
            kind.write_long += rates.write_long * usage.write_long;
            kind.output += rates.output * usage.output;
            spend.saved_usd += rates.cost(&usage.without_cache()) - rates.cost(&usage);
        }
        spend
    }
}

/// Groups of dates come in order, and others dearest first.
pub fn cost(selection: &Selection<'_>, by: &[By]) -> Cost {
    let selection = &selection.only(|request| request.billed.is_some());
    let grouped = || {
        selection
            .groups(by)
            .into_par_iter()
            .map(|(key, group)| Group::of(key, &group))
    };
    let ((totals, spend), mut groups): (_, Vec<Group>) = rayon::join(
        || (selection.billed(), Spend::of(selection)),
        || grouped().collect(),
    );
    if !matches!(by.first(), Some(By::Day | By::Month)) {
        groups.sort_by_key(|group| Reverse(group.totals.usd));
    }
    let times = selection
        .requests()
        .filter_map(|(_, request)| request.billed_at);
    Cost {
        totals,
        spend,
        first: times.clone().min(),
        last: times.max(),
        by: by.to_vec(),
        groups,
    }
}
