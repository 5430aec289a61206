//! What sets OpenClaw apart from pi: the marks in its session files, and its database, which holds
//! the entries of its sessions as rows, some of them compressed.

use std::path::Path;

use memchr::memmem;
use rusqlite::{Connection, Row};

use super::{Session, parse};
use crate::read::drift::Tested;
use crate::read::json::{self, ParseError};
use crate::read::record::Names;
use crate::read::sqlite::{self, Schema, bytes, name};
use crate::read::{DefaultLocation, Input, Log};
use crate::text::plural;
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::warning::{Warning, WarningKind};

pub(in crate::read) const SCHEMA: Schema = Schema {
    columns: &[
        ("transcript_events", "event_json"),
        ("session_windows", "session_key"),
    ],
    // The last two hold sums and copies of the transcripts' usage.
    known_tables: &[
        "transcript_events",
        "session_nodes",
        "trajectory_runtime_events",
    ],
    read,
};

pub(in crate::read) const HOME: DefaultLocation = DefaultLocation {
    variable: Some("OPENCLAW_STATE_DIR"),
    default: ".openclaw",
    inside: "agents/*/agent/openclaw-agent.sqlite",
};

pub(in crate::read) const CLIENT: &str = "openclaw";

/// Its first number is the year, so the next one may be only days away.
const TESTED: Tested = Tested {
    name: "OpenClaw",
    version: "2026.9.6",
    far: &[2],
};

/// OpenClaw compresses no entry that is larger.
const MAX_COMPRESSED_ENTRY_BYTES: usize = 4 << 20;

/// Whether a session file is OpenClaw's, by its folder or by entries that pi never writes.
pub(super) fn wrote(input: &Input<'_>) -> bool {
    const MARKS: [&str; 3] = [
        r#""model-snapshot""#,
        r#""openclaw.cache-ttl""#,
        r#""__openclaw""#,
    ];
    let folders: Vec<_> = Path::new(&*input.name)
        .iter()
        .rev()
        .skip(1)
        .take(3)
        .collect();
    matches!(folders[..], [sessions, _, agents] if sessions == "sessions" && agents == "agents")
        || MARKS
            .iter()
            .any(|mark| memmem::find(&input.head, mark.as_bytes()).is_some())
}

pub(in crate::read) fn agent(session_key: Option<&str>) -> Agent {
    if session_key.is_some_and(|key| key.contains("subagent:")) {
        Agent::Subagent
    } else {
        Agent::Main
    }
}

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let mut log = Log::default();
    let mut names = Names::default();
    let mut number = 0;
    let version = "SELECT max(app_version) FROM schema_meta";
    if let Ok(version) = database.query_row(version, [], |row| row.get::<_, String>(0)) {
        log.drift.check_version(&TESTED, &version);
    }
    let mut entries =
        database.prepare("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq")?;
    let mut query = database.prepare("SELECT * FROM session_windows ORDER BY session_id")?;
    let mut windows = query.query([])?;
    while let Some(window) = windows.next()? {
        let id = name(window, "session_id").unwrap_or_default();
        let mut session = Session::new(Thread {
            agent: agent(name(window, "session_key").as_deref()),
            ..Thread::new(CLIENT, Evidence::Usage, Name::clone(&id))
        });
        let mut rows = entries.query([&*id])?;
        while let Some(row) = rows.next()? {
            number += 1;
            let added = entry(row).and_then(|text| {
                json::each(&text, |entry| {
                    session.add(number, parse(entry, &text, &mut names), &mut log);
                    Ok(())
                })
            });
            added.unwrap_or_else(|bad| {
                log.bad_lines
                    .add(number, format!("session {id}: {}", bad.reason))
            });
        }
    }
    warn_of_cold_storage(database, &mut log)?;
    Ok(log)
}

fn entry(row: &Row<'_>) -> Result<Vec<u8>, ParseError> {
    match bytes(row, "event_zstd") {
        [] => Ok(bytes(row, "event_json").to_vec()),
        packed => zstd::bulk::decompress(packed, MAX_COMPRESSED_ENTRY_BYTES)
            .map_err(|cause| cause.to_string().into()),
    }
}

fn warn_of_cold_storage(database: &Connection, log: &mut Log) -> rusqlite::Result<()> {
    if !sqlite::has(database, "session_transcript_cold_archives", "session_id")? {
        return Ok(());
    }
    let query = "SELECT count(*) FROM session_transcript_cold_archives";
    let count: u32 = database.query_row(query, [], |row| row.get(0))?;
    if count > 0 {
        let sessions = plural(count as usize, "session");
        let message = format!(
            "not counted: {sessions} in OpenClaw's cold storage. Opening one in OpenClaw restores it"
        );
        log.warn(Warning::new(WarningKind::ColdStorage, message));
    }
    Ok(())
}
