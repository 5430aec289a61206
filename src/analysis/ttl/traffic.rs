//! One client's traffic, and the policies that its user can set.

use std::collections::BTreeMap;

use super::policy::{Lifetimes, Policy, PolicyStrategy, timing};
use crate::analysis::Selection;
use crate::analysis::snippet::Snippet;
use crate::client::{Client, TtlSetting};
use crate::error::Result;
use crate::price::Rates;
use crate::replay::{Ledger, Replay, Target};
use crate::strategy::KeepAlive;
use crate::trace::{Agent, Name, Request, RequestId};
use crate::units::{AskedTtl, Tokens, Ttl};

/// The requests of one client that one setting would govern.
pub(super) struct ClientTraffic<'a> {
    pub name: &'a Name,
    pub client: &'static Client,
    pub selection: Selection<'a>,
    pub lifetimes: Lifetimes,
    /// Whether the logs have no marker, so that each policy adds the usual ones.
    pub adds_markers: bool,
    setting: Option<&'static TtlSetting>,
    /// Whether the provider has a long TTL, and the requests' API can ask for it.
    pub takes_long: bool,
    /// A best-effort cache promises no lifetime, so what a ping gains there cannot be known.
    is_reliable: bool,
    /// Those of each of its routes that has a price.
    rates: Vec<Rates>,
    /// The provider's key for a TTL in a request.
    key: String,
}

/// What the requests that are advised together have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind<'a> {
    name: &'a Name,
    lifetimes: Lifetimes,
    takes_long: bool,
    best_effort: bool,
    writes_requests: bool,
    has_setting: bool,
    /// An agent's user sets no key of a request, so for an agent this is empty.
    key: String,
}

/// Splits a selection by client, and by what the client can set where its requests go.
pub(super) fn by_client<'a>(
    selection: &Selection<'a>,
    targets: &[Target<'_>],
) -> Vec<ClientTraffic<'a>> {
    let trace = selection.trace;
    let clients: Vec<&Client> = trace.threads.iter().map(Client::of).collect();
    let providers: Vec<&str> = targets
        .iter()
        .map(|it| selection.catalog.known_as(it.provider.name(), &it.model))
        .collect();
    let setting_for =
        |request: &Request| clients[request.thread].ttl_setting(providers[request.route]);
    let mut groups: BTreeMap<Kind<'a>, Vec<RequestId>> = BTreeMap::new();
    for (id, request) in selection.requests() {
        let target = &targets[request.route];
        let rules = &target.rules;
        let Some(short) = rules.short else { continue };
        let client = clients[request.thread];
        let kind = Kind {
            name: &trace.thread(request).client,
            lifetimes: Lifetimes {
                short,
                long: rules.long,
            },
            takes_long: target.takes_long_ttl(request),
            best_effort: rules.best_effort,
            writes_requests: client.writes_requests,
            has_setting: setting_for(request).is_some(),
            key: if client.is_agent() {
                String::new()
            } else {
                target.ttl_key(request)
            },
        };
        groups.entry(kind).or_default().push(id);
    }
    let groups = groups.into_iter().map(|(kind, ids)| {
        let first = &trace.requests[ids[0]];
        let client = clients[first.thread];
        let selection = selection.of(ids);
        let is_unmarked = selection.requests().all(|(_, request)| {
            let target = &targets[request.route];
            let keeps_markers = target.rules.needs_markers() && !target.other_mechanism;
            keeps_markers && request.markers.placed.is_empty()
        });
        let mut by_route = BTreeMap::new();
        by_route.extend(selection.requests().map(|(_, it)| (it.route, it)));
        let rates = by_route
            .into_iter()
            .filter_map(|(route, it)| targets[route].rates(it));
        ClientTraffic {
            rates: rates.collect(),
            name: kind.name,
            client,
            lifetimes: kind.lifetimes,
            adds_markers: is_unmarked && !client.is_agent(),
            setting: setting_for(first),
            takes_long: kind.takes_long,
            is_reliable: !kind.best_effort,
            key: targets[first.route].ttl_key(first),
            selection,
        }
    });
    groups.collect()
}

impl ClientTraffic<'_> {
    /// The policies that the requests' API offers, simplest first, so that a tie goes to the simpler.
    pub fn policies(&self) -> Vec<Policy> {
        let mut policies = vec![Policy::All(Ttl::Short)];
        if self.takes_long {
            policies.push(Policy::All(Ttl::Long));
            if self.selection.agents().len() > 1 {
                policies.extend([Agent::Main, Agent::Subagent].map(Policy::LongFor));
            }
            policies.push(Policy::LongHead);
        }
        if self.is_reliable {
            let long = self.takes_long.then_some(Ttl::Long);
            for ttl in [Ttl::Short].into_iter().chain(long) {
                let most = self.pings_worth_a_write(ttl);
                for pings in KeepAlive::choices(self.lifetimes.of(ttl)) {
                    policies.push(Policy::Warm(ttl, pings));
                    if pings.until >= pings.every.times(most) {
                        break;
                    }
                }
            }
        }
        policies
    }

    /// So many pings cost as much as the write that they spare, so no more of them can pay.
    fn pings_worth_a_write(&self, ttl: Ttl) -> f64 {
        let worth = |rates: &Rates| {
            let write = match ttl {
                Ttl::Long => rates.write_long,
                _ => rates.write_short,
            };
            let [write, read] = [write, rates.read].map(|rate| rate * Tokens(1));
            (write - read).share_of(read).unwrap_or(f64::from(u16::MAX))
        };
        self.rates.iter().map(worth).fold(0.0, f64::max)
    }

    pub fn can_set(&self, policy: Policy) -> bool {
        let is_free = self.client.writes_requests;
        let skips_subagents = self.setting.is_some_and(|it| it.main_only);
        match policy {
            Policy::All(Ttl::Short) => true,
            Policy::All(Ttl::Long) if skips_subagents => self.selection.agents() == [Agent::Main],
            Policy::LongFor(agent) if skips_subagents => agent == Agent::Main,
            Policy::All(Ttl::Long) => is_free || self.setting.is_some(),
            Policy::LongFor(_) => is_free || self.setting.is_some_and(|it| it.subagents.is_some()),
            Policy::LongHead | Policy::Warm(..) => is_free,
        }
    }

    /// A replay in which this client follows `policy`, and all others do as they did.
    pub fn replay(&self, policy: Policy, replay: Replay<'_>) -> Result<Ledger> {
        let ttl = match policy {
            Policy::All(ttl) | Policy::Warm(ttl, _) => Some(AskedTtl { ttl, length: None }),
            _ => None,
        };
        let strategy = &PolicyStrategy {
            policy,
            adds_markers: self.adds_markers,
        };
        Replay {
            strategy,
            ttl,
            client: Some(self.name),
            ..replay
        }
        .run()
    }

    /// A client's setting with the lifetimes of `policy` filled in, a line for each kind of agent.
    fn filled(&self, setting: &TtlSetting, policy: Policy, agents: &[Agent]) -> Vec<String> {
        let fill = |&agent: &Agent| {
            let line = match (&setting.subagents, agent) {
                (Some(own), Agent::Subagent) => own,
                _ => &setting.set,
            };
            let ttl = policy.ttl(agent, false);
            line.replace("{ttl}", &self.lifetimes.of(ttl).to_string())
                .replace("{length}", if ttl == Ttl::Long { "long" } else { "short" })
                .replace("{key}", &self.key)
        };
        let is_reached = |agent: &&Agent| !setting.main_only || **agent == Agent::Main;
        let mut lines: Vec<String> = agents.iter().filter(is_reached).map(fill).collect();
        lines.dedup();
        lines
    }

    /// The lines to copy for `policy`. Pings and added markers take code of the user's own, without
    /// which a line would not bring the saving.
    pub fn code(&self, policy: Policy, agents: &[Agent]) -> Option<Snippet> {
        if self.adds_markers || matches!(policy, Policy::Warm(..)) {
            return None;
        }
        if let (Some(setting), true) = (self.setting, self.client.is_agent()) {
            let lines = self.filled(setting, policy, agents).join(",\n");
            return Some(Snippet {
                place: setting.place.clone(),
                lines: lines.lines().map(str::to_owned).collect(),
            });
        }
        let line = |agent, in_head, comment| {
            let lifetime = self.lifetimes.of(policy.ttl(agent, in_head));
            format!("{} = \"{lifetime}\"{comment}", self.key)
        };
        let lines = match policy {
            Policy::LongFor(_) => vec![
                line(Agent::Main, false, "  # in main threads"),
                line(Agent::Subagent, false, "  # in subagents"),
            ],
            Policy::LongHead => vec![
                line(Agent::Main, true, "  # on the tools and system prompt"),
                line(Agent::Main, false, "  # on messages"),
            ],
            _ => vec![line(Agent::Main, false, "")],
        };
        Some(Snippet {
            place: "in each request".to_owned(),
            lines,
        })
    }

    /// What to set for `policy`, so that it holds for these kinds of agent.
    pub fn setting(&self, policy: Policy, agents: &[Agent]) -> String {
        let key = &self.key;
        let setting = match (self.setting, policy) {
            (Some(setting), _) => {
                let lines = self.filled(setting, policy, agents);
                format!("{} {}", lines.join(", "), setting.place)
            }
            (None, Policy::Warm(ttl, pings)) => format!(
                "{key} to {}. In each pause, resend the last request without output {}",
                self.lifetimes.of(ttl),
                timing(pings)
            ),
            (None, _) => format!("{key} in each request: {}", policy.about(self.lifetimes)),
        };
        if self.adds_markers {
            return format!(
                "a marker on the system prompt and one on the last message, with {setting}"
            );
        }
        setting
    }
}
