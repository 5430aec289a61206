//! OpenCode's database, which holds what an export does: a row for each session and message, and in
//! version 1 for each part.
//!
//! An upgrade to version 2 copies the old rows into new tables under the same ids, and leaves the old
//! tables. The old rows are read, since only they tell the steps of a message apart.

use foldhash::HashSet;
use rusqlite::{Connection, Row};

use super::{Event, Reader, Session, Times, v1, v2};
use crate::read::json::{ParseError, Text};
use crate::read::sqlite::{Schema, bytes, get};
use crate::read::{DefaultLocation, Log};
use crate::units::Time;

pub(in crate::read) const SCHEMA_V1: Schema = Schema {
    columns: &[
        ("session", "directory"),
        ("message", "data"),
        ("part", "message_id"),
    ],
    // `event` is a journal of the changes to the other tables.
    known_tables: &["session", "message", "part", "event"],
    read,
};

pub(in crate::read) const SCHEMA_V2: Schema = Schema {
    columns: &[("session_v2", "id"), ("session_message", "data")],
    known_tables: &[
        "session",
        "message",
        "part",
        "event",
        "session_v2",
        "session_message",
        "session_part",
    ],
    read,
};

pub(in crate::read) const HOME: DefaultLocation = DefaultLocation {
    variable: Some("XDG_DATA_HOME"),
    default: ".local/share",
    inside: "opencode/opencode.db",
};

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let mut tables = Tables::default();
    if SCHEMA_V1.fits(database)? {
        tables.read_v1(database)?;
    }
    if SCHEMA_V2.fits(database)? {
        tables.read_v2(database)?;
    }
    Ok(tables.log)
}

#[derive(Default)]
struct Tables {
    log: Log,
    /// How many messages were read, which stands in for a line number.
    number: u64,
    v1_messages: HashSet<String>,
}

impl Tables {
    fn read_v1(&mut self, database: &Connection) -> rusqlite::Result<()> {
        let mut messages = database
            .prepare("SELECT * FROM message WHERE session_id = ? ORDER BY time_created, id")?;
        let mut parts =
            database.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
        let mut query = database.prepare("SELECT * FROM session ORDER BY id")?;
        let mut sessions = query.query([])?;
        while let Some(row) = sessions.next()? {
            let session = session(row);
            let mut reader = Reader::new(&session);
            let mut rows = messages.query([&*session.id])?;
            while let Some(row) = rows.next()? {
                self.number += 1;
                let id = text(row, "id").unwrap_or_default();
                let parts = parts.query_map([&*id], |part| Ok(bytes(part, "data").to_vec()))?;
                let parts: Vec<_> = parts.collect::<Result<_, _>>()?;
                match message_v1(id.clone(), bytes(row, "data"), &parts) {
                    Ok(message) => reader.add_v1(message, |event| self.add(event)),
                    Err(bad) => self.add_bad_message(&id, bad),
                }
                self.v1_messages.insert(id.0.into_owned());
            }
        }
        Ok(())
    }

    fn read_v2(&mut self, database: &Connection) -> rusqlite::Result<()> {
        let mut messages =
            database.prepare("SELECT * FROM session_message WHERE session_id = ? ORDER BY seq")?;
        let mut query = database.prepare("SELECT * FROM session_v2 ORDER BY id")?;
        let mut sessions = query.query([])?;
        while let Some(row) = sessions.next()? {
            let session = session(row);
            let mut reader = Reader::new(&session);
            let mut rows = messages.query([&*session.id])?;
            while let Some(row) = rows.next()? {
                let id = text(row, "id").unwrap_or_default();
                if self.v1_messages.contains(&*id) {
                    reader.needs_title = false;
                    continue;
                }
                self.number += 1;
                match serde_json::from_slice::<v2::Message<'_>>(bytes(row, "data")) {
                    Ok(mut message) => {
                        message.id = Some(id);
                        message.r#type = text(row, "type");
                        reader.add_v2(message, |event| self.add(event));
                    }
                    Err(bad) => self.add_bad_message(&id, bad.into()),
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, event: Event) {
        event.add_to(&mut self.log, self.number);
    }

    fn add_bad_message(&mut self, id: &str, bad: ParseError) {
        self.log
            .bad_lines
            .add(self.number, format!("message {id}: {}", bad.reason));
    }
}

fn text(row: &Row<'_>, column: &str) -> Option<Text<'static>> {
    get::<String>(row, column).map(|text| Text(text.into()))
}

fn session(row: &Row<'_>) -> Session<'static> {
    let created = get(row, "time_created").map(Time::from_unix_millis);
    Session {
        id: text(row, "id").unwrap_or_default(),
        parent: text(row, "parent_id"),
        directory: text(row, "directory"),
        location: None,
        version: text(row, "version"),
        time: Some(Times {
            created,
            ..Times::default()
        }),
    }
}

fn message_v1<'a>(
    id: Text<'a>,
    info: &'a [u8],
    parts: &'a [Vec<u8>],
) -> Result<v1::Message<'a>, ParseError> {
    let parts = parts
        .iter()
        .map(|part| serde_json::from_slice(part))
        .collect::<Result<_, _>>()?;
    let mut info: v1::Info<'a> = serde_json::from_slice(info)?;
    info.id = Some(id);
    Ok(v1::Message {
        info,
        parts: Some(parts),
    })
}
