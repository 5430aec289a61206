//! What each policy costs: a replay in which one client follows it, and all others do as they did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::policy::{Policy, PolicyStrategy};
use super::settings::Settings;
use crate::analysis::groups::GroupKey;
use crate::analysis::spread::Spread;
use crate::analysis::what_if::{AsRecorded, Baseline, WhatIf};
use crate::analysis::{By, Selection};
use crate::error::Result;
use crate::merge::tally;
use crate::price::Rates;
use crate::replay::{Ledger, Replay, Target};
use crate::trace::Agent;
use crate::units::{AskedTtl, Money, Tokens, Ttl};

/// One replay of a client's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Trial {
    adds_markers: bool,
    /// A place in [`Settings::policies`].
    policy: usize,
}

tally! {
    pub(super) struct Priced {
        pub all: Costs,
        pub groups: BTreeMap<GroupKey, Costs>,
        /// Whether [`Pricing::FewerPings`] has left any out.
        pub lacks_pings: bool,
        /// How many requests with a price each trial was made on.
        tried_on: BTreeMap<Trial, usize>,
    }
}

tally! {
    /// What some requests cost under each policy.
    pub(super) struct Costs {
        pub baseline: Baseline,
        pub agents: BTreeSet<Agent>,
        pub floor: Option<Money>,
        policies: BTreeMap<Trial, PolicyCost>,
        /// For two policies that may be set, the cost of the requests on which they do not differ.
        alike: BTreeMap<[Trial; 2], Money>,
    }
}

tally! {
    pub(super) struct PolicyCost {
        pub usd: Spread,
        /// In a transcript, a read that the recorded TTL had let expire is taken on trust, since a
        /// break may hide behind the expiry. This is what such reads would add if they all broke.
        pub on_trust: Money,
    }
}

impl Priced {
    /// The policies that every shard has priced. One shard may have no model for which the longest
    /// pings could pay.
    pub fn on_all_requests(&self, settings: &Settings) -> Vec<(Trial, Policy)> {
        let totals = self.all.baseline.recorded.totals;
        let tried = self.tried_on.iter().filter(|&(trial, &requests)| {
            trial.adds_markers == settings.adds_markers
                && requests == totals.requests - totals.unpriced
        });
        tried
            .map(|(&trial, _)| (trial, settings.policies[trial.policy]))
            .collect()
    }
}

impl Costs {
    /// A group lacks a trial only where none of its requests has a price.
    pub fn of(&self, trial: Trial) -> &PolicyCost {
        static NOTHING: LazyLock<PolicyCost> = LazyLock::new(PolicyCost::default);
        self.policies.get(&trial).unwrap_or(&NOTHING)
    }

    pub fn alike(&self, a: Trial, b: Trial) -> Money {
        let pair = [a.min(b), a.max(b)];
        self.alike.get(&pair).copied().unwrap_or_default()
    }
}

/// Which policies are priced, and for which groups beside the whole.
#[derive(Clone, Copy)]
pub(super) enum Pricing<'a> {
    All(&'a [By]),
    /// All but the pings that cannot be set.
    FewerPings(&'a [By]),
    /// Only those that may be set, and no floor.
    Settable,
}

impl<'a> Pricing<'a> {
    fn by(self) -> Option<&'a [By]> {
        match self {
            Pricing::All(by) | Pricing::FewerPings(by) => Some(by),
            Pricing::Settable => None,
        }
    }

    fn skips(self, policy: Policy, settings: &Settings) -> bool {
        !settings.may_set(policy)
            && match self {
                Pricing::All(_) => false,
                Pricing::FewerPings(_) => matches!(policy, Policy::Warm(..)),
                Pricing::Settable => true,
            }
    }
}

pub(super) struct Pricer<'a> {
    /// It says which provider and model the requests go to.
    pub replay: Replay<'a>,
    pub targets: &'a [Target<'a>],
    pub baseline: &'a AsRecorded,
    pub pricing: Pricing<'a>,
    /// Hindsight, once a client has needed it.
    pub floor: Option<Arc<Ledger>>,
}

/// What one replay gave for each of some selections.
#[derive(Clone)]
struct Replayed {
    costs: Vec<PolicyCost>,
    /// Kept only for a policy that may be set.
    what_if: Option<Arc<WhatIf>>,
}

impl Pricer<'_> {
    /// `own` are the requests of `client` that `settings` govern.
    pub fn price(
        &mut self,
        client: &str,
        settings: &Settings,
        own: &Selection<'_>,
    ) -> Result<Priced> {
        let by = self.pricing.by();
        if by.is_some() && self.floor.is_none() {
            self.floor = Some(own.floor(self.replay)?);
        }
        let (keys, mut parts): (Vec<_>, Vec<_>) =
            by.into_iter().flat_map(|by| own.groups(by)).unzip();
        // An only group has the figures of the whole.
        if parts.len() != 1 {
            parts.push(own.clone());
        }
        let replayed = self.replay_all(client, settings, own, &parts)?;
        let costs = parts
            .par_iter()
            .enumerate()
            .map(|(place, part)| self.costs(part, place, &replayed));
        let costs: Vec<Costs> = costs.collect();
        let all = costs[costs.len() - 1].clone();
        let totals = all.baseline.recorded.totals;
        let is_skipped = |&policy: &Policy| self.pricing.skips(policy, settings);
        Ok(Priced {
            lacks_pings: by.is_some() && settings.policies.iter().any(is_skipped),
            tried_on: replayed
                .keys()
                .map(|&trial| (trial, totals.requests - totals.unpriced))
                .collect(),
            groups: keys.into_iter().zip(costs).collect(),
            all,
        })
    }

    fn replay_all(
        &self,
        client: &str,
        settings: &Settings,
        own: &Selection<'_>,
        parts: &[Selection<'_>],
    ) -> Result<BTreeMap<Trial, Replayed>> {
        let agents = own.agents();
        // With one kind of agent, a TTL for each kind is the same as one TTL for all.
        let stand_in = |trial: Trial| {
            let policy = match (settings.policies[trial.policy], &agents[..]) {
                (mixed @ Policy::LongFor(_), &[only]) => Policy::All(mixed.ttl(only, false)),
                (policy, _) => policy,
            };
            let place = settings.policies.iter().position(|&it| it == policy);
            Trial {
                policy: place.unwrap_or(trial.policy),
                ..trial
            }
        };
        let trials = self.trials(settings, own);
        let distinct: BTreeSet<Trial> = trials.iter().copied().map(stand_in).collect();
        let replay = |trial: Trial| {
            let policy = settings.policies[trial.policy];
            let ledger = self.replay(client, policy, trial.adds_markers)?;
            let replayed = Replayed {
                costs: parts
                    .iter()
                    .map(|part| self.policy_cost(part, &ledger))
                    .collect(),
                what_if: settings
                    .may_set(policy)
                    .then(|| Arc::new(WhatIf::of(&ledger))),
            };
            Ok((trial, replayed))
        };
        let replayed: BTreeMap<Trial, Replayed> = distinct
            .into_par_iter()
            .map(replay)
            .collect::<Result<_>>()?;
        Ok(trials
            .into_iter()
            .map(|trial| (trial, replayed[&stand_in(trial)].clone()))
            .collect())
    }

    fn trials(&self, settings: &Settings, own: &Selection<'_>) -> Vec<Trial> {
        let mut last_requests = vec![None; self.targets.len()];
        own.requests()
            .for_each(|(_, request)| last_requests[request.route] = Some(request));
        let rates = last_requests
            .into_iter()
            .flatten()
            .filter_map(|it| self.targets[it.route].rates(it));
        let rates: Vec<Rates> = rates.collect();
        let is_worth_trying = |&place: &usize| match settings.policies[..=place] {
            [.., policy] if self.pricing.skips(policy, settings) => false,
            [.., Policy::Warm(before, shorter), Policy::Warm(ttl, _)] if before == ttl => {
                shorter.until < shorter.every.times(pings_worth_a_write(&rates, ttl))
            }
            _ => true,
        };
        let policies = (0..settings.policies.len()).filter(is_worth_trying);
        // A shard without markers does not know whether another has some, so it tries both.
        let mut markings = BTreeSet::from([settings.adds_markers]);
        markings.extend(own.trace.is_shard().then_some(false));
        let trials = |adds_markers| {
            policies.clone().map(move |policy| Trial {
                adds_markers,
                policy,
            })
        };
        markings.into_iter().flat_map(trials).collect()
    }

    fn replay(&self, client: &str, policy: Policy, adds_markers: bool) -> Result<Ledger> {
        let ttl = match policy {
            Policy::All(ttl) | Policy::Warm(ttl, _) => Some(AskedTtl::from(ttl)),
            _ => None,
        };
        let strategy = &PolicyStrategy {
            policy,
            adds_markers,
        };
        Replay {
            strategy,
            ttl,
            client: Some(client),
            ..self.replay
        }
        .run()
    }

    fn policy_cost(&self, part: &Selection<'_>, ledger: &Ledger) -> PolicyCost {
        let on_trust = part.requests().filter_map(|(id, request)| {
            let usage = &ledger.rows[id].usage;
            let gained = usage.read - self.baseline.ledger.rows[id].usage.read;
            if gained.is_zero() || !part.trace.is_transcript(request) {
                return None;
            }
            let rates = self.targets[request.route].rates(request)?;
            let write = if usage.write_long.is_zero() {
                rates.write_short
            } else {
                rates.write_long
            };
            Some(write * gained - rates.read * gained)
        });
        PolicyCost {
            usd: part.spread(|id| ledger.rows[id].cost),
            on_trust: on_trust.sum(),
        }
    }

    /// `part` has this `place` among the selections that were `replayed`.
    fn costs(
        &self,
        part: &Selection<'_>,
        place: usize,
        replayed: &BTreeMap<Trial, Replayed>,
    ) -> Costs {
        let settable = replayed
            .iter()
            .filter_map(|(&trial, it)| Some((trial, it.what_if.as_deref()?)));
        let mut alike = BTreeMap::new();
        for (a, one) in settable.clone() {
            for (b, other) in settable
                .clone()
                .filter(|&(b, _)| a < b && a.adds_markers == b.adds_markers)
            {
                let same = part
                    .indices
                    .iter()
                    .filter(|&&id| one.cost(id) == other.cost(id));
                alike.insert([a, b], same.map(|&id| one.cost(id)).sum());
            }
        }
        Costs {
            baseline: self.baseline.baseline(part),
            agents: part.agents().into_iter().collect(),
            floor: self.floor.as_ref().map(|floor| part.totals(floor).usd),
            policies: replayed
                .iter()
                .map(|(&trial, it)| (trial, it.costs[place].clone()))
                .collect(),
            alike,
        }
    }
}

/// So many pings cost as much as the write that they spare, so no more of them can pay.
fn pings_worth_a_write(rates: &[Rates], ttl: Ttl) -> f64 {
    let worth = |rates: &Rates| {
        let write = match ttl {
            Ttl::Long => rates.write_long,
            _ => rates.write_short,
        };
        let [write, read] = [write, rates.read].map(|rate| rate * Tokens(1));
        (write - read).share_of(read).unwrap_or(f64::from(u16::MAX))
    };
    rates.iter().map(worth).fold(0.0, f64::max)
}
