//! The markers that a layered log leaves out, and help from outside the logs under another layout.

use super::*;

const POLICY: u64 = 2_500;
const MEMORY: u64 = 700;
const QUESTION: u64 = 100;
const ALL: u64 = POLICY + MEMORY + QUESTION;
const MEMORY_ON_TOP: &str = "place = [{ layers = ['memory'], at = 'top' }]";

/// Four sessions of one call, so many seconds `apart`. Each has the same policy and its own memory.
fn sessions(apart: u64, usage: impl Fn(u64) -> Value) -> Vec<Value> {
    let call = |session: u64| {
        json!({
            "timestamp": 1_780_272_000 + apart * session,
            "session": format!("s{session}"),
            "model": "claude-sonnet-4-6",
            "usage": usage(session),
            "layers": [
                {"name": "policy", "sha": "a", "tokens": POLICY},
                {"name": "memory", "sha": session.to_string(), "tokens": MEMORY},
            ],
        })
    };
    (0..4).map(call).collect()
}

fn usage(read: u64, cached: u64) -> Value {
    json!({
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": cached - read,
        "input_tokens": ALL - cached,
    })
}

fn replay(lines: &[Value], rules: &str) -> Value {
    let scratch = Scratch::new();
    let log = scratch.lines("calls.jsonl", lines.to_vec());
    with_file("replay --strategy", rules, &log)
}

fn read(lines: &[Value], rules: &str) -> Value {
    replay(lines, rules)["totals"]["tokens"]["read"].clone()
}

#[test]
fn a_read_that_ends_with_a_layer_shows_a_marker_there() {
    let lines = sessions(60, |session| usage(POLICY * session.min(1), ALL));
    let recorded = replay(&lines, "");
    assert_eq!(recorded["totals"]["tokens"]["read"], 3 * POLICY);
    assert_eq!(messages(&recorded, "inferred_markers").len(), 1);
    assert_eq!(messages(&recorded, "outside_warmth").len(), 0);
    // No two sessions begin alike, or they do and nothing marks where that ends.
    assert_eq!(read(&lines, MEMORY_ON_TOP), 0);
    assert_eq!(read(&lines, "mark = [{ at = 'message' }]"), 0);
}

#[test]
fn a_declared_size_need_not_be_exact() {
    let lines = sessions(60, |session| usage(2_350 * session.min(1), ALL));
    assert_eq!(read(&lines, "mark = [{ at = 'message' }]"), 0);
}

#[test]
fn no_marker_is_assumed_after_the_end_of_what_was_cached() {
    let lines = sessions(60, |session| usage(POLICY * session.min(1), POLICY));
    let tokens = &replay(&lines, "")["totals"]["tokens"];
    assert_eq!(tokens["read"], 3 * POLICY);
    assert_eq!(tokens["uncached"], 4 * (MEMORY + QUESTION));
}

#[test]
fn a_long_write_that_ends_with_a_layer_shows_the_ttl_of_its_marker() {
    let lines = sessions(1_000, |session| {
        let read = POLICY * session.min(1);
        let mut usage = usage(read, ALL);
        usage["cache_creation"] = json!({
            "ephemeral_1h_input_tokens": POLICY - read,
            "ephemeral_5m_input_tokens": MEMORY + QUESTION,
        });
        usage
    });
    let recorded = replay(&lines, "");
    assert_eq!(recorded["totals"]["tokens"]["read"], 3 * POLICY);
    assert_eq!(messages(&recorded, "outside_warmth").len(), 0);
}

#[test]
fn outside_warmth_lasts_only_while_nothing_new_stands_before_what_it_covered() {
    // The sessions are hours apart, so only calls outside the log can have kept the policy warm.
    let lines = sessions(10_000, |_| usage(POLICY, ALL));
    assert_eq!(read(&lines, ""), 4 * POLICY);
    let at_tail = "place = [{ layers = ['memory'], at = 'tail' }]";
    assert_eq!(read(&lines, at_tail), 4 * POLICY);
    assert_eq!(read(&lines, MEMORY_ON_TOP), 0);
}
