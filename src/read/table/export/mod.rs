//! The rows of a producer's export, each as the text of one JSON object, whether the file is JSON
//! lines, a JSON list, pages such as `{"data": [...]}`, CSV or Parquet.
//!
//! A reader names the columns that identify its export, and parses a row as it would a JSON line:
//!
//! ```text
//! const RUNS: Export = Export(|columns| columns.has("run_type") && columns.has("trace_id"));
//! const FORMAT: Format = Format {
//!     detector: Detector::Head(|input, _| RUNS.is(input)),
//!     read: |input, _| { let bad_lines = RUNS.rows(input).each(parse, take); … },
//!     …
//! };
//! ```
//!
//! - From CSV, every cell is a string, and an empty one is null. From Parquet, maps and structs are
//!   objects, lists are arrays, UUIDs are their usual text, and times are RFC 3339 strings. So a
//!   count or an object may come as itself or inside a string: read such a column as a [`Cell`].
//! - A row's number is the line on which it starts. Where rows share a line or have none, as in a
//!   list on one line or in Parquet, they are counted from 1.
//! - Rows are parsed in parallel, and memory follows the longest row or a Parquet row group, not the
//!   file. A row may have 128 MiB.

mod cell;
mod csv;
mod json;
mod shape;

use std::io::{self, Read};

pub(crate) use cell::Cell;
use serde_json::{Map, Value};
use shape::Layout;
pub(crate) use shape::{ColumnNames, Shapes};

use super::parquet::Parquet;
use crate::read::Input;
use crate::read::json::ParseError;
use crate::read::lines::{self, Sink};
use crate::read::record::BadLines;
use crate::read::source::Stream;

/// An export, known by the names of its columns.
#[derive(Clone, Copy)]
pub(crate) struct Export(pub fn(&ColumnNames) -> bool);

impl Export {
    pub fn is(self, input: &Input<'_>) -> bool {
        input.shapes().layout(self).is_some()
    }

    pub fn rows(self, input: Input<'_>) -> Rows<'_> {
        self.rows_spelled(input, &[])
    }

    /// The same, with each name in a CSV's header that is like one of `names` spelled as that is.
    pub fn rows_spelled<'a>(self, input: Input<'a>, names: &[&str]) -> Rows<'a> {
        match input.shapes().layout(self).unwrap_or(Layout::Lines) {
            Layout::Lines => Rows::of_lines(input),
            Layout::Values { page } => Rows::of_json(input, page),
            Layout::Csv(header) => {
                Rows::converted(input, |bytes| csv::Records::new(bytes, header, names))
            }
            Layout::Parquet => {
                let file = Parquet::open(&input);
                Rows::converted(input, |_| Ok(Objects(file?.rows())))
            }
        }
    }
}

/// A file's rows as JSON lines.
pub(crate) struct Rows<'a> {
    lines: Input<'a>,
    is_converted: bool,
}

/// What begins a line that holds the reason for a bad row in the row's place. No UTF-8 has this byte.
const FAULT: u8 = 0xff;

impl<'a> Rows<'a> {
    pub fn of_lines(lines: Input<'a>) -> Rows<'a> {
        Rows {
            lines,
            is_converted: false,
        }
    }

    fn converted<S: RowSource + Send + 'a>(
        input: Input<'a>,
        open: impl FnOnce(Stream<'a>) -> io::Result<S>,
    ) -> Rows<'a> {
        Rows {
            lines: input.converted(|bytes| open(bytes).map(AsLines::new)),
            is_converted: true,
        }
    }

    /// The values of a file of JSON and the items of its lists, or else the items of the list that
    /// each of its objects holds under the key `page`.
    pub fn of_json(input: Input<'a>, page: Option<&'static str>) -> Rows<'a> {
        Rows::converted(input, |bytes| Ok(json::Values::new(bytes, page)))
    }

    /// Runs `parse` on every row, and hands its events to `take` with their rows' numbers, in file
    /// order. Returns the bad rows.
    pub fn each<E: Send>(
        self,
        parse: impl Fn(&[u8], &mut Sink<E>) -> Result<(), ParseError> + Sync,
        take: impl FnMut(u64, E) + Send,
    ) -> BadLines {
        let parse_row = |row: &[u8], sink: &mut Sink<E>| match row {
            _ if !self.is_converted => parse(row, sink),
            [FAULT, reason @ ..] => Err(String::from_utf8_lossy(reason).into_owned().into()),
            // A column of the converted row is no place in the file.
            _ => parse(row, sink).map_err(ParseError::unplaced),
        };
        lines::each_event(self.lines, parse_row, take)
    }
}

/// Turns one kind of file into rows.
trait RowSource {
    /// Appends the next row to `text`, without a newline, and returns the line on which it started
    /// or else 0. An error ends the file.
    fn next_row(&mut self, text: &mut Vec<u8>) -> io::Result<Option<u64>>;
}

/// Rows that come parsed.
struct Objects<I>(I);

impl<I: Iterator<Item = io::Result<Map<String, Value>>>> RowSource for Objects<I> {
    fn next_row(&mut self, text: &mut Vec<u8>) -> io::Result<Option<u64>> {
        let Some(row) = self.0.next() else {
            return Ok(None);
        };
        serde_json::to_writer(text, &row?)?;
        Ok(Some(0))
    }
}

/// Appends the reason why a row is bad, in the row's place.
fn write_fault(text: &mut Vec<u8>, reason: &str) {
    text.push(FAULT);
    text.extend(reason.as_bytes());
}

fn too_long() -> io::Error {
    io::Error::other("a row is longer than the limit of 128 MiB")
}

/// Rows as lines, with blank ones between them so that each keeps its number.
struct AsLines<S> {
    source: S,
    row: Vec<u8>,
    /// How much of `row` has been handed on.
    given: usize,
    blanks_before_row: u64,
    lines: u64,
}

impl<S> AsLines<S> {
    fn new(source: S) -> AsLines<S> {
        AsLines {
            source,
            row: Vec::new(),
            given: 0,
            blanks_before_row: 0,
            lines: 0,
        }
    }
}

impl<S: RowSource> Read for AsLines<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given == self.row.len() {
            self.row.clear();
            self.given = 0;
            let Some(line) = self.source.next_row(&mut self.row)? else {
                return Ok(0);
            };
            self.row.push(b'\n');
            self.blanks_before_row = line.saturating_sub(self.lines + 1);
            self.lines += self.blanks_before_row + 1;
        }
        if self.blanks_before_row > 0 {
            return io::repeat(b'\n')
                .take(self.blanks_before_row)
                .read(buffer)
                .inspect(|&count| self.blanks_before_row -= count as u64);
        }
        (&self.row[self.given..])
            .read(buffer)
            .inspect(|&count| self.given += count)
    }
}
