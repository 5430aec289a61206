//! Sessions of pi and OpenClaw: a header, then entries linked by `parentId`, or in a row in version 1.

pub(super) mod openclaw;

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;

use super::json::{self, Keys, Text};
use super::record::Names;
use super::usage::{Count, Stated};
use super::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record, lines};
use crate::trace::{Evidence, Name, Thread};
use crate::units::{Time, Usage};

pub(super) const FORMAT: Format = Format {
    name: "pi",
    detector: Detector::Keys(recognises),
    read,
    default_locations: &[
        DefaultLocation {
            variable: Some("PI_CODING_AGENT_DIR"),
            default: ".pi/agent",
            inside: "sessions",
        },
        DefaultLocation {
            variable: Some("PI_CODING_AGENT_SESSION_DIR"),
            default: ".pi/agent/sessions",
            inside: "",
        },
        DefaultLocation {
            variable: Some("OPENCLAW_STATE_DIR"),
            default: ".openclaw",
            inside: "agents/*/sessions",
        },
    ],
};

fn recognises(keys: &Keys<'_>) -> bool {
    match keys.text("type").as_deref() {
        Some("session") => keys.has("id") && keys.has("timestamp"),
        Some("message") => keys.has("message") && keys.has("parentId"),
        _ => false,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a session entry")]
struct Entry<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    id: Option<Text<'a>>,
    parent_id: Option<Text<'a>>,
    timestamp: Option<Time>,
    /// On OpenClaw's `reset`, if some history survives it.
    first_kept_entry_id: Option<Text<'a>>,
    cwd: Option<Text<'a>>,
    message: Option<Message<'a>>,
    /// These three are on the entries of calls outside the conversation.
    usage: Option<Counts>,
    model: Option<Text<'a>>,
    kind: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    #[serde(borrow)]
    role: Option<Text<'a>>,
    provider: Option<Text<'a>>,
    model: Option<Text<'a>>,
    /// The model that answered, where `model` names a router.
    response_model: Option<Text<'a>>,
    response_id: Option<Text<'a>>,
    stop_reason: Option<Text<'a>>,
    usage: Option<Counts>,
    /// When the request started; the entry's own time is its end.
    timestamp: Option<Time>,
}

/// `input` leaves out the cache, whatever the provider, and `output` includes reasoning.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    input: Stated,
    output: Stated,
    #[serde(default)]
    cache_read: Count,
    #[serde(default)]
    cache_write: Count,
    #[serde(default)]
    cache_write_1h: Count,
}

impl Counts {
    fn usage(self) -> Option<Usage> {
        let usage = Usage {
            uncached: self.input.0,
            read: self.cache_read.0,
            write_short: self.cache_write.0 - self.cache_write_1h.0,
            write_long: self.cache_write_1h.0,
            output: self.output.0,
        };
        (usage != Usage::default()).then_some(usage)
    }
}

struct Event {
    id: Option<Name>,
    parent: Option<Name>,
    time: Option<Time>,
    what: What,
    /// A call outside the conversation. Without a model, it went to the conversation's.
    aside: Option<(Option<Name>, Box<Usage>)>,
}

enum What {
    Header {
        project: Option<Name>,
    },
    Reply(Box<Reply>),
    HumanMessage,
    Compaction,
    Reset {
        keeps_some: bool,
    },
    Ping,
    /// A reply that ended well, from a provider that reports no usage.
    Unbilled,
    Other,
}

struct Reply {
    id: Option<Box<str>>,
    model: Name,
    provider: Option<Name>,
    start: Option<Time>,
    usage: Usage,
}

fn parse(entry: Entry<'_>, names: &mut Names) -> Event {
    let message = entry.message.unwrap_or_default();
    let mut aside = entry.usage.map(|counts| (names.optional(entry.model), counts));
    let what = match (&*entry.r#type, message.role.as_deref()) {
        ("session", _) => What::Header { project: names.optional(entry.cwd) },
        ("compaction", _) => What::Compaction,
        ("reset", _) => What::Reset { keeps_some: entry.first_kept_entry_id.is_some() },
        ("usage", _) if entry.kind.as_deref() == Some("cache_warm") => What::Ping,
        ("message", Some("user")) => What::HumanMessage,
        ("message", Some("assistant")) => reply(message, names),
        _ => {
            // A tool does not say which model it called.
            aside = aside.or(message.usage.map(|counts| (Some(Name::default()), counts)));
            What::Other
        }
    };
    Event {
        id: entry.id.as_deref().map(Name::from),
        parent: entry.parent_id.as_deref().map(Name::from),
        time: entry.timestamp,
        what,
        aside: aside.and_then(|(model, counts)| Some((model, Box::new(counts.usage()?)))),
    }
}

fn reply(message: Message<'_>, names: &mut Names) -> What {
    let Some(usage) = message.usage.and_then(Counts::usage) else {
        let failed = matches!(message.stop_reason.as_deref(), Some("aborted" | "error"));
        // OpenClaw logs what it delivers to a chat as a reply of its own.
        let is_local = message.provider.as_deref() == Some("openclaw");
        return if failed || is_local { What::Other } else { What::Unbilled };
    };
    let model = names.get(&message.response_model.or(message.model).unwrap_or_default());
    let id = message.response_id.map(|id| Box::from(&*id));
    What::Reply(Box::new(Reply {
        id: id.or_else(|| stamp(&model, message.timestamp)),
        model,
        provider: message.provider.as_deref().map(Into::into),
        start: message.timestamp,
        usage,
    }))
}

/// An id for a call that has none. A fork copies entries with their times, so it finds the copies.
fn stamp(model: &str, time: Option<Time>) -> Option<Box<str>> {
    time.map(|time| format!("{model}@{time}").into())
}

/// What has happened on the path from the root to some entry, since its last request.
#[derive(Clone, Copy, Default)]
struct Path {
    request: Option<usize>,
    renewed: Option<Time>,
    turn: bool,
    compacted: bool,
}

/// One session's entries, in order.
struct Session {
    thread: Arc<Thread>,
    /// The path to each entry, and to the latest.
    paths: HashMap<Name, Path>,
    path: Path,
    model: Name,
}

impl Session {
    fn new(thread: Thread) -> Session {
        let (paths, path, model) = Default::default();
        Session { thread: Arc::new(thread), paths, path, model }
    }

    fn add(&mut self, line: u64, Event { id, parent, time, what, aside }: Event, log: &mut Log) {
        let mut path = match parent {
            Some(parent) => self.paths.get(&parent).copied().unwrap_or(self.path),
            None if id.is_some() => Path::default(),
            None => self.path,
        };
        match what {
            What::Header { project } => {
                let session = id.clone().unwrap_or_else(|| self.thread.session.clone());
                self.thread = Arc::new(Thread { session, project, ..Thread::clone(&self.thread) });
                path = Path::default();
            }
            What::Reply(reply) => {
                self.model = reply.model;
                log.records.push(Record {
                    id: reply.id,
                    provider: reply.provider,
                    time: reply.start.or(time),
                    end: time,
                    renewed: path.renewed,
                    bill: Some(Bill::of(reply.usage)),
                    parent: path.request.map_or(Parent::None, Parent::Index),
                    turn: path.turn,
                    compacted: path.compacted,
                    ..Record::new(line, self.thread.clone(), self.model.clone())
                });
                path = Path { request: Some(log.records.len() - 1), ..Path::default() };
            }
            What::HumanMessage => path.turn = true,
            What::Compaction => {
                path.compacted = true;
                log.unlogged_calls += usize::from(aside.is_none());
            }
            What::Reset { keeps_some: true } => path.compacted = true,
            What::Reset { keeps_some: false } => path = Path::default(),
            What::Ping => path.renewed = time,
            What::Unbilled => log.unlogged_calls += 1,
            What::Other => {}
        }
        if let Some((own, usage)) = aside {
            let model = own.unwrap_or_else(|| self.model.clone());
            let record = Record::new(line, self.thread.clone(), model);
            let record = Record { id: stamp(&record.model, time), time, ..record };
            log.records.push(record.standalone(Bill::of(*usage)));
        }
        self.paths.extend(id.map(|id| (id, path)));
        self.path = path;
    }
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut log = Log::default();
    let mut session = Session::new(Thread::new(FORMAT.name, Evidence::Usage, input.stem()));
    log.bad_lines = lines::each_event(
        input,
        |line, sink| {
            json::each_skimmed(line, context.strict, |entry| {
                let event = parse(entry, &mut sink.names);
                sink.push(event);
                Ok(())
            })
        },
        |line, event| session.add(line, event, &mut log),
    );
    log
}
