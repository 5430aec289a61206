//! Real transcripts and real API calls.

use std::fs;

use super::*;
use crate::support::{assert_near, item, number, real};

#[test]
#[ignore = "needs the real data"]
fn the_causes_add_up_and_no_labelled_change_passes_for_an_expiry() {
    let logs = real("logs/claude-code");
    let result = support::json("explain", &logs);
    let sum = |key: &str| {
        list(&result[key])
            .iter()
            .map(|it| number(&it["usd"]))
            .sum::<f64>()
    };
    assert_near(sum("causes"), number(&result["lost_usd"]), 1e-9);
    assert_near(sum("misses"), number(&result["lost_usd"]), 1e-9);
    // The docs give this share as 30%.
    assert!(number(&item(&result["causes"], "cause", "unexplained")["usd"]) < 0.31 * sum("causes"));

    let mut labelled = 0;
    for file in walkdir::WalkDir::new(logs)
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file())
    {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        for line in text
            .lines()
            .filter(|line| line.contains("cache_miss_reason"))
        {
            let message = &serde_json::from_str::<Value>(line).unwrap()["message"];
            let cause = match message["diagnostics"]["cache_miss_reason"]["type"].as_str() {
                Some("tools_changed") => "tools_changed",
                Some("system_changed") => "layer_changed",
                Some("messages_changed") => "history_rewritten",
                _ => continue,
            };
            let miss = item(&result["misses"], "id", message["id"].as_str().unwrap());
            assert!(
                miss["cause"] == cause || list(&miss["also"]).contains(&cause.into()),
                "{miss}"
            );
            assert_ne!(miss["cause"], "expired");
            labelled += 1;
        }
    }
    assert!(labelled >= 10);
}

#[test]
#[ignore = "needs the real data"]
fn letta_loses_its_history_to_dropped_thinking() {
    let log = real("captures/anthropic/letta--memgpt1.jsonl");
    let result = support::json("explain", &log);
    let replay = support::json("replay", &log);
    // The calls, from 0, whose bills show a read that ends with the system prompt.
    for call in [3, 5, 7, 13, 18] {
        let miss = item(
            &result["misses"],
            "id",
            replay["requests"][call]["id"].as_str().unwrap(),
        );
        assert_eq!(miss["cause"], "history_rewritten");
        assert_says(&miss["detail"], "thinking");
    }
}

#[test]
#[ignore = "needs the real data"]
fn claude_codes_billing_block_is_not_blamed() {
    for version in ["v0", "v0-latest", "v0.2.76", "v0.2.79", "v0.2.81"] {
        let log = real(&format!(
            "captures/anthropic/braintrust--claude-agent-sdk-{version}.jsonl"
        ));
        assert!(
            fs::read_to_string(&log)
                .unwrap()
                .contains("x-anthropic-billing-header")
        );
        for miss in faults(&support::json("explain", &log)) {
            assert!(
                miss["part"] != "system" && !miss.to_string().contains("timestamp"),
                "{miss}"
            );
        }
    }
}
