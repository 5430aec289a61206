//! Input past the stated limits is refused by name, and input within them is read.

use super::transcript;
use crate::support::*;

const MIB: usize = 1 << 20;

/// The transcript, and then `mebibytes` of `phrase`, as zstd frames.
fn swollen(phrase: &str, mebibytes: usize) -> Vec<u8> {
    let pack = |text: String| zstd::encode_all(text.as_bytes(), 1).unwrap();
    [
        pack(transcript()),
        pack(phrase.repeat(MIB / phrase.len())).repeat(mebibytes),
    ]
    .concat()
}

#[test]
fn a_line_of_16_mb_is_read() {
    let scratch = Scratch::new();
    let content = format!(
        "\"content\":\"{}\",\"usage\"",
        r#"a \"b\" "#.repeat(2 * MIB)
    );
    let log = scratch.file("log.jsonl", transcript().replacen("\"usage\"", &content, 1));
    assert_eq!(json("cost", log)["totals"]["requests"], 3);
}

#[test]
fn a_log_is_recognised_behind_a_long_first_line() {
    let opening = format!("{{\"note\":\"{}\"}}\n", "x".repeat(3 * MIB));
    let result = json(
        "cost",
        Scratch::new().file("log.jsonl", opening + &transcript()),
    );
    assert_eq!(result["totals"]["requests"], 3);
}

#[test]
fn an_endless_line_is_refused() {
    let result = json(
        "cost",
        Scratch::new().file("log.jsonl.zst", swollen("x", 4_000)),
    );
    assert_eq!(result["totals"]["requests"], 3);
    assert!(
        warning(&result, "unreadable").contains(":4: a line is longer than the limit of 128 MiB")
    );
}

#[test]
fn a_file_that_swells_without_end_is_refused() {
    let phrase = format!("{{\"text\":\"{}\"}}\n", "x".repeat(MIB - 12));
    let result = json(
        "cost",
        Scratch::new().file("log.jsonl.zst", swollen(&phrase, 20_000)),
    );
    assert_eq!(result["totals"]["requests"], 3);
    assert!(warning(&result, "unreadable").contains("past the limit of 5000 times its size"));
}

#[test]
fn deep_nesting_is_passed_over_in_a_transcript_and_refused_in_a_strategy() {
    let scratch = Scratch::new();
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let text = transcript().replace("\"usage\"", &format!("\"input\":{deep},\"usage\""));
    assert_eq!(
        json("cost", scratch.file("log.jsonl", text))["totals"]["requests"],
        3
    );
    let strategy = scratch.file("deep.toml", format!("version = 1\nmark = {deep}"));
    assert!(refusal("replay --demo --strategy", strategy).contains("deep.toml:2:"));
}
