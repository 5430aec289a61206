//! What broke the cache, what that cost, and what each fix is worth.
//!
//! A miss is a request that read less than it repeats of an earlier one. Its cause is the first
//! thing in the way; what lay behind that is only noted, and a replay with the fix finds it again.

mod advice;
mod apply_fix;
mod blocks;
mod cause;
mod client_changes;
mod context;
mod finding;
mod fingerprints;
mod first_uses;
mod fixes;
mod from_content;
mod from_usage;
mod head;
mod history;
mod recent_requests;
mod sent_before;
mod text;
mod unchanged_prefix;
mod undo;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use advice::CauseTally;
pub use cause::Cause;
pub use client_changes::{TtlDrop, VersionChange};
use client_changes::{TtlRuns, Versions};
use context::ExplainContext;
pub use finding::Finding;
pub use fingerprints::{Step, layer_fingerprints};
use first_uses::FirstUses;
use fixes::Fixes;
use from_content::Diagnosis;
use rayon::prelude::*;
use sent_before::SentBefore;
use serde::Serialize;

use super::Selection;
use super::ttl::{ClientAdvice, TtlTally};
use super::what_if::{Agreement, Recorded};
use crate::error::Result;
use crate::merge::{Merge, tally};
use crate::strategy::Effect;
use crate::trace::{Name, RequestId};
use crate::units::{Money, Time, Tokens};
use crate::warning::{Warning, Warnings};

#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    pub requests: usize,
    /// How many of them are known only from their bills, which show fewer causes than prompts do.
    pub without_prompts: usize,
    /// What all misses cost over hits. The causes add up to it.
    pub lost_usd: Money,
    /// Whether that lacks a miss on a model without a price.
    #[serde(skip)]
    pub has_unpriced_miss: bool,
    pub lost_tokens: Tokens,
    /// Dearest first.
    pub causes: Vec<Group>,
    /// What it saves to stop all changes to prompts at once. `None` unless one hides another.
    pub joint_saving_usd: Option<Money>,
    pub agreement: Option<Agreement>,
    /// These three are in time order.
    pub ttl_drops: Vec<TtlDrop>,
    pub version_changes: Vec<VersionChange>,
    pub misses: Vec<Miss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Vec<Step>>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Miss {
    /// In the trace or the shard where it was found.
    #[serde(skip)]
    pub request: RequestId,
    #[serde(skip)]
    start: Time,
    pub id: Box<str>,
    pub session: Name,
    pub at: Option<Time>,
    #[serde(flatten)]
    pub finding: Finding,
    /// What it cost over a hit.
    pub usd: Money,
}

/// The misses of one cause.
#[derive(Debug, Serialize)]
pub struct Group {
    pub cause: Cause,
    pub count: usize,
    pub lost_tokens: Tokens,
    pub usd: Money,
    /// Dearest first. Misses that blame no layer are in none.
    pub layers: Vec<LayerLoss>,
    /// The other causes that lay behind it, which its fix would bring to light.
    pub also: BTreeSet<Cause>,
    pub fix: String,
    pub effect: Effect,
    /// Whether the client's user can make the fix.
    #[serde(skip)]
    pub is_possible: bool,
    /// Whether the fix keeps a layer's first version and sends each update as a message.
    #[serde(skip)]
    pub sends_updates: bool,
    /// A replay as recorded, less a replay with the fix: negative if the fix costs more than it
    /// saves, and `None` where there is no fix to replay.
    pub saving_usd: Option<Money>,
}

#[derive(Debug, Serialize)]
pub struct LayerLoss {
    pub layer: Name,
    pub count: usize,
    pub usd: Money,
}

/// What to add to the causes of an explanation.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// Each miss, and each change of a client's TTL or version.
    pub lists: bool,
    /// A short diff of each changed prompt.
    pub text: bool,
    /// The fingerprints of each request.
    pub timeline: bool,
}

tally! {
    pub struct ExplainTally {
        recorded: Recorded,
        without_prompts: usize,
        has_unpriced_miss: bool,
        causes: BTreeMap<Cause, CauseTally>,
        first_uses: FirstUses,
        /// Whether one change to a prompt hides another.
        hides_changes: bool,
        joint_saving: Money,
        warnings: Warnings,
        /// They grow with the traffic, so they are not sent to another process.
        #[serde(skip)]
        lists: Option<Lists>,
    }
}

#[derive(Clone, Debug)]
struct Lists {
    misses: Vec<Miss>,
    ttls: TtlRuns,
    versions: Versions,
    timeline: Option<Vec<Step>>,
}

impl Merge for Lists {
    fn merge(&mut self, later: Lists) {
        self.misses.merge(later.misses);
        self.ttls.merge(later.ttls);
        self.versions.merge(later.versions);
        self.timeline.merge(later.timeline);
    }
}

/// Telling how two messages differ takes their text, so load the trace at `Depth::Text`.
pub fn explain(selection: &Selection<'_>) -> Result<Explanation> {
    let selection = &selection.with_baselines(false)?;
    let extras = Extras {
        lists: true,
        ..Extras::default()
    };
    let tally = ExplainTally::of(selection, extras, |_| {})?;
    let ttl = tally.ttl_for_expiries(selection)?;
    Ok(tally.conclude(&ttl.conclude().clients))
}

impl ExplainTally {
    /// `inspect` is shown the misses, in time order.
    pub fn of(
        selection: &Selection<'_>,
        extras: Extras,
        inspect: impl FnOnce(&[Miss]),
    ) -> Result<ExplainTally> {
        let context = ExplainContext::of(selection, extras.text)?;
        // Guests get each fix too, or they would not warm the prompts that it makes.
        let diagnoses = from_content::diagnose(&selection.with_guests(), &context)?;
        let mut misses = misses(selection, &context, &diagnoses);
        inspect(&misses);
        let fixes = Fixes {
            selection,
            context: &context,
            diagnoses: &diagnoses,
            misses: &misses,
        };
        let causes: BTreeSet<Cause> = misses.iter().map(|miss| miss.finding.cause).collect();
        let causes = causes
            .into_par_iter()
            .map(|cause| Ok((cause, CauseTally::of(cause, &fixes)?)));
        let is_unpriced =
            |miss: &Miss| miss.usd == Money::ZERO && !miss.finding.lost_tokens.is_zero();
        Ok(ExplainTally {
            recorded: context.baseline.tally(selection),
            without_prompts: selection
                .indices
                .iter()
                .filter(|&&index| context.is_transcript(index))
                .count(),
            has_unpriced_miss: misses.iter().any(is_unpriced),
            causes: causes.collect::<Result<_>>()?,
            first_uses: FirstUses::of(selection, &context, &misses),
            hides_changes: fixes.hides_changes(),
            joint_saving: fixes.together()?,
            warnings: Warnings::of(&context.baseline.ledger.warnings),
            lists: extras.lists.then(|| Lists {
                ttls: TtlRuns::of(selection, &context, &mut misses),
                versions: Versions::of(selection),
                timeline: extras
                    .timeline
                    .then(|| fingerprints::timeline(selection, &context, &misses)),
                misses,
            }),
        })
    }

    /// The TTLs that the advice on expiries weighs. A shard cannot know that no other has an expiry.
    pub fn ttl_for_expiries(&self, selection: &Selection<'_>) -> Result<TtlTally> {
        if self.causes.contains_key(&Cause::Expired) || selection.trace.is_shard() {
            return TtlTally::of_settings(selection);
        }
        Ok(TtlTally::default())
    }

    pub fn has_lists(&self) -> bool {
        self.lists.is_some()
    }

    /// `ttl` is the TTL advice for the same requests.
    pub fn conclude(mut self, ttl: &[ClientAdvice]) -> Explanation {
        if let Some(cold) = self.causes.get_mut(&Cause::Cold) {
            cold.add(self.first_uses.lost);
        }
        let causes = self.causes.iter();
        let mut causes =
            Vec::from_iter(causes.map(|(&cause, own)| own.conclude(cause, &self.recorded, ttl)));
        causes.sort_by_key(|group| Reverse((group.usd, group.lost_tokens)));
        let mut explanation = Explanation {
            requests: self.recorded.totals.requests,
            without_prompts: self.without_prompts,
            lost_usd: causes.iter().map(|group| group.usd).sum(),
            has_unpriced_miss: self.has_unpriced_miss,
            lost_tokens: causes.iter().map(|group| group.lost_tokens).sum(),
            causes,
            joint_saving_usd: self
                .hides_changes
                .then(|| self.recorded.capped(self.joint_saving)),
            agreement: self.recorded.agreement(),
            warnings: self.warnings.conclude(),
            ..Explanation::default()
        };
        if let Some(lists) = self.lists {
            explanation.ttl_drops = lists.ttls.conclude();
            explanation.version_changes = lists.versions.conclude();
            explanation.timeline = lists.timeline;
            explanation.misses = lists.misses;
            explanation.misses.sort_by_key(|miss| miss.start);
        }
        explanation
    }
}

impl Explanation {
    /// How many misses there were, listed or not.
    pub fn miss_count(&self) -> usize {
        self.causes.iter().map(|group| group.count).sum()
    }
}

fn misses(
    selection: &Selection<'_>,
    context: &ExplainContext<'_>,
    diagnoses: &[(RequestId, Diagnosis)],
) -> Vec<Miss> {
    let mut sent_before = SentBefore::new(context);
    let misses = selection.requests().filter_map(|(index, request)| {
        let place = diagnoses.binary_search_by_key(&index, |&(index, _)| index);
        let diagnosis = place.ok().map(|place| &diagnoses[place].1);
        let finding = match diagnosis {
            Some(it) => from_usage::with_label(it.finding.clone()?, index, context),
            None => from_usage::diagnose(index, context)?,
        };
        if finding.lost_tokens.is_zero() {
            return None;
        }
        // A miss stays listed even if all that it wrote was new, as a first request's is.
        let finding = sent_before.limit(index, finding, diagnosis.and_then(|it| it.sent_before));
        Some(Miss {
            request: index,
            start: request.start,
            id: request.id.clone(),
            session: selection.trace.thread(request).session.clone(),
            at: request.billed_at,
            usd: context.excess(index, &finding),
            finding,
        })
    });
    misses.collect()
}
