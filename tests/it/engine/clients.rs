//! Each client is advised apart, and only of what it can set.

use serde_json::json;

use super::*;
use crate::support::{self, Scratch, assert_near, item, list, number};

#[test]
fn one_clients_setting_is_not_credited_with_anothers_saving() {
    let scratch = Scratch::new();
    scratch.lines("app.jsonl", jobs(8));
    scratch.lines(
        "agent.jsonl",
        [reply("s", 0, 0, 20_000), reply("s", 30, 20_000, 1_000)],
    );
    let ttl = support::json("ttl", scratch.path());
    let agent = item(&ttl["clients"], "client", "claude-code");
    assert_eq!(
        (&agent["recommended"], number(&agent["saving"]["usd"])),
        (&json!("5m"), 0.0)
    );
    // 21,000 tokens would be written at $6 in place of $3.75.
    let long = item(&agent["options"], "name", "1h");
    assert_near(number(&long["saving_usd"]), -21_000.0 * 2.25 / 1e6, 1e-9);

    // Eight 5m writes become one 1h write and seven reads.
    let application = item(&ttl["clients"], "client", "request-log");
    assert_eq!(application["recommended"], "1h");
    let saving = 150_000.0 * (8.0 * 3.75 - 6.0 - 7.0 * 0.3) / 1e6;
    assert_near(number(&application["saving"]["usd"]), saving, 1e-9);
    let report = support::run("report", scratch.path()).stdout;
    assert!(
        report.contains("cache_control.ttl") && !report.contains("promptCacheTtl"),
        "{report}"
    );
}

#[test]
fn chat_completions_is_not_advised_the_ttl_that_needs_responses() {
    let scratch = Scratch::new();
    let log_with = |key: &str| {
        let calls = (0..6).map(|turn| {
            let messages = conversation(turn, |turn| format!("question {turn}").into());
            let request = json!({"model": "gpt-6.1-sol", key: messages});
            let size = 50_000 + 10 * turn;
            call("s", 4 * 3_600 * turn, request, openai_usage(size, 0, size))
        });
        scratch.lines("calls.jsonl", calls)
    };
    assert_eq!(
        support::json("ttl", log_with("input"))["recommended"],
        "12h"
    );
    let log = log_with("messages");
    let ttl = support::json("ttl", &log);
    assert_eq!(item(&ttl["options"], "name", "12h")["settable"], false);
    for command in ["explain", "optimize", "report"] {
        let said = support::run(command, &log).stdout;
        assert!(!said.contains("12h"), "{said}");
    }
}

#[test]
fn an_agents_user_is_told_that_a_strategy_is_no_setting() {
    let scratch = Scratch::new();
    let replies = (0..6).map(|turn| reply("s", 400 * turn, 0, 50_000 + turn));
    let log = scratch.lines("log.jsonl", replies);
    assert!(
        support::warning(&support::json("optimize", &log), "not_a_setting").contains("Claude Code")
    );
    let report = support::json("report", &log);
    assert!(
        list(&report["changes"])
            .iter()
            .all(|change| change["option"] == "1h")
    );
}
