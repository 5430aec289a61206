//! Misses in transcripts, which show bills and thread links but no prompts.

use super::Cause;
use super::cause::Special;
use super::context::ExplainContext;
use super::finding::{Finding, HISTORY, SETTINGS, SYSTEM};
use crate::provider::Miss;
use crate::trace::{Layer, RequestId};

/// A prompt that falls under this share of the one before it was compacted.
pub(super) const COMPACTED: f64 = 0.7;

pub(super) fn diagnose(index: RequestId, context: &ExplainContext<'_>) -> Option<Finding> {
    let request = context.request(index);
    let bill = context.bill(index)?;
    let Some(parent) = request.parent else {
        return bill.read.is_zero().then(|| {
            let found = labelled(index, context).unwrap_or_else(Finding::cold);
            found.losing(context.cached(index))
        });
    };
    let before = context.request(parent).size;

    let repeated = context.readable(index, before);
    let cached = context
        .readable(index, context.cached(parent))
        .min(context.cached(index));
    if cached - bill.read <= context.slack(index, cached) {
        let is_unmarked = context.is_notable(index, repeated)
            && context.needs_markers(index)
            && context.bill(parent).is_some()
            && request.size >= before;
        if !is_unmarked {
            return None;
        }
        let mut found = Finding::new(Cause::Unmarked, "no marker covered what it repeats");
        if !context.cached(parent).is_zero() {
            found = found.special(Special::MarkerElsewhere);
        }
        return Some(found.within(HISTORY).losing(repeated - bill.read));
    }

    let miss = context.baseline.ledger.rows[index].miss;
    let shown = [
        destination(index, parent, context),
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
        .or_else(|| Finding::narrow_expiry(index, parent, context))
        .unwrap_or_else(|| Finding::new(Cause::Unexplained, depth(index, context)));
    Some(found.losing(cached - bill.read))
}

fn changed(cause: Cause, layer: &str, detail: impl Into<String>) -> Finding {
    Finding::new(cause, detail).within(layer)
}

/// A change of model, or of the provider, workspace or host that serves it.
pub(super) fn destination(
    index: RequestId,
    earlier: RequestId,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let trace = context.trace;
    let [old, new] = [earlier, index].map(|index| context.request(index));
    let [from, to] = [old, new].map(|request| trace.route(request));
    let workspaces = [old, new].map(|request| trace.thread(request).workspace.as_deref());
    let moved = |what: &str, names: [Option<&str>; 2]| {
        let [from, to] = names.map(|name| name.unwrap_or("an unnamed one"));
        let detail = || format!("the {what} went from {from} to {to}");
        (names[0] != names[1]).then(|| Finding::new(Cause::HostChanged, detail()))
    };
    if from.model != to.model {
        let detail = format!("{} gave way to {}", from.model, to.model);
        return Some(Finding::new(Cause::ModelChanged, detail));
    }
    moved("provider", [Some(&from.provider), Some(&to.provider)])
        .or_else(|| moved("workspace", workspaces))
        .or_else(|| moved("host", [old.host.as_deref(), new.host.as_deref()]))
}

/// The provider's own reason, where that names a change.
fn labelled(index: RequestId, context: &ExplainContext<'_>) -> Option<Finding> {
    let label = context.request(index).miss_label.as_deref()?;
    let detail = format!("the provider reports {label}");
    Some(match label {
        "tools_changed" => changed(Cause::ToolsChanged, Layer::TOOLS, detail),
        "system_changed" => changed(Cause::LayerChanged, SYSTEM, detail),
        "messages_changed" => changed(Cause::HistoryRewritten, HISTORY, detail),
        "context_compacted" => changed(Cause::Compaction, HISTORY, detail),
        "prompt_cache_key_changed"
        | "text_format_changed"
        | "reasoning_effort_changed"
        | "verbosity_changed"
        | "service_tier_changed" => changed(Cause::SettingsChanged, SETTINGS, detail),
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

/// A change of effort, speed, tier or TTL, which a log shows beside the prompt.
pub(super) fn settings(
    miss: Option<Miss>,
    index: RequestId,
    parent: RequestId,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let [old, new] = [parent, index].map(|index| context.request(index));
    let detail = if let Some((from, to)) = old.effort.as_ref().zip(new.effort.as_ref())
        && from != to
    {
        format!("the effort went from {from} to {to}")
    } else if old.tariff.fast != new.tariff.fast || old.tariff.ultrafast != new.tariff.ultrafast {
        "the speed changed".to_owned()
    } else if old.tariff.batch != new.tariff.batch {
        "the service tier changed".to_owned()
    } else if miss == Some(Miss::ShortTtl) {
        "it asked for the long TTL over a short entry".to_owned()
    } else {
        return None;
    };
    Some(changed(Cause::SettingsChanged, SETTINGS, detail))
}

/// A prompt that is shorter than the one before cannot begin with it.
pub(super) fn shrunk(
    index: RequestId,
    parent: RequestId,
    context: &ExplainContext<'_>,
) -> Option<Finding> {
    let old = context.cached(parent);
    let new = context.request(index).size;
    if new >= old {
        return None;
    }
    let detail = format!("the prompt shrank by {} tokens", old - new);
    Some(if new < old.times(COMPACTED) {
        changed(Cause::Compaction, HISTORY, detail)
    } else {
        changed(Cause::HistoryRewritten, HISTORY, detail).special(Special::Shrunk)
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
