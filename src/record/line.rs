//! The line of a request log that stands for an HTTP call.

use serde::Serialize;
use serde_json::{Value, json};

use super::reply::Reply;
use super::{Exchange, hashed};
use crate::read::endpoint;
use crate::units::{Duration, Time};

/// The keys under which a body can carry credentials: for a gateway, an MCP server or a search index.
const SECRETS: [&str; 6] = [
    "api_key",
    "authorization",
    "authorization_token",
    "authentication",
    "headers",
    "extra_headers",
];
/// Lists in a body whose items may have such keys.
const SECRET_HOLDERS: [&str; 3] = ["mcp_servers", "tools", "data_sources"];
/// The segment after one of these names a model or a deployment, however much it looks like a key.
const NAMING_SEGMENTS: [&str; 5] = ["model", "models", "deployments", "projects", "locations"];
const SHORTEST_KEY_BYTES: usize = 20;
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
    remove_secrets(&mut request);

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

fn remove_secrets(body: &mut Value) {
    let remove = |object: &mut Value| {
        if let Some(keys) = object.as_object_mut() {
            keys.retain(|key, _| !SECRETS.contains(&&**key));
        }
    };
    remove(body);
    for holder in SECRET_HOLDERS {
        let items = body.get_mut(holder).and_then(Value::as_array_mut);
        for item in items.into_iter().flatten() {
            remove(item);
            if holder == "data_sources" {
                item.get_mut("parameters").map(remove);
            }
        }
    }
}

/// A URL without its user, password and query, and without what may be a key in its path.
pub(super) fn without_keys(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let (scheme, address) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let mut segments = address.split('/');
    let server = segments.next().and_then(|it| it.rsplit('@').next());
    let mut kept = format!("{scheme}{}", server.unwrap_or_default());
    let mut before = "";
    for segment in segments {
        let may_be_key = segment.len() >= SHORTEST_KEY_BYTES
            && segment.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
            && !NAMING_SEGMENTS.contains(&before);
        kept.push('/');
        kept.push_str(if may_be_key { "-" } else { segment });
        before = segment;
    }
    kept
}
