//! Bodies with `messages`: Anthropic's Messages, Chat Completions and Bedrock's Converse.
//!
//! The first request of a conversation often fits all three, and must still be a prefix of the next.
//! So each message is read for what it holds, and the dialects are never told apart.

use serde_json::{Value, json};

use super::content::{self, next_boundary, take, take_marker};
use crate::read::content_store::{ParsedBlock, Place};
use crate::read::json::ParseError;
use crate::trace::{Boundary, Kind, Markable};
use crate::units::Ttl;

/// OpenClaw ends each request with a message that opens thus. It has the user's role, but no person
/// wrote it, and the next request drops it.
const OPENCLAW_CONTEXT: &str = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT";

/// Adds a system or developer message that is part of the system prompt.
pub(super) fn add_instruction(
    mut message: Value,
    ttl: Ttl,
    blocks: &mut Vec<ParsedBlock>,
) -> Result<(), ParseError> {
    content::add_system(take(&mut message, "content"), ttl, blocks)?;
    if let Some(last) = blocks.last_mut() {
        last.marker = take_marker(&mut message, ttl)?.or(last.marker);
    }
    Ok(())
}

pub(super) fn add(
    mut message: Value,
    ttl: Ttl,
    blocks: &mut Vec<ParsedBlock>,
) -> Result<(), ParseError> {
    if message.is_string() {
        message = json!({"role": "user", "content": message});
    }
    let role = match message["role"].as_str() {
        Some("user") => Kind::Human,
        Some("assistant" | "model") => Kind::Assistant,
        Some("system") => Kind::System,
        Some("tool" | "function") => Kind::ToolResult,
        Some(_) => Kind::Other,
        None => return Err("a message has no `role`".into()),
    };
    // LiteLLM logs Gemini's contents as messages.
    let key = if message["parts"].is_array() {
        "parts"
    } else {
        "content"
    };
    let marker = take_marker(&mut message, ttl)?;
    let content = take(&mut message, key);
    if role == Kind::ToolResult {
        let (place, carry) = match &content {
            Value::Array(parts) if !parts.is_empty() => {
                (Place::Part(parts.len() - 1), Markable::Yes)
            }
            Value::String(text) if !text.is_empty() => (Place::Text, Markable::Yes),
            Value::Null | Value::String(_) | Value::Array(_) => {
                (Place::Message, Markable::Envelope)
            }
            _ => (Place::Message, Markable::Yes),
        };
        let result = json!({"tool_call_id": message["tool_call_id"], "content": content});
        let result = content::block(result, role, Boundary::Message, ttl)?;
        blocks.push(ParsedBlock {
            place,
            carry,
            ..result
        });
    } else {
        // LiteLLM keeps Claude's thinking under the first key; DeepSeek and Kimi use the second.
        let keys = ["thinking_blocks", "reasoning_content"];
        let thinking = keys
            .map(|key| take(&mut message, key))
            .into_iter()
            .find(|it| !it.is_null());
        content::add(thinking.unwrap_or_default(), Kind::Thinking, ttl, blocks)?;
        content::add(content, role, ttl, blocks)?;
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    for call in calls.into_iter().flatten() {
        let marker = take_marker(call, ttl)?;
        let opens = next_boundary(blocks);
        let block = match call.get("function") {
            Some(function) => content::tool_call(&call["id"], function, opens),
            None => content::block(call.take(), Kind::ToolUse, opens, ttl)?,
        };
        blocks.push(ParsedBlock { marker, ..block });
    }
    if let Some(function) = message.get("function_call").filter(|call| call.is_object()) {
        blocks.push(content::tool_call(
            &Value::Null,
            function,
            next_boundary(blocks),
        ));
    }
    // A system message without content only changes a setting, such as the effort.
    if role != Kind::System || marker.is_some() {
        content::mark_last(marker, role, blocks);
    }
    if let [only] = &mut blocks[..]
        && only.text.starts_with(OPENCLAW_CONTEXT)
    {
        only.kind = Kind::Other;
    }
    Ok(())
}
