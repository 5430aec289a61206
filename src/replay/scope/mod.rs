//! Replaying the requests that share one cache. Pings, summary calls and unlogged calls are events
//! among them, so the cache alone decides whether an entry is alive.

mod events;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::black_box;
use std::ops::Range;

use events::{Event, Pings};
use foldhash::HashMap;

use super::marking::Marking;
use super::{Replay, Row, Target};
use crate::provider::{Cache, Call, Miss, Outcome, scaled};
use crate::strategy::assemble::Summary;
use crate::trace::{Correction, Markers, Prefix, RequestId, Sent, Surprise};
use crate::units::{Time, Tokens, Ttl, Usage};

/// So many requests are fetched from memory at a time.
const BATCH: usize = 64;

/// The row of every request. Only a cache with a request that `matters` is replayed, and the others'
/// rows are as `known`.
///
/// All caches advance together, so that requests and rows are passed in the order in which they lie
/// in memory. That is faster than a thread for each cache, and an analysis runs many replays at once.
pub(super) fn run_all(
    marking: &Marking<'_>,
    summaries: &[(RequestId, Summary)],
    matters: impl Fn(RequestId) -> bool,
    known: impl Fn(RequestId) -> Row,
) -> Vec<Row> {
    let schedule = &marking.schedule;
    let is_replayed = schedule.scopes_with(matters);
    let mut runs = Vec::from_iter(schedule.scopes.iter().map(|_| None));
    let mut summaries = summaries.iter().peekable();
    let mut rows: Vec<Row> = Vec::with_capacity(schedule.slots.len());
    for (id, slot) in (0..).map(RequestId).zip(&schedule.slots) {
        if id.index().is_multiple_of(BATCH) {
            fetch(
                &marking.replay,
                id.index()..schedule.slots.len().min(id.index() + BATCH),
            );
        }
        let own = std::iter::from_fn(|| summaries.next_if(|&&(other, _)| other == id));
        let Some(scope) = slot.scope().filter(|&scope| is_replayed[scope]) else {
            own.for_each(drop);
            rows.push(slot.scope().map_or_else(Row::default, |_| known(id)));
            continue;
        };
        let run = runs[scope].get_or_insert_with(|| Box::new(ScopeRun::new(marking, id)));
        let start = marking.replay.trace.requests[id].start;
        run.events_until(Some(start), |id, usage, rates| {
            rows[id].add_overhead(usage, rates)
        });
        rows.push(Row::default());
        own.for_each(|&(_, summary)| run.summarize(id, summary, &mut rows[id]));
        run.serve(id, &mut rows[id]);
        if id == schedule.scopes[scope].last {
            run.events_until(None, |id, usage, rates| rows[id].add_overhead(usage, rates));
            runs[scope] = None;
        }
    }
    rows
}

/// Brings what some requests need into the processor's cache. Here its waits for memory overlap,
/// while in serving a request they would come one after another.
fn fetch(replay: &Replay<'_>, requests: Range<usize>) {
    let chains = replay.chains();
    for id in requests.map(RequestId::new) {
        let sent = replay.sent(id);
        let request = sent.recorded;
        black_box((
            request.start,
            request.first_token,
            request.billed_at,
            request.billed,
            request.tariff,
        ));
        black_box((
            sent.size,
            sent.markers.last().copied(),
            replay.correction(id),
        ));
        black_box((
            replay.trace.thread(request).agent,
            chains.depth(sent.prompt.history),
            chains.branch(sent.prompt.history),
        ));
    }
}

/// One cache, part of the way through its requests.
pub(crate) struct ScopeRun<'a> {
    marking: &'a Marking<'a>,
    replay: &'a Replay<'a>,
    scope: Option<usize>,
    cache: Box<dyn Cache>,
    events: BinaryHeap<Reverse<(Time, Event)>>,
    pings: HashMap<RequestId, Pings<'a>>,
}

impl<'a> ScopeRun<'a> {
    /// The empty cache that the request `first` is the first to reach.
    fn new(marking: &'a Marking<'a>, first: RequestId) -> ScopeRun<'a> {
        let replay = &marking.replay;
        let scope = marking.schedule.slots[first].scope();
        let target = &marking.targets[replay.trace.requests[first].route];
        ScopeRun {
            marking,
            replay,
            scope,
            cache: target.provider.open(&target.rules),
            events: events::known(marking, scope).map(Reverse).collect(),
            pings: HashMap::default(),
        }
    }

    /// Serves the `members` of one scope. `before` sees the cache just as each is about to reach it.
    pub(super) fn observe(
        marking: &'a Marking<'a>,
        members: &[RequestId],
        mut before: impl FnMut(RequestId, &mut ScopeRun<'a>),
    ) {
        let mut run = ScopeRun::new(marking, members[0]);
        for &id in members {
            run.events_until(Some(run.replay.trace.requests[id].start), |_, _, _| {});
            before(id, &mut run);
            run.serve(id, &mut Row::default());
        }
    }

    /// Why request `id` cannot read the longest entry that `source` left within `prefix`, or `None`
    /// if it can.
    pub fn why_missed(&mut self, id: RequestId, source: RequestId, prefix: Prefix) -> Option<Miss> {
        let markers = self.marking.markers(id);
        self.why_call_missed(&self.call(self.replay.sent(id), &markers), source, prefix)
    }

    fn why_call_missed(
        &mut self,
        call: &Call<'_>,
        source: RequestId,
        prefix: Prefix,
    ) -> Option<Miss> {
        match self.entry_of(source, prefix) {
            Some(entry) => self.cache.why_missed(entry, call),
            None => Some(Miss::NotCached),
        }
    }

    fn entry_of(&self, source: RequestId, prefix: Prefix) -> Option<Prefix> {
        let sent = self.replay.sent(source);
        let is_here = self.marking.schedule.slots[source].scope() == self.scope;
        if !is_here || !self.marking.strategy(sent.recorded).caches() {
            return None;
        }
        let rules = &self.target(sent).rules;
        let markers = self.marking.markers(source);
        let call = self.call(sent, &markers);
        let entry = rules.entry_within(prefix, &call)?.at;
        rules.caches(call.tokens(entry)).then_some(entry)
    }

    fn target(&self, sent: Sent<'_>) -> &'a Target<'a> {
        &self.marking.targets[sent.recorded.route]
    }

    fn call<'c>(&self, sent: Sent<'_>, markers: &'c Markers) -> Call<'c>
    where
        'a: 'c,
    {
        self.target(sent).call(self.replay.chains(), sent, markers)
    }

    fn serve(&mut self, id: RequestId, row: &mut Row) {
        let sent = self.replay.sent(id);
        let request = sent.recorded;
        let target = self.target(sent);
        let rates = target.rates(sent);
        let mut outcome = Outcome::default();
        if self.marking.strategy(request).caches() {
            let markers = self.marking.markers(id);
            let call = self.call(sent, &markers);
            if self.replay.explains
                && let Some(parent) = request.parent
            {
                row.miss = self.why_call_missed(&call, parent, self.replay.sent(parent).prompt);
            }
            outcome = self.cache.serve(&call);
            if let Some(correction) = self.replay.correction(id) {
                outcome.read = corrected_read(correction, &outcome, target, &call, markers.ttl());
            }
            if (!target.rules.bills_writes() || !outcome.written_until.is_zero())
                && let Some(keep_alive) = self.marking.pings(id)
            {
                self.plan_pings(id, keep_alive, markers.into_owned(), rates);
            }
        }
        if !target.bills_short_writes(request, self.replay.trace) {
            outcome.written_until = outcome.long_until;
        }
        row.bill(
            outcome.usage(target.size(sent)) + target.fixed(request),
            rates,
        );
        row.upgraded = outcome.upgraded;
    }

    /// Bills the call that writes a summary just before a request. A fork of the session reads what
    /// the request before it left, if that is still there, and writes nothing.
    fn summarize(&mut self, id: RequestId, summary: Summary, row: &mut Row) {
        let sent = self.replay.sent(id);
        let target = self.target(sent);
        let input = scaled(summary.input, target.scale);
        let mut read = Tokens::ZERO;
        if summary.forks
            && let Some(parent) = sent.recorded.parent
            && let before = self.replay.sent(parent)
            && let Some(entry) = self.entry_of(parent, before.prompt)
        {
            let markers = self.marking.markers(parent);
            let call = target.call(self.replay.chains(), before, &markers);
            let call = call.at(sent.recorded.start);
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
        row.add_overhead(usage, target.rates(sent));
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
