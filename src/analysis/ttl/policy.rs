//! The ways of setting TTLs that are weighed.

use serde::{Deserialize, Serialize};

use super::traffic::Kind;
use crate::strategy::{KeepAlive, Outline, Strategy};
use crate::trace::{Agent, Marker};
use crate::units::{Duration, Ttl};

/// A provider's lifetimes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lifetimes {
    pub short: Duration,
    pub long: Option<Duration>,
}

impl Lifetimes {
    pub fn of(self, ttl: Ttl) -> Duration {
        match (ttl, self.long) {
            (Ttl::Long, Some(long)) => long,
            _ => self.short,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    All(Ttl),
    /// Long for this kind of agent, and short for the other.
    LongFor(Agent),
    /// Long on the tools and system prompt, and short on the history.
    LongHead,
    /// This TTL on every marker, with pings.
    Warm(Ttl, KeepAlive),
}

impl Policy {
    /// Those that the API of some requests offers, simplest first, so that a tie goes to the simpler.
    pub(super) fn all(kind: &Kind) -> Vec<Policy> {
        let ttls = [Ttl::Short]
            .into_iter()
            .chain(kind.takes_long.then_some(Ttl::Long));
        let mut policies: Vec<Policy> = ttls.clone().map(Policy::All).collect();
        if kind.takes_long {
            policies.extend([Agent::Main, Agent::Subagent].map(Policy::LongFor));
            policies.push(Policy::LongHead);
        }
        for ttl in ttls.filter(|_| !kind.best_effort) {
            let choices = KeepAlive::choices(kind.lifetimes.of(ttl));
            policies.extend(choices.map(|pings| Policy::Warm(ttl, pings)));
        }
        policies
    }
    pub fn label(self, lifetimes: Lifetimes) -> String {
        let long = lifetimes.of(Ttl::Long);
        match self {
            Policy::All(ttl) => lifetimes.of(ttl).to_string(),
            Policy::LongFor(agent) => format!("{long}-{}", agent.name()),
            Policy::LongHead => format!("{long}-prefix"),
            Policy::Warm(Ttl::Short, _) => "keep-alive".to_owned(),
            Policy::Warm(Ttl::Long, _) => format!("{long}-keep-alive"),
        }
    }

    pub fn about(self, lifetimes: Lifetimes) -> String {
        let [short, long] = [Ttl::Short, Ttl::Long].map(|ttl| lifetimes.of(ttl));
        match self {
            Policy::All(ttl) => format!("{} on every marker", lifetimes.of(ttl)),
            Policy::LongFor(Agent::Main) => {
                format!("{long} for main threads, {short} for subagents")
            }
            Policy::LongFor(Agent::Subagent) => {
                format!("{short} for main threads, {long} for subagents")
            }
            Policy::LongHead => format!("{long} on the shared prefix, {short} on history"),
            Policy::Warm(ttl, pings) => format!("{}, a ping {}", lifetimes.of(ttl), timing(pings)),
        }
    }

    pub fn ttl(self, agent: Agent, in_head: bool) -> Ttl {
        match self {
            Policy::All(ttl) | Policy::Warm(ttl, _) => ttl,
            Policy::LongFor(long) if long == agent => Ttl::Long,
            Policy::LongHead if in_head => Ttl::Long,
            _ => Ttl::Short,
        }
    }
}

/// When pings are sent, as in "a ping every 4m30s for up to 9m".
pub fn timing(KeepAlive { every, until }: KeepAlive) -> String {
    if until == every {
        return format!("once, after {every}");
    }
    format!("every {every} for up to {until}")
}

/// The recorded markers, with the TTLs and pings of a policy.
pub struct PolicyStrategy {
    pub policy: Policy,
    /// Whether the usual markers stand in, for a log that has none.
    pub adds_markers: bool,
}

impl Strategy for PolicyStrategy {
    fn name(&self) -> &str {
        "ttl"
    }

    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        let mut markers = Vec::with_capacity(prompt.rules().slots + 1);
        // The provider's own breakpoint takes its TTL from a marker at the same place.
        if prompt.rules().implicit
            && prompt
                .request
                .is_some_and(|it| it.markers.implicit.is_some())
        {
            markers.push(Marker::new(prompt.prompt, Ttl::Short));
        }
        markers.extend(prompt.recorded().iter().rev());
        if self.adds_markers {
            markers.extend(prompt.default_markers(Ttl::Short));
        } else if self.policy == Policy::LongHead {
            markers.extend(prompt.system_end().map(|at| Marker::new(at, Ttl::Long)));
        }
        for marker in &mut markers {
            marker.ttl = self.policy.ttl(prompt.agent(), marker.at.is_in_head());
        }
        markers
    }

    fn warm(&self, _: &Outline<'_>, _: bool) -> Option<KeepAlive> {
        match self.policy {
            Policy::Warm(_, pings) => Some(pings),
            _ => None,
        }
    }
}
