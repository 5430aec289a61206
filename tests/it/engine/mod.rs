//! One cache, one what-if and one baseline behind every command.

mod apis;
mod clients;
mod long_pings;
mod one_cache;
mod one_figure;
mod plug_ins;
mod stand_ins;
mod unpriced;

use serde_json::{Value, json};

/// Its input costs $3 a million tokens, a read $0.30, a 5m write $3.75 and a 1h write $6.
const SONNET: &str = "claude-sonnet-4-6";
const START: u64 = 1_797_850_000;

/// A line of a Claude Code transcript, `seconds` into a session, without output.
pub fn reply(session: &str, seconds: u64, read: u64, written: u64) -> Value {
    let usage = json!({
        "input_tokens": 0,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": 0,
    });
    let time = jiff::Timestamp::from_second((START + seconds) as i64)
        .unwrap()
        .to_string();
    let id = format!("msg_{session}{seconds}");
    let message = json!({"id": id, "model": SONNET, "usage": usage});
    json!({"type": "assistant", "sessionId": session, "timestamp": time, "message": message})
}

/// A line of a request log. A null `usage` is a call without a bill.
fn call(session: &str, seconds: u64, request: Value, usage: Value) -> Value {
    let response = json!({"id": format!("resp_{session}_{seconds}"), "usage": usage});
    json!({"timestamp": START + seconds, "session": session, "request": request, "response": response})
}

/// Text that is taken for `tokens` where there is no bill: four bytes to each.
fn text(letter: char, tokens: usize) -> String {
    letter.to_string().repeat(4 * tokens)
}

fn marked(text: String) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

/// Jobs under one marked system prompt of 150,000 tokens, ten minutes apart, so that each is a miss.
fn jobs(count: u64) -> impl Iterator<Item = Value> {
    (0..count).map(|job| {
        let messages = json!([{"role": "user", "content": format!("job {job}")}]);
        let request =
            json!({"model": SONNET, "system": [marked(text('r', 500))], "messages": messages});
        let usage =
            json!({"input_tokens": 5, "cache_creation_input_tokens": 150_000, "output_tokens": 0});
        call("jobs", 600 * job, request, usage)
    })
}

/// The messages of a conversation's request number `turn`, each question made by `question`.
fn conversation(turn: u64, question: impl Fn(u64) -> Value) -> Vec<Value> {
    let exchange = |turn| {
        let answer = json!({"role": "assistant", "content": format!("answer {turn}")});
        [json!({"role": "user", "content": question(turn)}), answer]
    };
    (0..=turn)
        .flat_map(exchange)
        .take(2 * turn as usize + 1)
        .collect()
}

/// OpenAI's usage for a prompt of `size`.
fn openai_usage(size: u64, read: u64, written: u64) -> Value {
    let details = json!({"cached_tokens": read, "cache_write_tokens": written});
    json!({"input_tokens": size, "input_tokens_details": details, "output_tokens": 0})
}
