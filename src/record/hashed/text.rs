//! A text as [stand-ins](crate::stand_in).
//!
//! A text is hashed as finely as a reader could cut it, and no finer: a system prompt and a long
//! user message by line, and all else whole. Lines of a system prompt keep the marks that make them
//! headings, tags or clocks, since layers are found by those.

use std::sync::LazyLock;

use regex::Regex;

use super::Voice;
use crate::stand_in::{self, DIGITS, LETTERS, hash};
use crate::text::pattern;
use crate::trace::{Layer, cuts, role};

/// A user message this long may open with a scaffold.
const SCAFFOLD_BYTES: usize = 2_048;
const NAME_LETTERS: usize = 8;
const LONGEST_TITLE_BYTES: usize = 100;

pub(super) fn hashed(text: &str, voice: Voice) -> String {
    match stand_in::of_phrase(text) {
        Some((phrase, rest)) if voice == Voice::Human => phrase.to_owned() + &by_voice(rest, voice),
        _ => by_voice(text, voice),
    }
}

fn by_voice(text: &str, voice: Voice) -> String {
    let by_line = |hash: fn(&str, bool) -> String| {
        let piece = |(index, piece): (usize, &str)| {
            let (space, rest) = piece.split_at(piece.len() - piece.trim_ascii_start().len());
            let (line, after) = rest.split_at(rest.trim_ascii_end().len());
            let opens_line = index == 0 || space.contains('\n');
            format!("{space}{}{after}", hash(line, opens_line))
        };
        cuts::pieces(text)
            .into_iter()
            .enumerate()
            .map(piece)
            .collect()
    };
    match voice {
        _ if text.is_empty() => String::new(),
        Voice::System => by_line(system_line),
        Voice::Human if text.len() >= SCAFFOLD_BYTES => {
            by_line(|line, _| sentence(line, line.len()))
        }
        Voice::Human | Voice::Model => stand_in::of(text, LETTERS, text.len()),
        Voice::Data => of_json(&serde_json::Value::from(text).to_string()),
    }
}

/// The content of a string that is as long, with its quotes, as this JSON.
pub(super) fn of_json(json: &str) -> String {
    stand_in::of(json, LETTERS, json.len().saturating_sub(2))
}

/// A long line is cut after a full stop or a number, so a stand-in ends where its text did.
fn sentence(text: &str, size: usize) -> String {
    match text.as_bytes().last() {
        None => String::new(),
        Some(b'.' | b'0'..=b'9' | b'Z') => {
            stand_in::of(text, LETTERS, size.saturating_sub(1)) + "."
        }
        Some(_) => stand_in::of(text, LETTERS, size),
    }
}

/// All readings of one clock have the same letters, and differ in their digits.
fn clock(text: &str, size: usize) -> String {
    let is_fixed = |word: &&str| word.chars().all(char::is_lowercase);
    let wording = String::from_iter(text.split_whitespace().filter(is_fixed));
    let opening = hash(&wording, LETTERS, NAME_LETTERS) + "0:";
    let digits = stand_in::of(text, DIGITS, size.saturating_sub(opening.len()));
    opening + &digits
}

/// The words of a title. Common ones such as `Memory` stay, as they do in an exported trace. Others
/// become a hash, after the role that they give.
fn title(words: &str) -> String {
    if role::tells_time(words) {
        return clock(words, words.len());
    }
    if Layer::is_common_name(&words.to_lowercase().replace(' ', "-")) {
        return words.to_owned();
    }
    let role = role::of_title(words).unwrap_or("section");
    let name = format!("{role}_{}", hash(words, LETTERS, NAME_LETTERS));
    if words.contains(char::is_lowercase) {
        name
    } else {
        name.to_uppercase()
    }
}

fn system_line(line: &str, opens_line: bool) -> String {
    if line.len() <= LONGEST_TITLE_BYTES && line.bytes().all(|byte| b"-=*_#`~|+ ".contains(&byte)) {
        return line.to_owned();
    }
    let (opening, rest) = match opens_line.then(|| opening(line)) {
        Some(Some(found)) => found,
        _ => (String::new(), line),
    };
    let closed = rest.strip_suffix('>').and_then(|it| it.rsplit_once("</"));
    let (rest, closing) = match closed {
        Some((rest, name)) => (rest, format!("</{}>", title(name))),
        None => (rest, String::new()),
    };
    let size = line.len().saturating_sub(opening.len() + closing.len());
    let middle = if rest.is_empty() {
        String::new()
    } else if role::tells_time(line) {
        clock(line, size)
    } else {
        sentence(line, size)
    };
    opening + &middle + &closing
}

/// The stand-in for the known phrase, or the marks and the title, that a line opens with, and the rest of the line.
fn opening(line: &str) -> Option<(String, &str)> {
    /// A tag, a heading, a code fence, a framed title, a label, one in capitals, and a field's name.
    /// Each group is a title, and what a form matches beside its groups is only marks.
    static FORMS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
        let words = r"([^\s*=\[\]:-]\S*?(?: \S+?){0,5}?)";
        [
            r#"^<([A-Za-z][A-Za-z0-9_:.-]*)(?: +(?:name|title)="([^"]{1,60})")?[ >]"#,
            r"^#{1,6} +([^(\[]{1,98}?)(?:$| *[(\[])",
            "^```",
            &format!(r"^(?:\*\*|==|--|\[)[*= -]*{words}[*= :-]*(?:\*\*|==|--|\]):?$"),
            &format!(r"^[*= -]*{words}[*= -]*:$"),
            r"^(\p{Lu}[\p{Lu}&/'_-]*(?: [\p{Lu}&/'_-]+){0,5})$",
            r"^(\p{L}[^\s.,]*?(?: [^\s.,]+?){0,2}?): ",
        ]
        .map(pattern)
    });
    if let Some((phrase, rest)) = stand_in::of_phrase(line) {
        return Some((phrase.to_owned(), rest));
    }
    let found = FORMS.iter().find_map(|form| form.captures(line))?;
    let end = found.get(0)?.end();
    let mut opening = String::new();
    let mut done = 0;
    for words in found.iter().skip(1).flatten() {
        if words.len() > LONGEST_TITLE_BYTES {
            return None;
        }
        opening += &line[done..words.start()];
        opening += &title(words.as_str());
        done = words.end();
    }
    opening += &line[done..end];
    // A tag's other attributes are hashed with what follows it.
    if line.starts_with('<') && opening.ends_with(' ') {
        opening.push('>');
    }
    Some((opening, &line[end..]))
}
