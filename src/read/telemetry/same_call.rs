//! Telling which spans are one call. Each layer of an application may trace the same call, an event
//! may repeat it, and a parent may sum it with others.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::dialect::Role;
use super::prompt::LoggedPrompt;
use super::span::Span;
use super::tree::Position;
use crate::read::{IdHash, RANDOM_ID_BYTES};
use crate::trace::Numbering;
use crate::units::{Duration, Tokens, Usage};

/// How far apart two spans with one id may end, and two that only have the same counts.
const SAME_ID: Duration = Duration::from_mins(60);
const SAME_COUNTS: Duration = Duration::from_mins(1);
/// Only so many neighbours are tried for a span, so that a flood of equal calls stays linear.
const MOST_TRIED: usize = 64;
/// OpenLLMetry adds the count of a stream's first event to its output.
const OUTPUT_ERROR: Tokens = Tokens(8);

/// The spans of each call, as their indices. Sums of other calls are left out.
pub(super) fn groups<'a>(spans: &'a [Span], positions: &[Position]) -> Vec<Vec<usize>> {
    let usage = |span: &Span| span.counts.as_ref().map(|counts| counts.bill.usage);
    let mut sources = Numbering::default();
    let source = |span: &'a Span| 1 << (sources.of(span.source()) % u64::BITS);
    let mut groups = Groups {
        sources: spans.iter().map(source).collect(),
        spans,
        leader: (0..spans.len()).collect(),
        usage: spans.iter().map(usage).collect(),
        is_sum: vec![false; spans.len()],
    };
    groups.join_copies();
    groups.join_by_ids();
    groups.join_nested(positions);
    groups.join_starts();
    if groups
        .sources
        .iter()
        .any(|&source| source != groups.sources[0])
    {
        groups.join_by_counts();
        groups.join_by_time();
    }

    let mut members = vec![Vec::new(); spans.len()];
    for (index, span) in spans.iter().enumerate() {
        let leader = groups.leader_of(index);
        if span.role != Role::NoCall && !groups.is_sum[leader] {
            members[leader].push(index);
        }
    }
    members.retain(|group| group.iter().any(|&index| spans[index].is_call()));
    members
}

/// A union-find over the spans. What is known of a group stands at its leader.
struct Groups<'a> {
    spans: &'a [Span],
    leader: Vec<usize>,
    usage: Vec<Option<Usage>>,
    is_sum: Vec<bool>,
    /// A bit for each source that logged one of its spans.
    sources: Vec<u64>,
}

impl<'a> Groups<'a> {
    fn leader_of(&mut self, mut index: usize) -> usize {
        while self.leader[index] != index {
            self.leader[index] = self.leader[self.leader[index]];
            index = self.leader[index];
        }
        index
    }

    fn usage_of(&mut self, index: usize) -> Option<Usage> {
        let leader = self.leader_of(index);
        self.usage[leader]
    }

    fn join(&mut self, one: usize, other: usize) {
        let [one, other] = [one, other].map(|index| self.leader_of(index));
        let (first, last) = (one.min(other), one.max(other));
        self.leader[last] = first;
        self.usage[first] = self.usage[first].or(self.usage[last]);
        self.is_sum[first] |= self.is_sum[last];
        self.sources[first] |= self.sources[last];
    }

    /// The spans that may be a part of a billed call.
    fn candidates(&self) -> impl Iterator<Item = (usize, &'a Span)> + use<'a> {
        let spans = self.spans.iter().enumerate();
        spans.filter(|(_, span)| span.role != Role::NoCall && !span.is_failure())
    }

    /// Overlapping exports hold a span more than once.
    fn join_copies(&mut self) {
        let mut firsts = HashMap::default();
        for (index, span) in self.spans.iter().enumerate() {
            if span.role != Role::NoCall {
                self.join(*firsts.entry(span.key).or_insert(index), index);
            }
        }
    }

    fn join_by_ids(&mut self) {
        let mut unbilled: HashMap<IdHash, usize> = HashMap::default();
        for (index, span) in self.candidates().filter(|(_, it)| it.counts.is_none()) {
            for (id, _) in ids(span) {
                let earlier = unbilled.insert(id, index);
                self.join_if_one_prompt(earlier, index);
            }
        }
        let mut billed: HashMap<(IdHash, Tokens), usize> = HashMap::default();
        for (index, span) in self.candidates() {
            let Some(counts) = &span.counts else { continue };
            for (id, is_random) in ids(span) {
                self.join_if_one_prompt(unbilled.get(&id).copied(), index);
                let Some(earlier) = billed.insert((id, counts.prompt()), index) else {
                    continue;
                };
                // A gateway that answers from its own cache repeats the id and the usage.
                let other = &self.spans[earlier];
                let is_repeat = is_random && self.usage_of(earlier) == self.usage_of(index);
                let is_view = span.source() != other.source() || span.role != other.role;
                if is_repeat || ((is_view || span.is_event) && are_near(span, other, SAME_ID)) {
                    self.join(earlier, index);
                }
            }
        }
    }

    fn join_if_one_prompt(&mut self, earlier: Option<usize>, index: usize) {
        let Some(earlier) = earlier else { return };
        let sizes = self.usage_of(earlier).zip(self.usage_of(index));
        if sizes.is_none_or(|(one, other)| one.prompt() == other.prompt())
            && are_near(&self.spans[earlier], &self.spans[index], SAME_ID)
        {
            self.join(earlier, index);
        }
    }

    /// Logfire logs a stream as two spans side by side, and Codex each call as two events. The first
    /// has the start, and the second the usage.
    fn join_starts(&mut self) {
        let is_half = |(_, span): &(usize, &Span)| match &span.counts {
            Some(_) => span.own.start.is_none(),
            None => span.own.start.is_some(),
        };
        let mut halves: Vec<_> = self.candidates().filter(is_half).collect();
        halves.sort_by_key(|(_, span)| (span.own.start.or(span.end), span.counts.is_some()));
        let mut waiting: HashMap<_, Vec<usize>> = HashMap::default();
        for (index, span) in halves {
            let messages = match &span.prompt {
                LoggedPrompt::Whole { body, .. } => body.messages,
                _ => None,
            };
            let parent = span.parent.filter(|_| !span.is_event);
            let key = (
                &span.scope,
                parent,
                &span.own.session,
                &span.own.model,
                messages,
            );
            let starts = waiting.entry(key).or_default();
            if span.counts.is_none() {
                // A start with a billed span inside it has found its end already.
                starts.extend(self.usage_of(index).is_none().then_some(index));
            } else if let Some(start) = starts.pop() {
                self.join_if_one_prompt(Some(start), index);
            }
        }
    }

    /// A call inside a call is the same one, unless a tool made it or the outer one sums several.
    fn join_nested(&mut self, positions: &[Position]) {
        let inner = self.candidates().filter(|(_, span)| span.is_call());
        let nested = inner.filter_map(|(index, _)| {
            let (outer, is_parent) = positions[index].below_call?;
            Some((outer, index, is_parent))
        });
        let mut nested: Vec<_> = nested.collect();
        nested.sort_by_key(|&(outer, inner, _)| (Reverse(positions[outer].depth), outer, inner));
        for family in nested.chunk_by(|a, b| a.0 == b.0) {
            let outer = self.leader_of(family[0].0);
            let mut inner: Vec<(usize, bool)> = family
                .iter()
                .map(|&(_, inner, is_child)| (self.leader_of(inner), is_child))
                .collect();
            inner.sort_unstable_by_key(|&(leader, is_child)| (leader, !is_child));
            inner.dedup_by_key(|&mut (leader, _)| leader);
            if inner.iter().all(|&(leader, _)| leader != outer) {
                self.settle_family(outer, &inner);
            }
        }
    }

    /// `inner` has the groups below `outer`, each with whether it lies directly below.
    fn settle_family(&mut self, outer: usize, inner: &[(usize, bool)]) {
        let own = self.usage[outer];
        // A sum may leave out the calls that its tools made.
        let sums = [false, true].map(|only_children| {
            let summed = inner.iter().filter(|it| it.1 || !only_children);
            let usages = summed.filter_map(|&(leader, _)| self.usage[leader]);
            usages.map(|usage| usage.prompt()).sum::<Tokens>()
        });
        let has_own_prompt = |&&(leader, _): &&(usize, bool)| {
            let both = own.zip(self.usage[leader]);
            both.is_some_and(|(own, other)| own.prompt() == other.prompt())
        };
        if let Some(&(same, _)) = inner.iter().rfind(has_own_prompt) {
            self.join(outer, same);
        } else if let &[(only, true)] = inner {
            // Two layers may disagree on what the input count holds, but not on the output.
            let both = own.zip(self.usage[only]);
            if both.is_none_or(|(own, other)| own.output == other.output) {
                self.join(outer, only);
            }
        } else {
            let has_children = inner.iter().any(|&(_, is_child)| is_child);
            self.is_sum[outer] = own.map_or(has_children, |own| sums.contains(&own.prompt()));
        }
    }

    /// Two sources may share no id and no parent, as Codex's events and spans do, or LangChain's
    /// spans and those of the SDK that it calls.
    fn join_by_counts(&mut self) {
        let mut billed: Vec<_> = self
            .candidates()
            .filter(|(_, it)| it.counts.is_some())
            .collect();
        billed.sort_by_key(|(_, span)| span.end);
        let mut earlier: HashMap<_, Vec<usize>> = HashMap::default();
        for (index, span) in billed {
            let Some(usage) = self.usage_of(index) else {
                continue;
            };
            let owner = span.own.session.as_ref().or(span.project.as_ref());
            let alike = earlier
                .entry((owner, usage.prompt(), usage.read))
                .or_default();
            let mut recent = alike[alike.len().saturating_sub(MOST_TRIED)..]
                .iter()
                .copied();
            match recent.find(|&other| self.are_two_views(index, other)) {
                Some(other) => self.join(other, index),
                None => alike.push(index),
            }
        }
    }

    /// A span that lost its counts is the call that another source logged beside it while it ran.
    fn join_by_time(&mut self) {
        let place = |span: &Span| Some((span.parent?, span.own.start?));
        let calls = self.candidates().filter(|(_, span)| span.is_call());
        let mut calls: Vec<_> = calls
            .filter_map(|(index, it)| Some((place(it)?, index)))
            .collect();
        calls.sort_by_key(|&(place, index)| (place, self.spans[index].counts.is_some()));
        for (at, &((parent, _), outer)) in calls.iter().enumerate() {
            let later = calls[at + 1..].iter().take(MOST_TRIED);
            for &(_, inner) in later.take_while(|((own, _), _)| *own == parent) {
                let [a, b] = [outer, inner].map(|index| self.leader_of(index));
                if self.usage[a].is_some() {
                    break;
                }
                let is_inside = self.spans[inner].end <= self.spans[outer].end;
                if is_inside && self.usage[b].is_some() && self.could_be_one(a, b) {
                    self.join(a, b);
                }
            }
        }
    }

    /// Whether neither of two groups is a sum, and no source logged both.
    fn could_be_one(&self, a: usize, b: usize) -> bool {
        self.sources[a] & self.sources[b] == 0 && !self.is_sum[a] && !self.is_sum[b]
    }

    /// Whether two spans with prompts of one size ran at one time, and gave the same output.
    fn are_two_views(&mut self, one: usize, other: usize) -> bool {
        let [a, b] = [one, other].map(|index| self.leader_of(index));
        let [one, other] = [one, other].map(|index| &self.spans[index]);
        let starts_in_time = |a: &Span, b: &Span| {
            let times = a.own.start.zip(b.end);
            a.is_event || b.is_event || times.is_none_or(|(start, end)| start <= end)
        };
        let outputs = self.usage[a].zip(self.usage[b]);
        self.could_be_one(a, b)
            && outputs.is_some_and(|(a, b)| a.output.distance(b.output) <= OUTPUT_ERROR)
            && are_near(one, other, SAME_COUNTS)
            && starts_in_time(one, other)
            && starts_in_time(other, one)
    }
}

/// Each id of a span, and whether it is long enough to be a provider's.
fn ids(span: &Span) -> impl Iterator<Item = (IdHash, bool)> {
    let texts = [&span.response_id, &span.request_id].into_iter().flatten();
    let texts = texts.map(|id| (IdHash::of(&**id), id.len() >= RANDOM_ID_BYTES));
    texts.chain(span.other_ids.into_iter().flatten().map(|id| (id, false)))
}

fn are_near(one: &Span, other: &Span, limit: Duration) -> bool {
    let ends = one.end.zip(other.end);
    ends.is_none_or(|(one, other)| one.max(other) - one.min(other) <= limit)
}
