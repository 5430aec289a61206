//! When a client changed under its users: a new version, or a shorter TTL.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::context::ExplainContext;
use super::{Cause, Miss};
use crate::analysis::Selection;
use crate::trace::{Agent, Name};
use crate::units::{Duration, Money, Time, Ttl};

/// The first write at the short TTL by a client that had been using the long one.
#[derive(Debug, Serialize)]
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

/// The TTL that a client or a thread last chose.
#[derive(Clone, Copy)]
enum Choice {
    Long,
    /// With the drop that led to it, if it was ever long.
    Short(Option<usize>),
}

/// Subagents are left out, since clients give them the short TTL all along. Each expiry that a drop
/// caused is told so.
pub(super) fn ttl_drops(
    selection: &Selection<'_>,
    context: &ExplainContext<'_>,
    misses: &mut [Miss],
) -> Vec<TtlDrop> {
    let trace = selection.trace;
    let owners = trace.number_threads(|thread| (&thread.client, &thread.user, &thread.workspace));
    let mut by_owner: HashMap<(u32, &Name), Choice> = HashMap::default();
    let mut by_thread: Vec<Option<Choice>> = vec![None; trace.threads.len()];
    let mut drops: Vec<TtlDrop> = Vec::new();
    let mut misses = misses.iter_mut().peekable();
    for (index, request) in selection.requests() {
        let thread = trace.thread(request);
        let rules = context.rules(index);
        let miss = misses.next_if(|miss| miss.request == index);
        let (Agent::Main, Some(long), Some(short)) = (thread.agent, rules.long, rules.short) else {
            continue;
        };
        let own = &mut by_thread[request.thread];
        if let (Some(miss), Some(Choice::Short(Some(drop)))) = (miss, *own)
            && miss.finding.cause == Cause::Expired
            && trace
                .parent(request)
                .is_some_and(|parent| request.start - parent.start <= long)
        {
            drops[drop].misses += 1;
            drops[drop].usd += miss.usd;
            miss.finding.detail += &format!("; the TTL had dropped from {long}");
        }
        if context.paid(index).written().is_zero() {
            continue;
        }
        let owner = (owners[request.thread], &trace.route(request).provider);
        let choice = match (request.markers.ttl(), *own, by_owner.get(&owner)) {
            (Ttl::Long, Some(Choice::Long), _) | (Ttl::Short, Some(Choice::Short(_)), _) => {
                continue;
            }
            (Ttl::Long, ..) => Choice::Long,
            (Ttl::Short, _, Some(&Choice::Short(Some(drop)))) => Choice::Short(Some(drop)),
            (Ttl::Short, None, None | Some(Choice::Short(None))) => Choice::Short(None),
            (Ttl::Short, ..) => {
                drops.push(TtlDrop {
                    at: request.billed_at,
                    client: thread.client.clone(),
                    version: request.version.clone(),
                    session: thread.session.clone(),
                    from: long,
                    to: short,
                    misses: 0,
                    usd: Money::ZERO,
                });
                Choice::Short(Some(drops.len() - 1))
            }
        };
        *own = Some(choice);
        by_owner.insert(owner, choice);
    }
    drops
}

pub(super) fn version_changes(selection: &Selection<'_>) -> Vec<VersionChange> {
    let mut latest = HashMap::default();
    let mut seen = HashSet::default();
    let changes = selection.requests().filter_map(|(_, request)| {
        let client = &selection.trace.thread(request).client;
        let to = request.version.as_ref()?;
        let from = latest.insert(client, to);
        let is_new = from != Some(to) && seen.insert((client, to));
        let from = from?;
        is_new.then(|| VersionChange {
            at: request.billed_at,
            client: client.clone(),
            from: from.clone(),
            to: to.clone(),
        })
    });
    changes.collect()
}
