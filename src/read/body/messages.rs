//! Bodies with `messages`: Anthropic's Messages, Chat Completions and Bedrock's Converse.
//!
//! The first request of a conversation often fits all three, and must still be a prefix of the next.
//! So each message is read for what it holds, and the dialects are never told apart.

use serde_json::{Value, json};

use super::content::{self, take, take_marker};
use super::{Items, RawBody};
use crate::read::content_store::{Body, ContentStore, List, ParsedBlock};
use crate::read::json::{Keys, ParseError};
use crate::read::raw::Raw;
use crate::trace::{Boundary, Kind, Markable};
use crate::units::Ttl;

pub(super) fn prompt(raw: &RawBody<'_>, store: &ContentStore) -> Result<Body, ParseError> {
    let (ttl, items) = (raw.ttl()?, raw.messages.as_ref().map(Items::raw).unwrap_or_default());
    let (system, history) = match raw.system {
        Some(_) => (system(raw.system, store)?, &items[..]),
        None => opening(&items, ttl, store)?,
    };
    let history =
        store.list(("messages", ttl), history, |raw, drafts| add(raw.parse()?, ttl, drafts))?;
    Ok(Body {
        system,
        is_chat: true,
        messages: raw.messages.is_some().then_some(history),
        ..Body::default()
    })
}

/// A system prompt that has a key of its own.
pub(super) fn system(raw: Option<Raw<'_>>, store: &ContentStore) -> Result<List, ParseError> {
    store.list("system", raw.as_slice(), |raw, drafts| {
        content::add_system(raw.parse()?, Ttl::Short, drafts)
    })
}

/// The system and developer messages that `items` open with, and the items after them.
pub(super) fn opening<'a>(
    items: &'a [Raw<'a>],
    ttl: Ttl,
    store: &ContentStore,
) -> Result<(List, &'a [Raw<'a>]), ParseError> {
    let instructs = |item: &&Raw<'_>| {
        let role = Keys::of(item.0).text("role");
        matches!(role.as_deref(), Some("system" | "developer"))
    };
    let (opening, rest) = items.split_at(items.iter().take_while(instructs).count());
    let list = store.list(("opening", ttl), opening, |raw, drafts| {
        let mut message: Value = raw.parse()?;
        content::add_system(take(&mut message, "content"), ttl, drafts)?;
        if let Some(last) = drafts.last_mut() {
            last.marker = take_marker(&mut message, ttl)?.or(last.marker);
        }
        Ok(())
    })?;
    Ok((list, rest))
}

pub(super) fn add(
    mut message: Value,
    ttl: Ttl,
    drafts: &mut Vec<ParsedBlock>,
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
    let key = if message["parts"].is_array() { "parts" } else { "content" };
    let (marker, content) = (take_marker(&mut message, ttl)?, take(&mut message, key));
    if role == Kind::ToolResult {
        let is_empty = content.is_null() || content == "" || content == json!([]);
        let result = json!({"tool_call_id": message["tool_call_id"], "content": content});
        let result = content::draft(result, role, Boundary::Message, ttl)?;
        drafts.push(ParsedBlock {
            carry: if is_empty { Markable::Envelope } else { Markable::Yes },
            ..result
        });
    } else {
        // LiteLLM keeps Claude's thinking under the first key; DeepSeek and Kimi use the second.
        let keys = ["thinking_blocks", "reasoning_content"];
        let thinking = keys.map(|key| take(&mut message, key)).into_iter().find(|it| !it.is_null());
        content::add(thinking.unwrap_or_default(), Kind::Thinking, ttl, drafts)?;
        content::add(content, role, ttl, drafts)?;
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    for call in calls.into_iter().flatten() {
        let marker = take_marker(call, ttl)?;
        let opens = if drafts.is_empty() { Boundary::Message } else { Boundary::Block };
        let draft = match call.get("function") {
            Some(function) => content::tool_call(&call["id"], function, opens),
            None => content::draft(call.take(), Kind::ToolUse, opens, ttl)?,
        };
        drafts.push(ParsedBlock { marker, ..draft });
    }
    if let Some(function) = message.get("function_call").filter(|call| call.is_object()) {
        let opens = if drafts.is_empty() { Boundary::Message } else { Boundary::Block };
        drafts.push(content::tool_call(&Value::Null, function, opens));
    }
    content::mark_last(marker, role, drafts);
    Ok(())
}
