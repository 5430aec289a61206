use serde_json::{Value, json};

use super::*;

fn line(kind: &str, seconds: u64, more: Value) -> Value {
    let mut line = json!({"uuid": format!("{kind}{seconds}"), "parentUuid": null, "sessionId": "q1",
        "timestamp": at(seconds), "type": kind, "cwd": "/shop", "version": "0.24.4"});
    let more = more.as_object().unwrap().clone();
    line.as_object_mut().unwrap().extend(more);
    line
}

fn question(seconds: u64) -> Value {
    let message = json!({"role": "user", "parts": [{"text": "Hi"}]});
    line("user", seconds, json!({"message": message}))
}

/// A call that ends at `seconds` and takes 2. Its 40 thoughts are inside its 100 of output.
fn response(prompt_id: &str, seconds: u64, [input, read]: [u64; 2]) -> Value {
    let event = json!({"event.name": "qwen-code.api_response", "response_id": format!("qwen-{seconds}"),
        "model": "qwen3-coder-plus", "auth_type": "openai", "prompt_id": prompt_id, "duration_ms": 2_000,
        "input_token_count": input, "cached_content_token_count": read, "output_token_count": 100,
        "thoughts_token_count": 40, "total_token_count": input + 100});
    let more = json!({"subtype": "ui_telemetry", "systemPayload": {"uiEvent": event}});
    line("system", seconds, more)
}

fn reply(seconds: u64, [input, read]: [u64; 2]) -> Value {
    let usage = json!({"promptTokenCount": input, "cachedContentTokenCount": read,
        "candidatesTokenCount": 100, "totalTokenCount": input + 100});
    let more = json!({"model": "qwen3-coder-plus", "usageMetadata": usage,
        "message": {"role": "model", "parts": [{"text": "Done"}]}});
    line("assistant", seconds, more)
}

/// Two calls with a subagent's between them, a compaction, and one more.
pub fn chat() -> Vec<Value> {
    vec![
        question(0),
        response("q1########0", 2, [5_000, 0]),
        reply(2, [5_000, 0]),
        response("q1#explore-1#0", 10, [2_000, 0]),
        response("q1########0", 20, [5_400, 5_000]),
        reply(20, [5_400, 5_000]),
        response("compress-1", 30, [5_600, 5_400]),
        line("system", 30, json!({"subtype": "chat_compression"})),
        question(40),
        response("q1########1", 42, [3_000, 0]),
        reply(42, [3_000, 0]),
    ]
}

pub const TOTALS: (u64, [u64; 5]) = (5, [5_000 + 2_000 + 400 + 200 + 3_000, 10_400, 0, 0, 500]);

/// The chat's result after these replacements in its text.
fn cost_with(changes: &[(&str, &str)]) -> Value {
    let text: String = chat().iter().map(|line| format!("{line}\n")).collect();
    let change = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
    cost_either_way(Scratch::new().file("q1.jsonl", changes.iter().fold(text, change)))
}

#[test]
fn a_call_counts_once_beside_its_reply_its_subagents_file_and_a_fork() {
    let scratch = Scratch::new();
    scratch.lines("chats/q1.jsonl", chat());
    let mut own = reply(10, [2_000, 0]);
    own["isSidechain"] = true.into();
    scratch.lines("subagents/q1/agent-explore-1.jsonl", [own]);
    let copies = chat().into_iter().map(|mut line| {
        line["sessionId"] = "a-fork".into();
        line["forkedFrom"] = json!({"sessionId": "q1"});
        line
    });
    scratch.lines("chats/a-fork.jsonl", copies);

    let result = json("cost --by session", scratch.path());
    assert_eq!(counts(item(&result["groups"], "key", "q1")), TOTALS);
    assert_eq!(counts(&result["totals"]), TOTALS);
    assert_eq!(codes(&result), ["not_recorded", "lower_bound"]);
    assert_eq!(
        roles(scratch.path()),
        ["turn", "subagent", "step", "apart", "turn compacted"]
    );
    let first = &json("replay", scratch.path())["requests"][0];
    assert_eq!(first["start"], "2026-06-01T10:00:00.000Z");
}

#[test]
fn replies_are_the_bill_only_in_a_chat_without_events() {
    let lines = chat().into_iter().filter(|line| line["type"] != "system");
    let totals = billed(Scratch::new().lines("q1.jsonl", lines));
    assert_eq!(totals, (3, [5_000 + 400 + 3_000, 5_000, 0, 0, 300]));
}

#[test]
fn thoughts_are_added_only_where_the_total_has_them_beside_the_output() {
    let result = cost_with(&[(r#""total_token_count":2100"#, r#""total_token_count":2140"#)]);
    assert_eq!(result["totals"]["tokens"]["output"], 540);
}

#[test]
fn what_claude_did_not_read_is_written_unless_the_version_leaves_writes_out() {
    let claude = [("qwen3-coder-plus", SONNET), ("openai", "anthropic")];
    let result = cost_with(&claude);
    assert_eq!(counts(&result["totals"]), (5, [0, 10_400, 10_600, 0, 500]));
    assert!(warning(&result, "not_recorded").contains("priced as a short write"));

    let old = cost_with(&[claude[0], claude[1], ("0.24.4", "0.15.10")]);
    assert_eq!(counts(&old["totals"]), TOTALS);
    assert!(warning(&old, "not_recorded").contains("far too low"));
}
