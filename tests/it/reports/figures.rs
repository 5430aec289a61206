//! A report's JSON is that of the other commands, and its page shows that JSON.

use std::collections::HashSet;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::agreement::check_agreement;
use super::{SAMPLES, html, without_commas};
use crate::support::*;

#[test]
fn every_figure_of_a_sample_is_that_of_its_command() {
    for name in SAMPLES {
        check(&sample(name));
    }
}

#[test]
fn a_filter_picks_the_same_requests_as_in_the_other_commands() {
    check_json(
        &sample("coding-agent"),
        " --since 2026-06-03 --timezone Asia/Tokyo",
    );
}

#[test]
#[ignore = "needs the real logs"]
fn every_figure_of_the_real_logs_is_that_of_its_command() {
    for logs in [
        "logs/claude-code",
        "logs/codex",
        "layouts/calls.jsonl",
        "captures/anthropic/letta--memgpt1.jsonl",
    ] {
        check(&real(logs));
    }
}

fn check(logs: &Path) {
    let report = check_json(logs, "");
    let page = without_commas(&html(logs));
    assert!(page.len() < 2_000_000);
    check_places(&report, &page);
    check_nothing_else(&report, &page);
    check_agreement(&report, &page);
}

/// Asserts that `whole` has every key of `part` but `others`, with the same value.
#[track_caller]
fn assert_within(part: &Value, others: &[&str], whole: &Value) {
    for (key, value) in part.as_object().unwrap() {
        assert!(
            others.contains(&&**key) || *value == whole[key],
            "{key}: {value} {}",
            whole[key]
        );
    }
}

fn check_json(logs: &Path, options: &str) -> Value {
    let of = |words: &str| json(&format!("{words}{options}"), logs);
    let names = |rows: &Value, key: &str| {
        list(rows)
            .iter()
            .map(|row| row[key].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(",")
    };
    let report = of("report");
    assert_within(&report["cost"], &[], &of("cost --by model"));
    assert_eq!(report["projects"], of("cost --by project")["groups"]);
    assert_eq!(report["agents"], of("cost --by agent")["groups"]);
    let days = of("cost --by day");
    for day in list(&report["history"]["periods"]) {
        assert_within(
            item(&days["groups"], "key", day["key"].as_str().unwrap()),
            &[],
            day,
        );
    }
    assert_within(&report["ttl"], &[], &of("ttl --by agent"));
    let explained = of("explain");
    assert_within(&report["waste"], &["misses"], &explained);
    assert_eq!(report["waste"]["misses"], list(&explained["misses"]).len());
    let validated = of("validate");
    assert_within(&report["grounds"]["validation"], &[], &validated);
    assert_eq!(report["grounds"]["reading"], validated["reading"]);
    if !report["optimum"].is_null() {
        assert_within(&report["optimum"], &[], &of("optimize"));
    }
    for (part, key) in [("strategies", "strategy"), ("providers", "provider")] {
        let rows = &report[part]["rows"];
        let compared = of(&format!("compare --{key} {}", names(rows, key)));
        assert_within(&report[part], &["rows"], &compared);
        for (row, same) in list(rows).iter().zip(list(&compared["rows"])) {
            assert_within(row, &["over_hindsight_usd"], same);
        }
    }
    let context = of("context");
    assert_within(&report["context"], &["clients"], &context);
    for (own, same) in list(&report["context"]["clients"])
        .iter()
        .zip(list(&context["clients"]))
    {
        assert_within(own, &["habits"], same);
    }
    for change in list(&report["changes"]) {
        let same = |key: &str, rows| item(rows, key, change[key].as_str().unwrap());
        let expected = match change["kind"].as_str().unwrap() {
            "strategy" if change["effect"] == report["optimum"]["effect"] => {
                &report["optimum"]["saving"]["usd"]
            }
            "strategy" => &same("effect", &report["optimum"]["frontier"])["saving"]["usd"],
            "ttl" => &same("client", &report["ttl"]["clients"])["saving"]["usd"],
            "compaction" => &same("client", &context["clients"])["recommendation"]["saving"]["usd"],
            _ => &same("cause", &explained["causes"])["saving_usd"],
        };
        assert_eq!(change["usd"], *expected);
    }

    let sessions = of("cost --by session");
    let replayed = of("replay");
    for session in list(&report["sessions"]) {
        let group = item(&sessions["groups"], "key", session["key"].as_str().unwrap());
        assert_within(group, &[], session);
        let own = list(&replayed["requests"]).iter();
        let own = own.filter(|it| it["session"] == session["key"] && !it["billed"].is_null());
        let bills: Vec<&Value> = own.map(|request| &request["billed"]).collect();
        for step in list(&session["timeline"]) {
            assert_eq!(step["billed"], *bills[number(&step["number"]) as usize - 1]);
        }
    }
    if let (shift @ Value::Object(_), "") = (&report["shift"], options) {
        for period in [&shift["before"], &shift["after"]] {
            let [since, until] = [0, 1].map(|end| period["dates"][end].as_str().unwrap());
            let bill = of(&format!("cost --since {since} --until {until}"));
            assert_eq!(period["totals"]["usd"], bill["totals"]["usd"]);
        }
        let factors = [
            "volume",
            "prompt_size",
            "reply_size",
            "model_mix",
            "hit_rate",
        ];
        let sum = factors
            .map(|factor| number(&shift[format!("{factor}_usd")]))
            .iter()
            .sum();
        assert_near(sum, number(&shift["change_usd"]), 1e-6);
    }
    report
}

/// An amount as the page has it, without its sign. Commas are taken out of the page.
fn dollars(usd: f64) -> String {
    if usd != 0.0 && usd.abs() < 0.005 {
        return "$0.01".to_owned();
    }
    format!("${:.2}", usd.abs())
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Each headline and each row holds its own figures.
fn check_places(report: &Value, page: &str) {
    let shows = |label: &str, values: &[String]| {
        let has_all = |line: &&str| values.iter().all(|value| line.contains(value));
        let mut lines = page.lines().filter(|line| line.contains(label));
        assert!(
            lines.any(|line| has_all(&line)),
            "no {values:?} beside {label}"
        );
    };
    let usd = |value: &Value| dollars(number(value));
    let cost = &report["cost"];
    let score = &report["grounds"]["validation"];
    shows("You spent", &[usd(&cost["totals"]["usd"])]);
    shows("A provider writes a prompt", &[usd(&cost["saved_usd"])]);
    shows("more than hits", &[usd(&report["waste"]["lost_usd"])]);
    if score["compared"] != 0 {
        let exact = number(&score["exact"]) / number(&score["compared"]);
        shows(
            ">Exact to the token<",
            &[percent(exact), score["compared"].to_string()],
        );
    }
    for change in list(&report["changes"]) {
        shows("<strong>saves", &[usd(&change["usd"])]);
    }
    let days = list(&report["history"]["periods"]);
    let if_timed = |key| {
        if report["ttl"]["timed"] == true {
            list(&report["ttl"][key])
        } else {
            &[]
        }
    };
    let tables = [
        (list(&cost["groups"]), "key", "requests"),
        (list(&report["agents"]), "key", "requests"),
        (if days.len() > 1 { days } else { &[] }, "key", ""),
        (list(&report["waste"]["causes"]), "cause", "count"),
        (if_timed("options"), "name", ""),
        (if_timed("keep_alive"), "until", ""),
        (list(&report["strategies"]["rows"]), "strategy", ""),
        (list(&report["providers"]["rows"]), "provider", ""),
    ];
    for (rows, name, count) in tables {
        for row in rows.iter().take(12).filter(|row| row["usd"] != 0.0) {
            let label = row[name].as_str().unwrap().replace('_', " ");
            let count = row.get(count).map(|count| format!(">{count}<"));
            shows(
                &label,
                &[usd(&row["usd"]) + "</td>", count.unwrap_or_default()],
            );
        }
    }
}

/// No amount, rate or count of tokens is on the page that is not in the JSON.
fn check_nothing_else(report: &Value, page: &str) {
    fn gather(value: &Value, known: &mut HashSet<String>) {
        let mut add = |number: f64| {
            let sizes =
                [(1e3, 'k'), (1e6, 'M')].map(|(unit, sign)| format!("{:.1}{sign}", number / unit));
            known.extend([dollars(number), percent(number)].into_iter().chain(sizes));
        };
        let field = |key| value[key].as_f64().unwrap_or(0.0);
        let written = field("write_short") + field("write_long");
        [written, written + field("read") + field("uncached")]
            .into_iter()
            .for_each(&mut add);
        ["exact", "close"]
            .into_iter()
            .for_each(|key| add(field(key) / field("compared")));
        match value {
            Value::Number(_) => add(number(value)),
            Value::Array(items) => items.iter().for_each(|item| gather(item, known)),
            Value::Object(fields) => fields.values().for_each(|field| gather(field, known)),
            _ => {}
        }
    }
    let quoted = without_commas(&report["warnings"].to_string());
    let mut known = HashSet::new();
    gather(report, &mut known);
    // What another TTL would cost is given as the difference between two options.
    for client in list(&report["ttl"]["clients"]) {
        let costs = list(&client["options"]).iter().map(|it| number(&it["usd"]));
        for one in costs.clone() {
            known.extend(costs.clone().map(|other| dollars(one - other)));
        }
    }
    // The smaller sources of the prompts are summed.
    let rest = list(&report["context"]["sources"]).iter().skip(11);
    for key in ["usd", "tokens"] {
        gather(
            &rest.clone().map(|it| number(&it[key])).sum::<f64>().into(),
            &mut known,
        );
    }
    // The scales of charts are in the muted ink.
    let scales = Regex::new(r##"(?s)<style>.*</style>|<text[^>]*#5B6470[^>]*>[^<]*"##).unwrap();
    let figure = Regex::new(r"\$\d+\.\d+|\b\d+\.\d(%|[kM]\b)").unwrap();
    let text = scales.replace_all(page, "");
    let shown: Vec<&str> = figure
        .find_iter(&text)
        .map(|found| found.as_str())
        .collect();
    assert!(shown.len() > 50);
    for figure in shown {
        assert!(
            known.contains(figure) || quoted.contains(figure),
            "{figure} is not in the JSON"
        );
    }
}
