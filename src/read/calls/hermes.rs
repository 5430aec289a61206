//! Hermes Agent's request dumps: a JSON document for each request, with no response.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Call, Calls};
use crate::read::body::{RawBody, Reply};
use crate::read::json::{ParseError, Text};
use crate::read::{Detector, Format};
use crate::units::Time;

pub(super) const FORMAT: Format = Format {
    name: "hermes-dump",
    detector: Detector::Keys(|keys| {
        ["session_id", "reason", "request"]
            .iter()
            .all(|key| keys.has(key))
    }),
    read: |input, context| super::read(input, context, |line, calls| calls.each(line, add)),
    // The database beside the dumps holds the same calls, with their bills.
    default_locations: &[],
};

#[derive(Deserialize)]
#[serde(expecting = "a request dump")]
struct Dump<'a> {
    /// Local time without a zone, which keeps the gaps but may shift the day.
    timestamp: Option<Time>,
    #[serde(borrow)]
    session_id: Option<Text<'a>>,
    request: Request<'a>,
    /// A call that fails is dumped again, with this.
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "a request")]
struct Request<'a> {
    #[serde(borrow)]
    url: Option<Text<'a>>,
    body: RawBody<'a>,
}

fn add(dump: Dump<'_>, calls: &mut Calls<'_>) -> Result<(), ParseError> {
    if dump.error.is_some() {
        return calls.add_failure();
    }
    let mut call = Call::new("hermes", dump.request.body, Reply::default());
    call.thread.session = calls.names.optional(dump.session_id).unwrap_or_default();
    calls.add(Call {
        url: dump.request.url.as_deref(),
        start: dump.timestamp,
        ..call
    })
}
