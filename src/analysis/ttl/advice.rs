//! From the cost of each policy to a recommendation for some requests.

use serde::Serialize;

use super::policy::Policy;
use super::pricing::{Costs, PolicyCost, Trial};
use super::settings::Settings;
use crate::analysis::interval::Estimate;
use crate::analysis::snippet::Snippet;
use crate::analysis::what_if::Baseline;
use crate::strategy::{Effect, HINDSIGHT};
use crate::trace::Agent;
use crate::units::{Duration, Money, Ttl};

/// A lead under this share of the requests that it comes from is within a simulation's error.
const NEGLIGIBLE: f64 = 0.005;

/// Weighs the policies of one client.
pub(super) struct Adviser<'a> {
    pub settings: &'a Settings,
    /// The kinds of agent in all of the client's traffic.
    pub agents: &'a [Agent],
    /// The policies that were priced on all of it, simplest first.
    pub policies: Vec<(Trial, Policy)>,
    pub break_rate: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Advice {
    /// The cheapest option that the client can set.
    pub recommended: Option<String>,
    pub too_close: bool,
    /// Null where the client has none.
    pub setting: Option<String>,
    /// Whether the logs have no marker, so that each option adds two.
    pub adds_markers: bool,
    pub recorded_usd: Money,
    /// Against a replay of the recorded settings.
    pub saving: Estimate,
    pub effect: Effect,
    pub runner_up: Option<String>,
    /// Against the runner-up.
    pub lead: Estimate,
    pub options: Vec<TtlOption>,
    /// The cost at each keep-alive limit that was tried, under the short TTL and under the long.
    pub keep_alive: Vec<KeepAliveLimit>,
    pub long_keep_alive: Vec<KeepAliveLimit>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TtlOption {
    pub name: String,
    pub about: String,
    pub usd: Money,
    pub saving_usd: Money,
    /// If expiries hid breaks as often as live caches had them.
    pub usd_with_breaks: Money,
    pub settable: bool,
    /// What to set, where that can be done.
    pub setting: Option<String>,
    #[serde(skip)]
    pub code: Option<Snippet>,
    /// Hindsight has none.
    #[serde(skip)]
    pub policy: Option<Policy>,
    /// Whether it keeps any entry for longer than the short TTL does.
    #[serde(skip)]
    pub lengthens: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct KeepAliveLimit {
    pub until: Duration,
    pub usd: Money,
}

impl Advice {
    pub(super) fn adopt_choice(&mut self, assumed: &Advice) {
        self.recommended = assumed.recommended.clone();
        self.too_close = assumed.too_close;
        self.setting = assumed.setting.clone();
        self.runner_up = assumed.runner_up.clone();
        self.saving = Estimate {
            usd: self.best().map_or(Money::ZERO, |best| best.saving_usd),
            interval: None,
        };
        self.lead = Estimate::default();
    }
    /// The recommended option.
    pub fn best(&self) -> Option<&TtlOption> {
        self.options
            .iter()
            .find(|option| Some(&option.name) == self.recommended.as_ref())
    }
}

impl Adviser<'_> {
    /// `costs` are those of all of the client's traffic, or of a group of it.
    pub fn advise(&self, costs: &Costs) -> Advice {
        let agents = Vec::from_iter(costs.agents.iter().copied());
        let mut shown: Vec<(Trial, Policy)> = Vec::new();
        // The pings under the short TTL, and those under the long.
        let mut pinging = [Vec::new(), Vec::new()];
        for &(trial, policy) in &self.policies {
            match policy {
                Policy::LongFor(_) if agents.len() == 1 => {}
                Policy::Warm(ttl, pings) => {
                    let limit = KeepAliveLimit {
                        until: pings.until,
                        usd: costs.of(trial).usd.total(),
                    };
                    pinging[usize::from(ttl == Ttl::Long)].push(((trial, policy), limit));
                }
                _ => shown.push((trial, policy)),
            }
        }
        for tried in &pinging {
            let cheapest = tried.iter().min_by_key(|(_, limit)| limit.usd);
            shown.extend(cheapest.map(|&(priced, _)| priced));
        }
        let [keep_alive, long_keep_alive] =
            pinging.map(|tried| tried.into_iter().map(|(_, limit)| limit).collect());

        let option = |&(trial, policy): &(Trial, Policy)| {
            self.option(policy, costs.of(trial), &costs.baseline, &agents)
        };
        let mut options: Vec<TtlOption> = shown.iter().map(option).collect();
        let ranked = ranked(&options);
        // Any client can have the short TTL, so there is always a best.
        let best = ranked[0];
        let runner_up = ranked.get(1).copied();
        let second = runner_up.unwrap_or(best);
        if runner_up.is_none() {
            options[best].setting = None;
        }
        let [winner, loser] = [best, second].map(|option| shown[option].0);
        let lead = Estimate::of(
            &(&costs.of(loser).usd - &costs.of(winner).usd),
            &costs.baseline.census,
        );
        let at_issue = options[best].usd - costs.alike(winner, loser);
        let too_close = lead.usd <= at_issue.times(NEGLIGIBLE)
            || lead
                .interval
                .is_some_and(|interval| interval.low < Money::ZERO)
            || options[best].usd_with_breaks > options[second].usd_with_breaks;
        options.extend(costs.floor.map(|usd| TtlOption {
            name: HINDSIGHT.to_owned(),
            about: "the floor: every gap known beforehand".to_owned(),
            usd,
            saving_usd: costs.baseline.saving_usd(usd),
            usd_with_breaks: usd,
            settable: false,
            setting: None,
            code: None,
            policy: None,
            lengthens: false,
        }));
        Advice {
            recommended: Some(options[best].name.clone()),
            too_close: too_close && runner_up.is_some(),
            setting: options[best].setting.clone(),
            adds_markers: self.settings.adds_markers,
            recorded_usd: costs.baseline.recorded.totals.usd,
            saving: costs.baseline.saving(&costs.of(winner).usd),
            effect: Effect::None,
            runner_up: runner_up.map(|option| options[option].name.clone()),
            lead,
            keep_alive,
            long_keep_alive,
            options,
        }
    }

    fn option(
        &self,
        policy: Policy,
        cost: &PolicyCost,
        baseline: &Baseline,
        agents: &[Agent],
    ) -> TtlOption {
        let settings = self.settings;
        let usd = cost.usd.total();
        let settable = settings.can_set(policy, self.agents);
        TtlOption {
            name: policy.label(settings.lifetimes),
            about: policy.about(settings.lifetimes),
            usd,
            saving_usd: baseline.saving_usd(usd),
            usd_with_breaks: usd + cost.on_trust.times(self.break_rate),
            settable,
            setting: settable.then(|| settings.setting(policy, agents)),
            code: settings.code(policy, agents).filter(|_| settable),
            policy: Some(policy),
            lengthens: policy != Policy::All(Ttl::Short),
        }
    }
}

/// The places of the options that can be set, cheapest first.
fn ranked(options: &[TtlOption]) -> Vec<usize> {
    let mut ranked: Vec<usize> = (0..options.len())
        .filter(|&option| options[option].settable)
        .collect();
    ranked.sort_by_key(|&option| options[option].usd);
    // Pings that only add to the cost of the long TTL are no rival to it.
    let rank_of = |is: fn(Policy) -> bool| {
        ranked
            .iter()
            .position(|&it| options[it].policy.is_some_and(is))
    };
    if let Some(plain) = rank_of(|policy| policy == Policy::All(Ttl::Long))
        && let Some(pinged) = rank_of(|policy| matches!(policy, Policy::Warm(Ttl::Long, _)))
        && plain < pinged
    {
        ranked.remove(pinged);
    }
    ranked
}
