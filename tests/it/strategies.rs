//! `compare`, `optimize` and strategy files. The samples are billed as Sonnet 4.6: $3 a million for
//! input, $3.75 for a write and $0.30 for a read.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const WRITE_OVER_READ: f64 = (3.75 - 0.30) / 1e6;
const MARKS: &str = "[[mark]]\nat = 'stable'\n[[mark]]\nat = 'system'\n[[mark]]\nat = 'message'\n";

fn row<'a>(comparison: &'a Value, strategy: &str) -> &'a Value {
    item(&comparison["rows"], "strategy", strategy)
}

fn replayed(rules: &str, logs: &Path) -> Value {
    let scratch = Scratch::new();
    let file = scratch.file("mine.toml", format!("version = 1\n{rules}"));
    json(&format!("replay --strategy {}", file.display()), logs)
}

fn saving(rules: &str, over: &str, logs: &Path) -> f64 {
    number(&replayed(over, logs)["totals"]["usd"]) - number(&replayed(rules, logs)["totals"]["usd"])
}

fn lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn count(line: &Value, key: &str) -> f64 {
    number(&line["response"]["usage"][key])
}

#[test]
fn a_clock_on_top_multiplies_the_bill() {
    let comparison = json(
        &format!(
            "compare --strategy recorded,none,hermes --against {}",
            sample("support-bot-fixed").display()
        ),
        sample("support-bot"),
    );
    let (recorded, fixed) = (
        row(&comparison, "recorded"),
        row(&comparison["against"], "recorded"),
    );
    let tokens = |key: &str| number(&recorded["tokens"][key]);
    // Every token is written and none is read, which is dearer than no cache by the fee of $0.75.
    assert_eq!((tokens("read"), tokens("uncached")), (0.0, 0.0));
    assert_near(
        number(&recorded["usd"]) - number(&row(&comparison, "none")["usd"]),
        tokens("write_short") * 0.75e-6,
        1e-9,
    );
    assert!(number(&recorded["usd"]) > 5.0 * number(&fixed["usd"]));
    // Hermes moves the clock down and freezes it, which leaves only its own 10 tokens to pay for.
    assert_near(
        number(&row(&comparison, "hermes")["usd"]),
        number(&fixed["usd"]),
        0.02,
    );
    assert_eq!(row(&comparison, "hermes")["rearranges"], true);
}

#[test]
fn freezing_memory_saves_the_prompt_at_each_write() {
    let logs = sample("layered-agent");
    // After a write the recorded request reads nothing; frozen, it reads all of the one before it.
    let mut main = lines(&logs);
    main.retain(|line| line["agent"] == "main");
    main.sort_by_key(|line| line["session"].to_string());
    let broken = main.windows(2).filter(|pair| {
        pair[0]["session"] == pair[1]["session"]
            && count(&pair[1], "cache_read_input_tokens") == 0.0
    });
    let lost: f64 = broken
        .map(|pair| {
            count(&pair[0], "cache_read_input_tokens")
                + count(&pair[0], "cache_creation_input_tokens")
        })
        .sum();
    assert!(lost > 0.0);
    assert_near(
        saving(
            "[[place]]\nlayers = ['memory']\nrefresh = 'session'",
            "",
            &logs,
        ),
        lost * WRITE_OVER_READ,
        1e-6,
    );
}

#[test]
fn tiering_saves_the_stable_layers_at_each_write() {
    let tiers = format!(
        "[[place]]\nchanges = ['never']\n[[place]]\nchanges = ['session', 'turn']\n{MARKS}"
    );
    // Alone, each of 6 sessions has 2 writes, at which 10,000 tokens of skills and context now
    // stand before memory.
    let scratch = Scratch::new();
    let apart = lines(&sample("layered-agent")).into_iter().map(|mut line| {
        line["workspace"] = line["session"].clone();
        line
    });
    assert_near(
        saving(&tiers, MARKS, &scratch.lines("apart.jsonl", apart)),
        12.0 * 10_000.0 * WRITE_OVER_READ,
        1e-6,
    );
}

#[test]
fn declaring_the_boundary_saves_the_scaffold() {
    let logs = sample("webhook-worker");
    // The first request writes the scaffold and 29 read it. The events, of some 25 tokens, become
    // plain input, so no write fee is paid on them.
    let first = &lines(&logs)[0];
    let scaffold = count(first, "cache_creation_input_tokens") - 25.0;
    let expected = 29.0 * scaffold * WRITE_OVER_READ + 30.0 * 25.0 * 0.75e-6;
    assert_near(
        saving("[[mark]]\nat = 'message'\nscaffold = true", "", &logs),
        expected,
        0.005,
    );
}

#[test]
fn a_forked_subagent_reads_what_a_fresh_one_writes() {
    let logs = sample("layered-agent");
    let all = lines(&logs);
    // A fork reads 11,050 tokens of shared layers in place of writing them. For that, its two
    // requests also read the parent's identity and history: all of the parent's prompt but those.
    let forks = (1..=6).map(|session| {
        let own: Vec<&Value> = all
            .iter()
            .filter(|line| line["session"] == format!("task-{session}"))
            .collect();
        let parent = own[own
            .iter()
            .position(|line| line["agent"] == "subagent")
            .unwrap()
            - 1];
        let inherited = count(parent, "cache_read_input_tokens")
            + count(parent, "cache_creation_input_tokens")
            - 11_050.0;
        11_050.0 * WRITE_OVER_READ - 2.0 * inherited * 0.30e-6
    });
    assert_near(saving("subagents = 'fork'", "", &logs), forks.sum(), 1e-6);
}

#[test]
fn micro_compaction_costs_more_in_writes_than_it_removes() {
    let comparison = json(
        "compare --strategy hermes-direct,hermes-micro",
        sample("layered-agent"),
    );
    let plain = row(&comparison, "hermes-direct");
    let micro = row(&comparison, "hermes-micro");
    assert!(number(&micro["removed_tokens"]) > 0.0 && plain["removed_tokens"] == 0);
    // Each pass writes the kept tail again, which is over 15,000 tokens, and every session has one.
    assert!(
        number(&micro["tokens"]["write_short"])
            > number(&plain["tokens"]["write_short"]) + 6.0 * 15_000.0
    );
    assert!(number(&micro["usd"]) > number(&plain["usd"]));
    assert!(warning(&comparison, "context_removed").contains("estimate"));
}

/// A layered request: layers as `(name, version, tokens)`, and messages of 1,000 tokens each.
fn layered(second: u32, agent: &str, layers: &[(&str, &str, u64)], messages: usize) -> Value {
    let layers: Vec<Value> = layers
        .iter()
        .map(|(name, sha, tokens)| json!({"name": name, "sha": sha, "tokens": tokens}))
        .collect();
    let message = |index: usize| json!({"role": if index.is_multiple_of(2) { "user" } else { "assistant" }, "content": format!("{index:4}").repeat(1_000)});
    let request = json!({"model": "claude-sonnet-4-6", "messages": (0..messages).map(message).collect::<Value>()});
    json!({"timestamp": 1_780_000_000 + second, "session": "s", "agent": agent, "layers": layers, "request": request})
}

/// Uncached, read and written tokens of each request.
fn splits(rules: &str, requests: impl IntoIterator<Item = Value>) -> Vec<[u64; 3]> {
    let scratch = Scratch::new();
    let result = replayed(
        &format!("{rules}\n{MARKS}"),
        &scratch.lines("log.jsonl", requests),
    );
    let split = |request: &Value| {
        ["uncached", "read", "write_short"].map(|key| request["simulated"][key].as_u64().unwrap())
    };
    list(&result["requests"]).iter().map(split).collect()
}

#[test]
fn a_changing_layer_can_go_to_the_tail_or_with_the_turn() {
    let requests = || {
        [("a", 1), ("b", 3), ("b", 5)]
            .into_iter()
            .zip(0..)
            .map(|((recall, messages), step)| {
                layered(
                    step * 10,
                    "main",
                    &[("recall", recall, 100), ("identity", "i", 2_000)],
                    messages,
                )
            })
    };
    let at = |place: &str| {
        splits(
            &format!("[[place]]\nlayers = ['recall']\nat = '{place}'"),
            requests(),
        )
    };
    assert_eq!(
        at("tail"),
        [[100, 0, 3_000], [100, 3_000, 2_000], [100, 5_000, 2_000]]
    );
    // It is appended when it changes, and stays.
    assert_eq!(
        at("turn"),
        [[0, 0, 3_100], [0, 3_100, 2_100], [0, 5_200, 2_000]]
    );
    // At the end of the system prompt a change keeps the identity, and loses the history.
    assert_eq!(at("end")[1], [0, 2_000, 3_100]);
}

#[test]
fn a_cap_keeps_nine_tenths_of_itself_and_subagents_can_go_without() {
    let requests = || {
        [("main", 0), ("subagent", 900)].map(|(agent, second)| {
            layered(
                second,
                agent,
                &[("identity", "i", 2_000), ("context", "c", 9_000)],
                1,
            )
        })
    };
    // 70% and 20% of 4,000, and a notice of 20 tokens.
    let rule = "[[place]]\nlayers = ['context']\ncap = 4000\nomit_for_subagents = true";
    assert_eq!(
        splits(rule, requests()),
        [[0, 0, 2_000 + 3_620 + 1_000], [0, 0, 3_000]]
    );
}

#[test]
fn compaction_bills_its_summary_and_shortens_what_follows() {
    let scratch = Scratch::new();
    let requests = (0..3).map(|step| {
        layered(
            step * 10,
            "main",
            &[("identity", "i", 2_000)],
            5 + 2 * step as usize,
        )
    });
    let rules =
        format!("[[rewrite]]\ndo = 'compact'\nover = 8000\nkeep = 2000\nsummary = 500\n{MARKS}");
    let result = replayed(&rules, &scratch.lines("log.jsonl", requests));
    // The second prompt has 7 messages: 5 become a summary of 500 tokens, and 2 stay.
    let second = &result["requests"][1];
    assert_eq!(
        [
            &second["overhead"]["uncached"],
            &second["overhead"]["output"]
        ],
        [5_000, 500]
    );
    assert_eq!(
        [
            &second["simulated"]["read"],
            &second["simulated"]["write_short"]
        ],
        [2_000, 2_500]
    );
    assert_eq!(result["requests"][2]["simulated"]["read"], 4_500);
    assert_eq!(result["removed_tokens"], 2 * 4_500);
}

#[test]
fn pruning_only_a_cold_cache_costs_no_read() {
    let logs = sample("coding-agent");
    let written = |rules: &str| number(&replayed(rules, &logs)["totals"]["tokens"]["write_short"]);
    let prune = "[[rewrite]]\ndo = 'prune'\nkeep = 3000\n";
    // After 5m the history is written anew in any case, so pruning then can only shorten that.
    assert!(written(&format!("{prune}idle = '5m'")) < written(""));
    assert!(written(prune) > written(&format!("{prune}idle = '5m'")));
}

#[test]
fn sorting_mends_tools_that_come_in_any_order() {
    let request = |second: u32, names: [&str; 2]| {
        let tools = names.map(|name| json!({"name": name, "description": "x".repeat(4_000)}));
        let body = json!({"model": "claude-sonnet-4-6", "tools": tools, "system": "s", "messages": [{"role": "user", "content": "hi"}]});
        json!({"timestamp": 1_780_000_000 + second, "session": "s", "request": body})
    };
    let second = |rules| splits(rules, [request(0, ["a", "b"]), request(9, ["b", "a"])])[1];
    assert_eq!(second("")[1], 0);
    assert_eq!(second("[[place]]\nlayers = ['tools']\nsort = true")[2], 0);
}

#[test]
fn a_profile_gives_transcripts_the_layers_that_they_lack() {
    let scratch = Scratch::new();
    let logs = sample("coding-agent");
    assert!(
        warning(&json("replay --strategy live", &logs), "placement_skipped").contains("--profile")
    );
    let layers = "version = 1\nlayer = [{name = 'clock', tokens = 10, changes = 'request'}, {name = 'identity', tokens = 5000, changes = 'never'}]";
    let comparison = json(
        &format!(
            "compare --strategy recorded,hermes --profile {}",
            scratch.file("profile.toml", layers).display()
        ),
        &logs,
    );
    assert_eq!(row(&comparison, "recorded")["hit_rate"], 0.0);
    assert!(number(&row(&comparison, "hermes")["hit_rate"]) > 0.7);
}

#[test]
fn a_wrong_file_gets_its_line_key_and_choices() {
    let scratch = Scratch::new();
    let logs = sample("webhook-worker");
    let error = |flag: &str, text: &str| {
        refusal(
            &format!(
                "replay --{flag} {}",
                scratch.file("bad.toml", text).display()
            ),
            &logs,
        )
    };
    for (flag, text, parts) in [
        (
            "strategy",
            "version = 1\n[[mark]]\nat = 'sytem'",
            ["bad.toml:3:", "`at`", "`endpoint`"],
        ),
        (
            "strategy",
            "version = 1\n[[place]]\nlayer = ['a']",
            ["bad.toml:3:", "`layer`", "`layers`"],
        ),
        (
            "strategy",
            "version = 1\nextends = 'hermse'",
            ["bad.toml:2:", "extends", "hermes-direct"],
        ),
        (
            "strategy",
            "version = 1\n[[rewrite]]\ndo = 'prune'\nover = 0.5",
            ["bad.toml:4:", "over", "window = 0.75"],
        ),
        (
            "strategy",
            "version = 2",
            ["bad.toml:1:", "version", "upgrade"],
        ),
        (
            "profile",
            "version = 1\n[[layer]]\nname = 'a'\ntokens = 1\nchanges = 'daily'",
            ["bad.toml:5:", "changes", "`session`"],
        ),
    ] {
        let message = error(flag, text);
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
    assert!(
        warning(
            &replayed("[[place]]\nlayers = ['memroy']", &logs),
            "unmatched_rule"
        )
        .contains("memroy")
    );
}

#[test]
fn a_printed_preset_replays_as_the_preset() {
    let scratch = Scratch::new();
    let logs = sample("layered-agent");
    let listing: Value = serde_json::from_str(&run("strategies", "--json").stdout).unwrap();
    for name in list(&listing["strategies"])
        .iter()
        .map(|preset| preset["name"].as_str().unwrap())
    {
        let file = scratch.file(&format!("{name}.toml"), run("strategies", name).stdout);
        let totals = |strategy: &str| {
            json(&format!("replay --strategy {strategy}"), &logs)["totals"].clone()
        };
        assert_eq!(totals(file.to_str().unwrap()), totals(name), "{name}");
    }
}

#[test]
fn optimize_gets_rid_of_the_clock_and_its_file_replays_to_its_figure() {
    let scratch = Scratch::new();
    let logs = sample("support-bot");
    let file = scratch.path().join("best.toml");
    let result = json(&format!("optimize -o {}", file.display()), &logs);
    assert_near(
        number(&result["best"]["usd"]),
        number(&json("cost", sample("support-bot-fixed"))["totals"]["usd"]),
        0.03,
    );
    assert_eq!(
        json(&format!("replay --strategy {}", file.display()), &logs)["totals"],
        result["best"]
    );
    assert_eq!(
        (&result["rearranges"], &result["removed_tokens"]),
        (&json!(true), &json!(0))
    );
    assert_eq!(
        [
            &result["chosen_on"]["sessions"],
            &result["held_out"]["sessions"]
        ],
        [8, 4]
    );
    assert!(
        refusal(
            &format!("optimize -o {}", file.with_file_name("log.jsonl").display()),
            scratch.file("log.jsonl", fs::read(logs).unwrap())
        )
        .contains("one of the inputs")
    );
}

#[test]
#[ignore = "needs the real data"]
fn on_real_traffic_only_a_changed_prompt_goes_below_hindsight() {
    let captures = fs::read_dir(real("captures/anthropic"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for logs in captures.chain([real("logs/claude-code")]) {
        let comparison = json("compare", &logs);
        for row in list(&comparison["rows"])
            .iter()
            .filter(|row| row["rearranges"] == false && row["removed_tokens"] == 0)
        {
            assert!(
                number(&row["over_hindsight_usd"]) >= 0.0,
                "{}: {row}",
                logs.display()
            );
        }
        if comparison["recorded"]["unpriced"] == 0 {
            assert!(
                number(&json("optimize", &logs)["best"]["usd"])
                    <= number(&comparison["recorded"]["usd"])
            );
        }
    }
}
