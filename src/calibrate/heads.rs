//! The system prefixes that a transcript's threads share.
//!
//! Reads of equal size on one model are taken to be one prefix. A thread that never read one gets
//! the likeliest of those seen near it or in its project, or else shares one with the threads that open much as it
//! does, provided that no bill speaks against that.
//!
//! For example, thread A starts cold at 9:00, and B reads 14,000 tokens at 9:02. B shows a prefix of
//! that size, and only A can have written it, so both get it. C starts cold at 9:03, when the prefix
//! was warm, so C has another. D starts cold at 11:00; nothing speaks against it, so it gets theirs.

use foldhash::HashMap;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use super::lineage::Segment;
use super::timeline::Timeline;
use super::undecided::{self, Doubt};
use crate::trace::{Agent, Block, Boundary, Kind, Node, Numbering, Request, RouteId, Trace};
use crate::units::{Time, Tokens};

/// How many reads before and after a thread's start are candidates for its prefix.
const NEARBY: usize = 24;
/// How many reads of its own project are, where other projects crowd those out.
const NEARBY_IN_PROJECT: usize = 4;
/// What is left for the first message of a thread whose system prefix nothing reveals.
const FIRST_MESSAGE: Tokens = Tokens(50);
/// First prompts within this factor of one another are taken to differ only in their message.
const ALIKE: f64 = 1.1;

/// A prefix, by route and size.
type PrefixKey = (RouteId, Tokens);
/// When a prefix of some size was read, and by which segment.
type Sighting = (Time, Tokens, usize);

/// What a segment is compared by. It is small, since each is compared with dozens of others.
struct Opening {
    route: RouteId,
    agent: Agent,
    /// Equal numbers stand for equal names.
    project: u32,
    version: u32,
    start: Time,
    size: Tokens,
}

#[derive(Default)]
struct Shared {
    /// A shorter prefix that some thread read too, such as the tools alone.
    inner: Option<PrefixKey>,
    project: Option<u32>,
    spans_projects: bool,
    timeline: Timeline,
    node: Option<Node>,
}

struct Heads<'a> {
    trace: &'a Trace,
    segments: &'a [Segment],
    openings: Vec<Opening>,
    shared: HashMap<PrefixKey, Shared>,
    /// By route and kind of agent.
    sightings: HashMap<(RouteId, Agent), Vec<Sighting>>,
    /// The same, by project too.
    project_sightings: HashMap<(RouteId, Agent, u32), Vec<Sighting>>,
}

/// The head of each segment, and the calls that might share one.
pub(super) fn assign(trace: &mut Trace, segments: &[Segment]) -> (Vec<Node>, Vec<Doubt>) {
    let mut heads = Heads::new(trace, segments);
    let mut keys: Vec<Option<PrefixKey>> = (0..segments.len())
        .map(|segment| heads.note_system_reads(segment))
        .collect();
    let in_projects = heads.project_sightings.values_mut();
    for sightings in heads.sightings.values_mut().chain(in_projects) {
        // They are nearly in order, which a stable sort makes use of.
        sightings.sort();
    }
    for (segment, key) in keys.iter().enumerate() {
        if let Some(key) = *key {
            heads.join(key, segment);
        }
    }
    let mut unclear = 0;
    for segment in 0..segments.len() {
        if keys[segment].is_none() {
            unclear += usize::from(heads.has_many_to_choose_from(segment));
            let inherited = segments[segment]
                .after
                .filter(|&(_, same)| same)
                .and_then(|(before, _)| keys[before]);
            keys[segment] = heads.guess(segment, inherited);
        }
    }
    let doubts = heads.share_unrevealed(&mut keys);
    let choice = |(segment, key): (usize, Option<PrefixKey>)| match key {
        Some(key) => Head::Shared(key),
        None => Head::Own(heads.nearest_read(segment)),
    };
    let choices: Vec<Head> = keys.into_iter().enumerate().map(choice).collect();

    let mut shared = heads.shared;
    let mut nodes: Vec<Node> = Vec::with_capacity(segments.len());
    for (&Segment { after, room, .. }, choice) in segments.iter().zip(choices) {
        let before = after.map(|(before, same)| (nodes[before], same));
        nodes.push(match (choice, before) {
            (Head::Shared(key), _) => node(key, &mut shared, trace),
            (_, Some((head, true))) if trace.chains.length(head) <= room => head,
            (Head::Own(typical), _) => {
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
    trace
        .warnings
        .extend(undecided::guessed_heads(unclear, segments.len()));
    (nodes, doubts)
}

/// So many sightings on each side of a time.
fn around(all: Option<&Vec<Sighting>>, at: Time, each_side: usize) -> &[Sighting] {
    let all = all.map_or(&[][..], Vec::as_slice);
    let middle = all.partition_point(|seen| seen.0 < at);
    &all[middle.saturating_sub(each_side)..all.len().min(middle + each_side)]
}

#[derive(Clone, Copy)]
enum Head {
    Shared(PrefixKey),
    /// With the size that is typical of its time, if any read shows one.
    Own(Option<Tokens>),
}

fn node(key: PrefixKey, shared: &mut HashMap<PrefixKey, Shared>, trace: &mut Trace) -> Node {
    if let Some(built) = shared[&key].node {
        return built;
    }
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
    fn new(trace: &'a Trace, segments: &'a [Segment]) -> Heads<'a> {
        let mut projects = Numbering::default();
        let mut versions = Numbering::default();
        let opening = |segment: &Segment| {
            let first = &trace.requests[segment.first];
            let thread = trace.thread(first);
            Opening {
                route: first.route,
                agent: thread.agent,
                project: projects.of(&thread.project),
                version: versions.of(&first.version),
                start: first.start,
                size: first.size,
            }
        };
        Heads {
            trace,
            segments,
            openings: segments.iter().map(opening).collect(),
            shared: HashMap::default(),
            sightings: HashMap::default(),
            project_sightings: HashMap::default(),
        }
    }

    fn first(&self, segment: usize) -> &'a Request {
        &self.trace.requests[self.segments[segment].first]
    }

    /// Returns the longest prefix that the segment revealed.
    fn note_system_reads(&mut self, segment: usize) -> Option<PrefixKey> {
        let own = &self.openings[segment];
        let system_reads = &self.segments[segment].system_reads;
        let mut sizes: Vec<Tokens> = system_reads.iter().map(|&(_, size)| size).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let mut inner = None;
        for key in sizes.into_iter().map(|size| (own.route, size)) {
            let shared = self.shared.entry(key).or_default();
            shared.inner = shared.inner.max(inner.replace(key));
            shared.spans_projects |= *shared.project.get_or_insert(own.project) != own.project;
        }
        let seen = system_reads.iter().map(|&(at, size)| (at, size, segment));
        let of_all = self.sightings.entry((own.route, own.agent));
        of_all.or_default().extend(seen.clone());
        let of_project = self
            .project_sightings
            .entry((own.route, own.agent, own.project));
        of_project.or_default().extend(seen);
        inner
    }

    /// Adds a segment's uses to a prefix and to the shorter ones in it.
    fn join(&mut self, key: PrefixKey, segment: usize) {
        let mut next = Some(key);
        for _ in 0..NEARBY {
            let Some(key) = next else { break };
            let shared = self.shared.entry(key).or_default();
            shared.timeline.add(&self.segments[segment].uses);
            next = shared.inner;
        }
    }

    /// Whether no bill speaks against a segment's having a prefix, and the shorter ones in it.
    fn fits(&self, key: PrefixKey, segment: usize) -> bool {
        let Segment { room, uses, .. } = &self.segments[segment];
        let inner = |outer: &&Shared| Some(&self.shared[&outer.inner?]);
        key.1 <= *room
            && std::iter::successors(Some(&self.shared[&key]), inner)
                .take(NEARBY)
                .all(|shared| !shared.timeline.contradicts(uses))
    }

    /// Reads by the same kind of agent around a segment's start, in time order.
    fn nearby(&self, segment: usize) -> &[Sighting] {
        let own = &self.openings[segment];
        let all = self.sightings.get(&(own.route, own.agent));
        around(all, own.start, NEARBY)
    }

    fn nearby_in_project(&self, segment: usize) -> &[Sighting] {
        let own = &self.openings[segment];
        let all = self
            .project_sightings
            .get(&(own.route, own.agent, own.project));
        around(all, own.start, NEARBY_IN_PROJECT)
    }

    /// Whether even its project does not say which prefix a segment has.
    fn has_many_to_choose_from(&self, segment: usize) -> bool {
        let first = self.first(segment);
        let near = self.nearby_in_project(segment);
        let is_new = |&place: &usize| near[..place].iter().all(|seen| seen.1 != near[place].1);
        self.trace.may_have_tenants(first)
            && !first.is_guest()
            && (0..near.len()).filter(is_new).count() > NEARBY_IN_PROJECT
    }

    fn nearest_read(&self, segment: usize) -> Option<Tokens> {
        let start = self.openings[segment].start.unix_millis();
        let nearby = self.nearby(segment).iter();
        let nearest = nearby.min_by_key(|seen| seen.0.unix_millis().abs_diff(start));
        nearest.map(|seen| seen.1)
    }

    fn guess(&mut self, segment: usize, inherited: Option<PrefixKey>) -> Option<PrefixKey> {
        let key = inherited
            .filter(|&key| self.fits(key, segment))
            .or_else(|| self.likeliest(segment, self.nearby(segment)))
            .or_else(|| self.likeliest(segment, self.nearby_in_project(segment)))?;
        self.join(key, segment);
        Some(key)
    }

    /// The best of the prefixes that were read `near` a segment, among those that fit it.
    fn likeliest(&self, segment: usize, near: &[Sighting]) -> Option<PrefixKey> {
        let own = &self.openings[segment];
        let Segment { room, uses, .. } = &self.segments[segment];
        // Among many tenants some read always lacks its writer, which is then seldom this segment.
        let has_tenants = self.trace.may_have_tenants(self.first(segment));
        let candidate = |&(at, size, other): &Sighting| {
            let key = (own.route, size);
            let other = &self.openings[other];
            let shared = || &self.shared[&key];
            let same_project = other.project == own.project;
            let is_at_home = || same_project || shared().spans_projects;
            let is_alike = other.version == own.version && is_at_home();
            let explains = uses.is_warm(at)
                && !shared().timeline.is_warm(at)
                && (!has_tenants || is_at_home());
            let merit = (
                explains,
                same_project,
                Reverse(other.size.distance(own.size)),
            );
            (explains || is_alike).then_some((Reverse(merit), key))
        };
        let nearby = near.iter().filter(|seen| seen.1 <= *room);
        let mut candidates: Vec<_> = nearby.filter_map(candidate).collect();
        loop {
            let &(_, best) = candidates.iter().min()?;
            if self.fits(best, segment) {
                return Some(best);
            }
            candidates.retain(|&(_, key)| key != best);
        }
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
        let spanning = self.shared.values().filter(|it| it.spans_projects).count();
        let describe = |segment: usize| {
            let first = self.first(segment);
            let thread = self.trace.thread(first);
            // Among many tenants, two have prompts of one size by chance.
            let across_projects = spanning > 0
                && (!self.trace.may_have_tenants(first) || spanning * 2 >= self.shared.len());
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
            (kind, self.segments[segment].room, segment)
        };
        // A bill that does not say what was cached could never speak against it.
        let is_open = |&segment: &usize| {
            keys[segment].is_none()
                && self.segments[segment].after.is_none()
                && self.first(segment).cache_counts
        };
        let mut open: Vec<_> = (0..keys.len()).filter(is_open).map(describe).collect();
        open.par_sort_unstable();
        let mut rest = &open[..];
        while let Some(&(kind, smallest, _)) = rest.first() {
            let alike;
            (alike, rest) = rest.split_at(
                rest.partition_point(|other| other.0 == kind && other.1 <= smallest.times(ALIKE))
                    .max(1),
            );
            let key = (kind.0, smallest - FIRST_MESSAGE);
            let mut timeline = Timeline::default();
            for &(.., segment) in alike {
                timeline.add(&self.segments[segment].uses);
            }
            if alike.len() == 1 || timeline.contradicts_itself() {
                continue;
            }
            let (.., are_single_calls) = kind;
            if are_single_calls {
                let first = |&(.., segment): &(_, _, usize)| self.segments[segment].first;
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
