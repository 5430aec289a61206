//! Recognising the results that earlier runs left beside the logs.

use std::path::Path;

use memchr::memmem;

use super::json::Keys;

/// How the name of a temporary file or folder begins. Only an interrupt leaves one behind.
pub(crate) const UNFINISHED: &str = ".cachereplay-unfinished-";

/// A phrase near the top of a report, as HTML or as Markdown, and of the strategy from `optimize`.
const PHRASES: [(&str, &str); 3] = [
    ("<!DOCTYPE html>", "<title>Prompt cache report"),
    ("# Prompt cache report", ""),
    ("", "\nabout = \"Found by cachereplay optimize\""),
];

pub(super) fn is_unfinished(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(UNFINISHED.as_bytes()))
}

/// Whether a file that begins with `head` is a report, a baseline, a strategy or a command's JSON.
/// Exported traces and ledgers are not among these, since they are meant to be read back.
pub(super) fn is_result(head: &[u8]) -> bool {
    let top = &head[..head.len().min(4096)];
    if top.starts_with(b"{") {
        let keys = Keys::of(top);
        let is_baseline = keys.has("version") && keys.has("usd_per_request");
        let is_answer = keys.has("schema") && keys.has("warnings");
        return (is_baseline || is_answer) && !keys.has("request");
    }
    PHRASES.iter().any(|(opening, phrase)| {
        top.starts_with(opening.as_bytes()) && memmem::find(top, phrase.as_bytes()).is_some()
    })
}
