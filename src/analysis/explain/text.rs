//! How two texts differ.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::{Captures, Regex};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use super::Cause;
use super::finding::Diff;
use crate::text::pattern;
use crate::trace::Digest;
use crate::units::{Duration, Time};

/// How many characters a diff shows before and after the first difference.
const SHOWN: (usize, usize) = (24, 36);
/// The longest text that is taken for a clock and nothing else.
const CLOCK_BYTES: usize = 120;
/// Where more lines than this differ, if only in their numbers, they are data and no clock or id.
const VALUE_LINES: usize = 5;
/// How each month's name begins in English, French, German, Italian, Portuguese and Spanish.
const MONTHS: [&str; 12] = [
    "jan|ene|gen",
    "feb|fév|fev",
    "mar|mär",
    "apr|avr|abr",
    "may|mai|mag",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|déc|dez|dic",
];
const ENGLISH_MONTH: &str = "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?\
    |Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edit {
    Whitespace,
    /// With what it is that moved.
    Reordered(&'static str),
    Formatting,
    Time,
    /// The line that Claude Code puts before its system prompt, which differs in every call.
    BillingLine,
    /// A UUID or a long hex number.
    Id,
    /// Numbers, or one word with digits in it.
    Value,
    Rewrite,
    /// The log holds only hashes.
    Unknown,
}

impl Edit {
    /// The cause that it is wherever it stands.
    pub fn cause(self) -> Option<Cause> {
        match self {
            Edit::Whitespace => Some(Cause::Whitespace),
            Edit::Reordered(_) => Some(Cause::Reordered),
            Edit::Formatting => Some(Cause::Formatting),
            Edit::Time | Edit::BillingLine => Some(Cause::Timestamp),
            Edit::Id | Edit::Value | Edit::Rewrite | Edit::Unknown => None,
        }
    }

    pub fn describe(self) -> String {
        match self {
            Edit::Whitespace => "only white space changed".into(),
            Edit::Reordered(items) => format!("the same {items} came in another order"),
            Edit::Formatting => "only the locale, the quotes or the Unicode form changed".into(),
            Edit::Time => "a date or time changed".into(),
            Edit::BillingLine => "Claude Code's billing line, joined to the prompt, changed".into(),
            Edit::Id => "an id changed".into(),
            Edit::Value => "a number or a code changed".into(),
            Edit::Rewrite => "the text changed".into(),
            Edit::Unknown => "the fingerprint changed".into(),
        }
    }
}

/// The mildest edit that turns `old` into `new`.
pub(super) fn classify(old: &str, new: &str) -> Edit {
    if equal_ignoring_whitespace(old, new) {
        return Edit::Whitespace;
    }
    let object = |text: &str| {
        serde_json::from_str::<Value>(text)
            .ok()
            .filter(Value::is_object)
    };
    match object(old).zip(object(new)) {
        Some((old, new)) if old != new => match classify_lines(&flatten(&old), &flatten(&new)) {
            // Two keys that swap their values leave the same lines.
            Edit::Reordered("lines") if unordered(&old) != unordered(&new) => Edit::Value,
            edit => edit,
        },
        Some((old, new)) if flatten(&old) == flatten(&new) => Edit::Formatting,
        Some(_) => Edit::Reordered("JSON keys"),
        None => classify_lines(old, new),
    }
}

fn classify_lines(old: &str, new: &str) -> Edit {
    if equal_ignoring_whitespace(old, new) {
        return Edit::Whitespace;
    }
    let differing = unmatched(&lines(old), &lines(new));
    let [old, new] = differing.each_ref().map(|lines| lines.join("\n"));
    if equal_ignoring_whitespace(&old, &new) || are_renumbered(&differing) {
        return Edit::Reordered("lines");
    }
    let is_billing = |line: &&str| line.starts_with("x-anthropic-billing-header:");
    if differing.iter().flatten().all(is_billing) {
        return Edit::BillingLine;
    }
    if equal_ignoring_whitespace(&plain(&old), &plain(&new)) {
        return Edit::Formatting;
    }
    let timeless = [&old, &new].map(|text| TIME.replace_all(text, "\0"));
    let same_without = |pattern: &Regex| {
        equal_ignoring_whitespace(
            &pattern.replace_all(&timeless[0], "\0"),
            &pattern.replace_all(&timeless[1], "\0"),
        )
    };
    let times = |text| TIME.find_iter(text).map(|found| found.as_str());
    let year = |text| times(text).filter_map(year_of).next();
    // No clock leaps by years: that is somebody's birthday.
    let leaps = year(&old)
        .zip(year(&new))
        .is_some_and(|(old, new)| old.abs_diff(new) > 1);
    let is_table = differing[1].len() > VALUE_LINES;
    if leaps {
        Edit::Rewrite
    } else if !is_table && equal_ignoring_whitespace(&timeless[0], &timeless[1]) {
        Edit::Time
    } else if differing[0].len() == differing[1].len()
        && std::iter::zip(&differing[0], &differing[1]).all(|(old, new)| has_same_items(old, new))
    {
        Edit::Reordered("items")
    } else if is_table {
        Edit::Rewrite
    } else if same_without(&ID) {
        Edit::Id
    } else if same_without(&NUMBER) {
        if times(&old).eq(times(&new)) {
            Edit::Value
        } else {
            Edit::Time
        }
    } else if is_one_code(&old, &new) {
        Edit::Value
    } else {
        Edit::Rewrite
    }
}

/// The lines that hold anything, trimmed.
fn lines(text: &str) -> Vec<&str> {
    let trimmed = text.lines().map(str::trim);
    trimmed.filter(|line| !line.is_empty()).collect()
}

fn is_permutation(old: &[&str], new: &[&str]) -> bool {
    old != new && unmatched(old, new).iter().all(Vec::is_empty)
}

/// Whether the lines are those of one numbered list in two orders.
fn are_renumbered(lines: &[Vec<&str>; 2]) -> bool {
    static NUMBERING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\[?[0-9]+[.)\]] "));
    let [old, new] = lines.each_ref().map(|lines| {
        let items = lines
            .iter()
            .map(|line| NUMBERING.find(line).map_or(*line, |it| &line[it.end()..]));
        items.collect::<Vec<&str>>()
    });
    is_permutation(&old, &new)
}

/// Whether two lines hold one list in two orders, as `Files: a.rs, b.rs` and `Files: b.rs, a.rs` do.
/// Words or numbers that merely change places, as in `3 of 5` and `5 of 3`, are no list.
fn has_same_items(old: &str, new: &str) -> bool {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"[,;|\]})]|\.(?: |$)"));
    let opening = &old[..first_difference(old, new)];
    // The list may begin with the line, after a label or a bracket, or with the word that differs.
    let after = |marks: &[char]| opening.rfind(marks).map_or(0, |at| at + 1);
    let starts = [0, after(&[':', '=', '[', '(', '{', ',']), after(&[' '])];
    starts.into_iter().any(|start| {
        let [old, new] = [old, new].map(|line| {
            let items = SEPARATOR.split(&line[start..]).map(str::trim);
            items.collect::<Vec<&str>>()
        });
        let is_moved_word =
            |(old, new): (&&str, &&str)| old != new && old.contains(char::is_alphabetic);
        is_permutation(&old, &new) && old.iter().zip(&new).any(is_moved_word)
    })
}

/// A JSON value with its keys, the items of its lists and the lines of its strings sorted.
fn unordered(value: &Value) -> Value {
    let mut parts: Vec<String> = match value {
        Value::String(text) => lines(text).into_iter().map(str::to_owned).collect(),
        Value::Array(items) => items.iter().map(|it| unordered(it).to_string()).collect(),
        Value::Object(keys) => keys
            .iter()
            .map(|(key, it)| format!("{key}:{}", unordered(it)))
            .collect(),
        other => return other.clone(),
    };
    parts.sort_unstable();
    // A hash keeps the escapes of nested values from doubling at each level.
    Digest::of(parts.join("\n").as_bytes()).to_string().into()
}

/// The share of `new` that `old` holds too: its equal lines, and the equal ends of the others.
pub(super) fn kept_share(old: &str, new: &str) -> f64 {
    let [removed, added] = unmatched(&lines(old), &lines(new)).map(|lines| lines.join("\n"));
    let novel = added.len() - shared_bytes(&removed, &added);
    let is_rearranged = || fingerprint_of_letters(&removed) == fingerprint_of_letters(&added);
    if novel == 0 || is_rearranged() {
        return 1.0;
    }
    1.0 - novel as f64 / new.len() as f64
}

/// A hash of a text that no change of order or of white space alters. That of two texts together is
/// the wrapping sum of theirs.
pub(super) fn fingerprint_of_letters(text: &str) -> u64 {
    static WEIGHTS: LazyLock<[u64; 256]> =
        LazyLock::new(|| std::array::from_fn(|byte| xxh3_64(&[byte as u8])));
    let weights = &*WEIGHTS;
    let letters = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    letters.fold(0, |sum, byte| sum.wrapping_add(weights[usize::from(byte)]))
}

fn year_of(time: &str) -> Option<u16> {
    let numbers = NUMBER.find_iter(time).filter(|number| number.len() == 4);
    numbers
        .filter_map(|number| number.as_str().parse().ok())
        .find(|it| (1900..2100).contains(it))
}

/// Whether `new` is `old` without a few words that tell the time.
pub(super) fn drops_a_clock(old: &str, new: &str) -> bool {
    let start = first_difference(old, new);
    let dropped = old.len().saturating_sub(new.len());
    let words = old.get(start..start + dropped);
    shared_bytes(old, new) == new.len()
        && words.is_some_and(|words| words.len() <= CLOCK_BYTES && has_time(words))
}

pub(super) fn has_time(text: &str) -> bool {
    TIME.is_match(text)
}

/// Whether they differ in one word, which has digits as an id or a counter does.
fn is_one_code(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|text| Vec::from_iter(text.split_whitespace()));
    let words = unmatched(&a, &b);
    words.iter().all(|side| side.len() <= 1)
        && words.iter().flatten().any(|word| NUMBER.is_match(word))
}

/// How far the first date that differs has moved, if it is a date alone, as in `2026-07-01`.
pub(super) fn date_shift(old: &str, new: &str) -> Option<Duration> {
    let times = |text| TIME.find_iter(text).map(|found| found.as_str());
    let mut changed = times(old).zip(times(new)).filter(|(old, new)| old != new);
    let (old, new) = changed.next()?;
    if changed.next().is_some() {
        return None;
    }
    let [old, new] = [old, new].map(|date| format!("{date}T00:00:00Z").parse::<Time>().ok());
    Some(old?.max(new?) - old?.min(new?))
}

/// The pattern of a day, a month and a year, in any usual order.
fn date() -> String {
    let day = r"[0-9]{1,2}(?:st|nd|rd|th|er|\.)?";
    let year = "[0-9]{4}";
    let months = MONTHS.join("|");
    let forms = [
        format!(
            "{year}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}|[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]{year}"
        ),
        format!("{day} (?:de )?(?i:(?:{months})[a-zç]{{0,6}})[.,]? (?:de )?{year}"),
        format!(r"{ENGLISH_MONTH}\.? +{day},? {year}"),
    ];
    forms.join("|")
}

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        &date(),
        "[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{8}T[0-9]{6}",
        r"[0-9]{1,2}(?::[0-9]{2}){1,2}(?:[.,][0-9]+)?(?:\s?[AaPp][Mm])?",
        r"(?-u:\b)1[0-9]{9}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?(?-u:\b)",
        &format!("{ENGLISH_MONTH} +[0-9]{{1,4}}"),
        r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?(?-u:\b)",
    ];
    pattern(&forms.join("|"))
});
static ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern("[0-9]+"));

/// Text in one Unicode form, with one kind of quote and dash, and dates and numbers in one format.
fn plain(text: &str) -> String {
    static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            &format!("(?<date>{})", date()),
            "(?<hour>[0-9]{1,2})(?<rest>(?::[0-9]{2}){1,2})(?: ?(?<half>[AP])M)?",
            concat!(
                r#"(?<before>[$€£¥] ?)?(?<whole>[0-9]+(?:[.," ][0-9]{3})*)(?-u:\b)"#,
                "(?:[.,](?<part>[0-9]+))?(?<after> ?[$€£¥])?"
            ),
        ];
        pattern(&forms.join("|"))
    });
    let unify = |letter| match letter {
        '\'' | '‘'..='‟' | '«' | '»' | '‹' | '›' => '"',
        '‐'..='―' | '−' => '-',
        other => other,
    };
    let text: String = if text.is_ascii() {
        text.replace('\'', "\"")
    } else {
        let visible = text.nfkc().filter(|&letter| !is_invisible(letter));
        visible.map(unify).collect()
    };
    let numbers = |text| {
        NUMBER
            .find_iter(text)
            .filter_map(|it| it.as_str().parse::<usize>().ok())
    };
    let canonical = |found: &Captures<'_>| {
        let part = |name| found.name(name).map_or("", |it| &text[it.range()]);
        if !part("date").is_empty() {
            let date = part("date").to_lowercase();
            let month = MONTHS
                .iter()
                .position(|names| names.split('|').any(|it| date.contains(it)));
            let mut all: Vec<_> = numbers(part("date"))
                .chain(month.map(|it| it + 1))
                .collect();
            all.sort_unstable();
            format!("{all:?}")
        } else if let Some(hour) = numbers(part("hour")).next() {
            let hour = match part("half") {
                "" => hour,
                half => hour % 12 + if half == "P" { 12 } else { 0 },
            };
            format!("{hour}{}", part("rest"))
        } else {
            let whole = part("whole").replace(['.', ',', '"', ' '], "");
            format!(
                "{whole}.{}{}{}",
                part("part"),
                part("before"),
                part("after")
            )
        }
    };
    LOCAL.replace_all(&text, canonical).into_owned()
}

fn is_invisible(letter: char) -> bool {
    matches!(
        letter,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}'
    )
}

pub(super) fn equal_ignoring_whitespace(a: &str, b: &str) -> bool {
    let start = first_difference(a, b);
    let [a, b] = [a, b].map(|text| {
        text[start..]
            .chars()
            .filter(|letter| !letter.is_whitespace())
    });
    a.eq(b)
}

/// A line for each key and each value, with strings as the model reads them.
fn flatten(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Array(items) => items
            .iter()
            .map(flatten)
            .collect::<Vec<_>>()
            .join("\n")
            .into(),
        Value::Object(keys) => keys
            .iter()
            .map(|(key, value)| format!("{key}\n{}\n", flatten(value)))
            .collect(),
        other => other.to_string().into(),
    }
}

/// The items of each list that have no equal in the other, each equal being used once.
pub(super) fn unmatched<T: Copy + Eq + Hash>(a: &[T], b: &[T]) -> [Vec<T>; 2] {
    let start = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let a = &a[start..];
    let b = &b[start..];
    let end = a
        .iter()
        .rev()
        .zip(b.iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let a = &a[..a.len() - end];
    let b = &b[..b.len() - end];
    [(a, b), (b, a)].map(|(own, others)| {
        let mut left: HashMap<T, isize> = HashMap::default();
        others
            .iter()
            .for_each(|&item| *left.entry(item).or_default() += 1);
        let is_alone = |item: &T| {
            left.get_mut(item)
                .is_none_or(|count| std::mem::replace(count, *count - 1) <= 0)
        };
        own.iter().copied().filter(is_alone).collect()
    })
}

/// Where the first character that differs begins.
pub(super) fn first_difference(a: &str, b: &str) -> usize {
    a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())
}

/// The bytes that are equal at their two ends.
pub(super) fn shared_bytes(a: &str, b: &str) -> usize {
    let start = first_difference(a, b);
    let ends = a[start..].bytes().rev().zip(b[start..].bytes().rev());
    start + ends.take_while(|(a, b)| a == b).count()
}

/// Both texts around their first difference, with all that cannot be seen spelled out.
pub(super) fn diff(old: &str, new: &str) -> Diff {
    let at = first_difference(old, new);
    let [before, after] = [old, new].map(|text| {
        let from = text[..at]
            .char_indices()
            .rev()
            .nth(SHOWN.0 - 1)
            .map_or(0, |(from, _)| from);
        let to = text[at..]
            .char_indices()
            .nth(SHOWN.1)
            .map_or(text.len(), |(to, _)| at + to);
        let spell = |letter: char| match letter {
            '"' | '\'' | '\\' => letter.to_string(),
            _ => letter.escape_debug().to_string(),
        };
        let [start, end] = [from > 0, to < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
        format!(
            "{start}{}{end}",
            text[from..to].chars().map(spell).collect::<String>()
        )
    });
    Diff { before, after }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn edits_are_told_apart() {
        let one = "Be brief. ".repeat(9);
        let other = "Answer fully. ".repeat(9);
        for (old, new, edit) in [
            ("a b", "a b\n", Edit::Whitespace),
            ("a\nb", "a\r\nb", Edit::Whitespace),
            (
                r#"{"text":"a\nb"}"#,
                r#"{"text":"a\n\nb"}"#,
                Edit::Whitespace,
            ),
            ("a.rs\nb.rs", "b.rs\na.rs", Edit::Reordered("lines")),
            ("file1, file2", "file2, file1", Edit::Reordered("items")),
            (
                r#"{"a":1,"b":2}"#,
                r#"{"b":2,"a":1}"#,
                Edit::Reordered("JSON keys"),
            ),
            (
                r#"{"enum":["x","y"]}"#,
                r#"{"enum":["y","x"]}"#,
                Edit::Reordered("lines"),
            ),
            ("Limit: 1,234.50", "Limit: 1.234,50", Edit::Formatting),
            ("Limit: 1234.5", "Limit: 1\u{202f}234,5", Edit::Formatting),
            ("Since 6/1/2026", "Since 01.06.2026", Edit::Formatting),
            ("Since June 1, 2026", "Since 2026-06-01", Edit::Formatting),
            ("Since 06/01/2026", "Since 1 juin 2026", Edit::Formatting),
            (
                "Since 1. März 2026",
                "Since 1 de marzo de 2026",
                Edit::Formatting,
            ),
            ("Up to €1,234.50", "Up to 1.234,50 €", Edit::Formatting),
            ("Up to €5", "Up to $5", Edit::Value),
            ("Opens at 2:30 PM", "Opens at 14:30", Edit::Formatting),
            ("Say \"hi\", it's", "Say “hi”, it’s", Edit::Formatting),
            ("caf\u{e9}", "cafe\u{301}", Edit::Formatting),
            (r#"{"a":"é"}"#, r#"{"a":"\u00e9"}"#, Edit::Formatting),
            ("Now: 10:01:02", "Now: 10:02:01", Edit::Time),
            (
                "2026-06-01T10:00:00.5Z",
                "2026-06-01T10:00:07.25Z",
                Edit::Time,
            ),
            (
                "Sunday, May 31, 2026 11:59 PM",
                "Monday, June 1, 2026 12:01 AM",
                Edit::Time,
            ),
            ("now=1780304400", "now=1780304461", Edit::Time),
            ("Born 1985-03-02", "Born 1990-07-11", Edit::Rewrite),
            ("Today is 2025-12-31", "Today is 2026-01-01", Edit::Time),
            ("Turn 3 at 10:00", "Turn 4 at 10:01", Edit::Time),
            ("trace 0123456789abcdef", "trace fedcba9876543210", Edit::Id),
            (
                "On 2026-06-01 the limit is 10",
                "On 2026-06-01 the limit is 12",
                Edit::Value,
            ),
            ("Limit: 1.5", "Limit: 15", Edit::Value),
            ("Version 2.1.17", "Version 2.1.18", Edit::Value),
            ("Stop.", "Stop!", Edit::Rewrite),
            (
                "Files: a.rs, b.rs.",
                "Files: b.rs, a.rs.",
                Edit::Reordered("items"),
            ),
            (
                "Use read, write",
                "Use write, read",
                Edit::Reordered("items"),
            ),
            (
                "Be kind. Be brief.",
                "Be brief. Be kind.",
                Edit::Reordered("items"),
            ),
            (
                "1. read\n2. write",
                "1. write\n2. read",
                Edit::Reordered("lines"),
            ),
            ("Step 3 of 5", "Step 5 of 3", Edit::Value),
            ("At 3, 5", "At 5, 3", Edit::Value),
            ("min: 1, max: 2", "min: 2, max: 1", Edit::Value),
            (r#"{"min":1,"max":2}"#, r#"{"min":2,"max":1}"#, Edit::Value),
            (
                &"Price 1\n".repeat(6),
                &"Price 2\n".repeat(6),
                Edit::Rewrite,
            ),
            ("Ann pays Bob", "Bob pays Ann", Edit::Rewrite),
            ("one\ntwo\nthree", "three\none", Edit::Rewrite),
            ("Request ab3x", "Request kq7z", Edit::Value),
            (
                "x-anthropic-billing-header: cch=1a;\nHi",
                "x-anthropic-billing-header: cch=b2;\nHi",
                Edit::BillingLine,
            ),
            (&one, &other, Edit::Rewrite),
        ] {
            assert_eq!(classify(old, new), edit, "{old:?} and {new:?}");
        }
    }

    proptest! {
        #[test]
        fn a_diff_shows_a_difference(shared in "\\PC{0,60}", a in "\\PC{0,9}", b in "\\PC{0,9}") {
            let old = format!("{shared}{a}");
            let new = format!("{shared}{b}");
            let Diff { before, after } = diff(&old, &new);
            prop_assert_eq!(before == after, a == b);
            prop_assert!(first_difference(&old, &new) >= shared.len());
            prop_assert_eq!(classify(&old, &new) == Edit::Whitespace, equal_ignoring_whitespace(&a, &b));
        }
    }
}
