//! What `OPENCLAW_ANTHROPIC_PAYLOAD_LOG=1` writes: a line with the body of each request, and at the
//! end of a run a line with the usage of its last request alone.
//!
//! OpenClaw puts placeholders into the bodies, for long strings, for an object that it has already
//! written, and for everything past a budget, which the tools reach first.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Calls, LogBuilder};
use crate::read::body::Reply;
use crate::read::json::{ParseError, Text};
use crate::read::raw::Raw;
use crate::read::record::Names;
use crate::read::{Bill, Context, Detector, Format, Input, Log, json, lines, pi};
use crate::trace::{Agent, Evidence, Name};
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
const BYTES_PER_TEXT_TOKEN: u64 = 4;
const BYTES_PER_TOOL_TOKEN: u64 = 3;
/// No tools and system prompt are larger, whatever a damaged count says.
const MAX_HIDDEN_TOKENS: u64 = 200_000;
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
    Request(Box<Request>),
    Usage(pi::Billed),
}

struct Request {
    start: Option<Time>,
    session: Option<Name>,
    agent: Agent,
    project: Option<Name>,
    provider: Option<Name>,
    model: Option<Name>,
    prompt: Option<LoggedPrompt>,
    billed: Option<pi::Billed>,
}

struct LoggedPrompt {
    /// The body as JSON, which takes far less memory than its parsed form.
    body: String,
    /// Whether the tools were cut, in which case `body` has none.
    lacks_tools: bool,
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    let mut log = Log::default();
    let stages = lines::events(input, &mut log.bad_lines, |text, sink| {
        json::each(text, |line: Line<'_>| {
            let run = sink
                .names
                .optional(line.run_id.as_ref().or(line.session_id.as_ref()));
            if let Some(stage) = stage(line, &mut sink.names)? {
                sink.push((run, stage));
            }
            Ok(())
        })
    });
    let mut requests: Vec<(u64, Request)> = Vec::new();
    let mut last_of_run = HashMap::default();
    for (line, (run, stage)) in stages {
        match stage {
            Stage::Request(request) => {
                last_of_run.insert(run, requests.len());
                requests.push((line, *request));
            }
            Stage::Usage(billed) => match last_of_run.remove(&run) {
                Some(index) => requests[index].1.billed = Some(billed),
                None => log
                    .bad_lines
                    .add(line, "the usage follows no request of its run"),
            },
        }
    }

    // A later prompt may hide long messages too, so the least that is hidden is closest to the head.
    let hidden = requests
        .iter()
        .filter_map(|(_, request)| request.hidden_tokens())
        .min();
    let filler = "x".repeat((hidden.unwrap_or(0) * BYTES_PER_TOOL_TOKEN) as usize);
    let stand_in = json!([{"name": "unlogged", "description": filler}]);
    let mut names = Names::default();
    let mut builder = LogBuilder::new(context.store);
    builder.log = log;
    for (line, request) in requests {
        let mut calls = Calls::new(context, &mut names);
        if let Err(bad) = request.add_to(&mut calls, &stand_in) {
            builder.log.bad_lines.add(line, bad.reason);
        }
        for event in calls.events {
            builder.add(event, line);
        }
        if let Some(billed) = request.billed
            && let Some(record) = builder.log.records.last_mut()
            && record.line == line
        {
            record.bill = Some(Bill::of(billed.usage));
            record.stated_usd = billed.usd;
        }
    }
    builder
        .log
        .warn(Warning::new(WarningKind::EstimatedSizes, ROUGH));
    builder.log
}

fn stage(line: Line<'_>, names: &mut Names) -> Result<Option<Stage>, ParseError> {
    if &*line.stage != "request" {
        return Ok(line.usage.and_then(pi::Counts::billed).map(Stage::Usage));
    }
    let payload = line.payload.ok_or("the request has no `payload`")?;
    Ok(Some(Stage::Request(Box::new(Request {
        start: line.ts,
        session: names.optional(line.session_id),
        agent: pi::openclaw::agent(line.session_key.as_deref()),
        project: names.optional(line.workspace_dir),
        provider: names.optional(line.provider),
        model: names.optional(line.model_id),
        prompt: LoggedPrompt::of(payload.parse().map_err(ParseError::unplaced)?),
        billed: None,
    }))))
}

impl Request {
    /// About how many of its billed tokens the log does not show.
    fn hidden_tokens(&self) -> Option<u64> {
        let prompt = self.prompt.as_ref().filter(|prompt| prompt.lacks_tools)?;
        let shown = prompt.body.len() as u64 / BYTES_PER_TEXT_TOKEN;
        Some(
            self.billed
                .as_ref()?
                .usage
                .prompt()
                .0
                .saturating_sub(shown)
                .min(MAX_HIDDEN_TOKENS),
        )
    }

    /// Adds the call, with `stand_in` for tools that were cut. They are cut at another place in each
    /// request, which would pass for a change of the prompt.
    fn add_to(&self, calls: &mut Calls<'_>, stand_in: &Value) -> Result<(), ParseError> {
        let mut body = json!({});
        if let Some(prompt) = &self.prompt {
            body = serde_json::from_str(&prompt.body)?;
            if prompt.lacks_tools {
                body["tools"] = stand_in.clone();
            }
        }
        calls.each(body.to_string().as_bytes(), |body, calls| {
            let mut call = Call::new(pi::openclaw::CLIENT, body, Reply::default());
            call.thread.session = self.session.clone().unwrap_or_default();
            call.thread.project = self.project.clone();
            call.thread.agent = self.agent;
            call.model = self.model.as_deref();
            call.provider = self.provider.clone();
            call.start = self.start;
            if self.prompt.is_some() {
                return calls.add(call);
            }
            call.thread.evidence = Evidence::Usage;
            calls.add_with(call, |_| Ok(None))
        })
    }
}

impl LoggedPrompt {
    /// A body without the fields that were cut, unless the messages or the system prompt were.
    fn of(mut body: Value) -> Option<LoggedPrompt> {
        let fields = body.as_object_mut()?;
        let is_cut = |key: &str| fields.get(key).is_some_and(is_truncated);
        if is_cut("messages") || is_cut("system") {
            return None;
        }
        let lacks_tools = is_cut("tools");
        fields.retain(|_, value| !is_truncated(value));
        restore_markers(&mut body, &mut None);
        Some(LoggedPrompt {
            body: body.to_string(),
            lacks_tools,
        })
    }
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
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| restore_markers(item, first)),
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
