//! How the tools, settings and system prompts of two requests differ.

use serde_json::Value;

use super::Cause;
use super::blocks::{self, alike, layer_of, text_of};
use super::context::ExplainContext;
use super::finding::{Finding, SETTINGS};
use super::text::{self, Edit, unmatched};
use crate::trace::{BlockId, Changes, Kind, Layer, Name, Node, RequestId, Trace};
use crate::units::Tokens;

/// Layers that are rewritten, however often that is, and never hold a mere value.
const PROSE: [&str; 6] = [
    "identity",
    "context",
    "memory",
    "recall",
    "skills",
    Layer::PREFIX,
];
const CLOCKS: [&str; 6] = ["clock", "time", "date", "datetime", "timestamp", "now"];
/// The most that a line with a clock or an id in it comes to.
const VALUE: Tokens = Tokens(100);
const TOOLS_NAMED: usize = 3;

pub(super) struct HeadChange {
    /// The first difference.
    pub finding: Finding,
    /// Each layer that differs, and how.
    pub layers: Vec<(Name, Cause)>,
    /// How much of the new head the old one has too, in any place.
    pub shared: Tokens,
    /// Whether they are versions of one prompt, and not those of two programs.
    pub is_alike: bool,
    /// Whether most of what they share is in the very blocks that differ, so that no move can free it.
    pub is_entangled: bool,
}

/// The requests that are compared.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub old: RequestId,
    pub new: RequestId,
    /// Whether the new one carries on the old one's conversation.
    pub continues: bool,
}

/// `None` where the heads are the same.
pub(super) fn compare(pair: Pair, context: &ExplainContext<'_>) -> Option<HeadChange> {
    let (trace, chains) = (context.trace, &context.trace.chains);
    let heads = [pair.old, pair.new].map(|index| context.request(index).prompt.head);
    if heads[0] == heads[1] {
        return None;
    }
    let whole = heads.map(|head| chains.between(Node::ROOT, head));
    let kind = |id: &BlockId| chains.block(*id).kind;
    let part = |wanted: Kind| -> [Vec<BlockId>; 2] {
        whole.each_ref().map(|all| {
            all.iter()
                .copied()
                .filter(|id| kind(id) == wanted)
                .collect()
        })
    };
    let (tools, system, settings) = (part(Kind::Tool), part(Kind::System), part(Kind::Settings));

    let mut found: Vec<Finding> = Vec::new();
    found.extend((tools[0] != tools[1]).then(|| of_tools(&tools, context)));
    found.extend(of_system(&system, pair, context));
    if found.len() > 1 {
        // The fingerprint of a whole prefix changes with that of any layer.
        found.retain(|finding| finding.layer.as_deref() != Some(Layer::PREFIX));
    }
    if settings[0] != settings[1] {
        // A block of settings that is only in the way of a longer part is not the first to differ.
        let at = alike(&whole[0], &whole[1]);
        let is_first = |(own, other): (usize, usize)| {
            whole[own]
                .get(at)
                .is_some_and(|id| kind(id) == Kind::Settings && !settings[other].contains(id))
        };
        let place = if [(0, 1), (1, 0)].into_iter().any(is_first) {
            0
        } else {
            found.len()
        };
        found.insert(place, of_settings(&settings, trace));
    }

    let size = |blocks: &[BlockId]| {
        blocks
            .iter()
            .map(|&id| chains.block(id).tokens)
            .sum::<Tokens>()
    };
    // The tokens in equal blocks, and those at the equal ends of the others.
    let shared = |[old, new]: &[Vec<BlockId>; 2]| {
        let [removed, added] = unmatched(old, new);
        let texts = text_of(&removed, trace).zip(text_of(&added, trace));
        let kept = texts.map_or(0.0, |(old, new)| {
            text::shared_bytes(&old, &new) as f64 / new.len().max(1) as f64
        });
        // The words around a value do not count, so that a log without text gives the same loss.
        let inside = Some(size(&added).times(kept)).filter(|&inside| inside > VALUE);
        (size(new) - size(&added), inside.unwrap_or_default())
    };
    let ((apart, inside), in_tools) = (shared(&system), shared(&tools));
    let (in_system, length) = (apart + inside, chains.length(heads[1]));
    let shared = in_tools.0 + in_tools.1 + in_system;
    Some(HeadChange {
        layers: found
            .iter()
            .filter_map(|it| Some((it.layer.clone()?, it.cause)))
            .collect(),
        finding: Finding::first_of(found)?,
        is_alike: shared.times(2.0) >= length && in_system.times(2.0) >= size(&system[1]),
        is_entangled: inside > apart,
        shared,
    })
}

fn of_settings(settings: &[Vec<BlockId>; 2], trace: &Trace) -> Finding {
    let texts = settings
        .each_ref()
        .map(|blocks| text_of(blocks, trace).unwrap_or_default());
    let [old, new] = texts
        .each_ref()
        .map(|text| text.lines().collect::<Vec<_>>());
    let lines = unmatched(&old, &new).concat();
    let mut names: Vec<&str> = lines
        .iter()
        .filter_map(|it| Some(it.split_once('=')?.0))
        .collect();
    names.sort_unstable();
    names.dedup();
    let names = if names.is_empty() {
        "a setting".into()
    } else {
        quoted(&names)
    };
    Finding::new(Cause::SettingsChanged, format!("{names} changed")).within(SETTINGS)
}

fn of_tools([old, new]: &[Vec<BlockId>; 2], context: &ExplainContext<'_>) -> Finding {
    let trace = context.trace;
    let label = |&id: &BlockId| {
        let content = trace.chains.block(id).content.as_ref();
        content
            .and_then(|content| content.label.as_deref())
            .unwrap_or(Layer::TOOLS)
    };
    let [removed, added] = unmatched(old, new);
    let labels = [&removed, &added].map(|blocks| blocks.iter().map(label).collect::<Vec<&str>>());
    let [gone, come] = unmatched(&labels[0], &labels[1]);
    let edits = added.iter().filter_map(|new| {
        let old = removed.iter().find(|old| label(old) == label(new))?;
        let edit = blocks::edit(&[*old], &[*new], trace);
        let cause = edit.cause().unwrap_or(Cause::ToolsChanged);
        let detail = match (label(new), changed_key(*old, *new, trace)) {
            // A layered log has all tools in one entry.
            (Layer::TOOLS, _) => edit.describe(),
            (name, Some(key)) if cause == Cause::ToolsChanged => {
                format!("the {key} of the tool `{name}` changed")
            }
            (name, _) => format!("in the tool `{name}`, {}", edit.describe()),
        };
        Some(Finding::new(cause, detail))
    });
    let edited: Vec<&str> = labels[1]
        .iter()
        .copied()
        .filter(|it| !come.contains(it))
        .collect();
    let finding = if come.is_empty() && gone.is_empty() {
        // Mending the milder edits alone would leave the tools changed.
        let edit = edits.min_by_key(|it| it.cause != Cause::ToolsChanged);
        edit.unwrap_or_else(|| Finding::new(Cause::Reordered, Edit::Reordered("tools").describe()))
    } else {
        let kinds = [(come, "added"), (gone, "removed"), (edited, "edited")].into_iter();
        let listed = kinds.filter(|(names, _)| !names.is_empty());
        let listed: Vec<_> = listed
            .map(|(names, verb)| format!("{verb} {}", quoted(&names)))
            .collect();
        Finding::new(Cause::ToolsChanged, listed.join("; "))
    };
    blocks::locate(finding.within(Layer::TOOLS), "tools", [old, new], context)
}

/// The first of a tool's usual parts that differs.
fn changed_key(old: BlockId, new: BlockId, trace: &Trace) -> Option<&'static str> {
    let parse = |id| serde_json::from_str::<Value>(&text_of(&[id], trace)?).ok();
    let (old, new) = parse(old).zip(parse(new))?;
    Some(if old["description"] == new["description"] {
        "schema"
    } else {
        "description"
    })
}

fn quoted(names: &[&str]) -> String {
    let shown: Vec<String> = names
        .iter()
        .take(TOOLS_NAMED)
        .map(|it| format!("`{it}`"))
        .collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A finding for each layer that differs, the first in the prompt first.
fn of_system(
    [old, new]: &[Vec<BlockId>; 2],
    pair: Pair,
    context: &ExplainContext<'_>,
) -> Vec<Finding> {
    let (trace, at) = (context.trace, alike(old, new));
    let [removed, added] = unmatched(old, new);
    let firsts = [(new.get(at), &added), (old.get(at), &removed)];
    let first = firsts
        .into_iter()
        .find_map(|(id, alone)| id.filter(|id| alone.contains(id)));

    let mut found = Vec::new();
    if let (None, Some(&moved)) = (first, new.get(at)) {
        let is_one_layer =
            old.get(at).map(|&id| layer_of(id, trace)) == Some(layer_of(moved, trace));
        let edit = Edit::Reordered(if is_one_layer { "blocks" } else { "layers" });
        found.push(Finding::new(Cause::Reordered, edit.describe()).within(layer_of(moved, trace)));
    }
    // A line that moves can pass into another layer, so all are first taken as one.
    let overall = match blocks::edit(&removed, &added, trace) {
        Edit::Whitespace if blocks::edit(old, new, trace) != Edit::Whitespace => {
            Edit::Reordered("lines")
        }
        edit => edit,
    };
    let mut seen = Vec::new();
    for &id in first.into_iter().chain(&added).chain(&removed) {
        let name = layer_of(id, trace);
        if seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let own = |blocks: &[BlockId]| -> Vec<BlockId> {
            blocks
                .iter()
                .copied()
                .filter(|&id| layer_of(id, trace) == name)
                .collect()
        };
        let (before, after) = (own(&removed), own(&added));
        let is_all = before.len() + after.len() == removed.len() + added.len();
        let edit = match is_all || overall.cause().is_some() {
            true => overall,
            false => blocks::edit(&before, &after, trace),
        };
        let cause = cause_of(
            edit,
            id,
            could_be_value(&before, &after, trace),
            pair,
            context,
        );
        let detail = match edit.cause() {
            None if cause == Cause::PerUser => "it differs from another session's".to_owned(),
            None if before.is_empty() => "text was added".to_owned(),
            None if after.is_empty() => "text was removed".to_owned(),
            _ => edit.describe(),
        };
        found.push(Finding::new(cause, detail).within(name));
    }
    if let Some(first) = found.first_mut() {
        *first = blocks::locate(first.clone(), "system", [old, new], context);
    }
    found
}

/// Whether a change that shows only in hashes looks like that of an id: short, and as long as before.
fn could_be_value(old: &[BlockId], new: &[BlockId], trace: &Trace) -> bool {
    let blocks = |ids: &[BlockId]| {
        ids.iter()
            .map(|&id| trace.chains.block(id))
            .collect::<Vec<_>>()
    };
    let bytes = |ids| {
        blocks(ids)
            .iter()
            .flat_map(|it| &it.content)
            .map(|it| it.bytes)
            .sum::<usize>()
    };
    bytes(old) == bytes(new) && blocks(new).iter().map(|it| it.tokens).sum::<Tokens>() <= VALUE
}

/// What an edit to a block of the system prompt means, given how often its layer changes.
fn cause_of(
    edit: Edit,
    id: BlockId,
    could_be_value: bool,
    pair: Pair,
    context: &ExplainContext<'_>,
) -> Cause {
    let trace = context.trace;
    let name = layer_of(id, trace);
    let rate = trace
        .chains
        .block(id)
        .layer
        .map(|layer| trace.layers.get(layer).changes);
    let [old, new] = [pair.old, pair.new].map(|index| context.request(index));
    let [one, other] = [old, new].map(|request| trace.thread(request));
    let is_one_session = pair.continues || one.session == other.session;
    let is_lone = context.is_lone(pair.old) && context.is_lone(pair.new) && one.user == other.user;
    let is_restless = rate == Some(Changes::Request) && !PROSE.contains(&name);
    match edit {
        // An appointment that has moved.
        Edit::Time if name == "memory" && rate < Some(Changes::Request) && pair.continues => {
            Cause::LayerChanged
        }
        _ if let Some(cause) = edit.cause() => cause,
        Edit::Rewrite if CLOCKS.contains(&name) && !is_one_session && !is_lone => Cause::PerUser,
        _ if CLOCKS.contains(&name) => Cause::Timestamp,
        Edit::Id if is_one_session || (is_lone && name != "user") => Cause::Timestamp,
        Edit::Id | Edit::Value if is_restless => Cause::Timestamp,
        Edit::Unknown if is_restless && could_be_value => Cause::Timestamp,
        _ if is_one_session || old.version != new.version => Cause::LayerChanged,
        Edit::Unknown if name == "identity" => Cause::LayerChanged,
        _ => Cause::PerUser,
    }
}
