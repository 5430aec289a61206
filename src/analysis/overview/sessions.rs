//! The dearest sessions and the dearest day, and why they were dear.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::civil::{Date, DateTime};
use serde::Serialize;

use super::spent::Purposes;
use crate::analysis::cost::Group;
use crate::analysis::explain::{Cause, Miss};
use crate::analysis::{By, Selection};
use crate::replay::{Row, Totals};
use crate::trace::{Agent, Name, RequestId};
use crate::units::{Money, Tokens, Usage};

/// These bound the size of a report, however many logs there are.
const SESSIONS: usize = 6;
const SESSIONS_OF_THE_DAY: usize = 3;
const STEPS: usize = 600;
const STRETCHES: usize = 10;

#[derive(Debug, Serialize)]
pub struct Session {
    #[serde(flatten)]
    pub group: Group,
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

#[derive(Debug, Serialize)]
pub struct CauseTotal {
    pub cause: Cause,
    pub count: usize,
    pub usd: Money,
}

#[derive(Debug, Serialize)]
pub struct SessionMiss {
    pub number: usize,
    pub at: Option<DateTime>,
    pub cause: Cause,
    pub lost_tokens: Tokens,
    /// What it cost over a hit.
    pub usd: Money,
}

#[derive(Debug, Serialize)]
pub struct Stretch {
    /// Those of its first and last request.
    pub numbers: [usize; 2],
    pub largest_prompt: Tokens,
    pub totals: Totals,
}

#[derive(Debug, Serialize)]
pub struct DearestDay {
    pub date: Date,
    pub totals: Totals,
    pub session_count: usize,
    /// Dearest first.
    pub sessions: Vec<DayShare>,
}

#[derive(Debug, Serialize)]
pub struct DayShare {
    /// A place in the report's `sessions`, from 0.
    pub session: usize,
    /// What that session cost on this day.
    pub usd: Money,
}

/// The dearest sessions, then any others that the dearest day points to, and that day.
pub(super) fn dearest(
    selection: &Selection<'_>,
    misses: &[Miss],
) -> (Vec<Session>, Option<DearestDay>) {
    let billed = selection.only(|request| request.billed.is_some());
    let day = dearest_day(&billed);
    let of_day = day
        .as_ref()
        .map_or(Vec::new(), |(_, day)| ranked(day, By::Session));
    let leading = &of_day[..of_day.len().min(SESSIONS_OF_THE_DAY)];

    let misses: HashMap<RequestId, &Miss> = misses.iter().map(|it| (it.request, it)).collect();
    let is_leading = |key: &String| leading.iter().any(|(other, _)| other == key);
    let sessions: Vec<Session> = ranked(&billed, By::Session)
        .into_iter()
        .enumerate()
        .filter(|(rank, (key, _))| *rank < SESSIONS || is_leading(key))
        .map(|(_, (key, part))| session(key, &part, &misses))
        .collect();

    let shares = leading.iter().filter_map(|(key, part)| {
        Some(DayShare {
            session: sessions.iter().position(|it| it.group.key == *key)?,
            usd: part.billed().usd,
        })
    });
    let day = day.map(|(date, day)| DearestDay {
        date,
        totals: day.billed(),
        session_count: of_day.len(),
        sessions: shares.collect(),
    });
    (sessions, day)
}

/// Dearest first, and without prices, largest first.
fn ranked<'a>(selection: &Selection<'a>, by: By) -> Vec<(String, Selection<'a>)> {
    let mut groups = selection.groups(&[by]);
    groups.sort_by_cached_key(|(_, group)| {
        let bill = group.billed();
        Reverse((bill.usd, bill.tokens.prompt()))
    });
    groups
}

/// `None` where there is no second day to be dearer than.
fn dearest_day<'a>(billed: &Selection<'a>) -> Option<(Date, Selection<'a>)> {
    let days = ranked(&billed.only(|it| it.billed_at.is_some()), By::Day);
    match &days[..] {
        [(key, day), _, ..] if day.billed().usd > Money::ZERO => {
            Some((key.parse().ok()?, day.clone()))
        }
        _ => None,
    }
}

fn session(key: String, selection: &Selection<'_>, misses: &HashMap<RequestId, &Miss>) -> Session {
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
    let group = Group::of(key, selection);
    let stride = selection.indices.len().div_ceil(STEPS);
    let threads = selection
        .requests()
        .map(|(_, it)| selection.trace.thread(it));
    let project = threads.clone().find_map(|thread| thread.project.as_deref());
    Session {
        project: project.map(str::to_owned),
        client: threads.clone().next().map(|thread| thread.client.clone()),
        purposes: Purposes::of(&group, selection, own_misses.map(|(miss, _)| miss)),
        largest_prompt: largest_prompt(selection),
        misses: missed.len(),
        causes: by_cause(&missed),
        missed,
        stride,
        timeline: timeline(selection, stride, misses),
        stretches: stretches(selection),
        group,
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
