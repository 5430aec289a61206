//! How the tools, settings and system prompts of two requests differ.

use serde_json::Value;

use super::Cause;
use super::blocks::{self, alike, layer_of, text_of};
use super::cause::Special;
use super::context::ExplainContext;
use super::finding::{Finding, SETTINGS, SYSTEM};
use super::text::{Edit, date_shift, unmatched};
use crate::trace::{BlockId, Changes, Kind, Layer, Name, Node, RequestId, Trace};
use crate::units::{Duration, Tokens};

/// Layers that are rewritten, however often that is, and never hold a mere value.
const PROSE: [&str; 6] = [
    "identity",
    "context",
    "memory",
    "recall",
    "skills",
    Layer::PREFIX,
];
/// Layers that are edited, and never written anew.
const MOSTLY_KEPT: [&str; 5] = ["identity", "memory", "skills", Layer::TOOLS, Layer::PREFIX];
const CLOCKS: [&str; 6] = ["clock", "time", "date", "datetime", "timestamp", "now"];
/// The most that a line with a clock or an id in it comes to.
pub(super) const VALUE: Tokens = Tokens(100);
/// The settings that say what the messages hold, and that no client sets.
const OF_MESSAGES: [&str; 2] = ["images", "citations"];
const CACHE_KEY: &str = "prompt_cache_key";
const TOOLS_NAMED: usize = 3;

pub(super) struct HeadChange {
    /// The first difference. `None` where all of them follow from a change to the history, and
    /// between the unlike prompts of two conversations.
    pub finding: Option<Finding>,
    pub layers: Vec<LayerChange>,
    /// How much of the new head the old one has too, in any place.
    pub shared: Tokens,
    /// Whether they are versions of one prompt, and not those of two programs.
    pub is_alike: bool,
    /// Whether most of what they share is in the very blocks that differ, so that no move can free it.
    pub is_entangled: bool,
}

/// A layer that differs between two heads.
pub(super) struct LayerChange {
    pub name: Name,
    /// The cause whose fix would undo it. `None` where it is no fault, or nothing can undo it.
    pub cause: Option<Cause>,
    /// How much of it was never sent before. `None` where the log cannot tell.
    pub novel: Option<Tokens>,
    /// The size of its blocks that differ.
    pub size: Tokens,
}

/// The requests that are compared.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub old: RequestId,
    pub new: RequestId,
    /// Whether the new one carries on the old one's conversation.
    pub continues: bool,
}

/// `None` where the heads are the same. `in_history` is how the old messages changed, if they did.
pub(super) fn compare(
    pair: Pair,
    in_history: Option<Cause>,
    context: &ExplainContext<'_>,
) -> Option<HeadChange> {
    let trace = context.trace;
    let chains = &trace.chains;
    let heads = [pair.old, pair.new].map(|index| context.request(index).prompt.head);
    if heads[0] == heads[1] {
        return None;
    }
    let whole = heads.map(|head| chains.between(Node::ROOT, head));
    let kind = |id: &BlockId| chains.block(*id).kind;
    let [tools, system, settings] = [Kind::Tool, Kind::System, Kind::Settings]
        .map(|wanted| only(&whole, |id| kind(id) == wanted));

    let (apart, inside) = kept(&system, trace);
    let in_system = apart + inside;
    let in_tools = kept(&tools, trace);
    let shared = in_tools.0 + in_tools.1 + in_system;
    let likeness = HeadChange {
        layers: Vec::new(),
        finding: None,
        is_alike: shared.times(2.0) >= chains.length(heads[1])
            && in_system.times(2.0) >= blocks::size(&system[1], trace),
        is_entangled: inside > apart,
        shared,
    };
    if !likeness.is_alike && !pair.continues && system[0] != system[1] {
        // Nobody asks how another program's prompt differs, and finding out is slow.
        return Some(likeness);
    }

    let mut found: Vec<Finding> = Vec::new();
    if tools[0] != tools[1] {
        let mut finding = of_tools(&tools, context);
        if finding.cause == Cause::ToolsChanged && !pair.continues {
            finding = finding.special(Special::OtherTools);
        }
        found.push(finding);
    }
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
    if found.is_empty() {
        return None;
    }

    let differing = unmatched(&whole[0], &whole[1]);
    let cached = cached_layers(pair, context);
    let mut layers = Vec::new();
    found.retain(|finding| {
        let name = finding.layer.clone().unwrap_or_default();
        let is_cached = cached.as_ref().is_none_or(|names| names.contains(&&*name));
        let is_of_messages = finding.special == Some(Special::FirstImage);
        let [removed, added] = only(&differing, |&id| layer_of(id, trace) == &*name);
        // Without text, a layer with a new fingerprint counts as new throughout, so that no loss is
        // invented. A layer that is the whole system prompt is sure to have kept something.
        let is_mostly_kept = MOSTLY_KEPT.contains(&&*name)
            || system[1].iter().all(|&id| layer_of(id, trace) == &*name);
        let size = blocks::size(&added, trace);
        layers.push(LayerChange {
            cause: if is_of_messages {
                in_history
            } else {
                is_cached.then_some(finding.cause)
            },
            novel: blocks::novel(&removed, &added, trace).or((!is_mostly_kept).then_some(size)),
            size,
            name,
        });
        is_cached && !(is_of_messages && in_history.is_some())
    });

    Some(HeadChange {
        layers,
        finding: Finding::first_of(found),
        ..likeness
    })
}

/// The tokens of a new list that are in blocks of an old one, and those that its other blocks have kept.
fn kept([old, new]: &[Vec<BlockId>; 2], trace: &Trace) -> (Tokens, Tokens) {
    let [removed, added] = unmatched(old, new);
    let changed = blocks::size(&added, trace);
    let kept = changed - blocks::novel(&removed, &added, trace).unwrap_or(changed);
    // The words around a value do not count, so that a log without text gives the same loss.
    let inside = if kept > VALUE { kept } else { Tokens::ZERO };
    (blocks::size(new, trace) - changed, inside)
}

/// The `wanted` blocks of an old and a new list.
fn only(lists: &[Vec<BlockId>; 2], wanted: impl Fn(&BlockId) -> bool) -> [Vec<BlockId>; 2] {
    lists
        .each_ref()
        .map(|all| all.iter().copied().filter(&wanted).collect())
}

/// The layers before the last marker of either request, where both have it in their heads.
fn cached_layers<'a>(pair: Pair, context: &ExplainContext<'a>) -> Option<Vec<&'a str>> {
    let trace = context.trace;
    let mut names = Vec::new();
    for index in [pair.old, pair.new] {
        let last = context
            .last_breakpoint(index)
            .filter(|at| at.is_in_head())?;
        let blocks = trace.chains.between(Node::ROOT, last.head);
        names.extend(blocks.into_iter().map(|id| layer_of(id, trace)));
    }
    Some(names)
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
    let changed = |detail: String| Finding::new(Cause::SettingsChanged, detail).within(SETTINGS);
    if names.is_empty() {
        changed("a setting changed".to_owned())
    } else if names.iter().all(|name| OF_MESSAGES.contains(name)) {
        let detail = format!("only one of the two prompts has {}", names.join(" or "));
        changed(detail).special(Special::FirstImage)
    } else if names == [CACHE_KEY] {
        changed(format!("{} changed", quoted(&names))).special(Special::OtherCacheKey)
    } else {
        changed(format!("{} changed", quoted(&names)))
    }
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
    let trace = context.trace;
    let at = alike(old, new);
    let [removed, added] = unmatched(old, new);
    let firsts = [(new.get(at), &added), (old.get(at), &removed)];
    let first = firsts
        .into_iter()
        .find_map(|(id, alone)| id.filter(|id| alone.contains(id)));

    let mut found = Vec::new();
    // Blocks that come and go push their neighbours about, and no sorting would stop that.
    let is_edited = |&id: &BlockId| {
        let mut differing = removed.iter().chain(&added);
        differing.any(|&other| layer_of(other, trace) == layer_of(id, trace))
    };
    if let (None, Some(&moved)) = (first, new.get(at))
        && !is_edited(&moved)
        && !old.get(at).is_some_and(is_edited)
    {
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
        let before = own(&removed);
        let after = own(&added);
        let is_all = before.len() + after.len() == removed.len() + added.len();
        let edit = if is_all || overall.cause().is_some() {
            overall
        } else {
            blocks::edit(&before, &after, trace)
        };
        // A neighbour that comes or goes takes a line break with it.
        if edit == Edit::Whitespace
            && overall != edit
            && differs_only_at_ends(&before, &after, trace)
        {
            continue;
        }
        let cause = if edit == Edit::Time && outruns_the_clock(&before, &after, pair, context) {
            Cause::LayerChanged
        } else {
            cause_of(
                edit,
                id,
                could_be_value(&before, &after, trace),
                pair,
                context,
            )
        };
        let detail = match edit.cause() {
            None if cause == Cause::PerUser => "it differs from another session's".to_owned(),
            None if before.is_empty() => "text was added".to_owned(),
            None if after.is_empty() => "text was removed".to_owned(),
            _ => edit.describe(),
        };
        let mut finding = Finding::new(cause, detail).within(name);
        if edit == Edit::BillingLine {
            finding = finding.special(Special::BillingLine);
        }
        found.push(finding);
    }
    if found.is_empty() && old != new {
        let name = new
            .get(at)
            .or(old.get(at))
            .map_or(SYSTEM, |&id| layer_of(id, trace));
        let edit = blocks::edit(old, new, trace);
        let cause = edit.cause().unwrap_or(Cause::LayerChanged);
        found.push(Finding::new(cause, edit.describe()).within(name));
    }
    if let Some(first) = found.first_mut() {
        *first = blocks::locate(first.clone(), "system", [old, new], context);
    }
    found
}

/// Whether a date moved by more days than lie between the requests, as an edited deadline does.
fn outruns_the_clock(
    old: &[BlockId],
    new: &[BlockId],
    pair: Pair,
    context: &ExplainContext<'_>,
) -> bool {
    let texts = text_of(old, context.trace).zip(text_of(new, context.trace));
    let pause = context.request(pair.new).start - context.request(pair.old).start;
    // Midnight, and a user in another time zone, can each add a day.
    let allowed = pause + Duration::from_mins(2 * 24 * 60);
    texts
        .and_then(|(old, new)| date_shift(&old, &new))
        .is_some_and(|shift| shift > allowed)
}

fn differs_only_at_ends(old: &[BlockId], new: &[BlockId], trace: &Trace) -> bool {
    let texts = text_of(old, trace).zip(text_of(new, trace));
    texts.is_some_and(|(old, new)| old.trim() == new.trim())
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
    let changes_every_request = rate == Some(Changes::Request) && !PROSE.contains(&name);
    match edit {
        // An appointment that has moved.
        Edit::Time if name == "memory" && rate < Some(Changes::Request) && pair.continues => {
            Cause::LayerChanged
        }
        _ if let Some(cause) = edit.cause() => cause,
        Edit::Rewrite if CLOCKS.contains(&name) && !is_one_session && !is_lone => Cause::PerUser,
        _ if CLOCKS.contains(&name) => Cause::Timestamp,
        Edit::Id if is_one_session || (is_lone && name != "user") => Cause::Timestamp,
        Edit::Id | Edit::Value if changes_every_request => Cause::Timestamp,
        Edit::Unknown if changes_every_request && could_be_value => Cause::Timestamp,
        _ if is_one_session || old.version != new.version => Cause::LayerChanged,
        Edit::Unknown if name == "identity" => Cause::LayerChanged,
        _ => Cause::PerUser,
    }
}
