//! The records of a CSV file as JSON objects of strings.

use std::io::{self, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::shape::is_like;
use super::{RowSource, too_long, write_fault};
use crate::read::lines::MAX_LINE_BYTES;
use crate::read::table::trimmed;
use crate::text::plural;

/// Where a file's header is, and how its cells are parted.
#[derive(Clone, Copy)]
pub(super) struct HeaderLine {
    pub offset: u64,
    pub lines_above: u64,
    pub separator: u8,
    pub newline: u8,
}

pub(super) struct Records<R> {
    reader: Reader<Take<R>>,
    names: Vec<String>,
    record: ByteRecord,
    lines_above: u64,
}

impl<R: Read> Records<R> {
    pub fn new(mut bytes: R, header: HeaderLine, spellings: &[&str]) -> io::Result<Records<R>> {
        io::copy(&mut (&mut bytes).take(header.offset), &mut io::sink())?;
        let mut reader = ReaderBuilder::new()
            .delimiter(header.separator)
            .terminator(Terminator::Any(header.newline))
            .flexible(true)
            .from_reader(bytes.take(MAX_LINE_BYTES as u64));
        let spelled = |name: String| match spellings.iter().find(|it| is_like(it, &name)) {
            Some(&own) => own.to_owned(),
            None => name,
        };
        Ok(Records {
            names: reader
                .byte_headers()?
                .iter()
                .map(name)
                .map(spelled)
                .collect(),
            reader,
            record: ByteRecord::new(),
            lines_above: header.lines_above,
        })
    }

    /// Whether the record is blank, or the header of another file that was joined to this one.
    fn is_filler(&self) -> bool {
        let is_header =
            (self.record.iter().zip(&self.names)).all(|(cell, it)| is_like(&name(cell), it));
        is_header || self.record.as_slice().trim_ascii().is_empty()
    }

    /// A record's own position is before any blank lines, so this counts back from its end.
    fn line_of_record(&self) -> u64 {
        let inside = memchr::memchr_iter(b'\n', self.record.as_slice()).count() as u64;
        let earliest = self.record.position().map_or(0, |start| start.line());
        earliest.max(self.reader.position().line().saturating_sub(inside + 1))
    }

    fn write_record(&self, text: &mut Vec<u8>) -> io::Result<()> {
        if self.record.len() != self.names.len() {
            let cells = plural(self.record.len(), "cell");
            let reason = format!("it has {cells}, and the header {}", self.names.len());
            write_fault(text, &reason);
            return Ok(());
        }
        for (place, (name, cell)) in self.names.iter().zip(&self.record).enumerate() {
            text.push(if place == 0 { b'{' } else { b',' });
            serde_json::to_writer(&mut *text, name)?;
            text.push(b':');
            let cell = cell.strip_suffix(b"\r").unwrap_or(cell);
            let cell = (!cell.is_empty()).then(|| String::from_utf8_lossy(cell));
            serde_json::to_writer(&mut *text, &cell)?;
        }
        text.push(b'}');
        Ok(())
    }
}

pub(super) fn name(cell: &[u8]) -> String {
    trimmed(String::from_utf8_lossy(cell).trim_start_matches('\u{feff}')).to_owned()
}

impl<R: Read> RowSource for Records<R> {
    fn next_row(&mut self, text: &mut Vec<u8>) -> io::Result<Option<u64>> {
        loop {
            // A quote that is left open would take all the rest of the file into one cell.
            self.reader.get_mut().set_limit(MAX_LINE_BYTES as u64);
            let has_record = self.reader.read_byte_record(&mut self.record)?;
            if self.reader.get_ref().limit() == 0 {
                return Err(too_long());
            } else if !has_record {
                return Ok(None);
            } else if !self.is_filler() {
                self.write_record(text)?;
                return Ok(Some(self.lines_above + self.line_of_record()));
            }
        }
    }
}
