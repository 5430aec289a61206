//! The TTL that a client has by now, to judge by its latest requests.

use serde::Serialize;

use super::Policy;
use crate::analysis::Selection;
use crate::trace::Request;
use crate::units::{Duration, Ttl};

/// "Now" is so long before the last request, since a client's TTL can change from day to day.
const RECENT: Duration = Duration::from_mins(7 * 24 * 60);
/// A TTL counts as set where this share of the recent requests ask for it alone.
const NEARLY_ALL: f64 = 0.9;
/// It also counts as set where so many requests, of several sessions, have asked for nothing else.
const SINCE_A_SWITCH: usize = 20;

/// The TTL that some requests ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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

    /// What the last of some `requests` all ask for, if they are enough to show a setting.
    fn since_a_switch(requests: &[&Request], selection: &Selection<'_>) -> Option<Asked> {
        let alike = requests.chunk_by(|a, b| Asked::by(a) == Asked::by(b));
        let last = alike.last()?;
        let session = |request: &Request| &selection.trace.thread(request).session;
        let has_several = last.iter().any(|it| session(it) != session(last[0]));
        (has_several && last.len() >= SINCE_A_SWITCH).then(|| Asked::by(last[0]))
    }

    pub fn recently(selection: &Selection<'_>) -> Asked {
        let requests = selection.requests().map(|(_, request)| request);
        let caching = requests.filter(|request| Asked::by(request) != Asked::Nothing);
        let Some(last) = caching.clone().map(|request| request.start).max() else {
            return Asked::Nothing;
        };
        let recent = caching.filter(|request| last - request.start <= RECENT);
        let recent: Vec<&Request> = recent.collect();
        if let Some(ttl) = Asked::since_a_switch(&recent, selection) {
            return ttl;
        }
        let recent: Vec<Asked> = recent.into_iter().map(Asked::by).collect();
        let is_set = |ttl: &Asked| {
            let count = recent.iter().filter(|&asked| asked == ttl).count();
            count as f64 >= NEARLY_ALL * recent.len() as f64
        };
        [Asked::Short, Asked::Long]
            .into_iter()
            .find(is_set)
            .unwrap_or(Asked::Both)
    }
}

/// Whether each kind of agent asks for the TTL of `policy` by now.
pub(super) fn follows(own: &Selection<'_>, policy: Policy) -> bool {
    let has_it = |agent| {
        let requests = own.only(|request| own.trace.thread(request).agent == agent);
        Asked::recently(&requests) == Asked::only(policy.ttl(agent, false))
    };
    matches!(policy, Policy::All(_) | Policy::LongFor(_)) && own.agents().into_iter().all(has_it)
}
