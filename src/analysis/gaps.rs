//! The time from the start of a request to the start of the next in its thread: the provider's clock.

use hdrhistogram::Histogram;
use serde::Serialize;

use super::Selection;
use crate::units::{Duration, Tokens, Usage};

/// The upper ends of the buckets, in seconds. Every provider's TTL is among them.
const EDGES: [u64; 10] = [
    10,
    30,
    60,
    120,
    300,
    600,
    1_800,
    3_600,
    3 * 3_600,
    12 * 3_600,
];

#[derive(Debug, Serialize)]
pub struct Gaps {
    pub count: usize,
    pub over_5m: usize,
    pub over_1h: usize,
    /// Gaps that end with a person's message.
    pub human: Option<Quantiles>,
    /// Gaps inside a loop of tool calls.
    pub tool: Option<Quantiles>,
    pub buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Quantiles {
    pub median: Duration,
    pub p90: Duration,
    pub p99: Duration,
}

/// The gaps longer than the bucket before, and at most `up_to`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Bucket {
    pub up_to: Option<Duration>,
    pub human: Stake,
    pub tool: Stake,
    /// As billed, for the requests that end these gaps.
    pub hit_rate: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Stake {
    pub count: usize,
    /// The prefixes that the requests on both sides share, which an expiry would lose.
    pub tokens: Tokens,
}

impl Bucket {
    pub fn count(&self) -> usize {
        self.human.count + self.tool.count
    }

    pub fn tokens(&self) -> Tokens {
        self.human.tokens + self.tool.tokens
    }
}

pub fn gaps(selection: &Selection<'_>) -> Gaps {
    let trace = selection.trace;
    let previous = selection.trace.previous();
    let edges = EDGES.map(Duration::from_secs);
    let ends = edges.into_iter().map(Some).chain([None]);
    let mut buckets: Vec<Bucket> = ends
        .map(|up_to| Bucket {
            up_to,
            ..Bucket::default()
        })
        .collect();
    let mut bills = vec![Usage::default(); buckets.len()];
    let [mut human, mut tool] =
        [(); 2].map(|()| Histogram::<u64>::new(3).expect("3 digits are within its limit"));
    for (index, request) in selection.requests() {
        let Some(before) = previous[index].map(|before| &trace.requests[before]) else {
            continue;
        };
        let gap = request.start - before.start;
        let place = edges.partition_point(|&edge| edge < gap);
        let bucket = &mut buckets[place];
        let (stake, histogram) = if request.turn {
            (&mut bucket.human, &mut human)
        } else {
            (&mut bucket.tool, &mut tool)
        };
        stake.count += 1;
        stake.tokens += trace
            .chains
            .tokens(trace.chains.common(before.prompt, request.prompt));
        bills[place] += request.prompt_bill().unwrap_or_default();
        histogram
            .record(gap.millis())
            .expect("it grows to hold any gap between two times");
    }
    for (bucket, bill) in buckets.iter_mut().zip(bills) {
        bucket.hit_rate = bill.hit_rate();
    }
    let over = |limit| over(&buckets, limit);
    Gaps {
        count: over(Duration::ZERO),
        over_5m: over(Duration::from_mins(5)),
        over_1h: over(Duration::from_mins(60)),
        human: quantiles(&human),
        tool: quantiles(&tool),
        buckets,
    }
}

/// How many gaps are longer than `limit`, which is one of the buckets' ends.
pub fn over(buckets: &[Bucket], limit: Duration) -> usize {
    let longer = buckets
        .iter()
        .filter(|bucket| bucket.up_to.is_none_or(|end| end > limit));
    longer.map(Bucket::count).sum()
}

fn quantiles(histogram: &Histogram<u64>) -> Option<Quantiles> {
    let [median, p90, p99] =
        [0.5, 0.9, 0.99].map(|share| Duration::from_millis(histogram.value_at_quantile(share)));
    (!histogram.is_empty()).then_some(Quantiles { median, p90, p99 })
}
