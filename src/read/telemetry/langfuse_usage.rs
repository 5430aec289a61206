//! Langfuse's `usage_details`, an open map whose keys are disjoint by design, with some exceptions.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::counts::Counts;
use crate::read::json::ParseError;
use crate::read::usage::{Count, inclusive};
use crate::units::{Tokens, Usage};

/// The server does not know this key, and so does not take it out of `input`.
const WRITES_INSIDE_INPUT: &str = "cache_write.input_tokens";

pub(super) fn counts(details: Map<String, Value>) -> Result<Option<Counts>, ParseError> {
    // The SDK's wrappers send the provider's usage object, and leave the mapping to the server.
    if !details.contains_key("input") {
        return Counts::of_usage(details);
    }
    let mut usage = Usage::default();
    let mut read = None;
    let mut written = None;
    let mut total = None;
    let mut inside_input = Tokens::ZERO;
    // Writes by TTL that are parts of `written`, and those that come on top of it.
    let mut parts = [Tokens::ZERO; 2];
    let mut additions = [Tokens::ZERO; 2];
    for (key, value) in details.iter().filter(|(_, value)| !value.is_object()) {
        let count = count(key, value)?;
        let ttl = ["5m", "1h"].iter().position(|ttl| key.contains(ttl));
        let has = |words: &[&str]| words.iter().any(|word| key.contains(word));
        match ttl {
            Some(ttl) if has(&["cache_creation_ephemeral"]) => parts[ttl] = count,
            Some(ttl) => additions[ttl] = additions[ttl].max(count),
            None if has(&["cache_read", "cached"]) => read = read.max(Some(count)),
            None if has(&["cache_creation", "cache_write"]) => written = written.max(Some(count)),
            None if key.starts_with("input") => usage.uncached += count,
            None if key.starts_with("output") => usage.output += count,
            None if key == "total" => total = Some(count),
            None => {}
        }
        if key == WRITES_INSIDE_INPUT {
            inside_input = count;
        }
    }
    usage.read = read.unwrap_or_default();
    usage.write_long = parts[1] + additions[1];
    usage.write_short = (written.unwrap_or_default() - parts[1]).max(parts[0]) + additions[0];
    // Rows that were made by hand count the cached tokens inside the input, and their total shows it.
    let is_inclusive = total == Some(usage.uncached + usage.output);
    let usage = match inclusive(usage.uncached, usage) {
        Ok(disjoint) if is_inclusive => disjoint,
        _ => Usage {
            uncached: usage.uncached - inside_input,
            ..usage
        },
    };
    let has_split = parts.iter().chain(&additions).any(|it| !it.is_zero());
    let counts = Counts::disjoint(usage, read.is_some(), written.is_some(), has_split);
    Ok((!usage.prompt().is_zero()).then_some(counts))
}

/// ClickHouse puts large integers in quotes.
fn count(key: &str, value: &Value) -> Result<Tokens, ParseError> {
    let count = match value {
        Value::String(digits) => serde_json::from_str(digits),
        number => Count::deserialize(number),
    };
    // The key is the user's own, and so is not shown unless it is a plain word.
    let is_word = key.len() <= 60 && key.bytes().all(|it| it.is_ascii_graphic());
    let key = if is_word { key } else { "a key" };
    let bad = |_| format!("in the usage: `{key}` is not a token count").into();
    count.map(|count| count.0).map_err(bad)
}
