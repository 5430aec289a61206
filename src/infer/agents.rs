//! Which agent sent the requests of a request log. A proxy's log does not name its client, but an
//! agent's system prompt does.

use foldhash::HashMap;

use crate::client::Client;
use crate::trace::{Evidence, Kind, Name, Node, Request, Trace};

/// Gives an agent's name to each session that has one of its system prompts, and to its calls beside
/// a conversation. All other threads remain the application's.
pub(super) fn name(trace: &mut Trace) {
    let is_open = |request: &&Request| {
        let thread = trace.thread(request);
        request.parent.is_none()
            && thread.evidence == Evidence::Content
            && !Client::of(thread).is_agent()
    };
    let openers = || trace.requests.iter().filter(is_open);
    let session_of = |request: &Request| {
        let thread = trace.thread(request);
        (thread.client.clone(), thread.session.clone())
    };

    let mut by_session: HashMap<(Name, Name), &Client> = HashMap::default();
    let mut seen: Vec<&Client> = Vec::new();
    for request in openers() {
        if let Some(agent) = opening_lines(request, trace).find_map(Client::with_prompt) {
            by_session.entry(session_of(request)).or_insert(agent);
            if seen.iter().all(|it| it.name() != agent.name()) {
                seen.push(agent);
            }
        }
    }
    if seen.is_empty() {
        return;
    }
    for request in openers() {
        let sends = |line| seen.iter().find(|agent| agent.has_side_prompt(line));
        if let Some(agent) = opening_lines(request, trace).find_map(sends) {
            by_session.entry(session_of(request)).or_insert(agent);
        }
    }
    for thread in &mut trace.threads {
        let agent = by_session.get(&(thread.client.clone(), thread.session.clone()));
        if let Some(name) = agent.and_then(|agent| agent.name()) {
            thread.client = name.into();
        }
    }
}

/// The lines that a system prompt may begin with. A billing line or a comment can come first, as a
/// block or as a line.
fn opening_lines<'a>(
    request: &Request,
    trace: &'a Trace,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let chains = &trace.chains;
    let head = chains.between(Node::ROOT, request.whole_prompt().head);
    head.into_iter()
        .map(|id| chains.block(id))
        .filter(|block| block.kind == Kind::System)
        .take(2)
        .filter_map(|block| block.content.as_ref()?.prose())
        .flat_map(|text| text.trim_start().lines().take(2))
}
