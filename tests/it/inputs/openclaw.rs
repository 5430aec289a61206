use std::path::Path;

use serde_json::{Value, json};

use super::*;

/// A request of so many messages, whose tools are cut the sooner the more messages there are.
fn request(seconds: u64, messages: usize) -> Value {
    let message = |number| {
        let role = ["user", "assistant"][number % 2];
        json!({"role": role, "content": [{"type": "text", "text": format!("Message {number}")}]})
    };
    let mut history: Vec<Value> = (0..messages).map(message).collect();
    history[messages - 1]["content"][0]["cache_control"] = json!({"type": "ephemeral"});
    let text = "[Oversized diagnostic JSON redacted]";
    let system = json!([{"type": "text", "text": text, "cache_control": "[Circular]"}]);
    let tools = json!([{"name": "read", "description": "x".repeat(90 / messages)}, "[Truncated]"]);
    let payload = json!({"model": SONNET, "messages": history, "system": system, "tools": tools,
        "thinking": "[Truncated]"});
    json!({"runId": "r", "sessionId": "s", "modelId": SONNET, "ts": at(seconds), "stage": "request", "payload": payload})
}

/// A run of two requests. Its usage is that of the second.
pub fn payloads() -> Vec<Value> {
    let usage = json!({"input": 0, "cacheRead": 12_000, "cacheWrite": 10, "output": 24});
    let end =
        json!({"runId": "r", "sessionId": "s", "ts": at(9), "stage": "usage", "usage": usage});
    vec![request(0, 1), request(5, 3), end]
}

pub const TOTALS: (u64, [u64; 5]) = (1, [0, 12_000, 10, 0, 24]);

#[test]
fn a_payload_log_bills_the_last_call_of_a_run_and_its_placeholders_break_no_prefix() {
    let scratch = Scratch::new();
    let log = scratch.lines("payload.jsonl", payloads());
    let result = cost_either_way(&log);
    assert_eq!(counts(&result["totals"]), TOTALS);
    assert!(warning(&result, "lower_bound").ends_with("1 logged request"));
    assert_eq!(reads(&json("replay", log)), [0, 12_000]);
}

#[test]
fn a_payload_whose_messages_were_cut_keeps_its_bill() {
    let mut lines = payloads();
    lines[1]["payload"]["messages"][2] = json!("[Truncated]");
    let scratch = Scratch::new();
    let log = scratch.lines("payload.jsonl", lines);
    assert_eq!(counts(&cost_either_way(&log)["totals"]), TOTALS);
    assert_eq!(counts(&json("replay", log)["billed"]), TOTALS);
}

/// The client of the first thread of an exported trace.
fn client(log: &Path) -> Value {
    let scratch = Scratch::new();
    let trace = scratch.path().join("trace.jsonl");
    command()
        .args(["export", "--trace", "-o"])
        .args([&trace, log])
        .assert()
        .success();
    let text = std::fs::read_to_string(trace).unwrap();
    let thread: Value = serde_json::from_str(text.lines().nth(1).unwrap()).unwrap();
    thread["thread"]["client"].clone()
}

#[test]
fn openclaws_sessions_are_told_from_pis_by_their_folder_or_their_entries() {
    let scratch = Scratch::new();
    let mut marked = pi::session();
    marked[1]["message"]["__openclaw"] = json!({"senderIsOwner": true});
    assert_eq!(client(&scratch.lines("s.jsonl", marked)), "openclaw");
    assert_eq!(
        client(&scratch.lines("agents/main/sessions/s.jsonl", pi::session())),
        "openclaw"
    );
    assert_eq!(
        client(&scratch.lines("agent/sessions/--openclaw--/s.jsonl", pi::session())),
        "pi"
    );
}

#[test]
#[ignore = "needs the real data"]
fn a_real_payload_log_replays_near_the_true_input() {
    let replay = json(
        "replay",
        real("clients/openclaw/sonnet-4-6/anthropic-payload.jsonl"),
    );
    let truth = read_json(&real("clients/openclaw/sonnet-4-6/truth.json"));
    assert_eq!(replay["totals"]["requests"], truth["calls"]);
    for kind in ["read", "write_short"] {
        assert_near(
            number(&replay["totals"]["tokens"][kind]),
            number(&truth["tokens"][kind]),
            0.1,
        );
    }
}
