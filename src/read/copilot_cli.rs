//! GitHub Copilot CLI's `session-store.db`, which has a row for each call. The `events.jsonl` of each
//! session repeats them.

use foldhash::HashMap;
use rusqlite::{Connection, Row};

use super::conversation::{Conversation, note_not_recorded, note_unsplit_writes, start_before};
use super::drift::Tested;
use super::sqlite::{Schema, bytes, check_schema_version, get, inclusive_usage, name};
use super::{Bill, DefaultLocation, Log, Record};
use crate::units::{Duration, Time, Usage};

pub(super) const SCHEMA: Schema = Schema {
    columns: &[
        ("assistant_usage_events", "input_tokens"),
        ("sessions", "cwd"),
        ("turns", "session_id"),
    ],
    known_tables: &["assistant_usage_events"],
    read,
};

pub(super) const HOME: DefaultLocation = DefaultLocation {
    variable: Some("COPILOT_HOME"),
    default: ".copilot",
    inside: "session-store.db",
};

/// Copilot CLI 1.0.102 writes this version. The database does not name the release.
const TESTED: Tested = Tested {
    name: "Copilot CLI's database schema",
    version: "8",
    far: &[5],
};

const CALLS: &str = "SELECT calls.*, sessions.cwd FROM assistant_usage_events AS calls
    LEFT JOIN sessions ON sessions.id = calls.session_id ORDER BY calls.id";
const HAS_TURNS_WITHOUT_CALLS: &str = "SELECT count(*) > 0 FROM turns
    WHERE session_id NOT IN (SELECT session_id FROM assistant_usage_events)";

const NO_PROVIDER: &str = "Copilot CLI's database does not say who served a call, so dollars are \
    the prices of the model's own API, not what a Copilot plan charges";

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let mut log = Log::default();
    check_schema_version(database, &TESTED, &mut log);
    let mut threads = HashMap::default();
    let mut query = database.prepare(CALLS)?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let number = get(row, "id").map_or(0, i64::unsigned_abs);
        let session = name(row, "session_id").unwrap_or_default();
        let thread = threads
            .entry((session, name(row, "agent_id")))
            .or_insert_with_key(|(session, agent)| {
                Conversation::new(
                    "copilot-cli",
                    session.clone(),
                    agent.clone(),
                    name(row, "cwd"),
                )
            });
        match call(row, number, thread) {
            Ok(Some(record)) => log.records.push(record),
            Ok(None) => log.unlogged.add("some of Copilot CLI's replies", 1),
            Err(reason) => log.bad_lines.add(number, reason),
        }
    }
    if database.query_row(HAS_TURNS_WITHOUT_CALLS, [], |row| row.get(0))? {
        log.unlogged.add_uncounted("some of Copilot CLI's sessions");
    }
    note_not_recorded(&mut log, NO_PROVIDER);
    note_unsplit_writes(&mut log, "Copilot CLI");
    Ok(log)
}

/// The call of a row, unless it has no counts. The output count includes reasoning.
fn call(row: &Row<'_>, number: u64, thread: &mut Conversation) -> Result<Option<Record>, String> {
    let usage = inclusive_usage(row)?;
    if usage == Usage::default() {
        return Ok(None);
    }
    let length = |column| get(row, column).map(|millis: f64| Duration::from_millis(millis as u64));
    let end: Time = get::<String>(row, "created_at")
        .unwrap_or_default()
        .parse()?;
    let start = start_before(end, length("duration_ms").unwrap_or_default());
    let record = Record {
        id: Some(format!("copilot-cli:{number}@{end}").into()),
        effort: name(row, "reasoning_effort"),
        time: Some(start),
        first_token: length("time_to_first_token_ms").map(|wait| start + wait),
        end: Some(end),
        ..thread.record(number, name(row, "model").unwrap_or_default())
    };
    let initiator = bytes(row, "initiator");
    thread.turn |= initiator == b"user";
    Ok(Some(match initiator {
        b"user" | b"agent" | b"sub-agent" | b"" => thread.call(record, usage),
        b"compaction" => thread.summary(record, usage),
        _ => record.standalone(Bill::of(usage)),
    }))
}
