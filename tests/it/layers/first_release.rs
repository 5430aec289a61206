//! Files of version 0.1.0, which name the layers that it found.

use sha2::{Digest, Sha256};

use super::*;

const OPENING: &str = "You help the customers of a shop.";

/// Version 0.1.0 found `identity` (the opening, the policy and the heading `# Docs`), `clock`, the
/// heading `# Project` with its text as `context`, and the documents as `dynamic`.
fn shop(at: At, policy: &str) -> String {
    format!(
        "{OPENING}\n{}\n# Policy\n{policy}\n# Project\n{}\n# Docs\n{}",
        at.clock(),
        prose("plan", 10),
        at.documents()
    )
}

#[test]
fn a_baseline_passes_the_same_prompt_and_fails_an_edited_one() {
    let policy = prose("rule", 150);
    let stable = |text: String| json!({"changes": "never", "fingerprints": [fingerprint(&text)]});
    let baseline = json!({
        "version": 1, "requests": 24, "usd_per_request": 1.0,
        "layers": {
            "identity": stable(format!("{OPENING}\n# Policy\n{policy}\n# Docs")),
            "context": stable(format!("# Project\n{}", prose("plan", 10))),
            "clock": {"changes": "request", "fingerprints": []},
            "dynamic": {"changes": "turn", "fingerprints": []},
        },
    });
    let scratch = Scratch::new();
    let baseline = scratch.file("baseline.json", baseline.to_string());
    let words = format!("check --baseline {}", baseline.display());
    let same = run(&words, log(&scratch, |at| shop(at, &policy)));
    assert!(
        same.code == 0 && same.stdout.contains("no drift in context, identity"),
        "{}",
        same.stdout
    );
    let edited = run(
        &words,
        log(&scratch, |at| shop(at, &policy.replace("rule aa", "none"))),
    );
    assert!(
        edited.code == 1 && edited.stdout.contains("`identity` drifted"),
        "{}",
        edited.stdout
    );
}

#[test]
fn a_strategy_selects_the_same_text_by_the_old_names() {
    let scratch = Scratch::new();
    let log = log(&scratch, |at| shop(at, &prose("rule", 150)));
    let rules = "place = [
            { layers = ['identity'] }, { layers = ['context'] }, { layers = ['clock', 'dynamic'], at = 'tail' },
        ]
        mark = [{ at = 'layer', layer = 'identity' }]";
    let replay = with_file("replay --strategy", rules, &log);
    assert_eq!(messages(&replay, "unmatched_rule").len(), 0);
    // All calls but the first read the opening (9 tokens), `# Policy` (3) and its 150 lines of 10.
    assert_eq!(replay["totals"]["tokens"]["read"], 23 * 1_512);
    assert!(warning(&replay, "selected_by_role").contains("`policy`"));

    // The opening alone is too short to be cached.
    let exact = with_file(
        "replay --strategy",
        &format!("exact_names = true\n{rules}"),
        &log,
    );
    assert_eq!(exact["totals"]["tokens"]["read"], 0);
}

/// The first 12 hex digits of the SHA-256 of a layer's stable lines.
fn fingerprint(text: &str) -> String {
    let digest = Sha256::digest(text);
    digest[..6].iter().map(|it| format!("{it:02x}")).collect()
}

/// A baseline of version 1 whose layers never change and have these texts.
fn check_against(
    texts: &[(&str, &str)],
    calls: impl IntoIterator<Item = Value>,
) -> crate::support::Run {
    let record = |&(name, text): &(&str, &str)| {
        (
            name.to_owned(),
            json!({"changes": "never", "fingerprints": [fingerprint(text)]}),
        )
    };
    let layers: Value = texts.iter().map(record).collect();
    let baseline = json!({"version": 1, "requests": 2, "usd_per_request": 1.0, "layers": layers});
    let scratch = Scratch::new();
    let baseline = scratch.file("baseline.json", baseline.to_string());
    run(
        &format!("check --baseline {}", baseline.display()),
        scratch.lines("calls.jsonl", calls),
    )
}

#[test]
fn a_line_in_two_sections_belongs_to_the_first_as_it_did() {
    let system = "Be kind.\n---\n# Customer\nName: Ann\n---";
    let request = json!({"model": "claude-sonnet-4-6", "system": system,
        "messages": [{"role": "user", "content": "Hello"}]});
    let texts = [
        ("identity", "Be kind.\n---\n---"),
        ("user", "# Customer\nName: Ann"),
    ];
    let checked = check_against(&texts, [json!({"request": request})]);
    assert_eq!(checked.code, 0, "{}", checked.stdout);
}

#[test]
fn tools_that_it_did_not_see_fail_no_baseline() {
    let input = json!([{"type": "additional_tools", "role": "developer", "tools": [{"name": "read"}]},
        {"role": "user", "content": "Hello"}]);
    let request = json!({"model": "gpt-6.2-sol", "instructions": OPENING, "input": input});
    let checked = check_against(&[("identity", OPENING)], [json!({"request": request})]);
    assert_eq!(checked.code, 0, "{}", checked.stdout);
    assert!(
        checked.stderr.contains("Save a new one"),
        "{}",
        checked.stderr
    );
}

#[test]
fn an_ordering_strategy_still_takes_all_that_changes_within_a_session() {
    // Version 0.1.0 often took text such as these documents for `request`, where it is now `turn`.
    let scratch = Scratch::new();
    let log = log(&scratch, |at| shop(at, &prose("rule", 150)));
    let replay = |about: &str, rates: &str| {
        let rules = format!(
            "about = '{about}'
            place = [{{ changes = ['never'] }}, {{ changes = [{rates}], refresh = 'session' }}]"
        );
        with_file("replay --strategy", &rules, &log)
    };
    let old = replay("Found by cachereplay optimize", "'request'");
    assert_eq!(old["totals"], replay("", "'turn', 'request'")["totals"]);
    assert!(warning(&old, "old_strategy").contains("0.1.0"));

    let by_hand = replay("", "'request'");
    assert!(number(&by_hand["totals"]["usd"]) > number(&old["totals"]["usd"]));
    assert_eq!(messages(&by_hand, "old_strategy").len(), 0);
}
