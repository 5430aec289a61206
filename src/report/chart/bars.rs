//! Named amounts as bars that lie on their side.

use super::canvas::{Align, Canvas, Drawn, text_width};
use super::{Color, WIDE};
use crate::report::words::clipped;

const THICKNESS: i32 = 14;
const SPACE: i32 = 10;

#[derive(Clone, Debug)]
pub struct Bar {
    pub label: String,
    /// A negative one runs to the left.
    pub length: f64,
    pub value: String,
    pub color: Color,
}

/// A narrow chart has no room beside a bar, so the label goes above it.
fn row_height(width: i32) -> i32 {
    if width < WIDE { 36 } else { 26 }
}

pub fn height(bars: &[Bar], width: i32) -> i32 {
    row_height(width) * bars.len() as i32
}

pub fn draw(bars: &[Bar], canvas: &Canvas<'_>) -> Drawn {
    let (width, _) = canvas.size();
    let widest = |part: fn(&Bar) -> &str| {
        bars.iter()
            .map(|bar| text_width(part(bar)))
            .max()
            .unwrap_or(0)
            + SPACE
    };
    let (is_narrow, values) = (width < WIDE, widest(|bar| &bar.value));
    let labels = widest(|bar| &bar.label).min(width / 2);
    let (left, right) = if is_narrow {
        (0, width)
    } else {
        (labels, width - values)
    };

    let lengths = bars.iter().map(|bar| bar.length);
    let (least, most) = (
        lengths.clone().fold(0.0, f64::min),
        lengths.fold(0.0, f64::max),
    );
    let scale = f64::from(right - left - 1) / (most - least).max(f64::MIN_POSITIVE);
    let x = |length: f64| left + ((length - least) * scale).round() as i32;
    for (bar, row) in bars.iter().zip(0..) {
        let top = row * row_height(width);
        let (middle, upper, lower) = match is_narrow {
            true => (top + 9, top + 19, top + 28),
            false => (top + 6 + THICKNESS / 2, top + 6, top + 6 + THICKNESS),
        };
        let (from, to) = (x(bar.length.min(0.0)), x(bar.length.max(0.0)));
        canvas.rectangle((from, upper), (to.max(from + 1), lower), bar.color)?;
        let room = if is_narrow {
            width - text_width(&bar.value)
        } else {
            labels
        };
        canvas.label(
            &fitted(&bar.label, room - SPACE),
            (0, middle),
            Align::Left,
            Color::Text,
        )?;
        let (end, align) = if is_narrow {
            (width, Align::Right)
        } else {
            (to + 7, Align::Left)
        };
        canvas.label(&bar.value, (end, middle), align, Color::Text)?;
    }
    Ok(())
}

fn fitted(label: &str, width: i32) -> String {
    let shorter = (1..=width / 4)
        .rev()
        .map(|length| clipped(label, length as usize));
    shorter
        .into_iter()
        .find(|label| text_width(label) <= width)
        .unwrap_or_default()
}
