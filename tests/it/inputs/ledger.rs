//! The CSV and Parquet that `export` writes, read back by this program and by pyarrow.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::*;
use crate::cost::reply;

fn exported(logs: &Path, scratch: &Scratch, extension: &str) -> PathBuf {
    let file = scratch.path().join(format!("ledger.{extension}"));
    command()
        .arg("export")
        .arg(logs)
        .arg("-o")
        .arg(&file)
        .assert()
        .success();
    file
}

fn assert_reads_back(logs: &Path) {
    let scratch = Scratch::new();
    let original = json("cost --by day,model,session,agent,project", logs);
    for extension in ["csv", "parquet"] {
        let file = exported(logs, &scratch, extension);
        let again = json("cost --strict --by day,model,session,agent,project", &file);
        assert_eq!(
            again["totals"], original["totals"],
            "{logs:?} as {extension}"
        );
        assert!(
            again["groups"] == original["groups"],
            "{logs:?} as {extension}"
        );
    }
}

#[test]
fn a_ledger_reads_back_as_a_usage_table() {
    let scratch = Scratch::new();
    let mut batch = reply("api", "2026-06-01T00:00:00Z", 100_000);
    batch["message"]["usage"]["service_tier"] = json!("batch");
    let sums = "date,model,input_tokens,output_tokens\n2026-06-01,claude-sonnet-4-5,5000000000,1\n";
    scratch.file("mixed/sums.csv", sums);
    scratch.lines("mixed/batch.jsonl", [batch]);
    for logs in [
        sample("coding-agent"),
        sample("support-bot"),
        "tests/data/hermes.db.gz".into(),
        scratch.lines("hashes.json", [traces::session("a")]),
        scratch.path().join("mixed"),
    ] {
        assert_reads_back(&logs);
    }
}

#[test]
fn a_ledger_keeps_the_threads_and_adds_nothing_to_its_own_logs() {
    let scratch = Scratch::new();
    let logs = scratch.file("log.jsonl", fs::read(sample("coding-agent")).unwrap());
    let file = exported(&logs, &scratch, "csv");
    assert_eq!(
        json("ttl", file)["gaps"]["count"],
        json("ttl", &logs)["gaps"]["count"]
    );
    assert_eq!(billed(scratch.path()), billed(logs));
}

#[test]
fn a_ledgers_misses_are_those_of_explain_whatever_is_simulated() {
    let scratch = Scratch::new();
    let file = scratch.path().join("ledger.csv");
    for logs in [sample("support-bot"), sample("coding-agent")] {
        let mut export = command();
        export.args(["export", "--ttl", "1h", "-o"]).arg(&file);
        export.arg(&logs).assert().success();
        let text = fs::read_to_string(&file).unwrap();
        let (header, rows) = text.split_once('\n').unwrap();
        let released = include_str!("../../data/v0.1.0/ledger.csv").lines().next();
        assert_eq!(header.strip_suffix(",cause,layer,lost_usd"), released);

        let rows = rows.lines().map(|row| row.split(',').collect::<Vec<_>>());
        let missed: Vec<_> = rows.filter(|row| !row.ends_with(&[""; 3])).collect();
        let explained = json("explain", &logs);
        let misses = list(&explained["misses"]);
        assert!(!misses.is_empty());
        assert_eq!(missed.len(), misses.len());
        let mut lost_usd = 0.0;
        for (row, miss) in missed.iter().zip(misses) {
            let [_, id, .., cause, layer, usd] = row[..] else {
                panic!("{row:?}");
            };
            let expected = ["id", "cause", "layer"].map(|key| miss[key].as_str().unwrap_or(""));
            assert_eq!([id, cause, layer], expected);
            lost_usd += usd.parse::<f64>().unwrap();
        }
        assert_near(lost_usd, number(&explained["lost_usd"]), 1e-9);
    }
}

#[test]
fn no_cell_becomes_a_formula() {
    let names = [
        "=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "a;=1+1", "a\n=1+1",
    ];
    let replies = names.iter().zip(1..).map(|(name, size)| {
        let mut line = reply("api", "2026-06-01T10:00:00Z", size);
        (line["sessionId"], line["cwd"], line["version"]) = (json!(name), json!(name), json!(name));
        (line["message"]["id"], line["message"]["model"]) = (json!(name), json!(name));
        line
    });
    let scratch = Scratch::new();
    let file = exported(&scratch.lines("log.jsonl", replies), &scratch, "csv");
    let text = fs::read_to_string(&file).unwrap();
    for cell in text.split([',', ';', '\t', '\n']) {
        assert!(
            !cell
                .trim_start_matches(['"', ' '])
                .starts_with(['=', '+', '-', '@']),
            "{cell}"
        );
    }
    assert_eq!(
        item(&json("cost --by session", file)["groups"], "key", "@SUM(1)")["requests"],
        1
    );
}

#[test]
#[ignore = "needs the real data"]
fn a_ledger_of_real_logs_reads_back() {
    assert_reads_back(&real("logs"));
}

#[test]
#[ignore = "needs python3 with pyarrow"]
fn pyarrow_gets_the_same_totals() {
    let scratch = Scratch::new();
    let logs = sample("coding-agent");
    let replay = json("replay", &logs);
    for extension in ["csv", "parquet"] {
        let mut python = assert_cmd::Command::new("python3");
        python
            .arg("tests/data/sum_ledger.py")
            .arg(exported(&logs, &scratch, extension));
        let sums: Value =
            serde_json::from_slice(&python.assert().success().get_output().stdout).unwrap();
        for (side, totals) in [
            ("billed", &replay["billed"]),
            ("simulated", &replay["totals"]),
        ] {
            assert_eq!(counts(&sums[side]), counts(totals), "{extension}");
            assert_near(number(&sums[side]["usd"]), number(&totals["usd"]), 1e-9);
        }
        assert_eq!(
            sums["first"],
            at_millis(&json("cost", &logs)["first"]),
            "{extension}"
        );
    }
}

fn at_millis(time: &Value) -> i64 {
    time.as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap()
        .as_millisecond()
}
