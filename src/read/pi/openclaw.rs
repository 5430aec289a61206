//! OpenClaw's database, which holds the entries of its sessions as rows, some of them compressed.

use rusqlite::{Connection, Row};

use super::{Session, parse};
use crate::read::json::{self, ParseError};
use crate::read::record::Names;
use crate::read::sqlite::{self, Schema, bytes, name};
use crate::read::{DefaultLocation, Log};
use crate::text::plural;
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::warning::{Warning, WarningKind};

pub(in crate::read) const SCHEMA: Schema = Schema {
    columns: &[("transcript_events", "event_json"), ("session_windows", "session_key")],
    read,
};

pub(in crate::read) const HOME: DefaultLocation = DefaultLocation {
    variable: Some("OPENCLAW_STATE_DIR"),
    default: ".openclaw",
    inside: "agents/*/agent/openclaw-agent.sqlite",
};

/// OpenClaw compresses no entry that is larger.
const MAX_COMPRESSED_ENTRY_BYTES: usize = 4 << 20;

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let (mut log, mut names, mut number) = (Log::default(), Names::default(), 0);
    let mut entries =
        database.prepare("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq")?;
    let mut query = database.prepare("SELECT * FROM session_windows ORDER BY session_id")?;
    let mut windows = query.query([])?;
    while let Some(window) = windows.next()? {
        let id = name(window, "session_id").unwrap_or_default();
        let is_subagent = name(window, "session_key").is_some_and(|key| key.contains("subagent:"));
        let mut session = Session::new(Thread {
            agent: if is_subagent { Agent::Subagent } else { Agent::Main },
            ..Thread::new(super::FORMAT.name, Evidence::Usage, Name::clone(&id))
        });
        let mut rows = entries.query([&*id])?;
        while let Some(row) = rows.next()? {
            number += 1;
            let added = entry(row).and_then(|text| {
                json::each(&text, |entry| {
                    session.add(number, parse(entry, &mut names), &mut log);
                    Ok(())
                })
            });
            added.unwrap_or_else(|bad| {
                log.bad_lines.add(number, format!("session {id}: {}", bad.reason))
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
