//! Which TTL to set: each policy is replayed once, and each group of requests is advised from that.

mod advice;
mod policy;

use std::cmp::Reverse;
use std::collections::BTreeSet;

pub use advice::{Advice, Priced};
use advice::{Run, Runs};
pub(super) use policy::Freedom;
use policy::{Choice, Policy, Retimed};
use rayon::prelude::*;
use serde::Serialize;

use super::agreement::{Agreement, agreement};
use super::ceiling::{Ceiling, ceilings};
use super::gaps::{self, Gaps};
use super::{By, Selection};
use crate::error::Result;
use crate::replay::{Ledger, Replay};
use crate::trace::{Evidence, Request};
use crate::units::{Duration, Tokens};
use crate::warning::Warning;

#[derive(Debug, Serialize)]
pub struct TtlReport {
    /// For the pair of TTLs that most dollars are under. Empty where no provider offers a choice.
    #[serde(flatten)]
    pub main: Verdict,
    /// For requests to providers with another pair.
    pub other_providers: Vec<Verdict>,
    /// False where no request has a time. The gaps are then made up, and nothing is advised.
    pub timed: bool,
    pub gaps: Gaps,
    pub best_effort: Vec<Ceiling>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub ttls: Option<[Duration; 2]>,
    #[serde(flatten)]
    pub advice: Advice,
    pub agreement: Option<Agreement>,
    /// The share of the cached prefix that was lost over a person's pause although it was alive.
    pub break_rate: Option<f64>,
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub key: String,
    #[serde(flatten)]
    pub advice: Advice,
}

impl TtlReport {
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        std::iter::once(&self.main).chain(&self.other_providers)
    }
}

/// `replay` says which provider and model the requests go to.
pub fn ttl(selection: &Selection<'_>, replay: Replay<'_>, by: &[By]) -> Result<TtlReport> {
    let targets = replay.targets()?;
    let choice_of = |request: &Request| {
        let rules = &targets[request.route as usize].rules;
        rules.short.zip(rules.long).map(|(short, long)| Choice { short, long })
    };
    let timed = selection.is_timed();
    let choices: BTreeSet<Choice> = selection
        .requests()
        .filter_map(|(_, request)| choice_of(request))
        .filter(|_| timed)
        .collect();
    let recorded = selection.recorded(replay)?;
    let judge = |choice| {
        let selection = selection.only(|request| choice_of(request) == Some(choice));
        verdict(&selection, replay, &recorded, choice, by)
    };
    let (verdicts, mut gaps) = rayon::join(
        || choices.into_iter().map(judge).collect::<Result<Vec<_>>>(),
        || gaps::gaps(selection),
    );
    let mut verdicts = verdicts?;
    verdicts.sort_by_key(|verdict| Reverse(verdict.advice.recorded_usd));
    let mut verdicts = verdicts.into_iter();
    // The bills say nothing of how long another cache would have lasted.
    let best_effort = if targets.iter().any(|target| target.moved) {
        gaps.buckets.iter_mut().for_each(|bucket| bucket.hit_rate = None);
        Vec::new()
    } else {
        ceilings(selection, &gaps)
    };
    Ok(TtlReport {
        main: verdicts.next().unwrap_or_default(),
        other_providers: verdicts.collect(),
        best_effort,
        timed,
        gaps,
        warnings: recorded.warnings.clone(),
    })
}

fn verdict(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    recorded: &Ledger,
    choice: Choice,
    by: &[By],
) -> Result<Verdict> {
    let (trace, targets, break_rate) = (selection.trace, replay.targets()?, break_rate(selection));
    let adds_markers = selection.requests().all(|(_, request)| {
        let target = &targets[request.route as usize];
        target.rules.needs_markers() && !target.moved && request.markers.placed.is_empty()
    });
    let run = |policy: Policy| {
        let ledger = replay.strategy(&Retimed { policy, adds_markers }).run()?;
        // A read that the recorded TTL had let expire is taken on trust: a break may hide there.
        let trusted = selection.requests().filter_map(|(index, request)| {
            let gained = ledger.rows[index].usage.read - recorded.rows[index].usage.read;
            if gained.is_zero() || trace.thread(request).evidence != Evidence::Usage {
                return None;
            }
            let rates = targets[request.route as usize].rates(request)?;
            let write = if ledger.rows[index].usage.write_long.is_zero() {
                rates.write_short
            } else {
                rates.write_long
            };
            Some((index, (write * gained - rates.read * gained).times(break_rate?)))
        });
        Ok(Run { policy, hidden_breaks: trusted.collect(), costs: ledger.costs() })
    };
    let both_agents = selection.agents().len() > 1;
    let (policies, hindsight) = rayon::join(
        || Policy::all(choice, both_agents).into_par_iter().map(run).collect::<Result<_>>(),
        || selection.floor(replay).map(|ledger| ledger.costs()),
    );
    let runs = Runs {
        choice,
        adds_markers,
        needs_markers: selection
            .requests()
            .any(|(_, it)| targets[it.route as usize].rules.needs_markers()),
        policies: policies?,
        hindsight: hindsight?,
        recorded: recorded.costs(),
    };
    let advise = |(key, group): (String, Selection<'_>)| Group { key, advice: runs.advise(&group) };
    let ((advice, agreement), groups) = rayon::join(
        || (runs.advise(selection), agreement(selection, recorded).filter(|_| replay.stays())),
        || selection.groups(by).into_par_iter().map(advise).collect(),
    );
    Ok(Verdict { ttls: Some([choice.short, choice.long]), advice, agreement, break_rate, groups })
}

fn break_rate(selection: &Selection<'_>) -> Option<f64> {
    let trace = selection.trace;
    let rules: Vec<_> =
        trace.routes.iter().map(|route| selection.catalog.rules_of(route)).collect();
    let (mut lost, mut alive) = (Tokens::ZERO, Tokens::ZERO);
    for (_, request) in
        selection.requests().filter(|(_, request)| request.turn && !request.compacted)
    {
        let Some(parent) = trace.parent(request).filter(|parent| parent.route == request.route)
        else {
            continue;
        };
        let is_alive = request.start - parent.start
            <= rules[request.route as usize].lifetime(parent.markers.ttl());
        if let Some((before, bill)) =
            parent.prompt_bill().zip(request.prompt_bill()).filter(|_| is_alive)
        {
            // A prompt that has shrunk shows its break with or without an expiry.
            if bill.prompt() >= before.cached() {
                alive += before.cached();
                lost += before.cached() - bill.read;
            }
        }
    }
    lost.share_of(alive)
}
