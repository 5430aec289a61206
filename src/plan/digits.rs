//! Keeping the digits of a body's numbers.
//!
//! A parsed number is an `f64` or has 64 bits, so writing it again may change it. While a body is
//! planned, each such number is a string that holds its digits behind a tag.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Number;

use crate::text::pattern;

/// It is random, so that no body has it.
static TAG: LazyLock<String> =
    LazyLock::new(|| format!("{:016x}#", RandomState::new().hash_one(0)));

/// Valid `json` with a string for each number that parsing would change. `None` if it has none.
pub fn wrap(json: &str) -> Option<String> {
    static STRING_OR_NUMBER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|-?[0-9][-+.0-9eE]*"#));
    let survives = |text: &str| {
        text.starts_with('"') || text.parse().is_ok_and(|it: Number| it.to_string() == text)
    };
    let mut wrapped = String::new();
    let mut done = 0;
    for found in STRING_OR_NUMBER.find_iter(json) {
        if !survives(found.as_str()) {
            wrapped += &json[done..found.start()];
            wrapped += &format!("\"{}{}\"", *TAG, found.as_str());
            done = found.end();
        }
    }
    (done > 0).then(|| wrapped + &json[done..])
}

/// Puts back the numbers that [`wrap`] made strings of.
pub fn unwrap(json: &str) -> Cow<'_, str> {
    static WRAPPED: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#""{}([-+.0-9eE]+)""#, *TAG)));
    WRAPPED.replace_all(json, |found: &Captures<'_>| found[1].to_owned())
}
