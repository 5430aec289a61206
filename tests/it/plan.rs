//! `plan`: where markers go in one request body.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn plan(words: &str, body: &Value) -> Value {
    let scratch = Scratch::new();
    let run = run(
        &format!("plan {words}"),
        scratch.file("body.json", body.to_string()),
    );
    assert_eq!(run.code, 0, "{}", run.stderr);
    serde_json::from_str(&run.stdout).unwrap()
}

/// Each marker of a chat body: what it is on, and how many characters precede it unless it ends that.
fn markers(body: &Value) -> Value {
    let is_marked = |holder: &Value| holder.get("cache_control").is_some();
    let marker = |on: &str, index: usize, chars: Option<usize>| json!({"on": on, "index": index, "ends_after_chars": chars});
    let tools = body["tools"].as_array().into_iter().flatten().enumerate();
    let mut found: Vec<Value> = tools
        .filter(|(_, tool)| is_marked(tool))
        .map(|(index, _)| marker("tool", index, None))
        .collect();
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        let parts = message["content"].as_array().cloned().unwrap_or_default();
        let mut chars = 0;
        for (number, part) in parts.iter().enumerate() {
            chars += part["text"].as_str().map_or(0, |text| text.chars().count());
            found.extend(is_marked(part).then(|| {
                marker(
                    "message",
                    index,
                    (number + 1 < parts.len()).then_some(chars),
                )
            }));
        }
        found.extend(is_marked(message).then(|| marker("message", index, None)));
    }
    found.into()
}

#[test]
fn hermes_marks_a_tool_loop_as_each_layout_says() {
    let scratch = Scratch::new();
    let call = json!({"role": "assistant", "content": null, "tool_calls": [{"id": "1"}]});
    let result = json!({"role": "tool", "content": "done"});
    let opening = [
        json!({"role": "system", "content": "Stable. Volatile."}),
        json!({"role": "user", "content": "Go."}),
    ];
    let messages: Value = opening
        .iter()
        .chain([&call, &result].into_iter().cycle().take(6))
        .cloned()
        .collect();
    let body = json!({"tools": [{"type": "function"}], "messages": messages});
    let prefix = scratch.file("prefix.txt", "Stable.");
    for (strategy, indices) in [
        ("hermes", [0, 0, 6, 7]),
        ("hermes-envelope", [0, 0, 5, 7]),
        ("hermes-direct", [0, 0, 5, 7]),
    ] {
        let found = markers(&plan(
            &format!("--strategy {strategy} --stable-prefix {}", prefix.display()),
            &body,
        ));
        assert_eq!(
            list(&found)
                .iter()
                .map(|marker| &marker["index"])
                .collect::<Vec<_>>(),
            indices
        );
        assert_eq!(
            found[0]["on"],
            if strategy == "hermes-direct" {
                "tool"
            } else {
                "message"
            }
        );
    }
}

#[test]
fn an_anthropic_body_loses_its_old_markers_and_gets_none_on_thinking_or_empty_text() {
    let old = json!({"type": "ephemeral"});
    let body = json!({"system": "Be brief.", "cache_control": old, "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": old}]},
        {"role": "assistant", "content": [{"type": "text", "text": "Hello"}, {"type": "thinking", "thinking": "..."}, {"type": "text", "text": ""}]},
    ]});
    let planned = plan("--strategy claude-code", &body);
    let hour = json!({"type": "ephemeral", "ttl": "1h"});
    assert_eq!(
        [
            &planned["system"][0]["cache_control"],
            &planned["messages"][1]["content"][0]["cache_control"]
        ],
        [&hour, &hour]
    );
    assert_eq!(planned.to_string().matches("cache_control").count(), 2);
    assert_eq!(plan("--strategy claude-code", &planned), planned);
    assert!(
        !plan("--strategy none", &body)
            .to_string()
            .contains("cache_control")
    );
}

#[test]
#[ignore = "needs the real data"]
fn the_hermes_presets_place_the_markers_of_hermess_own_planner() {
    let scratch = Scratch::new();
    let vectors = fs::read_to_string(shared("data/hermes-markers.jsonl")).unwrap();
    assert_eq!(vectors.lines().count(), 86);
    for line in vectors.lines() {
        let vector: Value = serde_json::from_str(line).unwrap();
        let options = &vector["options"];
        let has_tools = vector["tools"]
            .as_array()
            .is_some_and(|tools| !tools.is_empty());
        let strategy = match (
            options["direct_native_tool_cache"] == true && has_tools,
            options["native_anthropic"] == true,
        ) {
            (true, _) => "hermes-direct",
            (false, true) => "hermes",
            (false, false) => "hermes-envelope",
        };
        let prefix = scratch.file(
            "prefix",
            options["static_system_prefix"].as_str().unwrap_or_default(),
        );
        let mut words = format!("--strategy {strategy} --stable-prefix {}", prefix.display());
        for (number, scaffold) in list(&options["registered_prefixes"]).iter().enumerate() {
            words += &format!(
                " --scaffold {}",
                scratch
                    .file(&number.to_string(), scaffold.as_str().unwrap())
                    .display()
            );
        }
        let planned = plan(
            &words,
            &json!({"tools": vector["tools"], "messages": vector["messages"]}),
        );
        assert_eq!(markers(&planned), vector["markers"], "{}", vector["name"]);
        assert_eq!(
            markers(&plan(&words, &planned)),
            vector["markers"],
            "{} planned twice",
            vector["name"]
        );
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[test]
fn an_anthropic_body_without_a_system_prompt_gets_no_marker_on_what_is_empty() {
    let body = json!({"max_tokens": 9, "messages": [
        {"role": "user", "content": [text("Hi"), text("")]}, {"role": "assistant", "content": ""},
    ]});
    for strategy in ["automatic", "hermes", "opencode"] {
        let planned = plan(&format!("--strategy {strategy}"), &body);
        assert_eq!(
            planned.to_string().matches("cache_control").count(),
            1,
            "{planned}"
        );
        assert!(planned["messages"][0]["content"][0]["cache_control"].is_object());
    }
}

#[test]
fn recorded_markers_take_a_new_ttl_and_stand_beside_new_ones() {
    let scratch = Scratch::new();
    let mut marked = text("Be brief.");
    marked["cache_control"] = json!({"type": "ephemeral"});
    let body = json!({"system": [marked, text("Today.")], "messages": [{"role": "user", "content": "Hi"}]});
    assert_eq!(plan("--strategy recorded", &body), body);
    assert_eq!(
        plan("--strategy recorded --ttl 1h", &body)["system"][0]["cache_control"]["ttl"],
        "1h"
    );

    let rules = "version = 1\n[[mark]]\nat = 'recorded'\n[[mark]]\nat = 'message'";
    let planned = plan(
        &format!("--strategy {}", scratch.file("mine.toml", rules).display()),
        &body,
    );
    assert_eq!(planned["system"], body["system"]);
    assert!(planned["messages"][0]["content"][0]["cache_control"].is_object());
}

#[test]
fn the_system_prompt_of_a_chat_is_all_its_opening_instructions() {
    let says = |role| json!({"role": role, "content": "Text."});
    let body = json!({"model": "gpt-6.2-sol", "messages": [says("system"), says("developer"), says("user")]});
    let planned = plan("--strategy system-only", &body);
    assert_eq!(
        markers(&planned),
        json!([{"on": "message", "index": 1, "ends_after_chars": null}])
    );

    // The shape of `PromptCacheBreakpoint` in OpenAI's Python SDK 3.76.1.
    let planned = plan("--strategy system-only --provider openai", &planned);
    let marker = &planned["messages"][1]["content"][0]["prompt_cache_breakpoint"];
    assert_eq!(*marker, json!({"mode": "explicit"}));
    assert!(!planned.to_string().contains("cache_control"));
}

#[test]
fn a_plan_sees_the_prompt_that_a_replay_sees() {
    let billing = text("x-anthropic-billing-header: cch=3f9a1;");
    let summary = json!({"type": "compaction", "content": "So far."});
    let body = json!({
        "tools": [{"name": "read"}, {"name": "rare", "defer_loading": true}],
        "system": [billing, text("Stable."), text("Today.")],
        "messages": [{"role": "user", "content": "Old."}, {"role": "assistant", "content": [summary]}],
    });
    let scratch = Scratch::new();
    let rules = "version = 1\nmark = [{at = 'tools'}, {at = 'stable'}, {at = 'message', take = 2}]";
    let planned = plan(
        &format!("--strategy {}", scratch.file("mine.toml", rules).display()),
        &body,
    );

    // The server leaves out the deferred tool, the billing line and all before the summary.
    let mut expected = body;
    for pointer in ["/tools/0", "/system/1", "/messages/1/content/0"] {
        expected.pointer_mut(pointer).unwrap()["cache_control"] = json!({"type": "ephemeral"});
    }
    assert_eq!(planned, expected);
}

#[test]
fn markers_are_taken_off_tool_calls_but_not_out_of_a_schema() {
    let schema = json!({"properties": {"cache_control": {"type": "string"}}});
    let call = json!({"id": "1", "cache_control": {"type": "ephemeral"}});
    let body = json!({
        "tools": [{"type": "function", "function": {"name": "set", "parameters": schema}}],
        "messages": [{"role": "assistant", "tool_calls": [call]}],
    });
    let planned = plan("--strategy none", &body);
    assert_eq!(planned["tools"], body["tools"]);
    assert_eq!(planned["messages"][0]["tool_calls"], json!([{"id": "1"}]));
}

#[test]
fn hermes_marks_the_text_before_a_call_and_openclaw_passes_over_its_own_context() {
    let body = json!({"max_tokens": 9, "messages": [
        {"role": "user", "content": [text("Go.")]},
        {"role": "assistant", "content": [text("Reading."), {"type": "tool_use", "id": "1"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]},
        {"role": "user", "content": [text("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>")]},
    ]});
    let is_marked = |strategy: &str, message: usize| {
        let planned = plan(&format!("--strategy {strategy}"), &body);
        planned["messages"][message]["content"][0]["cache_control"].is_object()
    };
    assert!(is_marked("hermes", 1));
    assert_eq!(
        [0, 1, 2, 3].map(|at| is_marked("openclaw", at)),
        [true, false, true, false]
    );
}
