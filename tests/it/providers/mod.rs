//! Providers and prices: listing them, bringing one's own, and moving traffic between them.

mod files;
mod listing;
mod moves;
mod prices;

use serde_json::{Value, json};

use crate::support::{list, number};

/// A call at `minute` whose one marked message was billed as a write of 10,000 tokens.
fn call(minute: u32, model: &str, ttl: &str) -> Value {
    let marker = json!({"type": "ephemeral", "ttl": ttl});
    let tier = format!("ephemeral_{ttl}_input_tokens");
    json!({
        "timestamp": format!("2026-12-01T12:{minute:02}:00Z"),
        "session": "s",
        "request": {
            "model": model,
            "max_tokens": 1,
            "messages": [{
                "role": "user",
                "content": [{"type": "text", "text": "word ".repeat(8_000), "cache_control": marker}],
            }],
        },
        "response": {
            "id": format!("msg_{minute}"),
            "type": "message",
            "usage": {
                "input_tokens": 0,
                "cache_read_input_tokens": 0,
                "cache_creation_input_tokens": 10_000,
                "cache_creation": {tier: 10_000},
                "output_tokens": 0,
            },
        },
    })
}

/// One kind of simulated tokens, request by request.
fn simulated(replay: &Value, kind: &str) -> Vec<u64> {
    list(&replay["requests"])
        .iter()
        .map(|line| number(&line["simulated"][kind]) as u64)
        .collect()
}

fn warns(result: &Value, code: &str) -> bool {
    list(&result["warnings"])
        .iter()
        .any(|warning| warning["code"] == code)
}
