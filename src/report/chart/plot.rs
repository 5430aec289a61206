//! Columns and lines over two axes.

use std::ops::Range;

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use super::canvas::{Align, Canvas, Drawn, Point, text_width};
use super::{Color, WIDE, legend};
use crate::units::{Money, Tokens};

const FEW_TICKS: usize = 12;
const WIDEST_COLUMN: i32 = 96;

#[derive(Clone, Debug)]
pub struct Plot {
    pub unit: Unit,
    /// Where the columns begin and end, ascending. The first and last bound the axis.
    pub edges: Vec<f64>,
    /// Ascending. Those that have no room are left out.
    pub ticks: Vec<(f64, String)>,
    pub axis: &'static str,
    /// Stacks are listed from the bottom up.
    pub series: Vec<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Dollars,
    Share,
    Tokens,
    /// Its columns show their totals, since small counts matter beside large ones.
    Count,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub color: Color,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// A height for each column.
    Stack(Vec<f64>),
    Line(Vec<(f64, f64)>),
    /// A line across the plot.
    Level(f64),
    /// Upright lines, each with a label.
    Marks(Vec<(f64, String)>),
    /// Small signs under the axis.
    Pins(Vec<f64>),
}

impl Series {
    pub fn new(name: impl ToString, color: Color, shape: Shape) -> Series {
        Series {
            name: name.to_string(),
            color,
            shape,
        }
    }

    fn is_empty(&self) -> bool {
        match &self.shape {
            Shape::Stack(heights) => heights.iter().all(|&height| height == 0.0),
            Shape::Line(points) => points.is_empty(),
            Shape::Level(_) => false,
            Shape::Marks(marks) => marks.is_empty(),
            Shape::Pins(pins) => pins.is_empty(),
        }
    }
}

impl Unit {
    /// With as many decimals as ticks `step` apart need.
    fn label(self, value: f64, step: f64) -> String {
        let decimals = |step: f64| (-step.log10() - 1e-6).ceil().clamp(0.0, 6.0) as usize;
        match self {
            Unit::Dollars if step < 0.99 => {
                format!("{:.*}", decimals(step).max(2), Money::from_usd(value))
            }
            Unit::Dollars => format!("{:.0}", Money::from_usd(value)),
            Unit::Share => format!("{:.*}%", decimals(step * 100.0), value * 100.0),
            Unit::Tokens => Tokens(value.round() as u64).to_string().replace(".0", ""),
            Unit::Count => format!("{value:.0}"),
        }
    }
}

/// Where values fall on the canvas.
struct Frame {
    x: RangedCoordf64,
    y: RangedCoordf64,
    across: Range<i32>,
    top: i32,
    bottom: i32,
}

impl Frame {
    fn x(&self, value: f64) -> i32 {
        self.x.map(&value, (self.across.start, self.across.end))
    }

    fn y(&self, value: f64) -> i32 {
        self.y.map(&value, (self.bottom, self.top))
    }
}

impl Plot {
    /// A plot of dollars with a column one unit wide for each label, and nothing in it yet.
    pub fn over(labels: Vec<String>, axis: &'static str) -> Plot {
        let edges: Vec<f64> = (0..=labels.len()).map(|edge| edge as f64).collect();
        let ticks = edges.iter().map(|edge| edge + 0.5).zip(labels).collect();
        Plot {
            unit: Unit::Dollars,
            edges,
            ticks,
            axis,
            series: Vec::new(),
        }
    }

    pub(super) fn height(&self, width: i32) -> i32 {
        let legend = self.legend(width).last().map_or(0, |&(_, (_, y))| y);
        legend + if width < WIDE { 220 } else { 260 }
    }

    pub(super) fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        let (width, height) = canvas.size();
        let legend = self.legend(width);
        let y = RangedCoordf64::from(self.extent());
        let levels = y.key_points(6);
        let step = levels.get(1).map_or(1.0, |second| second - levels[0]);
        let labels: Vec<_> = levels
            .iter()
            .map(|&level| self.unit.label(level, step))
            .collect();
        let left = labels
            .iter()
            .map(|label| text_width(label))
            .max()
            .unwrap_or(0)
            + 12;
        let ends = self.edges.first().zip(self.edges.last());
        let frame = Frame {
            x: ends.map_or(0.0..1.0, |(&first, &last)| first..last).into(),
            y,
            across: left..width - 4,
            top: legend.last().map_or(0, |&(_, (_, y))| y) + 34,
            bottom: height - if self.axis.is_empty() { 28 } else { 46 },
        };
        for (&level, label) in levels.iter().zip(&labels) {
            let y = frame.y(level);
            canvas.rectangle((left, y), (frame.across.end, y + 1), Color::Rule)?;
            canvas.label(label, (left - 6, y), Align::Right, Color::Muted)?;
        }
        self.draw_stacks(canvas, &frame)?;
        for (series, at) in legend {
            series.draw_key(canvas, at)?;
        }
        for series in self.series.iter().filter(|series| !series.is_empty()) {
            series.draw(canvas, &frame)?;
        }
        canvas.rectangle(
            (left, frame.bottom),
            (frame.across.end, frame.bottom + 1),
            Color::Grey,
        )?;
        let stride = self.stride(frame.across.len());
        let ticks = self.ticks.iter().skip(stride - 1).step_by(stride);
        let ticks = ticks.map(|(at, label)| ((frame.x(*at), frame.bottom + 18), label));
        draw_apart(canvas, ticks, Color::Muted)?;
        canvas.label(
            self.axis,
            ((left + width) / 2, height - 9),
            Align::Center,
            Color::Muted,
        )
    }

    /// Where many columns have labels, the round number of columns from one that is shown to the next.
    fn stride(&self, pixels: usize) -> usize {
        if self.ticks.len() <= FEW_TICKS {
            return 1;
        }
        let widest = self
            .ticks
            .iter()
            .map(|(_, label)| text_width(label))
            .max()
            .unwrap_or(0);
        let least = (self.ticks.len() * (widest as usize + 16)).div_ceil(pixels);
        [1, 2, 5, 10, 15, 20, 25, 50, 100]
            .into_iter()
            .find(|&round| round >= least)
            .unwrap_or(least)
    }

    /// Each series that has a name and something to show, and where its key goes.
    fn legend(&self, width: i32) -> Vec<(&Series, Point)> {
        let shown = self
            .series
            .iter()
            .filter(|series| !series.is_empty() && !series.name.is_empty());
        let places = legend::places(shown.clone().map(|series| &*series.name), width);
        shown.zip(places).collect()
    }

    /// For each stack, the top of each of its columns.
    fn tops(&self) -> Vec<(Color, Vec<f64>)> {
        let mut sums = vec![0.0; self.edges.len().saturating_sub(1)];
        let stack = |series: &Series| {
            let Shape::Stack(heights) = &series.shape else {
                return None;
            };
            sums.iter_mut()
                .zip(heights)
                .for_each(|(sum, height)| *sum += height);
            Some((series.color, sums.clone()))
        };
        self.series
            .iter()
            .filter(|series| !series.is_empty())
            .filter_map(stack)
            .collect()
    }

    /// Columns stand on zero; lines have only the range that they need.
    fn extent(&self) -> Range<f64> {
        if let Some((_, tops)) = self.tops().pop() {
            let least = if self.unit == Unit::Dollars {
                1e-5
            } else {
                5.0
            };
            return 0.0..tops.into_iter().fold(least, f64::max) * 1.1;
        }
        let values = self.series.iter().flat_map(|series| match &series.shape {
            Shape::Line(points) => points.iter().map(|point| point.1).collect(),
            Shape::Level(level) => vec![*level],
            _ => Vec::new(),
        });
        let least = values.clone().reduce(f64::min).unwrap_or(0.0);
        let most = if self.unit == Unit::Share {
            1.0
        } else {
            values.fold(least, f64::max)
        };
        let room = ((most - least) * 0.1).max(most * 0.01).max(1e-5);
        (least - room).max(0.0)..if self.unit == Unit::Share {
            1.0
        } else {
            most + room
        }
    }

    fn draw_stacks(&self, canvas: &Canvas<'_>, frame: &Frame) -> Drawn {
        let columns: Vec<[i32; 2]> = self
            .edges
            .windows(2)
            .map(|pair| [frame.x(pair[0]), frame.x(pair[1])])
            .collect();
        let is_crowded = columns.iter().any(|[left, right]| right - left < 5);
        let mut stacks = self.tops();
        keep_spikes(&columns, &mut stacks);
        // Each covers the lower part of the one above it, so that rounding leaves no seams.
        for (color, tops) in stacks.iter().rev() {
            let steps = columns.iter().zip(tops.iter().map(|&top| frame.y(top)));
            let steps = steps.filter(|([left, right], _)| left < right);
            if is_crowded {
                let corners = steps.flat_map(|(&[left, right], y)| [(left, y), (right, y)]);
                let base = [frame.across.end, frame.across.start].map(|x| (x, frame.bottom));
                let mut outline: Vec<Point> = corners.chain(base).collect();
                outline.dedup();
                canvas.polygon(outline, *color)?;
                continue;
            }
            for (&[left, right], y) in steps.filter(|&(_, y)| y < frame.bottom) {
                let gap = (right - left - WIDEST_COLUMN)
                    .max((right - left) / 16)
                    .max(1);
                canvas.rectangle(
                    (left + gap - gap / 2, y),
                    (right - gap / 2, frame.bottom),
                    *color,
                )?;
            }
        }
        let (Some((_, totals)), Unit::Count) = (stacks.last(), self.unit) else {
            return Ok(());
        };
        let totals = columns
            .iter()
            .zip(totals)
            .filter(|&(_, &total)| total > 0.0);
        let label = |(&[left, right], &total): (&[i32; 2], &f64)| {
            let label = self.unit.label(total, 1.0);
            let at = ((left + right) / 2, frame.y(total) - 8);
            (text_width(&label) <= right - left + 2).then_some((at, label))
        };
        draw_apart(canvas, totals.filter_map(label), Color::Text)
    }
}

impl Series {
    fn draw_key(&self, canvas: &Canvas<'_>, (x, y): Point) -> Drawn {
        match self.shape {
            Shape::Stack(_) => legend::draw_square(canvas, (x, y), self.color),
            Shape::Line(_) => canvas.dot((x + 6, y), self.color),
            Shape::Level(_) => canvas.rectangle((x, y - 1), (x + 12, y + 1), self.color),
            Shape::Marks(_) => canvas.rectangle((x + 6, y - 6), (x + 7, y + 7), self.color),
            Shape::Pins(_) => canvas.pin((x + 6, y - 3), self.color),
        }?;
        legend::draw_name(canvas, (x, y), &self.name)
    }

    fn draw(&self, canvas: &Canvas<'_>, frame: &Frame) -> Drawn {
        let Frame {
            across,
            top,
            bottom,
            ..
        } = frame;
        match &self.shape {
            Shape::Stack(_) => Ok(()),
            Shape::Line(points) => {
                let points: Vec<_> = points
                    .iter()
                    .map(|&(x, y)| (frame.x(x), frame.y(y)))
                    .collect();
                if points.len() * 12 < across.len() {
                    points
                        .iter()
                        .try_for_each(|&point| canvas.dot(point, self.color))?;
                }
                canvas.line(points, self.color, 2)
            }
            Shape::Level(level) => {
                let y = frame.y(*level);
                canvas.rectangle((across.start, y - 1), (across.end, y + 1), self.color)
            }
            Shape::Marks(marks) => {
                for x in marks.iter().map(|(at, _)| frame.x(*at)) {
                    canvas.rectangle((x, top - 4), (x + 1, *bottom), self.color)?;
                }
                let labels = marks
                    .iter()
                    .map(|(at, label)| ((frame.x(*at), top - 12), label));
                draw_apart(canvas, labels, self.color)
            }
            Shape::Pins(pins) => pins
                .iter()
                .try_for_each(|&at| canvas.pin((frame.x(at), bottom + 2), self.color)),
        }
    }
}

/// A column with no pixel of its own takes the place of the next, if it has more above the base.
fn keep_spikes(columns: &[[i32; 2]], stacks: &mut [(Color, Vec<f64>)]) {
    for (index, pair) in columns.windows(2).enumerate() {
        let [(_, base), .., (_, top)] = &*stacks else {
            return;
        };
        let spike = |index: usize| top[index] - base[index];
        if pair[0][0] == pair[0][1] && spike(index) > spike(index + 1) {
            stacks
                .iter_mut()
                .for_each(|(_, tops)| tops.swap(index, index + 1));
        }
    }
}

/// Centres labels on their points, from left to right. One that would touch the last is left out.
fn draw_apart(
    canvas: &Canvas<'_>,
    labels: impl Iterator<Item = (Point, impl AsRef<str>)>,
    color: Color,
) -> Drawn {
    let mut last: Option<(i32, i32)> = None;
    for ((x, y), label) in labels {
        let half = text_width(label.as_ref()) / 2;
        let x = x.min(canvas.size().0 - half);
        if last.is_none_or(|(end, level)| x - half - 5 >= end || (y - level).abs() > 12) {
            canvas.label(label.as_ref(), (x, y), Align::Center, color)?;
            last = Some((x + half, y));
        }
    }
    Ok(())
}
