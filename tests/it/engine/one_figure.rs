//! One change has one price in every command, and no saving is larger than it can be.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::support::{self, Scratch, assert_near, item, list, number, real};

#[test]
fn every_command_gives_one_price_for_the_long_ttl() {
    let scratch = Scratch::new();
    // Pauses of 50 minutes, which would take eleven pings each, so that 1h is the best of all.
    let transcript = (0..8).map(|turn| reply("s", 3_000 * turn, 0, 150_000));
    let slow_jobs = jobs(8).zip(0..).map(|(mut job, number)| {
        job["timestamp"] = json!(START + 3_000 * number);
        job
    });
    // Eight 5m writes become one 1h write and seven reads.
    let saving = 150_000.0 * (8.0 * 3.75 - 6.0 - 7.0 * 0.3) / 1e6;
    for log in [
        scratch.lines("agent.jsonl", transcript),
        scratch.lines("app.jsonl", slow_jobs),
    ] {
        let run = |words| support::json(words, &log);
        let total = |words| number(&run(words)["totals"]["usd"]);
        let report = run("report");
        let figures = [
            total("replay") - total("replay --ttl 1h"),
            number(&run("ttl")["saving"]["usd"]),
            number(&item(&run("explain")["causes"], "cause", "expired")["saving_usd"]),
            -number(&run("compare --ttl 1h")["rows"][0]["vs_recorded"]["usd"]),
            number(&report["changes"][0]["usd"]),
            number(&item(&report["waste"]["causes"], "cause", "expired")["saving_usd"]),
            number(&run("optimize")["saving"]["usd"]),
        ];
        figures
            .into_iter()
            .for_each(|figure| assert_near(figure, saving, 1e-9));
        assert_eq!(report["changes"][0]["effect"], "none");
    }
}

#[test]
fn each_strategy_is_shown_with_its_strongest_effect() {
    let scratch = Scratch::new();
    let effect = |rule: &str| {
        let file = scratch.file("s.toml", format!("version = 1\n{rule}"));
        let words = format!("compare --strategy {}", file.display());
        support::json(&words, support::sample("layered-agent"))["rows"][0]["effect"].clone()
    };
    assert_eq!(effect("mark = [{at = 'message', ttl = '1h'}]"), "none");
    assert_eq!(
        effect("place = [{layers = ['identity'], refresh = 'session'}]"),
        "none"
    );
    assert_eq!(
        effect("place = [{layers = ['memory'], at = 'tail'}]"),
        "moves"
    );
    assert_eq!(
        effect("place = [{layers = ['memory'], at = 'tail', refresh = 'session'}]"),
        "freezes"
    );
    assert_eq!(
        effect("place = [{layers = ['memory'], refresh = 'session', cap = 50}]"),
        "removes"
    );
}

/// Checks a report's one baseline, and each of its savings against that and against the floor.
fn assert_savings_are_possible(report: &Value) {
    let recorded = number(&report["strategies"]["recorded"]["usd"]);
    let rows = &report["strategies"]["rows"];
    let mut baselines = vec![
        number(&item(rows, "strategy", "recorded")["usd"]),
        number(&report["providers"]["recorded"]["usd"]),
        list(&report["ttl"]["clients"])
            .iter()
            .map(|it| number(&it["recorded_usd"]))
            .sum(),
    ];
    baselines.extend(report["optimum"]["recorded"]["usd"].as_f64());
    baselines
        .into_iter()
        .for_each(|baseline| assert_near(baseline, recorded, 1e-9));

    let floor = number(&item(rows, "strategy", "hindsight")["usd"]);
    let check = |saving: Option<f64>, of: &Value| {
        let most = if of["effect"] == "none" {
            recorded - floor
        } else {
            recorded
        };
        assert!(
            saving.unwrap_or(0.0) <= most + 1e-9,
            "{of} saves over {most}"
        );
    };
    list(rows)
        .iter()
        .for_each(|row| check(Some(recorded - number(&row["usd"])), row));
    list(&report["waste"]["causes"])
        .iter()
        .for_each(|it| check(it["saving_usd"].as_f64(), it));
    list(&report["ttl"]["clients"])
        .iter()
        .for_each(|it| check(it["saving"]["usd"].as_f64(), it));
    list(&report["changes"])
        .iter()
        .for_each(|change| check(change["usd"].as_f64(), change));
    check(
        report["optimum"]["saving"]["usd"].as_f64(),
        &report["optimum"],
    );
}

#[test]
#[ignore = "needs the real logs"]
fn the_real_traffic_has_one_baseline_and_possible_savings() {
    for logs in ["captures/anthropic", "captures/openai", "logs"] {
        assert_savings_are_possible(&support::json("report", real(logs)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each step is a session, a gap, a version of the system prompt, and how much of the prompt
    /// its bill read and cached, in quarters. The bills need not follow any cache's rules.
    #[test]
    fn no_saving_exceeds_the_baseline_or_with_the_same_prompts_hindsight(
        steps in prop::collection::vec((0..2usize, prop_oneof![1..290u64, 310..5_000u64], 0..2u8, 0..5u64, 0..5u64), 2..12),
        has_bodies: bool,
    ) {
        let mut seconds = 0;
        let mut turns = [0, 0];
        let lines = steps.into_iter().map(|(session, gap, version, read, cached)| {
            seconds += gap;
            turns[session] += 1;
            let quarter = 1_000 + 250 * turns[session];
            let [read, written, uncached] = [read.min(cached), cached.saturating_sub(read), 4 - cached].map(|part| part * quarter);
            let usage = json!({"input_tokens": uncached, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 10});
            let name = ["a", "b"][session];
            if !has_bodies {
                let mut line = reply(name, seconds, read, written);
                line["message"]["usage"] = usage;
                return line;
            }
            let system = [marked(text('r', 3_000)), marked(format!("{version}{}", text('m', 1_000)))];
            let messages = conversation(turns[session] - 1, |turn| format!("{name}{turn}{}", text('q', 1_000)).into());
            call(name, seconds, json!({"model": SONNET, "system": system, "messages": messages}), usage)
        });
        let scratch = Scratch::new();
        assert_savings_are_possible(&support::json("report", scratch.lines("log.jsonl", lines)));
    }
}
