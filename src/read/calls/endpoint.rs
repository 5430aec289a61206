//! What a URL says of a call. It may hold a key, so only the provider and model are taken from it.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

const PROVIDERS: &[(&str, &str)] = &[
    ("api.anthropic.com", "anthropic"),
    ("bedrock-runtime", "bedrock"),
    ("bedrock-mantle.", "bedrock"),
    ("/publishers/anthropic/", "vertex"),
    ("/publishers/google/", "gemini"),
    ("generativelanguage.googleapis.com", "gemini"),
    ("api.openai.com", "openai"),
    ("openai.azure.com", "openai"),
    ("openrouter.ai", "openrouter"),
    ("dashscope", "qwen"),
    ("maas.aliyuncs.com", "qwen"),
    ("api.deepseek.com", "deepseek"),
    ("api.moonshot.", "kimi"),
    ("api.kimi.com", "kimi"),
];

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

/// `None` leaves it to the model, as behind a gateway.
pub(super) fn provider(url: &str, model: &str) -> Option<&'static str> {
    static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^https?://(localhost|\[::1\]|(127|10|0|192\.168)(\.\d+)+)([:/]|$)")
    });
    // A local address is as often a gateway, which shows in a model that nobody can run at home.
    static CLOSED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)claude|gemini|grok|codex|gpt-\d|(^|/)o\d"));
    let known = PROVIDERS.iter().find(|(part, _)| without_query(url).contains(part));
    let is_own = || LOCAL.is_match(url) && !CLOSED.is_match(model);
    known.map(|&(_, provider)| provider).or_else(|| is_own().then_some("self-hosted"))
}

/// Bedrock, Vertex and Gemini name the model in the path.
pub(super) fn model(url: &str) -> Option<String> {
    let url = without_query(url);
    let model = match url.split_once("/model/") {
        Some((_, rest)) => rest.rsplit_once('/')?.0,
        None => url.split_once("/models/")?.1.split(':').next()?,
    };
    let escapes = [("%3A", ":"), ("%2F", "/"), ("%40", "@")];
    Some(escapes.iter().fold(model.to_owned(), |model, (from, to)| model.replace(from, to)))
}

/// Whether it is Claude in one of Google's regions, or OpenAI with data residency. At Bedrock the
/// model's id says so.
pub(super) fn is_regional(url: &str) -> bool {
    static REGIONAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"/locations/(?:us|eu|[a-z]+-[a-z]+\d+)/publishers/anthropic/|//[a-z]{2}\.api\.openai\.com/",
        )
    });
    REGIONAL.is_match(without_query(url))
}

/// Whether a call is known to ask a model for a reply, unlike token counts, embeddings and telemetry.
/// Gateways have paths of their own, where only the reply tells.
pub(super) fn generates(url: &str) -> bool {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)(/v1/messages|/chat/completions|/responses(/compact)?|/interactions|/converse(-stream)?|/invoke(-with-response-stream)?|:(stream)?(generateContent|rawPredict))/?$",
        )
    });
    ACTION.is_match(without_query(url)) && !url.contains("/count-tokens")
}
