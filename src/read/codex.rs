//! Codex rollouts: one thread a file, with usage in `token_count` events that carry no id or model.

use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, Keys, ParseError, Text};
use super::lines::{self, Sink};
use super::usage::{Count, Stated, inclusive};
use super::{Bill, Context, DefaultLocation, Detector, Format, Input, Log, Parent, Record};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::{Duration, Time, Tokens, Usage};

pub(super) const FORMAT: Format = Format {
    name: "codex",
    detector: Detector::Keys(recognises),
    read,
    default_locations: &[
        DefaultLocation { variable: Some("CODEX_HOME"), default: ".codex", inside: "sessions" },
        DefaultLocation {
            variable: Some("CODEX_HOME"),
            default: ".codex",
            inside: "archived_sessions",
        },
    ],
};

/// A fork begins with a copy of its parent's events, stamped as fast as they can be written.
const COPY_WINDOW: Duration = Duration::from_secs(2);
const COPY_PACE: Duration = Duration::from_millis(100);

fn recognises(keys: &Keys<'_>) -> bool {
    let kinds = ["session_meta", "turn_context", "event_msg", "response_item"];
    keys.has("payload") && keys.text("type").is_some_and(|kind| kinds.contains(&&*kind))
}

#[derive(Deserialize)]
#[serde(expecting = "a rollout record")]
struct Line<'a> {
    timestamp: Option<Time>,
    #[serde(borrow)]
    r#type: Text<'a>,
    payload: Option<Payload<'a>>,
}

/// The keys of interest of every kind of payload.
#[derive(Default, Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    role: Option<Text<'a>>,
    id: Option<Text<'a>>,
    forked_from_id: Option<Text<'a>>,
    cwd: Option<Text<'a>>,
    cli_version: Option<Text<'a>>,
    source: Option<&'a RawValue>,
    model: Option<Text<'a>>,
    info: Option<Info>,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Option<Total>,
    last_token_usage: Option<Counts>,
}

/// It only tells one event from a repeat, and can pass the limit on a call's count.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Total {
    input_tokens: f64,
    output_tokens: f64,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Stated,
    output_tokens: Stated,
    #[serde(default)]
    cached_input_tokens: Count,
    #[serde(default)]
    cache_write_input_tokens: Count,
}

struct Meta {
    thread: Thread,
    id: Name,
    forked_from: Option<Name>,
    version: Option<Name>,
}

enum Event {
    Meta(Box<Meta>),
    Model(Name),
    /// Something for the model to answer.
    Input {
        human: bool,
    },
    Output,
    Compaction,
    Usage {
        so_far: Option<Tokens>,
        last: Box<Usage>,
    },
}

/// Whether a line can be passed over when only bills are wanted.
fn bills_nothing(line: &[u8]) -> bool {
    const WANTED: [&str; 4] =
        [r#""token_count""#, r#""turn_context""#, r#""session_meta""#, r#""compacted""#];
    static KINDS: LazyLock<[Finder<'static>; 4]> = LazyLock::new(|| WANTED.map(Finder::new));
    static GLUED: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""payload""#));
    // In Codex's own key order the opening names the kind, and the rest can only hide a second record.
    let after_time = line.get(r#"{"timestamp":"2026-06-01T10:00:00.000Z","#.len()..);
    let after = |opening: &str| after_time?.strip_prefix(opening.as_bytes());
    let event = after(r#""type":"event_msg","payload":{"type":"#);
    json::looks_whole(line)
        && match after(r#""type":"response_item","payload":"#).or(event) {
            Some(rest) => {
                !rest.trim_ascii_start().starts_with(WANTED[0].as_bytes())
                    && GLUED.find(rest).is_none()
            }
            None => KINDS.iter().all(|kind| kind.find(line).is_none()),
        }
}

fn parse(line: Line<'_>, sink: &mut Sink<(Option<Time>, Event)>) -> Result<(), ParseError> {
    let payload = line.payload.unwrap_or_default();
    let event = match (&*line.r#type, payload.r#type.as_deref().unwrap_or_default()) {
        ("session_meta", _) => Event::Meta(Box::new(meta(&payload))),
        ("turn_context", _) => match &payload.model {
            Some(model) => Event::Model(sink.names.get(model)),
            None => return Ok(()),
        },
        ("compacted", _) => Event::Compaction,
        ("event_msg", "user_message") => Event::Input { human: true },
        ("event_msg", "token_count") => {
            let Some(Info { total_token_usage: total, last_token_usage: Some(last) }) =
                payload.info
            else {
                return Ok(());
            };
            let cached = Usage {
                read: last.cached_input_tokens.0,
                write_short: last.cache_write_input_tokens.0,
                output: last.output_tokens.0,
                ..Usage::default()
            };
            let so_far =
                total.map(|total| Tokens((total.input_tokens + total.output_tokens) as u64));
            Event::Usage { so_far, last: Box::new(inclusive(last.input_tokens.0, cached)?) }
        }
        ("response_item", "message") if payload.role.as_deref() != Some("assistant") => {
            Event::Input { human: payload.role.as_deref() == Some("user") }
        }
        ("response_item", kind) if kind.ends_with("_output") || kind == "agent_message" => {
            Event::Input { human: false }
        }
        ("response_item", _) => Event::Output,
        _ => return Ok(()),
    };
    sink.push((line.timestamp, event));
    Ok(())
}

fn meta(payload: &Payload<'_>) -> Meta {
    let id = Name::from(payload.id.as_deref().unwrap_or_default());
    let source =
        payload.source.and_then(|source| json::lenient::<serde_json::Value>(source.get()).ok());
    let subagent = source.as_ref().and_then(|source| source.get("subagent"));
    let spawner =
        subagent.and_then(|subagent| subagent.pointer("/thread_spawn/parent_thread_id")?.as_str());
    let thread = Thread {
        agent: if subagent.is_some() { Agent::Subagent } else { Agent::Main },
        branch: subagent.map(|_| id.clone()),
        project: payload.cwd.as_deref().map(Name::from),
        ..Thread::new(FORMAT.name, Evidence::Usage, spawner.map_or(id.clone(), Name::from))
    };
    let forked_from = payload.forked_from_id.as_deref().map(Name::from);
    Meta { thread, id, forked_from, version: payload.cli_version.as_deref().map(Name::from) }
}

/// The request that the next `token_count` will bill.
#[derive(Default)]
struct Pending {
    start: Option<Time>,
    first_token: Option<Time>,
    end: Option<Time>,
    turn: bool,
    compacted: bool,
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut log = Log::default();
    let mut id = input.stem();
    let mut thread = Arc::new(Thread::new(FORMAT.name, Evidence::Usage, id.clone()));
    let events = lines::events(input, &mut log.bad_lines, |line, sink| {
        if context.bills_only && bills_nothing(line) {
            Ok(())
        } else {
            json::each_skimmed(line, context.strict, |line| parse(line, sink))
        }
    });

    let (mut opened, mut forked_from, mut version) = (None, None::<Name>, None);
    let (mut model, mut total, mut last_copy) = (Name::default(), None, None);
    // A `token_count` may come after the tool output that starts the next request.
    let (mut pending, mut next) = (Pending::default(), Pending::default());
    let mut parent = Parent::Previous;
    for (line, (time, event)) in events {
        let copied = forked_from.is_some()
            && log.records.is_empty()
            && time.is_some_and(|time| {
                opened.is_some_and(|opened| time - opened <= COPY_WINDOW)
                    || last_copy.is_some_and(|last| time - last <= COPY_PACE)
            });
        match event {
            Event::Meta(meta) if opened.is_none() && !meta.id.is_empty() => {
                (opened, id, forked_from, version) =
                    (time, meta.id, meta.forked_from, meta.version);
                thread = Arc::new(meta.thread);
            }
            Event::Meta(meta) if meta.id != id => forked_from = forked_from.or(Some(meta.id)),
            Event::Meta(_) => {}
            Event::Model(name) => model = name,
            Event::Input { human } => {
                // A person's message after an unbilled reply means that the reply was cut off.
                if human && pending.first_token.is_some() && next.start.is_none() {
                    (pending.first_token, pending.end) = (None, None);
                }
                let request = if pending.first_token.is_some() { &mut next } else { &mut pending };
                request.start = time;
                request.turn |= human;
            }
            Event::Output => {
                (pending.first_token, pending.end) = (pending.first_token.or(time), time)
            }
            Event::Compaction => {
                pending.compacted = true;
                log.unlogged_calls += usize::from(!copied);
            }
            Event::Usage { so_far, last }
                if (so_far.is_some() && so_far == total) || last.prompt().is_zero() => {}
            Event::Usage { so_far, last } => {
                total = so_far;
                let request = std::mem::replace(&mut pending, std::mem::take(&mut next));
                let id_in =
                    |thread: &Name| so_far.map(|total| format!("{thread}:{}", total.0).into());
                if copied {
                    last_copy = time;
                    parent =
                        forked_from.as_ref().and_then(id_in).map_or(Parent::Previous, Parent::Id);
                    continue;
                }
                log.records.push(Record {
                    id: id_in(&id),
                    version: version.clone(),
                    time,
                    start: request.start.or(request.first_token),
                    first_token: request.first_token,
                    end: request.end,
                    bill: Some(Bill::of(*last)),
                    parent: std::mem::replace(&mut parent, Parent::Index(log.records.len())),
                    turn: request.turn,
                    compacted: request.compacted,
                    ..Record::new(line, thread.clone(), model.clone())
                });
            }
        }
    }
    log
}
