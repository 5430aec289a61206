//! Layered logs that have no messages.

use super::*;

/// A call so many seconds into one session, whose history has grown by 1,000 tokens a call.
fn call(number: u64, second: u64) -> Value {
    let layers = json!([
        {"name": "identity", "sha": "a", "tokens": 3_000},
        {"name": "clock", "sha": number.to_string(), "tokens": 20},
    ]);
    let usage = json!({"cache_creation_input_tokens": 3_020 + 1_000 * (number + 1)});
    json!({"timestamp": 1_780_272_000 + second, "session": "s", "model": "claude-sonnet-4-6", "layers": layers, "usage": usage})
}

fn at_seconds(seconds: [u64; 4]) -> Vec<Value> {
    (0..)
        .zip(seconds)
        .map(|(number, second)| call(number, second))
        .collect()
}

/// How many calls are taken for turns: at each, the last prompt gains a clock of 20 tokens.
fn turns(lines: Vec<Value>) -> (f64, usize) {
    let scratch = Scratch::new();
    let rules = "place = [{ layers = ['clock'], at = 'turn' }]\nmark = []";
    let replay = with_file(
        "replay --strategy",
        rules,
        &scratch.lines("calls.jsonl", lines),
    );
    let last = number(&replay["requests"][3]["simulated"]["uncached"]);
    (
        (last - 7_000.0) / 20.0,
        messages(&replay, "guessed_turns").len(),
    )
}

#[test]
fn declared_sizes_are_kept() {
    let result = json(
        "layers",
        Scratch::new().lines("calls.jsonl", at_seconds([0, 5, 10, 15])),
    );
    let sizes = Vec::from_iter(list(&result["layers"]).iter().map(|it| &it["tokens"]));
    assert_eq!(sizes, [3_000, 20]);
}

#[test]
fn a_pause_tells_a_turn_from_a_tool_loop_and_the_guess_is_reported() {
    assert_eq!(turns(at_seconds([0, 5, 90, 95])), (2.0, 1));
}

#[test]
fn what_the_log_says_goes_before_any_guess() {
    let mut lines = at_seconds([0, 60, 65, 70]);
    lines[0]["response"] = json!({"stop_reason": "tool_use"});
    lines[1]["response"] = json!({"choices": [{"finish_reason": "stop"}]});
    lines[3]["turn"] = true.into();
    assert_eq!(turns(lines), (3.0, 0));
}
