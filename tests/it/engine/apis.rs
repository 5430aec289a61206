//! What a request can ask for, and how it says so, depends on its API.

use serde_json::{Value, json};

use super::*;
use crate::support::{self, Scratch, assert_near, item, list, number, warning};

/// Six questions to OpenAI, four hours apart, in a prompt of 50,000 tokens and 10 more each turn.
/// The conversation is under `key`: `messages` for Chat Completions, or `input` for Responses.
fn slow_chat(key: &'static str) -> impl Iterator<Item = Value> {
    (0..6).map(move |turn| {
        let messages = conversation(turn, |turn| format!("{key} {turn}").into());
        let request = json!({"model": "gpt-6.1-sol", key: messages});
        let size = 50_000 + 10 * turn;
        call(key, 4 * 3_600 * turn, request, openai_usage(size, 0, size))
    })
}

/// The six prompts together.
const SENT: u64 = 6 * 50_000 + 10 * (1 + 2 + 3 + 4 + 5);
/// Under 12h each token is written once, and the last prompt has them all.
const WRITTEN_ONCE: u64 = 50_050;

#[test]
fn chat_completions_is_not_advised_the_ttl_that_needs_responses() {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", slow_chat("input"));
    assert_eq!(support::json("ttl", log)["recommended"], "12h");
    let log = scratch.lines("calls.jsonl", slow_chat("messages"));
    let ttl = support::json("ttl", &log);
    assert!(!ttl["options"].to_string().contains("12h"));
    for command in ["explain", "optimize", "report"] {
        let said = support::run(command, &log).stdout;
        assert!(!said.contains("12h"), "{said}");
    }
}

#[test]
fn only_the_requests_that_can_ask_for_12h_are_priced_at_it() {
    let scratch = Scratch::new();
    let calls = slow_chat("messages").chain(slow_chat("input"));
    let log = scratch.lines("calls.jsonl", calls);
    let replay = support::json("replay --ttl 12h", &log);
    let tokens = &replay["totals"]["tokens"];
    assert_eq!(
        [
            &tokens["write_short"],
            &tokens["write_long"],
            &tokens["read"]
        ],
        [SENT, WRITTEN_ONCE, SENT - WRITTEN_ONCE]
    );
    assert!(warning(&replay, "ttl_clamped").contains("Chat Completions"));

    // Input costs $2 a million tokens, so a 30m write $2.50, a 12h write $5 and a read $0.10.
    let at_30m = SENT as f64 * 2.5 / 1e6;
    let at_12h = (WRITTEN_ONCE as f64 * 5.0 + (SENT - WRITTEN_ONCE) as f64 * 0.1) / 1e6;
    let compared = support::json("compare --strategy recorded --ttl 12h", &log);
    let is_12h = |row: &&Value| row["tokens"]["write_long"] == WRITTEN_ONCE;
    let row = list(&compared["rows"]).iter().find(is_12h).unwrap();
    assert_near(number(&row["usd"]), at_30m + at_12h, 1e-9);

    let ttl = support::json("ttl", &log);
    assert_eq!(list(&ttl["clients"]).len(), 2);
    let responses = item(&ttl["clients"], "recommended", "12h");
    assert_eq!(responses["requests"], 6);
    assert_near(number(&responses["saving"]["usd"]), at_30m - at_12h, 1e-9);
}

#[test]
fn the_floor_of_chat_completions_has_no_12h_write() {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", slow_chat("messages"));
    let floor = support::json("replay --strategy hindsight", log);
    assert_eq!(floor["totals"]["tokens"]["write_long"], 0);
}

#[test]
fn a_plan_for_chat_completions_never_asks_for_12h() {
    let messages =
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]);
    let body = json!({"model": "gpt-6.1-sol", "messages": messages});
    let scratch = Scratch::new();
    let body = scratch.file("body.json", body.to_string());
    let words = "plan --provider openai --strategy";
    let refusal = support::refusal(&format!("{words} system-only --ttl 12h"), &body);
    assert!(refusal.contains("Chat Completions"), "{refusal}");

    // This preset asks for the long TTL on main threads.
    let planned = support::run(&format!("{words} claude-code"), &body).stdout;
    assert!(planned.contains("prompt_cache_breakpoint") && !planned.contains("ttl"));
}

#[test]
fn a_converse_body_is_advised_its_cache_point() {
    let body = |job: u64| {
        let system = json!([{"text": text('r', 500)}, {"cachePoint": {"type": "default"}}]);
        let messages = json!([{"role": "user", "content": [{"text": format!("job {job}")}]}]);
        json!({"modelId": "global.anthropic.claude-sonnet-4-6", "system": system, "messages": messages})
    };
    let usage = json!({"inputTokens": 5, "cacheWriteInputTokens": 150_000, "outputTokens": 0});
    let calls = (0..8).map(|job| call("jobs", 600 * job, body(job), usage.clone()));
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", calls);
    let exported = scratch.path().join("trace.jsonl");
    support::json(&format!("export --trace -o {}", exported.display()), &log);
    for log in [&log, &exported] {
        let ttl = support::json("ttl", log);
        assert!(ttl["setting"].to_string().contains("cachePoint.ttl"));
        // Eight 5m writes become one 1h write and seven reads.
        let saving = 150_000.0 * (8.0 * 3.75 - 6.0 - 7.0 * 0.3) / 1e6;
        assert_near(number(&ttl["saving"]["usd"]), saving, 1e-9);
    }
    let moved = support::json("ttl --provider anthropic", &log);
    assert!(moved["setting"].to_string().contains("cache_control.ttl"));
}
