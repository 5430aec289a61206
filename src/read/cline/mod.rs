//! The sessions of Cline CLI 3, which the same SDK writes for Cline's other front ends. A session's
//! folder has the messages of each agent in a file, a manifest, and the state of the last compaction.

mod folder;
mod models;
pub(super) mod tasks;

use folder::Folder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::conversation::{Conversation, note_not_recorded, note_unsplit_writes};
use super::documents::{self, Found};
use super::drift::Tested;
use super::json::{self, Keys, ParseError, Text};
use super::raw::Raw;
use super::usage::{Count, Stated, inclusive};
use super::{Context, DefaultLocation, Detector, Format, Input, Log, Record, stated, tool_calls};
use crate::trace::{Name, ToolResult};
use crate::units::{Money, Time, Usage};
use crate::warning::{Warning, WarningKind};

pub(super) const FORMAT: Format = Format {
    name: "cline",
    detector: Detector::Keys(|keys| has_messages(keys) || is_companion(keys)),
    read,
    default_locations: &[
        HOME,
        DefaultLocation {
            variable: Some("CLINE_DATA_DIR"),
            default: ".cline/data",
            inside: "sessions",
        },
    ],
};

const HOME: DefaultLocation = DefaultLocation {
    variable: Some("CLINE_DIR"),
    default: ".cline",
    inside: "data/sessions",
};

/// The front ends number their releases apart, so only the format's version is compared.
const TESTED: Tested = Tested {
    name: "Cline's session format",
    version: "1",
    far: &[1],
};

/// Cline puts this after the history of an older task that it resumes, and that task's sums on
/// the reply before it.
const RESUMED_TASK: &str = "Warning: this is a legacy conversation";
const COPIED: &str = "calls that Cline imported from another agent, or from a task of an older \
    version, count only in the log that they came from";
const NO_REASONING: &str = "Cline's sessions leave out the reasoning tokens that a provider counts \
    apart, as OpenAI does, so the output of such models is too low";

fn has_messages(keys: &Keys<'_>) -> bool {
    keys.has("sessionId") && keys.has("agent") && keys.has("updated_at")
}

/// The usage in a manifest or a compaction's state repeats that of the messages.
fn is_companion(keys: &Keys<'_>) -> bool {
    keys.has("source_message_count")
        || (keys.has("session_id") && keys.has("pid") && keys.has("started_at"))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    cwd: Option<Name>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    imported_from: Option<Import>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Import {
    imported_at: Time,
}

#[derive(Deserialize)]
struct Compaction {
    /// How many messages the session had then.
    source_message_count: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a session's messages")]
struct Session<'a> {
    /// A subagent's is its session's, two underscores and its own.
    #[serde(borrow)]
    session_id: Text<'a>,
    version: Text<'a>,
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a message")]
struct Message<'a> {
    #[serde(borrow)]
    role: Text<'a>,
    id: Option<Text<'a>>,
    /// When a reply ended.
    ts: Option<Time>,
    content: Option<Raw<'a>>,
    model_info: Option<Model>,
    metrics: Option<Metrics<'a>>,
}

#[derive(Default, Deserialize)]
struct Model {
    id: Name,
    provider: Option<Name>,
}

/// The input includes reads and writes, whatever the provider.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metrics<'a> {
    input_tokens: Stated,
    output_tokens: Stated,
    #[serde(default)]
    cache_read_tokens: Count,
    #[serde(default)]
    cache_write_tokens: Count,
    #[serde(borrow)]
    cost: Option<Raw<'a>>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    name: Option<Raw<'a>>,
    content: Option<Raw<'a>>,
    text: Option<Text<'a>>,
}

enum Event {
    Opened {
        id: Name,
        version: Name,
    },
    Compacted,
    /// A message that is sent to the model. One without results is a person's.
    Sent(Option<Time>, Vec<ToolResult>),
    ResumedTask,
    Reply(Box<Reply>),
}

struct Reply {
    id: Option<Box<str>>,
    end: Option<Time>,
    model: Model,
    usage: Usage,
    usd: Option<Money>,
}

fn event(message: Message<'_>) -> Result<Option<Event>, ParseError> {
    if &*message.role == "user" {
        let content = message.content.map_or(&[][..], |Raw(json)| json);
        let blocks: Vec<Block<'_>> = json::skimmed(content).unwrap_or_default();
        let plain = json::skimmed::<Text<'_>>(content);
        let mut texts = blocks.iter().flat_map(|block| &block.text).chain(&plain);
        if texts.any(|text| text.starts_with(RESUMED_TASK)) {
            return Ok(Some(Event::ResumedTask));
        }
        let results = blocks.iter();
        let results = results.filter_map(|block| tool_calls::result(block.name, block.content));
        return Ok(Some(Event::Sent(message.ts, results.collect())));
    }
    let Some(metrics) = message.metrics else {
        return Ok(None);
    };
    let known = Usage {
        read: metrics.cache_read_tokens.0,
        write_short: metrics.cache_write_tokens.0,
        output: metrics.output_tokens.0,
        ..Usage::default()
    };
    Ok(Some(Event::Reply(Box::new(Reply {
        id: message.id.as_deref().map(Box::from),
        end: message.ts,
        model: message.model_info.unwrap_or_default(),
        usage: inclusive(metrics.input_tokens.0, known)?,
        usd: stated::dollars_in(metrics.cost),
    }))))
}

fn parse<'a>(
    text: &'a [u8],
    compacted_at: Option<usize>,
    found: &mut Found<'a, Event>,
) -> Result<(), ParseError> {
    let add_session = |session: Session<'a>| {
        let is_main = !session.session_id.contains("__");
        found.push(Event::Opened {
            id: Name::from(&*session.session_id),
            version: Name::from(&*session.version),
        });
        for (index, message) in session.messages.into_iter().enumerate() {
            if is_main && compacted_at == Some(index) {
                found.push(Event::Compacted);
            }
            found.item(message, |message, found| {
                if let Some(event) = event(message)? {
                    found.push(event);
                }
                Ok(())
            });
        }
        Ok(())
    };
    json::each(text, add_session).map_err(documents::lost)
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let mut log = Log::default();
    if is_companion(&Keys::of(&input.head)) {
        return log;
    }
    let folder = Folder::of(&input);
    let name = folder.name().unwrap_or_default();
    let manifest: Manifest = folder.parse(&format!("{name}.json")).unwrap_or_default();
    let imported = manifest.metadata.imported_from.map(|it| it.imported_at);
    let compaction = folder.parse::<Compaction>(&format!("{name}.compaction.json"));
    let compacted_at = compaction.map(|it| it.source_message_count);
    if compacted_at.is_some() {
        log.unlogged.add_uncounted("Cline's compactions");
    }
    let open = |id: &str| {
        let (session, agent) = id.split_once("__").unzip();
        let session = session.unwrap_or(id).into();
        let project = manifest.cwd.clone();
        Conversation::new(FORMAT.name, session, agent.map(Name::from), project)
    };
    let mut thread = open("");
    let mut sent = None;
    let events = documents::events(input, &mut log.bad_lines, |text, found| {
        parse(text, compacted_at, found)
    });
    for (line, event) in events {
        match event {
            Event::Opened { id, version } => {
                log.drift.check_version(&TESTED, &version);
                thread = open(&id);
            }
            Event::Compacted => thread.compacted = true,
            Event::Sent(time, results) => {
                sent = time;
                thread.turn |= results.is_empty();
                if let Some(record) = log.records.last_mut() {
                    record.tool_results.extend(results);
                }
            }
            Event::ResumedTask => {
                log.records.clear();
                log.warn(Warning::new(WarningKind::Fork, COPIED));
            }
            Event::Reply(reply) if reply.end < imported => {
                log.warn(Warning::new(WarningKind::Fork, COPIED));
            }
            Event::Reply(reply) if reply.usage == Usage::default() => {
                log.unlogged.add("some of Cline's replies", 1);
            }
            Event::Reply(reply) => {
                let record = Record {
                    id: reply.id,
                    provider: reply.model.provider,
                    time: sent.take().or(reply.end),
                    end: reply.end,
                    stated_usd: reply.usd,
                    ..thread.record(line, reply.model.id)
                };
                log.records.push(thread.call(record, reply.usage));
            }
        }
    }
    note_not_recorded(&mut log, NO_REASONING);
    note_unsplit_writes(&mut log, "Cline");
    log
}
