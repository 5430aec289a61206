//! Each client is advised apart, and only of what it can set.

use serde_json::{Value, json};

use super::*;
use crate::support::{self, Scratch, assert_near, item, list, number};

#[test]
fn one_clients_setting_is_not_credited_with_anothers_saving() {
    let scratch = Scratch::new();
    scratch.lines("app.jsonl", jobs(8));
    scratch.lines(
        "agent.jsonl",
        [reply("s", 0, 0, 20_000), reply("s", 30, 20_000, 1_000)],
    );
    let ttl = support::json("ttl", scratch.path());
    let agent = item(&ttl["clients"], "client", "claude-code");
    assert_eq!(
        (&agent["recommended"], number(&agent["saving"]["usd"])),
        (&json!("5m"), 0.0)
    );
    // 21,000 tokens would be written at $6 in place of $3.75.
    let long = item(&agent["options"], "name", "1h");
    assert_near(number(&long["saving_usd"]), -21_000.0 * 2.25 / 1e6, 1e-9);

    // Eight 5m writes become one 1h write and seven reads.
    let application = item(&ttl["clients"], "client", "request-log");
    assert_eq!(application["recommended"], "1h");
    let saving = 150_000.0 * (8.0 * 3.75 - 6.0 - 7.0 * 0.3) / 1e6;
    assert_near(number(&application["saving"]["usd"]), saving, 1e-9);
    let report = support::run("report", scratch.path()).stdout;
    assert!(
        report.contains("cache_control.ttl") && !report.contains("promptCacheTtl"),
        "{report}"
    );
}

/// The eight jobs, as a proxy records them from an agent whose system prompt has this `opening`.
fn jobs_of(opening: &'static str) -> impl Iterator<Item = Value> {
    jobs(8).map(move |mut call| {
        let prompt = format!("{opening}\n{}", text('r', 500));
        call["request"]["system"][0]["text"] = prompt.into();
        call
    })
}

#[test]
fn an_agent_behind_a_proxy_is_advised_its_own_setting() {
    let title = json!({"model": SONNET, "system": "You are a title generator.", "messages": [{"role": "user", "content": "Name it"}]});
    let title = call(
        "title",
        1,
        title,
        json!({"input_tokens": 20, "output_tokens": 0}),
    );
    let scratch = Scratch::new();
    let calls = jobs_of("You are OpenCode, an agent.").chain([title.clone()]);
    let ttl = support::json("ttl", scratch.lines("calls.jsonl", calls));
    assert_eq!(list(&ttl["clients"]).len(), 1);
    assert_eq!([&ttl["client"], &ttl["recommended"]], ["opencode", "1h"]);
    assert!(ttl["setting"].to_string().contains("opencode.json"));
    assert_eq!(
        item(&ttl["options"], "name", "keep-alive")["settable"],
        false
    );
    // Eight 5m writes become one 1h write and seven reads.
    let saving = 150_000.0 * (8.0 * 3.75 - 6.0 - 7.0 * 0.3) / 1e6;
    assert_near(number(&ttl["saving"]["usd"]), saving, 1e-9);

    // Any application may ask for a title.
    let ttl = support::json("ttl", scratch.lines("calls.jsonl", jobs(8).chain([title])));
    assert_eq!(list(&ttl["clients"]).len(), 1);
    assert_eq!(ttl["client"], "request-log");
}

#[test]
fn a_setting_is_advised_only_where_it_reaches_the_destination() {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", jobs_of("You are Hermes Agent."));
    let twin = scratch.file(
        "twin.toml",
        "version = 1\nname = 'twin'\nlike = ['anthropic']",
    );
    // Hermes Agent can ask for 1h at Anthropic and OpenRouter only.
    for (provider, best) in [
        ("anthropic", "1h"),
        ("openrouter", "1h"),
        (twin.to_str().unwrap(), "1h"),
        ("bedrock", "5m"),
        ("vertex", "5m"),
    ] {
        let ttl = support::json(&format!("ttl --provider {provider}"), &log);
        assert_eq!(ttl["recommended"], best, "{provider}");
    }
}

#[test]
#[ignore = "needs the real data"]
fn each_real_agent_behind_a_proxy_is_one_client() {
    for (recording, client) in [
        ("aider/sonnet-4-5", "request-log"),
        ("codex/sse", "codex"),
        ("codex/websocket", "codex"),
        ("gemini/auto", "gemini-cli"),
        ("hermes/subagent", "hermes"),
        ("openclaw/sonnet-4-6", "openclaw"),
        ("opencode/sonnet-4-6", "opencode"),
        ("pi/gpt-6.2-sol", "pi"),
        ("pi/opus-5-5-threads", "pi"),
    ] {
        let log = support::real(&format!("clients/{recording}/calls.jsonl"));
        let ttl = support::json("ttl", log);
        let names: Vec<_> = list(&ttl["clients"])
            .iter()
            .map(|it| &it["client"])
            .collect();
        assert_eq!(names, [client], "{recording}");
    }
}

#[test]
fn an_agents_user_is_told_that_a_strategy_is_no_setting() {
    let scratch = Scratch::new();
    let replies = (0..6).map(|turn| reply("s", 400 * turn, 0, 50_000 + turn));
    let log = scratch.lines("log.jsonl", replies);
    assert!(
        support::warning(&support::json("optimize", &log), "not_a_setting").contains("Claude Code")
    );
    let report = support::json("report", &log);
    assert!(
        list(&report["changes"])
            .iter()
            .all(|change| change["option"] == "1h")
    );
}
