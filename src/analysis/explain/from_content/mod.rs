//! Misses in logs that show their prompts, as text or as hashes.
//!
//! A request is held against the one that it continues. If it opens a conversation, it is held
//! against the recent request that began most like it.

use foldhash::HashMap;

use super::context::ExplainContext;
use super::finding::Finding;
use super::head::{self, HeadChange, LayerChange, Pair};
use super::history::{self, Rewrite, Undo};
use super::recent_requests::RecentRequests;
use super::{Cause, from_usage, unchanged_prefix};
use crate::analysis::Selection;
use crate::error::Result;
use crate::provider::Miss;
use crate::replay::{Scope, ScopeRun};
use crate::trace::{Node, Prefix, Request, RequestId, Trace};
use crate::units::{Tokens, Ttl};

/// Sessions with so many blocks of history in common are a fork, and no coincidence.
const FORKED_BLOCKS: u32 = 3;

/// A request's miss, if it has one, and what mending its prompt would take.
#[derive(Default)]
pub(super) struct Diagnosis {
    pub finding: Option<Finding>,
    /// The request that it was held against.
    pub pair: Option<Pair>,
    /// The layers of its head that differ from that one's, and how.
    pub layers: Vec<LayerChange>,
    pub is_entangled: bool,
    /// How its history differs, and how to undo that.
    pub rewrite: Option<(Cause, Undo)>,
    /// How much of a changed prompt had been sent before.
    pub sent_before: Option<Tokens>,
    /// The intact prefix that it did not read.
    pub unread: Option<Prefix>,
}

/// A diagnosis for each request that has a prompt, in time order.
pub(super) fn diagnose(
    selection: &Selection<'_>,
    context: &ExplainContext<'_>,
) -> Result<Vec<(RequestId, Diagnosis)>> {
    if context
        .trace
        .iter()
        .all(|(index, _)| context.is_transcript(index))
    {
        return Ok(Vec::new());
    }
    let relatives = &relatives(selection, context);
    selection.replay().observe(|members| {
        let mut members = members.to_vec();
        members.retain(|&index| !context.is_transcript(index));
        let mut earlier = RecentRequests::new(context.trace, &members);
        let mut senders: HashMap<Node, RequestId> = HashMap::default();
        let each = move |index: RequestId, cache: &mut ScopeRun<'_>| {
            if context.is_transcript(index) {
                return None;
            }
            let continued = relatives[index].and_then(|old| continued(old, index, context));
            let mut diagnosis = match continued {
                Some(comparison) => comparison.judge(&earlier, cache, context),
                None => opener(index, &earlier, cache, context),
            };
            earlier.pass(index);
            let instructions = context.request(index).head_with_instructions;
            if let Some(sender) = instructions.and_then(|head| senders.insert(head, index)) {
                diagnosis.note_repeated_instructions(index, sender, context);
            }
            Some(diagnosis)
        };
        (!members.is_empty()).then_some(each)
    })
}

impl Diagnosis {
    /// Notes that a request paid in full for the instructions that `sender` had sent before it.
    fn note_repeated_instructions(
        &mut self,
        index: RequestId,
        sender: RequestId,
        context: &ExplainContext<'_>,
    ) {
        let tokens = context.uncached_instructions(index);
        let would_expire = Finding::expiry(Some(Miss::NotCached), index, sender, context).is_some();
        if would_expire || !context.is_notable(index, context.paid(index).read + tokens) {
            return;
        }
        let detail = "this model puts `instructions` after the input, where nothing is cached";
        self.finding = Some(match self.finding.take() {
            Some(other) if other.cause != Cause::Cold => other.and([Cause::InstructionsLast]),
            _ => Finding::new(Cause::InstructionsLast, detail).losing(tokens),
        });
    }
}

/// For each request, its parent, or else the request of another thread that it is a fork of.
fn relatives(selection: &Selection<'_>, context: &ExplainContext<'_>) -> Vec<Option<RequestId>> {
    let trace = context.trace;
    let chains = &trace.chains;
    let mut by_opening: HashMap<Node, RequestId> = HashMap::default();
    let parents = parents_by_prompt(trace);
    let relative = |index: RequestId| {
        let request = context.request(index);
        let thread = trace.thread(request);
        let history = request.prompt.history;
        let is_fork = |&other: &RequestId| {
            let other = context.request(other);
            let shared = chains.depth(chains.common_node(history, other.prompt.history));
            let shares_cache = selection.scope == Scope::Workspace
                && (other.route, &trace.thread(other).workspace)
                    == (request.route, &thread.workspace);
            if trace.thread(other).session == thread.session {
                shared > 0 && chains.depth(history) >= FORKED_BLOCKS
            } else {
                shares_cache && shared >= FORKED_BLOCKS
            }
        };
        // Each workspace has threads of its own, so a conversation that moves to another has no link.
        let has_moved = |&other: &RequestId| {
            let other = context.request(other);
            trace.thread(other).workspace != thread.workspace
                && trace.thread(other).user == thread.user
                && other.prompt.history != history
                && other.prompt.history != Node::ROOT
                && chains.begins(other.prompt.history, history)
        };
        let alike = by_opening.insert(chains.first(history), index);
        alike
            .filter(has_moved)
            .or(parents[index])
            .or_else(|| alike.filter(is_fork))
    };
    trace.iter().map(|(index, _)| index).map(relative).collect()
}

/// Each request's parent. Where prompts take turns in a thread, as a router's and an agent's do,
/// neither is an edit of the other, and a request continues the last one with its own prompt.
fn parents_by_prompt(trace: &Trace) -> Vec<Option<RequestId>> {
    let key = |request: &Request| {
        let prompt = trace.layers.prompt(request.prompt.head);
        (request.thread, prompt.map(|prompt| &prompt.name))
    };
    let last_uses: HashMap<_, RequestId> = trace.iter().map(|(id, it)| (key(it), id)).collect();
    let mut latest = HashMap::default();
    let parent = |(id, request): (RequestId, &Request)| {
        let same_prompt = latest.insert(key(request), id);
        let parents_key = key(trace.parent(request)?);
        let takes_turns = parents_key.0 == request.thread
            && parents_key != key(request)
            && (same_prompt.is_some() || last_uses[&parents_key] > id);
        if takes_turns {
            same_prompt
        } else {
            request.parent
        }
    };
    trace.iter().map(parent).collect()
}

struct Comparison {
    pair: Pair,
    head: Option<HeadChange>,
    history: Option<Rewrite>,
    /// How much of the new prompt would be read if it had not changed.
    repeated: Tokens,
}

/// `None` where `new` turns out to be about something else, like a call for a title.
fn continued(old: RequestId, new: RequestId, context: &ExplainContext<'_>) -> Option<Comparison> {
    let pair = Pair {
        old,
        new,
        continues: true,
    };
    let chains = &context.trace.chains;
    let [before, after] = [old, new].map(|index| context.request(index));
    let common = chains.common_node(before.prompt.history, after.prompt.history);
    let mut history = history::compare(pair, context);
    let is_unrelated = common == Node::ROOT && history.as_ref().is_some_and(|it| !it.rejoins);
    let free = history.take_if(|rewrite| is_free(rewrite, common, pair, context));
    let head = head::compare(pair, history.as_ref().map(|it| it.finding.cause), context);
    let is_same_program = before.route == after.route && head.as_ref().is_none_or(|it| it.is_alike);
    if is_unrelated && !is_same_program {
        return None;
    }
    let whole_head = chains.length(after.prompt.head);
    let repeated = match &history {
        Some(rewrite) if rewrite.undo.is_some() => whole_head + rewrite.repeated,
        Some(_) => after.size,
        None if common == before.prompt.history || free.is_some() => {
            whole_head + chains.length(common)
        }
        None if common == Node::ROOT => return None,
        None => head.as_ref().map_or(whole_head, |head| head.shared) + chains.length(common),
    };
    Some(Comparison {
        pair,
        head,
        history,
        repeated,
    })
}

/// Whether a change to the history, after the `common` part, touches only what was not meant to be
/// cached: all that lies behind the last marker, or a short tail where every prefix is kept.
fn is_free(rewrite: &Rewrite, common: Node, pair: Pair, context: &ExplainContext<'_>) -> bool {
    let chains = &context.trace.chains;
    let before = context.request(pair.old);
    match context.last_breakpoint(pair.old) {
        Some(last) => chains.begins(last.history, common),
        None if context.needs_markers(pair.old) => true,
        None => {
            let tail = chains.length(before.prompt.history) - chains.length(common);
            // The question after a clock is sent again without it, and is as short.
            let is_clock = rewrite.finding.cause == Cause::Timestamp;
            (is_clock || !rewrite.rejoins) && tail <= context.slack(pair.new, before.size)
        }
    }
}

fn opener(
    index: RequestId,
    earlier: &RecentRequests<'_>,
    cache: &mut ScopeRun<'_>,
    context: &ExplainContext<'_>,
) -> Diagnosis {
    let request = context.request(index);
    let chains = &context.trace.chains;
    // What no TTL could have kept is cold, not expired.
    let longest = context.rules(index).lifetime(Ttl::Long);
    let closest = earlier.closest(index, longest);
    let compare = |old: RequestId| {
        let pair = Pair {
            old,
            new: index,
            continues: false,
        };
        let head = head::compare(pair, None, context);
        let history = head
            .is_none()
            .then(|| history::compare(pair, context))
            .flatten();
        let repeated = match (&head, &history) {
            (Some(head), _) if head.is_alike => head.shared,
            (_, Some(rewrite)) if rewrite.undo.is_some() => {
                chains.length(request.prompt.head) + rewrite.repeated
            }
            _ => return None,
        };
        Some(Comparison {
            pair,
            head,
            history,
            repeated,
        })
    };
    let shared = closest.map(|old| chains.common(request.prompt, context.request(old).prompt));
    let similar = earlier.similar(index, shared.unwrap_or_default().head, longest);
    let is_head_known = shared.is_some_and(|shared| shared.head == request.prompt.head);
    let rearranged = if is_head_known {
        None
    } else {
        earlier.rearranged(index, longest)
    };
    let mut candidates: Vec<RequestId> = [rearranged, similar, closest]
        .into_iter()
        .flatten()
        .collect();
    candidates.dedup();
    let near = candidates.into_iter().find_map(compare);
    let mut diagnosis = near
        .map(|near| near.judge(earlier, cache, context))
        .unwrap_or_default();

    if let (None, Some(old)) = (&diagnosis.finding, closest) {
        let exact = intact(
            Pair {
                old,
                new: index,
                continues: false,
            },
            cache,
            context,
        );
        if diagnosis.pair.is_none() || exact.finding.is_some() {
            diagnosis = exact;
        }
    }
    let is_cold = diagnosis.finding.is_none() && context.paid(index).read.is_zero();
    if is_cold {
        diagnosis.finding = Some(Finding::cold().losing(context.cached(index)));
    }
    diagnosis
}

fn intact(pair: Pair, cache: &mut ScopeRun<'_>, context: &ExplainContext<'_>) -> Diagnosis {
    let (finding, unread) = unchanged_prefix::diagnose(pair.new, pair.old, cache, context).unzip();
    Diagnosis {
        finding,
        unread,
        pair: Some(pair),
        ..Diagnosis::default()
    }
}

impl Comparison {
    fn judge(
        self,
        earlier: &RecentRequests<'_>,
        cache: &mut ScopeRun<'_>,
        context: &ExplainContext<'_>,
    ) -> Diagnosis {
        let pair = self.pair;
        let destination = from_usage::destination(pair.new, pair.old, context);
        let only_history = destination.is_none() && self.head.is_none();
        let is_behind_marker = destination.is_none()
            && context
                .last_breakpoint(pair.old)
                .is_some_and(|last| context.trace.chains.contains(self.intact(context), last));
        let of_head = self.head.as_ref().and_then(|head| head.finding.clone());
        let mut changes = [
            destination,
            of_head,
            self.history.as_ref().map(|it| it.finding.clone()),
        ];
        // A client that compacts rebuilds its head too, so the compaction comes first.
        if context.request(pair.new).compacted {
            changes.swap(1, 2);
        }
        let change = Finding::first_of(changes.into_iter().flatten());
        let diagnosis = match change.and_then(|change| self.loss(change, only_history, context)) {
            _ if is_behind_marker => intact(pair, cache, context),
            None if only_history => intact(pair, cache, context),
            change => {
                let finding =
                    change.map(|change| self.with_expiry(change, earlier, cache, context));
                Diagnosis {
                    finding,
                    pair: Some(pair),
                    sent_before: Some(self.sent_before(context)),
                    ..Diagnosis::default()
                }
            }
        };
        Diagnosis {
            is_entangled: self.head.as_ref().is_some_and(|head| head.is_entangled),
            layers: self.head.map(|head| head.layers).unwrap_or_default(),
            rewrite: self
                .history
                .and_then(|it| Some((it.finding.cause, it.undo?))),
            ..diagnosis
        }
    }

    /// How much of the new prompt the old one had, leaving out a summary or a layer's new text.
    fn sent_before(&self, context: &ExplainContext<'_>) -> Tokens {
        let head = context.request(self.pair.new).prompt.head;
        let whole_head = context.trace.chains.length(head);
        let layers = self.head.iter().flat_map(|head| &head.layers);
        // A changed value is too small to matter, and a log without text does not show its size.
        let novel = layers
            .filter_map(|layer| layer.novel)
            .filter(|&novel| novel > head::VALUE);
        match &self.history {
            Some(rewrite) => whole_head + rewrite.repeated - novel.sum(),
            None if self.pair.continues => self.repeated - novel.sum(),
            None => self.repeated,
        }
    }

    fn intact(&self, context: &ExplainContext<'_>) -> Prefix {
        let [old, new] = [self.pair.old, self.pair.new].map(|index| context.request(index).prompt);
        context.trace.chains.common(old, new)
    }

    /// A change with what it lost, if it lost anything.
    fn loss(
        &self,
        change: Finding,
        only_history: bool,
        context: &ExplainContext<'_>,
    ) -> Option<Finding> {
        let Pair {
            old,
            new,
            continues,
        } = self.pair;
        let intact = context.trace.chains.tokens(self.intact(context));
        let read = context.paid(new).read;
        // What lay behind the last marker is free to change.
        if only_history && intact >= context.cached(old) {
            return None;
        }
        let repeated = context.readable(new, self.repeated.min(context.request(old).size));
        let cached = repeated.min(context.cached(old)).min(context.cached(new));
        // Where every prefix is cached, so is a tail that was never meant to last.
        let is_tail = only_history
            && !context.needs_markers(new)
            && self
                .history
                .as_ref()
                .is_some_and(|rewrite| !rewrite.rejoins);
        // Block hashes cannot tell an edit near the end from a last block that has filled up.
        let is_blurred = only_history && change.place.is_none();
        let is_lost = if !continues || is_blurred {
            context.is_notable(new, cached)
        } else if read <= intact && !is_tail {
            cached > read
        } else {
            cached - read > context.slack(new, cached)
        };
        if is_lost {
            return Some(change.losing(cached - read));
        }
        let is_unmarked = cached.is_zero() && !only_history && context.is_notable(new, repeated);
        is_unmarked.then(|| change.and([Cause::Unmarked]).losing(repeated - read))
    }

    /// An expiry comes first if it took the part before the change too.
    fn with_expiry(
        &self,
        change: Finding,
        earlier: &RecentRequests<'_>,
        cache: &mut ScopeRun<'_>,
        context: &ExplainContext<'_>,
    ) -> Finding {
        let Pair { old, new, .. } = self.pair;
        let intact = self.intact(context);
        let mut expiry = |(used, prefix)| {
            Finding::expiry(cache.why_missed(new, used, prefix), new, used, context)
        };
        let is_missed = !matches!(change.cause, Cause::ModelChanged | Cause::HostChanged)
            && context.is_notable(
                new,
                context.readable(new, context.trace.chains.tokens(intact)),
            );
        let latest = if is_missed {
            earlier.latest_with(intact)
        } else {
            None
        };
        match latest.and_then(|used| expiry((used, intact))) {
            Some(expiry) => expiry
                .losing(change.lost_tokens)
                .and([change.cause])
                .and(change.also),
            None => {
                change.and(expiry((old, context.request(old).prompt)).map(|expiry| expiry.cause))
            }
        }
    }
}
