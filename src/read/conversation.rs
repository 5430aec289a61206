//! What the readers of agents that log a thread as a plain row of calls have in common.

use std::mem::take;
use std::sync::Arc;

use super::{Bill, Log, Record};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::{Duration, Time, Usage};
use crate::warning::{Warning, WarningKind};

/// One thread, and what has happened in it since its last call.
pub(super) struct Conversation {
    thread: Arc<Thread>,
    pub turn: bool,
    pub compacted: bool,
}

impl Conversation {
    /// The main thread of a session, or that of the subagent with this id.
    pub fn new(
        client: &str,
        session: Name,
        subagent: Option<Name>,
        project: Option<Name>,
    ) -> Conversation {
        let agent = match subagent {
            Some(_) => Agent::Subagent,
            None => Agent::Main,
        };
        let thread = Thread {
            agent,
            branch: subagent,
            project,
            ..Thread::new(client, Evidence::Usage, session)
        };
        Conversation {
            thread: Arc::new(thread),
            turn: false,
            compacted: false,
        }
    }

    /// A record in this thread that has no bill yet.
    pub fn record(&self, line: u64, model: Name) -> Record {
        Record::new(line, self.thread.clone(), model)
    }

    /// `record` as the thread's next call. What opens a subagent's turn is no person's message.
    pub fn call(&mut self, record: Record, usage: Usage) -> Record {
        Record {
            bill: Some(Bill::of(usage)),
            turn: take(&mut self.turn) && self.thread.agent == Agent::Main,
            compacted: take(&mut self.compacted),
            ..record
        }
    }

    /// `record` as the call that summarised the thread's history.
    pub fn summary(&mut self, record: Record, usage: Usage) -> Record {
        self.compacted = true;
        record.standalone(Bill::of(usage))
    }
}

/// Says what a client left out of the calls that were read, if there are any.
pub(super) fn note_not_recorded(log: &mut Log, message: &str) {
    if !log.records.is_empty() {
        log.warn(Warning::new(WarningKind::NotRecorded, message));
    }
}

/// Says that a client has one count for the writes of both TTLs, if its log has writes.
pub(super) fn note_unsplit_writes(log: &mut Log, title: &str) {
    let mut bills = log.records.iter().flat_map(|record| &record.bill);
    if bills.any(|bill| !bill.usage.write_short.is_zero()) {
        let message = format!("{title} logs no TTL for cache writes, so they are priced as short");
        note_not_recorded(log, &message);
    }
}

/// When a call began that took `length` and ended at `end`.
pub(super) fn start_before(end: Time, length: Duration) -> Time {
    Time::from_unix_millis(end.unix_millis().saturating_sub_unsigned(length.millis()))
}
