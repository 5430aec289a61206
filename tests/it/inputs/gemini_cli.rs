use serde_json::{Value, json};

use super::*;

fn header(id: &str) -> Value {
    json!({"sessionId": id, "projectHash": "9f2c", "startTime": at(0)})
}

fn question(id: &str, seconds: u64) -> Value {
    json!({"id": id, "type": "user", "timestamp": at(seconds), "content": "Hi"})
}

fn reply(id: &str, seconds: u64, input: u64, cached: u64) -> Value {
    let tokens =
        json!({"input": input, "cached": cached, "output": 100, "thoughts": 40, "tool": 0});
    json!({"id": id, "type": "gemini", "timestamp": at(seconds), "model": "gemini-2.5-flash", "tokens": tokens})
}

fn messages() -> [Value; 4] {
    [
        question("q1", 0),
        reply("r1", 5, 5_000, 0),
        question("q2", 60),
        reply("r2", 65, 6_000, 4_000),
    ]
}

pub fn chat() -> Value {
    let mut chat = header("s1");
    chat["messages"] = json!(messages());
    chat
}

/// Cached tokens are inside the input, and thoughts beside the output.
pub const TOTALS: (u64, [u64; 5]) = (2, [7_000, 4_000, 0, 0, 280]);

#[test]
fn a_chat_and_its_later_copy_as_lines_count_once() {
    let [q1, r1, q2, r2] = messages();
    let mut early = r2.clone();
    early["tokens"] = Value::Null;
    let lines = [
        header("s1"),
        q1,
        r1.clone(),
        r1,
        json!({"$set": {"lastUpdated": at(6)}}),
        q2,
        early,
        r2,
    ];
    let scratch = Scratch::new();
    assert_eq!(
        billed(scratch.file("shop/chats/s.json", format!("{:#}", chat()))),
        TOTALS
    );
    assert_eq!(billed(scratch.lines("shop/chats/s.jsonl", lines)), TOTALS);
    let both = json("cost --by project", scratch.path());
    assert_eq!(counts(item(&both["groups"], "key", "shop")), TOTALS);
    assert_eq!(codes(&both), ["lower_bound"]);
    assert!(warning(&both, "lower_bound").ends_with("Gemini CLI's helper calls such as routing"));
}

#[test]
fn what_was_taken_back_stays_billed_but_leaves_the_prompt() {
    let [q1, r1, ..] = messages();
    let scratch = Scratch::new();
    let removal = json!({"$patch": {"removeIds": ["q2", "r2"]}});
    for undo in [
        json!({"$rewindTo": "q2"}),
        removal,
        json!({"$set": {"messages": [q1, r1]}}),
    ] {
        let later = [undo, question("q3", 90), reply("r3", 95, 7_000, 0)];
        let log = scratch.lines(
            "s.jsonl",
            [header("s1")].into_iter().chain(messages()).chain(later),
        );
        assert_eq!(billed(&log), (3, [14_000, 4_000, 0, 0, 420]));
        assert_eq!(
            reads(&json("replay --provider ideal", log)),
            [0, 5_000, 5_000]
        );
    }
}

#[test]
fn a_compression_is_a_call_without_usage() {
    let mut summary = question("c", 80);
    summary["content"] = json!([{"text": "<state_snapshot>Two questions.</state_snapshot>"}]);
    let later = [
        json!({"$set": {"messages": [summary]}}),
        reply("r3", 95, 2_000, 0),
    ];
    let scratch = Scratch::new();
    let log = scratch.lines(
        "s.jsonl",
        [header("s1")].into_iter().chain(messages()).chain(later),
    );
    let result = json("cost", log);
    assert_eq!(counts(&result["totals"]), (3, [9_000, 4_000, 0, 0, 420]));
    assert!(warning(&result, "lower_bound").contains("Gemini CLI's compressions (1)"));
}

#[test]
fn a_summary_and_the_removal_of_the_oldest_messages_is_a_compression() {
    let thanks = json!({"id": "ack", "type": "gemini", "timestamp": at(80), "content": "Got it."});
    let scratch = Scratch::new();
    for removed in [&["q1", "r1"][..], &["q1", "r1", "q2", "r2"]] {
        let removal = json!({"$patch": {"removeIds": removed}});
        // The prompt hardly shrinks, so only the removal shows what happened.
        let later = [
            question("c", 80),
            thanks.clone(),
            removal,
            reply("r3", 95, 5_900, 0),
        ];
        let lines = [header("s1")].into_iter().chain(messages()).chain(later);
        let result = json("explain", scratch.lines("s.jsonl", lines));
        assert_eq!(item(&result["causes"], "cause", "compaction")["count"], 1);
        assert!(warning(&result, "lower_bound").contains("compressions (1)"));
    }
}

#[test]
fn an_answer_with_counts_of_zero_is_a_request_that_breaks_no_prefix() {
    let [q1, r1, q2, r2] = messages();
    let mut empty = reply("r0", 30, 0, 0);
    empty["tokens"] = json!({"input": 0, "output": 0});
    let scratch = Scratch::new();
    let log = scratch.lines("s.jsonl", [header("s1"), q1, r1, empty, q2, r2]);
    assert_eq!(billed(&log), (3, TOTALS.1));
    assert_eq!(reads(&json("replay --provider ideal", log)), [0, 0, 5_000]);
}

#[test]
fn a_subagent_belongs_to_the_session_that_its_folder_names() {
    let mut child = header("s2");
    child["kind"] = json!("subagent");
    let scratch = Scratch::new();
    scratch.lines("shop/chats/s1/s2.jsonl", [child, reply("r9", 30, 900, 0)]);
    assert_eq!(
        json("cost --by session,agent", scratch.path())["groups"][0]["key"],
        "s1, subagent"
    );
}
