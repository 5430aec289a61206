//! Where a long text may have to be cut: for a marker, or between two layers.

use xxhash_rust::xxh3::xxh3_64;

/// A line longer than this is cut at sentences too, so that a clock inside it can be found.
const LONG_LINE_BYTES: usize = 240;
/// The pieces in an average passage.
const PASSAGE_PIECES: u64 = 16;

/// Each piece of `text`. A piece begins with the white space before it, so that a line is the same
/// piece whether or not another follows.
pub(crate) fn pieces(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let mut cuts = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]) {
        let line = &bytes[start..end];
        if line.len() > LONG_LINE_BYTES {
            let ends_value = |pair: &[u8]| matches!(pair, [b'.' | b'0'..=b'9' | b'Z', b' ']);
            let pairs = line.windows(2).zip(start + 1..);
            cuts.extend(
                pairs
                    .filter(|(pair, _)| ends_value(pair))
                    .map(|(_, space)| space),
            );
        }
        if end == bytes.len() || !line.trim_ascii().is_empty() {
            cuts.push(end);
            start = end;
        }
    }
    cuts.dedup();
    let mut start = 0;
    cuts.into_iter()
        .map(|end| &text[std::mem::replace(&mut start, end)..end])
        .collect()
}

/// Runs of pieces. Each piece decides by itself whether it ends one, so texts that differ in a line
/// have all their other passages in common.
pub(crate) fn passages<'a>(pieces: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    pieces.split_inclusive(|piece| xxh3_64(piece.as_bytes()).is_multiple_of(PASSAGE_PIECES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_go_with_the_line_after_them() {
        assert_eq!(pieces("ab\n\ncd\n"), ["ab", "\n\ncd", "\n"]);
        assert_eq!(pieces(""), [""]);
    }

    #[test]
    fn a_long_line_is_cut_after_sentences_and_numbers() {
        let rest = format!(" {}", "x".repeat(LONG_LINE_BYTES));
        assert_eq!(
            pieces(&format!("Hi. At 10:00{rest}")),
            ["Hi.", " At 10:00", &rest]
        );
    }
}
