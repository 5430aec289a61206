//! `context`, and the rewriting rules that it prices with.

mod backtest;
mod limits;
mod rules;
mod sources;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Scratch;

/// A Claude Code session on Opus 4.6, which costs $5 for a million tokens of input, $6.25 to write
/// them for 5m, $0.50 to read them and $25 for output, at any length of prompt.
struct Transcript {
    session: &'static str,
    lines: Vec<Value>,
    seconds: i64,
    /// The size of the last prompt.
    size: u64,
}

impl Transcript {
    fn new(session: &'static str) -> Transcript {
        let mut transcript = Transcript {
            session,
            lines: Vec::new(),
            seconds: 0,
            size: 0,
        };
        transcript.person();
        transcript
    }

    fn line(&mut self, mut line: Value) -> &mut Self {
        let uuid = |number: usize| format!("{}-{number}", self.session);
        let time = jiff::Timestamp::from_second(1_780_300_000 + self.seconds).unwrap();
        line["uuid"] = uuid(self.lines.len()).into();
        line["parentUuid"] = self.lines.len().checked_sub(1).map(uuid).into();
        line["sessionId"] = self.session.into();
        line["timestamp"] = time.to_string().into();
        self.lines.push(line);
        self.seconds += 5;
        self
    }

    fn pause(&mut self, minutes: i64) -> &mut Self {
        self.seconds += minutes * 60;
        self
    }

    fn person(&mut self) -> &mut Self {
        self.line(json!({"type": "user", "message": {"role": "user", "content": "Go on."}}))
    }

    fn compaction(&mut self) -> &mut Self {
        self.line(json!({"type": "system", "subtype": "compact_boundary"}))
    }

    /// A reply that calls some tools. Each has the tool's name as its id.
    fn reply(&mut self, [read, written, output]: [u64; 3], tools: &[&str]) -> &mut Self {
        self.size = read + written;
        let call = |tool| json!({"type": "tool_use", "id": tool, "name": tool, "input": {}});
        self.line(json!({"type": "assistant", "message": {
            "id": format!("msg_{}{}", self.session, self.lines.len()),
            "model": "claude-opus-4-6",
            "content": Vec::from_iter(tools.iter().map(call)),
            "usage": {"input_tokens": 0, "cache_read_input_tokens": read,
                      "cache_creation_input_tokens": written, "output_tokens": output},
        }}))
    }

    /// A tool's result, of so many bytes with its quotes.
    fn result(&mut self, tool: &str, bytes: usize) -> &mut Self {
        let text = "x".repeat(bytes - 2);
        let block = json!({"type": "tool_result", "tool_use_id": tool, "content": text});
        self.line(json!({"type": "user", "message": {"role": "user", "content": [block]}}))
    }

    /// A first reply to a prompt of `size`, which calls `Read`.
    fn open(&mut self, size: u64) -> &mut Self {
        self.reply([0, size, 100], &["Read"])
    }

    /// A tool loop in which each prompt is `growth` longer than the last, and reads all of that.
    fn work(&mut self, requests: usize, growth: u64) -> &mut Self {
        for _ in 0..requests {
            self.result("Read", 10);
            self.reply([self.size, growth, 100], &["Read"]);
        }
        self
    }

    fn save(&self, scratch: &Scratch) -> PathBuf {
        scratch.lines(&format!("logs/{}.jsonl", self.session), self.lines.clone());
        scratch.path().join("logs")
    }
}
