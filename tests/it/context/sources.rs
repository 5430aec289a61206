//! Sharing the prompt side of the bill.

use std::path::Path;

use serde_json::{Value, json};

use super::Transcript;
use crate::support::{Scratch, assert_near, item, json, list, number, real, run, sample};

/// Asserts the tokens of a source, and its cost in millionths of a dollar.
#[track_caller]
fn assert_source(result: &Value, key: &str, tokens: u64, micros: f64) {
    let source = item(&result["sources"], "key", key);
    assert_eq!(source["tokens"], tokens);
    assert_near(number(&source["usd"]), micros / 1e6, 1e-9);
}

fn tokens_of(result: &Value, key: &str) -> f64 {
    number(&item(&result["sources"], "key", key)["tokens"])
}

/// The sources and the output make up what `cost` says was billed, in dollars and in tokens.
#[track_caller]
fn assert_adds_up(logs: &Path) -> Value {
    let result = json("context", logs);
    let bill = &json("cost", logs)["totals"];
    let sum = |key| {
        list(&result["sources"])
            .iter()
            .map(move |it| number(&it[key]))
    };
    let usd = sum("usd").sum::<f64>() + number(&result["output_usd"]);
    assert_near(usd, number(&bill["usd"]), 1e-9);
    let prompt = ["uncached", "read", "write_short", "write_long"].map(|key| &bill["tokens"][key]);
    assert_eq!(
        sum("tokens").sum::<f64>(),
        prompt.map(number).iter().sum::<f64>()
    );
    result
}

fn worked_case(scratch: &Scratch) -> std::path::PathBuf {
    Transcript::new("a")
        .reply([0, 10_000, 200], &["Read", "mcp__github__search"])
        .result("mcp__github__search", 100)
        .result("Read", 300)
        // The reply of 200, and 4,000 of results: 3,000 from Read and 1,000 from the server.
        .reply([10_000, 4_200, 100], &[])
        .person()
        // The reply of 100, and a message of 500.
        .reply([14_200, 600, 50], &[])
        .pause(120)
        .person()
        // The cache has expired. The reply of 50, and a message of 150.
        .reply([0, 15_000, 10], &[])
        .save(scratch)
}

#[test]
fn each_source_pays_for_its_writes_and_for_every_later_read() {
    let scratch = Scratch::new();
    let result = assert_adds_up(&worked_case(&scratch));
    // Written, read, read and written again: 6.25 + 0.5 + 0.5 + 6.25 = 13.5 a token.
    assert_source(&result, "system", 40_000, 10_000.0 * 13.5);
    // Written, read and written again: 13 a token.
    assert_source(&result, "tool:Read", 9_000, 3_000.0 * 13.0);
    assert_source(&result, "mcp:github", 3_000, 1_000.0 * 13.0);
    // The later parts were written twice, and once.
    assert_source(
        &result,
        "replies",
        850,
        200.0 * 13.0 + 100.0 * 12.5 + 50.0 * 6.25,
    );
    assert_source(&result, "messages", 1_150, 500.0 * 12.5 + 150.0 * 6.25);
    assert_eq!(list(&result["sources"]).len(), 5);
    assert_near(number(&result["output_usd"]), 360.0 * 25e-6, 1e-9);

    let dearest = &result["dearest_results"][0];
    assert_eq!(dearest["tool"], "Read");
    assert_eq!(
        (&dearest["size"], &dearest["requests"]),
        (&json!(3_000), &json!(3))
    );
    assert_near(number(&dearest["usd"]), 0.039, 1e-9);
    assert_eq!(result["dearest_results"][1]["tool"], "mcp__github__search");
}

#[test]
fn an_exported_trace_has_the_same_sources() {
    let scratch = Scratch::new();
    let logs = worked_case(&scratch);
    let trace = scratch.path().join("trace.jsonl");
    assert_eq!(
        run(&format!("export --trace -o {}", trace.display()), &logs).code,
        0
    );
    assert_eq!(
        json("context", &trace)["sources"],
        json("context", &logs)["sources"]
    );
}

#[test]
fn a_break_changes_the_price_of_a_part_and_not_its_source() {
    let scratch = Scratch::new();
    let logs = Transcript::new("a")
        .open(10_000)
        .work(1, 5_100)
        .person()
        // The cache is alive, but only 4,000 tokens of the system prompt are read.
        .reply([4_000, 11_300, 100], &[])
        .save(&scratch);
    let result = assert_adds_up(&logs);
    let system = 10_000.0 * (6.25 + 0.5) + 4_000.0 * 0.5 + 6_000.0 * 6.25;
    assert_source(&result, "system", 30_000, system);
    assert_source(&result, "tool:Read", 10_000, 5_000.0 * 12.5);
    assert_source(&result, "messages", 100, 100.0 * 6.25);
}

#[test]
fn a_compaction_ends_the_charges_for_what_it_removed() {
    let scratch = Scratch::new();
    let logs = Transcript::new("a")
        .open(10_000)
        .work(1, 50_100)
        .compaction()
        .reply([10_000, 3_000, 100], &[])
        .save(&scratch);
    let result = assert_adds_up(&logs);
    assert_source(&result, "tool:Read", 50_000, 50_000.0 * 6.25);
    assert_source(&result, "summaries", 3_000, 3_000.0 * 6.25);
}

#[test]
fn the_history_of_a_resumed_session_does_not_pass_for_a_system_prompt() {
    let scratch = Scratch::new();
    Transcript::new("a").open(10_000).save(&scratch);
    Transcript::new("b").open(10_000).save(&scratch);
    let result = assert_adds_up(&Transcript::new("c").open(150_000).save(&scratch));
    assert_eq!(tokens_of(&result, "system"), 30_000.0);
    assert_eq!(tokens_of(&result, "unknown"), 140_000.0);
}

#[test]
fn a_request_log_names_results_by_their_calls() {
    let call =
        |id: &str, name: &str| json!({"type": "tool_use", "id": id, "name": name, "input": {}});
    let result = |id: &str, words: usize| json!({"type": "tool_result", "tool_use_id": id, "content": "word ".repeat(words)});
    let line = json!({
        "timestamp": "2026-06-01T10:00:00Z",
        "request": {"model": "claude-opus-4-6", "system": "Be brief.", "messages": [
            {"role": "user", "content": "Look."},
            {"role": "assistant", "content": [call("1", "grep"), call("2", "mcp__docs__find")]},
            {"role": "user", "content": [result("1", 3_000), result("2", 1_000)]},
        ]},
        "response": {"id": "msg_1", "usage": {"input_tokens": 5_000, "output_tokens": 10,
            "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}},
    });
    let scratch = Scratch::new();
    let result = assert_adds_up(&scratch.lines("calls.jsonl", [line]));
    // The results are three to one, and nearly all of the prompt.
    assert_near(tokens_of(&result, "tool:grep"), 3_750.0, 0.03);
    assert_near(tokens_of(&result, "mcp:docs"), 1_250.0, 0.03);
}

#[test]
fn codex_names_a_result_by_its_call() {
    let line = |kind: &str, payload: Value| json!({"timestamp": "2026-06-01T10:00:00.000Z", "type": kind, "payload": payload});
    let count = |input: u64, total: u64| {
        let last = json!({"input_tokens": input, "output_tokens": 100});
        let info = json!({"last_token_usage": last, "total_token_usage": {"input_tokens": total}});
        line("event_msg", json!({"type": "token_count", "info": info}))
    };
    let item = |payload| line("response_item", payload);
    let lines = [
        line("session_meta", json!({"id": "t"})),
        line("turn_context", json!({"model": "gpt-5.4"})),
        item(
            json!({"type": "function_call", "call_id": "1", "namespace": "mcp__docs__", "name": "find"}),
        ),
        item(json!({"type": "function_call_output", "call_id": "1", "output": "found"})),
        count(8_000, 8_000),
        item(json!({"type": "message", "role": "assistant"})),
        count(10_100, 18_100),
    ];
    let scratch = Scratch::new();
    let result = assert_adds_up(&scratch.lines("rollout.jsonl", lines));
    assert_eq!(tokens_of(&result, "mcp:docs"), 2_000.0);
}

#[test]
fn a_call_on_the_side_in_a_hash_trace_is_not_what_the_next_prompt_grew_from() {
    let request = |second: u64, blocks: Vec<u64>| {
        json!({"t": second, "type": "n", "model": "claude-opus-4-6", "in": blocks.len() * 64,
               "out": 64, "hash_ids": blocks, "input_types": ["tool_result"]})
    };
    let requests = [
        request(0, (0..100).collect()),
        request(5, vec![500]),
        request(10, (0..111).collect()),
    ];
    let session = json!({"id": "s", "block_size": 64, "tool_tokens": 0, "system_tokens": 0, "requests": requests});
    let scratch = Scratch::new();
    let result = json("context", scratch.lines("trace.json", [session]));
    // The third prompt is the first, its reply of one block, and ten blocks of results.
    assert_eq!(tokens_of(&result, "tool_results"), 640.0);
}

#[test]
fn the_sources_of_the_samples_add_up() {
    for name in ["support-bot", "layered-agent", "webhook-worker"] {
        assert_adds_up(&sample(name));
    }
}

#[test]
#[ignore = "needs the real logs"]
fn the_sources_of_real_logs_add_up_and_name_their_tools() {
    for client in ["claude-code", "codex", "gemini-cli", "opencode", "pi"] {
        let result = assert_adds_up(&real(&format!("logs/{client}")));
        let usd_of = |prefix: &str| -> f64 {
            let sources = list(&result["sources"]).iter();
            let own = sources.filter(|it| it["key"].as_str().unwrap().starts_with(prefix));
            own.map(|it| number(&it["usd"])).sum()
        };
        assert!(usd_of("tool_results") < usd_of("tool:") * 0.1, "{client}");
    }
}
