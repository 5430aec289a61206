//! A call counts once, whichever logs hold it.

use serde_json::json;

use super::*;

/// Uncached, read, written and output tokens.
type Counts = [u64; 4];

/// The two calls of `opencode::session`, which start at 0 and 600 seconds.
const FIRST: Counts = [10, 0, 5_000, 140];
const SECOND: Counts = [10, 0, 5_200, 100];

/// A request log's line.
pub fn call(id: &str, seconds: u64, [input, read, write, output]: Counts) -> Value {
    let usage = json!({"input_tokens": input, "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write, "output_tokens": output});
    let messages = json!([{"role": "user", "content": format!("Question at {seconds}")}]);
    json!({"timestamp": at(seconds), "request": {"model": SONNET, "messages": messages},
        "response": {"id": id, "usage": usage}})
}

fn beside_opencode(calls: impl IntoIterator<Item = Value>) -> Scratch {
    let scratch = Scratch::new();
    scratch.lines("a-transcript.json", [opencode::session()]);
    scratch.lines("calls.jsonl", calls);
    scratch
}

/// The number of requests, and whether some may count twice.
fn requests_and_doubt(scratch: &Scratch) -> (u64, bool) {
    let result = json("cost", scratch.path());
    assert_eq!(
        json("replay", scratch.path())["billed"]["tokens"],
        result["totals"]["tokens"]
    );
    (
        counts(&result["totals"]).0,
        warns(&result, "possible_copies"),
    )
}

#[test]
fn a_request_log_stands_for_the_transcript_of_its_calls() {
    // Only the request log has the call for a title.
    let title = [500, 0, 0, 20];
    for [first, second] in [["msg_1", "msg_2"], ["msg_01Provider1", "msg_01Provider2"]] {
        let scratch = beside_opencode([
            call("msg_01Provider0", 1, title),
            call(first, 2, FIRST),
            call(second, 603, SECOND),
        ]);
        assert_eq!(requests_and_doubt(&scratch), (3, false));
        assert_eq!(billed(scratch.path()).1, [520, 0, 10_200, 0, 260]);
        // The bodies are replayed, under the project that only the transcript names.
        let alone = json("replay", scratch.path().join("calls.jsonl"));
        assert_eq!(json("replay", scratch.path())["totals"], alone["totals"]);
        assert_eq!(
            counts(&json("cost --project shop", scratch.path())["totals"]),
            opencode::TOTALS
        );
    }
}

#[test]
fn a_request_log_may_hold_any_part_of_a_transcript() {
    for (seconds, bill) in [(2, FIRST), (603, SECOND)] {
        let scratch = beside_opencode([call("msg_01Provider", seconds, bill)]);
        assert_eq!(requests_and_doubt(&scratch), (2, false));
        assert_eq!(billed(scratch.path()), opencode::TOTALS);
    }
}

#[test]
fn equal_counts_prove_nothing_against_ids_or_across_days() {
    let other_ids = beside_opencode([call("msg_8", 2, FIRST), call("msg_9", 603, SECOND)]);
    assert_eq!(requests_and_doubt(&other_ids), (4, false));
    let next_week = beside_opencode([call("msg_01Provider", 7 * 86_400, FIRST)]);
    assert_eq!(requests_and_doubt(&next_week), (3, false));
}

#[test]
fn a_copy_that_is_not_proved_is_kept_with_one_warning() {
    let local_time = [call("gen-a", 7_202, FIRST), call("gen-b", 7_803, SECOND)];
    let other_output = [
        call("gen-a", 2, [10, 0, 5_000, 1]),
        call("gen-b", 603, [10, 0, 5_200, 1]),
    ];
    for calls in [local_time, other_output] {
        let scratch = beside_opencode(calls);
        assert_eq!(requests_and_doubt(&scratch), (4, true));
        let stderr = run("cost", scratch.path()).stderr;
        assert_eq!(stderr.matches("counted twice").count(), 1, "{stderr}");
        assert!(
            stderr.contains("warning: the totals may be too high, since 2 calls"),
            "{stderr}"
        );
    }
}

#[test]
fn a_few_equal_counts_among_many_calls_are_not_taken_for_copies() {
    let scratch = Scratch::new();
    let reply = |n: u64| crate::cost::reply(&format!("{n}"), "2026-06-01T10:00:00Z", 1_000 + n);
    scratch.lines("transcript.jsonl", (0..10).map(reply));
    // Only the first has the counts of a reply.
    let other = |n: u64| call(&format!("gen-{n}"), n, [1_009 + n, 0, 0, 1_000]);
    scratch.lines("calls.jsonl", (0..10).map(other));
    assert_eq!(requests_and_doubt(&scratch), (20, true));
}

#[test]
fn a_sessions_sum_counts_once_beside_the_calls_that_add_up_to_it() {
    // The three Sonnet calls of `make_hermes_db.py`, with the last one's output as given.
    for (output, expected) in [(100, (6, false)), (99, (9, true))] {
        let scratch = Scratch::new();
        scratch.file("state.db", databases::hermes());
        let calls = [
            call("msg_a", 1, [10, 0, 5_000, 100]),
            call("msg_b", 61, [10, 5_000, 200, 100]),
            call("msg_c", 661, [10, 0, 5_400, output]),
        ];
        scratch.lines("calls.jsonl", calls);
        assert_eq!(requests_and_doubt(&scratch), expected);
        assert_eq!(
            billed(scratch.path()) == databases::HERMES_TOTALS,
            !expected.1
        );
    }
}

#[test]
fn calls_that_share_a_constant_id_stay_apart() {
    for id in ["msg_test", "chatcmpl-0123456789abcdefghij"] {
        let scratch = Scratch::new();
        scratch.lines("calls.jsonl", (0..3).map(|n| call(id, 30 * n, FIRST)));
        assert_eq!(requests_and_doubt(&scratch), (3, false), "{id}");
        let trace = scratch.path().join("trace.jsonl");
        command()
            .args(["export", "--trace", "-o"])
            .arg(&trace)
            .arg(scratch.path())
            .assert()
            .success();
        assert_eq!([billed(trace).0, billed(scratch.path()).0], [3, 3], "{id}");
    }
    let file_for_each = Scratch::new();
    for n in 0..3 {
        file_for_each.lines(&format!("{n}.json"), [call("msg_test", 30 * n, FIRST)]);
    }
    assert_eq!(requests_and_doubt(&file_for_each), (3, false));
}

#[test]
fn a_long_constant_id_joins_no_calls_that_differ_in_time_and_text() {
    let scratch = Scratch::new();
    for hour in 0..3 {
        let line = call("chatcmpl-0123456789abcdefghij", 3_600 * hour, FIRST);
        scratch.lines(&format!("{hour}.jsonl"), [line]);
    }
    assert_eq!(requests_and_doubt(&scratch).0, 3);
}

#[test]
fn a_providers_id_finds_a_call_in_two_request_logs_and_in_a_repeated_line() {
    let scratch = Scratch::new();
    let id = "msg_0123456789abcdef";
    scratch.lines(
        "application.jsonl",
        [call(id, 0, FIRST), call(id, 0, FIRST)],
    );
    scratch.lines("proxy.jsonl", [call(id, 1, FIRST)]);
    assert_eq!(requests_and_doubt(&scratch), (1, false));
    let next = call("msg_fedcba9876543210", 600, SECOND);
    scratch.lines("both.jsonl", [call(id, 0, FIRST), call(id, 1, FIRST), next]);
    assert_eq!(requests_and_doubt(&scratch), (2, false));
}

#[test]
#[ignore = "needs the real data"]
fn a_real_clients_own_logs_add_nothing_to_its_request_log() {
    for run in [
        "codex/sse",
        "codex/websocket",
        "gemini/auto",
        "hermes/no-misses",
        "hermes/subagent",
        "openclaw/sonnet-4-6",
        "opencode/plain",
        "opencode/sonnet-4-6",
        "pi/gpt-6.2-sol",
        "pi/opus-5-5-threads",
        "pi/ping-and-expiry",
        "pi/plain",
    ] {
        let [home, calls] =
            ["home", "calls.jsonl"].map(|log| real(&format!("clients/{run}/{log}")));
        let output = command()
            .args(["cost", "--json"])
            .arg(home)
            .arg(&calls)
            .output()
            .unwrap();
        let both: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(counts(&both["totals"]), billed(calls), "{run}");
        assert!(!warns(&both, "possible_copies"), "{run}");
    }
}
