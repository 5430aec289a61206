//! `explain` and `check`. Most samples are one healthy chat with one fault put in.

mod advice;
mod bills;
mod causes;
mod check;
mod false_alarms;
mod fingerprints;
mod fixes;
mod planted;
mod promises;
mod real;
mod transcripts;

use serde_json::{Value, json};

use crate::support::{self, Scratch, list};

/// It costs $3 a million tokens, $3.75 to write and $0.30 to read, and caches from 1,024 on.
const MODEL: &str = "claude-sonnet-4-6";
/// What a token that is written costs over one that is read.
const REWRITE_USD: f64 = (3.75 - 0.30) / 1e6;

/// Ten tokens a line, at four bytes to each, where there is no bill. No two lines are equal.
fn prose(topic: &str, tokens: usize) -> String {
    let word = |line: usize| [line / 26, line % 26].map(|digit| (b'a' + digit as u8) as char);
    let line = |line| {
        format!(
            "{:.<39}\n",
            format!("The {topic} has part {}", String::from_iter(word(line)))
        )
    };
    (0..tokens / 10).map(line).collect()
}

fn tool(name: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}, "mode": {"enum": ["a", "b"]}}});
    json!({"name": name, "description": prose(name, 200), "input_schema": schema})
}

fn text(text: String) -> Value {
    json!({"type": "text", "text": text})
}

fn mark(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}

/// Request number `turn` of a chat, from 0, before any marker is placed.
fn bare(session: &str, turn: usize) -> Value {
    let message = |number: usize| {
        let topic = format!("{session} message {number}");
        json!({"role": (["user", "assistant"][number % 2]), "content": [text(prose(&topic, 300))]})
    };
    json!({
        "timestamp": 1_790_000_000 + 30 * turn,
        "session": session,
        "request": {
            "model": MODEL,
            "tools": (["read", "edit", "search"].map(tool)),
            "system": [text(prose("policy", 2_000))],
            "messages": (0..=2 * turn).map(message).collect::<Value>(),
        },
        "response": {"id": format!("{session}-{turn}")},
    })
}

/// Marks the end of the system prompt and of the last message.
fn marked(mut line: Value) -> Value {
    fn last(list: &mut Value) -> &mut Value {
        list.as_array_mut().unwrap().last_mut().unwrap()
    }
    mark(last(&mut line["request"]["system"]));
    mark(last(&mut last(&mut line["request"]["messages"])["content"]));
    line
}

/// Five requests, `s-0` to `s-4`, each changed by `edit` before it is marked.
fn chat(edit: impl Fn(usize, &mut Value)) -> Vec<Value> {
    let line = |turn| {
        let mut line = bare("s", turn);
        edit(turn, &mut line);
        marked(line)
    };
    (0..5).map(line).collect()
}

/// A chat whose requests are edited from `s-3` on.
fn changed(edit: impl Fn(&mut Value)) -> Vec<Value> {
    chat(|turn, line| {
        if turn >= 3 {
            edit(&mut line["request"])
        }
    })
}

fn rewrite(text: &mut Value, edit: impl Fn(&str) -> String) {
    *text = edit(text.as_str().unwrap()).into();
}

fn system(request: &mut Value) -> &mut Value {
    &mut request["system"][0]["text"]
}

fn clock(turn: usize, line: &mut Value) {
    rewrite(system(&mut line["request"]), |text| {
        format!("Now: 10:{turn:02}:00\n{text}")
    });
}

/// Gives a call a bill that wrote at the short TTL, with nothing uncached.
fn bill(line: &mut Value, read: usize, written: usize) {
    line["response"]["usage"] = json!({
        "input_tokens": 0,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
    });
}

/// A chat of 3,200 tokens that grows by 600 a request. The `missed` ones read nothing.
fn billed_chat(missed: &[usize], edit: impl Fn(usize, &mut Value)) -> Vec<Value> {
    chat(|turn, line| {
        let size = 3_200 + 600 * turn;
        if turn == 0 || missed.contains(&turn) {
            bill(line, 0, size);
        } else {
            bill(line, size - 600, 600);
        }
        edit(turn, line);
    })
}

fn messages(request: &mut Value) -> &mut Vec<Value> {
    request["messages"].as_array_mut().unwrap()
}

/// The content blocks of a call's last message.
fn newest(line: &mut Value) -> &mut Vec<Value> {
    let last = messages(&mut line["request"]).last_mut().unwrap();
    last["content"].as_array_mut().unwrap()
}

fn group<'a>(result: &'a Value, cause: &str) -> &'a Value {
    support::item(&result["causes"], "cause", cause)
}

fn saving(result: &Value, cause: &str) -> f64 {
    support::number(&group(result, cause)["saving_usd"])
}

fn delayed(mut line: Value, seconds: u64) -> Value {
    line["timestamp"] = (line["timestamp"].as_u64().unwrap() + seconds).into();
    line
}

fn on_lines(words: &str, lines: impl IntoIterator<Item = Value>) -> Value {
    support::json(
        &format!("{words} --strict"),
        Scratch::new().lines("calls.jsonl", lines),
    )
}

fn explain(lines: impl IntoIterator<Item = Value>) -> Value {
    on_lines("explain", lines)
}

fn faults(result: &Value) -> Vec<&Value> {
    list(&result["misses"])
        .iter()
        .filter(|miss| miss["cause"] != "cold")
        .collect()
}

/// Each miss but the cold ones, as `id cause layer`.
fn named(result: &Value) -> Vec<String> {
    let words = |miss: &Value| {
        ["id", "cause", "layer"]
            .map(|key| miss[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    faults(result).into_iter().map(words).collect()
}

/// The only miss that is not cold, which must be `expected`.
#[track_caller]
fn only(lines: impl IntoIterator<Item = Value>, expected: &str) -> Value {
    let result = explain(lines);
    assert_eq!(named(&result), [expected]);
    faults(&result)[0].clone()
}

#[track_caller]
fn assert_says(value: &Value, words: &str) {
    assert!(
        value.as_str().unwrap().contains(words),
        "{value} lacks {words:?}"
    );
}
