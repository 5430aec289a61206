//! Content blocks. The dialects give them different names, so one parser serves them all.

use serde_json::Value;

use crate::read::content_store::{ContentFlags, ParsedBlock, Place};
use crate::read::json::ParseError;
use crate::trace::{Boundary, Kind, Markable, Name};
use crate::units::{Tokens, Ttl};

/// About what a full-size image or a page costs.
const MEDIA_TOKENS: u64 = 1_600;

// A block is known by its `type` or, at Bedrock and Gemini, by its key.
const THINKING: &[&str] = &[
    "thinking",
    "redacted_thinking",
    "reasoning",
    "reasoningContent",
];
const TOOL_USE: &[&str] = &["tool_use", "toolUse", "functionCall", "function_call"];
const TOOL_RESULT: &[&str] = &[
    "tool_result",
    "toolResult",
    "functionResponse",
    "function_response",
];
const IMAGE: &[&str] = &["image", "image_url", "input_image"];
const FILE: &[&str] = &[
    "document",
    "file",
    "input_file",
    "audio",
    "input_audio",
    "video",
    "inlineData",
    "inline_data",
    "fileData",
    "file_data",
];

fn is(block: &Value, names: &[&str]) -> bool {
    match (block["type"].as_str(), block.as_object()) {
        (Some(name), _) => names.contains(&name),
        (None, keys) => keys
            .into_iter()
            .flatten()
            .any(|(key, value)| names.contains(&&**key) && !value.is_null()),
    }
}

/// Adds the blocks of a message. `ttl` is that of a breakpoint which names none.
pub(super) fn add(
    content: Value,
    role: Kind,
    ttl: Ttl,
    blocks: &mut Vec<ParsedBlock>,
) -> Result<(), ParseError> {
    let is_text = content.is_string();
    let parts = match content {
        Value::Array(parts) => parts,
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::String(_) => vec![content],
        _ => return Err("content must be text or a list of blocks".into()),
    };
    for (index, mut part) in parts.into_iter().enumerate() {
        let marker = take_marker(&mut part, ttl)?;
        // Converse's marker is a block of its own, after the one that it marks.
        if marker.is_some() && part.as_object().is_some_and(|keys| keys.is_empty()) {
            mark_last(marker, role, blocks);
            continue;
        }
        // A compaction without content failed, and the server passes over it.
        let is_summary = part["type"] == "compaction" && !part["content"].is_null();
        if is_summary {
            blocks.clear();
        }
        let mut block = block(part, role, next_boundary(blocks), ttl)?;
        block.holds.summary = is_summary;
        block.marker = marker.or(block.marker);
        block.place = if is_text {
            Place::Text
        } else {
            Place::Part(index)
        };
        blocks.push(block);
    }
    Ok(())
}

/// What the next block of a message opens, when `blocks` came before it.
pub(super) fn next_boundary(blocks: &[ParsedBlock]) -> Boundary {
    if blocks.is_empty() {
        Boundary::Message
    } else {
        Boundary::Block
    }
}

/// Adds the blocks of a system prompt.
pub(super) fn add_system(
    content: Value,
    ttl: Ttl,
    blocks: &mut Vec<ParsedBlock>,
) -> Result<(), ParseError> {
    add(content, Kind::System, ttl, blocks)?;
    blocks.retain(|block| {
        !is_billing_header(&block.text) && (!block.text.is_empty() || block.marker.is_some())
    });
    blocks
        .iter_mut()
        .for_each(|block| block.opens = Boundary::Block);
    Ok(())
}

/// Claude Code opens its system prompt with a block that differs on every call, and Anthropic takes
/// that block out before it looks at the cache. Joined to other text by a proxy, the line stays.
fn is_billing_header(text: &str) -> bool {
    text.starts_with("x-anthropic-billing-header:") && !text.trim_end().contains('\n')
}

/// Ends a message with a marker, if any. A message without blocks becomes an empty one.
pub(super) fn mark_last(marker: Option<Ttl>, role: Kind, blocks: &mut Vec<ParsedBlock>) {
    match blocks.last_mut() {
        Some(last) => last.marker = marker.or(last.marker),
        None => blocks.push(ParsedBlock {
            carry: Markable::Envelope,
            marker,
            ..ParsedBlock::new(role, Boundary::Message, String::new())
        }),
    }
}

/// Parses a block whose own marker has been taken off. It gets the marker of any block inside it.
pub(super) fn block(
    mut block: Value,
    role: Kind,
    opens: Boundary,
    ttl: Ttl,
) -> Result<ParsedBlock, ParseError> {
    let (kind, opens) = if is(&block, TOOL_USE) {
        (Kind::ToolUse, opens)
    } else if is(&block, TOOL_RESULT) {
        // To a harness each result is a message, though some APIs take them as one.
        (Kind::ToolResult, Boundary::Message)
    } else if is(&block, THINKING) || block["thought"] == true {
        (Kind::Thinking, opens)
    } else {
        (role, opens)
    };
    if let Some(text) = plain_text(&mut block) {
        return Ok(ParsedBlock::new(kind, opens, text));
    }
    let mut holds = ContentFlags::default();
    let mut media = 0;
    let mut marker = None;
    let mut survey = |block: &Value| {
        holds.images |= is(block, IMAGE);
        holds.citations |= block["citations"]["enabled"] == true;
        media += u64::from(is(block, IMAGE) || is(block, FILE));
    };
    survey(&block);
    for place in [
        "/content",
        "/output",
        "/toolResult/content",
        "/functionResponse/parts",
    ] {
        let Some(content) = block.pointer_mut(place) else {
            continue;
        };
        let Value::Array(parts) = content else {
            continue;
        };
        for part in parts.iter_mut() {
            marker = take_marker(part, ttl)?.or(marker);
            survey(part);
        }
        if let [only] = &mut parts[..]
            && let Some(text) = plain_text(only)
        {
            *content = text.into();
        }
    }
    let label = (kind == Kind::ToolUse).then(|| tool_name(&block)).flatten();
    let estimate = (media > 0).then_some(Tokens(media * MEDIA_TOKENS));
    Ok(ParsedBlock {
        marker,
        estimate,
        label,
        holds,
        ..ParsedBlock::new(kind, opens, canonical(block))
    })
}

/// Takes the text out of a block that holds nothing else: a string is the same as one text block.
fn plain_text(block: &mut Value) -> Option<String> {
    let is_set = |value: &&Value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty);
    let text = match block {
        Value::Object(keys) if keys.values().filter(is_set).count() <= 2 => keys.get_mut("text")?,
        other => other,
    };
    match text {
        Value::String(text) => Some(std::mem::take(text)),
        _ => None,
    }
}

/// OpenAI's tool call. Its arguments are text, which reaches the prompt as it is; where that is JSON
/// it stays unquoted, so that reordered keys can be told from other changes.
pub(super) fn tool_call(id: &Value, function: &Value, opens: Boundary) -> ParsedBlock {
    let name = &function["name"];
    let arguments = &function["arguments"];
    let is_object = |text: &&str| {
        text.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
    };
    let arguments = arguments
        .as_str()
        .filter(is_object)
        .map_or(arguments.to_string(), String::from);
    let text = format!(r#"{{"id":{id},"name":{name},"arguments":{arguments}}}"#);
    ParsedBlock {
        label: tool_name(function),
        ..ParsedBlock::new(Kind::ToolUse, opens, text)
    }
}

/// The tool that a call names, itself or under its one key.
fn tool_name(call: &Value) -> Option<Name> {
    let mut holders = std::iter::once(call).chain(TOOL_USE.iter().map(|&key| &call[key]));
    holders.find_map(|it| it["name"].as_str()).map(Name::from)
}

pub(super) fn take(object: &mut Value, key: &str) -> Value {
    object
        .as_object_mut()
        .and_then(|keys| keys.shift_remove(key))
        .unwrap_or_default()
}

pub(super) fn take_marker(block: &mut Value, ttl: Ttl) -> Result<Option<Ttl>, ParseError> {
    let mut found = None;
    for (key, default) in [
        ("cache_control", Ttl::Short),
        ("cachePoint", Ttl::Short),
        ("prompt_cache_breakpoint", ttl),
    ] {
        found = marker(Some(&take(block, key)), default)?.or(found);
    }
    Ok(found)
}

/// The TTL that a marker's object asks for.
pub(super) fn marker(control: Option<&Value>, default: Ttl) -> Result<Option<Ttl>, ParseError> {
    let Some(control) = control.filter(|control| !control.is_null()) else {
        return Ok(None);
    };
    Ok(Some(
        control["ttl"].as_str().map_or(Ok(default), str::parse)?,
    ))
}

/// An object as compact JSON. The order of its own keys means nothing to a server; that of the
/// objects inside it, such as a tool's input, reaches the prompt.
pub(super) fn canonical(mut object: Value) -> String {
    if let Some(keys) = object.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
        keys.sort_keys();
    }
    object.to_string()
}
