//! What a URL says of a call. Its query may hold a key, so that is never kept.

use std::sync::LazyLock;

use regex::Regex;

use crate::read::body::Reply;
use crate::text::pattern;

/// Whether a call to `url` that got this response belongs in a log of calls.
pub(crate) fn is_to_model(url: &str, response: &str) -> bool {
    generates(url) || Reply::of_wire(response.as_bytes()).is_ok_and(|reply| reply.has_output())
}

pub(crate) fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

/// The server, with the Azure deployment or the Google project and region that the path names. A user
/// and password before the server are left out.
pub(crate) fn host(url: &str) -> Option<String> {
    let (_, address) = without_query(url).split_once("://")?;
    let mut segments = address.split('/');
    let mut host = segments.next()?.rsplit('@').next()?.to_lowercase();
    while let Some(segment) = segments.next() {
        if matches!(segment, "deployments" | "projects" | "locations") {
            host.push('/');
            host.extend(segments.next());
        }
    }
    Some(host)
}

/// Bedrock, Vertex and Gemini name the model in the path.
pub(crate) fn model(url: &str) -> Option<String> {
    let url = without_query(url);
    let model = match url.split_once("/model/") {
        Some((_, rest)) => rest.rsplit_once('/')?.0,
        None => url.split_once("/models/")?.1.split(':').next()?,
    };
    let escapes = [("%3A", ":"), ("%2F", "/"), ("%40", "@")];
    Some(escapes.iter().fold(model.to_owned(), |model, (from, to)| {
        model.replace(from, to)
    }))
}

/// Whether a call went to Claude or Gemini in one of Google's regions, or to OpenAI with data
/// residency. At Bedrock the model's id says so instead.
pub(crate) fn is_regional(url: &str) -> bool {
    static REGIONAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"/locations/(?:us|eu|[a-z]+-[a-z]+\d+)/publishers/(?:anthropic|google)/|//[a-z]{2}\.api\.openai\.com/",
        )
    });
    REGIONAL.is_match(without_query(url))
}

/// Whether a call is known to ask a model for a reply, unlike token counts, embeddings and telemetry.
/// Gateways have paths of their own, where only the reply tells.
pub(crate) fn generates(url: &str) -> bool {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)(/v1/messages|/chat/completions|/responses(/compact)?|/interactions|/converse(-stream)?|/invoke(-with-response-stream)?|:(stream)?(generateContent|rawPredict))/?$",
        )
    });
    ACTION.is_match(without_query(url)) && !url.contains("/count-tokens")
}
