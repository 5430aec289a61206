//! Seeded damage to the samples. Whatever is left, no command panics and no token is lost.

use std::fs;

use cachereplay::{Catalog, Replay, StrategyFile, Trace};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

pub const COMMANDS: [&str; 8] = [
    "cost --by day",
    "replay",
    "validate",
    "ttl",
    "compare",
    "optimize",
    "explain",
    "report",
];

fn odd_value(random: &mut Rng) -> Value {
    let values = json!([
        null,
        0,
        1,
        -1,
        999_999_999,
        1e18,
        "",
        "1h",
        "9999-01-01T00:00:00Z",
        [],
        {},
        true
    ]);
    random.choice(list(&values)).unwrap().clone()
}

fn damage(value: &mut Value, random: &mut Rng) {
    let parts: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(parts).filter(|_| random.u8(..8) > 0) {
        Some(part) => damage(part, random),
        None => *value = odd_value(random),
    }
}

fn damaged(text: &str, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let mut lines: Vec<Value> = text
        .lines()
        .take(24)
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for _ in 0..8 {
        let [a, b] = [(); 2].map(|()| random.usize(1..lines.len()));
        match random.u8(..6) {
            0 => lines.swap(a, b),
            1 => lines[a] = lines[b].clone(),
            _ => damage(&mut lines[a], &mut random),
        }
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn logs() -> Vec<String> {
    let samples = ["coding-agent", "layered-agent", "webhook-worker"].map(sample);
    let files = samples
        .into_iter()
        .chain(["tests/data/trace-v1.jsonl".into()]);
    files
        .map(|path| fs::read_to_string(path).unwrap())
        .chain([super::rollout()])
        .collect()
}

#[test]
fn every_replay_of_a_damaged_log_conserves_tokens() {
    let catalog = Catalog::default();
    let automatic: StrategyFile = "version = 1\n[[mark]]\nat = \"message\"".parse().unwrap();
    for text in logs() {
        for seed in 0..20 {
            let trace = Trace::from_bytes("log", damaged(&text, seed), &catalog).unwrap();
            let replay = Replay::new(&trace, &catalog);
            let [recorded, marked, ideal] = [
                replay,
                replay.strategy(&automatic),
                replay.provider("ideal"),
            ]
            .map(|replay| replay.run().unwrap().totals().tokens.prompt());
            assert_eq!([marked, ideal], [recorded; 2], "seed {seed}");
        }
    }
}

#[test]
fn no_command_panics_on_a_damaged_log() {
    let scratch = Scratch::new();
    for text in logs() {
        for seed in 100..102 {
            let log = scratch.file("log.jsonl", damaged(&text, seed));
            for words in COMMANDS {
                let run = run(words, &log);
                assert!(
                    [0, 2].contains(&run.code),
                    "{words}, seed {seed}: {}",
                    run.stderr
                );
            }
        }
    }
}
