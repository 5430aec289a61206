//! Replaying the requests that share one cache. Pings, summary calls and unlogged calls are events
//! among them, so the cache alone decides whether an entry is alive.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::marking::Marking;
use super::{Row, Target};
use crate::provider::{Cache, Call, Miss, Outcome, scaled};
use crate::strategy::KeepAlive;
use crate::strategy::assemble::Summary;
use crate::trace::{Correction, Prefix, Request, RequestId, Surprise, Trace};
use crate::units::{Duration, Time, Tokens, Ttl, Usage};

const LONGEST_KEEP_ALIVE: Duration = Duration::from_mins(7 * 24 * 60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// An unlogged call reused the prompt of this request.
    Renew { request: RequestId },
    /// A ping for the request at this place in the scope, and more of them until `last`.
    Ping {
        place: usize,
        every: Duration,
        last: Time,
    },
}

/// One cache, part of the way through its requests.
pub(crate) struct ScopeRun<'a> {
    marking: &'a Marking<'a>,
    trace: &'a Trace,
    members: &'a [RequestId],
    cache: Box<dyn Cache>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    /// The ledger's row for each of `members`.
    rows: Vec<&'a mut Row>,
}

impl<'a> ScopeRun<'a> {
    /// `members` are in time order, and there is at least one.
    pub(super) fn new(
        marking: &'a Marking<'a>,
        members: &'a [RequestId],
        rows: Vec<&'a mut Row>,
    ) -> ScopeRun<'a> {
        let trace = marking.replay.trace;
        let target = &marking.targets[trace.requests[members[0]].route];
        let renewals = members.iter().filter_map(|&id| {
            let request = &trace.requests[id];
            let at = request.renewed?;
            let parent = request
                .parent
                .filter(|&it| trace.requests[it].route == request.route)?;
            Some(Reverse((at, Event::Renew { request: parent })))
        });
        let cache = target.provider.open(&target.rules);
        ScopeRun {
            marking,
            trace,
            members,
            cache,
            events: renewals.collect(),
            rows,
        }
    }

    /// Serves every request. `before` sees the cache just as each request is about to reach it.
    pub(super) fn finish(
        mut self,
        summaries: &[(RequestId, Summary)],
        mut before: impl FnMut(RequestId, &mut ScopeRun<'a>),
    ) {
        for (place, &id) in self.members.iter().enumerate() {
            self.events_until(Some(self.trace.requests[id].start));
            let later = &summaries[summaries.partition_point(|&(other, _)| other < id)..];
            for &(_, summary) in later.iter().take_while(|&&(other, _)| other == id) {
                self.summarize(place, summary);
            }
            before(id, &mut self);
            self.serve(place);
        }
        self.events_until(None);
    }

    /// Why request `id` cannot read the longest entry that `source` left within `prefix`, or `None`
    /// if it can.
    pub fn why_missed(&mut self, id: RequestId, source: RequestId, prefix: Prefix) -> Option<Miss> {
        let Some(entry) = self.entry_of(source, prefix) else {
            return Some(Miss::NotCached);
        };
        let request = &self.trace.requests[id];
        let markers = self.marking.markers(id);
        self.cache.why_missed(
            entry,
            &self.target(request).call(self.trace, request, &markers),
        )
    }

    fn entry_of(&self, source: RequestId, prefix: Prefix) -> Option<Prefix> {
        let request = &self.trace.requests[source];
        if self.members.binary_search(&source).is_err() || !self.marking.strategy(request).caches()
        {
            return None;
        }
        let target = self.target(request);
        let markers = self.marking.markers(source);
        let call = target.call(self.trace, request, &markers);
        let entry = target.rules.entry_within(prefix, &call)?.at;
        target.rules.caches(call.tokens(entry)).then_some(entry)
    }

    fn target(&self, request: &Request) -> &'a Target<'a> {
        &self.marking.targets[request.route]
    }

    fn serve(&mut self, place: usize) {
        let id = self.members[place];
        let request = &self.trace.requests[id];
        let target = self.target(request);
        let mut outcome = Outcome::default();
        if self.marking.strategy(request).caches() {
            if self.marking.replay.explains
                && let Some(parent) = request.parent
            {
                let miss = self.why_missed(id, parent, self.trace.requests[parent].prompt);
                self.rows[place].miss = miss;
            }
            let markers = self.marking.markers(id);
            let call = target.call(self.trace, request, &markers);
            outcome = self.cache.serve(&call);
            if let Some(correction) = self.trace.calibration.correction(id) {
                outcome.read = corrected_read(correction, &outcome, target, &call, markers.ttl());
            }
            if !target.rules.bills_writes() || !outcome.written_until.is_zero() {
                self.plan_pings(place, target.rules.lifetime(markers.ttl()));
            }
        }
        if !target.bills_short_writes(request, self.trace) {
            outcome.written_until = outcome.long_until;
        }
        let usage = outcome.usage(target.size(request)) + target.fixed(request);
        self.rows[place].bill(usage, target.rates(request));
        self.rows[place].upgraded = outcome.upgraded;
    }

    /// Bills the call that writes a summary just before a request. A fork of the session reads what
    /// the request before it left, if that is still there, and writes nothing.
    fn summarize(&mut self, place: usize, summary: Summary) {
        let request = &self.trace.requests[self.members[place]];
        let target = self.target(request);
        let input = scaled(summary.input, target.scale);
        let mut read = Tokens::ZERO;
        if summary.forks
            && let Some(parent) = request.parent
            && let Some(entry) = self.entry_of(parent, self.trace.requests[parent].prompt)
        {
            let markers = self.marking.markers(parent);
            let call = target.call(self.trace, &self.trace.requests[parent], &markers);
            let call = call.at(request.start);
            if self.cache.why_missed(entry, &call).is_none() {
                self.cache.renew(&call);
                read = target.rules.read_of(call.tokens(entry), input);
            }
        }
        let output = scaled(summary.output, target.scale);
        let usage = Usage {
            uncached: input - read,
            read,
            output,
            ..Usage::default()
        };
        self.rows[place].add_overhead(usage, target.rates(request));
    }

    fn plan_pings(&mut self, place: usize, lifetime: Duration) {
        let id = self.members[place];
        let Some(KeepAlive { every, until }) = self.marking.pings(id) else {
            return;
        };
        let start = self.trace.requests[id].start;
        let every = every.max(KeepAlive::FASTEST);
        let mut last = start + until.min(LONGEST_KEEP_ALIVE);
        if let Some(next) = self.marking.next_start(id) {
            last = last.min(Time::from_unix_millis(next.unix_millis() - 1));
        }
        // No client would ping less often than its entries last, since that keeps nothing warm.
        if every <= lifetime && start + every <= last {
            self.events
                .push(Reverse((start + every, Event::Ping { place, every, last })));
        }
    }

    fn events_until(&mut self, now: Option<Time>) {
        while let Some(&Reverse((at, event))) = self.events.peek()
            && now.is_none_or(|now| at <= now)
        {
            self.events.pop();
            let id = match event {
                Event::Renew { request } => request,
                Event::Ping { place, .. } => self.members[place],
            };
            let request = &self.trace.requests[id];
            let target = self.target(request);
            let markers = self.marking.markers(id);
            let call = target.call(self.trace, request, &markers).at(at);
            match event {
                Event::Renew { .. } => self.cache.renew(&call),
                Event::Ping { place, every, last } => {
                    let usage = self.cache.serve(&call).usage(target.size(request));
                    self.rows[place].add_overhead(usage, target.rates(request));
                    if at + every <= last {
                        self.events.push(Reverse((at + every, event)));
                    }
                }
            }
        }
    }
}

/// A request's read, once what its bill showed and no simulation could know is taken into account.
fn corrected_read(
    correction: Correction,
    outcome: &Outcome,
    target: &Target<'_>,
    call: &Call<'_>,
    ttl: Ttl,
) -> Tokens {
    let scale = |tokens| scaled(tokens, target.scale);
    let is_warm = match correction.reason {
        // A replay that finds more than the recorded one did has found another entry than the one
        // which the provider missed, so the miss does not apply to it.
        Surprise::Missed { expected } if !target.other_cache && outcome.read <= scale(expected) => {
            return outcome.read.min(scale(correction.read));
        }
        Surprise::Missed { .. } => false,
        Surprise::WarmedOutside => true,
        Surprise::Extended { expected } => outcome.read >= scale(expected),
        Surprise::Outlived { lifetime } => target.rules.lifetime(ttl) >= lifetime,
    };
    if !is_warm || !target.keeps_warmth() {
        return outcome.read;
    }
    let keeps_all = target.rules.keeps_every_prefix(call.markers);
    let cacheable = if keeps_all {
        call.tokens(call.prompt)
    } else {
        outcome.written_until
    };
    outcome.read.max(scale(correction.read).min(cacheable))
}
