//! Layers and markers in each API's own form.

use super::*;
use crate::support::{refusal, run};

const DOCS: &str = "# Docs\nNew.";

fn with_tail(provider: &str, body: Value) -> Value {
    let catalog = Catalog::default();
    let rules =
        "place = [{layers = ['docs'], at = 'tail'}]\nmark = [{at = 'system'}, {at = 'message'}]";
    let plan = planner(&catalog, provider, rules, LAYERS).plan(body);
    let plan = plan.unwrap();
    assert!(
        codes(&plan).iter().all(|&code| code == "no_markers"),
        "{plan:?}"
    );
    plan.body
}

#[test]
fn the_command_moves_a_layer_behind_the_last_marker_or_says_that_it_cannot() {
    let scratch = Scratch::new();
    let strategy = scratch.file(
        "s.toml",
        format!("version = 1\n{}", docs_with("at = 'tail'")),
    );
    let layers = scratch.file("layers.toml", LAYERS);
    let mut body = chat(&system("New."), &["Hi"]);
    body["cache_control"] = json!({"type": "ephemeral"});
    let file = scratch.file("body.json", body.to_string());
    let words = format!("plan --strategy {}", strategy.display());

    let planned = run(&format!("{words} --layers {}", layers.display()), &file);
    let messages = json!([{"role": "user", "content": [for_an_hour("Hi"), text(DOCS)]}]);
    let expected =
        json!({"model": body["model"], "system": [for_an_hour(POLICY)], "messages": messages});
    assert_eq!(
        (planned.stdout, &*planned.stderr),
        (format!("{expected:#}\n"), "")
    );

    let unplanned = run(&words, &file);
    assert_eq!(unplanned.stdout, format!("{body:#}\n"));
    assert!(unplanned.stderr.contains("`docs`"), "{}", unplanned.stderr);
}

#[test]
fn a_chat_gets_the_tail_as_a_message_after_a_tools_result() {
    let call = json!({"role": "assistant", "tool_calls": [{"id": "1"}]});
    let body = json!({"model": "claude-sonnet-4-6", "messages": [
        {"role": "system", "content": POLICY}, {"role": "system", "content": DOCS},
        {"role": "user", "content": "Hi"}, call, {"role": "tool", "content": "Done."},
    ]});
    let marked =
        |text| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(
        with_tail("openrouter", body)["messages"],
        json!([
            {"role": "system", "content": marked(POLICY)}, {"role": "user", "content": "Hi"}, call,
            {"role": "tool", "content": marked("Done.")}, {"role": "user", "content": DOCS},
        ])
    );
}

#[test]
fn responses_get_a_breakpoint_at_the_end_of_a_message_before_the_tail() {
    let call = json!({"type": "function_call", "call_id": "1", "name": "read", "arguments": "{}"});
    let output = |output| json!({"type": "function_call_output", "call_id": "1", "output": output});
    let marked = |text| json!([{"type": "input_text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}}]);
    let [question, tail] = ["Hi", DOCS].map(|text| json!({"role": "user", "content": text}));
    let body = json!({"model": "gpt-6.1-sol", "input": [
        {"role": "developer", "content": system("New.")}, question, call, output(json!("Done.")),
    ]});
    assert_eq!(
        with_tail("openai", body)["input"],
        json!([{"role": "developer", "content": marked(POLICY)}, question, call, output(marked("Done.")), tail])
    );

    // `instructions` stay a string: the provider itself leaves an entry at their end.
    let body = json!({"model": "gpt-6.1-sol", "instructions": system("New."), "input": "Hi"});
    let input = json!([{"role": "user", "content": marked("Hi")}, tail]);
    assert_eq!(
        with_tail("openai", body),
        json!({"model": "gpt-6.1-sol", "instructions": POLICY, "input": input})
    );
}

#[test]
fn responses_ask_for_the_long_ttl_and_name_a_marker_that_instructions_cannot_carry() {
    let catalog = Catalog::default();
    let body = json!({"model": "gpt-6.1-sol", "instructions": system("New."), "input": "Hi"});
    let plan = planner(&catalog, "openai", MARKS, LAYERS)
        .plan(body)
        .unwrap();
    assert_eq!(plan.body["prompt_cache_options"], json!({"ttl": "12h"}));
    assert!(plan.warnings[0].message.contains("`instructions`"));
}

#[test]
fn gemini_gets_the_layout_and_no_marker() {
    for key in ["systemInstruction", "system_instruction"] {
        let body = |system: &str, parts| json!({key: {"parts": [{"text": system}]}, "contents": [{"role": "user", "parts": parts}]});
        assert_eq!(
            with_tail("gemini", body(&system("New."), json!([{"text": "Hi"}]))),
            body(POLICY, json!([{"text": "Hi"}, {"text": DOCS}]))
        );
    }
    let scratch = Scratch::new();
    let body = scratch.file(
        "body.json",
        r#"{"contents": [{"parts": [{"text": "Hi"}]}]}"#,
    );
    assert!(refusal("plan --strategy automatic", body).contains("--provider gemini"));
}

#[test]
fn converse_gets_cache_points_as_blocks_of_their_own() {
    let point = json!({"cachePoint": {"type": "default"}});
    let body = |system, content| json!({"modelId": "anthropic.claude-sonnet-4-6", "system": system, "messages": [{"role": "user", "content": content}]});
    let [policy, hi, docs] = [POLICY, "Hi", DOCS].map(|text| json!({"text": text}));
    let recorded = body(json!([{"text": system("New.")}, point]), json!([hi]));
    assert_eq!(
        with_tail("bedrock", recorded),
        body(json!([policy, point]), json!([hi, point, docs]))
    );

    let catalog = Catalog::default();
    let by_preset = |name: &str| {
        let planner = Planner::new(&catalog, "bedrock", name.parse().unwrap()).unwrap();
        let recorded = body(json!([policy, point]), json!([hi, point]));
        planner.plan(recorded).unwrap().body
    };
    let hour = json!({"cachePoint": {"type": "default", "ttl": "1h"}});
    assert_eq!(by_preset("none"), body(json!([policy]), json!([hi])));
    assert_eq!(
        by_preset("automatic"),
        body(json!([policy]), json!([hi, point]))
    );
    assert_eq!(
        by_preset("claude-code"),
        body(json!([policy, hour]), json!([hi, hour]))
    );
}

#[test]
fn tools_are_sorted_and_a_recorded_marker_stays_at_their_end() {
    let catalog = Catalog::default();
    let rules = "place = [{layers = ['tools'], sort = true}]";
    let sorted = |provider, body| {
        planner(&catalog, provider, rules, LAYERS)
            .plan(body)
            .unwrap()
            .body
    };
    let marked = |name| json!({"name": name, "cache_control": {"type": "ephemeral"}});
    let deferred = json!({"name": "rare", "defer_loading": true});
    let mut body = chat(POLICY, &["Hi"]);
    body["tools"] = json!([{"name": "write"}, deferred, marked("read")]);
    assert_eq!(
        sorted("anthropic", body)["tools"],
        json!([{"name": "read"}, marked("write"), deferred])
    );

    let gemini = |names: [&str; 2]| {
        let functions = names.map(|name| json!({"name": name}));
        json!({"tools": [{"functionDeclarations": functions}], "contents": [{"parts": [{"text": "Hi"}]}]})
    };
    assert_eq!(
        sorted("gemini", gemini(["write", "read"])),
        gemini(["read", "write"])
    );
}

#[test]
fn layers_change_places_and_a_marker_cuts_the_text_after_the_stable_ones() {
    let catalog = Catalog::default();
    let rules = "place = [{changes = ['never']}, {changes = ['turn']}]\nmark = [{at = 'stable', ttl = '1h'}]";
    let planner = planner(&catalog, "anthropic", rules, LAYERS);
    let planned = applied(
        &planner,
        chat(&format!("{DOCS}\n\n{POLICY}"), &["Hi"]),
        None,
    );
    assert_eq!(
        planned["system"],
        json!([for_an_hour(POLICY), text(&format!("\n\n{DOCS}"))])
    );

    // The server passes over Claude Code's billing line, but only where it is.
    let billing = text("x-anthropic-billing-header: cch=1;");
    let mut body = chat("", &["Hi"]);
    body["system"] = json!([billing, text(DOCS), text(POLICY)]);
    assert_eq!(
        applied(&planner, body, None)["system"],
        json!([billing, for_an_hour(POLICY), text(DOCS)])
    );
}

#[test]
fn a_prefill_opens_the_history_and_a_tail_goes_before_the_start_of_a_reply() {
    let catalog = Catalog::default();
    let messages = |keys: &str| {
        let planner = planner(&catalog, "anthropic", &docs_with(keys), LAYERS);
        applied(&planner, chat(&system("New."), &["Hi", "Well,"]), None)["messages"].take()
    };
    assert_eq!(
        messages("at = 'prefill'")[0]["content"],
        json!([text(DOCS), text("Hi")])
    );
    assert_eq!(
        messages("at = 'tail'"),
        json!([{"role": "user", "content": [for_an_hour("Hi"), text(DOCS)]}, {"role": "assistant", "content": "Well,"}])
    );
}

#[test]
fn other_keys_keep_their_order_and_their_numbers() {
    let mut body = chat(&system("New."), &["Hi"]);
    let rest = r#""temperature":1.0,"seed":18446744073709551615,"metadata":{"z":1,"a":0.1}}"#;
    let others: Value = serde_json::from_str(&format!("{{{rest}")).unwrap();
    body.as_object_mut()
        .unwrap()
        .extend(others.as_object().unwrap().clone());
    assert!(with_tail("anthropic", body).to_string().ends_with(rest));
}
