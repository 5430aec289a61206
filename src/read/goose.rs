//! Goose's `sessions.db`. Its ledger has a row for each call, and is the bill: a fork copies
//! messages with their usage, but no rows. The reply with a row's counts adds the call's id and start.

use std::collections::VecDeque;

use foldhash::HashMap;
use rusqlite::{Connection, Row};
use serde::Deserialize;

use super::conversation::{Conversation, note_not_recorded, start_before};
use super::drift::Tested;
use super::sqlite::{Schema, bytes, check_schema_version, get, inclusive_usage, name};
use super::{DefaultLocation, Log, Record, json, stated};
use crate::trace::Name;
use crate::units::{Duration, Time, Usage};

pub(super) const SCHEMA: Schema = Schema {
    columns: &[
        ("usage_ledger", "is_compaction"),
        ("sessions", "accumulated_input_tokens"),
        ("messages", "metadata_json"),
    ],
    known_tables: &["usage_ledger", "sessions", "messages"],
    read,
};

pub(super) const HOME: DefaultLocation = if cfg!(windows) {
    DefaultLocation {
        variable: Some("APPDATA"),
        default: "AppData/Roaming",
        inside: "Block/goose/data/sessions/sessions.db",
    }
} else {
    DefaultLocation {
        variable: Some("XDG_DATA_HOME"),
        default: ".local/share",
        inside: "goose/sessions/sessions.db",
    }
};

/// Goose 1.52.0 writes this version. The database does not name the release.
const TESTED: Tested = Tested {
    name: "Goose's database schema",
    version: "16",
    far: &[8],
};

/// A row that is carried forward sums what a session had used before the ledger. Such sums, like
/// those of imported sessions, may have no cache counts, and would then be priced far too high.
const CALLS: &str = "SELECT * FROM usage_ledger
    WHERE session_id = ? AND cost_source IS NOT 'carried_forward' ORDER BY id";
const MESSAGES: &str =
    "SELECT message_id, role, metadata_json, content_json LIKE '%\"toolResponse\"%'
    AS is_result FROM messages WHERE session_id = ? ORDER BY id";

const LAST_TTL: &str = "Goose logs no TTL for a cache write, so a session's writes are priced at \
    the TTL that it was last set to";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    user_visible: bool,
    inference: Option<Inference>,
    usage: Option<Measured>,
}

#[derive(Deserialize)]
struct Inference {
    provider: Option<Name>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Measured {
    input_tokens: u64,
    output_tokens: u64,
    /// It runs until the ledger's row is written, which is after the reply's tools have ended.
    elapsed_ms: u64,
    time_to_first_token_ms: Option<u64>,
}

#[derive(Default)]
struct Reply {
    id: Option<Name>,
    provider: Option<Name>,
    measured: Measured,
    turn: bool,
}

/// A session's replies, by their input and output counts.
type Replies = HashMap<(u64, u64), VecDeque<Reply>>;

fn replies(database: &Connection, session: &str) -> rusqlite::Result<Replies> {
    let mut replies = Replies::default();
    let mut turn = false;
    let mut query = database.prepare(MESSAGES)?;
    let mut rows = query.query([session])?;
    while let Some(row) = rows.next()? {
        let metadata: Metadata = json::skimmed(bytes(row, "metadata_json")).unwrap_or_default();
        turn |= bytes(row, "role") == b"user"
            && metadata.user_visible
            && get(row, "is_result") == Some(false);
        if let Some(measured) = metadata.usage {
            let counts = (measured.input_tokens, measured.output_tokens);
            replies.entry(counts).or_default().push_back(Reply {
                id: name(row, "message_id"),
                provider: metadata.inference.and_then(|it| it.provider),
                measured,
                turn: std::mem::take(&mut turn),
            });
        }
    }
    Ok(replies)
}

struct Session {
    thread: Conversation,
    replies: Replies,
    provider: Option<Name>,
    asks_for_long_ttl: bool,
    last_end: Option<Time>,
}

impl Session {
    fn of(row: &Row<'_>, id: Name, replies: Replies) -> Session {
        let is_subagent = bytes(row, "session_type") == b"sub_agent";
        let parent = name(row, "parent_session_id").filter(|_| is_subagent);
        let subagent = is_subagent.then(|| id.clone());
        let project = name(row, "working_dir");
        let settings = json::Keys::of(bytes(row, "model_config_json")).inside("request_params");
        Session {
            thread: Conversation::new("goose", parent.unwrap_or(id), subagent, project),
            replies,
            provider: name(row, "provider_name"),
            asks_for_long_ttl: settings.text("cache_ttl").as_deref() == Some("1h"),
            last_end: None,
        }
    }

    fn add(&mut self, row: &Row<'_>, number: u64, log: &mut Log) -> Result<(), String> {
        let mut usage = inclusive_usage(row)?;
        if usage == Usage::default() {
            log.unlogged.add("some of Goose's replies", 1);
            return Ok(());
        }
        let end = get(row, "created_timestamp").map(Time::from_unix);
        let end = end.ok_or("`created_timestamp` is not a time")?;
        let replies = self.replies.get_mut(&(usage.prompt().0, usage.output.0));
        let reply = replies.and_then(VecDeque::pop_front).unwrap_or_default();
        let provider = reply.provider.or_else(|| self.provider.clone());
        if self.asks_for_long_ttl && provider.as_deref() == Some("anthropic") {
            usage.write_long = std::mem::take(&mut usage.write_short);
        }
        // The ledger's times are whole seconds, which must not make a thread's calls overlap.
        let start = start_before(end, Duration::from_millis(reply.measured.elapsed_ms));
        let start = start.max(self.last_end.replace(end).unwrap_or(start));
        let wait = reply.measured.time_to_first_token_ms.unwrap_or_default();
        let id = reply.id.as_deref().map(Box::from);
        let record = Record {
            id: id.or_else(|| Some(format!("goose:{number}@{end}").into())),
            provider,
            time: Some(start),
            first_token: Some(end.min(start + Duration::from_millis(wait))),
            end: Some(end),
            stated_usd: get(row, "cost").and_then(stated::dollars),
            ..self
                .thread
                .record(number, name(row, "model").unwrap_or_default())
        };
        self.thread.turn |= reply.turn;
        log.records.push(match get(row, "is_compaction") {
            Some(true) => self.thread.summary(record, usage),
            _ => self.thread.call(record, usage),
        });
        if !usage.written().is_zero() {
            note_not_recorded(log, LAST_TTL);
        }
        Ok(())
    }
}

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let mut log = Log::default();
    check_schema_version(database, &TESTED, &mut log);
    let mut calls = database.prepare(CALLS)?;
    let mut query = database.prepare("SELECT * FROM sessions ORDER BY id")?;
    let mut sessions = query.query([])?;
    while let Some(row) = sessions.next()? {
        let id = name(row, "id").unwrap_or_default();
        let mut session = Session::of(row, id.clone(), replies(database, &id)?);
        let mut unexplained: i64 = get(row, "accumulated_input_tokens").unwrap_or(0);
        let mut rows = calls.query([&*id])?;
        while let Some(row) = rows.next()? {
            unexplained = unexplained.saturating_sub(get(row, "input_tokens").unwrap_or(0));
            let number = get(row, "id").map_or(0, i64::unsigned_abs);
            if let Err(reason) = session.add(row, number, &mut log) {
                log.bad_lines.add(number, reason);
            }
        }
        if unexplained > 0 {
            log.unlogged
                .add_uncounted("the calls that Goose imported or made before it kept a ledger");
        }
    }
    if !log.records.is_empty() {
        log.unlogged.add_uncounted("Goose's title calls");
    }

    Ok(log)
}
