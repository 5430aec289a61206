//! What `OPENCLAW_ANTHROPIC_PAYLOAD_LOG=1` writes: a line with the body of each request, and at the
//! end of a run a line with the usage of its last request alone.
//!
//! OpenClaw puts placeholders into the bodies, for long strings, for an object that it has already
//! written, and for everything past a budget, which the tools reach first.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Calls, Event};
use crate::read::body::Reply;
use crate::read::json::{ParseError, Text};
use crate::read::raw::Raw;
use crate::read::{Bill, Context, Detector, Format, Input, Log, json, lines, pi};
use crate::trace::{Evidence, Name};
use crate::units::Time;
use crate::warning::{Warning, WarningKind};

pub(super) const FORMAT: Format = Format {
    name: "openclaw-payloads",
    detector: Detector::Keys(|keys| {
        keys.has("stage") && keys.has("ts") && (keys.has("payload") || keys.has("usage"))
    }),
    read,
    // OpenClaw's sessions hold the same calls, with all their bills.
    default_locations: &[],
};

const TRUNCATED: &str = "[Truncated]";
const REPEATED: &str = "[Circular]";
const ROUGH: &str = "OpenClaw's payload log leaves out long text and most tools, so sizes are rough \
    and a change there does not show. For costs, read OpenClaw's sessions instead of this log";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a payload record")]
struct Line<'a> {
    #[serde(borrow)]
    stage: Text<'a>,
    ts: Option<Time>,
    run_id: Option<Text<'a>>,
    session_id: Option<Text<'a>>,
    session_key: Option<Text<'a>>,
    provider: Option<Text<'a>>,
    model_id: Option<Text<'a>>,
    workspace_dir: Option<Text<'a>>,
    payload: Option<Raw<'a>>,
    usage: Option<pi::Counts<'a>>,
}

enum Stage {
    Request(Event),
    Usage(Box<pi::Billed>),
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut log = Log::default();
    let parse = |text: &[u8], sink: &mut lines::Sink<(Option<Name>, Stage)>| {
        json::each(text, |line: Line<'_>| {
            let run = sink.names.optional(line.run_id.as_ref().or(line.session_id.as_ref()));
            if &*line.stage == "request" {
                let mut calls = Calls::new(context, &mut sink.names);
                add_request(line, &mut calls)?;
                let requests = calls.events.into_iter().map(Stage::Request);
                requests.for_each(|request| sink.push((run.clone(), request)));
            } else if let Some(billed) = line.usage.and_then(pi::Counts::billed) {
                sink.push((run, Stage::Usage(Box::new(billed))));
            }
            Ok(())
        })
    };
    let mut last_of_run = HashMap::default();
    for (line, (run, stage)) in lines::events(input, &mut log.bad_lines, parse) {
        match stage {
            Stage::Request(event) => {
                last_of_run.insert(run, log.records.len());
                event.add_to(&mut log, line);
            }
            Stage::Usage(billed) => {
                match last_of_run.remove(&run).and_then(|index| log.records.get_mut(index)) {
                    Some(record) => {
                        record.bill = Some(Bill::of(billed.usage));
                        record.stated_usd = billed.usd;
                    }
                    None => log.bad_lines.add(line, "the usage follows no request of its run"),
                }
            }
        }
    }
    log.warn(Warning::new(WarningKind::EstimatedSizes, ROUGH));
    log
}

fn add_request(line: Line<'_>, calls: &mut Calls<'_>) -> Result<(), ParseError> {
    let payload = line.payload.ok_or("the request has no `payload`")?;
    let body = usable_body(payload.parse().map_err(ParseError::unplaced)?);
    let has_prompt = body.is_some();
    let body = body.unwrap_or(json!({})).to_string();
    calls.each(body.as_bytes(), |body, calls| {
        let mut call = Call::new(pi::openclaw::CLIENT, body, Reply::default());
        call.thread.session = calls.names.optional(line.session_id.as_ref()).unwrap_or_default();
        call.thread.project = calls.names.optional(line.workspace_dir.as_ref());
        call.thread.agent = pi::openclaw::agent(line.session_key.as_deref());
        if !has_prompt {
            call.thread.evidence = Evidence::Usage;
        }
        let provider = calls.names.optional(line.provider.as_ref());
        let call = Call { model: line.model_id.as_deref(), provider, start: line.ts, ..call };
        calls.add_with(call, |body| Ok(has_prompt.then_some(body)))
    })
}

/// A body without the placeholders that would pass for changes of the prompt. It is `None` if the
/// budget ran out before the messages and the system prompt were written.
fn usable_body(mut body: Value) -> Option<Value> {
    let fields = body.as_object_mut()?;
    if ["messages", "system"].iter().any(|key| fields.get(*key).is_some_and(is_truncated)) {
        return None;
    }
    fields.retain(|key, value| key == "tools" || !is_truncated(value));
    // The tools are cut at another place in each request. One stand-in takes their share of the size.
    if let Some(tools) = fields.get_mut("tools").filter(|tools| is_truncated(tools)) {
        *tools = json!([{"name": "unlogged", "description": "", "input_schema": {}}]);
    }
    restore_markers(&mut body, &mut None);
    Some(body)
}

fn is_truncated(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_truncated),
        Value::Object(fields) => fields.values().any(is_truncated),
        _ => value == TRUNCATED,
    }
}

/// All the markers of a request are one object, which the log spells out only where it comes `first`.
fn restore_markers(value: &mut Value, first: &mut Option<Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| restore_markers(item, first)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if key != "cache_control" {
                    restore_markers(field, first);
                } else if field == REPEATED {
                    *field = first.clone().unwrap_or(json!({"type": "ephemeral"}));
                } else {
                    first.get_or_insert_with(|| field.clone());
                }
            }
        }
        _ => {}
    }
}
