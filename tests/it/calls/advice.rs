//! What `ttl`, `compare` and `replay` say of logs that lack markers, times or bills.

use super::*;
use crate::support::{assert_near, item, number, run, warning};

/// One question on a system prompt of 10,000 tokens, asked at each of these minutes.
fn asked_at(minutes: &[u64], system: &Value) -> Vec<Value> {
    let body = json!({"model": CLAUDE, "system": system, "messages": [says("user", "Why?")]});
    let line =
        |minute| json!({"timestamp": 1_790_000_000 + 60 * minute, "session": "s", "request": body});
    minutes.iter().map(line).collect()
}

#[test]
fn a_log_without_markers_is_advised_on_the_markers_to_add() {
    let lines = asked_at(&[0, 10, 20, 30], &text("a", 10_000).into());
    let advice = on_lines("ttl", lines.clone());
    let usd = |name| number(&item(&advice["options"], "name", name)["usd"]);
    // At $3 a million: four writes at 1.25x, or one at 2x and three reads at 0.1x.
    assert_near(usd("5m"), 0.03 * 4.0 * 1.25, 0.01);
    assert_near(usd("1h"), 0.03 * (2.0 + 0.3), 0.01);
    assert!(
        advice["setting"]
            .as_str()
            .unwrap()
            .starts_with("a marker on the system prompt")
    );
    assert!(warning(&on_lines("compare --ttl 5m,1h", lines), "ttl_unused").contains("no marker"));
}

#[test]
fn a_log_without_times_gets_no_ttl() {
    let lines = asked_at(&[0, 0], &json!([marked(text("a", 10_000))]));
    let advice = on_lines(
        "ttl",
        lines
            .iter()
            .map(|line| with(line, json!({"timestamp": null}))),
    );
    assert_eq!(
        (&advice["timed"], &advice["recommended"]),
        (&json!(false), &Value::Null)
    );
}

#[test]
fn a_ttl_that_the_provider_lacks_names_its_stand_in() {
    let replay = on_lines(
        "replay --ttl 30m",
        asked_at(&[0], &json!([marked(text("a", 2_000))])),
    );
    assert!(warning(&replay, "ttl_differs").ends_with("5m stands in for 30m"));
}

#[test]
fn a_call_without_a_bill_leaves_the_others_compared_with_theirs() {
    let mut lines = asked_at(&[0, 1], &json!([marked(text("a", 10_000))]));
    let usage = json!({"input_tokens": 5, "cache_creation_input_tokens": 10_000, "cache_read_input_tokens": 0, "output_tokens": 0});
    lines[0]["response"] = json!({"usage": usage});
    for command in ["ttl", "compare", "optimize"] {
        let agreement = &on_lines(command, lines.clone())["agreement"];
        assert_eq!(agreement["requests"], 1);
        assert_near(
            number(&agreement["billed_usd"]),
            5.0 * 3e-6 + 10_000.0 * 3.75e-6,
            1e-9,
        );
    }
}

#[test]
fn pings_are_billed_and_raise_no_hit_rate_and_a_mark_on_no_layer_is_reported() {
    let scratch = Scratch::new();
    let rules = "version = 1\n[[warm]]\nevery = '4m'\nuntil = '8m'\n\
                 [[mark]]\nat = 'system'\n[[mark]]\nat = 'layer'\nlayer = 'nope'";
    let words = format!(
        "replay --strategy {}",
        scratch.file("mine.toml", rules).display()
    );
    let replay = on_lines(&words, asked_at(&[0], &text("a", 10_000).into()));
    assert_near(
        number(&replay["totals"]["tokens"]["read"]),
        2.0 * 10_000.0,
        0.01,
    );
    assert_eq!(replay["totals"]["hit_rate"], 0.0);
    assert!(warning(&replay, "unmatched_rule").starts_with("mark rule 2 (nope)"));
}

#[test]
fn a_dearer_row_is_not_called_the_cheapest() {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        asked_at(&[0, 1], &json!([marked(text("a", 10_000))])),
    );
    assert!(
        run("compare --strategy none", log)
            .stdout
            .starts_with("Nothing here")
    );
}
