//! `report` and `--plot`: what they write, for good logs and for odd ones.

mod advice;
mod agreement;
mod browser;
mod figures;
mod terminal;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cost::reply;
use crate::support::*;

const SAMPLES: [&str; 5] = [
    "coding-agent",
    "support-bot",
    "support-bot-fixed",
    "layered-agent",
    "webhook-worker",
];
const MARKUP: &str = "<img src=x>|*b*[l](u)\u{1b}[2J";

/// What `words`, which end in the option for a file, write to a file of this name.
fn written(words: &str, name: &str, logs: &Path) -> String {
    let scratch = Scratch::new();
    let file = scratch.path().join(name);
    command()
        .args(words.split(' '))
        .arg(&file)
        .arg(logs)
        .assert()
        .success();
    fs::read_to_string(file).unwrap()
}

fn html(logs: &Path) -> String {
    written("report -o", "report.html", logs)
}

/// The text with `$3,600.90` written as `$3600.90`.
fn without_commas(text: &str) -> String {
    let comma = regex::Regex::new(r",(\d\d\d)").unwrap();
    comma.replace_all(text, "$1").into_owned()
}

/// Two days of logs in which every name is `name`, and a line that cannot be read.
fn named(name: &str, scratch: &Scratch) -> PathBuf {
    let lines = ["a", "b", "c"].into_iter().zip(1..).map(|(id, day)| {
        let mut line = reply(id, &format!("2026-06-0{day}T10:00:00Z"), 100_000);
        (line["sessionId"], line["cwd"]) = (name.into(), name.into());
        line["version"] = format!("{name}{day}").into();
        format!("{line}\nnot json\n")
    });
    scratch.file("acme-merger.jsonl", lines.collect::<String>())
}

/// Logs that each lack something that a section needs, with words from the line that says so.
fn lacking(scratch: &Scratch) -> Vec<(PathBuf, &'static str)> {
    let edited = |name: &str, edit: fn(&mut Value)| {
        let text = fs::read_to_string(sample("support-bot")).unwrap();
        let mut lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        lines.iter_mut().for_each(edit);
        scratch.lines(name, lines)
    };
    let unpriced = |line: &mut Value| {
        (line["request"]["model"], line["response"]["model"]) = ("mine".into(), "mine".into())
    };
    vec![
        (
            edited("unbilled.jsonl", |line| line["response"] = Value::Null),
            "Log <code>response.usage",
        ),
        (
            edited("undated.jsonl", |line| line["timestamp"] = Value::Null),
            "hold no times",
        ),
        (
            edited("unpriced.jsonl", unpriced),
            "Add one with <code>--prices",
        ),
        (
            scratch.lines("one.jsonl", [reply("a", "2026-06-01T10:00:00Z", 9)]),
            "no gaps to show",
        ),
        (sample("coding-agent"), "log request bodies"),
    ]
}

#[test]
fn the_reports_of_the_samples_are_fresh() {
    let scratch = Scratch::new();
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("reports");
    let mut rebuild = assert_cmd::Command::new(kept.join("rebuild"));
    rebuild
        .arg(scratch.path())
        .env("CACHEREPLAY", env!("CARGO_BIN_EXE_cachereplay"));
    rebuild.assert().success();
    let names = |folder: &Path| -> BTreeSet<_> {
        let names = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        names.filter(|name| name != "rebuild").collect()
    };
    assert_eq!(names(&kept), names(scratch.path()), "run reports/rebuild");
    for name in names(&kept) {
        let [old, new] =
            [&kept, scratch.path()].map(|folder| fs::read(folder.join(&name)).unwrap());
        assert!(old == new, "{name:?} is stale: run reports/rebuild");
    }
}

#[test]
fn a_section_that_the_logs_cannot_support_says_what_to_record() {
    let scratch = Scratch::new();
    for (logs, advice) in lacking(&scratch) {
        let page = html(&logs);
        assert!(page.contains(advice), "{logs:?}");
        assert!(!page.contains("NaN") && !page.contains("inf%"), "{logs:?}");
    }
}

#[test]
fn names_from_logs_stay_text() {
    let scratch = Scratch::new();
    let logs = named(MARKUP, &scratch);
    let page = html(&logs);
    let markdown = written("report -o", "report.md", &logs);
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"));
    assert!(markdown.contains(r"\<img src=x\>\|\*b\*\[l\](u)") && !markdown.contains(" <img"));
    assert!(!(page + &markdown).contains('\u{1b}'));

    let strategy = scratch.file("<b>&.toml", "version = 1");
    let words = format!("compare --strategy none,{} --plot", strategy.display());
    let chart = written(&words, "plot.svg", &logs);
    assert!(chart.contains("&lt;b&gt;&amp;") && !chart.contains("<b>"));
}

#[test]
fn a_report_holds_no_prompt_text() {
    let scratch = Scratch::new();
    let call = |turn: usize| {
        let system = format!(
            "# Zanzibar\nZanzibar {turn}\n{}",
            "Zanzibar rules.\n".repeat(900)
        );
        let system =
            json!([{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]);
        let messages = json!([{"role": "user", "content": "Zanzibar?"}]);
        json!({"session": "s", "request": {"model": "claude-sonnet-4-6", "system": system, "messages": messages}})
    };
    let logs = scratch.lines("calls.jsonl", (0..4).map(call));
    let result = json("report", &logs);
    assert!(number(&result["waste"]["misses"]) > 0.0);
    assert!(
        !(html(&logs) + &result.to_string())
            .to_lowercase()
            .contains("zanzibar")
    );
}

#[test]
fn anonymize_hides_projects_sessions_and_paths_and_changes_no_figure() {
    let scratch = Scratch::new();
    let lines = ["acme-api", "acme-web"].map(|id| reply(id, "2026-06-01T10:00:00Z", 100_000));
    let lines = lines.map(|mut line| {
        line["sessionId"] = "acme-session".into();
        format!("{line}\nnot json\n")
    });
    let logs = scratch.file("acme-merger.jsonl", lines.concat());
    let open = json("report", &logs);
    let hidden = json("report --anonymize", &logs);
    assert!(html(&logs).contains("acme-merger") && open.to_string().contains("acme-session"));
    assert_eq!(hidden["cost"], open["cost"]);
    assert_eq!(hidden["sessions"][0]["key"], "session 1");
    assert_eq!(hidden["sessions"][0]["project"], "project 1");
    assert!(warning(&hidden, "bad_lines").contains("--anonymize"));
    let files = ["a.html", "a.md"].map(|name| written("report --anonymize -o", name, &logs));
    assert!(!(files.concat() + &hidden.to_string()).contains("acme"));
}

#[test]
fn a_change_of_spend_is_shared_among_its_causes() {
    let scratch = Scratch::new();
    let first = "2026-06-01T10:00:00Z";
    let second = "2026-06-02T10:00:00Z";
    let lines = [
        reply("a", first, 100_000),
        reply("b", second, 300_000),
        reply("c", second, 300_000),
    ];
    let shift = &json("report", scratch.lines("log.jsonl", lines))["shift"];
    // One request of $0.315 became two of $0.915. The added request costs $0.615, the mean of the
    // two sizes; 200k more tokens cost $0.60 on each of 1.5 requests, the mean of the two counts.
    assert_eq!(shift["change_usd"], 1.515);
    assert_eq!(shift["volume_usd"], 0.615);
    assert_eq!(shift["prompt_size_usd"], 0.9);
    for unchanged in ["reply_size_usd", "model_mix_usd", "hit_rate_usd"] {
        assert_eq!(shift[unchanged], 0.0);
    }
}

#[test]
fn changes_of_version_and_ttl_are_dated() {
    let scratch = Scratch::new();
    let days = [("2.1.1", "1h"), ("2.1.1", "1h"), ("2.1.2", "5m")]
        .into_iter()
        .zip(1..);
    let lines = days.map(|((version, ttl), day)| {
        let mut line = reply(&day.to_string(), &format!("2026-06-0{day}T10:00:00Z"), 3);
        line["version"] = version.into();
        let usage = &mut line["message"]["usage"];
        usage["cache_creation_input_tokens"] = 9_000.into();
        usage["cache_creation"] = json!({format!("ephemeral_{ttl}_input_tokens"): 9_000});
        line
    });
    let result = json("report", scratch.lines("log.jsonl", lines));
    let news = list(&result["history"]["periods"]).iter();
    let news: Value = news
        .map(|day| json!([day["new_versions"], day["new_ttl"]]))
        .collect();
    assert_eq!(news, json!([[[], null], [[], null], [["2.1.2"], "5m"]]));
}

/// Eight sessions of 1,500 requests over 500 days, with one huge request in the first.
fn long_history(scratch: &Scratch) -> PathBuf {
    let lines = (0..12_000).map(|index: i64| {
        let time = jiff::Timestamp::from_second(1_750_000_000 + index * 3_600).unwrap();
        let size = if index == 800 {
            190_000
        } else {
            9_000 + index.unsigned_abs()
        };
        let mut line = reply(&index.to_string(), &time.to_string(), size);
        line["sessionId"] = format!("session-{}", index % 8).into();
        line
    });
    scratch.lines("long.jsonl", lines)
}

#[test]
fn a_long_history_makes_a_small_page_that_keeps_its_spikes() {
    let page = html(&long_history(&Scratch::new()));
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    assert!(page.contains("Spend per month") && page.contains(">190.0k</td>"));
}

#[test]
fn plots_are_svg_files_with_the_results_in_them() {
    let logs = sample("coding-agent");
    for (words, rows) in [("ttl", "options"), ("compare --ttl 5m,1h", "rows")] {
        let chart = written(&format!("{words} --plot"), "plot.svg", &logs);
        assert!(chart.starts_with("<svg") && chart.trim_end().ends_with("</svg>"));
        for row in list(&json(words, &logs)[rows]) {
            assert!(
                chart.contains(&format!("${:.2}", number(&row["usd"]))),
                "{row}"
            );
        }
    }
}

#[test]
fn an_output_has_a_known_kind_and_is_never_an_input() {
    let scratch = Scratch::new();
    let logs = sample("support-bot");
    assert!(refusal("report -o report.pdf", &logs).contains(".html or .md"));
    assert!(refusal("ttl --plot ttl.png", &logs).contains(".svg"));
    let bytes = fs::read(logs).unwrap();
    for (words, name) in [("report -o", "log.md"), ("ttl --plot", "log.svg")] {
        let log = scratch.file(name, &bytes);
        assert!(refusal(&format!("{words} {}", log.display()), &log).contains("one of the inputs"));
        assert!(fs::read(log).unwrap() == bytes);
    }
}
