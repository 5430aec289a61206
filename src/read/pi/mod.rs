//! Sessions of pi and OpenClaw: a header, then entries linked by `parentId`, or in a row in version 1.

pub(super) mod openclaw;

use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;

use super::drift::{self, Tested};
use super::json::{self, Keys, Text};
use super::raw::Raw;
use super::record::Names;
use super::usage::{Count, Stated};
use super::{
    Bill, Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record, lines, stated,
    tool_calls,
};
use crate::trace::{Evidence, Name, Thread, ToolResult};
use crate::units::{Money, Time, Usage};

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

/// A session names only the version of its format: pi 1.10.0 writes 3, and OpenClaw 2026.9.6 writes 4.
const TESTED: Tested = Tested {
    name: "pi's session format",
    version: "4",
    far: &[1],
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
    version: Option<Raw<'a>>,
    message: Option<Message<'a>>,
    /// These three are on the entries of calls outside the conversation.
    usage: Option<Counts<'a>>,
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
    usage: Option<Counts<'a>>,
    tool_name: Option<Raw<'a>>,
    content: Option<Raw<'a>>,
    /// When the request started; the entry's own time is its end.
    timestamp: Option<Time>,
}

/// `input` leaves out the cache, whatever the provider, and `output` includes reasoning.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Counts<'a> {
    input: Stated,
    output: Stated,
    #[serde(default)]
    cache_read: Count,
    #[serde(default)]
    cache_write: Count,
    #[serde(default)]
    cache_write_1h: Count,
    #[serde(borrow)]
    cost: Option<Raw<'a>>,
}

#[derive(Deserialize)]
struct Cost {
    total: f64,
}

/// A call's tokens, and what the client reckoned that they cost.
pub(super) struct Billed {
    pub usage: Usage,
    pub usd: Option<Money>,
}

impl Counts<'_> {
    /// The call's bill, unless all its counts are zero.
    pub(super) fn billed(self) -> Option<Billed> {
        let usage = Usage {
            uncached: self.input.0,
            read: self.cache_read.0,
            write_short: self.cache_write.0 - self.cache_write_1h.0,
            write_long: self.cache_write_1h.0,
            output: self.output.0,
        };
        let usd = self
            .cost
            .and_then(|cost| stated::dollars(cost.parse::<Cost>().ok()?.total));
        (usage != Usage::default()).then_some(Billed { usage, usd })
    }
}

struct Event {
    id: Option<Name>,
    parent: Option<Name>,
    time: Option<Time>,
    what: What,
    /// A call outside the conversation. Without a model, it went to the conversation's.
    aside: Option<(Option<Name>, Box<Billed>)>,
}

enum What {
    Header {
        project: Option<Name>,
        version: Option<u32>,
    },
    Reply(Box<Reply>),
    HumanMessage,
    ToolResult(ToolResult),
    Compaction,
    Reset {
        keeps_some: bool,
    },
    Ping,
    /// A reply that ended well, from a provider that reports no usage.
    Unbilled,
    UnreadUsage,
    Other,
}

struct Reply {
    id: Option<Box<str>>,
    model: Name,
    provider: Option<Name>,
    start: Option<Time>,
    billed: Billed,
}

fn parse(entry: Entry<'_>, text: &[u8], names: &mut Names) -> Event {
    let message = entry.message.unwrap_or_default();
    let mut aside = entry
        .usage
        .map(|counts| (names.optional(entry.model), counts));
    let what = match (&*entry.r#type, message.role.as_deref()) {
        ("session", _) => What::Header {
            project: names.optional(entry.cwd),
            version: entry.version.and_then(|version| version.parse().ok()),
        },
        ("compaction", _) => What::Compaction,
        ("reset", _) => What::Reset {
            keeps_some: entry.first_kept_entry_id.is_some(),
        },
        ("usage", _) if entry.kind.as_deref() == Some("cache_warm") => What::Ping,
        ("message", Some("user")) => What::HumanMessage,
        ("message", Some("assistant")) => reply(message, names),
        (kind, _) if kind != "message" && aside.is_none() && drift::holds_usage(text) => {
            What::UnreadUsage
        }
        _ => {
            // A tool does not say which model it called.
            aside = aside.or(message.usage.map(|counts| (Some(Name::default()), counts)));
            tool_calls::result(message.tool_name, message.content)
                .map_or(What::Other, What::ToolResult)
        }
    };
    Event {
        id: entry.id.as_deref().map(Name::from),
        parent: entry.parent_id.as_deref().map(Name::from),
        time: entry.timestamp,
        what,
        aside: aside.and_then(|(model, counts)| Some((model, Box::new(counts.billed()?)))),
    }
}

fn reply(message: Message<'_>, names: &mut Names) -> What {
    let Some(billed) = message.usage.and_then(Counts::billed) else {
        let failed = matches!(message.stop_reason.as_deref(), Some("aborted" | "error"));
        // OpenClaw logs what it delivers to a chat as a reply of its own.
        let is_local = message.provider.as_deref() == Some("openclaw");
        return if failed || is_local {
            What::Other
        } else {
            What::Unbilled
        };
    };
    let model = names.get(&message.response_model.or(message.model).unwrap_or_default());
    let id = message.response_id.map(|id| Box::from(&*id));
    What::Reply(Box::new(Reply {
        id: id.or_else(|| stamp(&model, message.timestamp)),
        model,
        provider: message.provider.as_deref().map(Into::into),
        start: message.timestamp,
        billed,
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
        Session {
            thread: Arc::new(thread),
            paths: HashMap::default(),
            path: Path::default(),
            model: Name::default(),
        }
    }

    fn add(
        &mut self,
        line: u64,
        Event {
            id,
            parent,
            time,
            what,
            aside,
        }: Event,
        log: &mut Log,
    ) {
        let mut path = match parent {
            Some(parent) => self.paths.get(&parent).copied().unwrap_or(self.path),
            None if id.is_some() => Path::default(),
            None => self.path,
        };
        match what {
            What::Header { project, version } => {
                log.drift
                    .check_version(&TESTED, &version.unwrap_or(1).to_string());
                let session = id.clone().unwrap_or_else(|| self.thread.session.clone());
                self.thread = Arc::new(Thread {
                    session,
                    project,
                    ..Thread::clone(&self.thread)
                });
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
                    bill: Some(Bill::of(reply.billed.usage)),
                    stated_usd: reply.billed.usd,
                    parent: path.request.map_or(Parent::None, Parent::Index),
                    turn: path.turn,
                    compacted: path.compacted,
                    ..Record::new(line, self.thread.clone(), self.model.clone())
                });
                path = Path {
                    request: Some(log.records.len() - 1),
                    ..Path::default()
                };
            }
            What::HumanMessage => path.turn = true,
            What::ToolResult(result) => {
                if let Some(request) = path.request {
                    log.records[request].tool_results.push(result);
                }
            }
            What::Compaction => {
                path.compacted = true;
                if aside.is_none() {
                    log.unlogged.add("compactions in pi or OpenClaw", 1);
                }
            }
            What::Reset { keeps_some: true } => path.compacted = true,
            What::Reset { keeps_some: false } => path = Path::default(),
            What::Ping => path.renewed = time,
            What::Unbilled => log.unlogged.add("some replies in pi or OpenClaw", 1),
            What::UnreadUsage => log.drift.add_unread_line(line),
            What::Other => {}
        }
        if let Some((own, billed)) = aside {
            let model = own.unwrap_or_else(|| self.model.clone());
            let record = Record::new(line, self.thread.clone(), model);
            let record = Record {
                id: stamp(&record.model, time),
                time,
                stated_usd: billed.usd,
                ..record
            };
            log.records.push(record.standalone(Bill::of(billed.usage)));
        }
        self.paths.extend(id.map(|id| (id, path)));
        self.path = path;
    }
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut log = Log::default();
    let client = if openclaw::wrote(&input) {
        openclaw::CLIENT
    } else {
        FORMAT.name
    };
    let mut session = Session::new(Thread::new(client, Evidence::Usage, input.stem()));
    log.bad_lines = lines::each_event(
        input,
        |line, sink| {
            json::each_skimmed(line, context.strict, |entry| {
                let event = parse(entry, line, &mut sink.names);
                sink.push(event);
                Ok(())
            })
        },
        |line, event| session.add(line, event, &mut log),
    );
    log
}
