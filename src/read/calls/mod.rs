//! Logs of API calls, which hold the request bodies. Headers hold keys, so no reader here names them.

pub(super) mod batch;
mod bedrock;
mod claude_trace;
pub(crate) mod endpoint;
mod fingerprints;
mod gateway;
mod har;
mod hermes;
mod litellm;
mod openclaw;
mod request_log;
mod spend_logs;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashSet;
use serde::Deserialize;

use super::body::{self, RawBody, Reply};
use super::json::{self, ParseError};
use super::record::Names;
use super::table::Rows;
use super::{
    Body, ContentStore, Context, Format, Input, KeptHead, List, Log, Origin, Parent, Prompt,
    Record, documents, lines,
};
use crate::trace::{Evidence, Name, Thread};
use crate::units::{Time, Ttl};
use crate::warning::{Warning, WarningKind};

pub(super) const FAILED: &str =
    "calls that failed are left out, since they are neither billed nor cached";

/// The request log comes last, as others have a `request` key too.
pub(super) const FORMATS: &[Format] = &[
    claude_trace::FORMAT,
    hermes::FORMAT,
    litellm::FORMAT,
    spend_logs::FORMAT,
    bedrock::FORMAT,
    har::FORMAT,
    openclaw::FORMAT,
    fingerprints::FORMAT,
    request_log::FORMAT,
];

/// Some notes name a kind of call, and a file may have any number of kinds.
const MAX_NOTES: usize = 100;

/// An API call, whatever log it came in.
struct Call<'a> {
    thread: Thread,
    url: Option<&'a str>,
    /// For a body that names none, and a provider that the URL does not show.
    model: Option<&'a str>,
    provider: Option<Name>,
    version: Option<Name>,
    start: Option<Time>,
    first_token: Option<Time>,
    end: Option<Time>,
    request: RawBody<'a>,
    reply: Reply,
}

/// Where the parser of a row puts its calls.
struct Calls<'a> {
    store: &'a ContentStore,
    strict: bool,
    names: &'a mut Names,
    events: Vec<Event>,
}

enum Event {
    Call(Box<Record>),
    /// A warning, which is given once however many calls it is about.
    Note(WarningKind, Cow<'static, str>),
    /// The id of a call that sent nothing and was billed nothing.
    EmptyPrewarm(Box<str>),
}

/// Gathers a file's events, in the order of its lines.
struct LogBuilder<'a> {
    store: &'a ContentStore,
    log: Log,
    empty_prewarms: HashSet<Box<str>>,
    notes: HashSet<Cow<'static, str>>,
}

impl<'a> LogBuilder<'a> {
    fn new(store: &'a ContentStore) -> LogBuilder<'a> {
        LogBuilder {
            store,
            log: Log::default(),
            empty_prewarms: HashSet::default(),
            notes: HashSet::default(),
        }
    }

    fn add(&mut self, event: Event, line: u64) {
        match event {
            Event::Call(mut record) => {
                if let (Parent::Id(id), Prompt::Body(body)) = (&record.parent, &mut record.prompt)
                    && self.empty_prewarms.contains(id)
                {
                    body.open_after(KeptHead::default(), self.store);
                    record.parent = Parent::Previous;
                }
                self.log.records.push(Record {
                    line,
                    origin: Origin::RequestLog,
                    ..*record
                });
            }
            Event::Note(kind, message) => {
                if self.notes.len() < MAX_NOTES && self.notes.insert(message.clone()) {
                    self.log.warnings.push(Warning::new(kind, message));
                }
            }
            Event::EmptyPrewarm(id) => drop(self.empty_prewarms.insert(id)),
        }
    }
}

impl<'a> Call<'a> {
    /// A call whose thread is to be found from its messages.
    fn new(client: &str, request: RawBody<'a>, reply: Reply) -> Call<'a> {
        Call {
            thread: Thread::new(client, Evidence::Content, Name::default()),
            url: None,
            model: None,
            provider: None,
            version: None,
            start: None,
            first_token: None,
            end: None,
            request: request.into_sent(),
            reply,
        }
    }
}

impl<'c> Calls<'c> {
    fn new(context: &Context<'c>, names: &'c mut Names) -> Calls<'c> {
        Calls {
            store: context.store,
            strict: context.strict,
            names,
            events: Vec::new(),
        }
    }

    /// Runs `add` on each value of a line.
    fn each<'a, T: Deserialize<'a>>(
        &mut self,
        line: &'a [u8],
        add: impl Fn(T, &mut Self) -> Result<(), ParseError>,
    ) -> Result<(), ParseError> {
        json::each_skimmed(line, self.strict, |value| add(value, self))
    }

    fn add_failure(&mut self) -> Result<(), ParseError> {
        let sentence = "calls that failed are left out, since they are neither billed nor cached";
        self.events
            .push(Event::Note(WarningKind::FailedCalls, sentence.into()));
        Ok(())
    }

    fn add(&mut self, call: Call<'_>) -> Result<(), ParseError> {
        self.add_with(call, |body| match body.messages {
            Some(_) => Ok(Some(body)),
            None => Err("expected a request with `messages`, `input` or `contents`".into()),
        })
    }

    /// Adds a call with the body that `amend` returns, or else with its bill alone.
    fn add_with(
        &mut self,
        call: Call<'_>,
        amend: impl FnOnce(Body) -> Result<Option<Body>, ParseError>,
    ) -> Result<(), ParseError> {
        let Call {
            request,
            mut reply,
            url,
            mut thread,
            ..
        } = call;
        if reply.failed() {
            return self.add_failure();
        }
        if reply.is_unfinished {
            let sentence = "the billed total is a lower bound: some streams were cut off before they gave their output count";
            self.events
                .push(Event::Note(WarningKind::LowerBound, sentence.into()));
        }
        if thread.session.is_empty() {
            let (session, branch) = request.session();
            thread.session = self.names.optional(session).unwrap_or_default();
            thread.branch = thread.branch.or(self.names.optional(branch));
        }
        let in_url = url.and_then(endpoint::model);
        let spellings = [
            request.model.as_deref(),
            call.model,
            in_url.as_deref(),
            reply.model.as_deref(),
        ];
        let model = self
            .names
            .optional(spellings.into_iter().flatten().next())
            .unwrap_or_default();

        let body = amend(body::parse(&request, &model, self.store).map_err(within("request"))?)?;
        let ttl = body
            .as_ref()
            .map_or(Ttl::Short, |body| body.ttl(self.store));
        let bills = reply.bills(ttl).map_err(within("usage"))?;
        let sent_nothing = |body: &Body| {
            let lists = [
                body.kept.tools,
                body.kept.system,
                body.messages.unwrap_or_default(),
            ];
            body.is_prewarm && !body.extends_parent && lists == [List::default(); 3]
        };
        if bills.own.is_none() && body.as_ref().is_some_and(sent_nothing) {
            self.events.extend(reply.id.map(Event::EmptyPrewarm));
            return Ok(());
        }
        let fell_back = bills.fallback.is_some();
        let model = bills.fallback.unwrap_or(model);
        // Without a prompt, what a call shares with others is inferred for its provider as a whole.
        let host = body.as_ref().and_then(|_| {
            let in_url = || self.names.optional(url.and_then(endpoint::host));
            reply.upstream.or_else(in_url)
        });
        let record = Record {
            id: reply.id,
            host,
            answered: reply
                .model
                .filter(|answered| *answered != model && !fell_back),
            regional: url.is_some_and(endpoint::is_regional),
            provider: call.provider,
            url: self.names.optional(url.map(endpoint::without_query)),
            version: call.version,
            time: call.start,
            first_token: call.first_token,
            end: call.end,
            bill: bills.own,
            stated_usd: bills.stated_usd,
            hidden_writes: bills.hidden_writes.map(Box::new),
            miss_label: reply.miss_label,
            parent: request
                .previous()
                .map_or(Parent::Previous, |id| Parent::Id(id.into())),
            prompt: body.map_or(Prompt::Unlogged, |body| Prompt::Body(Box::new(body))),
            ..Record::new(0, Arc::new(thread), model.clone())
        };
        let inner = bills
            .inner
            .into_iter()
            .map(|(own, bill)| (own.unwrap_or(model.clone()), bill));
        let inner: Vec<Record> = record.inner_calls(inner.collect()).collect();
        self.events.extend(
            [record]
                .into_iter()
                .chain(inner)
                .map(Box::new)
                .map(Event::Call),
        );
        Ok(())
    }
}

fn within(part: &str) -> impl Fn(ParseError) -> ParseError {
    move |bad| format!("in the {part}: {}", bad.unplaced().reason).into()
}

/// Reads a file of JSON lines, of one value that is spread over many, or of a list of values.
fn read(
    input: Input<'_>,
    context: &Context<'_>,
    parse: impl Fn(&[u8], &mut Calls<'_>) -> Result<(), ParseError> + Sync,
) -> Log {
    let head = input.head.trim_ascii_start();
    let rows = if head.starts_with(b"[") || documents::is_spread(head) {
        Rows::of_json(input, None)
    } else {
        Rows::of_lines(input)
    };
    read_rows(rows, context, parse)
}

fn read_rows(
    rows: Rows<'_>,
    context: &Context<'_>,
    parse: impl Fn(&[u8], &mut Calls<'_>) -> Result<(), ParseError> + Sync,
) -> Log {
    let parse_line = |line: &[u8], sink: &mut lines::Sink<Event>| {
        let mut calls = Calls::new(context, &mut sink.names);
        let outcome = parse(line, &mut calls);
        calls.events.into_iter().for_each(|event| sink.push(event));
        outcome
    };
    let mut builder = LogBuilder::new(context.store);
    let bad_lines = rows.each(parse_line, |line, event| builder.add(event, line));
    Log {
        bad_lines,
        ..builder.log
    }
}
