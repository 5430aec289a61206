//! Usage tables in CSV or Parquet: a row for each request, or for the sum of many.

// A build without polars recognises a usage table, but reads none.
#[cfg_attr(not(feature = "polars"), allow(dead_code))]
mod cells;
#[cfg_attr(not(feature = "polars"), allow(dead_code))]
mod columns;
mod export;
#[cfg_attr(not(feature = "polars"), allow(dead_code))]
mod iso;
mod needed;
#[cfg(feature = "polars")]
mod parquet;
#[cfg_attr(not(feature = "polars"), allow(dead_code))]
mod part;
#[cfg(feature = "polars")]
mod usage;
#[cfg(not(feature = "polars"))]
mod without_polars;

pub use columns::Columns;
use columns::Header;
pub(crate) use export::{Cell, ColumnNames, Export, Rows, Shapes};
use jiff::tz::TimeZone;
pub(crate) use part::{Part, Row, UsageTable};
#[cfg(not(feature = "polars"))]
use without_polars::{self as parquet, self as usage};

use super::record::Refusal;
use super::{Context, Detector, Format, Input, Log};

pub(super) const CSV: Format = Format {
    name: "CSV usage table",
    detector: Detector::Head(|input, context| find_header(input, context).is_some()),
    read: |input, context| match find_header(&input, context) {
        Some(found) => usage::read_csv(input, found, context).unwrap_or_else(unreadable),
        None => Log::refused(Refusal::Unrelated),
    },
    default_locations: &[],
};

pub(super) const PARQUET: Format = Format {
    name: "Parquet usage table",
    detector: Detector::Head(|input, _| input.is_parquet()),
    read: |input, context| usage::read_parquet(input, context).unwrap_or_else(unreadable),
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
    #[cfg_attr(not(feature = "polars"), allow(dead_code))]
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

#[cfg_attr(not(feature = "polars"), allow(dead_code))]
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
