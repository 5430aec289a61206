//! What keeps a planner from doing all that a strategy says.
//!
//! An `Err` here is a reason to place no layer at all. A warning names a part that is left out, or
//! a doubt, while the rest is done.

use serde_json::Value;

use super::Job;
use super::memory::Conversation;
use super::reading::Reading;
use crate::infer::{Described, Located};
use crate::strategy::assemble::Placed;
use crate::strategy::{At, Place, Refresh};
use crate::trace::{Kind, Layer, Name};
use crate::warning::{Warning, WarningKind};

pub const ODD_FORM: &str = "its tools or system prompt are not in the form that the API documents";
const HOW_TO_FIND: &str = "Give a layer file with --layers. `cachereplay layers LOG -o FILE` writes one from a log with text";

pub fn partly(message: impl Into<String>) -> Warning {
    Warning::new(WarningKind::PartlyApplied, message)
}

/// Whether the layers that the strategy needs have been found, or are surely not in this request.
pub fn of_layers(
    job: &Job<'_>,
    body: &Value,
    reading: &Reading,
    located: &Located,
) -> Result<Vec<Warning>, String> {
    let locator = job.planner.locator;
    let rules = || {
        job.rules_of_place
            .iter()
            .filter(|it| !it.is_only_for_tools())
    };
    let is_fitted = job
        .planner
        .file
        .is_some_and(|it| !it.landmarks.prompt.is_empty());
    if rules().next().is_none() && !is_fitted {
        return Ok(Vec::new());
    }
    if reading.is_partial && rules().next().is_some() {
        return Err(
            "the server holds part of this conversation, and would keep what is added to it".into(),
        );
    }
    if body["config"].is_object() {
        return Err(
            "it has `config`, as an SDK's arguments do. Give the body that the SDK sends".into(),
        );
    }
    let required = || rules().filter(|rule| !rule.optional);
    let names = || required().flat_map(|rule| &rule.layers);
    let missing = |fits: bool| {
        let findable = locator.findable(fits);
        let is_findable = |name: &Name| findable.iter().any(|layer| answers_to(layer, name));
        let mut names = names().filter(|&name| **name != *Layer::TOOLS);
        names.find(|name| !is_findable(name))
    };
    if let Some(name) = missing(true) {
        return Err(format!(
            "nothing says where the layer `{name}` is in a prompt. {HOW_TO_FIND}"
        ));
    }
    if reading.system.is_empty() || located.prompt.is_some() {
        return Ok(Vec::new());
    }

    let layers = || located.stretches.iter().map(|it| it.layer.as_ref());
    let lacks_rate = |rule: &Place| {
        let is_meant = |layer: &Described| rule.layers.iter().any(|it| answers_to(layer, it));
        let mut meant = layers().filter(|it| rule.layers.is_empty() || it.is_some_and(is_meant));
        !rule.changes.is_empty() && meant.any(|it| it.is_none_or(|it| it.changes.is_none()))
    };
    let is_lost = locator.rules.is_empty() || missing(false).is_some() || rules().any(lacks_rate);
    if is_lost && !locator.landmarks.prompt.is_empty() {
        return Err(
            "its system prompt does not fit the landmarks of any that the log had. \
                    If the prompt has changed, record it and run `optimize` or `layers` again"
                .into(),
        );
    }
    if is_lost {
        return Err(format!(
            "nothing says which layers its system prompt has, and how often each changes. {HOW_TO_FIND}"
        ));
    }
    unmatched_spans(job, located, required())
}

/// Where a layer file alone says where the layers are. One that matches nothing may be absent, or
/// misspelt. It is surely absent if all the text is another layer's, or if it has matched before.
fn unmatched_spans<'a>(
    job: &Job<'_>,
    located: &Located,
    rules: impl Iterator<Item = &'a Place>,
) -> Result<Vec<Warning>, String> {
    let stretches = &located.stretches;
    let present = stretches.iter().filter_map(|it| it.layer.as_ref());
    let seen = job
        .planner
        .memory
        .with_seen(present.map(|it| it.name.clone()));
    let has_unnamed = stretches.iter().any(|it| it.layer.is_none());
    let mut doubts = Vec::new();
    let acting = rules.filter(|it| it.at != At::System || it.refresh != Refresh::Live);
    for name in acting.flat_map(|rule| &rule.layers) {
        if has_unnamed && !seen.contains(name) && **name != *Layer::TOOLS {
            return Err(format!(
                "the layer `{name}` of the layer file matches no line of it, and has matched none so far"
            ));
        }
        let may_go_on = stretches.windows(2).any(|pair| {
            let is_own = pair[0].layer.as_ref().is_some_and(|it| it.name == *name);
            is_own && pair[0].is_headed && pair[1].is_headed && pair[1].layer.is_none()
        });
        if may_go_on {
            doubts.push(partly(format!(
                "the layer `{name}` is taken to end at the next heading. If its text can have such headings, the rest of it is \
                 left behind. To be sure, name the next section in the layer file too"
            )));
        }
    }
    Ok(doubts)
}

/// Whether what the placer decided can be sent. `is_new` says that the conversation was not known.
pub fn of_placement(
    job: &Job<'_>,
    body: &Value,
    reading: &Reading,
    placed: &Placed,
    conversation: &Conversation,
    is_new: bool,
) -> Result<Option<Warning>, String> {
    let mut rules = job.rules_of_place.iter();
    let leaves_head = !placed.tail.is_empty() || !placed.with_turn.is_empty();
    let has_prefill = rules.any(|rule| rule.at == At::Prefill);
    if reading.input_end().is_none() && (leaves_head || has_prefill) {
        return Err("it has no message from a person or a tool for a layer to go with".into());
    }
    if leaves_head && answers_code(body) {
        return Err(
            "it answers a tool call that code made, and the API takes no text beside such a result"
                .into(),
        );
    }
    let snapshots = &conversation.snapshots;
    if snapshots.blocks().next().is_none() {
        return Ok(None);
    }
    let is_reply = |kind| matches!(kind, Kind::Assistant | Kind::ToolUse);
    let input = &reading.history[..reading.input_end().unwrap_or(0)];
    let is_under_way = input.iter().any(|placed| is_reply(placed.block.kind));
    const NO_SESSION: &str = "needs the earlier requests of a session, and this request names none. \
        Name it in the header `x-cachereplay-session` for `record`, or in the argument of the library's `apply`";
    match job.session {
        None if snapshots.freezes() => Err(format!("freezing a layer {NO_SESSION}")),
        None if is_under_way => Err(format!("sending a layer with the turn {NO_SESSION}")),
        None => Ok(Some(partly(format!(
            "only the opening request of a conversation is planned: sending a layer with the turn {NO_SESSION}"
        )))),
        Some(_) => Ok((is_new && is_under_way).then(|| {
            partly(
                "a conversation was under way when the planner first saw it, as after a restart or a compaction. \
                 Its layers are frozen or added from there on",
            )
        })),
    }
}

/// Whether the last reply has a programmatic tool call, which Anthropic's code execution makes.
fn answers_code(body: &Value) -> bool {
    let mut messages = body["messages"].as_array().into_iter().flatten();
    let reply = messages.rfind(|message| message["role"] == "assistant");
    let parts = reply.and_then(|reply| reply["content"].as_array());
    parts.into_iter().flatten().any(|part| {
        let caller = part["caller"]["type"].as_str().unwrap_or_default();
        part["type"] == "tool_use" && caller.starts_with("code_execution")
    })
}

/// The `mark` rules that have no place to go by. `has` says whether a layer's name is known.
pub fn of_marks(job: &Job<'_>, knows_rates: bool, has: impl Fn(&str) -> bool) -> Vec<Warning> {
    let Some(file) = job.planner.file else {
        return Vec::new();
    };
    let unknown = file.marked_layers().filter(|name| !has(name));
    let mut warnings = Vec::from_iter(unknown.map(|name| {
        partly(format!(
            "no marker follows the layer `{name}`, since nothing says where it is in a prompt. {HOW_TO_FIND}"
        ))
    }));
    if file.marks_stable_layers() && !knows_rates {
        warnings.push(partly(format!(
            "a marker on the stable layers may be missing or misplaced, since nothing says how often each part \
             of the system prompt changes. {HOW_TO_FIND}"
        )));
    }
    let planner = job.planner;
    // Landmarks without a scaffold come from a log that had none, which is how it was priced.
    let landmarks = &planner.locator.landmarks;
    let knows_scaffolds = !planner.scaffolds.is_empty()
        || !landmarks.scaffold.is_empty()
        || !landmarks.prompt.is_empty();
    if file.marks_scaffolds() && !knows_scaffolds && !job.is_preset() {
        warnings.push(partly(
            "a message is marked at its end, since nothing says what fixed opening it has. Give that with --scaffold",
        ));
    }
    warnings
}

fn answers_to(layer: &Described, name: &Name) -> bool {
    layer.name == *name || layer.roles.contains(name)
}
