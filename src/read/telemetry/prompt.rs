//! A span's prompt: its request body, or the lists that a body can be put together from.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::dialect::{Fact, has_cut_notice};
use super::facts::Facts;
use super::span::{Message, Span};
use crate::read::body::{self, Form, Items, RawBody};
use crate::read::json::{self, Members};
use crate::read::raw::Raw;
use crate::read::{Body, ContentStore, IdHash};
use crate::units::Ttl;

#[derive(Clone, Debug, Default)]
pub(super) enum LoggedPrompt {
    #[default]
    Absent,
    /// The span has only a part of it, which would look like a change.
    Cut,
    Whole {
        body: Box<Body>,
        /// Whether the producer kept every marker. If not, the body has none.
        has_markers: bool,
    },
}

/// A prompt that cannot be used.
struct Cut;

/// The parts of a prompt that a producer keeps apart, each as JSON.
#[derive(Default)]
struct Lists<'a> {
    messages: Vec<Raw<'a>>,
    system: Option<Cow<'a, str>>,
    tools: Option<Cow<'a, str>>,
    top_marker: Option<Cow<'a, str>>,
    has_markers: bool,
}

impl LoggedPrompt {
    pub fn of(facts: &Facts<'_>, model: &str, store: &ContentStore) -> LoggedPrompt {
        if facts.is_set(Fact::Cut) {
            return LoggedPrompt::Cut;
        }
        match first_usable(facts, model, store) {
            Ok(Some(prompt)) => prompt,
            Ok(None) if !facts.is_set(Fact::Dropped) => LoggedPrompt::Absent,
            Ok(None) | Err(Cut) => LoggedPrompt::Cut,
        }
    }

    /// The TTL of its last breakpoint, if its markers were kept.
    pub fn ttl(&self, store: &ContentStore) -> Option<Ttl> {
        match self {
            LoggedPrompt::Whole {
                body,
                has_markers: true,
            } => Some(body.ttl(store)),
            _ => None,
        }
    }

    /// Whether its markers were kept and ask for one TTL, which shows as much as a split does.
    pub fn has_one_ttl(&self, store: &ContentStore) -> bool {
        let (Some(ttl), LoggedPrompt::Whole { body, .. }) = (self.ttl(store), self) else {
            return false;
        };
        let head = [body.tools, body.system].map(|list| store.parts(list));
        let mut markers = head.iter().flatten().filter_map(|part| part.marker);
        markers.all(|marker| marker == ttl)
    }

    fn parsed(raw: &RawBody<'_>, form: Form, model: &str, store: &ContentStore) -> LoggedPrompt {
        let whole = |body| LoggedPrompt::Whole {
            body: Box::new(body),
            has_markers: form != Form::Unmarked,
        };
        body::parse_as(raw, form, model, store).map_or(LoggedPrompt::Cut, whole)
    }
}

fn first_usable(
    facts: &Facts<'_>,
    model: &str,
    store: &ContentStore,
) -> Result<Option<LoggedPrompt>, Cut> {
    let with_lists =
        |messages: Vec<Raw<'_>>| Ok(Some(Lists::of(messages, facts)?.prompt(model, store)));
    for text in facts.all(Fact::Prompt) {
        let json = whole(&text)?.trim_ascii().as_bytes();
        if json.starts_with(b"[") {
            return with_lists(list(json)?);
        } else if !json.starts_with(b"{") {
            continue;
        }
        let Some(raw) = json::skimmed::<RawBody<'_>>(json) else {
            // An object of the application's own is no prompt, but broken JSON is a part of one.
            json::skimmed::<Raw<'_>>(json).ok_or(Cut)?;
            continue;
        };
        // LangChain's input is a batch of conversations, with one for each run.
        if let Some(Items::List(batch)) = &raw.messages
            && let [conversation] = batch[..]
            && conversation.0.starts_with(b"[")
        {
            return with_lists(list(conversation.0)?);
        }
        if raw.has_messages() {
            let raw = raw.into_sent();
            return Ok(Some(LoggedPrompt::parsed(&raw, Form::Sent, model, store)));
        }
    }
    if let Some(text) = facts.text(Fact::MessagesAndReply) {
        let mut messages = list(whole(&text)?.as_bytes())?;
        while messages
            .pop_if(|last| has_role(*last, "assistant"))
            .is_some()
        {}
        return with_lists(messages);
    }
    let Some(messages) = facts.spelled_out(Fact::Prompt) else {
        return Ok(None);
    };
    let mut partial = facts.producer.partial_lists.iter();
    if partial.any(|name| name == facts.span_name()) || is_at_limit(longest_text(&messages)) {
        return Err(Cut);
    }
    let text = messages.to_string();
    with_lists(list(whole(&text)?.as_bytes())?)
}

impl<'a> Lists<'a> {
    fn of(mut messages: Vec<Raw<'a>>, facts: &Facts<'a>) -> Result<Lists<'a>, Cut> {
        // Nothing shows which attributes were dropped, and the system prompt is among the first.
        if facts.is_set(Fact::Dropped) {
            return Err(Cut);
        }
        // Langfuse's handler for LangChain appends the tools' definitions to the messages.
        let count = messages
            .iter()
            .rev()
            .map_while(|it| definition(*it))
            .count();
        let appended = messages.split_off(messages.len() - count);
        let appended = appended.into_iter().filter_map(definition).collect();
        let tools = facts
            .text(Fact::Tools)
            .or_else(|| Some(facts.spelled_out(Fact::Tools)?.to_string().into()))
            .or_else(|| (count > 0).then(|| joined(appended).into()));
        let system = facts.text(Fact::System).map(|system| {
            // The conventions ask for a list of parts, and some producers give the text.
            if system.starts_with('[') {
                system
            } else {
                Value::from(system).to_string().into()
            }
        });
        for part in [&tools, &system].into_iter().flatten() {
            json::skimmed::<Raw<'_>>(whole(part)?.as_bytes()).ok_or(Cut)?;
        }
        Ok(Lists {
            messages,
            system,
            tools,
            top_marker: facts.text(Fact::TopMarker),
            has_markers: facts.producer.keeps_markers,
        })
    }

    fn prompt(self, model: &str, store: &ContentStore) -> LoggedPrompt {
        if self.messages.is_empty() {
            return LoggedPrompt::Absent;
        }
        let [system, tools] = [&self.system, &self.tools].map(|part| {
            let part = part.as_deref().filter(|&part| part != "[]");
            part.map(|json| Raw(json.as_bytes()))
        });
        let top_marker = self.top_marker.and_then(|it| json::lenient(&it).ok());
        let raw = RawBody::of_parts(tools, system, self.messages, top_marker);
        let form = if self.has_markers {
            Form::Framework
        } else {
            Form::Unmarked
        };
        LoggedPrompt::parsed(&raw, form, model, store)
    }
}

fn whole(text: &str) -> Result<&str, Cut> {
    if has_cut_notice(text) {
        Err(Cut)
    } else {
        Ok(text)
    }
}

fn list(json: &[u8]) -> Result<Vec<Raw<'_>>, Cut> {
    json::skimmed(json).ok_or(Cut)
}

fn joined(items: Vec<Raw<'_>>) -> String {
    let items: Vec<_> = items.iter().map(|item| item.text()).collect();
    format!("[{}]", items.join(","))
}

fn has_role(message: Raw<'_>, role: &str) -> bool {
    let members = json::skimmed::<Members<'_>>(message.0);
    members.is_some_and(|it| it.get("role").is_some_and(|own| own.text() == role))
}

/// The tool's definition that a message holds in place of a tool's result.
fn definition(message: Raw<'_>) -> Option<Raw<'_>> {
    let members = json::skimmed::<Members<'_>>(message.0)?;
    let content = members.get("content")?;
    let is_definition = members.get("role")?.text() == "tool"
        && members.get("tool_call_id").is_none()
        && content.0.starts_with(b"{");
    is_definition.then_some(content)
}

/// The most characters in any string of a value.
fn longest_text(value: &Value) -> usize {
    let longest = match value {
        Value::String(text) => Some(text.chars().count()),
        Value::Array(items) => items.iter().map(longest_text).max(),
        Value::Object(members) => members.values().map(longest_text).max(),
        _ => None,
    };
    longest.unwrap_or_default()
}

/// A limit on an attribute's length cuts plain text without a mark. The only sign is that the longest
/// text has a length which somebody would choose as a limit.
fn is_at_limit(length: usize) -> bool {
    length >= 256
        && (length.is_multiple_of(500)
            || (length + 1).is_power_of_two()
            || length.is_power_of_two())
}

/// Gives a prompt to each span whose messages were logged as events.
pub(super) fn add_messages(spans: &mut [Span], mut messages: Vec<Message>, store: &ContentStore) {
    messages.sort_by_key(|message| (message.span, message.order));
    // Overlapping files repeat events.
    let mut seen = HashSet::default();
    messages.retain(|it| seen.insert((it.span, it.order, IdHash::of(&it.json))));
    let by_span = messages.chunk_by(|a, b| a.span == b.span);
    let by_span: HashMap<IdHash, &[Message]> = by_span.map(|own| (own[0].span, own)).collect();
    for span in spans {
        if let (Some(own), LoggedPrompt::Absent) = (by_span.get(&span.key), &span.prompt) {
            let lists = Lists {
                messages: own.iter().map(|it| Raw(it.json.as_bytes())).collect(),
                ..Lists::default()
            };
            span.prompt = lists.prompt(span.own.model.as_deref().unwrap_or_default(), store);
        }
    }
}
