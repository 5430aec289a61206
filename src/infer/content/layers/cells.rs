//! How often each column of an aligned section changes, with gaps divided into their paragraphs.
//!
//! Plain paragraphs may follow one another with no fixed line between them, so they are matched by
//! count: the first few from the top of the gap, and the rest from its bottom. If some texts have
//! more paragraphs than others, the extra ones are put where the most text comes out as steady.
//!
//! ```text
//! text 1   profile │ document │           │ memory
//! text 2   profile │ document │ document  │ memory
//! ```
//!
//! With the extra paragraph last, a document would share a column with the memory, which would then
//! seem to change at every turn.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;

use super::align::{self, Column};
use super::line::{Line, Opens};
use super::rate;
use super::sections::{Key, Section};
use super::survey::{LineId, Sending, Survey};
use crate::trace::Changes;

/// Longer text that holds a time is more than a clock.
const LONGEST_CLOCK: u64 = 60;

/// A place in a section that is not divided further.
pub(super) struct Cell {
    /// How many lines it has in each text. A fixed cell has one in all, and lists none.
    pub lengths: Vec<u32>,
    /// Its first line in some text.
    pub first: LineId,
    /// Whether that line has the same shape in every text.
    pub has_fixed_shape: bool,
    pub changes: Changes,
    pub is_clock: bool,
    /// Its mean size, in the texts that have it.
    pub tokens: u64,
}

/// Measures the places in one section.
pub(super) struct Gauge<'a> {
    pub section: &'a Section,
    pub sendings: &'a [Sending],
    pub survey: &'a Survey,
}

/// One text of a gap, in paragraphs.
struct Paragraphs<'a> {
    lines: &'a [LineId],
    /// Where each paragraph begins, and where the last ends.
    bounds: Vec<usize>,
    /// Up to each bound: a sum of hashes, and the tokens. They make any range as quick as any other.
    sums: Vec<(u64, u64)>,
}

impl Gauge<'_> {
    pub fn cells(&self) -> Vec<Cell> {
        let texts = self.section.texts.iter().map(Vec::as_slice).collect();
        let mut cells: Vec<Cell> = Vec::new();
        let unit = self.unit_of_gaps();
        for column in align::columns(texts, self.survey) {
            match column {
                Column::Fixed(line) => cells.push(Cell {
                    lengths: Vec::new(),
                    first: line,
                    has_fixed_shape: true,
                    changes: Changes::Never,
                    is_clock: false,
                    tokens: self.survey.line(line).tokens(),
                }),
                Column::Value(texts) => cells.extend(self.cell(&texts, true)),
                Column::Gap(texts) => {
                    // The lines of a list under a label belong together.
                    let above = cells.last().map(|it| self.survey.line(it.first));
                    let is_list = unit == Opens::Line && above.is_some_and(Line::is_label);
                    let unit = if is_list { Opens::Paragraph } else { unit };
                    let columns = self.divide(&texts, unit);
                    cells.extend(columns.iter().filter_map(|it| self.cell(it, false)));
                }
            }
        }
        cells
    }

    /// A section with a title is one thing. Without one, a paragraph is, or else a line.
    fn unit_of_gaps(&self) -> Opens {
        let opens_paragraph = |&line: &LineId| self.survey.line(line).opens >= Opens::Paragraph;
        let has_paragraphs = |text: &Vec<LineId>| text[1..].iter().any(opens_paragraph);
        match self.section.key {
            Key::After(_) if self.section.texts.iter().any(has_paragraphs) => Opens::Paragraph,
            Key::After(_) => Opens::Line,
            _ => Opens::Block,
        }
    }

    /// `None` if the place is empty in every text.
    fn cell(&self, texts: &[&[LineId]], has_fixed_shape: bool) -> Option<Cell> {
        let survey = self.survey;
        let present = || texts.iter().filter(|text| !text.is_empty());
        let first = present().next()?[0];
        let all_tokens: u64 = present().map(|text| tokens(text, survey)).sum();
        let tokens = all_tokens / present().count() as u64;
        let tells_time = |text: &&[LineId]| text.iter().any(|&it| survey.line(it).tells_time);
        let is_clock = tokens <= LONGEST_CLOCK && present().all(tells_time);
        let hashes: Vec<u64> = texts.iter().map(|text| hash(text, survey)).collect();
        let changes = self.rate(is_clock, &hashes);
        Some(Cell {
            lengths: texts.iter().map(|text| text.len() as u32).collect(),
            first,
            has_fixed_shape,
            changes,
            is_clock: is_clock && changes != Changes::Never,
            tokens,
        })
    }

    /// The rate of change of a place that has these `hashes`, by text.
    fn rate(&self, is_clock: bool, hashes: &[u64]) -> Changes {
        let text_in = |version: usize| Some(hashes[*self.section.text_in.get(&version)? as usize]);
        rate::measure(self.sendings, is_clock, text_in)
    }

    /// The columns of a gap, each by text.
    fn divide<'t>(&self, texts: &[&'t [LineId]], unit: Opens) -> Vec<Vec<&'t [LineId]>> {
        let texts: Vec<Paragraphs<'t>> = texts
            .iter()
            .map(|lines| Paragraphs::new(lines, unit, self.survey))
            .collect();
        let fewest = texts.iter().map(Paragraphs::count).min().unwrap_or(0);
        let from_top = |place: usize| move |_: usize| place..place + 1;
        let extra = |top: usize| move |count: usize| top..top + count - fewest;
        let from_bottom =
            |place: usize| move |count: usize| place + count - fewest..place + count - fewest + 1;
        let mut top = fewest;
        if texts.iter().any(|text| text.count() > fewest) {
            let below = (0..fewest).map(|place| self.unrest(&texts, from_bottom(place)));
            let below: Vec<u64> = below.collect();
            let mut others: u64 = below.iter().sum();
            let mut least = u64::MAX;
            for place in 0..=fewest {
                let unrest = others + self.unrest(&texts, extra(place));
                if unrest < least {
                    least = unrest;
                    top = place;
                }
                if let Some(below) = below.get(place) {
                    others = others - below + self.unrest(&texts, from_top(place));
                }
            }
        }
        let column = |range: &dyn Fn(usize) -> Range<usize>| {
            Vec::from_iter(texts.iter().map(|text| text.lines(range(text.count()))))
        };
        let mut columns = Vec::from_iter((0..top).map(|place| column(&from_top(place))));
        columns.push(column(&extra(top)));
        columns.extend((top..fewest).map(|place| column(&from_bottom(place))));
        columns
    }

    /// The size of a column times the rank of its rate of change. `range` gives its paragraphs in a
    /// text that has so many.
    fn unrest(&self, texts: &[Paragraphs<'_>], range: impl Fn(usize) -> Range<usize>) -> u64 {
        let sums = texts.iter().map(|text| text.sum(range(text.count())));
        let (hashes, sizes): (Vec<u64>, Vec<u64>) = sums.unzip();
        sizes.iter().sum::<u64>() * self.rate(false, &hashes) as u64
    }
}

impl<'a> Paragraphs<'a> {
    fn new(lines: &'a [LineId], unit: Opens, survey: &Survey) -> Paragraphs<'a> {
        let mut bounds = vec![0];
        let mut sums = vec![(0u64, 0)];
        for paragraph in lines.chunk_by(|_, &next| survey.line(next).opens < unit) {
            let (hashes, size) = sums[sums.len() - 1];
            bounds.push(bounds[bounds.len() - 1] + paragraph.len());
            sums.push((
                hashes.wrapping_add(hash(paragraph, survey)),
                size + tokens(paragraph, survey),
            ));
        }
        Paragraphs {
            lines,
            bounds,
            sums,
        }
    }

    fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    fn lines(&self, range: Range<usize>) -> &'a [LineId] {
        &self.lines[self.bounds[range.start]..self.bounds[range.end]]
    }

    /// A hash of some paragraphs, and their tokens.
    fn sum(&self, range: Range<usize>) -> (u64, u64) {
        let [start, end] = [range.start, range.end].map(|bound| self.sums[bound]);
        (end.0.wrapping_sub(start.0), end.1 - start.1)
    }
}

fn tokens(lines: &[LineId], survey: &Survey) -> u64 {
    lines.iter().map(|&line| survey.line(line).tokens()).sum()
}

/// A hash of some lines. The white space before the first belongs to whatever stands before it.
pub(super) fn hash(lines: &[LineId], survey: &Survey) -> u64 {
    let split = lines.split_first();
    FixedState::default().hash_one(split.map(|(&first, rest)| (survey.line(first).content, rest)))
}
