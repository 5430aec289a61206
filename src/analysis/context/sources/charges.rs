//! Charging each block of a prompt by its place in the bill.
//!
//! A cache reads a prompt from its start, then writes at the long TTL, then at the short one, and takes
//! the rest uncached. So a block's place says which price it paid.
//!
//! Visiting every block of every prompt would be quadratic. Instead, a price is noted only at the last
//! block that pays it, and handed down to all earlier blocks at the end. For example, a bill reads 1,000
//! tokens at $0.50 a million and writes 200 at $6.25. The block that ends at 1,200 notes $6.25, and the
//! one that ends at 1,000 notes $0.50 - $6.25. The first 1,000 tokens get the sum of both, $0.50.

use std::ops::AddAssign;

use crate::price::Rates;
use crate::trace::{Chains, Node, Prefix, RequestId};
use crate::units::{Money, Tokens, Usage};

/// What some tokens were billed, over all the requests that sent them.
#[derive(Clone, Copy, Default)]
pub(super) struct Charge {
    pub tokens: Tokens,
    pub usd: Money,
    pub read_usd: Money,
    /// The earliest of those requests.
    pub first: Option<RequestId>,
}

impl Charge {
    /// The prompt side of a whole bill.
    pub fn of(usage: Usage, rates: Rates) -> Charge {
        Charge {
            tokens: usage.prompt(),
            usd: rates.cost(&usage) - rates.output * usage.output,
            read_usd: rates.read * usage.read,
            first: None,
        }
    }

    pub fn times(self, factor: f64) -> Charge {
        Charge {
            tokens: self.tokens.times(factor),
            usd: self.usd.times(factor),
            read_usd: self.read_usd.times(factor),
            first: self.first,
        }
    }

    /// This charge for one token, for each of `tokens`.
    fn for_each(self, tokens: Tokens) -> Charge {
        Charge {
            tokens: Tokens(self.tokens.0.saturating_mul(tokens.0)),
            usd: self.usd.for_each(tokens),
            read_usd: self.read_usd.for_each(tokens),
            first: self.first,
        }
    }
}

impl AddAssign for Charge {
    fn add_assign(&mut self, other: Charge) {
        self.tokens += other.tokens;
        self.usd += other.usd;
        self.read_usd += other.read_usd;
        self.first = self.first.into_iter().chain(other.first).min();
    }
}

pub(super) struct Charges<'a> {
    pub chains: &'a Chains,
    /// By node, what each token of its whole chain pays. It stays empty until a bill is added.
    per_token: Vec<Charge>,
    /// What a block pays where a price ends inside it.
    partial: foldhash::HashMap<Node, Charge>,
}

impl<'a> Charges<'a> {
    pub fn new(chains: &'a Chains) -> Charges<'a> {
        Charges {
            chains,
            per_token: Vec::new(),
            partial: foldhash::HashMap::default(),
        }
    }

    /// Shares one bill among the blocks of its prompt. Returns the charge for tokens beyond them.
    pub fn add(&mut self, id: RequestId, prompt: Prefix, bill: Usage, rates: Rates) -> Charge {
        self.per_token
            .resize(self.chains.nodes(), Charge::default());
        let [read, long, short, input] =
            [rates.read, rates.write_long, rates.write_short, rates.input].map(|it| it * Tokens(1));
        let step = |usd| Charge {
            usd,
            first: Some(id),
            ..Charge::default()
        };
        let reading = Charge {
            read_usd: read,
            ..step(read - long)
        };
        let sending = Charge {
            tokens: Tokens(1),
            ..step(input)
        };
        let mut beyond = Charge::default();
        for (end, each) in [
            (bill.read, reading),
            (bill.read + bill.write_long, step(long - short)),
            (bill.cached(), step(short - input)),
            (bill.prompt(), sending),
        ] {
            beyond += self.add_until(prompt, end, each);
        }
        // The few tokens with which an API frames a prompt go with its last block.
        if beyond.tokens <= Tokens::FRAMING && prompt != Prefix::default() {
            if !beyond.tokens.is_zero() {
                *self.partial.entry(prompt.last_node()).or_default() += beyond;
            }
            return Charge::default();
        }
        beyond
    }

    /// Charges `each` to every token of a prompt before `end`.
    fn add_until(&mut self, prompt: Prefix, end: Tokens, each: Charge) -> Charge {
        let chains = self.chains;
        let whole = chains.within(prompt, end);
        self.per_token[whole.head.index()] += each;
        self.per_token[whole.history.index()] += each;
        let rest = end - chains.tokens(whole);
        if whole == prompt || rest.is_zero() {
            return each.for_each(rest);
        }
        let cut = if whole.head == prompt.head {
            chains.at_depth(prompt.history, chains.depth(whole.history) + 1)
        } else {
            chains.at_depth(prompt.head, chains.depth(whole.head) + 1)
        };
        *self.partial.entry(cut).or_default() += each.for_each(rest);
        Charge::default()
    }

    /// What the last block of each chain was billed, where that is anything.
    pub fn by_node(mut self) -> impl Iterator<Item = (Node, Charge)> {
        let chains = self.chains;
        let nodes = chains.all_nodes().rev().take(self.per_token.len());
        nodes.filter_map(move |node| {
            let each = self.per_token[node.index()];
            self.per_token[chains.parent(node).index()] += each;
            let mut charge = each.for_each(chains.block_at(node).tokens);
            charge += self.partial.get(&node).copied().unwrap_or_default();
            (!charge.tokens.is_zero()).then_some((node, charge))
        })
    }
}
