//! What a replay has to know beforehand: which cache each request goes to, and what follows it.

use super::{Replay, Scope, Target};
use crate::trace::{Numbering, Request, RequestId};
use crate::units::Time;

pub(super) struct Schedule {
    /// By request.
    pub slots: Vec<Slot>,
    pub scopes: Vec<Shared>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    /// Its place in `scopes`, unless its route is left out.
    scope: Option<u32>,
    /// When the next request of its thread starts.
    pub next_start: Option<Time>,
    /// Whether a person's message sets that request off.
    pub next_is_turn: bool,
}

impl Slot {
    pub fn scope(&self) -> Option<usize> {
        self.scope.map(|scope| scope as usize)
    }
}

/// One cache.
pub(super) struct Shared {
    pub last: RequestId,
    /// When unlogged calls reused the prompts of which requests.
    pub renewals: Vec<(Time, RequestId)>,
    /// When calls of other shards sent the heads of which requests.
    pub head_uses: Vec<(Time, RequestId)>,
}

impl Schedule {
    pub fn of<'a>(replay: &Replay<'a>, targets: &[Target<'_>]) -> Schedule {
        let trace = replay.trace;
        let isolated = replay.scope == Scope::Session;
        let places =
            trace.number_threads(|thread| (&thread.workspace, isolated.then_some(&thread.session)));
        let mut models = Numbering::default();
        let models = Vec::from_iter(
            targets
                .iter()
                .map(|target| models.of((target.provider.name(), &target.model))),
        );
        // Traffic that is sent elsewhere goes to one host there.
        let keeps_hosts = replay.stays() && replay.edited.is_none_or(|it| !it.has_one_host);
        let key = |request: &'a Request| {
            let host = request.host.as_ref().filter(|_| keeps_hosts);
            (models[request.route], places[request.thread], host)
        };

        let mut numbers = Numbering::default();
        let mut scopes = Vec::new();
        let mut slots = vec![Slot::default(); trace.len()];
        let mut by_thread = vec![Slot::default(); trace.threads.len()];
        for (index, request) in trace.requests.iter().enumerate().rev() {
            let is_wanted = replay.routes.is_none_or(|wanted| wanted[request.route]);
            let slot = &mut by_thread[request.thread];
            slot.scope = is_wanted.then(|| numbers.of(key(request)));
            slots[index] = *slot;
            slot.next_start = Some(request.start);
            slot.next_is_turn = request.turn;
            let Some(scope) = slot.scope() else { continue };
            if scope == scopes.len() {
                scopes.push(Shared {
                    last: RequestId::new(index),
                    renewals: Vec::new(),
                    head_uses: Vec::new(),
                });
            }
            if let Some(at) = request.renewed
                && let Some(parent) = request.parent
                && trace.requests[parent].route == request.route
            {
                scopes[scope].renewals.push((at, parent));
            }
        }
        for &(at, id) in replay.head_uses() {
            if let Some(scope) = slots[id].scope() {
                scopes[scope].head_uses.push((at, id));
            }
        }
        Schedule { slots, scopes }
    }

    /// Each request that is replayed, in time order, with its scope.
    pub fn iter(&self) -> impl Iterator<Item = (RequestId, usize)> {
        let slots = (0..).map(RequestId).zip(&self.slots);
        slots.filter_map(|(id, slot)| Some((id, slot.scope()?)))
    }

    /// By scope, whether any of its requests `is_such`.
    pub fn scopes_with(&self, is_such: impl Fn(RequestId) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.scopes.len()];
        for (id, scope) in self.iter() {
            found[scope] = found[scope] || is_such(id);
        }
        found
    }

    /// By scope, its requests in time order.
    pub fn members(&self) -> Vec<Vec<RequestId>> {
        let mut members = vec![Vec::new(); self.scopes.len()];
        self.iter().for_each(|(id, scope)| members[scope].push(id));
        members
    }
}
