//! The rows of an exported ledger: each request's bill beside its simulation.

use super::Selection;
use crate::replay::Ledger;
use crate::trace::{Request, Route, Thread};
use crate::units::{Money, Usage};

pub struct Entry<'a> {
    pub request: &'a Request,
    pub thread: &'a Thread,
    pub route: &'a Route,
    pub billed_usd: Option<Money>,
    /// With the pings and summary calls that a strategy adds for it.
    pub simulated: Usage,
    pub simulated_usd: Option<Money>,
}

pub fn entries<'a>(selection: &Selection<'a>, ledger: &Ledger) -> Vec<Entry<'a>> {
    let trace = selection.trace;
    let entries = selection.requests().map(|(index, request)| {
        let row = &ledger.rows[index];
        Entry {
            request,
            thread: trace.thread(request),
            route: trace.route(request),
            billed_usd: request
                .billed
                .and_then(|usage| Some(selection.rates(request)?.cost(&usage))),
            simulated: row.with_overhead(),
            simulated_usd: row.priced.then_some(row.cost),
        }
    });
    entries.collect()
}
