//! A grid of strategies, providers, models and TTLs on one trace, cheapest first.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use super::Selection;
use super::interval::Estimate;
use super::spread::Spread;
use super::what_if::{Agreement, Baseline};
use crate::error::Result;
use crate::merge::{First, Greatest, tally};
use crate::replay::{Ledger, Replay, Totals};
use crate::strategy::{Candidate, Effect, StrategyFile};
use crate::units::{AskedTtl, Duration, Money, Tokens, Ttl};
use crate::warning::{Warning, WarningKind, Warnings};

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
    /// Leaves out the strategies that place layers or rewrite histories.
    pub only_marking: bool,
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

tally! {
    pub struct CompareTally {
        baseline: Baseline,
        /// By their places in the grid.
        destinations: BTreeMap<usize, Destination>,
    }
}

tally! {
    /// The cells of one provider and model.
    struct Destination {
        providers: BTreeSet<String>,
        models: BTreeSet<String>,
        /// The short and long TTL of the first cache in use that has both.
        lifetimes: Option<First<[Duration; 2]>>,
        floor: Option<Totals>,
        is_best_effort: bool,
        has_other_model: bool,
        cells: BTreeMap<usize, CellTally>,
    }
}

tally! {
    struct CellTally {
        totals: Totals,
        costs: Spread,
        effect: Greatest<Effect>,
        rearranges: bool,
        removed_tokens: Tokens,
        warnings: Warnings,
    }
}

impl Grid {
    /// Each provider with each model.
    fn destinations(&self) -> Vec<[Option<&str>; 2]> {
        let with_models = |provider| {
            let models = or_recorded(&self.models).into_iter();
            models.map(move |model| {
                [provider, model].map(|it: Option<&String>| it.map(String::as_str))
            })
        };
        or_recorded(&self.providers)
            .into_iter()
            .flat_map(with_models)
            .collect()
    }

    /// Each strategy with each TTL.
    fn cells(&self) -> Vec<(&Candidate, Option<AskedTtl>)> {
        let with_ttls = |strategy| {
            or_recorded(&self.ttls)
                .into_iter()
                .map(move |ttl| (strategy, ttl.copied()))
        };
        self.strategies.iter().flat_map(with_ttls).collect()
    }

    /// A replay to each provider and model.
    pub fn replays<'a>(&'a self, recorded: Replay<'a>) -> Vec<Replay<'a>> {
        let replay = |[provider, model]: [_; 2]| Replay {
            provider,
            model,
            ..recorded
        };
        self.destinations().into_iter().map(replay).collect()
    }
}

impl CompareTally {
    pub fn of(selection: &Selection<'_>, grid: &Grid) -> Result<CompareTally> {
        let recorded = selection.as_recorded(selection.replay())?;
        let replays = grid.replays(selection.replay()).into_par_iter();
        let destinations =
            replays.map(|replay| Destination::of(selection, replay, grid, &recorded.ledger));
        let destinations: Vec<Destination> = destinations.collect::<Result<_>>()?;
        Ok(CompareTally {
            baseline: recorded.baseline(selection),
            destinations: destinations.into_iter().enumerate().collect(),
        })
    }

    pub fn conclude(&self, grid: &Grid) -> Comparison {
        let recorded = &self.baseline.recorded;
        let cells = grid.cells();
        let mut rows = Vec::new();
        let mut warnings = Vec::new();
        for (own, [provider, _]) in self.destinations.values().zip(grid.destinations()) {
            for (&place, sums) in &own.cells {
                let (strategy, ttl) = cells[place];
                warnings.extend(sums.warnings.conclude());
                // A cell that some shard could not replay has no figure.
                if sums.totals.requests == recorded.totals.requests {
                    rows.push(own.cell(sums, strategy, provider, ttl, &self.baseline));
                }
            }
        }
        rows.sort_by_key(|cell| {
            (
                cell.totals.unpriced,
                cell.totals.usd,
                cell.recomputed_tokens,
            )
        });
        Comparison {
            rows,
            recorded: recorded.totals,
            agreement: recorded.agreement(),
            against: None,
            warnings,
        }
    }
}

impl Destination {
    fn of(
        selection: &Selection<'_>,
        replay: Replay<'_>,
        grid: &Grid,
        recorded: &Ledger,
    ) -> Result<Destination> {
        let targets = replay.targets()?;
        let routes = &selection.trace.routes;
        let in_use = selection.routes_in_use();
        let used = || in_use.iter().map(|&route| &targets[route]);
        let stays = routes.iter().zip(&targets).all(|(route, target)| {
            let is_same =
                *target.provider.name() == *route.provider && *target.model == *route.model;
            is_same && !target.other_cache
        });
        let floor = (!grid.without_floor).then(|| selection.floor(replay));
        let sums = |ledger: &Ledger| CellTally::of(selection, ledger);
        let run = |(strategy, ttl): (&Candidate, Option<AskedTtl>)| match (strategy, &floor) {
            (Candidate::Hindsight, Some(Ok(floor))) => Ok(sums(floor)),
            (Candidate::Hindsight, Some(Err(none))) => Ok(CellTally {
                warnings: Warnings::of(&[Warning::new(WarningKind::NoHindsight, none.to_string())]),
                ..CellTally::default()
            }),
            (Candidate::File(file), _) if stays && ttl.is_none() && file.changes_nothing() => {
                Ok(sums(recorded))
            }
            (Candidate::File(file), _) if grid.only_marking && !only_marks(file) => {
                Ok(CellTally::default())
            }
            _ => Replay { ttl, ..replay }
                .run_candidate(strategy)
                .map(|ledger| sums(&ledger)),
        };
        let cells: Vec<CellTally> = grid
            .cells()
            .into_par_iter()
            .map(run)
            .collect::<Result<_>>()?;
        let with_choice = used().find(|target| target.rules.long.is_some());
        Ok(Destination {
            providers: used()
                .map(|target| target.provider.name().to_owned())
                .collect(),
            models: used().map(|target| target.model.clone()).collect(),
            lifetimes: with_choice
                .map(|it| First([Ttl::Short, Ttl::Long].map(|ttl| it.rules.lifetime(ttl)))),
            floor: floor.and_then(|floor| Some(selection.totals(&*floor.ok()?))),
            is_best_effort: used().any(|target| target.rules.best_effort),
            has_other_model: in_use
                .iter()
                .any(|&route| *targets[route].model != *routes[route].model),
            cells: cells.into_iter().enumerate().collect(),
        })
    }

    fn cell(
        &self,
        sums: &CellTally,
        strategy: &Candidate,
        provider: Option<&str>,
        ttl: Option<AskedTtl>,
        baseline: &Baseline,
    ) -> Cell {
        let totals = sums.totals;
        let floor = self.floor.filter(|floor| floor.requests == totals.requests);
        Cell {
            strategy: strategy.name().to_owned(),
            provider: provider
                .or(only(&self.providers))
                .unwrap_or(RECORDED)
                .to_owned(),
            model: only(&self.models).unwrap_or(RECORDED).to_owned(),
            ttl: ttl.map_or(RECORDED.to_owned(), |asked| self.lifetime(asked)),
            recomputed_tokens: totals.tokens.prompt() - totals.tokens.read,
            vs_recorded: (totals.unpriced == baseline.recorded.totals.unpriced).then(|| {
                baseline
                    .saving(&sums.costs)
                    .map(|saved| Money::ZERO - saved)
            }),
            over_hindsight_usd: floor.map(|floor| totals.usd - floor.usd),
            effect: sums.effect.0,
            is_floor: matches!(strategy, Candidate::Hindsight),
            rearranges: sums.rearranges,
            removed_tokens: sums.removed_tokens,
            ceiling: self.is_best_effort,
            other_model: self.has_other_model,
            totals,
        }
    }

    fn lifetime(&self, AskedTtl { ttl, length }: AskedTtl) -> String {
        let is_long = ttl == Ttl::Long;
        match self
            .lifetimes
            .map(|First(both)| both[usize::from(is_long)])
            .or(length)
        {
            Some(length) => length.to_string(),
            None if is_long => "long".to_owned(),
            None => "short".to_owned(),
        }
    }
}

impl CellTally {
    fn of(selection: &Selection<'_>, ledger: &Ledger) -> CellTally {
        CellTally {
            totals: selection.totals(ledger),
            costs: selection.spread(|id| ledger.rows[id].cost),
            effect: Greatest(ledger.effects.effect),
            rearranges: ledger.effects.rearranged,
            removed_tokens: selection.removed(ledger),
            warnings: Warnings::of(&ledger.warnings),
        }
    }
}

fn only_marks(file: &StrategyFile) -> bool {
    file.assembly.place.is_empty() && file.assembly.rewrite.is_empty()
}

fn only(names: &BTreeSet<String>) -> Option<&str> {
    names
        .first()
        .filter(|_| names.len() == 1)
        .map(String::as_str)
}
