use serde_json::{Value, json};

use super::*;

fn request(millis: u64, length: u64, ids: &[u64]) -> Value {
    json!({"timestamp": millis, "input_length": length, "output_length": 10, "hash_ids": ids})
}

pub fn mooncake() -> [Value; 4] {
    [
        request(0, 1_100, &[1, 2, 3]),
        request(1_000, 1_600, &[1, 2, 4, 5]),
        request(2_000, 1_100, &[1, 2, 3]),
        request(3_000, 1_024, &[9, 2]),
    ]
}

pub const MOONCAKE_TOTALS: (u64, [u64; 5]) = (4, [4_824, 0, 0, 0, 40]);

fn call(seconds: u64, blocks: impl Iterator<Item = u64>) -> Value {
    let ids: Vec<u64> = blocks.collect();
    json!({"t": seconds, "type": "s", "model": SONNET, "in": ids.len() * 64, "out": 10, "hash_ids": ids})
}

/// Prompts of 40, 50 and 60 blocks, and a subagent's of 30 and 35.
pub fn session(id: &str) -> Value {
    let inner = [call(0, 100..130), call(10, 100..135)];
    let subagent = json!({"t": 100, "type": "subagent", "requests": inner});
    let requests = [call(0, 0..40), call(60, 0..50), subagent, call(660, 0..60)];
    json!({"id": id, "block_size": 64, "hash_id_scope": "local", "requests": requests})
}

pub const SESSION_TOTALS: (u64, [u64; 5]) = (5, [215 * 64, 0, 0, 0, 50]);

#[test]
fn an_ideal_cache_reads_the_leading_blocks_that_it_has_seen() {
    let scratch = Scratch::new();
    let trace = scratch.lines("trace.jsonl", mooncake());
    // Two blocks of 512; a whole repeat with its partial block; nothing after a new first block.
    assert_eq!(
        reads(&json("replay --provider ideal", &trace)),
        [0, 1_024, 1_100, 0]
    );
    let cost = json("cost", &trace);
    assert_eq!(counts(&cost["totals"]), MOONCAKE_TOTALS);
    assert_eq!(cost["totals"]["hit_rate"], Value::Null);
}

#[test]
fn another_block_size_is_refused() {
    let scratch = Scratch::new();
    let trace = scratch.lines("trace.jsonl", [request(0, 64, &[1, 2, 3, 4])]);
    assert!(refusal("cost", trace).contains("trace.jsonl:1: 4 hash ids do not fit 64 tokens"));
}

#[test]
fn a_subagent_has_its_own_clock_and_thread() {
    let scratch = Scratch::new();
    let trace = scratch.lines("a.json", [session("a")]);
    assert_eq!(billed(&trace), SESSION_TOTALS);
    assert_eq!(reads(&json("replay", &trace)), [0, 40 * 64, 0, 30 * 64, 0]);
    assert_eq!(
        reads(&json("replay --ttl 1h", &trace)),
        [0, 40 * 64, 0, 30 * 64, 50 * 64]
    );
    let gaps = &json("ttl", &trace)["gaps"];
    assert_eq!([&gaps["count"], &gaps["over_5m"]], [3, 1]);
}

#[test]
fn each_call_of_a_tool_loop_reads_the_one_before() {
    let scratch = Scratch::new();
    // Each adds 640 tokens, which may or may not have room for the reply.
    for output in [0, 10, 5_000] {
        let calls = [40, 50, 60, 70].map(|blocks| {
            let mut call = call(blocks, 0..blocks);
            (call["input_types"], call["out"]) = (json!(["tool_result"]), json!(output));
            call
        });
        let trace = scratch.lines(
            "a.json",
            [json!({"id": "a", "block_size": 64, "requests": calls})],
        );
        assert_eq!(
            reads(&json("replay", trace)),
            [0, 40 * 64, 50 * 64, 60 * 64],
            "{output}"
        );
    }
}

#[test]
fn hash_ids_mean_nothing_across_sessions() {
    let scratch = Scratch::new();
    let trace = scratch.lines("both.jsonl", [session("a"), session("b")]);
    let replay = json("replay --provider ideal", trace);
    assert_eq!(replay["totals"]["tokens"]["read"], 2 * (40 + 30 + 50) * 64);
}

fn prompt_tokens(totals: &Value) -> u64 {
    counts(totals).1[..4].iter().sum()
}

#[test]
#[ignore = "needs the real data"]
fn an_ideal_cache_gives_mooncakes_read_counts() {
    let expected = read_json(&shared("data/expected.json"));
    for name in ["conversation", "synthetic"] {
        let path = format!("traces/mooncake/{name}_trace.jsonl");
        let totals = &json("replay --provider ideal", real(&path))["totals"];
        assert_eq!(totals["requests"], expected[&path]["requests"]);
        assert_eq!(prompt_tokens(totals), expected[&path]["prompt_tokens"]);
        assert_eq!(
            totals["tokens"]["read"],
            expected[&path]["read_with_ideal_provider"]
        );
    }
}

#[test]
#[ignore = "needs the real data"]
fn the_kv_cache_tester_sessions_give_their_totals_and_advice() {
    let path = "traces/kv-cache-tester";
    let expected = &read_json(&shared("data/expected.json"))[path];
    let totals = &json("replay --ttl 1h", real(path))["totals"];
    assert_eq!(totals["requests"], expected["requests"]);
    assert_eq!(prompt_tokens(totals), expected["prompt_tokens"]);
    // Few gaps outlast an hour, so that TTL comes near the 93% that the authors give for none.
    assert!(number(&totals["hit_rate"]) > 0.9);
    let advice = json("ttl", real(path));
    let usd = |name| number(&item(&advice["options"], "name", name)["usd"]);
    assert!(usd("hindsight") <= usd("5m").min(usd("1h")));
    // Counted from the files' own times.
    assert_eq!(
        [&advice["gaps"]["over_5m"], &advice["gaps"]["over_1h"]],
        [2_457, 223]
    );
}
