//! The few shapes that charts are made of, in pixels.

use std::io;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::Color as _;
pub use plotters::style::text_anchor::HPos as Align;
use plotters::style::text_anchor::{Pos, VPos};

use super::Color;
use crate::text::strip_control_chars;

pub type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;
pub type Point = (i32, i32);

/// plotters divides a font's size by this to get pixels.
const FONT_SCALE: f64 = 1.24;

pub struct Canvas<'a>(pub DrawingArea<SVGBackend<'a>, Shift>);

pub fn svg(width: i32, height: i32, draw: impl FnOnce(&Canvas<'_>) -> Drawn) -> io::Result<String> {
    let mut svg = String::new();
    {
        let size = (width.unsigned_abs(), height.unsigned_abs());
        let canvas = Canvas(SVGBackend::with_string(&mut svg, size).into_drawing_area());
        draw(&canvas)
            .and_then(|()| canvas.0.present())
            .map_err(io::Error::other)?;
    }
    Ok(svg
        .replace(" opacity=\"1\"", "")
        .replace(" font-family=\"sans-serif\"", ""))
}

/// The width of a label in one of the widest usual fonts, since the reader's is not known.
pub fn text_width(text: &str) -> i32 {
    let width = |letter| match letter {
        ' ' | '.' | ',' | ':' | 'i' | 'j' | 'l' => 4,
        '-' | '(' | ')' | '/' | 'f' | 'r' | 't' => 5,
        'm' | 'w' | 'M' | 'W' | '%' | '+' | '\u{2000}'.. => 12,
        'A'..='Z' => 9,
        _ => 8,
    };
    text.chars().map(width).sum()
}

fn font(pixels: f64) -> FontDesc<'static> {
    ("sans-serif", pixels * FONT_SCALE).into_font()
}

impl<'a> Canvas<'a> {
    pub fn size(&self) -> Point {
        let (width, height) = self.0.dim_in_pixel();
        (width as i32, height as i32)
    }

    pub fn part(&self, corner: Point, size: Point) -> Canvas<'a> {
        Canvas(self.0.clone().shrink(corner, size))
    }

    /// `at` is halfway up the letters.
    pub fn label(&self, text: &str, at: Point, align: Align, color: Color) -> Drawn {
        self.write(text, at, align, font(12.0).color(&color.rgb()))
    }

    pub fn title(&self, text: &str, at: Point, align: Align) -> Drawn {
        self.write(
            text,
            at,
            align,
            font(15.0).style(FontStyle::Bold).color(&Color::Text.rgb()),
        )
    }

    fn write(&self, text: &str, at: Point, align: Align, style: TextStyle<'_>) -> Drawn {
        if text.is_empty() {
            return Ok(());
        }
        self.0.draw_text(
            &strip_control_chars(text),
            &style.pos(Pos::new(align, VPos::Center)),
            at,
        )
    }

    pub fn rectangle(&self, from: Point, to: Point, color: Color) -> Drawn {
        self.0
            .draw(&Rectangle::new([from, to], color.rgb().filled()))
    }

    pub fn polygon(&self, points: Vec<Point>, color: Color) -> Drawn {
        self.0.draw(&Polygon::new(points, color.rgb().filled()))
    }

    pub fn line(&self, points: Vec<Point>, color: Color, width: u32) -> Drawn {
        self.0
            .draw(&PathElement::new(points, color.rgb().stroke_width(width)))
    }

    pub fn dot(&self, at: Point, color: Color) -> Drawn {
        self.0.draw(&Circle::new(at, 3, color.rgb().filled()))
    }

    /// A small triangle that points up at `at`.
    pub fn pin(&self, (x, y): Point, color: Color) -> Drawn {
        self.polygon(vec![(x, y), (x + 3, y + 6), (x - 3, y + 6)], color)
    }
}
