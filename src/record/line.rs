//! The line of a request log that stands for an HTTP call.

use serde::Serialize;
use serde_json::{Value, json};

use super::reply::Reply;
use super::{Exchange, hashed, is_in, request};
use crate::read::endpoint;
use crate::units::{Duration, Time};

/// The APIs' own words in a path. Any other may be a gateway's key, however harmless it looks.
const PATH_WORDS: &str = "v1 v2 v3 v4 v1alpha v1beta v1beta1 v1internal api anthropic openai azure gemini litellm \
    bedrock-runtime dashscope messages count_tokens chat completions responses compact \
    interactions converse converse-stream invoke invoke-with-response-stream generateContent \
    streamGenerateContent rawPredict streamRawPredict";
/// The segment after one of these is a name that the reader needs.
const NAMING_WORDS: &str = "model models publishers deployments projects locations";
/// A reader assumes this long until the first token, where a line does not say.
const USUAL_LATENCY: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Line<'a> {
    timestamp: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_token: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<&'a str>,
    url: &'a str,
    #[serde(flatten)]
    request: Request,
    #[serde(skip_serializing_if = "Value::is_null")]
    response: Value,
}

#[derive(Serialize)]
enum Request {
    #[serde(rename = "request")]
    Text(Value),
    #[serde(rename = "hashed_request")]
    Hashed(Value),
}

/// The line, with its newline, or `None` for a call that asks no model for a reply.
pub(super) fn of(exchange: &Exchange, keeps_text: bool) -> Result<Option<String>, String> {
    let url = without_keys(&exchange.url);
    let reply = exchange.response.unpacked().map(|body| Reply::of(&body));
    let kept = reply.as_ref().map(|reply| reply.kept.to_string());
    if exchange.request.bytes.is_empty() || !endpoint::is_to_model(&url, &kept.unwrap_or_default())
    {
        return Ok(None);
    }
    let unlogged =
        |part: &str, cause: &str| format!("a call to {url} was not logged: its {part} {cause}");
    let reply = reply.map_err(|cause| unlogged("response", &cause))?;
    let mut request = exchange
        .body()
        .map_err(|cause| unlogged("request", &cause))?;
    request::sift(&mut request);

    // A whole response arrives at its end, long after the first token, which is then unknown.
    let is_first_token = |&time: &Time| reply.is_stream || time - exchange.start < USUAL_LATENCY;
    let line = Line {
        timestamp: exchange.start,
        first_token: exchange.first_byte.or(exchange.end).filter(is_first_token),
        end: exchange.end,
        session: exchange.session_name(),
        agent: exchange.agent_name(),
        url: &url,
        request: if keeps_text {
            Request::Text(request)
        } else {
            Request::Hashed(hashed::body(request))
        },
        response: match exchange.status {
            200..300 => reply.kept,
            status => json!({"error": {"status": status}}),
        },
    };
    let line = serde_json::to_string(&line).map_err(|cause| cause.to_string())?;
    Ok(Some(line + "\n"))
}

/// A URL without its user, password and query, and without what may be a key in its path.
pub(super) fn without_keys(url: &str) -> String {
    let url = endpoint::without_query(url);
    let (scheme, address) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let mut segments = address.split('/');
    let server = segments.next().and_then(|it| it.rsplit('@').next());
    let mut kept = format!("{scheme}{}", server.unwrap_or_default());
    let mut before = "";
    for segment in segments {
        // Bedrock's name for a model may be an ARN, which has a slash in it.
        let is_name = is_in(NAMING_WORDS, before) || before.starts_with("arn:aws");
        kept.push('/');
        if is_name {
            kept.push_str(segment);
        } else {
            // Google's APIs put the action after a colon.
            kept.push_str(&Vec::from_iter(segment.split(':').map(word_or_dash)).join(":"));
        }
        before = segment;
    }
    kept
}

fn word_or_dash(word: &str) -> &str {
    if word.is_empty() || is_in(PATH_WORDS, word) || is_in(NAMING_WORDS, word) {
        word
    } else {
        "-"
    }
}
