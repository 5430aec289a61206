//! Files as people save them, as accidents leave them, and past the limits.

mod accidents;
mod limits;
mod messages;
mod mutations;
mod outputs;
mod saved;

use serde_json::{Value, json};

use crate::cost::reply;

/// Three requests, of 100, 200 and 300 input tokens.
fn transcript() -> String {
    let line = |n: u64| {
        format!(
            "{}\n",
            reply(&n.to_string(), "2026-06-01T10:00:00Z", n * 100)
        )
    };
    (1..=3).map(line).collect()
}

/// A Codex rollout of two requests.
fn rollout() -> String {
    let at = "2026-06-01T10:00:00.000Z";
    let usage = |total: u64| {
        let last =
            json!({"input_tokens": 2_000, "cached_input_tokens": 1_024, "output_tokens": 10});
        let info = json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": last});
        json!({"timestamp": at, "type": "event_msg", "payload": {"type": "token_count", "info": info}})
    };
    let item = json!({"type": "message", "role": "user", "content": [{"text": "synthetic"}]});
    let lines: [Value; 5] = [
        json!({"timestamp": at, "type": "session_meta", "payload": {"id": "thread"}}),
        json!({"timestamp": at, "type": "turn_context", "payload": {"model": "gpt-5"}}),
        json!({"timestamp": at, "type": "response_item", "payload": item}),
        usage(2_000),
        usage(4_000),
    ];
    lines.map(|line| format!("{line}\n")).concat()
}
