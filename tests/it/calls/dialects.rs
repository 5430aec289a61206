//! Bodies, usage and streams other than Anthropic's.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::support::warning;

fn bill_of(response: &Value) -> [u64; 5] {
    let body = json!({"model": CLAUDE, "messages": [says("user", "hi")]});
    counts(&on_lines("cost", [json!({"request": body, "response": response})])["totals"]["tokens"])
}

#[test]
fn every_usage_object_becomes_five_disjoint_counts() {
    // Each is a prompt of 1,000 tokens, of which 600 were read, and a reply of 50.
    let chat = |more: Value| {
        with(
            &json!({"prompt_tokens": 1_000, "completion_tokens": 50}),
            more,
        )
    };
    let unwritten = [400, 600, 0, 0, 50];
    let written = [100, 600, 300, 0, 50];
    let split = [100, 600, 100, 200, 50];
    for (usage, expected) in [
        (
            chat(json!({"prompt_tokens_details": {"cached_tokens": 600}})),
            unwritten,
        ),
        (
            chat(json!({"prompt_cache_hit_tokens": 600, "prompt_cache_miss_tokens": 400})),
            unwritten,
        ),
        (chat(json!({"cached_tokens": 600})), unwritten),
        (
            json!({"prompt_tokens": 1_000, "completion_tokens": 20, "total_tokens": 1_050, "cached_tokens": 600,
            "completion_tokens_details": {"reasoning_tokens": 30}}),
            unwritten,
        ),
        (
            json!({"total_input_tokens": 1_000, "total_cached_tokens": 600, "total_output_tokens": 20, "total_thought_tokens": 30}),
            unwritten,
        ),
        (
            chat(
                json!({"prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}}),
            ),
            written,
        ),
        (
            chat(
                json!({"prompt_tokens_details": {"cached_tokens": 600, "cache_creation_input_tokens": 300}}),
            ),
            written,
        ),
        (
            chat(
                json!({"prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 600}}),
            ),
            [400, 0, 600, 0, 50],
        ),
        (
            json!({"input_tokens": 1_000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300,
            "cache_write_tokens_details": {"ttl_30m_tokens": 100, "ttl_12h_tokens": 200}}}),
            split,
        ),
        (
            json!({"inputTokens": 100, "outputTokens": 50, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300,
            "cacheDetails": [{"ttl": "1h", "inputTokens": 200}, {"ttl": "5m", "inputTokens": 100}]}),
            split,
        ),
        (
            json!({"input_tokens": 1_000, "output_tokens": 50, "input_token_details": {"cache_read": 600, "cache_creation": 300}}),
            written,
        ),
        (
            json!({"inputTokens": 1_000, "outputTokens": 50, "inputTokenDetails": {"noCacheTokens": 100, "cacheReadTokens": 600, "cacheWriteTokens": 300}}),
            written,
        ),
        (
            json!({"promptTokenCount": 1_000, "cachedContentTokenCount": 600, "candidatesTokenCount": 20, "thoughtsTokenCount": 30}),
            unwritten,
        ),
    ] {
        assert_eq!(bill_of(&json!({"usage": usage})), expected, "{usage}");
    }
}

#[test]
fn a_cache_count_of_an_unknown_kind_is_not_taken_for_none() {
    let usage = json!({"input_tokens": 1_000, "output_tokens": 50, "tokens_from_cache": 600});
    let line =
        json!({"request": {"model": CLAUDE, "messages": [says("user", "hi")]}, "usage": usage});
    let message = support::refusal("cost --strict", Scratch::new().lines("calls.jsonl", [line]));
    assert!(message.contains("calls.jsonl:1") && message.contains("`tokens_from_cache`"));
}

#[test]
fn the_model_that_answered_is_the_one_that_is_priced() {
    let usd = |asked: &str, answered: &str| {
        let usage = json!({"prompt_tokens": 10_000, "completion_tokens": 0});
        let request = json!({"model": asked, "messages": [says("user", "hi")]});
        let line = json!({"request": request, "response": {"model": answered, "usage": usage}});
        on_lines("cost", [line])["totals"]["usd"].clone()
    };
    // 10,000 tokens at Sonnet's $3 a million, and at Haiku's $1.
    assert_eq!(usd("openrouter/auto", CLAUDE), 0.03);
    assert_eq!(usd(CLAUDE, "claude-haiku-4-5"), 0.01);
    assert_eq!(usd(CLAUDE, "our-deployment"), 0.03);
}

#[test]
fn a_region_in_the_url_is_billed_until_the_call_is_moved() {
    let usd = |words: &str, place: &str| {
        let url = format!(
            "https://aiplatform.googleapis.com/v1/projects/p/locations/{place}/publishers/anthropic/models/{CLAUDE}:rawPredict"
        );
        let usage = json!({"input_tokens": 1_000, "output_tokens": 0});
        let line =
            json!({"url": url, "request": {"messages": [says("user", "hi")]}, "usage": usage});
        on_lines(words, [line])["totals"]["usd"].clone()
    };
    // 1,000 tokens at $3 a million, and a tenth more in a region.
    assert_eq!(usd("cost", "global"), 0.003);
    assert_eq!(usd("cost", "europe-west1"), 0.0033);
    assert_eq!(usd("replay --provider anthropic", "europe-west1"), 0.003);
}

#[test]
fn a_stream_gives_its_last_counts_however_it_was_logged() {
    let anthropic = [
        json!({"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1}}}),
        json!({"type": "content_block_delta", "delta": {"text": "{\"usage\": {\"input_tokens\": 9}}"}}),
        json!({"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": 50}}),
    ];
    let chat = json!({"prompt_tokens": 1_000, "completion_tokens": 50, "cached_tokens": 600});
    let responses = json!({"input_tokens": 1_000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 600}});
    let gemini = |output| json!({"usageMetadata": {"promptTokenCount": 1_000, "cachedContentTokenCount": 600, "candidatesTokenCount": output}});
    for events in [
        anthropic.to_vec(),
        anthropic
            .map(|event| json!({"chunk": {"bytes": BASE64_STANDARD.encode(event.to_string())}}))
            .to_vec(),
        vec![
            json!({"id": "c", "usage": null}),
            json!({"id": "c", "choices": [], "usage": chat}),
        ],
        vec![json!({"id": "c", "choices": [{"usage": chat}]})],
        vec![
            json!({"type": "response.completed", "response": {"id": "resp_1", "metadata": {"usage": "mine"}, "usage": responses}}),
        ],
        vec![
            json!({"metadata": {"usage": {"inputTokens": 400, "cacheReadInputTokens": 600, "outputTokens": 50}}}),
        ],
        vec![gemini(5), gemini(50)],
    ] {
        let framed = |before: &str| {
            events
                .iter()
                .map(|event| format!("{before}{event}\r\n\r\n"))
                .collect::<String>()
        };
        let forms = [
            json!(events),
            json!(framed("event: e\ndata: ") + "data: [DONE]"),
            json!(framed("\0\0\0{\u{fffd}:event-type\u{7}event")),
        ];
        for response in forms {
            assert_eq!(bill_of(&response), [400, 600, 0, 0, 50], "{response}");
        }
    }
}

#[test]
fn writes_without_a_split_have_the_ttl_of_the_markers() {
    let block =
        json!({"type": "text", "text": "hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}});
    let result = on_lines(
        "cost",
        [json!({
            "request": {"model": "anthropic/claude-sonnet-4.6", "messages": [says("user", [block])]},
            "response": {"usage": {"prompt_tokens": 2_000, "prompt_tokens_details": {"cache_write_tokens": 1_990}}},
        })],
    );
    assert_eq!(counts(&result["totals"]["tokens"]), [10, 0, 0, 1_990, 0]);
}

#[test]
fn one_prompt_is_the_same_prefix_in_three_dialects() {
    let system = text("s", 2_000);
    let question = text("q", 500);
    let point = json!({"cachePoint": {"type": "default"}});
    let bodies = [
        json!({"system": system, "messages": [says("user", [marked(question.clone())])]}),
        json!({"messages": [says("system", &*system), {"role": "user", "content": question, "cache_control": {"type": "ephemeral"}}]}),
        json!({"system": [{"text": system}], "messages": [says("user", [json!({"text": question}), point])]}),
    ];
    assert_eq!(
        reads(&replay(
            bodies.map(|body| with(&body, json!({"model": CLAUDE})))
        )),
        [0, 2_500, 2_500]
    );
}

#[test]
fn a_chat_conversation_keeps_its_prefix_until_arguments_are_respelt() {
    let body = |arguments: &str| {
        let call = json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}});
        json!({"model": "gpt-4o", "messages": [
            says("developer", text("s", 1_280)),
            {"role": "assistant", "content": null, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": text("r", 1_280)},
        ]})
    };
    // Reads are rounded down to 128, which hides the few tokens around the two texts.
    let arguments = [r#"{"a":1,"b":2}"#, r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#];
    assert_eq!(reads(&replay(arguments.map(body))), [0, 2_560, 1_280]);
}

#[test]
fn openai_breakpoints_take_their_ttl_and_partition_from_the_request() {
    let block = json!({"type": "input_text", "text": text("a", 2_000), "prompt_cache_breakpoint": {"mode": "explicit"}});
    let body = |key: &str| {
        json!({
            "model": "gpt-5.6-sol",
            "prompt_cache_key": key,
            "prompt_cache_options": {"mode": "explicit", "ttl": "12h"},
            "input": [says("user", [block.clone(), json!({"type": "input_text", "text": text("b", 100)})])],
        })
    };
    let result = replay(["a", "a", "b"].map(body));
    let write = [100, 0, 0, 2_000, 0];
    let read = [100, 2_000, 0, 0, 0];
    assert_eq!(
        [0, 1, 2].map(|at| simulated(&result, at)),
        [write, read, write]
    );
}

#[test]
fn a_previous_response_id_carries_the_conversation_on() {
    let call = |id: &str, previous: Option<&str>, input: Value, size: u64| {
        json!({
            "request": {"model": "gpt-5.6-sol", "previous_response_id": previous, "input": input},
            "response": {"id": id, "usage": {"input_tokens": size, "output_tokens": 90, "input_tokens_details": {}}},
        })
    };
    let result = on_lines(
        "replay",
        [
            call(
                "resp_1",
                None,
                json!([says("developer", text("s", 2_000)), says("user", "hi")]),
                2_010,
            ),
            call("resp_2", Some("resp_1"), json!("yes"), 2_110),
            call("resp_3", Some("resp_2"), json!("yes"), 2_210),
            call("resp_4", Some("resp_unlogged"), json!("yes"), 5_000),
        ],
    );
    assert_eq!(reads(&result), [0, 2_010, 2_110, 0]);
}

#[test]
fn the_url_names_the_provider_and_may_name_the_model() {
    let chat = |model: &str| json!({"model": model, "messages": [says("user", "hi")]});
    let bare = json!({"messages": [says("user", "hi")]});
    for (url, body, provider, model) in [
        (
            "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse",
            bare.clone(),
            "bedrock",
            "claude-sonnet-4-5",
        ),
        (
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict",
            bare,
            "vertex",
            "claude-haiku-4-5",
        ),
        (
            "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash:generateContent?key=k",
            json!({"contents": "hi"}),
            "gemini",
            "gemini-2.5-flash",
        ),
        (
            "https://openrouter.ai/api/v1/chat/completions",
            chat("openai/gpt-4o"),
            "openrouter",
            "gpt-4o",
        ),
        (
            "https://api.moonshot.ai/v1/chat/completions",
            chat("kimi-k3"),
            "kimi",
            "kimi-k3",
        ),
        (
            "http://localhost:8000/v1/chat/completions",
            chat("llama"),
            "self-hosted",
            "llama",
        ),
        (
            "http://localhost:4000/v1/chat/completions",
            chat(CLAUDE),
            "anthropic",
            CLAUDE,
        ),
    ] {
        let line = json!({"url": url, "request": body, "response": {"usage": {"input_tokens": 9}}});
        assert_eq!(
            on_lines("validate", [line.clone(), line.clone()])["providers"][provider]["unread"],
            2,
            "{url}"
        );
        assert_eq!(
            on_lines("cost --by model", [line])["groups"][0]["key"],
            model
        );
    }
}

#[test]
fn an_explicit_gemini_cache_outlasts_any_pause() {
    let call = |hour: u32| {
        json!({
            "timestamp": format!("2026-06-01T{hour}:00:00Z"),
            "request": {"model": "gemini-2.5-flash", "cachedContent": "cachedContents/a", "contents": [{"parts": [{"text": "hi"}]}]},
            "response": {"usageMetadata": {"promptTokenCount": 5_010, "cachedContentTokenCount": 5_000}},
        })
    };
    let result = on_lines("replay", [call(10), call(12)]);
    assert_eq!(reads(&result), [5_000, 5_000]);
    assert!(warning(&result, "explicit_cache").contains("storage"));
}

#[test]
fn the_arguments_of_geminis_sdks_read_as_the_body_that_they_send() {
    let system = text("s", 3_000);
    let question = text("q", 500);
    let bodies = [
        json!({"systemInstruction": {"parts": [{"text": system}]}, "contents": [{"role": "user", "parts": [{"text": question}]}]}),
        json!({"config": {"system_instruction": system, "temperature": 0}, "contents": question}),
        json!({"config": {"systemInstruction": {"text": system}}, "contents": [{"text": question}]}),
    ];
    let bodies = bodies.map(|body| with(&body, json!({"model": "gemini-2.5-flash"})));
    assert_eq!(reads(&replay(bodies)), [0, 3_500, 3_500]);
}

#[test]
fn a_stored_conversation_is_a_session_that_carries_on() {
    let call = |conversation: Value, size: u64| {
        json!({
            "request": {"model": "gpt-5.6-sol", "conversation": conversation, "input": "yes"},
            "response": {"usage": {"input_tokens": size, "input_tokens_details": {}}},
        })
    };
    let lines = [
        call(json!("conv_a"), 2_000),
        call(json!("conv_b"), 3_000),
        call(json!({"id": "conv_a"}), 2_100),
    ];
    assert_eq!(reads(&on_lines("replay", lines)), [0, 0, 2_000]);
}

#[test]
fn older_function_calls_are_part_of_the_prompt() {
    let body = |function: &str, arguments: &str| {
        let call =
            json!({"role": "assistant", "function_call": {"name": "f", "arguments": arguments}});
        let messages = [
            says("user", text("a", 1_280)),
            call,
            says("function", text("r", 1_280)),
        ];
        json!({"model": "gpt-4o", "functions": [{"name": function}], "messages": messages})
    };
    assert_eq!(
        reads(&replay([body("f", "1"), body("f", "2"), body("g", "2")])),
        [0, 1_280, 0]
    );
}

#[test]
fn a_flex_tier_costs_half_wherever_the_response_names_it() {
    let usd = |model: &str, response: Value| {
        let line = json!({"request": {"model": model, "messages": [says("user", "hi")]}, "response": response});
        support::number(&on_lines("cost", [line])["totals"]["usd"])
    };
    let gemini =
        |tier: Value| json!({"usageMetadata": with(&json!({"promptTokenCount": 100_000}), tier)});
    for tier in [
        json!({"serviceTier": "flex"}),
        json!({"trafficType": "ON_DEMAND_FLEX"}),
    ] {
        // 100,000 tokens at half of $0.30 a million.
        support::assert_near(usd("gemini-2.5-flash", gemini(tier)), 0.015, 1e-9);
    }
    let converse = json!({"serviceTier": {"type": "flex"}, "usage": {"inputTokens": 100_000}});
    support::assert_near(usd(CLAUDE, converse), 0.15, 1e-9);
}
