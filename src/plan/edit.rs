//! Taking markers off a request body, and putting them on.

use serde_json::{Value, json};

use crate::provider::{Rules, Spelling};
use crate::units::Ttl;

/// Where in a body a marker goes, by JSON pointer.
pub enum Target {
    /// On a tool, a part of a message, or a message itself.
    Object(String),
    /// After `end` bytes of content that is a string, which has to become a list of parts.
    Text { pointer: String, end: usize },
}

const MARKER_KEYS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];
/// The lists whose items may have markers. A tool's schema or input may use the same keys for
/// something else, so nothing else is searched.
const MARKED_LISTS: [&str; 6] = [
    "tools",
    "functions",
    "system",
    "messages",
    "content",
    "tool_calls",
];

pub fn is_marked(object: &Value) -> bool {
    MARKER_KEYS.iter().any(|key| object[key].is_object())
}

pub fn remove_markers(value: &mut Value) {
    let Some(object) = value.as_object_mut() else {
        return;
    };
    object.retain(|key, _| !MARKER_KEYS.contains(&key.as_str()));
    for key in MARKED_LISTS {
        let items = object.get_mut(key).and_then(Value::as_array_mut);
        items.into_iter().flatten().for_each(remove_markers);
    }
}

/// Removes a body's markers, and joins again the texts that an earlier plan could have cut. A system
/// prompt of two parts is joined only if `was_cut_after` holds for the first.
pub fn undo_plan(body: &mut Value, was_cut_after: impl Fn(&str) -> bool) {
    let rejoin = |content: &mut Value, role: &Value| {
        let Some(parts) = content.as_array() else {
            return;
        };
        let Some(texts) = parts.iter().map(plain_text).collect::<Option<Vec<_>>>() else {
            return;
        };
        let was_one_text = match (role.as_str(), &texts[..]) {
            (_, [_]) => true,
            (Some("system" | "developer"), [first, _]) => was_cut_after(first),
            (Some("user"), [_, _]) => is_marked(&parts[0]) && !is_marked(&parts[1]),
            _ => false,
        };
        if was_one_text {
            *content = texts.concat().into();
        }
    };
    if let Some(system) = body.get_mut("system") {
        rejoin(system, &"system".into());
    }
    for message in body["messages"].as_array_mut().into_iter().flatten() {
        let role = message["role"].clone();
        if let Some(content) = message.get_mut("content") {
            rejoin(content, &role);
        }
    }
    remove_markers(body);
}

/// The text of a part that holds nothing else, a marker aside.
fn plain_text(part: &Value) -> Option<&str> {
    let is_plain = part.as_object()?.iter().all(|(key, value)| {
        key == "text" || (key == "type" && value == "text") || MARKER_KEYS.contains(&key.as_str())
    });
    if is_plain {
        part["text"].as_str()
    } else {
        None
    }
}

/// Of two markers in one text, the later must be added first.
pub fn add_marker(body: &mut Value, target: &Target, spelling: Spelling, ttl: Ttl, rules: &Rules) {
    let (Target::Object(pointer) | Target::Text { pointer, .. }) = target;
    let Some(mut holder) = body.pointer_mut(pointer) else {
        return;
    };
    if let Target::Text { end, .. } = *target {
        if holder.is_string() {
            *holder = json!([{"type": "text", "text": holder}]);
        }
        let text = holder[0]["text"].as_str().unwrap_or_default().to_owned();
        if let Some(parts) = holder.as_array_mut()
            && end < text.len()
        {
            parts[0]["text"] = text[end..].into();
            parts.insert(0, json!({"type": "text", "text": text[..end]}));
        }
        holder = &mut holder[0];
    }
    holder[spelling.key()] = spelling.marker(ttl, rules);
}
