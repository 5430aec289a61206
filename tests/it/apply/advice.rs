//! What `optimize` advises for an application whose prompt has no headings can be followed and checked.

use std::path::PathBuf;

use super::*;
use crate::support::run;

const CALLS: usize = 48;

fn paragraph(topic: &str, words: usize) -> String {
    let letters = |number: usize| ["ab", "ce", "di", "fo", "gu", "ha", "je"][number % 7];
    let words = (0..words).map(|it| format!("{topic}{}{}", letters(it), letters(it / 7)));
    Vec::from_iter(words).join(" ") + "."
}

/// Each session has three turns, and each turn a tool call. Its documents change with each turn.
fn body(call: usize) -> Value {
    let [session, turn] = [call / 6, call / 2].map(|it| {
        let letter = |it: usize| char::from(b'a' + it as u8);
        format!("{}{}", letter(it), letter(25 - it))
    });
    let docs = (0..2 + call / 2 % 3).map(|it| paragraph(&format!("{turn}{}", "o".repeat(it)), 90));
    let system = [
        "You are a clerk.".to_owned(),
        paragraph(&format!("who{session}"), 30),
        paragraph("rule", 400),
        paragraph("law", 400),
        Vec::from_iter(docs).join("\n\n"),
        paragraph("style", 400),
    ];
    let mut messages = Vec::new();
    for step in 0..=call % 6 {
        let id = format!("t{}", call / 6 * 6 + step);
        if step % 2 == 0 {
            messages.extend((step > 0).then(|| json!({"role": "assistant", "content": "Done."})));
            messages.push(json!({"role": "user", "content": format!("Question {id}")}));
        } else {
            messages.push(json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "t", "input": {}}]}));
            messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": paragraph(&id, 100)}]}));
        }
    }
    json!({"model": "claude-sonnet-4-6", "system": system.join("\n\n"), "messages": messages})
}

fn log(scratch: &Scratch, is_named: bool, bodies: impl Iterator<Item = Value>) -> PathBuf {
    let line = |(call, request): (usize, Value)| {
        let session = is_named.then(|| format!("s{}", call / 6));
        json!({"timestamp": 1_780_000_000 + 10 * call, "session": session, "request": request})
    };
    scratch.lines("calls.jsonl", bodies.enumerate().map(line))
}

/// The file that `optimize` writes, and all that it says.
fn optimized(scratch: &Scratch, is_named: bool, flags: &str) -> (PathBuf, String) {
    let best = scratch.path().join("best.toml");
    let words = format!("optimize {flags} -o {}", best.display());
    let run = run(&words, log(scratch, is_named, (0..CALLS).map(body)));
    assert_eq!(run.code, 0, "{}", run.stderr);
    let said = run.stdout + &run.stderr;
    (best, Vec::from_iter(said.split_whitespace()).join(" "))
}

#[test]
fn calls_without_a_session_get_a_strategy_that_needs_none_or_are_told_to_name_one() {
    let scratch = Scratch::new();
    let catalog = Catalog::default();
    let (_, said) = optimized(&scratch, false, "--allow-freeze");
    assert!(said.contains("each call must name its session"), "{said}");

    let (best, said) = optimized(&scratch, false, "--plannable --allow-freeze");
    assert!(
        said.contains("not searched where calls name no session"),
        "{said}"
    );
    assert!(!said.contains("must name its session"), "{said}");
    let planner = planner_of(&catalog, "anthropic", &best);
    for call in 0..CALLS {
        assert_ne!(applied(&planner, body(call), None), body(call));
    }
}

#[test]
fn a_short_log_follows_its_strategy_only_with_the_marker_at_the_end_of_the_fixed_text() {
    let scratch = Scratch::new();
    let catalog = Catalog::default();
    let (best, said) = optimized(&scratch, true, "--plannable");
    assert!(said.contains("Give dynamic a heading or a tag"), "{said}");
    let planner = planner_of(&catalog, "anthropic", &best);
    let planned = |call| applied(&planner, body(call), Some(&format!("s{}", call / 6)));
    let planned = Vec::from_iter((0..12).map(planned));
    let check = |bodies: &[Value]| {
        let words = format!("check --strategy {}", best.display());
        run(&words, log(&scratch, true, bodies.iter().cloned()))
    };
    for calls in [1, 4, 12] {
        let run = check(&planned[..calls]);
        assert_eq!(run.code, 0, "{calls}: {}{}", run.stdout, run.stderr);
    }

    // The first marker is moved up, to before the last fixed paragraph.
    let mut early = planned[0].clone();
    let [fixed, rest] = [0, 1].map(|it| early["system"][it]["text"].as_str().unwrap().to_owned());
    let (opening, last) = fixed.split_at(fixed.find("\n\nstyle").unwrap());
    early["system"][0]["text"] = opening.into();
    early["system"][1]["text"] = format!("{last}{rest}").into();
    assert_eq!(check(&[early]).code, 1);
}

#[test]
fn another_model_is_named_and_left_to_the_application() {
    let (_, said) = optimized(&Scratch::new(), true, "--model claude-opus-4-6");
    assert!(
        said.contains("on claude-opus-4-6 with these changes"),
        "{said}"
    );
    assert!(
        said.contains("changes neither the model nor the provider"),
        "{said}"
    );
    assert!(!said.contains("as recorded"), "{said}");
}
