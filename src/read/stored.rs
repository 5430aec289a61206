//! The traces that `export --trace` writes. Several of them may be joined in one file.

use std::sync::Arc;

use foldhash::HashMap;

use super::record::{MAX_TOTAL_TOKENS, Names, Refusal};
use super::{
    Bill, Context, Detector, Format, Identity, Input, Log, Parent, Prompt, Record, json, lines,
};
use crate::text::plural;
use crate::trace::stored::{self, Call, Counts, Header, Line};
use crate::trace::{Evidence, Thread};
use crate::units::{Time, Usage};
use crate::warning::{Warning, WarningKind};

pub(super) const FORMAT: Format = Format {
    name: "cachereplay-trace",
    detector: Detector::Keys(|keys| keys.has("cachereplay_trace")),
    read,
    default_locations: &[],
};

/// A stored prompt. Its places, and each block's `after`, count from 1 into `blocks`.
#[derive(Clone, Debug)]
pub(crate) struct StoredPrompt {
    pub prompt: stored::Prompt,
    pub blocks: Arc<[stored::Block]>,
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let mut reader = Reader::default();
    let lines = lines::events(input, &mut reader.log.bad_lines, |line, sink| {
        json::each(line, |line: Line| {
            sink.push(line);
            Ok(())
        })
    });
    let mut last = 0;
    for (number, line) in lines {
        last = number;
        if let Line::CachereplayTrace(Header { version, .. }) = line
            && version != stored::VERSION
        {
            return Log::refused(Refusal::Unreadable(format!(
                "line {number} opens a trace of version {version}, which a newer cachereplay wrote"
            )));
        }
        if let Err(reason) = reader.add(number, line) {
            reader.log.bad_lines.add(number, reason);
        }
    }
    // Each bad line may have been a call.
    if let missing @ 1.. = reader
        .promised
        .saturating_sub(reader.log.records.len() + reader.log.bad_lines.count)
    {
        let reason = format!("the trace was cut short by {}", plural(missing, "call"));
        reader
            .log
            .bad_lines
            .stopped
            .get_or_insert((last + 1, reason));
    }
    let blocks = Arc::<[_]>::from(reader.blocks);
    for (index, prompt) in reader.prompts {
        let blocks = blocks.clone();
        reader.log.records[index].prompt =
            Prompt::Stored(Box::new(StoredPrompt { prompt, blocks }));
    }
    reader.log
}

#[derive(Default)]
struct Reader {
    log: Log,
    names: Names,
    blocks: Vec<stored::Block>,
    /// By the index of their record.
    prompts: Vec<(usize, stored::Prompt)>,
    numbers: Numbers,
    /// The calls that the headers count.
    promised: usize,
}

/// What the numbers since the last header stand for.
#[derive(Default)]
struct Numbers {
    threads: HashMap<u32, Arc<Thread>>,
    blocks: HashMap<u32, u32>,
    calls: HashMap<u32, usize>,
}

impl Numbers {
    fn block(&self, n: u32) -> Result<u32, String> {
        let known = if n == 0 {
            Some(&0)
        } else {
            self.blocks.get(&n)
        };
        known
            .copied()
            .ok_or_else(|| format!("no earlier line has block {n}"))
    }
}

impl Reader {
    fn add(&mut self, number: u64, line: Line) -> Result<(), String> {
        match line {
            Line::CachereplayTrace(header) => self.open(header),
            Line::Thread { n, thread } => drop(self.numbers.threads.insert(n, Arc::new(thread))),
            Line::Block(block) => {
                let n = block.n;
                let after = self.numbers.block(block.after)?;
                self.blocks.push(stored::Block { after, ..block });
                self.numbers.blocks.insert(n, self.blocks.len() as u32);
            }
            Line::Call(call) => self.call(number, *call)?,
        }
        Ok(())
    }

    fn open(&mut self, header: Header) {
        self.numbers = Numbers::default();
        self.promised = self.promised.saturating_add(header.calls);
        self.log.unlogged.add(
            "calls that an exported trace notes",
            header.unlogged_calls as usize,
        );
        for (code, message) in header.warnings {
            let kind = code
                .parse()
                .ok()
                .filter(|kind: &WarningKind| kind.is_exported());
            self.log
                .warn(Warning::new(kind.unwrap_or(WarningKind::Exported), message));
        }
    }

    fn call(&mut self, number: u64, mut call: Call) -> Result<(), String> {
        let thread = self.numbers.threads.get(&call.thread).cloned();
        let thread = thread.ok_or_else(|| format!("no earlier line has thread {}", call.thread))?;
        let extra_usage = call.carried.map(usage).transpose()?.map(Box::new);
        let cache_counts = !call.no_cache_counts;
        let tariff = call.tariff;
        let bill = call.billed.map(usage).transpose()?;
        let index = self.log.records.len();
        match (call.prompt.take(), thread.evidence) {
            (_, Evidence::Usage) => {}
            (None, _) => return Err("the call has no `prompt`".to_owned()),
            (Some(mut prompt), _) => {
                let places = prompt.markers.iter_mut().map(|(place, _)| place);
                let numbers = places.chain([&mut prompt.end]).flatten();
                for n in numbers.chain(&mut prompt.head_with_instructions) {
                    *n = self.numbers.block(*n)?;
                }
                self.prompts.push((index, prompt));
            }
        }
        let parent = match call.parent {
            None => Parent::None,
            Some(stored::Parent::Id(id)) => Parent::Id(id),
            Some(stored::Parent::Number(n)) => self
                .numbers
                .calls
                .get(&n)
                .map_or(Parent::Previous, |&index| Parent::Index(index)),
        };
        self.numbers.calls.insert(call.n, index);
        let at = |offset| Time::from_unix_millis(call.start.unix_millis().saturating_add(offset));
        let is_logged = bill.is_some() && !call.no_id;
        self.log.records.push(Record {
            id: Some(call.id),
            identity: if is_logged {
                Identity::Logged
            } else {
                Identity::Exported
            },
            provider: Some(self.names.get(&call.provider)),
            provider_is_exact: true,
            version: self.names.optional(call.version),
            host: self.names.optional(call.host),
            effort: self.names.optional(call.effort),
            time: call.billed_at.map(at),
            start: Some(call.start),
            first_token: Some(at(call.first_token)),
            end: Some(at(call.end)),
            renewed: call.renewed.map(at),
            bill: bill.map(|usage| Bill {
                usage,
                cache_counts,
                lost_split: call.lost_split,
                extra_usage,
                tariff,
            }),
            miss_label: call.miss_label,
            parent,
            turn: call.turn,
            compacted: call.compacted,
            compacted_by_hand: call.compacted_by_hand,
            tool_results: call.tool_results,
            ..Record::new(number, thread, self.names.get(&call.model))
        });
        Ok(())
    }
}

fn usage(counts: Counts) -> Result<Usage, String> {
    if counts.0.iter().any(|count| count.0 > MAX_TOTAL_TOKENS) {
        return Err(format!(
            "a token count is over the limit of {MAX_TOTAL_TOKENS}"
        ));
    }
    Ok(counts.into())
}
