//! A trace in which prompts stop changing. Whatever a change brought is still sent, in a place where
//! it breaks nothing, and is paid for there.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::Cause;
use super::apply_fix::changed_layers;
use super::blocks::{self, layer_of};
use super::context::ExplainContext;
use super::from_content::Diagnosis;
use super::head::{LayerChange, VALUE};
use crate::strategy::assemble::History;
use crate::trace::{Block, BlockId, Boundary, Edited, Kind, Node, Prefix, RequestId, Sent, Trace};
use crate::units::Tokens;

/// What a clock or an id comes to at most, once it has a line of its own after the last marker.
const MOVED_VALUE: Tokens = Tokens(25);

/// The layers that are rewritten within conversations, by what is to be done with each.
#[derive(Default)]
pub(super) struct Rewritten<'a> {
    /// Short, mostly new each time, or never to be stale: they go after the last marker.
    pub moved: BTreeSet<&'a str>,
    /// Mostly kept: they stay as the conversation began, and their new text joins the history.
    pub amended: BTreeSet<&'a str>,
}

impl<'a> Rewritten<'a> {
    pub fn of(diagnoses: &'a [(RequestId, Diagnosis)], trace: &Trace) -> Rewritten<'a> {
        let mut novel_and_size: BTreeMap<&str, (Tokens, Tokens)> = BTreeMap::new();
        let mut heads: HashMap<&str, Node> = HashMap::default();
        let mut long: BTreeSet<&str> = BTreeSet::new();
        for (index, diagnosis) in diagnoses {
            for layer in diagnosis.rewritten_layers() {
                let (novel, size) = novel_and_size.entry(&layer.name).or_default();
                *novel += layer.novel.unwrap_or(layer.size);
                let head = trace.requests[*index].prompt.head;
                let mut own = trace.chains.between(Node::ROOT, head);
                own.retain(|&id| varying_layer(id, trace) == Some(&layer.name));
                let own_size = blocks::size(&own, trace).max(layer.size);
                *size += own_size;
                if own_size > VALUE {
                    long.insert(&layer.name);
                }
                heads.insert(&layer.name, head);
            }
        }
        let mut rewritten = Rewritten::default();
        for (name, (novel, size)) in novel_and_size {
            let blocks = trace.chains.ancestors(heads[name]);
            let layers = blocks.filter_map(|node| trace.chains.block_at(node).layer);
            let own: Vec<_> = layers
                .map(|id| trace.layers.get(id))
                .filter(|it| *it.name == *name)
                .collect();
            let is_fresh = own.iter().any(|layer| layer.fresh);
            let can_move = own.iter().all(|layer| !layer.pinned)
                && own.iter().any(|layer| !layer.changes.is_stable());
            if can_move && (is_fresh || !long.contains(name) || novel.times(2.0) > size) {
                rewritten.moved.insert(name);
            } else if !is_fresh {
                rewritten.amended.insert(name);
            }
        }
        rewritten
    }
}

/// The name of a block's layer, unless all sessions share the block.
fn varying_layer(id: BlockId, trace: &Trace) -> Option<&str> {
    let layer = trace.layers.get(trace.chains.block(id).layer?);
    (!layer.changes.is_stable()).then_some(&layer.name)
}

impl Diagnosis {
    /// The layers that were rewritten since the request that it continues.
    fn rewritten_layers(&self) -> impl Iterator<Item = &LayerChange> {
        let continues = self.pair.is_some_and(|pair| pair.continues);
        let layers = if continues { &self.layers[..] } else { &[] };
        layers
            .iter()
            .filter(|layer| layer.cause == Some(Cause::LayerChanged))
    }
}

/// Stops every change that has one of these `causes`.
pub(super) fn undo_changes(
    causes: &[Cause],
    diagnoses: &[(RequestId, Diagnosis)],
    trace: &mut Edited<'_>,
    context: &ExplainContext<'_>,
) {
    let mut rewritten = Rewritten::default();
    if causes.contains(&Cause::LayerChanged) {
        rewritten = Rewritten::of(diagnoses, context.trace);
    }
    let mut histories = History::default();
    let mut has_new_histories = false;
    for (index, diagnosis) in diagnoses {
        let request = context.request(*index);
        let recorded = request.prompt.history;
        let head = steady_head(*index, diagnosis, causes, &rewritten, trace, context);
        let chains = &mut trace.chains;
        if let Some((cause, undo)) = &diagnosis.rewrite
            && causes.contains(cause)
        {
            let old = histories.follow(undo.old_end, chains);
            histories.set(
                undo.new_end,
                chains.extend(old, undo.carried.iter().copied()),
            );
            has_new_histories = true;
        }
        let amended = diagnosis
            .rewritten_layers()
            .filter(|it| rewritten.amended.contains(&*it.name));
        let amendment: Tokens = amended.map(|it| it.novel.unwrap_or(it.size)).sum();
        let last = context
            .last_breakpoint(*index)
            .filter(|at| !at.is_in_head());
        let end = last.map_or(recorded, |at| at.history);
        if !amendment.is_zero() && end != Node::ROOT {
            let block = chains.add_block(Block {
                opens: Boundary::Block,
                ..Block::opaque(Kind::Human, amendment)
            });
            let sent = histories.follow(end, chains);
            histories.set(end, chains.push(sent, block));
            has_new_histories = true;
        }
        let mut history = recorded;
        if has_new_histories && !context.trace.hides_layers(request) {
            history = histories.follow(recorded, chains);
        }
        if history == recorded {
            trace.set_head(*index, head);
        } else {
            let edit = trace.requests.edit(*index);
            edit.set_prompt(Prefix { head, history }, chains, |at| {
                histories.marker_place(at, recorded, history, chains)
            });
        }
    }
    if causes.contains(&Cause::ToolsChanged) {
        send_all_tools(diagnoses, trace, context.trace);
    }
    send_after_last_marker(&rewritten.moved, diagnoses, trace, context.trace);
    if causes.contains(&Cause::Timestamp) {
        pay_for_moved_values(diagnoses, trace, context);
    }
}

/// A request's head, with each layer that changed for one of the `causes` as the request before it
/// now sends it. Tools and moved layers are mended afterwards.
fn steady_head(
    index: RequestId,
    diagnosis: &Diagnosis,
    causes: &[Cause],
    rewritten: &Rewritten<'_>,
    trace: &mut Edited<'_>,
    context: &ExplainContext<'_>,
) -> Node {
    let own = context.request(index).prompt.head;
    let Some(pair) = diagnosis.pair else {
        return own;
    };
    let old = context.request(pair.old).prompt.head;
    let sent = trace.requests.sent(pair.old).prompt.head;
    let is_undone = |layer: &LayerChange| match layer.cause {
        None | Some(Cause::ToolsChanged) => false,
        Some(Cause::LayerChanged) => rewritten.amended.contains(&*layer.name),
        Some(cause) => causes.contains(&cause),
    };
    let others = diagnosis.layers.iter().filter(|layer| !is_undone(layer));
    let mut kept: Vec<&str> = others.map(|layer| &*layer.name).collect();
    let is_other_prompt = diagnosis.layers.is_empty() && own != old;
    if is_other_prompt || (sent == old && kept.len() == diagnosis.layers.len()) {
        return own;
    }
    // A layer that stays as a conversation began is still read anew for the next.
    if !pair.continues {
        kept.extend(&rewritten.amended);
    }
    if kept.is_empty() {
        sent
    } else {
        keeping(&kept, own, sent, trace, context.trace)
    }
}

/// The head `own`, with all its layers but those `kept` as they are in `sent`.
fn keeping(kept: &[&str], own: Node, sent: Node, trace: &mut Edited<'_>, recorded: &Trace) -> Node {
    let [own, sent] = [own, sent].map(|head| trace.chains.between(Node::ROOT, head));
    let name = |blocks: &[BlockId]| layer_of(blocks[0], recorded);
    let same_layer = |a: &BlockId, b: &BlockId| layer_of(*a, recorded) == layer_of(*b, recorded);
    let mut unused: Vec<&[BlockId]> = sent.chunk_by(same_layer).collect();
    let runs = own.chunk_by(same_layer).flat_map(|run| {
        if kept.contains(&name(run)) {
            return run;
        }
        let place = unused.iter().position(|other| name(other) == name(run));
        place.map_or(&[][..], |place| unused.remove(place))
    });
    let blocks: Vec<BlockId> = runs.copied().collect();
    trace.chains.extend(Node::ROOT, blocks)
}

/// Gives each request the head that `edit` makes of its blocks. What an edit takes out is still paid
/// for, after the last marker.
fn edit_heads(
    diagnoses: &[(RequestId, Diagnosis)],
    trace: &mut Edited<'_>,
    edit: impl Fn(Vec<BlockId>) -> Vec<BlockId>,
) {
    let mut edited: HashMap<Node, Node> = HashMap::default();
    for &(index, _) in diagnoses {
        let Sent { size, prompt, .. } = trace.requests.sent(index);
        let own = prompt.head;
        let head = *edited.entry(own).or_insert_with(|| {
            let blocks = edit(trace.chains.between(Node::ROOT, own));
            trace.chains.extend(Node::ROOT, blocks)
        });
        trace.set_head(index, head);
        if trace.requests.sent(index).size < size {
            trace.requests.edit(index).size = size;
        }
    }
}

fn send_after_last_marker(
    moved: &BTreeSet<&str>,
    diagnoses: &[(RequestId, Diagnosis)],
    trace: &mut Edited<'_>,
    recorded: &Trace,
) {
    if moved.is_empty() {
        return;
    }
    edit_heads(diagnoses, trace, |mut blocks| {
        blocks.retain(|&id| varying_layer(id, recorded).is_none_or(|name| !moved.contains(name)));
        blocks
    });
}

/// Where one list of tools gave way to another, every request with either gets the tools of both.
/// Of a tool that was edited, all get the first version.
fn send_all_tools(diagnoses: &[(RequestId, Diagnosis)], trace: &mut Edited<'_>, recorded: &Trace) {
    let is_tool = |id: &BlockId| recorded.chains.block(*id).kind == Kind::Tool;
    let tools_of = |index: RequestId| {
        let mut blocks = trace
            .chains
            .between(Node::ROOT, trace.requests.sent(index).prompt.head);
        blocks.retain(is_tool);
        blocks
    };
    // Each list points to an earlier one of its family, and the first of a family to itself.
    let mut numbers: HashMap<Vec<BlockId>, usize> = HashMap::default();
    let mut lists: Vec<Vec<BlockId>> = Vec::new();
    let mut earlier: Vec<usize> = Vec::new();
    let first_of = |mut list: usize, earlier: &[usize]| {
        while earlier[list] != list {
            list = earlier[list];
        }
        list
    };
    for (_, diagnosis) in diagnoses {
        let is_changed = |layer: &LayerChange| layer.cause == Some(Cause::ToolsChanged);
        if let Some(pair) = diagnosis.pair
            && diagnosis.layers.iter().any(is_changed)
        {
            let [old, new] = [pair.old, pair.new].map(|index| {
                let number = *numbers.entry(tools_of(index)).or_insert_with_key(|tools| {
                    earlier.push(lists.len());
                    lists.push(tools.clone());
                    lists.len() - 1
                });
                first_of(number, &earlier)
            });
            earlier[old.max(new)] = old.min(new);
        }
    }
    let mut all_tools: HashMap<usize, Vec<BlockId>> = HashMap::default();
    let mut named = BTreeSet::new();
    for (number, tools) in lists.iter().enumerate() {
        let family = first_of(number, &earlier);
        let is_new = |id: &&BlockId| {
            let content = trace.chains.block(**id).content.as_ref();
            named.insert((family, content.and_then(|it| it.label.clone())))
        };
        all_tools
            .entry(family)
            .or_default()
            .extend(tools.iter().filter(is_new));
    }
    edit_heads(diagnoses, trace, |mut blocks| {
        // Only settings can stand before the tools.
        let place = blocks.iter().position(is_tool).unwrap_or(0);
        let own: Vec<BlockId> = blocks.iter().copied().filter(is_tool).collect();
        if let Some(&number) = numbers.get(&own) {
            let all = &all_tools[&first_of(number, &earlier)];
            blocks.retain(|id| !is_tool(id));
            blocks.splice(place..place, all.iter().copied());
        }
        blocks
    });
}

/// The value that now stands still in a head is sent after the last marker of each request.
fn pay_for_moved_values(
    diagnoses: &[(RequestId, Diagnosis)],
    trace: &mut Edited<'_>,
    context: &ExplainContext<'_>,
) {
    let recorded = context.trace;
    let clocks = changed_layers(Cause::Timestamp, diagnoses);
    let mut sizes: HashMap<Node, Tokens> = HashMap::default();
    for &(index, _) in diagnoses {
        let head = context.request(index).prompt.head;
        trace.requests.edit(index).size += *sizes.entry(head).or_insert_with(|| {
            let mut values = recorded.chains.between(Node::ROOT, head);
            values.retain(|&id| clocks.contains(layer_of(id, recorded)));
            blocks::size(&values, recorded).min(MOVED_VALUE)
        });
    }
}
