//! Logs that hold a hash of each layer and no text. Each line is read as the layered log's line
//! that it stands for.

use serde_json::{Map, Value, json};

use super::{Calls, request_log};
use crate::read::json::{self, Keys, ParseError};
use crate::read::{Detector, Format};
use crate::trace::Layer;
use crate::warning::{Warning, WarningKind};

/// In the order in which providers read a prompt. The last stands for whatever the others leave out.
const LAYERS: [(&str, &str); 5] = [
    ("toolsFingerprint", Layer::TOOLS),
    ("identityFingerprint", "identity"),
    ("contextFingerprint", "context"),
    ("memoryFingerprint", "memory"),
    ("prefixFingerprint", Layer::PREFIX),
];
/// Enough for any model to cache. It is shared among the layers, and a bill corrects it.
const ASSUMED_TOKENS: usize = 8_000;
/// A key of the request log, and what applications call it otherwise.
const ALIASES: [(&str, &[&str]); 2] = [
    ("session", &["sessionId", "session_id"]),
    ("timestamp", &["time", "ts"]),
];

pub(super) const FORMAT: Format = Format {
    name: "fingerprints",
    detector: Detector::Keys(|keys| {
        let debug = keys.inside("debug");
        LAYERS
            .iter()
            .any(|(key, _)| keys.has(key) || debug.has(key))
            && !has_prompt(keys)
    }),
    read: |input, context| {
        let mut log = super::read(input, context, add);
        let message = format!(
            "fingerprints show no sizes, so all layers are taken as equally long, and as {ASSUMED_TOKENS} \
             tokens together where a line has no `usage`. The layers named are exact; tokens and dollars are not"
        );
        log.warn(Warning::new(WarningKind::FingerprintsOnly, message));
        log
    },
    default_locations: &[],
};

/// Whether a line holds something better than fingerprints.
fn has_prompt(keys: &Keys<'_>) -> bool {
    let request = keys.inside("request");
    keys.has("layers")
        || ["messages", "input", "contents"]
            .iter()
            .any(|key| request.has(key))
}

fn add(line: &[u8], calls: &mut Calls<'_>) -> Result<(), ParseError> {
    if has_prompt(&Keys::of(line)) {
        return request_log::add_line(line, calls);
    }
    json::each(line, |line| {
        request_log::add_line_of_unknown_sizes(layered(line)?.to_string().as_bytes(), calls)
    })
}

fn layered(line: Map<String, Value>) -> Result<Value, ParseError> {
    let mut line = Value::Object(line);
    let mut given = Vec::new();
    for (key, name) in LAYERS {
        match [&line[key], &line["debug"][key]]
            .into_iter()
            .find(|value| !value.is_null())
        {
            Some(Value::String(hash)) => given.push((name, hash.clone())),
            Some(Value::Number(hash)) => given.push((name, hash.to_string())),
            Some(_) => return Err(format!("`{key}` must be a string").into()),
            None => {}
        }
    }
    if given.is_empty() {
        return Err("expected a fingerprint, such as `prefixFingerprint`".into());
    }
    let parts = given
        .iter()
        .filter(|(name, _)| *name != Layer::PREFIX)
        .count();
    let entry = |(name, hash): (&str, String)| {
        let tokens = if name == Layer::PREFIX && parts > 0 {
            0
        } else {
            ASSUMED_TOKENS / parts.max(1)
        };
        json!({"name": name, "sha": hash, "tokens": tokens})
    };
    line["layers"] = given.into_iter().map(entry).collect();
    for (key, others) in ALIASES {
        let mut values = [key]
            .into_iter()
            .chain(others.iter().copied())
            .map(|key| &line[key]);
        line[key] = values
            .find(|value| !value.is_null())
            .cloned()
            .unwrap_or_default();
    }
    if line["response"].is_null() {
        line["response"] = json!({"id": line["id"]});
    }
    Ok(line)
}
