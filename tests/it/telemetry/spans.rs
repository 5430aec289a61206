//! Building synthetic spans and log records, in OTLP's JSON and its protobuf.

use serde_json::{Value, json};

pub const SONNET: &str = "claude-sonnet-4-6";
pub const OTEL: &str = "opentelemetry.instrumentation.genai.anthropic";
pub const SDK: &str = "com.anthropic.sdk.python";

/// Unix nanoseconds, `seconds` after 2026-06-01T10:00:00Z.
pub fn nanos(seconds: u64) -> u64 {
    (1_780_308_000 + seconds) * 1_000_000_000
}

#[derive(Clone)]
pub struct Span {
    pub scope: &'static str,
    pub trace: u8,
    pub id: u8,
    /// Zero for none.
    pub parent: u8,
    pub start: u64,
    pub end: u64,
    pub is_log: bool,
    pub failed: bool,
    pub dropped: u32,
    pub attributes: Value,
    pub body: Value,
}

/// A span of trace 1 that takes two seconds.
pub fn span(scope: &'static str, id: u8, parent: u8, start: u64, attributes: Value) -> Span {
    Span {
        scope,
        trace: 1,
        id,
        parent,
        start,
        end: start + 2,
        is_log: false,
        failed: false,
        dropped: 0,
        attributes,
        body: Value::Null,
    }
}

/// A log record at some second, in the span `id`.
pub fn event(scope: &'static str, id: u8, at: u64, attributes: Value) -> Span {
    Span {
        is_log: true,
        end: at,
        ..span(scope, id, 0, at, attributes)
    }
}

/// A call to Sonnet in the conventions' names, from its uncached, read, written and output tokens.
pub fn chat([uncached, read, written, output]: [u64; 4]) -> Value {
    json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": SONNET,
        "gen_ai.usage.input_tokens": uncached + read + written,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": written,
        "gen_ai.usage.output_tokens": output,
    })
}

pub fn with(mut attributes: Value, more: Value) -> Value {
    let more = more.as_object().unwrap().clone();
    attributes.as_object_mut().unwrap().extend(more);
    attributes
}

/// A turn of a session with one call, which has a prompt, and the SDK's own span inside that.
pub fn turn() -> [Span; 3] {
    let messages = json!([{"role": "user", "parts": [{"type": "text", "content": "synthetic é"}]}]);
    let call = with(
        chat([3, 0, 1_500, 20]),
        json!({"gen_ai.response.id": "msg_1"}),
    );
    let split = json!({"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 1_200});
    [
        span(SDK, 3, 2, 0, with(call.clone(), split)),
        span(
            OTEL,
            2,
            1,
            0,
            with(call, json!({"gen_ai.input.messages": messages})),
        ),
        span("app", 1, 0, 0, json!({"session.id": "s"})),
    ]
}

/// The 1,500 written tokens are 300 short and 1,200 long.
pub const SAMPLE_BILL: (u64, [u64; 5]) = (1, [3, 0, 300, 1_200, 20]);

pub fn sample_lines() -> String {
    turn().map(|span| format!("{}\n", span.json())).concat()
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Null => json!({}),
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
        Value::Number(number) => json!({"intValue": number.to_string()}),
        Value::String(text) => json!({"stringValue": text}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": items.iter().map(any_value).collect::<Value>()}})
        }
        Value::Object(_) => json!({"kvlistValue": {"values": key_values(value)}}),
    }
}

fn key_values(object: &Value) -> Value {
    let members = object.as_object().unwrap().iter();
    members
        .map(|(key, value)| json!({"key": key, "value": any_value(value)}))
        .collect()
}

fn id(number: u8, bytes: usize) -> Vec<u8> {
    vec![number; if number == 0 { 0 } else { bytes }]
}

impl Span {
    /// An export request with this one item.
    pub fn json(&self) -> Value {
        let hex = |number: u8, bytes| format!("{number:02x}").repeat(id(number, bytes).len());
        let item = json!({
            "traceId": hex(self.trace, 16),
            "spanId": hex(self.id, 8),
            "attributes": key_values(&self.attributes),
            "droppedAttributesCount": self.dropped,
        });
        let scope = json!({"name": self.scope});
        if self.is_log {
            let own = json!({"observedTimeUnixNano": nanos(self.end).to_string(), "timeUnixNano": "0", "body": any_value(&self.body)});
            return json!({"resourceLogs": [{"scopeLogs": [{"scope": scope, "logRecords": [with(item, own)]}]}]});
        }
        let own = json!({
            "parentSpanId": hex(self.parent, 8),
            "startTimeUnixNano": nanos(self.start).to_string(),
            "endTimeUnixNano": nanos(self.end).to_string(),
            "status": {"code": if self.failed { 2 } else { 0 }},
        });
        json!({"resourceSpans": [{"scopeSpans": [{"scope": scope, "spans": [with(item, own)]}]}]})
    }

    /// The same in protobuf, with the field numbers of opentelemetry-proto.
    pub fn protobuf(&self) -> Vec<u8> {
        let time =
            |number: u8, seconds| [&[number << 3 | 1][..], &nanos(seconds).to_le_bytes()].concat();
        let item = if self.is_log {
            [
                proto_members(6, &self.attributes),
                field(9, &id(self.trace, 16)),
                field(10, &id(self.id, 8)),
                time(11, self.end),
                field(5, &proto_value(&self.body)),
                Vec::new(),
            ]
        } else {
            [
                field(1, &id(self.trace, 16)),
                field(2, &id(self.id, 8)),
                field(4, &id(self.parent, 8)),
                time(7, self.start),
                time(8, self.end),
                proto_members(9, &self.attributes),
            ]
        };
        let scope = field(1, &field(1, self.scope.as_bytes()));
        let scope_group = [scope, field(2, &item.concat())].concat();
        field(1, &[field(1, &[]), field(2, &scope_group)].concat())
    }
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A field that has a length.
pub fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2], &varint(bytes.len() as u64)[..], bytes].concat()
}

fn proto_members(number: u8, object: &Value) -> Vec<u8> {
    let members = object.as_object().unwrap().iter();
    let member = |(key, value): (&String, &Value)| {
        field(
            number,
            &[field(1, key.as_bytes()), field(2, &proto_value(value))].concat(),
        )
    };
    members.flat_map(member).collect()
}

fn proto_value(value: &Value) -> Vec<u8> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => field(1, text.as_bytes()),
        Value::Bool(flag) => vec![2 << 3, u8::from(*flag)],
        Value::Number(number) => [vec![3 << 3], varint(number.as_u64().unwrap())].concat(),
        Value::Array(items) => {
            let items = items.iter().flat_map(|item| field(1, &proto_value(item)));
            field(5, &items.collect::<Vec<u8>>())
        }
        Value::Object(_) => field(6, &proto_members(1, value)),
    }
}

impl crate::support::Scratch {
    pub fn spans(&self, name: &str, spans: impl IntoIterator<Item = Span>) -> std::path::PathBuf {
        self.lines(name, spans.into_iter().map(|span| span.json()))
    }
}
