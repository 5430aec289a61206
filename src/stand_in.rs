//! `{hash:size}`, which a log without text has in place of `size` bytes of a prompt.
//!
//! A reader fills a stand-in with its hash, repeated. Equal texts are then equal, others differ, and
//! each is as long as it was. The few phrases that the program itself looks for are put back instead.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use crate::client::Client;
use crate::text::pattern;
use crate::trace::Digest;

/// There is no `z`, so that a hash in capitals cannot end as a time does.
pub(crate) const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxy";
pub(crate) const DIGITS: &[u8] = b"0123456789";
const HASH_LENGTH: usize = 14;
/// Fewer letters of a hash could not tell two short texts apart.
const FEWEST_FILLED_BYTES: usize = 6;
/// This is more than any provider takes.
const MOST_FILLED_BYTES: usize = 256 << 20;
/// Clients put these before text that is no part of the conversation.
const SIGNALS: [&str; 2] = [
    "x-anthropic-billing-header:",
    "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT",
];

/// The signals and the openings by which agents are recognised, each by its stand-in.
static PHRASES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let phrases = Client::openings().chain(SIGNALS);
    phrases
        .map(|phrase| (of(phrase, LETTERS, phrase.len()), phrase.to_owned()))
        .collect()
});

pub(crate) fn hash(text: &str, alphabet: &[u8], length: usize) -> String {
    let bytes = Digest::of(text.as_bytes()).0;
    let letter = |&byte: &u8| char::from(alphabet[usize::from(byte) % alphabet.len()]);
    bytes[..length].iter().map(letter).collect()
}

pub(crate) fn of(text: &str, alphabet: &[u8], size: usize) -> String {
    format!("{{{}:{size}}}", hash(text, alphabet, HASH_LENGTH))
}

/// The stand-in for the longest known phrase that a text opens with, and the rest of the text.
pub(crate) fn of_phrase(text: &str) -> Option<(&'static str, &str)> {
    let openings = PHRASES.iter().filter(|(_, it)| text.starts_with(*it));
    let (stand_in, phrase) = openings.max_by_key(|(_, phrase)| phrase.len())?;
    Some((stand_in, &text[phrase.len()..]))
}

/// Some JSON, with its stand-ins filled.
pub(crate) fn fill(json: &str) -> Result<String, String> {
    static STAND_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{[a-z0-9]+:[0-9]+\}"));
    let mut filled = String::new();
    let mut done = 0;
    for found in STAND_IN.find_iter(json) {
        filled += &json[done..found.start()];
        done = found.end();
        if let Some(phrase) = PHRASES.get(found.as_str()) {
            filled += serde_json::Value::from(&**phrase)
                .to_string()
                .trim_matches('"');
            continue;
        }
        let inside = found.as_str().trim_matches(['{', '}']);
        let (hash, size) = inside.split_once(':').unwrap_or_default();
        let size = size.parse().unwrap_or(usize::MAX).max(FEWEST_FILLED_BYTES);
        if size > MOST_FILLED_BYTES.saturating_sub(filled.len()) {
            return Err(format!(
                "its hashes stand for over {} MiB",
                MOST_FILLED_BYTES >> 20
            ));
        }
        filled += &hash.repeat(size.div_ceil(hash.len()))[..size];
    }
    Ok(filled + &json[done..])
}

/// Whether a text came from [`fill`], which puts a hash over and over in each line.
pub(crate) fn is_filled(text: &str) -> bool {
    let words = text.as_bytes().split(|byte| !byte.is_ascii_lowercase());
    words
        .filter(|word| word.len() >= 2 * HASH_LENGTH)
        .any(|word| {
            let hash = &word[..HASH_LENGTH];
            word[HASH_LENGTH..].starts_with(hash)
                && hash[..7] != hash[7..]
                && hash[..12] != hash[2..]
        })
}
