//! What `optimize` may do with a layer.

use super::*;
use crate::application::{Application, Layout, Place};

/// Whether `optimize` would freeze a section that changes at the last of each session's three turns.
fn is_frozen(title: &str, text: impl Fn(&str, usize) -> String) -> bool {
    let scratch = Scratch::new();
    let log = log(&scratch, |at| {
        let text = text(["p", "q", "r", "s"][at.session], at.turn / 2);
        format!("# Rules\n{}\n\n# {title}\n{text}", prose("rule", 150))
    });
    let [allowed, shown] = ["optimize --allow-freeze", "optimize"].map(|it| json(it, &log));
    let is_frozen = allowed["effect"] == "freezes";
    assert_eq!(list(&shown["freezing"]).len(), usize::from(is_frozen));
    is_frozen
}

#[test]
fn retrieved_text_is_never_frozen_even_if_most_questions_keep_it() {
    let replaced = |topic: &str, version: usize| prose(&format!("{topic} {version}"), 60);
    let amended = |topic: &str, version: usize| prose(topic, 60 + version);
    assert!(!is_frozen("Retrieved documents", replaced));
    assert!(!is_frozen("Search results", amended));
    assert!(!is_frozen("Background", replaced));
    assert!(is_frozen("Background", amended));
    assert!(is_frozen("Memory", replaced));
}

#[test]
fn a_layer_is_moved_to_the_turn_in_an_application_that_has_a_tail() {
    let has = |application: &Application, name: &str| {
        let mut sections = application.calls[0].sections.iter();
        sections.any(|section| section.name == name)
    };
    let mut applications = (0..).map(Application::generate);
    let mut application = applications
        .find(|it| it.styles.len() == 1 && has(it, "memory") && has(it, "status"))
        .unwrap();
    for call in &mut application.calls {
        call.sections.retain(|it| it.name != "documents");
    }
    let [recorded, with_turn] = [Place::System, Place::Turn]
        .map(|each_turn| application.send(Layout::Tiered { each_turn }));
    assert!(with_turn.usd < 0.95 * recorded.usd);
    let found = json(
        "optimize",
        Scratch::new().lines("calls.jsonl", recorded.log),
    );
    assert!(number(&found["best"]["usd"]) < 1.01 * with_turn.usd);
    let last = list(&found["outlines"][0]["after"]).last().unwrap();
    assert_eq!(last["name"], "after the last marker");
}

#[test]
fn a_strategy_names_the_layer_file_that_it_was_found_with() {
    let scratch = Scratch::new();
    let log = log(&scratch, |at| {
        format!("{}\n\n# Rules\n{}", at.clock(), prose("rule", 150))
    });
    let rules = "version = 1\nlayer = [{ name = 'time', found = 'clock' }]";
    let layers = format!("--layers {}", scratch.file("mine.toml", rules).display());
    let best = scratch.path().join("best.toml");
    json(&format!("optimize {layers} -o {}", best.display()), &log);
    let words = format!("replay --strategy {}", best.display());
    assert!(warning(&json(&words, &log), "missing_layer_file").contains("mine.toml"));
    let given = json(&format!("{words} {layers}"), &log);
    assert_eq!(messages(&given, "missing_layer_file").len(), 0);
}
