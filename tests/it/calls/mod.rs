//! Logs that hold request bodies.

mod advice;
mod anthropic;
mod captures;
mod clients;
mod containers;
mod continued;
mod dialects;
mod documents;

use serde_json::{Value, json};

use crate::support::{self, Scratch, list};

const CLAUDE: &str = "claude-sonnet-4-6";

/// Text that is taken for `tokens` where there is no bill: four bytes to each.
fn text(letter: &str, tokens: usize) -> String {
    letter.repeat(4 * tokens)
}

fn marked(text: String) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

fn says(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

/// `object` with the keys of `changes`.
fn with(object: &Value, changes: Value) -> Value {
    let mut object = object.clone();
    object
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    object
}

/// Runs a command on a request log, whose lines are ten seconds apart unless they say otherwise.
fn on_lines(words: &str, lines: impl IntoIterator<Item = Value>) -> Value {
    let timed = |(line, step)| with(&json!({"timestamp": 1_790_000_000 + 10 * step}), line);
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", lines.into_iter().zip(0..).map(timed));
    support::json(&format!("{words} --strict"), log)
}

fn replay(bodies: impl IntoIterator<Item = Value>) -> Value {
    on_lines(
        "replay",
        bodies.into_iter().map(|body| json!({"request": body})),
    )
}

/// Uncached, read, short writes, long writes and output.
fn counts(tokens: &Value) -> [u64; 5] {
    ["uncached", "read", "write_short", "write_long", "output"]
        .map(|key| tokens[key].as_u64().unwrap())
}

fn simulated(replay: &Value, request: usize) -> [u64; 5] {
    counts(&replay["requests"][request]["simulated"])
}

fn reads(replay: &Value) -> Vec<u64> {
    list(&replay["requests"])
        .iter()
        .map(|request| counts(&request["simulated"])[1])
        .collect()
}
