//! How near best-effort caches came to what they could have read, by the gap before a request.

use serde::Serialize;

use super::Selection;
use super::gaps::Gaps;
use crate::trace::Evidence;
use crate::units::{Duration, Tokens};

#[derive(Debug, Serialize)]
pub struct Ceiling {
    /// As in the buckets of [`Gaps`].
    pub up_to: Option<Duration>,
    pub requests: usize,
    /// As billed.
    pub hit_rate: Option<f64>,
    /// Had each request found all that the one before it in its thread had sent.
    pub ceiling: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    requests: usize,
    prompt: Tokens,
    read: Tokens,
    readable: Tokens,
}

/// A row for each bucket that holds a billed request to a best-effort cache.
pub fn ceilings(selection: &Selection<'_>, gaps: &Gaps) -> Vec<Ceiling> {
    let trace = selection.trace;
    let previous = selection.trace.previous();
    let rules = selection.catalog.rules_by_route(&trace.routes);
    let mut sums = vec![Sums::default(); gaps.buckets.len()];
    for (index, request) in selection.requests() {
        let before = previous[index].map(|before| &trace.requests[before]);
        let Some((before, bill)) = before.zip(request.prompt_bill()) else {
            continue;
        };
        if before.route != request.route || !rules[request.route].best_effort {
            continue;
        }
        // A transcript cannot tell a provider's miss from an edit, so only a compaction counts as one.
        let shared = match trace.thread(request).evidence {
            Evidence::Usage if !request.compacted => before.size.min(request.size),
            _ => trace
                .chains
                .tokens(trace.chains.common(before.prompt, request.prompt)),
        };
        let gap = request.start - before.start;
        let place = gaps
            .buckets
            .partition_point(|bucket| bucket.up_to.is_some_and(|end| end < gap));
        let sum = &mut sums[place];
        sum.requests += 1;
        sum.prompt += bill.prompt();
        sum.read += bill.read;
        sum.readable += shared.max(bill.read);
    }
    let rows = gaps
        .buckets
        .iter()
        .zip(sums)
        .filter(|(_, sum)| sum.requests > 0);
    rows.map(|(bucket, sum)| Ceiling {
        up_to: bucket.up_to,
        requests: sum.requests,
        hit_rate: sum.read.share_of(sum.prompt),
        ceiling: sum.readable.share_of(sum.prompt),
    })
    .collect()
}
