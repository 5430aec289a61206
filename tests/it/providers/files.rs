use serde_json::{Value, json};

use super::{call, simulated};
use crate::support::{Scratch, assert_near, command, number, refusal};

/// Runs `words` and then a file of this content, on one prompt sent to `model` at minutes 0 and 8.
fn with_file(words: &str, content: impl AsRef<[u8]>, model: &str) -> Value {
    let scratch = Scratch::new();
    let log = scratch.lines(
        "calls.jsonl",
        [0, 8].map(|minute| call(minute, model, "5m")),
    );
    let files = [scratch.file("own.toml", content), log];
    let output = command()
        .args(words.split(' '))
        .args(files)
        .arg("--json")
        .unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

fn cost(prices: impl AsRef<[u8]>, model: &str) -> f64 {
    number(&with_file("cost --prices", prices, model)["totals"]["usd"])
}

#[track_caller]
fn assert_refused(words: &str, content: &str, parts: &[&str]) {
    let scratch = Scratch::new();
    let message = refusal(words, scratch.file("own.toml", content));
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_provider_file_changes_what_it_names_and_inherits_the_rest() {
    let reads = |file: &str| {
        simulated(
            &with_file("replay --provider", file, "claude-opus-4-5"),
            "read",
        )
    };
    let like = "version = 1\nname = 'mine'\nlike = ['anthropic']\n";
    assert_eq!(reads(like), [0, 0]);
    let patient = format!("{like}[cache]\nshort = '10m'\n");
    assert_eq!(reads(&patient), [0, 10_000]);
    assert_eq!(
        reads(&format!(
            "{patient}[[model]]\nnames = ['Claude-Opus*']\nminimum = 20000"
        )),
        [0, 0]
    );
    let own =
        "\u{feff}version = 1\r\nname = 'mine'\r\n[cache]\r\nmechanism = 'lru'\r\nstep = 4096\r\n";
    assert_eq!(reads(own), [0, 8_192]);
}

#[test]
fn a_bad_provider_file_is_refused_with_its_line_and_cause() {
    for (rest, parts) in [
        (
            "[cache]\nslots = 4\nshrot = '5m'",
            ["own.toml:5", "unknown field `shrot`"],
        ),
        (
            "[cache]\nslots = 4\nshort = 'soon'",
            ["own.toml:5", "not a length of time"],
        ),
        (
            "[cache]\nmechanism = 'magic'",
            ["own.toml:4", "`automatic`"],
        ),
        ("[cache]\nshort = '5m'", ["own.toml:3", "needs `slots`"]),
        (
            "like = ['openia']",
            ["own.toml:3", "`like`: unknown provider;"],
        ),
        (
            "like = ['gemini']\n[[model]]\nnames = ['x']\nlong = '1h'",
            ["own.toml:4", "`long`"],
        ),
        (
            "like = ['anthropic']\n[cache]\nshort = '2h'",
            ["own.toml:4", "shorter"],
        ),
        ("", ["own.toml:1", "[cache]"]),
    ] {
        assert_refused(
            "providers",
            &format!("version = 1\nname = 'mine'\n{rest}"),
            &parts,
        );
    }
    assert_refused("providers", "version = 2", &["own.toml:1", "upgrade"]);
    assert_refused(
        "providers",
        "version = 1\nname = 'a:b'",
        &["own.toml:2", "name"],
    );
}

const PRICES: &str = "version = 1
[[price]]
models = ['house-model']
usd = { input = 8, output = 1, write_short = 10 }
";

#[test]
fn a_price_file_adds_models_dates_tiers_and_hours() {
    // Each of the two calls wrote 10,000 tokens, on Tuesday 2026-12-01 at 12:00 and 12:08.
    assert_near(cost(PRICES, "house-model"), 0.2, 1e-9);
    assert_near(
        cost(
            PRICES.replace("house-model", "claude-opus-5"),
            "claude-opus-5",
        ),
        0.2,
        1e-9,
    );
    let utf16 = format!("\u{feff}{PRICES}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    assert_near(cost(utf16, "house-model"), 0.2, 1e-9);
    for (more, usd) in [
        (
            "long_context = [{ over = 9999, input = 16, output = 2 }]",
            0.4,
        ),
        (
            "off_peak = { factor = 0.5, when = [{ days = [2], hours = ['12:05-01:00'] }] }",
            0.15,
        ),
        (
            "[[price]]\nmodels = ['house-model']\nfrom = 2026-12-01\nusd = { input = 1, output = 1 }",
            0.02,
        ),
    ] {
        assert_near(cost(format!("{PRICES}{more}"), "house-model"), usd, 1e-9);
    }
}

#[test]
fn litellms_json_is_a_price_file() {
    let file = |more: Value| {
        let mut entry = json!({"input_cost_per_token": 8e-6, "output_cost_per_token": 1e-6});
        entry
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        json!({"sample_spec": {"mode": "chat"}, "gateway/house-model": entry}).to_string()
    };
    let daily = json!({"hours_utc": "12:05-00:00", "input_cost_per_token": 4e-6});
    for (more, usd) in [
        (json!({"cache_creation_input_token_cost": 1e-5}), 0.2),
        (json!({"cache_creation_input_token_cost": 0}), 0.16), // no surcharge, so $8 a million
        (json!({"input_cost_per_token_above_9k_tokens": 16e-6}), 0.32),
        (json!({"off_peak_pricing": daily}), 0.08 + 0.04),
    ] {
        assert_near(cost(file(more), "house-model"), usd, 1e-9);
    }
}

#[test]
fn a_reseller_in_litellms_json_prices_only_its_own_spelling() {
    let entry = |by, usd| json!({"litellm_provider": by, "input_cost_per_token": usd, "output_cost_per_token": 0});
    let file = json!({
        "shop/kimi-k3": entry("shop", 9e-6),
        "moonshot/kimi-k3": entry("moonshot", 1e-6),
        "shop/claude-opus-5": entry("shop", 9e-6),
    });
    // 20,000 tokens at $9, at $1 and at the built-in $6.25 a million.
    for (model, usd) in [
        ("shop/kimi-k3", 0.18),
        ("kimi-k3", 0.02),
        ("claude-opus-5", 0.125),
    ] {
        assert_near(cost(file.to_string(), model), usd, 1e-9);
    }
}

#[test]
fn a_bad_price_file_is_refused_with_its_place_and_cause() {
    let refused = |content: &str, parts: &[&str]| assert_refused("models --prices", content, parts);
    refused(
        &PRICES.replace("= 8", "= -8"),
        &["own.toml:4", "a number from 0"],
    );
    refused(
        &PRICES.replace("write_short", "write"),
        &["own.toml:4", "unknown field `write`"],
    );
    refused(
        &PRICES.replace("version = 1", ""),
        &["own.toml:1", "`version` is missing"],
    );
    refused(
        &format!("{PRICES}{}", &PRICES[12..]),
        &["own.toml:5", "has a price already"],
    );
    let hours = "off_peak = { factor = 0.5, when = [{ hours = ['night'] }] }";
    refused(
        &format!("{PRICES}{hours}"),
        &["own.toml:5", "range of hours"],
    );
    refused("{\n\"a\": ", &["own.toml:2", "not valid JSON"]);
    refused(
        r#"{"a": {"input_cost_per_token": "1"}}"#,
        &["`input_cost_per_token` of `a`"],
    );
    refused(r#"{"a": 1}"#, &["not LiteLLM's price file"]);
    assert!(refusal("models --prices", "missing.toml").contains("missing.toml"));
}
