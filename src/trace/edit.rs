//! Giving requests other prompts. Strategies, profiles and fixes all rewrite a trace this way.

use super::{
    Chains, Correction, Kind, Layers, Marker, Markers, Node, Prefix, Request, RequestId, Surprise,
    Trace,
};
use crate::units::{Tokens, Ttl};

/// A trace as it would have been sent. It holds only what differs from the recorded one.
pub(crate) struct Edited<'a> {
    pub requests: Edits<'a>,
    /// The recorded chains, and those that were added.
    pub chains: Chains,
    pub layers: Layers,
    /// Whether each provider serves all requests from one host.
    pub has_one_host: bool,
}

pub(crate) struct Edits<'a> {
    recorded: &'a Trace,
    /// By request, its place in `edits`. That of a request without an edit is past their end.
    places: Vec<u32>,
    edits: Vec<Edit>,
}

/// All that a what-if can change in a request.
pub(crate) struct Edit {
    pub prompt: Prefix,
    pub size: Tokens,
    /// In prompt order.
    pub markers: Vec<Marker>,
    pub correction: Option<Correction>,
    /// Whether others can read what it writes from its very start.
    pub answers_at_once: bool,
    /// Whether its head has gained a layer that no other session shares.
    pub is_unshared: bool,
}

/// A request with its edit, if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Sent<'a> {
    pub recorded: &'a Request,
    pub prompt: Prefix,
    pub size: Tokens,
    pub markers: &'a [Marker],
    pub answers_at_once: bool,
}

impl<'a> From<&'a Request> for Sent<'a> {
    fn from(recorded: &'a Request) -> Sent<'a> {
        Sent {
            recorded,
            prompt: recorded.prompt,
            size: recorded.size,
            markers: &recorded.markers.placed,
            answers_at_once: false,
        }
    }
}

impl Sent<'_> {
    /// The TTL of the longest cached prefix.
    pub fn ttl(&self) -> Ttl {
        Markers::ttl_of(self.markers, self.recorded.markers.implicit)
    }
}

impl<'a> Edited<'a> {
    pub fn new(recorded: &'a Trace) -> Edited<'a> {
        Edited {
            requests: Edits {
                recorded,
                places: vec![u32::MAX; recorded.len()],
                edits: Vec::with_capacity(recorded.len()),
            },
            chains: recorded.chains.clone(),
            layers: recorded.layers.clone(),
            has_one_host: false,
        }
    }

    /// A whole trace with the edits made, which costs a copy of every request.
    pub fn into_trace(self) -> Trace {
        let mut trace = Trace {
            chains: self.chains,
            layers: self.layers,
            ..self.requests.recorded.clone()
        };
        for (index, &place) in self.requests.places.iter().enumerate() {
            if let Some(edit) = self.requests.edits.get(place as usize) {
                edit.apply_to(&mut trace.requests[index]);
                if let Some(correction) = trace.calibration.corrections.get_mut(index) {
                    *correction = edit.correction;
                }
            }
        }
        trace
    }

    /// Gives a request another head, with its markers in the same places.
    pub fn set_head(&mut self, id: RequestId, head: Node) {
        let prompt = self.requests.sent(id).prompt;
        if head != prompt.head {
            let edit = self.requests.edit(id);
            edit.set_prompt(Prefix { head, ..prompt }, &self.chains, |at| at);
        }
    }
}

impl Edits<'_> {
    fn get(&self, id: RequestId) -> Option<&Edit> {
        self.edits.get(self.places[id] as usize)
    }

    pub fn sent(&self, id: RequestId) -> Sent<'_> {
        let recorded = &self.recorded.requests[id];
        self.get(id).map_or(recorded.into(), |edit| Sent {
            recorded,
            prompt: edit.prompt,
            size: edit.size,
            markers: &edit.markers,
            answers_at_once: edit.answers_at_once,
        })
    }

    pub fn correction(&self, id: RequestId) -> Option<Correction> {
        match self.get(id) {
            Some(edit) => edit.correction,
            None => self.recorded.calibration.correction(id),
        }
    }

    pub fn is_unshared(&self, id: RequestId) -> bool {
        self.get(id).is_some_and(|edit| edit.is_unshared)
    }

    /// A request's edit, which at first changes nothing.
    pub fn edit(&mut self, id: RequestId) -> &mut Edit {
        if self.get(id).is_none() {
            let correction = self.correction(id);
            self.places[id] = self.edits.len() as u32;
            self.edits
                .push(Edit::of(&self.recorded.requests[id], correction));
        }
        &mut self.edits[self.places[id] as usize]
    }
}

impl Edit {
    pub fn of(request: &Request, correction: Option<Correction>) -> Edit {
        Edit {
            prompt: request.prompt,
            size: request.size,
            markers: request.markers.placed.clone(),
            correction,
            answers_at_once: false,
            is_unshared: false,
        }
    }

    /// Makes its prompt the recorded one.
    pub fn apply_to(&self, request: &mut Request) {
        request.prompt = self.prompt;
        request.size = self.size;
        request.markers.placed.clone_from(&self.markers);
    }

    /// Replaces the prompt, and carries the markers and the size along. `in_history` says where a
    /// place in the old history lies in the new one.
    pub fn set_prompt(
        &mut self,
        prompt: Prefix,
        chains: &Chains,
        in_history: impl Fn(Node) -> Node,
    ) {
        let old = std::mem::replace(&mut self.prompt, prompt);
        if old == prompt {
            return;
        }
        self.size = (self.size - chains.tokens(old)) + chains.tokens(prompt);
        self.markers.retain_mut(|Marker { at, .. }| {
            let moved = if at.is_in_head() {
                place_in_head(at.head, old.head, prompt.head, chains).map(Prefix::in_head)
            } else {
                Some(Prefix {
                    head: prompt.head,
                    history: in_history(at.history),
                })
            };
            moved.inspect(|&moved| *at = moved).is_some()
        });
        self.markers.sort_by_key(|marker| chains.order(marker.at));

        // The provider's miss of one prompt says nothing of another. Its unexplained hits stay, or
        // every change would be charged for losing them; they move as the head grows or shrinks.
        let shift = |at: Tokens| {
            let [old_head, new_head] = [old, prompt].map(|prompt| chains.length(prompt.head));
            if at >= old_head {
                at - old_head + new_head
            } else {
                at
            }
        };
        self.correction = self.correction.and_then(|Correction { read, reason }| {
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

/// A marker at the end of the tools or of the system prompt stays at that end. Any other goes with
/// its block, if the new head has that.
pub(crate) fn place_in_head(at: Node, old: Node, new: Node, chains: &Chains) -> Option<Node> {
    if at == Node::ROOT {
        return None;
    }
    let last_of = |head, kind: Kind| {
        chains
            .ancestors(head)
            .find(|&node| chains.shape_at(node).kind == kind)
    };
    let kind = chains.shape_at(at).kind;
    if last_of(old, kind) == Some(at) {
        return last_of(new, kind);
    }
    chains
        .ancestors(new)
        .find(|&node| chains.id_at(node) == chains.id_at(at))
}
