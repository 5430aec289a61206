//! Other tools' logs of the same two calls.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const URL: &str = "https://api.anthropic.com/v1/messages?beta=true";
const SECRET: &str = "sk-secret";

fn body() -> Value {
    json!({"model": CLAUDE, "messages": [says("user", [marked(text("a", 2_000))])]})
}

/// The first call writes 2,000 tokens and the second reads them.
fn stream(call: u64) -> String {
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 2_000 * call, "cache_creation_input_tokens": 2_000 * (1 - call)});
    format!(
        "event: message_start\ndata: {}\n\n",
        json!({"message": {"id": format!("msg_{call}"), "usage": usage}})
    )
}

#[track_caller]
fn assert_two_calls(scratch: &Scratch) {
    let result = support::json("replay --strict", scratch.path());
    assert_eq!(reads(&result), [0, 2_000]);
    for (call, request) in list(&result["requests"]).iter().enumerate() {
        assert_eq!(request["id"], format!("msg_{call}"));
        assert_eq!(request["billed"], request["simulated"]);
    }
}

fn pair(call: u64, url: &str, status: u16, body: Value) -> Value {
    let start = 1_790_000_000 + 10 * call;
    json!({
        "request": {"timestamp": start, "method": "POST", "url": url, "headers": {"x-api-key": SECRET}, "body": body},
        "response": {"timestamp": start + 1, "status_code": status, "headers": {}, "body_raw": stream(call)},
        "logged_at": "2026-09-21T14:14:00Z",
    })
}

#[test]
fn claude_trace_is_read_in_order_of_start_without_failures_or_token_counts() {
    let scratch = Scratch::new();
    // So long that the keys after it are out of sight when the format is recognised.
    let long = json!({"messages": [says("user", text("x", 100_000))]});
    let counting = pair(
        0,
        "https://api.anthropic.com/v1/messages/count_tokens",
        200,
        long,
    );
    scratch.lines(
        "log.jsonl",
        [
            counting,
            pair(0, URL, 529, json!({"messages": []})),
            pair(1, URL, 200, body()),
            pair(0, URL, 200, body()),
        ],
    );
    assert_two_calls(&scratch);
}

#[test]
fn a_gateways_own_path_counts_where_a_model_wrote_something() {
    let call = |id: u64, usage: Value| {
        let mut pair = pair(id, "https://gateway.example/llm/run", 200, body());
        pair["response"]["body"] = json!({"id": format!("msg_{id}"), "usage": usage});
        pair
    };
    let embedding = call(0, json!({"prompt_tokens": 7}));
    let reply = call(1, json!({"input_tokens": 2_000, "output_tokens": 9}));
    let result = support::json(
        "cost",
        Scratch::new().lines("log.jsonl", [embedding, reply]),
    );
    assert_eq!(counts(&result["totals"]["tokens"]), [2_000, 0, 0, 0, 9]);
}

#[test]
fn an_error_quotes_neither_a_header_nor_the_url() {
    let scratch = Scratch::new();
    let url = format!("{URL}&key={SECRET}");
    let lines = [
        pair(0, &url, 200, json!(SECRET)),
        with(&pair(0, &url, 200, body()), json!({"response": SECRET})),
    ];
    let message = support::refusal("cost --strict", scratch.lines("log.jsonl", lines));
    assert!(
        message.contains("log.jsonl:1")
            && message.contains("log.jsonl:2")
            && !message.contains(SECRET),
        "{message}"
    );
}

#[test]
fn a_har_may_hold_base64_and_other_traffic() {
    let entry = |call: u64, method: &str, content: Value| {
        json!({
            "startedDateTime": format!("2026-06-01T12:00:{call}0.000+02:00"), "time": 2_500.5, "timings": {"receive": -1},
            "request": {"method": method, "url": URL, "headers": [{"name": "x-api-key", "value": SECRET}], "postData": {"text": body().to_string()}},
            "response": {"status": 200, "content": content},
        })
    };
    let entries = [
        json!({"request": {"method": "OPTIONS", "url": URL}, "response": {"status": 204.0}}),
        entry(0, "post", json!({"text": stream(0)})),
        entry(
            1,
            "POST",
            json!({"text": BASE64_STANDARD.encode(stream(1)), "encoding": "base64"}),
        ),
    ];
    let archive = json!({"log": {"version": "1.2", "entries": entries}});
    for text in [format!("{archive}"), format!("{archive:#}")] {
        let scratch = Scratch::new();
        scratch.file("calls.har", text);
        assert_two_calls(&scratch);
    }
}

fn payload(call: u64) -> Value {
    let usage = json!({"prompt_tokens": 2_003, "cache_read_input_tokens": 2_000 * call, "cache_creation_input_tokens": 2_000 * (1 - call)});
    json!({
        "id": format!("msg_{call}"), "trace_id": format!("trace-{call}"), "call_type": "acompletion", "status": "success",
        "cache_hit": null, "custom_llm_provider": "anthropic", "startTime": 1_790_000_000.25 + 10.0 * call as f64,
        "model": CLAUDE, "messages": body()["messages"], "model_parameters": {"stream": false}, "response": {"usage": usage},
    })
}

#[test]
fn litellm_calls_that_reached_no_model_are_left_out() {
    let scratch = Scratch::new();
    let others = [
        json!({"cache_hit": true}),
        json!({"status": "failure"}),
        json!({"call_type": "aembedding"}),
        json!({"call_type": "aget_responses"}),
    ];
    let others = others.map(|change| with(&with(&payload(0), json!({"id": "other"})), change));
    scratch.lines("proxy.jsonl", others.into_iter().chain([payload(0)]));
    scratch.file("one-call.json", format!("{:#}", payload(1)));
    assert_two_calls(&scratch);
    assert_eq!(support::json("validate", scratch.path())["compared"], 1);
}

#[test]
fn litellm_redaction_does_not_make_all_prompts_one() {
    let redacted = |call| {
        let change = json!({"id": format!("msg_{call}"), "startTime": 1_790_000_000 + 10 * call, "messages": [says("user", "redacted-by-litellm")]});
        with(&payload(0), with(&change, json!({"trace_id": call})))
    };
    let scratch = Scratch::new();
    let log = scratch.lines("proxy.jsonl", [0, 1].map(redacted));
    assert_eq!(
        counts(&support::json("cost", &log)["totals"]["tokens"]),
        [6, 0, 4_000, 0, 0]
    );
    assert_eq!(support::json("validate", &log)["compared"], 0);
}

#[test]
fn hermes_dumps_replay_on_estimated_sizes() {
    let scratch = Scratch::new();
    for call in [0, 1] {
        let request = json!({"url": "https://api.anthropic.com/chat/completions", "headers": {"Authorization": SECRET}, "body": body()});
        let dump = json!({"timestamp": format!("2026-06-01T10:0{call}:00.123456"), "session_id": "s", "reason": "preflight", "request": request});
        scratch.file(&format!("request_dump_s_{call}.json"), format!("{dump:#}"));
        let failed = with(
            &dump,
            json!({"reason": "max_retries_exhausted", "error": {"status_code": 529}}),
        );
        scratch.file(
            &format!("request_dump_s_{call}_failed.json"),
            format!("{failed:#}"),
        );
    }
    let result = support::json("replay --strict", scratch.path());
    assert_eq!(reads(&result), [0, 2_000]);
    assert!(support::warning(&result, "estimated_sizes").contains("2 requests"));
}

#[test]
fn calls_may_be_a_list_or_be_spread_over_lines() {
    let logged = |call| json!({"timestamp": 1_790_000_000 + 10 * call, "request": body(), "response": stream(call)});
    let passed = |call| {
        with(
            &payload(call),
            json!({"call_type": "allm_passthrough_route"}),
        )
    };
    for [first, second] in [[0, 1].map(logged), [0, 1].map(passed)] {
        let both = json!([first, second]);
        for text in [
            format!("{both}"),
            format!("{both:#}"),
            format!("{first:#}\n{second:#}\n"),
        ] {
            let scratch = Scratch::new();
            scratch.file("calls.json", text);
            assert_two_calls(&scratch);
        }
    }
}

#[test]
fn messages_that_a_litellm_logger_cut_short_are_no_prompt() {
    let cut = |call| {
        let messages =
            "[{'role': 'user'...truncated by litellm, this logger does not support large content";
        with(&payload(call), json!({"messages": messages}))
    };
    let scratch = Scratch::new();
    let log = scratch.lines("proxy.jsonl", [0, 1].map(cut));
    assert_eq!(
        counts(&support::json("cost", &log)["totals"]["tokens"]),
        [6, 2_000, 2_000, 0, 0]
    );
    assert_eq!(support::json("validate", &log)["compared"], 0);
}

#[test]
fn the_quick_reader_agrees_with_the_strict_one() {
    let scratch = Scratch::new();
    let call = |input: &str| format!(r#"{{"request": {{"model": "gpt-4o", "input": {input}}}}}"#);
    let long = text("a", 2_000);
    let inputs = [
        format!(r#""{long}""#),
        format!(r#""{long}\ud83d""#),
        format!(r#"[ "{long}\\" , "b" ]"#),
    ];
    let log = scratch.file(
        "calls.jsonl",
        inputs.map(|input| call(&input) + "\n").concat().repeat(2),
    );
    let result = support::json("replay", &log);
    assert_eq!(reads(&result), [0, 0, 0, 1_920, 1_920, 1_920]);
    assert_eq!(result, support::json("replay --strict", &log));
}
