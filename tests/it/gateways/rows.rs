//! The files that an export's rows come in, shown on LiteLLM's.

use super::spend_logs::row;
use super::*;
use crate::support::warning;

/// As Postgres writes it, but with the JSON in its cells spread over lines.
fn csv(rows: &[Value], separator: &str) -> String {
    let cell = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => format!("\"{}\"", format!("{other:#}").replace('"', "\"\"")),
    };
    let header: Vec<String> = rows[0].as_object().unwrap().keys().cloned().collect();
    let cells = |row: &Value| row.as_object().unwrap().values().map(cell).collect();
    let lines = [header].into_iter().chain(rows.iter().map(cells));
    lines.map(|cells| cells.join(separator) + "\r\n").collect()
}

fn shapes(rows: &[Value]) -> Vec<(&'static str, String)> {
    let page = |rows: &[Value]| json!({"total": 3, "note": "a \\\" ] }", "data": rows, "meta": {"data": [1]}});
    let (first, rest) = rows.split_at(1);
    vec![
        ("lines", rows.iter().map(|row| format!("{row}\n")).collect()),
        (
            "spread",
            rows.iter().map(|row| format!("{row:#}\n")).collect(),
        ),
        ("list", json!(rows).to_string()),
        ("spread list", format!("{:#}", json!(rows))),
        (
            "joined lists",
            format!("{}\n\u{feff}{}", json!(first), json!(rest)),
        ),
        ("page", page(rows).to_string()),
        (
            "pages",
            format!("{:#}{}\n{}", page(first), page(&[]), page(rest)),
        ),
        (
            "list of pages",
            json!([page(first), page(rest)]).to_string(),
        ),
        ("csv", csv(rows, ",")),
        ("csv under a title", format!("June\n\n{}", csv(rows, ";"))),
        ("joined csv", csv(first, "\t") + &csv(rest, "\t")),
    ]
}

#[test]
fn every_shape_gives_the_same_calls_however_long_a_row_is() {
    let scratch = Scratch::new();
    // The columns that identify the export come after more text than a file's head holds.
    let long = CALLS.map(|call| {
        let mut long = json!({"notes": ["\"\\é".repeat(100_000)]});
        long.as_object_mut()
            .unwrap()
            .append(row(call).as_object_mut().unwrap());
        long
    });
    for rows in [CALLS.map(row), long] {
        for (name, text) in shapes(&rows) {
            let cost = support::json("cost --strict", scratch.file(name, text));
            assert_eq!(
                (tokens(&cost), &cost["warnings"]),
                (TOTALS, &json!([])),
                "{name}"
            );
        }
    }
}

#[test]
fn a_bad_row_costs_only_itself_and_is_named_by_its_line_or_number() {
    let scratch = Scratch::new();
    let mut rows = CALLS.map(row);
    rows[1]["prompt_tokens"] = json!("many");
    for (name, text) in shapes(&rows) {
        let line_of_id = text[..text.find(&CALLS[1].id()).unwrap()].lines().count();
        let line = match name {
            "list" | "page" | "list of pages" => 2,
            // The row opens on the line before its first key.
            "spread" | "spread list" => line_of_id - 1,
            // The row's first cell opens its line, which is not yet counted.
            "csv" | "csv under a title" | "joined csv" => line_of_id + 1,
            _ => line_of_id,
        };
        let cost = support::json("cost", scratch.file(name, text));
        assert_eq!(cost["totals"]["requests"], 2, "{name}");
        let message = warning(&cost, "bad_lines");
        assert!(
            message.contains(&format!(
                "{name}:{line}: `prompt_tokens` is not a token count"
            )),
            "{line}: {message}"
        );
    }
}

#[test]
fn a_file_that_ends_early_keeps_its_whole_rows_and_says_so() {
    let scratch = Scratch::new();
    let rows = CALLS.map(row);
    for (text, code, reason) in [
        (
            json!(rows).to_string(),
            "unreadable",
            "the file ends inside a value",
        ),
        (
            json!({"data": rows}).to_string(),
            "unreadable",
            "the file ends inside a value",
        ),
        (
            csv(&rows, ","),
            "bad_lines",
            "it has 7 cells, and the header 17",
        ),
    ] {
        let cut = &text[..text.rfind("anthropic/").unwrap() + 1];
        let cost = support::json("cost", scratch.file("cut", cut));
        assert_eq!(cost["totals"]["requests"], 2);
        assert!(warning(&cost, code).contains(reason), "{cost}");
    }
}

#[test]
fn a_csv_that_was_saved_again_is_not_taken_for_a_usage_table() {
    let scratch = Scratch::new();
    let text = csv(&CALLS.map(row), ",");
    let (header, rows) = text.split_once('\n').unwrap();
    let header = header.to_uppercase().replace('_', " ");
    let total = format!("Total,,0,6609,60{}", ",".repeat(12));
    let cost = support::json(
        "cost",
        scratch.file("saved.csv", format!("{header}\n{rows}{total}")),
    );
    assert_eq!(tokens(&cost), TOTALS);
    assert!(warning(&cost, "bad_lines").contains("skipped 1 bad line"));
}

#[test]
fn no_damage_panics_or_adds_a_call() {
    let catalog = cachereplay::Catalog::default();
    let rows = CALLS.map(|call| with(row(call), [("proxy_server_request", json!({}))]));
    let mut random = fastrand::Rng::with_seed(1);
    for (name, text) in shapes(&rows) {
        for _ in 0..200 {
            let mut bytes = text.clone().into_bytes();
            bytes[random.usize(..text.len())] = random.choice(*b"\"\\{}[],:\n\r\xff").unwrap();
            bytes.truncate(random.usize(..2 * text.len()));
            let trace = cachereplay::Loader::new(&catalog).read_bytes(name, bytes);
            assert!(
                trace.is_err() || trace.is_ok_and(|trace| trace.len() <= 3),
                "{name}"
            );
        }
    }
}

#[test]
fn a_page_without_rows_is_named() {
    let scratch = Scratch::new();
    let pages = [
        json!({"data": CALLS.map(row)}),
        json!({"detail": "Too many requests"}),
    ];
    let cost = support::json("cost", scratch.lines("pages.json", pages));
    assert!(warning(&cost, "bad_lines").contains("expected a page with a list under `data`"));
}

#[test]
fn a_row_past_the_limit_ends_the_file() {
    let scratch = Scratch::new();
    let rows = [row(CALLS[0])];
    let endless = format!("\"{}", "a".repeat(129 << 20));
    for opening in [csv(&rows, ","), format!("[{},", rows[0])] {
        let cost = support::json("cost", scratch.file("long", opening + &endless));
        assert_eq!(cost["totals"]["requests"], 1);
        assert!(warning(&cost, "unreadable").contains("the limit of 128 MiB"));
    }
}
