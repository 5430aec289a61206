//! Which policies a client's user can set, and how.

use super::policy::{Lifetimes, Policy, timing};
use super::traffic::{Kind, Sender};
use crate::analysis::snippet::Snippet;
use crate::client::{Client, TtlSetting};
use crate::trace::{Agent, Thread};
use crate::units::Ttl;

pub(super) struct Settings {
    pub client: &'static Client,
    pub lifetimes: Lifetimes,
    /// Whether the logs have no marker, so that each policy adds the usual ones.
    pub adds_markers: bool,
    /// All that the requests' API offers.
    pub policies: Vec<Policy>,
    setting: Option<&'static TtlSetting>,
    /// The provider's key for a TTL in a request.
    key: String,
}

impl Settings {
    pub fn of(kind: &Kind, sender: &Sender, is_unmarked: bool) -> Settings {
        let client = Client::of(&Thread::new(&kind.name, sender.evidence, "".into()));
        Settings {
            client,
            lifetimes: kind.lifetimes,
            adds_markers: is_unmarked && !client.is_agent(),
            policies: Policy::all(kind),
            setting: client.ttl_setting(&sender.provider),
            key: sender.key.clone(),
        }
    }

    /// Whether there is more than one option to weigh.
    pub fn has_choice(&self) -> bool {
        let settable = self.policies.iter().filter(|&&policy| self.may_set(policy));
        self.lifetimes.long.is_some() || settable.count() > 1
    }

    /// Whether it can be set for some kinds of agent. A shard does not know which all the traffic has.
    pub fn may_set(&self, policy: Policy) -> bool {
        self.can_set(policy, &[Agent::Main])
    }

    /// Whether it can be set by a client that has these `agents`.
    pub fn can_set(&self, policy: Policy, agents: &[Agent]) -> bool {
        let is_free = self.client.writes_requests;
        let skips_subagents = self.setting.is_some_and(|it| it.main_only);
        match policy {
            Policy::All(Ttl::Short) => true,
            Policy::All(Ttl::Long) if skips_subagents => agents == [Agent::Main],
            Policy::LongFor(agent) if skips_subagents => agent == Agent::Main,
            Policy::All(Ttl::Long) => is_free || self.setting.is_some(),
            Policy::LongFor(_) => is_free || self.setting.is_some_and(|it| it.subagents.is_some()),
            Policy::LongHead | Policy::Warm(..) => is_free,
        }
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
