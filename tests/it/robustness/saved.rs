//! However a file was saved, and whichever path reads it, its totals are the clean file's.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::*;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

fn spellings(text: &str) -> [(&'static str, Vec<u8>); 6] {
    [
        ("crlf", text.replace('\n', "\r\n").into()),
        ("bom", format!("\u{feff}{text}").into()),
        (
            "utf-16le",
            utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        ),
        ("utf-16be", utf16(text, u16::to_be_bytes)),
        (
            "blank-lines",
            format!("\n{}", text.replace('\n', "\n \t\n\n")).into(),
        ),
        ("unended", text.trim_end().into()),
    ]
}

/// The bill, by the quick reader and by the strict one.
fn bill(path: &Path) -> Value {
    let [quick, strict] = ["cost", "cost --strict"].map(|words| json(words, path)["totals"].take());
    assert_eq!(quick, strict, "{}", path.display());
    quick
}

#[test]
fn logs_give_the_clean_totals() {
    let scratch = Scratch::new();
    let read = |name| fs::read_to_string(sample(name)).unwrap();
    let spans = crate::telemetry::sample_lines();
    for text in [
        read("coding-agent"),
        read("support-bot"),
        super::rollout(),
        spans,
    ] {
        let clean = bill(&scratch.file("clean.jsonl", &text));
        let last = text.lines().last().unwrap();
        let mishaps = [
            ("cut", format!("{text}{}", &last[..last.len() / 2]).into()),
            (
                "surrogate",
                text.replace("synthetic", r"synthetic \ud83d").into(),
            ),
            ("glued", text.replacen("}\n{", "}{", 4).into()),
            (
                "joined-with-boms",
                format!("\u{feff}{}", text.replace("\n{", "\n\u{feff}{")).into(),
            ),
        ];
        for (name, bytes) in spellings(&text).into_iter().chain(mishaps) {
            let file = scratch.file(name, bytes);
            assert_eq!(bill(&file), clean, "{name}");
            assert_eq!(json("replay", &file)["billed"], clean, "{name}");
        }
    }
}

#[test]
fn strategy_and_price_files_give_the_clean_result() {
    let scratch = Scratch::new();
    let files = [
        ("--strategy", "src/strategy/presets/hermes.toml"),
        ("--prices", "src/price/table.toml"),
    ];
    for (flag, clean) in files {
        let totals =
            |file: &Path| json(&format!("replay --demo support-bot {flag}"), file)["totals"].take();
        for (name, bytes) in spellings(&fs::read_to_string(clean).unwrap()) {
            let file = scratch.file(&format!("{name}.toml"), bytes);
            assert_eq!(totals(&file), totals(Path::new(clean)), "{name}");
        }
    }
}

#[test]
fn a_file_of_many_chunks_reads_as_its_parts_do_at_any_thread_count() {
    let parts = Scratch::new();
    let whole = Scratch::new();
    let text = fs::read_to_string(sample("coding-agent")).unwrap();
    let copies: Vec<String> = (0..4)
        .map(|n| text.replace("demo-", &format!("copy{n}-")))
        .collect();
    for (copy, n) in copies.iter().zip(0..) {
        parts.file(&format!("{n}.jsonl"), copy);
    }
    // Long lines carry the file over several waves of chunks.
    let padding = format!(
        "{{\"type\":\"note\",\"text\":\"{}\"}}\n",
        "x".repeat(300_000)
    )
    .repeat(25);
    let file = whole.file("whole.jsonl", copies.join(&padding));
    let expected = json("replay", parts.path());
    for threads in ["1", "2", "7"] {
        let mut replay = command();
        let output = replay
            .env("RAYON_NUM_THREADS", threads)
            .args(["replay", "--json"])
            .arg(&file);
        let result: Value = serde_json::from_slice(&output.output().unwrap().stdout).unwrap();
        assert!(
            result["requests"] == expected["requests"],
            "{threads} threads"
        );
    }
}

#[test]
#[ignore = "needs the real data"]
fn no_fast_path_changes_a_result_on_real_logs() {
    let projects = fs::read_dir(real("logs/claude-code/projects")).unwrap();
    let others = ["logs/codex", "logs/pi", "captures"].map(real);
    let folders = projects.map(|folder| folder.unwrap().path()).chain(others);
    // One project's files open with comments, at which --strict stops.
    for logs in folders.filter(|folder| !folder.ends_with("moredip__session-share")) {
        for words in [
            "cost --by day,model,project,session,agent,version",
            "replay",
        ] {
            let [quick, strict] =
                ["", " --strict"].map(|flag| json(&format!("{words}{flag}"), &logs));
            assert!(quick == strict, "`{words}` on {}", logs.display());
        }
    }
}
