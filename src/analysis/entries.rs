//! The rows of an exported ledger: each request's bill beside its simulation.

use super::Selection;
use crate::replay::Ledger;
use crate::trace::{Request, Route, Thread};
use crate::units::{Duration, Money, Usage};

pub struct Entry<'a> {
    pub request: &'a Request,
    pub thread: &'a Thread,
    pub route: &'a Route,
    /// Since the start of the request before it in its thread.
    pub gap: Option<Duration>,
    pub billed_usd: Option<Money>,
    /// With the pings and summary calls that a strategy adds for it.
    pub simulated: Usage,
    pub simulated_usd: Option<Money>,
}

pub fn entries<'a>(selection: &Selection<'a>, ledger: &Ledger) -> Vec<Entry<'a>> {
    let (trace, previous) = (selection.trace, selection.trace.previous());
    let entries = selection.requests().map(|(index, request)| {
        let row = &ledger.rows[index];
        let before = previous[index].map(|before| &trace.requests[before as usize]);
        Entry {
            request,
            thread: trace.thread(request),
            route: trace.route(request),
            gap: before.map(|before| request.start - before.start),
            billed_usd: request
                .billed
                .and_then(|usage| Some(selection.rates(request)?.cost(&usage))),
            simulated: row.with_overhead(),
            simulated_usd: row.priced.then_some(row.cost),
        }
    });
    entries.collect()
}
