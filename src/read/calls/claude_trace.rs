//! claude-trace's logs: a JSON line for each HTTP call that Claude Code made, in order of completion.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Call, Calls, endpoint};
use crate::read::body::Reply;
use crate::read::json::{ParseError, Text};
use crate::read::raw::Raw;
use crate::read::{Detector, Format};
use crate::units::Time;

pub(super) const FORMAT: Format = Format {
    name: "claude-trace",
    detector: Detector::Keys(|keys| keys.has("request") && keys.has("logged_at")),
    read: |input, context| super::read(input, context, |line, calls| calls.each(line, add)),
    default_locations: &[],
};

/// How its lines begin. Where the first is very long, its keys alone are those of a request log.
pub(super) const OPENING: &[u8] = br#"{"request":{"timestamp":"#;

#[derive(Deserialize)]
#[serde(expecting = "a logged call")]
struct Pair<'a> {
    #[serde(borrow)]
    request: Request<'a>,
    /// Null where the client quit first.
    response: Option<Response<'a>>,
    logged_at: Option<Time>,
}

#[derive(Deserialize)]
#[serde(expecting = "a request")]
struct Request<'a> {
    timestamp: Option<Time>,
    #[serde(borrow)]
    url: Text<'a>,
    body: Option<Raw<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a response")]
struct Response<'a> {
    /// When its headers came.
    timestamp: Option<Time>,
    status_code: Option<f64>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
    body_raw: Option<&'a RawValue>,
}

fn add(pair: Pair<'_>, calls: &mut Calls<'_>) -> Result<(), ParseError> {
    let request = pair.request;
    let response = pair.response.unwrap_or_default();
    let reply = || Reply::of(response.body.or(response.body_raw));
    if !endpoint::generates(&request.url) && !reply().is_ok_and(|reply| reply.has_output()) {
        return Ok(());
    } else if response.status_code >= Some(400.0) {
        return calls.add_failure();
    }
    calls.each(
        request.body.ok_or("the request has no `body`")?.0,
        |body, calls| {
            calls.add(Call {
                url: Some(&request.url),
                start: request.timestamp,
                first_token: response.timestamp,
                end: response.timestamp.and(pair.logged_at),
                ..Call::new(FORMAT.name, body, reply()?)
            })
        },
    )
}
