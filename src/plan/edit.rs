//! Taking markers off a request body, putting them on, and adding text to its history.

use serde_json::{Value, json};

use super::Job;
use super::reading::holder_of;
use super::shape::Shape;
use crate::provider::Spelling;
use crate::read::{Place, PlacedBlock};
use crate::trace::Kind;
use crate::units::{Duration, Ttl};

/// Where in a body a marker goes, by JSON pointer.
#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    /// On a tool, a part of a message, or a message itself.
    Object(String),
    /// After `end` bytes of a `part` of some content. A string is one part, and becomes a list.
    Text {
        pointer: String,
        part: usize,
        end: usize,
    },
    /// In text for which the API takes only a string.
    Nowhere,
}

const CACHE_OPTIONS: &str = "prompt_cache_options";

const MARKER_KEYS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];
/// The lists whose items may have markers. A tool's schema or input may use the same keys for
/// something else, so nothing else is searched.
const MARKED_LISTS: [&str; 8] = [
    "input",
    "output",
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
    if let Some(config) = object.get_mut("toolConfig") {
        remove_markers(config);
    }
    for key in MARKED_LISTS {
        let items = object.get_mut(key).and_then(Value::as_array_mut);
        items.into_iter().flatten().for_each(remove_markers);
    }
}

/// Joins again the texts that an earlier plan could have cut, which lose their markers. A system
/// prompt of two parts is joined only if `was_cut_after` holds for the first.
pub fn rejoin(body: &mut Value, was_cut_after: impl Fn(&str) -> bool) {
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
pub(super) fn add_marker(body: &mut Value, target: &Target, ttl: Ttl, job: &Job<'_>) {
    let mut marker = job.spelling.marker(ttl, job.rules);
    // A breakpoint that names no TTL would get the request's.
    if job.spelling == Spelling::Breakpoint && !body[CACHE_OPTIONS]["ttl"].is_null() {
        marker["ttl"] = job.rules.lifetime(ttl).to_string().into();
    }
    let holder = match *target {
        Target::Object(ref pointer) => body.pointer_mut(pointer),
        Target::Text {
            ref pointer,
            part,
            end,
        } => body
            .pointer_mut(pointer)
            .and_then(|content| cut(job.shape.parts(content)?, part, end, job.shape)),
        Target::Nowhere => None,
    };
    if let Some(keys) = holder.and_then(Value::as_object_mut) {
        keys.insert(job.spelling.key().to_owned(), marker);
    }
}

/// The part that ends after `end` bytes of the one at this `index`.
fn cut(parts: &mut Vec<Value>, index: usize, end: usize, shape: Shape) -> Option<&mut Value> {
    let (opening, rest) = parts.get(index)?["text"].as_str()?.split_at_checked(end)?;
    if !rest.is_empty() {
        let opening = shape.text_part(opening);
        parts[index]["text"] = rest.into();
        parts.insert(index, opening);
    }
    parts.get_mut(index)
}

pub fn set_implicit_ttl(body: &mut Value, lifetime: Duration) {
    if !body[CACHE_OPTIONS].is_object() {
        body[CACHE_OPTIONS] = json!({});
    }
    body[CACHE_OPTIONS]["ttl"] = lifetime.to_string().into();
}

/// Where text goes, from a block of the history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Beside {
    /// At the start of the block's message.
    Before,
    After,
    /// At the end of the block's message.
    AtEnd,
    /// In a message of its own, after the block's.
    Apart,
}

/// Adds text from the user. It gets a message of its own where the block's message cannot take it.
pub fn add_text(body: &mut Value, shape: Shape, placed: &PlacedBlock, beside: Beside, text: &str) {
    let Some(pointer) = placed
        .message
        .as_deref()
        .filter(|_| !text.trim().is_empty())
    else {
        return;
    };
    let Some(message) = body.pointer_mut(pointer) else {
        return;
    };
    let is_result = placed.block.kind == Kind::ToolResult;
    // Gemini wants results in a message by themselves, and the others want them first in theirs.
    let takes_text = beside != Beside::Apart
        && (message["role"] == "user" || (shape == Shape::Gemini && message["role"].is_null()))
        && placed.block.place != Place::Message
        && !(is_result && (shape == Shape::Gemini || beside == Beside::Before));
    if takes_text
        && let Some(content) = message.get_mut(shape.content_key())
        && let Some(parts) = shape.parts(content)
    {
        let index = match beside {
            Beside::Before => 0,
            Beside::After => parts.len().min(holder_of(placed).1 + 1),
            Beside::AtEnd | Beside::Apart => parts.len(),
        };
        parts.insert(index, shape.text_part(text));
    } else if let Some((list, index)) = pointer.rsplit_once('/')
        && let Ok(index) = index.parse::<usize>()
        && let Some(Value::Array(messages)) = body.pointer_mut(list)
    {
        let index = index + usize::from(beside != Beside::Before);
        messages.insert(index, shape.user_message(text));
    }
}
