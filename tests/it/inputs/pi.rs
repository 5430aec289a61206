use serde_json::{Value, json};

use super::*;

fn header(id: &str) -> Value {
    json!({"type": "session", "version": 3, "id": id, "timestamp": at(0), "cwd": "/shop"})
}

fn entry(kind: &str, id: &str, parent: Option<&str>, seconds: u64, more: Value) -> Value {
    let mut entry = json!({"type": kind, "id": id, "parentId": parent, "timestamp": at(seconds)});
    entry
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    entry
}

fn usage([input, read, write, output]: [u64; 4]) -> Value {
    json!({"input": input, "cacheRead": read, "cacheWrite": write, "output": output})
}

fn question(id: &str, parent: Option<&str>, seconds: u64) -> Value {
    entry(
        "message",
        id,
        parent,
        seconds,
        json!({"message": {"role": "user", "content": "Hi"}}),
    )
}

/// A call that starts at `seconds` and takes 20.
fn reply(id: &str, parent: &str, seconds: u64, counts: [u64; 4]) -> Value {
    let message = json!({"role": "assistant", "provider": "anthropic", "model": SONNET,
        "stopReason": "stop", "timestamp": at(seconds), "usage": usage(counts)});
    entry(
        "message",
        id,
        Some(parent),
        seconds + 20,
        json!({"message": message}),
    )
}

/// Three calls, the last after a pause of 10 minutes.
pub fn session() -> Vec<Value> {
    vec![
        header("s1"),
        question("q1", None, 0),
        reply("r1", "q1", 0, [10, 0, 5_000, 100]),
        question("q2", Some("r1"), 60),
        reply("r2", "q2", 60, [10, 5_000, 200, 100]),
        question("q3", Some("r2"), 660),
        reply("r3", "q3", 660, [10, 0, 5_400, 100]),
    ]
}

pub const TOTALS: (u64, [u64; 5]) = (3, [30, 5_000, 10_600, 0, 300]);

#[test]
fn a_session_gives_its_bill_and_what_a_longer_ttl_would_have_read() {
    let scratch = Scratch::new();
    let log = scratch.lines("s.jsonl", session());
    assert_eq!(billed(&log), TOTALS);
    assert_eq!(reads(&json("replay", &log)), [0, 5_000, 0]);
    let longer = json("replay --ttl 1h", &log);
    assert_eq!(reads(&longer), [0, 5_000, 5_200]);
    // The message's time is the start; the entry's is 20 s later.
    assert_eq!(longer["requests"][1]["start"], "2026-06-01T10:01:00.000Z");
}

#[test]
fn version_1_has_no_links_and_reads_in_a_row() {
    let mut entries = session();
    for entry in &mut entries[1..] {
        entry
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "id" && key != "parentId");
    }
    let scratch = Scratch::new();
    let log = scratch.lines("s.jsonl", entries);
    assert_eq!(reads(&json("replay --ttl 1h", log)), [0, 5_000, 5_200]);
}

#[test]
fn a_branch_continues_the_entry_that_it_names() {
    let mut entries = session();
    entries[5]["parentId"] = json!("r1");
    let scratch = Scratch::new();
    let log = scratch.lines("s.jsonl", entries);
    assert_eq!(reads(&json("replay --ttl 1h", log)), [0, 5_000, 5_000]);
}

#[test]
fn a_second_root_and_a_reset_hold_none_of_the_old_messages() {
    let mut root = session();
    let mut reset = session();
    root[5]["parentId"] = Value::Null;
    reset[5] = entry("reset", "q3", Some("r2"), 660, json!({}));
    let scratch = Scratch::new();
    for entries in [root, reset] {
        // At most the first prompt, which may be all system prompt, and never the second.
        assert!(reads(&json("replay --ttl 1h", scratch.lines("s.jsonl", entries)))[2] <= 5_000);
    }
}

#[test]
fn a_fork_counts_only_its_own_calls() {
    let scratch = Scratch::new();
    let mut fork = session();
    fork[0] = header("s2");
    fork.extend([
        question("q4", Some("r3"), 700),
        reply("r4", "q4", 700, [10, 5_400, 50, 7]),
    ]);
    scratch.lines("a.jsonl", session());
    scratch.lines("b.jsonl", fork);
    assert_eq!(billed(scratch.path()), (4, [40, 10_400, 10_650, 0, 307]));
}

#[test]
fn pings_summaries_and_long_writes_are_billed_but_an_aborted_call_is_not() {
    let mut long = reply("r1", "q1", 0, [10, 0, 5_000, 100]);
    long["message"]["usage"]["cacheWrite1h"] = json!(4_000);
    let mut aborted = reply("r2", "c", 400, [0; 4]);
    aborted["message"]["stopReason"] = json!("aborted");
    let ping = json!({"kind": "cache_warm", "model": SONNET, "usage": usage([0, 5_000, 0, 0])});
    let entries = [
        header("s1"),
        question("q1", None, 0),
        long,
        entry("usage", "p", Some("r1"), 270, ping),
        entry(
            "compaction",
            "c",
            Some("p"),
            300,
            json!({"usage": usage([700, 0, 0, 30])}),
        ),
        aborted,
    ];
    let scratch = Scratch::new();
    let result = json("cost", scratch.lines("s.jsonl", entries));
    assert_eq!(
        counts(&result["totals"]),
        (3, [710, 5_000, 1_000, 4_000, 130])
    );
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn a_stated_cost_is_held_against_ours() {
    let scratch = Scratch::new();
    // 10 x $3 + 5,000 x $3.75 + 100 x $15 a million.
    for (usd, differs) in [(0.02028, false), (0.03, true), (0.0, false)] {
        let mut entries = session();
        entries[2]["message"]["usage"]["cost"] = json!({"total": usd});
        let result = cost_either_way(scratch.lines("s.jsonl", entries));
        assert_eq!(codes(&result).contains(&"stated_cost"), differs);
    }
}

#[test]
fn a_bad_count_costs_only_its_line() {
    let mut entries = session();
    entries[4]["message"]["usage"]["input"] = json!(-10);
    let scratch = Scratch::new();
    let result = json("cost", scratch.lines("s.jsonl", entries));
    assert_eq!(counts(&result["totals"]), (2, [20, 0, 10_400, 0, 200]));
    assert!(warning(&result, "bad_lines").contains("s.jsonl:5:"));
}
