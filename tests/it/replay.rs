//! `replay`, `validate` and `ttl` on transcripts.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

fn generated(scratch: &Scratch, seed: u64, ttl: &str) -> PathBuf {
    let folder = scratch.path().join(format!("{seed}-{ttl}"));
    assert_eq!(
        run(
            &format!("generate coding-agent --seed {seed} --ttl {ttl} -o"),
            &folder
        )
        .code,
        0
    );
    folder
}

fn option(result: &Value, name: &str) -> f64 {
    number(&item(&result["options"], "name", name)["usd"])
}

#[test]
fn the_bill_under_one_ttl_gives_the_true_cost_of_the_other() {
    let scratch = Scratch::new();
    for seed in 1..=8 {
        let logs = ["5m", "1h"].map(|ttl| (ttl, generated(&scratch, seed, ttl)));
        for (_, from) in &logs {
            let advice = json("ttl", from);
            for (ttl, truth) in &logs {
                assert_near(
                    option(&advice, ttl),
                    number(&json("cost", truth)["totals"]["usd"]),
                    0.01,
                );
            }
        }
    }
}

/// One session whose prompt is always 100,000 tokens, with a request at each of these minutes.
fn session(scratch: &Scratch, minutes: &[u32]) -> PathBuf {
    let lines = minutes.iter().enumerate().map(|(index, minute)| {
        let is_warm = index > 0 && minute - minutes[index - 1] <= 5;
        let kind = if is_warm {
            "cache_read_input_tokens"
        } else {
            "cache_creation_input_tokens"
        };
        let usage = json!({"input_tokens": 0, kind: 100_000, "output_tokens": 0});
        let message =
            json!({"id": format!("msg_{index}"), "model": "claude-sonnet-4-6", "usage": usage});
        let time = format!("2026-06-01T{:02}:{:02}:00Z", 9 + minute / 60, minute % 60);
        json!({"type": "assistant", "sessionId": "s", "timestamp": time, "message": message})
    });
    scratch.lines("session.jsonl", lines)
}

#[test]
fn each_option_costs_what_the_rates_say() {
    let scratch = Scratch::new();
    let result = json("ttl", session(&scratch, &[0, 2, 10, 18]));
    // A 5m write costs $0.375, a 1h write $0.60, and a read or a ping $0.03.
    assert_near(option(&result, "5m"), 3.0 * 0.375 + 0.03, 1e-9);
    assert_near(option(&result, "1h"), 0.6 + 3.0 * 0.03, 1e-9);
    // A ping bridges each gap of 8 minutes; only hindsight sends none after the last request.
    assert_near(option(&result, "keep-alive"), 0.375 + 6.0 * 0.03, 1e-9);
    assert_near(option(&result, "hindsight"), 0.375 + 5.0 * 0.03, 1e-9);
    // Claude Code cannot ping.
    assert_eq!(result["recommended"], "1h");
    assert!(
        result["setting"]
            .as_str()
            .unwrap()
            .contains(r#""promptCacheTtl": "1h""#)
    );
    assert_eq!(
        [
            &result["gaps"]["count"],
            &result["gaps"]["over_5m"],
            &result["gaps"]["over_1h"]
        ],
        [3, 2, 0]
    );
}

#[test]
fn a_gap_of_exactly_the_ttl_is_not_over_it() {
    let scratch = Scratch::new();
    let result = json("ttl", session(&scratch, &[0, 5, 65]));
    assert_eq!(
        [&result["gaps"]["over_5m"], &result["gaps"]["over_1h"]],
        [1, 0]
    );
}

#[test]
fn a_filter_does_not_chill_the_cache() {
    let scratch = Scratch::new();
    let result = json(
        "replay --since 2026-06-01T09:01",
        session(&scratch, &[0, 2]),
    );
    assert_eq!(
        (&result["totals"]["requests"], &result["totals"]["hit_rate"]),
        (&json!(1), &json!(1.0))
    );
}

#[test]
fn sessions_warm_each_other_unless_isolated() {
    let [shared, apart] =
        ["replay", "replay --scope session"].map(|words| json(words, sample("support-bot-fixed")));
    let opening = |result: &Value| item(&result["requests"], "session", "chat-02").clone();
    assert!(number(&opening(&shared)["billed"]["read"]) > 0.0);
    assert_eq!(opening(&shared)["simulated"], opening(&shared)["billed"]);
    assert_eq!(opening(&apart)["simulated"]["read"], 0);
}

#[test]
fn a_requests_own_split_cannot_reach_its_prediction() {
    let scratch = Scratch::new();
    let text = fs::read_to_string(sample("coding-agent")).unwrap();
    let lines: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let predicted = |path: &Path, id: &str| {
        item(&json("validate", path)["requests"], "id", id)["predicted_read"].clone()
    };
    for index in (1..lines.len()).step_by(46) {
        let mut changed = lines.clone();
        let message = &mut changed[index]["message"];
        let counts = [
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ];
        let size: u64 = counts
            .iter()
            .map(|key| message["usage"][key].as_u64().unwrap())
            .sum();
        message["usage"] =
            json!({counts[0]: 100, counts[1]: 777, counts[2]: size - 877, "output_tokens": 5});
        message["diagnostics"] = json!({"cache_miss_reason": {"type": "system_changed"}});
        let id = lines[index]["message"]["id"].as_str().unwrap();
        assert_eq!(
            predicted(&scratch.lines("changed.jsonl", changed), id),
            predicted(&sample("coding-agent"), id)
        );
    }
}

pub fn assert_same_at_any_thread_count(words: &str, path: &Path) {
    let [one, many] = ["1", "5"].map(|threads| {
        let output = command()
            .env("RAYON_NUM_THREADS", threads)
            .args(words.split(' '))
            .arg("--json")
            .arg(path)
            .output()
            .unwrap();
        assert!(output.status.success());
        output.stdout
    });
    assert!(one == many, "`{words}` depends on the number of threads");
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    for words in [
        "cost --by session",
        "replay",
        "validate",
        "ttl",
        "compare",
        "optimize",
    ] {
        assert_same_at_any_thread_count(words, Path::new("datasets"));
    }
}

#[test]
fn the_committed_samples_are_what_generate_writes() {
    let scratch = Scratch::new();
    assert_eq!(run("generate -o", scratch.path()).code, 0);
    for entry in fs::read_dir(scratch.path()).unwrap() {
        let path = entry.unwrap().path();
        let committed = sample(path.file_stem().unwrap().to_str().unwrap());
        assert!(
            fs::read(&path).unwrap() == fs::read(&committed).unwrap(),
            "{} is stale",
            committed.display()
        );
    }
}

#[test]
#[ignore = "needs the real data"]
fn real_reads_are_predicted_and_the_replay_meets_the_bill() {
    let logs = real("logs/claude-code");
    let score = json("validate", &logs);
    assert!(number(&score["exact"]) >= 0.95 * number(&score["compared"]));
    assert!(number(&score["close"]) >= 0.975 * number(&score["compared"]));

    let replay = json("replay", &logs);
    assert_near(
        number(&replay["totals"]["usd"]),
        number(&replay["billed"]["usd"]),
        0.005,
    );
    for request in list(&replay["requests"]) {
        let sum = |tokens: &Value| {
            tokens
                .as_object()
                .unwrap()
                .values()
                .map(number)
                .sum::<f64>()
        };
        assert_eq!(
            sum(&request["simulated"]),
            sum(&request["billed"]),
            "{request}"
        );
    }
    assert_same_at_any_thread_count("ttl", &real("logs"));
}
