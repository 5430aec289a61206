//! The client's side of a replay: the markers and pings that a strategy gives each request.

use std::borrow::Cow;

use super::{Replay, Schedule, Target};
use crate::strategy::{KeepAlive, Outline, Recorded, Strategy};
use crate::trace::{Agent, Marker, Markers, Prefix, Request, RequestId, Sent};
use crate::units::{Duration, Ttl};

pub(super) struct Marking<'a> {
    pub replay: Replay<'a>,
    pub targets: &'a [Target<'a>],
    pub schedule: Schedule,
    /// By thread, whether the replay's strategy and TTL apply to it.
    applies: Vec<bool>,
    /// By request, what a strategy with state chose. It sees each request once and in time order,
    /// while a replay looks back at earlier ones, so it is asked beforehand.
    chosen: Vec<(Markers, Option<KeepAlive>)>,
}

impl<'a> Marking<'a> {
    pub fn new(replay: Replay<'a>, targets: &'a [Target<'a>]) -> Marking<'a> {
        let threads = &replay.trace.threads;
        let applies = threads
            .iter()
            .map(|it| replay.client.is_none_or(|only| *it.client == *only));
        let mut marking = Marking {
            replay,
            targets,
            applies: applies.collect(),
            chosen: Vec::new(),
            schedule: Schedule::of(&replay, targets),
        };
        let states: Option<Vec<_>> = threads
            .iter()
            .map(|_| replay.strategy.for_thread())
            .collect();
        if let Some(mut states) = states {
            let choose = |(id, request): (RequestId, &'a Request)| {
                let state = &mut states[request.thread];
                let markers = marking.marked_by(replay.sent(id), |outline| state.mark(outline));
                let idle = marking.is_idle_after(id);
                (
                    markers,
                    idle.and_then(|idle| state.warm(&marking.outline(replay.sent(id)), idle)),
                )
            };
            marking.chosen = replay.trace.iter().map(choose).collect();
        }
        marking
    }

    pub fn applies_to(&self, request: &Request) -> bool {
        self.applies[request.thread]
    }

    pub fn strategy(&self, request: &Request) -> &dyn Strategy {
        if self.applies_to(request) {
            self.replay.strategy
        } else {
            &Recorded
        }
    }

    pub fn markers(&self, id: RequestId) -> Cow<'_, Markers> {
        if let Some((markers, _)) = self.chosen.get(id.index()) {
            return Cow::Borrowed(markers);
        }
        let sent = self.replay.sent(id);
        Cow::Owned(self.marked_by(sent, |outline| self.strategy(sent.recorded).mark(outline)))
    }

    pub fn pings(&self, id: RequestId) -> Option<KeepAlive> {
        if let Some(&(_, pings)) = self.chosen.get(id.index()) {
            return pings;
        }
        let sent = self.replay.sent(id);
        let idle = self.is_idle_after(id)?;
        self.strategy(sent.recorded).warm(&self.outline(sent), idle)
    }

    /// For how long pings follow a call of another shard that has the head of this request. Its size
    /// and what it waits for are unknown, so it gets the least that any such call would.
    pub fn pinged_elsewhere(&self, id: RequestId) -> Duration {
        let mut sent = self.replay.sent(id);
        sent.prompt = Prefix::in_head(sent.prompt.head);
        let strategy = self.strategy(sent.recorded);
        let plans = [true, false].map(|idle| strategy.warm(&self.outline(sent), idle));
        let [idle, running] = plans.map(|plan| plan.map_or(Duration::ZERO, |it| it.until));
        idle.min(running)
    }

    /// Whether the client waits for a person after a request. It is `None` after a subagent's last
    /// request: a client knows that a subagent is done, but not that a person has left for good.
    fn is_idle_after(&self, id: RequestId) -> Option<bool> {
        let trace = self.replay.trace;
        let slot = &self.schedule.slots[id];
        match slot.next_start {
            Some(_) => Some(slot.next_is_turn),
            None => (trace.thread(&trace.requests[id]).agent == Agent::Main).then_some(true),
        }
    }

    #[inline]
    fn outline(&self, sent: Sent<'a>) -> Outline<'a> {
        let request = sent.recorded;
        let rules = self.targets[request.route].rules_for(sent);
        Outline {
            chains: self.replay.chains(),
            layers: self.replay.layers(),
            prompt: sent.prompt,
            agent: self.replay.trace.thread(request).agent,
            recorded: rules.honored(sent.markers, request.markers.implicit),
            rules,
            request: Some(request),
        }
    }

    /// The markers that the provider gets when `mark` chooses them.
    fn marked_by(&self, sent: Sent<'a>, mark: impl FnOnce(&Outline<'_>) -> Vec<Marker>) -> Markers {
        let request = sent.recorded;
        let target = &self.targets[request.route];
        let mut outline = self.outline(sent);
        let mut implicit = request.markers.implicit;
        let usual: Vec<Marker>;
        if target.other_mechanism {
            let ttl = target.carried_ttl(sent);
            usual = outline.default_markers(ttl).collect();
            outline.recorded = &usual;
            implicit = Some(ttl);
        }
        let mut wanted = mark(&outline);
        let asked = match self.replay.ttl {
            Some(asked) if self.applies_to(request) => Some(asked.ttl),
            _ => None,
        };
        if let Some(ttl) = asked {
            wanted.iter_mut().for_each(|marker| marker.ttl = ttl);
        }
        let wants_long =
            || asked == Some(Ttl::Long) || wanted.iter().any(|marker| marker.ttl == Ttl::Long);
        if outline.rules.long.is_none() && wants_long() {
            target.note_clamped();
        }
        let mut placed = outline.fit_to_rules(wanted);
        // The provider's own breakpoint at the end takes the place, and the TTL, of a marker there.
        let has_implicit = target.rules.implicit && implicit.is_some();
        let at_end = placed.pop_if(|last| has_implicit && last.at == sent.prompt);
        let ttl = asked.or(at_end.map(|marker| marker.ttl));
        Markers {
            placed,
            implicit: implicit.map(|own| outline.rules.clamp(ttl.unwrap_or(own))),
        }
    }
}
