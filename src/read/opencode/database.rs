//! OpenCode's database, which holds what an export does: a row for each session, message and part.

use rusqlite::{Connection, Row};

use super::{Info, Message, Reader, Session, Times};
use crate::read::json::{ParseError, Text};
use crate::read::sqlite::{Schema, bytes, get};
use crate::read::{DefaultLocation, Log};
use crate::units::Time;

pub(in crate::read) const SCHEMA: Schema = Schema {
    columns: &[("session", "directory"), ("message", "data"), ("part", "message_id")],
    read,
};

pub(in crate::read) const HOME: DefaultLocation = DefaultLocation {
    variable: Some("XDG_DATA_HOME"),
    default: ".local/share",
    inside: "opencode/opencode.db",
};

fn text(row: &Row<'_>, column: &str) -> Option<Text<'static>> {
    get::<String>(row, column).map(|text| Text(text.into()))
}

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let (mut log, mut number) = (Log::default(), 0);
    let mut messages =
        database.prepare("SELECT * FROM message WHERE session_id = ? ORDER BY time_created, id")?;
    let mut parts = database.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
    let mut query = database.prepare("SELECT * FROM session ORDER BY id")?;
    let mut sessions = query.query([])?;
    while let Some(row) = sessions.next()? {
        let created = get(row, "time_created").map(Time::from_unix_millis);
        let session = Session {
            id: text(row, "id").unwrap_or_default(),
            parent: text(row, "parent_id"),
            directory: text(row, "directory"),
            version: text(row, "version"),
            time: Some(Times { created, ..Times::default() }),
        };
        let mut reader = Reader::new(&session);
        let mut rows = messages.query([&*session.id])?;
        while let Some(row) = rows.next()? {
            number += 1;
            let id = text(row, "id").unwrap_or_default();
            let parts = parts.query_map([&*id], |part| Ok(bytes(part, "data").to_vec()))?;
            let parts: Vec<_> = parts.collect::<Result<_, _>>()?;
            match message(id.clone(), bytes(row, "data"), &parts) {
                Ok(message) => reader.add(message, |event| event.add_to(&mut log, number)),
                Err(bad) => log.bad_lines.add(number, format!("message {}: {}", &*id, bad.reason)),
            }
        }
    }
    Ok(log)
}

fn message<'a>(
    id: Text<'a>,
    info: &'a [u8],
    parts: &'a [Vec<u8>],
) -> Result<Message<'a>, ParseError> {
    let parts = parts.iter().map(|part| serde_json::from_slice(part)).collect::<Result<_, _>>()?;
    Ok(Message { info: Info { id: Some(id), ..serde_json::from_slice(info)? }, parts: Some(parts) })
}
