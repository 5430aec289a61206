//! A call counts once, with the meaning that its producer gives to its counts.

use serde_json::json;

use super::spans::*;
use super::*;

fn cost(spans: impl IntoIterator<Item = Span>) -> Value {
    json("cost", Scratch::new().spans("spans.jsonl", spans))
}

fn bill(spans: impl IntoIterator<Item = Span>) -> (u64, [u64; 5]) {
    counts(&cost(spans)["totals"])
}

#[test]
fn layers_without_ids_are_one_call_and_the_innermost_counts_hold() {
    // The outer layer counts one output token too many, as OpenLLMetry does on streams.
    let spans = [
        span(SDK, 2, 1, 0, chat([3, 100, 20, 7])),
        span(OTEL, 1, 0, 0, chat([3, 100, 20, 8])),
    ];
    assert_eq!(bill(spans), (1, [3, 100, 20, 0, 7]));
}

#[test]
fn a_parent_that_sums_its_children_is_no_call_whatever_it_is_called() {
    for name in ["invoke_agent", "a_new_name", "chat"] {
        let sum = with(
            chat([10, 100, 0, 3]),
            json!({"gen_ai.operation.name": name}),
        );
        let result = cost([
            span(OTEL, 2, 1, 0, chat([4, 0, 0, 1])),
            span(OTEL, 3, 1, 3, chat([6, 100, 0, 2])),
            span(OTEL, 1, 0, 0, sum),
        ]);
        assert_eq!(counts(&result["totals"]), (2, [10, 100, 0, 0, 3]), "{name}");
        assert!(!warns(&result, "lower_bound"), "{name}");
    }
}

#[test]
fn a_call_that_a_tool_makes_inside_another_is_a_call_of_its_own() {
    let spans = [
        span(OTEL, 3, 2, 1, chat([6, 0, 0, 2])),
        span(
            OTEL,
            2,
            1,
            1,
            json!({"gen_ai.operation.name": "execute_tool"}),
        ),
        span(OTEL, 1, 0, 0, chat([4, 0, 0, 2])),
    ];
    assert_eq!(bill(spans), (2, [10, 0, 0, 0, 4]));
}

#[test]
fn equal_calls_side_by_side_both_count_unless_they_repeat_a_providers_id() {
    let twins = |id: &str| {
        let call = with(chat([4, 0, 0, 1]), json!({"gen_ai.response.id": id}));
        bill([span(OTEL, 2, 1, 0, call.clone()), span(OTEL, 3, 1, 9, call)]).0
    };
    assert_eq!(twins(""), 2);
    assert_eq!(twins("test"), 2);
    // A gateway answered the second from its own cache.
    assert_eq!(twins("msg_01XFDUDYJgAACzvnptvVoYEL"), 1);
}

#[test]
fn equal_streams_at_one_time_stay_apart_through_all_their_spans() {
    let request = json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": SONNET});
    let streams = (0..3).flat_map(|n: u8| {
        let usage = with(
            chat([4, 0, 0, 1]),
            json!({"gen_ai.response.id": format!("msg_{n}")}),
        );
        // The first to start is the first to end.
        let end = Span {
            end: 10 + u64::from(n),
            ..span(
                "logfire.anthropic",
                30 + n,
                1,
                10 + u64::from(n),
                usage.clone(),
            )
        };
        let start = span("logfire.anthropic", 10 + n, 1, n.into(), request.clone());
        [start, span(SDK, 20 + n, 10 + n, n.into(), usage), end]
    });
    assert_eq!(bill(streams), (3, [12, 0, 0, 0, 3]));
}

#[test]
fn a_framework_and_its_sdk_may_trace_each_call_side_by_side() {
    let both = |n: u8, start| {
        let scopes = [("openinference.instrumentation.langchain", 10), (SDK, 20)];
        scopes.map(|(scope, id)| span(scope, id + n, 1, start, chat([4, 0, 0, 1])))
    };
    let result = cost([both(0, 0), both(1, 0), both(2, 30)].concat());
    assert_eq!(counts(&result["totals"]), (3, [12, 0, 0, 0, 3]));
    assert!(!warns(&result, "possible_copies"));
}

#[test]
fn a_sum_that_leaves_out_a_tools_subagent_is_no_call() {
    let mut sum = chat([10, 0, 0, 3]);
    sum["gen_ai.operation.name"].take();
    let spans = [
        span(OTEL, 1, 0, 0, sum),
        span(OTEL, 2, 1, 0, chat([4, 0, 0, 1])),
        span(OTEL, 3, 1, 2, json!({"gen_ai.tool.name": "ask"})),
        span(OTEL, 4, 3, 2, chat([50, 0, 0, 5])),
        span(OTEL, 5, 1, 5, chat([6, 0, 0, 2])),
    ];
    assert_eq!(bill(spans), (3, [60, 0, 0, 0, 8]));
}

#[test]
fn litellms_usage_in_pythons_spelling_is_read_and_its_own_cache_hits_are_not() {
    let usage =
        "{'input_tokens': 3, 'cache_read_input_tokens': 100, 'output_tokens': 1, 'speed': None}";
    let call = |id, hit: &str| {
        let attributes = json!({"llm.anthropic.usage": usage, "litellm.cache_hit": hit});
        span("litellm", id, 0, 0, attributes)
    };
    let calls = [call(1, "False"), call(2, "None"), call(3, "True")];
    assert_eq!(bill(calls), (2, [6, 200, 0, 0, 2]));
}

#[test]
fn a_call_that_lost_its_counts_to_the_limit_on_attributes_names_that_limit() {
    let cut = Span {
        dropped: 9,
        ..span(OTEL, 2, 0, 0, json!({"gen_ai.request.model": SONNET}))
    };
    let result = cost([span(OTEL, 1, 0, 0, chat([4, 0, 0, 1])), cut.clone()]);
    assert!(warns(&result, "lower_bound"));
    assert!(warning(&result, "not_recorded").contains("OTEL_ATTRIBUTE_COUNT_LIMIT"));

    let with_sdk = cost([
        Span { parent: 1, ..cut },
        span(SDK, 3, 1, 0, chat([4, 0, 0, 1])),
    ]);
    assert_eq!(counts(&with_sdk["totals"]), (1, [4, 0, 0, 0, 1]));
    assert!(!warns(&with_sdk, "lower_bound"));
}

#[test]
fn what_is_left_out_is_said() {
    let no_usage = json!({"gen_ai.operation.name": "chat"});
    let kind = |name| with(chat([50, 0, 0, 0]), json!({"gen_ai.operation.name": name}));
    let failure = Span {
        failed: true,
        ..span(OTEL, 2, 0, 0, no_usage.clone())
    };
    for (other, code, words) in [
        (failure, "failed_calls", "failed"),
        (
            span(OTEL, 2, 0, 0, no_usage),
            "lower_bound",
            "no usage for calls in the telemetry (1)",
        ),
        (
            span(OTEL, 2, 0, 0, kind("embeddings")),
            "lower_bound",
            "1 span",
        ),
        (
            span(OTEL, 2, 0, 0, kind("invoke_agent")),
            "lower_bound",
            "1 span",
        ),
    ] {
        let result = cost([span(OTEL, 1, 0, 0, chat([4, 0, 0, 1])), other]);
        assert_eq!(counts(&result["totals"]), (1, [4, 0, 0, 0, 1]));
        assert!(warning(&result, code).contains(words), "{result}");
    }
}

#[test]
fn a_stream_in_two_spans_starts_with_the_first() {
    let request = json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": SONNET});
    let usage = Span {
        end: 40,
        ..span("logfire.anthropic", 3, 1, 40, chat([4, 0, 0, 1]))
    };
    let scratch = Scratch::new();
    let file = scratch.spans(
        "s.jsonl",
        [span("logfire.anthropic", 2, 1, 10, request), usage],
    );
    let result = json("replay", file);
    assert_eq!(result["requests"][0]["start"], "2026-06-01T10:00:10.000Z");
    assert!(!warns(&result, "lower_bound"));
}

#[test]
fn the_ai_sdks_input_count_follows_its_version_and_provider() {
    let call = |provider: &str, more: Value| {
        let common = json!({
            "ai.operationId": "ai.streamText.doStream", "gen_ai.system": provider, "ai.model.id": SONNET,
            "ai.usage.inputTokens": 500, "ai.usage.cachedInputTokens": 100, "ai.usage.outputTokens": 1,
        });
        let result = cost([span("ai", 1, 0, 0, with(common, more))]);
        assert!(!warns(&result, "input_meaning"));
        counts(&result["totals"]).1
    };
    assert_eq!(call("anthropic.messages", json!({})), [500, 100, 0, 0, 1]);
    assert_eq!(call("openai.chat", json!({})), [400, 100, 0, 0, 1]);
    let sixth = json!({"ai.usage.inputTokenDetails.noCacheTokens": 400});
    assert_eq!(call("anthropic.messages", sixth), [400, 100, 0, 0, 1]);
}

#[test]
fn an_unknown_producers_input_count_is_never_guessed_in_silence() {
    let call = |id, input: u64| {
        let input = json!({"gen_ai.usage.input_tokens": input});
        span("home.made", id, 0, 0, with(chat([0, 100, 0, 1]), input))
    };
    let by_convention = cost([call(1, 150)]);
    assert_eq!(counts(&by_convention["totals"]).1, [50, 100, 0, 0, 1]);
    assert!(warning(&by_convention, "input_meaning").contains("`home.made`"));

    // 3 input tokens cannot hold 100 that were read, so the 150 do not either.
    let proved = cost([call(1, 150), call(2, 3)]);
    assert_eq!(counts(&proved["totals"]).1, [153, 200, 0, 0, 2]);
    assert!(warning(&proved, "input_meaning").contains("leave the cached tokens out"));
}

#[test]
fn a_session_comes_from_the_nearest_ancestor_and_a_scrubbed_one_is_none() {
    let session = |id: &str| json!({"session.id": id});
    let scratch = Scratch::new();
    let file = scratch.spans(
        "s.jsonl",
        [
            span(
                OTEL,
                4,
                3,
                0,
                with(chat([4, 0, 0, 1]), session("[Scrubbed due to 'session']")),
            ),
            span("app", 3, 2, 0, json!({})),
            span("app", 2, 1, 0, session("inner")),
            span("app", 1, 0, 0, session("root")),
            // Its parent was never exported.
            span(OTEL, 9, 8, 0, chat([5, 0, 0, 1])),
        ],
    );
    assert_eq!(sessions(file), ["inner", "root"]);
}

#[test]
fn one_line_names_what_was_lost_and_the_producers_own_option() {
    let result = cost([span("gen_ai", 1, 0, 0, chat([4, 0, 2_000, 1]))]);
    let message = warning(&result, "not_recorded");
    for words in [
        "the TTL split",
        "`providerMetadata`",
        "sessions",
        "`runtimeContext`",
        "prompts",
    ] {
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn no_ttl_is_advised_where_late_reads_show_one_that_the_log_lost() {
    let ttl = |second_call| {
        let session = json!({"session.id": "s"});
        let scratch = Scratch::new();
        let file = scratch.spans(
            "s.jsonl",
            [
                span(OTEL, 1, 0, 0, with(chat([3, 0, 9_000, 1]), session.clone())),
                span(OTEL, 2, 0, 900, with(chat(second_call), session)),
            ],
        );
        (
            json("ttl", &file)["recommended"].take(),
            run("ttl", &file).stdout,
        )
    };
    // After 15 minutes only the 1h TTL still has the first call's 9,000 tokens.
    let (recommended, text) = ttl([3, 9_000, 100, 1]);
    assert_eq!(recommended, Value::Null);
    assert!(
        text.contains("No TTL can be recommended from these logs"),
        "{text}"
    );
    // Writing them twice at 1.25 costs more than once at 2 and a read at 0.1.
    assert_eq!(ttl([3, 0, 9_100, 1]).0, "1h");
}
