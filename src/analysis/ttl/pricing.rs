//! What each policy costs: a replay in which one client follows it, and all others do as they did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::pings;
use super::policy::{Policy, PolicyStrategy};
use super::settings::Settings;
use crate::analysis::groups::GroupKey;
use crate::analysis::spread::Spread;
use crate::analysis::what_if::{AsRecorded, Baseline, WhatIf};
use crate::analysis::{By, Selection};
use crate::error::Result;
use crate::merge::tally;
use crate::replay::{Ledger, Replay, Target};
use crate::trace::Agent;
use crate::units::{AskedTtl, Money, Ttl};

/// One replay of a client's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Trial {
    adds_markers: bool,
    /// A place in [`Settings::policies`].
    policy: usize,
}

impl Trial {
    /// The same with another of the policies.
    fn with(self, policy: Policy, settings: &Settings) -> Trial {
        let place = settings.policies.iter().position(|&it| it == policy);
        Trial {
            policy: place.unwrap_or(self.policy),
            ..self
        }
    }
}

tally! {
    pub(super) struct Priced {
        pub all: Costs,
        pub groups: BTreeMap<GroupKey, Costs>,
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
    /// The policies that every shard has priced. The longest pings may be of no use in one of them.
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

pub(super) struct Pricer<'a> {
    /// It says which provider and model the requests go to.
    pub replay: Replay<'a>,
    pub targets: &'a [Target<'a>],
    pub baseline: &'a AsRecorded,
    /// Without it, only the policies that may be set are priced, and no floor.
    pub by: Option<&'a [By]>,
    /// Hindsight, once a client has needed it.
    pub floor: Option<Arc<Ledger>>,
}

/// What one replay gave for each of some selections.
#[derive(Clone)]
struct Replayed {
    costs: Vec<PolicyCost>,
    /// Kept only for a policy that may be set.
    what_if: Option<Arc<WhatIf>>,
    /// For a TTL without pings, the most of them that are worth a replay.
    most_pings: Option<f64>,
}

impl Pricer<'_> {
    /// `own` are the requests of `client` that `settings` govern.
    pub fn price(
        &mut self,
        client: &str,
        settings: &Settings,
        own: &Selection<'_>,
    ) -> Result<Priced> {
        if self.by.is_some() && self.floor.is_none() {
            self.floor = Some(own.floor(self.replay)?);
        }
        let (keys, mut parts): (Vec<_>, Vec<_>) =
            self.by.into_iter().flat_map(|by| own.groups(by)).unzip();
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
        Ok(Priced {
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
        let stand_in = |trial: Trial| match (settings.policies[trial.policy], &agents[..]) {
            (mixed @ Policy::LongFor(_), &[only]) => {
                trial.with(Policy::All(mixed.ttl(only, false)), settings)
            }
            _ => trial,
        };
        // Where a client cannot ping, the ladder only informs, and is most of a shard's work.
        let trims_pings = own.trace.is_shard() && !settings.client.writes_requests;
        let replay = |trial: Trial| {
            let policy = settings.policies[trial.policy];
            let ledger = self.replay(client, policy, trial.adds_markers)?;
            let is_plain = matches!(policy, Policy::All(_));
            let replayed = Replayed {
                costs: parts
                    .iter()
                    .map(|part| self.policy_cost(part, &ledger))
                    .collect(),
                what_if: settings
                    .may_set(policy)
                    .then(|| Arc::new(WhatIf::of(&ledger))),
                most_pings: (trims_pings && is_plain)
                    .then(|| pings::worth_the_misses(own, self.targets, &ledger)),
            };
            Ok((trial, replayed))
        };
        let is_ping = |trial: &Trial| matches!(settings.policies[trial.policy], Policy::Warm(..));
        let (mut pinging, others): (Vec<_>, Vec<_>) =
            self.trials(settings, own).into_iter().partition(is_ping);
        let distinct: BTreeSet<Trial> = others.iter().copied().map(stand_in).collect();
        let distinct: BTreeMap<Trial, Replayed> = distinct
            .into_par_iter()
            .map(replay)
            .collect::<Result<_>>()?;
        pinging.retain(|&trial| {
            let Policy::Warm(ttl, pings) = settings.policies[trial.policy] else {
                return true;
            };
            let plain = distinct.get(&trial.with(Policy::All(ttl), settings));
            plain
                .and_then(|it| it.most_pings)
                .is_none_or(|most| pings.until <= pings.every.times(most))
        });
        let mut replayed: BTreeMap<Trial, Replayed> =
            pinging.into_par_iter().map(replay).collect::<Result<_>>()?;
        replayed.extend(
            others
                .into_iter()
                .map(|trial| (trial, distinct[&stand_in(trial)].clone())),
        );
        Ok(replayed)
    }

    fn trials(&self, settings: &Settings, own: &Selection<'_>) -> Vec<Trial> {
        let most_pings =
            [Ttl::Short, Ttl::Long].map(|ttl| pings::worth_a_write(own, self.targets, ttl));
        let is_worth_trying = |&place: &usize| match settings.policies[..=place] {
            [.., policy] if self.by.is_none() && !settings.may_set(policy) => false,
            [.., Policy::Warm(before, shorter), Policy::Warm(ttl, _)] if before == ttl => {
                shorter.until
                    < shorter
                        .every
                        .times(most_pings[usize::from(ttl == Ttl::Long)])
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
