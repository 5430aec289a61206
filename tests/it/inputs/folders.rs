//! What holds for every format: how it is saved, where it is kept, and what lies beside it.

use std::io::Write;

use flate2::write::GzEncoder;

use super::*;

type Totals = (u64, [u64; 5]);

fn samples() -> [(String, Totals); 12] {
    let lines = |values: &[Value]| values.iter().map(|value| format!("{value}\n")).collect();
    [
        (lines(&pi::session()), pi::TOTALS),
        (format!("{:#}\n", opencode::session()), opencode::TOTALS),
        (format!("{:#}\n", gemini_cli::chat()), gemini_cli::TOTALS),
        (lines(&traces::mooncake()), traces::MOONCAKE_TOTALS),
        (lines(&[traces::session("a")]), traces::SESSION_TOTALS),
        (lines(&codex::compacted_thread()), codex::TOTALS),
        (lines(&headless::run(true)), headless::TOTALS),
        (
            format!("{:#}\n", opencode::session_v2()),
            opencode::V2_TOTALS,
        ),
        (lines(&openclaw::payloads()), openclaw::TOTALS),
        (lines(&qwen_code::chat()), qwen_code::TOTALS),
        (format!("{:#}\n", cline::session()), cline::TOTALS),
        (
            format!("{:#}\n", cline::clines_task("anthropic", [10, 10])),
            cline::TASK_TOTALS,
        ),
    ]
}

/// The same text as compressors and Windows save it.
pub fn savings(text: &str) -> [(&'static str, Vec<u8>); 6] {
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(text.as_bytes()).unwrap();
    let marked = format!("\u{feff}{text}");
    [
        ("gzip", gzip.finish().unwrap()),
        ("zstd", zstd::encode_all(text.as_bytes(), 0).unwrap()),
        ("crlf", text.replace('\n', "\r\n").into()),
        (
            "blank lines",
            format!("\n{}", text.replace('\n', "\n\n")).into(),
        ),
        (
            "utf-16",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        ("byte-order mark", marked.into()),
    ]
}

#[test]
fn every_way_of_saving_gives_the_same_totals() {
    let scratch = Scratch::new();
    for (text, totals) in samples() {
        for (way, bytes) in savings(&text) {
            let result = json("cost --strict", scratch.file("log", bytes));
            assert_eq!(counts(&result["totals"]), totals, "{way}");
        }
    }
}

#[test]
fn half_a_surrogate_pair_in_a_text_changes_nothing() {
    let scratch = Scratch::new();
    for (text, totals) in &samples()[..3] {
        let cut = text
            .replace("\"Hi\"", r#""Hi \ud83d""#)
            .replace("\"Done\"", r#""\ud83d""#);
        assert_ne!(&cut, text);
        assert_eq!(
            counts(&json("cost --strict", scratch.file("log", cut))["totals"]),
            *totals
        );
    }
}

#[test]
fn a_folder_may_mix_formats_and_hold_other_files() {
    let scratch = Scratch::new();
    let mut expected = databases::HERMES_TOTALS;
    scratch.file("hermes/state.db", databases::hermes());
    for (place, (text, (requests, tokens))) in samples().into_iter().enumerate() {
        scratch.file(&format!("{place}/log.txt"), &savings(&text)[place % 6].1);
        expected = (
            expected.0 + requests,
            std::array::from_fn(|kind| expected.1[kind] + tokens[kind]),
        );
    }
    scratch.file(
        "README.md",
        "# Logs\n\nOne folder for each agent, by time and session.\n",
    );
    scratch.file("package.json", r#"{"name": "shop", "version": "1.0.0"}"#);
    scratch.file(
        "visits.csv",
        "time,session,page\n2026-06-01 10:00,a,/cart\n",
    );
    scratch.file("logo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    let other = rusqlite::Connection::open(scratch.path().join("shop.db")).unwrap();
    other
        .execute_batch("CREATE TABLE sessions (id TEXT)")
        .unwrap();

    let result = json("cost", scratch.path());
    assert_eq!(counts(&result["totals"]), expected);
    assert!(warning(&result, "skipped_files").starts_with("skipped 5 files "));
    // One request of OpenClaw's payload log has no bill.
    assert_eq!(
        json("replay", scratch.path())["totals"]["requests"],
        expected.0 + 1
    );
}

#[test]
fn without_a_path_every_agents_folder_is_read() {
    let home = Scratch::new();
    let [
        (pi, _),
        _,
        (gemini, _),
        ..,
        (qwen, _),
        (cline, _),
        (task, _),
    ] = samples();
    home.file(".pi/agent/sessions/--shop--/s.jsonl", &pi);
    home.file(
        ".openclaw/agents/main/sessions/s.jsonl",
        pi.replace(SONNET, "claude-haiku-4-5"),
    );
    home.file(".gemini/tmp/shop/chats/session-1.json", gemini);
    home.file(".hermes/profiles/work/state.db", databases::hermes());
    home.file(".qwen/projects/-shop/chats/q1.jsonl", qwen);
    home.file(".cline/data/sessions/c1/c1.messages.json", cline);
    home.file(".cline/data/tasks/1/ui_messages.json", task);
    call_tables::copilot(&home, ".copilot/session-store.db");
    call_tables::goose(&home, ".local/share/goose/sessions/sessions.db");
    let output = command()
        .env("HOME", home.path())
        .args(["cost", "--json"])
        .output()
        .unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    let totals = [
        pi::TOTALS,
        pi::TOTALS,
        gemini_cli::TOTALS,
        databases::HERMES_TOTALS,
        qwen_code::TOTALS,
        cline::TOTALS,
        cline::TASK_TOTALS,
        call_tables::COPILOT_TOTALS,
        call_tables::GOOSE_TOTALS,
    ];
    let requests: u64 = totals.iter().map(|(requests, _)| requests).sum();
    assert_eq!(result["totals"]["requests"], requests);
}
