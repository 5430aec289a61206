//! Claude Code's and Codex's own telemetry, alone and beside their transcripts.

use serde_json::json;

use super::spans::*;
use super::*;

const CLAUDE_CODE: &str = "com.anthropic.claude_code.events";

/// Two calls a minute apart. The second reads nothing, since a word of the system prompt changed.
fn usage(call: u64) -> Value {
    json!({"input_tokens": 3, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 3_000 + 100 * call, "output_tokens": 10})
}
const BILL: (u64, [u64; 5]) = (2, [6, 0, 6_100, 0, 20]);

fn request(call: u64) -> Value {
    let system = format!(
        "Branch: {}\n{}",
        ["main", "fix"][call as usize],
        "A synthetic rule.\n".repeat(600)
    );
    let turns = ["user", "assistant", "user"]
        .into_iter()
        .take(1 + 2 * call as usize);
    let messages: Value = turns
        .map(|role| json!({"role": role, "content": "synthetic"}))
        .collect();
    json!({"model": SONNET, "messages": messages, "system": system, "cache_control": {"type": "ephemeral"}, "betas": []})
}

fn transcript(scratch: &Scratch) {
    let line = |call: u64| {
        json!({
            "type": "assistant", "sessionId": "s", "cwd": "/shop", "uuid": format!("u{call}"),
            "parentUuid": call.checked_sub(1).map(|before| format!("u{before}")),
            "timestamp": format!("2026-06-01T10:0{call}:02Z"), "requestId": format!("req_{call}"),
            // Older versions logged the output count of the stream's start.
            "message": {"id": format!("msg_{call}"), "model": SONNET, "role": "assistant", "usage": with(usage(call), json!({"output_tokens": 1}))},
        })
    };
    scratch.lines("projects/shop/s.jsonl", [0, 1].map(line));
}

fn body_files(scratch: &Scratch) {
    let line = |call: u64| {
        let response = json!({"id": format!("msg_{call}"), "role": "assistant", "model": SONNET, "usage": usage(call)});
        scratch.file(
            &format!("bodies/b{call}.request.json"),
            request(call).to_string(),
        );
        scratch.file(
            &format!("bodies/req_{call}.response.json"),
            response.to_string(),
        );
        json!({
            "timestamp": format!("2026-06-01T10:0{call}:02Z"), "session_id": "s", "query_source": "repl_main_thread",
            "model": SONNET, "request_id": format!("req_{call}"), "message_id": format!("msg_{call}"),
            "request_file": format!("b{call}.request.json"), "response_file": format!("req_{call}.response.json"),
        })
    };
    scratch.lines("bodies/index.jsonl", [0, 1].map(line));
    scratch.file("bodies/failed-attempt.request.json", request(1).to_string());
}

fn api_request(call: u64, at: u64, source: &str, [read, written]: [u64; 2]) -> Span {
    event(
        CLAUDE_CODE,
        0,
        at,
        json!({
            "event.name": "api_request", "session.id": "s", "model": SONNET, "request_id": format!("req_{call}"),
            "query_source": source, "duration_ms": "2000", "input_tokens": 3, "output_tokens": 10,
            "cache_read_tokens": read, "cache_creation_tokens": written, "cache_creation_5m_tokens": written,
        }),
    )
}

fn events() -> [Span; 2] {
    [0, 1].map(|call| api_request(call, 2 + 60 * call, "sdk", [0, 3_000 + 100 * call]))
}

#[test]
fn explain_says_how_to_get_the_bodies_and_with_them_finds_the_change() {
    let scratch = Scratch::new();
    transcript(&scratch);
    let without = json("explain", scratch.path());
    let fix = &item(&without["causes"], "cause", "unexplained")["fix"];
    assert!(
        fix.as_str()
            .unwrap()
            .contains("OTEL_LOG_RAW_API_BODIES=file:DIR")
    );

    body_files(&scratch);
    let result = json("cost --by project", scratch.path());
    assert_eq!(counts(&result["totals"]), BILL);
    assert_eq!(result["warnings"], json!([]));
    assert_eq!(result["groups"][0]["key"], "/shop");
    assert_eq!(losses(scratch.path())[0].0, "layer_changed");
}

#[test]
fn an_empty_response_file_takes_its_usage_from_the_transcript() {
    let scratch = Scratch::new();
    body_files(&scratch);
    scratch.file("bodies/req_1.response.json", "");
    let alone = json("cost", scratch.path());
    assert_eq!(counts(&alone["totals"]), (1, [3, 0, 3_000, 0, 10]));
    assert!(warns(&alone, "lower_bound"));
    transcript(&scratch);
    assert_eq!(billed(scratch.path()), (2, [6, 0, 6_100, 0, 11]));
    assert_eq!(losses(scratch.path())[0].0, "layer_changed");
}

#[test]
fn events_bodies_and_transcripts_of_one_session_count_once() {
    let scratch = Scratch::new();
    scratch.spans("events.jsonl", events());
    let alone = json("replay", scratch.path());
    assert_eq!(counts(&alone["billed"]), BILL);
    // The record is stamped at the end of a call that took two seconds.
    assert_eq!(alone["requests"][0]["start"], "2026-06-01T10:00:00.000Z");
    transcript(&scratch);
    let both = json("cost", scratch.path());
    assert_eq!(counts(&both["totals"]), BILL);
    assert!(!warns(&both, "possible_copies"));
    body_files(&scratch);
    assert_eq!(billed(scratch.path()), BILL);
}

#[test]
fn a_body_in_an_event_is_used_unless_it_was_cut() {
    for is_cut in [false, true] {
        let bodies = (0..2).flat_map(|call| {
            let common = json!({"session.id": "s", "request_body_id": format!("b{call}")});
            let request = json!({"event.name": "api_request_body", "body": request(call).to_string(), "body_truncated": is_cut});
            let response = json!({"event.name": "api_response_body", "request_id": format!("req_{call}"), "body": "{\"id\":"});
            [request, response].map(|own| event(CLAUDE_CODE, 0, 60 * call, with(common.clone(), own)))
        });
        let scratch = Scratch::new();
        let file = scratch.spans("events.jsonl", bodies.chain(events()));
        assert_eq!(billed(&file), BILL);
        assert_eq!(
            losses(&file)[0].0,
            if is_cut {
                "unexplained"
            } else {
                "layer_changed"
            }
        );
    }
}

#[test]
fn subagents_of_one_name_and_a_compaction_raise_no_false_alarm() {
    let calls = [
        ("repl_main_thread", [0, 50_000]),
        ("Explore", [0, 5_000]),
        ("Explore", [5_000, 9_000]),
        ("Explore", [5_000, 1_000]),
        ("Explore", [14_000, 500]),
        ("Explore", [6_000, 500]),
        ("compact", [50_000, 0]),
        ("repl_main_thread", [0, 8_000]),
    ];
    let events = calls.into_iter().zip(0..);
    let events =
        events.map(|((source, tokens), call)| api_request(call, 10 * call + 2, source, tokens));
    let scratch = Scratch::new();
    let result = json("explain", scratch.spans("events.jsonl", events));
    for group in list(&result["causes"]) {
        assert!(
            group["cause"] == "cold" || group["cause"] == "compaction",
            "{group}"
        );
    }
    item(&result["causes"], "cause", "compaction");
}

#[test]
fn codexs_events_and_spans_are_one_call_which_starts_with_its_last_attempt() {
    let log = |at, own: Value| {
        let common = json!({"conversation.id": "c", "model": "gpt-5.6-sol"});
        event("codex_otel.log_only", 0, at, with(common, own))
    };
    let attempt = |at| {
        log(
            at,
            json!({"event.name": "codex.api_request", "duration_ms": "1000"}),
        )
    };
    let done = json!({"event.name": "codex.sse_event", "event.kind": "response.completed"});
    let counts_of_log = json!({
        "input_token_count": "2000", "cached_token_count": 1_500, "cache_write_token_count": 400,
        "output_token_count": "30", "tool_token_count": "2030",
    });
    let mut counts_of_span = chat([100, 1_500, 400, 30]);
    counts_of_span["gen_ai.request.model"].take();
    let scratch = Scratch::new();
    scratch.spans(
        "logs.jsonl",
        [
            attempt(1),
            attempt(6),
            log(9, done.clone()),
            log(9, with(done, counts_of_log)),
        ],
    );
    let expected = (1, [100, 1_500, 400, 0, 30]);
    let alone = json("replay", scratch.path());
    assert_eq!(counts(&alone["billed"]), expected);
    assert_eq!(alone["requests"][0]["start"], "2026-06-01T10:00:05.000Z");

    let traces = scratch.spans(
        "traces.jsonl",
        [
            span("codex_exec", 2, 1, 7, counts_of_span),
            span(
                "codex_exec",
                1,
                0,
                5,
                json!({"conversation.id": "c", "model": "gpt-5.6-sol", "thread.id": 3}),
            ),
        ],
    );
    assert_eq!(billed(scratch.path()), expected);
    assert_eq!(sessions(&traces), ["c"]);
    assert!(!warns(&json("cost", &traces), "unknown_model"));
}
