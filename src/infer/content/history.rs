//! The chain of each list of messages. A request costs only what it adds to an earlier one.

use std::sync::Arc;

use foldhash::HashMap;

use super::blocks::Blocks;
use crate::read::{ContentStore, Fragment, List, MarkedFragment};
use crate::trace::{Boundary, Kind, Node, Trace};
use crate::units::Ttl;

/// A chain, and its last marker as an index into [`Histories::marks`].
#[derive(Clone, Copy)]
struct Tip {
    node: Node,
    mark: Option<usize>,
}

#[derive(Clone, Copy)]
struct Chain {
    seen: Tip,
    /// The same without any thinking: what older models see of it once a person has written again.
    stripped: Tip,
}

/// What a list is put after, and whether the model drops earlier turns' thinking.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Start {
    pub node: Node,
    pub drops_thinking: bool,
}

#[derive(Default)]
pub(super) struct Histories {
    known: HashMap<(Start, List), Chain>,
    /// Each marker, with the one before it.
    marks: Vec<(Node, Ttl, Option<usize>)>,
}

impl Histories {
    /// The end of the chain for `list`, and its markers in order.
    pub fn chain(
        &mut self,
        start: Start,
        list: List,
        store: &ContentStore,
        blocks: &mut Blocks,
        trace: &mut Trace,
    ) -> (Node, Vec<(Node, Ttl)>) {
        let (before, items) =
            store.items_after(list, |list| self.known.contains_key(&(start, list)));
        let empty = Tip {
            node: start.node,
            mark: None,
        };
        let mut chain = *self.known.get(&(start, before)).unwrap_or(&Chain {
            seen: empty,
            stripped: empty,
        });
        for (list, parts) in items {
            for message in parts.chunk_by(|_, next| next.fragment.opens != Boundary::Message) {
                if start.drops_thinking {
                    if message[0].fragment.kind == Kind::Human {
                        chain.seen = chain.stripped;
                    }
                    chain.stripped =
                        self.extend(chain.stripped, &without_thinking(message), blocks, trace);
                }
                chain.seen = self.extend(chain.seen, message, blocks, trace);
            }
            self.known.insert((start, list), chain);
        }
        let marks = std::iter::successors(chain.seen.mark, |&mark| self.marks[mark].2);
        let mut marks: Vec<_> = marks
            .map(|mark| (self.marks[mark].0, self.marks[mark].1))
            .collect();
        marks.reverse();
        (chain.seen.node, marks)
    }

    fn extend(
        &mut self,
        mut tip: Tip,
        parts: &[MarkedFragment],
        blocks: &mut Blocks,
        trace: &mut Trace,
    ) -> Tip {
        for (block, marker) in blocks.history(parts, &mut trace.chains, &mut trace.layers) {
            tip.node = trace.chains.push(tip.node, block);
            if let Some(ttl) = marker {
                self.marks
                    .push((tip.node, ttl, tip.mark.replace(self.marks.len())));
            }
        }
        tip
    }
}

/// A message as it would be had the client left its thinking out.
fn without_thinking(message: &[MarkedFragment]) -> Vec<MarkedFragment> {
    let mut parts: Vec<MarkedFragment> = message
        .iter()
        .filter(|part| part.fragment.kind != Kind::Thinking)
        .cloned()
        .collect();
    if let Some(first) = parts
        .first_mut()
        .filter(|first| first.fragment.opens != Boundary::Message)
    {
        first.fragment = Arc::new(Fragment {
            opens: Boundary::Message,
            ..Fragment::clone(&first.fragment)
        });
    }
    parts
}
