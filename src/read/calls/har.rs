//! HTTP Archive 1.2, as mitmproxy and browsers save it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::{Call, Calls, endpoint};
use crate::read::body::Reply;
use crate::read::json::{ParseError, Text};
use crate::read::table::Rows;
use crate::read::{Detector, Format};
use crate::units::{Duration, Time};

pub(super) const FORMAT: Format = Format {
    name: "har",
    // Docker's log lines have the same key, for a string.
    detector: Detector::Keys(|keys| {
        keys.has("log") && keys.text("log").is_none() && !keys.has("request")
    }),
    read: |input, context| {
        super::read_rows(Rows::of_json(input, Some("log.entries")), context, add)
    },
    default_locations: &[],
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an entry")]
struct Entry<'a> {
    started_date_time: Option<Time>,
    /// In milliseconds, as are the timings. -1 stands for unknown.
    time: Option<f64>,
    timings: Option<Timings>,
    #[serde(borrow)]
    request: Request<'a>,
    response: Option<Response<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "timings")]
struct Timings {
    receive: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a request")]
struct Request<'a> {
    #[serde(borrow)]
    method: Text<'a>,
    url: Text<'a>,
    post_data: Option<Content<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a response")]
struct Response<'a> {
    status: Option<f64>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "content")]
struct Content<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    encoding: Option<Text<'a>>,
}

impl Content<'_> {
    fn bytes(self) -> Result<Vec<u8>, ParseError> {
        let text = self.text.unwrap_or_default().0;
        match self.encoding.as_deref() {
            Some("base64") => BASE64_STANDARD
                .decode(&*text)
                .or(Err("content is not base64".into())),
            _ => Ok(text.into_owned().into_bytes()),
        }
    }
}

fn add(entry: &[u8], calls: &mut Calls<'_>) -> Result<(), ParseError> {
    let Entry {
        started_date_time: start,
        time,
        timings,
        request,
        response,
    } = serde_json::from_slice(entry)?;
    if request.post_data.is_none() && !request.method.eq_ignore_ascii_case("POST") {
        return Ok(());
    }
    let Response { status, content } = response.unwrap_or_default();
    let reply = content
        .unwrap_or_default()
        .bytes()
        .and_then(|bytes| Reply::of_wire(&bytes));
    if !endpoint::generates(&request.url) && !reply.as_ref().is_ok_and(Reply::has_output) {
        return Ok(());
    } else if status >= Some(400.0) {
        return calls.add_failure();
    }
    let body = request.post_data.unwrap_or_default().bytes()?;
    if body.is_empty() {
        return Err("a request was saved without its body; export the archive with content".into());
    }
    let after = |millis: f64| Some(start? + Duration::from_millis(millis as u64));
    let receiving = timings
        .and_then(|timings| timings.receive)
        .unwrap_or(0.0)
        .max(0.0);
    calls.add(Call {
        url: Some(&request.url),
        start,
        first_token: time.and_then(|time| after(time - receiving)),
        end: time.and_then(after),
        ..Call::new(FORMAT.name, serde_json::from_slice(&body)?, reply?)
    })
}
