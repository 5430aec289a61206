//! A Claude model that no table has. Claude's multiples of the input price are 1.25 for a 5m write
//! and 2 for a 1h write; a read is 0.1 for the family of Haiku.

use std::path::PathBuf;

use serde_json::json;

use super::reply;
use crate::support::{Scratch, assert_near, item, json, number, run};

/// Four requests of 100,000 tokens, 15 minutes apart, each written anew for 5m.
fn pauses(model: &str, session: &str) -> Vec<serde_json::Value> {
    let line = |turn: u64| {
        let mut line = reply(session, 900 * turn, 0, 100_000);
        line["message"]["model"] = json!(model);
        line
    };
    (0..4).map(line).collect()
}

fn log(scratch: &Scratch) -> PathBuf {
    scratch.lines("new.jsonl", pauses("claude-haiku-9", "new"))
}

/// As recorded: 4 x 1.25 = 5. Under 1h: one write at 2 and three reads at 0.1, which is 2.3.
const SAVING: f64 = (5.0 - 2.3) / 5.0;

#[test]
fn it_gets_ttl_advice_in_shares_and_no_dollars() {
    let scratch = Scratch::new();
    let result = json("ttl", log(&scratch));
    assert_eq!(result["recommended"], "1h");
    assert_eq!(result["recorded_usd"], 0.0);
    let changes = &result["unpriced_shares"]["changes"];
    let long = item(changes, "name", "1h on every marker, in Claude Code");
    assert_near(number(&long["saving_share"]), SAVING, 1e-3);
    let text = run("ttl", log(&scratch)).stdout;
    assert!(text.contains("promptCacheTtl") && text.contains("assume"));
    assert!(!text.contains('$'), "{text}");
}

#[test]
fn every_command_gives_the_same_share() {
    let scratch = Scratch::new();
    for command in ["explain", "report"] {
        let shares = &json(command, log(&scratch))["unpriced_shares"];
        let expired = item(&shares["causes"], "cause", "expired");
        assert_near(number(&expired["saving_share"]), SAVING, 1e-3);
    }
    let shares = &json("compare --ttl 1h", log(&scratch))["unpriced_shares"];
    assert_near(number(&shares["changes"][0]["saving_share"]), SAVING, 1e-3);
    let optimum = json("optimize", log(&scratch));
    assert!(number(&optimum["unpriced_shares"]["changes"][0]["saving_share"]) >= SAVING - 1e-3);
    assert_ne!(optimum["changes"], json!([]));
}

#[test]
fn it_leaves_the_dollars_of_priced_models_alone() {
    let scratch = Scratch::new();
    let priced = scratch.lines("old.jsonl", pauses(super::SONNET, "old"));
    log(&scratch);
    let both = json("ttl", scratch.path());
    assert_eq!(both["saving"]["usd"], json("ttl", &priced)["saving"]["usd"]);
    assert_eq!(both["unpriced_shares"]["requests"], 4);
    assert_eq!(json("ttl", &priced).get("unpriced_shares"), None);
    let is_lower_bound = |logs| run("explain", logs).stdout.contains("cost at least $");
    assert!(is_lower_bound(scratch.path()) && !is_lower_bound(&priced));
}
