//! Gemini CLI chats: one document, or in later versions a header and a line for each change.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::documents::{self, Found};
use super::json::{self, Keys, ParseError, Text};
use super::usage::{Count, Stated, inclusive};
use super::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::{Time, Usage};

pub(super) const FORMAT: Format = Format {
    name: "gemini-cli",
    detector: Detector::Keys(|keys| keys.has("sessionId") && keys.has("projectHash")),
    read,
    default_locations: &[DefaultLocation {
        variable: Some("GEMINI_CLI_HOME"),
        default: "",
        inside: ".gemini/tmp/*/chats",
    }],
};

const SUMMARY: &[u8] = b"<state_snapshot>";

/// The keys of interest of a chat, its header, a message and a change.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a chat record")]
struct Entry<'a> {
    #[serde(borrow)]
    session_id: Option<Text<'a>>,
    project_hash: Option<Text<'a>>,
    kind: Option<Text<'a>>,
    messages: Option<Vec<&'a RawValue>>,
    #[serde(rename = "$set")]
    set: Option<Changes<'a>>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Option<Text<'a>>,

    id: Option<Text<'a>>,
    r#type: Option<Text<'a>>,
    timestamp: Option<Time>,
    model: Option<Text<'a>>,
    tokens: Option<Counts>,
    thoughts: Option<Vec<Stamped>>,
    tool_calls: Option<Vec<Stamped>>,
}

#[derive(Deserialize)]
struct Changes<'a> {
    #[serde(borrow)]
    messages: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Stamped {
    timestamp: Option<Time>,
}

/// `cached` is inside `input`; `tool` is beside it, as `thoughts` is beside `output`.
#[derive(Deserialize)]
struct Counts {
    input: Stated,
    output: Stated,
    #[serde(default)]
    cached: Count,
    #[serde(default)]
    tool: Count,
    #[serde(default)]
    thoughts: Count,
}

enum Event {
    Header {
        session: Name,
        project: Option<Name>,
        is_subagent: bool,
    },
    Message(Box<Message>),
    Rewind(Name),
    /// The history was written anew, after a compression or a call that failed.
    History {
        ids: Vec<Name>,
        has_summary: bool,
    },
}

struct Message {
    id: Option<Name>,
    time: Option<Time>,
    is_user: bool,
    /// Only on a reply that a model wrote.
    model: Option<Name>,
    usage: Option<Usage>,
    first_thought: Option<Time>,
    tools_done: Option<Time>,
}

fn add<'a>(entry: Entry<'a>, found: &mut Found<'a, Event>) -> Result<(), ParseError> {
    if let Some(session) = &entry.session_id {
        found.push(Event::Header {
            session: Name::from(&**session),
            project: entry.project_hash.as_deref().map(Name::from),
            is_subagent: entry.kind.as_deref() == Some("subagent"),
        });
    }
    if let Some(id) = &entry.rewind_to {
        found.push(Event::Rewind(Name::from(&**id)));
    }
    add_message(&entry, found)?;
    for message in entry.messages.unwrap_or_default() {
        found.item(message, |message, found| add_message(&message, found));
    }
    if let Some(messages) = entry.set.and_then(|set| set.messages) {
        let mut ids = Vec::new();
        for message in &messages {
            found.item(message, |message: Entry<'_>, found| {
                ids.extend(message.id.as_deref().map(Name::from));
                add_message(&message, found)
            });
        }
        let is_summary =
            |message: &&RawValue| memmem::find(message.get().as_bytes(), SUMMARY).is_some();
        found.push(Event::History { ids, has_summary: messages.iter().any(is_summary) });
    }
    Ok(())
}

fn add_message(entry: &Entry<'_>, found: &mut Found<'_, Event>) -> Result<(), ParseError> {
    let Some(kind @ ("user" | "gemini")) = entry.r#type.as_deref() else { return Ok(()) };
    let usage = entry.tokens.as_ref().map(|counts| {
        let output = counts.output.0 + counts.thoughts.0;
        let known = Usage { read: counts.cached.0, output, ..Usage::default() };
        inclusive(counts.input.0 + counts.tool.0, known)
    });
    let thoughts = entry.thoughts.iter().flatten().filter_map(|thought| thought.timestamp);
    let tools = entry.tool_calls.iter().flatten().filter_map(|call| call.timestamp);
    found.push(Event::Message(Box::new(Message {
        id: entry.id.as_deref().map(Name::from),
        time: entry.timestamp,
        is_user: kind == "user",
        model: entry.model.as_deref().map(Name::from),
        usage: usage.transpose()?,
        first_thought: thoughts.min(),
        tools_done: tools.max(),
    })));
    Ok(())
}

fn parse<'a>(text: &'a [u8], found: &mut Found<'a, Event>) -> Result<(), ParseError> {
    json::each(text, |entry| add(entry, found))
        .map_err(|bad| if Keys::of(text).has("messages") { documents::lost(bad) } else { bad })
}

/// Keeps each message once, where it first stood and as it was last written.
fn without_rewrites(events: Vec<(u64, Event)>) -> Vec<(u64, Event)> {
    let (mut kept, mut places) = (Vec::new(), HashMap::default());
    for (line, event) in events {
        let place = match &event {
            Event::Message(message) => {
                message.id.clone().map(|id| *places.entry(id).or_insert(kept.len()))
            }
            _ => None,
        };
        match (place.and_then(|place| kept.get_mut(place)), event) {
            (Some((_, Event::Message(old))), Event::Message(new)) => {
                **old = Message { usage: new.usage.or(old.usage), ..*new }
            }
            (_, event) => kept.push((line, event)),
        }
    }
    kept
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let mut log = Log::default();
    let mut thread = Arc::new(Thread::new(FORMAT.name, Evidence::Usage, input.stem()));
    let (folder_project, spawner) = folders(&input.name);
    let events = documents::events(input, &mut log.bad_lines, parse);

    let (mut last, mut trigger, mut turn, mut tools_ran) = (None, None, false, false);
    let (mut request_before, mut request_of) = (HashMap::default(), HashMap::default());
    let mut compacted = false;
    for (line, event) in without_rewrites(events) {
        let message = match event {
            Event::Header { session, project, is_subagent } => {
                thread = Arc::new(Thread {
                    agent: if is_subagent { Agent::Subagent } else { Agent::Main },
                    branch: is_subagent.then(|| session.clone()),
                    project: folder_project.clone().or(project),
                    session: spawner.clone().filter(|_| is_subagent).unwrap_or(session),
                    ..Thread::clone(&thread)
                });
                continue;
            }
            // What was rewound stays billed.
            Event::Rewind(id) => {
                (last, tools_ran) = (request_before.get(&id).copied().unwrap_or(last), false);
                continue;
            }
            Event::History { ids, has_summary } => {
                let kept = ids.iter().rev().find_map(|id| request_of.get(id).copied());
                if kept.is_none() && has_summary && !compacted {
                    compacted = true;
                    log.unlogged_calls += 1;
                }
                last = kept.or(last);
                continue;
            }
            Event::Message(message) => *message,
        };
        request_before.extend(message.id.clone().map(|id| (id, last)));
        if message.is_user {
            // Later versions log the results of tools as a user's message.
            turn |= !std::mem::take(&mut tools_ran);
            trigger = message.time;
            continue;
        }
        let is_billed = message.usage.is_some_and(|usage| !usage.prompt().is_zero());
        log.unlogged_calls += usize::from(message.model.is_some() && !is_billed);
        if let Some(usage) = message.usage {
            let first_token = message.first_thought.or(message.time);
            let record = Record {
                id: message.id.as_deref().map(Box::from),
                time: message.time,
                start: trigger.filter(|&start| Some(start) <= first_token).or(first_token),
                first_token,
                end: message.time,
                ..Record::new(line, thread.clone(), message.model.unwrap_or_default())
            };
            if is_billed {
                log.records.push(Record {
                    bill: Some(Bill::of(usage)),
                    parent: last.map_or(Parent::None, Parent::Index),
                    turn: std::mem::take(&mut turn),
                    compacted: std::mem::take(&mut compacted),
                    ..record
                });
                last = Some(log.records.len() - 1);
                request_of.extend(message.id.zip(last));
            } else {
                // An answer without an input count is a request, but shows nothing of its prompt.
                log.records.push(record.standalone(Bill::of(usage)));
            }
        }
        (trigger, tools_ran) = (message.tools_done, message.tools_done.is_some());
    }
    log
}

/// The project and the parent session that a path `<project>/chats/[<parent>/]<file>` names.
fn folders(path: &str) -> (Option<Name>, Option<Name>) {
    let names = Path::new(path).iter().rev().skip(1).take(3).filter_map(|name| name.to_str());
    match names.collect::<Vec<_>>()[..] {
        ["chats", project, ..] => (Some(project.into()), None),
        [parent, "chats", project] => (Some(project.into()), Some(parent.into())),
        _ => (None, None),
    }
}
