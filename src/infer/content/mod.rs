//! Prefixes for logs that hold request bodies. They are exact; only their sizes need the bills.

mod blocks;
mod continued;
mod conversations;
mod history;
pub(super) mod layers;
mod threads;
mod turns;
mod visits;

use blocks::Blocks;
use foldhash::HashMap;
use history::{Histories, Start};
pub(crate) use layers::LayerRules;

pub(super) use threads::correct_clocks;

use super::Context;
use crate::provider::Rules;
use crate::read::{Body, ContentStore, List};
use crate::text::plural;
use crate::trace::{
    Block, BlockId, Chains, Kind, Markable, Marker, Markers, Node, Prefix, Request, Trace,
};
use crate::units::{Tokens, Ttl};
use crate::warning::{Warning, WarningKind};

/// A guess, which any bill corrects.
const UNLOGGED_MESSAGE: Tokens = Tokens(200);

/// A block of a prompt, and its marker.
type Marked = (BlockId, Option<Ttl>);

/// Fills in the threads, prompts, markers and predictions of the requests that have `bodies`.
pub(super) fn build(
    trace: &mut Trace,
    bodies: &mut [(usize, Box<Body>)],
    rules: &[Rules],
    context: &Context<'_>,
) {
    if bodies.is_empty() {
        if !context.bills_only {
            trace.warnings.extend(context.layers.unmatched(|_| false));
        }
        return;
    }
    let store = context.store;
    let is_pieced = |body: &Body| body.extends_parent || body.kept.tools != List::default();
    trace.has_pieced_heads = bodies.iter().any(|(_, body)| is_pieced(body));
    continued::complete(trace, bodies, store);
    let continues = threads::find(trace, bodies, store);
    if context.bills_only {
        return;
    }
    continued::inherit_heads(trace, bodies, store);
    turns::find(trace, bodies, store);
    trace.warnings.extend(unknown_items(store));
    let bodies = &*bodies;
    let mut blocks = Blocks::new(bodies.iter().filter_map(|(_, body)| body.messages), store);
    let layouts = layers::discover(trace, bodies, &continues, store, context.layers);

    let mut heads: HashMap<_, Vec<Marked>> = HashMap::default();
    let mut histories = Histories::default();
    let mut replies = HashMap::default();
    let mut refusals = Vec::new();
    for (index, body) in bodies {
        let request = &trace.requests[*index];
        let chains = &mut trace.chains;
        let rules = &rules[request.route];
        let list_tools = || {
            let tools = layers::tools(body.tools, store, &mut trace.layers);
            blocks.head(&tools, chains)
        };
        let tools = heads.entry(body.tools).or_insert_with(list_tools).clone();
        let mut system = |list| {
            let build = || blocks.head(&layouts.system(list, store), chains);
            heads.entry(list).or_insert_with(build).clone()
        };
        let whole_system = system(body.system);
        let is_last = rules.instructions_last && body.has_instructions;
        let cached_system = if is_last {
            system(body.kept.system)
        } else {
            whole_system.clone()
        };
        let [before_tools, before_system, before_messages] =
            body.settings.each_ref().map(|fragment| {
                let mut settings = fragment.clone()?;
                if let Some(default) = &rules.default_effort {
                    settings = store.without_setting(&settings, "effort", default)?;
                }
                Some((blocks.settings(&settings, chains), None))
            });
        let mut head_with = |system: Vec<Marked>| {
            let all = before_tools
                .iter()
                .chain(&tools)
                .chain(&before_system)
                .chain(&system);
            let mut placed = Vec::new();
            let mut at = Prefix::default();
            for &(block, marker) in all.chain(&before_messages) {
                at.head = chains.push(at.head, block);
                placed.extend(marker.map(|ttl| Marker { at, ttl }));
            }
            (at, placed)
        };
        let head_with_instructions = is_last.then(|| head_with(whole_system).0.head);
        let (head, mut placed) = head_with(cached_system);
        trace
            .layers
            .set_prompt(head.head, layouts.prompt(body.system));
        if body.declares_sizes {
            keep_declared_sizes(head.head, body.messages.is_some(), trace);
        }
        let request = &trace.requests[*index];
        let node = match (body.messages, request.parent) {
            _ if (body.messages.is_none() || body.extends_parent)
                && shrank(trace, request, head) =>
            {
                let summary = trace
                    .chains
                    .add_block(Block::opaque(Kind::Human, UNLOGGED_MESSAGE));
                trace.requests[*index].compacted = true;
                trace.chains.push(Node::ROOT, summary)
            }
            (None, _) => with_unlogged(trace, *index, Kind::Human),
            // Requests that extend one parent hold the same reply.
            (_, Some(parent)) if body.extends_parent => *replies
                .entry(parent)
                .or_insert_with(|| with_unlogged(trace, *index, Kind::Assistant)),
            _ if body.extends_parent => with_unlogged(trace, *index, Kind::Assistant),
            _ => Node::ROOT,
        };
        let start = Start {
            node,
            drops_thinking: rules.drops_thinking && !body.keeps_thinking,
        };
        let (history, marks) = histories.chain(
            start,
            body.messages.unwrap_or_default(),
            store,
            &mut blocks,
            trace,
        );
        placed.extend(marks.into_iter().map(|(history, ttl)| Marker {
            at: Prefix { history, ..head },
            ttl,
        }));
        let prompt = Prefix { history, ..head };

        let request = &trace.requests[*index];
        let chains = &trace.chains;
        let top = body
            .top_marker
            .or(body.messages.is_none().then_some(Ttl::Short));
        let conflict = top.and_then(|ttl| add_top_marker(ttl, prompt, chains, &mut placed));
        if body.messages.is_none() && placed.len() == 1 && head != Prefix::default() {
            placed.insert(
                0,
                Marker {
                    at: head,
                    ttl: Ttl::Short,
                },
            );
        }
        if let Some(reason) = rules.refusal(&placed, chains).or(conflict) {
            refusals.push(format!("{}: {reason}", request.id));
            // A bill shows that something on the way mended the request.
            if request.billed.is_none() {
                placed.clear();
            }
        }
        let request = &mut trace.requests[*index];
        request.prompt = prompt;
        request.markers = Markers {
            placed,
            implicit: body.implicit,
        };
        request.explicit_cache = body.stored_system;
        request.is_chat = body.is_chat;
        request.head_with_instructions = head_with_instructions;
    }
    if !refusals.is_empty() {
        let count = plural(refusals.len(), "request");
        let message = format!(
            "the API would refuse {count}; without a bill, such a request is replayed uncached:"
        );
        refusals.truncate(5);
        trace
            .warnings
            .push(Warning::new(WarningKind::Refused, message).listing(refusals));
    }
    let stored = bodies.iter().filter(|(_, body)| body.stored_system).count();
    if stored > 0 {
        let requests = plural(stored, "request");
        let message = format!(
            "an explicit cache serves {requests}. Its creation and storage are billed apart and are in no total"
        );
        trace
            .warnings
            .push(Warning::new(WarningKind::ExplicitCache, message));
    }
    let unbilled = bodies
        .iter()
        .filter(|(index, _)| trace.requests[*index].billed.is_none());
    if let count @ 1.. = unbilled.count() {
        let requests = plural(count, "request");
        let message = format!(
            "the sizes of {requests} are estimated, to about 20% where their text is logged, and as {UNLOGGED_MESSAGE} tokens a message where it is not. Log `response.usage` for exact ones"
        );
        trace
            .warnings
            .push(Warning::new(WarningKind::EstimatedSizes, message));
    }
}

/// Exempts the layers of a layered log from being fitted to the bills. The size of a layer with text
/// is an estimate, and is kept only where there are no messages to weigh it against.
fn keep_declared_sizes(head: Node, has_messages: bool, trace: &mut Trace) {
    let is_declared = |&id: &BlockId| {
        let content = trace.chains.block(id).content.as_deref();
        content.is_some_and(|it| it.given_hash().is_some() || (it.label.is_some() && !has_messages))
    };
    let blocks = trace.chains.between(Node::ROOT, head);
    let declared = blocks.into_iter().filter(is_declared);
    trace.calibration.declared_sizes.extend(declared);
}

/// Names the kinds of item that no parser knew. A name that is no plain word could be any text.
fn unknown_items(store: &ContentStore) -> Option<Warning> {
    let is_word = |name: &str| {
        name.len() <= 40
            && name
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    let unknown = store.unknown_types();
    let words = unknown.iter().filter(|name| is_word(name)).take(3);
    let names: String = words.map(|name| format!(" `{name}`")).collect();
    let message = format!(
        "some prompts hold items of an unknown type{names}. They count as the model's text, so replays may be off; bills are not"
    );
    (!unknown.is_empty()).then(|| Warning::new(WarningKind::FormatDrift, message))
}

/// Whether a history that the log leaves out has lost half its size, and so cannot be the parent's
/// with more added.
fn shrank(trace: &Trace, request: &Request, head: Prefix) -> bool {
    let (Some(parent), Some(_)) = (trace.parent(request), request.billed) else {
        return false;
    };
    let before = parent.size - trace.chains.length(parent.prompt.head);
    request.size < parent.size && request.size - trace.chains.tokens(head) < before.times(0.5)
}

/// The history of a request's parent, and a block for what the log leaves out after it: the
/// parent's reply, or the whole of the new messages.
fn with_unlogged(trace: &mut Trace, index: usize, kind: Kind) -> Node {
    let parent = trace.parent(&trace.requests[index]);
    let reply = parent
        .map(|parent| parent.output())
        .filter(|reply| kind == Kind::Assistant && !reply.is_zero());
    let earlier = parent.map_or(Node::ROOT, |parent| parent.prompt.history);
    let block = trace
        .chains
        .add_block(Block::opaque(kind, reply.unwrap_or(UNLOGGED_MESSAGE)));
    trace.chains.push(earlier, block)
}

/// Puts a request-level marker on the last block that can carry one. Returns why it cannot go there.
fn add_top_marker(
    ttl: Ttl,
    prompt: Prefix,
    chains: &Chains,
    placed: &mut Vec<Marker>,
) -> Option<String> {
    let (at, _) = chains
        .prefixes(prompt)
        .find(|(_, block)| block.carry == Markable::Yes && block.kind != Kind::Settings)?;
    match placed.last().filter(|last| last.at == at) {
        Some(last) => (last.ttl != ttl)
            .then(|| "the top-level marker and the last block's have different TTLs".to_owned()),
        None => {
            placed.push(Marker { at, ttl });
            None
        }
    }
}
