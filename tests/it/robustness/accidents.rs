//! Broken files, links, disks, pipes, counts and clocks.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;

use super::{rollout, transcript};
use crate::cost::reply;
use crate::support::*;

#[test]
fn an_impossible_count_is_a_bad_line_and_poisons_nothing() {
    let scratch = Scratch::new();
    for count in [
        "-200",
        "1e300",
        "18446744073709551616",
        "2.5",
        "\"many\"",
        "[]",
        "null",
    ] {
        let text = transcript().replace(":200,", &format!(":{count},"));
        let result = json("cost", scratch.file("log.jsonl", text));
        assert_eq!(result["totals"]["tokens"]["uncached"], 100 + 300, "{count}");
        assert!(
            warning(&result, "bad_lines").contains("log.jsonl:2:"),
            "{count}"
        );
    }
}

#[test]
fn a_missing_count_is_a_bad_line_and_not_a_free_call() {
    let scratch = Scratch::new();
    for (text, line) in [(transcript(), 1), (rollout(), 4)] {
        let log = scratch.file(
            "log.jsonl",
            text.replacen("\"output_tokens\"", "\"other\"", 1),
        );
        let result = json("cost", log);
        let message = warning(&result, "bad_lines");
        assert!(message.contains(&format!("log.jsonl:{line}:")), "{message}");
        assert!(message.contains("`output_tokens`"), "{message}");
    }
}

#[test]
fn times_that_jump_leave_every_command_its_totals() {
    let scratch = Scratch::new();
    let times = [
        "2026-06-01T10:00:00Z",
        "9999-12-30T00:00:00Z",
        "0001-01-01T00:00:00Z",
        "1970-01-01T00:00:00Z",
    ];
    let log = scratch.lines("log.jsonl", times.map(|time| reply(time, time, 1_000)));
    for words in super::mutations::COMMANDS {
        let run = run(words, &log);
        assert_eq!(run.code, 0, "{words}: {}", run.stderr);
    }
    // Four times 1,000 tokens at $3 a million, and 1,000 at $15.
    let result = json("replay", &log);
    assert_eq!(result["totals"]["usd"], 0.072);
    assert!(warning(&result, "odd_dates").contains("3 calls"));
}

#[test]
fn a_damaged_archive_keeps_the_lines_before_the_damage() {
    let scratch = Scratch::new();
    let mut packer = GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(transcript().as_bytes()).unwrap();
    let packed = packer.finish().unwrap();
    let log = scratch.file("log.jsonl.gz", &packed[..packed.len() - 4]);
    let result = json("cost", &log);
    assert_eq!(result["totals"]["requests"], 3);
    assert!(warning(&result, "unreadable").contains("the rest of the file was not read"));
    assert!(refusal("cost --strict", &log).contains("log.jsonl.gz:4"));
    assert!(refusal("check --max-usd 100", &log).contains("a check needs all of its input"));
}

#[cfg(unix)]
#[test]
fn a_dead_link_is_named_and_what_is_linked_twice_or_in_a_loop_counts_once() {
    use std::os::unix::fs::symlink;

    let scratch = Scratch::new();
    let log = scratch.file("logs/log.jsonl", transcript());
    symlink(scratch.path(), scratch.path().join("logs/loop")).unwrap();
    symlink("gone.jsonl", scratch.path().join("dead.jsonl")).unwrap();
    symlink(log, scratch.path().join("again.jsonl")).unwrap();
    let result = json("cost", scratch.path());
    assert_eq!(result["totals"]["requests"], 3);
    assert!(warning(&result, "unreadable").contains("dead.jsonl"));
}

/// Runs a shell script in which `$0` is the command and `$1` the folder.
#[cfg(unix)]
pub(super) fn shell(script: &str, scratch: &Scratch) -> (Option<i32>, String) {
    let mut shell = std::process::Command::new("bash");
    shell
        .env("HOME", scratch.path())
        .args(["-c", script, env!("CARGO_BIN_EXE_cachereplay")]);
    let output = shell.arg(scratch.path()).output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let scratch = Scratch::new();
    let old = scratch.file("trace.jsonl", "old");
    let script = r#"trap '' XFSZ; ulimit -f 4; "$0" export --demo --trace -o "$1/trace.jsonl""#;
    let (code, stderr) = shell(script, &scratch);
    assert_eq!(code, Some(2));
    assert!(
        stderr.contains("cannot write") && stderr.contains("trace.jsonl"),
        "{stderr}"
    );
    assert_eq!(fs::read_to_string(old).unwrap(), "old");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_file_that_is_replaced_stays_private() {
    let script =
        r#"cd "$1"; touch old; chmod 600 old; "$0" export --demo --trace -o old; ls -l old >&2"#;
    assert!(shell(script, &Scratch::new()).1.contains("-rw-------"));
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_is_no_error() {
    let script = r#"set -o pipefail; "$0" replay --demo --json | head -c 1"#;
    let (code, stderr) = shell(script, &Scratch::new());
    assert_eq!(code, Some(0), "{stderr}");
}

#[cfg(unix)]
#[test]
fn output_to_a_pipe_goes_through_it() {
    let scratch = Scratch::new();
    let script = r#"cd "$1"; mkfifo pipe; cat pipe > copy & "$0" export --demo --trace -o pipe; wait; test -p pipe"#;
    assert_eq!(shell(script, &scratch).0, Some(0));
    assert_eq!(
        json("cost", scratch.path().join("copy"))["totals"],
        json("cost", "--demo")["totals"]
    );
}
