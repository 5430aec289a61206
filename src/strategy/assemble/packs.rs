//! Keeping a history that is rewritten at every turn from being copied at every turn.
//!
//! A new summary makes a new chain of all that follows it, which can be thousands of short messages.
//! Markers go near the end, and no other chain shares the middle, so one block stands for that:
//!
//! ```text
//! a person's messages │ summary │ pack │ the latest exchanges
//! ```
//!
//! The pack names the run of an older chain that has its blocks. A rule opens it to see them.

use foldhash::HashMap;

use crate::trace::{Block, BlockId, Boundary, Chains, Kind, Node};
use crate::units::Tokens;

/// More exchanges than the 20 inputs that OpenAI looks back over, or than markers take.
const LOOSE_EXCHANGES: u32 = 42;
/// The longest lookback of any provider. The pack must not bring a prompt's start within its reach.
const LONGEST_LOOKBACK: u32 = 200;
/// A shorter run is not worth packing.
const FEWEST_PACKED: u32 = 64;

/// The blocks of a chain after `from` through `to`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub from: Node,
    pub to: Node,
}

impl Run {
    pub fn whole(to: Node) -> Run {
        let from = Node::ROOT;
        Run { from, to }
    }

    pub fn tokens(self, chains: &Chains) -> Tokens {
        chains.length(self.to) - chains.length(self.from)
    }

    pub fn append_to(self, front: Node, chains: &mut Chains) -> Node {
        chains.extend(front, chains.between(self.from, self.to))
    }

    /// Its last `keep` tokens, and at least its last exchange.
    pub fn end(self, keep: Tokens, chains: &Chains) -> Run {
        let is_early = |from: Node| Run { from, ..self }.tokens(chains) > keep;
        // An exchange fits if it opens after the first node that is not too early.
        let (after, skipped) = if is_early(self.from) {
            (chains.longest(self.to, is_early), 1)
        } else {
            (self.from, 0)
        };
        let mut fitting = chains.after(after, self.to).skip(skipped);
        let first = fitting.find(|&node| opens_exchange(node, chains));
        let from = first.map(|node| chains.parent(node));
        let from = from.or_else(|| self.cuts(chains).next());
        Run {
            from: from.unwrap_or(self.from),
            ..self
        }
    }

    /// The places just before each exchange, latest first.
    fn cuts(self, chains: &Chains) -> impl Iterator<Item = Node> {
        chains
            .ancestors(self.to)
            .take_while(move |&node| node != self.from)
            .filter(|&node| opens_exchange(node, chains))
            .map(|node| chains.parent(node))
    }
}

/// A cut before such a block parts no message, and no call from its results.
fn opens_exchange(node: Node, chains: &Chains) -> bool {
    let block = chains.shape_at(node);
    block.opens == Boundary::Message && block.kind != Kind::ToolResult
}

/// A history with all its blocks in view.
#[derive(Clone, Copy)]
pub(super) struct Opened {
    /// The chain through the summary before the pack. It is empty if there was no pack.
    pub front: Node,
    pub rest: Run,
}

impl Opened {
    pub fn whole(self, chains: &mut Chains) -> Node {
        if self.front == Node::ROOT {
            return self.rest.to;
        }
        self.rest.append_to(self.front, chains)
    }
}

#[derive(Default)]
pub(super) struct Packs(HashMap<BlockId, Run>);

impl Packs {
    /// `front`, which ends with a summary, followed by `rest`.
    pub fn append(&mut self, front: Node, rest: Run, chains: &mut Chains) -> Node {
        let loose = LOOSE_EXCHANGES.max(LONGEST_LOOKBACK.saturating_sub(chains.depth(front)) + 2);
        let cut = rest.cuts(chains).nth(loose as usize);
        let is_long = |&to: &Node| chains.depth(to) - chains.depth(rest.from) >= FEWEST_PACKED;
        let Some(cut) = cut.filter(is_long) else {
            return rest.append_to(front, chains);
        };
        let packed = Run { to: cut, ..rest };
        let pack = chains.push_new(front, Block::opaque(Kind::Other, packed.tokens(chains)));
        self.0.insert(chains.id_at(pack), packed);
        Run { from: cut, ..rest }.append_to(pack, chains)
    }

    /// `opening` is the beginning of the history that holds only a person's messages.
    pub fn open(&self, history: Node, opening: Node, chains: &mut Chains) -> Opened {
        let from = chains.at_depth(history, chains.depth(opening) + 2);
        match self.0.get(&chains.id_at(from)) {
            Some(&packed) => Opened {
                front: chains.parent(from),
                rest: Run {
                    to: Run { from, to: history }.append_to(packed.to, chains),
                    ..packed
                },
            },
            None => Opened {
                front: Node::ROOT,
                rest: Run::whole(history),
            },
        }
    }

    /// The longest beginning of a history that has at most `tokens`. It may end inside the pack.
    pub fn beginning(&self, history: Node, tokens: Tokens, chains: &mut Chains) -> Node {
        let front = chains.longest(history, |node| chains.length(node) <= tokens);
        let next = chains.after(front, history).next();
        let Some(&packed) = next.and_then(|node| self.0.get(&chains.id_at(node))) else {
            return front;
        };
        let room = tokens - chains.length(front);
        let to = chains.longest(packed.to, |to| Run { to, ..packed }.tokens(chains) <= room);
        Run { to, ..packed }.append_to(front, chains)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A chain of messages of these kinds and sizes.
    fn chain(messages: &[(Kind, u64)], chains: &mut Chains) -> Node {
        messages.iter().fold(Node::ROOT, |node, &(kind, size)| {
            chains.push_new(node, Block::opaque(kind, Tokens(size)))
        })
    }

    fn messages(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<(Kind, u64)>> {
        let kind = prop::sample::select(vec![Kind::Human, Kind::Assistant, Kind::ToolResult]);
        prop::collection::vec((kind, 0..9u64), count)
    }

    proptest! {
        #[test]
        fn the_end_is_the_longest_run_of_exchanges_that_fits(messages in messages(0..30), keep in 0..60u64) {
            let mut chains = Chains::default();
            let history = chain(&messages, &mut chains);
            let mut opens = (0..messages.len()).filter(|&at| messages[at].0 != Kind::ToolResult);
            let fits = |&at: &usize| messages[at..].iter().map(|it| it.1).sum::<u64>() <= keep;
            let cut = opens.clone().find(fits).or(opens.next_back()).unwrap_or(0);
            let end = Run::whole(history).end(Tokens(keep), &chains);
            prop_assert_eq!(chains.depth(end.from) as usize, cut);
        }

        #[test]
        fn a_packed_history_has_the_blocks_of_the_plain_one(messages in messages(500..600), cut in 0..2_500u64) {
            let mut chains = Chains::default();
            let front = chain(&[(Kind::Human, 5), (Kind::Assistant, 5)], &mut chains);
            let to = chain(&messages, &mut chains);
            let rest = Run { from: chains.at_depth(to, 3), to };
            let plain = rest.append_to(front, &mut chains);
            let mut packs = Packs::default();
            let packed = packs.append(front, rest, &mut chains);
            prop_assert!(chains.depth(packed) < chains.depth(plain));
            prop_assert_eq!(chains.length(packed), chains.length(plain));

            let opening = chains.parent(front);
            prop_assert_eq!(packs.open(packed, opening, &mut chains).whole(&mut chains), plain);
            let beginning = packs.beginning(packed, Tokens(cut), &mut chains);
            let expected = chains.longest(plain, |node| chains.length(node) <= Tokens(cut));
            prop_assert_eq!(packs.open(beginning, opening, &mut chains).whole(&mut chains), expected);
        }
    }
}
