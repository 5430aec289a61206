use serde_json::{Value, json};

use super::*;

/// A line in Codex's own key order, `seconds` after 10:00.
fn line(seconds: u64, kind: &str, payload: Value) -> Value {
    let time = format!("2026-06-01T10:{:02}:{:02}.000Z", seconds / 60, seconds % 60);
    json!({"timestamp": time, "ordinal": seconds, "type": kind, "payload": payload})
}

fn meta(seconds: u64, id: &str) -> Value {
    line(
        seconds,
        "session_meta",
        json!({"id": id, "cli_version": "0.177.3"}),
    )
}

/// GPT-5.5 costs $5 in, $0.50 read and $30 out a million, and 2.5 times that at the priority tier.
fn context(seconds: u64) -> Value {
    line(seconds, "turn_context", json!({"model": "gpt-5.5"}))
}

fn usage([input, cached]: [u64; 2]) -> Value {
    json!({"input_tokens": input, "cached_input_tokens": cached, "output_tokens": 100})
}

fn record(seconds: u64, thread: &str, id: &str, counts: [u64; 2]) -> Value {
    let payload = json!({"thread_id": thread, "response_id": id, "usage": usage(counts)});
    line(seconds, "token_usage_record", payload)
}

fn count(seconds: u64, total: u64, last: [u64; 2]) -> Value {
    let info =
        json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": usage(last)});
    line(
        seconds,
        "event_msg",
        json!({"type": "token_count", "info": info}),
    )
}

/// A call, a compaction that only a usage record bills, and a call after it.
pub fn compacted_thread() -> Vec<Value> {
    vec![
        meta(0, "a"),
        context(0),
        record(10, "a", "resp_1", [20_000, 0]),
        count(10, 20_000, [20_000, 0]),
        record(60, "a", "resp_2", [21_000, 20_000]),
        line(60, "compacted", json!({"compaction_response_id": "resp_2"})),
        count(60, 20_000, [0, 0]),
        record(70, "a", "resp_3", [4_000, 0]),
        count(70, 24_000, [4_000, 0]),
    ]
}

pub const TOTALS: (u64, [u64; 5]) = (3, [25_000, 20_000, 0, 0, 300]);

#[test]
fn a_usage_record_and_its_count_are_one_call_and_a_compaction_is_another() {
    let scratch = Scratch::new();
    let result = cost_either_way(scratch.lines("a.jsonl", compacted_thread()));
    assert_eq!(counts(&result["totals"]), TOTALS);
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn a_thread_may_be_resumed_by_a_version_with_or_without_usage_records() {
    let lines = [
        meta(0, "a"),
        context(0),
        count(10, 1_000, [1_000, 0]),
        line(15, "compacted", json!({})),
        record(20, "a", "resp_2", [2_000, 0]),
        count(20, 3_000, [2_000, 0]),
        count(30, 7_000, [4_000, 0]),
    ];
    let scratch = Scratch::new();
    let result = cost_either_way(scratch.lines("a.jsonl", lines));
    assert_eq!(counts(&result["totals"]), (3, [7_000, 0, 0, 0, 300]));
    assert!(warning(&result, "lower_bound").ends_with("Codex's compactions (1)"));
}

#[test]
fn a_tier_holds_until_the_settings_change_again() {
    let settings = |seconds, settings: Value| {
        let payload = json!({"type": "thread_settings_applied", "thread_settings": settings});
        line(seconds, "event_msg", payload)
    };
    let lines = [
        meta(0, "a"),
        context(0),
        settings(1, json!({"service_tier": "priority"})),
        count(10, 10_000, [10_000, 0]),
        count(20, 20_000, [10_000, 0]),
        settings(21, json!({"model": "gpt-5.5"})),
        count(30, 30_000, [10_000, 0]),
    ];
    let scratch = Scratch::new();
    let result = cost_either_way(scratch.lines("a.jsonl", lines));
    // Each call is $0.05 in and $0.003 out at the standard tier.
    assert_near(
        number(&result["totals"]["usd"]),
        0.053 * (2.5 + 2.5 + 1.0),
        1e-9,
    );
}

#[test]
fn what_a_child_copied_from_its_parent_is_not_billed_again() {
    let mut spawned = meta(100, "b");
    spawned["payload"]["source"] = json!({"subagent": {"thread_spawn": {"parent_thread_id": "a"}}});
    let mut fork = meta(100, "b");
    fork["payload"]["forked_from_id"] = json!("a");
    let parents = [20_000, 0];
    let scratch = Scratch::new();
    for opening in [
        // The copy keeps its first time, is stamped anew, or names its thread.
        vec![spawned.clone(), count(10, 20_000, parents)],
        vec![spawned.clone(), count(100, 20_000, parents)],
        vec![fork.clone(), count(100, 20_000, parents)],
        vec![
            fork,
            record(100, "a", "resp_1", parents),
            count(100, 20_000, parents),
        ],
    ] {
        // The child's own call ends so soon that only its usage record tells it from a copy.
        let own = [22_000, 20_000];
        let later = [
            context(100),
            record(101, "b", "resp_9", own),
            count(101, 42_000, own),
        ];
        let result = cost_either_way(scratch.lines("b.jsonl", opening.into_iter().chain(later)));
        assert_eq!(counts(&result["totals"]), (1, [2_000, 20_000, 0, 0, 100]));
    }
    // Without usage records, a subagent's copies are known by their times alone.
    let lines = [
        spawned,
        count(10, 20_000, parents),
        context(100),
        count(101, 23_000, [3_000, 0]),
    ];
    assert_eq!(
        billed(scratch.lines("b.jsonl", lines)),
        (1, [3_000, 0, 0, 0, 100])
    );
}

#[test]
fn a_call_starts_at_its_last_input_whatever_opens_the_prompt() {
    let item = |seconds, kind: &str, role: &str| {
        line(
            seconds,
            "response_item",
            json!({"type": kind, "role": role}),
        )
    };
    let lines = [
        meta(0, "a"),
        item(0, "additional_tools", "developer"),
        item(1, "message", "developer"),
        context(1),
        item(5, "message", "user"),
        item(6, "configuration_update", ""),
        item(9, "message", "assistant"),
        record(10, "a", "resp_1", [2_000, 0]),
    ];
    let scratch = Scratch::new();
    let replay = json("replay", scratch.lines("a.jsonl", lines));
    assert_eq!(replay["requests"][0]["start"], "2026-06-01T10:00:05.000Z");
}

#[test]
#[ignore = "needs the real data"]
fn the_real_logs_dollars_include_the_priority_tier() {
    // 183 requests of July 2026 follow `priority`, which doubles their price. None is over 272,000
    // tokens. These are their uncached, read and output tokens, at each model's dollars a million.
    let sol = 667_355.0 * 5.0 + 24_114_688.0 * 0.5 + 73_219.0 * 30.0;
    let terra = 12_751.0 * 2.5 + 455_168.0 * 0.25 + 5_461.0 * 15.0;
    let surcharge = (sol + terra) / 1e6;

    let standard = Scratch::new();
    let files = walkdir::WalkDir::new(real("logs/codex"))
        .into_iter()
        .map(Result::unwrap);
    for (number, file) in files.filter(|file| file.file_type().is_file()).enumerate() {
        let text = std::fs::read_to_string(file.path()).unwrap();
        let text = text.replace(
            r#""service_tier":"priority""#,
            r#""service_tier":"default""#,
        );
        standard.file(&format!("{number}.jsonl"), text);
    }
    let usd = |result: Value| number(&result["totals"]["usd"]);
    let added = usd(cost_either_way(real("logs/codex"))) - usd(json("cost", standard.path()));
    assert_near(added, surcharge, 1e-9);
    assert_near(added, 17.82, 1e-3);
}
