//! What `opencode export` writes: a session's `info`, and its messages with their parts.

pub(super) mod database;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::documents::{self, Found};
use super::json::{self, ParseError, Text};
use super::usage::{Count, Stated};
use super::{Bill, Context, Detector, Format, Input, Log, Record};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::{Time, Usage};
use crate::warning::{Warning, WarningKind};

pub(super) const FORMAT: Format = Format {
    name: "opencode",
    detector: Detector::Keys(|keys| keys.has("info") && keys.has("messages")),
    read,
    default_locations: &[],
};

#[derive(Deserialize)]
#[serde(expecting = "an exported session")]
struct Export<'a> {
    #[serde(borrow)]
    info: Session<'a>,
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Session<'a> {
    #[serde(borrow)]
    id: Text<'a>,
    #[serde(rename = "parentID")]
    parent: Option<Text<'a>>,
    directory: Option<Text<'a>>,
    version: Option<Text<'a>>,
    time: Option<Times>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Times {
    created: Option<Time>,
    start: Option<Time>,
    end: Option<Time>,
}

#[derive(Deserialize)]
#[serde(expecting = "a message")]
struct Message<'a> {
    #[serde(borrow)]
    info: Info<'a>,
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
struct Info<'a> {
    #[serde(borrow)]
    role: Text<'a>,
    id: Option<Text<'a>>,
    time: Option<Times>,
    #[serde(rename = "modelID")]
    model: Option<Text<'a>>,
    #[serde(rename = "providerID")]
    provider: Option<Text<'a>>,
    tokens: Option<Counts>,
    finish: Option<Text<'a>>,
    /// `true` on the reply that replaces the history.
    summary: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    time: Option<Times>,
    tokens: Option<Counts>,
    state: Option<ToolState>,
}

#[derive(Deserialize)]
struct ToolState {
    time: Option<Times>,
}

/// `input` leaves out the cache.
#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    total: Option<Count>,
    input: Stated,
    output: Stated,
    #[serde(default)]
    reasoning: Count,
    #[serde(default)]
    cache: Cache,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: Count,
    write: Count,
}

impl Counts {
    /// Reasoning moved out of `output` by version 1.4. The total shows where it is, if there is one.
    fn usage(self, version: Option<&str>) -> Usage {
        let (output, reasoning) = (self.output.0, self.reasoning.0);
        let Cache { read, write } = self.cache;
        let usage = Usage {
            uncached: self.input.0,
            read: read.0,
            write_short: write.0,
            ..Usage::default()
        };
        let numbers =
            version.unwrap_or_default().split('.').map_while(|part| part.parse::<u32>().ok());
        let is_beside = match self.total.map(|total| total.0 - usage.prompt()) {
            Some(generated) if generated == output => false,
            Some(generated) if generated == output + reasoning => true,
            _ => reasoning > output || numbers.ge([1, 4]),
        };
        Usage { output: if is_beside { output + reasoning } else { output }, ..usage }
    }
}

enum Event {
    Call(Box<Record>),
    Unbilled,
    Copied,
}

impl Event {
    fn add_to(self, log: &mut Log, line: u64) {
        match self {
            Event::Call(record) => log.records.push(Record { line, ..*record }),
            Event::Unbilled => log.unlogged_calls += 1,
            Event::Copied => log.warn(Warning::new(
                WarningKind::Fork,
                "replies that an OpenCode fork copied count only in the session that it came from",
            )),
        }
    }
}

/// One session's messages, in order.
struct Reader {
    thread: Arc<Thread>,
    version: Option<Name>,
    opened: Option<Time>,
    turn: bool,
    compacted: bool,
}

impl Reader {
    fn new(session: &Session<'_>) -> Reader {
        let name = Name::from(&**session.parent.as_ref().unwrap_or(&session.id));
        let thread = Thread {
            agent: if session.parent.is_some() { Agent::Subagent } else { Agent::Main },
            branch: session.parent.as_ref().map(|_| Name::from(&*session.id)),
            project: session.directory.as_deref().map(Name::from),
            ..Thread::new(FORMAT.name, Evidence::Usage, name)
        };
        Reader {
            thread: Arc::new(thread),
            version: session.version.as_deref().map(Name::from),
            opened: session.time.and_then(|time| time.created),
            turn: false,
            compacted: false,
        }
    }

    fn add(&mut self, Message { info, parts }: Message<'_>, mut take: impl FnMut(Event)) {
        if &*info.role != "assistant" {
            self.turn = true;
            return;
        }
        let created = info.time.and_then(|time| time.created);
        // A fork copies its parent's messages under new ids, but with their times.
        if created.is_some_and(|created| Some(created) < self.opened) {
            return take(Event::Copied);
        }
        for (step, number) in steps(&info, &parts.unwrap_or_default()).into_iter().zip(0..) {
            let usage = step.counts.usage(self.version.as_deref());
            if usage == Usage::default() {
                if info.finish.is_some() {
                    take(Event::Unbilled);
                }
                continue;
            }
            let id =
                |id: &str| if number == 0 { id.into() } else { format!("{id}#{number}").into() };
            let model = info.model.as_deref().unwrap_or_default().into();
            take(Event::Call(Box::new(Record {
                id: info.id.as_deref().map(id),
                provider: info.provider.as_deref().map(Into::into),
                version: self.version.clone(),
                time: step.start.or(created),
                first_token: step.first_token,
                bill: Some(Bill::of(usage)),
                turn: std::mem::take(&mut self.turn),
                compacted: std::mem::take(&mut self.compacted),
                ..Record::new(0, self.thread.clone(), model)
            })));
        }
        self.compacted |= info.summary.is_some_and(|summary| summary.get() == "true");
    }
}

#[derive(Default)]
struct Step {
    start: Option<Time>,
    first_token: Option<Time>,
    counts: Counts,
}

/// A message's calls. There is one as a rule; with several, its own counts are only the last one's.
fn steps(info: &Info<'_>, parts: &[Part<'_>]) -> Vec<Step> {
    let (mut steps, mut step, mut tools_done) = (Vec::new(), Step::default(), None);
    for part in parts {
        let tool = part.state.as_ref().and_then(|state| state.time);
        let time = part.time.or(tool).unwrap_or_default();
        step.first_token = step.first_token.or(time.start);
        tools_done = tools_done.max(time.end);
        if let Some(counts) = part.tokens.filter(|_| &*part.r#type == "step-finish") {
            steps.push(Step { counts, ..step });
            step = Step { start: tools_done, ..Step::default() };
        }
    }
    if steps.len() > 1 {
        return steps;
    }
    let only = steps.pop().unwrap_or(step);
    vec![Step { counts: info.tokens.unwrap_or(only.counts), ..only }]
}

fn parse<'a>(text: &'a [u8], found: &mut Found<'a, Event>) -> Result<(), ParseError> {
    let add_session = |export: Export<'a>| {
        let mut reader = Reader::new(&export.info);
        for message in export.messages {
            found.item(message, |message, found| {
                reader.add(message, |event| found.push(event));
                Ok(())
            });
        }
        Ok(())
    };
    json::each(text, add_session).map_err(documents::lost)
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let mut log = Log::default();
    for (line, event) in documents::events(input, &mut log.bad_lines, parse) {
        event.add_to(&mut log, line);
    }
    log
}
