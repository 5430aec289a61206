//! Agents' own stores, usage tables and block-hash traces. All fixtures are synthetic.

mod copies;
mod databases;
#[cfg(feature = "polars")]
mod exports;
mod folders;
mod gemini_cli;
#[cfg(feature = "polars")]
mod ledger;
mod opencode;
mod pi;
#[cfg(feature = "polars")]
mod tables;
mod traces;
mod usage_reports;
mod usage_shapes;

use std::ffi::OsStr;

use serde_json::Value;

use crate::support::*;

const SONNET: &str = "claude-sonnet-4-6";

/// Unix milliseconds, `seconds` after 2026-06-01T10:00:00Z.
fn at(seconds: u64) -> u64 {
    (1_780_308_000 + seconds) * 1_000
}

/// The requests, then the uncached, read, short-write, long-write and output tokens.
fn counts(totals: &Value) -> (u64, [u64; 5]) {
    let kinds = ["uncached", "read", "write_short", "write_long", "output"];
    let tokens = kinds.map(|kind| totals["tokens"][kind].as_u64().unwrap());
    (totals["requests"].as_u64().unwrap(), tokens)
}

fn billed(path: impl AsRef<OsStr>) -> (u64, [u64; 5]) {
    counts(&json("cost", path)["totals"])
}

fn warns(result: &Value, code: &str) -> bool {
    list(&result["warnings"]).iter().any(|warning| warning["code"] == code)
}

/// What each request of a replay read, in time order.
fn reads(replay: &Value) -> Vec<u64> {
    list(&replay["requests"]).iter().map(|row| row["simulated"]["read"].as_u64().unwrap()).collect()
}

#[test]
#[ignore = "needs the real data"]
fn real_logs_give_their_known_totals_on_every_path() {
    let expected = read_json(&shared("data/expected.json"));
    for logs in ["logs/pi", "logs/opencode", "logs/gemini-cli"] {
        let (replay, expected) = (json("replay", real(logs)), counts(&expected[logs]));
        assert_eq!(billed(real(logs)), expected, "{logs}");
        assert_eq!(counts(&json("cost --strict", real(logs))["totals"]), expected, "{logs}");
        assert_eq!(counts(&replay["billed"]), expected, "{logs}");
        assert_eq!(counts(&replay["totals"]), expected, "{logs}");
    }
}
