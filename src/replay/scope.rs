//! Replaying the requests that share one cache, with pings and unlogged calls as events among them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Replay, Row, Target};
use crate::provider::{Cache, Call, Outcome, scaled};
use crate::strategy::{KeepAlive, Outline};
use crate::trace::{Agent, Marker, Markers, Request, Residual};
use crate::units::{Duration, Time, Tokens, Ttl};

const LONGEST_KEEP_ALIVE: Duration = Duration::from_mins(7 * 24 * 60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// An unlogged call reused the prompt of this request of the trace.
    Renew { request: u32 },
    /// A ping for this row of the scope, and more of them until `last`.
    Ping { row: usize, every: Duration, last: Time },
}

struct Run<'a> {
    replay: &'a Replay<'a>,
    targets: &'a [Target<'a>],
    /// Gives a request's successor in its thread.
    next: &'a dyn Fn(u32) -> Option<u32>,
    members: &'a [u32],
    cache: Box<dyn Cache>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    rows: Vec<&'a mut Row>,
}

pub(super) fn replay(
    replay: &Replay<'_>,
    targets: &[Target<'_>],
    next: &dyn Fn(u32) -> Option<u32>,
    members: &[u32],
    rows: Vec<&mut Row>,
) {
    let requests = &replay.trace.requests;
    let of = |&index: &u32| &requests[index as usize];
    let Some(first) = members.first().map(|index| &targets[of(index).route as usize]) else {
        return;
    };
    let renewals = members.iter().map(of).filter_map(|request| {
        let at = request.renewed?;
        let parent = request.parent.filter(|parent| of(parent).route == request.route)?;
        Some(Reverse((at, Event::Renew { request: parent })))
    });
    let mut run = Run {
        replay,
        targets,
        next,
        members,
        cache: first.provider.open(&first.rules),
        events: renewals.collect(),
        rows,
    };
    for (row, index) in members.iter().enumerate() {
        run.events_until(Some(of(index).start));
        run.serve(of(index), row);
    }
    run.events_until(None);
}

impl<'a> Run<'a> {
    fn target(&self, request: &Request) -> &'a Target<'a> {
        &self.targets[request.route as usize]
    }

    fn outline(&self, request: &'a Request) -> Outline<'a> {
        let trace = self.replay.trace;
        Outline {
            chains: &trace.chains,
            layers: &trace.layers,
            prompt: request.prompt,
            agent: trace.thread(request).agent,
            recorded: &request.markers.placed,
            rules: &self.target(request).rules,
        }
    }

    fn markers(&self, request: &'a Request) -> Markers {
        let (target, mut outline) = (self.target(request), self.outline(request));
        let (replanned, mut implicit);
        implicit = request.markers.implicit;
        if target.moved {
            let ttl = target.carried_ttl(&request.markers);
            let places = [outline.system_end(), outline.end()].into_iter().flatten();
            replanned = places.map(|at| Marker { at, ttl }).collect::<Vec<_>>();
            (outline.recorded, implicit) = (&replanned, Some(ttl));
        }
        let mut wanted = self.replay.strategy.mark(&outline);
        let asked = self.replay.ttl.map(|asked| asked.ttl);
        if let Some(ttl) = asked {
            wanted.iter_mut().for_each(|marker| marker.ttl = ttl);
        }
        target.note_wishes(&wanted);
        let placed = outline.fit_to_rules(wanted);
        // A marker on the last block sets the TTL of the provider's own breakpoint there.
        let at_end =
            placed.last().filter(|marker| marker.at == request.prompt).map(|marker| marker.ttl);
        let implicit =
            implicit.map(|recorded| target.rules.clamp(asked.or(at_end).unwrap_or(recorded)));
        Markers { placed, implicit }
    }

    fn serve(&mut self, request: &'a Request, row: usize) {
        let (trace, target) = (self.replay.trace, self.target(request));
        let mut outcome = Outcome::default();
        if self.replay.strategy.caches() {
            let markers = self.markers(request);
            let call = target.call(trace, request, &markers);
            outcome = self.cache.serve(&call);
            outcome.read = with_evidence(&outcome, request, target, &call, markers.ttl());
            if !target.rules.bills_writes() || !outcome.written_until.is_zero() {
                self.plan_pings(request, row, target.rules.lifetime(markers.ttl()));
            }
        }
        if !target.bills_short_writes(request, trace) {
            outcome.written_until = outcome.long_until;
        }
        let usage = outcome.usage(target.size(request)) + target.fixed(request);
        *self.rows[row] =
            Row { upgraded: outcome.upgraded, ..Row::new(usage, target.rates(request)) };
    }

    fn plan_pings(&mut self, request: &'a Request, row: usize, lifetime: Duration) {
        let outline = self.outline(request);
        let [busy, idle] = [false, true].map(|idle| self.replay.strategy.warm(&outline, idle));
        if busy.or(idle).is_none() {
            return;
        }
        let next =
            (self.next)(self.members[row]).map(|at| &self.replay.trace.requests[at as usize]);
        let wanted = match next {
            Some(next) if !next.turn => busy,
            // A client knows that a subagent is done, but not that a person has left for good.
            None if outline.agent == Agent::Subagent => None,
            _ => idle,
        };
        let Some(KeepAlive { every, until }) = wanted else { return };
        let every = every.max(KeepAlive::FASTEST);
        let limit = request.start + until.min(LONGEST_KEEP_ALIVE);
        let last = next
            .map_or(limit, |next| limit.min(Time::from_unix_millis(next.start.unix_millis() - 1)));
        // A ping that comes after the entry has expired keeps nothing warm.
        if every <= lifetime && request.start + every <= last {
            self.events.push(Reverse((request.start + every, Event::Ping { row, every, last })));
        }
    }

    fn events_until(&mut self, now: Option<Time>) {
        while let Some(&Reverse((at, event))) = self.events.peek()
            && now.is_none_or(|now| at <= now)
        {
            self.events.pop();
            let index = match event {
                Event::Renew { request } => request,
                Event::Ping { row, .. } => self.members[row],
            };
            let request = &self.replay.trace.requests[index as usize];
            let (target, markers) = (self.target(request), self.markers(request));
            let call = Call {
                start: at,
                readable: at,
                ..target.call(self.replay.trace, request, &markers)
            };
            match event {
                Event::Renew { .. } => self.cache.renew(&call),
                Event::Ping { row, every, last } => {
                    let usage = self.cache.serve(&call).usage(target.size(request));
                    self.rows[row].add_overhead(usage, target.rates(request));
                    self.events
                        .extend((at + every <= last).then_some(Reverse((at + every, event))));
                }
            }
        }
    }
}

/// The read, once what the bill showed and no simulation could know is taken into account.
fn with_evidence(
    outcome: &Outcome,
    request: &Request,
    target: &Target<'_>,
    call: &Call<'_>,
    ttl: Ttl,
) -> Tokens {
    let (Some(residual), Some(billed)) = (request.residual, request.prompt_bill()) else {
        return outcome.read;
    };
    let scale = |tokens| scaled(tokens, target.scale);
    let warm = match residual {
        // Where this replay finds more than the recorded one did, it is on to something else.
        Residual::Missed { expected } if !target.moved && outcome.read <= scale(expected) => {
            return outcome.read.min(scale(billed.read));
        }
        Residual::Missed { .. } => false,
        Residual::SharedWarm => true,
        Residual::Extended { expected } => outcome.read >= scale(expected),
        Residual::Late { lifetime } => target.rules.lifetime(ttl) >= lifetime,
    };
    let cacheable =
        if target.rules.bills_writes() { outcome.written_until } else { call.tokens(call.prompt) };
    if warm && target.keeps_warmth() {
        outcome.read.max(scale(billed.read).min(cacheable))
    } else {
        outcome.read
    }
}
