//! Traces that give each prompt as the ids of its blocks of tokens, with times from their own start.

pub(super) mod kv_cache_tester;
pub(super) mod mooncake;

use foldhash::HashMap;

use super::{Bill, Shares};
use crate::units::{Time, Tokens, Usage};
use crate::warning::{Warning, WarningKind};

/// Every distinct prefix of the prompts so far, which must come in order of time.
#[derive(Default)]
struct Prefixes {
    /// A prefix's number, by that of the prefix a block shorter and its last block's id.
    numbers: HashMap<(Option<usize>, u64), usize>,
    /// The first record to hold each prefix.
    holders: Vec<usize>,
    /// The latest prompt's ids and prefixes. The next one as a rule repeats it, and needs no look-up.
    path: Vec<(u64, usize)>,
}

impl Prefixes {
    /// Adds the prompt of record `index`, of `size` tokens in blocks of `block`.
    fn add(&mut self, index: usize, ids: &[u64], block: Tokens, size: Tokens) -> Shares {
        let repeated = self
            .path
            .iter()
            .zip(ids)
            .take_while(|((old, _), new)| old == *new)
            .count();
        self.path.truncate(repeated);
        let known = self.holders.len();
        for &id in &ids[repeated..] {
            let shorter = self.path.last().map(|&(_, number)| number);
            let number = *self.numbers.entry((shorter, id)).or_insert_with(|| {
                self.holders.push(index);
                self.holders.len() - 1
            });
            self.path.push((id, number));
        }
        let shared = self.path.partition_point(|&(_, number)| number < known);
        let length = |blocks: u64| Tokens(blocks.saturating_mul(block.0)).min(size);
        Shares {
            with: self.path[..shared]
                .last()
                .map(|&(_, number)| self.holders[number]),
            tokens: length(shared as u64),
            system: Tokens::ZERO,
            known: length((ids.len() as u64).min(size.0 / block.0)),
        }
    }
}

fn bill(prompt: Tokens, output: Tokens) -> Bill {
    Bill {
        usage: Usage {
            uncached: prompt,
            output,
            ..Usage::default()
        },
        ..Bill::default()
    }
}

fn after_start(seconds: f64) -> Time {
    Time::from_unix_millis((seconds * 1e3).round() as i64)
}

fn no_cache_counts() -> Warning {
    Warning::new(
        WarningKind::NoCacheCounts,
        "block-hash traces record no cache use, dates or markers: `cost` prices them uncached, and a replay marks the end of each prompt",
    )
}
