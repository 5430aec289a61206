//! Anthropic's cache and Sonnet 4.6's prices, written from the documentation. It shares no code with
//! the product, and counts tokens in a way of its own.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

const FIVE_MINUTES: u64 = 300;
const HOUR: u64 = 3_600;
const MINIMUM_TOKENS: u64 = 1_024;
const MOST_MARKERS: usize = 4;
/// A marker finds an entry that ends in its own block or in one of the 19 before it.
const LOOKBACK: usize = 20;

/// A content block of a prompt.
struct Block {
    text: String,
    /// The seconds that its marker asks for.
    ttl: Option<u64>,
}

pub struct Bill {
    uncached: u64,
    read: u64,
    written: u64,
    written_for_an_hour: u64,
    output: u64,
}

/// When the entry for each prefix expires, and its TTL.
#[derive(Default)]
pub struct Biller(HashMap<u64, (u64, u64)>);

/// A token for each word, and one more for each further four bytes of it.
pub fn tokens(text: &str) -> u64 {
    let words = text.split_whitespace();
    words.map(|word| word.len().div_ceil(4) as u64).sum()
}

impl Biller {
    /// Bills a body for the Messages API, and panics where that API would refuse its markers. Calls
    /// must come in time order, and at least two seconds apart.
    pub fn bill(&mut self, body: &Value, second: u64, output: u64) -> Bill {
        let prompt = blocks(body);
        let ttls = Vec::from_iter(prompt.iter().filter_map(|block| block.ttl));
        assert!(ttls.len() <= MOST_MARKERS && ttls.is_sorted_by(|a, b| a >= b));
        let mut hasher = DefaultHasher::new();
        let mut size = 0;
        let mut prefixes = Vec::new();
        for block in &prompt {
            block.text.hash(&mut hasher);
            size += tokens(&block.text);
            prefixes.push((hasher.finish(), size));
        }
        let marker = |end: usize| Some((end, prompt[end].ttl?));
        let markers = (0..prompt.len()).filter(|&end| prefixes[end].1 >= MINIMUM_TOKENS);
        let markers: Vec<(usize, u64)> = markers.filter_map(marker).collect();
        let alive = |end: usize| {
            let &(expiry, ttl) = self.0.get(&prefixes[end].0)?;
            (expiry >= second).then_some((end, ttl))
        };
        let windows = markers
            .iter()
            .flat_map(|&(end, _)| end.saturating_sub(LOOKBACK - 1)..=end);
        let hit = windows.filter(|&end| alive(end).is_some()).max();
        // A read renews every entry that it covers, and each marker without an entry writes one.
        let covered = (0..hit.map_or(0, |end| end + 1)).filter_map(alive);
        for (end, ttl) in Vec::from_iter(markers.iter().copied().chain(covered)) {
            self.0.insert(prefixes[end].0, (second + ttl, ttl));
        }
        let read = hit.map_or(0, |end| prefixes[end].1);
        let cached_for = |least: u64| {
            let last = markers.iter().rfind(|marker| marker.1 >= least);
            last.map_or(0, |&(end, _)| prefixes[end].1).max(read)
        };
        Bill {
            uncached: size - cached_for(FIVE_MINUTES),
            read,
            written: cached_for(FIVE_MINUTES) - cached_for(HOUR),
            written_for_an_hour: cached_for(HOUR) - read,
            output,
        }
    }
}

/// The tools, the system prompt and the messages. A string is one block.
fn blocks(body: &Value) -> Vec<Block> {
    let messages = body["messages"].as_array().unwrap().iter();
    let contents = [&body["tools"], &body["system"]]
        .into_iter()
        .chain(messages.map(|message| &message["content"]));
    let blocks = contents.flat_map(|content| match content {
        Value::Null => &[],
        Value::Array(blocks) => &blocks[..],
        text => std::slice::from_ref(text),
    });
    let block = |block: &Value| {
        let mut block = block.clone();
        let marker = block.as_object_mut();
        let marker = marker.and_then(|keys| keys.shift_remove("cache_control"));
        let text = [&block, &block["text"], &block["content"]].map(Value::as_str);
        let text = text.into_iter().flatten().next();
        Block {
            text: text.map_or_else(|| block.to_string(), str::to_owned),
            ttl: marker.map(|it| {
                if it["ttl"] == "1h" {
                    HOUR
                } else {
                    FIVE_MINUTES
                }
            }),
        }
    };
    blocks.map(block).collect()
}

impl Bill {
    pub fn usd(&self) -> f64 {
        let per_million = [
            (self.uncached, 3.0),
            (self.read, 0.30),
            (self.written, 3.75),
            (self.written_for_an_hour, 6.0),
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
            "cache_creation_input_tokens": self.written + self.written_for_an_hour,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.written,
                "ephemeral_1h_input_tokens": self.written_for_an_hour,
            },
            "output_tokens": self.output,
        })
    }
}
