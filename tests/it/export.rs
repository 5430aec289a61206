//! `export --trace`, and the files that go with the command: completions and man pages.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cost::reply;
use crate::support::*;

fn exported(scratch: &Scratch, name: &str, options: &str, logs: &Path) -> PathBuf {
    let file = scratch.path().join(name);
    let words = format!("export --trace {options}");
    let mut export = command();
    export
        .args(words.split_whitespace())
        .arg(logs)
        .arg("-o")
        .arg(&file)
        .assert()
        .success();
    file
}

fn assert_same_answers(logs: &Path, trace: &Path, loss_within: f64) {
    let asked = [
        ("cost --by day,model,project,agent", "groups"),
        ("replay", "requests"),
        ("validate", "requests"),
        ("ttl", "options"),
        ("ttl", "gaps"),
        ("compare", "rows"),
    ];
    for (words, key) in asked {
        let [before, after] = [logs, trace].map(|path| run(&format!("{words} --json"), path));
        assert_eq!(before.code, after.code, "{}", after.stderr);
        let [before, after] = [before, after]
            .map(|run| serde_json::from_str::<Value>(&run.stdout).unwrap_or_default());
        assert!(
            before[key] == after[key],
            "`{words}` differs for {}",
            logs.display()
        );
    }
    let [before, after] = [logs, trace].map(|path| number(&json("explain", path)["lost_usd"]));
    assert_near(after, before, loss_within);
}

#[test]
fn a_trace_gives_the_answers_of_its_logs() {
    let scratch = Scratch::new();
    for name in [
        "coding-agent",
        "support-bot",
        "layered-agent",
        "webhook-worker",
    ] {
        let logs = sample(name);
        assert_same_answers(&logs, &exported(&scratch, "trace.jsonl", "", &logs), 0.0);
    }
}

#[test]
#[ignore = "needs the real data"]
fn a_trace_of_real_logs_gives_their_answers() {
    let scratch = Scratch::new();
    // Only text shows how much of an edited block two sessions share.
    for (logs, loss_within) in [(real("logs"), 0.0), (real("captures"), 0.03)] {
        assert_same_answers(
            &logs,
            &exported(&scratch, "trace.jsonl", "", &logs),
            loss_within,
        );
    }
}

#[test]
fn a_trace_that_lost_its_last_lines_says_so() {
    let scratch = Scratch::new();
    let trace = exported(&scratch, "trace.jsonl", "", &sample("coding-agent"));
    let text = fs::read_to_string(trace).unwrap();
    let cut = scratch.file("cut.jsonl", text.trim_end().rsplit_once('\n').unwrap().0);
    assert!(warning(&json("cost", cut), "unreadable").contains("cut short by 1 call"));
}

#[test]
fn calls_without_ids_count_once_beside_their_trace_and_raise_a_doubt_in_a_copy() {
    let scratch = Scratch::new();
    let request =
        serde_json::json!({"model": "gpt-5", "messages": [{"role": "user", "content": "hi"}]});
    let usage = serde_json::json!({"prompt_tokens": 9, "completion_tokens": 2});
    let call =
        [serde_json::json!({"timestamp": 1_790_000_000, "request": request, "usage": usage})];
    exported(
        &scratch,
        "trace.jsonl",
        "",
        &scratch.lines("calls.jsonl", call.clone()),
    );
    assert_eq!(json("cost", scratch.path())["totals"]["requests"], 1);
    scratch.lines("copy.jsonl", call);
    let result = json("cost", scratch.path());
    assert_eq!(result["totals"]["requests"], 2);
    assert!(warning(&result, "possible_copies").contains("copy.jsonl"));
}

#[test]
fn a_trace_holds_no_prompt_text() {
    let scratch = Scratch::new();
    let logs = sample("support-bot");
    let trace = fs::read_to_string(exported(&scratch, "trace.jsonl", "", &logs)).unwrap();
    for word in ["customers", "refund", "parcel"] {
        assert!(fs::read_to_string(&logs).unwrap().contains(word));
        assert!(!trace.contains(word), "{word}");
    }
}

#[test]
fn a_request_in_two_traces_counts_once() {
    let scratch = Scratch::new();
    for name in ["coding-agent", "support-bot"] {
        let logs = sample(name);
        let whole = exported(&scratch, "whole.jsonl", "", &logs);
        let part = exported(&scratch, "part.jsonl", "--since 2026-06-01T09:10", &logs);
        for words in ["cost", "replay"] {
            assert_eq!(
                json(words, scratch.path())["totals"],
                json(words, &logs)["totals"]
            );
        }
        let joined = Scratch::new();
        let bytes = [part, whole].map(|file| fs::read(file).unwrap()).concat();
        let totals = &json("cost", joined.file("joined.jsonl", bytes))["totals"];
        assert_eq!(*totals, json("cost", &logs)["totals"]);
    }
}

#[test]
fn labels_name_users_and_intervals_are_drawn_over_them() {
    let team = Scratch::new();
    let logs = Scratch::new();
    for (label, input) in [("laptop", 100_000), ("desktop", 50_000)] {
        let log = logs.lines("log.jsonl", [reply(label, "2026-06-01T10:00:00Z", input)]);
        exported(
            &team,
            &format!("{label}.jsonl"),
            &format!("--label {label}"),
            &log,
        );
    }
    // 50,000 tokens at $3 a million, and 1,000 at $15.
    assert_eq!(
        item(
            &json("cost --by user", team.path())["groups"],
            "key",
            "desktop"
        )["usd"],
        0.165
    );
    let interval = &json("ttl", team.path())["saving"]["interval"];
    assert_eq!(
        (&interval["over"], &interval["units"]),
        (&"people".into(), &2.into())
    );
}

#[test]
fn a_trace_of_version_1_opens_whole() {
    let result = json("replay --strict", "tests/data/trace-v1.jsonl");
    // The transcript writes 10,000 tokens for 1h and reads them. The request log writes its 2,000
    // token system prompt for 5m and reads it. Each of the four has 10 plain and 100 output tokens.
    let tokens = serde_json::json!({
        "uncached": 40, "read": 12_000, "write_short": 2_000, "write_long": 10_000, "output": 400,
    });
    assert_eq!(result["billed"]["tokens"], tokens);
    assert_eq!(result["totals"]["tokens"], tokens);
    // Sonnet 4.6, a million: $3, $0.30, $3.75, $6 and $15.
    assert_near(
        number(&result["totals"]["usd"]),
        0.00012 + 0.0036 + 0.0075 + 0.06 + 0.006,
        1e-9,
    );
}

#[test]
fn a_trace_of_a_later_version_is_refused() {
    let scratch = Scratch::new();
    let trace = scratch.file("trace.jsonl", r#"{"cachereplay_trace":{"version":2}}"#);
    assert!(refusal("cost", trace).contains("a newer cachereplay wrote"));
}

#[test]
fn an_input_is_never_written_over() {
    let scratch = Scratch::new();
    let log = scratch.lines("log.jsonl", [reply("a", "2026-06-01T10:00:00Z", 10)]);
    let before = fs::read(&log).unwrap();
    let mut export = command();
    export
        .args(["export", "--trace"])
        .arg(scratch.path())
        .arg("-o")
        .arg(&log)
        .assert()
        .code(2);
    assert_eq!(fs::read(&log).unwrap(), before);
}

#[test]
fn completions_and_man_pages_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            run("completions", shell).stdout.contains("timezone"),
            "{shell}"
        );
    }
    let scratch = Scratch::new();
    assert_eq!(run("man -o", scratch.path()).code, 0);
    let page = fs::read_to_string(scratch.path().join("cachereplay-cost.1")).unwrap();
    assert!(page.contains("timezone"));
}
