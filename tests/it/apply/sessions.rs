//! What a planner remembers from one request to the next.

use super::*;

/// The texts of each message, without their markers.
fn texts(body: &Value) -> Vec<String> {
    let of_message = |message: &Value| match &message["content"] {
        Value::Array(parts) => {
            let texts = parts
                .iter()
                .map(|it| it["text"].as_str().unwrap_or("result"));
            Vec::from_iter(texts).join(" | ").replace("# Docs\n", "")
        }
        text => text.as_str().unwrap().to_owned(),
    };
    body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(of_message)
        .collect()
}

#[test]
fn a_frozen_layer_keeps_its_first_text_in_its_own_session_only() {
    let catalog = Catalog::default();
    let planner = planner(
        &catalog,
        "anthropic",
        &docs_with("refresh = 'session'"),
        LAYERS,
    );
    let sent = |docs, messages: &[&str], session| {
        applied(&planner, chat(&system(docs), messages), Some(session))["system"].take()
    };
    let with = |docs| json!([for_an_hour(&system(docs))]);
    assert_eq!(sent("Ann's.", &["Hi"], "ann"), with("Ann's."));
    assert_eq!(sent("Bob's.", &["Hi"], "bob"), with("Bob's."));
    assert_eq!(
        sent("Newer.", &["Hi", "Yes?", "More"], "ann"),
        with("Ann's.")
    );
    // A subagent of the same session opens with another message.
    assert_eq!(sent("A task's.", &["Search"], "ann"), with("A task's."));
}

#[test]
fn what_went_with_a_turn_is_added_again_to_each_later_history() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'turn'"), LAYERS);
    let sent = |docs, messages: &[&str]| {
        texts(&applied(
            &planner,
            chat(&system(docs), messages),
            Some("ann"),
        ))
    };
    assert_eq!(sent("A", &["1"]), ["1 | A"]);
    assert_eq!(sent("A", &["1", "r", "2"]), ["1 | A", "r", "2"]);
    assert_eq!(
        sent("B", &["1", "r", "2", "r", "3"]),
        ["1 | A", "r", "2", "r", "3 | B"]
    );
    // A retry gets the newer text, and an edited message gets its own.
    assert_eq!(sent("C", &["1", "r", "2", "r", "3"])[4], "3 | C");
    assert_eq!(sent("C", &["1", "r", "two"]), ["1 | A", "r", "two | C"]);
    let other = applied(&planner, chat(&system("D"), &["1"]), Some("bob"));
    assert_eq!(texts(&other), ["1 | D"]);
}

#[test]
fn a_change_in_a_tool_loop_waits_for_the_next_turn() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'turn'"), LAYERS);
    let sent = |docs, messages: &[&str]| {
        let mut body = chat(&system(docs), messages);
        if let Some(message) = body["messages"].get_mut(2) {
            message["content"] = json!([{"type": "tool_result", "tool_use_id": "1"}]);
        }
        texts(&applied(&planner, body, Some("ann")))
    };
    sent("A", &["1"]);
    assert_eq!(sent("B", &["1", "r", ""]), ["1 | A", "r", "result"]);
    assert_eq!(sent("B", &["1", "r", "", "r", "2"])[4], "2 | B");
}

#[test]
fn it_goes_before_text_that_the_application_sends_only_once() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'turn'"), LAYERS);
    let mut first = chat(&system("A"), &["1"]);
    first["messages"][0]["content"] = json!([for_an_hour("1"), text("10:00")]);
    assert_eq!(
        texts(&applied(&planner, first, Some("ann"))),
        ["1 | A | 10:00"]
    );
    let second = applied(&planner, chat(&system("A"), &["1", "r", "2"]), Some("ann"));
    assert_eq!(texts(&second), ["1 | A", "r", "2"]);
}

#[test]
fn what_needs_a_session_is_not_done_without_one() {
    let catalog = Catalog::default();
    let [opening, later] = [&["1"][..], &["1", "r", "2"]].map(|it| chat(&system("A"), it));
    let freezer = planner(
        &catalog,
        "anthropic",
        &docs_with("refresh = 'session'"),
        LAYERS,
    );
    assert!(declined(&freezer, opening.clone(), None).contains("session"));

    let planner = planner(&catalog, "anthropic", &docs_with("at = 'turn'"), LAYERS);
    assert!(declined(&planner, later.clone(), None).contains("session"));
    let plan = planner.plan(opening).unwrap();
    assert_eq!(
        (codes(&plan), texts(&plan.body)),
        (vec!["partly_applied"], vec!["1 | A".into()])
    );

    let late = planner.apply(later, Some("ann")).unwrap();
    assert!(late.warnings[0].message.contains("under way"));
    assert_eq!(texts(&late.body), ["1", "r", "2 | A"]);
}

#[test]
fn threads_share_a_planner() {
    let catalog = Catalog::default();
    let planner = planner(&catalog, "anthropic", &docs_with("at = 'turn'"), LAYERS);
    let planner = &planner;
    std::thread::scope(|scope| {
        for name in ["ann", "bob", "cy"] {
            scope.spawn(move || {
                applied(planner, chat(&system(name), &["1"]), Some(name));
                let later = applied(planner, chat(&system(name), &["1", "r", "2"]), Some(name));
                assert_eq!(texts(&later), [&format!("1 | {name}"), "r", "2"]);
            });
        }
    });
}
