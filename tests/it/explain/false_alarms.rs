//! Changes that are no fault, or another fault than they seem, and text that is no loss.

use super::*;
use crate::support::{assert_near, number};

/// Calls that each open a conversation, 30 seconds apart, with these system prompts.
fn one_shots(prompts: impl IntoIterator<Item = String>) -> Vec<Value> {
    let line = |(prompt, number): (String, u64)| {
        let mut line = delayed(bare(&format!("c{number}"), 0), 30 * number);
        line["request"]["tools"] = json!([]);
        *system(&mut line["request"]) = prompt.into();
        marked(line)
    };
    prompts.into_iter().zip(0..).map(line).collect()
}

fn involves(result: &Value, cause: &str) -> bool {
    let has_it =
        |miss: &&Value| miss["cause"] == cause || list(&miss["also"]).contains(&cause.into());
    faults(result).iter().any(has_it)
}

#[test]
fn a_clock_behind_the_last_marker_is_no_fault_when_memory_changes() {
    let with_memory = || {
        changed(|request| {
            rewrite(system(request), |text| {
                format!("{text}# Memory\nHas a cat.")
            })
        })
    };
    let now = |turn: usize| text(format!("Now: 10:{turn:02}:00"));
    let mut in_message = with_memory();
    let mut in_system = with_memory();
    for turn in 0..5 {
        newest(&mut in_message[turn]).push(now(turn));
        newest(&mut in_system[turn])[0]["cache_control"] = Value::Null;
        in_system[turn]["request"]["system"]
            .as_array_mut()
            .unwrap()
            .push(now(turn));
    }
    for result in [in_message, in_system].map(explain) {
        assert!(
            involves(&result, "layer_changed") && !involves(&result, "timestamp"),
            "{result}"
        );
    }
}

#[test]
fn a_pruned_image_is_one_edit_and_no_change_of_setting() {
    let source = json!({"type": "url", "url": "https://example.com/a.png"});
    let result = explain(chat(|turn, line| {
        let first = line["request"]["messages"][0]["content"]
            .as_array_mut()
            .unwrap();
        if turn < 3 {
            first.insert(0, json!({"type": "image", "source": source}));
        } else {
            first.insert(0, text("[image removed]".into()));
        }
    }));
    assert_eq!(named(&result), ["s-3 history_rewritten history"]);
    assert!(!involves(&result, "settings_changed") && saving(&result, "history_rewritten") > 0.0);
}

#[test]
fn chunks_that_leave_the_history_are_not_reordered() {
    let result = explain(chat(|turn, line| {
        let chunks =
            (0..4).map(|chunk| text(prose(&format!("source {}", (turn + 2 * chunk) % 5), 100)));
        drop(newest(line).splice(..0, chunks));
    }));
    assert!(involves(&result, "history_rewritten") && !involves(&result, "reordered"));
}

#[test]
fn a_missing_line_is_neither_white_space_nor_an_order() {
    let policy = prose("policy", 1_500);
    for ends in [
        ["Be brief.\nUse metric units.", "Use metric units."],
        ["Be brief.", ""],
    ] {
        let result = explain(one_shots(
            ends.map(|end| format!("{policy}{end}").trim().to_owned()),
        ));
        assert_eq!(faults(&result).len(), 1);
        assert!(
            !involves(&result, "whitespace") && !involves(&result, "reordered"),
            "{result}"
        );
    }
}

#[test]
fn long_prompts_in_a_new_order_are_reordered_in_one_shot_traffic() {
    // Two prompts take turns, so the call just before is never the one to compare with.
    let shuffled = |call: usize| {
        let policy = prose(["policy", "manual"][call % 2], 2_110);
        let lines: Vec<&str> = policy.lines().collect();
        // 211 is prime, so every stride visits each line once.
        let order = (0..211).map(|line| lines[(line * (call + 2) + call) % 211]);
        order.collect::<Vec<_>>().join("\n")
    };
    let result = explain(one_shots((0..8).map(shuffled)));
    assert_eq!(group(&result, "reordered")["count"], 6);
    assert_near(
        saving(&result, "reordered"),
        6.0 * 2_110.0 * REWRITE_USD,
        0.01,
    );
}

#[test]
fn a_document_that_was_never_sent_before_is_no_loss() {
    let prompt = |call| prose("policy", 1_500) + &prose(&format!("case {call}"), 6_000).repeat(6);
    let result = explain(one_shots((0..6).map(prompt)));
    // Five calls could have read the policy.
    assert_near(number(&result["lost_tokens"]), 5.0 * 1_500.0, 0.02);
}

#[test]
fn a_first_request_and_a_summary_lose_nothing() {
    let summary = json!({"role": "user", "content": [text(prose("summary", 500))]});
    let result = explain(chat(|turn, line| {
        if turn == 4 {
            *messages(&mut line["request"]) = vec![summary.clone()];
        }
    }));
    assert_eq!(named(&result), ["s-4 compaction history"]);
    assert_eq!(result["lost_tokens"], 0);
}

#[test]
fn a_changed_word_or_deadline_is_no_clock() {
    let with_line = |line: &dyn Fn(usize) -> &'static str| {
        explain(chat(|turn, call| {
            rewrite(system(&mut call["request"]), |text| {
                format!("{}\n{text}", line(turn))
            })
        }))
    };
    let language = with_line(&|turn| ["Reply in French.", "Reply in English."][turn % 2]);
    let deadline =
        with_line(&|turn| ["It ends on 2026-07-01.", "It ends on 2026-07-15."][turn / 3]);
    for result in [&language, &deadline] {
        assert!(
            involves(result, "layer_changed") && !involves(result, "timestamp"),
            "{result}"
        );
    }
    // So short a layer costs next to nothing after the last marker, and is never stale there.
    assert_eq!(group(&language, "layer_changed")["effect"], "moves");
    let midnight = with_line(&|turn| ["Today is 2026-07-01.", "Today is 2026-07-02."][turn / 3]);
    assert!(involves(&midnight, "timestamp"));
}

#[test]
fn prompts_that_take_turns_in_a_session_are_no_edits_of_each_other() {
    let turn = |turn: usize| {
        let mut router = bare("s", turn);
        router["request"]["tools"] = json!([]);
        *system(&mut router["request"]) = prose("router", 1_500).into();
        router["response"]["id"] = format!("router-{turn}").into();
        [marked(router), delayed(marked(bare("s", turn)), 5)]
    };
    assert_eq!(named(&explain((0..5).flat_map(turn))), [""; 0]);
}

#[test]
fn a_new_document_is_no_loss_in_a_log_without_text() {
    // The policy is read. The documents are new, and only the 100 tokens of history are written again.
    let line = |turn: usize| {
        let layers = json!([{"name": "policy", "sha": "p", "tokens": 2_000},
            {"name": "documents", "sha": format!("d{turn}"), "tokens": 4_000}]);
        let mut line = json!({"timestamp": 1_790_000_000 + 30 * turn, "session": "s", "turn": true,
            "model": MODEL, "layers": layers});
        bill(&mut line, 2_000 * turn, 6_100 - 1_900 * turn);
        line
    };
    assert_eq!(explain([0, 1].map(line))["lost_tokens"], 100);
}

#[test]
fn a_cache_key_for_each_session_gets_a_fix_of_its_own() {
    let line = |number: u64| {
        let input = json!([{"role": "developer", "content": prose("policy", 3_000)},
            {"role": "user", "content": format!("Question {number}")}]);
        let request = json!({"model": "gpt-6.2-sol", "prompt_cache_key": format!("key-{number}"), "input": input});
        json!({"timestamp": 1_790_000_000 + 30 * number, "session": format!("s{number}"), "request": request})
    };
    let result = explain((0..3).map(line));
    assert_says(
        &group(&result, "settings_changed")["fix"],
        "one `prompt_cache_key`",
    );
}
