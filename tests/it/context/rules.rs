//! What a rewriting rule does to the prompts, request by request.

use std::path::Path;

use serde_json::{Value, json};

use super::Transcript;
use crate::support::{Scratch, assert_near, json, list, number, refusal, warning};

const COMPACT: &str = "do = 'compact'\nover = 100000\nafter = 40000\nsummary = 8000\ncall = 'fork'";

fn replay_words(rule: &str, scratch: &Scratch) -> String {
    let file = scratch.file("rule.toml", format!("version = 1\n[[rewrite]]\n{rule}\n"));
    format!("replay --strategy {}", file.display())
}

fn replay(rule: &str, logs: &Path) -> Value {
    json(&replay_words(rule, &Scratch::new()), logs)
}

fn prompts(replay: &Value) -> Vec<u64> {
    let size = |line: &Value| {
        let counts = ["uncached", "read", "write_short"].map(|key| &line["simulated"][key]);
        counts.iter().map(|count| count.as_u64().unwrap()).sum()
    };
    list(&replay["requests"]).iter().map(size).collect()
}

/// Prompts of 20,000, 55,000, 90,000, 101,000 and 102,000 tokens. All of the first but a message of
/// 50 tokens is taken to be the system prompt.
fn session() -> Transcript {
    let mut transcript = Transcript::new("a");
    transcript
        .open(20_000)
        .work(2, 35_000)
        .work(1, 11_000)
        .work(1, 1_000);
    transcript
}

#[test]
fn a_compaction_leaves_its_size_and_pays_for_its_summary_and_the_rereading() {
    let scratch = Scratch::new();
    let result = replay(
        &format!("{COMPACT}\nreread = 5000"),
        &session().save(&scratch),
    );
    assert_eq!(prompts(&result), [20_000, 55_000, 90_000, 45_000, 46_000]);
    // The summary call reads the 90,000 that are cached, takes the 11,000 new ones uncached, and writes
    // 8,000 of output. The request then reads the system prompt, writes the rest of its 45,000, and
    // has its own 100 of output.
    let summary = 90_000.0 * 0.5 + 11_000.0 * 5.0 + 8_000.0 * 25.0;
    let own = 19_950.0 * 0.5 + 25_050.0 * 6.25 + 100.0 * 25.0;
    assert_near(
        number(&result["requests"][3]["usd"]),
        (summary + own) / 1e6,
        1e-9,
    );
    assert_eq!(result["removed_tokens"], 2 * 56_000);
}

#[test]
fn a_rule_without_the_new_keys_leaves_only_the_summary_and_the_last_exchange() {
    let scratch = Scratch::new();
    let result = replay("do = 'compact'\nover = 100000", &session().save(&scratch));
    // The system prompt, the usual summary of 2,000, and the last exchange of 11,000.
    assert_eq!(prompts(&result)[3..], [32_950, 33_950]);
}

#[test]
fn a_break_in_a_transcript_does_not_bring_back_what_was_compacted() {
    let scratch = Scratch::new();
    let logs = session()
        .person()
        .reply([0, 104_000, 100], &["Read"])
        .work(1, 500)
        .save(&scratch);
    let result = replay(COMPACT, &logs);
    assert_eq!(prompts(&result)[3..], [40_000, 41_000, 43_000, 43_500]);
    // The break still happens, and there is no second compaction.
    assert_eq!(result["requests"][5]["simulated"]["write_short"], 43_000);
    assert!(result["requests"][5]["overhead"].is_null());
}

#[test]
fn a_history_that_bills_made_look_like_a_system_prompt_is_compacted_too() {
    let scratch = Scratch::new();
    // A first prompt that reads 90,000 tokens is taken to have a system prefix of that size.
    let logs = Transcript::new("a")
        .reply([90_000, 5_000, 100], &["Read"])
        .work(3, 4_000)
        .save(&scratch);
    assert_eq!(
        prompts(&replay(COMPACT, &logs)),
        [95_000, 99_000, 40_000, 44_000]
    );
}

#[test]
fn a_providers_miss_stays_a_miss_after_a_compaction() {
    let rows = [
        (20_000, 0),
        (95_000, 19_968),
        (101_000, 94_976),
        (102_000, 100_992),
        (103_000, 0),
    ];
    let reply = |(minute, (size, read)): (usize, (u64, u64))| {
        json!({"type": "message", "timestamp": format!("2026-06-01T10:0{minute}:00Z"), "message": {
            "role": "assistant", "provider": "openai", "model": "gpt-5.4",
            "usage": {"input": size - read, "cacheRead": read, "output": 100},
        }})
    };
    let header = json!({"type": "session", "id": "s", "timestamp": "2026-06-01T10:00:00Z"});
    let lines = std::iter::once(header).chain(rows.into_iter().enumerate().map(reply));
    let scratch = Scratch::new();
    let result = replay(COMPACT, &scratch.lines("pi.jsonl", lines));
    assert_eq!(prompts(&result)[2..], [40_000, 41_000, 42_000]);
    assert!(number(&result["requests"][3]["simulated"]["read"]) > 38_000.0);
    assert_eq!(result["requests"][4]["simulated"]["read"], 0);
}

#[test]
fn a_fresh_start_waits_for_a_pause_and_writes_no_summary() {
    let scratch = Scratch::new();
    let logs = session()
        .pause(10)
        .person()
        .reply([0, 103_000, 100], &[])
        .save(&scratch);
    let result = replay("do = 'clear'\nidle = '5m'\nafter = 25000", &logs);
    assert_eq!(prompts(&result)[4..], [102_000, 25_000]);
    assert!(result["requests"][5]["overhead"].is_null());
}

#[test]
fn a_rule_can_be_for_one_client_or_kind_of_agent() {
    let scratch = Scratch::new();
    let logs = session().save(&scratch);
    let last = |only: &str| prompts(&replay(&format!("{COMPACT}\n{only}"), &logs))[4];
    assert_eq!(last("client = 'claude-code'\nagent = 'main'"), 41_000);
    assert_eq!(last("agent = 'subagent'"), 102_000);
    assert_eq!(last("client = 'codex'"), 102_000);
    let result = replay(&format!("{COMPACT}\nclient = 'claude'"), &logs);
    assert!(warning(&result, "unmatched_rule").contains("rule 1 is for claude"));
}

#[test]
fn a_size_after_pruning_is_refused_with_its_line() {
    let scratch = Scratch::new();
    let words = replay_words("do = 'prune'\nafter = 30000", &scratch);
    let message = refusal(&words, session().save(&scratch));
    assert!(
        message.contains("rule.toml:2") && message.contains("`after`"),
        "{message}"
    );
}
