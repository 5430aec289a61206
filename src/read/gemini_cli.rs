//! Gemini CLI chats: one document, or in later versions a header and a line for each change.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::documents::{self, Found};
use super::json::{self, Keys, ParseError, Text};
use super::raw::Raw;
use super::tool_calls;
use super::usage::{Count, Stated, inclusive};
use super::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record, drift};
use crate::trace::{Agent, Evidence, Name, Thread, ToolResult};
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
    #[serde(rename = "$patch")]
    patch: Option<Patch>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Option<Text<'a>>,

    id: Option<Text<'a>>,
    r#type: Option<Text<'a>>,
    timestamp: Option<Time>,
    model: Option<Text<'a>>,
    tokens: Option<Counts>,
    thoughts: Option<Vec<Stamped>>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
}

#[derive(Deserialize)]
struct Changes<'a> {
    #[serde(borrow)]
    messages: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Patch {
    remove_ids: Option<Vec<Name>>,
}

#[derive(Deserialize)]
struct Stamped {
    timestamp: Option<Time>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    timestamp: Option<Time>,
    #[serde(borrow)]
    name: Option<Raw<'a>>,
    result: Option<Raw<'a>>,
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
    /// These messages left the history, which is how later versions log the same.
    Removal(Vec<Name>),
    UnreadUsage,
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
    tool_results: Vec<ToolResult>,
}

fn add<'a>(entry: Entry<'a>, text: &[u8], found: &mut Found<'a, Event>) -> Result<(), ParseError> {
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
    let is_change = entry.session_id.is_some() || entry.set.is_some() || entry.patch.is_some();
    let is_message = matches!(entry.r#type.as_deref(), Some("user" | "gemini"));
    if !is_change && !is_message && entry.tokens.is_none() && drift::holds_usage(text) {
        found.push(Event::UnreadUsage);
    }
    if let Some(ids) = entry.patch.and_then(|patch| patch.remove_ids) {
        found.push(Event::Removal(ids));
    }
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
        found.push(Event::History {
            ids,
            has_summary: messages.iter().any(is_summary),
        });
    }
    Ok(())
}

fn add_message(entry: &Entry<'_>, found: &mut Found<'_, Event>) -> Result<(), ParseError> {
    let Some(kind @ ("user" | "gemini")) = entry.r#type.as_deref() else {
        if entry.tokens.is_some() {
            found.push(Event::UnreadUsage);
        }
        return Ok(());
    };
    let usage = entry.tokens.as_ref().map(|counts| {
        let output = counts.output.0 + counts.thoughts.0;
        let known = Usage {
            read: counts.cached.0,
            output,
            ..Usage::default()
        };
        inclusive(counts.input.0 + counts.tool.0, known)
    });
    let thoughts = entry
        .thoughts
        .iter()
        .flatten()
        .filter_map(|thought| thought.timestamp);
    let calls = entry.tool_calls.iter().flatten();
    let results = calls
        .clone()
        .map(|it| tool_calls::result(it.name, it.result));
    found.push(Event::Message(Box::new(Message {
        id: entry.id.as_deref().map(Name::from),
        time: entry.timestamp,
        is_user: kind == "user",
        model: entry.model.as_deref().map(Name::from),
        usage: usage.transpose()?,
        first_thought: thoughts.min(),
        tools_done: calls.filter_map(|call| call.timestamp).max(),
        tool_results: results.flatten().collect(),
    })));
    Ok(())
}

fn parse<'a>(text: &'a [u8], found: &mut Found<'a, Event>) -> Result<(), ParseError> {
    json::each(text, |entry| add(entry, text, found)).map_err(|bad| {
        if Keys::of(text).has("messages") {
            documents::lost(bad)
        } else {
            bad
        }
    })
}

/// Keeps each message once, where it first stood and as it was last written.
fn without_rewrites(events: Vec<(u64, Event)>) -> Vec<(u64, Event)> {
    let mut kept = Vec::new();
    let mut places = HashMap::default();
    for (line, event) in events {
        let place = match &event {
            Event::Message(message) => message
                .id
                .clone()
                .map(|id| *places.entry(id).or_insert(kept.len())),
            _ => None,
        };
        match (place.and_then(|place| kept.get_mut(place)), event) {
            (Some((_, Event::Message(old))), Event::Message(new)) => {
                **old = Message {
                    usage: new.usage.or(old.usage),
                    ..*new
                }
            }
            (_, event) => kept.push((line, event)),
        }
    }
    kept
}

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let (project, spawner) = folders(&input.name);
    let thread = Thread {
        project,
        ..Thread::new(FORMAT.name, Evidence::Usage, input.stem())
    };
    let mut chat = Chat {
        log: Log::default(),
        thread: Arc::new(thread),
        spawner,
        history: History::default(),
    };
    let events = documents::events(input, &mut chat.log.bad_lines, parse);
    without_rewrites(events)
        .into_iter()
        .for_each(|(line, event)| chat.add(line, event));
    if !chat.log.records.is_empty() {
        chat.log
            .unlogged
            .add_uncounted("Gemini CLI's helper calls such as routing");
    }
    chat.log
}

struct Chat {
    log: Log,
    thread: Arc<Thread>,
    /// The session that the file's folder names as the parent.
    spawner: Option<Name>,
    history: History,
}

/// What the next request will continue. Requests are indices of the log's records.
#[derive(Default)]
struct History {
    last_request: Option<usize>,
    last_message: Option<Name>,
    /// For each message, the last request before it.
    request_before: HashMap<Name, Option<usize>>,
    /// For each reply that was not removed, the request that it answered.
    request_of: HashMap<Name, usize>,
    /// When the message or tool result came that sets off the next request.
    trigger: Option<Time>,
    tools_ran: bool,
    turn: bool,
    compacted: bool,
}

impl Chat {
    fn add(&mut self, line: u64, event: Event) {
        let history = &mut self.history;
        match event {
            Event::Header {
                session,
                project,
                is_subagent,
            } => {
                let spawner = if is_subagent {
                    self.spawner.clone()
                } else {
                    None
                };
                self.thread = Arc::new(Thread {
                    agent: if is_subagent {
                        Agent::Subagent
                    } else {
                        Agent::Main
                    },
                    branch: is_subagent.then(|| session.clone()),
                    project: self.thread.project.clone().or(project),
                    session: spawner.unwrap_or(session),
                    ..Thread::clone(&self.thread)
                });
            }
            // What was rewound stays billed.
            Event::Rewind(id) => {
                if let Some(&before) = history.request_before.get(&id) {
                    history.last_request = before;
                }
                history.tools_ran = false;
            }
            Event::History { ids, has_summary } => {
                match ids.iter().rev().find_map(|id| history.request_of.get(id)) {
                    Some(&kept) => history.last_request = Some(kept),
                    None if has_summary => self.add_compression(),
                    None => {}
                }
            }
            Event::Removal(ids) => self.remove(&ids),
            Event::Message(message) => self.add_message(line, *message),
            Event::UnreadUsage => self.log.drift.add_unread_line(line),
        }
    }

    /// A compression logs its summary, and then removes the oldest messages. Any other removal takes
    /// back the newest ones.
    fn remove(&mut self, ids: &[Name]) {
        let history = &mut self.history;
        let oldest = history.request_of.values().min().copied();
        let removed: Vec<usize> = ids
            .iter()
            .filter_map(|id| history.request_of.remove(id))
            .collect();
        let keeps_newest = history
            .last_message
            .as_ref()
            .is_some_and(|id| !ids.contains(id));
        if keeps_newest && oldest.is_some_and(|oldest| removed.contains(&oldest)) {
            self.add_compression();
        } else if history
            .last_request
            .is_some_and(|last| removed.contains(&last))
        {
            history.last_request = history.request_of.values().max().copied();
        }
    }

    fn add_compression(&mut self) {
        if !std::mem::replace(&mut self.history.compacted, true) {
            self.log.unlogged.add("Gemini CLI's compressions", 1);
        }
    }

    fn add_message(&mut self, line: u64, message: Message) {
        let history = &mut self.history;
        history
            .request_before
            .extend(message.id.clone().map(|id| (id, history.last_request)));
        history.last_message = message.id.clone();
        if message.is_user {
            // Later versions log the results of tools as a user's message.
            history.turn |= !std::mem::take(&mut history.tools_ran);
            history.trigger = message.time;
            return;
        }
        let is_billed = message.usage.is_some_and(|usage| !usage.prompt().is_zero());
        if message.model.is_some() && !is_billed {
            self.log.unlogged.add("some of Gemini CLI's replies", 1);
        }
        if let Some(usage) = message.usage {
            let first_token = message.first_thought.or(message.time);
            let record = Record {
                id: message.id.as_deref().map(Box::from),
                time: message.time,
                start: history
                    .trigger
                    .filter(|&start| Some(start) <= first_token)
                    .or(first_token),
                first_token,
                end: message.time,
                ..Record::new(line, self.thread.clone(), message.model.unwrap_or_default())
            };
            if is_billed {
                let index = self.log.records.len();
                self.log.records.push(Record {
                    bill: Some(Bill::of(usage)),
                    parent: history
                        .last_request
                        .replace(index)
                        .map_or(Parent::None, Parent::Index),
                    turn: std::mem::take(&mut history.turn),
                    compacted: std::mem::take(&mut history.compacted),
                    tool_results: message.tool_results,
                    ..record
                });
                history.request_of.extend(message.id.map(|id| (id, index)));
            } else {
                // An answer without an input count is a request, but shows nothing of its prompt.
                self.log.records.push(record.standalone(Bill::of(usage)));
            }
        }
        history.trigger = message.tools_done;
        history.tools_ran = message.tools_done.is_some();
    }
}

/// The project and the parent session that a path `<project>/chats/[<parent>/]<file>` names.
fn folders(path: &str) -> (Option<Name>, Option<Name>) {
    let names = Path::new(path)
        .iter()
        .rev()
        .skip(1)
        .take(3)
        .filter_map(|name| name.to_str());
    match names.collect::<Vec<_>>()[..] {
        ["chats", project, ..] => (Some(project.into()), None),
        [parent, "chats", project] => (Some(project.into()), Some(parent.into())),
        _ => (None, None),
    }
}
