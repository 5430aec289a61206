//! Usage as frameworks and gateways reshape it.

use serde_json::json;

use super::*;

fn line(seconds: u64, model: &str, response: Value) -> Value {
    let request = json!({"model": model, "messages": [{"role": "user", "content": "Hi"}]});
    json!({"timestamp": at(seconds), "request": request, "response": response})
}

fn cost(lines: impl IntoIterator<Item = Value>) -> Value {
    json("cost --strict", Scratch::new().lines("calls.jsonl", lines))
}

#[test]
fn langchain_names_the_tier_in_its_cache_keys() {
    // gpt-5.6-terra: 1,000 x $2 + 6,000 x $0.20 + 3,000 x $2.50 + 100 x $12 = $0.0119, a million.
    for (prefix, usd) in [("", 0.0119), ("priority_", 0.0238), ("flex_", 0.00595)] {
        let details =
            json!({format!("{prefix}cache_read"): 6_000, format!("{prefix}cache_creation"): 3_000});
        let usage =
            json!({"input_tokens": 10_000, "output_tokens": 100, "input_token_details": details});
        let call = line(
            110 * 86_400,
            "gpt-5.6-terra",
            json!({"usage_metadata": usage}),
        );
        let totals = &cost([call])["totals"];
        assert_eq!(
            counts(totals),
            (1, [1_000, 6_000, 3_000, 0, 100]),
            "{prefix}"
        );
        assert_eq!(totals["usd"], usd, "{prefix}");
    }
}

#[test]
fn litellms_older_prompt_count_leaves_out_the_writes() {
    let call = |seconds, prompt: u64, read: u64, written: u64| {
        let usage = json!({"prompt_tokens": prompt, "completion_tokens": 100,
            "prompt_tokens_details": {"cached_tokens": read},
            "cache_read_input_tokens": read, "cache_creation_input_tokens": written});
        line(seconds, SONNET, json!({"usage": usage}))
    };
    let tokens = |calls: &[Value]| counts(&cost(calls.to_vec())["totals"]).1;
    // 2,000 writes cannot be inside 40 tokens, but 30 can be inside the 40 that were not read.
    let proved = call(0, 40, 0, 2_000);
    let open = call(30, 2_040, 2_000, 30);
    assert_eq!(
        tokens(std::slice::from_ref(&proved)),
        [40, 0, 2_000, 0, 100]
    );
    assert_eq!(tokens(std::slice::from_ref(&open)), [10, 2_000, 30, 0, 100]);
    assert_eq!(
        tokens(&[proved.clone(), open.clone()]),
        [80, 2_000, 2_030, 0, 200]
    );
    let scratch = Scratch::new();
    scratch.lines("first.jsonl", [proved.clone()]);
    scratch.lines("second.jsonl", [open.clone()]);
    let in_two_files = counts(&json("cost", scratch.path())["totals"]).1;
    assert_eq!(in_two_files, [80, 2_000, 2_030, 0, 200]);
    // After an upgrade, the prompt's count has the writes.
    let newer = call(86_400, 2_040, 0, 2_000);
    assert_eq!(tokens(&[proved, open, newer]), [120, 2_000, 4_030, 0, 300]);
}

#[test]
fn a_streams_zeros_replace_a_count_only_where_the_prompt_is_counted_anew() {
    let usage = |[input, read, write, output]: [u64; 4]| {
        json!({"input_tokens": input, "cache_read_input_tokens": read, "output_tokens": output,
            "cache_creation_input_tokens": write, "cache_creation": {"ephemeral_1h_input_tokens": write}})
    };
    for (events, expected) in [
        (
            vec![[3, 0, 2_400, 1], [0, 0, 0, 100]],
            [3, 0, 0, 2_400, 100],
        ),
        (
            vec![[3, 0, 2_400, 1], [3, 0, 0, 100]],
            [3, 0, 0, 2_400, 100],
        ),
        (
            vec![[3, 0, 2_400, 100], [0, 0, 0, 0]],
            [3, 0, 0, 2_400, 100],
        ),
        (
            vec![[0, 0, 0, 0], [3, 0, 2_400, 100]],
            [3, 0, 0, 2_400, 100],
        ),
        // A gateway opens with an estimate, and learns only at the end that all of it was read.
        (
            vec![[2_500, 0, 0, 1], [0, 2_400, 0, 100]],
            [0, 2_400, 0, 0, 100],
        ),
    ] {
        let stream: Value = events
            .iter()
            .map(|&counts| json!({"usage": usage(counts)}))
            .collect();
        assert_eq!(
            counts(&cost([line(0, SONNET, stream)])["totals"]).1,
            expected,
            "{events:?}"
        );
    }
}

#[test]
fn a_unix_time_may_be_a_string() {
    for time in [
        "1780308000",
        "1780308000.000",
        "1780308000000",
        "1780308000000000000",
    ] {
        let mut call = copies::call("msg_1", 0, [10, 0, 0, 1]);
        call["timestamp"] = json!(time);
        assert_eq!(cost([call])["first"], "2026-06-01T10:00:00.000Z", "{time}");
    }
}

#[test]
fn a_gateways_own_cost_is_compared_with_ours() {
    // 10,000 x $3 + 100 x $15, a million, are $0.0315.
    for (usd, differs) in [(0.0315, false), (0.0318, false), (0.0319, true)] {
        let usage = json!({"prompt_tokens": 10_000, "completion_tokens": 100, "cost": usd});
        let openrouter = line(0, SONNET, json!({"usage": usage}));
        let litellm = json!({"call_type": "acompletion", "startTime": at(0), "model": SONNET,
            "prompt_tokens": 10_000, "completion_tokens": 100, "response_cost": usd});
        for call in [openrouter, litellm] {
            assert_eq!(warns(&cost([call]), "stated_cost"), differs, "{usd}");
        }
    }
}
