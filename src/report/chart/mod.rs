//! Charts as plain values, and their drawing as SVG.

mod bars;
mod canvas;
mod color;
mod legend;
mod plot;

use std::io::{self, Write};

pub use bars::{Bar, Bars};
use canvas::{Align, Canvas, Drawn};
pub use color::{Color, stylesheet};
pub use plot::{Plot, Series, Shape, Unit};

use super::Figure;

/// The widths at which a chart is drawn. Scaling one drawing would make its labels too small.
pub const WIDE: i32 = 760;
pub const NARROW: i32 = 356;

#[derive(Clone, Debug)]
pub enum Chart {
    Bars(Bars),
    Plot(Plot),
}

impl Chart {
    /// An `svg` element, which takes its theme from a page that has the [`stylesheet`].
    pub fn svg(&self, width: i32) -> io::Result<String> {
        canvas::svg(width, self.height(width), |canvas| self.draw(canvas))
    }

    fn height(&self, width: i32) -> i32 {
        match self {
            Chart::Bars(bars) => bars.height(width),
            Chart::Plot(plot) => plot.height(width),
        }
    }

    fn draw(&self, canvas: &Canvas<'_>) -> Drawn {
        match self {
            Chart::Bars(bars) => bars.draw(canvas),
            Chart::Plot(plot) => plot.draw(canvas),
        }
    }
}

/// One SVG file with the charts under their titles. It has its own paper, so it reads on any page.
pub fn write(out: &mut dyn Write, figures: &[Figure]) -> io::Result<()> {
    const MARGIN: i32 = 24;
    const TITLE: i32 = 32;
    let heights = figures
        .iter()
        .map(|figure| TITLE + figure.chart.height(WIDE) + MARGIN);
    let width = WIDE + 2 * MARGIN;
    let height = MARGIN + heights.clone().sum::<i32>();
    let svg = canvas::svg(width, height, |canvas| {
        canvas.rectangle((0, 0), (width, height), Color::Paper)?;
        let mut top = MARGIN;
        for (figure, height) in figures.iter().zip(heights) {
            canvas.title(&figure.title, (MARGIN, top + 8), Align::Left)?;
            figure
                .chart
                .draw(&canvas.part((MARGIN, top + TITLE), (WIDE, height - TITLE - MARGIN)))?;
            top += height;
        }
        Ok(())
    })?;
    let (opening, shapes) = svg.split_once('\n').unwrap_or_default();
    write!(
        out,
        "{opening}\n<style>\n{}</style>\n{shapes}",
        stylesheet()
    )
}
