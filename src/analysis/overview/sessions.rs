//! The dearest sessions, request by request.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::civil::DateTime;
use serde::Serialize;

use crate::analysis::cost::Group;
use crate::analysis::explain::{Cause, Miss};
use crate::analysis::{By, Selection};
use crate::replay::Row;
use crate::trace::{Agent, RequestId};
use crate::units::{Money, Usage};

/// These two bound the size of a report, however many logs there are.
const SESSIONS: usize = 6;
const STEPS: usize = 600;

#[derive(Debug, Serialize)]
pub struct Session {
    #[serde(flatten)]
    pub group: Group,
    pub project: Option<String>,
    pub misses: usize,
    /// Of each run of so many requests, the timeline has the one that sent most tokens afresh.
    pub stride: usize,
    pub timeline: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    /// From 1.
    pub number: usize,
    /// In the report's time zone.
    pub at: Option<DateTime>,
    pub agent: Agent,
    pub billed: Usage,
    pub usd: Option<Money>,
    pub miss: Option<Cause>,
}

pub(super) fn dearest(selection: &Selection<'_>, misses: &[Miss]) -> Vec<Session> {
    let mut sessions = selection
        .only(|request| request.billed.is_some())
        .groups(&[By::Session]);
    sessions.sort_by_cached_key(|(_, session)| {
        let bill = session.billed();
        Reverse((bill.usd, bill.tokens.prompt()))
    });
    sessions
        .into_iter()
        .take(SESSIONS)
        .map(|(key, part)| session(key, &part, misses))
        .collect()
}

fn session(key: String, selection: &Selection<'_>, misses: &[Miss]) -> Session {
    let own = misses.iter().filter(|miss| *miss.session == *key);
    let causes: HashMap<RequestId, Cause> =
        own.map(|miss| (miss.request, miss.finding.cause)).collect();
    let steps = selection
        .requests()
        .zip(1..)
        .map(|((index, request), number)| {
            let row = Row::new(request.billed.unwrap_or_default(), selection.rates(request));
            Step {
                number,
                at: request.billed_at.map(|at| at.local(&selection.zone)),
                agent: selection.trace.thread(request).agent,
                billed: row.usage,
                usd: row.priced.then_some(row.cost),
                miss: causes.get(&index).copied(),
            }
        });
    let (mut steps, stride) = (steps.fuse(), selection.indices.len().div_ceil(STEPS));
    let fresh = |step: &Step| step.billed.prompt() - step.billed.read;
    let timeline = std::iter::from_fn(|| steps.by_ref().take(stride).max_by_key(fresh)).collect();
    let mut threads = selection
        .requests()
        .map(|(_, request)| selection.trace.thread(request));
    Session {
        project: threads.find_map(|thread| thread.project.as_deref().map(str::to_owned)),
        misses: causes.len(),
        stride,
        timeline,
        group: Group::of(key, selection),
    }
}
