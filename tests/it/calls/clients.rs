//! The request logs of real clients, billed by an independent model of each provider's cache.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::support::{assert_near, number};

const RECORDINGS: [&str; 13] = [
    "aider/sonnet-4-5",
    "codex/sse",
    "codex/websocket",
    "gemini/auto",
    "hermes/no-misses",
    "hermes/subagent",
    "openclaw/sonnet-4-6",
    "opencode/plain",
    "opencode/sonnet-4-6",
    "pi/gpt-6.2-sol",
    "pi/opus-5-5-threads",
    "pi/ping-and-expiry",
    "pi/plain",
];

fn calls(recording: &str) -> PathBuf {
    support::real(&format!("clients/{recording}/calls.jsonl"))
}

#[test]
#[ignore = "needs the real data"]
fn nine_in_ten_reads_of_each_client_are_close() {
    for recording in RECORDINGS {
        let result = support::json("validate --strict", calls(recording));
        // The server that billed these calls cached nothing under 1,024 tokens, whatever the model.
        let is_too_short = |request: &&Value| {
            let predicted = request["predicted_read"].as_u64();
            predicted.is_some_and(|read| (1..1_024).contains(&read))
        };
        let too_short = support::list(&result["requests"])
            .iter()
            .filter(is_too_short)
            .count();
        let close = number(&result["close"]);
        let compared = number(&result["compared"]) - too_short as f64;
        assert!(
            compared > 0.0 && close >= 0.9 * compared,
            "{recording}: {close} of {compared}"
        );
        assert!(
            !result["warnings"].to_string().contains("format_drift"),
            "{recording}"
        );
    }
}

#[test]
#[ignore = "needs the real data"]
fn a_clients_preset_costs_what_the_client_was_billed() {
    for recording in [
        "codex/sse",
        "hermes/no-misses",
        "openclaw/sonnet-4-6",
        "pi/opus-5-5-threads",
        "pi/plain",
    ] {
        let (client, _) = recording.split_once('/').unwrap();
        let usd = |words: &str| number(&support::json(words, calls(recording))["totals"]["usd"]);
        assert_near(
            usd(&format!("replay --strategy {client}")),
            usd("cost"),
            0.05,
        );
    }
}

/// The JSON pointers of all that is marked under `value`.
fn marked_places(value: &Value, pointer: &str) -> Vec<String> {
    let own = value.get("cache_control").map(|_| pointer.to_owned());
    let inner = ["tools", "system", "messages", "content"]
        .into_iter()
        .flat_map(|key| {
            let items = value[key].as_array().into_iter().flatten().enumerate();
            items.flat_map(move |(index, item)| {
                marked_places(item, &format!("{pointer}/{key}/{index}"))
            })
        });
    own.into_iter().chain(inner).collect()
}

#[test]
#[ignore = "needs the real data"]
fn a_clients_preset_puts_the_markers_where_the_client_did() {
    let scratch = Scratch::new();
    for recording in [
        "hermes/no-misses",
        "hermes/subagent",
        "openclaw/sonnet-4-6",
        "pi/plain",
    ] {
        let (client, _) = recording.split_once('/').unwrap();
        for (line, number) in fs::read_to_string(calls(recording))
            .unwrap()
            .lines()
            .zip(1..)
        {
            let sent = serde_json::from_str::<Value>(line).unwrap()["request"].take();
            let body = scratch.file("body.json", sent.to_string());
            let planned = support::json(&format!("plan --strategy {client}"), body);
            assert_eq!(
                marked_places(&planned, ""),
                marked_places(&sent, ""),
                "{recording}:{number}"
            );
        }
    }
}
