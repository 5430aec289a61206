//! How near best-effort caches came to what they could have read, by the gap before a request.

use serde::Serialize;

use super::Selection;
use super::gaps::{BUCKETS, bucket_of, end_of};
use crate::merge::tally;
use crate::trace::{Evidence, RequestId};
use crate::units::{Duration, Tokens};

#[derive(Debug, Serialize)]
pub struct Ceiling {
    /// As in the buckets of [`Gaps`](super::gaps::Gaps).
    pub up_to: Option<Duration>,
    pub requests: usize,
    /// As billed.
    pub hit_rate: Option<f64>,
    /// Had each request found all that the one before it in its thread had sent.
    pub ceiling: Option<f64>,
}

tally! {
    pub struct CeilingTally {
        buckets: [Sums; BUCKETS],
    }
}

tally! {
    struct Sums {
        requests: usize,
        prompt: Tokens,
        read: Tokens,
        readable: Tokens,
    }
}

impl CeilingTally {
    /// `previous` has, for each request of the trace, the one before it in its thread.
    pub fn of(selection: &Selection<'_>, previous: &[Option<RequestId>]) -> CeilingTally {
        let trace = selection.trace;
        let rules = selection.catalog.rules_by_route(&trace.routes);
        let mut tally = CeilingTally::default();
        for (index, request) in selection
            .requests()
            .filter(|(_, it)| rules[it.route].best_effort)
        {
            let before = previous[index].map(|before| &trace.requests[before]);
            let before = before.filter(|before| before.route == request.route);
            let Some((before, bill)) = before.zip(request.prompt_bill()) else {
                continue;
            };
            // A transcript cannot tell a provider's miss from an edit, so only a compaction counts as one.
            let shared = match trace.thread(request).evidence {
                Evidence::Usage if !request.compacted => before.size.min(request.size),
                _ => trace
                    .chains
                    .tokens(trace.chains.common(before.prompt, request.prompt)),
            };
            let sum = &mut tally.buckets[bucket_of(request.start - before.start)];
            sum.requests += 1;
            sum.prompt += bill.prompt();
            sum.read += bill.read;
            sum.readable += shared.max(bill.read);
        }
        tally
    }

    /// A row for each bucket that holds a billed request to a best-effort cache.
    pub fn conclude(&self) -> Vec<Ceiling> {
        let rows = self
            .buckets
            .iter()
            .enumerate()
            .filter(|(_, sum)| sum.requests > 0);
        rows.map(|(place, sum)| Ceiling {
            up_to: end_of(place),
            requests: sum.requests,
            hit_rate: sum.read.share_of(sum.prompt),
            ceiling: sum.readable.share_of(sum.prompt),
        })
        .collect()
    }
}
