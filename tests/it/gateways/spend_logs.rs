//! LiteLLM's spend logs.

use super::*;
use crate::support::warning;

/// A row with all that LiteLLM can store.
pub(super) fn row(call: Call) -> Value {
    let prompt = 3 + call.read + call.written();
    let details = json!({
        "cached_tokens": call.read, "cache_creation_tokens": call.written(),
        "cache_write_tokens": call.written(), "cache_creation_token_details": call.split(),
    });
    let usage =
        json!({"prompt_tokens": prompt, "completion_tokens": 20, "prompt_tokens_details": details});
    json!({
        "request_id": call.id(), "call_type": "anthropic_messages", "spend": 0,
        "prompt_tokens": prompt, "completion_tokens": 20, "startTime": call.time(),
        "model": format!("anthropic/{CLAUDE}"), "model_group": "gpt-4o", "custom_llm_provider": "anthropic",
        "metadata": {"usage_object": usage}, "cache_hit": "None", "end_user": "", "messages": {},
        "response": {"model": "gpt-4o"}, "session_id": "chat", "status": "success",
        "proxy_server_request": with(call.body(), [("model", json!("gpt-4o"))]),
    })
}

fn rows<const N: usize>(changes: impl Fn(Call) -> [(&'static str, Value); N]) -> [Value; 3] {
    CALLS.map(|call| with(row(call), changes(call)))
}

fn made_up_id(call: Call) -> Value {
    json!(format!(
        "00000000-0000-4000-8000-00000000000{}",
        call.number
    ))
}

#[test]
fn whole_rows_lose_nothing_and_are_priced_as_the_model_and_not_its_alias() {
    let scratch = Scratch::new();
    let log = scratch.lines("rows.jsonl", CALLS.map(row).into_iter().rev());
    let cost = support::json("cost", &log);
    assert_eq!((tokens(&cost), &cost["warnings"]), (TOTALS, &json!([])));
    // 9 x $3 + 4,100 x $0.30 + 500 x $3.75 + 2,000 x $6 + 60 x $15, a million.
    assert_eq!(cost["totals"]["usd"], 0.016032);
    assert_agrees_with_request_log(&log);
}

#[test]
fn own_hits_failures_and_embeddings_are_no_calls() {
    let others = [
        ("cache_hit", json!("True")),
        ("cache_hit", json!(true)),
        ("request_id", json!("msg_1_cache_hit1781344800.5")),
        ("status", json!("failure")),
        ("metadata/status", json!("failure")),
        ("call_type", json!("aembedding")),
    ];
    let other = |change| with(row(CALLS[0]), [("request_id", json!("other")), change]);
    let cost = on_rows("cost", CALLS.map(row).into_iter().chain(others.map(other)));
    assert_eq!(tokens(&cost), TOTALS);
    assert!(warning(&cost, "lower_bound").contains("`aembedding` calls were billed"));
    assert!(warning(&cost, "failed_calls").contains("left out"));
}

#[test]
fn a_failure_that_cost_money_is_named() {
    let failed = with(
        row(CALLS[1]),
        [("status", json!("failure")), ("spend", json!(0.01))],
    );
    let cost = on_rows("cost", [row(CALLS[0]), failed]);
    assert_eq!(cost["totals"]["requests"], 1);
    assert!(warning(&cost, "lower_bound").contains("failed calls were billed"));
}

#[test]
fn overlapping_exports_count_each_call_once() {
    let scratch = Scratch::new();
    let [first, second, third] = rows(|call| [("session_id", made_up_id(call))]);
    let bare = with(second.clone(), [("proxy_server_request", json!({}))]);
    scratch.lines("monday.jsonl", [first, second.clone(), second]);
    scratch.lines("week.jsonl", [bare, third]);
    assert_eq!(tokens(&support::json("cost", scratch.path())), TOTALS);
}

#[test]
fn an_id_that_is_new_for_each_call_is_no_session() {
    let sessions = |cost: &Value| -> Vec<Value> {
        list(&cost["groups"])
            .iter()
            .map(|it| it["key"].clone())
            .collect()
    };
    let linked = on_rows(
        "cost --by session",
        rows(|call| [("session_id", made_up_id(call))]),
    );
    assert_eq!(sessions(&linked), [CALLS[0].id()]);
    assert_lost(&linked, &["litellm_session_id"]);

    let bare = rows(|call| {
        [
            ("session_id", made_up_id(call)),
            ("proxy_server_request", json!({})),
        ]
    });
    let ttl = on_rows("ttl", bare);
    assert_eq!(ttl["gaps"]["count"], 0);
    assert_lost(&ttl, &["litellm_session_id", "store_prompts_in_spend_logs"]);

    let named = on_rows(
        "cost --by session",
        rows(|_| [("session_id", made_up_id(CALLS[0]))]),
    );
    assert_eq!(sessions(&named), [made_up_id(CALLS[0])]);
    assert_lost(&named, &[]);
}

#[test]
fn a_prompt_that_was_cut_is_no_change_and_its_session_keeps_its_gaps() {
    let with_system = |text| with(CALLS[1].body(), [("system", json!(text))]);
    let says = |text| json!({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]});
    for (body, remedy) in [
        (
            with_system("s... (litellm_truncated skipped 5952 chars. A note.) ...s"),
            "MAX_STRING_LENGTH_PROMPT_IN_DB",
        ),
        (says("redacted-by-litellm"), "turn_off_message_logging"),
        (says("And then?"), "latest_turn"),
    ] {
        let mut rows = CALLS.map(row);
        rows[1]["proxy_server_request"] = body;
        let explained = on_rows("explain", rows.clone());
        assert_eq!(causes(&explained), ["cold", "expired"], "{remedy}");
        assert_lost(&explained, &[remedy]);
        let gaps = &on_rows("ttl", rows)["gaps"];
        // Each call ends in a person's message, so no gap is a tool loop's.
        assert_eq!(
            json!([gaps["count"], gaps["tool"]]),
            json!([2, null]),
            "{remedy}"
        );
    }
}

#[test]
fn a_call_of_one_whole_message_keeps_its_prompt() {
    let body =
        json!({"model": "gpt-4o", "messages": [{"role": "user", "content": "word".repeat(2_100)}]});
    let explained = on_rows(
        "explain",
        [with(row(CALLS[0]), [("proxy_server_request", body)])],
    );
    assert_eq!(explained["without_prompts"], 0);
    assert_lost(&explained, &[]);
}

#[test]
fn older_rows_have_their_cache_counts_elsewhere_and_no_split() {
    let cost = on_rows(
        "cost",
        rows(|call| {
            let counts = json!({"cache_read_input_tokens": call.read, "cache_creation_input_tokens": call.written()});
            [(
                "metadata",
                json!({"usage_object": null, "additional_usage_values": counts}),
            )]
        }),
    );
    assert_eq!(tokens(&cost), [9, 4_100, 2_500, 0, 60]);
    assert_lost(&cost, &["count as 5m"]);
}

#[test]
fn without_metadata_the_response_has_the_cache_counts_or_else_they_are_said_to_be_lost() {
    let answered = on_rows(
        "cost",
        rows(|call| [("metadata", Value::Null), ("response", call.response())]),
    );
    assert_eq!(tokens(&answered), TOTALS);
    assert_lost(&answered, &[]);
    let bare = on_rows("cost", rows(|_| [("metadata", Value::Null)]));
    // The prompts are 2,103, 2,203 and 2,303 tokens.
    assert_eq!(tokens(&bare), [6_609, 0, 0, 0, 60]);
    assert_lost(&bare, &["column `metadata`"]);
}

#[test]
fn a_move_to_another_deployment_is_the_cause_of_its_miss() {
    let moved = Call::new(1, 1, [0, 200, 2_000]);
    let rows = [(CALLS[0], "east"), (moved, "west")]
        .map(|(call, deployment)| with(row(call), [("model_id", json!(deployment))]));
    assert_eq!(causes(&on_rows("explain", rows)), ["cold", "host_changed"]);
}
