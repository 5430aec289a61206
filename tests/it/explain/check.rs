//! The gate: its exit codes, and what it names.

use std::fs;
use std::path::Path;

use super::*;
use crate::support::{refusal, run};

/// The failures of a check, whose exit code must agree with them.
fn failures(words: &str, lines: Vec<Value>) -> Vec<Value> {
    let run = run(
        &format!("{words} --json"),
        Scratch::new().lines("calls.jsonl", lines),
    );
    let result: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let failures = list(&result["failures"]).to_vec();
    assert_eq!(
        (run.code, &result["passed"]),
        (!failures.is_empty() as i32, &json!(failures.is_empty()))
    );
    failures
}

fn checks(failures: &[Value]) -> Value {
    failures
        .iter()
        .map(|failure| json!([failure["check"], failure["layer"]]))
        .collect()
}

fn healthy() -> Vec<Value> {
    chat(|_, _| ())
}

fn save(lines: Vec<Value>, path: &Path) {
    assert_eq!(
        failures(&format!("check --save-baseline {}", path.display()), lines).len(),
        0
    );
}

#[test]
fn limits_pass_a_healthy_log_and_name_the_layer_of_a_broken_one() {
    // Prompts grow from about 3,400 to 5,800 tokens, 23,000 in all. Healthy, only 5,800 are written:
    // 75% are read, for $0.027. With the clock all are written, for $0.086.
    for (words, check) in [
        ("check --min-hit-rate 0.7", "min_hit_rate"),
        ("check --min-hit-rate 70%", "min_hit_rate"),
        ("check --max-usd 0.05", "max_usd"),
        ("check --forbid expired,timestamp", "forbid"),
        ("check", "forbid"),
    ] {
        assert_eq!(checks(&failures(words, healthy())), json!([]));
        assert_eq!(
            checks(&failures(words, chat(clock))),
            json!([[check, "clock"]])
        );
    }
    assert_eq!(
        failures("check --forbid tools_changed", chat(clock)).len(),
        0
    );
}

#[test]
fn a_forbidden_cause_cannot_hide_behind_another() {
    let lines = chat(|turn, line| {
        clock(turn, line);
        line["request"]["tools"][0] = tool(&format!("tool{turn}"));
    });
    assert_says(
        &failures("check --forbid timestamp", lines)[0]["message"],
        "behind tools_changed",
    );
}

#[test]
fn a_baseline_holds_no_text_and_catches_drift_and_cost() {
    let scratch = Scratch::new();
    let path = scratch.path().join("baseline.json");
    save(healthy(), &path);
    let saved = fs::read_to_string(&path).unwrap();
    assert!(
        saved.contains("\"version\": 2") && !saved.contains("policy") && !saved.contains("search")
    );

    let words = format!("check --baseline {}", path.display());
    assert_eq!(failures(&words, healthy()).len(), 0);
    let reworded = chat(|_, line| {
        rewrite(system(&mut line["request"]), |text| {
            text.replace("part aa", "none")
        })
    });
    assert_eq!(
        checks(&failures(&words, reworded)),
        json!([["drift", "identity"]])
    );
    let retooled = chat(|_, line| line["request"]["tools"][1] = tool("amend"));
    assert_eq!(
        checks(&failures(&words, retooled)),
        json!([["drift", "tools"]])
    );

    // A new line on top leaves the text under it as it was.
    assert_eq!(
        checks(&failures(&words, chat(clock))),
        json!([["cost_per_request", "clock"]])
    );

    // With every request expired, the cost is about three times the healthy one.
    let slow = || chat(|turn, line| *line = delayed(line.take(), 600 * turn as u64));
    assert_eq!(
        checks(&failures(&words, slow())),
        json!([["cost_per_request", null]])
    );
    assert_eq!(
        failures(&format!("{words} --tolerance 300%"), slow()).len(),
        0
    );
}

#[test]
fn a_layer_that_changes_by_session_is_free_to_differ() {
    let release = |notes: [&str; 2]| {
        let line = |(session, turn): (usize, usize)| {
            let mut line = bare(&format!("c{session}"), turn);
            rewrite(system(&mut line["request"]), |text| {
                format!("{text}# Memory\n{}", notes[session])
            });
            marked(line)
        };
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(line).to_vec()
    };
    let scratch = Scratch::new();
    let path = scratch.path().join("baseline.json");
    save(release(["Likes tea.", "Has a cat."]), &path);
    let words = format!("check --baseline {}", path.display());
    for notes in [["Lives in Lyon.", "Is new."], ["Is new."; 2]] {
        assert_eq!(checks(&failures(&words, release(notes))), json!([]));
    }
}

#[test]
fn what_cannot_be_checked_is_an_error_and_no_pass() {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", healthy());
    for (content, words) in [
        ("", "--save-baseline"),
        ("[1", "--save-baseline"),
        (r#"{"version":3}"#, "version 3"),
    ] {
        let path = scratch.file("baseline.json", content);
        let message = refusal(&format!("check --baseline {}", path.display()), &log);
        assert!(
            message.contains("baseline.json") && message.contains(words),
            "{message}"
        );
    }
    assert!(refusal(&format!("check --save-baseline {}", log.display()), &log).contains("inputs"));
    assert!(refusal("check --min-hit-rate 80", &log).contains("80%"));
    assert!(refusal("check --max-usd NaN", &log).contains("dollars"));
    assert!(refusal("check --forbid clock", &log).contains("timestamp"));
    let unpriced = scratch.lines(
        "new.jsonl",
        chat(|_, line| line["request"]["model"] = "new-model".into()),
    );
    assert!(refusal("check --max-usd 1", unpriced).contains("--prices"));
}

#[test]
fn a_gate_on_cost_alone_passes_an_intended_edit_and_fails_a_clock() {
    let scratch = Scratch::new();
    let path = scratch.path().join("baseline.json");
    save(healthy(), &path);
    let words = format!("check --baseline {} --cost-only", path.display());
    let edited =
        chat(|_, line| rewrite(system(&mut line["request"]), |it| format!("Be kind.\n{it}")));
    assert_eq!(checks(&failures(&words, edited)), json!([]));
    assert_eq!(
        checks(&failures(&words, chat(clock))),
        json!([["cost_per_request", "clock"]])
    );
}

#[test]
fn skipped_lines_leave_a_verdict_only_if_they_could_not_change_it() {
    // The chat costs $0.027 and reads 75% of 23,000 tokens. One more call of 5,800 tokens would cost
    // at most $0.035, and leave a hit rate between 60% and 80%.
    let scratch = Scratch::new();
    let bad = json!({"timestamp": "noon", "request": {"messages": []}});
    let log = scratch.lines("calls.jsonl", healthy().into_iter().chain([bad]));
    for (words, code) in [
        ("check --max-usd 0.02", 1),
        ("check --max-usd 0.04", 2),
        ("check --max-usd 0.07", 0),
        ("check --min-hit-rate 55%", 0),
        ("check --min-hit-rate 70%", 2),
        ("check --min-hit-rate 77%", 2),
        ("check --min-hit-rate 85%", 1),
        ("check", 2),
    ] {
        assert_eq!(run(words, &log).code, code, "{words}");
    }
}
