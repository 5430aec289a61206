//! Cutting the lines of a prompt into the runs that its landmarks describe.
//!
//! A cut counts only if no other fits as well. So a document that quotes the heading of a later
//! section makes its prompt fit nothing, and no text is ever moved as another layer's.

use std::ops::Range;

use crate::infer::content::layers::line::{Line, Opens};
use crate::trace::{Landmark, PromptLandmarks};

/// What landmarks know of a line. Stored files hold its `shape`, so that must not change.
#[derive(Clone, Copy)]
pub(super) struct Sign {
    pub shape: u32,
    pub opens_paragraph: bool,
    /// Whether it is a separator such as `---`, which many places may have.
    pub is_bare: bool,
}

impl Sign {
    pub fn of(line: &Line) -> Sign {
        Sign {
            shape: line.shape as u32,
            opens_paragraph: line.opens >= Opens::Paragraph,
            is_bare: line.is_bare,
        }
    }
}

pub(super) struct Fit<'a> {
    pub prompt: usize,
    pub runs: Vec<(&'a Landmark, Range<usize>)>,
}

/// The best way to cut the lines before some place into the runs before some landmark.
#[derive(Clone, Copy)]
struct Way {
    /// How many first and last lines it recognises.
    score: usize,
    is_tied: bool,
    /// Where its last run starts, or for a whole cut, the index of its prompt.
    from: usize,
}

fn keep_better(known: &mut Option<Way>, way: Way) {
    match known {
        Some(known) if known.score == way.score => known.is_tied = true,
        Some(known) if known.score > way.score => {}
        _ => *known = Some(way),
    }
}

pub(super) fn best_fit<'a>(prompts: &'a [PromptLandmarks], signs: &[Sign]) -> Option<Fit<'a>> {
    let mut tables = Vec::from_iter(prompts.iter().map(|it| ways(&it.layers, signs)));
    let mut best = None;
    for (from, table) in tables.iter().enumerate() {
        if let Some(way) = table[table.len() - 1][signs.len()] {
            keep_better(&mut best, Way { from, ..way });
        }
    }
    let prompt = best.filter(|way| way.score > 0 && !way.is_tied)?.from;
    let table = tables.swap_remove(prompt);
    let mut runs = Vec::new();
    let mut end = signs.len();
    for (landmark, ways) in prompts[prompt].layers.iter().zip(&table[1..]).rev() {
        let start = ways[end]?.from;
        if start < end {
            runs.push((landmark, start..end));
        }
        end = start;
    }
    runs.reverse();
    Some(Fit { prompt, runs })
}

/// For each number of landmarks, the best way to each place. The time is linear in both.
fn ways(landmarks: &[Landmark], signs: &[Sign]) -> Vec<Vec<Option<Way>>> {
    let places = signs.len() + 1;
    let mut paragraphs = Vec::from_iter((0..signs.len()).filter(|&it| signs[it].opens_paragraph));
    paragraphs.push(signs.len());
    let mut table = vec![vec![None; places]];
    table[0][0] = Some(Way {
        score: 0,
        is_tied: false,
        from: 0,
    });
    for landmark in landmarks {
        let before = &table[table.len() - 1];
        let mut after = vec![None; places];
        let known_lines = landmark.first.iter().chain(&landmark.last).count();
        let fits = |wanted: Option<u32>, sign: &Sign| wanted.is_none_or(|it| it == sign.shape);
        // This is the best run of any length that has started so far.
        let mut open = None;
        for (from, sign) in signs.iter().enumerate() {
            let may_start = fits(landmark.first, sign) && (landmark.inline || sign.opens_paragraph);
            if let Some(way) = before[from].filter(|_| may_start) {
                let score = way.score + known_lines;
                let way = Way { score, from, ..way };
                let end = match (landmark.lines, landmark.paragraphs) {
                    (Some(lines), _) => Some(from.saturating_add(lines)),
                    (None, Some(count)) => {
                        let own = paragraphs.partition_point(|&start| start <= from);
                        let next = own.saturating_add(count).saturating_sub(1);
                        paragraphs.get(next).copied()
                    }
                    (None, None) => {
                        keep_better(&mut open, way);
                        None
                    }
                };
                if let Some(end) = end.filter(|end| (from + 1..places).contains(end))
                    && fits(landmark.last, &signs[end - 1])
                {
                    keep_better(&mut after[end], way);
                }
            }
            if let Some(way) = open.filter(|_| fits(landmark.last, sign)) {
                keep_better(&mut after[from + 1], way);
            }
        }
        for (from, way) in before.iter().enumerate() {
            if let Some(way) = way.filter(|_| landmark.optional) {
                keep_better(&mut after[from], Way { from, ..way });
            }
        }
        table.push(after);
    }
    table
}
