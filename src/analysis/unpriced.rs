//! Advice for models without a price. Their dollars are unknown, but what a read or a write costs
//! as a multiple of plain input seldom changes within a family, and shares need only those multiples.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Selection;
use super::compare::Comparison;
use super::context::ContextReport;
use super::explain::{Cause, Explanation};
use super::optimize::Optimum;
use super::ttl::TtlReport;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::merge::tally;
use crate::replay::{Replay, Totals};
use crate::strategy::Effect;
use crate::trace::Name;
use crate::units::{Money, Tokens};

/// What an analysis found for the requests without a price, as shares of their unknown cost.
#[derive(Debug, Serialize)]
pub struct Shares {
    pub models: Vec<AssumedModel>,
    pub requests: usize,
    /// Whether no request at all has a price.
    pub whole: bool,
    pub hit_rate: Option<f64>,
    pub causes: Vec<CauseShare>,
    pub changes: Vec<ChangeShare>,
    /// Whether most tokens have none, so that these shares matter more than the dollars.
    #[serde(skip)]
    pub is_most: bool,
    /// The clients of which that is so. The others are advised by their dollars.
    #[serde(skip)]
    advised: BTreeSet<Name>,
    /// The cost as recorded at the assumed prices, which every share is a share of.
    #[serde(skip)]
    recorded: Money,
}

#[derive(Debug, Serialize)]
pub struct AssumedModel {
    pub model: String,
    /// Whose multiples it was given.
    pub assumed: Name,
}

#[derive(Debug, Serialize)]
pub struct CauseShare {
    pub cause: Cause,
    pub lost_share: f64,
    /// `None` where there is no fix to replay.
    pub saving_share: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct ChangeShare {
    pub name: String,
    /// It is negative where the change costs more.
    pub saving_share: f64,
    pub effect: Effect,
    /// What to set or do, for a change that is recommended.
    pub setting: Option<String>,
}

/// Gives `analyse` the requests that have no price where `replay` sends them, at the assumed prices.
/// `None` where every request has a price.
pub fn at_assumed_prices<T>(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    analyse: impl FnOnce(&Selection<'_>, Replay<'_>) -> Result<T>,
) -> Result<Option<T>> {
    let targets = replay.targets()?;
    let lacks_price: Vec<bool> = targets.iter().map(|it| it.price.is_none()).collect();
    let unpriced = selection.only(|request| lacks_price[request.route]);
    if unpriced.indices.is_empty() {
        return Ok(None);
    }
    let mut catalog = selection.catalog.clone();
    let models: BTreeSet<&str> = unpriced
        .routes_in_use()
        .into_iter()
        .map(|route| &*targets[route].model)
        .collect();
    for model in models {
        catalog.prices.assume(model);
    }
    let assumed = unpriced.repriced(&catalog, &lacks_price);
    let replay = Replay {
        provider: replay.provider,
        model: replay.model,
        ..assumed.replay()
    };
    analyse(&assumed, replay).map(Some)
}

tally! {
    pub struct SharesTally {
        requests: usize,
        /// By client, the prompt tokens that have a price and those that have none.
        tokens: BTreeMap<Name, [Tokens; 2]>,
        /// The rest is of the requests without a price.
        models: BTreeSet<String>,
        recorded: Totals,
    }
}

impl SharesTally {
    pub fn of(selection: &Selection<'_>, replay: Replay<'_>) -> Result<SharesTally> {
        let targets = replay.targets()?;
        let tokens = |(client, own): (&Name, Selection<'_>)| {
            let mut tokens = [Tokens::ZERO; 2];
            for (_, request) in own.requests() {
                tokens[usize::from(targets[request.route].price.is_none())] += request.size;
            }
            (client.clone(), tokens)
        };
        let used = selection
            .routes_in_use()
            .into_iter()
            .map(|route| &targets[route]);
        Ok(SharesTally {
            requests: selection.indices.len(),
            tokens: selection.by_client().into_iter().map(tokens).collect(),
            models: used
                .filter(|it| it.price.is_none())
                .map(|it| it.model.clone())
                .collect(),
            recorded: Totals::default(),
        })
    }

    /// Adds the requests without a price, as [`at_assumed_prices`] gives them.
    pub fn add_assumed(&mut self, unpriced: &Selection<'_>, replay: Replay<'_>) -> Result<()> {
        self.recorded = unpriced.totals(&unpriced.as_recorded(replay)?.ledger);
        Ok(())
    }

    /// Shares without any finding yet. `None` where every request has a price.
    pub fn conclude(&self, catalog: &Catalog) -> Option<Shares> {
        if self.models.is_empty() {
            return None;
        }
        let mut prices = catalog.prices.clone();
        let models = self.models.iter().map(|model| AssumedModel {
            assumed: prices.assume(model),
            model: model.clone(),
        });
        let sum = |side: usize| self.tokens.values().map(|it| it[side]).sum::<Tokens>();
        let advised = self
            .tokens
            .iter()
            .filter(|(_, [priced, unpriced])| unpriced > priced);
        Some(Shares {
            is_most: sum(1) > sum(0),
            advised: advised.map(|(client, _)| client.clone()).collect(),
            models: models.collect(),
            requests: self.recorded.requests,
            whole: self.recorded.requests == self.requests,
            hit_rate: self.recorded.hit_rate(),
            causes: Vec::new(),
            changes: Vec::new(),
            recorded: self.recorded.usd,
        })
    }
}

impl Shares {
    /// Whether they hold advice that the dollars cannot give.
    pub fn advise(&self) -> bool {
        self.is_most || self.changes.iter().any(|it| it.setting.is_some())
    }

    fn of(&self, amount: Money) -> f64 {
        amount.share_of(self.recorded).unwrap_or(0.0)
    }

    /// Adds each TTL option that a client can set, where it has a choice.
    pub fn add_ttl(&mut self, report: &TtlReport) {
        for client in report.weighed().filter(|it| it.advice.setting.is_some()) {
            let advice = &client.advice;
            for option in advice.options.iter().filter(|option| option.settable) {
                let is_best = Some(&option.name) == advice.recommended.as_ref();
                let is_advised = is_best
                    && !advice.too_close
                    && !client.is_set
                    && client.client.iter().any(|it| self.advised.contains(it));
                self.changes.push(ChangeShare {
                    name: format!("{}, in {}", option.about, client.title),
                    saving_share: self.of(option.saving_usd),
                    effect: Effect::None,
                    setting: is_advised
                        .then(|| format!("Set {}.", advice.setting.as_deref().unwrap_or_default())),
                });
            }
        }
    }

    /// Adds each client's compaction limits.
    pub fn add_limits(&mut self, report: &ContextReport) {
        for client in &report.clients {
            for limit in &client.thresholds {
                let advice = client
                    .recommendation
                    .iter()
                    .find(|it| it.over == limit.over && self.advised.contains(&client.client));
                self.changes.push(ChangeShare {
                    name: format!("compact at {} tokens, in {}", limit.over, client.title),
                    saving_share: self.of(limit.outcome.saving.usd),
                    effect: limit.outcome.effect,
                    setting: advice.map(|it| {
                        format!("Set this {}: `{}`. {}", it.place, it.setting, it.catch())
                    }),
                });
            }
        }
    }

    pub fn add_causes(&mut self, explanation: &Explanation) {
        for group in &explanation.causes {
            self.causes.push(CauseShare {
                cause: group.cause,
                lost_share: self.of(group.usd),
                saving_share: group.saving_usd.map(|saving| self.of(saving)),
            });
        }
    }

    pub fn add_comparison(&mut self, comparison: &Comparison) {
        for row in &comparison.rows {
            let Some(change) = &row.vs_recorded else {
                continue;
            };
            let name = match &*row.ttl {
                "recorded" => row.strategy.clone(),
                ttl => format!("{}, {ttl}", row.strategy),
            };
            self.changes.push(ChangeShare {
                name,
                saving_share: self.of(Money::ZERO - change.usd),
                effect: row.effect,
                setting: None,
            });
        }
    }

    pub fn add_optimum(&mut self, optimum: &Optimum) {
        self.changes.push(ChangeShare {
            name: "the best strategy found".to_owned(),
            saving_share: self.of(optimum.saving.usd),
            effect: optimum.effect,
            setting: Some(optimum.changes.join(" ")).filter(|steps| !steps.is_empty()),
        });
    }
}
