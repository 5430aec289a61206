use serde_json::{Value, json};

use super::*;

fn tokens([input, read, write, output]: [u64; 4], reasoning: u64) -> Value {
    json!({"input": input, "output": output, "reasoning": reasoning, "cache": {"read": read, "write": write}})
}

fn reply(id: &str, seconds: u64, tokens: Value) -> Value {
    let info = json!({"id": id, "role": "assistant", "modelID": SONNET, "providerID": "anthropic",
        "time": {"created": at(seconds)}, "finish": "stop", "tokens": tokens});
    json!({"info": info, "parts": [{"type": "text", "text": "Done"}, {"type": "step-finish", "tokens": tokens}]})
}

fn export(id: &str, version: &str, created: u64, messages: &[Value]) -> Value {
    let time = json!({"created": at(created)});
    json!({"info": {"id": id, "directory": "/shop", "version": version, "time": time}, "messages": messages})
}

pub fn session() -> Value {
    let question =
        json!({"info": {"id": "msg_0", "role": "user", "time": {"created": at(0)}}, "parts": []});
    let first = reply("msg_1", 0, tokens([10, 0, 5_000, 100], 40));
    export(
        "ses_1",
        "1.14.30",
        0,
        &[
            question,
            first,
            reply("msg_2", 600, tokens([10, 0, 5_200, 100], 0)),
        ],
    )
}

pub const TOTALS: (u64, [u64; 5]) = (2, [20, 0, 10_200, 0, 240]);

/// A session of OpenCode 2: a reply, a compaction, and a reply after it.
pub fn session_v2() -> Value {
    let message = |id: &str, kind: &str, seconds, tokens: Value| {
        json!({"id": id, "type": kind, "time": {"created": at(seconds)}, "status": "completed",
            "model": {"id": SONNET, "providerID": "anthropic"}, "tokens": tokens})
    };
    let messages = [
        json!({"id": "msg_90", "type": "user", "time": {"created": at(0)}, "text": "Hi"}),
        message("msg_91", "assistant", 0, tokens([3, 0, 9_000, 100], 40)),
        message("msg_92", "compaction", 30, tokens([3, 9_000, 200, 500], 0)),
        message("msg_93", "assistant", 60, tokens([3, 0, 8_900, 100], 0)),
        json!({"id": "msg_94", "type": "idle", "time": {"created": at(70)}}),
    ];
    let info =
        json!({"id": "ses_9", "location": {"directory": "/shop"}, "time": {"created": at(0)}});
    json!({"info": info, "messages": messages})
}

/// Reasoning is beside the output.
pub const V2_TOTALS: (u64, [u64; 5]) = (3, [9, 9_000, 18_100, 0, 740]);

#[test]
fn an_export_of_version_2_bills_its_compaction_and_lacks_its_title_call() {
    let scratch = Scratch::new();
    let export = scratch.lines("s.json", [session_v2()]);
    let result = json("cost --by project", &export);
    assert_eq!(counts(item(&result["groups"], "key", "/shop")), V2_TOTALS);
    assert!(warning(&result, "lower_bound").ends_with("OpenCode's title calls (1)"));
    assert_eq!(
        item(&json("explain", export)["causes"], "cause", "compaction")["count"],
        1
    );
}

#[test]
fn a_stated_cost_is_held_against_ours() {
    let scratch = Scratch::new();
    // 10 x $3 + 5,000 x $3.75 + 140 x $15 a million.
    for (usd, differs) in [
        (json!(0.02088), false),
        (json!(0.03), true),
        (json!("n/a"), false),
    ] {
        let mut export = session();
        export["messages"][1]["info"]["cost"] = usd;
        let result = json("cost", scratch.lines("s.json", [export]));
        assert_eq!(counts(&result["totals"]), TOTALS);
        assert_eq!(codes(&result).contains(&"stated_cost"), differs);
    }
}

#[test]
fn an_export_counts_each_step_once() {
    let scratch = Scratch::new();
    let spread = scratch.file("spread.json", format!("{:#}", session()));
    assert_eq!(billed(&spread), TOTALS);
    assert_eq!(billed(scratch.lines("line.json", [session()])), TOTALS);
    assert_eq!(reads(&json("replay --ttl 1h", spread)), [0, 5_000]);
}

#[test]
fn reasoning_counts_once_in_every_version() {
    let scratch = Scratch::new();
    // 1,000 in, 100 of `output` and 40 of `reasoning`.
    for (version, total, output) in [
        ("1.2.18", None, 100),
        ("1.14.30", None, 140),
        ("1.2.18", Some(1_140), 140),
        ("local", Some(1_100), 100),
    ] {
        let mut counts = tokens([1_000, 0, 0, 100], 40);
        counts["total"] = json!(total);
        let log = scratch.lines(
            "s.json",
            [export("ses_1", version, 0, &[reply("msg_1", 0, counts)])],
        );
        assert_eq!(
            billed(log),
            (1, [1_000, 0, 0, 0, output]),
            "{version} {total:?}"
        );
    }
}

#[test]
fn a_message_of_two_steps_is_two_calls() {
    let mut message = reply("msg_1", 0, tokens([10, 5_000, 200, 100], 0));
    message["parts"][0] = json!({"type": "step-finish", "tokens": tokens([10, 0, 5_000, 50], 0)});
    let scratch = Scratch::new();
    let log = scratch.lines("s.json", [export("ses_1", "1.14.30", 0, &[message])]);
    assert_eq!(billed(log), (2, [20, 5_000, 5_200, 0, 150]));
}

#[test]
fn a_child_session_is_a_subagent_and_a_fork_repeats_nothing() {
    let own = |id, seconds| reply(id, seconds, tokens([7, 0, 0, 1], 0));
    let mut child = export("ses_2", "1.14.30", 30, &[own("msg_3", 30)]);
    child["info"]["parentID"] = json!("ses_1");
    let copy = reply("msg_4", 0, tokens([10, 0, 5_000, 100], 40));
    let fork = export("ses_3", "1.14.30", 900, &[copy, own("msg_5", 910)]);
    let scratch = Scratch::new();
    let result = json(
        "cost --by session,agent",
        scratch.lines("all.jsonl", [session(), child, fork]),
    );
    assert_eq!(counts(&result["totals"]), (4, [34, 0, 10_200, 0, 242]));
    assert_eq!(
        item(&result["groups"], "key", "ses_1, subagent")["requests"],
        1
    );
}

#[test]
fn a_bad_message_is_named_by_its_line_and_a_cut_export_is_refused() {
    let scratch = Scratch::new();
    let text = format!("{:#}", session());
    let result = json("cost", scratch.file("s.json", text.replace("5200", "-1")));
    assert_eq!(result["totals"]["requests"], 1);
    // The message's brace stands two lines above its id.
    let line = text
        .lines()
        .position(|line| line.contains("msg_2"))
        .unwrap()
        + 1
        - 2;
    assert!(warning(&result, "bad_lines").contains(&format!("s.json:{line}:")));
    let cut = scratch.file("s.json", &text[..text.len() - 40]);
    assert!(refusal("cost", cut).contains("not valid JSON"));
}
