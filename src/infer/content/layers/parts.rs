//! Joining the cells of a section into the parts that its author would see, with no crumbs.
//!
//! ```text
//! Be brief.            never     identity
//! (40 more lines)      never
//!
//! What you remember:   never     what-you-remember: a label goes with what it announces
//! likes tea            user
//! ---                  never     and a separator with what it ends
//! ```
//!
//! A section with a title stays whole, unless that would make much fixed text seem to change, or it
//! has a clock or subsections that change at other rates.

use std::ops::Range;

use foldhash::HashMap;

use super::cells::Cell;
use super::line::{Opens, Title};
use super::survey::{LineId, Survey};
use crate::trace::Changes;

/// Text under this many tokens is no layer by itself, unless it changes.
const CRUMB: u64 = 8;
/// The size of a line such as `Plan: gold, paid yearly`.
const SHORT_FIELD: u64 = 15;
/// Fixed text up to this size may be the words that announce or end a changing text.
const LEAD_IN: u64 = 60;
/// Under a title, fixed text up to this size stays with the text that changes.
const PREAMBLE: u64 = 250;

/// Cells in a row that are one layer.
pub(super) struct Part {
    pub cells: Range<usize>,
    pub changes: Changes,
    /// Whether what changes in it is a clock and nothing else.
    pub is_clock: bool,
    pub has_clock: bool,
    /// The line that says what it is.
    pub title: Option<LineId>,
    /// Whether a paragraph or subsection begins with it.
    pub stands_apart: bool,
    tokens: u64,
}

/// `is_titled` says whether the section opens with a title of the template.
pub(super) fn join(cells: &[Cell], is_titled: bool, survey: &Survey) -> Vec<Part> {
    let joiner = Joiner {
        cells,
        is_titled,
        survey,
    };
    let runs = joiner.runs();
    let parts = joiner.with_lead_ins(runs);
    merged(parts, |last, next| joiner.belong_together(last, next))
}

struct Joiner<'a> {
    cells: &'a [Cell],
    is_titled: bool,
    survey: &'a Survey,
}

impl Joiner<'_> {
    /// Cells in a row that change alike, within one paragraph or subsection.
    fn runs(&self) -> Vec<Part> {
        // A tag that stands several times marks the items of a list, and no subsection.
        let mut uses: HashMap<u64, usize> = HashMap::default();
        for cell in self.cells {
            *uses.entry(self.survey.line(cell.first).shape).or_default() += 1;
        }
        let parts = self.cells.iter().enumerate().map(|(index, cell)| {
            let line = self.survey.line(cell.first);
            let is_fixed = cell.changes.is_stable();
            let above = self.cells[..index].last();
            let is_labelled = above.is_some_and(|it| self.survey.line(it.first).is_label());
            let has_title = cell.has_fixed_shape
                && match line.title {
                    Some(Title::Field) => !is_fixed && !self.is_titled && !is_labelled,
                    Some(Title::Banner | Title::Label) => !self.is_titled || index == 0,
                    Some(Title::Tag(_)) => index == 0 || uses[&line.shape] == 1,
                    title => title.is_some(),
                };
            let opens_paragraph = !self.is_titled && line.opens >= Opens::Paragraph;
            Part {
                cells: index..index + 1,
                changes: cell.changes,
                is_clock: cell.is_clock,
                has_clock: cell.is_clock,
                title: has_title.then_some(cell.first),
                stands_apart: index == 0 || opens_paragraph || has_title,
                tokens: cell.tokens,
            }
        });
        merged(parts, |last, next| {
            changes_alike(last, next) && !next.stands_apart
        })
    }

    /// Gives each short fixed run to the changing text that it announces or ends.
    fn with_lead_ins(&self, runs: Vec<Part>) -> Vec<Part> {
        let mut parts: Vec<Part> = Vec::new();
        for mut run in runs {
            while let Some(mut lead_in) = parts.pop_if(|last| self.announces(last, &run)) {
                lead_in.absorb(run);
                run = lead_in;
            }
            parts.push(run);
        }
        merged(parts, |last, next| {
            let is_ending = !next.stands_apart && next.tokens <= self.most_fixed_beside(last);
            next.changes.is_stable() && (is_ending || self.is_bare(next))
        })
    }

    fn announces(&self, fixed: &Part, next: &Part) -> bool {
        if !fixed.changes.is_stable() || next.changes.is_stable() {
            return false;
        }
        let is_only_title = fixed.title.is_some() && fixed.cells.len() == 1;
        if next.stands_apart {
            // A title may have a blank line under it, and a subsection needs no crumb above it.
            let is_crumb = self.is_titled && fixed.title.is_some() && fixed.tokens < CRUMB;
            return (is_only_title && next.title.is_none()) || is_crumb;
        }
        let is_own_line = self.survey.line(self.cells[next.cells.start].first).opens >= Opens::Line;
        if next.is_clock && is_own_line && !self.is_titled {
            return is_only_title;
        }
        (fixed.stands_apart || self.is_titled) && fixed.tokens <= self.most_fixed_beside(next)
    }

    /// How much fixed text may go with a part that changes.
    fn most_fixed_beside(&self, part: &Part) -> u64 {
        match (self.is_titled, part.is_clock) {
            (true, false) => PREAMBLE,
            (false, true) => CRUMB,
            _ => LEAD_IN,
        }
    }

    /// Whether a part is only separators and closing tags.
    fn is_bare(&self, part: &Part) -> bool {
        self.cells[part.cells.clone()].iter().all(|cell| {
            let line = self.survey.line(cell.first);
            line.is_bare || (line.closes.is_some() && line.tokens() < CRUMB)
        })
    }

    fn belong_together(&self, last: &Part, next: &Part) -> bool {
        if last.changes.is_stable() || next.changes.is_stable() {
            return changes_alike(last, next) || (last.changes.is_stable() && self.is_bare(last));
        }
        let title = next.title.and_then(|line| self.survey.line(line).title);
        if !self.is_titled {
            let in_paragraph =
                self.survey.line(self.cells[next.cells.start].first).opens < Opens::Paragraph;
            let goes_on = title.is_none() || (in_paragraph && title == Some(Title::Field));
            return goes_on
                && (changes_alike(last, next) || (in_paragraph && are_one_record(last, next)));
        }
        match title {
            Some(Title::Tag(_)) => false,
            Some(_) => changes_alike(last, next),
            None if last.is_clock == next.is_clock => true,
            None => last.changes == next.changes || last.tokens.max(next.tokens) <= LEAD_IN,
        }
    }
}

impl Part {
    fn absorb(&mut self, next: Part) {
        if self.changes.is_stable() && !next.changes.is_stable() {
            self.is_clock = next.is_clock;
            // The title that is nearest to the changing text says most about it.
            self.title = next.title.or(self.title);
        } else if !next.changes.is_stable() {
            self.is_clock &= next.is_clock;
        }
        self.cells.end = next.cells.end;
        self.changes = self.changes.max(next.changes);
        self.has_clock |= next.has_clock;
        self.tokens += next.tokens;
    }
}

fn changes_alike(a: &Part, b: &Part) -> bool {
    let is_stable = a.changes.is_stable() && b.changes.is_stable();
    is_stable || (a.changes == b.changes && a.is_clock == b.is_clock)
}

/// Whether two parts of a paragraph are like the fields of a profile: neither changes within a
/// session, and the one that changes less is too short to be worth a place of its own.
fn are_one_record(a: &Part, b: &Part) -> bool {
    let steadier = if a.changes < b.changes { a } else { b };
    let is_settled = |part: &Part| part.changes <= Changes::Session && !part.has_clock;
    is_settled(a) && is_settled(b) && steadier.tokens <= SHORT_FIELD
}

/// `parts`, with each one that `joins` the one before it made a part of that.
fn merged(
    parts: impl IntoIterator<Item = Part>,
    joins: impl Fn(&Part, &Part) -> bool,
) -> Vec<Part> {
    let mut merged: Vec<Part> = Vec::new();
    for part in parts {
        match merged.last_mut() {
            Some(last) if joins(last, &part) => last.absorb(part),
            _ => merged.push(part),
        }
    }
    merged
}
