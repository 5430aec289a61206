//! Cutting a stream of JSON into the items of its lists, without parsing them or holding the list.

use std::io::{self, BufRead, BufReader, Read};

use super::{RowSource, too_long, write_fault};
use crate::read::lines::MAX_LINE_BYTES;

/// Reads JSON value by value. It follows only strings and brackets: each row's parser checks the rest.
struct Scanner<R> {
    bytes: BufReader<R>,
    line: u64,
}

impl<R: Read> Scanner<R> {
    fn new(bytes: R) -> Scanner<R> {
        Scanner {
            bytes: BufReader::new(bytes),
            line: 1,
        }
    }

    /// The next byte that is no space, comma, colon or part of a byte-order mark.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.bytes.fill_buf()?.first().copied() {
                Some(b'\n') => self.line += 1,
                Some(b' ' | b'\t' | b'\r' | b',' | b':' | 0xef | 0xbb | 0xbf) => {}
                next => return Ok(next),
            }
            self.bytes.consume(1);
        }
    }

    /// Appends the next value to `text`, on one line. What came before an error stays there.
    fn copy_value(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let mut depth = 0_usize;
        self.peek()?;
        while text.len() < MAX_LINE_BYTES {
            let &byte = self.bytes.fill_buf()?.first().ok_or_else(ends_early)?;
            if depth == 0 && !text.is_empty() && b",]} \t\r\n".contains(&byte) {
                return Ok(());
            }
            self.bytes.consume(1);
            self.line += u64::from(byte == b'\n');
            text.push(if byte == b'\n' { b' ' } else { byte });
            match byte {
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                b'"' => self.copy_rest_of_string(text)?,
                _ => continue,
            }
            if depth == 0 {
                return Ok(());
            }
        }
        Err(too_long())
    }

    fn copy_rest_of_string(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        while text.len() < MAX_LINE_BYTES {
            let bytes = self.bytes.fill_buf()?;
            let stop = memchr::memchr2(b'"', b'\n', bytes);
            let piece = stop.map_or(bytes, |stop| &bytes[..=stop]);
            let length = piece.len();
            text.extend_from_slice(piece);
            self.bytes.consume(length);
            match &text[..] {
                _ if length == 0 => return Err(ends_early()),
                [.., b'\n'] => {
                    return Err(io::Error::other("not valid JSON: a string is left open"));
                }
                [before @ .., b'"'] if !ends_in_escape(before) => return Ok(()),
                _ => {}
            }
        }
        Err(too_long())
    }

    /// The next key of the object that is open. Its value comes next.
    fn key(&mut self) -> io::Result<String> {
        let mut text = Vec::new();
        self.copy_value(&mut text)?;
        serde_json::from_slice(&text).or(Err(io::Error::other("not valid JSON: expected a key")))
    }
}

fn ends_in_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

fn ends_early() -> io::Error {
    io::Error::other("not valid JSON: the file ends inside a value")
}

/// The keys of the object that `json` begins with, as far as it goes, and whether it ends early.
pub(super) fn keys(json: &[u8]) -> (Vec<String>, bool) {
    let Some(members) = json.trim_ascii_start().strip_prefix(b"{") else {
        return (Vec::new(), false);
    };
    let mut scanner = Scanner::new(members);
    let mut keys = Vec::new();
    let mut value = Vec::new();
    let mut read_all = || {
        while scanner.peek()? != Some(b'}') {
            keys.push(scanner.key()?);
            value.clear();
            scanner.copy_value(&mut value)?;
        }
        io::Result::Ok(())
    };
    let is_cut = read_all().is_err() && matches!(scanner.peek(), Ok(None));
    (keys, is_cut)
}

/// Where in a file the reader stands.
#[derive(Clone, Copy)]
enum Inside {
    File,
    /// A list that is in no object.
    List,
    Page {
        had_rows: bool,
    },
    RowsOfPage,
}

pub(super) struct Values<R> {
    scanner: Scanner<R>,
    /// The key under which each object holds its rows, unless it is a row itself. Dots join the
    /// keys of nested objects, as in `log.entries`.
    page: Option<&'static str>,
    /// How many of those nested objects are open.
    depth: usize,
    inside: Inside,
    around_page: Inside,
}

impl<R: Read> Values<R> {
    pub fn new(bytes: R, page: Option<&'static str>) -> Values<R> {
        Values {
            scanner: Scanner::new(bytes),
            page,
            depth: 0,
            inside: Inside::File,
            around_page: Inside::File,
        }
    }

    /// Passes the bracket that comes next.
    fn step(&mut self, inside: Inside) {
        self.scanner.bytes.consume(1);
        self.inside = inside;
    }

    /// Goes into the next member of a page if that leads to its rows, and else past it.
    fn enter_member(&mut self, page: &str) -> io::Result<()> {
        let mut keys = page.split('.').skip(self.depth);
        let leads_to_rows = keys.next() == Some(&self.scanner.key()?);
        match (self.scanner.peek()?, keys.next()) {
            (Some(b'['), None) if leads_to_rows => self.step(Inside::RowsOfPage),
            (Some(b'{'), Some(_)) if leads_to_rows => {
                self.depth += 1;
                self.step(self.inside);
            }
            _ => self.scanner.copy_value(&mut Vec::new())?,
        }
        Ok(())
    }
}

impl<R: Read> RowSource for Values<R> {
    fn next_row(&mut self, text: &mut Vec<u8>) -> io::Result<Option<u64>> {
        loop {
            let next = self.scanner.peek()?;
            let line = self.scanner.line;
            match (self.inside, next, self.page) {
                (Inside::File, None, _) => return Ok(None),
                (Inside::File, Some(b'['), _) => self.step(Inside::List),
                (Inside::List, Some(b']'), _) => self.step(Inside::File),
                (Inside::File | Inside::List, Some(b'{'), Some(_)) => {
                    self.around_page = self.inside;
                    self.step(Inside::Page { had_rows: false });
                }
                (Inside::RowsOfPage, Some(b']'), _) => self.step(Inside::Page { had_rows: true }),
                (Inside::Page { .. }, Some(b'}'), _) if self.depth > 0 => {
                    self.depth -= 1;
                    self.step(self.inside);
                }
                (Inside::Page { had_rows }, Some(b'}'), Some(page)) => {
                    self.step(self.around_page);
                    if !had_rows {
                        write_fault(text, &format!("expected a page with a list under `{page}`"));
                        return Ok(Some(line));
                    }
                }
                (Inside::Page { .. }, _, Some(page)) => self.enter_member(page)?,
                _ => return self.scanner.copy_value(text).map(|()| Some(line)),
            }
        }
    }
}
