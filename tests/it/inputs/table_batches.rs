//! Tables that are read in many batches. A CSV batch has about 1 MiB, so each of these has three.

use std::fmt::Write;
use std::fs::File;

use polars::prelude::*;

use super::*;

const HEADER: &str = "time,session,model,uncached_tokens,cache_read_tokens,output_tokens,note\n";
const ROWS: u64 = 3_000;
const TIME: &str = "2026-06-13 10:01:00";

/// A table of [`ROWS`] rows of 1 kB, whose cells before the note come from the row's number.
fn long_table(header: &str, cells: impl Fn(u64) -> String) -> String {
    let note = "x".repeat(1_000);
    (0..ROWS).fold(header.to_owned(), |mut text, row| {
        writeln!(text, "{},{note}", cells(row)).unwrap();
        text
    })
}

/// The cells of a call with 100 tokens read and 10 of output.
fn call(time: &str, uncached: &str) -> String {
    format!("{time},a,{SONNET},{uncached},100,10")
}

fn cost(text: &str) -> Value {
    json("cost", Scratch::new().file("usage.csv", text))
}

fn uncached(result: &Value) -> u64 {
    counts(&result["totals"]).1[0]
}

#[test]
fn a_batch_never_ends_inside_a_quoted_cell() {
    // Nearly every line break is inside quotes, so the one nearest to a batch's end is too.
    let note = format!("\"{}\"", "a \"\"b\"\", c\n".repeat(100));
    let row = |uncached| format!("{},{note}\n", call(TIME, uncached));
    let text = format!("{HEADER}{}{}", row("1").repeat(3_000), row("x"));
    let result = cost(&text);
    assert_eq!(
        counts(&result["totals"]),
        (3_000, [3_000, 300_000, 0, 0, 30_000])
    );
    // The header, and 3,000 rows of 101 lines.
    let message = warning(&result, "bad_lines");
    assert!(
        message.contains("usage.csv:303002: `uncached_tokens`"),
        "{message}"
    );
}

#[test]
fn a_cell_longer_than_a_batch_is_one_row() {
    let row = format!("{},\"{}\"\n", call(TIME, "1"), "line\n".repeat(500_000));
    assert_eq!(uncached(&cost(&format!("{HEADER}{row}{row}"))), 2);
}

#[test]
fn bad_lines_on_both_sides_of_every_edge_cost_only_themselves() {
    let text = long_table(HEADER, |row| {
        call(TIME, if row >= 2 && row % 2 == 0 { "?" } else { "1" })
    });
    for text in [text.replace('\n', "\r\n"), text.replace('\n', "\r"), text] {
        let result = cost(&text);
        assert_eq!(uncached(&result), 1_501);
        let message = warning(&result, "bad_lines");
        assert!(
            message.contains("1,499 bad lines") || message.contains("1499 bad lines"),
            "{message}"
        );
        assert!(
            message.contains("usage.csv:4:") && message.contains("usage.csv:12:"),
            "{message}"
        );
    }
}

#[test]
fn a_fault_in_the_last_batch_has_its_line() {
    let last = |cells: &str| {
        long_table(HEADER, |row| {
            if row == ROWS - 1 {
                cells.into()
            } else {
                call(TIME, "1")
            }
        })
    };
    for (cells, code, words) in [
        (
            call(TIME, "-1"),
            "bad_lines",
            ":3001: `uncached_tokens`: the cell `-1`",
        ),
        (
            call("soon", "1"),
            "bad_lines",
            ":3001: the time cannot be read",
        ),
        (call(TIME, "1,2"), "bad_lines", ":3001: it has more cells"),
        (
            call(TIME, "99999999999"),
            "bad_lines",
            ":3001: no request has over",
        ),
        (call(TIME, ""), "missing_counts", "1 row, from line 3001"),
        (
            call("2019-06-13 10:01:00", "1"),
            "odd_dates",
            "usage.csv:3001",
        ),
    ] {
        let result = cost(&last(&cells));
        assert!(warning(&result, code).contains(words), "{result}");
    }
    let open_quote = Scratch::new();
    let message = refusal(
        "cost",
        open_quote.file("usage.csv", last(&call(TIME, "\"1"))),
    );
    assert!(message.contains("Look from line 3001 on"), "{message}");
}

#[test]
fn the_last_row_settles_how_the_first_is_spelled() {
    let with_last = |first: String, last: String| {
        cost(&long_table(HEADER, |row| {
            if row < ROWS - 1 {
                first.clone()
            } else {
                last.clone()
            }
        }))
    };
    let open_date = || call("06/07/2026 10:01", "1");
    let first = |last| with_last(open_date(), call(last, "1"))["first"].take();
    assert_eq!(first("13/07/2026 10:01"), "2026-07-06T10:01:00.000Z");
    assert_eq!(first("06/13/2026 10:01"), "2026-06-07T10:01:00.000Z");

    let total = |last| uncached(&with_last(call(TIME, "2.000"), call(TIME, last)));
    assert_eq!(total("1234.000"), 2_999 * 2 + 1_234);
    assert_eq!(total("1234"), 2_999 * 2_000 + 1_234);
}

#[test]
fn the_last_row_settles_what_the_first_means() {
    let header = "time,session,model,input,cache_read,output,note\n";
    let text = long_table(header, |row| {
        call(TIME, if row < ROWS - 1 { "500" } else { "5" })
    });
    let result = cost(&text);
    assert_eq!(uncached(&result), 2_999 * 500 + 5);
    assert!(warning(&result, "input_meaning").contains("line 3001 has more"));

    let midnight = "2026-06-13 00:00:00";
    let with_last = |last| {
        cost(&long_table(HEADER, |row| {
            call(if row < ROWS - 1 { midnight } else { last }, "1")
        }))
    };
    assert!(warns(&with_last(midnight), "aggregated_rows"));
    assert!(!warns(&with_last(TIME), "aggregated_rows"));
}

#[test]
fn a_total_is_known_by_the_rows_of_all_batches() {
    let rows = long_table("", |_| call(TIME, "1"));
    let total = ",,,3000,300000,30000,\n";
    for text in [
        format!("{HEADER}{rows}Summe{total}"),
        format!("{HEADER}{total}{rows}"),
    ] {
        let result = cost(&text);
        assert_eq!(uncached(&result), 3_000);
        assert_eq!(codes(&result), [""; 0]);
    }
}

#[test]
fn copies_are_found_across_batches_and_files() {
    let scratch = Scratch::new();
    // The last third repeats the ids of the first, and has the replies' final output.
    let header = format!("message_id,{HEADER}");
    let row = |row| {
        format!(
            "msg_{},{}{}",
            row % 2_000,
            call(TIME, "1"),
            if row < 2_000 { "" } else { "0" }
        )
    };
    let result = json("cost", scratch.file("ids.csv", long_table(&header, row)));
    assert_eq!(
        counts(&result["totals"]),
        (2_000, [2_000, 200_000, 0, 0, 1_000 * 100 + 1_000 * 10])
    );

    // Two exports without ids share the calls 1,001 to 3,000.
    let scratch = Scratch::new();
    for (name, first) in [("a.csv", 1), ("b.csv", 1_001)] {
        scratch.file(
            name,
            long_table(HEADER, |row| call(TIME, &(first + row).to_string())),
        );
    }
    let result = json("cost", scratch.path());
    assert_eq!(uncached(&result), 4_000 * 4_001 / 2);
    assert_eq!(codes(&result), [""; 0]);
}

#[test]
fn parquet_rows_are_numbered_across_groups_and_slices() {
    const ROWS: i64 = 140_000;
    let uncached = (1..=ROWS).map(|row| if row == ROWS - 1 { -1 } else { 2 });
    let mut frame = df!(
        "time" => Vec::from_iter((0..ROWS).map(|row| 1_781_344_800 + row)),
        "uncached_tokens" => Vec::from_iter(uncached),
    )
    .unwrap();
    let scratch = Scratch::new();
    let path = scratch.path().join("usage.parquet");
    for rows_in_group in [ROWS as usize, 50_000] {
        let writer = ParquetWriter::new(File::create(&path).unwrap());
        writer
            .with_row_group_size(Some(rows_in_group))
            .finish(&mut frame)
            .unwrap();
        let result = json("cost", &path);
        assert_eq!(counts(&result["totals"]), (139_999, [279_998, 0, 0, 0, 0]));
        assert!(warning(&result, "bad_lines").contains("usage.parquet:139999: "));
    }
}

#[test]
fn columns_read_back_what_they_display() {
    for text in [
        "",
        "time=When,prompt=Tokens in,dates=dmy,rows=requests,empty=zero,decimals=3",
    ] {
        let columns: cachereplay::Columns = text.parse().unwrap();
        assert_eq!(columns.to_string(), text);
    }
}

#[test]
fn two_stray_quotes_do_not_swallow_the_rows_between_them() {
    for note in ["\"oops", "5\" disk"] {
        let rows = ["x", note, "x", note, "x"].map(|note| format!("{},{note}\n", call(TIME, "1")));
        let text = HEADER.to_owned() + &rows.concat();
        let message = refusal("cost", Scratch::new().file("usage.csv", text));
        assert!(message.contains("Look from line 3 on"), "{message}");
    }
}
