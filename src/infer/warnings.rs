//! What to say of calls whose time, usage or price is missing.

use std::collections::BTreeMap;

use super::hosts;
use crate::catalog::Catalog;
use crate::price;
use crate::read::UnloggedCalls;
use crate::text::plural;
use crate::trace::Route;
use crate::units::Time;
use crate::warning::{Warning, WarningKind};

/// A clock that was never set, or a time in the wrong unit, makes gaps of years.
pub(super) fn is_odd_date(time: Option<Time>) -> bool {
    const FROM_2020_TO_2099: std::ops::Range<i64> = 1_577_836_800_000..4_102_444_800_000;
    time.is_some_and(|time| !FROM_2020_TO_2099.contains(&time.unix_millis()))
}

/// `odd` has the path and line of each call with an odd date.
pub(super) fn odd_dates<'a>(mut odd: impl Iterator<Item = (&'a str, u64)>) -> Option<Warning> {
    let (path, line) = odd.next()?;
    let calls = plural(odd.count() + 1, "call");
    let message = format!(
        "the date of {calls} is before 2020 or after 2099, first at {path}:{line}. Tokens still count, but gaps and what-ifs will be off"
    );
    Some(Warning::new(WarningKind::OddDates, message))
}

pub(super) fn lower_bound(
    unlogged: &UnloggedCalls,
    unbilled: usize,
    has_both_logs: bool,
) -> Option<Warning> {
    let mut missing: Vec<String> = unlogged.kinds().collect();
    if unbilled > 0 {
        missing.push(plural(unbilled, "logged request"));
    }
    if missing.is_empty() {
        return None;
    }
    let calls = missing.join(", ");
    let message = if has_both_logs && unbilled == 0 {
        format!(
            "the billed total is a lower bound, unless the request log covers the same \
             sessions: the transcripts have no usage for {calls}"
        )
    } else {
        format!("the billed total is a lower bound: there is no usage for {calls}")
    };
    Some(Warning::new(WarningKind::LowerBound, message))
}

/// `requests` counts those of each route.
pub(super) fn unknown_models(
    routes: &[Route],
    requests: &[usize],
    catalog: &Catalog,
) -> Vec<Warning> {
    let mut counts = BTreeMap::new();
    for (route, &count) in routes.iter().zip(requests) {
        if count > 0 && catalog.prices.get(&route.model).is_none() {
            *counts.entry(&*route.model).or_insert(0) += count;
        }
    }
    let warning = |(model, count)| {
        let requests = plural(count, "request");
        let message = match model {
            hosts::NO_MODEL => format!(
                "{requests} name no model: tokens count, dollars do not. A replay can set one with --model"
            ),
            _ => format!(
                "{model} has no price: the tokens of its {requests} count, the dollars do not. {}",
                price::how_to_add(model)
            ),
        };
        Warning::new(WarningKind::UnknownModel, message)
    };
    counts.into_iter().map(warning).collect()
}
