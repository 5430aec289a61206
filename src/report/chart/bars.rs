//! Named amounts as bars that lie on their side.

use super::canvas::{Align, Canvas, Drawn, text_width};
use super::legend::{self, LINE};
use super::{Color, WIDE};
use crate::report::words::clipped;

const SPACE: i32 = 10;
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

impl Bar {
    /// Its marks, on one line if they fit and otherwise on a line each.
    fn mark_lines(&self, room: i32) -> Vec<String> {
        let joined = self.marks.join("; ");
        if self.marks.len() > 1 && text_width(&joined) <= room {
            return vec![joined];
        }
        self.marks.iter().map(|&mark| mark.to_owned()).collect()
    }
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

    pub(super) fn height(&self, width: i32) -> i32 {
        let room = width - self.span(width).0;
        let row =
            |bar: &Bar| row_layout(width).height + MARK_LINE * bar.mark_lines(room).len() as i32;
        self.top(width) + self.bars.iter().map(row).sum::<i32>()
    }

    pub(super) fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        let (width, _) = canvas.size();
        let keys = self.keys();
        let places = legend::places(keys.iter().map(|key| key.1), width);
        for ((color, name), at) in keys.into_iter().zip(places) {
            legend::draw_square(canvas, at, color)?;
            legend::draw_name(canvas, at, name)?;
        }

        let (left, right) = self.span(width);
        let lengths = self.bars.iter().map(|bar| bar.length);
        let least = lengths.clone().fold(0.0, f64::min);
        let most = lengths.fold(0.0, f64::max);
        let scale = f64::from(right - left - 1) / (most - least).max(f64::MIN_POSITIVE);
        let x = |length: f64| left + ((length - least) * scale).round() as i32;
        let row = row_layout(width);
        let mut top = self.top(width);
        for bar in &self.bars {
            let from = x(bar.length.min(0.0));
            let to = x(bar.length.max(0.0));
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
                left
            };
            let label = fitted(&bar.label, room - SPACE);
            canvas.label(&label, (0, y), Align::Left, Color::Text)?;
            for line in bar.mark_lines(width - left) {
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
