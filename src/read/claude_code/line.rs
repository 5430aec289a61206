//! One line of a Claude Code transcript, reduced to what threading and billing need.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer, de};
use xxhash_rust::xxh3::xxh3_64;

use super::stream::Sums;
use crate::read::json::{self, Keys, ParseError, Text};
use crate::read::lines::Sink;
use crate::read::raw::Raw;
use crate::read::record::{Bill, IdHash, Names};
use crate::read::tool_calls::{Call, Returned};
use crate::read::usage::AnthropicUsage;
use crate::read::{Context, drift};
use crate::trace::Name;
use crate::units::{Time, Usage};

pub(super) struct Event {
    pub uuid: Option<u64>,
    pub parent: Option<u64>,
    pub time: Option<Time>,
    /// Names the sequence that a message belongs to, if it has no links of its own: a subagent's
    /// messages in progress records, or an agent's in the output of `claude -p`.
    pub sequence: Option<Name>,
    pub what: What,
}

pub(super) enum What {
    Reply(Box<Reply>),
    HumanMessage,
    ToolResults(Vec<Returned>),
    Compaction {
        calls_model: bool,
        by_hand: bool,
    },
    AwaySummary,
    /// The final counts of the latest reply in a stream.
    Delta(Box<Usage>),
    Sums(Box<Sums>),
    UnreadUsage,
    Other,
}

pub(super) struct Reply {
    pub id: Option<Box<str>>,
    pub request_id: Option<IdHash>,
    pub model: Name,
    pub bill: Bill,
    pub extras: Vec<(Name, Bill)>,
    pub calls: Vec<Call>,
    pub miss_label: Option<Name>,
    pub session: Option<Name>,
    pub agent: Option<Name>,
    pub sidechain: bool,
    pub project: Option<Name>,
    pub version: Option<Name>,
    pub effort: Option<Name>,
    /// Whether it comes from the output of `claude -p`.
    pub is_streamed: bool,
    pub has_stopped: bool,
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
    request_id: Option<Text<'a>>,
    agent_id: Option<Text<'a>>,
    is_sidechain: Option<bool>,
    cwd: Option<Text<'a>>,
    version: Option<Text<'a>>,
    /// A word or a number.
    effort: Option<Raw<'a>>,
    message: Option<Message<'a>>,
    data: Option<Progress<'a>>,
    compact_metadata: Option<CompactMetadata<'a>>,

    // The rest are in the output of `claude -p` only.
    #[serde(rename = "parent_tool_use_id")]
    spawned_by: Option<Text<'a>>,
    event: Option<Raw<'a>>,
    usage: Option<Raw<'a>>,
    model_usage: Option<Raw<'a>>,
}

impl Line<'_> {
    /// The session of a line that `claude -p` printed.
    fn stream(&self) -> Option<&str> {
        if self.session_id.is_some() {
            None
        } else {
            self.streamed_session_id.as_deref()
        }
    }
}

#[derive(Deserialize)]
struct CompactMetadata<'a> {
    #[serde(borrow)]
    trigger: Option<Text<'a>>,
}

/// An event of the API's own stream.
#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(borrow)]
    message: Option<Message<'a>>,
    usage: Option<AnthropicUsage<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    model: Option<Text<'a>>,
    content: Option<ToolBlocks<'a>>,
    stop_reason: Option<de::IgnoredAny>,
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

/// A content block. Its values stay raw, so that one of an unexpected shape loses no bill.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    id: Option<Raw<'a>>,
    name: Option<Raw<'a>>,
    tool_use_id: Option<Raw<'a>>,
    content: Option<Raw<'a>>,
}

/// The calls of tools and their results among a message's content.
struct ToolBlocks<'a>(Vec<Block<'a>>);

impl<'a> ToolBlocks<'a> {
    fn of_type(&self, kind: &str) -> impl Iterator<Item = &Block<'a>> {
        let blocks = self.0.iter();
        blocks.filter(move |block| block.r#type.as_deref() == Some(kind))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for ToolBlocks<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrBlocks;
        impl<'de> de::Visitor<'de> for TextOrBlocks {
            type Value = Vec<Block<'de>>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text or content blocks")
            }
            fn visit_bytes<E>(self, _: &[u8]) -> Result<Self::Value, E> {
                Ok(Vec::new())
            }
            fn visit_seq<S: de::SeqAccess<'de>>(
                self,
                mut blocks: S,
            ) -> Result<Self::Value, S::Error> {
                let mut found = Vec::new();
                while let Some(block) = blocks.next_element::<Block<'de>>()? {
                    if matches!(block.r#type.as_deref(), Some("tool_use" | "tool_result")) {
                        found.push(block);
                    }
                }
                Ok(found)
            }
        }
        // As bytes, serde_json takes a string or a list, and lets a lone surrogate through.
        deserializer.deserialize_bytes(TextOrBlocks).map(ToolBlocks)
    }
}

/// Finds the key `usage`, and any that a later version may end with that word.
static USAGE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("usage\""));
static SUBTYPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"subtype\""));

/// Whether a line can be passed over when only bills are wanted. Four fifths of the bytes can.
pub(super) fn bills_nothing(line: &[u8]) -> bool {
    // The system records that stand for unlogged calls are short.
    let may_be_system = || line.len() < 16 << 10 && SUBTYPE.find(line).is_some();
    json::looks_whole(line) && USAGE.find(line).is_none() && !may_be_system()
}

pub(super) fn parse(
    line: &[u8],
    context: &Context<'_>,
    sink: &mut Sink<Event>,
) -> Result<(), ParseError> {
    let parsed = json::each_skimmed(line, context.strict, |mut record: Line<'_>| {
        if context.bills_only
            && let Some(message) = &mut record.message
            && message.usage.is_some()
        {
            message.content = None;
        }
        push(&record, line, sink)
    });
    let valid = || json::looks_whole(line) && json::each(line, |_: de::IgnoredAny| Ok(())).is_ok();
    if parsed.is_err() && memchr::memmem::find(line, b"\"usage\"").is_none() && valid() {
        // A kind of record that gives one of our keys another shape. Only its links matter.
        let keys = Keys::of(line);
        let time = keys.text("timestamp").and_then(|text| text.parse().ok());
        let uuid = hash(&keys.text("uuid"));
        let parent = hash(&keys.text("parentUuid"));
        sink.push(Event {
            uuid,
            parent,
            time,
            sequence: None,
            what: What::Other,
        });
        return Ok(());
    }
    parsed
}

fn hash(uuid: &Option<Text<'_>>) -> Option<u64> {
    uuid.as_ref().map(|uuid| xxh3_64(uuid.as_bytes()))
}

fn push(line: &Line<'_>, text: &[u8], sink: &mut Sink<Event>) -> Result<(), ParseError> {
    if let Some(Progress {
        agent_id,
        message: Some(inner),
    }) = &line.data
    {
        let agent = sink.names.get(agent_id.as_deref().unwrap_or("subagent"));
        let what = what(inner, line, Some(&agent), &mut sink.names)?;
        let time = inner.timestamp.or(line.timestamp);
        sink.push(Event {
            uuid: None,
            parent: None,
            time,
            sequence: Some(agent),
            what,
        });
    }
    let agent = sink.names.optional(line.spawned_by.as_ref());
    let mut what = what(line, line, agent.as_ref(), &mut sink.names)?;
    if matches!(what, What::Other) && has_unread_usage(line, text) {
        what = What::UnreadUsage;
    }
    if line.uuid.is_some() || !matches!(what, What::Other) {
        let sequence = agent.or_else(|| sink.names.optional(line.stream()));
        let parent = hash(&line.parent_uuid).or(hash(&line.logical_parent_uuid));
        sink.push(Event {
            uuid: hash(&line.uuid),
            parent,
            time: line.timestamp,
            sequence,
            what,
        });
    }
    Ok(())
}

fn has_unread_usage(line: &Line<'_>, text: &[u8]) -> bool {
    // These kinds repeat the usage of a subagent's calls, which count where they are logged.
    let repeats = matches!(
        line.r#type.as_deref(),
        Some("user" | "progress" | "attachment")
    );
    let was_read = line
        .message
        .as_ref()
        .is_some_and(|message| message.usage.is_some());
    !repeats && !was_read && USAGE.find(text).is_some() && drift::holds_usage(text)
}

/// What a line says. `outer` is the progress record that wraps it, or else the line itself, and
/// `agent` is the subagent that such a record or a stream names.
fn what(
    line: &Line<'_>,
    outer: &Line<'_>,
    agent: Option<&Name>,
    names: &mut Names,
) -> Result<What, ParseError> {
    Ok(
        match (
            line.r#type.as_deref(),
            line.subtype.as_deref(),
            &line.message,
        ) {
            (_, _, Some(message @ Message { usage: Some(_), .. })) => {
                reply(message, outer, agent, names)?
            }
            (Some("user"), _, Some(message)) if let Some(content) = &message.content => {
                let results = content.of_type("tool_result");
                let returned = |block: &Block<'_>| Returned::new(block.tool_use_id, block.content);
                let results: Vec<Returned> = results.map(returned).collect();
                if results.is_empty() {
                    What::HumanMessage
                } else {
                    What::ToolResults(results)
                }
            }
            (Some("stream_event"), ..) if let Some(Raw(event)) = line.event => {
                match serde_json::from_slice(event)
                    .map_err(|bad| ParseError::from(bad).unplaced())?
                {
                    StreamEvent {
                        message: Some(message),
                        ..
                    } => reply(&message, outer, agent, names)?,
                    StreamEvent {
                        usage: Some(usage), ..
                    } => What::Delta(Box::new(usage.bill().usage)),
                    _ => What::Other,
                }
            }
            (Some("result"), ..) if let Some((session, turn)) = line.stream().zip(line.usage) => {
                let sums = Sums::parse(names.get(session), turn, line.model_usage);
                What::Sums(Box::new(sums.map_err(ParseError::unplaced)?))
            }
            (_, Some("compact_boundary"), _) => What::Compaction {
                calls_model: true,
                by_hand: line
                    .compact_metadata
                    .as_ref()
                    .is_some_and(|it| it.trigger.as_deref() == Some("manual")),
            },
            (_, Some("microcompact_boundary"), _) => What::Compaction {
                calls_model: false,
                by_hand: false,
            },
            (_, Some("away_summary"), _) => What::AwaySummary,
            _ => What::Other,
        },
    )
}

fn reply(
    message: &Message<'_>,
    outer: &Line<'_>,
    agent: Option<&Name>,
    names: &mut Names,
) -> Result<What, ParseError> {
    let Some(usage) = &message.usage else {
        return Ok(What::Other);
    };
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
    let reason = message
        .diagnostics
        .as_ref()
        .and_then(|found| found.cache_miss_reason.as_ref());
    let blocks = message.content.iter().flat_map(|it| it.of_type("tool_use"));
    let calls = blocks.filter_map(|block| Call::new(block.id, None, block.name, names));
    Ok(What::Reply(Box::new(Reply {
        calls: calls.collect(),
        id: message.id.as_deref().map(Box::from),
        request_id: outer.request_id.as_deref().map(IdHash::of),
        extras: extras.collect(),
        model,
        bill,
        miss_label: names.optional(reason.and_then(|reason| reason.r#type.as_ref())),
        session: names.optional(outer.session_id.as_deref().or(outer.stream())),
        agent: agent
            .cloned()
            .or_else(|| names.optional(outer.agent_id.as_ref())),
        sidechain: agent.is_some() || outer.is_sidechain == Some(true),
        project: names.optional(outer.cwd.as_ref()),
        version: names.optional(outer.version.as_ref()),
        effort: names.optional(outer.effort.and_then(word_or_number)),
        is_streamed: outer.stream().is_some(),
        has_stopped: message.stop_reason.is_some(),
    })))
}

fn word_or_number(Raw(json): Raw<'_>) -> Option<&str> {
    let text = str::from_utf8(json).ok()?.trim_matches('"');
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_plain.then_some(text)
}
