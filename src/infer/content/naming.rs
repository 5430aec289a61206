//! Names for the lines of a system prompt: from a `--layers` file, or else from their headings.
//!
//! A name found in the text always comes from a fixed list, so that no prompt text reaches a report.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use crate::config::{self, Document};
use crate::error::Result;
use crate::read::MarkedFragment;
use crate::text::pattern;
use crate::trace::{Boundary, Changes, Name};

/// A word in a heading, and the layer that it names.
const VOCABULARY: &[(&str, &str)] = &[
    ("memor", "memory"),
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
const LONGEST_HEADING: usize = 60;

/// The layers that a user has named.
#[derive(Debug, Default)]
pub(crate) struct LayerRules(pub(super) Vec<LayerRule>);

#[derive(Debug)]
pub(super) struct LayerRule {
    pub name: Name,
    pub changes: Option<Changes>,
    pub fresh: bool,
    pub pinned: bool,
    span: Span,
}

#[derive(Debug)]
enum Span {
    Heading(String),
    Pattern(Regex),
}

impl LayerRules {
    pub fn read(path: &Path) -> Result<LayerRules> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(rename = "version")]
            _version: u32,
            layer: Vec<Spanned<Entry>>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Entry {
            name: Name,
            heading: Option<String>,
            pattern: Option<Spanned<String>>,
            changes: Option<Changes>,
            #[serde(default)]
            fresh: bool,
            #[serde(default)]
            pinned: bool,
        }
        let (origin, text) = (path.display().to_string(), config::read_text(path)?);
        let document = Document {
            origin: &origin,
            text: &text,
        };
        let rules = document.parse::<File>()?.layer.into_iter().map(|entry| {
            let (
                place,
                Entry {
                    name,
                    heading,
                    pattern,
                    changes,
                    fresh,
                    pinned,
                },
            ) = (entry.span(), entry.into_inner());
            let span = match (heading, pattern) {
                (Some(heading), None) => Span::Heading(heading),
                (None, Some(source)) => Span::Pattern(
                    Regex::new(source.get_ref())
                        .map_err(|error| document.error(source.span(), &error.to_string()))?,
                ),
                _ => {
                    return Err(
                        document.error(place, "a layer needs either `heading` or `pattern`")
                    );
                }
            };
            Ok(LayerRule {
                name,
                changes,
                fresh,
                pinned,
                span,
            })
        });
        rules.collect::<Result<_>>().map(LayerRules)
    }

    /// For each line, the rule that names it. A pattern wins over a heading, and then the earlier rule.
    pub(super) fn apply(&self, parts: &[MarkedFragment]) -> Vec<Option<usize>> {
        let mut named = vec![None; parts.len()];
        let mut section: Option<(usize, usize)> = None;
        for (part, name) in parts.iter().zip(&mut named) {
            let line = text(part).trim();
            let opens = |rule: &LayerRule| matches!(&rule.span, Span::Heading(heading) if is_heading(line, heading));
            let ends = |&(_, level): &(usize, usize)| {
                part.fragment.opens != Boundary::Cut || (1..=level).contains(&level_of(line))
            };
            let level = Some(level_of(line))
                .filter(|&level| level > 0)
                .unwrap_or(usize::MAX);
            section = self
                .0
                .iter()
                .position(opens)
                .map(|rule| (rule, level))
                .or(section.filter(|open| !ends(open)));
            *name = section.map(|(rule, _)| rule);
            section = section.filter(|&(_, level)| level != usize::MAX || !line.starts_with("</"));
        }
        for (index, rule) in self.0.iter().enumerate().rev() {
            let Span::Pattern(regex) = &rule.span else {
                continue;
            };
            let whole: String = parts.iter().map(text).collect();
            let (mut matches, mut end) = (
                regex
                    .find_iter(&whole)
                    .filter(|found| !found.is_empty())
                    .peekable(),
                0,
            );
            for (part, name) in parts.iter().zip(&mut named) {
                end += text(part).len();
                let start = end - text(part).trim_start().len();
                while matches.next_if(|found| found.end() <= start).is_some() {}
                if matches.peek().is_some_and(|found| found.start() < end) {
                    *name = Some(index);
                }
            }
        }
        named
    }
}

pub(super) fn text(part: &MarkedFragment) -> &str {
    part.fragment.content.text.as_deref().unwrap_or_default()
}

fn level_of(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b'#').count()
}

fn is_heading(line: &str, heading: &str) -> bool {
    line.starts_with(heading.trim())
        || (level_of(line) > 0
            && line
                .trim_start_matches(['#', ' '])
                .starts_with(heading.trim()))
}

/// What a line says of the layer that it is in.
#[derive(Clone, Copy)]
pub(super) enum Hint {
    Nothing,
    /// It opens a section, which has a known name or none.
    Boundary(Option<&'static str>),
    Closes,
    /// It has a label of its own, as in `Memory: likes tea`.
    Labelled(&'static str),
}

pub(super) fn hint(line: &str) -> Hint {
    let line = line.trim();
    let known = |title: &str| {
        let title = title.to_lowercase();
        VOCABULARY
            .iter()
            .find(|(word, _)| title.contains(word))
            .map(|&(_, name)| name)
    };
    let is_title = line.starts_with('#')
        || line.ends_with(':')
        || (line.starts_with('<') && line.ends_with('>'));
    if line.starts_with("</") {
        Hint::Closes
    } else if is_title && line.len() <= LONGEST_HEADING {
        Hint::Boundary(known(line))
    } else {
        let label = line
            .split_once(':')
            .map(|(label, _)| label)
            .filter(|label| label.split(' ').count() <= 2);
        label.and_then(known).map_or(Hint::Nothing, Hint::Labelled)
    }
}

/// Whether a line holds a time of day or a date, and no year from before there were such models.
pub(super) fn tells_time(line: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\d:\d\d|\d{4}-\d\d-\d\d|\d/\d\d?/\d{2,4}|\b1\d{9}(\d{3})?\b|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d",
        )
    });
    static PAST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u)\b(19\d\d|20[01]\d)-\d\d-|(\d/|\d,? |[a-z] )(19\d\d|20[01]\d)\b")
    });
    TIME.is_match(line) && !PAST.is_match(line)
}
