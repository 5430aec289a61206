//! Langfuse's and LangSmith's exports.

use serde_json::json;

use super::spans::{SONNET, with};
use super::*;

fn observation(id: &str, usage: Value) -> Value {
    json!({
        "id": id, "trace_id": "t", "parent_observation_id": "", "type": "GENERATION", "level": "DEFAULT",
        "start_time": "2026-06-01 10:00:00.000000", "provided_model_name": SONNET, "usage_details": usage,
    })
}

#[test]
fn each_spelling_of_langfuses_usage_gives_the_same_five_counts() {
    // 3 uncached, 100 read, 20 written for 5m and 50 for 1h, and 9 output of which 4 are reasoning.
    let spellings = [
        json!({"input": 3, "output": 5, "output_reasoning_tokens": 4, "input_cached_tokens": 100,
            "input_cache_creation": 8, "input_cache_creation_5m": 12, "input_cache_creation_1h": 50, "total": 182}),
        json!({"input": "3", "output": "9", "cache_read_input_tokens": "100", "cache_creation_input_tokens": "70",
            "cache_creation_ephemeral_5m_input_tokens": "20", "cache_creation_ephemeral_1h_input_tokens": "50", "total": "252"}),
        // The total shows that this input holds the cached tokens.
        json!({"input": 173, "output": 9, "input_cache_read": 100, "input_cache_creation_5m": 20, "input_cache_creation_1h": 50, "total": 182}),
        // The server leaves a key that it does not know inside the input.
        json!({"input": 23, "output": 9, "input_cached_tokens": 100, "cache_write.input_tokens": 20, "input_cache_creation_1h": 50}),
    ];
    for usage in spellings {
        let scratch = Scratch::new();
        let file = scratch.lines("o.jsonl", [observation("a", usage.clone())]);
        assert_eq!(billed(file), (1, [3, 100, 20, 50, 9]), "{usage}");
    }
}

#[test]
fn langfuses_repeats_sums_and_failures_do_not_count_and_its_traces_give_the_session() {
    let usage = json!({"input": 3, "output": 9});
    let call = with(
        observation("a", usage.clone()),
        json!({"parent_observation_id": "p"}),
    );
    let scratch = Scratch::new();
    scratch.lines(
        "observations/1.jsonl",
        [
            with(observation("p", usage), json!({"type": "SPAN"})),
            call.clone(),
            // The server counted this prompt itself.
            with(
                observation("f", json!({"input": 40, "output": 0})),
                json!({"level": "ERROR"}),
            ),
        ],
    );
    scratch.file(
        "observations/2.json",
        format!("{:#}", json!({"data": [call], "meta": {}})),
    );
    scratch.file(
        "traces/1.csv",
        "id,timestamp,name,environment,session_id,tags\nt,2026-06-01 10:00:00,turn,default,s,[]\n",
    );
    assert_eq!(billed(scratch.path()), (1, [3, 0, 0, 0, 9]));
    assert_eq!(sessions(scratch.path()), ["s"]);
}

#[test]
fn langsmiths_parents_do_not_count_and_its_session_id_is_no_session() {
    let run = |id: &str, own: Value| {
        let common = json!({
            "id": id, "trace_id": "root", "session_id": "project", "start_time": "2026-06-01T10:00:00",
            "prompt_tokens": 173, "completion_tokens": 9,
        });
        with(common, own)
    };
    let details = json!({"cache_read": 100, "cache_creation": 0, "ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 50});
    let usage = json!({"input_tokens": 173, "output_tokens": 9, "input_token_details": details});
    let extra = json!({"metadata": {"ls_model_name": SONNET, "usage_metadata": usage}});
    // The bulk export holds its objects as text.
    for extra in [extra.to_string().into(), extra] {
        let scratch = Scratch::new();
        let file = scratch.lines(
            "runs.jsonl",
            [
                run(
                    "root",
                    json!({"run_type": "chain", "extra": {"metadata": {"thread_id": "s"}}}),
                ),
                run(
                    "a",
                    json!({"run_type": "llm", "parent_run_id": "root", "extra": extra}),
                ),
            ],
        );
        assert_eq!(billed(&file), (1, [3, 100, 20, 50, 9]));
        assert_eq!(sessions(&file), ["s"]);
    }
}
