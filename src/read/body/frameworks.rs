//! Messages and tools as frameworks and tracing tools spell them, turned into Anthropic's shapes:
//! OpenTelemetry's parts, the AI SDK's, LangChain's objects, and lists that attributes spell out.
//! Only what reaches the model is kept, so that an id or a usage on a message is no change.

use serde_json::{Value, json};

use super::content::take;
use super::section::Syntax;
use crate::read::json::ParseError;

const MARKERS: [&str; 3] = ["cache_control", "cachePoint", "prompt_cache_breakpoint"];
const HIDDEN: &str = "the text of a message is left out";

/// How a body's items are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// As the provider got them.
    Sent,
    Framework,
    /// The same, from a producer that keeps only some markers. A few would mislead, so all go.
    Unmarked,
}

impl Form {
    pub(super) fn reshape(self, item: Value, syntax: Syntax) -> Result<Value, ParseError> {
        let mut item = match (self, syntax) {
            (Form::Sent, _) => return Ok(item),
            (_, Syntax::Tools) => each(item, |it| Ok(tool(it)))?,
            (_, Syntax::System) => each(item, part)?,
            _ => message(item)?,
        };
        if self == Form::Unmarked {
            unmark(&mut item);
        }
        Ok(item)
    }
}

fn each(
    list: Value,
    reshape: impl Fn(Value) -> Result<Value, ParseError>,
) -> Result<Value, ParseError> {
    match list {
        Value::Array(items) => items.into_iter().map(reshape).collect(),
        other => Ok(other),
    }
}

/// The value of the first of some keys that has one.
fn take_any(object: &mut Value, keys: &[&str]) -> Value {
    let mut values = keys.iter().map(|key| take(object, key));
    values.find(|value| !value.is_null()).unwrap_or_default()
}

/// The object that a producer wrapped under one of the `keys`, or else the object itself.
fn unwrapped(mut object: Value, keys: &[&str]) -> Value {
    match keys.iter().find(|&&key| object[key].is_object()) {
        Some(key) => take(&mut object, key),
        None => object,
    }
}

/// The value of a string that holds JSON, or else the value itself.
fn parsed(value: Value) -> Value {
    let text = value.as_str().filter(|text| text.starts_with(['{', '[']));
    text.and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or(value)
}

/// Takes the marker, under its own key or in the AI SDK's options, and returns it or null.
fn take_marker(object: &mut Value) -> Value {
    let options = take(object, "providerOptions");
    let mut providers = options.as_object().into_iter().flatten();
    let in_options = providers.find_map(|(_, own)| {
        let mut keys = ["cacheControl", "cache_control", "cachePoint"].into_iter();
        keys.find_map(|key| own.get(key))
    });
    in_options.cloned().unwrap_or(take(object, "cache_control"))
}

fn marked(mut object: Value, marker: Value) -> Value {
    if object.is_object() && !marker.is_null() {
        object["cache_control"] = marker;
    }
    object
}

fn unmark(item: &mut Value) {
    match item {
        Value::Array(items) => {
            let is_marker = |it: &Value| it.get("cachePoint").is_some();
            items.retain(|it| !is_marker(it));
            items.iter_mut().for_each(unmark);
        }
        Value::Object(members) => {
            members.retain(|key, _| !MARKERS.contains(&&**key));
            members.get_mut("content").into_iter().for_each(unmark);
        }
        _ => {}
    }
}

fn tool(tool: Value) -> Value {
    let mut tool = unwrapped(parsed(tool), &["tool"]);
    if tool.get("json_schema").is_some() {
        tool = parsed(take(&mut tool, "json_schema"));
    }
    let marker = take_marker(&mut tool);
    marked(tool, marker)
}

fn message(message: Value) -> Result<Value, ParseError> {
    let mut message = unwrapped(message, &["kwargs", "message", "data"]);
    let marker = take_marker(&mut message);
    let role = take_any(&mut message, &["role", "type"]);
    let role = match role.as_str().ok_or("a message has no `role`")? {
        "human" => "user",
        "ai" | "AIMessageChunk" => "assistant",
        // These are items of OpenAI's Responses API, and no messages.
        "function_call" => return Ok(json!({"role": "assistant", "content": [tool_use(message)]})),
        "function_call_output" => "tool",
        "reasoning" => return Ok(json!({"role": "assistant", "thinking_blocks": [message]})),
        role => role,
    };
    let content = match take_any(&mut message, &["parts", "contents", "content", "output"]) {
        // OpenLLMetry's older versions write a list of blocks as JSON text.
        Value::String(text) if text.starts_with(r#"[{"t"#) => parsed(text.into()),
        content => content,
    };
    let calls = take(&mut message, "tool_calls");
    if content.is_null() && calls.is_null() && role != "assistant" {
        return Err(HIDDEN.into());
    }
    let mut parts = match each(content, part)? {
        Value::Array(parts) => parts,
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        other => vec![json!({"type": "text", "text": other.to_string()})],
    };
    let has = |parts: &[Value], kind: &str| parts.iter().any(|part| part["type"] == kind);
    // LangChain lists Claude's tool calls both in the content and beside it.
    if let (Value::Array(calls), false) = (calls, has(&parts, "tool_use")) {
        parts.extend(calls.into_iter().map(tool_use));
    }
    if role == "tool" && !has(&parts, "tool_result") {
        let id = take_any(&mut message, &["tool_call_id", "call_id", "id"]);
        parts = vec![json!({"type": "tool_result", "tool_use_id": id, "content": parts})];
    }
    let role = if role == "tool" { "user" } else { role };
    Ok(marked(json!({"role": role, "content": parts}), marker))
}

fn part(part: Value) -> Result<Value, ParseError> {
    let mut part = unwrapped(part, &["message_content"]);
    let marker = take_marker(&mut part);
    let part = match part["type"].as_str() {
        Some("text") => match take_any(&mut part, &["text", "content"]) {
            Value::Null => return Err(HIDDEN.into()),
            text => json!({"type": "text", "text": text}),
        },
        Some("tool_call" | "tool-call" | "tool_use") => tool_use(part),
        Some("tool_call_response" | "tool-result") => {
            let id = take_any(&mut part, &["id", "toolCallId"]);
            let result = take_any(&mut part, &["response", "result", "output"]);
            let result = match result.get("value") {
                Some(value) if result["type"].is_string() => value.clone(),
                _ => result,
            };
            json!({"type": "tool_result", "tool_use_id": id, "content": result})
        }
        // As a file, it is sized like a picture and not by the length of its bytes.
        Some("blob" | "uri" | "binary") => json!({"type": "file", "source": part}),
        _ if part["tool_call"].is_object() => tool_use(part),
        _ => part,
    };
    Ok(marked(part, marker))
}

fn tool_use(call: Value) -> Value {
    let mut call = unwrapped(call, &["tool_call"]);
    let id = take_any(&mut call, &["call_id", "id", "toolCallId"]);
    let mut call = unwrapped(call, &["function"]);
    let name = take_any(&mut call, &["name", "toolName"]);
    let input = parsed(take_any(&mut call, &["input", "arguments", "args"]));
    json!({"type": "tool_use", "id": id, "name": name, "input": input})
}
