//! What reaches a cache between its requests: pings, unlogged calls, and the calls of other shards.

use std::cmp::Reverse;

use super::ScopeRun;
use crate::price::Rates;
use crate::provider::Call;
use crate::replay::marking::Marking;
use crate::strategy::KeepAlive;
use crate::trace::{Markers, Prefix, RequestId, Sent};
use crate::units::{Duration, Time, Usage};

const LONGEST_KEEP_ALIVE: Duration = Duration::from_mins(7 * 24 * 60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// An unlogged call reused the prompt of this request.
    Renew(RequestId),
    /// A call of another shard sent the head of this request.
    SendHead(RequestId),
    Ping(RequestId),
}

/// A request that is being sent again and again.
pub(super) struct Pings<'a> {
    sent: Sent<'a>,
    markers: Markers,
    rates: Option<Rates>,
    every: Duration,
    last: Time,
    /// That of the pings so far.
    usage: Usage,
}

/// The events of a scope that are known before it is replayed.
pub(super) fn known(
    marking: &Marking<'_>,
    scope: Option<usize>,
) -> impl Iterator<Item = (Time, Event)> {
    let shared = scope.map(|scope| &marking.schedule.scopes[scope]);
    let renewals = shared.into_iter().flat_map(|it| &it.renewals);
    let renewals = renewals.map(|&(at, id)| (at, Event::Renew(id)));
    let head_uses = shared.into_iter().flat_map(|it| &it.head_uses);
    let head_uses = head_uses.map(|&(at, id)| {
        let pinged = marking.pinged_elsewhere(id).min(LONGEST_KEEP_ALIVE);
        let start = marking.replay.trace.requests[id].start;
        ((at + pinged).min(start), Event::SendHead(id))
    });
    renewals.chain(head_uses)
}

impl<'a> ScopeRun<'a> {
    pub(super) fn plan_pings(
        &mut self,
        id: RequestId,
        plan: KeepAlive,
        markers: Markers,
        rates: Option<Rates>,
    ) {
        let sent = self.replay.sent(id);
        let start = sent.recorded.start;
        let every = plan.every.max(KeepAlive::FASTEST);
        let mut last = start + plan.until.min(LONGEST_KEEP_ALIVE);
        if let Some(next) = self.marking.schedule.slots[id].next_start {
            last = last.min(Time::from_unix_millis(next.unix_millis() - 1));
        }
        // No client would ping less often than its entries last, since that keeps nothing warm.
        if start + every <= last && every <= self.target(sent).rules.lifetime(markers.ttl()) {
            self.events.push(Reverse((start + every, Event::Ping(id))));
            let usage = Usage::default();
            self.pings.insert(
                id,
                Pings {
                    sent,
                    markers,
                    rates,
                    every,
                    last,
                    usage,
                },
            );
        }
    }

    /// `pinged` gets the sum of a request's pings, after the last of them.
    pub(super) fn events_until(
        &mut self,
        now: Option<Time>,
        mut pinged: impl FnMut(RequestId, Usage, Option<Rates>),
    ) {
        while let Some(&Reverse((at, event))) = self.events.peek()
            && now.is_none_or(|now| at <= now)
        {
            let again = match event {
                Event::Renew(id) => {
                    let markers = self.marking.markers(id);
                    let call = self.call(self.replay.sent(id), &markers);
                    self.cache.renew(&call.at(at));
                    None
                }
                Event::SendHead(id) => {
                    self.send_head(id, at);
                    None
                }
                Event::Ping(id) => self.ping(id, at, &mut pinged),
            };
            // Moving an event takes half the work of taking it off and putting it back.
            if let Some(again) = again
                && let Some(mut first) = self.events.peek_mut()
            {
                *first = Reverse((again, event));
            } else {
                self.events.pop();
            }
        }
    }

    /// Leaves what the markers of a request would have left of its head at an earlier time.
    fn send_head(&mut self, id: RequestId, at: Time) {
        let sent = self.replay.sent(id);
        if !self.marking.strategy(sent.recorded).caches() {
            return;
        }
        let markers = self.marking.markers(id);
        let whole = self.call(sent, &markers).at(at);
        let keeps_all = self.target(sent).rules.keeps_every_prefix(whole.markers);
        let mut head = Prefix::in_head(sent.prompt.head);
        if self
            .replay
            .edited
            .is_some_and(|it| it.requests.is_unshared(id))
        {
            head = whole.shared_with(Prefix::in_head(sent.recorded.prompt.head));
        }
        let in_head = whole
            .markers
            .partition_point(|it| whole.chains.contains(head, it.at));
        if keeps_all || in_head > 0 {
            self.cache.serve(&Call {
                prompt: head,
                markers: &whole.markers[..in_head],
                implicit: whole.implicit.filter(|_| keeps_all),
                ..whole
            });
        }
    }

    /// Sends a ping, and returns the time of the next.
    fn ping(
        &mut self,
        id: RequestId,
        at: Time,
        pinged: impl FnOnce(RequestId, Usage, Option<Rates>),
    ) -> Option<Time> {
        let pings = self.pings.get_mut(&id)?;
        let target = &self.marking.targets[pings.sent.recorded.route];
        let call = target.call(self.replay.chains(), pings.sent, &pings.markers);
        let call = call.at(at);
        let outcome = self.cache.serve(&call);
        let usage = outcome.usage(target.size(pings.sent));
        pings.usage += usage;
        let more = (pings.last - at).millis() / pings.every.millis();
        if more > 0 {
            let last = at + pings.every.times(more as f64);
            let is_steady = outcome.read == outcome.written_until && !outcome.upgraded;
            if !(is_steady && self.cache.hold(&call, pings.every, last)) {
                return Some(at + pings.every);
            }
            pings.usage += usage.times(more as f64);
        }
        pinged(id, pings.usage, pings.rates);
        self.pings.remove(&id);
        None
    }
}
