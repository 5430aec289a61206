//! The keys above a chart, which say what its colours mean.

use super::Color;
use super::canvas::{Align, Canvas, Drawn, Point, text_width};

pub const LINE: i32 = 20;

/// Where each key begins. The keys run from left to right, and on to a new line where they must.
pub fn places<'a>(names: impl Iterator<Item = &'a str>, width: i32) -> Vec<Point> {
    let mut x = 0;
    let mut y = LINE / 2;
    let place = |name| {
        let length = 30 + text_width(name);
        if x > 0 && x + length - 12 > width {
            x = 0;
            y += LINE;
        }
        x += length;
        (x - length, y)
    };
    names.map(place).collect()
}

pub fn draw_square(canvas: &Canvas<'_>, (x, y): Point, color: Color) -> Drawn {
    canvas.rectangle((x, y - 5), (x + 11, y + 6), color)
}

pub fn draw_name(canvas: &Canvas<'_>, (x, y): Point, name: &str) -> Drawn {
    canvas.label(name, (x + 17, y), Align::Left, Color::Text)
}
