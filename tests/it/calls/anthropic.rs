//! Anthropic's rules, and the request log's own keys, from the log to the result.

use super::*;
use crate::support::{run, warning};

/// A tool that is taken for 2,000 tokens: 5,399 bytes of JSON at 2.7 to each.
fn tool(name: &str) -> Value {
    json!({"name": name, "description": "t".repeat(5_370), "cache_control": {"type": "ephemeral"}})
}

/// Tools, a system prompt and a message of 2,000 tokens each, each with a marker.
fn three_levels() -> Value {
    json!({
        "model": CLAUDE,
        "tools": [tool("a")],
        "system": [marked(text("s", 2_000))],
        "messages": [says("user", [marked(text("m", 2_000))])],
    })
}

fn billed(body: &Value, [uncached, read, written]: [u64; 3]) -> Value {
    let usage = json!({"input_tokens": uncached, "cache_read_input_tokens": read, "cache_creation_input_tokens": written});
    json!({"request": body, "response": {"usage": usage}})
}

#[test]
fn each_change_loses_its_level_and_those_after_it() {
    let first = three_levels();
    let then = |block: Value| json!({"messages": [first["messages"][0], says("assistant", "ok"), says("user", [block])]});
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    for (change, read) in [
        (json!({"model": "claude-sonnet-5"}), 0),
        (json!({"tools": [tool("b")]}), 0),
        (json!({"system": [marked(text("x", 2_000))]}), 2_000),
        (json!({"speed": "fast"}), 2_000),
        (json!({"tools": [search, tool("a")]}), 2_000),
        (
            then(json!({"type": "document", "source": {}, "citations": {"enabled": true}})),
            2_000,
        ),
        (json!({"tool_choice": {"type": "any"}}), 4_000),
        (
            json!({"tool_choice": {"type": "auto", "disable_parallel_tool_use": true}}),
            4_000,
        ),
        (
            json!({"thinking": {"type": "enabled", "budget_tokens": 2_048}}),
            4_000,
        ),
        (json!({"output_config": {"effort": "low"}}), 4_000),
        (
            json!({"output_config": {"format": {"type": "json_schema", "schema": {}}}}),
            4_000,
        ),
        (json!({"extra_body": {"speed": "fast"}}), 2_000),
        (then(json!({"type": "image", "source": {}})), 4_000),
        (
            json!({"messages": [says("user", [marked(text("x", 2_000))])]}),
            4_000,
        ),
        // Defaults, sampling, deferred tools and Claude Code's billing header change nothing.
        (
            json!({"tool_choice": {"type": "auto"}, "output_config": {"effort": "high"}, "temperature": 0}),
            6_000,
        ),
        (
            json!({"tools": [{"name": "late", "defer_loading": true}, tool("a")]}),
            6_000,
        ),
        (
            json!({"system": [{"type": "text", "text": "x-anthropic-billing-header: 1"}, first["system"][0]]}),
            6_000,
        ),
    ] {
        let shown = format!("{:.150}", change.to_string());
        assert_eq!(
            reads(&replay([first.clone(), with(&first, change)])),
            [0, read],
            "{shown}"
        );
    }
}

#[test]
fn the_top_level_marker_follows_the_conversation() {
    let messages = [
        says("user", text("a", 2_000)),
        says("assistant", text("b", 100)),
        says("user", text("c", 50)),
    ];
    let body = |count| json!({"model": CLAUDE, "cache_control": {"type": "ephemeral", "ttl": "1h"}, "messages": messages[..count]});
    let result = replay([body(1), body(3)]);
    assert_eq!(
        [0, 1].map(|at| simulated(&result, at)),
        [[0, 0, 0, 2_000, 0], [0, 2_000, 0, 150, 0]]
    );
}

#[test]
fn older_models_drop_thinking_when_a_person_writes_again() {
    let messages = [
        says("user", text("a", 2_000)),
        says(
            "assistant",
            [
                json!({"type": "thinking", "thinking": "hm", "signature": "s"}),
                json!({"type": "tool_use", "id": "1"}),
            ],
        ),
        says(
            "user",
            [json!({"type": "tool_result", "tool_use_id": "1", "content": "done"})],
        ),
        says("assistant", "It is done."),
        says("user", "Thanks"),
    ];
    let last_read = |options: Value| {
        let body = |count| {
            with(
                &options,
                json!({"cache_control": {"type": "ephemeral"}, "messages": messages[..count]}),
            )
        };
        let result = replay([body(1), body(3), body(5)]);
        let [_, read, written, ..] = simulated(&result, 1);
        (reads(&result)[2], read + written)
    };
    assert_eq!(last_read(json!({"model": "claude-sonnet-4-5"})).0, 2_000);
    let keep = json!({"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]});
    for options in [
        json!({"model": CLAUDE}),
        json!({"model": "claude-sonnet-4-5", "context_management": keep}),
    ] {
        let (read, previous_prompt) = last_read(options);
        assert!(read > 2_000 && read == previous_prompt);
    }
}

#[test]
fn a_request_that_the_api_refuses_is_named_and_caches_nothing() {
    let hour = json!({"type": "ephemeral", "ttl": "1h"});
    let content = |blocks: Value| json!({"messages": [says("user", blocks)]});
    for (change, reason) in [
        (
            content(json!(["a", "b", "c"].map(|text| marked(text.into())))),
            "5 markers",
        ),
        (
            content(json!([{"type": "text", "text": "a", "cache_control": hour}])),
            "1h marker after a 5m",
        ),
        (content(json!([marked(String::new())])), "empty"),
        (json!({"cache_control": hour}), "different TTLs"),
    ] {
        let result = replay([with(&three_levels(), change)]);
        let message = warning(&result, "refused");
        assert!(
            message.contains("calls.jsonl:1") && message.contains(reason),
            "{message}"
        );
        assert_eq!(simulated(&result, 0)[1..], [0; 4]);
    }
}

#[test]
fn a_prediction_never_sees_its_own_split() {
    let first = three_levels();
    let longer = with(
        &first,
        json!({"messages": [first["messages"][0], says("assistant", "ok"), says("user", [marked("more".into())])]}),
    );
    let changed = with(&first, json!({"system": [marked(text("x", 2_000))]}));
    // The first reads an entry whose length a bill gave, the second one whose length is estimated.
    for second in [longer, changed] {
        let predicted = [
            [3, 5_997, 500],
            [3, 0, 6_497],
            [6_500, 0, 0],
            [100, 1_900, 4_500],
        ]
        .map(|split| {
            let result = on_lines(
                "validate",
                [billed(&first, [3, 0, 5_997]), billed(&second, split)],
            );
            assert_eq!(result["requests"][1]["billed_read"], split[1]);
            result["requests"][1]["predicted_read"].as_u64().unwrap()
        });
        assert!(
            predicted[0] > 0 && predicted == [predicted[0]; 4],
            "{predicted:?}"
        );
    }
}

#[test]
fn threads_are_found_without_a_session_whatever_the_system_prompt_does() {
    let call = |opening: &str, count: usize| {
        let messages = [
            says("user", opening),
            says("assistant", "ok"),
            says("user", "more"),
        ];
        billed(
            &json!({"model": CLAUDE, "system": format!("{opening}{count}"), "messages": messages[..count]}),
            [10, 0, 0],
        )
    };
    let result = on_lines(
        "replay",
        [
            call("a", 1),
            call("b", 1),
            call("a", 3),
            call("c", 3),
            call("b", 3),
        ],
    );
    let sessions: Vec<_> = list(&result["requests"])
        .iter()
        .map(|request| request["session"].as_str().unwrap())
        .collect();
    let opener = |session| sessions.iter().position(|it| it == session).unwrap();
    let openers: Vec<_> = sessions.iter().map(opener).collect();
    assert_eq!(openers, [0, 1, 0, 3, 1]);
}

#[test]
fn entries_expire_by_the_logged_times_and_never_without_them() {
    let at = |time: Value| json!({"timestamp": time, "request": three_levels()});
    let timed = on_lines(
        "replay",
        [
            at(json!("2026-06-01T10:00:00Z")),
            at(json!("2026-06-01T10:05:01Z")),
        ],
    );
    assert_eq!(reads(&timed), [0, 0]);
    let untimed = on_lines("replay", [at(Value::Null), at(Value::Null)]);
    assert_eq!(reads(&untimed), [0, 6_000]);
    assert!(warning(&untimed, "no_times").contains("2 calls"));
}

#[test]
fn workspaces_share_no_cache() {
    let inside = |workspace: &str| json!({"workspace": workspace, "request": three_levels()});
    assert_eq!(
        reads(&on_lines("replay", ["a", "b", "a"].map(inside))),
        [0, 0, 6_000]
    );
}

#[test]
fn a_layered_log_needs_no_text() {
    let call = |memory: &str| {
        let layers = json!([{"name": "identity", "sha": "1", "tokens": 3_000}, {"name": "memory", "sha": memory, "tokens": 500}]);
        json!({"session": memory, "model": CLAUDE, "layers": layers})
    };
    // With no `request`, the markers are at the end of the layers and of the prompt.
    let result = on_lines(
        "replay",
        [
            call("a"),
            with(&call("a"), json!({"session": "other"})),
            call("b"),
        ],
    );
    assert_eq!(reads(&result), [0, 3_500, 0]);
}

#[test]
fn a_layers_rule_that_matches_nothing_is_reported() {
    let scratch = Scratch::new();
    let rules = scratch.file(
        "layers.toml",
        "version = 1\n[[layer]]\nname = 'notes'\nheading = 'Notes'\n",
    );
    let result = on_lines(
        &format!("replay --layers {}", rules.display()),
        [json!({"request": three_levels()})],
    );
    assert!(warning(&result, "unmatched_rule").contains("`notes`"));
}

#[test]
fn a_compaction_block_takes_the_place_of_the_messages_before_it() {
    let body = |opening: &str, summary: Value| {
        let reply = says(
            "assistant",
            [json!({"type": "compaction", "content": summary})],
        );
        let messages = [
            says("user", opening),
            reply,
            says("user", [marked(text("m", 2_000))]),
        ];
        json!({"model": CLAUDE, "messages": messages})
    };
    let second_read =
        |summary: Value| reads(&replay(["a", "b"].map(|it| body(it, summary.clone()))))[1];
    assert!(second_read(json!("So far")) > 2_000);
    assert_eq!(second_read(Value::Null), 0);
}

#[test]
fn a_thread_on_the_server_carries_the_conversation_on() {
    let call = |id: &str, thread: Value, size: u64| {
        let body = json!({"model": CLAUDE, "thread": thread, "messages": [says("user", [marked(id.into())])]});
        json!({"request": body, "response": {"id": id, "usage": {"cache_creation_input_tokens": size}}})
    };
    let continued = json!({"type": "continue", "previous_message_id": "msg_1"});
    let lines = [
        call("msg_1", json!({"type": "create"}), 2_000),
        call("msg_2", continued, 2_100),
    ];
    assert_eq!(reads(&on_lines("replay", lines)), [0, 2_000]);
}

#[test]
fn a_fallback_is_billed_once_and_to_the_model_that_answered() {
    let groups = |declined_after: u64| {
        let usage = json!({"input_tokens": 1_000, "output_tokens": 50, "iterations": [
            {"type": "message", "model": "claude-fable-5", "input_tokens": 990, "output_tokens": declined_after},
            {"type": "fallback_message", "model": "claude-opus-4-8", "input_tokens": 1_000, "output_tokens": 50},
        ]});
        let body = json!({"model": "claude-fable-5", "messages": [says("user", "hi")]});
        on_lines(
            "cost --by model",
            [json!({"request": body, "response": {"usage": usage}})],
        )["groups"]
            .take()
    };
    let tokens = |groups: &Value, model| counts(&support::item(groups, "key", model)["tokens"]);
    let at_once = groups(0);
    let midway = groups(7);
    assert_eq!(
        (list(&at_once).len(), tokens(&at_once, "claude-opus-4-8")),
        (1, [1_000, 0, 0, 0, 50])
    );
    assert_eq!(tokens(&midway, "claude-opus-4-8"), [1_000, 0, 0, 0, 50]);
    assert_eq!(tokens(&midway, "claude-fable-5"), [990, 0, 0, 0, 7]);
}

#[test]
fn a_call_that_failed_warms_nothing() {
    let error = json!({"type": "error", "error": {"type": "overloaded_error"}});
    let lines =
        [error, Value::Null].map(|reply| json!({"request": three_levels(), "response": reply}));
    let result = on_lines("replay", lines);
    assert_eq!(reads(&result), [0]);
    assert!(warning(&result, "failed_calls").contains("left out"));
}

#[test]
fn an_unlogged_history_that_shrinks_begins_anew() {
    let call = |size: u64| {
        let layers = json!([{"name": "identity", "sha": "1", "tokens": 3_000}]);
        json!({"session": "s", "model": CLAUDE, "layers": layers, "usage": {"cache_creation_input_tokens": size}})
    };
    let result = on_lines("replay", [20_000, 30_000, 5_000, 6_000].map(call));
    let [_, second, third, fourth] = reads(&result)[..] else {
        panic!("{result}")
    };
    assert_eq!((second, fourth), (20_000, 5_000));
    assert!((3_000..5_000).contains(&third), "{third}");
}

#[test]
fn naming_a_models_default_effort_is_the_same_as_naming_none() {
    // Effort stands before the messages, so another one leaves the 4,000 tokens of the head.
    for (model, effort, read) in [
        ("claude-opus-5-5", "medium", 6_000),
        ("claude-opus-5-5", "high", 4_000),
        (CLAUDE, "medium", 4_000),
        (CLAUDE, "high", 6_000),
    ] {
        let first = with(&three_levels(), json!({"model": model}));
        let second = with(&first, json!({"output_config": {"effort": effort}}));
        assert_eq!(
            reads(&replay([first, second])),
            [0, read],
            "{model} at {effort}"
        );
    }
}

#[test]
fn a_stream_that_was_cut_off_makes_the_bill_a_lower_bound() {
    let start =
        json!({"message": {"id": "msg_1", "usage": {"input_tokens": 9, "output_tokens": 1}}});
    let end = json!({"usage": {"output_tokens": 500}});
    for (events, is_cut) in [(json!([start]), true), (json!([start, end]), false)] {
        let request =
            json!({"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hi"}]});
        let line = json!({"timestamp": 1_780_308_000, "request": request, "response": events});
        let run = run("cost", Scratch::new().lines("calls.jsonl", [line]));
        assert_eq!(
            run.stderr
                .contains("lower bound: some streams were cut off"),
            is_cut
        );
    }
}
