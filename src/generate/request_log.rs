//! Calls as lines of a request log, each marked at the end of its system prompt and of its last message.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::MODEL;
use super::biller::{self, Biller, Chunk};
use crate::units::{Duration, Time, Tokens, Ttl};

const BYTES_PER_TOKEN: usize = 4;
const FIRST_TOKEN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Call {
    pub start: Time,
    pub session: String,
    pub agent: String,
    pub system: System,
    pub messages: Vec<Message>,
    pub output: Tokens,
}

#[derive(Clone)]
pub enum System {
    Text(String),
    /// Each layer's name, version and size.
    Layers(Vec<(&'static str, String, u64)>),
}

#[derive(Clone)]
pub enum Message {
    Human(String),
    Reply(String),
    /// A tool call with this id.
    Use(String),
    /// The answer to it, whose text is left out of the log.
    Result(String, Tokens),
}

impl Message {
    /// Its role, its one block and its size.
    fn parts(&self) -> (&'static str, Value, Tokens) {
        match self {
            Message::Human(text) => ("user", json!({"type": "text", "text": text}), size(text)),
            Message::Reply(text) => (
                "assistant",
                json!({"type": "text", "text": text}),
                size(text),
            ),
            Message::Use(id) => (
                "assistant",
                json!({"type": "tool_use", "id": id}),
                Tokens(30),
            ),
            Message::Result(id, tokens) => (
                "user",
                json!({"type": "tool_result", "tool_use_id": id}),
                *tokens,
            ),
        }
    }
}

pub fn size(text: &str) -> Tokens {
    Tokens(text.len().div_ceil(BYTES_PER_TOKEN) as u64)
}

fn chunk(text: &str, tokens: Tokens) -> Chunk {
    Chunk {
        id: xxh3_64(text.as_bytes()),
        tokens,
        marker: None,
    }
}

pub fn write(mut calls: Vec<Call>, name: &str, ttl: Ttl) -> String {
    calls.sort_by_key(|call| call.start);
    let marker = json!({"type": "ephemeral", "ttl": ttl});
    let mut biller = Biller::default();
    let lines = calls.iter().zip(1..).map(|(call, number)| {
        let mut line = json!({"timestamp": call.start, "session": call.session, "agent": call.agent});
        let (system, head) = match &call.system {
            System::Text(text) => (&**text, chunk(text, size(text))),
            System::Layers(layers) => {
                let entry = |(name, version, tokens): &(&str, String, u64)| json!({"name": name, "sha": version, "tokens": tokens});
                line["layers"] = layers.iter().map(entry).collect();
                ("(see layers)", chunk(&line["layers"].to_string(), Tokens(layers.iter().map(|layer| layer.2).sum())))
            }
        };
        let mut prompt = vec![head];
        let mut messages = Vec::new();
        for (role, mut block, tokens) in call.messages.iter().map(Message::parts) {
            prompt.push(chunk(&block.to_string(), tokens));
            if messages.len() + 1 == call.messages.len() {
                block["cache_control"] = marker.clone();
            }
            messages.push(json!({"role": role, "content": [block]}));
        }
        for end in [0, call.messages.len()] {
            prompt[end].marker = Some(ttl);
        }
        let usage = biller::reported(biller.bill(&prompt, call.start, call.start + FIRST_TOKEN), call.output);
        let system = json!([{"type": "text", "text": system, "cache_control": marker}]);
        line["request"] = json!({"model": MODEL, "system": system, "messages": messages});
        line["response"] = json!({"id": format!("msg_{name}-{number}"), "usage": usage});
        format!("{line}\n")
    });
    lines.collect()
}
