//! `cost`: totals, groups and filters, and what happens to bad input.

use serde_json::{Value, json};

use crate::support::*;

/// A Claude Code reply of Sonnet 4.6, whose input costs $3 and whose output $15 a million.
pub fn reply(id: &str, time: &str, input: u64) -> Value {
    let usage = json!({"input_tokens": input, "output_tokens": 1_000});
    let message = json!({"id": format!("msg_{id}"), "model": "claude-sonnet-4-6", "usage": usage});
    json!({"type": "assistant", "sessionId": "s", "cwd": format!("/projects/{id}"), "timestamp": time, "message": message})
}

fn two_days() -> [Value; 2] {
    [
        reply("api", "2026-06-01T23:30:00Z", 100_000),
        reply("web", "2026-06-02T10:00:00Z", 50_000),
    ]
}

#[test]
fn groups_and_filters_pick_the_right_requests() {
    let scratch = Scratch::new();
    let log = scratch.lines("log.jsonl", two_days());
    let usd = |words: &str| number(&json(words, &log)["totals"]["usd"]);
    // $0.30 and $0.15 of input, and $0.015 of output each.
    assert_eq!(usd("cost"), 0.48);
    assert_eq!(usd("cost --since 2026-06-02"), 0.165);
    assert_eq!(usd("cost --until 2026-06-01"), 0.315);
    assert_eq!(usd("cost --since 2026-06-02 --timezone Europe/Paris"), 0.48);
    let days = json("cost --by day,agent", &log);
    assert_eq!(
        item(&days["groups"], "key", "2026-06-02, main")["usd"],
        0.165
    );
    assert!(refusal("cost --project nothing", &log).contains("--project"));
}

#[test]
fn a_bad_line_is_named_and_only_strict_stops_at_it() {
    let scratch = Scratch::new();
    let [first, second] = two_days();
    let log = scratch.file(
        "log.jsonl",
        format!("{first}\nnot json\n{second}\n{{\"type\":\"assist"),
    );
    let result = json("cost", &log);
    assert_eq!(result["totals"]["requests"], 2);
    let message = warning(&result, "bad_lines");
    assert!(
        message.contains("1 bad line:") && message.contains("log.jsonl:2: not valid JSON"),
        "{message}"
    );
    assert!(refusal("cost --strict", &log).contains("log.jsonl:2:"));
}

#[test]
fn nothing_to_read_exits_2_and_says_what_to_try() {
    let scratch = Scratch::new();
    assert!(refusal("cost", scratch.path().join("missing")).contains("--demo"));
    assert!(refusal("cost", scratch.file("notes.txt", "hello")).contains("no known format"));
    assert!(refusal("cost", scratch.file("empty.jsonl", "")).contains("no request found"));
    assert!(refusal("cost", "--json").contains(".claude"));
}

#[test]
fn without_a_path_it_looks_where_the_agents_keep_logs() {
    let scratch = Scratch::new();
    scratch.lines("projects/api/log.jsonl", two_days());
    let output = command()
        .env("CLAUDE_CONFIG_DIR", scratch.path())
        .arg("cost")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).starts_with("$0.48 for 2 requests"));
    assert!(String::from_utf8_lossy(&output.stderr).contains(scratch.path().to_str().unwrap()));
}

#[test]
#[ignore = "needs the real data"]
fn real_logs_give_their_known_totals_on_every_path() {
    let expected = read_json(&shared("data/expected.json"));
    for logs in ["logs/claude-code", "logs/codex"] {
        let quick = json("cost", real(logs));
        let full = json("replay", real(logs));
        assert_eq!(quick["totals"], full["billed"]);
        for key in ["requests", "tokens"] {
            assert_eq!(quick["totals"][key], expected[logs][key]);
        }
        if let Some(usd) = expected[logs]["usd"].as_f64() {
            assert!((number(&quick["totals"]["usd"]) - usd).abs() < 0.005);
        }
    }
}

#[test]
#[ignore = "needs the real data"]
fn every_reported_fault_is_read_right() {
    for (name, case) in read_json(&shared("cases/expected.json"))
        .as_object()
        .unwrap()
    {
        let path = shared(&format!("cases/{name}"));
        let args = case["args"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|arg| format!(" {}", arg.as_str().unwrap()));
        let result = json(&format!("cost{}", args.collect::<String>()), path);
        for (key, value) in case.as_object().unwrap() {
            match &**key {
                "why" | "args" => {}
                "requests" => assert_eq!(result["totals"][key], *value, "{name}"),
                "usd" => assert_near(number(&result["totals"][key]), number(value), 1e-9),
                "group" => assert_eq!(result["groups"][0]["key"], *value, "{name}"),
                "warning_names" => {
                    assert!(warning(&result, "unknown_model").contains(value.as_str().unwrap()))
                }
                _ => assert_eq!(result["totals"]["tokens"][key], *value, "{name}: {key}"),
            }
        }
    }
}
