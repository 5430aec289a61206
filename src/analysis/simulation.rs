//! One replay, request by request, beside the bill.

use serde::Serialize;

use super::Selection;
use crate::replay::{Ledger, Totals};
use crate::trace::Name;
use crate::units::{Money, Time, Tokens, Usage};

#[derive(Debug, Serialize)]
pub struct Simulation {
    pub totals: Totals,
    /// Of the requests that have a bill with cache counts.
    pub billed: Option<Totals>,
    /// The context that the strategy took out of the prompts.
    pub removed_tokens: Tokens,
    pub requests: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub id: Box<str>,
    pub start: Time,
    pub session: Name,
    pub billed: Option<Usage>,
    pub simulated: Usage,
    /// The pings after it and the summary call before it, where the strategy adds any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overhead: Option<Usage>,
    pub usd: Option<Money>,
}

pub fn simulation(selection: &Selection<'_>, ledger: &Ledger) -> Simulation {
    let requests = selection.requests().map(|(index, request)| {
        let row = &ledger.rows[index];
        Line {
            id: request.id.clone(),
            start: request.start,
            session: selection.trace.thread(request).session.clone(),
            billed: if request.cache_counts {
                request.billed
            } else {
                None
            },
            simulated: row.usage,
            overhead: row.overhead.as_deref().copied(),
            usd: row.priced.then_some(row.cost),
        }
    });
    Simulation {
        totals: selection.totals(ledger),
        billed: selection.with_bills().map(|billed| billed.billed()),
        removed_tokens: selection.removed(ledger),
        requests: requests.collect(),
    }
}
