//! Usage tables in CSV or Parquet: a row for each request, or for the sum of many.

mod cells;
mod columns;
mod export;
mod flattened;
#[cfg(feature = "polars")]
mod frame;
mod input;
#[cfg(feature = "polars")]
mod parquet;
mod records;
mod rows;
#[cfg(not(feature = "polars"))]
mod without_polars;

pub use columns::Columns;
use columns::Header;
pub(crate) use export::{Cell, ColumnNames, Export, Rows, Shapes};
use jiff::tz::TimeZone;
#[cfg(not(feature = "polars"))]
use without_polars::{self as frame, self as parquet};

use super::record::Refusal;
use super::{Context, Detector, Format, Input, Log};

pub(super) const CSV: Format = Format {
    name: "CSV usage table",
    detector: Detector::Head(|input, context| find_header(input, context).is_some()),
    read: |input, context| read_csv(input, context).unwrap_or_else(unreadable),
    default_locations: &[],
};

pub(super) const PARQUET: Format = Format {
    name: "Parquet usage table",
    detector: Detector::Head(|input, _| input.is_parquet()),
    read: |input, context| read_parquet(input, context).unwrap_or_else(unreadable),
    default_locations: &[],
};

/// How many lines of titles and notes may stand above the header.
const LINES_ABOVE: usize = 20;

const SEPARATORS: [u8; 3] = *b",;\t";

/// What the user says of how to read tables.
#[derive(Clone, Debug)]
pub(crate) struct Tables {
    pub columns: Columns,
    /// Where a date without a time of day starts.
    pub zone: TimeZone,
}

impl Default for Tables {
    fn default() -> Tables {
        Tables {
            columns: Columns::default(),
            zone: TimeZone::UTC,
        }
    }
}

type Row = Vec<Box<str>>;

fn unreadable(reason: String) -> Log {
    Log::refused(Refusal::Unreadable(reason))
}

fn trimmed(cell: &str) -> &str {
    cell.trim().trim_matches('"').trim()
}

/// Excel on a Mac can still end its lines with a carriage return alone.
fn newline(head: &[u8]) -> u8 {
    let first = &head[..memchr::memchr(b'\n', head).unwrap_or(head.len())];
    if first.trim_ascii_end().contains(&b'\r') {
        b'\r'
    } else {
        b'\n'
    }
}

struct Found {
    header: Header,
    separator: u8,
    line: u64,
    /// The offset of the first row.
    body: usize,
}

/// The line and separator that give the most known columns.
fn find_header(input: &Input<'_>, context: &Context<'_>) -> Option<Found> {
    if input.head.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let mut found = Vec::new();
    let mut body = 0;
    let newline = newline(&input.head);
    let lines = input
        .head
        .split_inclusive(|&byte| byte == newline)
        .take(LINES_ABOVE);
    for (text, line) in lines.zip(1..) {
        body += text.len();
        let text = String::from_utf8_lossy(text);
        // Source code lists the same words, among brackets and signs that no header has.
        if text.contains(['=', '{', '`']) {
            continue;
        }
        for separator in SEPARATORS {
            let mut quoted = false;
            let names = text.split(|letter| {
                quoted ^= letter == '"';
                !quoted && letter == char::from(separator)
            });
            let names: Vec<String> = names.map(|name| trimmed(name).to_owned()).collect();
            if names.len() > 1 {
                let header = Header::new(names, &context.tables.columns);
                found.push(Found {
                    header,
                    separator,
                    line,
                    body,
                });
            }
        }
    }
    let tables = found
        .into_iter()
        .rev()
        .filter(|found| found.header.is_of_usage(input.named));
    tables.max_by_key(|found| found.header.used().count())
}

fn read_csv(input: Input<'_>, context: &Context<'_>) -> Result<Log, String> {
    let Some(Found {
        header,
        separator,
        mut line,
        body,
    }) = find_header(&input, context)
    else {
        return Ok(Log::refused(Refusal::Unrelated));
    };
    let path = input.name.clone();
    let named = input.named;
    let newline = newline(&input.head);
    let mut text = input.whole().map_err(|cause| cause.to_string())?;
    text.iter_mut()
        .filter(|byte| **byte == newline)
        .for_each(|byte| *byte = b'\n');
    let rows = frame::csv(&text[body..], separator, header.names.len()).map_err(|reason| {
        let is_odd = |text: &[u8]| memchr::memchr_iter(b'"', text).count() % 2 == 1;
        let mut lines = (line + 1..).zip(text[body..].split(|&byte| byte == b'\n'));
        let first = lines.find(|(_, text)| is_odd(text));
        first.map_or(reason.clone(), |(line, _)| {
            format!("{reason}. Look from line {line} on")
        })
    })?;
    let numbered = rows.into_iter().map(|row| {
        let first = line + 1;
        line = first
            + row
                .iter()
                .map(|cell| cell.matches('\n').count() as u64)
                .sum::<u64>();
        (first, row)
    });
    let log = records::read(&path, &header, numbered.collect(), context.tables)?;
    // Prose and source code can have a line that lists the same words.
    let is_unrelated = !named && log.records.is_empty() && log.bad_lines.count == 0;
    Ok(if is_unrelated {
        Log::refused(Refusal::Unrelated)
    } else {
        log
    })
}

fn read_parquet(input: Input<'_>, context: &Context<'_>) -> Result<Log, String> {
    let paths = flattened::paths(&input).map_err(|cause| cause.to_string())?;
    let names = paths.iter().map(|path| path.join(".")).collect();
    let header = Header::new(names, &context.tables.columns);
    if !header.is_of_usage(input.named) {
        return Ok(Log::refused(Refusal::Unrelated));
    }
    let used: Vec<usize> = header.used().collect();
    let rows = flattened::rows(&input, &paths, &used).map_err(|cause| cause.to_string())?;
    records::read(
        &input.name,
        &header,
        (1..).zip(rows).collect(),
        context.tables,
    )
}
