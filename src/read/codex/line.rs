//! One line of a Codex rollout, reduced to what threading and billing need.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;

use super::FORMAT;
use crate::read::drift;
use crate::read::json::{self, ParseError, Text};
use crate::read::lines::Sink;
use crate::read::raw::Raw;
use crate::read::record::Names;
use crate::read::tool_calls::{Call, Returned};
use crate::read::usage::{Count, Stated, inclusive};
use crate::trace::{Agent, Evidence, Name, Tariff, Thread};
use crate::units::{Time, Tokens, Usage};

pub(super) enum Event {
    Meta(Box<Meta>),
    Model(Name),
    Tier(Tariff),
    TurnStart,
    /// Something for the model to answer.
    Input {
        human: bool,
    },
    /// A tool's result, which is such an input too.
    ToolResult(Returned),
    /// A part of a reply, which may call a tool.
    Output(Option<Call>),
    Compaction {
        /// Whether its call has a usage record.
        is_recorded: bool,
    },
    Record(Box<UsageRecord>),
    /// A `token_count`: the thread's running total, and the latest call's usage.
    Count {
        total: Option<Tokens>,
        last: Box<Usage>,
    },
    UnreadUsage,
}

pub(super) struct Meta {
    pub thread: Thread,
    pub id: Name,
    pub forked_from: Option<Name>,
    pub spawned_by: Option<Name>,
    pub version: Option<Name>,
}

pub(super) struct UsageRecord {
    pub id: Option<Box<str>>,
    /// The thread that made the call.
    pub thread: Option<Name>,
    pub model: Option<Name>,
    pub usage: Usage,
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
    source: Option<Raw<'a>>,
    model: Option<Text<'a>>,
    thread_settings: Option<Settings<'a>>,
    info: Option<Info>,
    thread_id: Option<Text<'a>>,
    response_id: Option<Text<'a>>,
    compaction_response_id: Option<Text<'a>>,
    call_id: Option<Raw<'a>>,
    namespace: Option<Raw<'a>>,
    name: Option<Raw<'a>>,
    output: Option<Raw<'a>>,
    /// Parsed only in a usage record, since other kinds may give it another shape.
    usage: Option<Raw<'a>>,
}

#[derive(Deserialize)]
struct Settings<'a> {
    #[serde(borrow)]
    service_tier: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Option<Total>,
    last_token_usage: Option<Counts>,
}

/// A running total only tells an event from its repeat, and may pass the limit on a call's count.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Total {
    input_tokens: f64,
    output_tokens: f64,
}

/// The input includes reads and writes, and the output includes reasoning.
#[derive(Deserialize)]
struct Counts {
    input_tokens: Stated,
    output_tokens: Stated,
    #[serde(default)]
    cached_input_tokens: Count,
    #[serde(default)]
    cache_write_input_tokens: Count,
}

impl Counts {
    fn usage(&self) -> Result<Usage, String> {
        let known = Usage {
            read: self.cached_input_tokens.0,
            write_short: self.cache_write_input_tokens.0,
            output: self.output_tokens.0,
            ..Usage::default()
        };
        inclusive(self.input_tokens.0, known)
    }
}

/// A longer line of an unknown kind holds text or a tool's result, and is not searched for usage.
const MAX_USAGE_LINE_BYTES: usize = 2 << 10;

fn may_hold_usage(line: &[u8]) -> bool {
    static COUNT: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#"okens""#));
    line.len() <= MAX_USAGE_LINE_BYTES && COUNT.find(line).is_some()
}

/// Whether a line can be passed over when only bills are wanted.
pub(super) fn bills_nothing(line: &[u8]) -> bool {
    // The first of these begins both `token_count` and `token_usage_record`.
    const WANTED: [&str; 5] = [
        r#""token_"#,
        r#""thread_settings_applied""#,
        r#""turn_context""#,
        r#""session_meta""#,
        r#""compacted""#,
    ];
    static KINDS: LazyLock<[Finder<'static>; 5]> = LazyLock::new(|| WANTED.map(Finder::new));
    static PAYLOAD: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""payload""#));
    if !json::looks_whole(line) {
        return false;
    }
    // In Codex's own key order the opening names the kind, and the rest can only hide a second record.
    let opening = from_type(line).unwrap_or_default();
    if let Some(item) = opening.strip_prefix(br#""type":"response_item","payload":"#) {
        PAYLOAD.find(item).is_none()
    } else if let Some(event) = opening.strip_prefix(br#""type":"event_msg","payload":{"type":"#) {
        let is_wanted = |kind: &&str| event.trim_ascii_start().starts_with(kind.as_bytes());
        !WANTED[..2].iter().any(is_wanted) && PAYLOAD.find(event).is_none() && !may_hold_usage(line)
    } else if opening.starts_with(br#""type":""#) {
        // The other kinds are few, and nearly all are wanted.
        false
    } else {
        KINDS.iter().all(|kind| kind.find(line).is_none()) && !may_hold_usage(line)
    }
}

/// A line without its timestamp, and without the ordinal that later versions put after it.
fn from_type(line: &[u8]) -> Option<&[u8]> {
    let rest = line.get(r#"{"timestamp":"2026-06-01T10:00:00.000Z","#.len()..)?;
    match rest.strip_prefix(br#""ordinal":"#) {
        Some(number) => Some(&number[memchr::memchr(b',', number)? + 1..]),
        None => Some(rest),
    }
}

pub(super) fn parse(
    text: &[u8],
    strict: bool,
    sink: &mut Sink<(Option<Time>, Event)>,
) -> Result<(), ParseError> {
    json::each_skimmed(text, strict, |line: Line<'_>| {
        let payload = line.payload.unwrap_or_default();
        if let Some(event) = event(&line.r#type, payload, text, &mut sink.names)? {
            sink.push((line.timestamp, event));
        }
        Ok(())
    })
}

fn event(
    kind: &str,
    payload: Payload<'_>,
    text: &[u8],
    names: &mut Names,
) -> Result<Option<Event>, ParseError> {
    Ok(Some(
        match (kind, payload.r#type.as_deref().unwrap_or_default()) {
            ("session_meta", _) => Event::Meta(Box::new(meta(&payload))),
            ("turn_context", _) => return Ok(names.optional(payload.model).map(Event::Model)),
            ("compacted", _) => Event::Compaction {
                is_recorded: payload.compaction_response_id.is_some(),
            },
            ("token_usage_record", _) if let Some(usage) = payload.usage => {
                Event::Record(Box::new(UsageRecord {
                    id: payload
                        .response_id
                        .filter(|id| !id.is_empty())
                        .map(|id| Box::from(&*id)),
                    thread: names.optional(payload.thread_id),
                    model: names.optional(payload.model),
                    usage: usage
                        .parse::<Counts>()
                        .map_err(ParseError::unplaced)?
                        .usage()?,
                }))
            }
            ("event_msg", "token_count")
                if let Some(Info {
                    total_token_usage,
                    last_token_usage: Some(last),
                }) = &payload.info =>
            {
                let sum = |total: &Total| Tokens((total.input_tokens + total.output_tokens) as u64);
                Event::Count {
                    total: total_token_usage.as_ref().map(sum),
                    last: last.usage()?.into(),
                }
            }
            ("event_msg", "thread_settings_applied") => {
                let tier = payload
                    .thread_settings
                    .and_then(|settings| settings.service_tier);
                Event::Tier(tier.as_deref().map(Tariff::of_tier).unwrap_or_default())
            }
            ("event_msg", "task_started") => Event::TurnStart,
            ("event_msg", "user_message") => Event::Input { human: true },
            // These two hold a tool's result, and any usage in it is that tool's.
            ("event_msg", "mcp_tool_call_end" | "item_completed") => return Ok(None),
            ("response_item", "additional_tools" | "configuration_update") => return Ok(None),
            ("response_item", "message") if payload.role.as_deref() != Some("assistant") => {
                Event::Input {
                    human: payload.role.as_deref() == Some("user"),
                }
            }
            ("response_item", "agent_message") => Event::Input { human: false },
            ("response_item", kind) if kind.ends_with("_output") => {
                Event::ToolResult(Returned::new(payload.call_id, payload.output))
            }
            ("response_item", kind) => {
                // A tool that is built into the API has no name but that of its item's type.
                let built_in = kind.strip_suffix("_call").map(|tool| Raw(tool.as_bytes()));
                let name = payload.name.or(built_in);
                Event::Output(Call::new(payload.call_id, payload.namespace, name, names))
            }
            _ if may_hold_usage(text) && drift::holds_usage(text) => Event::UnreadUsage,
            _ => return Ok(None),
        },
    ))
}

fn meta(payload: &Payload<'_>) -> Meta {
    let id = Name::from(payload.id.as_deref().unwrap_or_default());
    let source = payload
        .source
        .and_then(|source| source.parse::<serde_json::Value>().ok());
    let subagent = source.as_ref().and_then(|source| source.get("subagent"));
    let spawned_by = subagent
        .and_then(|subagent| subagent.pointer("/thread_spawn/parent_thread_id")?.as_str())
        .map(Name::from);
    let thread = Thread {
        agent: if subagent.is_some() {
            Agent::Subagent
        } else {
            Agent::Main
        },
        branch: subagent.map(|_| id.clone()),
        project: payload.cwd.as_deref().map(Name::from),
        ..Thread::new(
            FORMAT.name,
            Evidence::Usage,
            spawned_by.clone().unwrap_or(id.clone()),
        )
    };
    Meta {
        thread,
        id,
        forked_from: payload.forked_from_id.as_deref().map(Name::from),
        spawned_by,
        version: payload.cli_version.as_deref().map(Name::from),
    }
}
