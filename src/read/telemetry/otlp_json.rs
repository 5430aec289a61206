//! OTLP as JSON: an export request on each line, or requests that are indented or in a list.

use serde::Deserialize;

use super::dialect::Producer;
use super::facts::{Attribute, Encoded};
use super::{Collector, Item};
use crate::read::json::{self, ParseError, Text};
use crate::read::raw::Raw;
use crate::read::table::Export;
use crate::read::{Detector, Format};

pub(super) const FORMAT: Format = Format {
    name: "otlp",
    detector: Detector::Head(|input, _| REQUESTS.is(input)),
    read: |input, context| super::read_rows(REQUESTS.rows(input), context, parse),
    default_locations: &[],
};

const REQUESTS: Export = Export(|keys| {
    ["resourceSpans", "resourceLogs", "resourceMetrics"]
        .iter()
        .any(|key| keys.has(key))
});

/// Metrics hold only sums, and are passed over.
#[derive(Deserialize)]
#[serde(expecting = "an export request")]
struct Request<'a> {
    #[serde(borrow, rename = "resourceSpans")]
    spans: Option<Vec<ResourceGroup<'a>>>,
    #[serde(rename = "resourceLogs")]
    logs: Option<Vec<ResourceGroup<'a>>>,
    #[serde(rename = "resourceMetrics")]
    metrics: Option<Raw<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a resource's spans or logs")]
struct ResourceGroup<'a> {
    #[serde(borrow)]
    resource: Option<Named<'a>>,
    #[serde(rename = "scopeSpans", alias = "scopeLogs")]
    scopes: Option<Vec<ScopeGroup<'a>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a scope's spans or logs")]
struct ScopeGroup<'a> {
    #[serde(borrow)]
    scope: Option<Named<'a>>,
    #[serde(alias = "logRecords")]
    spans: Option<Vec<SpanOrLog<'a>>>,
}

/// A resource, a scope or a span's event.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Named<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    attributes: Option<Vec<KeyValue<'a, Undecoded<'a>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a span or a log record")]
struct SpanOrLog<'a> {
    #[serde(borrow)]
    trace_id: Option<Raw<'a>>,
    span_id: Option<Raw<'a>>,
    parent_span_id: Option<Raw<'a>>,
    name: Option<Raw<'a>>,
    event_name: Option<Raw<'a>>,
    start_time_unix_nano: Option<Raw<'a>>,
    #[serde(alias = "timeUnixNano")]
    end_time_unix_nano: Option<Raw<'a>>,
    observed_time_unix_nano: Option<Raw<'a>>,
    dropped_attributes_count: Option<Raw<'a>>,
    attributes: Option<Vec<KeyValue<'a, Undecoded<'a>>>>,
    body: Option<Undecoded<'a>>,
    events: Option<Vec<Named<'a>>>,
    status: Option<Status<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a status")]
struct Status<'a> {
    #[serde(borrow)]
    code: Option<Raw<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an attribute")]
struct KeyValue<'a, V> {
    #[serde(borrow)]
    key: Text<'a>,
    value: Option<V>,
}

#[derive(Deserialize)]
#[serde(expecting = "an attribute's value")]
struct AnyValue<'a, Array, Object> {
    #[serde(borrow, rename = "stringValue", alias = "bytesValue")]
    string: Option<Raw<'a>>,
    /// Python writes an integer as a string.
    #[serde(rename = "intValue", alias = "doubleValue", alias = "boolValue")]
    bare: Option<Raw<'a>>,
    #[serde(rename = "arrayValue")]
    array: Option<Array>,
    #[serde(rename = "kvlistValue")]
    object: Option<Object>,
}

type Undecoded<'a> = AnyValue<'a, Raw<'a>, Raw<'a>>;

#[derive(Deserialize)]
struct Decoded<'a>(#[serde(borrow)] AnyValue<'a, Array<'a>, Object<'a>>);

#[derive(Deserialize)]
struct Array<'a> {
    #[serde(borrow, default)]
    values: Vec<Decoded<'a>>,
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow, default)]
    values: Vec<KeyValue<'a, Decoded<'a>>>,
}

/// Hands on the spans and log records of the export requests in some `json`.
pub(super) fn parse(json: &[u8], out: &mut Collector<'_>) -> Result<(), ParseError> {
    json::each_skimmed(json, out.strict, |request: Request<'_>| {
        if request.spans.is_none() && request.logs.is_none() && request.metrics.is_none() {
            return Err("expected `resourceSpans` or `resourceLogs`".into());
        }
        for (groups, is_event) in [(request.spans, false), (request.logs, true)] {
            for group in groups.into_iter().flatten() {
                add_group(group, is_event, out);
            }
        }
        Ok(())
    })
}

fn add_group(group: ResourceGroup<'_>, is_event: bool, out: &mut Collector<'_>) {
    let resource: Vec<_> = decodable(group.resource.unwrap_or_default().attributes).collect();
    let mut attributes = Vec::new();
    for ScopeGroup { scope, spans } in group.scopes.into_iter().flatten() {
        let scope = scope.and_then(|scope| scope.name).unwrap_or_default();
        let producer = Producer::of(&scope);
        for span in spans.into_iter().flatten() {
            attributes.clear();
            add_attributes(span, &mut attributes);
            out.add(Item {
                producer,
                scope: &scope,
                is_event,
                attributes: &attributes,
                resource: &resource,
            });
        }
    }
}

fn add_attributes<'a>(span: SpanOrLog<'a>, attributes: &mut Vec<Attribute<'a>>) {
    let is_exception = |event: &Named<'_>| event.name.as_deref() == Some("exception");
    let has_exception = span.events.iter().flatten().any(is_exception);
    let fields = [
        ("@trace", span.trace_id),
        ("@span", span.span_id),
        ("@parent", span.parent_span_id),
        ("@name", span.name),
        ("@event", span.event_name),
        ("@start", span.start_time_unix_nano),
        ("@end", span.end_time_unix_nano),
        ("@end", span.observed_time_unix_nano),
        ("@dropped", span.dropped_attributes_count),
        ("@status", span.status.and_then(|status| status.code)),
        ("@exception", has_exception.then_some(Raw(b"true"))),
    ];
    let field = |(name, value): (&'a str, Option<Raw<'a>>)| {
        Some(Attribute::new(name, Encoded::Json(value?)))
    };
    attributes.extend(fields.into_iter().filter_map(field));
    let body = span.body.and_then(encoded);
    attributes.extend(body.map(|body| Attribute::new("@body", body)));
    attributes.extend(decodable(span.attributes));
}

fn decodable<'a>(
    attributes: Option<Vec<KeyValue<'a, Undecoded<'a>>>>,
) -> impl Iterator<Item = Attribute<'a>> {
    let attributes = attributes.into_iter().flatten();
    attributes.filter_map(|it| Some(Attribute::new(it.key.0, encoded(it.value?)?)))
}

fn encoded(value: Undecoded<'_>) -> Option<Encoded<'_>> {
    let scalar = value.string.or(value.bare).map(Encoded::Json);
    scalar
        .or(value.array.map(Encoded::OtlpArray))
        .or(value.object.map(Encoded::OtlpObject))
}

/// An `arrayValue` as plain JSON. One that cannot be read gives text that is not JSON.
pub(super) fn array(raw: Raw<'_>) -> String {
    plain(raw, Array::write)
}

/// The same for a `kvlistValue`.
pub(super) fn object(raw: Raw<'_>) -> String {
    plain(raw, Object::write)
}

fn plain<'a, T: Deserialize<'a>>(raw: Raw<'a>, write: fn(&T, &mut Vec<u8>)) -> String {
    let mut out = Vec::with_capacity(raw.0.len());
    match json::skimmed(raw.0) {
        Some(value) => write(&value, &mut out),
        None => out.push(b'['),
    }
    String::from_utf8(out).unwrap_or_else(|_| "[".to_owned())
}

impl Decoded<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let value = &self.0;
        if let Some(string) = value.string {
            out.extend(string.0);
        } else if let Some(bare) = value.bare {
            out.extend(bare.0.iter().filter(|&&byte| byte != b'"'));
        } else if let Some(array) = &value.array {
            array.write(out);
        } else if let Some(object) = &value.object {
            object.write(out);
        } else {
            out.extend(b"null");
        }
    }
}

impl Array<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(b"[]", &self.values, out, Decoded::write);
    }
}

impl Object<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(b"{}", &self.values, out, |member, out| {
            out.extend(serde_json::Value::from(&*member.key).to_string().bytes());
            out.push(b':');
            match &member.value {
                Some(value) => value.write(out),
                None => out.extend(b"null"),
            }
        });
    }
}

fn write_list<T>(brackets: &[u8; 2], items: &[T], out: &mut Vec<u8>, write: fn(&T, &mut Vec<u8>)) {
    out.push(brackets[0]);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(brackets[1]);
}
