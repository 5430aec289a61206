//! The changes that are worth most, and how much they can save.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::Serialize;

use crate::analysis::context::{ClientContext, LOSES_HISTORY};
use crate::analysis::explain::{Cause, Group};
use crate::analysis::interval::Interval;
use crate::analysis::optimize::Optimum;
use crate::analysis::snippet::Snippet;
use crate::analysis::ttl::{ClientAdvice, Policy, TtlOption};
use crate::strategy::Effect;
use crate::trace::Name;
use crate::units::{Duration, Money, Tokens};

/// So many are listed, and beyond them only each client's best and those that a [`Saving`] needs.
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
    /// The same as lines to copy, where it is a setting.
    pub code: Option<Snippet>,
    pub usd: Money,
    pub effect: Effect,
    /// Always false, since only a change that was priced is listed. Readers of the JSON expect it.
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
        #[serde(skip)]
        pings: bool,
        /// A mere setting that is too close to call against those pings.
        #[serde(skip)]
        plain_rival: Option<String>,
    },
    Fix {
        cause: Cause,
        misses: usize,
        #[serde(skip)]
        sends_updates: bool,
        layer: Option<Name>,
    },
    /// A limit past which the client replaces older history by a summary, or is asked to.
    Compaction {
        client: Name,
        #[serde(skip)]
        title: &'static str,
        over: Tokens,
        /// Where it is done only after a longer pause than this.
        idle: Option<Duration>,
        /// Whether no setting does it, so that the user must.
        by_hand: bool,
        compactions: usize,
        /// One session alone gives none.
        interval: Option<Interval>,
        catch: String,
        /// What else to know about the setting.
        caveat: Option<String>,
    },
    /// The report's `optimum`, or a milder strategy of its frontier.
    Strategy {
        /// Whether it is the one that `optimize` writes to a file.
        #[serde(skip)]
        is_winner: bool,
        rearranges: bool,
        steps: Vec<String>,
    },
}

/// The most that is known to be saved with no stronger effect than `effect`.
///
/// Two changes to the same requests can save the same dollars, so their savings are never added.
/// Only settings of one kind in different clients are, since each is priced on its own client's
/// requests. With a limit that saves $100 in one client, another that saves $20 in a second, and
/// a fix that saves $7, the saving is $120.
#[derive(Debug, Serialize)]
pub struct Saving {
    pub effect: Effect,
    pub usd: Money,
    /// The places in the report's `changes` of those that it takes, from 0.
    pub changes: Vec<usize>,
}

impl Change {
    fn client(&self) -> Option<&Name> {
        match &self.remedy {
            Remedy::Ttl { client, .. } => client.as_ref(),
            Remedy::Compaction { client, .. } => Some(client),
            Remedy::Fix { .. } | Remedy::Strategy { .. } => None,
        }
    }

    fn adds_to(&self, other: &Change) -> bool {
        matches!(
            (&self.remedy, &other.remedy),
            (Remedy::Ttl { .. }, Remedy::Ttl { .. })
                | (Remedy::Compaction { .. }, Remedy::Compaction { .. })
        )
    }

    pub(super) fn of_ttl(client: &ClientAdvice) -> Option<Change> {
        // What an earlier TTL cost is past saving.
        if client.is_set || client.is_mostly_unpriced {
            return None;
        }
        let advice = &client.advice;
        let best = advice.best()?;
        let interval = advice.saving.interval;
        let is_plain = |option: &TtlOption| !matches!(option.policy, Some(Policy::Warm(..)));
        let mut options = advice.options.iter();
        let plain_rival = options
            .find(|it| Some(&it.name) == advice.runner_up.as_ref())
            .filter(|rival| advice.too_close && is_plain(rival) && !is_plain(best));
        Some(Change {
            remedy: Remedy::Ttl {
                client: client.client.clone(),
                title: client.title,
                option: best.name.clone(),
                about: best.about.clone(),
                sure: interval.is_some_and(|interval| interval.low >= Money::ZERO),
                pings: !is_plain(best),
                plain_rival: plain_rival.map(|it| it.about.clone()),
            },
            setting: advice.setting.clone()?,
            code: best.code.clone(),
            usd: advice.saving.usd,
            effect: advice.effect,
            ceiling: false,
        })
    }

    pub(super) fn of_cause(group: &Group) -> Option<Change> {
        // The TTL advice has weighed the expiries.
        if !group.is_possible || group.cause == Cause::Expired {
            return None;
        }
        Some(Change {
            remedy: Remedy::Fix {
                cause: group.cause,
                misses: group.count,
                sends_updates: group.sends_updates,
                layer: group.layers.first().map(|loss| loss.layer.clone()),
            },
            setting: group.fix.clone(),
            code: None,
            effect: group.effect,
            usd: group.saving_usd?,
            ceiling: false,
        })
    }

    pub(super) fn of_limit(client: &ClientContext) -> Option<Change> {
        let advice = client.recommendation.as_ref()?;
        // An application has no settings file, and its "setting" is a sentence.
        let code = client.compaction.client.is_agent().then(|| Snippet {
            place: advice.place.to_owned(),
            lines: vec![advice.setting.clone()],
        });
        Some(Change {
            remedy: Remedy::Compaction {
                client: client.client.clone(),
                title: client.title,
                over: advice.over,
                idle: None,
                by_hand: false,
                compactions: advice.compactions,
                interval: advice.saving.interval,
                catch: advice.catch(),
                caveat: advice.caveat.clone(),
            },
            setting: format!("{} {}", advice.setting, advice.place),
            code,
            usd: advice.saving.usd,
            effect: advice.effect,
            ceiling: false,
        })
    }

    pub(super) fn of_habit(client: &ClientContext) -> Option<Change> {
        let advice = client.by_hand.as_ref()?;
        Some(Change {
            remedy: Remedy::Compaction {
                client: client.client.clone(),
                title: client.title,
                over: advice.over,
                idle: advice.idle,
                by_hand: true,
                compactions: advice.compactions,
                interval: advice.saving.interval,
                catch: LOSES_HISTORY.to_owned(),
                caveat: None,
            },
            setting: advice.instruction.clone(),
            code: None,
            usd: advice.saving.usd,
            effect: advice.effect,
            ceiling: false,
        })
    }

    /// The winner, and the best with the prompts left as they are, where its saving is no luck.
    pub(super) fn of_optimum(optimum: &Optimum) -> Vec<Change> {
        let strategy = |steps: &[String], usd, effect| Change {
            remedy: Remedy::Strategy {
                is_winner: effect == optimum.effect,
                rearranges: optimum.rearranges && effect > Effect::None,
                steps: steps.to_vec(),
            },
            setting: steps.join(" "),
            code: None,
            usd,
            effect,
            ceiling: false,
        };
        let milder = optimum
            .frontier
            .iter()
            .filter(|it| it.effect < optimum.effect)
            .filter(|it| {
                it.saving
                    .interval
                    .is_some_and(|range| range.low > Money::ZERO)
            })
            .map(|it| strategy(&it.changes, it.saving.usd, it.effect));
        let winner = strategy(&optimum.changes, optimum.saving.usd, optimum.effect);
        milder.chain([winner]).collect()
    }
}

/// The changes to list, dearest first, and the savings that they allow, mildest first.
pub(super) fn worth_most(mut changes: Vec<Change>, bill: Money) -> (Vec<Change>, Vec<Saving>) {
    changes.retain(|change| change.usd > bill.times(WORTHWHILE));
    // Of two that save the same, the milder comes first.
    changes.sort_by_key(|change| (Reverse(change.usd), change.effect));
    let is_needless = |change: &Change| {
        let does_as_well = |other: &Change| {
            !matches!(other.remedy, Remedy::Strategy { .. })
                && other.effect <= change.effect
                && change.usd - other.usd <= bill.times(WORTH_A_STRATEGY)
        };
        matches!(change.remedy, Remedy::Strategy { .. }) && changes.iter().any(does_as_well)
    };
    let needless: Vec<bool> = changes.iter().map(is_needless).collect();
    let useful = changes.into_iter().zip(needless).filter(|(_, is)| !is);
    let changes: Vec<Change> = useful.map(|(change, _)| change).collect();

    let needed: Vec<usize> = savings(&changes)
        .into_iter()
        .flat_map(|saving| saving.changes)
        .collect();
    let mut clients = HashSet::default();
    let listed: Vec<Change> = changes
        .into_iter()
        .enumerate()
        .filter(|(place, change)| {
            let is_clients_best = change.client().is_some_and(|it| clients.insert(it.clone()));
            is_clients_best || *place < SHOWN || needed.contains(place)
        })
        .map(|(_, change)| change)
        .collect();
    let savings = savings(&listed);
    (listed, savings)
}

/// The best saving at each effect, where it beats those of all milder effects.
fn savings(changes: &[Change]) -> Vec<Saving> {
    let mut savings: Vec<Saving> = (0..changes.len())
        .map(|place| {
            let together: Vec<usize> = (0..changes.len())
                .filter(|&other| other == place || changes[place].adds_to(&changes[other]))
                .filter(|&other| changes[other].effect <= changes[place].effect)
                .collect();
            Saving {
                effect: changes[place].effect,
                usd: together.iter().map(|&place| changes[place].usd).sum(),
                changes: together,
            }
        })
        .collect();
    savings.sort_by_key(|saving| (saving.effect, Reverse(saving.usd)));
    savings.dedup_by(|later, best| later.usd <= best.usd);
    savings
}
