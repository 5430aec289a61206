//! One session of a report: its requests, and why it was dear.

use std::cmp::Reverse;
use std::ops::Deref;

use foldhash::HashMap;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::spent::{Purposes, resent};
use crate::analysis::Selection;
use crate::analysis::cost::{Bill, Group};
use crate::analysis::explain::{Cause, Miss};
use crate::replay::{Row, Totals};
use crate::trace::{Agent, Name, RequestId};
use crate::units::{Money, Tokens, Usage};

/// These bound the size of a report, however long a session is.
const STEPS: usize = 600;
const STRETCHES: usize = 10;

#[derive(Debug, Serialize)]
pub struct Session {
    #[serde(flatten)]
    pub group: Group,
    #[serde(flatten)]
    pub story: Story,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Story {
    pub project: Option<String>,
    /// As in the exported ledger.
    pub client: Option<Name>,
    pub purposes: Option<Purposes>,
    pub largest_prompt: Tokens,
    pub misses: usize,
    /// Dearest first.
    pub causes: Vec<CauseTotal>,
    /// Every miss, in order.
    pub missed: Vec<SessionMiss>,
    /// Of each run of so many requests, the timeline has the one that sent most tokens afresh.
    pub stride: usize,
    pub timeline: Vec<Step>,
    /// All requests, summed in a few runs of equal length.
    pub stretches: Vec<Stretch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CauseTotal {
    pub cause: Cause,
    pub count: usize,
    pub usd: Money,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionMiss {
    pub number: usize,
    pub at: Option<DateTime>,
    pub cause: Cause,
    pub lost_tokens: Tokens,
    /// What it cost over a hit.
    pub usd: Money,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// Those of its first and last request.
    pub numbers: [usize; 2],
    pub largest_prompt: Tokens,
    pub totals: Totals,
}

impl Deref for Session {
    type Target = Story;
    fn deref(&self) -> &Story {
        &self.story
    }
}

/// `selection` is the session's billed requests, and `misses` those of all sessions, in order.
pub(super) fn story(selection: &Selection<'_>, bill: &Bill, misses: &[Miss]) -> Story {
    let miss_of = |id: &RequestId| {
        Some((
            *id,
            &misses[misses.binary_search_by_key(id, |it| it.request).ok()?],
        ))
    };
    let misses: &HashMap<RequestId, &Miss> =
        &selection.indices.iter().filter_map(miss_of).collect();
    let own_misses = selection
        .indices
        .iter()
        .zip(1..)
        .filter_map(|(id, number)| Some((*misses.get(id)?, number)));
    let missed: Vec<SessionMiss> = own_misses
        .clone()
        .map(|(miss, number)| SessionMiss {
            number,
            at: miss.at.map(|at| at.local(&selection.zone)),
            cause: miss.finding.cause,
            lost_tokens: miss.finding.lost_tokens,
            usd: miss.usd,
        })
        .collect();
    let stride = selection.indices.len().div_ceil(STEPS);
    let threads = selection
        .requests()
        .map(|(_, it)| selection.trace.thread(it));
    let project = threads.clone().find_map(|thread| thread.project.as_deref());
    Story {
        project: project.map(str::to_owned),
        client: threads.clone().next().map(|thread| thread.client.clone()),
        purposes: Purposes::of(
            bill,
            resent(own_misses.map(|(miss, _)| miss), selection.trace),
        ),
        largest_prompt: largest_prompt(selection),
        misses: missed.len(),
        causes: by_cause(&missed),
        missed,
        stride,
        timeline: timeline(selection, stride, misses),
        stretches: stretches(selection),
    }
}

fn largest_prompt(selection: &Selection<'_>) -> Tokens {
    let sizes = selection.requests().map(|(_, request)| request.size);
    sizes.max().unwrap_or_default()
}

fn by_cause(missed: &[SessionMiss]) -> Vec<CauseTotal> {
    let mut totals: Vec<CauseTotal> = Vec::new();
    for &SessionMiss { cause, usd, .. } in missed {
        match totals.iter_mut().find(|total| total.cause == cause) {
            Some(total) => {
                total.count += 1;
                total.usd += usd;
            }
            None => totals.push(CauseTotal {
                cause,
                count: 1,
                usd,
            }),
        }
    }
    totals.sort_by_key(|total| Reverse((total.usd, total.count)));
    totals
}

fn timeline(
    selection: &Selection<'_>,
    stride: usize,
    misses: &HashMap<RequestId, &Miss>,
) -> Vec<Step> {
    let mut steps = selection
        .requests()
        .zip(1..)
        .map(|((id, request), number)| {
            let row = Row::new(request.billed.unwrap_or_default(), selection.rates(request));
            Step {
                number,
                at: request.billed_at.map(|at| at.local(&selection.zone)),
                agent: selection.trace.thread(request).agent,
                billed: row.usage,
                usd: row.priced.then_some(row.cost),
                miss: misses.get(&id).map(|miss| miss.finding.cause),
            }
        });
    let fresh = |step: &Step| step.billed.prompt() - step.billed.read;
    std::iter::from_fn(|| steps.by_ref().take(stride).max_by_key(fresh)).collect()
}

fn stretches(selection: &Selection<'_>) -> Vec<Stretch> {
    let length = selection.indices.len().div_ceil(STRETCHES);
    let stretch = |(place, ids): (usize, &[RequestId])| {
        let part = selection.of(ids.to_vec());
        Stretch {
            numbers: [place * length + 1, place * length + ids.len()],
            largest_prompt: largest_prompt(&part),
            totals: part.billed(),
        }
    };
    let runs = selection.indices.chunks(length);
    runs.enumerate().map(stretch).collect()
}
