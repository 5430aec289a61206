//! Giving a request another prompt. Strategies, profiles and fixes all rewrite a trace this way.

use super::{Chains, Correction, Kind, Marker, Node, Prefix, RequestId, Surprise, Trace};
use crate::units::Tokens;

impl Trace {
    /// Replaces a request's prompt, and carries its markers and its size along. `in_history` says
    /// where a place in the old history lies in the new one.
    pub(crate) fn set_prompt(
        &mut self,
        id: RequestId,
        prompt: Prefix,
        in_history: impl Fn(Node, &Chains) -> Node,
    ) {
        let chains = &self.chains;
        let request = &mut self.requests[id];
        let old = std::mem::replace(&mut request.prompt, prompt);
        if old == prompt {
            return;
        }
        request.size = (request.size - chains.tokens(old)) + chains.tokens(prompt);
        request.markers.placed.retain_mut(|Marker { at, .. }| {
            let moved = if at.is_in_head() {
                place_in_head(at.head, old.head, prompt.head, chains).map(Prefix::in_head)
            } else {
                Some(Prefix {
                    head: prompt.head,
                    history: in_history(at.history, chains),
                })
            };
            moved.inspect(|&moved| *at = moved).is_some()
        });
        request
            .markers
            .placed
            .sort_by_key(|marker| chains.order(marker.at));

        // The provider's miss of one prompt says nothing of another. Its unexplained hits stay, or
        // every change would be charged for losing them; they move as the head grows or shrinks.
        let [old_head, new_head] = [old, prompt].map(|prompt| chains.length(prompt.head));
        let shift = |at: Tokens| {
            if at >= old_head {
                at - old_head + new_head
            } else {
                at
            }
        };
        if let Some(slot) = self.calibration.corrections.get_mut(id.index()) {
            *slot = slot.and_then(|Correction { read, reason }| {
                let reason = match reason {
                    Surprise::Missed { .. } => return None,
                    Surprise::Extended { expected } => Surprise::Extended {
                        expected: shift(expected).min(expected),
                    },
                    other => other,
                };
                Some(Correction {
                    read: shift(read),
                    reason,
                })
            });
        }
    }

    /// Forgets what a request's bill showed, if its reason no longer holds.
    pub(crate) fn drop_correction(&mut self, id: RequestId, is_void: impl Fn(Surprise) -> bool) {
        if let Some(correction) = self.calibration.corrections.get_mut(id.index()) {
            correction.take_if(|correction| is_void(correction.reason));
        }
    }
}

/// A marker at the end of the tools or of the system prompt stays at that end. Any other goes with
/// its block, if the new head has that.
pub(crate) fn place_in_head(at: Node, old: Node, new: Node, chains: &Chains) -> Option<Node> {
    if at == Node::ROOT {
        return None;
    }
    let last_of = |head, kind: Kind| {
        chains
            .ancestors(head)
            .find(|&node| chains.block_at(node).kind == kind)
    };
    let kind = chains.block_at(at).kind;
    if last_of(old, kind) == Some(at) {
        return last_of(new, kind);
    }
    chains
        .ancestors(new)
        .find(|&node| chains.id_at(node) == chains.id_at(at))
}
