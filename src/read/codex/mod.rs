//! Codex rollouts: one thread a file. Every version bills a call in a `token_count` event, which has
//! no id or model. Later versions first write a `token_usage_record`, which has both, and which
//! compactions get too.

mod line;

use std::sync::Arc;

use line::{Event, Meta, UsageRecord};

use super::drift::{Tested, version_numbers};
use super::json::Keys;
use super::tool_calls::ToolCalls;
use super::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record, lines};
use crate::trace::{Evidence, Name, Tariff, Thread};
use crate::units::{Duration, Time, Tokens, Usage};

pub(super) const FORMAT: Format = Format {
    name: "codex",
    detector: Detector::Keys(recognises),
    read,
    default_locations: &[
        DefaultLocation {
            variable: Some("CODEX_HOME"),
            default: ".codex",
            inside: "sessions",
        },
        DefaultLocation {
            variable: Some("CODEX_HOME"),
            default: ".codex",
            inside: "archived_sessions",
        },
    ],
};

const TESTED: Tested = Tested {
    name: "Codex",
    version: "0.177.3",
    far: &[1, 40],
};

/// A fork begins with a copy of its parent's events, stamped as fast as they can be written.
const COPY_WINDOW: Duration = Duration::from_secs(2);
const COPY_PACE: Duration = Duration::from_millis(100);

/// The first version that is known to write usage records.
const RECORDS_SINCE: [u32; 2] = [0, 154];

fn recognises(keys: &Keys<'_>) -> bool {
    let kinds = [
        "session_meta",
        "turn_context",
        "event_msg",
        "response_item",
        "token_usage_record",
    ];
    keys.has("payload")
        && keys
            .text("type")
            .is_some_and(|kind| kinds.contains(&&*kind))
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut rollout = Rollout::new(input.stem());
    let events = lines::events(input, &mut rollout.log.bad_lines, |text, sink| {
        if context.bills_only && line::bills_nothing(text) {
            return Ok(());
        }
        line::parse(text, context.strict, sink)
    });
    let events: Vec<_> = events.collect();
    rollout.has_records = events
        .iter()
        .any(|(_, (_, event))| matches!(event, Event::Record(_)));
    for (line, (time, event)) in events {
        rollout.add(line, time, event);
    }
    rollout.tool_calls.finish(&mut rollout.log.records);
    rollout.log
}

/// What is known of a request before its usage is logged.
#[derive(Default)]
struct Pending {
    start: Option<Time>,
    first_token: Option<Time>,
    end: Option<Time>,
    turn: bool,
    compacted: bool,
}

struct Rollout {
    log: Log,
    thread: Arc<Thread>,
    /// The thread's own id, or the file's name until a `session_meta` gives it.
    id: Name,
    has_meta: bool,
    has_records: bool,
    opened: Option<Time>,
    forked_from: Option<Name>,
    spawned_by: Option<Name>,
    version: Option<Name>,
    model: Name,
    tariff: Tariff,

    pending: Pending,
    /// The request after `pending`, since a `token_count` may follow the tool output that starts it.
    next: Pending,
    parent: Parent,
    /// The running total of the latest `token_count`. An event that repeats it is no new call.
    total: Option<Tokens>,
    /// Whether a usage record has already billed the call that the next `token_count` reports.
    is_recorded: bool,
    last_copy: Option<Time>,
    tool_calls: ToolCalls,
}

impl Rollout {
    fn new(file: Name) -> Rollout {
        Rollout {
            log: Log::default(),
            thread: Arc::new(Thread::new(FORMAT.name, Evidence::Usage, file.clone())),
            id: file,
            has_meta: false,
            has_records: false,
            opened: None,
            forked_from: None,
            spawned_by: None,
            version: None,
            model: Name::default(),
            tariff: Tariff::default(),
            pending: Pending::default(),
            next: Pending::default(),
            parent: Parent::Previous,
            total: None,
            is_recorded: false,
            last_copy: None,
            tool_calls: ToolCalls::default(),
        }
    }

    fn add(&mut self, line: u64, time: Option<Time>, event: Event) {
        match event {
            Event::Meta(meta) => self.add_meta(time, *meta),
            Event::Model(model) => self.model = model,
            Event::Tier(tariff) => self.tariff = tariff,
            // A reply that an earlier turn left unbilled was cut off, or was copied from a parent.
            Event::TurnStart => {
                let next = std::mem::take(&mut self.next);
                self.pending.turn |= next.turn;
                self.pending = Pending {
                    start: time,
                    first_token: None,
                    end: None,
                    ..self.pending
                };
            }
            Event::Input { human } => self.add_input(time, human),
            Event::ToolResult(result) => {
                self.tool_calls.returned([result]);
                self.add_input(time, false);
            }
            Event::Output(call) => {
                // A reply is logged before its usage, so its record will be the next one.
                self.tool_calls.called(self.log.records.len(), call);
                self.pending.first_token = self.pending.first_token.or(time);
                self.pending.end = time;
            }
            Event::Compaction { is_recorded } => {
                self.pending.compacted = true;
                if !is_recorded && !self.is_copy(time) {
                    self.log.unlogged.add("Codex's compactions", 1);
                }
            }
            Event::Record(record) => self.add_record(line, time, *record),
            Event::Count { total, last } => self.add_count(line, time, total, *last),
            Event::UnreadUsage => self.log.drift.add_unread_line(line),
        }
    }

    /// The first `session_meta` is the thread's own. One with another id is its parent's.
    fn add_meta(&mut self, time: Option<Time>, meta: Meta) {
        self.log
            .drift
            .check_version(&TESTED, meta.version.as_deref().unwrap_or_default());
        if !self.has_meta && !meta.id.is_empty() {
            self.has_meta = true;
            self.opened = time;
            self.thread = Arc::new(meta.thread);
            self.id = meta.id;
            self.forked_from = meta.forked_from;
            self.spawned_by = meta.spawned_by;
            self.version = meta.version;
        } else if meta.id != self.id {
            self.forked_from.get_or_insert(meta.id);
        }
    }

    fn add_input(&mut self, time: Option<Time>, human: bool) {
        // A person's message after an unbilled reply means that the reply was cut off.
        if human && self.next.start.is_none() {
            self.pending.first_token = None;
            self.pending.end = None;
        }
        let is_answered = self.pending.first_token.is_some();
        let request = if is_answered {
            &mut self.next
        } else {
            &mut self.pending
        };
        request.start = time;
        request.turn |= human;
    }

    /// Whether an event that names no thread was copied from the parent. Copies come before the
    /// thread's own first call. In a thread without usage records only their times give them away: a
    /// copy keeps its first time, which is older than the file, or is stamped as a fork opens.
    fn is_copy(&self, time: Option<Time>) -> bool {
        let has_parent = self.forked_from.is_some() || self.spawned_by.is_some();
        if !has_parent || !self.log.records.is_empty() {
            return false;
        }
        // An older version may have begun the thread, and then its first calls have no records.
        let version = version_numbers(self.version.as_deref().unwrap_or_default());
        if self.has_records && version.ge(RECORDS_SINCE) {
            return true;
        }
        let within = |since: Option<Time>, limit| {
            time.zip(since)
                .is_some_and(|(time, since)| time - since <= limit)
        };
        if self.forked_from.is_some() {
            return within(self.opened, COPY_WINDOW) || within(self.last_copy, COPY_PACE);
        }
        time.is_some() && time < self.opened
    }

    fn add_record(&mut self, line: u64, time: Option<Time>, record: UsageRecord) {
        self.is_recorded = true;
        if self.has_meta && record.thread.is_some_and(|thread| thread != self.id) {
            return self.pass_over_copy(time, record.id);
        }
        // A socket's opening call, which generates nothing, is billed nothing.
        if record.usage != Usage::default() {
            let model = record.model.unwrap_or_else(|| self.model.clone());
            self.add_call(line, time, record.id, model, record.usage);
        }
    }

    fn add_count(&mut self, line: u64, time: Option<Time>, total: Option<Tokens>, last: Usage) {
        if (total.is_some() && total == self.total) || last.prompt().is_zero() {
            return;
        }
        self.total = total;
        if std::mem::take(&mut self.is_recorded) {
            return;
        }
        let id_in = |thread: &Name| total.map(|total| format!("{thread}:{}", total.0).into());
        if self.is_copy(time) {
            let origin = self.forked_from.as_ref().or(self.spawned_by.as_ref());
            self.pass_over_copy(time, origin.and_then(id_in));
        } else {
            self.add_call(line, time, id_in(&self.id), self.model.clone(), last);
        }
    }

    /// Bills nothing for a parent's call, but lets the thread's own first call continue it.
    fn pass_over_copy(&mut self, time: Option<Time>, id: Option<Box<str>>) {
        self.pending = std::mem::take(&mut self.next);
        self.last_copy = time;
        self.tool_calls.forget(self.log.records.len());
        self.parent = id.map_or(Parent::Previous, Parent::Id);
    }

    fn add_call(
        &mut self,
        line: u64,
        time: Option<Time>,
        id: Option<Box<str>>,
        model: Name,
        usage: Usage,
    ) {
        let request = std::mem::replace(&mut self.pending, std::mem::take(&mut self.next));
        let parent = std::mem::replace(&mut self.parent, Parent::Index(self.log.records.len()));
        self.log.records.push(Record {
            id,
            version: self.version.clone(),
            time,
            start: request.start.or(request.first_token),
            first_token: request.first_token,
            end: request.end,
            bill: Some(Bill {
                tariff: self.tariff,
                ..Bill::of(usage)
            }),
            parent,
            turn: request.turn,
            compacted: request.compacted,
            ..Record::new(line, self.thread.clone(), model)
        });
    }
}
