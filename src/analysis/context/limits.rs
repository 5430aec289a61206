//! The cost at each compaction limit, and the limit to recommend.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::outcome::{ClientTraffic, Pricer};
use super::{Outcome, Reduction};
use crate::analysis::interval::Estimate;
use crate::analysis::what_if::WhatIf;
use crate::error::Result;
use crate::strategy::Effect;
use crate::units::{Money, Tokens};

const LIMITS: [u64; 9] = [
    30_000, 50_000, 100_000, 150_000, 200_000, 300_000, 400_000, 600_000, 800_000,
];
/// Lower limits are priced but never recommended: a single task can need that much context.
const LOWEST_ADVISED: Tokens = Tokens(100_000);
/// The recommended limit is the highest that keeps this share of the greatest saving.
const SHARE_OF_BEST: f64 = 0.5;
/// The search for the break-even halves its range so often, with a replay each time.
const HALVINGS: usize = 4;
/// The catch of any compaction.
pub const LOSES_HISTORY: &str = "The model sees a summary in place of older history, and the effect on its work is not measured.";

#[derive(Clone, Debug, Serialize)]
pub struct Threshold {
    /// A larger prompt is compacted.
    pub over: Tokens,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// How to set it. It is null where the client has no such setting, and for all clients together.
    pub setting: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recommendation {
    pub over: Tokens,
    pub saving: Estimate,
    pub effect: Effect,
    pub compactions: usize,
    /// The line to copy, and where it goes.
    pub setting: String,
    pub place: &'static str,
    /// What else to know about the setting.
    pub caveat: Option<String>,
    /// The saving is gone if the agent reads about so many tokens again after each compaction,
    pub break_even_reread_tokens: Tokens,
    /// or if each compaction costs it so many more requests.
    pub break_even_requests: usize,
}

impl Recommendation {
    /// What the user gives up, in whole sentences.
    pub fn catch(&self) -> String {
        format!(
            "{LOSES_HISTORY} The saving is gone if each compaction makes the agent read about {} \
             tokens again, or take {} more requests.",
            self.break_even_reread_tokens.in_thousands(),
            self.break_even_requests
        )
    }
}

pub(super) struct ClientLimits {
    pub thresholds: Vec<Threshold>,
    pub recommendation: Option<Recommendation>,
    /// Whether the limit that pays would change nothing today, since the client compacts sooner by now.
    pub is_limited: bool,
}

impl ClientLimits {
    pub fn lacks_advice(&self) -> bool {
        self.recommendation.is_none() && !self.is_limited
    }
}

fn compact(over: Tokens) -> Reduction {
    Reduction::Compact { over, idle: None }
}

/// The thresholds of all clients together, and the limits of each of the pricer's clients.
pub(super) fn price(pricer: &Pricer<'_>) -> Result<(Vec<Threshold>, Vec<ClientLimits>)> {
    let windows: Vec<_> = pricer.clients.iter().map(shared_window).collect();
    let at_limit = |(over, rules): (Tokens, String)| {
        let ledger = pricer.replay(&rules)?;
        let own = pricer
            .clients
            .iter()
            .zip(&windows)
            .map(|(traffic, window)| {
                let rule = traffic.model.rule(compact(over))?;
                let setting = traffic.model.client.compaction.limit.as_ref();
                Some(Threshold {
                    over,
                    outcome: pricer.outcome(&ledger, &traffic.selection, &rule),
                    setting: setting.and_then(|it| it.for_limit(over, *window)),
                })
            });
        let all = Threshold {
            over,
            outcome: pricer.outcome(&ledger, pricer.selection, &rules),
            setting: None,
        };
        Ok((all, own.collect()))
    };
    let priced: Vec<(Threshold, Vec<Option<Threshold>>)> = LIMITS
        .par_iter()
        .map(|&over| (Tokens(over), pricer.model.rules(compact(Tokens(over)))))
        .filter(|(_, rules)| !rules.is_empty())
        .map(at_limit)
        .collect::<Result<_>>()?;

    let mut clients = Vec::new();
    for (index, (traffic, window)) in pricer.clients.iter().zip(windows).enumerate() {
        let own = priced.iter().filter_map(|(_, own)| own[index].clone());
        let thresholds: Vec<Threshold> = own.collect();
        let best = |allows| moderate(&thresholds, traffic.recorded_usd, allows);
        let settable = best(|it| it.setting.is_some());
        let peak = traffic.model.limit_in_use.map(|it| it.peak);
        let is_limited = settable
            .or(best(|_| true))
            .is_some_and(|chosen| peak.is_some_and(|peak| peak <= chosen.over));
        let recommendation = settable
            .filter(|_| !is_limited && !traffic.is_mostly_unpriced)
            .and_then(|chosen| recommend(chosen, traffic, window));
        clients.push(ClientLimits {
            thresholds,
            recommendation,
            is_limited,
        });
    }
    find_break_evens(pricer, &mut clients)?;
    Ok((priced.into_iter().map(|(all, _)| all).collect(), clients))
}

/// The context window of a client's conversations, if their models all have the same and it is known.
/// A setting that counts back from one window would leave a model with a smaller one no room at all.
fn shared_window(traffic: &ClientTraffic<'_>) -> Option<Tokens> {
    let own = &traffic.selection;
    let routes = own.trace.routes.iter();
    let windows: Vec<_> = routes
        .map(|route| own.catalog.prices.get(&route.model)?.window)
        .collect();
    let used: BTreeSet<Option<Tokens>> = own
        .requests()
        .filter(|(_, request)| request.parent.is_some())
        // A prompt past the listed window shows that the client works with another.
        .map(|(_, request)| windows[request.route].filter(|&window| request.size <= window))
        .collect();
    *used.first().filter(|_| used.len() == 1)?
}

/// The cheapest limit is nearly always the lowest, and loses the most. So this takes the highest that
/// still brings half of the greatest saving, or else the best above the cheapest. The cheapest is left
/// only where no higher one pays.
///
/// For example, limits of 100,000, 200,000 and 300,000 tokens save $100, $60 and $30. It takes 200,000.
pub(super) fn moderate(
    thresholds: &[Threshold],
    recorded: Money,
    allows: fn(&Threshold) -> bool,
) -> Option<&Threshold> {
    let saving = |threshold: &Threshold| threshold.outcome.saving.usd;
    let advisable = thresholds.iter().filter(|it| it.over >= LOWEST_ADVISED);
    let cheapest = advisable.clone().max_by_key(|it| saving(it))?;
    let is_worthwhile = |it: &&Threshold| allows(it) && it.outcome.is_worthwhile(recorded);
    let higher = advisable
        .filter(|it| it.over > cheapest.over)
        .filter(is_worthwhile);
    higher
        .clone()
        .rfind(|it| saving(it) >= saving(cheapest).times(SHARE_OF_BEST))
        .or_else(|| higher.max_by_key(|it| saving(it)))
        .or(Some(cheapest).filter(is_worthwhile))
}

fn recommend(
    chosen: &Threshold,
    traffic: &ClientTraffic<'_>,
    window: Option<Tokens>,
) -> Option<Recommendation> {
    let setting = traffic.model.client.compaction.limit.as_ref()?;
    let caveat = match window {
        Some(size) if setting.needs_window() => Some(format!(
            "The value counts back from the window of the models in these logs, taken as {} tokens. It does not suit a model with another window.",
            size.0
        )),
        _ => setting.caveat.clone(),
    };
    let outcome = &chosen.outcome;
    let own = &traffic.selection;
    let per_request = outcome.usd.usd() / own.count(own.indices.iter().copied()) as f64;
    let per_compaction = outcome.saving.usd.usd() / outcome.compactions.max(1) as f64;
    Some(Recommendation {
        over: chosen.over,
        saving: outcome.saving,
        effect: outcome.effect,
        compactions: outcome.compactions,
        setting: chosen.setting.clone()?,
        place: &setting.place,
        caveat,
        break_even_reread_tokens: traffic.model.reread,
        break_even_requests: (per_compaction / per_request).ceil() as usize,
    })
}

/// The amounts of re-reading between which a saving turns into a loss, each with its saving.
struct Bracket {
    saves: (Tokens, Money),
    loses: (Tokens, Money),
}

impl Bracket {
    fn middle(&self) -> Tokens {
        (self.saves.0 + self.loses.0).times(0.5)
    }

    /// Where a straight line between its ends crosses zero.
    fn zero(&self) -> Tokens {
        let share = self.saves.1.share_of(self.saves.1 - self.loses.1);
        self.saves.0 + (self.loses.0 - self.saves.0).times(share.unwrap_or(0.0))
    }
}

/// Re-reading also fills the prompt sooner, and so brings more compactions. Only replays show that, so
/// the amount is bisected, from what is assumed up to all that a compaction frees.
fn find_break_evens(pricer: &Pricer<'_>, clients: &mut [ClientLimits]) -> Result<()> {
    let mut searches = Vec::new();
    for (traffic, limits) in pricer.clients.iter().zip(clients) {
        if let Some(advice) = &mut limits.recommendation {
            let bracket = Bracket {
                saves: (traffic.model.reread, advice.saving.usd),
                loses: (advice.over - traffic.model.after, Money::ZERO),
            };
            searches.push((traffic, advice, bracket));
        }
    }
    if searches.is_empty() {
        return Ok(());
    }
    for _ in 0..HALVINGS {
        let rules = searches.iter().map(|(traffic, advice, bracket)| {
            let reduction = compact(advice.over);
            traffic.model.rule_with(reduction, bracket.middle())
        });
        let what_if = WhatIf::of(&pricer.replay(&rules.collect::<String>())?);
        for (traffic, _, bracket) in &mut searches {
            let saving = what_if.saving_usd(&traffic.selection, pricer.baseline);
            if saving > Money::ZERO {
                bracket.saves = (bracket.middle(), saving);
            } else {
                bracket.loses = (bracket.middle(), saving);
            }
        }
    }
    for (_, advice, bracket) in searches {
        advice.break_even_reread_tokens = bracket.zero();
    }
    Ok(())
}
