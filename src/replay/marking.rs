//! The client's side of a replay: the markers and pings that a strategy gives each request.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::{Replay, Target};
use crate::strategy::{KeepAlive, Outline, Recorded, Strategy};
use crate::trace::{Agent, Marker, Markers, Request, RequestId};
use crate::units::{Time, Ttl};

pub(super) struct Marking<'a> {
    pub replay: Replay<'a>,
    pub targets: &'a [Target<'a>],
    /// By thread, whether the replay's strategy and TTL apply to it.
    applies: Vec<bool>,
    /// By request, what a strategy with state chose. A thread can span several caches, which are
    /// replayed in parallel, so such a strategy is asked beforehand and in time order.
    chosen: Vec<(Markers, Option<KeepAlive>)>,
    /// By request, the next one of its thread. Only a strategy that pings needs it.
    next: OnceLock<Vec<Option<RequestId>>>,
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
            next: OnceLock::new(),
        };
        let states: Option<Vec<_>> = threads
            .iter()
            .map(|_| replay.strategy.for_thread())
            .collect();
        if let Some(mut states) = states {
            let choose = |(id, request): (RequestId, &'a Request)| {
                let state = &mut states[request.thread];
                let markers = marking.marked_by(request, |outline| state.mark(outline));
                let idle = marking.is_idle_after(id);
                (
                    markers,
                    idle.and_then(|idle| state.warm(&marking.outline(request), idle)),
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
        let request = &self.replay.trace.requests[id];
        Cow::Owned(self.marked_by(request, |outline| self.strategy(request).mark(outline)))
    }

    pub fn pings(&self, id: RequestId) -> Option<KeepAlive> {
        if let Some(&(_, pings)) = self.chosen.get(id.index()) {
            return pings;
        }
        let request = &self.replay.trace.requests[id];
        let outline = self.outline(request);
        let [busy, idle] = [false, true].map(|idle| self.strategy(request).warm(&outline, idle));
        busy.or(idle)?;
        if self.is_idle_after(id)? { idle } else { busy }
    }

    /// When the next request of the same thread starts.
    pub fn next_start(&self, id: RequestId) -> Option<Time> {
        self.next_request(id).map(|next| next.start)
    }

    fn next_request(&self, id: RequestId) -> Option<&Request> {
        let trace = self.replay.trace;
        self.next.get_or_init(|| trace.next())[id].map(|next| &trace.requests[next])
    }

    /// Whether the client waits for a person after a request. It is `None` after a subagent's last
    /// request: a client knows that a subagent is done, but not that a person has left for good.
    fn is_idle_after(&self, id: RequestId) -> Option<bool> {
        let trace = self.replay.trace;
        match self.next_request(id) {
            Some(next) => Some(next.turn),
            None => (trace.thread(&trace.requests[id]).agent == Agent::Main).then_some(true),
        }
    }

    fn outline(&self, request: &'a Request) -> Outline<'a> {
        let trace = self.replay.trace;
        let rules = self.targets[request.route].rules_for(request);
        Outline {
            chains: &trace.chains,
            layers: &trace.layers,
            prompt: request.prompt,
            agent: trace.thread(request).agent,
            recorded: rules.honored(&request.markers.placed, request.markers.implicit),
            rules,
            request: Some(request),
        }
    }

    /// The markers that the provider gets when `mark` chooses them.
    fn marked_by(
        &self,
        request: &'a Request,
        mark: impl FnOnce(&Outline<'_>) -> Vec<Marker>,
    ) -> Markers {
        let target = &self.targets[request.route];
        let mut outline = self.outline(request);
        let mut implicit = request.markers.implicit;
        let usual: Vec<Marker>;
        if target.other_mechanism {
            let ttl = target.carried_ttl(&request.markers);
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
            asked == Some(Ttl::Long) || wanted.iter().any(|marker| marker.ttl == Ttl::Long);
        if wants_long && !target.takes_long_ttl(request) {
            target.note_clamped();
        }
        let mut placed = outline.fit_to_rules(wanted);
        // The provider's own breakpoint at the end takes the place, and the TTL, of a marker there.
        let has_implicit = target.rules.implicit && implicit.is_some();
        let at_end = placed.pop_if(|last| has_implicit && last.at == request.prompt);
        let ttl = asked.or(at_end.map(|marker| marker.ttl));
        Markers {
            placed,
            implicit: implicit.map(|own| outline.rules.clamp(ttl.unwrap_or(own))),
        }
    }
}
