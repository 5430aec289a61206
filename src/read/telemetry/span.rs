//! What is kept of a span or an event until all files are read.

use super::Item;
use super::counts::Counts;
use super::dialect::{self, Fact, Producer, Role};
use super::facts::{Facts, unquoted};
use super::prompt::LoggedPrompt;
use crate::read::endpoint;
use crate::read::json::{self, ParseError};
use crate::read::record::Names;
use crate::read::{ContentStore, IdHash};
use crate::trace::Name;
use crate::units::{Money, Time, Ttl};

/// The statuses of a failure: OTLP's code and its name, and the exports' word.
const FAILED: [&str; 3] = ["2", "STATUS_CODE_ERROR", "error"];

/// What a span passes on to those below it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Inherited {
    pub session: Option<Name>,
    pub user: Option<Name>,
    pub model: Option<Name>,
    pub start: Option<Time>,
}

/// A span that is no call. Only its place in its trace matters.
#[derive(Debug)]
pub(super) struct Link {
    pub key: IdHash,
    pub parent: Option<IdHash>,
    pub inherited: Option<Box<Inherited>>,
}

/// An event that holds one message of its span's prompt.
#[derive(Debug)]
pub(super) struct Message {
    pub span: IdHash,
    /// The nanosecond at which it was logged.
    pub order: u64,
    pub json: Name,
}

/// A span or an event that is a call, a part of one, or has token counts.
#[derive(Debug)]
pub(super) struct Span {
    pub producer: &'static Producer,
    pub scope: Name,
    pub is_event: bool,
    pub role: Role,
    /// The index of its log.
    pub log: usize,
    pub line: u64,

    /// It is equal for a span and its copy in another file.
    pub key: IdHash,
    /// The span above it, or the span in which an event was logged.
    pub parent: Option<IdHash>,
    pub trace: Option<IdHash>,
    pub response_id: Option<Box<str>>,
    pub request_id: Option<Box<str>>,
    pub other_ids: [Option<IdHash>; 2],

    pub own: Inherited,
    pub first_token: Option<Time>,
    pub end: Option<Time>,
    pub thread: Option<Name>,
    pub turn: Option<IdHash>,
    pub project: Option<Name>,
    pub answering_model: Option<Name>,
    pub host: Option<&'static str>,
    pub url: Option<Name>,
    pub version: Option<Name>,
    pub effort: Option<Name>,

    pub failed: bool,
    pub dropped_attributes: bool,
    pub counts: Option<Counts>,
    pub ttl: Option<Ttl>,
    pub stated_usd: Option<Money>,
    pub prompt: LoggedPrompt,
}

pub(super) enum Event {
    Span(Box<Span>),
    Link(Link),
    Message(Message),
    Bad(String),
}

/// Adds what is worth keeping of an item.
pub(super) fn add(
    item: &Item<'_>,
    store: &ContentStore,
    names: &mut Names,
    events: &mut Vec<Event>,
) -> Result<(), ParseError> {
    let facts = &Facts::new(item.producer, item.attributes, item.resource);
    let role = match facts.text(Fact::Kind).and_then(|kind| Role::of(&kind)) {
        Some(role) => role,
        None if item.is_event => return Ok(()),
        // A limit on attributes may drop the kind and the counts of a call.
        None if facts.is_set(Fact::Dropped)
            && facts
                .text(Fact::Model)
                .or(facts.text(Fact::Prompt))
                .is_some() =>
        {
            Role::Call
        }
        None => Role::CallIfCounted,
    };
    if facts.is_set(Fact::OwnCacheHit) {
        return Ok(());
    }
    let trace = facts.text(Fact::Trace);
    let in_trace = |fact| Some(IdHash::of((trace.as_deref(), facts.text(fact)?)));
    let span = in_trace(Fact::Span);
    if role == Role::Message {
        events.extend(span.map(|span| Event::Message(message(span, facts, names))));
        return Ok(());
    }
    let parent = if item.is_event {
        span
    } else {
        in_trace(Fact::Parent)
    };
    let trace = trace.as_deref().map(IdHash::of);
    let counts = match role {
        Role::RequestBody | Role::StartOfCall => None,
        _ => Counts::of(facts)?,
    };
    let mut own = Inherited {
        session: name(facts, Fact::Session, names),
        user: name(facts, Fact::User, names),
        model: name(facts, Fact::Model, names),
        start: None,
    };
    // The root speaks for its whole trace, in case a span between the two is missing.
    if parent.is_none() && !item.is_event && own.session.is_some() {
        events.extend(trace.map(|key| link(key, None, own.clone())));
    }
    if counts.is_none() && matches!(role, Role::CallIfCounted | Role::NoCall) {
        if own.model.is_some() {
            own.start = facts.time(Fact::Start)?;
        }
        let span = span.filter(|_| !item.is_event);
        events.extend(span.map(|key| link(key, parent, own)));
        return Ok(());
    }

    let [start, first_token, end] = times(facts)?;
    let model = own.model.as_deref().unwrap_or_default();
    let prompt = match role {
        Role::NoCall | Role::StartOfCall => LoggedPrompt::Absent,
        _ => LoggedPrompt::of(facts, model, store),
    };
    let response_id = facts.text(Fact::ResponseId).map(Box::from);
    let request_id = facts.text(Fact::RequestId).map(Box::from);
    let mut other_ids = facts.all(Fact::OtherIds).map(IdHash::of);
    let other_ids = [other_ids.next(), other_ids.next()];
    // An event has no id of its own, so all that it says of its call stands for one.
    let key = span.filter(|_| !item.is_event).unwrap_or_else(|| {
        let usage = counts.as_ref().map(|counts| counts.bill.usage);
        let when: Vec<_> = facts.all(Fact::End).collect();
        let ids = (&response_id, &request_id, other_ids);
        IdHash::of((parent, when, ids, &own.session, usage))
    });
    let is_failure = |status: &str| FAILED.iter().any(|it| it.eq_ignore_ascii_case(status));
    events.push(Event::Span(Box::new(Span {
        producer: item.producer,
        scope: names.get(item.scope),
        is_event: item.is_event,
        role,
        log: 0,
        line: 0,
        key,
        parent,
        trace,
        response_id,
        request_id,
        other_ids,
        own: Inherited { start, ..own },
        first_token,
        end,
        thread: name(facts, Fact::Thread, names),
        turn: facts.text(Fact::Turn).map(IdHash::of).or(trace),
        project: name(facts, Fact::Project, names),
        answering_model: name(facts, Fact::AnsweringModel, names),
        host: facts.all(Fact::Provider).find_map(|it| dialect::host(&it)),
        url: names.optional(facts.text(Fact::Url).map(|url| address(&url))),
        version: name(facts, Fact::Version, names),
        effort: name(facts, Fact::Effort, names),
        failed: facts.is_set(Fact::Error) || facts.all(Fact::Status).any(|it| is_failure(&it)),
        dropped_attributes: facts.is_set(Fact::Dropped),
        counts,
        ttl: facts.text(Fact::Ttl).and_then(|ttl| ttl.parse().ok()),
        stated_usd: facts.number(Fact::Cost).map(Money::from_usd),
        prompt,
    })));
    Ok(())
}

impl Span {
    pub fn is_call(&self) -> bool {
        matches!(self.role, Role::Call | Role::CallIfCounted)
    }

    pub fn is_claude(&self) -> bool {
        let model = self.own.model.as_deref();
        model.is_some_and(|model| model.contains("claude"))
    }

    /// Whether it failed before anything was billed. Langfuse counts the prompt of such a call itself.
    pub fn is_failure(&self) -> bool {
        let usage = self.counts.as_ref().map(|counts| counts.bill.usage);
        self.failed && usage.is_none_or(|it| it.output.is_zero() && it.cached().is_zero())
    }

    /// How it was logged. Two spans from one source are not two views of one call.
    pub fn source(&self) -> (&str, bool) {
        (&self.scope, self.is_event)
    }
}

fn link(key: IdHash, parent: Option<IdHash>, own: Inherited) -> Event {
    let inherited = (own != Inherited::default()).then(|| Box::new(own));
    Event::Link(Link {
        key,
        parent,
        inherited,
    })
}

/// A scrubbed id is the same for everybody, and so names nobody.
fn name(facts: &Facts<'_>, fact: Fact, names: &mut Names) -> Option<Name> {
    let is_hidden = |text: &str| text.starts_with(['[', '_']) && dialect::has_cut_notice(text);
    let text = facts.all(fact).find(|text| !is_hidden(text))?;
    names.optional(Some(unquoted(&text)))
}

fn address(url_or_server: &str) -> String {
    match endpoint::without_query(url_or_server) {
        url if url.contains("://") => url.to_owned(),
        server => format!("https://{server}/"),
    }
}

/// The start, the first token and the end.
fn times(facts: &Facts<'_>) -> Result<[Option<Time>; 3], ParseError> {
    let end = facts.time(Fact::End)?;
    let counted_back = || {
        let length = facts.duration(Fact::DurationMillis, 1.0)?.millis();
        let start = end?.unix_millis().saturating_sub_unsigned(length);
        Some(Time::from_unix_millis(start))
    };
    // A span of no length only reports the end of a stream.
    let start = facts.time(Fact::Start)?.filter(|&start| Some(start) != end);
    let start = start.or_else(counted_back);
    let wait = facts
        .duration(Fact::FirstTokenMillis, 1.0)
        .or(facts.duration(Fact::FirstTokenSeconds, 1e3));
    let first_token = facts.time(Fact::FirstToken)?;
    let first_token = first_token.or(start.zip(wait).map(|(start, wait)| start + wait));
    Ok([start, first_token, end])
}

/// The event's kind, such as `gen_ai.user.message`, gives the role.
fn message(span: IdHash, facts: &Facts<'_>, names: &mut Names) -> Message {
    let kind = facts.text(Fact::Kind).unwrap_or_default();
    let body = facts.text(Fact::Message).unwrap_or_default();
    let mut message: serde_json::Map<_, _> = json::lenient(&body).unwrap_or_default();
    message
        .entry("role")
        .or_insert(kind.split('.').nth(1).into());
    let mut nanos = facts.all(Fact::End).filter_map(|time| time.parse().ok());
    Message {
        span,
        order: nanos.find(|&nanos| nanos > 0).unwrap_or_default(),
        json: names.get(&serde_json::Value::from(message).to_string()),
    }
}
