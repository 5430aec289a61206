//! Calls that a client made without logging their usage, which make its bill a lower bound.

use std::collections::BTreeMap;

/// How many calls there were of each kind. A kind is a plural that names its client, such as
/// "Codex's compactions".
#[derive(Debug, Default)]
pub(crate) struct UnloggedCalls(BTreeMap<&'static str, usize>);

impl UnloggedCalls {
    pub fn add(&mut self, kind: &'static str, count: usize) {
        if count > 0 {
            *self.0.entry(kind).or_default() += count;
        }
    }

    /// Notes a kind of call that the log gives no way to count.
    pub fn add_uncounted(&mut self, kind: &'static str) {
        self.0.entry(kind).or_default();
    }

    pub fn merge(&mut self, other: &UnloggedCalls) {
        for (kind, count) in &other.0 {
            *self.0.entry(kind).or_default() += count;
        }
    }

    pub fn count(&self) -> usize {
        self.0.values().sum()
    }

    /// Each kind, followed by its count in brackets where that is known.
    pub fn kinds(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(kind, count)| match count {
            0 => kind.to_string(),
            _ => format!("{kind} ({count})"),
        })
    }
}
