//! The spans of all files as trees, in which a call finds its session and the calls around it.

use foldhash::HashMap;

use super::span::{Inherited, Link, Span};
use crate::read::IdHash;

/// Real traces are a few dozen spans deep. The limit ends a walk through ids that form a circle.
const MAX_DEPTH: usize = 1_000;

enum Node {
    Link(Option<IdHash>, Option<Box<Inherited>>),
    Span(usize),
}

/// Where a span stands among those with token counts.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// How many spans are above it.
    pub depth: usize,
    /// The nearest call above it, and whether that is its parent.
    pub below_call: Option<(usize, bool)>,
    /// Whether a call with counts is below it.
    pub has_calls: bool,
}

/// Gives each span what it inherits, and returns its position.
pub(super) fn place(spans: &mut [Span], links: Vec<Link>) -> Vec<Position> {
    let mut nodes = HashMap::with_capacity_and_hasher(links.len(), Default::default());
    for link in links {
        nodes.insert(link.key, Node::Link(link.parent, link.inherited));
    }
    for (index, span) in spans.iter().enumerate().filter(|(_, it)| !it.is_event) {
        nodes.insert(span.key, Node::Span(index));
    }
    let mut positions = vec![Position::default(); spans.len()];
    for index in 0..spans.len() {
        let span = &spans[index];
        let is_billed = span.is_call() && span.counts.is_some();
        let mut own = span.own.clone();
        let mut next = span.parent;
        while let Some(node) = next.and_then(|key| nodes.get(&key))
            && positions[index].depth < MAX_DEPTH
        {
            let is_parent = positions[index].depth == 0;
            positions[index].depth += 1;
            next = match node {
                Node::Link(parent, inherited) => {
                    inherited.iter().for_each(|above| own.inherit(above));
                    *parent
                }
                &Node::Span(above) => {
                    own.inherit(&spans[above].own);
                    positions[above].has_calls |= is_billed;
                    if spans[above].is_call() && above != index {
                        positions[index]
                            .below_call
                            .get_or_insert((above, is_parent));
                    }
                    spans[above].parent
                }
            };
        }
        if let Some(Node::Link(_, Some(root))) = span.trace.and_then(|key| nodes.get(&key)) {
            own.session = own.session.or(root.session.clone());
            own.user = own.user.or(root.user.clone());
        }
        spans[index].own = own;
    }
    positions
}

impl Inherited {
    fn inherit(&mut self, above: &Inherited) {
        self.session = self.session.take().or_else(|| above.session.clone());
        self.user = self.user.take().or_else(|| above.user.clone());
        // Codex counts a call's tokens on a short span at its end, inside the one that sent it.
        if self.model.is_none() && above.model.is_some() {
            self.model = above.model.clone();
            self.start = above.start.or(self.start);
        }
    }
}
