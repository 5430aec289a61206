//! The changes that are worth most, from the TTL advice, the causes of misses and the best strategy.

use std::cmp::Reverse;

use serde::Serialize;

use super::Waste;
use crate::analysis::explain::{Cause, Group};
use crate::analysis::optimize::Optimum;
use crate::analysis::ttl::{ClientAdvice, TtlReport};
use crate::strategy::Effect;
use crate::trace::Name;
use crate::units::Money;

const SHOWN: usize = 3;
/// A saving under this share of the bill is within a simulation's error.
const WORTHWHILE: f64 = 0.002;
/// A whole strategy is more work than one change, so it must save this share more.
const WORTH_A_STRATEGY: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub remedy: Remedy,
    /// What to set or do.
    pub setting: String,
    pub usd: Money,
    pub effect: Effect,
    /// True where no fix could be priced, and `usd` is all that the misses cost.
    pub ceiling: bool,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Remedy {
    /// `sure` is false where the saving's interval reaches below zero, or there is none.
    Ttl {
        client: Option<Name>,
        #[serde(skip)]
        title: &'static str,
        option: String,
        about: String,
        sure: bool,
    },
    Fix {
        cause: Cause,
        misses: usize,
        layer: Option<Name>,
    },
    /// The report's `optimum`.
    Strategy { rearranges: bool },
}

pub(super) fn worth_most(
    ttl: &TtlReport,
    waste: &Waste,
    optimum: Option<&Optimum>,
    bill: Money,
) -> Vec<Change> {
    let ttls = ttl.weighed().filter_map(of_ttl);
    let mut changes: Vec<Change> = ttls
        .chain(waste.causes.iter().filter_map(of_cause))
        .collect();
    changes.retain(|change| change.usd > bill.times(WORTHWHILE));
    let single = changes
        .iter()
        .map(|change| change.usd)
        .max()
        .unwrap_or_default();
    let is_better = |optimum: &&Optimum| optimum.saving.usd - single > bill.times(WORTH_A_STRATEGY);
    changes.extend(optimum.filter(is_better).map(of_optimum));
    changes.sort_by_key(|change| Reverse(change.usd));
    changes.truncate(SHOWN);
    changes
}

fn of_ttl(
    ClientAdvice {
        advice,
        client,
        title,
        ..
    }: &ClientAdvice,
) -> Option<Change> {
    let best = advice.best()?;
    let sure = advice
        .saving
        .interval
        .is_some_and(|interval| interval.low >= Money::ZERO);
    Some(Change {
        remedy: Remedy::Ttl {
            client: client.clone(),
            title,
            option: best.name.clone(),
            about: best.about.clone(),
            sure,
        },
        setting: advice.setting.clone()?,
        usd: advice.saving.usd,
        effect: advice.effect,
        ceiling: false,
    })
}

fn of_optimum(optimum: &Optimum) -> Change {
    // A step's first sentence says what to do, and any second one what the model would notice.
    let steps = optimum
        .changes
        .iter()
        .filter_map(|step| step.split_inclusive(". ").next());
    Change {
        remedy: Remedy::Strategy {
            rearranges: optimum.rearranges,
        },
        setting: steps.map(str::trim_end).collect::<Vec<_>>().join(" "),
        usd: optimum.saving.usd,
        effect: optimum.effect,
        ceiling: false,
    }
}

fn of_cause(group: &Group) -> Option<Change> {
    // The TTL advice has weighed the expiries, and the other two have no fix.
    let is_open = group.is_possible
        && !matches!(
            group.cause,
            Cause::Expired | Cause::Cold | Cause::Unexplained
        );
    let layer = group.layers.first().map(|loss| loss.layer.clone());
    is_open.then(|| Change {
        remedy: Remedy::Fix {
            cause: group.cause,
            misses: group.count,
            layer,
        },
        setting: group.fix.clone(),
        effect: group.effect,
        usd: group.saving_usd.unwrap_or(group.usd),
        ceiling: group.saving_usd.is_none(),
    })
}
