//! What is printed: text from a log stays inside its line, and notes of one kind share one.

use std::collections::BTreeSet;

use serde_json::json;

use crate::cost::reply;
use crate::support::*;

#[test]
fn no_text_from_a_log_starts_a_line() {
    const NAME: &str = "a\nFORGED\n  FORGED\rFORGED";
    let scratch = Scratch::new();
    let call = |n: usize| {
        let model = [NAME, "::error::forged", "claude-sonnet-4-6"][n.min(2)];
        let layers = json!([{"name": NAME, "sha": n.to_string(), "tokens": 3_000}]);
        let block = json!({"type": "text", "text": NAME, "cache_control": {"type": "ephemeral"}});
        let request = json!({
            "model": model,
            "tools": [{"name": format!("{NAME}{}", n / 4), "input_schema": {}}],
            "messages": [{"role": "user", "content": [block]}],
        });
        let usage =
            json!({"input_tokens": 1, "cache_creation_input_tokens": 4_000, "output_tokens": 1});
        json!({
            "timestamp": format!("2026-06-01T10:0{n}:00Z"), "session": NAME, "project": NAME,
            "version": NAME, "layers": layers, "request": request,
            "response": {"id": format!("{NAME}{n}"), "usage": usage},
        })
    };
    let bad_line = json!({"request": {}, "layers": NAME});
    scratch.lines("log\nFORGED.jsonl", (0..6).map(call).chain([bad_line]));
    scratch.file("notes\nFORGED.txt", "no log");
    for words in [
        "cost --by model",
        "cost --strict",
        "ttl --by session",
        "explain --show-text --all",
        "explain --session other",
        "check --forbid layer_changed,tools_changed",
        "compare",
        "optimize",
        "replay",
        "layers",
        "report",
    ] {
        let Run { stdout, stderr, .. } = run(words, scratch.path());
        // A page wraps at 80 columns, so there a word may come first by chance. A line break from
        // the log would leave the word alone on its line.
        for line in stdout.lines().map(str::trim) {
            assert!(
                line != "FORGED" && !line.starts_with("::"),
                "{words}: {stdout}"
            );
        }
        assert!(stderr.contains("FORGED"), "{words}: {stderr}");
        assert!(
            !stderr.lines().any(|line| line.trim().starts_with("FORGED")),
            "{words}: {stderr}"
        );
    }
}

#[test]
fn notes_of_one_kind_fold_into_one_line_and_json_keeps_them_all() {
    let scratch = Scratch::new();
    let models = [
        "claude-sonnet-4-6",
        "claude-haiku-4-5",
        "house-a",
        "house-b",
        "house-c",
    ];
    let log = scratch.lines(
        "log.jsonl",
        models.map(|model| {
            let mut line = reply(model, "2026-06-01T10:00:00Z", 5_000);
            line["message"]["model"] = model.into();
            line
        }),
    );
    for words in [
        "cost",
        "report",
        "compare --provider openai,gemini,deepseek",
    ] {
        let result = json(words, &log);
        let codes: Vec<&str> = list(&result["warnings"])
            .iter()
            .map(|it| it["code"].as_str().unwrap())
            .collect();
        let kinds = BTreeSet::from_iter(&codes).len();
        assert!(codes.len() > kinds, "{words}: {codes:?}");
        let notes = run(words, &log).stderr;
        assert_eq!(notes.lines().count(), kinds, "{notes}");
        assert!(
            notes
                .lines()
                .any(|note| models[2..].iter().all(|model| note.contains(model)))
        );
    }
    let page = scratch.path().join("report.md");
    json(&format!("report -o {}", page.display()), &log);
    assert!(
        std::fs::read_to_string(page)
            .unwrap()
            .contains("2 more like it: house-b, house-c")
    );
}
