//! The numbers that the search chooses, on synthetic Claude Code transcripts.

use serde_json::Value;

use crate::engine::reply;
use crate::support::{Scratch, assert_near, json, number, run};

/// Requests so many `seconds` apart, of which each writes its whole prompt anew.
fn expiring(session: &str, seconds: u64, tokens: u64) -> impl Iterator<Item = Value> {
    (0..6).map(move |turn| reply(session, seconds * turn, 0, tokens))
}

#[test]
fn only_the_large_prompts_are_pinged_where_only_they_come_back() {
    let scratch = Scratch::new();
    // The small ones read their prompts within a minute, so they need markers, and then never return.
    let small = (0..400).flat_map(|n| {
        let (session, size) = (format!("small{n}"), 30_000 + 10 * n);
        [reply(&session, 0, 0, size), reply(&session, 30, size, 100)]
    });
    let log = scratch.lines("all.jsonl", expiring("large", 500, 150_000).chain(small));
    // One ping after each large request spares 5 × 150,000 × ($3.75 - $0.30) and costs
    // 6 × 150,000 × $0.30, per million. One after each small session would cost $3.84 more.
    let result = json("optimize", log);
    let strategy = result["strategy"].as_str().unwrap();
    let (_, pings) = strategy.split_once("[[warm]]").expect(strategy);
    assert!(pings.contains("over = "), "{strategy}");
}

#[test]
fn a_winner_that_compacts_is_also_priced_as_context_prices_it() {
    // A conversation that opens with 30,000 tokens, and grows by 5,000 a request.
    let size = |turn: u64| 30_000 + 5_000 * turn;
    let line = |turn: u64| match turn {
        0 => reply("long", 0, 0, size(0)),
        _ => reply("long", 20 * turn, size(turn - 1), 5_000),
    };
    let scratch = Scratch::new();
    let log = scratch.lines("long.jsonl", (0..60).map(line));
    let result = json("optimize --allow-rewrite", &log);
    let usual = &result["with_usual_compactions"];
    // With no compaction to go by: the opening, and Claude Code's usual summary of 11,500.
    assert_eq!(usual["after"], 41_500);
    let keys = "do = \"compact\"\nafter = 41500\nsummary = 11500\nreread = 6000";
    let by_hand = result["strategy"]
        .as_str()
        .unwrap()
        .replace("do = \"compact\"", keys);
    let by_hand = scratch.file("usual.toml", by_hand);
    let replayed = json(&format!("replay --strategy {}", by_hand.display()), &log);
    assert_near(
        number(&usual["usd"]),
        number(&replayed["totals"]["usd"]),
        1e-9,
    );
    assert!(number(&usual["usd"]) > number(&result["best"]["usd"]));
    let text = run("optimize --allow-rewrite", &log)
        .stdout
        .replace('\n', " ");
    assert!(
        text.contains("but only if a compaction leaves next to nothing"),
        "{text}"
    );
}
