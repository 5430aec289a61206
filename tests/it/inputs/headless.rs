//! The output of `claude -p --output-format stream-json`.

use serde_json::{Value, json};

use super::*;

fn usage([read, write, output]: [u64; 3]) -> Value {
    json!({"input_tokens": 3, "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write, "output_tokens": output})
}

fn line(kind: &str, key: &str, value: Value) -> Value {
    json!({"type": kind, key: value, "session_id": "run", "uuid": "u", "parent_tool_use_id": null})
}

/// A reply's lines, in which only the `message_delta` has the true output.
fn reply(id: &str, seconds: u64, [read, write, output]: [u64; 3], partial: bool) -> Vec<Value> {
    let message = json!({"id": id, "model": SONNET, "usage": usage([read, write, 2])});
    let mut assistant = line("assistant", "message", message.clone());
    assistant["timestamp"] = json!(at(seconds));
    if !partial {
        return vec![assistant];
    }
    let start = json!({"type": "message_start", "message": message});
    let delta = json!({"type": "message_delta", "usage": {"output_tokens": output}});
    vec![
        line("stream_event", "event", start),
        assistant,
        line("stream_event", "event", delta),
    ]
}

/// Two replies and their result, with or without partial messages.
pub fn run(partial: bool) -> Vec<Value> {
    let mut result = line("result", "usage", usage([20_000, 23_500, 8_000]));
    result["usage"]["input_tokens"] = json!(6);
    // 6 x $3 + 20,000 x $0.30 + 23,500 x $3.75 + 8,000 x $15 a million.
    result["modelUsage"] = json!({SONNET: {"inputTokens": 6, "cacheReadInputTokens": 20_000,
        "cacheCreationInputTokens": 23_500, "outputTokens": 8_000, "costUSD": 0.214143}});
    [
        vec![line("system", "subtype", json!("init"))],
        reply("msg_a", 0, [0, 20_000, 3_000], partial),
        reply("msg_b", 60, [20_000, 3_500, 5_000], partial),
        vec![result],
    ]
    .concat()
}

pub const TOTALS: (u64, [u64; 5]) = (2, [6, 20_000, 23_500, 0, 8_000]);

#[test]
fn the_output_comes_from_the_deltas_or_else_from_the_result() {
    let scratch = Scratch::new();
    for (partial, first_output) in [(true, 3_000), (false, 4_000)] {
        let log = scratch.lines("run.jsonl", run(partial));
        let result = cost_either_way(&log);
        assert_eq!(counts(&result["totals"]), TOTALS);
        assert_eq!(result["warnings"], json!([]));
        assert_eq!(
            json("replay", log)["requests"][0]["billed"]["output"],
            first_output
        );
    }
}

#[test]
fn a_transcripts_own_counts_beat_shares_of_the_result() {
    let scratch = Scratch::new();
    let exact = [
        ("msg_a", [0, 20_000, 3_000]),
        ("msg_b", [20_000, 3_500, 5_000]),
    ];
    let transcript = exact.map(|(id, counts)| {
        let message = json!({"id": id, "model": SONNET, "usage": usage(counts)});
        json!({"type": "assistant", "sessionId": "run", "timestamp": at(0), "message": message})
    });
    scratch.lines("run.jsonl", run(false));
    scratch.lines("transcript.jsonl", transcript);
    assert_eq!(billed(scratch.path()), TOTALS);
}

#[test]
fn a_subagent_has_its_own_thread_and_the_output_that_the_models_sums_leave() {
    let mut lines = run(false);
    let mut subagent = reply("msg_c", 30, [0, 1_000, 0], false).remove(0);
    subagent["parent_tool_use_id"] = json!("toolu_1");
    subagent["message"]["model"] = json!("claude-haiku-4-5");
    lines[3]["modelUsage"]["claude-haiku-4-5"] =
        json!({"inputTokens": 3, "cacheCreationInputTokens": 1_000, "outputTokens": 700});
    lines.insert(2, subagent);
    let scratch = Scratch::new();
    let result = json("cost --by agent", scratch.lines("run.jsonl", lines));
    assert_eq!(counts(item(&result["groups"], "key", "main")), TOTALS);
    assert_eq!(
        counts(item(&result["groups"], "key", "subagent")),
        (1, [3, 0, 1_000, 0, 700])
    );
}

#[test]
fn what_the_stream_lacks_or_prices_otherwise_gets_a_note() {
    let scratch = Scratch::new();
    let cost = |lines: &[Value]| cost_either_way(scratch.lines("run.jsonl", lines.to_vec()));
    let mut lines = run(false);
    assert!(warning(&cost(&lines[..3]), "lower_bound").contains("the output of some replies"));
    lines[3]["modelUsage"][SONNET]["costUSD"] = json!(0.5);
    assert!(warning(&cost(&lines), "stated_cost").contains("$0.50"));
    lines[3]["modelUsage"]["claude-haiku-4-5"] = json!({"inputTokens": 400, "outputTokens": 9});
    assert!(warning(&cost(&lines), "lower_bound").contains("only in its sums"));
}
