//! When a client changed under its users: a new version, or a shorter TTL.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::context::ExplainContext;
use super::{Cause, Miss};
use crate::analysis::Selection;
use crate::merge::{Least, tally};
use crate::trace::{Agent, Name};
use crate::units::{Duration, Money, Time, Ttl};

/// The first write at the short TTL by a client that had been using the long one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TtlDrop {
    pub at: Option<Time>,
    pub client: Name,
    pub version: Option<Name>,
    pub session: Name,
    pub from: Duration,
    pub to: Duration,
    /// The later expiries that the long TTL would have outlasted, and their cost over hits.
    pub misses: usize,
    pub usd: Money,
}

/// The first request from a version of a client.
#[derive(Debug, Serialize)]
pub struct VersionChange {
    pub at: Option<Time>,
    pub client: Name,
    pub from: Name,
    pub to: Name,
}

tally! {
    /// The stretches of time in which a client, for one person and provider, kept to one TTL.
    pub(super) struct TtlRuns {
        runs: Vec<Run>,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Run {
    owner: ([Option<Name>; 2], Name),
    start: Time,
    ttl: Ttl,
    /// What a run of the short TTL is, if one of the long TTL came before it.
    drop: TtlDrop,
}

impl TtlRuns {
    /// Subagents are left out, since clients give them the short TTL all along. Each expiry that a
    /// drop caused is told so.
    pub fn of(
        selection: &Selection<'_>,
        context: &ExplainContext<'_>,
        misses: &mut [Miss],
    ) -> TtlRuns {
        let trace = selection.trace;
        let owners =
            trace.number_threads(|thread| (&thread.client, &thread.user, &thread.workspace));
        // These two hold a place in `runs`, and whether another run of its owner came before it.
        let mut by_owner: HashMap<(u32, &Name), (usize, bool)> = HashMap::default();
        let mut by_thread: Vec<Option<(usize, bool)>> = vec![None; trace.threads.len()];
        let mut runs: Vec<Run> = Vec::new();
        let mut misses = misses.iter_mut().peekable();
        for (index, request) in selection.requests() {
            let thread = trace.thread(request);
            let rules = context.rules(index);
            let miss = misses.next_if(|miss| miss.request == index);
            let (Agent::Main, Some(long), Some(short)) = (thread.agent, rules.long, rules.short)
            else {
                continue;
            };
            let own = &mut by_thread[request.thread];
            if let (Some(miss), Some((run, follows_another))) = (miss, *own)
                && runs[run].ttl == Ttl::Short
                && miss.finding.cause == Cause::Expired
                && trace
                    .parent(request)
                    .is_some_and(|parent| request.start - parent.start <= long)
            {
                runs[run].drop.misses += 1;
                runs[run].drop.usd += miss.usd;
                if follows_another {
                    miss.finding.detail += &format!("; the TTL had dropped from {long}");
                }
            }
            let ttl = request.markers.ttl();
            let has_ttl = |&(run, _): &(usize, bool)| runs[run].ttl == ttl;
            if context.paid(index).written().is_zero() || own.as_ref().is_some_and(has_ttl) {
                continue;
            }
            let provider = &trace.route(request).provider;
            let owner = (owners[request.thread], provider);
            let latest = by_owner.get(&owner).copied();
            let run = latest.filter(has_ttl).unwrap_or_else(|| {
                runs.push(Run {
                    owner: (
                        [thread.user.clone(), thread.workspace.clone()],
                        provider.clone(),
                    ),
                    start: request.start,
                    ttl,
                    drop: TtlDrop {
                        at: request.billed_at,
                        client: thread.client.clone(),
                        version: request.version.clone(),
                        session: thread.session.clone(),
                        from: long,
                        to: short,
                        misses: 0,
                        usd: Money::ZERO,
                    },
                });
                (runs.len() - 1, latest.is_some())
            });
            *own = Some(run);
            by_owner.insert(owner, run);
        }
        TtlRuns { runs }
    }

    pub fn conclude(mut self) -> Vec<TtlDrop> {
        self.runs.sort_by_key(|run| run.start);
        let mut drops: Vec<TtlDrop> = Vec::new();
        // Each owner that has had the long TTL, with its latest drop unless it is back at that TTL.
        let mut latest: HashMap<_, Option<usize>> = HashMap::default();
        for Run {
            owner, ttl, drop, ..
        } in self.runs
        {
            let owner = (drop.client.clone(), owner);
            if ttl == Ttl::Long {
                latest.insert(owner, None);
                continue;
            }
            match latest.get_mut(&owner) {
                // The run goes on from an earlier shard.
                Some(Some(earlier)) => {
                    drops[*earlier].misses += drop.misses;
                    drops[*earlier].usd += drop.usd;
                }
                Some(place) => {
                    *place = Some(drops.len());
                    drops.push(drop);
                }
                None => {}
            }
        }
        drops
    }
}

tally! {
    /// The first request from each version of each client.
    pub(super) struct Versions {
        firsts: BTreeMap<[Name; 2], Least<FirstRequest>>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct FirstRequest {
    start: Time,
    /// How many versions came before it in its shard, which orders those of one instant.
    rank: usize,
    at: Option<Time>,
    /// The version of the client's request before it, if its shard has one.
    after: Option<Name>,
}

impl Versions {
    pub fn of(selection: &Selection<'_>) -> Versions {
        let mut latest = HashMap::default();
        let mut firsts = BTreeMap::new();
        for (_, request) in selection.requests() {
            let Some(version) = &request.version else {
                continue;
            };
            let client = &selection.trace.thread(request).client;
            let after = latest.insert(client, version);
            if after != Some(version) {
                let first = FirstRequest {
                    start: request.start,
                    rank: firsts.len(),
                    at: request.billed_at,
                    after: after.cloned(),
                };
                firsts
                    .entry([client.clone(), version.clone()])
                    .or_insert(Least(first));
            }
        }
        Versions { firsts }
    }

    pub fn conclude(self) -> Vec<VersionChange> {
        let mut firsts = Vec::from_iter(self.firsts);
        firsts.sort_by_key(|(_, Least(first))| (first.start, first.rank));
        let mut newest = HashMap::default();
        let changes = firsts
            .into_iter()
            .filter_map(|([client, to], Least(first))| {
                let before = newest.insert(client.clone(), to.clone())?;
                Some(VersionChange {
                    at: first.at,
                    client,
                    from: first.after.unwrap_or(before),
                    to,
                })
            });
        changes.collect()
    }
}
