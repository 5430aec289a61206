//! One line of a Claude Code transcript, reduced to what threading and billing need.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer, de};
use xxhash_rust::xxh3::xxh3_64;

use crate::read::json::{self, Keys, ParseError, Text};
use crate::read::lines::Sink;
use crate::read::record::{Bill, Names};
use crate::read::usage::AnthropicUsage;
use crate::trace::Name;
use crate::units::Time;

pub(super) struct Event {
    pub uuid: Option<u64>,
    pub parent: Option<u64>,
    pub time: Option<Time>,
    /// Set where a progress record wraps a subagent's message, which then has no links of its own.
    pub nested_in: Option<Name>,
    pub what: What,
}

pub(super) enum What {
    Reply(Box<Reply>),
    HumanMessage,
    Compaction { calls_model: bool },
    AwaySummary,
    Other,
}

pub(super) struct Reply {
    pub id: Option<Box<str>>,
    pub model: Name,
    pub bill: Bill,
    pub extras: Vec<(Name, Bill)>,
    pub miss_label: Option<Name>,
    pub session: Option<Name>,
    pub agent: Option<Name>,
    pub sidechain: bool,
    pub project: Option<Name>,
    pub version: Option<Name>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a transcript record")]
struct Line<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    subtype: Option<Text<'a>>,
    uuid: Option<Text<'a>>,
    parent_uuid: Option<Text<'a>>,
    logical_parent_uuid: Option<Text<'a>>,
    timestamp: Option<Time>,
    session_id: Option<Text<'a>>,
    /// The spelling in the output of `--output-format stream-json`. Some transcripts have both.
    #[serde(rename = "session_id")]
    streamed_session_id: Option<Text<'a>>,
    agent_id: Option<Text<'a>>,
    is_sidechain: Option<bool>,
    cwd: Option<Text<'a>>,
    version: Option<Text<'a>>,
    message: Option<Message<'a>>,
    data: Option<Progress<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    content: Option<HasToolResult>,
    usage: Option<AnthropicUsage<'a>>,
    diagnostics: Option<Diagnostics<'a>>,
}

#[derive(Deserialize)]
struct Diagnostics<'a> {
    #[serde(borrow)]
    cache_miss_reason: Option<Typed<'a>>,
}

#[derive(Deserialize)]
struct Typed<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress<'a> {
    #[serde(borrow)]
    agent_id: Option<Text<'a>>,
    message: Option<Box<Line<'a>>>,
}

struct HasToolResult(bool);

impl<'de> Deserialize<'de> for HasToolResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrBlocks;
        impl<'de> de::Visitor<'de> for TextOrBlocks {
            type Value = bool;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or content blocks")
            }
            fn visit_bytes<E>(self, _: &[u8]) -> Result<bool, E> {
                Ok(false)
            }
            fn visit_seq<S: de::SeqAccess<'de>>(self, mut blocks: S) -> Result<bool, S::Error> {
                let mut found = false;
                while let Some(block) = blocks.next_element::<Typed<'de>>()? {
                    found |= block.r#type.as_deref() == Some("tool_result");
                }
                Ok(found)
            }
        }
        // As bytes, serde_json takes a string or a list, and lets a lone surrogate through.
        deserializer.deserialize_bytes(TextOrBlocks).map(HasToolResult)
    }
}

static USAGE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"usage\""));
static SUBTYPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"subtype\""));

/// Whether a line can be passed over when only bills are wanted. Four fifths of the bytes can.
pub(super) fn bills_nothing(line: &[u8]) -> bool {
    // The system records that stand for unlogged calls are short.
    let may_be_system = || line.len() < 16 << 10 && SUBTYPE.find(line).is_some();
    json::looks_whole(line) && USAGE.find(line).is_none() && !may_be_system()
}

pub(super) fn parse(line: &[u8], strict: bool, sink: &mut Sink<Event>) -> Result<(), ParseError> {
    let parsed = json::each_skimmed(line, strict, |record: Line<'_>| push(&record, sink));
    let valid = || json::looks_whole(line) && json::each(line, |_: de::IgnoredAny| Ok(())).is_ok();
    if parsed.is_err() && USAGE.find(line).is_none() && valid() {
        // A kind of record that gives one of our keys another shape. Only its links matter.
        let keys = Keys::of(line);
        let time = keys.text("timestamp").and_then(|text| text.parse().ok());
        let (uuid, parent) = (hash(&keys.text("uuid")), hash(&keys.text("parentUuid")));
        sink.push(Event { uuid, parent, time, nested_in: None, what: What::Other });
        return Ok(());
    }
    parsed
}

fn hash(uuid: &Option<Text<'_>>) -> Option<u64> {
    uuid.as_ref().map(|uuid| xxh3_64(uuid.as_bytes()))
}

fn push(line: &Line<'_>, sink: &mut Sink<Event>) -> Result<(), ParseError> {
    if let Some(Progress { agent_id, message: Some(inner) }) = &line.data {
        let agent = sink.names.get(agent_id.as_deref().unwrap_or("subagent"));
        let what = what(inner, line, Some(&agent), &mut sink.names)?;
        let time = inner.timestamp.or(line.timestamp);
        sink.push(Event { uuid: None, parent: None, time, nested_in: Some(agent), what });
    }
    let what = what(line, line, None, &mut sink.names)?;
    if line.uuid.is_some() || !matches!(what, What::Other) {
        let parent = hash(&line.parent_uuid).or(hash(&line.logical_parent_uuid));
        sink.push(Event {
            uuid: hash(&line.uuid),
            parent,
            time: line.timestamp,
            nested_in: None,
            what,
        });
    }
    Ok(())
}

fn what(
    line: &Line<'_>,
    outer: &Line<'_>,
    nested_in: Option<&Name>,
    names: &mut Names,
) -> Result<What, ParseError> {
    Ok(match (line.r#type.as_deref(), line.subtype.as_deref(), &line.message) {
        (_, _, Some(message @ Message { usage: Some(usage), .. })) => {
            let bill = usage.bill();
            let model = names.get(message.model.as_deref().unwrap_or_default());
            // The client writes API errors and notices as replies of a model that does not exist.
            if &*model == "<synthetic>" || (bill.usage.prompt() + bill.usage.output).is_zero() {
                return Ok(What::Other);
            }
            usage.check_whole()?;
            let extras = usage
                .extra_bills()
                .map(|(own, bill)| (own.map_or(model.clone(), Name::from), bill));
            let reason =
                message.diagnostics.as_ref().and_then(|found| found.cache_miss_reason.as_ref());
            What::Reply(Box::new(Reply {
                id: message.id.as_deref().map(Box::from),
                extras: extras.collect(),
                model,
                bill,
                miss_label: names.optional(reason.and_then(|reason| reason.r#type.as_ref())),
                session: names
                    .optional(outer.session_id.as_ref().or(outer.streamed_session_id.as_ref())),
                agent: nested_in.cloned().or_else(|| names.optional(outer.agent_id.as_ref())),
                sidechain: nested_in.is_some() || outer.is_sidechain == Some(true),
                project: names.optional(outer.cwd.as_ref()),
                version: names.optional(outer.version.as_ref()),
            }))
        }
        (Some("user"), _, Some(Message { content: Some(HasToolResult(false)), .. })) => {
            What::HumanMessage
        }
        (_, Some("compact_boundary"), _) => What::Compaction { calls_model: true },
        (_, Some("microcompact_boundary"), _) => What::Compaction { calls_model: false },
        (_, Some("away_summary"), _) => What::AwaySummary,
        _ => What::Other,
    })
}
