//! A file of each stored format. Each test looks for what the file holds, and not only for success.

use serde_json::{Value, json};

use super::DATA;
use crate::support::*;

/// Runs `words` on a stored file. A `@` in them stands for the folder of stored files.
fn on(words: &str, name: &str) -> Value {
    let result = json(
        &words.replace('@', &format!("{DATA}/")),
        format!("{DATA}/{name}"),
    );
    for warning in list(&result["warnings"]) {
        let losses = ["bad_lines", "unreadable", "skipped_files", "missing_counts"];
        assert!(
            !losses.iter().any(|&code| warning["code"] == code),
            "{warning}"
        );
    }
    result
}

fn layers(result: &Value) -> Value {
    list(&result["layers"])
        .iter()
        .map(|layer| json!([layer["name"], layer["changes"]]))
        .collect()
}

/// The transcript's bill at Sonnet 4.6's prices a million: 30 uncached at $3, 20,000 read at $0.30,
/// 5,000 written for 5m at $3.75, 10,000 for 1h at $6, and 300 of output at $15.
fn assert_is_the_transcript(name: &str) {
    let cost = on("cost --by day,project,session,version", name);
    let tokens = json!({
        "uncached": 30, "read": 20_000, "write_short": 5_000, "write_long": 10_000, "output": 300
    });
    assert_eq!(cost["totals"]["tokens"], tokens);
    assert_eq!(cost["totals"]["usd"], 0.08934);
    let group = cost["groups"][0]["key"].as_str().unwrap();
    assert!(
        group.starts_with("2026-06-01, /projects/shop, work"),
        "{group}"
    );
    let replay = on("replay", name);
    let ids: Vec<&Value> = list(&replay["requests"])
        .iter()
        .map(|row| &row["id"])
        .collect();
    assert_eq!(
        ids,
        ["msg_transcript0", "msg_transcript1", "msg_transcript2"]
    );
}

#[test]
fn a_trace_of_a_transcript() {
    let name = "transcript.trace.jsonl";
    assert_is_the_transcript(name);
    assert_eq!(
        on("cost --by user,version", name)["groups"][0]["key"],
        "laptop, 2.1.0"
    );
    assert_eq!(
        on("replay", name)["requests"],
        on("replay", "transcript.jsonl")["requests"]
    );
}

#[test]
fn a_trace_of_a_request_log() {
    let name = "requests.trace.jsonl";
    // 600 uncached at $3, 12,000 written at $3.75 and 300 of output at $15, a million.
    assert_eq!(on("cost", name)["totals"]["usd"], 0.0513);
    let expected = json!([
        ["tools", "never"],
        ["clock", "request"],
        ["identity", "never"]
    ]);
    assert_eq!(layers(&on("layers", name)), expected);
    // The marker is after the clock, so each request writes its 4,000 tokens again.
    let replayed = &on("replay", name)["totals"]["tokens"];
    assert_eq!([&replayed["write_short"], &replayed["read"]], [12_000, 0]);
}

#[test]
#[cfg(feature = "polars")]
fn a_ledger_as_csv_and_as_parquet() {
    assert_is_the_transcript("ledger.csv");
    assert_is_the_transcript("ledger.parquet");
}

#[test]
fn a_baseline() {
    let verdict = on(
        "check --layers @layers.toml --baseline @baseline.json",
        "requests.jsonl",
    );
    let message = |check| {
        item(&verdict["passes"], "check", check)["message"]
            .as_str()
            .unwrap()
    };
    assert_eq!(message("drift"), "no drift in identity, tools");
    // The log's $0.0513 is for three requests.
    assert!(message("cost_per_request").contains("the baseline's $0.0171"));
}

#[test]
fn a_strategy_that_optimize_found() {
    // It freezes the clock and marks the last message, so each request reads all of the one before
    // it: 4,100 and then 4,200 tokens.
    let replay = on("replay --strategy @optimized.toml", "requests.jsonl");
    assert_eq!(replay["totals"]["tokens"]["read"], 8_300);
}

#[test]
fn a_printed_preset() {
    // It too freezes the clock and marks the last messages.
    let replay = on("replay --strategy @preset.toml", "requests.jsonl");
    assert_eq!(replay["totals"]["tokens"]["read"], 8_300);
    // Its last rule compacts over 75% of the window, which for Haiku 4.5 is 150,000 tokens.
    let scratch = Scratch::new();
    let growing = (1..=9).map(|n| {
        crate::cost::reply(
            &n.to_string(),
            &format!("2026-06-01T10:0{n}:00Z"),
            n * 20_000,
        )
    });
    let log = scratch.lines(
        "log.jsonl",
        growing.map(|mut line| {
            line["cwd"] = "/projects/shop".into();
            line
        }),
    );
    let words = format!("replay --model claude-haiku-4-5 --strategy {DATA}/preset.toml");
    assert!(number(&json(&words, log)["removed_tokens"]) > 0.0);
}

#[test]
fn a_profile() {
    let found = on("layers --profile @profile.toml", "transcript.jsonl");
    let expected = json!([
        ["tools", "release"],
        ["identity", "never"],
        ["memory", "turn"]
    ]);
    assert_eq!(layers(&found), expected);
    let sizes: Vec<&Value> = list(&found["layers"])
        .iter()
        .map(|layer| &layer["tokens"])
        .collect();
    assert_eq!(sizes, [9_000, 2_000, 800]);
}

#[test]
fn a_layer_file() {
    let found = on("layers --layers @layers.toml", "requests.jsonl");
    assert_eq!(
        item(&found["layers"], "name", "memory")["changes"],
        "session"
    );
    assert_eq!(item(&found["layers"], "name", "clock")["versions"], 3);
}

#[test]
fn a_provider_file() {
    let listed = on("providers", "provider.toml");
    let provider = &listed["providers"][0];
    assert_eq!(list(&provider["assumptions"]).len(), 5);
    let rules = json!({
        "mechanism": "breakpoints", "slots": 4, "lookback": 20, "tool_runs": true,
        "long_first": true, "short": "5m", "long": "1h", "minimum": 512
    });
    for (key, value) in rules.as_object().unwrap() {
        assert_eq!(&provider["rules"][key], value, "{key}");
    }
    // Its minimum for Opus 4.6 is 4,096 tokens, which the marked prefix of 4,000 is under.
    let words = "replay --provider @provider.toml --model claude-opus-4-6";
    assert_eq!(
        on(words, "requests.jsonl")["totals"]["tokens"]["write_short"],
        0
    );
}

#[test]
fn a_price_file() {
    let listed = on("models house-model --prices", "prices.toml");
    let model = &listed["models"][0];
    assert_eq!(model["source"], "Our contract");
    let [first, later] = list(&model["periods"]) else {
        panic!("{model}")
    };
    let usd =
        json!({"input": 3.0, "output": 15.0, "read": 0.3, "write_short": 3.75, "write_long": 6.0});
    assert_eq!(first["usd"], usd);
    assert_eq!(first["batch"], 0.5);
    assert_eq!(first["long_context"][0]["over"], 200_000);
    assert_eq!(first["long_context"][0]["usd"]["output"], 22.5);
    assert_eq!(later["from"], "2027-01-01T00:00:00.000Z");
    assert_eq!(later["usd"]["input"], 2.0);
    assert_eq!(
        later["off_peak"]["when"][0]["hours"],
        json!(["22:00-06:00"])
    );
    assert_eq!(later["off_peak"]["when"][1]["days"], json!([6, 7]));
}
