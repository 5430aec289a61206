//! Copies in logs of different kinds, which often share no id: an agent's transcript, a proxy's
//! request log and a provider's export. Their counts and times give them away.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{Pair, by_id, is_sum, origin};
use crate::model_name;
use crate::read::{Origin, Record};
use crate::trace::Numbering;
use crate::units::{Duration, Time, Usage};

/// How far apart two logs may date one call: one at its start, and the other after its end.
const LAG: Duration = Duration::from_mins(10);
/// The most that a report sums in one row, and more than a wrong time zone shifts a call.
const DAY: Duration = Duration::from_mins(24 * 60);

#[derive(Clone, Copy)]
struct Call<'a> {
    index: usize,
    record: &'a Record,
    time: Time,
    /// One number for all spellings of a model.
    model: u32,
    usage: Option<Usage>,
}

/// What all logs agree on: the prompt, read and output tokens. Some hide writes, or their TTL.
fn counts(usage: Usage) -> [u64; 3] {
    [usage.prompt().0, usage.read.0, usage.output.0]
}

/// Points each proved copy at its original. Returns the pairs that are likely but not proved.
pub(super) fn link(records: &[&mut Record], original: &mut [usize]) -> Vec<Pair> {
    let is_agents = |origin| matches!(origin, Origin::Transcript | Origin::Share);
    let Some(first) = records.first() else {
        return Vec::new();
    };
    if records.par_iter().all(|record| is_agents(origin(record)))
        || records
            .par_iter()
            .all(|record| source(record) == source(first))
    {
        return Vec::new();
    }
    let sources = by_source(records);
    let mut unproved = Vec::new();
    for (place, (worse_origin, worse)) in sources.iter().enumerate() {
        for (better_origin, better) in &sources[..place] {
            // Two agents never log each other's calls.
            if is_agents(*worse_origin) && is_agents(*better_origin) {
                continue;
            }
            let mut logs = TwoLogs {
                better: better.clone(),
                worse: worse.clone(),
                original,
            };
            logs.drop_linked();
            unproved.extend(logs.link_equal_calls());
            if *better_origin == Origin::RequestLog && is_agents(*worse_origin) {
                logs.link_sums();
            }
            unproved.extend(logs.similar_calls());
            unproved.extend(overlaps(&logs.worse, &logs.better));
            unproved.extend(overlaps(&logs.better, &logs.worse));
        }
    }
    for index in 0..original.len() {
        original[index] = root(original, index);
    }
    unproved.retain(|pair| original[pair.copy] == pair.copy);
    unproved
}

/// The record at the end of a chain of copies.
fn root(original: &[usize], mut index: usize) -> usize {
    while original[index] != index {
        index = original[index];
    }
    index
}

fn source(record: &Record) -> (Origin, &str) {
    (origin(record), &record.thread.client)
}

/// The dated calls of each kind of log in time order, the kinds with the best evidence first.
fn by_source<'a>(records: &'a [&mut Record]) -> Vec<(Origin, Vec<Call<'a>>)> {
    let mut models = Numbering::default();
    let mut spellings = HashMap::default();
    let mut sources: BTreeMap<_, Vec<Call<'_>>> = BTreeMap::new();
    for (index, record) in records.iter().enumerate() {
        let Some(time) = record.time else { continue };
        let model = *spellings
            .entry(&record.model)
            .or_insert_with(|| models.of(model_name::normalize(&record.model)));
        let usage = record.bill.as_ref().map(|bill| bill.usage);
        sources.entry(source(record)).or_default().push(Call {
            index,
            record,
            time,
            model,
            usage,
        });
    }
    sources
        .values_mut()
        .for_each(|calls| calls.sort_by_key(|call| call.time));
    sources
        .into_iter()
        .map(|((origin, _), calls)| (origin, calls))
        .collect()
}

/// The calls of two kinds of log that have no copy in the other so far, in time order.
struct TwoLogs<'a> {
    better: Vec<Call<'a>>,
    worse: Vec<Call<'a>>,
    original: &'a mut [usize],
}

impl<'a> TwoLogs<'a> {
    fn drop_linked(&mut self) {
        let original = &*self.original;
        let roots = |calls: &[Call<'_>]| -> HashSet<usize> {
            calls
                .iter()
                .map(|call| root(original, call.index))
                .collect()
        };
        let in_better = roots(&self.better);
        let in_worse = roots(&self.worse);
        let is_open = |call: &Call<'_>, in_other: &HashSet<usize>| {
            original[call.index] == call.index && !in_other.contains(&call.index)
        };
        self.better.retain(|call| is_open(call, &in_worse));
        self.worse.retain(|call| is_open(call, &in_better));
    }

    /// Links calls of one model that have the same counts at about the same time. Returns them
    /// instead if they are so few that chance may have made them equal.
    fn link_equal_calls(&mut self) -> Vec<Pair> {
        let pairs = self.pairs(LAG, |model, usage| (model, counts(usage)));
        if !self.are_most(&pairs, LAG) {
            return pairs;
        }
        for Pair { copy, kept } in pairs {
            self.original[copy] = kept;
        }
        self.drop_linked();
        Vec::new()
    }

    /// Links each sum of an agent's to the unbroken run of logged calls that adds up to it.
    fn link_sums(&mut self) {
        let mut sums: HashMap<_, Vec<Call<'_>>> = HashMap::default();
        for &call in self.worse.iter().filter(|call| is_sum(call.record)) {
            sums.entry((&call.record.thread, call.model))
                .or_default()
                .push(call);
        }
        // A subagent's calls break its parent's run until they are taken, so short sums go first.
        let mut sums: Vec<Vec<Call<'_>>> = sums.into_values().collect();
        sums.sort_by_key(|shares| (shares.len(), shares[0].index));
        let mut taken = HashSet::default();
        for shares in sums {
            let first = shares[0];
            let last = shares[shares.len() - 1];
            let is_open = |call: &&Call<'_>| {
                call.model == first.model && call.usage.is_some() && !taken.contains(&call.index)
            };
            let near = between(&self.better, first.time, last.time, LAG);
            let near: Vec<Call<'_>> = near.iter().filter(is_open).copied().collect();
            let total = shares
                .iter()
                .filter_map(|share| share.usage)
                .reduce(|a, b| a + b);
            let Some(run) = total.and_then(|total| run_with_sum(&near, total)) else {
                continue;
            };
            for (place, share) in shares.iter().enumerate() {
                self.original[share.index] = run[place.min(run.len() - 1)].index;
            }
            taken.extend(run.iter().map(|call| call.index));
        }
        self.better.retain(|call| !taken.contains(&call.index));
        self.drop_linked();
    }

    /// Calls that would be equal but for a time zone, a model's alias, or an unfinished output count.
    fn similar_calls(&self) -> Vec<Pair> {
        let shifted = self.pairs(DAY, |_, usage| counts(usage));
        let same_prompt = self.pairs(LAG, |model, usage| (model, usage.prompt()));
        let found = [(shifted, DAY), (same_prompt, LAG)].into_iter();
        found
            .filter(|(pairs, lag)| self.are_most(pairs, *lag))
            .flat_map(|(pairs, _)| pairs)
            .collect()
    }

    /// Pairs off the calls that have one `key` and lie within `lag` of each other.
    fn pairs<K: Ord>(&self, lag: Duration, key: fn(u32, Usage) -> K) -> Vec<Pair> {
        let sorted = |calls: &[Call<'a>]| {
            let keyed = calls
                .iter()
                .filter_map(|&call| Some((key(call.model, call.usage?), call)));
            let mut keyed: Vec<_> = keyed.collect();
            keyed.sort_by(|a, b| a.0.cmp(&b.0));
            keyed.into_iter().peekable()
        };
        let mut better = sorted(&self.better);
        let mut worse = sorted(&self.worse);
        let mut pairs = Vec::new();
        while let Some(((kept_key, kept), (copy_key, copy))) = better.peek().zip(worse.peek()) {
            let is_near = kept.time - copy.time <= lag && copy.time - kept.time <= lag;
            if kept_key == copy_key && is_near && !by_id::tells_apart(kept.record, copy.record) {
                pairs.push(Pair {
                    copy: copy.index,
                    kept: kept.index,
                });
                better.next();
                worse.next();
            } else if kept_key.cmp(copy_key).then(kept.time.cmp(&copy.time)) == Ordering::Less {
                better.next();
            } else {
                worse.next();
            }
        }
        pairs
    }

    /// Whether `pairs` take up at least half of either log, during the time that both cover.
    /// Unrelated busy logs have some calls with equal counts too, but few.
    fn are_most(&self, pairs: &[Pair], lag: Duration) -> bool {
        let billed_during = |calls: &[Call<'_>], other: &[Call<'_>]| {
            let Some((first, last)) = other.first().zip(other.last()) else {
                return 0;
            };
            let during = between(calls, first.time, last.time, lag);
            during.iter().filter(|call| call.usage.is_some()).count()
        };
        let better = &self.better;
        let worse = &self.worse;
        2 * pairs.len() >= billed_during(better, worse).min(billed_during(worse, better))
    }
}

/// The calls from `margin` before `first` to `margin` after `last`.
fn between<'c, 'a>(
    calls: &'c [Call<'a>],
    first: Time,
    last: Time,
    margin: Duration,
) -> &'c [Call<'a>] {
    let from = calls.partition_point(|call| call.time + margin < first);
    &calls[from..calls.partition_point(|call| call.time <= last + margin)]
}

fn run_with_sum<'c, 'a>(calls: &'c [Call<'a>], total: Usage) -> Option<&'c [Call<'a>]> {
    let mut first = 0;
    let mut sum = Usage::default();
    for (last, call) in calls.iter().enumerate() {
        sum += call.usage?;
        while sum.prompt() > total.prompt() {
            sum = sum - calls[first].usage?;
            first += 1;
        }
        if first <= last && counts(sum) == counts(total) {
            return Some(&calls[first..=last]);
        }
    }
    None
}

/// Sums and unbilled requests have no counts to compare. Each that covers the time of one of the
/// `others`, on the same model, may hold that call.
fn overlaps(calls: &[Call<'_>], others: &[Call<'_>]) -> Vec<Pair> {
    const QUARTER_HOUR_MILLIS: i64 = 900_000;
    let mut by_model: HashMap<u32, Vec<Call<'_>>> = HashMap::default();
    for &other in others {
        by_model.entry(other.model).or_default().push(other);
    }
    let overlap = |call: &Call<'_>| {
        let others = by_model.get(&call.model)?;
        // A report's rows start on the hour, in some time zone.
        let is_report = origin(call.record) == Origin::Sum
            && call.time.unix_millis() % QUARTER_HOUR_MILLIS == 0;
        let covered = if is_report {
            let around = between(others, call.time, call.time + DAY, Duration::ZERO);
            &around[..around.partition_point(|other| other.time < call.time + DAY)]
        } else {
            between(others, call.time, call.time, LAG)
        };
        Some(Pair {
            copy: call.index,
            kept: covered.first()?.index,
        })
    };
    let lacks_counts = |call: &&Call<'_>| call.usage.is_none() || is_sum(call.record);
    calls
        .iter()
        .filter(lacks_counts)
        .filter_map(overlap)
        .collect()
}
