//! Calls that leave their history with the server, and input items that are no messages.

use super::*;
use crate::support::{item, warning};

const GPT: &str = "gpt-6.2-sol";

/// An item with one tool of 2,000 tokens: 5,399 bytes of JSON at 2.7 to each.
fn tools(name: &str) -> Value {
    let tool = json!({"name": name, "description": "t".repeat(5_370)});
    json!({"type": "additional_tools", "role": "developer", "id": name, "tools": [tool]})
}

fn user(letter: &str) -> Value {
    says("user", text(letter, 1_000))
}

fn assistant(letter: &str) -> Value {
    says("assistant", text(letter, 100))
}

fn call(id: &str, request: Value) -> Value {
    json!({"request": with(&json!({"model": GPT}), request), "response": {"id": id}})
}

#[test]
fn a_change_in_a_tools_item_is_a_change_of_tools() {
    let line = |name| {
        with(
            &call(name, json!({"input": [tools(name), user("a")]})),
            json!({"session": "s"}),
        )
    };
    let result = on_lines("explain", [line("a"), line("b")]);
    assert_eq!(
        item(&result["causes"], "cause", "tools_changed")["count"],
        1
    );
}

#[test]
fn an_item_that_only_instructs_the_server_takes_no_breakpoint() {
    let update = json!({"type": "configuration_update", "reasoning": {"effort": "low"}});
    let first = json!({"input": [tools("a"), user("a"), update]});
    let second =
        json!({"input": [tools("a"), user("a"), update, assistant("r"), user("b"), update]});
    let result = on_lines("replay", [call("1", first), call("2", second)]);
    assert_eq!(simulated(&result, 1), [0, 3_000, 1_100, 0, 0]);
}

#[test]
fn a_conversation_over_a_socket_is_a_prefix_of_the_same_sent_whole() {
    let whole = [
        tools("a"),
        user("a"),
        assistant("r"),
        user("b"),
        assistant("s"),
        user("c"),
    ];
    let result = on_lines(
        "replay",
        [
            call("warm", json!({"generate": false, "input": []})),
            call(
                "1",
                json!({"previous_response_id": "warm", "input": whole[..2]}),
            ),
            call(
                "2",
                json!({"previous_response_id": "1", "input": [user("b")]}),
            ),
            call("3", json!({"input": whole})),
        ],
    );
    // The prewarm is no call. Each of the others reads all of the one before it.
    assert_eq!(reads(&result), [0, 3_000, 4_100]);
}

#[test]
fn a_prewarm_may_hold_the_tools_or_the_whole_prompt() {
    let whole = [tools("a"), says("developer", text("d", 500)), user("a")];
    for (sent_first, read) in [(1, 0), (3, 3_500)] {
        let (first, rest) = whole.split_at(sent_first);
        let result = on_lines(
            "replay",
            [
                call("warm", json!({"generate": false, "input": first})),
                call("1", json!({"previous_response_id": "warm", "input": rest})),
                call("2", json!({"input": whole})),
            ],
        );
        // An entry for the tools alone is at no place where a longer head is looked up.
        assert_eq!(reads(&result), [0, read, 3_500]);
    }
}

fn in_thread(id: &str, previous: Option<&str>, messages: Value) -> Value {
    let request = match previous {
        Some(previous) => json!({"thread": {"type": "continue", "previous_message_id": previous}}),
        None => json!({"thread": {"type": "create"}, "system": text("s", 2_000)}),
    };
    call(
        id,
        with(&request, json!({"model": CLAUDE, "messages": messages})),
    )
}

#[test]
fn an_anthropic_thread_keeps_its_system_prompt() {
    let newest = |letter| says("user", [marked(text(letter, 1_000))]);
    let effort = json!({"role": "system", "content": [], "output_config": {"effort": "low"}});
    let resent = json!([
        user("a"),
        effort,
        assistant("r"),
        user("b"),
        assistant("s"),
        newest("c")
    ]);
    let result = on_lines(
        "replay",
        [
            in_thread("1", None, json!([newest("a"), effort])),
            in_thread("2", Some("1"), json!([newest("b"), effort])),
            in_thread("3", None, resent),
            in_thread("4", Some("3"), json!([newest("d")])),
        ],
    );
    // 2,000 of system prompt and 1,000 of message, then 1,100 more with each reply and message.
    assert_eq!(reads(&result), [0, 3_000, 4_100, 5_200]);
}

#[test]
fn an_image_earlier_in_a_thread_is_still_there() {
    let image = json!({"type": "image", "source": {}});
    let first = in_thread(
        "1",
        None,
        json!([says("user", [image, marked(text("a", 1_000))])]),
    );
    let second = in_thread(
        "2",
        Some("1"),
        json!([says("user", [marked(text("b", 10))])]),
    );
    // An image is taken for 1,600 tokens.
    assert_eq!(
        reads(&on_lines("replay", [first, second])),
        [0, 2_000 + 1_600 + 1_000]
    );
}

#[test]
fn a_compaction_item_is_the_cause_even_where_the_instructions_moved() {
    let [base, skills] = ["d", "e"].map(|letter| says("developer", text(letter, 2_000)));
    let trigger = json!({"type": "compaction_trigger"});
    let summary = json!({"type": "compaction", "encrypted_content": "c"});
    let before = json!([base, skills, user("a"), assistant("r"), user("b"), trigger]);
    let after = json!([base, user("b"), skills, summary, user("c")]);
    let result = on_lines(
        "explain",
        [
            call("1", json!({"input": before})),
            call("2", json!({"input": after})),
        ],
    );
    assert_eq!(item(&result["causes"], "cause", "compaction")["count"], 1);
}

#[test]
fn items_of_unknown_types_get_one_warning_that_quotes_no_text() {
    let line = |kind| call(kind, json!({"input": [user("a"), {"type": kind}]}));
    let result = on_lines(
        "replay",
        ["hologram", "My password", "web_search_call"].map(line),
    );
    let message = warning(&result, "format_drift");
    assert!(message.contains("`hologram`"), "{message}");
    assert!(
        !message.contains("password") && !message.contains("web_search"),
        "{message}"
    );
    assert_eq!(
        result["warnings"]
            .to_string()
            .matches("format_drift")
            .count(),
        1
    );
}

#[test]
fn codex_names_its_session_in_the_body() {
    let line = |thread, letter| {
        let metadata = json!({"session_id": "s1", "thread_id": thread});
        let line = call(
            thread,
            json!({"input": [user(letter)], "client_metadata": metadata}),
        );
        with(&line, json!({"usage": {"input_tokens": 1_000}}))
    };
    let result = on_lines("cost --by agent", [line("s1", "a"), line("t2", "b")]);
    for agent in ["main", "subagent"] {
        assert_eq!(item(&result["groups"], "key", agent)["requests"], 1);
    }
}

#[test]
fn a_billing_line_that_is_joined_to_the_system_prompt_stays_in_it() {
    let body = |id: u32| {
        let system = format!(
            "x-anthropic-billing-header: cch={id};\n{}",
            text("s", 2_000)
        );
        json!({"model": CLAUDE, "system": [marked(system)], "messages": [user("a")]})
    };
    // Each line is rounded up: 34 bytes are 9 tokens, and the 8,001 after them 2,001.
    assert_eq!(reads(&replay([body(1), body(2), body(2)])), [0, 0, 2_010]);
}
