//! The ways in which a file could be a table, found once from its head for all readers to judge.

use super::csv::{self, HeaderLine};
use super::json::{self, Values};
use super::{Export, RowSource};
use crate::read::table::parquet::Parquet;
use crate::read::table::{LINES_ABOVE, SEPARATORS, newline};
use crate::read::{Input, documents};

/// The keys under which an API's page holds its rows.
const PAGES: [&str; 2] = ["data", "runs"];

/// No header is longer, and a line of other text may be.
const MAX_HEADER_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) enum Layout {
    Lines,
    /// JSON whose rows are not a line each.
    Values {
        page: Option<&'static str>,
    },
    Csv(HeaderLine),
    Parquet,
}

/// A header, or the keys of a first row.
pub(crate) struct ColumnNames(Vec<String>);

impl ColumnNames {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|it| it == name)
    }

    /// The same in any case and with any separators, as a warehouse or a person may respell a name.
    pub fn has_like(&self, name: &str) -> bool {
        self.0.iter().any(|it| is_like(it, name))
    }
}

pub(super) fn is_like(name: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let kept = name.bytes().filter(u8::is_ascii_alphanumeric);
        kept.map(|letter| letter.to_ascii_lowercase())
    }
    letters(name).eq(letters(other))
}

#[derive(Default)]
pub(crate) struct Shapes {
    candidates: Vec<(Layout, ColumnNames)>,
    /// Whether the head ends inside the first row, so that more of it may show more columns.
    pub first_row_is_cut: bool,
}

impl Shapes {
    pub fn of(input: &Input<'_>) -> Shapes {
        let mut shapes = Shapes::default();
        let head = input.head.trim_ascii_start();
        if input.is_parquet() {
            // A file that cannot be opened is reported by the reader of usage tables.
            let columns = Parquet::open(input).map(|file| file.columns());
            let names = columns.into_iter().flatten().map(|(name, _)| name);
            shapes.add(Layout::Parquet, names.collect());
        } else if head.starts_with(b"[") || head.starts_with(b"{\r") || documents::is_spread(head) {
            shapes.add_json(Layout::Values { page: None }, head);
        } else {
            shapes.add_lines(&input.head);
        }
        shapes
    }

    pub(super) fn layout(&self, export: Export) -> Option<Layout> {
        let found = self.candidates.iter().find(|(_, names)| (export.0)(names));
        found.map(|&(layout, _)| layout)
    }

    fn add(&mut self, layout: Layout, names: Vec<String>) {
        self.candidates.push((layout, ColumnNames(names)));
    }

    /// Takes the first object of `json` for a row, and for a page of rows.
    fn add_json(&mut self, layout: Layout, json: &[u8]) {
        let (names, is_cut) = json::keys(json.strip_prefix(b"[").unwrap_or(json));
        let page = PAGES
            .into_iter()
            .find(|&key| names.iter().any(|it| it == key));
        self.add(layout, names);
        self.first_row_is_cut = is_cut;
        if page.is_some() {
            let mut row = Vec::new();
            // A row that the head cuts short still shows its first columns.
            let _ = Values::new(json, page).next_row(&mut row);
            let (names, is_cut) = json::keys(&row);
            self.add(Layout::Values { page }, names);
            self.first_row_is_cut = is_cut;
        }
    }

    /// Takes each of the first lines for a header, up to one that is a whole row of JSON.
    fn add_lines(&mut self, head: &[u8]) {
        let newline = newline(head);
        let mut offset = 0;
        for lines_above in 0..LINES_ABOVE as u64 {
            let rest = &head[offset..];
            let length = memchr::memchr(newline, rest).map_or(rest.len(), |end| end + 1);
            let line = rest[..length].trim_ascii();
            if line.starts_with(b"{") {
                self.add_json(Layout::Lines, line);
                if line.ends_with(b"}") || length == rest.len() {
                    return;
                }
            } else if length < MAX_HEADER_BYTES {
                for separator in SEPARATORS.into_iter().filter(|it| line.contains(it)) {
                    let header = HeaderLine {
                        offset: offset as u64,
                        lines_above,
                        separator,
                        newline,
                    };
                    let names = line.split(|&byte| byte == separator).map(csv::name);
                    self.add(Layout::Csv(header), names.collect());
                }
            }
            offset += length;
        }
    }
}
