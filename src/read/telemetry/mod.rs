//! Telemetry: spans and events in OTLP, and the exports of the tools that store them.
//!
//! Each container turns its file into [`Item`]s, which are lists of attributes. One mechanism reads
//! them all, by the names in `dialects.toml`. A call's parts may lie in different files, so a log
//! holds its [`Spans`] until all are read, and [`finish`] then makes a record of each call.

mod body_files;
mod call;
mod counts;
mod dialect;
mod exports;
mod facts;
mod frames;
mod langfuse_usage;
mod losses;
mod otlp_json;
mod otlp_proto;
mod prompt;
mod records;
mod same_call;
mod span;
mod transcripts;
mod tree;

use call::Call;
use dialect::{Producer, Role};
use facts::{Attribute, Encoded};
use span::{Event, Link, Message, Span};

use super::json::{Members, ParseError};
use super::lines::Sink;
use super::record::Names;
use super::table::Rows;
use super::{ContentStore, Context, Format, Log, calls};
use crate::text::plural;
use crate::warning::{Warning, WarningKind};

pub(super) const FORMATS: &[Format] = &[
    otlp_json::FORMAT,
    frames::FORMAT,
    body_files::INDEX,
    body_files::BODY,
    exports::LANGFUSE,
    exports::LANGFUSE_TRACES,
    exports::LANGSMITH,
];

/// A span, a log record or a row.
struct Item<'a> {
    producer: &'static Producer,
    scope: &'a str,
    /// Whether it marks an instant, and names the span that it was logged in.
    is_event: bool,
    attributes: &'a [Attribute<'a>],
    /// The attributes of the process that logged it.
    resource: &'a [Attribute<'a>],
}

/// What a file holds of telemetry.
#[derive(Debug, Default)]
pub(crate) struct Spans {
    spans: Vec<Span>,
    links: Vec<Link>,
    messages: Vec<Message>,
    /// Each call's events repeat the messages of the call before.
    message_texts: Names,
}

/// Where a container puts its items.
struct Collector<'a> {
    store: &'a ContentStore,
    strict: bool,
    names: &'a mut Names,
    events: Vec<Event>,
}

impl<'a> Collector<'a> {
    fn new(context: &Context<'a>, names: &'a mut Names) -> Collector<'a> {
        Collector {
            store: context.store,
            strict: context.strict,
            names,
            events: Vec::new(),
        }
    }

    /// A bad item costs only itself, since a line is a batch of hundreds.
    fn add(&mut self, item: Item<'_>) {
        if let Err(bad) = span::add(&item, self.store, self.names, &mut self.events) {
            self.events.push(Event::Bad(bad.unplaced().reason));
        }
    }
}

impl Event {
    fn add_to(self, log: &mut Log, line: u64) {
        let kept = log.spans.get_or_insert_default();
        match self {
            Event::Span(span) => kept.spans.push(Span { line, ..*span }),
            Event::Link(link) => kept.links.push(link),
            Event::Message(message) => kept.messages.push(Message {
                json: kept.message_texts.get(&message.json),
                ..message
            }),
            Event::Bad(reason) => log.bad_lines.add(line, reason),
        }
    }
}

/// Reads a file of rows, in each of which `parse` finds items.
fn read_rows(
    rows: Rows<'_>,
    context: &Context<'_>,
    parse: impl Fn(&[u8], &mut Collector<'_>) -> Result<(), ParseError> + Sync,
) -> Log {
    let parse_row = |row: &[u8], sink: &mut Sink<Event>| {
        let mut out = Collector::new(context, &mut sink.names);
        let outcome = parse(row, &mut out);
        out.events.into_iter().for_each(|event| sink.push(event));
        outcome
    };
    let mut log = Log::default();
    let bad_lines = rows.each(parse_row, |line, event| event.add_to(&mut log, line));
    log.bad_lines.merge(bad_lines);
    log
}

/// The columns of a row.
fn attributes_of(row: Members<'_>) -> Vec<Attribute<'_>> {
    let columns = row.0.into_iter();
    columns
        .map(|(name, value)| Attribute::new(name.0, Encoded::Json(value)))
        .collect()
}

/// Turns the spans of all logs into records, each in the log that showed most of its call.
pub(super) fn finish(logs: &mut [Log], store: &ContentStore, warnings: &mut Vec<Warning>) {
    let mut all = Spans::default();
    for (index, log) in logs.iter_mut().enumerate() {
        let Some(mut own) = log.spans.take() else {
            continue;
        };
        own.spans.iter_mut().for_each(|span| span.log = index);
        append(&mut all.spans, own.spans);
        append(&mut all.links, own.links);
        append(&mut all.messages, own.messages);
    }
    let Some(first_log) = all.spans.first().map(|span| span.log) else {
        return;
    };
    let mut spans = all.spans;
    let positions = tree::place(&mut spans, all.links);
    warnings.extend(counts::settle(&mut spans));
    prompt::add_messages(&mut spans, all.messages, store);
    if spans.iter().any(|it| it.is_call() && it.is_failure()) {
        warnings.push(Warning::new(WarningKind::FailedCalls, calls::FAILED));
    }
    let is_left_out = |(span, position): &(&Span, &tree::Position)| {
        span.role == Role::NoCall && !position.has_calls
    };
    let left_out = spans.iter().zip(&positions).filter(is_left_out);
    warnings.extend(left_out_warning(left_out.count()));

    let groups = same_call::groups(&spans, &positions);
    let mut calls = Vec::with_capacity(groups.len());
    let merged = |group: Vec<usize>| Call::of(group, &mut spans, &positions, store);
    calls.extend(groups.into_iter().filter_map(merged));
    drop(spans);
    transcripts::join(&mut calls, logs);
    warnings.extend(losses::warnings(&calls));
    let unbilled = calls.extract_if(.., |call| call.record.bill.is_none());
    let unlogged = &mut logs[first_log].unlogged;
    unlogged.add("calls in the telemetry", unbilled.count());
    records::add(calls, logs);
}

/// One large file's list is taken as it is, and not copied.
fn append<T>(all: &mut Vec<T>, mut more: Vec<T>) {
    if all.is_empty() {
        *all = more;
    } else {
        all.append(&mut more);
    }
}

fn left_out_warning(count: usize) -> Option<Warning> {
    let spans = plural(count, "span");
    let message = format!(
        "the billed total is a lower bound: it leaves out the tokens of {spans} that are no chat \
         calls, such as embeddings, or sums of calls whose own spans are missing"
    );
    (count > 0).then(|| Warning::new(WarningKind::LowerBound, message))
}
