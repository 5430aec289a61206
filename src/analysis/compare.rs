//! A grid of strategies, providers, models and TTLs on one trace, cheapest first.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::Selection;
use super::interval::Estimate;
use super::what_if::{Agreement, AsRecorded, WhatIf};
use crate::error::Result;
use crate::replay::{Ledger, Replay, Totals};
use crate::strategy::{Candidate, Effect};
use crate::trace::RouteId;
use crate::units::{AskedTtl, Money, Tokens, Ttl};
use crate::warning::{Warning, WarningKind};

const RECORDED: &str = "recorded";

/// An empty list, other than of strategies, keeps what was recorded.
#[derive(Default)]
pub struct Grid {
    pub strategies: Vec<Candidate>,
    pub providers: Vec<String>,
    pub models: Vec<String>,
    pub ttls: Vec<AskedTtl>,
    /// Saves a replay for each provider and model, and leaves out all that rests on hindsight.
    pub without_floor: bool,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub rows: Vec<Cell>,
    /// A replay with nothing changed.
    pub recorded: Totals,
    pub agreement: Option<Agreement>,
    /// The same grid on a second recording.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Box<Comparison>>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Serialize)]
pub struct Cell {
    pub strategy: String,
    pub provider: String,
    pub model: String,
    pub ttl: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// Prompt tokens that were not read from the cache. They stand in for latency.
    pub recomputed_tokens: Tokens,
    /// Null where the two differ in which requests have a price.
    pub vs_recorded: Option<Estimate>,
    /// Over the floor for the recorded prompts at this provider and model, where it has one.
    pub over_hindsight_usd: Option<Money>,
    pub effect: Effect,
    /// Whether it is the hindsight floor, which no client can follow.
    #[serde(skip)]
    pub is_floor: bool,
    /// Whether a layer is moved, frozen or added.
    pub rearranges: bool,
    /// Where this is not zero, the cost is only an estimate.
    pub removed_tokens: Tokens,
    /// Whether a cache is best effort, so that the hit rate is a ceiling.
    pub ceiling: bool,
    /// Whether any request goes to another model, whose token counts can only be estimated.
    #[serde(skip)]
    pub other_model: bool,
}

fn or_recorded<T>(list: &[T]) -> Vec<Option<&T>> {
    if list.is_empty() {
        vec![None]
    } else {
        list.iter().map(Some).collect()
    }
}

pub fn compare(selection: &Selection<'_>, grid: &Grid) -> Result<Comparison> {
    let recorded = selection.as_recorded(selection.replay())?;
    let mut destinations = Vec::new();
    for provider in or_recorded(&grid.providers) {
        for model in or_recorded(&grid.models) {
            destinations.push(Replay {
                provider: provider.map(String::as_str),
                model: model.map(String::as_str),
                ..selection.replay()
            });
        }
    }
    let parts = destinations
        .into_par_iter()
        .map(|replay| at_destination(selection, replay, grid, &recorded));
    let mut rows = Vec::new();
    let mut warnings = Vec::new();
    for (cell, own) in parts.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        rows.extend(cell);
        warnings.extend(own);
    }
    rows.sort_by_key(|cell| {
        (
            cell.totals.unpriced,
            cell.totals.usd,
            cell.recomputed_tokens,
        )
    });
    Ok(Comparison {
        rows,
        recorded: selection.totals(&recorded.ledger),
        agreement: recorded.agreement(selection),
        against: None,
        warnings,
    })
}

fn at_destination(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    grid: &Grid,
    baseline: &AsRecorded,
) -> Result<Vec<(Option<Cell>, Vec<Warning>)>> {
    let recorded = &baseline.ledger;
    let targets = replay.targets()?;
    let routes: BTreeSet<RouteId> = selection
        .requests()
        .map(|(_, request)| request.route)
        .collect();
    let used = || routes.iter().map(|&route| &targets[route]);
    let provider = only(used().map(|target| target.provider.name()));
    let model = only(used().map(|target| &*target.model));
    let mut routes_kept = selection.trace.routes.iter().zip(&targets);
    let stays = routes_kept.all(|(route, target)| {
        let is_same = *target.provider.name() == *route.provider && *target.model == *route.model;
        is_same && !target.other_cache
    });
    let floor = (!grid.without_floor).then(|| selection.floor(replay));
    let floor_usd = floor
        .iter()
        .flatten()
        .next()
        .map(|floor| selection.totals(floor).usd);
    let unpriced = selection.totals(recorded).unpriced;

    let lifetime = |AskedTtl { ttl, length }| {
        let with_choice = used().find(|target| target.rules.long.is_some());
        let length = with_choice
            .map(|target| target.rules.lifetime(ttl))
            .or(length);
        length.map_or(
            if ttl == Ttl::Long { "long" } else { "short" }.into(),
            |it| it.to_string(),
        )
    };
    let cell = |strategy: &Candidate, ttl: Option<AskedTtl>, ledger: &Ledger| {
        let totals = selection.totals(ledger);
        Cell {
            strategy: strategy.name().to_owned(),
            provider: replay.provider.or(provider).unwrap_or(RECORDED).to_owned(),
            model: model.unwrap_or(RECORDED).to_owned(),
            ttl: ttl.map_or(RECORDED.to_owned(), lifetime),
            recomputed_tokens: totals.tokens.prompt() - totals.tokens.read,
            vs_recorded: (totals.unpriced == unpriced).then(|| {
                WhatIf::of(ledger)
                    .saving(selection, baseline)
                    .map(|saved| Money::ZERO - saved)
            }),
            over_hindsight_usd: floor_usd.map(|floor| totals.usd - floor),
            effect: ledger.effects.effect,
            is_floor: matches!(strategy, Candidate::Hindsight),
            rearranges: ledger.effects.rearranged,
            removed_tokens: selection.removed(ledger),
            ceiling: used().any(|target| target.rules.best_effort),
            other_model: routes
                .iter()
                .any(|&route| *targets[route].model != *selection.trace.routes[route].model),
            totals,
        }
    };
    let ttls = or_recorded(&grid.ttls);
    let cells: Vec<_> = grid
        .strategies
        .iter()
        .flat_map(|strategy| ttls.iter().map(move |ttl| (strategy, ttl.copied())))
        .collect();
    let run = |(strategy, ttl): (&Candidate, Option<AskedTtl>)| match &floor {
        Some(Ok(floor)) if matches!(strategy, Candidate::Hindsight) => {
            Ok((Some(cell(strategy, ttl, floor)), floor.warnings.clone()))
        }
        Some(Err(none)) if matches!(strategy, Candidate::Hindsight) => Ok((
            None,
            vec![Warning::new(WarningKind::NoHindsight, none.to_string())],
        )),
        _ if stays
            && ttl.is_none()
            && matches!(strategy, Candidate::File(file) if file.changes_nothing()) =>
        {
            Ok((
                Some(cell(strategy, ttl, recorded)),
                recorded.warnings.clone(),
            ))
        }
        _ => Replay { ttl, ..replay }
            .run_candidate(strategy)
            .map(|ledger| (Some(cell(strategy, ttl, &ledger)), ledger.warnings)),
    };
    cells.into_par_iter().map(run).collect()
}

/// The one name that all of `names` are.
fn only<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    names
        .next()
        .filter(|&first| names.all(|name| name == first))
}
