//! Hermes Agent's `state.db`: messages with their times, and token totals by session and model.
//!
//! The totals are the bill. How they split into calls is estimated, so it is no evidence of what the
//! cache did: prefixes come from the messages, and no call has a cache bill of its own.

mod calls;

use std::sync::Arc;

use calls::{Call, Message, Role};
use foldhash::HashMap;
use rusqlite::{Connection, Row};
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::drift::Tested;
use super::record::MAX_TOTAL_TOKENS;
use super::sqlite::{self, Schema, bytes, get, has, name};
use super::{Bill, DefaultLocation, Log, Origin, Prompt, Record, Shares, stated};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::{Money, Time, Tokens, Usage};
use crate::warning::{Warning, WarningKind};

pub(super) const SCHEMA: Schema = Schema {
    columns: &[
        ("sessions", "input_tokens"),
        ("sessions", "source"),
        ("messages", "role"),
    ],
    // The last two repeat the totals of subagents' and gateways' sessions.
    known_tables: &[
        "sessions",
        "session_model_usage",
        "messages",
        "async_delegations",
        "gateway_routing",
    ],
    read,
};

pub(super) const HOME: DefaultLocation = DefaultLocation {
    variable: Some("HERMES_HOME"),
    default: if cfg!(windows) {
        "AppData/Local/hermes"
    } else {
        ".hermes"
    },
    inside: "state.db",
};
pub(super) const PROFILES: DefaultLocation = DefaultLocation {
    inside: "profiles/*/state.db",
    ..HOME
};

/// Hermes Agent 0.19.0 writes this version. The database does not name the release.
const TESTED: Tested = Tested {
    name: "Hermes's database schema",
    version: "22",
    far: &[15],
};

const CLIENT: &str = "hermes";
const ESTIMATED: &str = "Hermes stores totals for each session, so its tokens are exact by session and model. \
    Each call's share and start are estimated from the messages, and writes are priced at the short TTL. \
    For exact prompts, set HERMES_DUMP_REQUESTS=1 and read the dumps";

/// What some calls of a session were billed together.
#[derive(Clone)]
struct Totals {
    model: Name,
    provider: Option<Name>,
    /// Work beside the conversation, such as a title or a summary. A session's own totals leave it out.
    task: Option<Name>,
    time: Option<Time>,
    calls: u64,
    usage: Usage,
    usd: Option<Money>,
}

impl Totals {
    /// Hermes's input leaves out the cache, and its output includes reasoning.
    fn of(row: &Row<'_>) -> Result<Totals, String> {
        let count = |column| match row.get::<_, Option<i64>>(column) {
            Ok(None) | Err(rusqlite::Error::InvalidColumnName(_)) => Ok(0),
            Ok(Some(count)) if (0..=MAX_TOTAL_TOKENS as i64).contains(&count) => Ok(count as u64),
            _ => Err(format!("`{column}` is not a count")),
        };
        let cost = |column| {
            get(row, column)
                .filter(|&usd| usd > 0.0)
                .and_then(stated::dollars)
        };
        Ok(Totals {
            usd: cost("actual_cost_usd").or(cost("estimated_cost_usd")),
            model: name(row, "model").unwrap_or_default(),
            provider: name(row, "billing_provider"),
            task: name(row, "task"),
            time: get(row, "first_seen")
                .or(get(row, "started_at"))
                .map(Time::from_unix),
            calls: count("api_call_count")?,
            usage: Usage {
                uncached: Tokens(count("input_tokens")?),
                read: Tokens(count("cache_read_tokens")?),
                write_short: Tokens(count("cache_write_tokens")?),
                output: Tokens(count("output_tokens")?),
                ..Usage::default()
            },
        })
    }
}

fn read(database: &Connection) -> rusqlite::Result<Log> {
    let mut log = Log::default();
    sqlite::check_schema_version(database, &TESTED, &mut log);
    let mut by_model: HashMap<Name, Vec<Result<Totals, String>>> = HashMap::default();
    if has(database, "session_model_usage", "first_seen")? {
        let mut query =
            database.prepare("SELECT * FROM session_model_usage ORDER BY first_seen")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            by_model
                .entry(name(row, "session_id").unwrap_or_default())
                .or_default()
                .push(Totals::of(row));
        }
    }
    let mut messages =
        database.prepare("SELECT * FROM messages WHERE session_id = ? ORDER BY id")?;
    let mut query = database.prepare("SELECT * FROM sessions ORDER BY started_at, id")?;
    let mut rows = query.query([])?;
    let mut number = 0;
    while let Some(row) = rows.next()? {
        number += 1;
        let id = name(row, "id").unwrap_or_default();
        let messages: Vec<Message> = messages
            .query_map([&*id], |row| Ok(message(row)))?
            .collect::<Result<_, _>>()?;
        let parts = by_model
            .remove(&id)
            .unwrap_or_default()
            .into_iter()
            .collect::<Result<_, _>>();
        match parts.and_then(|parts| Ok(reconcile(Totals::of(row)?, parts))) {
            Ok(parts) => Session::of(row, id, number).add(parts, &calls::find(&messages), &mut log),
            Err(reason) => log.bad_lines.add(number, format!("session {id}: {reason}")),
        }
    }
    if !log.records.is_empty() {
        log.warn(Warning::new(WarningKind::EstimatedCalls, ESTIMATED));
    }
    Ok(log)
}

fn message(row: &Row<'_>) -> Message {
    let [role, content, sent, tools] =
        ["role", "content", "api_content", "tool_calls"].map(|column| bytes(row, column));
    Message {
        id: get(row, "id").map_or(0, i64::unsigned_abs),
        role: match role {
            // A compaction's summary takes whichever role keeps the roles alternating.
            _ if content.starts_with(b"[CONTEXT ") => Role::Other,
            _ if content.starts_with(b"[PRIOR CONTEXT ") => Role::Other,
            b"user" => Role::Human,
            b"assistant" => Role::Reply,
            _ => Role::Other,
        },
        time: get(row, "timestamp").map(Time::from_unix),
        bytes: (if sent.is_empty() {
            content.len()
        } else {
            sent.len()
        } + tools.len()) as u64,
        digest: digest(role, content, tools),
        active: get(row, "active").unwrap_or(true),
        compacted: get(row, "compacted").unwrap_or(false),
    }
}

/// What a compaction's copy of a message keeps: it trims text, and shortens the arguments of tools.
fn digest(role: &[u8], content: &[u8], tools: &[u8]) -> u64 {
    #[derive(Deserialize)]
    struct ToolCall {
        id: Option<String>,
    }
    let calls: Vec<ToolCall> = serde_json::from_slice(tools).unwrap_or_default();
    let ids = calls
        .iter()
        .flat_map(|call| &call.id)
        .map(|id| id.as_bytes());
    let parts = [role, content.trim_ascii()].into_iter().chain(ids);
    parts.fold(0, |seed, part| xxh3_64_with_seed(part, seed))
}

/// Makes the conversation's totals by model add up to the session's, which older versions and
/// gateways set alone.
fn reconcile(session: Totals, mut parts: Vec<Totals>) -> Vec<Totals> {
    let own = || parts.iter().filter(|part| part.task.is_none());
    let usage = own().fold(Usage::default(), |sum, part| sum + part.usage);
    let calls = session
        .calls
        .saturating_sub(own().map(|part| part.calls).sum());
    let rest = session.usage - usage;
    if usage - session.usage != Usage::default() {
        parts.retain(|part| part.task.is_some());
        parts.push(session);
    } else if let Some(part) = parts
        .iter_mut()
        .find(|part| part.task.is_none() && part.model == session.model)
    {
        part.usage += rest;
        part.calls += calls;
        if rest != Usage::default() {
            part.usd = None;
        }
    } else {
        let usd = if rest == session.usage {
            session.usd
        } else {
            None
        };
        parts.insert(
            0,
            Totals {
                usage: rest,
                calls,
                usd,
                ..session
            },
        );
    }
    parts.retain(|part| part.usage != Usage::default());
    parts
}

struct Session {
    id: Name,
    /// Its place in the database, which stands in for a line.
    number: u64,
    thread: Arc<Thread>,
    system_bytes: u64,
}

impl Session {
    fn of(row: &Row<'_>, id: Name, number: u64) -> Session {
        // Branches and continuations after a compaction have a parent too.
        let is_subagent = bytes(row, "source") == b"subagent"
            || name(row, "model_config").is_some_and(|json| json.contains("\"_delegate_from\""));
        let parent = if is_subagent {
            name(row, "parent_session_id")
        } else {
            None
        };
        let thread = Thread {
            agent: if is_subagent {
                Agent::Subagent
            } else {
                Agent::Main
            },
            branch: is_subagent.then(|| id.clone()),
            project: name(row, "cwd"),
            user: name(row, "user_id"),
            ..Thread::new(CLIENT, Evidence::Structure, parent.unwrap_or(id.clone()))
        };
        let system_bytes = bytes(row, "system_prompt").len() as u64;
        Session {
            id,
            number,
            thread: Arc::new(thread),
            system_bytes,
        }
    }

    /// Gives each model its calls, in order of first use. Totals with no message left stay whole.
    fn add(&self, parts: Vec<Totals>, mut calls: &[Call], log: &mut Log) {
        let own = || parts.iter().filter(|part| part.task.is_none());
        if own().next().is_none() {
            log.unlogged.add("some of Hermes's replies", calls.len());
        } else if own().all(|part| part.calls > 0) {
            // A branch opens with copies of its parent's replies, which it does not count.
            let counted: u64 = own().map(|part| part.calls).sum();
            calls = &calls[calls.len().saturating_sub(counted as usize)..];
        }
        for (part, place) in parts.into_iter().zip(1..) {
            let wanted = if part.calls == 0 {
                calls.len()
            } else {
                part.calls as usize
            };
            let found = if part.task.is_some() {
                0
            } else {
                wanted.min(calls.len())
            };
            let taken;
            (taken, calls) = calls.split_at(found);
            let spread = calls::portion(part.usage, found as u64, wanted as u64);
            self.add_calls(&part, taken, spread, log);
            if spread != part.usage {
                let id = Some(format!("{}#{place}", self.id).into());
                let rest = part.usage - spread;
                let record = Record {
                    id,
                    time: part.time,
                    ..self.record(&part, rest)
                };
                log.records.push(record.standalone(Bill::of(rest)));
                log.aggregated_rows += 1;
            }
        }
    }

    fn add_calls(&self, part: &Totals, calls: &[Call], total: Usage, log: &mut Log) {
        let first = log.records.len();
        let bills = calls::apportion(total, calls, self.system_bytes);
        // A share of a sum says what its call cached only if no call cached anything.
        let cache_counts = part.usage.cached().is_zero();
        for (call, &usage) in calls.iter().zip(&bills) {
            let place = |id| calls.binary_search_by_key(&id, |call| call.message).ok();
            let extended = call.extends.and_then(place);
            let shares = Shares {
                with: extended.map(|place| first + place),
                tokens: extended.map_or(Tokens::ZERO, |place| bills[place].prompt()),
                system: Tokens::ZERO,
                known: usage.prompt(),
            };
            log.records.push(Record {
                id: Some(format!("{}:{}", self.id, call.message).into()),
                time: call.start.or(part.time),
                end: call.end,
                bill: Some(Bill {
                    cache_counts,
                    ..Bill::of(usage)
                }),
                turn: call.turn,
                compacted: call.compacted,
                prompt: Prompt::Shares(shares),
                ..self.record(part, usage)
            });
        }
    }

    /// A record for a `share` of some totals, which has as much of their stated cost as of their tokens.
    fn record(&self, part: &Totals, share: Usage) -> Record {
        let tokens = |usage: Usage| usage.prompt() + usage.output;
        let fraction = tokens(share).share_of(tokens(part.usage));
        Record {
            origin: Origin::Share,
            provider: part.provider.clone(),
            stated_usd: part
                .usd
                .zip(fraction)
                .map(|(usd, fraction)| usd.times(fraction)),
            ..Record::new(self.number, self.thread.clone(), part.model.clone())
        }
    }
}
