//! Agents' own stores, usage tables and block-hash traces. All fixtures are synthetic.

mod call_tables;
mod cline;
mod codex;
mod copies;
mod databases;
mod drift;
#[cfg(feature = "polars")]
mod exports;
mod folders;
mod gemini_cli;
mod headless;
#[cfg(feature = "polars")]
mod ledger;
mod openclaw;
mod opencode;
mod pi;
mod qwen_code;
#[cfg(feature = "polars")]
mod table_batches;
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

/// The result of `cost`, which must not depend on how thoroughly the lines are read.
fn cost_either_way(path: impl AsRef<OsStr>) -> Value {
    let quick = json("cost", &path);
    assert_eq!(quick, json("cost --strict", &path));
    quick
}

fn codes(result: &Value) -> Vec<&str> {
    list(&result["warnings"])
        .iter()
        .map(|warning| warning["code"].as_str().unwrap())
        .collect()
}

fn warns(result: &Value, code: &str) -> bool {
    list(&result["warnings"])
        .iter()
        .any(|warning| warning["code"] == code)
}

/// What each call is to its session, in time order, as an exported trace says.
fn roles(path: impl AsRef<OsStr>) -> Vec<String> {
    let scratch = Scratch::new();
    let trace = scratch.path().join("trace.jsonl");
    let run = run(&format!("export --trace -o {}", trace.display()), path);
    assert_eq!(run.code, 0, "{}", run.stderr);
    let text = std::fs::read_to_string(trace).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    let of_kind = |kind| lines.iter().filter_map(move |line: &Value| line.get(kind));
    let role = |call: &Value| {
        let thread = of_kind("thread")
            .find(|it| it["n"] == call["thread"])
            .unwrap();
        let role = match (thread["agent"].as_str(), &thread["branch"]) {
            (Some("subagent"), _) => "subagent",
            (_, Value::String(_)) => "apart",
            _ if call["turn"] == true => "turn",
            _ => "step",
        };
        let compacted = if call["compacted"] == true {
            " compacted"
        } else {
            ""
        };
        format!("{role}{compacted}")
    };
    of_kind("call").map(role).collect()
}

/// What each request of a replay read, in time order.
fn reads(replay: &Value) -> Vec<u64> {
    list(&replay["requests"])
        .iter()
        .map(|row| row["simulated"]["read"].as_u64().unwrap())
        .collect()
}

#[test]
#[ignore = "needs the real data"]
fn real_logs_give_their_known_totals_on_every_path() {
    let expected = read_json(&shared("data/expected.json"));
    for logs in ["logs/pi", "logs/opencode", "logs/gemini-cli"] {
        let replay = json("replay", real(logs));
        let expected = counts(&expected[logs]);
        assert_eq!(billed(real(logs)), expected, "{logs}");
        assert_eq!(
            counts(&json("cost --strict", real(logs))["totals"]),
            expected,
            "{logs}"
        );
        assert_eq!(counts(&replay["billed"]), expected, "{logs}");
        assert_eq!(counts(&replay["totals"]), expected, "{logs}");
    }
}

#[test]
#[ignore = "needs the real data"]
fn real_clients_own_logs_give_their_true_bills() {
    for run in [
        "codex/sse",
        "codex/websocket",
        "hermes/no-misses",
        "openclaw/sonnet-4-6",
        "pi/gpt-6.2-sol",
        "pi/opus-5-5-threads",
        "pi/ping-and-expiry",
        "pi/plain",
    ] {
        let result = cost_either_way(real(&format!("clients/{run}/home")));
        let truth = read_json(&real(&format!("clients/{run}/truth.json")));
        assert_eq!(result["totals"]["tokens"], truth["tokens"], "{run}");
        assert!(!codes(&result).contains(&"lower_bound"), "{run}");
    }
    // These made title, routing or compression calls that their own logs lack.
    for run in ["opencode/plain", "opencode/sonnet-4-6", "gemini/auto"] {
        let result = cost_either_way(real(&format!("clients/{run}/home")));
        assert!(codes(&result).contains(&"lower_bound"), "{run}");
    }
}
