//! What a log keeps of a response: its id, model, usage and cache diagnostics, and none of its text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::read::json;

const KEPT: [&str; 12] = [
    "id",
    "responseId",
    "response_id",
    "model",
    "modelVersion",
    "usage",
    "usageMetadata",
    "service_tier",
    "serviceTier",
    "provider",
    "diagnostics",
    "prompt_cache_diagnostics",
];
/// The keys under which an event of a stream holds a response.
const WRAPPERS: [&str; 3] = ["message", "response", "interaction"];

/// A response, or the events of a stream that say something new.
pub(super) struct Reply {
    pub kept: Value,
    pub is_stream: bool,
}

impl Reply {
    pub fn of(body: &[u8]) -> Reply {
        let (events, is_stream) = match body.trim_ascii_start() {
            [0, ..] => (aws_events(body), true),
            whole @ [b'{' | b'[', ..] => match parse(whole) {
                // Without `alt=sse`, Gemini streams a list.
                Some(Value::Array(events)) => (events, true),
                response => (Vec::from_iter(response), false),
            },
            _ => (server_sent_events(body), true),
        };
        let mut events = Vec::from_iter(events.into_iter().filter_map(essentials));
        events.dedup();
        Reply {
            kept: match events.len() {
                0 | 1 => events.pop().unwrap_or_default(),
                _ => events.into(),
            },
            is_stream,
        }
    }
}

fn parse(json: &[u8]) -> Option<Value> {
    json::lenient(&String::from_utf8_lossy(json)).ok()
}

fn server_sent_events(stream: &[u8]) -> Vec<Value> {
    let mut events = Vec::new();
    let mut data = Vec::new();
    for line in stream.split(|&byte| byte == b'\n').chain([&b""[..]]) {
        if let Some(part) = line.strip_prefix(b"data:") {
            data.extend_from_slice(part);
        } else if line.trim_ascii().is_empty() && !data.is_empty() {
            // Only the essentials are held, since a long reply has many thousands of events.
            events.extend(parse(&data).and_then(essentials));
            data.clear();
        }
    }
    events
}

/// Bedrock's frames have their own length, that of their headers, a checksum, the headers, the
/// payload and another checksum. InvokeModel's payload holds the model's own event in base64.
fn aws_events(mut stream: &[u8]) -> Vec<Value> {
    fn first_frame(stream: &[u8]) -> Option<(&[u8], &[u8])> {
        let length = |at: usize| Some(u32::from_be_bytes(*stream.get(at..)?.first_chunk()?));
        let (frame, rest) = stream.split_at_checked(length(0)? as usize)?;
        let (_, after_headers) = frame.get(12..)?.split_at_checked(length(4)? as usize)?;
        Some((after_headers.split_last_chunk::<4>()?.0, rest))
    }
    let unwrapped = |event: Value| match event["bytes"].as_str() {
        Some(encoded) => parse(&BASE64_STANDARD.decode(encoded).ok()?),
        None => Some(event),
    };
    let mut events = Vec::new();
    while let Some((payload, rest)) = first_frame(stream) {
        events.extend(parse(payload).and_then(unwrapped));
        stream = rest;
    }
    events
}

fn essentials(event: Value) -> Option<Value> {
    let Value::Object(event) = event else {
        return None;
    };
    let mut kept = Map::new();
    for (key, mut value) in event {
        let value = match &*key {
            _ if value.is_null() => None,
            key if KEPT.contains(&key) => Some(value),
            key if WRAPPERS.contains(&key) => essentials(value),
            // Nova's InvokeModel has the usage in here, and a response its user's own keys.
            "metadata" if value["usage"].is_object() => {
                Some(json!({"usage": value["usage"].take()}))
            }
            // Kimi's streams have the usage in here.
            "choices" if value[0]["usage"].is_object() => {
                Some(json!([{"usage": value[0]["usage"].take()}]))
            }
            // An error's message may quote a key or a prompt.
            "error" => Some(json!({})),
            _ => None,
        };
        kept.extend(value.map(|value| (key, value)));
    }
    (!kept.is_empty()).then(|| kept.into())
}
