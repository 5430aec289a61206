//! OpenCode's sessions, as `opencode export` prints them: a session's `info`, and its messages.

pub(super) mod database;
mod v1;
mod v2;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::documents::{self, Found};
use super::drift::Tested;
use super::json::{self, Keys, ParseError, Text};
use super::usage::{Count, Stated};
use super::{Bill, Context, Detector, Format, Input, Log, Record};
use crate::trace::{Agent, Evidence, Name, Thread, ToolResult};
use crate::units::{Money, Time, Usage};
use crate::warning::{Warning, WarningKind};

pub(super) const FORMAT: Format = Format {
    name: "opencode",
    detector: Detector::Keys(|keys| keys.has("info") && keys.has("messages")),
    read,
    default_locations: &[],
};

const TESTED: Tested = Tested {
    name: "OpenCode",
    version: "2.2.5",
    far: &[1, 15],
};

const TITLES: &str = "OpenCode's title calls";
const COMPACTIONS: &str = "OpenCode's compactions";
const UNCOUNTED_REPLIES: &str = "some of OpenCode's replies";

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
    /// An export of version 2 has the directory in here.
    location: Option<Location<'a>>,
    version: Option<Text<'a>>,
    time: Option<Times>,
}

#[derive(Deserialize)]
struct Location<'a> {
    #[serde(borrow)]
    directory: Option<Text<'a>>,
}

/// The times of a session, a message or a part.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Times {
    created: Option<Time>,
    start: Option<Time>,
    end: Option<Time>,
    first_token: Option<Time>,
    /// When the response ended, before its tools did.
    streamed: Option<Time>,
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
    /// The counts themselves may show whether `output` leaves out reasoning. If they do not, the
    /// client's version decides, through `reasoning_is_apart`.
    fn usage(self, reasoning_is_apart: bool) -> Usage {
        let mut usage = Usage {
            uncached: self.input.0,
            read: self.cache.read.0,
            write_short: self.cache.write.0,
            output: self.output.0,
            ..Usage::default()
        };
        let reasoning = self.reasoning.0;
        let is_apart = match self.total.map(|total| total.0 - usage.prompt()) {
            Some(generated) if generated == usage.output => false,
            Some(generated) if generated == usage.output + reasoning => true,
            _ => reasoning_is_apart || reasoning > usage.output,
        };
        if is_apart {
            usage.output += reasoning;
        }
        usage
    }
}

/// One call to a model.
#[derive(Default)]
struct Step {
    start: Option<Time>,
    first_token: Option<Time>,
    end: Option<Time>,
    counts: Counts,
    usd: Option<Money>,
    tool_results: Vec<ToolResult>,
}

enum Event {
    Call(Box<Record>),
    Unlogged(&'static str),
    Copied,
    UnreadUsage,
}

impl Event {
    fn add_to(self, log: &mut Log, line: u64) {
        match self {
            Event::Call(record) => {
                log.drift
                    .check_version(&TESTED, record.version.as_deref().unwrap_or_default());
                log.records.push(Record { line, ..*record });
            }
            Event::Unlogged(kind) => log.unlogged.add(kind, 1),
            Event::Copied => log.warn(Warning::new(
                WarningKind::Fork,
                "replies that an OpenCode fork copied count only in the session that it came from",
            )),
            Event::UnreadUsage => log.drift.add_unread_line(line),
        }
    }
}

/// Takes one session's messages, in order.
struct Reader {
    thread: Arc<Thread>,
    version: Option<Name>,
    opened: Option<Time>,
    model: Name,
    provider: Option<Name>,
    /// OpenCode asks a small model for a title at the first reply, unless the session is a subagent's
    /// or a fork.
    needs_title: bool,
    turn: bool,
    compacted: bool,
}

impl Reader {
    fn new(session: &Session<'_>) -> Reader {
        let name = Name::from(&**session.parent.as_ref().unwrap_or(&session.id));
        let located = session
            .location
            .as_ref()
            .and_then(|location| location.directory.as_deref());
        let thread = Thread {
            agent: if session.parent.is_some() {
                Agent::Subagent
            } else {
                Agent::Main
            },
            branch: session.parent.as_ref().map(|_| Name::from(&*session.id)),
            project: session.directory.as_deref().or(located).map(Name::from),
            ..Thread::new(FORMAT.name, Evidence::Usage, name)
        };
        Reader {
            thread: Arc::new(thread),
            version: session.version.as_deref().map(Name::from),
            opened: session.time.and_then(|time| time.created),
            model: Name::default(),
            provider: None,
            needs_title: session.parent.is_none(),
            turn: false,
            compacted: false,
        }
    }

    fn use_model(&mut self, model: &str, provider: Option<&str>) {
        self.model = model.into();
        self.provider = provider.map(Name::from);
    }

    /// Returns whether a reply is the session's own. A fork copies its parent's messages under new
    /// ids, but with their times.
    fn begin_reply(&mut self, created: Option<Time>, take: &mut impl FnMut(Event)) -> bool {
        let needs_title = std::mem::take(&mut self.needs_title);
        if created.is_some() && created < self.opened {
            take(Event::Copied);
            return false;
        }
        if needs_title {
            take(Event::Unlogged(TITLES));
        }
        true
    }

    /// The call that a step stands for, unless it has no counts.
    fn call(
        &mut self,
        id: Option<Box<str>>,
        step: Step,
        reasoning_is_apart: bool,
    ) -> Option<Event> {
        let usage = step.counts.usage(reasoning_is_apart);
        if usage == Usage::default() {
            return None;
        }
        Some(Event::Call(Box::new(Record {
            id,
            provider: self.provider.clone(),
            version: self.version.clone(),
            time: step.start,
            first_token: step.first_token,
            end: step.end,
            bill: Some(Bill::of(usage)),
            stated_usd: step.usd,
            tool_results: step.tool_results,
            turn: std::mem::take(&mut self.turn),
            compacted: std::mem::take(&mut self.compacted),
            ..Record::new(0, self.thread.clone(), self.model.clone())
        })))
    }
}

fn parse<'a>(text: &'a [u8], found: &mut Found<'a, Event>) -> Result<(), ParseError> {
    let add_session = |export: Export<'a>| {
        let mut reader = Reader::new(&export.info);
        let has_type = |message: &&RawValue| Keys::of(message.get().as_bytes()).has("type");
        let is_v2 = export.messages.first().is_some_and(has_type);
        for message in export.messages {
            if is_v2 {
                found.item(message, |message, found| {
                    reader.add_v2(message, |event| found.push(event));
                    Ok(())
                });
            } else {
                found.item(message, |message, found| {
                    reader.add_v1(message, |event| found.push(event));
                    Ok(())
                });
            }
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
