//! Text that an application sends at the very end of one request, and keeps out of the history.
//!
//! ```text
//! request 1   question 1 │ clock
//! request 2   question 1, answer 1, question 2 │ clock
//! ```
//!
//! Whatever a strategy adds to the history has to go before that text, or it would be lost with it.

use crate::trace::{BlockId, Chains, Kind, Node, Request, Trace};

/// The end of a request's history without such text. The `next` request of its thread shows what was
/// dropped. Where that cannot, the last marker does.
pub(crate) fn lasting_history_of(request: &Request, next: Option<&Request>, trace: &Trace) -> Node {
    let later = next.map(|next| next.prompt.history);
    let marked = request.markers.placed.last().map(|it| it.at.history);
    lasting_history(request.prompt.history, later, marked, &trace.chains)
}

/// The same for a `history`, the `later` one of the next request, and the place of its last marker.
pub(crate) fn lasting_history(
    history: Node,
    later: Option<Node>,
    marked: Option<Node>,
    chains: &Chains,
) -> Node {
    let later = later.filter(|&later| later != history);
    let kept = later.map(|later| chains.common_node(history, later));
    let is_added_text = |node: Node| {
        let block = chains.block_at(node);
        block.content.is_some() && matches!(block.kind, Kind::Human | Kind::System)
    };
    let ends_the_input = |&end: &Node| {
        let mut after = chains.ancestors(history).take_while(|&node| node != end);
        end != Node::ROOT
            && matches!(chains.block_at(end).kind, Kind::Human | Kind::ToolResult)
            && after.all(is_added_text)
    };
    if kept == Some(history) {
        return history;
    }
    let mut ends = kept.into_iter().chain(marked);
    ends.find(ends_the_input).unwrap_or(history)
}

/// What is left of `history` without the blocks `end`, if it ends with those.
pub(super) fn without_end(history: Node, end: &[BlockId], chains: &Chains) -> Option<Node> {
    let depth = chains.depth(history).checked_sub(end.len() as u32)?;
    let before = chains.at_depth(history, depth);
    (chains.between(before, history) == end).then_some(before)
}
