//! Anthropic's five-minute cache and Sonnet 4.6's prices, written from the documentation. It shares
//! no code with the product, and counts tokens in a way of its own.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

const TTL_SECONDS: u64 = 300;
const MINIMUM_TOKENS: u64 = 1_024;
/// A marker finds an entry that ends in its own block or in one of the 19 before it.
const LOOKBACK: usize = 20;

/// A content block of a prompt.
#[derive(Clone)]
pub struct Block {
    pub text: String,
    pub is_marked: bool,
}

pub struct Bill {
    uncached: u64,
    read: u64,
    written: u64,
    output: u64,
}

/// When the entry for each prefix expires.
#[derive(Default)]
pub struct Biller(HashMap<u64, u64>);

/// A token for each word, and one more for each further four bytes of it.
pub fn tokens(text: &str) -> u64 {
    let words = text.split_whitespace();
    words.map(|word| word.len().div_ceil(4) as u64).sum()
}

impl Biller {
    /// Calls must come in time order, and at least two seconds apart.
    pub fn bill(&mut self, prompt: &[Block], second: u64, output: u64) -> Bill {
        let mut hasher = DefaultHasher::new();
        let mut size = 0;
        let mut prefixes = Vec::new();
        for block in prompt {
            block.text.hash(&mut hasher);
            size += tokens(&block.text);
            prefixes.push((hasher.finish(), size));
        }
        let is_marker = |&end: &usize| prompt[end].is_marked && prefixes[end].1 >= MINIMUM_TOKENS;
        let markers: Vec<usize> = (0..prompt.len()).filter(is_marker).collect();
        let is_alive = |&end: &usize| self.0.get(&prefixes[end].0) >= Some(&second);
        let windows = markers
            .iter()
            .flat_map(|&end| end.saturating_sub(LOOKBACK - 1)..=end);
        let hit = windows.filter(is_alive).max();
        // A read renews every entry that it covers, and each marker writes one.
        let covered: Vec<usize> = (0..hit.map_or(0, |end| end + 1)).filter(is_alive).collect();
        for &end in covered.iter().chain(&markers) {
            self.0.insert(prefixes[end].0, second + TTL_SECONDS);
        }
        let read = hit.map_or(0, |end| prefixes[end].1);
        let cached = markers.last().map_or(0, |&end| prefixes[end].1);
        Bill {
            uncached: size - cached,
            read,
            written: cached - read,
            output,
        }
    }
}

impl Bill {
    pub fn usd(&self) -> f64 {
        let per_million = [
            (self.uncached, 3.0),
            (self.read, 0.30),
            (self.written, 3.75),
            (self.output, 15.0),
        ];
        let costs = per_million.map(|(tokens, usd)| tokens as f64 * usd / 1e6);
        costs.iter().sum()
    }

    /// As the Messages API reports it.
    pub fn usage(&self) -> Value {
        json!({
            "input_tokens": self.uncached,
            "cache_read_input_tokens": self.read,
            "cache_creation_input_tokens": self.written,
            "output_tokens": self.output,
        })
    }
}
