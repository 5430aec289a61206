//! The project's own request log: a JSON line for each API call.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Call, Calls, claude_trace};
use crate::read::body::{RawBody, Reply};
use crate::read::content_store::{
    Body, ContentFlags, ContentStore, KeptHead, List, MarkedFragment, ParsedBlock,
};
use crate::read::json::{ParseError, Text};
use crate::read::raw::Raw;
use crate::read::usage::Count;
use crate::read::{Detector, Format};
use crate::stand_in;
use crate::trace::{Boundary, Content, Kind, Layer, Name};
use crate::units::Time;

pub(super) const FORMAT: Format = Format {
    name: "request-log",
    detector: Detector::Keys(|keys| {
        keys.has("request") || keys.has("hashed_request") || keys.has("layers")
    }),
    read: |input, context| {
        if input.head.starts_with(claude_trace::OPENING) {
            return (claude_trace::FORMAT.read)(input, context);
        }
        super::read(input, context, add_line)
    },
    default_locations: &[],
};

#[derive(Deserialize)]
#[serde(expecting = "a logged call")]
struct Line<'a> {
    timestamp: Option<Time>,
    first_token: Option<Time>,
    end: Option<Time>,
    #[serde(borrow)]
    session: Option<Text<'a>>,
    agent: Option<Text<'a>>,
    project: Option<Text<'a>>,
    user: Option<Text<'a>>,
    workspace: Option<Text<'a>>,
    version: Option<Text<'a>>,
    url: Option<Text<'a>>,
    model: Option<Text<'a>>,
    layers: Option<Vec<Raw<'a>>>,
    /// Applications log counts and ids under this name too, and those say nothing here.
    turn: Option<Value>,
    request: Option<RawBody<'a>>,
    /// A body with stand-ins in place of its texts.
    hashed_request: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    usage: Option<Map<String, Value>>,
}

pub(super) fn add_line(line: &[u8], calls: &mut Calls<'_>) -> Result<(), ParseError> {
    calls.each(line, |line, calls| add(line, true, calls))
}

/// The same for a line whose layers have made-up sizes, which its bill is to correct.
pub(super) fn add_line_of_unknown_sizes(
    line: &[u8],
    calls: &mut Calls<'_>,
) -> Result<(), ParseError> {
    calls.each(line, |line, calls| add(line, false, calls))
}

fn add(line: Line<'_>, declares_sizes: bool, calls: &mut Calls<'_>) -> Result<(), ParseError> {
    let reply = Reply::of(line.response)?.or_usage(line.usage);
    let filled = line
        .hashed_request
        .map(|body| stand_in::fill(body.get()))
        .transpose()?;
    let request = match &filled {
        Some(body) => serde_json::from_str(body).map_err(|bad| ParseError::from(bad).unplaced())?,
        None => line.request.unwrap_or_default(),
    };
    let mut call = Call::new(FORMAT.name, request, reply);
    let thread = &mut call.thread;
    let names = &mut *calls.names;
    let store = calls.store;
    thread.session = names.optional(line.session).unwrap_or_default();
    thread.branch = names.optional(line.agent.filter(|agent| **agent != *"main"));
    thread.project = names.optional(line.project);
    thread.user = names.optional(line.user);
    thread.workspace = names.optional(line.workspace);
    let call = Call {
        url: line.url.as_deref(),
        model: line.model.as_deref(),
        version: names.optional(line.version),
        start: line.timestamp,
        first_token: line.first_token,
        end: line.end,
        ..call
    };
    let Some(layers) = line.layers else {
        return calls.add(call);
    };
    calls.add_with(call, |body| {
        let system = in_place_of(body.system, store.list("layers", &layers, layer)?, store);
        let kept = KeptHead {
            system: List::default(),
            ..body.kept
        };
        Ok(Some(Body {
            system,
            kept,
            declares_sizes,
            is_turn: line.turn.and_then(|turn| turn.as_bool()),
            asks_for_tool: line.response.and_then(asks_for_tool),
            ..body
        }))
    })
}

/// Whether a response ends in a call to a tool, if it gives its reason for stopping.
fn asks_for_tool(response: &RawValue) -> Option<bool> {
    let response: Value = serde_json::from_str(response.get()).ok()?;
    let places = ["/stop_reason", "/stopReason", "/choices/0/finish_reason"];
    let reason = places
        .iter()
        .find_map(|it| response.pointer(it)?.as_str())?;
    Some(["tool_use", "pause_turn", "tool_calls", "function_call"].contains(&reason))
}

/// One entry of a layered log: `{name, text}` or, for privacy, `{name, sha, tokens}`.
fn layer(raw: Raw<'_>, drafts: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    #[derive(Deserialize)]
    #[serde(expecting = "a layer")]
    struct Entry {
        name: Name,
        text: Option<String>,
        sha: Option<String>,
        tokens: Option<Count>,
    }
    let entry: Entry = raw.parse()?;
    let kind = if *entry.name == *Layer::TOOLS {
        Kind::Tool
    } else {
        Kind::System
    };
    let text = match (entry.text, entry.sha, entry.tokens) {
        (Some(text), ..) => text,
        (None, Some(sha), Some(_)) => format!("{}{sha}", Content::GIVEN_HASH),
        _ => return Err("a layer needs `text`, or `sha` and `tokens`".into()),
    };
    if !text.is_empty() {
        let estimate = entry.tokens.map(|count| count.0);
        drafts.push(ParsedBlock {
            label: Some(entry.name),
            estimate,
            ..ParsedBlock::new(kind, Boundary::Cut, text)
        });
    }
    Ok(())
}

/// `layers` as the system prompt, each marker of `system` going to the layer that ends nearest to it.
fn in_place_of(system: List, layers: List, store: &ContentStore) -> List {
    fn shares(parts: &[MarkedFragment]) -> Vec<f64> {
        let size = |part: &MarkedFragment| {
            if part.fragment.kind == Kind::System {
                part.fragment.estimate.0 as f64
            } else {
                0.0
            }
        };
        let whole: f64 = parts.iter().map(size).sum();
        let running = parts.iter().scan(0.0, |sum, part| {
            *sum += size(part);
            Some(*sum / whole)
        });
        running.collect()
    }
    let system = store.parts(system);
    let mut parts = store.parts(layers);
    if system.iter().all(|part| part.marker.is_none()) {
        return layers;
    }
    let ends = shares(&parts);
    for (marked, share) in system
        .iter()
        .zip(shares(&system))
        .filter(|(part, _)| part.marker.is_some())
    {
        let distance = |&index: &usize| (ends[index] - share).abs();
        if let Some(nearest) = (0..parts.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))) {
            parts[nearest].marker = marked.marker;
        }
    }
    store.append(List::default(), parts.into(), ContentFlags::default())
}
