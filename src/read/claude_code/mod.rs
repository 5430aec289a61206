//! Claude Code transcripts: a tree of records linked by `parentUuid`, with a line for each content
//! block of a reply. The output of `claude -p` has the same messages, without the links.

mod line;
mod stream;

use std::sync::Arc;

use foldhash::HashMap;
use line::{Event, Reply, What};
use stream::Streams;

use super::drift::Tested;
use super::json::Keys;
use super::record::{IdHash, Output};
use super::tool_calls::ToolCalls;
use super::{Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record, lines};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::{Duration, Time, Tokens};

pub(super) const FORMAT: Format = Format {
    name: "claude-code",
    detector: Detector::Keys(recognises),
    read,
    default_locations: &[
        DefaultLocation {
            variable: Some("CLAUDE_CONFIG_DIR"),
            default: ".claude",
            inside: "projects",
        },
        DefaultLocation {
            variable: Some("CLAUDE_CONFIG_DIR"),
            default: ".config/claude",
            inside: "projects",
        },
    ],
};

const TESTED: Tested = Tested {
    name: "Claude Code",
    version: "2.1.218",
    far: &[1, 2, 400],
};

/// A reply this long after the record before it was not sent then: the client was asleep or waiting.
const LONGEST_WAIT: Duration = Duration::from_mins(15);

fn recognises(keys: &Keys<'_>) -> bool {
    let kind = keys.text("type");
    ["parentUuid", "isSidechain", "leafUuid"]
        .iter()
        .any(|key| keys.has(key))
        || kind.as_deref() == Some("file-history-snapshot")
        || (kind.is_some() && keys.has("sessionId"))
        || (kind.as_deref() == Some("assistant") && keys.has("message"))
        || (matches!(kind.as_deref(), Some("system" | "stream_event"))
            && keys.has("session_id")
            && keys.has("uuid"))
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut tree = Tree {
        file: input.stem(),
        ..Tree::default()
    };
    let parse = |line: &[u8], sink: &mut _| {
        if context.bills_only && line::bills_nothing(line) {
            return Ok(());
        }
        line::parse(line, context, sink)
    };
    tree.log.bad_lines = lines::each_event(input, parse, |number, event| tree.add(number, event));
    tree.tool_calls.finish(&mut tree.log.records);
    tree.streams.finish(&mut tree.log);
    // A session that was resumed spans several versions, and ends with the newest.
    if let Some(version) = tree
        .log
        .records
        .last()
        .and_then(|record| record.version.as_ref())
    {
        tree.log.drift.check_version(&TESTED, version);
    }
    tree.log
}

/// What has happened on the path from the root to some record.
#[derive(Clone, Copy, Default)]
struct Path {
    /// The last request on it.
    request: Option<u32>,
    /// The time of the last record since that request: about when the next one starts.
    time: Option<Time>,
    renewed: Option<Time>,
    turn: bool,
    compacted: bool,
    compacted_by_hand: bool,
    /// The line of its root, which names a subagent that has no id.
    root: u32,
}

#[derive(Default)]
struct Tree {
    file: Name,
    log: Log,
    paths: HashMap<u64, Path>,
    latest: Path,
    /// The path to the latest message of each sequence that has no links.
    sequences: HashMap<Name, Path>,
    streams: Streams,
    tool_calls: ToolCalls,
    /// The record of each reply, by id and prompt size, since some gateways give every reply one id.
    replies: HashMap<(IdHash, Tokens), usize>,
    threads: HashMap<(Name, Option<Name>), Arc<Thread>>,
    /// The project of each session.
    projects: HashMap<Name, Option<Name>>,
}

impl Tree {
    fn add(&mut self, number: u64, event: Event) {
        let root = Path {
            root: number as u32,
            ..Path::default()
        };
        let mut path = match (&event.sequence, event.parent) {
            (Some(sequence), _) => self.sequences.get(sequence).copied().unwrap_or(root),
            (None, Some(parent)) => self.paths.get(&parent).copied().unwrap_or(self.latest),
            (None, None) => root,
        };
        let trigger = path.time;
        path.time = event.time.or(path.time);
        match event.what {
            What::Reply(mut reply) => {
                let calls = std::mem::take(&mut reply.calls);
                let request = self.reply(
                    number,
                    *reply,
                    event.time,
                    Path {
                        time: trigger,
                        ..path
                    },
                );
                self.tool_calls.called(request, calls);
                path = Path {
                    request: Some(request as u32),
                    root: path.root,
                    ..Path::default()
                };
            }
            What::HumanMessage => path.turn = true,
            What::ToolResults(results) => self.tool_calls.returned(results),
            What::Compaction {
                calls_model,
                by_hand,
            } => {
                path.compacted_by_hand = by_hand;
                path.compacted = true;
                self.log
                    .unlogged
                    .add("Claude Code's compactions", usize::from(calls_model));
            }
            What::AwaySummary => {
                path.renewed = event.time;
                self.log.unlogged.add("Claude Code's away summaries", 1);
            }
            What::Delta(counts) => {
                if let Some(request) = path.request {
                    stream::complete(&mut self.log.records[request as usize], *counts);
                }
            }
            What::Sums(sums) => {
                self.streams.end_turn(*sums, &mut self.log);
                path.turn = true;
            }
            What::UnreadUsage => self.log.drift.add_unread_line(number),
            What::Other => {}
        }
        match event.sequence {
            Some(sequence) => drop(self.sequences.insert(sequence, path)),
            None => {
                self.paths.extend(event.uuid.map(|uuid| (uuid, path)));
                self.latest = path;
            }
        }
    }

    /// Adds a reply's first line as a record, or merges a later one. Returns the record's index.
    fn reply(&mut self, number: u64, mut reply: Reply, time: Option<Time>, path: Path) -> usize {
        let thread = self.thread(&reply, path);
        let key = reply
            .id
            .as_deref()
            .map(|id| (IdHash::of(id), reply.bill.usage.prompt()));
        let known = key.as_ref().and_then(|key| self.replies.get(key).copied());
        let extras = std::mem::take(&mut reply.extras);
        let is_unfinished = reply.is_streamed && !reply.has_stopped;
        let output = if is_unfinished {
            Output::StandIn
        } else {
            Output::Final
        };
        let index = if let Some(index) = known {
            let record = &mut self.log.records[index];
            // Earlier lines hold the output count of the stream's start.
            if record
                .bill
                .as_ref()
                .is_none_or(|bill| bill.usage.output <= reply.bill.usage.output)
            {
                record.bill = Some(reply.bill);
            }
            record.output = record.output.max(output);
            // A stream's `message_start` has no time.
            record.time = record.time.or(time);
            record.first_token = record.first_token.or(time);
            record.end = record.end.max(time);
            record.miss_label = record.miss_label.take().or(reply.miss_label);
            index
        } else {
            let index = self.log.records.len();
            self.replies.extend(key.map(|key| (key, index)));
            if reply.is_streamed {
                self.streams.add_call(thread.session.clone(), index);
            }
            let waited = |start: &Time| {
                time.is_none_or(|time| *start <= time && time - *start <= LONGEST_WAIT)
            };
            self.log.records.push(Record {
                provider: reply.id.as_deref().and_then(provider_of),
                id: reply.id,
                request_id: reply.request_id,
                version: reply.version,
                effort: reply.effort,
                time,
                start: path.time.filter(waited),
                first_token: time,
                end: time,
                renewed: path.renewed,
                bill: Some(reply.bill),
                output,
                miss_label: reply.miss_label,
                parent: path
                    .request
                    .map_or(Parent::Previous, |at| Parent::Index(at as usize)),
                turn: path.turn,
                compacted: path.compacted,
                compacted_by_hand: path.compacted_by_hand,
                ..Record::new(number, thread, reply.model)
            });
            index
        };
        let extras: Vec<Record> = self.log.records[index].inner_calls(extras).collect();
        self.log.records.extend(extras);
        index
    }

    fn thread(&mut self, reply: &Reply, path: Path) -> Arc<Thread> {
        let session = reply.session.clone().unwrap_or_else(|| self.file.clone());
        let branch = reply.sidechain.then(|| {
            reply
                .agent
                .clone()
                .unwrap_or_else(|| format!("{}:{}", self.file, path.root).into())
        });
        let thread = self
            .threads
            .entry((session.clone(), branch.clone()))
            .or_insert_with(|| {
                // The working directory moves during a session; its first value names the project.
                let project = self
                    .projects
                    .entry(session.clone())
                    .or_insert(reply.project.clone());
                Arc::new(Thread {
                    agent: if reply.sidechain {
                        Agent::Subagent
                    } else {
                        Agent::Main
                    },
                    branch,
                    project: project.clone(),
                    ..Thread::new(FORMAT.name, Evidence::Usage, session)
                })
            });
        thread.clone()
    }
}

/// A cloud puts its own tag into a reply's id, as in `msg_bdrk_01AB`.
fn provider_of(id: &str) -> Option<Name> {
    let (tag, _) = id.strip_prefix("msg_")?.split_once('_')?;
    (tag.len() == 4).then(|| tag.into())
}
