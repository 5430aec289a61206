//! What still holds for a request once a strategy has shortened its history or moved its layers.
//!
//! Where the logs hold no prompts, they show breaks and misses only as counts of tokens. Those would
//! have happened to the shorter prompt too, so a strategy is neither spared them nor charged for them
//! at their recorded size.

use super::packs::Packs;
use crate::trace::{
    Block, Chains, Correction, Edit, Evidence, Kind, Layers, Node, Prefix, Request, RequestId,
    Surprise, Trace,
};
use crate::units::Tokens;

/// The prompt of a request whose parent the strategy had shortened to `sent_before`.
///
/// After a break, a transcript shows a whole prompt of new tokens, and `followed` then has back all
/// that the strategy took out. For example, a prompt of 400,000 tokens had been compacted to 60,000,
/// and the next one breaks the cache at 402,000. The client would have sent 62,000.
pub(super) fn over_break(
    recorded: &Trace,
    request: &Request,
    followed: Prefix,
    sent_before: Prefix,
    packs: &Packs,
    chains: &mut Chains,
) -> Prefix {
    let Some(parent) = recorded.parent(request) else {
        return followed;
    };
    if recorded.thread(request).evidence == Evidence::Content {
        return followed;
    }
    let logged = &recorded.chains;
    let growth = logged.tokens(request.prompt) - logged.tokens(parent.prompt);
    let (head, length) = if recorded.hides_layers(request) {
        let size = chains.tokens(sent_before) + growth;
        // A head that was inferred after a break may hold much of the history.
        let head = if request.prompt.head == parent.prompt.head {
            sent_before.head
        } else {
            chains.longest(followed.head, |node| chains.length(node) < size)
        };
        (head, size - chains.length(head))
    } else {
        (followed.head, chains.length(sent_before.history) + growth)
    };
    let is_newly_cut = head != followed.head && request.prompt.head != parent.prompt.head;
    if !is_newly_cut && chains.length(followed.history) <= length {
        return Prefix { head, ..followed };
    }
    // The break lies as far from the end of the shorter history as from that of the recorded one.
    let shared = logged.common_node(parent.prompt.history, request.prompt.history);
    let broken = logged.length(parent.prompt.history) - logged.length(shared);
    let intact = (chains.length(sent_before.history) - broken).min(length);
    let kept = packs.beginning(sent_before.history, intact, chains);
    Prefix {
        head,
        history: filled(kept, length, chains),
    }
}

/// A history with as many new tokens as bring it to `length`.
fn filled(history: Node, length: Tokens, chains: &mut Chains) -> Node {
    match length - chains.length(history) {
        Tokens::ZERO => history,
        rest => chains.push_new(history, Block::opaque(Kind::Human, rest)),
    }
}

/// Limits the help from outside the logs to what a request's new head leaves of it.
///
/// Outside calls are taken to change their layout too, so the blocks that they had warmed stay warm
/// in any order. That ends once changing text which they did not have, such as this session's
/// memory, stands before one of those blocks.
pub(super) fn outside_warmth(
    recorded: &Trace,
    id: RequestId,
    sent: &mut Edit,
    chains: &Chains,
    layers: &Layers,
) {
    let logged = recorded.calibration.correction(id);
    let Some(logged) = logged.filter(|it| it.reason == Surprise::WarmedOutside) else {
        return;
    };
    let [old_head, new_head] = [recorded.requests[id].prompt.head, sent.prompt.head];
    let unchanged = chains.longest(old_head, |node| chains.begins_so_far(node, new_head));
    if logged.read <= chains.length(unchanged) || logged.read >= chains.length(old_head) {
        return;
    }
    // Sizes are estimates, so a block counts as read if most of it was.
    let was_read =
        |&node: &Node| chains.length(node) - chains.block_at(node).tokens.times(0.5) <= logged.read;
    let warm = chains.ancestors(old_head).filter(was_read);
    let warm = Vec::from_iter(warm.map(|node| chains.id_at(node)));
    let is_warm = |&node: &Node| warm.contains(&chains.id_at(node));
    let is_shared = |node: Node| {
        let layer = chains.block_at(node).layer;
        is_warm(&node) || layer.is_none_or(|it| layers.get(it).changes.is_stable())
    };
    let end = chains.ancestors(new_head).find(is_warm);
    let end = end.filter(|&end| chains.ancestors(end).all(is_shared));
    sent.correction = sent
        .correction
        .zip(end)
        .map(|(correction, end)| Correction {
            read: correction.read.min(chains.length(end)),
            ..correction
        });
}

/// Gives a shortened request of a transcript the luck that its bill shows: a provider's miss of a live
/// entry, or its hit of one that should have expired. `is_fresh` says that the history was rewritten
/// just before this request, so that no cache can have it.
pub(super) fn correction(
    recorded: &Trace,
    id: RequestId,
    is_fresh: bool,
    sent: &mut Edit,
    chains: &Chains,
) {
    let request = &recorded.requests[id];
    let Some(logged) = recorded.calibration.correction(id) else {
        return;
    };
    if sent.prompt == request.prompt {
        sent.correction = Some(logged);
        return;
    }
    if !recorded.is_transcript(request) {
        return;
    }
    let old_head = recorded.chains.length(request.prompt.head);
    let new_head = chains.length(sent.prompt.head);
    let removed = request.size - sent.size;
    // What was removed came first in the history, so a place after it moves forward by that much.
    let shift = |at: Tokens| at.min(new_head).max(at - removed);
    let mut read = shift(logged.read);
    if is_fresh {
        read = read.min(new_head);
    }
    let reason = match logged.reason {
        Surprise::WarmedOutside if new_head >= old_head => return,
        Surprise::WarmedOutside => logged.reason,
        Surprise::Missed { expected } if expected <= old_head => logged.reason,
        Surprise::Missed { .. } => Surprise::Missed {
            expected: sent.size,
        },
        _ if is_fresh => return,
        Surprise::Extended { expected } => Surprise::Extended {
            expected: shift(expected),
        },
        Surprise::Outlived { .. } => logged.reason,
    };
    sent.correction = Some(Correction { read, reason });
}
