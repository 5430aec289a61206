//! Agents' SQLite databases, opened without creating or changing a file beside them.
//!
//! A read-only connection is not enough: in WAL mode it creates `-wal` and `-shm` files, and writes
//! to the second.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row};
use serde_json::json;

use super::drift::Tested;
use super::record::Refusal;
use super::usage::{MAX_TOKENS, inclusive};
use super::{
    Context, Detector, Format, Input, Log, copilot_cli, drift, goose, hermes, opencode, pi,
};
use crate::trace::Name;
use crate::units::{Tokens, Usage};

pub(super) const FORMAT: Format = Format {
    name: "SQLite (Copilot CLI, Goose, Hermes Agent, OpenClaw, OpenCode)",
    detector: Detector::Head(|input, _| input.head.starts_with(b"SQLite format 3\0")),
    read,
    default_locations: &[
        hermes::HOME,
        hermes::PROFILES,
        pi::openclaw::HOME,
        opencode::database::HOME,
        copilot_cli::HOME,
        goose::HOME,
    ],
};

const SCHEMAS: [Schema; 6] = [
    copilot_cli::SCHEMA,
    goose::SCHEMA,
    hermes::SCHEMA,
    pi::openclaw::SCHEMA,
    opencode::database::SCHEMA_V2,
    opencode::database::SCHEMA_V1,
];

/// One agent's database.
pub(super) struct Schema {
    /// The tables and columns that it is recognised by.
    pub columns: &'static [(&'static str, &'static str)],
    /// The tables whose usage is read, or repeats what is read. Usage in any other gets a warning.
    pub known_tables: &'static [&'static str],
    pub read: fn(&Connection) -> rusqlite::Result<Log>,
}

impl Schema {
    pub fn fits(&self, database: &Connection) -> rusqlite::Result<bool> {
        let found = self
            .columns
            .iter()
            .map(|&(table, column)| has(database, table, column));
        Ok(!found.collect::<Result<Vec<_>, _>>()?.contains(&false))
    }
}

/// How many rows of an unknown table are searched for usage.
const ROWS_SEARCHED: usize = 50;

const LOCK_WAIT: Duration = Duration::from_secs(2);
/// Where the header says 2 for a database in WAL mode.
const WRITE_VERSION: usize = 18;

fn read(input: Input<'_>, _: &Context<'_>) -> Log {
    let log = with_database(input, |database| {
        for schema in SCHEMAS {
            if schema.fits(database)? {
                let mut log = (schema.read)(database)?;
                note_unread_tables(database, &schema, &mut log)?;
                return Ok(log);
            }
        }
        Ok(Log::refused(Refusal::Unrelated))
    });
    log.unwrap_or_else(|cause| Log::refused(Refusal::Unreadable(cause.to_string())))
}

fn note_unread_tables(
    database: &Connection,
    schema: &Schema,
    log: &mut Log,
) -> rusqlite::Result<()> {
    // Search indexes are left out by their type, since they hold only the text of messages.
    let mut query = database
        .prepare("SELECT name FROM pragma_table_list WHERE type = 'table' ORDER BY name")?;
    for table in query.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        // A table that cannot be searched is no reason to give up the ones that were read.
        if !schema.known_tables.contains(&&*table) && holds_usage(database, &table) == Ok(true) {
            log.drift.add_unread_table(&table);
        }
    }
    Ok(())
}

/// Whether one of a table's first rows has a count of tokens, in a column of its own or in JSON.
fn holds_usage(database: &Connection, table: &str) -> rusqlite::Result<bool> {
    let quoted = table.replace('"', "\"\"");
    let mut query =
        database.prepare(&format!("SELECT * FROM \"{quoted}\" LIMIT {ROWS_SEARCHED}"))?;
    let columns: Vec<String> = query.column_names().map(str::to_owned).collect();
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let is_usage = |column: &String| match get::<i64>(row, column) {
            Some(count) => drift::holds_usage(json!({column: count}).to_string().as_bytes()),
            None => bytes(row, column).starts_with(b"{") && drift::holds_usage(bytes(row, column)),
        };
        if columns.iter().any(is_usage) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn has(database: &Connection, table: &str, column: &str) -> rusqlite::Result<bool> {
    let query = "SELECT count(*) > 0 FROM pragma_table_info(?) WHERE name = ?";
    database.query_row(query, [table, column], |row| row.get(0))
}

/// A column's value. Columns come and go with an agent's versions.
pub(super) fn get<T: FromSql>(row: &Row<'_>, column: &str) -> Option<T> {
    row.get(column).ok()
}

pub(super) fn bytes<'a>(row: &'a Row<'_>, column: &str) -> &'a [u8] {
    row.get_ref(column)
        .ok()
        .and_then(|value| value.as_bytes().ok())
        .unwrap_or_default()
}

pub(super) fn name(row: &Row<'_>, column: &str) -> Option<Name> {
    get::<String>(row, column)
        .filter(|text| !text.is_empty())
        .map(Name::from)
}

/// The counts of a row for one call, whose `input_tokens` include the reads and writes.
pub(super) fn inclusive_usage(row: &Row<'_>) -> Result<Usage, String> {
    let count = |column| match row.get::<_, Option<i64>>(column) {
        Ok(None) => Ok(Tokens::ZERO),
        Ok(Some(count)) if (0..=MAX_TOKENS as i64).contains(&count) => Ok(Tokens(count as u64)),
        _ => Err(format!("`{column}` is not a count from 0 to {MAX_TOKENS}")),
    };
    let known = Usage {
        read: count("cache_read_tokens")?,
        write_short: count("cache_write_tokens")?,
        output: count("output_tokens")?,
        ..Usage::default()
    };
    inclusive(count("input_tokens")?, known)
}

/// Compares the version in a `schema_version` table, if there is one, with the tested one.
pub(super) fn check_schema_version(database: &Connection, tested: &'static Tested, log: &mut Log) {
    let query = "SELECT CAST(max(version) AS TEXT) FROM schema_version";
    if let Ok(version) = database.query_row(query, [], |row| row.get::<_, String>(0)) {
        log.drift.check_version(tested, &version);
    }
}

/// Runs `query` on one snapshot of the database.
fn with_database<T>(
    input: Input<'_>,
    query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> Result<T, Box<dyn Error>> {
    let file = input.file.as_deref().map(fs::canonicalize).transpose()?;
    let existing = |suffix| {
        file.as_deref()
            .map(|file| beside(file, suffix))
            .filter(|p| p.exists())
    };
    let log = existing("-wal");
    let index = existing("-shm");
    let is_wal = input.head.get(WRITE_VERSION) == Some(&2);
    let scratch;
    let uri = match (&file, &log, &index) {
        (Some(file), ..) if !is_wal => uri(file, "mode=ro"),
        (Some(file), None, _) => uri(file, "immutable=1"),
        (Some(file), Some(_), Some(_)) => uri(file, "mode=ro&readonly_shm=1"),
        // SQLite needs a file, and for a log an index that it can write.
        _ => {
            scratch = tempfile::TempDir::with_prefix(super::UNFINISHED)?;
            let copy = scratch.path().join("copy.db");
            io::copy(&mut input.head.chain(input.rest), &mut File::create(&copy)?)?;
            if let Some(log) = log {
                fs::copy(log, beside(&copy, "-wal"))?;
            }
            uri(&copy, "mode=ro")
        }
    };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let result = Connection::open_with_flags(uri, flags).and_then(|connection| {
        connection.busy_timeout(LOCK_WAIT)?;
        connection.execute_batch("BEGIN")?;
        query(&connection)
    });
    result.map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "another program has locked this database. Try again when it is done".into()
        }
        _ => error.into(),
    })
}

fn beside(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn uri(path: &Path, options: &str) -> String {
    let escaped: String = path
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    format!("file:{escaped}?{options}")
}
