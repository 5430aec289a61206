//! A usage table's CSV, cut at the ends of rows into pieces that polars parses.

use std::io::Read;

use memchr::{memchr_iter, memrchr_iter};
use polars::io::csv::read::_csv_read_internal::{read_chunk, validate_utf8};
use polars::prelude::{CsvParseOptions, DataType, Schema};

use super::batch::{Batch, Column};
use crate::read::Input;
use crate::read::buffer::Buffer;
use crate::read::lines::MAX_LINE_BYTES;
use crate::read::source::Stream;
use crate::read::table::columns::{self, Field, Header};
use crate::read::table::parquet::guarded;
use crate::read::table::{Found, newline};

const PIECE_BYTES: usize = 1 << 20;

/// polars' own message quotes the text around a fault, which may be a prompt.
const INVALID: &str = "not valid CSV: a quote is left open, or stands inside a cell";

/// Whole rows.
pub(super) struct Piece {
    bytes: Buffer,
    first_line: u64,
    line_ends: usize,
}

pub(super) struct Pieces<'a> {
    pending: Buffer,
    rest: Option<Stream<'a>>,
    newline: u8,
    next_line: u64,
}

impl<'a> Pieces<'a> {
    pub fn new(input: Input<'a>, found: &Found) -> Pieces<'a> {
        Pieces {
            pending: Buffer::of(&input.head[found.body..]),
            rest: Some(input.rest),
            newline: newline(&input.head),
            next_line: found.line + 1,
        }
    }

    fn next_piece(&mut self, rest: &mut dyn Read) -> Result<(Piece, bool), String> {
        let mut wanted = PIECE_BYTES;
        let end = loop {
            if !self.pending.fill(rest).map_err(|cause| cause.to_string())? {
                break None;
            } else if self.pending.len() < wanted {
                continue;
            } else if let Some(end) = end_of_rows(&self.pending, self.newline) {
                break Some(end);
            } else if wanted >= MAX_LINE_BYTES {
                return Err(format!(
                    "not valid CSV: a quote is left open, or a row has over {} MiB. Look from line {} on",
                    MAX_LINE_BYTES >> 20,
                    self.next_line
                ));
            }
            wanted *= 2;
        };
        let tail = self.pending.split_off(end.unwrap_or(self.pending.len()));
        let bytes = std::mem::replace(&mut self.pending, tail);
        let piece = Piece {
            first_line: self.next_line,
            line_ends: memchr_iter(self.newline, &bytes).count(),
            bytes,
        };
        self.next_line += piece.line_ends as u64;
        Ok((piece, end.is_some()))
    }
}

impl Iterator for Pieces<'_> {
    type Item = Result<Piece, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut rest = self.rest.take()?;
        let piece = self.next_piece(&mut rest);
        if matches!(piece, Ok((_, true))) {
            self.rest = Some(rest);
        }
        Some(piece.map(|(piece, _)| piece))
    }
}

fn has_odd_quotes(text: &[u8]) -> bool {
    memchr_iter(b'"', text).count() % 2 == 1
}

/// The offset after the last line break that is outside quotes.
fn end_of_rows(text: &[u8], newline: u8) -> Option<usize> {
    let mut is_quoted = has_odd_quotes(text);
    let mut after = text.len();
    let last = memrchr_iter(newline, text).find(|&at| {
        is_quoted ^= has_odd_quotes(&text[at..after]);
        after = at;
        !is_quoted
    });
    last.map(|at| at + 1)
}

/// Each line of a text, and whether it opens or closes a quote.
fn odd_lines(text: &[u8]) -> impl Iterator<Item = bool> {
    let unended = text.last().filter(|&&last| last != b'\n');
    let ends = memchr_iter(b'\n', text).chain(unended.map(|_| text.len()));
    let mut start = 0;
    ends.map(move |end| has_odd_quotes(&text[std::mem::replace(&mut start, end)..end]))
}

/// The number of lines above each row, and whether the last row ends inside quotes.
fn row_lines(text: &[u8]) -> (Vec<u32>, bool) {
    let mut is_quoted = false;
    let mut starts = Vec::new();
    for (is_odd, line) in odd_lines(text).zip(0..) {
        if !is_quoted {
            starts.push(line);
        }
        is_quoted ^= is_odd;
    }
    (starts, is_quoted)
}

/// The offset of the first stray quote that would make one cell of several rows, and so lose them.
fn stray_quote(text: &[u8], separator: u8) -> Option<usize> {
    let is_edge =
        |byte: Option<&u8>| byte.is_none_or(|it| [separator, b'"', b'\r', b'\n'].contains(it));
    let mut quotes = memchr_iter(b'"', text);
    let mut pairs = std::iter::from_fn(|| quotes.next().zip(quotes.next()));
    let stray = pairs.find(|&(open, close)| {
        let is_cell = is_edge(text[..open].last()) && is_edge(text.get(close + 1));
        !is_cell && text[open..close].contains(&b'\n')
    });
    stray.map(|(open, _)| open)
}

/// Which columns to parse, and as what.
struct Plan {
    schema: Schema,
    places: Vec<usize>,
}

pub(super) struct Parser {
    options: CsvParseOptions,
    newline: u8,
    typed: Plan,
    as_text: Plan,
    complete: Plan,
}

impl Parser {
    pub fn new(input: &Input<'_>, found: &Found) -> Parser {
        let header = &found.header;
        let width = header.names.len();
        // The file's own header may repeat a name, or leave one empty.
        let plan = |places: &[usize], integers: &[usize]| Plan {
            schema: Schema::from_iter((0..=width).map(|place| {
                let dtype = if integers.contains(&place) {
                    DataType::Int64
                } else {
                    DataType::String
                };
                (place.to_string().into(), dtype)
            })),
            places: places.to_vec(),
        };
        let all: Vec<usize> = (0..=width).collect();
        let mut used: Vec<usize> = header.used().chain(header.payers()).collect();
        used.push(width);
        // Only a time shows that a row holds data without a look at all of its cells.
        let is_timed = header.has(Field::Time) || header.has(Field::Date);
        let mut places = all.clone();
        places.retain(|place| !is_timed || used.contains(place));
        Parser {
            options: CsvParseOptions::default()
                .with_separator(found.separator)
                .with_truncate_ragged_lines(true),
            newline: newline(&input.head),
            typed: plan(&places, &count_places(header)),
            as_text: plan(&places, &[]),
            complete: plan(&all, &[]),
        }
    }

    /// The columns in use, or else the `complete` rows.
    pub fn batch(&self, piece: &Piece, complete: bool) -> Result<Batch, String> {
        let mended = self.mended(&piece.bytes);
        let text = mended.as_deref().unwrap_or(&piece.bytes);
        let line_count = piece.line_ends + usize::from(text.last().is_some_and(|&it| it != b'\n'));
        let mut lines = Vec::new();
        let mut ends_quoted = false;
        let mut len = line_count;
        if memchr::memchr(b'"', text).is_some() {
            (lines, ends_quoted) = row_lines(text);
            len = lines.len();
        }
        let invalid = |lines_above: usize| {
            let line = piece.first_line + lines_above as u64;
            format!("{INVALID}. Look from line {line} on")
        };
        if len == line_count {
            lines = Vec::new();
        } else if let Some(at) = stray_quote(text, self.options.separator) {
            return Err(invalid(memchr_iter(b'\n', &text[..at]).count()));
        }
        // polars would take the last digit of an unclosed number for its quote.
        let plans: &[&Plan] = if complete || ends_quoted {
            &[&self.complete]
        } else {
            &[&self.typed, &self.as_text]
        };
        let parsed = plans.iter().find_map(|plan| self.columns(text, len, plan));
        let Some(columns) = parsed else {
            let above = odd_lines(text).position(|is_odd| is_odd);
            return Err(above.map_or_else(|| INVALID.to_owned(), invalid));
        };
        Ok(Batch {
            len,
            first_line: piece.first_line,
            lines,
            is_complete: !columns.iter().any(|it| matches!(it, Column::Unread)),
            columns,
        })
    }

    /// The bytes as UTF-8 with line feeds, unless they are that already.
    fn mended(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        if self.newline == b'\n' && validate_utf8(bytes) {
            return None;
        }
        let text = String::from_utf8_lossy(bytes);
        Some(text.replace(char::from(self.newline), "\n").into_bytes())
    }

    /// `CsvReader` would copy the text, and run a pool of threads of its own beside ours.
    fn columns(&self, text: &[u8], len: usize, plan: &Plan) -> Option<Vec<Column>> {
        let Plan { schema, places } = plan;
        let (options, end) = (&self.options, text.len());
        let read = || {
            read_chunk(
                text,
                options,
                schema,
                false,
                places,
                0,
                len,
                None,
                len,
                end,
                Some(0),
            )
        };
        let frame = guarded(read).ok().filter(|frame| frame.height() == len)?;
        let mut columns: Vec<Column> = schema.iter().map(|_| Column::Unread).collect();
        for (&place, column) in places.iter().zip(frame.columns()) {
            let chunks = column.as_materialized_series().chunks();
            columns[place] = Column::of(&**chunks.first()?)?;
        }
        Some(columns)
    }
}

fn count_places(header: &Header) -> Vec<usize> {
    let places = columns::numbers().filter_map(|field| header.place(field));
    places.collect()
}
