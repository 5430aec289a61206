//! The time from the start of a request to the start of the next in its thread: the provider's clock.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::Selection;
use crate::merge::tally;
use crate::trace::RequestId;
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
pub const BUCKETS: usize = EDGES.len() + 1;

#[derive(Clone, Debug, Serialize)]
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

tally! {
    #[derive(Copy)]
    pub struct Stake {
        pub count: usize,
        /// The prefixes that the requests on both sides share, which an expiry would lose.
        pub tokens: Tokens,
    }
}

impl Bucket {
    pub fn count(&self) -> usize {
        self.human.count + self.tool.count
    }

    pub fn tokens(&self) -> Tokens {
        self.human.tokens + self.tool.tokens
    }
}

tally! {
    pub struct GapTally {
        buckets: [BucketTally; BUCKETS],
        human: Lengths,
        tool: Lengths,
    }
}

tally! {
    struct BucketTally {
        human: Stake,
        tool: Stake,
        bill: Usage,
    }
}

tally! {
    /// A histogram in a form that can be sent: the count at each of its steps, in milliseconds.
    struct Lengths {
        counts: BTreeMap<u64, usize>,
    }
}

fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("3 digits are within its limit")
}

const GROWS: &str = "it grows to hold any gap between two times";

impl Lengths {
    fn of(histogram: &Histogram<u64>) -> Lengths {
        let steps = histogram.iter_recorded();
        let counts = steps.map(|step| (step.value_iterated_to(), step.count_at_value() as usize));
        Lengths {
            counts: counts.collect(),
        }
    }

    fn quantiles(&self) -> Option<Quantiles> {
        let mut histogram = histogram();
        for (&millis, &count) in &self.counts {
            histogram.record_n(millis, count as u64).expect(GROWS);
        }
        let [median, p90, p99] =
            [0.5, 0.9, 0.99].map(|share| Duration::from_millis(histogram.value_at_quantile(share)));
        (!histogram.is_empty()).then_some(Quantiles { median, p90, p99 })
    }
}

/// The place of the bucket that holds a gap.
pub fn bucket_of(gap: Duration) -> usize {
    EDGES.partition_point(|&edge| Duration::from_secs(edge) < gap)
}

/// The upper end of the bucket at a place. The last has none.
pub fn end_of(bucket: usize) -> Option<Duration> {
    EDGES.get(bucket).copied().map(Duration::from_secs)
}

impl GapTally {
    /// `previous` has, for each request of the trace, the one before it in its thread.
    pub fn of(selection: &Selection<'_>, previous: &[Option<RequestId>]) -> GapTally {
        let trace = selection.trace;
        let mut buckets: [BucketTally; BUCKETS] = Default::default();
        let [mut human, mut tool] = [histogram(), histogram()];
        for (index, request) in selection.requests() {
            let Some(before) = previous[index].map(|before| &trace.requests[before]) else {
                continue;
            };
            let gap = request.start - before.start;
            let bucket = &mut buckets[bucket_of(gap)];
            let (stake, histogram) = if request.turn {
                (&mut bucket.human, &mut human)
            } else {
                (&mut bucket.tool, &mut tool)
            };
            stake.count += 1;
            stake.tokens += trace
                .chains
                .tokens(trace.chains.common(before.prompt, request.prompt));
            bucket.bill += request.prompt_bill().unwrap_or_default();
            histogram.record(gap.millis()).expect(GROWS);
        }
        GapTally {
            buckets,
            human: Lengths::of(&human),
            tool: Lengths::of(&tool),
        }
    }

    pub fn conclude(&self) -> Gaps {
        let buckets = self.buckets.iter().enumerate().map(|(place, sums)| Bucket {
            up_to: end_of(place),
            human: sums.human,
            tool: sums.tool,
            hit_rate: sums.bill.hit_rate(),
        });
        let buckets: Vec<Bucket> = buckets.collect();
        let over = |limit| over(&buckets, limit);
        Gaps {
            count: over(Duration::ZERO),
            over_5m: over(Duration::from_mins(5)),
            over_1h: over(Duration::from_mins(60)),
            human: self.human.quantiles(),
            tool: self.tool.quantiles(),
            buckets,
        }
    }
}

/// How many gaps are longer than `limit`, which is one of the buckets' ends.
pub fn over(buckets: &[Bucket], limit: Duration) -> usize {
    let longer = buckets
        .iter()
        .filter(|bucket| bucket.up_to.is_none_or(|end| end > limit));
    longer.map(Bucket::count).sum()
}
