//! One record of Bedrock's invocation log.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::large_bodies::LargeBodies;
use crate::read::body::{RawBody, Reply};
use crate::read::calls::gateway::{self, Kept, Losses};
use crate::read::calls::{Call, Calls};
use crate::read::json::{ParseError, Text};
use crate::read::table::Cell;
use crate::read::usage::Count;
use crate::units::{Duration, Time};

pub(super) const LOSSES: Losses = Losses {
    session: "Bedrock's log names no session for some calls. Unless whole prompts link them, their gaps and \
        the misses after those are not seen. Send a `session_id` in `requestMetadata`",
    split: "some cache writes count as 5m, since Bedrock divides them by TTL only in a response's body. \
        Turn on text delivery in its logging settings",
};
const NO_PROMPT: &str = "the prompts of some calls are not in Bedrock's log, so only their counts can explain a miss. \
    Turn on text delivery, with an S3 bucket for large bodies";
const BODY_ELSEWHERE: &str = "some of Bedrock's bodies of over 100 KB are missing or damaged, so only their counts are read. \
    Copy the folder `data` from its S3 bucket to beside the log";
const NO_CACHE_COUNTS: &str = "the billed total may be too low: without a response's body, Bedrock logs no cached tokens for \
    InvokeModel, not even as input. Turn on text delivery in its logging settings";

/// The keys of `requestMetadata` that name a session, by their letters in lower case.
const SESSION_KEYS: [&str; 5] = [
    "sessionid",
    "session",
    "conversationid",
    "threadid",
    "chatid",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an invocation's record")]
pub(super) struct Invocation<'a> {
    /// In whole seconds. It is taken for the start.
    timestamp: Option<Time>,
    #[serde(borrow)]
    request_id: Text<'a>,
    model_id: Text<'a>,
    operation: Option<Text<'a>>,
    account_id: Option<Text<'a>>,
    region: Option<Text<'a>>,
    inference_region: Option<Text<'a>>,
    identity: Option<Identity<'a>>,
    request_metadata: Option<Map<String, Value>>,
    error_code: Option<Text<'a>>,
    input: Option<Side<'a>>,
    output: Option<Side<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an identity")]
struct Identity<'a> {
    #[serde(borrow)]
    arn: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an input or an output")]
struct Side<'a> {
    #[serde(borrow, rename = "inputBodyJson", alias = "outputBodyJson")]
    body: Cell<'a>,
    #[serde(rename = "inputBodyS3Path", alias = "outputBodyS3Path")]
    address: Option<Text<'a>>,
    /// Of the input, without the cached tokens.
    #[serde(rename = "inputTokenCount", alias = "outputTokenCount")]
    tokens: Option<Count>,
    #[serde(rename = "cacheReadInputTokenCount")]
    read: Option<Count>,
    #[serde(rename = "cacheWriteInputTokenCount")]
    written: Option<Count>,
}

impl Side<'_> {
    /// It is empty if the log has none, and `None` if it is in a file that cannot be read.
    fn body(&self, large: &LargeBodies) -> Option<Cow<'_, str>> {
        match (self.body.text(), self.address.as_deref()) {
            ("", Some(address)) => large.read(address).map(Cow::Owned),
            (body, _) => Some(body.into()),
        }
    }
}

/// A response, or an event of its stream.
#[derive(Deserialize)]
struct Timed {
    #[serde(alias = "amazon-bedrock-invocationMetrics")]
    metrics: Option<Metrics>,
}

/// In milliseconds.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metrics {
    #[serde(alias = "invocationLatency")]
    latency_ms: Option<u32>,
    first_byte_latency: Option<u32>,
}

pub(super) fn add(
    record: Invocation<'_>,
    large: &LargeBodies,
    calls: &mut Calls<'_>,
) -> Result<(), ParseError> {
    let input = record.input.unwrap_or_default();
    let output = record.output.unwrap_or_default();
    let is_some = |count: Option<Count>| count.is_some_and(|count| !count.0.is_zero());
    if record.error_code.is_some_and(|code| !code.is_empty()) {
        return if is_some(output.tokens) {
            calls.add_left_out("failed")
        } else {
            calls.add_failure()
        };
    }
    let bodies = [&input, &output].map(|side| side.body(large));
    let [request, response] = bodies
        .each_ref()
        .map(|body| body.as_deref().unwrap_or_default());
    // Models that are not for chat have responses of their own shapes, and the record's counts serve.
    let mut reply = Reply::of(serde_json::from_str(response).ok()).unwrap_or_default();
    let has_usage = reply.has_output();
    let shows_reply = has_usage
        || [output.tokens, input.read, input.written]
            .into_iter()
            .any(is_some);
    if record.model_id.contains("embed") || !(shows_reply || gateway::is_chat(request)) {
        return calls.add_left_out(&record.model_id);
    }
    if bodies.contains(&None) {
        calls.add_not_recorded(BODY_ELSEWHERE);
    } else if request.is_empty() {
        calls.add_not_recorded(NO_PROMPT);
    }
    let may_cache = ["claude", "nova", "application-inference-profile"];
    if !has_usage
        && input.read.is_none()
        && record.operation.as_deref() == Some("InvokeModel")
        && may_cache.iter().any(|name| record.model_id.contains(name))
    {
        calls.add_not_recorded(NO_CACHE_COUNTS);
    }
    let counts = [
        ("inputTokens", input.tokens),
        ("cacheReadInputTokens", input.read),
        ("cacheWriteInputTokens", input.written),
        ("outputTokens", output.tokens),
    ];
    let counts = counts
        .into_iter()
        .filter_map(|(key, count)| Some((key.to_owned(), count?.0.0.into())));

    let names = &mut *calls.names;
    // Unlike the response's id, this one is in every delivery of the record.
    reply.id = Some(record.request_id.as_ref().into());
    reply.upstream = names.optional(record.inference_region.or(record.region));
    let metrics = metrics(response).unwrap_or_default();
    let after =
        |millis: Option<u32>| Some(record.timestamp? + Duration::from_millis(millis?.into()));
    let mut call = Call {
        model: Some(&record.model_id),
        provider: Some(names.get("bedrock")),
        start: record.timestamp,
        first_token: after(metrics.first_byte_latency),
        end: after(metrics.latency_ms),
        ..Call::new(
            "bedrock",
            RawBody::default(),
            reply.or_usage(Some(counts.collect())),
        )
    };
    let session = record.request_metadata.as_ref().and_then(session);
    let arn = record.identity.and_then(|identity| identity.arn);
    call.thread.session = names.optional(session).unwrap_or_default();
    call.thread.user = names.optional(arn.as_deref().map(caller));
    call.thread.workspace = names.optional(record.account_id);
    let kept = Kept {
        body: request,
        is_whole: true,
        split: response.contains("\"ephemeral_") || response.contains("\"cacheDetails\""),
    };
    calls.add_kept(call, kept, &LOSSES)
}

fn metrics(response: &str) -> Option<Metrics> {
    if response.starts_with('[') {
        serde_json::from_str::<Vec<Timed>>(response)
            .ok()?
            .pop()?
            .metrics
    } else {
        serde_json::from_str::<Timed>(response).ok()?.metrics
    }
}

fn session(metadata: &Map<String, Value>) -> Option<&str> {
    let letters = |key: &str| key.replace(['_', '-', '.'], "").to_lowercase();
    SESSION_KEYS.iter().find_map(|wanted| {
        let (_, value) = metadata.iter().find(|(key, _)| letters(key) == *wanted)?;
        value.as_str()
    })
}

/// A person's address, or else the role or user. The name that an application gives to its use of a
/// role differs between its hosts, and would part the calls of one conversation.
fn caller(arn: &str) -> &str {
    let last = arn.rsplit('/').next().unwrap_or(arn);
    match arn.split_once(":assumed-role/") {
        Some((_, role)) if !last.contains('@') => role.split('/').next().unwrap_or(role),
        _ => last,
    }
}
