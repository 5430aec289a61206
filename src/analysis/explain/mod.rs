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

pub use cause::Cause;
pub use client_changes::{TtlDrop, VersionChange};
use context::ExplainContext;
pub use finding::Finding;
pub use fingerprints::{Step, layer_fingerprints};
use fixes::Fixes;
use rayon::prelude::*;
use sent_before::SentBefore;
use serde::Serialize;

use super::Selection;
use super::ttl::ClientAdvice;
use super::what_if::Agreement;
use crate::error::Result;
use crate::strategy::Effect;
use crate::trace::{Name, RequestId};
use crate::units::{Money, Time, Tokens};
use crate::warning::Warning;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub requests: usize,
    /// How many of them are known only from their bills, which show fewer causes than prompts do.
    pub without_prompts: usize,
    /// What all misses cost over hits. The causes add up to it.
    pub lost_usd: Money,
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

#[derive(Debug, Serialize)]
pub struct Miss {
    #[serde(skip)]
    pub request: RequestId,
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

/// What to add to an explanation.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// A short diff of each changed prompt.
    pub text: bool,
    /// The fingerprints of each request.
    pub timeline: bool,
}

/// Telling how two messages differ takes their text, so load the trace at `Depth::Text`.
pub fn explain(selection: &Selection<'_>) -> Result<Explanation> {
    explain_with(selection, Extras::default())
}

pub fn explain_with(selection: &Selection<'_>, extras: Extras) -> Result<Explanation> {
    explain_given(selection, extras, None)
}

/// `ttl` is the TTL advice for the same requests, where the caller has it already.
pub(super) fn explain_given(
    selection: &Selection<'_>,
    extras: Extras,
    ttl: Option<&[ClientAdvice]>,
) -> Result<Explanation> {
    let context = ExplainContext::of(selection, extras.text)?;
    let diagnoses = from_content::diagnose(selection, &context)?;
    let mut sent_before = SentBefore::new(&context);
    let misses = selection.requests().filter_map(|(index, request)| {
        let place = diagnoses.binary_search_by_key(&index, |&(index, _)| index);
        let diagnosis = place.ok().map(|place| &diagnoses[place].1);
        let finding = match diagnosis {
            Some(it) => from_usage::with_label(it.finding.clone()?, index, &context),
            None => from_usage::diagnose(index, &context)?,
        };
        if finding.lost_tokens.is_zero() {
            return None;
        }
        // A miss stays listed even if all that it wrote was new, as a first request's is.
        let finding = sent_before.limit(index, finding, diagnosis.and_then(|it| it.sent_before));
        Some(Miss {
            request: index,
            id: request.id.clone(),
            session: selection.trace.thread(request).session.clone(),
            at: request.billed_at,
            usd: context.excess(index, &finding),
            finding,
        })
    });
    let mut misses: Vec<Miss> = misses.collect();
    let mut causes = groups(&misses);
    let fixes = Fixes {
        selection,
        context: &context,
        diagnoses: &diagnoses,
        misses: &misses,
        ttl,
    };
    causes
        .par_iter_mut()
        .try_for_each(|group| fixes.price(group))?;
    Ok(Explanation {
        requests: selection.indices.len(),
        without_prompts: selection
            .indices
            .iter()
            .filter(|&&index| context.is_transcript(index))
            .count(),
        lost_usd: misses.iter().map(|miss| miss.usd).sum(),
        lost_tokens: misses.iter().map(|miss| miss.finding.lost_tokens).sum(),
        causes,
        joint_saving_usd: fixes.together()?,
        agreement: context.baseline.agreement(selection),
        ttl_drops: client_changes::ttl_drops(selection, &context, &mut misses),
        version_changes: client_changes::version_changes(selection),
        timeline: extras
            .timeline
            .then(|| fingerprints::timeline(selection, &context, &misses)),
        misses,
        warnings: context.baseline.ledger.warnings.clone(),
    })
}

fn groups(misses: &[Miss]) -> Vec<Group> {
    let mut tallies: BTreeMap<Cause, BTreeMap<Option<&Name>, (usize, Money)>> = BTreeMap::new();
    for Miss { finding, usd, .. } in misses {
        let layers = tallies.entry(finding.cause).or_default();
        let (count, total) = layers.entry(finding.layer.as_ref()).or_default();
        *count += 1;
        *total += *usd;
    }
    let groups = tallies.into_iter().map(|(cause, tally)| {
        let layers = tally.iter().filter_map(|(&layer, &(count, usd))| {
            Some(LayerLoss {
                layer: layer?.clone(),
                count,
                usd,
            })
        });
        let mut layers: Vec<LayerLoss> = layers.collect();
        layers.sort_by_key(|layer| Reverse(layer.usd));
        let count = tally.values().map(|&(count, _)| count).sum();
        let usd = tally.values().map(|&(_, usd)| usd).sum();
        let own = misses.iter().filter(|miss| miss.finding.cause == cause);
        let lost_tokens = own.clone().map(|miss| miss.finding.lost_tokens).sum();
        let also = own.flat_map(|miss| &miss.finding.also).copied().collect();
        Group {
            cause,
            count,
            lost_tokens,
            usd,
            layers,
            also,
            fix: cause.fix().to_owned(),
            effect: cause.effect(),
            is_possible: true,
            sends_updates: false,
            saving_usd: None,
        }
    });
    let mut groups: Vec<Group> = groups.collect();
    groups.sort_by_key(|group| Reverse((group.usd, group.lost_tokens)));
    groups
}
