//! Holding one prompt against an earlier one: what changed, and what that lost.

use super::Diagnosis;
use crate::analysis::explain::context::ExplainContext;
use crate::analysis::explain::finding::Finding;
use crate::analysis::explain::head::{self, HeadChange, Pair};
use crate::analysis::explain::history::{self, Rewrite};
use crate::analysis::explain::recent_requests::RecentRequests;
use crate::analysis::explain::{Cause, from_usage, unchanged_prefix};
use crate::replay::ScopeRun;
use crate::trace::{Node, Prefix, RequestId};
use crate::units::Tokens;

pub(super) struct Comparison {
    pair: Pair,
    head: Option<HeadChange>,
    history: Option<Rewrite>,
    /// How much of the new prompt would be read if it had not changed.
    repeated: Tokens,
    /// If they differ, the latest earlier request to have sent the prefix that both have.
    last_sender: Option<RequestId>,
}

impl Comparison {
    /// `None` where `new` turns out to be about something else, like a call for a title.
    pub fn continued(
        old: RequestId,
        new: RequestId,
        context: &ExplainContext<'_>,
    ) -> Option<Comparison> {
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
        let is_same_program =
            before.route == after.route && head.as_ref().is_none_or(|it| it.is_alike);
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
            last_sender: None,
        })
    }

    /// `None` unless `new`, which opens a conversation, is a version of `old`.
    pub fn near(
        old: RequestId,
        new: RequestId,
        last_sender: Option<RequestId>,
        context: &ExplainContext<'_>,
    ) -> Option<Comparison> {
        let pair = Pair {
            old,
            new,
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
                context
                    .trace
                    .chains
                    .length(context.request(new).prompt.head)
                    + rewrite.repeated
            }
            _ => return None,
        };
        Some(Comparison {
            pair,
            head,
            history,
            repeated,
            last_sender,
        })
    }

    /// The `earlier` requests must be those before the new one.
    pub fn find_last_sender(&mut self, earlier: &RecentRequests<'_>, context: &ExplainContext<'_>) {
        if self.head.is_some() || self.history.is_some() {
            self.last_sender = earlier.latest_with(self.intact(context));
        }
    }

    pub fn judge(self, cache: &mut ScopeRun<'_>, context: &ExplainContext<'_>) -> Diagnosis {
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
                let finding = change.map(|change| self.with_expiry(change, cache, context));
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
        let latest = if is_missed { self.last_sender } else { None };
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

/// The diagnosis of a request whose prompt has not changed in any way that matters.
pub(super) fn intact(
    pair: Pair,
    cache: &mut ScopeRun<'_>,
    context: &ExplainContext<'_>,
) -> Diagnosis {
    let (finding, unread) = unchanged_prefix::diagnose(pair.new, pair.old, cache, context).unzip();
    Diagnosis {
        finding,
        unread,
        pair: Some(pair),
        ..Diagnosis::default()
    }
}
