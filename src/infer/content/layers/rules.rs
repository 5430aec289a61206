//! Layer files: the names that a user gives to the parts of a prompt, and what may not be done to them.

use std::path::Path;

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use crate::config::{self, Document};
use crate::error::Result;
use crate::trace::{Changes, Landmarks, Name};
use crate::warning::{Warning, WarningKind};

/// The layers that a user has named.
#[derive(Debug, Default)]
pub(crate) struct LayerRules {
    rules: Vec<LayerRule>,
    pub landmarks: Landmarks,
}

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
    /// The layer that has this name without the file.
    Found(Name),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    layer: Vec<Spanned<Entry>>,
    #[serde(default)]
    landmarks: Landmarks,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Name,
    heading: Option<String>,
    pattern: Option<Spanned<String>>,
    found: Option<Name>,
    changes: Option<Changes>,
    #[serde(default)]
    fresh: bool,
    #[serde(default)]
    pinned: bool,
}

impl LayerRules {
    pub fn read(path: &Path) -> Result<LayerRules> {
        let document = Document {
            origin: &path.display().to_string(),
            text: &config::read_text(path)?,
        };
        let file: File = document.parse()?;
        let rules = file.layer.into_iter().map(|entry| {
            let place = entry.span();
            let entry = entry.into_inner();
            let span = match (entry.heading, entry.pattern, entry.found) {
                (Some(heading), None, None) => Span::Heading(heading.trim().to_owned()),
                (None, Some(source), None) => Span::Pattern(
                    Regex::new(source.get_ref())
                        .map_err(|error| document.error(source.span(), &error.to_string()))?,
                ),
                (None, None, Some(name)) => Span::Found(name),
                _ => {
                    let message = "a layer needs either `heading` or `pattern`, or else `found`";
                    return Err(document.error(place, message));
                }
            };
            Ok(LayerRule {
                name: entry.name,
                changes: entry.changes,
                fresh: entry.fresh,
                pinned: entry.pinned,
                span,
            })
        });
        Ok(LayerRules {
            rules: rules.collect::<Result<_>>()?,
            landmarks: file.landmarks,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// A warning for each rule whose index was not `matched`.
    pub fn unmatched(&self, matched: impl Fn(usize) -> bool) -> Vec<Warning> {
        let idle = (0..self.rules.len()).filter(|&index| !matched(index));
        let warning = |index: usize| {
            let LayerRule { name, span, .. } = &self.rules[index];
            let what = match span {
                Span::Found(found) => format!("nothing, since no layer is found as `{found}`"),
                _ => "no line of any system prompt".to_owned(),
            };
            let message = format!("the layer `{name}` of --layers matched {what}");
            Warning::new(WarningKind::UnmatchedRule, message)
        };
        idle.map(warning).collect()
    }

    pub(super) fn get(&self, index: usize) -> &LayerRule {
        &self.rules[index]
    }

    /// The indices of the rules that say themselves where their text is.
    pub(super) fn spans(&self) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(|&index| !matches!(self.rules[index].span, Span::Found(_)))
    }

    /// The names that rules give to spans of text.
    pub(super) fn span_names(&self) -> impl Iterator<Item = &Name> {
        self.spans().map(|index| &self.rules[index].name)
    }

    /// The first rule that gives this name.
    pub(super) fn named(&self, name: &str) -> Option<usize> {
        self.rules.iter().position(|rule| *rule.name == *name)
    }

    /// The first rule for the layer that was found under this name.
    pub(super) fn of_found(&self, name: &str) -> Option<usize> {
        let is_for = |rule: &LayerRule| matches!(&rule.span, Span::Found(it) if **it == *name);
        self.rules.iter().position(is_for)
    }

    /// The first rule whose heading a line begins with. The heading's `#` signs may be left out.
    pub(super) fn of_heading(&self, line: &str) -> Option<usize> {
        let line = line.trim();
        let words = line
            .strip_prefix('#')
            .map_or(line, |it| it.trim_start_matches(['#', ' ']));
        self.rules.iter().position(|rule| match &rule.span {
            Span::Heading(heading) => line.starts_with(heading) || words.starts_with(heading),
            _ => false,
        })
    }

    /// Gives each line that a pattern touches to its rule in `named`. The earlier rule wins.
    pub(super) fn apply_patterns<'a>(
        &self,
        named: &mut [Option<usize>],
        text_at: impl Fn(usize) -> &'a str,
    ) {
        let mut whole: Option<String> = None;
        for (index, rule) in self.rules.iter().enumerate().rev() {
            let Span::Pattern(regex) = &rule.span else {
                continue;
            };
            let whole = whole.get_or_insert_with(|| (0..named.len()).map(&text_at).collect());
            let matches = regex.find_iter(whole).filter(|found| !found.is_empty());
            let mut matches = matches.peekable();
            let mut end = 0;
            for (place, name) in named.iter_mut().enumerate() {
                end += text_at(place).len();
                let start = end - text_at(place).trim_start().len();
                while matches.next_if(|found| found.end() <= start).is_some() {}
                if matches.peek().is_some_and(|found| found.start() < end) {
                    *name = Some(index);
                }
            }
        }
    }
}
