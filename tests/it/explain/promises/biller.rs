//! Anthropic's cache for Sonnet 4.6, from its documentation. It shares no code with the product, and
//! counts tokens in its own way, so that the product's estimates of size are put to the test too.

use std::collections::HashMap;

use serde_json::{Value, json};

const MINIMUM: usize = 1_024;
const LOOKBACK: usize = 20;
/// Seconds until other calls can read what a call writes.
const LATENCY: u64 = 1;

/// Adds its usage to each logged call, and returns the dollars of them all.
pub fn bill(calls: &mut [Value]) -> f64 {
    // By host and prefix: from when an entry can be read, and until when.
    let mut entries: HashMap<String, (u64, u64)> = HashMap::new();
    let mut usd = 0.0;
    calls.sort_by_key(|call| call["timestamp"].as_u64());
    for call in calls {
        let now = call["timestamp"].as_u64().unwrap();
        let prefixes = prefixes(call);
        let is_cached = |&end: &usize| prefixes[end].is_marked && prefixes[end].tokens >= MINIMUM;
        let markers: Vec<usize> = (0..prefixes.len()).filter(is_cached).collect();
        let is_long = call["request"].to_string().contains(r#""ttl":"1h""#);
        let expiry = now + if is_long { 3_600 } else { 300 };

        let is_alive = |&end: &usize| {
            let entry = entries.get(&prefixes[end].key);
            entry.is_some_and(|&(from, until)| from <= now && now <= until)
        };
        let in_reach = markers
            .iter()
            .flat_map(|&end| end.saturating_sub(LOOKBACK - 1)..=end);
        let hit = in_reach.filter(is_alive).max();
        let renewed: Vec<usize> = (0..hit.map_or(0, |hit| hit + 1)).filter(is_alive).collect();
        for &end in renewed.iter().chain(&markers) {
            let entry = entries.entry(prefixes[end].key.clone()).or_insert((0, 0));
            let from = if entry.1 >= now {
                entry.0
            } else {
                now + LATENCY
            };
            *entry = (from, expiry);
        }

        let read = hit.map_or(0, |end| prefixes[end].tokens);
        let written = markers.last().map_or(0, |&end| prefixes[end].tokens) - read;
        let uncached = prefixes.last().unwrap().tokens - read - written;
        let write_price = if is_long { 6.0 } else { 3.75 };
        usd += (3.0 * uncached as f64 + 0.30 * read as f64 + write_price * written as f64) / 1e6;
        call["response"]["usage"] = json!({
            "input_tokens": uncached, "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
        });
    }
    usd
}

/// A prompt up to the end of one block.
struct Prefix {
    key: String,
    tokens: usize,
    is_marked: bool,
}

fn prefixes(call: &Value) -> Vec<Prefix> {
    let request = &call["request"];
    let list = |value: &Value| value.as_array().unwrap().clone();
    let head = [list(&request["tools"]), list(&request["system"])].concat();
    let messages = list(&request["messages"]);
    let history = messages
        .iter()
        .flat_map(|message| list(&message["content"]));
    let mut key = call["response"]["provider"].to_string();
    let mut tokens = 0;
    let head_length = head.len();
    let blocks = head.into_iter().chain(history).enumerate();
    let prefixes = blocks.map(|(place, mut block)| {
        if place == head_length {
            key += &request["tool_choice"].to_string();
        }
        let is_marked = block
            .as_object_mut()
            .unwrap()
            .shift_remove("cache_control")
            .is_some();
        let text = block["text"]
            .as_str()
            .map_or(block.to_string(), str::to_owned);
        tokens += (text.len() * 2).div_ceil(7);
        key += &text;
        key.push('\0');
        Prefix {
            key: key.clone(),
            tokens,
            is_marked,
        }
    });
    prefixes.collect()
}
