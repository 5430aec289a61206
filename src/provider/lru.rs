//! A cache of full blocks with a capacity, as in vLLM: the least recently used block goes first,
//! and the tail of a prompt before its head.
//!
//! It holds no blocks, only prompts. The blocks that were last used by the oldest prompt are those
//! that it shares with no other, and in sorted order its longest match is a neighbour. So a request
//! costs O(log n) however long its prompt is.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::{Cache, Call, Miss, Outcome, Rules};
use crate::trace::{Prefix, Rank};
use crate::units::Tokens;

#[derive(Clone, Copy)]
struct Stored {
    prompt: Prefix,
    /// How much of it is cached. Only the oldest prompt can have lost its tail.
    kept: Tokens,
    turn: u64,
}

pub(super) struct Lru {
    rules: Rules,
    prompts: BTreeMap<Rank, Stored>,
    by_age: BTreeMap<u64, Rank>,
    turns: u64,
    used: Tokens,
}

impl Lru {
    pub fn new(rules: Rules) -> Lru {
        let (prompts, by_age) = Default::default();
        Lru {
            rules,
            prompts,
            by_age,
            turns: 0,
            used: Tokens::ZERO,
        }
    }

    /// The full blocks of `prompt` that the stored prompts hold.
    fn cached(&self, prompt: Prefix, call: &Call<'_>) -> Tokens {
        let rank = call.chains.rank(prompt);
        // Two on each side, since the nearest may be the one that has lost its tail.
        let before = self.prompts.range(..=rank).rev().take(2);
        let after = self.prompts.range((Excluded(rank), Unbounded)).take(2);
        let shared = before.chain(after).map(|(_, stored)| {
            call.tokens(call.chains.common(prompt, stored.prompt))
                .min(stored.kept)
        });
        self.rules.whole_steps(shared.max().unwrap_or_default())
    }

    fn evict(&mut self, capacity: Tokens, call: &Call<'_>) {
        while self.used > capacity
            && let Some((turn, rank)) = self.by_age.pop_first()
            && let Some(oldest) = self.prompts.remove(&rank)
        {
            let own = oldest.kept - self.cached(oldest.prompt, call);
            let excess = self.used - capacity;
            self.used = self.used - own.min(excess);
            if own > excess {
                self.prompts.insert(
                    rank,
                    Stored {
                        kept: oldest.kept - excess,
                        ..oldest
                    },
                );
                self.by_age.insert(turn, rank);
            }
        }
    }
}

impl Cache for Lru {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        let prompt = call.prompt;
        let rank = call.chains.rank(call.prompt);
        let turn = self.turns;
        let found = self.cached(prompt, call);
        let size = call.tokens(prompt);
        let kept = self.rules.whole_steps(size);
        if let Some(same) = self.prompts.insert(rank, Stored { prompt, kept, turn }) {
            self.by_age.remove(&same.turn);
        }
        self.by_age.insert(turn, rank);
        self.turns += 1;
        self.used += kept - found;
        if let Some(capacity) = self.rules.capacity {
            self.evict(self.rules.whole_steps(capacity), call);
        }
        Outcome {
            read: self.rules.read_of(found, size),
            ..Outcome::default()
        }
    }

    fn why_missed(&mut self, entry: Prefix, call: &Call<'_>) -> Option<Miss> {
        let whole = self.rules.whole_steps(call.tokens(entry));
        (self.cached(entry, call) < whole).then_some(Miss::Evicted)
    }
}
