//! LiteLLM's standard logging payload, one to a line or to a file.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Call, Calls};
use crate::read::body::{Items, RawBody, Reply};
use crate::read::json::{ParseError, Text};
use crate::read::{Detector, Format};
use crate::trace::Evidence;
use crate::units::{Money, Time};

pub(super) const FORMAT: Format = Format {
    name: "litellm",
    detector: Detector::Keys(|keys| keys.has("call_type") && keys.has("startTime")),
    read: |input, context| super::read(input, context, |line, calls| calls.each(line, add)),
    default_locations: &[],
};

/// What stands in for the messages when their logging is off.
pub(super) const REDACTED: &str = "\"redacted-by-litellm\"";
/// The other notice ends messages that a logger has cut.
const NOT_THE_PROMPT: [&str; 2] = [REDACTED, "...truncated by litellm, this logger"];
/// The call types that ask a model for a reply. Most have a twin that starts with `a`, for async.
const GENERATING: &[&str] = &[
    "completion",
    "text_completion",
    "anthropic_messages",
    "responses",
    "_aresponses_websocket",
    "compact_responses",
    "generate_content",
    "generate_content_stream",
    "pass_through_endpoint",
    "llm_passthrough_route",
];

#[derive(Deserialize)]
#[serde(expecting = "a logging payload")]
struct Payload<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    call_type: Text<'a>,
    status: Option<Text<'a>>,
    /// Whether LiteLLM answered from its own store of responses.
    cache_hit: Option<bool>,
    session_id: Option<Text<'a>>,
    /// New for each call, unless the client sets it.
    trace_id: Option<Text<'a>>,
    end_user: Option<Text<'a>>,
    metadata: Option<Metadata<'a>>,
    #[serde(rename = "startTime")]
    start: Option<Time>,
    #[serde(rename = "completionStartTime")]
    first_token: Option<Time>,
    #[serde(rename = "endTime")]
    end: Option<Time>,
    model: Option<Text<'a>>,
    custom_llm_provider: Option<Text<'a>>,
    api_base: Option<Text<'a>>,
    messages: Option<Items<'a>>,
    model_parameters: Option<RawBody<'a>>,
    response: Option<&'a RawValue>,
    prompt_tokens: Option<Value>,
    completion_tokens: Option<Value>,
    response_cost: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "metadata")]
struct Metadata<'a> {
    #[serde(borrow)]
    user_api_key_user_id: Option<Text<'a>>,
    user_api_key_team_alias: Option<Text<'a>>,
    usage_object: Option<Map<String, Value>>,
}

pub(super) fn generates(call_type: &str) -> bool {
    let twin = call_type.strip_prefix('a');
    GENERATING.contains(&call_type) || twin.is_some_and(|name| GENERATING.contains(&name))
}

fn add(payload: Payload<'_>, calls: &mut Calls<'_>) -> Result<(), ParseError> {
    let usd = payload.response_cost.and_then(|usd| usd.as_f64());
    if payload.cache_hit == Some(true) {
        return Ok(());
    } else if !generates(&payload.call_type) {
        if usd > Some(0.0) {
            calls.add_left_out(&format!("`{}`", &*payload.call_type))?;
        }
        return Ok(());
    } else if payload.status.as_deref() == Some("failure") {
        return calls.add_failure();
    }
    let metadata = payload.metadata.unwrap_or_default();
    let totals = [
        ("prompt_tokens", payload.prompt_tokens),
        ("completion_tokens", payload.completion_tokens),
    ];
    let totals = totals
        .into_iter()
        .filter_map(|(key, count)| Some((key.to_owned(), count?)));
    let mut reply = Reply::of(payload.response)?
        .or_usage(metadata.usage_object)
        .or_usage(Some(totals.collect()));
    reply.id = reply.id.or(payload.id.as_deref().map(Box::from));
    reply.stated_usd = usd.map(Money::from_usd);

    let messages = payload.messages.filter(|messages| {
        messages.raw().last().is_some_and(|last| {
            NOT_THE_PROMPT
                .iter()
                .all(|notice| memchr::memmem::find(last.0, notice.as_bytes()).is_none())
        })
    });
    let has_prompt = messages.is_some();
    let mut request = payload.model_parameters.unwrap_or_default();
    request.model = payload.model;
    if payload.call_type.contains("responses") {
        request.input = messages;
    } else {
        request.messages = messages;
    }

    let mut call = Call::new(FORMAT.name, request, reply);
    let thread = &mut call.thread;
    let names = &mut *calls.names;
    // Messages show the conversation better than a trace id does.
    let trace_id = if has_prompt { None } else { payload.trace_id };
    thread.session = names
        .optional(payload.session_id)
        .or(names.optional(trace_id))
        .unwrap_or_default();
    thread.user = names
        .optional(payload.end_user)
        .or(names.optional(metadata.user_api_key_user_id));
    thread.project = names.optional(metadata.user_api_key_team_alias);
    thread.evidence = if has_prompt {
        Evidence::Content
    } else {
        Evidence::Usage
    };
    let call = Call {
        url: payload.api_base.as_deref(),
        provider: payload.custom_llm_provider.as_deref().map(Into::into),
        start: payload.start,
        first_token: payload.first_token,
        end: payload.end,
        ..call
    };
    calls.add_with(call, |body| Ok(has_prompt.then_some(body)))
}
