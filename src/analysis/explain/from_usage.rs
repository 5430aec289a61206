//! Misses in transcripts, which show bills and thread links but no prompts.

use super::Cause;
use super::context::ExplainContext;
use super::finding::{Finding, HISTORY, SETTINGS, SYSTEM};
use crate::provider::Miss;
use crate::trace::{Layer, RequestId};

/// A prompt that falls under this share of the one before it was compacted.
pub(super) const COMPACTED: f64 = 0.7;

pub(super) fn diagnose(index: RequestId, context: &ExplainContext<'_>) -> Option<Finding> {
    let (request, bill) = (context.request(index), context.bill(index)?);
    let Some(parent) = request.parent else {
        let found = labelled(index, context).unwrap_or_else(Finding::cold);
        return bill
            .read
            .is_zero()
            .then(|| found.losing(context.cached(index)));
    };
    let repeated = context.readable(index, context.request(parent).size);
    let cached = context
        .readable(index, context.cached(parent))
        .min(context.cached(index));
    if cached - bill.read <= context.slack(index, cached) {
        let is_unmarked = context.needs_markers(index)
            && context.bill(parent).is_some()
            && request.size >= context.request(parent).size
            && context.is_notable(index, repeated);
        let found = || Finding::new(Cause::Unmarked, "no marker covered what it repeats");
        return is_unmarked.then(|| found().within(HISTORY).losing(repeated - bill.read));
    }

    let miss = context.baseline.ledger.rows[index].miss;
    let shown = [
        model(index, parent, context),
        request
            .compacted
            .then(|| changed(Cause::Compaction, HISTORY, "the client compacted")),
        labelled(index, context),
        Finding::expiry(miss, index, parent, context),
        version(index, parent, context),
        settings(miss, index, parent, context),
    ];
    let found = Finding::first_of(shown.into_iter().flatten())
        .or_else(|| shrunk(index, parent, context))
        .unwrap_or_else(|| Finding::new(Cause::Unexplained, depth(index, context)));
    Some(found.losing(cached - bill.read))
}

fn changed(cause: Cause, layer: &str, detail: impl Into<String>) -> Finding {
    Finding::new(cause, detail).within(layer)
}

pub(super) fn model(
    index: RequestId,
    parent: RequestId,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let [old, new] = [parent, index].map(|index| context.trace.route(context.request(index)));
    let (from, to) = match old.model == new.model {
        true => (&old.provider, &new.provider),
        false => (&old.model, &new.model),
    };
    (old != new).then(|| Finding::new(Cause::ModelChanged, format!("{from} gave way to {to}")))
}

/// The provider's own reason, where that names a change.
fn labelled(index: RequestId, context: &ExplainContext<'_>) -> Option<Finding> {
    let label = context.request(index).miss_label.as_deref()?;
    let detail = format!("the provider reports {label}");
    Some(match label {
        "tools_changed" => changed(Cause::ToolsChanged, Layer::TOOLS, detail),
        "system_changed" => changed(Cause::LayerChanged, SYSTEM, detail),
        "messages_changed" => changed(Cause::HistoryRewritten, HISTORY, detail),
        "model_changed" => Finding::new(Cause::ModelChanged, detail),
        _ => return None,
    })
}

/// Puts the provider's reason before a `finding` that saw no change.
pub(super) fn with_label(
    finding: Finding,
    index: RequestId,
    context: &ExplainContext<'_>,
) -> Finding {
    let is_silent = matches!(finding.cause, Cause::Expired | Cause::Unexplained);
    match labelled(index, context).filter(|label| is_silent && !finding.involves(label.cause)) {
        Some(label) => {
            let expired = (finding.cause == Cause::Expired).then_some(Cause::Expired);
            label
                .losing(finding.lost_tokens)
                .and(expired)
                .and(finding.also)
        }
        None => finding,
    }
}

fn version(index: RequestId, parent: RequestId, context: &ExplainContext<'_>) -> Option<Finding> {
    let [old, new] = [parent, index].map(|index| context.request(index).version.as_ref());
    let (old, new) = old.zip(new).filter(|(old, new)| old != new)?;
    Some(changed(
        Cause::LayerChanged,
        SYSTEM,
        format!("the client went from {old} to {new}"),
    ))
}

/// A change of speed or of TTL, which no prompt shows.
pub(super) fn settings(
    miss: Option<Miss>,
    index: RequestId,
    parent: RequestId,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let detail = match miss {
        _ if context.request(parent).tariff.fast != context.request(index).tariff.fast => {
            "the speed changed"
        }
        Some(Miss::ShortTtl) => "it asked for the long TTL over a short entry",
        _ => return None,
    };
    Some(changed(Cause::SettingsChanged, SETTINGS, detail))
}

/// A prompt that is shorter than the one before cannot begin with it.
pub(super) fn shrunk(
    index: RequestId,
    parent: RequestId,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let (old, new) = (context.cached(parent), context.request(index).size);
    let cause = if new < old.times(COMPACTED) {
        Cause::Compaction
    } else {
        Cause::HistoryRewritten
    };
    (new < old).then(|| {
        changed(
            cause,
            HISTORY,
            format!("the prompt shrank by {} tokens", old - new),
        )
    })
}

/// How deep a break lay.
fn depth(index: RequestId, context: &ExplainContext<'_>) -> String {
    let read = context.paid(index).read;
    let place = match context
        .trace
        .chains
        .length(context.request(index).prompt.head)
    {
        _ if read.is_zero() => "nothing was read".to_owned(),
        head if read <= head => {
            format!("only the first {read} tokens, before the history, were read")
        }
        _ => format!("the read stopped in the history, after {read} tokens"),
    };
    let moment = if context.request(index).turn {
        "at a person's turn"
    } else {
        "mid-turn"
    };
    format!("{moment}, with the cache alive, {place}")
}
