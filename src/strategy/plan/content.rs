//! Taking markers off a message's content, and putting them on.

use serde_json::{Value, json};

use crate::provider::Spelling;
use crate::units::Ttl;

/// Removes a marker of either spelling, and gives its TTL.
pub fn take_marker(holder: &mut Value) -> Option<Ttl> {
    let keys = holder.as_object_mut()?;
    let taken =
        [Spelling::CacheControl, Spelling::Breakpoint].map(|it| keys.shift_remove(it.key()));
    let marker = taken.into_iter().flatten().find(Value::is_object)?;
    Some(marker["ttl"].as_str().and_then(|ttl| ttl.parse().ok()).unwrap_or_default())
}

/// A place for a marker in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spot {
    /// After this many bytes of content that is a string.
    After(usize),
    Part(usize),
    /// On the message itself.
    Whole,
}

/// Removes a message's markers. One inside a part, as in a tool result, counts as the part's.
pub fn take_markers(message: &mut Value) -> Vec<(Spot, Ttl)> {
    let parts = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    let mut taken = Vec::new();
    for (number, part) in parts.enumerate() {
        let inner = part.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
        let ttl = inner.filter_map(take_marker).max();
        taken.extend(take_marker(part).or(ttl).map(|ttl| (Spot::Part(number), ttl)));
    }
    taken.extend(take_marker(message).map(|ttl| (Spot::Whole, ttl)));
    taken
}

/// Joins again what an earlier plan, whose markers were `taken`, could have split. A system prompt
/// of two parts is joined only if `joins_system` holds for the first.
pub fn rejoin(message: &mut Value, taken: &[(Spot, Ttl)], joins_system: impl Fn(&str) -> bool) {
    let Some(parts) = message["content"].as_array() else { return };
    let Some(texts) = parts.iter().map(plain_text).collect::<Option<Vec<&str>>>() else { return };
    let joins = match (message["role"].as_str(), &texts[..]) {
        (_, [_]) => true,
        (Some("system" | "developer"), [first, _]) => joins_system(first),
        (Some("user"), [_, _]) => matches!(taken, [(Spot::Part(0), _)]),
        _ => false,
    };
    if joins {
        message["content"] = texts.concat().into();
    }
}

fn plain_text(part: &Value) -> Option<&str> {
    let is_plain = part
        .as_object()?
        .iter()
        .all(|(key, value)| key == "text" || (key == "type" && value == "text"));
    part["text"].as_str().filter(|_| is_plain)
}

/// `markers` come in prompt order.
pub fn put(message: &mut Value, key: &str, markers: &[(Spot, Value)]) {
    let text = message["content"].as_str().unwrap_or_default().to_owned();
    let (mut parts, mut done) = (Vec::new(), 0);
    for (spot, marker) in markers {
        match *spot {
            Spot::After(end) => {
                parts.push(json!({"type": "text", "text": text[done..end], key: marker}));
                done = end;
            }
            Spot::Part(index) => message["content"][index][key] = marker.clone(),
            Spot::Whole => message[key] = marker.clone(),
        }
    }
    if !parts.is_empty() {
        parts.extend((done < text.len()).then(|| json!({"type": "text", "text": text[done..]})));
        message["content"] = parts.into();
    }
}
