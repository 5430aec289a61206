use serde_json::{Value, json};

use super::{call, simulated, warns};
use crate::support::{
    Scratch, assert_near, item, json, list, number, real, refusal, run, sample, warning,
};

const SONNET: &str = "claude-sonnet-4-6";

/// Replays one prompt that was sent with `ttl` at minutes 0, 1 and 20.
fn replay(flags: &str, ttl: &str) -> Value {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        [0, 1, 20].map(|minute| call(minute, SONNET, ttl)),
    );
    json(&format!("replay {flags}"), log)
}

#[test]
fn a_move_plans_markers_again_under_the_new_rules() {
    // An hour is no wish for 12h, and the default 30m outlasts the pause of 19 minutes.
    let openai = replay("--provider openai", "1h");
    assert_eq!(simulated(&openai, "write_short"), [10_000, 0, 0]);
    assert_eq!(simulated(&openai, "read"), [0, 10_000, 10_000]);
    // GPT-6.2 Sol: a write at $2.50 a million and two reads at $0.10.
    assert_near(number(&openai["totals"]["usd"]), 0.025 + 0.002, 1e-9);

    assert_eq!(
        simulated(&replay("--provider bedrock", "1h"), "write_long"),
        [10_000, 0, 0]
    );

    let gemini = replay("--provider gemini", "5m");
    assert_eq!(simulated(&gemini, "uncached"), [10_000, 0, 10_000]);
    assert!(warning(&gemini, "best_effort").contains("ceiling"));
}

#[test]
fn a_cache_without_prices_of_its_own_keeps_the_recorded_models() {
    // Sonnet 4.6: plain input at $3 a million and reads at $0.30.
    assert_near(
        number(&replay("--provider ideal", "5m")["totals"]["usd"]),
        0.03 + 0.006,
        1e-9,
    );
    // 156 blocks of 64 fit, but in 5k only 78.
    assert_eq!(
        simulated(&replay("--provider self-hosted", "5m"), "read"),
        [0, 9_984, 9_984]
    );
    assert_eq!(
        simulated(&replay("--provider self-hosted:0.005M", "5m"), "read"),
        [0, 4_992, 4_992]
    );
}

#[test]
fn repricing_across_tokenizers_states_its_factor() {
    let newer = replay("--model claude-opus-5", "5m");
    assert_eq!(simulated(&newer, "write_short"), [13_000, 0, 13_000]);
    assert!(warning(&newer, "tokenizer").contains("1.30"));
    assert!(warning(&replay("--model gpt-4o", "5m"), "tokenizer").contains("1.00"));
    assert!(!warns(
        &replay("--model claude-haiku-4-5", "5m"),
        "tokenizer"
    ));
}

#[test]
fn one_hour_at_qwen_is_clamped_with_a_warning_whoever_asks() {
    for (flags, recorded) in [
        ("--model qwen3.7-max --ttl 1h", "5m"),
        ("--model qwen3.7-max", "1h"),
    ] {
        let result = replay(flags, recorded);
        assert!(warning(&result, "ttl_clamped").contains("clamped to 5m"));
        assert_eq!(simulated(&result, "write_short"), [10_000, 0, 10_000]);
        // Two writes at $3.125 a million, and a marked read at $0.25.
        assert_near(number(&result["totals"]["usd"]), 0.0625 + 0.0025, 1e-9);
    }
    assert!(!warns(&replay("--model qwen3.7-max", "5m"), "ttl_clamped"));
    assert!(!warns(&replay("--model qwen4-max", "1h"), "ttl_clamped"));
}

#[test]
fn a_failover_starts_cold_and_leaves_the_first_cache_warm() {
    let on_bedrock = "global.anthropic.claude-sonnet-4-6";
    let route = [
        (0, SONNET),
        (1, on_bedrock),
        (2, on_bedrock),
        (3, SONNET),
        (4, "qwen3.7-max"),
    ];
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        route.map(|(minute, model)| call(minute, model, "1h")),
    );
    let result = json("replay", log);
    assert_eq!(simulated(&result, "read"), [0, 0, 10_000, 10_000, 0]);
    assert_eq!(simulated(&result, "write_long"), [10_000, 10_000, 0, 0, 0]);
    assert!(warning(&result, "ttl_clamped").contains("qwen"));
}

#[test]
fn ttl_advises_on_thirty_minutes_against_twelve_hours() {
    let scratch = Scratch::new();
    let hourly = (10..20).map(|hour| {
        let mut line = call(hour, SONNET, "5m");
        line["timestamp"] = json!(format!("2026-12-01T{hour}:00:00Z"));
        line
    });
    let result = json(
        "ttl --model gpt-6-sol",
        scratch.lines("calls.jsonl", hourly),
    );
    let usd = |name| number(&item(&result["options"], "name", name)["usd"]);
    // Ten writes at $2.50 a million, or one at $5 and nine reads at $0.20.
    assert_near(usd("30m"), 0.25, 1e-9);
    assert_near(usd("12h"), 0.05 + 0.018, 1e-9);
    assert_eq!(result["recommended"], "12h");
}

#[test]
fn a_best_effort_cache_is_shown_beside_its_ceiling_at_each_gap() {
    // One prompt three times: the provider reads 8,000 of its 10,000 tokens, and then none.
    let calls = [(0, 0), (1, 8_000), (21, 0)].map(|(minute, read)| {
        let mut line = call(minute, "gpt-4o", "5m");
        line["response"]["usage"] =
            json!({"input_tokens": 10_000 - read, "cache_read_input_tokens": read, "output_tokens": 0});
        line
    });
    let scratch = Scratch::new();
    let result = json("ttl", scratch.lines("calls.jsonl", calls));
    for (gap, billed) in [("1m", 0.8), ("30m", 0.0)] {
        let row = item(&result["best_effort"], "up_to", gap);
        assert_eq!(row["hit_rate"], billed);
        assert_near(number(&row["ceiling"]), 1.0, 0.01);
    }
}

#[test]
fn a_list_of_capacities_gives_a_curve() {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        [0, 1].map(|minute| call(minute, SONNET, "5m")),
    );
    let result = json("replay --capacity 1M,640,6.4k", &log);
    let point = |point: &Value| (number(&point["capacity"]), number(&point["tokens"]["read"]));
    let points: Vec<_> = list(&result["curve"]).iter().map(point).collect();
    assert_eq!(points, [(640.0, 640.0), (6_400.0, 6_400.0), (1e6, 9_984.0)]);
    assert_eq!(result["unbounded"]["tokens"]["read"], 9_984);
    assert!(run("replay --capacity 6.4k", &log).stdout.contains("32.0%")); // 6,400 of 20,000
}

#[test]
fn a_capacity_that_makes_no_sense_is_refused() {
    let log = sample("support-bot");
    assert!(refusal("replay --provider self-hosted:big", &log).contains("`big` is not a capacity"));
    assert!(refusal("replay --provider openai:2M", &log).contains("openai has no capacity"));
    assert!(refusal("replay --provider openai --capacity 2M", &log).contains("has no capacity"));
    assert!(refusal("replay --capacity 0", &log).contains("`0` is not a capacity"));
}

#[test]
#[ignore = "needs the real data"]
fn on_real_logs_more_capacity_never_reads_less() {
    let logs = real("logs/codex");
    let result = json("replay --capacity 20k,100k,1M", &logs);
    let ideal = json("replay --provider ideal", &logs);
    let totals = list(&result["curve"])
        .iter()
        .chain([&result["unbounded"], &ideal["totals"]]);
    let reads: Vec<f64> = totals
        .map(|totals| number(&totals["tokens"]["read"]))
        .collect();
    assert!(reads.is_sorted() && reads[0] < reads[2], "{reads:?}");
}

#[test]
fn validate_scores_the_provider_that_it_is_told_billed_the_logs() {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        [0, 1].map(|minute| call(minute, SONNET, "5m")),
    );
    assert_eq!(
        json("validate", &log)["providers"]["anthropic"]["compared"],
        1
    );
    assert_eq!(
        json("validate --provider bedrock", &log)["providers"]["bedrock"]["compared"],
        1
    );
}
