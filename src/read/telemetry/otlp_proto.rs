//! OTLP as protobuf. Only the fields that matter are declared, under the numbers of OTLP 1.36.

use std::borrow::Cow;

use prost::Message;
use serde_json::Value;

use super::dialect::Producer;
use super::facts::{Attribute, Encoded};
use super::{Collector, Item};
use crate::read::json::ParseError;

/// How a span begins: with field 1, a trace id of 16 bytes. A log record has a time there or nothing,
/// and a metric its name.
const SPAN_OPENING: [u8; 2] = [FIRST_FIELD, 16];
/// The tag of field 1 where that has a length.
pub(super) const FIRST_FIELD: u8 = 0x0A;

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = 1)]
    groups: Vec<ResourceGroup>,
}

#[derive(Message)]
struct ResourceGroup {
    #[prost(message, optional, tag = 1)]
    resource: Option<KeyValues>,
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeGroup>,
}

#[derive(Message)]
struct ScopeGroup {
    #[prost(message, optional, tag = 1)]
    scope: Option<Scope>,
    #[prost(bytes = "vec", repeated, tag = 2)]
    items: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Scope {
    #[prost(string, tag = 1)]
    name: String,
}

#[derive(Message)]
struct Span {
    #[prost(bytes = "vec", tag = 1)]
    trace: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    span: Vec<u8>,
    #[prost(bytes = "vec", tag = 4)]
    parent: Vec<u8>,
    #[prost(string, tag = 5)]
    name: String,
    #[prost(fixed64, tag = 7)]
    start: u64,
    #[prost(fixed64, tag = 8)]
    end: u64,
    #[prost(message, repeated, tag = 9)]
    attributes: Vec<KeyValue>,
    #[prost(uint32, tag = 10)]
    dropped: u32,
    #[prost(message, repeated, tag = 11)]
    events: Vec<SpanEvent>,
    #[prost(message, optional, tag = 15)]
    status: Option<Status>,
}

#[derive(Message)]
struct SpanEvent {
    #[prost(string, tag = 2)]
    name: String,
}

#[derive(Message)]
struct Status {
    #[prost(int32, tag = 3)]
    code: i32,
}

#[derive(Message)]
struct LogRecord {
    #[prost(fixed64, tag = 1)]
    time: u64,
    #[prost(message, optional, tag = 5)]
    body: Option<AnyValue>,
    #[prost(message, repeated, tag = 6)]
    attributes: Vec<KeyValue>,
    #[prost(uint32, tag = 7)]
    dropped: u32,
    #[prost(bytes = "vec", tag = 9)]
    trace: Vec<u8>,
    #[prost(bytes = "vec", tag = 10)]
    span: Vec<u8>,
    #[prost(fixed64, tag = 11)]
    observed: u64,
    #[prost(string, tag = 12)]
    event: String,
}

/// A resource, or the value that is a list of keys and values.
#[derive(Message)]
struct KeyValues {
    #[prost(message, repeated, tag = 1)]
    values: Vec<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = 1)]
    key: String,
    #[prost(message, optional, tag = 2)]
    value: Option<AnyValue>,
}

#[derive(Message)]
struct AnyValue {
    /// A limit on length may have cut it inside a character.
    #[prost(bytes = "vec", optional, tag = 1)]
    string: Option<Vec<u8>>,
    #[prost(bool, optional, tag = 2)]
    flag: Option<bool>,
    #[prost(int64, optional, tag = 3)]
    integer: Option<i64>,
    #[prost(double, optional, tag = 4)]
    number: Option<f64>,
    #[prost(message, optional, tag = 5)]
    array: Option<Values>,
    #[prost(message, optional, tag = 6)]
    object: Option<KeyValues>,
}

#[derive(Message)]
struct Values {
    #[prost(message, repeated, tag = 1)]
    values: Vec<AnyValue>,
}

/// Whether some bytes are a whole export request with something in it.
pub(super) fn is_request(bytes: &[u8]) -> bool {
    let request = Request::decode(bytes).unwrap_or_default();
    let mut scopes = request.groups.iter().flat_map(|group| &group.scopes);
    scopes.any(|scope| !scope.items.is_empty())
}

/// Hands on the spans and log records of an export request.
pub(super) fn parse(bytes: &[u8], out: &mut Collector<'_>) -> Result<(), ParseError> {
    for group in Request::decode(bytes).map_err(damaged)?.groups {
        let resource = group.resource.unwrap_or_default();
        let resource: Vec<_> = attributes(&resource.values, []).collect();
        for ScopeGroup { scope, items } in group.scopes {
            let scope = scope.unwrap_or_default().name;
            let producer = Producer::of(&scope);
            let mut add = |is_event, attributes: Vec<Attribute<'_>>| {
                out.add(Item {
                    producer,
                    scope: &scope,
                    is_event,
                    attributes: &attributes,
                    resource: &resource,
                });
            };
            for item in items {
                if item.starts_with(&SPAN_OPENING) {
                    add(false, Span::decode(&*item).map_err(damaged)?.attributes());
                } else if !item.starts_with(&[FIRST_FIELD]) {
                    let record = LogRecord::decode(&*item).map_err(damaged)?;
                    add(true, record.attributes());
                }
            }
        }
    }
    Ok(())
}

fn damaged(error: prost::DecodeError) -> ParseError {
    // prost names every field on the way in, which for nesting past its limit is a hundred.
    let message = error.to_string();
    match message.rsplit(": ").next().unwrap_or_default() {
        "recursion limit reached" => {
            "protobuf is nested deeper than the limit of 100 levels".into()
        }
        cause => format!("not valid OTLP protobuf: {cause}").into(),
    }
}

impl Span {
    fn attributes(&self) -> Vec<Attribute<'_>> {
        let has_exception = self.events.iter().any(|event| event.name == "exception");
        let status = self.status.as_ref().map_or(0, |status| status.code);
        let fields = [
            ("@trace", hex(&self.trace)),
            ("@span", hex(&self.span)),
            ("@parent", hex(&self.parent)),
            ("@name", self.name.clone()),
            ("@start", self.start.to_string()),
            ("@end", self.end.to_string()),
            ("@dropped", self.dropped.to_string()),
            ("@status", status.to_string()),
            ("@exception", has_exception.to_string()),
        ];
        attributes(&self.attributes, fields).collect()
    }
}

impl LogRecord {
    fn attributes(&self) -> Vec<Attribute<'_>> {
        let body = self.body.as_ref().map(AnyValue::text).unwrap_or_default();
        let fields = [
            ("@trace", hex(&self.trace)),
            ("@span", hex(&self.span)),
            ("@event", self.event.clone()),
            ("@end", self.time.to_string()),
            ("@end", self.observed.to_string()),
            ("@dropped", self.dropped.to_string()),
            ("@body", body.into_owned()),
        ];
        attributes(&self.attributes, fields).collect()
    }
}

fn attributes<'a>(
    own: &'a [KeyValue],
    fields: impl IntoIterator<Item = (&'a str, String)>,
) -> impl Iterator<Item = Attribute<'a>> {
    let fields = fields.into_iter().map(|(name, text)| (name, text.into()));
    let own = own.iter();
    let own = own.filter_map(|it| Some((&*it.key, it.value.as_ref()?.text())));
    let all = fields.chain(own);
    all.map(|(name, text)| Attribute::new(name, Encoded::Text(text)))
}

/// An id as JSON spells it, so that the spans of one trace may lie in files of both kinds.
fn hex(id: &[u8]) -> String {
    let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

impl AnyValue {
    fn text(&self) -> Cow<'_, str> {
        match &self.string {
            Some(text) => String::from_utf8_lossy(text),
            None => match self.json() {
                Value::Null => "".into(),
                json => json.to_string().into(),
            },
        }
    }

    fn json(&self) -> Value {
        let member = |it: &KeyValue| {
            let value = it.value.as_ref().map(AnyValue::json);
            (it.key.clone(), value.unwrap_or_default())
        };
        if let Some(text) = &self.string {
            String::from_utf8_lossy(text).into()
        } else if let Some(array) = &self.array {
            array.values.iter().map(AnyValue::json).collect()
        } else if let Some(object) = &self.object {
            object.values.iter().map(member).collect()
        } else {
            let number = self
                .integer
                .map(Value::from)
                .or(self.number.map(Value::from));
            number.or(self.flag.map(Value::from)).unwrap_or_default()
        }
    }
}
