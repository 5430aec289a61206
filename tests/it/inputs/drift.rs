//! Signs that a client's format has changed.

use rusqlite::Connection;
use serde_json::{Value, json};

use super::*;
use crate::cost::reply;

fn transcript() -> Vec<Value> {
    vec![reply("a", "2026-06-01T10:00:00Z", 100)]
}

#[test]
fn usage_on_a_line_of_an_unknown_kind_gets_one_warning() {
    let usage = json!({"input_tokens": 900, "output_tokens": 9});
    let time = "2026-06-01T10:02:00.000Z";
    let codex = |kind, payload| json!({"timestamp": time, "type": kind, "payload": payload});
    let mut chat = gemini_cli::chat();
    chat["messages"] = json!([chat["messages"][1]]);
    let scratch = Scratch::new();
    for (mut lines, unknown) in [
        (transcript(), json!({"type": "side_call", "usage": usage})),
        (
            transcript(),
            json!({"type": "assistant", "message": {"token_usage": usage}}),
        ),
        (
            codex::compacted_thread(),
            codex("call_record", json!({"usage": usage})),
        ),
        (
            codex::compacted_thread(),
            codex("event_msg", json!({"type": "billed", "counts": usage})),
        ),
        (
            pi::session(),
            json!({"type": "title", "data": {"usage": {"input": 900}}}),
        ),
        (
            vec![chat],
            json!({"type": "router", "tokens": {"input": 900, "output": 9}}),
        ),
    ] {
        let known = cost_either_way(scratch.lines("log.jsonl", lines.clone()));
        assert!(!codes(&known).contains(&"format_drift"));
        let place = format!("log.jsonl:{} and 1 more place ", lines.len() + 1);
        lines.extend([unknown.clone(), unknown]);
        let result = cost_either_way(scratch.lines("log.jsonl", lines));
        assert_eq!(result["totals"], known["totals"]);
        assert!(
            warning(&result, "format_drift").contains(&place),
            "{result}"
        );
    }
}

#[test]
fn usage_that_is_quoted_or_repeated_is_no_drift() {
    let usage = json!({"input_tokens": 900});
    let quoted =
        json!({"type": "system", "subtype": "note", "text": json!({"usage": usage}).to_string()});
    let repeated = json!({"type": "user", "toolUseResult": {"usage": usage}});
    let glued = format!(
        "{}{}",
        transcript()[0],
        json!({"type": "file-history-snapshot"})
    );
    let scratch = Scratch::new();
    let log = scratch.file("log.jsonl", format!("{glued}\n{quoted}\n{repeated}\n"));
    assert_eq!(cost_either_way(log)["warnings"], json!([]));
}

#[test]
fn usage_in_an_unknown_table_gets_a_warning() {
    let scratch = Scratch::new();
    for (columns, is_usage) in [
        ("900 input_tokens", true),
        (r#"'{"tokens": {"input": 900}}' data"#, true),
        ("'secret' access_token, 900 token_expiry", false),
    ] {
        let path = scratch.file("state.db", databases::hermes());
        let table = format!("CREATE TABLE calls AS SELECT {columns}");
        Connection::open(&path)
            .unwrap()
            .execute_batch(&table)
            .unwrap();
        let result = json("cost", path);
        assert_eq!(counts(&result["totals"]), databases::HERMES_TOTALS);
        assert_eq!(
            result["warnings"].to_string().contains("the table `calls`"),
            is_usage
        );
    }
}

#[test]
fn only_a_version_far_past_the_tested_one_gets_a_warning() {
    let scratch = Scratch::new();
    let cost = |claude_code: &str, codex: &str| {
        let mut lines = transcript();
        lines[0]["version"] = json!(claude_code);
        scratch.lines("claude.jsonl", lines);
        let mut lines = codex::compacted_thread();
        lines[0]["payload"]["cli_version"] = json!(codex);
        scratch.lines("codex.jsonl", lines);
        cost_either_way(scratch.path())
    };
    assert_eq!(cost("2.1.358", "0.190.0-alpha.1")["warnings"], json!([]));
    assert_eq!(cost("1.0.999", "local")["warnings"], json!([]));
    let result = cost("3.0.1", "0.260.0");
    assert_eq!(codes(&result), ["format_drift"]);
    let message = warning(&result, "format_drift");
    assert!(message.contains("Claude Code 3.0.1 ") && message.contains("Codex 0.260.0 "));
}

#[test]
#[ignore = "needs the real data"]
fn no_real_log_shows_drift() {
    for logs in ["logs", "clients"] {
        let result = json("cost", real(logs));
        let is_drift = |warning: &&Value| warning["code"] == "format_drift";
        assert_eq!(list(&result["warnings"]).iter().find(is_drift), None);
    }
}
