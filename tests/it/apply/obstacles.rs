//! A planner never does half of a strategy in silence.

use super::*;

#[test]
fn a_layer_that_a_request_lacks_is_told_from_one_that_cannot_be_found() {
    let catalog = Catalog::default();
    let rules = docs_with("at = 'tail'");
    let with_layers = |layers: &str| planner(&catalog, "anthropic", &rules, layers);
    let whole = || chat(&system("New."), &["Hi"]);
    let misspelt = with_layers(&LAYERS.replace("'Docs'", "'Dcos'"));
    assert!(declined(&misspelt, whole(), None).contains("matches no line"));
    let unplaced = with_layers(&LAYERS.replace("heading = 'Docs'", "found = 'dynamic'"));
    assert!(declined(&unplaced, whole(), None).contains("nothing says where the layer `docs` is"));

    // All of this prompt is the policy, so the documents are surely not in it.
    let planner = with_layers(LAYERS);
    let planned = applied(&planner, chat(POLICY, &["Hi"]), None);
    assert_eq!(planned["system"], json!([for_an_hour(POLICY)]));
    // Of another prompt, that is sure only once their heading has matched somewhere.
    let helper = || chat("Write a title.", &["Hi"]);
    declined(&planner, helper(), None);
    applied(&planner, whole(), None);
    applied(&planner, helper(), None);
}

#[test]
fn a_heading_that_may_belong_to_a_moved_layer_is_named() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'tail'"), LAYERS);
    let plan = planner.plan(chat(&system("See:\n# Refunds\nFive days."), &["Hi"]));
    assert!(plan.unwrap().warnings[0].message.contains("next heading"));
}

#[test]
fn a_rule_by_rate_needs_the_rates_and_a_preset_still_marks_without_them() {
    let catalog = Catalog::default();
    let unrated = LAYERS.replace(", changes = 'turn'", "");
    let body = || chat(&system("New."), &["Hi"]);
    let rules = format!("place = [{{changes = ['turn'], at = 'tail'}}]\n{MARKS}");
    let by_rate = planner(&catalog, "anthropic", &rules, &unrated);
    assert!(declined(&by_rate, body(), None).contains("how often"));

    let preset = planner(&catalog, "anthropic", "extends = 'claude-code'", &unrated);
    let plan = preset.plan(body()).unwrap();
    assert!(
        plan.warnings[0]
            .message
            .contains("its markers, but no layer")
    );
    assert_eq!(plan.body["system"], json!([for_an_hour(&system("New."))]));
}

#[test]
fn a_saved_copy_of_a_preset_is_planned_as_the_preset_is() {
    let scratch = Scratch::new();
    let catalog = Catalog::default();
    let copy = scratch.file(
        "hermes.toml",
        crate::support::run("strategies", "hermes").stdout,
    );
    let [copy, preset] = [&*copy, Path::new("hermes")].map(|strategy| {
        let plan = planner_of(&catalog, "anthropic", strategy).plan(chat(POLICY, &["Hi"]));
        plan.map(|plan| (plan.body, plan.warnings)).unwrap()
    });
    assert_eq!(copy.0.to_string().matches("cache_control").count(), 2);
    assert_eq!(copy, preset);
}

#[test]
fn what_no_planner_can_do_is_named_with_the_first_body() {
    let catalog = Catalog::default();
    for (rules, words) in [
        ("warm = [{every = '4m', until = '20m'}]", "sends pings"),
        (
            "rewrite = [{do = 'compact', over = 90000}]",
            "rewrites the history",
        ),
        (
            "mark = [{at = 'result', scaffold = true}]",
            "what fixed opening",
        ),
        ("subagents = 'fork'", "gives subagents another history"),
        ("place = [{layers = ['docs'], cap = 1}]", "caps a layer"),
        (
            "place = [{layers = ['docs'], add = 9}]",
            "makes up the text",
        ),
        (
            "mark = [{at = 'layer', layer = 'memory'}]",
            "no marker follows the layer `memory`",
        ),
    ] {
        let body = chat(&system("New."), &["Hi"]);
        let plan = planner(&catalog, "anthropic", rules, LAYERS).plan(body.clone());
        let plan = plan.unwrap();
        assert_eq!((codes(&plan), &plan.body), (vec!["partly_applied"], &body));
        assert!(plan.warnings[0].message.contains(words), "{plan:?}");
    }
}

#[test]
fn a_conversation_that_the_server_keeps_gets_no_tail() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "openai", &docs_with("at = 'tail'"), LAYERS);
    let body = json!({"model": "gpt-6.1-sol", "previous_response_id": "resp_1", "instructions": system("New."), "input": "Hi"});
    assert!(declined(&planner, body, None).contains("the server holds"));
}

#[test]
fn the_result_of_a_programmatic_tool_call_gets_no_text_beside_it() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'tail'"), LAYERS);
    let called_by = |caller: &str| {
        let mut body = chat(&system("New."), &["Hi", "", ""]);
        body["messages"][1]["content"] = json!([{"type": "tool_use", "id": "a", "name": "t", "input": {}, "caller": {"type": caller}}]);
        body["messages"][2]["content"] =
            json!([{"type": "tool_result", "tool_use_id": "a", "content": "r"}]);
        body
    };
    let why = declined(&planner, called_by("code_execution_20250825"), None);
    assert!(why.contains("a tool call that code made"), "{why}");
    let planned = applied(&planner, called_by("direct"), None);
    assert_eq!(planned["messages"][2]["content"][1], text("# Docs\nNew."));
}

#[test]
fn another_makers_model_is_named_where_the_markers_are_anthropics() {
    let catalog = Catalog::default();
    let body = json!({"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hi"}]});
    let names_it = |provider: &str| {
        let plan = planner(&catalog, provider, MARKS, LAYERS).plan(body.clone());
        let warnings = plan.unwrap().warnings;
        warnings
            .iter()
            .any(|it| it.message.contains("--provider openai"))
    };
    assert_eq!(
        ["anthropic", "openai", "openrouter"].map(names_it),
        [true, false, false]
    );
}

#[test]
fn every_number_of_a_body_given_as_text_keeps_its_digits() {
    let catalog = Catalog::default();
    let input = r#"{"a":123456789012345678901234,"b":123456789012345678901235,"c":[94.41234567890123,19.90,1e2,-0,7],"d":"\" 1.50 \\"}"#;
    let mut body = chat(&system("New."), &["Hi", "", "Go on"]);
    body["messages"][1]["content"] =
        json!([{"type": "tool_use", "id": "a", "name": "t", "input": "INPUT"}]);
    let body = body.to_string().replace("\"INPUT\"", input);
    // The last of these is not applied, for want of a session.
    for rules in [
        MARKS.into(),
        docs_with("at = 'tail'"),
        docs_with("at = 'turn'"),
    ] {
        let plan = planner(&catalog, "anthropic", &rules, LAYERS).plan_json(&body);
        let plan = plan.unwrap();
        assert!(plan.to_string().contains(input), "{plan}");
        assert!(format!("{plan:#}").contains("\"a\": 123456789012345678901234,"));
        assert_eq!(
            plan.body["messages"][1]["content"][0]["input"]["c"][1],
            19.9
        );
    }
}

#[test]
fn freezing_a_fresh_layer_is_named() {
    let catalog = Catalog::default();
    let fresh = LAYERS.replace("'turn'", "'turn', fresh = true");
    let planner = planner(
        &catalog,
        "anthropic",
        &docs_with("refresh = 'session'"),
        &fresh,
    );
    applied(&planner, chat(&system("A"), &["1"]), Some("ann"));
    let plan = planner.apply(chat(&system("B"), &["1", "r", "2"]), Some("ann"));
    assert_eq!(codes(&plan.unwrap()), ["overruled_layer"]);
}

#[test]
fn a_body_with_any_value_in_any_place_makes_no_panic() {
    let catalog = Catalog::default();
    let rules = "place = [{layers = ['tools'], sort = true, refresh = 'session'}, {layers = ['docs'], at = 'turn'}, \
                 {layers = ['policy'], at = 'tail'}]\nmark = [{at = 'tools'}, {at = 'stable'}, {at = 'message', take = 2}]";
    let system = system("Né.");
    let tools = json!([{"name": "b"}, {"name": "a"}]);
    let result = json!([{"type": "tool_result", "content": [text("x")]}]);
    let bodies = [
        (
            "anthropic",
            json!({"tools": tools, "system": [text(&system)], "messages": [{"role": "user", "content": result}]}),
        ),
        (
            "openrouter",
            json!({"messages": [{"role": "system", "content": system}, {"role": "tool", "content": "x"}]}),
        ),
        (
            "openai",
            json!({"instructions": system, "prompt_cache_options": {}, "input": [{"type": "function_call_output", "output": ["x"]}]}),
        ),
        (
            "gemini",
            json!({"tools": [{"functionDeclarations": tools}], "systemInstruction": {"parts": [{"text": system}]}, "contents": [{"parts": [{"text": "x"}]}]}),
        ),
        (
            "bedrock",
            json!({"system": [{"text": system}, {"cachePoint": {}}], "messages": [{"role": "user", "content": [{"text": "x"}]}]}),
        ),
    ];
    let odd = json!([null, 1, "", " ", "é", [], [1], ["é"], [[]], {}, [{}], {"text": "é"}, {"type": "compaction", "content": ""}]);
    for (provider, body) in bodies {
        let planner = planner(&catalog, provider, rules, LAYERS);
        let mut planned = 0;
        for pointer in pointers(&body, "") {
            for value in odd.as_array().unwrap() {
                let mut body = body.clone();
                *body.pointer_mut(&pointer).unwrap() = value.clone();
                planned += usize::from(planner.apply(body, Some("ann")).is_ok());
            }
        }
        assert!(planned > 0, "{provider}");
    }
}

fn pointers(value: &Value, own: &str) -> Vec<String> {
    let items = value.as_array().into_iter().flatten().enumerate();
    let items = items.map(|(index, item)| (index.to_string(), item));
    let keys = value.as_object().into_iter().flatten();
    let inner = items.chain(keys.map(|(key, item)| (key.clone(), item)));
    let inner = inner.flat_map(|(key, item)| pointers(item, &format!("{own}/{key}")));
    inner.chain([own.to_owned()]).collect()
}
