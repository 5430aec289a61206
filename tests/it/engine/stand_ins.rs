//! A model that no provider lists gets the cache that fits its bills.

use serde_json::{Value, json};

use super::*;
use crate::support::{self, Scratch, warning};

/// Four requests, `seconds` apart, each 2,000 tokens longer. With `hits`, each reads the one before.
fn chat(seconds: u64, hits: bool) -> impl Iterator<Item = Value> {
    (0..4).map(move |turn| {
        let messages = conversation(turn, |turn| format!("{turn}{}", text('q', 2_000)).into());
        let details = json!({"cached_tokens": 2_000 * turn * u64::from(hits)});
        let usage = json!({"prompt_tokens": 2_000 * (turn + 1), "completion_tokens": 0, "prompt_tokens_details": details});
        let request = json!({"model": "house-large", "messages": messages});
        call("s", seconds * turn, request, usage)
    })
}

#[test]
fn the_cache_lasts_as_long_as_the_hits_show() {
    let scratch = Scratch::new();
    for (seconds, provider) in [(30, "other"), (1_200, "other-1h"), (7_200, "other-24h")] {
        let log = scratch.lines("calls.jsonl", chat(seconds, true));
        let score = support::json("validate", &log);
        assert_eq!(score["providers"][provider]["exact"], 3, "{provider}");
        assert!(warning(&score, "unlisted_model").contains("house-large"));
        assert!(!support::run("ttl", &log).stdout.contains("cache_control"));
    }
}

#[test]
fn repeats_that_read_nothing_show_that_there_is_no_cache() {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", chat(30, false));
    let replay = support::json("replay", &log);
    let tokens = &replay["totals"]["tokens"];
    assert_eq!(tokens["uncached"], 2_000 + 4_000 + 6_000 + 8_000);
    assert!(warning(&replay, "unlisted_model").contains("`no-cache`"));

    // After pauses that the usual cache would not outlast, misses show nothing.
    let log = scratch.lines("calls.jsonl", chat(1_200, false));
    assert!(warning(&support::json("replay", log), "unlisted_model").contains("`other`"));
}

#[test]
fn the_warning_names_the_commands_that_take_a_provider_file() {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", chat(30, true));
    let file = scratch.file("own.toml", "version = 1\nname = 'own'\nlike = ['other']");
    let explained = support::json("explain", &log);
    let advice = warning(&explained, "unlisted_model");
    for command in [
        "replay", "ttl", "compare", "optimize", "validate", "explain", "report", "check",
    ] {
        let run = support::run(&format!("{command} --provider {}", file.display()), &log);
        assert_eq!(advice.contains(command), run.code == 0, "{command}");
    }
}
