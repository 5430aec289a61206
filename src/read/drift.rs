//! Noticing that a client's format may have changed since its reader was written.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::de::IgnoredAny;

use super::Log;
use crate::text::plural;
use crate::warning::{Warning, WarningKind};

/// The newest version of a client or a format that is tested. `docs/inputs.md` lists them.
#[derive(Debug)]
pub(super) struct Tested {
    pub name: &'static str,
    pub version: &'static str,
    /// By how much each number of the version must grow for it to be far ahead: as a rule, about
    /// half a year of releases.
    pub far: &'static [u32],
}

impl Tested {
    fn is_far_behind(&self, version: &[u32]) -> bool {
        let mut places = version
            .iter()
            .zip(version_numbers(self.version))
            .zip(self.far);
        let first_change = places.find(|&((&found, tested), _)| found != tested);
        first_change.is_some_and(|((&found, tested), &far)| found >= tested + far)
    }
}

/// The leading numbers of a version: 0, 145 and 0 for `0.145.0-alpha.30`.
pub(super) fn version_numbers(version: &str) -> impl Iterator<Item = u32> {
    version
        .split(['.', '-'])
        .map_while(|number| number.parse().ok())
}

/// Whether a JSON value has a count of tokens under a key that a provider or an agent uses for one.
/// JSON that is quoted in a string does not match, since its quotes are escaped. Nor do records that
/// are glued into one line, since the count may belong to one that was read.
pub(super) fn holds_usage(json: &[u8]) -> bool {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| {
        let named = r#""((input|output|prompt|completion)_?token(s|count)|tokens_(in|out)put)""#;
        let nested = r#"(usage|tokens)"\s*:\s*\{[^{}]*"(input|output)""#;
        Regex::new(&format!(r"(?i-u)({named}|{nested})\s*:\s*[1-9]")).expect("the pattern is valid")
    });
    COUNT.is_match(json) && serde_json::from_slice::<IgnoredAny>(json).is_ok()
}

/// The signs of a changed format in one log.
#[derive(Debug, Default)]
pub(crate) struct Drift {
    /// The highest version that is far past the tested one.
    version: Option<(&'static Tested, Vec<u32>)>,
    unread_lines: usize,
    first_unread_line: Option<u64>,
    unread_tables: Vec<String>,
}

impl Drift {
    pub(super) fn check_version(&mut self, tested: &'static Tested, version: &str) {
        let version: Vec<u32> = version_numbers(version).collect();
        let is_highest = self
            .version
            .as_ref()
            .is_none_or(|(_, highest)| version > *highest);
        if is_highest && tested.is_far_behind(&version) {
            self.version = Some((tested, version));
        }
    }

    /// Notes a line that [`holds_usage`] but that its reader has no use for.
    pub(super) fn add_unread_line(&mut self, line: u64) {
        self.unread_lines += 1;
        self.first_unread_line.get_or_insert(line);
    }

    pub(super) fn add_unread_table(&mut self, table: &str) {
        self.unread_tables
            .push(table.escape_debug().take(60).collect());
    }
}

/// At most one warning for unread usage and one for versions, however many logs have them.
pub(super) fn warnings(logs: &[Log]) -> impl Iterator<Item = Warning> + use<> {
    let messages = [unread_usage(logs), new_versions(logs)]
        .into_iter()
        .flatten();
    messages.map(|message| Warning::new(WarningKind::FormatDrift, message))
}

fn unread_usage(logs: &[Log]) -> Option<String> {
    let first = logs
        .iter()
        .find_map(|log| match log.drift.unread_tables.first() {
            Some(table) => Some(format!("the table `{table}` of {}", log.path)),
            None => Some(format!("{}:{}", log.path, log.drift.first_unread_line?)),
        })?;
    let count = |log: &Log| log.drift.unread_lines + log.drift.unread_tables.len();
    let others = match logs.iter().map(count).sum::<usize>() - 1 {
        0 => String::new(),
        more => format!(" and {}", plural(more, "more place")),
    };
    Some(format!(
        "what looks like usage in {first}{others} was not read, so the totals may be too low. \
         A newer cachereplay may read it"
    ))
}

fn new_versions(logs: &[Log]) -> Option<String> {
    let mut highest = BTreeMap::new();
    for (tested, version) in logs.iter().filter_map(|log| log.drift.version.as_ref()) {
        let known = highest
            .entry((tested.name, tested.version))
            .or_insert(version);
        *known = version.max(known);
    }
    let describe = |((name, tested), version): (_, &Vec<u32>)| {
        let numbers: Vec<String> = version.iter().map(u32::to_string).collect();
        format!(
            "{name} {} is far past the tested {tested}",
            numbers.join(".")
        )
    };
    let clients: Vec<String> = highest.into_iter().map(describe).collect();
    (!clients.is_empty()).then(|| {
        format!(
            "{}, so some usage may be missed. Look for a newer cachereplay",
            clients.join(", and ")
        )
    })
}
