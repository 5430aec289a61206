//! Mooncake's traces: a line for each request, with no model or session.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;

use super::{Prefixes, after_start, bill, no_cache_counts};
use crate::read::json::{self, ParseError};
use crate::read::usage::Count;
use crate::read::{Context, Detector, Format, Input, Log, Prompt, Record, lines};
use crate::trace::{Evidence, Name, Thread};
use crate::units::Tokens;

pub(in crate::read) const FORMAT: Format = Format {
    name: "mooncake",
    detector: Detector::Keys(|keys| keys.has("hash_ids") && keys.has("input_length")),
    read,
    default_locations: &[],
};

const BLOCK: Tokens = Tokens(512);

#[derive(Deserialize)]
#[serde(expecting = "a request")]
struct Line {
    /// Milliseconds from the trace's start.
    timestamp: f64,
    input_length: Count,
    output_length: Count,
    hash_ids: Vec<u64>,
}

impl Line {
    /// The format names no block size, so a trace with another one shows only in its counts.
    fn checked(self) -> Result<Line, ParseError> {
        let tokens = self.input_length.0.0;
        let ids = self.hash_ids.len() as u64;
        if !(tokens / BLOCK.0..=tokens.div_ceil(BLOCK.0)).contains(&ids) {
            return Err(
                format!("{ids} hash ids do not fit {tokens} tokens in blocks of 512").into(),
            );
        }
        Ok(self)
    }
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let mut log = Log::default();
    let stem = input.stem();
    let mut requests: Vec<(u64, Line)> = lines::events(input, &mut log.bad_lines, |text, sink| {
        json::each(text, |line: Line| {
            line.checked().map(|line| sink.push(line))
        })
    })
    .collect();
    requests.sort_by(|(_, a), (_, b)| a.timestamp.total_cmp(&b.timestamp));

    let mut prefixes = Prefixes::default();
    // A request continues the conversation whose latest prompt it holds, up to its last whole block.
    let mut open: HashMap<usize, Arc<Thread>> = HashMap::default();
    for (index, (line, request)) in requests.into_iter().enumerate() {
        let size = request.input_length.0;
        let shares = prefixes.add(index, &request.hash_ids, BLOCK, size);
        let whole = &prefixes.path[..(shares.known.0 / BLOCK.0) as usize];
        let continued = whole
            .iter()
            .rev()
            .find_map(|(_, prefix)| open.remove(prefix));
        // A prompt with nothing of its own ends in what many conversations share.
        let is_own = continued.is_some() || shares.tokens < shares.known;
        let thread = continued.unwrap_or_else(|| {
            Arc::new(Thread::new(
                FORMAT.name,
                Evidence::Structure,
                format!("{stem}:{line}").into(),
            ))
        });
        if is_own {
            open.extend(whole.last().map(|&(_, prefix)| (prefix, thread.clone())));
        }
        log.records.push(Record {
            start: Some(after_start(request.timestamp / 1e3)),
            bill: Some(bill(size, request.output_length.0)),
            turn: true,
            prompt: Prompt::Shares(shares),
            ..Record::new(line, thread, Name::default())
        });
    }
    log.warn(no_cache_counts());
    log
}
