//! The TTL that a client has by now, to judge by its latest requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AgentTtl, Policy};
use crate::analysis::Selection;
use crate::merge::{Merge, tally};
use crate::trace::{Name, Request};
use crate::units::{Duration, Time, Ttl};

/// "Now" is so long before the last request, since a client's TTL can change from day to day.
const RECENT: Duration = Duration::from_mins(7 * 24 * 60);
/// A TTL counts as set where this share of the recent requests ask for it alone.
const NEARLY_ALL: f64 = 0.9;
/// It also counts as set where so many requests, of several sessions, have asked for nothing else.
const SINCE_A_SWITCH: usize = 20;

/// The TTL that some requests ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asked {
    Nothing,
    Short,
    Long,
    Both,
}

impl Asked {
    fn only(ttl: Ttl) -> Asked {
        match ttl {
            Ttl::Long => Asked::Long,
            _ => Asked::Short,
        }
    }

    fn by(request: &Request) -> Asked {
        let placed = request.markers.placed.iter();
        placed
            .map(|marker| Asked::only(marker.ttl))
            .reduce(|all, next| if all == next { all } else { Asked::Both })
            .or(request.markers.implicit.map(Asked::only))
            .unwrap_or(Asked::Nothing)
    }
}

tally! {
    /// The latest requests that ask for each TTL.
    pub struct AskedTally {
        by_ttl: BTreeMap<Asked, Latest>,
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Latest {
    /// How many start in each recent minute.
    by_minute: BTreeMap<Time, usize>,
    /// The last [`SINCE_A_SWITCH`] starts, latest first.
    starts: Vec<Time>,
    /// The last start in each of the last two sessions, latest first.
    sessions: Vec<(Time, Name)>,
}

fn minute_of(time: Time) -> Time {
    Time::from_unix_millis(time.unix_millis() / 60_000 * 60_000)
}

impl Latest {
    /// Adds a request that is no later than those before it.
    fn add_earlier(&mut self, start: Time, session: &Name) {
        *self.by_minute.entry(minute_of(start)).or_default() += 1;
        if self.starts.len() < SINCE_A_SWITCH {
            self.starts.push(start);
        }
        if self.sessions.len() < 2 && self.sessions.iter().all(|(_, it)| it != session) {
            self.sessions.push((start, session.clone()));
        }
    }

    /// The time since which enough of them, of several sessions, have come to show a setting.
    fn settled_since(&self) -> Option<Time> {
        let &(of_two_sessions, _) = self.sessions.get(1)?;
        Some(of_two_sessions.min(*self.starts.get(SINCE_A_SWITCH - 1)?))
    }
}

impl Merge for Latest {
    fn merge(&mut self, later: Latest) {
        Merge::merge(&mut self.by_minute, later.by_minute);
        self.starts.extend(later.starts);
        self.starts.sort_by_key(|&start| Reverse(start));
        self.starts.truncate(SINCE_A_SWITCH);
        self.sessions.extend(later.sessions);
        self.sessions.sort_by_key(|&(start, _)| Reverse(start));
        self.sessions.dedup_by(|a, b| a.1 == b.1);
        self.sessions.truncate(2);
    }
}

impl AskedTally {
    pub fn of(selection: &Selection<'_>) -> AskedTally {
        let mut by_ttl: BTreeMap<Asked, Latest> = BTreeMap::new();
        let mut last = None;
        for request in selection
            .indices
            .iter()
            .rev()
            .map(|&id| &selection.trace.requests[id])
        {
            let asked = Asked::by(request);
            if asked == Asked::Nothing {
                continue;
            }
            if *last.get_or_insert(request.start) - request.start > RECENT {
                break;
            }
            let session = &selection.trace.thread(request).session;
            by_ttl
                .entry(asked)
                .or_default()
                .add_earlier(request.start, session);
        }
        AskedTally { by_ttl }
    }

    pub fn conclude(&self) -> Asked {
        let lasts = self
            .by_ttl
            .iter()
            .map(|(&asked, latest)| (latest.starts[0], asked));
        let Some((last, newest)) = lasts.clone().max() else {
            return Asked::Nothing;
        };
        let is_a_switch = |since: Time| {
            last - since <= RECENT
                && lasts
                    .clone()
                    .all(|(at, asked)| asked == newest || at < since)
        };
        if self.by_ttl[&newest]
            .settled_since()
            .is_some_and(is_a_switch)
        {
            return newest;
        }
        let recent = |latest: &Latest| -> usize {
            let minutes = latest.by_minute.iter();
            minutes
                .filter(|&(&minute, _)| minute_of(last) - minute <= RECENT)
                .map(|(_, count)| count)
                .sum()
        };
        let all: usize = self.by_ttl.values().map(recent).sum();
        let is_set =
            |ttl: &Asked| self.by_ttl.get(ttl).map_or(0, recent) as f64 >= NEARLY_ALL * all as f64;
        [Asked::Short, Asked::Long]
            .into_iter()
            .find(is_set)
            .unwrap_or(Asked::Both)
    }
}

/// Whether each kind of agent asks for the TTL of `policy` by now.
pub(super) fn follows(agents: &[AgentTtl], policy: Policy) -> bool {
    let has_it = |own: &AgentTtl| own.now == Asked::only(policy.ttl(own.agent, false));
    matches!(policy, Policy::All(_) | Policy::LongFor(_)) && agents.iter().all(has_it)
}
