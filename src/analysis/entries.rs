//! The rows of an exported ledger: each request's bill beside its simulation.

use foldhash::HashMap;

use super::Selection;
use super::explain::{Cause, explain};
use crate::error::Result;
use crate::replay::Ledger;
use crate::trace::{Depth, Name, Request, Route, Thread};
use crate::units::{Money, Usage};

pub struct Entry<'a> {
    pub request: &'a Request,
    pub thread: &'a Thread,
    pub route: &'a Route,
    pub billed_usd: Option<Money>,
    /// With the pings and summary calls that a strategy adds for it.
    pub simulated: Usage,
    pub simulated_usd: Option<Money>,
    /// These three are of the request as it was recorded, whatever was simulated.
    pub cause: Option<Cause>,
    pub layer: Option<Name>,
    pub lost_usd: Option<Money>,
}

pub fn entries<'a>(selection: &Selection<'a>, ledger: &Ledger) -> Result<Vec<Entry<'a>>> {
    let trace = selection.trace;
    // Without the prompts' text, some causes would differ from those that `explain` gives.
    let explanation = (trace.depth == Depth::Text)
        .then(|| explain(selection))
        .transpose()?;
    let misses = explanation.iter().flat_map(|found| &found.misses);
    let misses: HashMap<_, _> = misses.map(|miss| (miss.request, miss)).collect();
    let entries = selection.requests().map(|(index, request)| {
        let row = &ledger.rows[index];
        let miss = misses.get(&index);
        let rates = selection.rates(request);
        Entry {
            request,
            thread: trace.thread(request),
            route: trace.route(request),
            billed_usd: request
                .billed
                .and_then(|usage| Some(rates.as_ref()?.cost(&usage))),
            simulated: row.with_overhead(),
            simulated_usd: row.priced.then_some(row.cost),
            cause: miss.map(|miss| miss.finding.cause),
            layer: miss.and_then(|miss| miss.finding.layer.clone()),
            lost_usd: rates.and(miss).map(|miss| miss.usd),
        }
    });
    Ok(entries.collect())
}
