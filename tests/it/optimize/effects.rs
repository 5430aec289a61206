//! A synthetic assistant whose system prompt has an identity, a memory that changes once in a
//! session, and documents that are retrieved for each question.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Scratch, item, json, list, number};

const SESSIONS: u64 = 6;
const TURNS: u64 = 8;

/// A section of about `tokens`, whose every line differs from those of another `version`.
fn section(heading: &str, version: &str, tokens: usize) -> String {
    let line = |number| {
        format!(
            "{heading} {version} line {number:04} {}\n",
            "word ".repeat(12)
        )
    };
    format!(
        "# {heading}\n{}",
        String::from_iter((0..tokens / 20).map(line))
    )
}

fn assistant(scratch: &Scratch) -> PathBuf {
    let call = |session: u64, turn: u64| {
        let system = [
            section("Memory", &format!("{session}-{}", turn / 4), 6_000),
            section("Documents", &format!("{session}-{turn}"), 1_500),
            section("Identity", "always", 4_000),
        ];
        let mut messages = Vec::new();
        for said in 0..=turn {
            let question = format!("question {session}-{said} {}", "why ".repeat(800));
            messages.push(json!({"role": "user", "content": question}));
            messages.push(json!({"role": "assistant", "content": format!("answer {said}")}));
        }
        messages.pop();
        let marker = json!({"type": "ephemeral"});
        let request = json!({
            "model": "claude-sonnet-4-6",
            "system": system.concat(),
            "messages": messages,
            "cache_control": marker,
        });
        let time = 1_797_850_000 + 240 * session + 30 * turn;
        json!({"timestamp": time, "session": format!("s{session}"), "request": request})
    };
    let calls = (0..SESSIONS).flat_map(|session| (0..TURNS).map(move |turn| (session, turn)));
    scratch.lines(
        "calls.jsonl",
        calls.map(|(session, turn)| call(session, turn)),
    )
}

/// The flag for a layer file in which memory and documents have these further keys.
fn layers(scratch: &Scratch, memory: &str, documents: &str) -> String {
    let text = format!(
        "version = 1\n[[layer]]\nname = 'memory'\nheading = 'Memory'\n{memory}\n\
         [[layer]]\nname = 'documents'\nheading = 'Documents'\n{documents}\n\
         [[layer]]\nname = 'identity'\nheading = 'Identity'\n"
    );
    format!("--layers {}", scratch.file("layers.toml", text).display())
}

/// The winner's `place` rule for a layer.
fn rule(result: &Value, layer: &str) -> Option<toml::Table> {
    let file: toml::Table = result["strategy"].as_str().unwrap().parse().unwrap();
    let mut rules = file.get("place")?.as_array().unwrap().iter();
    let found = rules.find(|rule| rule["layers"][0].as_str() == Some(layer))?;
    found.as_table().cloned()
}

fn is_frozen(result: &Value, layer: &str) -> bool {
    rule(result, layer).is_some_and(|rule| rule.contains_key("refresh"))
}

fn names(parts: &Value) -> Vec<&str> {
    let all = list(parts).iter();
    all.map(|part| part["name"].as_str().unwrap()).collect()
}

#[test]
fn by_default_content_only_moves_and_freezing_is_a_step_of_its_own() {
    let scratch = Scratch::new();
    let log = assistant(&scratch);
    let flag = layers(&scratch, "", "");
    let result = json(&format!("optimize {flag}"), &log);
    assert_eq!(result["effect"], "moves");
    let effects: Vec<_> = list(&result["frontier"])
        .iter()
        .map(|it| &it["effect"])
        .collect();
    assert_eq!(effects, ["none", "moves"]);
    let offered: Vec<_> = list(&result["freezing"])
        .iter()
        .map(|it| &it["layer"])
        .collect();
    assert_eq!(offered, ["memory"]);

    let frozen = json(&format!("optimize {flag} --allow-freeze"), &log);
    assert_eq!(frozen["effect"], "freezes");
    assert!(is_frozen(&frozen, "memory") && !is_frozen(&frozen, "documents"));
    let at = |effect| number(&item(&frozen["frontier"], "effect", effect)["usd"]);
    assert_eq!(at("moves"), number(&result["best"]["usd"]));
    assert!(at("freezes") < at("moves") && at("moves") < at("none"));
}

#[test]
fn fresh_and_pinned_bind_the_search() {
    let scratch = Scratch::new();
    let log = assistant(&scratch);
    let flag = layers(&scratch, "fresh = true", "");
    let result = json(&format!("optimize {flag} --allow-freeze"), &log);
    assert_eq!(result["effect"], "moves");
    assert_eq!(
        json(&format!("optimize {flag}"), &log)["freezing"],
        json!([])
    );

    let flag = layers(&scratch, "pinned = true", "");
    let result = json(&format!("optimize {flag}"), &log);
    assert_eq!(rule(&result, "memory"), None);
    assert_eq!(names(&result["outlines"][0]["after"])[0], "memory");
}

#[test]
fn the_outline_shows_the_same_layers_elsewhere() {
    let scratch = Scratch::new();
    let result = json(
        &format!("optimize {}", layers(&scratch, "", "")),
        assistant(&scratch),
    );
    let outline = &result["outlines"][0];
    assert_eq!(
        names(&outline["before"]),
        ["memory", "documents", "identity", "history"]
    );
    let after = names(&outline["after"]);
    assert_eq!(after[0], "identity");
    let place = |name| after.iter().rposition(|part| part.contains(name)).unwrap();
    assert!(place("documents") >= place("history"), "{after:?}");
    assert!(
        list(&outline["after"])
            .iter()
            .any(|it| it["marker"] == "5m")
    );
}

#[test]
fn each_strategy_replays_to_its_figure_or_names_the_file_that_it_needs() {
    let scratch = Scratch::new();
    let log = assistant(&scratch);
    for flag in ["--scope workspace".to_owned(), layers(&scratch, "", "")] {
        let result = json(
            &format!("optimize {flag} --allow-freeze --allow-rewrite"),
            &log,
        );
        let needs_file = flag.starts_with("--layers");
        assert_eq!(list(&result["needs"]).len(), usize::from(needs_file));
        let text = result["strategy"].as_str().unwrap();
        assert_eq!(text.contains("layers.toml"), needs_file);
        for best in list(&result["frontier"]) {
            let file = scratch.file("best.toml", best["strategy"].as_str().unwrap());
            let replay = json(
                &format!("replay {flag} --strategy {}", file.display()),
                &log,
            );
            assert_eq!(replay["totals"]["usd"], best["usd"], "{best}");
        }
    }
}
