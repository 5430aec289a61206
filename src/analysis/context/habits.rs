//! Ways to carry less that are not a limit.

use rayon::prelude::*;
use serde::Serialize;

use super::outcome::Pricer;
use super::{ClientModel, Outcome, Reduction};
use crate::error::Result;
use crate::units::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Habit {
    /// Once the cache has expired, the whole history must be paid for again anyway.
    CompactAfterExpiry,
    FreshStartAfterExpiry,
    PruneAfterExpiry,
    /// At any turn, although that breaks the cache.
    Prune,
}

#[derive(Clone, Debug, Serialize)]
pub struct PricedHabit {
    pub key: Habit,
    /// The pause after which it acts.
    pub idle: Option<Duration>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Habit {
    pub(super) const ALL: [Habit; 4] = [
        Habit::CompactAfterExpiry,
        Habit::FreshStartAfterExpiry,
        Habit::PruneAfterExpiry,
        Habit::Prune,
    ];

    /// Its rule for a client, with the pause that it waits for.
    fn rule(self, model: &ClientModel) -> Option<(String, Option<Duration>)> {
        let over = model.lowest_limit();
        let idle = match self {
            Habit::Prune => None,
            _ => Some(model.lifetime?),
        };
        let reduction = match self {
            Habit::CompactAfterExpiry => Reduction::Compact { over, idle },
            Habit::FreshStartAfterExpiry => Reduction::Clear { over, idle },
            Habit::PruneAfterExpiry | Habit::Prune => Reduction::Prune { over, idle },
        };
        Some((model.rule(reduction)?, idle))
    }
}

/// For each of the pricer's clients, the habits that would have changed anything.
pub(super) fn price(pricer: &Pricer<'_>, habits: &[Habit]) -> Result<Vec<Vec<PricedHabit>>> {
    let for_each_client = |&key: &Habit| {
        let rules: Vec<_> = pricer.clients.iter().map(|it| key.rule(it.model)).collect();
        let all: String = rules.iter().flatten().map(|(rule, _)| &**rule).collect();
        let ledger = pricer.replay(&all)?;
        let priced = pricer.clients.iter().zip(rules).map(|(traffic, rule)| {
            let (rule, idle) = rule?;
            let outcome = pricer.outcome(&ledger, &traffic.selection, &rule);
            (outcome.compactions > 0).then_some(PricedHabit { key, idle, outcome })
        });
        Ok(priced.collect())
    };
    let by_habit: Vec<Vec<_>> = habits
        .par_iter()
        .map(for_each_client)
        .collect::<Result<_>>()?;
    let of_client = |client: usize| by_habit.iter().flat_map(|it| it[client].clone()).collect();
    Ok((0..pricer.clients.len()).map(of_client).collect())
}
