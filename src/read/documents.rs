//! Parsing JSON documents that hold lists of records: one spread over a file, or one a line.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::ParseError;
use super::record::BadLines;
use super::{Input, lines};

/// Where a document's parser puts what it finds.
pub(super) struct Found<'a, E> {
    text: &'a [u8],
    /// The offset of the latest item, and the number of newlines before it.
    offset: usize,
    newlines: u64,
    items: Vec<(u64, Result<E, String>)>,
}

impl<'a, E> Found<'a, E> {
    pub fn push(&mut self, event: E) {
        self.items.push((self.newlines, Ok(event)));
    }

    /// Parses an item of one of the document's lists, so that a bad one costs only itself.
    pub fn item<T: Deserialize<'a>>(
        &mut self,
        item: &'a RawValue,
        take: impl FnOnce(T, &mut Self) -> Result<(), ParseError>,
    ) {
        let offset = item
            .get()
            .as_ptr()
            .addr()
            .saturating_sub(self.text.as_ptr().addr());
        if let Some(passed) = self.text.get(self.offset..offset) {
            self.newlines += memchr::memchr_iter(b'\n', passed).count() as u64;
            self.offset = offset;
        }
        let parsed = serde_json::from_str(item.get()).map_err(ParseError::from);
        if let Err(bad) = parsed.and_then(|value| take(value, self)) {
            // serde counts lines from the item's start, which would mislead.
            let reason = bad.reason.split(" at line ").next().unwrap_or_default();
            self.items.push((self.newlines, Err(reason.to_owned())));
        }
    }
}

/// Runs `parse` on every document, and gives its events with their line numbers, in file order.
pub(super) fn events<E: Send>(
    input: Input<'_>,
    faults: &mut BadLines,
    parse: impl for<'a> Fn(&'a [u8], &mut Found<'a, E>) -> Result<(), ParseError> + Sync,
) -> Vec<(u64, E)> {
    let items_of = |text: &[u8]| {
        let mut found = Found {
            text,
            offset: 0,
            newlines: 0,
            items: Vec::new(),
        };
        let result = parse(text, &mut found);
        (found.items, result)
    };
    let documents: Vec<_> = if is_spread(&input.head) {
        let text = input
            .whole()
            .map_err(|cause| faults.stopped = Some((1, cause.to_string())));
        let (items, result) = text.map_or((Vec::new(), Ok(())), |text| items_of(&text));
        result.unwrap_or_else(|bad| faults.add(1, bad.reason));
        vec![(1, items)]
    } else {
        let parse_line = |line: &[u8], sink: &mut lines::Sink<_>| {
            let (items, result) = items_of(line);
            sink.push(items);
            result
        };
        lines::events(input, faults, parse_line).collect()
    };
    let mut events = Vec::new();
    for (first, items) in documents {
        for (newlines, item) in items {
            match item {
                Ok(event) => events.push((first + newlines, event)),
                Err(reason) => faults.add(first + newlines, reason),
            }
        }
    }
    events
}

/// Whether the first line opens a document that later lines go on with.
pub(super) fn is_spread(head: &[u8]) -> bool {
    let head = head.trim_ascii();
    memchr::memchr(b'\n', head).is_some_and(|end| {
        head.starts_with(b"{")
            && matches!(head[..end].trim_ascii().last(), Some(b'{' | b'[' | b','))
    })
}

/// Nothing is left of a document that ends early, so it is a fault even on a file's last line.
pub(super) fn lost(bad: ParseError) -> ParseError {
    ParseError {
        cut_short: false,
        ..bad
    }
}
