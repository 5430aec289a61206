//! Parsing a file of lines in parallel, a chunk at a time, so that one huge file reads as fast as
//! many small ones and memory follows what is kept, not what is read.

use std::io::{self, Read};

use rayon::prelude::*;

use super::buffer::Buffer;
use super::json::ParseError;
use super::record::{BadLines, Names};
use super::source::{Failed, Input};

/// Real lines reach 16 MB.
pub(crate) const MAX_LINE_BYTES: usize = 128 << 20;

/// A file with more bad lines than this is no log, and saying what is wrong with each takes long.
const MAX_BAD_LINES: usize = 1_000_000;

/// Chunks are parsed in waves, each while the events of the wave before it are taken. A wave has
/// so many for each thread: with more, its events would have left the processor's cache by then.
const CHUNKS_IN_WAVE: usize = 6;

/// Where a line's parser puts what it finds.
pub(crate) struct Sink<E> {
    pub names: Names,
    line: u64,
    events: Vec<(u64, E)>,
    bad_lines: BadLines,
}

impl<E> Sink<E> {
    pub fn push(&mut self, event: E) {
        self.events.push((self.line, event));
    }
}

/// Runs `parse` on every line that is not blank, and hands its events to `take` with their line
/// numbers, in file order. Returns the bad lines.
pub(crate) fn each_event<E: Send>(
    input: Input<'_>,
    parse: impl Fn(&[u8], &mut Sink<E>) -> Result<(), ParseError> + Sync,
    mut take: impl FnMut(u64, E) + Send,
) -> BadLines {
    let mut bad_lines = BadLines::default();
    // The number of lines in the chunks that were taken so far.
    let mut before = 0;
    let mut drain = |sink: Sink<E>, bad_lines: &mut BadLines| {
        if let Some((line, reason)) = sink.bad_lines.stopped {
            bad_lines.stopped = Some((before + line, reason));
        }
        bad_lines.count += sink.bad_lines.count - sink.bad_lines.first.len();
        sink.bad_lines
            .first
            .into_iter()
            .for_each(|(line, reason)| bad_lines.add(before + line, reason));
        sink.events
            .into_iter()
            .for_each(|(line, event)| take(before + line, event));
        before += sink.line;
    };
    let is_small = input.is_small();
    let mut chunks = Chunks {
        pending: Some(input.head),
        rest: Some(input.rest),
    };
    if is_small {
        chunks.for_each(|chunk| drain(parse_chunk(chunk, &parse), &mut bad_lines));
        return bad_lines;
    }
    let mut next_wave = || {
        let wave = chunks
            .by_ref()
            .take(CHUNKS_IN_WAVE * rayon::current_num_threads())
            .enumerate()
            .par_bridge();
        let mut sinks: Vec<_> = wave
            .map(|(at, chunk)| (at, parse_chunk(chunk, &parse)))
            .collect();
        sinks.sort_unstable_by_key(|&(at, _)| at);
        sinks
    };
    let mut wave = next_wave();
    while !wave.is_empty() {
        let bad: usize = wave.iter().map(|(_, sink)| sink.bad_lines.count).sum();
        let is_hopeless = bad_lines.count + bad > MAX_BAD_LINES;
        let take_all = || {
            wave.into_iter()
                .for_each(|(_, sink)| drain(sink, &mut bad_lines))
        };
        ((), wave) = rayon::join(
            take_all,
            || if is_hopeless { Vec::new() } else { next_wave() },
        );
    }
    if bad_lines.count > MAX_BAD_LINES {
        bad_lines.stopped = Some((before + 1, "more than a million lines are bad".to_owned()));
    }
    bad_lines
}

/// The events of [`each_event`], for a format that has few.
pub(crate) fn events<E: Send, P>(
    input: Input<'_>,
    bad_lines: &mut BadLines,
    parse: P,
) -> impl Iterator<Item = (u64, E)> + use<E, P>
where
    P: Fn(&[u8], &mut Sink<E>) -> Result<(), ParseError> + Sync,
{
    let mut events = Vec::new();
    *bad_lines = each_event(input, parse, |line, event| events.push((line, event)));
    events.into_iter()
}

fn parse_chunk<E>(
    chunk: io::Result<Buffer>,
    parse: &impl Fn(&[u8], &mut Sink<E>) -> Result<(), ParseError>,
) -> Sink<E> {
    let mut sink = Sink {
        names: Names::default(),
        line: 0,
        events: Vec::new(),
        bad_lines: BadLines::default(),
    };
    let chunk = chunk.unwrap_or_else(|cause| {
        sink.bad_lines.stopped = Some((1, cause.to_string()));
        Buffer::of(&[])
    });
    let mut start = 0;
    let unended = chunk
        .last()
        .is_some_and(|&last| last != b'\n')
        .then_some(chunk.len());
    for end in memchr::memchr_iter(b'\n', &chunk).chain(unended) {
        // Joined files keep their byte-order marks.
        let line = &chunk[start..end];
        let line = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(line)
            .trim_ascii();
        start = end + 1;
        sink.line += 1;
        if line.is_empty() {
            continue;
        }
        match parse(line, &mut sink) {
            // An agent that is still running leaves its last line half written.
            Err(bad) if bad.cut_short && Some(end) == unended => {}
            Err(bad) => sink.bad_lines.add(sink.line, bad.reason),
            Ok(()) => {}
        }
    }
    sink
}

/// Runs of whole lines.
struct Chunks<'a> {
    pending: Option<Buffer>,
    rest: Option<Box<dyn Read + Send + 'a>>,
}

impl Iterator for Chunks<'_> {
    type Item = io::Result<Buffer>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut chunk = self.pending.take()?;
        let mut searched = 0;
        while let Some(rest) = &mut self.rest {
            if let Some(last) = memchr::memrchr(b'\n', &chunk[searched..]) {
                self.pending = Some(chunk.split_off(searched + last + 1));
                break;
            }
            searched = chunk.len();
            if searched >= MAX_LINE_BYTES {
                return Some(Err(io::Error::other(
                    "a line is longer than the limit of 128 MiB",
                )));
            }
            match chunk.fill(rest) {
                Ok(true) => {}
                Ok(false) => self.rest = None,
                // The whole lines before the failure still count; the error comes after them.
                Err(cause) if chunk[searched..].contains(&b'\n') => {
                    self.rest = Some(Box::new(Failed(Some(cause))));
                }
                Err(cause) => return Some(Err(cause)),
            }
        }
        (!chunk.is_empty()).then_some(Ok(chunk))
    }
}
