//! Predicting each read of a transcript before its bill is looked at.
//!
//! A transcript holds no prompts, so each is guessed from earlier bills and from the request's own
//! size, time, model and TTL. The guess goes to the provider's real cache, and what that reads is
//! the prediction. Only then is the bill used, to tell the cache what the prompt must have been.
//!
//! For example, a bill shows 10,000 tokens cached, and the next request has 12,000. It is guessed to
//! be those 10,000 and 2,000 new ones, so the cache predicts a read of 10,000, or none if the entry
//! has expired. If the bill then shows a read of 3,000, the guess was wrong: the cache is sent a
//! system prefix of 3,000 tokens and 9,000 new ones, and later guesses build on that.

use std::cmp::Reverse;

use foldhash::HashMap;
use rayon::prelude::*;

use super::observed::Observed;
use crate::error::Result;
use crate::provider::Call;
use crate::replay::{Replay, Target};
use crate::trace::{
    Agent, Block, Chains, Evidence, Kind, Marker, Name, Node, Prefix, Request, RequestId, Thread,
    Trace,
};
use crate::units::{Time, Tokens, Usage};

/// After a switch of model, so many requests back are searched for one to the present model.
const SWITCH_LOOKBACK: usize = 10;
/// A prompt that keeps this share of the one before has lost something near its end, not its start.
const TRIMMED: f64 = 0.99;

/// Threads with the same agent, project and client version are taken to send one system prefix.
type ThreadKind<'a> = (Agent, &'a Option<Name>, &'a Option<Name>);

/// One request's prompts, each up to its last marker.
#[derive(Clone, Copy)]
struct Step {
    id: RequestId,
    /// The earlier step that it continues.
    source: Option<u32>,
    /// What an unlogged call sent in between: the source's prompt and its reply.
    unlogged: Option<Prefix>,
    guessed: Prefix,
    /// The prompt as its bill shows it.
    learned: Prefix,
    /// The size of its conversation's first prompt. A shorter read ends in the system prefix.
    opening: Tokens,
}

/// For each request of a transcript: its predicted bill, and whether the entry that its parent left
/// was there to be read.
pub(super) fn predict(
    replay: Replay<'_>,
    bills: &[Observed],
) -> Result<(Vec<Option<Usage>>, Vec<bool>)> {
    let trace = replay.trace;
    let targets = replay.targets()?;
    let mut predictions = vec![None; trace.len()];
    let mut was_alive = vec![false; trace.len()];
    let mut scopes = replay.scopes(&targets);
    let is_transcript = |thread: &Thread| thread.evidence == Evidence::Usage;
    if !trace.threads.iter().all(is_transcript) {
        for members in &mut scopes {
            members.retain(|&id| trace.is_transcript(&trace.requests[id]));
        }
        scopes.retain(|members| !members.is_empty());
    }
    let mut places = vec![0; trace.len()];
    for members in &scopes {
        for (place, &id) in members.iter().enumerate() {
            places[id] = place as u32;
        }
    }
    let in_scope = |members: &Vec<RequestId>| {
        let mut guesser = Guesser::new(trace, bills, &places, members.len());
        members.iter().for_each(|&id| guesser.add(id));
        guesser.ask(&targets[trace.requests[members[0]].route])
    };
    let answers: Vec<_> = scopes.par_iter().map(in_scope).collect();
    for (members, answers) in scopes.iter().zip(answers) {
        for (&id, answer) in members.iter().zip(answers) {
            (predictions[id], was_alive[id]) = answer;
        }
    }
    Ok((predictions, was_alive))
}

/// Makes the steps of one cache. All are made before the cache is asked, since it needs a finished
/// tree, but none uses a later bill than its own.
struct Guesser<'a> {
    trace: &'a Trace,
    bills: &'a [Observed],
    /// By request, its place among the steps of its own cache.
    places: &'a [u32],
    chains: Chains,
    steps: Vec<Step>,
    /// Reads of equal size are taken to be one system prefix.
    heads_by_size: HashMap<Tokens, Node>,
    latest_heads: HashMap<ThreadKind<'a>, Node>,
}

impl<'a> Guesser<'a> {
    fn new(trace: &'a Trace, bills: &'a [Observed], places: &'a [u32], steps: usize) -> Self {
        let mut chains = Chains::default();
        // A step adds one block, and another where its guess was wrong.
        chains.reserve(steps + steps / 4);
        Guesser {
            trace,
            bills,
            places,
            chains,
            steps: Vec::with_capacity(steps),
            heads_by_size: HashMap::default(),
            latest_heads: HashMap::default(),
        }
    }

    fn add(&mut self, id: RequestId) {
        let request = &self.trace.requests[id];
        let source = self.source_of(request);
        let before = source.map(|source| self.steps[source]);

        let (mut kept, end) = self.guess(request, before);
        let mut unlogged = None;
        if let Some(before) = before
            && request.renewed.is_some()
        {
            let with_reply = self.chains.tokens(before.learned) + self.bills[before.id].bill.output;
            unlogged = Some(before.learned);
            if kept == before.learned && with_reply < end {
                kept = self.extended(kept, with_reply);
                unlogged = Some(kept);
            }
        }
        let guessed = self.extended(kept, end);

        let Observed { bill, cached, .. } = self.bills[id];
        let opening = before.map_or(cached, |before| before.opening);
        let earlier = before.map(|before| before.learned).unwrap_or_default();
        let is_hit = earlier != Prefix::default() && bill.read >= self.chains.tokens(earlier);
        let shown = if is_hit {
            earlier
        } else if !bill.read.is_zero() && bill.read < opening {
            let block = Block::opaque(Kind::System, bill.read);
            let new = || self.chains.push_new(Node::ROOT, block);
            let head = *self.heads_by_size.entry(bill.read).or_insert_with(new);
            self.latest_heads.insert(self.kind_of(request), head);
            Prefix::in_head(head)
        } else {
            Prefix::in_head(kept.head)
        };
        let learned = if (shown, cached) == (kept, end) {
            guessed
        } else {
            self.extended(shown, cached)
        };
        let source = source.map(|source| source as u32);
        self.steps.push(Step {
            id,
            source,
            unlogged,
            guessed,
            learned,
            opening,
        });
    }

    /// The place of the step that a request continues.
    fn source_of(&self, request: &Request) -> Option<usize> {
        let mut ancestor = request.parent?;
        for _ in 0..SWITCH_LOOKBACK {
            let place = self.places[ancestor] as usize;
            if self.steps.get(place).is_some_and(|it| it.id == ancestor) {
                return Some(place);
            }
            ancestor = self.trace.requests[ancestor].parent?;
        }
        None
    }

    fn kind_of(&self, request: &'a Request) -> ThreadKind<'a> {
        let thread = self.trace.thread(request);
        (thread.agent, &thread.project, &request.version)
    }

    /// The earlier prefix that a request likely begins with, and where its last marker likely is.
    /// It must not look at the request's own bill.
    fn guess(&self, request: &'a Request, before: Option<Step>) -> (Prefix, Tokens) {
        let usual_head = || {
            let latest = self.latest_heads.get(&self.kind_of(request));
            latest.copied().unwrap_or_default()
        };
        let Some(before) = before else {
            return (Prefix::in_head(usual_head()), request.size);
        };
        let cached = self.bills[before.id].cached;
        let size = self.bills[before.id].bill.prompt();
        if cached.is_zero() {
            // If the last prompt was long enough to be cached and was not, neither will this one be.
            return (
                Prefix::default(),
                if request.size > size.times(2.0) {
                    request.size
                } else {
                    cached
                },
            );
        }
        let end = request.size - (size - cached);
        if !request.compacted && request.size >= cached.times(TRIMMED) {
            let kept = self.chains.within(before.learned, request.size);
            return (kept, end.max(self.chains.tokens(kept)));
        }
        let own_head = Some(before.learned.head).filter(|&head| head != Node::ROOT);
        (Prefix::in_head(own_head.unwrap_or_else(usual_head)), end)
    }

    /// A prompt of `length` tokens that begins with `start`, if that fits.
    fn extended(&mut self, start: Prefix, length: Tokens) -> Prefix {
        let start = self.chains.within(start, length);
        let more = length - self.chains.tokens(start);
        if more.is_zero() {
            return start;
        }
        let history = self
            .chains
            .push_new(start.history, Block::opaque(Kind::Human, more));
        Prefix { history, ..start }
    }

    /// Sends the steps through a cache, and gives for each what [`predict`] does.
    fn ask(&self, target: &Target<'_>) -> Vec<(Option<Usage>, bool)> {
        let requests = &self.trace.requests;
        let mut cache = target.provider.open(&target.rules);
        let unlogged = |step: &Step| {
            let prompt = step.unlogged?;
            Some((requests[step.id].renewed?, step.source?, prompt))
        };
        let mut unlogged: Vec<(Time, u32, Prefix)> =
            self.steps.iter().filter_map(unlogged).collect();
        unlogged.sort_by_key(|&(at, ..)| Reverse(at));

        let mut answers = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let request = &requests[step.id];
            while let Some((at, source, prompt)) = unlogged.pop_if(|next| next.0 <= request.start) {
                let source = self.steps[source as usize];
                self.send(source.id, prompt, target, |call| {
                    // As in a replay, a call that nobody was billed for brings no dead entry back.
                    if cache.why_missed(source.learned, &call.at(at)).is_none() {
                        cache.serve(&call.at(at));
                    }
                });
            }
            let entry = step
                .source
                .map(|source| self.steps[source as usize].learned);
            let (is_alive, mut outcome) = self.send(step.id, step.guessed, target, |call| {
                let is_alive = entry.is_some_and(|entry| cache.why_missed(entry, call).is_none());
                (is_alive, cache.serve(call))
            });
            if step.learned != step.guessed {
                self.send(step.id, step.learned, target, |call| cache.serve(call));
            }
            if !target.bills_short_writes(request, self.trace) {
                outcome.written_until = outcome.long_until;
            }
            let predicted = request.cache_counts.then(|| outcome.usage(request.size));
            answers.push((predicted, is_alive));
        }
        answers
    }

    /// Hands on the call that a request makes with `prompt`, marked at its head and at its end.
    fn send<T>(
        &self,
        id: RequestId,
        prompt: Prefix,
        target: &Target<'_>,
        to_cache: impl FnOnce(&Call<'_>) -> T,
    ) -> T {
        let request = &self.trace.requests[id];
        let ttl = target.rules.clamp(self.bills[id].ttl);
        let markers = [Prefix::in_head(prompt.head), prompt].map(|at| Marker { at, ttl });
        to_cache(&Call {
            chains: &self.chains,
            prompt,
            markers: if self.bills[id].marked { &markers } else { &[] },
            implicit: Some(ttl),
            start: request.start,
            readable: target.readable(request),
            scale: None,
        })
    }
}
