//! A cache that keeps every prefix of every prompt until it has been idle for its lifetime.
//!
//! It stores whole prompts in sorted order, where the longest match is always a neighbour, so a
//! request costs O(log n) however long its history is.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Cache, Call, Miss, Outcome, Rules};
use crate::trace::{Prefix, Rank};
use crate::units::{Duration, Time, Tokens, Ttl};

struct Stored {
    prompt: Prefix,
    readable: Time,
    expires: Time,
}

pub(super) struct Automatic {
    rules: Rules,
    prompts: BTreeMap<Rank, Stored>,
}

impl Automatic {
    pub fn new(rules: Rules) -> Automatic {
        Automatic {
            rules,
            prompts: BTreeMap::new(),
        }
    }

    /// The longest prefix of the call's prompt that is alive, and readable by the time `readable`.
    fn longest_match(&mut self, call: &Call<'_>, readable: Time) -> Option<Prefix> {
        let rank = call.chains.rank(call.prompt);
        let mut expired = Vec::new();
        let mut usable = |&(&rank, stored): &(&Rank, &Stored)| {
            expired.extend((stored.expires < call.start).then_some(rank));
            stored.readable <= readable && call.start <= stored.expires
        };
        let before = self.prompts.range(..=rank).rev().find(&mut usable);
        let after = self
            .prompts
            .range((Bound::Excluded(rank), Bound::Unbounded))
            .find(&mut usable);
        let shared = before
            .into_iter()
            .chain(after)
            .map(|(_, stored)| call.shared_with(stored.prompt));
        let longest = shared.max_by_key(|&prefix| call.chains.order(prefix));
        for rank in expired {
            self.prompts.remove(&rank);
        }
        longest
    }

    fn store(&mut self, prompt: Prefix, readable: Time, call: &Call<'_>) {
        let expires = call.start + self.rules.lifetime(Ttl::Short);
        let stored = self
            .prompts
            .entry(call.chains.rank(prompt))
            .or_insert(Stored {
                prompt,
                readable,
                expires,
            });
        let readable = if stored.expires < call.start {
            readable
        } else {
            stored.readable.min(readable)
        };
        *stored = Stored {
            prompt,
            readable,
            expires,
        };
    }
}

impl Cache for Automatic {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        let hit = self.longest_match(call, call.start);
        self.store(call.prompt, call.readable, call);
        let shared = hit.map_or(Tokens::ZERO, |prefix| call.tokens(prefix));
        Outcome {
            read: self.rules.read_of(shared, call.tokens(call.prompt)),
            ..Outcome::default()
        }
    }

    fn renew(&mut self, call: &Call<'_>) {
        if let Some(hit) = self.longest_match(call, call.start) {
            self.store(hit, call.start, call);
        }
    }

    fn why_missed(&mut self, entry: Prefix, call: &Call<'_>) -> Option<Miss> {
        let call = &Call {
            prompt: entry,
            ..*call
        };
        if self.longest_match(call, call.start) == Some(entry) {
            return None;
        }
        let is_alive = self.longest_match(call, call.start + Duration::FOREVER) == Some(entry);
        Some(if is_alive {
            Miss::NotReadableYet
        } else {
            Miss::Expired
        })
    }
}
