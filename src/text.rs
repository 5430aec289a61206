//! Small helpers for text that several modules need.

use regex::Regex;

/// Compiles a regular expression that is written in the source, and so is known to be valid.
pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// `1 request`, `2 requests`.
pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
