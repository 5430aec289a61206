//! What one line of a system prompt shows by itself: whether it is a title, and what it resembles.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use xxhash_rust::xxh3::xxh3_64;

use crate::read::Fragment;
use crate::text::pattern;
use crate::trace::{Boundary, Name, role};

const LONGEST_TITLE_BYTES: usize = 100;
/// A longer line that ends in a colon is a sentence.
const MOST_LABEL_WORDS: usize = 6;
const MOST_FIELD_WORDS: usize = 3;
const FEWEST_CAPITALS: usize = 4;

/// The ways in which a line can say what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Title {
    /// `## Memory`, with its level.
    Heading(u8),
    /// `<memory>`, with a hash of the tag's name.
    Tag(u64),
    /// `**Memory**`, `=== Memory ===` or `MEMORY:`, which some prompts have in place of headings.
    Banner,
    /// `Memory:` or `[Memory]`.
    Label,
    /// `Memory: likes tea`.
    Field,
}

/// The largest unit of text that begins with a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Opens {
    /// It is a further sentence of a long line, which is held in pieces.
    Sentence,
    Line,
    Paragraph,
    /// A content block of the request.
    Block,
}

/// A distinct line, with the white space before it. An entry of a layered log counts as one line.
pub(super) struct Line {
    pub fragment: Arc<Fragment>,
    pub opens: Opens,
    pub title: Option<Title>,
    /// A hash of the name of the tag that it closes.
    pub closes: Option<u64>,
    pub tells_time: bool,
    /// Whether it has no letter or digit, as `---` has not.
    pub is_bare: bool,
    /// Whether it begins with a code fence.
    pub is_fence: bool,
    /// A hash of its text, without the white space before it.
    pub content: u64,
    /// A hash that all readings of one clock, and all values of one field, have in common.
    pub shape: u64,
    /// How many requests sent it, and how many of those began a turn.
    pub requests: usize,
    pub turns: usize,
}

impl Line {
    pub fn new(fragment: Arc<Fragment>) -> Line {
        let whole = text_of(&fragment);
        let text = whole.trim();
        let space = &whole[..whole.len() - whole.trim_start().len()];
        let opens = match space.matches('\n').count() {
            _ if fragment.opens != Boundary::Cut => Opens::Block,
            0 => Opens::Sentence,
            1 => Opens::Line,
            _ => Opens::Paragraph,
        };
        let title = if opens == Opens::Sentence {
            None
        } else {
            title_of(text)
        };
        let content = if text.is_empty() {
            xxh3_64(&fragment.content.digest.0)
        } else {
            xxh3_64(whole.trim_start().as_bytes())
        };
        let tells_time = role::tells_time(text);
        let shape = match title {
            Some((Title::Field, words)) => xxh3_64(words.as_bytes()),
            Some((Title::Tag(name), words)) => name.rotate_left(1) ^ xxh3_64(words.as_bytes()),
            _ if tells_time => xxh3_64(without_time(text).as_bytes()),
            Some((Title::Heading(level), words)) => xxh3_64(words.as_bytes()) ^ u64::from(level),
            _ => content,
        };
        Line {
            opens,
            title: title.map(|(title, _)| title),
            closes: closed_tag(text),
            tells_time,
            is_bare: fragment.content.label.is_none() && !text.contains(char::is_alphanumeric),
            is_fence: text.starts_with("```"),
            content,
            shape,
            requests: 0,
            turns: 0,
            fragment,
        }
    }

    /// Its text, with the white space before it. That of a layered log's entry is left out.
    pub fn text(&self) -> &str {
        text_of(&self.fragment)
    }

    /// The name that a layered log gave it.
    pub fn label(&self) -> Option<&Name> {
        self.fragment.content.label.as_ref()
    }

    /// The words of its title, without the marks around them.
    pub fn title_words(&self) -> Option<&str> {
        self.title?;
        title_of(self.text().trim()).map(|(_, words)| words)
    }

    pub fn is_heading(&self) -> bool {
        matches!(self.title, Some(Title::Heading(_)))
    }

    /// Whether it is a heading or an opening tag.
    pub fn may_open_section(&self) -> bool {
        matches!(self.title, Some(Title::Heading(_) | Title::Tag(_)))
    }

    /// Whether it is a title that stands alone, and is no heading or tag.
    pub fn is_label(&self) -> bool {
        matches!(self.title, Some(Title::Banner | Title::Label))
    }

    /// Its size, estimated from its length.
    pub fn tokens(&self) -> u64 {
        self.fragment.estimate.0
    }
}

fn text_of(fragment: &Fragment) -> &str {
    match fragment.content.label {
        Some(_) => "",
        None => fragment.content.text.as_deref().unwrap_or_default(),
    }
}

fn title_of(text: &str) -> Option<(Title, &str)> {
    if text.starts_with('<') {
        return tag_of(text);
    }
    let word_count = |words: &str| words.split_whitespace().count();
    let is_short = text.len() <= LONGEST_TITLE_BYTES;
    let level = text.bytes().take_while(|&byte| byte == b'#').count();
    if is_short && (1..=6).contains(&level) && text[level..].starts_with(' ') {
        // What a heading has in brackets, such as a count, is no part of its name.
        let words = text[level..].split(['(', '[']).next()?.trim();
        return Some((Title::Heading(level as u8), words));
    }
    let framed = text.trim_matches(['*', '=', '-', '[', ']', ':', ' ']);
    let is_framed = ["**", "==", "--"]
        .iter()
        .any(|mark| text.starts_with(mark) && text.trim_end_matches(':').ends_with(mark));
    let is_label = text.ends_with(':') || (text.starts_with('[') && text.ends_with(']'));
    let is_banner = is_framed || (!text.starts_with(['-', '*']) && is_in_capitals(framed));
    if is_short && (is_banner || is_label) {
        let title = if is_banner && !framed.ends_with(['.', '!']) {
            Title::Banner
        } else {
            Title::Label
        };
        let has_few_words = (1..=MOST_LABEL_WORDS).contains(&word_count(framed));
        return has_few_words.then_some((title, framed));
    }
    let (name, _) = text.split_once(": ")?;
    let is_field = name.starts_with(char::is_alphabetic)
        && name.len() <= LONGEST_TITLE_BYTES
        && !name.contains(['.', ','])
        && word_count(name) <= MOST_FIELD_WORDS;
    is_field.then_some((Title::Field, name))
}

/// Whether some words are all in capitals, and more than an abbreviation.
fn is_in_capitals(words: &str) -> bool {
    let fits = |c: char| c.is_uppercase() || " &/'-_".contains(c);
    words.chars().all(fits) && words.matches(char::is_uppercase).count() >= FEWEST_CAPITALS
}

/// A tag is named by its `name` or `title`, as in `<section name="memory">`, or else by itself.
fn tag_of(text: &str) -> Option<(Title, &str)> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^<([A-Za-z][A-Za-z0-9_:.-]*)(?: +(?:name|title)="([^"]{1,60})")?(?: [^>]*)?>"#)
    });
    let found = TAG.captures(text)?;
    let name = found.get(1)?.as_str();
    let words = found.get(2).map_or(name, |given| given.as_str());
    Some((Title::Tag(xxh3_64(name.as_bytes())), words))
}

fn closed_tag(text: &str) -> Option<u64> {
    let (_, name) = text.strip_suffix('>')?.rsplit_once("</")?;
    Some(xxh3_64(name.as_bytes()))
}

/// A line without the digits and words that a date or time is made of.
fn without_time(text: &str) -> String {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"[0-9]+(st|nd|rd|th)?|[AP]M|(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*|[ .:+-]",
        )
    });
    TIME.replace_all(text, "").into_owned()
}
