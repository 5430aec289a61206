//! Outputs that are written beside logs, and by mistake over them.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;

use super::{rollout, transcript};
use crate::support::*;

#[test]
fn no_output_replaces_a_log_that_the_run_does_not_read() {
    let mut packer = GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(transcript().as_bytes()).unwrap();
    let table = "timestamp,model,input_tokens,output_tokens\n2026-06-01T10:00:01Z,gpt-5,100,10\n";
    let logs = [
        transcript().into(),
        rollout().into(),
        table.into(),
        packer.finish().unwrap(),
    ];
    let scratch = Scratch::new();
    let input = scratch.file("input.jsonl", transcript());
    for (command, name) in [
        ("optimize -o", "a.jsonl"),
        ("export --trace -o", "a.jsonl"),
        ("check --save-baseline", "a.json"),
        ("report -o", "a.md"),
        ("ttl --plot", "a.svg"),
    ] {
        for log in &logs {
            let path = scratch.file(name, log);
            let message = refusal(&format!("{command} {}", path.display()), &input);
            assert!(message.contains("holds a log"), "{command}: {message}");
            assert_eq!(fs::read(path).unwrap(), *log);
        }
    }
    scratch.file("support-bot.jsonl", transcript());
    assert!(refusal("generate support-bot -o", scratch.path()).contains("holds a log"));
}

#[test]
fn an_export_or_a_sample_replaces_an_earlier_one_of_its_kind_only() {
    let scratch = Scratch::new();
    let mut exports = vec!["trace.jsonl"];
    if cfg!(feature = "polars") {
        exports.extend(["ledger.csv", "ledger.parquet"]);
    }
    for name in exports {
        let path = scratch.path().join(name);
        for _ in 0..2 {
            json("export --demo support-bot -o", &path);
        }
        assert!(refusal("check --demo support-bot --save-baseline", &path).contains("holds a log"));
    }
    for words in ["generate -o", "generate --seed 2 -o"] {
        assert_eq!(run(words, scratch.path()).code, 0);
    }
}

#[test]
fn earlier_results_and_unfinished_files_in_a_folder_are_no_input() {
    let scratch = Scratch::new();
    scratch.file("log.jsonl", transcript());
    let alone = json("cost --strict", scratch.path());
    scratch.file("cost.json", alone.to_string());
    scratch.file(".cachereplay-unfinished-a1B2c3", rollout());
    for (command, name) in [
        ("report -o", "report.html"),
        ("report -o", "report.md"),
        ("check --save-baseline", "baseline.json"),
        ("optimize -o", "best.toml"),
    ] {
        for _ in 0..2 {
            json(
                &format!("{command} {}", scratch.path().join(name).display()),
                scratch.path(),
            );
        }
    }
    assert_eq!(json("cost --strict", scratch.path()), alone);
}

#[cfg(unix)]
#[test]
fn what_an_interrupt_leaves_behind_is_not_read() {
    // The limit on a file's size kills the command in the middle of its write.
    let scratch = Scratch::new();
    let script = r#"ulimit -c 0 -f 8; "$0" export --demo --trace -o "$1/trace.jsonl""#;
    assert_ne!(super::accidents::shell(script, &scratch).0, Some(0));
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    assert!(refusal("cost", scratch.path()).contains("no request found"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_says_so() {
    let scratch = Scratch::new();
    let mut outputs = vec![
        ("export", "a.jsonl"),
        ("report", "a.html"),
        ("optimize", "a.toml"),
    ];
    if cfg!(feature = "polars") {
        outputs.extend([("export", "a.csv"), ("export", "a.parquet")]);
    }
    for (command, name) in outputs {
        let path = scratch.path().join(name);
        std::os::unix::fs::symlink("/dev/full", &path).unwrap();
        let message = refusal(&format!("{command} --demo support-bot -o"), path);
        assert!(
            message.contains(&format!("{name}: No space left")),
            "{message}"
        );
    }
}
