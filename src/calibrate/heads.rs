//! The system prefixes that a transcript's threads share.
//!
//! Reads of equal size on one model are taken to be one prefix. A thread that never read one gets
//! the likeliest of those seen near it, or else shares one with the threads that open much as it
//! does, provided that no bill speaks against that.
//!
//! For example, thread A starts cold at 9:00, and B reads 14,000 tokens at 9:02. B shows a prefix of
//! that size, and only A can have written it, so both get it. C starts cold at 9:03, when the prefix
//! was warm, so C has another. D starts cold at 11:00; nothing speaks against it, so it gets theirs.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::lineage::Segment;
use super::observed::Observed;
use super::undecided::Doubt;
use crate::trace::{Agent, Block, Boundary, Kind, Name, Node, Request, RouteId, Trace};
use crate::units::{Time, Tokens};

/// How many reads before and after a thread's start are candidates for its prefix.
const NEARBY: usize = 24;
/// What is left for the first message of a thread whose system prefix nothing reveals.
const FIRST_MESSAGE: Tokens = Tokens(50);
/// First prompts within this factor of one another are taken to differ only in their message.
const ALIKE: f64 = 1.1;

/// A prefix, by route and size.
type PrefixKey = (RouteId, Tokens);
/// When a prefix of some size was read, and by which segment.
type Sighting = (Time, Tokens, usize);

/// When some requests would have kept a prefix warm, and when their bills show that they found none.
///
/// This is no second cache: it predicts no read. It asks whether the bills rule out that some threads
/// share a prefix. A cache can be asked only once the prefixes are settled, which this helps to do.
#[derive(Default)]
struct Timeline {
    /// Disjoint spans, by their start.
    warm: BTreeMap<Time, Time>,
    cold: BTreeSet<Time>,
}

impl Timeline {
    fn of(segment: &Segment, trace: &Trace, bills: &[Observed]) -> Timeline {
        let mut timeline = Timeline::default();
        for &id in &segment.requests {
            let request = &trace.requests[id];
            let own = &bills[id];
            if !own.cached.is_zero() {
                timeline.add_warm(request.first_token, request.start + own.lifetime);
                timeline
                    .cold
                    .extend((own.marked && own.bill.read.is_zero()).then_some(request.start));
            }
        }
        timeline
    }

    fn add_warm(&mut self, mut from: Time, mut until: Time) {
        while let Some((&start, &end)) = self
            .warm
            .range(..=until)
            .next_back()
            .filter(|&(_, &end)| end >= from)
        {
            self.warm.remove(&start);
            (from, until) = (from.min(start), until.max(end));
        }
        self.warm.insert(from, until.max(from));
    }

    fn is_warm(&self, at: Time) -> bool {
        self.warm
            .range(..at)
            .next_back()
            .is_some_and(|(_, &until)| at <= until)
    }

    fn contradicts(&self, other: &Timeline) -> bool {
        other.cold.iter().any(|&at| self.is_warm(at))
            || other
                .warm
                .iter()
                .any(|(&from, &until)| self.cold.range(from..=until).any(|&at| at > from))
    }

    fn absorb(&mut self, other: &Timeline) {
        other
            .warm
            .iter()
            .for_each(|(&from, &until)| self.add_warm(from, until));
        self.cold.extend(&other.cold);
    }
}

#[derive(Default)]
struct Shared {
    /// A shorter prefix that some thread read too, such as the tools alone.
    inner: Option<PrefixKey>,
    project: Option<Option<Name>>,
    spans_projects: bool,
    timeline: Timeline,
    node: Option<Node>,
}

struct Heads<'a> {
    trace: &'a Trace,
    segments: &'a [Segment],
    bills: &'a [Observed],
    shared: HashMap<PrefixKey, Shared>,
    /// By route and kind of agent.
    sightings: HashMap<(RouteId, Agent), Vec<Sighting>>,
}

/// The head of each segment, and the calls that might share one.
pub(super) fn assign(
    trace: &mut Trace,
    segments: &[Segment],
    bills: &[Observed],
) -> (Vec<Node>, Vec<Doubt>) {
    let mut heads = Heads {
        trace,
        segments,
        bills,
        shared: HashMap::default(),
        sightings: HashMap::default(),
    };
    let mut keys: Vec<Option<PrefixKey>> = (0..segments.len())
        .map(|segment| heads.note_system_reads(segment))
        .collect();
    heads
        .sightings
        .values_mut()
        .for_each(|sightings| sightings.sort_unstable());
    for segment in 0..segments.len() {
        if let Some(key) = keys[segment] {
            heads.join(key, &Timeline::of(&segments[segment], trace, bills));
        }
    }
    for segment in 0..segments.len() {
        if keys[segment].is_none() {
            let inherited = segments[segment]
                .after
                .filter(|&(_, same)| same)
                .and_then(|(before, _)| keys[before]);
            keys[segment] = heads.guess(segment, inherited);
        }
    }
    let doubts = heads.share_unrevealed(&mut keys);
    let typical: Vec<Option<Tokens>> = (0..segments.len())
        .map(|segment| heads.nearby(segment).first().map(|seen| seen.1))
        .collect();

    let mut shared = heads.shared;
    let mut nodes: Vec<Node> = Vec::with_capacity(segments.len());
    for ((segment, key), typical) in segments.iter().zip(keys).zip(typical) {
        let before = segment.after.map(|(before, same)| (nodes[before], same));
        let room = opening(segment, bills);
        nodes.push(match (key, before) {
            (Some(key), _) => node(key, &mut shared, trace),
            (None, Some((head, true))) if trace.chains.length(head) <= room => head,
            (None, _) => {
                let likely = before
                    .map(|(head, _)| trace.chains.length(head))
                    .or(typical);
                append(
                    Node::ROOT,
                    likely.unwrap_or(room).min(room - FIRST_MESSAGE),
                    trace,
                )
            }
        });
    }
    (nodes, doubts)
}

/// The most that a segment's head can hold.
fn opening(segment: &Segment, bills: &[Observed]) -> Tokens {
    let first = &bills[segment.requests[0]];
    let long_until = first.bill.read + first.bill.write_long;
    match first.cached {
        Tokens::ZERO => first.length,
        _ if first.bill.write_long.is_zero() => first.cached,
        _ => long_until,
    }
}

fn node(key: PrefixKey, shared: &mut HashMap<PrefixKey, Shared>, trace: &mut Trace) -> Node {
    let unbuilt = |key: &PrefixKey| shared[key].node.is_none();
    let missing: Vec<PrefixKey> = std::iter::successors(Some(key), |key| shared[key].inner)
        .take_while(unbuilt)
        .collect();
    for key in missing.into_iter().rev() {
        let inner = shared[&key]
            .inner
            .and_then(|inner| shared[&inner].node)
            .unwrap_or(Node::ROOT);
        shared.entry(key).or_default().node = Some(append(inner, key.1, trace));
    }
    shared[&key].node.unwrap_or(Node::ROOT)
}

/// A head that is `inner` and as much more as makes `size`.
fn append(inner: Node, size: Tokens, trace: &mut Trace) -> Node {
    let more = size - trace.chains.length(inner);
    if more.is_zero() {
        return inner;
    }
    trace.chains.push_new(
        inner,
        Block {
            opens: Boundary::Block,
            ..Block::opaque(Kind::System, more)
        },
    )
}

impl<'a> Heads<'a> {
    fn first(&self, segment: usize) -> &'a Request {
        &self.trace.requests[self.segments[segment].requests[0]]
    }

    /// Returns the longest prefix that the segment revealed.
    fn note_system_reads(&mut self, segment: usize) -> Option<PrefixKey> {
        let first = self.first(segment);
        let system_reads = &self.segments[segment].system_reads;
        let thread = self.trace.thread(first);
        let sizes: BTreeSet<Tokens> = system_reads.iter().map(|&(_, size)| size).collect();
        let mut inner = None;
        for key in sizes.into_iter().map(|size| (first.route, size)) {
            let shared = self.shared.entry(key).or_default();
            shared.inner = shared.inner.max(inner.replace(key));
            shared.spans_projects |=
                *shared.project.get_or_insert(thread.project.clone()) != thread.project;
        }
        let sightings = self
            .sightings
            .entry((first.route, thread.agent))
            .or_default();
        sightings.extend(system_reads.iter().map(|&(at, size)| (at, size, segment)));
        inner
    }

    fn chain(&self, key: PrefixKey) -> impl Iterator<Item = PrefixKey> {
        std::iter::successors(Some(key), |key| self.shared[key].inner).take(NEARBY)
    }

    fn join(&mut self, key: PrefixKey, timeline: &Timeline) {
        for key in self.chain(key).collect::<Vec<_>>() {
            self.shared
                .entry(key)
                .or_default()
                .timeline
                .absorb(timeline);
        }
    }

    /// Reads by the same kind of agent around a segment's start, nearest first.
    fn nearby(&self, segment: usize) -> Vec<Sighting> {
        let first = self.first(segment);
        let all = self
            .sightings
            .get(&(first.route, self.trace.thread(first).agent))
            .map_or(&[][..], Vec::as_slice);
        let middle = all.partition_point(|seen| seen.0 < first.start);
        let mut near = all[middle.saturating_sub(NEARBY)..all.len().min(middle + NEARBY)].to_vec();
        near.sort_by_key(|seen| seen.0.unix_millis().abs_diff(first.start.unix_millis()));
        near
    }

    fn guess(&mut self, segment: usize, inherited: Option<PrefixKey>) -> Option<PrefixKey> {
        let first = self.first(segment);
        let timeline = Timeline::of(&self.segments[segment], self.trace, self.bills);
        let room = opening(&self.segments[segment], self.bills);
        let fits = |&key: &PrefixKey| {
            key.1 <= room
                && self
                    .chain(key)
                    .all(|key| !self.shared[&key].timeline.contradicts(&timeline))
        };
        let mut candidates: Vec<_> = self
            .nearby(segment)
            .into_iter()
            .filter_map(|(at, size, other)| {
                let key = (first.route, size);
                let other = self.first(other);
                let shared = &self.shared[&key];
                let explains = timeline.is_warm(at) && !shared.timeline.is_warm(at);
                let same_project =
                    self.trace.thread(other).project == self.trace.thread(first).project;
                let is_alike =
                    other.version == first.version && (same_project || shared.spans_projects);
                let merit = (
                    explains,
                    same_project,
                    Reverse(other.size.distance(first.size)),
                );
                (explains || is_alike).then_some((Reverse(merit), key))
            })
            .collect();
        candidates.sort_unstable();
        let key = inherited
            .into_iter()
            .chain(candidates.into_iter().map(|(_, key)| key))
            .find(fits)?;
        self.join(key, &timeline);
        Some(key)
    }

    /// Under a short TTL, threads that never overlap reveal nothing of the prefix that a long one
    /// would let them share. Conversations that open alike are taken to share one. Single calls are
    /// not, since a like size is all that they have in common, and they are returned as doubts.
    fn share_unrevealed(&mut self, keys: &mut [Option<PrefixKey>]) -> Vec<Doubt> {
        let mut calls_in_thread = vec![0_usize; self.trace.threads.len()];
        for request in &self.trace.requests {
            calls_in_thread[request.thread] += 1;
        }
        let mut doubts = Vec::new();
        let across_projects = self.shared.values().any(|shared| shared.spans_projects);
        let describe = |segment: usize| {
            let first = self.first(segment);
            let thread = self.trace.thread(self.first(segment));
            let kind = (
                first.route,
                thread.agent,
                &first.version,
                if across_projects {
                    &None
                } else {
                    &thread.project
                },
                calls_in_thread[first.thread] == 1,
            );
            (kind, opening(&self.segments[segment], self.bills), segment)
        };
        // A bill that does not say what was cached could never speak against it.
        let is_open = |&segment: &usize| {
            keys[segment].is_none()
                && self.segments[segment].after.is_none()
                && self.first(segment).cache_counts
        };
        let mut open: Vec<_> = (0..keys.len()).filter(is_open).map(describe).collect();
        open.sort_unstable();
        let mut rest = &open[..];
        while let Some(&(kind, smallest, _)) = rest.first() {
            let alike;
            (alike, rest) = rest.split_at(
                rest.partition_point(|other| other.0 == kind && other.1 <= smallest.times(ALIKE))
                    .max(1),
            );
            let key = (kind.0, smallest - FIRST_MESSAGE);
            let mut timeline = Timeline::default();
            alike.iter().for_each(|&(.., segment)| {
                timeline.absorb(&Timeline::of(
                    &self.segments[segment],
                    self.trace,
                    self.bills,
                ))
            });
            if alike.len() == 1 || timeline.contradicts(&timeline) {
                continue;
            }
            let (.., are_single_calls) = kind;
            if are_single_calls {
                let first = |&(.., segment): &(_, _, usize)| self.segments[segment].requests[0];
                let mut requests: Vec<_> = alike.iter().map(first).collect();
                requests.sort_unstable();
                doubts.push(Doubt {
                    requests,
                    prefix: key.1,
                });
            } else if let Entry::Vacant(entry) = self.shared.entry(key) {
                entry.insert(Shared {
                    timeline,
                    ..Shared::default()
                });
                alike
                    .iter()
                    .for_each(|&(.., segment)| keys[segment] = Some(key));
            }
        }
        doubts
    }
}
