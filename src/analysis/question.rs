//! What each command has to tally in a shard.

use std::fmt;

use super::compare::{CompareTally, Grid};
use super::cost::CostTally;
use super::explain::{ExplainTally, Explanation, Extras};
use super::extent::Extent;
use super::overview::{self, OverviewTally};
use super::ttl::TtlTally;
use super::unpriced::{self, SharesTally};
use super::{By, Selection};
use crate::error::Result;
use crate::merge::tally;
use crate::replay::Replay;
use crate::warning::Warnings;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Cost(&'a [By]),
    Ttl(&'a [By]),
    Compare(&'a Grid),
    Explain(Extras),
    Report,
    /// The advice that a report gives on models without a price.
    Advice,
    /// Only what it takes to scale up from a sample.
    Extent,
}

tally! {
    /// A tally for each analysis. Those that are not wanted stay empty.
    pub struct Parts {
        pub cost: CostTally,
        pub ttl: TtlTally,
        pub compare: CompareTally,
        pub explain: ExplainTally,
        pub overview: OverviewTally,
        pub extent: Extent,
    }
}

tally! {
    pub struct Sums {
        /// How many requests count.
        pub requests: usize,
        pub parts: Parts,
        pub shares: SharesTally,
        /// Of the requests without a price, at assumed prices.
        pub assumed: Parts,
        /// Those of the shards' traces.
        pub warnings: Warnings,
        /// Whether a shard met a cache of bounded size, and so tallied nothing. What that evicts
        /// depends on all traffic, however long ago.
        pub needs_whole: bool,
    }
}

impl Wanted<'_> {
    /// The same selection, with the replays that several of its analyses would each run.
    pub fn prepare<'s>(
        self,
        selection: &Selection<'s>,
        replay: Replay<'_>,
    ) -> Result<Selection<'s>> {
        if matches!(self, Wanted::Cost(_)) || !replay.stays() {
            return Ok(selection.clone());
        }
        selection.with_baselines(matches!(self, Wanted::Report | Wanted::Advice))
    }

    /// What is wanted of the requests without a price.
    fn at_assumed_prices(self) -> Option<Self> {
        match self {
            Wanted::Cost(_) => None,
            // An assumed price cannot be set against that of another model or host.
            Wanted::Compare(grid) if !grid.providers.is_empty() || !grid.models.is_empty() => None,
            Wanted::Explain(_) => Some(Wanted::Explain(Extras::default())),
            Wanted::Report => Some(Wanted::Advice),
            _ => Some(self),
        }
    }

    fn meets_bounded_cache(self, replay: Replay<'_>) -> Result<bool> {
        let mut replays = vec![replay];
        match self {
            Wanted::Cost(_) => return Ok(false),
            Wanted::Compare(grid) => replays.extend(grid.replays(replay)),
            _ => {}
        }
        let targets = replays
            .iter()
            .map(Replay::targets)
            .collect::<Result<Vec<_>>>()?;
        Ok(targets
            .iter()
            .flatten()
            .any(|target| target.rules.capacity.is_some()))
    }
}

impl Sums {
    /// `replay` says which provider and model the requests go to.
    pub fn of_shard(
        selection: &Selection<'_>,
        replay: Replay<'_>,
        wanted: Wanted<'_>,
    ) -> Result<Sums> {
        let needs_whole = wanted.meets_bounded_cache(replay)?;
        let sums = if selection.indices.is_empty() || needs_whole {
            Sums::default()
        } else {
            Sums::of(&wanted.prepare(selection, replay)?, replay, wanted)?
        };
        Ok(Sums {
            warnings: Warnings::of(&selection.trace.warnings),
            needs_whole,
            ..sums
        })
    }

    /// The selection has been [prepared](Wanted::prepare).
    pub fn of(selection: &Selection<'_>, replay: Replay<'_>, wanted: Wanted<'_>) -> Result<Sums> {
        let mut sums = Sums {
            requests: selection.indices.len(),
            parts: Parts::of(selection, replay, wanted)?,
            ..Sums::default()
        };
        if let Some(wanted) = wanted.at_assumed_prices() {
            sums.shares = SharesTally::of(selection, replay)?;
            let assumed = unpriced::at_assumed_prices(selection, replay, |unpriced, replay| {
                let unpriced = &wanted.prepare(unpriced, replay)?;
                sums.shares.add_assumed(unpriced, replay)?;
                Parts::of(unpriced, replay, wanted)
            })?;
            sums.assumed = assumed.unwrap_or_default();
        }
        Ok(sums)
    }
}

/// Two questions that display alike have the same sums.
impl fmt::Display for Wanted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wanted::Cost(by) => write!(f, "cost by {by:?}"),
            Wanted::Ttl(by) => write!(f, "ttl by {by:?}"),
            Wanted::Compare(Grid {
                strategies,
                providers,
                models,
                ttls,
                ..
            }) => {
                let strategies = Vec::from_iter(strategies.iter().map(|it| it.name()));
                write!(
                    f,
                    "compare of {strategies:?} {providers:?} {models:?} {ttls:?}"
                )
            }
            Wanted::Explain(_) => f.write_str("explain"),
            Wanted::Report | Wanted::Advice => f.write_str("report"),
            Wanted::Extent => f.write_str("context or optimize"),
        }
    }
}

impl Parts {
    pub fn explanation(self) -> Explanation {
        self.explain.conclude(&self.ttl.conclude().clients)
    }
    fn of(selection: &Selection<'_>, replay: Replay<'_>, wanted: Wanted<'_>) -> Result<Parts> {
        let mut parts = Parts::default();
        match wanted {
            Wanted::Cost(by) => parts.cost = CostTally::of(selection, by),
            Wanted::Ttl(by) => parts.ttl = TtlTally::of(selection, replay, by)?,
            Wanted::Compare(grid) => parts.compare = CompareTally::of(selection, grid)?,
            Wanted::Explain(extras) => {
                parts.explain = ExplainTally::of(selection, extras, |_| {})?;
                parts.ttl = parts.explain.ttl_for_expiries(selection)?;
            }
            Wanted::Report => {
                let (ttl, rest) = rayon::join(
                    || TtlTally::for_report(selection, replay, &[By::Agent]),
                    || overview::tally(selection),
                );
                parts.ttl = ttl?;
                (parts.overview, parts.explain) = rest?;
            }
            Wanted::Advice => {
                parts.ttl = TtlTally::for_report(selection, replay, &[])?;
                parts.explain = ExplainTally::of(selection, Extras::default(), |_| {})?;
            }
            Wanted::Extent => {}
        }
        if selection.trace.is_shard()
            && matches!(wanted, Wanted::Report | Wanted::Advice | Wanted::Extent)
        {
            parts.extent = Extent::of(selection, replay)?;
        }
        Ok(parts)
    }
}
