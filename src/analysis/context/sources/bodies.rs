//! The parts of a prompt that a request log holds.

use super::{Part, Source};
use crate::trace::{Block, Boundary, Chains, Content, Kind, Name, Node};

/// A result's call is looked for among so many blocks before it.
const FURTHEST_CALL: usize = 500;

pub(super) fn part(node: Node, chains: &Chains) -> Part {
    let block = chains.block_at(node);
    Part::Of(match block.kind {
        Kind::Tool | Kind::Settings | Kind::System | Kind::Other => Source::System,
        Kind::Human if label(block).is_some_and(|it| **it == *Content::COMPACTION) => {
            Source::Summaries
        }
        Kind::Human => Source::Messages,
        Kind::Assistant | Kind::Thinking | Kind::ToolUse => Source::Replies,
        Kind::ToolResult => {
            return Part::Result {
                tool: tool_of(node, chains).cloned(),
                whole: chains.id_at(node),
            };
        }
    })
}

fn label(block: &Block) -> Option<&Name> {
    block.content.as_ref()?.label.as_ref()
}

/// Clients send the results of a reply's calls in the order of the calls, so the third result in a row
/// is that of the third call.
fn tool_of(result: Node, chains: &Chains) -> Option<&Name> {
    let earlier = chains.ancestors(result).take(FURTHEST_CALL);
    let earlier = earlier.map(|node| chains.block_at(node));
    let is_result = |block: &&Block| block.kind == Kind::ToolResult;
    let place = earlier
        .clone()
        .take_while(is_result)
        .filter(|block| block.opens == Boundary::Message)
        .count();
    let calls: Vec<&Name> = earlier
        .skip_while(is_result)
        .take_while(|block| matches!(block.kind, Kind::Assistant | Kind::Thinking | Kind::ToolUse))
        .filter_map(label)
        .collect();
    calls.into_iter().rev().nth(place.checked_sub(1)?)
}
