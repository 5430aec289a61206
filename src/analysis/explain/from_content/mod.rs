//! Misses in logs that show their prompts, as text or as hashes.
//!
//! A request is held against the one that it continues. If it opens a conversation, it is held
//! against the recent request that began most like it.

mod comparison;
mod relatives;

use comparison::{Comparison, intact};
use foldhash::HashMap;
use rayon::prelude::*;

use super::Cause;
use super::context::ExplainContext;
use super::finding::Finding;
use super::head::{LayerChange, Pair};
use super::history::Undo;
use super::recent_requests::RecentRequests;
use crate::analysis::Selection;
use crate::error::Result;
use crate::provider::Miss;
use crate::replay::ScopeRun;
use crate::trace::{Node, Prefix, RequestId};
use crate::units::{Tokens, Ttl};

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
    let relatives = &relatives::find(selection, context);
    selection.replay().observe(|members| {
        let mut members = members.to_vec();
        members.retain(|&index| !context.is_transcript(index));
        let mut cases = cases(&members, relatives, context).into_iter();
        let mut senders: HashMap<Node, RequestId> = HashMap::default();
        let each = move |index: RequestId, cache: &mut ScopeRun<'_>| {
            if context.is_transcript(index) {
                return None;
            }
            let mut diagnosis = cases.next()?.judge(index, cache, context);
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

/// What a request is held against.
enum Case {
    Continues(Box<Comparison>),
    Opens {
        /// With a recent request that differs from it only a little.
        near: Option<Box<Comparison>>,
        /// The recent request that shares its longest prefix.
        closest: Option<RequestId>,
    },
}

/// A recent request that an opening one may be a version of, and the latest request to have sent
/// the prefix that the two share.
type Lead = (RequestId, Option<RequestId>);

/// The case of each of a cache's `members`. Comparing prompts is most of the work and needs no
/// cache, so it is done beforehand and on all cores.
fn cases(
    members: &[RequestId],
    relatives: &[Option<RequestId>],
    context: &ExplainContext<'_>,
) -> Vec<Case> {
    let with_relative =
        |&index: &RequestId| Comparison::continued(relatives[index]?, index, context).map(Box::new);
    let continued: Vec<_> = members.par_iter().map(with_relative).collect();

    let mut earlier = RecentRequests::new(context.trace, members);
    let look_back = |(&index, continued): (&RequestId, Option<Box<Comparison>>)| {
        let found = match continued {
            Some(mut comparison) => {
                comparison.find_last_sender(&earlier, context);
                (Case::Continues(comparison), Vec::new())
            }
            None => {
                let (closest, leads) = leads(index, &earlier, context);
                let near = None;
                (Case::Opens { near, closest }, leads)
            }
        };
        earlier.pass(index);
        found
    };
    let (mut cases, leads): (Vec<Case>, Vec<Vec<Lead>>) =
        members.iter().zip(continued).map(look_back).unzip();

    let all = cases.par_iter_mut().zip(leads).zip(members);
    all.for_each(|((case, leads), &index)| {
        if let Case::Opens { near, .. } = case {
            let compare = |(old, sender)| Comparison::near(old, index, sender, context);
            *near = leads.into_iter().find_map(compare).map(Box::new);
        }
    });
    cases
}

/// For a request that opens a conversation: the closest earlier one, and the leads, likeliest first.
fn leads(
    index: RequestId,
    earlier: &RecentRequests<'_>,
    context: &ExplainContext<'_>,
) -> (Option<RequestId>, Vec<Lead>) {
    let prompt = context.request(index).prompt;
    let chains = &context.trace.chains;
    let shared_with = |old| chains.common(prompt, context.request(old).prompt);
    // What no TTL could have kept is cold, not expired.
    let longest = context.rules(index).lifetime(Ttl::Long);
    let closest = earlier.closest(index, longest);
    let shared = closest.map(shared_with);
    let similar = earlier.similar(index, shared.unwrap_or_default().head, longest);
    let is_head_known = shared.is_some_and(|shared| shared.head == prompt.head);
    let rearranged = if is_head_known {
        None
    } else {
        earlier.rearranged(index, longest)
    };
    let mut candidates = Vec::from_iter([rearranged, similar, closest].into_iter().flatten());
    candidates.dedup();
    let lead = |old| (old, earlier.latest_with(shared_with(old)));
    (closest, candidates.into_iter().map(lead).collect())
}

impl Case {
    fn judge(
        self,
        index: RequestId,
        cache: &mut ScopeRun<'_>,
        context: &ExplainContext<'_>,
    ) -> Diagnosis {
        let (near, closest) = match self {
            Case::Continues(comparison) => return comparison.judge(cache, context),
            Case::Opens { near, closest } => (near, closest),
        };
        let mut diagnosis = near
            .map(|near| near.judge(cache, context))
            .unwrap_or_default();
        if let (None, Some(old)) = (&diagnosis.finding, closest) {
            let pair = Pair {
                old,
                new: index,
                continues: false,
            };
            let exact = intact(pair, cache, context);
            if diagnosis.pair.is_none() || exact.finding.is_some() {
                diagnosis = exact;
            }
        }
        if diagnosis.finding.is_none() && context.paid(index).read.is_zero() {
            diagnosis.finding = Some(Finding::cold().losing(context.cached(index)));
        }
        diagnosis
    }
}
