//! From the cost of each policy to a recommendation for some requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::policy::{Choice, Freedom, Policy};
use crate::analysis::Selection;
use crate::analysis::interval::Estimate;
use crate::units::{Duration, Money};

/// A lead under this share of the requests that it comes from is within a simulation's error.
const NEGLIGIBLE: f64 = 0.005;

/// A policy's cost for each request of the trace.
pub(super) struct Run {
    pub policy: Policy,
    pub costs: Vec<Money>,
    /// What breaks at the usual rate would add, by request.
    pub hidden_breaks: HashMap<usize, Money>,
}

pub(super) struct Runs {
    pub choice: Choice,
    pub adds_markers: bool,
    /// Whether a TTL is set on markers, and not on the request.
    pub needs_markers: bool,
    pub policies: Vec<Run>,
    pub recorded: Vec<Money>,
    pub hindsight: Vec<Money>,
}

#[derive(Debug, Default, Serialize)]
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
    pub runner_up: Option<String>,
    /// Against the runner-up.
    pub lead: Estimate,
    pub options: Vec<Priced>,
    /// The cost at each keep-alive limit that was tried.
    pub keep_alive: Vec<Limit>,
}

#[derive(Debug, Serialize)]
pub struct Priced {
    pub name: String,
    pub about: String,
    pub usd: Money,
    /// If expiries hid breaks as often as live caches had them.
    pub usd_with_breaks: Money,
    pub settable: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limit {
    pub until: Duration,
    pub usd: Money,
}

impl Advice {
    /// The recommended option.
    pub fn best(&self) -> Option<&Priced> {
        self.options.iter().find(|option| Some(&option.name) == self.recommended.as_ref())
    }
}

impl Runs {
    pub fn advise(&self, selection: &Selection<'_>) -> Advice {
        let sum =
            |costs: &[Money]| selection.indices.iter().map(|&index| costs[index]).sum::<Money>();
        let (agents, (client, freedom)) = (selection.agents(), main_client(selection));
        let (warm, fixed): (Vec<&Run>, Vec<&Run>) =
            self.policies.iter().partition(|run| matches!(run.policy, Policy::Warm(_)));
        let keep_alive = warm.iter().filter_map(|run| match run.policy {
            Policy::Warm(pings) => Some(Limit { until: pings.until, usd: sum(&run.costs) }),
            _ => None,
        });
        let applies = |run: &&Run| agents.len() > 1 || !matches!(run.policy, Policy::LongFor(_));
        let best_warm = warm.iter().copied().min_by_key(|run| sum(&run.costs));
        let runs: Vec<&Run> = fixed.into_iter().filter(applies).chain(best_warm).collect();
        let priced = |run: &&Run| {
            let (usd, hidden) = (
                sum(&run.costs),
                selection.indices.iter().filter_map(|index| run.hidden_breaks.get(index)),
            );
            Priced {
                name: run.policy.label(self.choice),
                about: run.policy.about(self.choice),
                usd,
                usd_with_breaks: usd + hidden.copied().sum(),
                settable: run.policy.needs() <= freedom,
            }
        };
        let mut options: Vec<Priced> = runs.iter().map(priced).collect();

        let mut ranked: Vec<usize> =
            (0..options.len()).filter(|&option| options[option].settable).collect();
        ranked.sort_by_key(|&option| options[option].usd);
        // Any client can have the short TTL.
        let (best, runner_up) = (ranked[0], ranked.get(1).copied());
        let second = runner_up.unwrap_or(best);
        let gain_over = |costs: &[Money]| {
            Estimate::of(selection, |index| costs[index] - runs[best].costs[index])
        };
        let lead = gain_over(&runs[second].costs);
        let costs = selection
            .indices
            .iter()
            .map(|&index| [best, second].map(|option| runs[option].costs[index]));
        let at_issue: Money = costs.filter(|[a, b]| a != b).map(|[cost, _]| cost).sum();
        let too_close = lead.usd <= at_issue.times(NEGLIGIBLE)
            || lead.interval.is_some_and(|interval| interval.low < Money::ZERO)
            || options[best].usd_with_breaks > options[second].usd_with_breaks;

        let mut setting =
            runs[best].policy.setting(self.choice, self.needs_markers, client, &agents);
        if self.adds_markers {
            setting
                .insert_str(0, "a marker on the system prompt and one on the last message, with ");
        }
        let floor = sum(&self.hindsight);
        let about = "the floor: every gap known beforehand".to_owned();
        options.push(Priced {
            name: "hindsight".to_owned(),
            about,
            usd: floor,
            usd_with_breaks: floor,
            settable: false,
        });
        Advice {
            recommended: Some(options[best].name.clone()),
            too_close: too_close && runner_up.is_some(),
            setting: runner_up.map(|_| setting),
            adds_markers: self.adds_markers,
            recorded_usd: sum(&self.recorded),
            saving: gain_over(&self.recorded),
            runner_up: runner_up.map(|option| options[option].name.clone()),
            lead,
            keep_alive: keep_alive.collect(),
            options,
        }
    }
}

/// The client that sent most requests.
fn main_client<'a>(selection: &Selection<'a>) -> (&'a str, Freedom) {
    let mut counts: BTreeMap<(&str, Freedom), usize> = BTreeMap::new();
    for (_, request) in selection.requests() {
        let thread = selection.trace.thread(request);
        *counts.entry((&thread.client, Freedom::of(thread))).or_default() += 1;
    }
    counts
        .into_iter()
        .min_by_key(|&(_, count)| Reverse(count))
        .map_or(("", Freedom::OneTtl), |(client, _)| client)
}
