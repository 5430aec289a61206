//! What still holds for a request once a strategy has shortened its history.
//!
//! Where the logs hold no prompts, they show breaks and misses only as counts of tokens. Those would
//! have happened to the shorter prompt too, so a strategy is neither spared them nor charged for them
//! at their recorded size.

use crate::trace::{
    Block, Chains, Correction, Evidence, Kind, Node, Request, RequestId, Surprise, Trace,
};
use crate::units::Tokens;

/// The history of a request whose parent the strategy had shortened to `sent_before`.
///
/// After a break, a transcript shows a whole prompt of new tokens, and `followed` then has back all
/// that the strategy took out. For example, a prompt of 400,000 tokens had been compacted to 60,000,
/// and the next one breaks the cache at 402,000. The client would have sent 62,000.
pub(super) fn over_break(
    recorded: &Trace,
    request: &Request,
    followed: Node,
    sent_before: Node,
    chains: &mut Chains,
) -> Node {
    let Some(parent) = recorded.parent(request) else {
        return followed;
    };
    let logged = &recorded.chains;
    let growth = logged.tokens(request.prompt) - logged.tokens(parent.prompt);
    let length = chains.length(sent_before) + growth + logged.length(parent.prompt.head)
        - logged.length(request.prompt.head);
    if chains.length(followed) <= length || recorded.thread(request).evidence == Evidence::Content {
        return followed;
    }
    // The break lies as far from the end of the shorter history as from that of the recorded one.
    let shared = logged.common_node(parent.prompt.history, request.prompt.history);
    let broken = logged.length(parent.prompt.history) - logged.length(shared);
    let intact = (chains.length(sent_before) - broken).min(length);
    let kept = chains.longest(sent_before, |node| chains.length(node) <= intact);
    match length - chains.length(kept) {
        Tokens::ZERO => kept,
        rest => chains.push_new(kept, Block::opaque(Kind::Human, rest)),
    }
}

/// Gives a shortened request of a transcript the luck that its bill shows: a provider's miss of a live
/// entry, or its hit of one that should have expired. `is_fresh` says that the history was rewritten
/// just before this request, so that no cache can have it.
pub(super) fn correction(recorded: &Trace, id: RequestId, is_fresh: bool, new: &mut Trace) {
    let request = &recorded.requests[id];
    let Some(logged) = recorded.calibration.correction(id) else {
        return;
    };
    let sent = &new.requests[id];
    if sent.prompt == request.prompt {
        new.calibration.corrections[id] = Some(logged);
        return;
    }
    if !recorded.is_transcript(request) {
        return;
    }
    let old_head = recorded.chains.length(request.prompt.head);
    let new_head = new.chains.length(sent.prompt.head);
    let removed =
        recorded.chains.length(request.prompt.history) - new.chains.length(sent.prompt.history);
    let shift = |at: Tokens| {
        if at <= old_head {
            at.min(new_head)
        } else {
            new_head + (at - old_head - removed)
        }
    };
    let reason = match logged.reason {
        Surprise::WarmedOutside => return,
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
    new.calibration.corrections[id] = Some(Correction {
        read: shift(logged.read),
        reason,
    });
}
