//! Roles: the few general names, such as `identity` or `context`, that fit the layers of any prompt.
//!
//! Presets select layers by role. Version 0.1.0 gave layers no other names, so the strategy files
//! and baselines that it stored depend on what these functions return. Do not change that.

use std::sync::LazyLock;

use regex::Regex;

use super::Changes;
use crate::text::pattern;

pub(crate) const CLOCK: &str = "clock";
pub(crate) const MEMORY: &str = "memory";

/// A word in a title, and the role that it gives to the text under it.
const VOCABULARY: &[(&str, &str)] = &[
    ("memor", MEMORY),
    ("recall", "recall"),
    ("skill", "skills"),
    ("user", "user"),
    ("customer", "user"),
    ("project", "context"),
    ("context", "context"),
    ("agents.md", "context"),
    ("claude.md", "context"),
    ("environment", "environment"),
];

pub(crate) fn of_title(title: &str) -> Option<&'static str> {
    let title = title.to_lowercase();
    let known = VOCABULARY.iter().find(|(word, _)| title.contains(word));
    known.map(|&(_, role)| role)
}

/// The role of text that has no title with one.
pub(crate) fn of_rate(changes: Changes) -> &'static str {
    match changes {
        Changes::Never | Changes::Release => "identity",
        Changes::Project => "context",
        Changes::User => "user",
        Changes::Session => "session",
        Changes::Turn | Changes::Request => "dynamic",
    }
}

pub(crate) fn is_role(name: &str) -> bool {
    [CLOCK, "identity", "session", "dynamic"].contains(&name)
        || VOCABULARY.iter().any(|&(_, role)| role == name)
}

/// Whether a line holds a time of day or a date, and no year from before there were such models.
pub(crate) fn tells_time(line: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\d:\d\d|\d{4}-\d\d-\d\d|\d/\d\d?/\d{2,4}|\b1\d{9}(\d{3})?\b|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d",
        )
    });
    static PAST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u)\b(19\d\d|20[01]\d)-\d\d-|(\d/|\d,? |[a-z] )(19\d\d|20[01]\d)\b")
    });
    line.contains(char::is_numeric) && TIME.is_match(line) && !PAST.is_match(line)
}
