//! A cache that keeps every prefix of every prompt until it has been idle for its lifetime.
//!
//! It stores whole prompts in sorted order, where the longest match is always a neighbour, so a
//! request costs O(log n) however long its history is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, btree_map};
use std::ops::Bound;

use super::{Cache, Call, Miss, Outcome, Rules};
use crate::trace::{Prefix, Rank};
use crate::units::{Time, Tokens, Ttl};

/// A cache with fewer prompts than this is not worth a sweep.
const FEW_PROMPTS: usize = 16;

#[derive(Clone, Copy)]
struct Stored {
    prompt: Prefix,
    readable: Time,
    expires: Time,
}

#[derive(Default)]
struct Prompts(BTreeMap<Rank, Stored>);

impl Prompts {
    /// The longest prefix of the call's prompt that is alive.
    fn longest_match(&mut self, call: &Call<'_>) -> Option<Prefix> {
        let rank = call.chains.rank(call.prompt);
        let mut expired = Vec::new();
        let mut is_alive = |&(&rank, stored): &(&Rank, &Stored)| {
            expired.extend((stored.expires < call.start).then_some(rank));
            call.start <= stored.expires
        };
        let before = self.0.range(..=rank).rev().find(&mut is_alive);
        let mut later = self.0.range((Bound::Excluded(rank), Bound::Unbounded));
        let shared = before
            .into_iter()
            .chain(later.find(&mut is_alive))
            .map(|(_, stored)| call.shared_with(stored.prompt));
        let longest = shared.max_by_key(|&prefix| call.chains.order(prefix));
        for rank in expired {
            self.0.remove(&rank);
        }
        longest
    }
}

pub(super) struct Automatic {
    rules: Rules,
    readable: Prompts,
    /// The prompts whose calls have not begun to answer. In a burst these are nearly all, so they
    /// are kept apart, where a lookup need not pass over them.
    waiting: Prompts,
    /// When each of those becomes readable.
    due: BinaryHeap<Reverse<(Time, Rank)>>,
    /// The number of readable prompts at which the dead ones are next swept out.
    sweep_at: usize,
}

impl Automatic {
    pub fn new(rules: Rules) -> Automatic {
        Automatic {
            rules,
            readable: Prompts::default(),
            waiting: Prompts::default(),
            due: BinaryHeap::new(),
            sweep_at: FEW_PROMPTS,
        }
    }

    /// The longest prefix of the call's prompt that is alive and readable.
    fn longest_match(&mut self, call: &Call<'_>) -> Option<Prefix> {
        while let Some(&Reverse((at, rank))) = self.due.peek()
            && at <= call.start
        {
            self.due.pop();
            if let btree_map::Entry::Occupied(stored) = self.waiting.0.entry(rank)
                && stored.get().readable <= call.start
            {
                self.readable.0.insert(rank, stored.remove());
            }
        }
        if self.readable.0.len() >= self.sweep_at {
            self.readable.0.retain(|_, it| call.start <= it.expires);
            self.sweep_at = FEW_PROMPTS + 2 * self.readable.0.len();
        }
        self.readable.longest_match(call)
    }

    fn store(&mut self, prompt: Prefix, readable: Time, call: &Call<'_>) {
        let rank = call.chains.rank(prompt);
        let old = self.readable.0.remove(&rank);
        let old = old.or_else(|| self.waiting.0.remove(&rank));
        let old = old.filter(|old| call.start <= old.expires);
        let stored = Stored {
            prompt,
            readable: old.map_or(readable, |old| old.readable.min(readable)),
            expires: call.start + self.rules.lifetime(Ttl::Short),
        };
        if stored.readable <= call.start {
            self.readable.0.insert(rank, stored);
        } else {
            self.waiting.0.insert(rank, stored);
            self.due.push(Reverse((stored.readable, rank)));
        }
    }
}

impl Cache for Automatic {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        let hit = self.longest_match(call);
        self.store(call.prompt, call.readable, call);
        let shared = hit.map_or(Tokens::ZERO, |prefix| call.tokens(prefix));
        Outcome {
            read: self.rules.read_of(shared, call.tokens(call.prompt)),
            ..Outcome::default()
        }
    }

    fn renew(&mut self, call: &Call<'_>) {
        if let Some(hit) = self.longest_match(call) {
            self.store(hit, call.start, call);
        }
    }

    fn why_missed(&mut self, entry: Prefix, call: &Call<'_>) -> Option<Miss> {
        let call = &Call {
            prompt: entry,
            ..*call
        };
        if self.longest_match(call) == Some(entry) {
            return None;
        }
        let is_alive = self.waiting.longest_match(call) == Some(entry);
        Some(if is_alive {
            Miss::NotReadableYet
        } else {
            Miss::Expired
        })
    }
}
