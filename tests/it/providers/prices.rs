//! Prices by name, tier and region, and the files that a user keeps them in.

use std::fs;

use serde_json::{Value, json};

use super::warns;
use crate::support::{self, Scratch, assert_near, command, number, refusal, run, warning};

/// A call to `model` with 100,000 uncached tokens, which cost a tenth of its input price.
fn call(model: &str) -> Value {
    json!({
        "timestamp": "2026-12-21T02:00:00Z",
        "request": {"model": model, "input": "hi"},
        "response": {"id": "r", "usage": {
            "input_tokens": 100_000,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 0,
        }},
    })
}

fn with(mut call: Value, key: &str, value: &str) -> Value {
    let place = if key == "service_tier" {
        &mut call["response"]
    } else {
        &mut call
    };
    place[key] = value.into();
    call
}

fn result(words: &str, call: Value) -> Value {
    support::json(words, Scratch::new().lines("calls.jsonl", [call]))
}

#[track_caller]
fn assert_usd(result: &Value, usd: f64) {
    assert_eq!(result["totals"]["unpriced"], 0, "{}", result["warnings"]);
    assert_near(number(&result["totals"]["usd"]), usd, 1e-9);
}

#[test]
fn a_name_is_priced_with_the_tier_and_region_that_it_carries() {
    for (model, input_price) in [
        ("claude-opus-5-6", 4.0),
        ("claude-sonnet-5-6", 2.0),
        ("gpt-6.3-astra", 8.0),
        ("gpt-5.4-medium", 2.5),
        ("claude-opus-4-7-thinking-high", 5.0),
        ("gpt-5.4-high-fast", 2.5 * 2.0),
        ("anthropic/claude-opus-5.5:batch", 4.0 * 0.5),
        ("anthropic/claude-opus-5.5-fast", 4.0 * 2.0),
        ("us.openai.gpt-6.2-sol", 2.0 * 1.1),
        ("global.openai.gpt-6.2-sol", 2.0),
        ("openai/gpt-4o-2024-05-13", 5.0),
        ("accounts/fireworks/models/glm-5p3", 1.4),
    ] {
        let cost = result("cost", call(model));
        assert_usd(&cost, input_price / 10.0);
        assert!(!warns(&cost, "uncertain_price"), "{model}");
    }
    assert_usd(
        &result("replay --model gpt-5.4:batch", call("gpt-5.4")),
        0.125,
    );
}

#[test]
fn a_new_model_or_an_unknown_variant_borrows_no_price() {
    for model in [
        "claude-opus-5-9",
        "gpt-6.9-astra",
        "gpt-5.2-codex-max",
        "claude-opus-5-6-fast",
        "o3:free",
    ] {
        assert_eq!(
            result("cost", call(model))["totals"]["unpriced"],
            1,
            "{model}"
        );
    }
}

#[test]
fn the_advice_on_an_unpriced_model_is_a_price_file() {
    let scratch = Scratch::new();
    let cost = result("cost", call("house-model"));
    let lines: Vec<&str> = warning(&cost, "unknown_model")
        .split('`')
        .skip(1)
        .step_by(2)
        .collect();
    let file = scratch.file("mine.toml", lines.join("\n").replace('?', "7"));
    assert_usd(
        &result(
            &format!("cost --prices {}", file.display()),
            call("house-model"),
        ),
        0.7,
    );
}

#[test]
fn ultrafast_has_its_own_factor_and_survives_an_exported_trace() {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        [with(call("gpt-6.2-sol"), "service_tier", "ultrafast")],
    );
    assert_usd(&support::json("cost", &log), 0.2 * 3.0);
    let trace = scratch.path().join("trace.jsonl");
    command()
        .args(["export", "--trace", "-o"])
        .args([&trace, &log])
        .unwrap();
    assert_usd(&support::json("cost", trace), 0.2 * 3.0);
}

#[test]
fn gemini_keeps_its_read_price_on_flex_and_costs_more_in_a_region() {
    let gemini = |model: &str, usage: Value| {
        let contents = json!([{"role": "user", "parts": [{"text": "hi"}]}]);
        json!({
            "timestamp": "2026-12-21T12:00:00Z",
            "request": {"model": model, "contents": contents},
            "response": {"usageMetadata": usage},
        })
    };
    let flex = json!({"promptTokenCount": 110_000, "cachedContentTokenCount": 100_000, "serviceTier": "flex"});
    // 10,000 tokens at half of $2, and 100,000 reads at the whole $0.20.
    assert_usd(
        &result("cost", gemini("gemini-3.1-pro-preview", flex)),
        0.01 + 0.02,
    );
    for (location, usd) in [("europe-west4", 0.4 * 1.1), ("global", 0.4)] {
        let url = format!(
            "https://aiplatform.googleapis.com/v1/projects/p/locations/{location}/publishers/google/models/gemini-4-carbon:generateContent"
        );
        let call = gemini("gemini-4-carbon", json!({"promptTokenCount": 100_000}));
        assert_usd(&result("cost", with(call, "url", &url)), usd);
    }
}

#[test]
fn a_price_that_may_not_be_the_bill_is_flagged() {
    for (call, reason) in [
        (call("~anthropic/claude-opus-latest"), "an alias"),
        (call("meta-llama/llama-4-maverick"), "the price at "),
        (
            with(call("gpt-6.3-astra"), "service_tier", "ultrafast"),
            "its ultrafast tier",
        ),
    ] {
        let cost = result("cost", call);
        assert!(warning(&cost, "uncertain_price").contains(reason), "{cost}");
    }
}

#[test]
fn a_file_in_the_configuration_folder_applies_and_says_so() {
    let scratch = Scratch::new();
    let prices = |usd: u32| {
        format!(
            "version = 1\n[[price]]\nmodels = ['gemini-flash']\nusd = {{ input = {usd}, output = 1 }}"
        )
    };
    scratch.file(".config/cachereplay/prices.toml", prices(7));
    scratch.file("xdg/cachereplay/prices.toml", prices(8));
    let given = scratch.file("given.toml", prices(9));
    let log = scratch.lines("calls.jsonl", [call("gemini-flash-latest")]);
    let cost = |variable: &str, folder: &str, more: &[&str]| -> Value {
        let mut command = command();
        command
            .env(variable, scratch.path().join(folder))
            .args(["cost", "--json"])
            .args(more);
        serde_json::from_slice(&command.arg(&log).unwrap().stdout).unwrap()
    };
    let at_home = cost("HOME", "", &[]);
    assert_usd(&at_home, 0.7);
    assert!(warning(&at_home, "own_prices").ends_with("prices.toml prices gemini-flash"));
    assert_usd(&cost("XDG_CONFIG_HOME", "xdg", &[]), 0.8);
    let overridden = cost("HOME", "", &["--prices", given.to_str().unwrap()]);
    assert_usd(&overridden, 0.9);
    assert!(!warns(&overridden, "own_prices"));
}

#[test]
fn genai_prices_json_is_a_price_file() {
    let usd = |input: Value| json!({"input_mtok": input, "output_mtok": 1});
    let dated = |start: &str| json!({"constraint": {"start_date": start}, "prices": usd(json!(3))});
    let hours = |start: &str, end: &str, input: u32| {
        let constraint = json!({"start_time": start, "end_time": end});
        json!([{"prices": usd(json!(2))}, {"constraint": constraint, "prices": usd(json!(input))}])
    };
    let tiered = |start: u32| usd(json!({"base": 2, "tiers": [{"start": start, "price": 5}]}));
    // The call is at 02:00 on 2026-12-21.
    for (prices, name, input_price) in [
        (usd(json!(2)), "house-1", 2.0),
        (usd(json!(2)), "house-one", 2.0),
        (usd(json!(2)), "house-1:batch", 0.5),
        (tiered(100_000), "house-1", 2.0),
        (tiered(99_999), "house-1", 5.0),
        (
            json!([{"prices": usd(json!(2))}, dated("2026-12-21")]),
            "house-1",
            3.0,
        ),
        (
            json!([{"prices": usd(json!(2))}, dated("2026-12-22")]),
            "house-1",
            2.0,
        ),
        (hours("01:00:00Z", "04:00:00Z", 4), "house-1", 4.0),
        (hours("03:00:00Z", "01:00:00Z", 4), "house-1", 2.0),
        (hours("09:00:00+08:00", "11:00:00+08:00", 1), "house-1", 1.0),
    ] {
        let model = json!({
            "id": "house-1",
            "match": {"or": [{"equals": "house-one"}, {"starts_with": "house-1"}]},
            "prices": prices,
            "price_variants": [{"when": {"processing": "batch"}, "prices": {"input_mtok": 0.5}}],
        });
        let providers = json!([{"id": "shop", "models": [model]}]);
        for file in [json!({"units": {}, "providers": providers}), providers] {
            let scratch = Scratch::new();
            let path = scratch.file("data.json", file.to_string());
            let words = format!("cost --prices {}", path.display());
            assert_usd(&result(&words, call(name)), input_price / 10.0);
            assert_eq!(result(&words, call("house-1.5"))["totals"]["unpriced"], 1);
        }
    }
}

#[test]
fn a_wrong_settings_file_is_refused_by_line_and_key_without_its_values() {
    let scratch = Scratch::new();
    let prices = "models --prices";
    let strategy = "replay --demo support-bot --strategy";
    let layers = "layers --demo support-bot --layers";
    for (words, line, place) in [
        (prices, "SOME_KEY=hunter2", ":2: `SOME_KEY`"),
        (prices, "SOME_KEY='hunter2'", ":2: unknown field `SOME_KEY`"),
        (prices, "hunter2==", ":2: "),
        (
            prices,
            "price = [{ models = ['a, hunter2=b'], usd = 'hunter2' }]",
            ":2: `usd`",
        ),
        (prices, "source = 2222", ":2: `source`"),
        (strategy, "extends = 'hunter2'", ":2: `extends`"),
        (
            strategy,
            "subagents = \"a`, expected \\n hunter2\"",
            ":2: `subagents`",
        ),
        (
            strategy,
            "warm = [{ until = '1h', every = 'hunter2' }]",
            ":2: `every`",
        ),
        (
            layers,
            "layer = [{ name = 'a', pattern = '(hunter2' }]",
            ":2: `pattern`",
        ),
        ("providers", "name = 'a'\nlike = ['hunter2']", ":3: `like`"),
        (
            "providers",
            "name = 'a'\n[cache]\nmechanism = 'hunter2'",
            ":4: `mechanism`",
        ),
    ] {
        let message = refusal(
            words,
            scratch.file("own.toml", format!("version = 1\n{line}")),
        );
        let (_, said) = message.split_once("own.toml").unwrap();
        assert!(said.starts_with(place), "{message}");
        assert!(
            !said.contains("hunter2") && !said.contains("2222"),
            "{message}"
        );
    }
    let off_peak = json!({"input_cost_per_token": 1, "windows": [{"weekdays": "hunter2"}]});
    for (file, key) in [
        (
            json!({"a": {"input_cost_per_token": 2, "off_peak_pricing": off_peak}}),
            "off_peak",
        ),
        (
            json!([{"models": [{"id": "hunter2", "prices": {"input_mtok": "hunter2"}}]}]),
            "input_mtok",
        ),
    ] {
        let message = refusal(prices, scratch.file("own.json", file.to_string()));
        assert!(
            message.contains(key) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn the_list_of_models_leaves_out_hosts_prices_until_asked() {
    let all = String::from_utf8(command().arg("models").unwrap().stdout).unwrap();
    assert!(all.contains("claude-opus-5-6") && !all.contains("llama-4-maverick"));
    assert!(
        run("models", "llama-4-maverick")
            .stdout
            .contains("Note: the price at ")
    );
}

#[test]
fn the_manuals_example_is_a_price_file() {
    let manual = fs::read_to_string("docs/prices.md").unwrap();
    let example = manual
        .split("```toml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let scratch = Scratch::new();
    let words = format!(
        "cost --prices {}",
        scratch.file("mine.toml", example).display()
    );
    assert_usd(&result(&words, call("house-model")), 0.3);
}
