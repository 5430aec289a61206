//! The names in layer files and strategies, and what is said when they do not fit.

use std::fs;

use super::*;

fn shop(at: At) -> String {
    let terms = prose("term", 150);
    format!(
        "{}\n\n# Acme terms\n{terms}\n\n# Docs\n{}",
        at.clock(),
        at.documents()
    )
}

#[test]
fn a_layer_file_names_layers_by_heading_pattern_and_found_name() {
    let scratch = Scratch::new();
    let rules = "layer = [
        { name = 'time', pattern = 'Current time: .*' },
        { name = 'policy', heading = 'Acme', changes = 'release' },
        { name = 'rag', found = 'docs' },
    ]";
    let result = with_file("layers --layers", rules, &log(&scratch, shop));
    assert_eq!(
        rows(&result),
        ["time request", "policy release", "rag turn"]
    );
}

#[test]
fn every_name_that_matches_nothing_is_reported() {
    let scratch = Scratch::new();
    let log = log(&scratch, shop);
    let rules =
        "place = [{ layers = ['docs', 'clokc', 'memroy'], at = 'tail' }, { changes = ['user'] }]
        mark = [{ at = 'layer', layer = 'trems' }]";
    let replay = with_file("replay --strategy", rules, &log);
    let said = messages(&replay, "unmatched_rule");
    assert_eq!(said.len(), 4, "{said:?}");
    for name in ["(clokc)", "(memroy)", "(user)", "(trems)"] {
        assert!(
            said.iter().any(|message| message.contains(name)),
            "{said:?}"
        );
    }

    let rules = "layer = [{ name = 'a', found = 'dcos' }, { name = 'b', heading = 'Docs' }]";
    let result = with_file("layers --layers", rules, &log);
    assert!(matches!(messages(&result, "unmatched_rule")[..], [only] if only.contains("dcos")));
    let result = with_file("layers --layers", rules, &sample("coding-agent"));
    assert_eq!(messages(&result, "unmatched_rule").len(), 2);
}

#[test]
fn freezing_a_fresh_layer_and_moving_a_pinned_one_are_reported_even_in_a_trace() {
    let scratch = Scratch::new();
    let log = log(&scratch, shop);
    let layers = "version = 1
        layer = [{ name = 'docs', found = 'docs', fresh = true }, { name = 'clock', found = 'clock', pinned = true }]";
    let layers = scratch.file("layers.toml", layers);
    let trace = scratch.path().join("trace.jsonl");
    json(
        &format!(
            "export --trace --layers {} -o {}",
            layers.display(),
            trace.display()
        ),
        &log,
    );
    for (rule, expected) in [
        ("layers = ['docs'], refresh = 'session'", &["`docs`"][..]),
        ("layers = ['docs'], at = 'turn'", &[]),
        ("layers = ['clock'], at = 'tail'", &["`clock`"]),
        ("layers = ['clock'], at = 'end'", &["`clock`"]),
        ("layers = ['clock'], refresh = 'session'", &[]),
    ] {
        let replay = with_file(
            "replay --strategy",
            &format!("place = [{{ {rule} }}]"),
            &trace,
        );
        let said = messages(&replay, "overruled_layer");
        assert_eq!(said.len(), expected.len(), "{rule}: {said:?}");
        assert!(
            said.iter()
                .zip(expected)
                .all(|(it, name)| it.contains(name))
        );
    }
}

#[test]
fn a_heading_reaches_no_trace_or_baseline_but_still_selects_its_layer() {
    let scratch = Scratch::new();
    let log = log(&scratch, shop);
    let [trace, baseline] = ["trace.jsonl", "baseline.json"].map(|it| scratch.path().join(it));
    json(&format!("export --trace -o {}", trace.display()), &log);
    json(
        &format!("check --save-baseline {}", baseline.display()),
        &log,
    );
    for path in [&trace, &baseline] {
        assert!(
            !fs::read_to_string(path)
                .unwrap()
                .to_lowercase()
                .contains("acme")
        );
    }
    let rules = "place = [{ layers = ['acme-terms'], at = 'top' }]
        mark = [{ at = 'layer', layer = 'acme-terms' }]";
    for path in [&log, &trace] {
        // All calls but the first read the 150 lines of 10 tokens, and their heading of 4.
        let replay = with_file("replay --strategy", rules, path);
        assert_eq!(replay["totals"]["tokens"]["read"], 23 * 1_504);
    }
    let verdict = json(&format!("check --baseline {}", baseline.display()), &log);
    assert_eq!(
        item(&verdict["passes"], "check", "drift")["message"],
        "no drift in acme-terms"
    );
}

#[test]
fn a_layer_sent_with_the_turn_is_sent_again_when_the_history_starts_anew() {
    let scratch = Scratch::new();
    let mut lines = calls(shop);
    for (number, line) in lines.iter_mut().enumerate() {
        line["request"]["messages"] =
            json!([{"role": "user", "content": format!("Question {number}")}]);
    }
    let log = scratch.lines("calls.jsonl", lines);
    let sent = |at: &str| {
        let rules = format!("place = [{{ layers = ['acme-terms'], at = '{at}' }}]\nmark = []");
        with_file("replay --strategy", &rules, &log)["totals"]["tokens"]["uncached"].clone()
    };
    assert_eq!(sent("turn"), sent("system"));
}
