//! From the cost of each policy to a recommendation for some requests.

use foldhash::HashMap;
use serde::Serialize;

use super::policy::Policy;
use super::traffic::ClientTraffic;
use crate::analysis::Selection;
use crate::analysis::interval::Estimate;
use crate::analysis::snippet::Snippet;
use crate::analysis::what_if::{AsRecorded, WhatIf};
use crate::replay::Ledger;
use crate::strategy::{Effect, HINDSIGHT};
use crate::trace::RequestId;
use crate::units::{Duration, Money, Ttl};

/// A lead under this share of the requests that it comes from is within a simulation's error.
const NEGLIGIBLE: f64 = 0.005;

pub(super) struct PricedPolicy {
    pub policy: Policy,
    pub what_if: WhatIf,
    /// What breaks at the usual rate would add, by request.
    pub hidden_breaks: HashMap<RequestId, Money>,
}

/// Every policy's cost for each request of one client.
pub(super) struct Adviser<'a> {
    pub traffic: &'a ClientTraffic<'a>,
    pub policies: Vec<PricedPolicy>,
    pub baseline: &'a AsRecorded,
    pub hindsight: Option<&'a Ledger>,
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
    /// `selection` is all of the client's traffic, or a group of it.
    pub fn advise(&self, selection: &Selection<'_>) -> Advice {
        let agents = selection.agents();
        let mut shown: Vec<&PricedPolicy> = Vec::new();
        // The pings under the short TTL, and those under the long.
        let mut pinging = [Vec::new(), Vec::new()];
        for priced in &self.policies {
            match priced.policy {
                Policy::LongFor(_) if agents.len() == 1 => {}
                Policy::Warm(ttl, pings) => {
                    let limit = KeepAliveLimit {
                        until: pings.until,
                        usd: priced.what_if.total(selection),
                    };
                    pinging[usize::from(ttl == Ttl::Long)].push((priced, limit));
                }
                _ => shown.push(priced),
            }
        }
        for tried in &pinging {
            let cheapest = tried.iter().min_by_key(|(_, limit)| limit.usd);
            shown.extend(cheapest.map(|&(priced, _)| priced));
        }
        let [keep_alive, long_keep_alive] =
            pinging.map(|tried| tried.into_iter().map(|(_, limit)| limit).collect());
        let option = |priced: &&PricedPolicy| {
            let usd = priced.what_if.total(selection);
            let hidden = selection
                .indices
                .iter()
                .filter_map(|id| priced.hidden_breaks.get(id));
            let settable = self.traffic.can_set(priced.policy);
            TtlOption {
                name: priced.policy.label(self.traffic.lifetimes),
                about: priced.policy.about(self.traffic.lifetimes),
                usd,
                saving_usd: priced.what_if.saving_usd(selection, self.baseline),
                usd_with_breaks: usd + hidden.copied().sum(),
                settable,
                setting: settable.then(|| self.traffic.setting(priced.policy, &agents)),
                code: self
                    .traffic
                    .code(priced.policy, &agents)
                    .filter(|_| settable),
                policy: Some(priced.policy),
                lengthens: priced.policy != Policy::All(Ttl::Short),
            }
        };
        let mut options: Vec<TtlOption> = shown.iter().map(option).collect();

        let mut ranked: Vec<usize> = (0..options.len())
            .filter(|&option| options[option].settable)
            .collect();
        ranked.sort_by_key(|&option| options[option].usd);
        // Pings that only add to the cost of the long TTL are no rival to it.
        let rank_of = |is: fn(Policy) -> bool| ranked.iter().position(|&it| is(shown[it].policy));
        if let Some(plain) = rank_of(|policy| policy == Policy::All(Ttl::Long))
            && let Some(pinged) = rank_of(|policy| matches!(policy, Policy::Warm(Ttl::Long, _)))
            && plain < pinged
        {
            ranked.remove(pinged);
        }
        // Any client can have the short TTL, so there is always a best.
        let best = ranked[0];
        let runner_up = ranked.get(1).copied();
        let second = runner_up.unwrap_or(best);
        if runner_up.is_none() {
            options[best].setting = None;
        }
        let [winner, loser] = [best, second].map(|option| &shown[option].what_if);
        let lead = Estimate::of(selection, |id| loser.cost(id) - winner.cost(id));
        let differing = selection
            .indices
            .iter()
            .filter(|&&id| winner.cost(id) != loser.cost(id));
        let at_issue: Money = differing.map(|&id| winner.cost(id)).sum();
        let too_close = lead.usd <= at_issue.times(NEGLIGIBLE)
            || lead
                .interval
                .is_some_and(|interval| interval.low < Money::ZERO)
            || options[best].usd_with_breaks > options[second].usd_with_breaks;

        let recorded_usd = selection.totals(&self.baseline.ledger).usd;
        options.extend(self.hindsight.map(|floor| TtlOption {
            name: HINDSIGHT.to_owned(),
            about: "the floor: every gap known beforehand".to_owned(),
            usd: selection.totals(floor).usd,
            saving_usd: WhatIf::of(floor).saving_usd(selection, self.baseline),
            usd_with_breaks: selection.totals(floor).usd,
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
            adds_markers: self.traffic.adds_markers,
            recorded_usd,
            saving: winner.saving(selection, self.baseline),
            effect: winner.effect,
            runner_up: runner_up.map(|option| options[option].name.clone()),
            lead,
            keep_alive,
            long_keep_alive,
            options,
        }
    }
}
