//! What the bill of one request of a transcript shows of its prompt.

use crate::catalog::Catalog;
use crate::trace::Trace;
use crate::units::{Duration, Tokens, Ttl, Usage};

#[derive(Clone, Copy, Default)]
pub(super) struct Observed {
    pub bill: Usage,
    pub ttl: Ttl,
    pub lifetime: Duration,
    /// Whether the bill shows where the last marker was, so that a miss within the TTL is a break.
    pub marked: bool,
    /// The prefix that a next request can read.
    pub cached: Tokens,
    /// The read that shows all of it, in a cache that reads only in whole steps.
    pub full_read: Tokens,
    /// The prompt without its framing.
    pub length: Tokens,
}

/// What each request's bill shows. Requests that are not of a transcript get the default.
pub(super) fn bills(trace: &Trace, catalog: &Catalog) -> Vec<Observed> {
    let rules = catalog.rules_by_route(&trace.routes);
    let mut all = vec![Observed::default(); trace.len()];
    for (id, request) in trace
        .iter()
        .filter(|(_, request)| trace.is_transcript(request))
    {
        let rules = &rules[request.route];
        let uncached = Usage {
            uncached: request.size,
            output: request.output(),
            ..Usage::default()
        };
        let bill = request.prompt_bill().unwrap_or(uncached);
        // A bill shows its TTL only in what it writes.
        let inherited = request.parent.map_or(Ttl::Short, |parent| all[parent].ttl);
        let ttl = bill.last_ttl().unwrap_or(inherited);
        let marked = rules.needs_markers() && request.cache_counts;
        let cached = if marked { bill.cached() } else { request.size };
        let is_whole = !cached.is_zero() && request.size - cached <= Tokens::FRAMING;
        let length = if is_whole { cached } else { request.size };
        all[id] = Observed {
            bill,
            ttl,
            lifetime: rules.lifetime(ttl),
            marked,
            cached,
            full_read: if marked {
                cached
            } else {
                rules.read_of(cached, cached)
            },
            length,
        };
    }
    all
}
