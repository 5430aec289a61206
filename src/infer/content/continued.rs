//! Calls that send only what is new, because the server has kept the rest of the conversation.
//!
//! Such a call's prompt is its parent's, then the parent's reply, then its own messages. The reply
//! is in no request until the client sends the whole conversation again, as it does when it
//! reconnects or resumes. For example:
//!
//! ```text
//! call 1   A
//! call 2   continues 1 with B
//! call 3   A, reply, B, reply, C
//! ```
//!
//! Call 3 shows the reply between A and B, so call 2 becomes `A, reply, B`, a prefix of call 3. A
//! call whose missing reply is never shown stays continued, and that reply is known only by size.

use foldhash::HashMap;

use super::blocks::extend_key;
use crate::read::{Body, ContentFlags, ContentStore, KeptHead, List, MarkedFragment};
use crate::trace::{Kind, Trace};

/// Makes whole each continued call whose missing reply the log shows.
pub(super) fn complete(trace: &Trace, bodies: &mut [(usize, Box<Body>)], store: &ContentStore) {
    if !bodies.iter().any(|(_, body)| body.extends_parent) {
        return;
    }
    let sessions = trace.number_threads(|thread| &thread.session);
    let session = |index: usize| sessions[trace.requests[index].thread.index()];
    let mut replies = Replies::default();
    for (index, body) in bodies.iter().filter(|(_, body)| !body.extends_parent) {
        replies.inputs_of(session(*index), body.messages.unwrap_or_default(), store);
    }
    for at in 0..bodies.len() {
        let (earlier, [(index, body), ..]) = bodies.split_at_mut(at) else {
            continue;
        };
        let Some(parent) = trace.requests[*index].parent else {
            continue;
        };
        let Ok(parent) = earlier.binary_search_by_key(&parent.index(), |(index, _)| *index) else {
            continue;
        };
        let parent = &earlier[parent].1;
        let Some((before, own)) = parent.messages.zip(body.messages) else {
            continue;
        };
        if !body.extends_parent || parent.extends_parent {
            continue;
        }
        if parent.is_prewarm && before == List::default() {
            body.open_after(parent.kept, store);
            continue;
        }
        let mut history = store.without_markers(before);
        if !parent.is_prewarm {
            let Some(reply) = replies.between(session(*index), before, own, store) else {
                continue;
            };
            history = store.append(history, reply.into(), ContentFlags::default());
        }
        body.inherit(parent.kept, store);
        body.messages = Some(store.join(history, own));
        body.extends_parent = false;
    }
}

/// Gives each call that is still continued the tools and system prompt that the server kept.
pub(super) fn inherit_heads(
    trace: &Trace,
    bodies: &mut [(usize, Box<Body>)],
    store: &ContentStore,
) {
    let mut kept: HashMap<usize, KeptHead> = HashMap::default();
    for (index, body) in bodies {
        if body.extends_parent
            && let Some(parent) = trace.requests[*index].parent
            && let Some(&inherited) = kept.get(&parent.index())
        {
            body.inherit(inherited, store);
        }
        kept.insert(*index, body.kept);
    }
}

/// The replies that whole conversations show, for each session that the log names.
#[derive(Default)]
struct Replies {
    /// For each list that ends in an input, a hash of its inputs: all that the model did not write.
    inputs: HashMap<(u32, List), u128>,
    /// Each reply, by the hash of the inputs before it and the first fragment after it.
    known: HashMap<(u32, u128), Vec<MarkedFragment>>,
}

impl Replies {
    /// The hash of a list's inputs. Notes the replies in any part of the list that is new.
    fn inputs_of(&mut self, session: u32, list: List, store: &ContentStore) -> u128 {
        let (seen, items) =
            store.items_after(list, |list| self.inputs.contains_key(&(session, list)));
        let mut key = self
            .inputs
            .get(&(session, seen))
            .copied()
            .unwrap_or_default();
        let mut reply = Vec::new();
        for (list, parts) in items {
            for MarkedFragment { fragment, .. } in parts.iter() {
                if matches!(
                    fragment.kind,
                    Kind::Assistant | Kind::Thinking | Kind::ToolUse
                ) {
                    reply.push(MarkedFragment {
                        fragment: fragment.clone(),
                        marker: None,
                    });
                    continue;
                }
                key = extend_key(key, fragment);
                if !reply.is_empty() {
                    self.known
                        .entry((session, key))
                        .or_insert(std::mem::take(&mut reply));
                }
            }
            if reply.is_empty() {
                self.inputs.insert((session, list), key);
            }
        }
        key
    }

    /// The reply that some request shows after the messages `before` and ahead of those `after`.
    fn between(
        &mut self,
        session: u32,
        before: List,
        after: List,
        store: &ContentStore,
    ) -> Option<Vec<MarkedFragment>> {
        let key = extend_key(
            self.inputs_of(session, before, store),
            &store.parts(after).first()?.fragment,
        );
        self.known.get(&(session, key)).cloned()
    }
}
