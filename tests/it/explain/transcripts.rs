//! What bills alone show.

use super::*;
use crate::support::{assert_near, number};

/// A Claude Code reply so many `minutes` after ten, which wrote at the TTL `5m` or `1h`.
fn reply(minutes: u32, read: u64, (written, ttl): (u64, &str)) -> Value {
    let usage = json!({
        "input_tokens": 3,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {format!("ephemeral_{ttl}_input_tokens"): written},
        "output_tokens": 100,
    });
    json!({
        "type": "assistant", "sessionId": "s", "version": "2.1.0",
        "timestamp": format!("2026-06-01T{}:{:02}:00Z", 10 + minutes / 60, minutes % 60),
        "message": {"id": format!("msg_{minutes}"), "model": MODEL, "usage": usage},
    })
}

/// Two healthy requests that leave 51,000 tokens cached for five minutes, and then `third`.
fn after_two(third: Value) -> [Value; 3] {
    [
        reply(0, 0, (50_000, "5m")),
        reply(1, 50_000, (1_000, "5m")),
        third,
    ]
}

#[test]
fn a_miss_after_a_pause_is_expired_and_priced_over_a_hit() {
    let miss = only(after_two(reply(20, 0, (52_000, "5m"))), "msg_20 expired -");
    assert_eq!(miss["lost_tokens"], 51_000);
    assert_near(number(&miss["usd"]), 51_000.0 * REWRITE_USD, 1e-9);
}

#[test]
fn an_agents_user_is_told_only_of_fixes_that_the_agent_allows() {
    // Pings would be cheaper, but Claude Code cannot send them.
    let result = explain(after_two(reply(8, 0, (52_000, "5m"))));
    let expired = support::item(&result["causes"], "cause", "expired");
    assert_says(&expired["fix"], r#""promptCacheTtl": "1h""#);
    // At 1h, 52,000 tokens are written once at $6 a million, and 50,000 and 51,000 read at $0.30.
    // As billed, 103,000 were written at $3.75 and 50,000 read.
    let saved = 103_000.0 * 3.75 - 52_000.0 * 6.0 - 51_000.0 * 0.3;
    assert_near(number(&expired["saving_usd"]), saved / 1e6, 1e-6);
}

#[test]
fn a_live_miss_says_what_the_log_allows() {
    let missed = || reply(2, 10_000, (42_000, "5m"));
    assert_says(
        &only(after_two(missed()), "msg_2 unexplained -")["detail"],
        "10.0k",
    );
    only(
        after_two(reply(2, 10_000, (2_000, "5m"))),
        "msg_2 compaction history",
    );

    let mut upgraded = missed();
    upgraded["version"] = "2.2.0".into();
    let result = explain(after_two(upgraded));
    assert_eq!(named(&result), ["msg_2 layer_changed system"]);
    assert_eq!(
        [
            &result["version_changes"][0]["from"],
            &result["version_changes"][0]["to"]
        ],
        ["2.1.0", "2.2.0"]
    );

    let mut switched = reply(2, 0, (52_000, "5m"));
    switched["message"]["model"] = "claude-opus-4-6".into();
    only(after_two(switched), "msg_2 model_changed -");
}

#[test]
fn the_providers_reason_comes_before_an_expiry_and_saves_nothing_alone() {
    let mut labelled = reply(20, 0, (52_000, "5m"));
    labelled["message"]["diagnostics"] = json!({"cache_miss_reason": {"type": "tools_changed"}});
    let result = explain(after_two(labelled));
    assert_eq!(named(&result), ["msg_20 tools_changed tools"]);
    assert_eq!(faults(&result)[0]["also"], json!(["expired"]));
    assert_eq!(
        support::item(&result["causes"], "cause", "tools_changed")["saving_usd"],
        0.0
    );
}

#[test]
fn a_drop_from_one_hour_to_five_minutes_is_dated_and_priced() {
    let result = explain([
        reply(0, 0, (50_000, "1h")),
        reply(20, 50_000, (1_000, "1h")),
        reply(21, 51_000, (1_000, "5m")),
        reply(40, 0, (53_000, "5m")),
        reply(160, 0, (54_000, "5m")),
    ]);
    let [drop] = list(&result["ttl_drops"]) else {
        panic!("{}", result["ttl_drops"])
    };
    assert_says(&drop["at"], "2026-06-01T10:21");
    // An hour would have outlasted the pause of 19 minutes, but not that of two hours.
    assert_eq!(
        json!([drop["version"], drop["misses"]]),
        json!(["2.1.0", 1])
    );
    assert_near(number(&drop["usd"]), 52_000.0 * REWRITE_USD, 1e-9);
}

#[test]
fn a_change_of_effort_is_named_and_priced() {
    let mut lines = after_two(reply(2, 0, (52_000, "5m")));
    for (line, effort) in lines.iter_mut().zip(["high", "high", "low"]) {
        line["effort"] = effort.into();
    }
    let result = explain(lines);
    assert_eq!(named(&result), ["msg_2 settings_changed settings"]);
    assert_says(&faults(&result)[0]["detail"], "from high to low");
    assert_near(
        saving(&result, "settings_changed"),
        51_000.0 * REWRITE_USD,
        1e-6,
    );
}

#[test]
fn a_prompt_that_shrank_for_no_known_reason_promises_no_saving() {
    let result = explain(after_two(reply(2, 10_000, (39_000, "5m"))));
    assert_eq!(
        group(&result, "history_rewritten")["saving_usd"],
        Value::Null
    );
}
