//! The hit rate of a bounded cache, by its size.

use rayon::prelude::*;
use serde::Serialize;

use super::Selection;
use crate::error::Result;
use crate::provider::split_capacity;
use crate::replay::{Replay, Totals};
use crate::strategy::Candidate;
use crate::units::Tokens;
use crate::warning::Warning;

const BOUNDED: &str = "self-hosted";
/// More than any trace holds.
const UNBOUNDED: Tokens = Tokens(10u64.pow(17));

#[derive(Debug, Serialize)]
pub struct Curve {
    /// Smallest capacity first.
    pub curve: Vec<Point>,
    /// The same cache, never full.
    pub unbounded: Totals,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub capacity: Tokens,
    #[serde(flatten)]
    pub totals: Totals,
}

/// Runs `replay` at each capacity: on its provider, or else on a self-hosted one.
pub fn curve(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    candidate: &Candidate,
    capacities: &[Tokens],
) -> Result<Curve> {
    let (provider, _) = split_capacity(replay.provider.unwrap_or(BOUNDED));
    let run = |capacity: Tokens| {
        replay
            .provider(&format!("{provider}:{}", capacity.0))
            .run_candidate(candidate)
    };
    let mut capacities = capacities.to_vec();
    capacities.sort_unstable();
    capacities.dedup();
    let point = |capacity| {
        Ok(Point {
            capacity,
            totals: selection.totals(&run(capacity)?),
        })
    };
    let unbounded = run(UNBOUNDED)?;
    Ok(Curve {
        curve: capacities
            .into_par_iter()
            .map(point)
            .collect::<Result<_>>()?,
        unbounded: selection.totals(&unbounded),
        warnings: unbounded.warnings,
    })
}
