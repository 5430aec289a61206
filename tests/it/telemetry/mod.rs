//! Spans and events, as tracing tools record and export them.

mod agents;
mod containers;
mod counting;
mod exports;
mod prompts;
mod real;
mod spans;

use std::ffi::OsStr;

use serde_json::Value;
pub use spans::sample_lines;

use crate::support::*;

/// The requests, then the uncached, read, short-write, long-write and output tokens.
fn counts(totals: &Value) -> (u64, [u64; 5]) {
    let kinds = ["uncached", "read", "write_short", "write_long", "output"];
    let tokens = kinds.map(|kind| totals["tokens"][kind].as_u64().unwrap());
    (totals["requests"].as_u64().unwrap(), tokens)
}

fn billed(path: impl AsRef<OsStr>) -> (u64, [u64; 5]) {
    counts(&json("cost", path)["totals"])
}

fn sessions(path: impl AsRef<OsStr>) -> Vec<String> {
    let result = json("cost --by session", path);
    let groups = list(&result["groups"]).iter();
    let mut keys: Vec<String> = groups
        .map(|it| it["key"].as_str().unwrap().into())
        .collect();
    keys.sort();
    keys
}

fn warns(result: &Value, code: &str) -> bool {
    list(&result["warnings"])
        .iter()
        .any(|it| it["code"] == code)
}

/// Each cause that lost tokens, with how many.
fn losses(path: impl AsRef<OsStr>) -> Vec<(String, u64)> {
    let result = json("explain", path);
    let loss = |it: &Value| {
        let cause = it["cause"].as_str().unwrap().to_owned();
        (cause, it["lost_tokens"].as_u64().unwrap())
    };
    let all = list(&result["causes"]).iter().map(loss);
    all.filter(|&(_, tokens)| tokens > 0).collect()
}
