//! The earlier request that each one carries on, as far as its prompt goes.

use foldhash::HashMap;

use crate::analysis::Selection;
use crate::analysis::explain::context::ExplainContext;
use crate::replay::Scope;
use crate::trace::{Node, Request, RequestId, Trace};

/// Sessions with so many blocks of history in common are a fork, and no coincidence.
const FORKED_BLOCKS: u32 = 3;

/// For each request, its parent, or else the request of another thread that it is a fork of.
pub(super) fn find(
    selection: &Selection<'_>,
    context: &ExplainContext<'_>,
) -> Vec<Option<RequestId>> {
    let trace = context.trace;
    let chains = &trace.chains;
    let mut by_opening: HashMap<Node, RequestId> = HashMap::default();
    let parents = parents_by_prompt(trace);
    let relative = |index: RequestId| {
        let request = context.request(index);
        let thread = trace.thread(request);
        let history = request.prompt.history;
        let is_fork = |&other: &RequestId| {
            let other = context.request(other);
            let shared = chains.depth(chains.common_node(history, other.prompt.history));
            let shares_cache = selection.scope == Scope::Workspace
                && (other.route, &trace.thread(other).workspace)
                    == (request.route, &thread.workspace);
            if trace.thread(other).session == thread.session {
                shared > 0 && chains.depth(history) >= FORKED_BLOCKS
            } else {
                shares_cache && shared >= FORKED_BLOCKS
            }
        };
        // Each workspace has threads of its own, so a conversation that moves to another has no link.
        let has_moved = |&other: &RequestId| {
            let other = context.request(other);
            trace.thread(other).workspace != thread.workspace
                && trace.thread(other).user == thread.user
                && other.prompt.history != history
                && other.prompt.history != Node::ROOT
                && chains.begins(other.prompt.history, history)
        };
        let alike = by_opening.insert(chains.first(history), index);
        alike
            .filter(has_moved)
            .or(parents[index])
            .or_else(|| alike.filter(is_fork))
    };
    trace.iter().map(|(index, _)| index).map(relative).collect()
}

/// Each request's parent. Where prompts take turns in a thread, as a router's and an agent's do,
/// neither is an edit of the other, and a request continues the last one with its own prompt.
fn parents_by_prompt(trace: &Trace) -> Vec<Option<RequestId>> {
    let key = |request: &Request| {
        let prompt = trace.layers.prompt(request.prompt.head);
        (request.thread, prompt.map(|prompt| &prompt.name))
    };
    let last_uses: HashMap<_, RequestId> = trace.iter().map(|(id, it)| (key(it), id)).collect();
    let mut latest = HashMap::default();
    let parent = |(id, request): (RequestId, &Request)| {
        let same_prompt = latest.insert(key(request), id);
        let parents_key = key(trace.parent(request)?);
        let takes_turns = parents_key.0 == request.thread
            && parents_key != key(request)
            && (same_prompt.is_some() || last_uses[&parents_key] > id);
        if takes_turns {
            same_prompt
        } else {
            request.parent
        }
    };
    trace.iter().map(parent).collect()
}
