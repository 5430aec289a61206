//! Named amounts as bars that lie on their side.

use super::canvas::{Align, Canvas, Drawn, text_width};
use super::legend::{self, LINE};
use super::{Color, WIDE};
use crate::report::words::clipped;

const SPACE: i32 = 10;
/// A letter such as T reaches this far to the left of where its label begins.
const OVERHANG: i32 = 2;
const MARK_LINE: i32 = 16;

#[derive(Clone, Debug, Default)]
pub struct Bars {
    pub bars: Vec<Bar>,
    /// What each colour means. One that no bar has is left out.
    pub legend: Vec<(Color, &'static str)>,
}

#[derive(Clone, Debug)]
pub struct Bar {
    pub label: String,
    /// A negative one runs to the left.
    pub length: f64,
    pub value: String,
    pub color: Color,
    /// What a reader must know before comparing it with the others, such as "estimate".
    pub marks: Vec<&'static str>,
}

/// Where the parts of a row stand, from its top.
struct RowLayout {
    text: i32,
    bar_top: i32,
    bar_bottom: i32,
    height: i32,
}

const BESIDE: RowLayout = RowLayout {
    text: 13,
    bar_top: 6,
    bar_bottom: 20,
    height: 26,
};
/// A narrow chart has no room beside a bar, so the label goes above it.
const ABOVE: RowLayout = RowLayout {
    text: 9,
    bar_top: 19,
    bar_bottom: 28,
    height: 36,
};

fn row_layout(width: i32) -> RowLayout {
    if width < WIDE { ABOVE } else { BESIDE }
}

/// Where a bar begins and ends, and where its marks go.
struct Placed<'a> {
    bar: &'a Bar,
    from: i32,
    to: i32,
    /// The marks, where they fit after the value.
    beside: String,
    /// Otherwise, their lines under the bar.
    below: Vec<String>,
}

impl Bars {
    fn keys(&self) -> Vec<(Color, &'static str)> {
        let is_used = |(color, _): &(Color, &str)| self.bars.iter().any(|bar| bar.color == *color);
        self.legend.iter().copied().filter(is_used).collect()
    }

    /// Where the first bar's row begins, under the legend.
    fn top(&self, width: i32) -> i32 {
        let places = legend::places(self.keys().iter().map(|key| key.1), width);
        places.last().map_or(0, |&(_, y)| y + LINE)
    }

    fn widest(&self, part: fn(&Bar) -> &str) -> i32 {
        let widths = self.bars.iter().map(|bar| text_width(part(bar)));
        widths.max().unwrap_or(0) + SPACE
    }

    /// Where the bars begin and end.
    fn span(&self, width: i32) -> (i32, i32) {
        if width < WIDE {
            return (0, width);
        }
        let labels = self.widest(|bar| &bar.label).min(width / 2);
        (labels, width - self.widest(|bar| &bar.value))
    }

    fn placed(&self, width: i32) -> Vec<Placed<'_>> {
        let (left, right) = self.span(width);
        let lengths = self.bars.iter().map(|bar| bar.length);
        let least = lengths.clone().fold(0.0, f64::min);
        let most = lengths.fold(0.0, f64::max);
        let scale = f64::from(right - left - 1) / (most - least).max(f64::MIN_POSITIVE);
        let x = |length: f64| left + ((length - least) * scale).round() as i32;
        let placed = self.bars.iter().map(|bar| {
            let to = x(bar.length.max(0.0));
            let marks = bar.marks.join("; ");
            let end_beside = to + text_width(&bar.value) + 2 * SPACE + text_width(&marks);
            let (beside, below) = if marks.is_empty() || (width >= WIDE && end_beside <= width) {
                (marks, Vec::new())
            } else if left + text_width(&marks) <= width {
                (String::new(), vec![marks])
            } else {
                (
                    String::new(),
                    bar.marks.iter().map(|&it| it.to_owned()).collect(),
                )
            };
            Placed {
                bar,
                from: x(bar.length.min(0.0)),
                to,
                beside,
                below,
            }
        });
        placed.collect()
    }

    pub(super) fn height(&self, width: i32) -> i32 {
        let row =
            |placed: &Placed<'_>| row_layout(width).height + MARK_LINE * placed.below.len() as i32;
        self.top(width) + self.placed(width).iter().map(row).sum::<i32>()
    }

    pub(super) fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        let (width, _) = canvas.size();
        let keys = self.keys();
        let places = legend::places(keys.iter().map(|key| key.1), width);
        for ((color, name), at) in keys.into_iter().zip(places) {
            legend::draw_square(canvas, at, color)?;
            legend::draw_name(canvas, at, name)?;
        }

        let (left, _) = self.span(width);
        let row = row_layout(width);
        let mut top = self.top(width);
        for Placed {
            bar,
            from,
            to,
            beside,
            below,
        } in self.placed(width)
        {
            canvas.rectangle(
                (from, top + row.bar_top),
                (to.max(from + 1), top + row.bar_bottom),
                bar.color,
            )?;
            let y = top + row.text;
            let room = if width < WIDE {
                canvas.label(&bar.value, (width, y), Align::Right, Color::Text)?;
                width - text_width(&bar.value)
            } else {
                canvas.label(&bar.value, (to + 7, y), Align::Left, Color::Text)?;
                let after_value = to + text_width(&bar.value) + 2 * SPACE;
                canvas.label(&beside, (after_value, y), Align::Left, Color::Muted)?;
                left
            };
            let label = fitted(&bar.label, room - SPACE);
            canvas.label(&label, (OVERHANG, y), Align::Left, Color::Text)?;
            for line in below {
                let at = (left, top + row.bar_bottom + 10);
                canvas.label(&line, at, Align::Left, Color::Muted)?;
                top += MARK_LINE;
            }
            top += row.height;
        }
        Ok(())
    }
}

fn fitted(label: &str, width: i32) -> String {
    (1..=width / 4)
        .rev()
        .map(|length| clipped(label, length as usize))
        .find(|label| text_width(label) <= width)
        .unwrap_or_default()
}
