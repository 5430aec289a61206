//! The logs that gateways and clouds keep of their calls. All fixtures are synthetic.

mod bedrock;
mod rows;
mod spend_logs;

use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{self, Scratch, list};

const CLAUDE: &str = "claude-sonnet-4-6";

/// One call of a conversation: a system prompt of 2,000 tokens that is cached for 1h, and a history
/// that is cached for 5m and grows by 100 tokens a call.
#[derive(Clone, Copy)]
struct Call {
    number: usize,
    minute: u32,
    read: u64,
    short: u64,
    long: u64,
}

/// The third comes after the history has expired.
const CALLS: [Call; 3] = [
    Call::new(0, 0, [0, 100, 2_000]),
    Call::new(1, 1, [2_100, 100, 0]),
    Call::new(2, 11, [2_000, 300, 0]),
];
/// Uncached, read, short writes, long writes and output. Each call has 3 uncached and 20 of output.
const TOTALS: [u64; 5] = [9, 4_100, 500, 2_000, 60];

impl Call {
    const fn new(number: usize, minute: u32, [read, short, long]: [u64; 3]) -> Call {
        Call {
            number,
            minute,
            read,
            short,
            long,
        }
    }

    fn id(self) -> String {
        format!("msg_01AAAAAAAAAAAAAAAAAAAAA{}", self.number)
    }

    fn time(self) -> String {
        format!("2026-06-13T10:{:02}:00Z", self.minute)
    }

    fn written(self) -> u64 {
        self.short + self.long
    }

    /// Four bytes make a token.
    fn body(self) -> Value {
        let text = |letter: &str, tokens: usize| json!({"type": "text", "text": letter.repeat(4 * tokens)});
        let says = |role, part| json!({"role": role, "content": [part]});
        let mut messages = vec![says("user", text("q", 100))];
        for _ in 0..self.number {
            messages.extend([
                says("assistant", text("a", 20)),
                says("user", text("r", 80)),
            ]);
        }
        messages.last_mut().unwrap()["content"][0]["cache_control"] = json!({"type": "ephemeral"});
        let mut system = text("s", 2_000);
        system["cache_control"] = json!({"type": "ephemeral", "ttl": "1h"});
        json!({"system": [system], "messages": messages})
    }

    fn split(self) -> Value {
        json!({"ephemeral_5m_input_tokens": self.short, "ephemeral_1h_input_tokens": self.long})
    }

    fn response(self) -> Value {
        let usage = json!({
            "input_tokens": 3, "output_tokens": 20, "cache_read_input_tokens": self.read,
            "cache_creation_input_tokens": self.written(), "cache_creation": self.split(),
        });
        json!({"id": self.id(), "model": CLAUDE, "usage": usage})
    }
}

/// `object` with each value put at its path, such as `metadata/status`.
fn with<const N: usize>(mut object: Value, changes: [(&str, Value); N]) -> Value {
    for (path, value) in changes {
        *path.split('/').fold(&mut object, |at, key| &mut at[key]) = value;
    }
    object
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(text.as_ref()).unwrap();
    packed.finish().unwrap()
}

fn on_rows(words: &str, rows: impl IntoIterator<Item = Value>) -> Value {
    let scratch = Scratch::new();
    support::json(
        &format!("{words} --strict"),
        scratch.lines("rows.jsonl", rows),
    )
}

fn tokens(cost: &Value) -> [u64; 5] {
    ["uncached", "read", "write_short", "write_long", "output"]
        .map(|key| cost["totals"]["tokens"][key].as_u64().unwrap())
}

/// Asserts that the warnings of what was not recorded are one for each of `phrases`.
#[track_caller]
fn assert_lost(result: &Value, phrases: &[&str]) {
    let warnings = list(&result["warnings"]).iter();
    let lost: Vec<_> = warnings.filter(|it| it["code"] == "not_recorded").collect();
    assert_eq!(lost.len(), phrases.len(), "{lost:?}");
    for phrase in phrases {
        let says = |it: &&Value| it["message"].as_str().unwrap().contains(phrase);
        assert!(lost.iter().any(says), "{phrase}: {lost:?}");
    }
}

fn causes(explained: &Value) -> Vec<&str> {
    let misses = list(&explained["misses"]).iter();
    misses.map(|miss| miss["cause"].as_str().unwrap()).collect()
}

/// Asserts that `explain` and `ttl` say of `logs` what they say of the conversation's request log.
#[track_caller]
fn assert_agrees_with_request_log(logs: &Path) {
    let line = |call: Call| json!({"timestamp": call.time(), "model": CLAUDE, "request": call.body(), "response": call.response()});
    let [own, expected] = [
        support::json("explain --strict", logs),
        on_rows("explain", CALLS.map(line)),
    ];
    assert_eq!(causes(&own), ["cold", "expired"]);
    for key in ["without_prompts", "lost_tokens", "lost_usd"] {
        assert_eq!(own[key], expected[key], "{key}");
    }
    let [own, expected] = [support::json("ttl", logs), on_rows("ttl", CALLS.map(line))];
    for key in ["options", "recommended", "gaps"] {
        assert!(!own[key].is_null());
        assert_eq!(own[key], expected[key], "{key}");
    }
}
