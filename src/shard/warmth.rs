//! The warmth that reaches a call from a shard far from its own.
//!
//! Guests warm a shard's edges. But a person may come back to a session days later, among calls that
//! other shards have. So where many calls are that far out, each shard first lists when it sends
//! which head. Then it learns when the others last did, and its replays warm the head at that time.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3;

use crate::calibrate;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::trace::{Name, Node, Request, RequestId, RouteId, Trace};
use crate::units::{Duration, Time};

/// Calls that follow one another so closely keep a head warm under every TTL.
const LONGEST_PAUSE: Duration = Duration::from_mins(4);

/// Calls of one shard that send one head, without a long pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    /// What the head and its cache are called in every shard.
    pub head: u64,
    /// When the first starts.
    pub from: Time,
    /// When the last starts.
    pub until: Time,
}

/// A time at which another shard sent a head.
pub type HeadUse = (u64, Time);

impl Run {
    /// What a call writes cannot be read at once, so only runs that began so much earlier warm one.
    pub const LATENCY: Duration = Duration::from_secs(5);

    /// Those of a shard. Its guests have runs too, or else hindsight would pay to keep them warm.
    pub fn all(trace: &Trace) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        let mut latest: HashMap<u64, usize> = HashMap::default();
        for (head, _, request) in with_heads(trace) {
            let at = request.start;
            match latest.get(&head).map(|&run| &mut runs[run]) {
                Some(run) if at - run.until <= LONGEST_PAUSE => run.until = at,
                _ => {
                    latest.insert(head, runs.len());
                    runs.push(Run {
                        head,
                        from: at,
                        until: at,
                    });
                }
            }
        }
        runs
    }
}

/// The requests whose head another shard could know, each with every name that the head has there.
/// A profile's heads are made up anew in each shard, and have none.
fn with_heads(trace: &Trace) -> impl Iterator<Item = (u64, RequestId, &Request)> {
    let shared = trace.shared_heads();
    let sole = sole_heads(trace);
    let mut names = HashMap::default();
    let known = trace.iter().filter(|_| !trace.calibration.profiled);
    known.flat_map(move |(id, request)| {
        let key = (request.route, request.prompt.head);
        let cache = (&trace.thread(request).workspace, &request.host);
        let names = names.entry((key, cache)).or_insert_with(|| {
            let is_known = !trace.is_transcript(request) || shared.contains(&key);
            [
                is_known.then(|| hash((trace.head_name(request), cache))),
                sole.get(&key)
                    .map(|project| hash((trace.route(request), project, cache))),
            ]
        });
        (*names)
            .into_iter()
            .flatten()
            .map(move |name| (name, id, request))
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The inferred heads that are the only one of a project, and no other's. The size of a rare tenant's
/// head is a guess that differs from shard to shard, so such a head also goes by its project.
fn sole_heads(trace: &Trace) -> HashMap<(RouteId, Node), &Name> {
    let mut heads = HashMap::default();
    let mut projects = HashMap::default();
    for request in trace
        .requests
        .iter()
        .filter(|it| trace.may_have_tenants(it))
    {
        let Some(project) = &trace.thread(request).project else {
            continue;
        };
        let (route, head) = (request.route, request.prompt.head);
        let only_head = heads.entry((route, project)).or_insert(Some(head));
        only_head.take_if(|it| *it != head);
        let only_project = projects.entry((route, head)).or_insert(Some(project));
        only_project.take_if(|it| *it != project);
    }
    let is_sole = |(key, project): ((RouteId, Node), Option<_>)| {
        heads[&(key.0, project?)].and(Some((key, project?)))
    };
    projects.into_iter().filter_map(is_sole).collect()
}

/// The runs of all shards in order, each lengthened to the latest use so far, with whose that is.
pub(super) struct Warmth(Vec<(Run, usize)>);

impl Warmth {
    pub fn of(mut runs: Vec<(Run, usize)>) -> Warmth {
        runs.sort_unstable();
        for of_head in runs.chunk_by_mut(|a, b| a.0.head == b.0.head) {
            let mut latest = (of_head[0].0.until, of_head[0].1);
            for (run, shard) in of_head {
                latest = latest.max((run.until, *shard));
                (run.until, *shard) = latest;
            }
        }
        Warmth(runs)
    }

    /// The last use before each run of a trace, unless that is of the trace's own `shard`.
    pub fn uses_for(&self, trace: &Trace, shard: Option<usize>) -> Vec<HeadUse> {
        let last_use = |run: Run| {
            let by = Time::from_unix_millis(run.from.unix_millis() - Run::LATENCY.millis() as i64);
            let earlier = self
                .0
                .partition_point(|(it, _)| (it.head, it.from) <= (run.head, by));
            let &(last, whose) = self.0[..earlier].last()?;
            (last.head == run.head && Some(whose) != shard).then(|| (run.head, last.until.min(by)))
        };
        Run::all(trace).into_iter().filter_map(last_use).collect()
    }
}

/// Warms a trace whose corrections were found without these uses.
pub(super) fn add(trace: &mut Trace, uses: &[HeadUse], catalog: &Catalog) -> Result<()> {
    if uses.is_empty() {
        return Ok(());
    }
    note_uses(trace, uses);
    calibrate::correct_again(trace, catalog)
}

/// Gives each use to the first request after it that sends the head.
pub(super) fn note_uses(trace: &mut Trace, uses: &[HeadUse]) {
    let senders = with_heads(trace).map(|(head, id, request)| (head, request.start, id));
    let mut senders = Vec::from_iter(senders);
    senders.sort_unstable();
    let first_after = |&(head, at): &HeadUse| {
        let place = senders.partition_point(|it| (it.0, it.1) <= (head, at));
        let &(sent, _, id) = senders.get(place)?;
        // The call that it stands for may be here too, and must not read what it writes itself.
        (sent == head).then_some((at + Duration::from_millis(1), id))
    };
    let mut noted = Vec::from_iter(uses.iter().filter_map(first_after));
    noted.sort_unstable();
    noted.dedup();
    trace.surroundings.get_or_insert_default().head_uses = noted;
}
