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

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn listed(mut items: Vec<String>) -> String {
    match items.pop() {
        Some(last) if items.is_empty() => last,
        Some(last) => format!("{} and {last}", items.join(", ")),
        None => String::new(),
    }
}

/// Text from a log, unable to move the cursor, change colours, reverse what follows it or spoil XML.
pub(crate) fn strip_control_chars(text: &str) -> String {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_harmful, "\u{fffd}")
}

/// The same on one line, so that no part of it can pass for a message of the program's own.
pub(crate) fn one_line(text: &str) -> String {
    strip_control_chars(text).replace('\n', " ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_from_a_log_do_not_reach_the_terminal() {
        assert_eq!(
            super::strip_control_chars("a\x1b[2Jb\u{202e}\n"),
            "a\u{fffd}[2Jb\u{fffd}\n"
        );
    }
}
