//! `check --strategy`: whether a log follows a strategy.

use super::*;
use crate::support::{item, refusal, run, sample};

/// The failures of a log of two sessions of three turns, whose bodies went through a planner with the
/// rules `sent_by`, when it is held to the rules `held_to`.
fn failures(sent_by: &str, held_to: &str) -> Value {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", sent_by, LAYERS);
    let line = |call: usize| {
        let session = (call / 3).to_string();
        let messages = &[&*session, "r", "2", "r", "3"][..=call % 3 * 2];
        let mut body = chat(&system(&format!("Page {call}.")), messages);
        body["tools"] = json!([{"name": "write"}, {"name": "read"}]);
        let request = applied(&planner, body, Some(&session));
        json!({"timestamp": 1_780_000_000 + 60 * call, "session": session, "request": request})
    };
    let scratch = Scratch::new();
    let strategy = scratch.file("mine.toml", format!("version = 1\n{held_to}"));
    let words = format!("check --json --strategy {}", strategy.display());
    let run = run(&words, scratch.lines("calls.jsonl", (0..6).map(line)));
    let mut result: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    assert_eq!(run.code, i32::from(result["passed"] == false));
    result["failures"].take()
}

#[test]
fn each_placement_passes_where_it_was_applied_and_is_named_where_it_was_not() {
    let sorted = format!("place = [{{layers = ['tools'], sort = true}}]\n{MARKS}");
    for (rules, words) in [
        (
            docs_with("at = 'tail'"),
            "`docs` is still in the system prompt in 6 of 6 requests",
        ),
        (
            docs_with("at = 'turn'"),
            "`docs` is still in the system prompt in 6 of 6 requests",
        ),
        (
            docs_with("refresh = 'session'"),
            "`docs` is not frozen or capped as the strategy says in 4 of 6",
        ),
        (
            docs_with("at = 'top'"),
            "the layers are in another order in 6 of 6",
        ),
        (sorted, "`tools` is in another order in 6 of 6"),
    ] {
        assert_eq!(failures(&rules, &rules), json!([]), "{rules}");
        let found = failures(MARKS, &rules);
        let message = item(&found, "check", "layout")["message"].as_str().unwrap();
        assert!(message.starts_with(words), "{found}");
    }
}

#[test]
fn other_markers_and_a_missing_tail_are_named() {
    let found = failures("mark = [{at = 'message'}]", MARKS);
    let message = item(&found, "check", "markers")["message"]
        .as_str()
        .unwrap();
    let words =
        "has 5m at the end of the history, and the strategy 1h after `docs` and 1h at the end";
    assert!(message.contains(words), "{message}");

    let found = failures(&docs_with("at = 'turn'"), &docs_with("at = 'tail'"));
    assert!(
        found[0]["message"]
            .as_str()
            .unwrap()
            .starts_with("no request ends with text")
    );
}

#[test]
fn a_log_without_bodies_cannot_be_held_to_a_strategy() {
    let why = refusal("check --strategy automatic", sample("coding-agent"));
    assert!(why.contains("do not hold each request's body"), "{why}");
}
