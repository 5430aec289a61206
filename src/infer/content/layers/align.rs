//! Aligning the texts that stood in one section, as the rows of a table.
//!
//! ```text
//! text 1   Be brief. │ Time: 10:00 │ Notes: │ likes tea, ---
//! text 2   Be brief. │ Time: 10:05 │ Notes: │ ---, has a cat, ---
//!          fixed       value         fixed    gap
//! ```
//!
//! Equal beginnings and ends are fixed. Between them, the lines that stand once in every text are
//! anchors, as far as a diff finds them in the same order, and what lies between two anchors is
//! aligned in the same way. `---` stands twice in text 2, so it anchors nothing, and whether it also
//! stands in another section has no bearing at all.

use foldhash::HashMap;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::survey::{LineId, Survey};

/// Each round looks for anchors between those of the round before.
const ROUNDS: u32 = 3;

/// A column of the table.
pub(super) enum Column<'a> {
    /// One line, which is the same in every text.
    Fixed(LineId),
    /// One line of one shape, such as a clock, by text.
    Value(Vec<&'a [LineId]>),
    /// Any number of lines, by text.
    Gap(Vec<&'a [LineId]>),
}

/// `texts` is not empty.
pub(super) fn columns<'a>(texts: Vec<&'a [LineId]>, survey: &Survey) -> Vec<Column<'a>> {
    let mut columns = Vec::new();
    align(texts, ROUNDS, survey, &mut columns);
    columns
}

fn align<'a>(
    texts: Vec<&'a [LineId]>,
    rounds: u32,
    survey: &Survey,
    columns: &mut Vec<Column<'a>>,
) {
    let same =
        |&(&a, &b): &(&LineId, &LineId)| a == b || survey.line(a).content == survey.line(b).content;
    let first = texts[0];
    let start = texts.iter().fold(first.len(), |start, text| {
        first[..start].iter().zip(*text).take_while(same).count()
    });
    let end = texts.iter().fold(first.len() - start, |end, text| {
        let pairs = first.iter().rev().zip(text[start..].iter().rev());
        pairs.take(end).take_while(same).count()
    });
    columns.extend(first[..start].iter().copied().map(Column::Fixed));
    let middle = |text: &'a [LineId]| &text[start..text.len() - end];
    let middles: Vec<&[LineId]> = texts.into_iter().map(middle).collect();
    if middles.iter().any(|middle| !middle.is_empty()) {
        split_at_anchors(middles, rounds, survey, columns);
    }
    let ending = &first[first.len() - end..];
    columns.extend(ending.iter().copied().map(Column::Fixed));
}

fn split_at_anchors<'a>(
    mut texts: Vec<&'a [LineId]>,
    rounds: u32,
    survey: &Survey,
    columns: &mut Vec<Column<'a>>,
) {
    let anchors = if rounds == 0 {
        Vec::new()
    } else {
        anchors(&texts, survey)
    };
    if anchors.is_empty() {
        columns.push(Column::Gap(texts));
        return;
    }
    for shape in anchors {
        let mut befores = Vec::with_capacity(texts.len());
        let mut lines = Vec::with_capacity(texts.len());
        for text in &mut texts {
            let is_other = |line: &&LineId| survey.line(**line).shape != shape;
            let place = text.iter().take_while(is_other).count();
            befores.push(&text[..place]);
            lines.push(&text[place..=place]);
            *text = &text[place + 1..];
        }
        align(befores, rounds - 1, survey, columns);
        let content = |line: &[LineId]| survey.line(line[0]).content;
        if lines.iter().all(|line| content(line) == content(lines[0])) {
            columns.push(Column::Fixed(lines[0][0]));
        } else {
            columns.push(Column::Value(lines));
        }
    }
    align(texts, rounds - 1, survey, columns);
}

/// The shapes that stand exactly once in every text, and in the same order.
fn anchors(texts: &[&[LineId]], survey: &Survey) -> Vec<u64> {
    let shapes = |text: &[LineId]| Vec::from_iter(text.iter().map(|&it| survey.line(it).shape));
    let mut anchors = shapes(texts[0]);
    for (index, text) in texts.iter().enumerate() {
        let mut own = shapes(text);
        if anchors.is_empty() || (index > 0 && own == anchors) {
            continue;
        }
        let mut counts: HashMap<u64, u32> = anchors.iter().map(|&shape| (shape, 0)).collect();
        for shape in &own {
            if let Some(count) = counts.get_mut(shape) {
                *count += 1;
            }
        }
        let is_once = |shape: &u64| counts.get(shape) == Some(&1);
        anchors.retain(is_once);
        own.retain(is_once);
        if own != anchors {
            anchors = in_common(&anchors, &own);
        }
    }
    anchors
}

/// The items that two lists have in the same order.
fn in_common(old: &[u64], new: &[u64]) -> Vec<u64> {
    let changes = capture_diff_slices(Algorithm::Myers, old, new);
    let equal = changes
        .iter()
        .filter(|change| matches!(change, DiffOp::Equal { .. }));
    equal.flat_map(|it| &old[it.old_range()]).copied().collect()
}
