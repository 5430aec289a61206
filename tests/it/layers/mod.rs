//! Finding prompts and their layers, and selecting layers by name.

mod advice;
mod finding;
mod first_release;
mod markers;
mod names;
mod property;
mod without_text;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

/// So many lines of ten tokens, at four bytes to each. No two are equal.
fn prose(topic: &str, lines: usize) -> String {
    let word = |line: usize| [line / 26, line % 26].map(|digit| (b'a' + digit as u8) as char);
    let line = |line| {
        format!(
            "{:.<39}",
            format!("{topic} {}", String::from_iter(word(line)))
        )
    };
    Vec::from_iter((0..lines).map(line)).join("\n")
}

/// Where a call stands in [`calls`].
#[derive(Clone, Copy)]
struct At {
    session: usize,
    user: usize,
    turn: usize,
    /// The calls of the session before this one.
    step: usize,
}

impl At {
    fn clock(self) -> String {
        format!("Current time: 1{}:0{}", self.session, self.step)
    }

    /// Text that is new with each turn.
    fn documents(self) -> String {
        let [session, turn] = [self.session, self.turn].map(|it| (b'a' + it as u8) as char);
        prose(&format!("found {session}{turn}"), 12)
    }

    fn profile(self) -> String {
        prose(["ann", "bob"][self.user], 8)
    }
}

/// Four sessions of two users, each with three turns of two calls. The last message is marked.
fn calls(system: impl Fn(At) -> String) -> Vec<Value> {
    let call = |session: usize, step: usize| {
        let at = At {
            session,
            user: session % 2,
            turn: step / 2,
            step,
        };
        let message = |number: usize| match number % 4 {
            0 => json!({"role": "user", "content": format!("Question {session} {number}")}),
            2 => {
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Done"}]})
            }
            _ => json!({"role": "assistant", "content": format!("Reply {number}")}),
        };
        json!({
            "timestamp": 1_780_272_000 + 100 * session + 10 * step,
            "session": format!("s{session}"),
            "user": format!("u{}", at.user),
            "request": {
                "model": "claude-sonnet-4-6",
                "cache_control": {"type": "ephemeral"},
                "system": system(at),
                "messages": (0..=2 * step).map(message).collect::<Value>(),
            },
        })
    };
    let sessions = (0..4).flat_map(|session| (0..6).map(move |step| (session, step)));
    sessions
        .map(|(session, step)| call(session, step))
        .collect()
}

fn log(scratch: &Scratch, system: impl Fn(At) -> String) -> PathBuf {
    scratch.lines("calls.jsonl", calls(system))
}

fn row(layer: &Value) -> String {
    let [name, changes] = ["name", "changes"].map(|key| layer[key].as_str().unwrap());
    format!("{name} {changes}")
}

/// Each layer's name and rate of change.
fn rows(result: &Value) -> Vec<String> {
    list(&result["layers"]).iter().map(row).collect()
}

fn found(system: impl Fn(At) -> String) -> Vec<String> {
    rows(&json("layers", log(&Scratch::new(), system)))
}

/// Runs `words` and then the name of a settings file with these `rules`.
fn with_file(words: &str, rules: &str, log: &Path) -> Value {
    let scratch = Scratch::new();
    let file = scratch.file("rules.toml", format!("version = 1\n{rules}"));
    json(&format!("{words} {}", file.display()), log)
}

fn messages<'a>(result: &'a Value, code: &str) -> Vec<&'a str> {
    let warnings = list(&result["warnings"]).iter();
    let wanted = warnings.filter(|warning| warning["code"] == code);
    wanted.map(|it| it["message"].as_str().unwrap()).collect()
}
