//! The bill over time, and when the client's version or its TTL changed.

use foldhash::HashMap;
use serde::Serialize;

use crate::analysis::cost::Group;
use crate::analysis::{By, Selection};
use crate::trace::{Agent, Name};
use crate::units::{Duration, Tokens};

/// With more days than this a column would be under a pixel wide on a phone, so months are shown.
const MOST_DAYS: usize = 200;

#[derive(Debug, Serialize)]
pub struct History {
    pub by: By,
    /// Those with a dated bill, in order.
    pub periods: Vec<Period>,
}

#[derive(Debug, Serialize)]
pub struct Period {
    #[serde(flatten)]
    pub group: Group,
    /// Those first seen here, other than each client's very first.
    pub new_versions: Vec<Name>,
    /// The TTL that main threads wrote most tokens at, where it was another before.
    pub new_ttl: Option<Duration>,
}

pub(super) fn history(selection: &Selection<'_>) -> History {
    let trace = selection.trace;
    let selection =
        selection.only(|request| request.billed.is_some() && request.billed_at.is_some());
    let (by, parts) = match selection.groups(&[By::Day]) {
        days if days.len() <= MOST_DAYS => (By::Day, days),
        _ => (By::Month, selection.groups(&[By::Month])),
    };
    let rules = selection.catalog.rules_by_route(&trace.routes);
    let mut versions: HashMap<&Name, Vec<&Name>> = HashMap::default();
    let mut last_ttl = None;
    let period = |(key, part): (String, Selection<'_>)| {
        let mut new_versions = Vec::new();
        let mut written: HashMap<Duration, Tokens> = HashMap::default();
        for request in part.indices.iter().map(|&index| &trace.requests[index]) {
            let thread = trace.thread(request);
            let rules = &rules[request.route];
            if let Some(version) = &request.version {
                let seen = versions.entry(&thread.client).or_default();
                if !seen.contains(&version) {
                    new_versions.extend((!seen.is_empty()).then(|| version.clone()));
                    seen.push(version);
                }
            }
            if let (Agent::Main, Some(short), Some(long), Some(bill)) =
                (thread.agent, rules.short, rules.long, request.prompt_bill())
            {
                *written.entry(short).or_default() += bill.write_short;
                *written.entry(long).or_default() += bill.write_long;
            }
        }
        let written = written.into_iter().filter(|(_, tokens)| !tokens.is_zero());
        let ttl = written
            .max_by_key(|&(ttl, tokens)| (tokens, ttl))
            .map(|(ttl, _)| ttl);
        let new_ttl = ttl.filter(|&ttl| last_ttl.replace(ttl).is_some_and(|last| last != ttl));
        Period {
            group: Group::of(key, &part),
            new_versions,
            new_ttl,
        }
    };
    History {
        by,
        periods: parts.into_iter().map(period).collect(),
    }
}
