//! What every command prints fits 80 columns, and is styled only where that is wanted.

use std::path::Path;

use super::{SAMPLES, named};
use crate::support::*;

const COMMANDS: [&str; 14] = [
    "report",
    "cost",
    "cost --by project,session,model",
    "ttl --by project",
    "ttl --by session,model",
    "compare",
    "compare --provider bedrock,gemini --strategy recorded,hermes-envelope --ttl 5m,1h",
    "compare --provider self-hosted:100k,self-hosted:2M",
    "optimize",
    "replay",
    "replay --provider self-hosted",
    "validate",
    "layers",
    "explain",
];

#[track_caller]
fn assert_fits(words: &str, run: Run) {
    assert_eq!(run.code, 0, "{words}: {}", run.stderr);
    // A word that is longer than a line, such as a path, stays whole so that it can be copied.
    let is_wide = |line: &&str| line.chars().count() > 80 && line.trim().contains([' ', '─']);
    let wide: Vec<&str> = run.stdout.lines().filter(is_wide).collect();
    assert!(wide.is_empty(), "{words}:\n{}", wide.join("\n"));
}

fn assert_all_fit(logs: &Path) {
    COMMANDS
        .iter()
        .for_each(|words| assert_fits(words, run(words, logs)));
}

#[test]
fn every_table_fits_80_columns() {
    assert_all_fit(&sample("layered-agent"));
    assert_all_fit(&named(&"/a-long-name".repeat(20), &Scratch::new()));
    for listing in ["providers", "models", "strategies"] {
        let stdout = command().arg(listing).output().unwrap().stdout;
        let stdout = String::from_utf8(stdout).unwrap();
        assert!(stdout.lines().count() > 10);
        assert_fits(
            listing,
            Run {
                code: 0,
                stdout,
                stderr: String::new(),
            },
        );
    }
}

#[test]
#[ignore = "needs the real logs"]
fn every_table_of_the_real_logs_fits_80_columns() {
    assert_all_fit(&real("logs/claude-code"));
}

#[test]
fn the_summary_is_short_and_in_the_order_of_the_page() {
    for name in SAMPLES {
        let summary = run("report", sample(name));
        let text = &summary.stdout;
        assert!(text.lines().count() <= 44, "{text}");
        let places =
            ["You spent", "Dollars are", "\n1. ", "The catch:"].map(|words| text.find(words));
        let found: Vec<usize> = places.into_iter().flatten().collect();
        assert!(places[0].is_some() && found.is_sorted(), "{text}");
        assert_fits(name, summary);
    }
}

/// util-linux's `script` lends the command a terminal.
#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_styles_unless_no_color_is_set() {
    let is_styled = |words: &str, no_color: &str| {
        let mut script = assert_cmd::Command::new("script");
        script.args(["-qec", &format!("\"$PROGRAM\" {words}"), "/dev/null"]);
        script
            .env_remove("CLICOLOR_FORCE")
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        let shown = script
            .env("PROGRAM", env!("CARGO_BIN_EXE_cachereplay"))
            .assert()
            .success();
        shown
            .get_output()
            .stdout
            .windows(4)
            .any(|bytes| bytes == b"\x1b[1m" || bytes == b"\x1b[2m")
    };
    for words in ["report --demo support-bot", "cost --demo", "--help"] {
        assert!(is_styled(words, "") && !is_styled(words, "1"), "{words}");
    }
    assert!(!run("report", sample("support-bot")).stdout.contains('\x1b'));
}
