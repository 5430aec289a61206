//! Some consecutive rows of a table, by typed column.

use std::borrow::Cow;

use polars_arrow::array::{Array, PrimitiveArray, StaticArray, Utf8ViewArray};

use crate::read::table::cells::{self, BadTime, DayOrder, When};
use crate::read::table::trimmed;
use crate::units::Time;

pub(super) struct Batch {
    pub len: usize,
    pub first_line: u64,
    /// How many lines below the first each row starts. It is empty if each row has one line.
    pub lines: Vec<u32>,
    /// By their place in the header. One more may follow, to show a row that is too long.
    pub columns: Vec<Column>,
    /// Whether `columns` has all that the file has to show of a row.
    pub is_complete: bool,
}

pub(super) enum Column {
    Unread,
    Texts(Utf8ViewArray),
    Integers(PrimitiveArray<i64>),
    Reals(PrimitiveArray<f64>),
    Times(Vec<Option<Time>>),
}

/// A typed cell means what its text would.
#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Text(&'a str),
    Integer(i64),
    Real(f64),
    Time(Time),
}

impl Column {
    /// A column of one of the types that need no conversion.
    pub fn of(array: &dyn Array) -> Option<Column> {
        let any = array.as_any();
        let texts = any.downcast_ref().cloned().map(Column::Texts);
        let integers = || any.downcast_ref().cloned().map(Column::Integers);
        let reals = || any.downcast_ref().cloned().map(Column::Reals);
        texts.or_else(integers).or_else(reals)
    }

    /// The cell as it stands in the file.
    #[inline(always)]
    pub fn raw(&self, row: usize) -> Option<Cell<'_>> {
        match self {
            Column::Unread => None,
            Column::Texts(texts) => texts.get(row).map(Cell::Text),
            Column::Integers(numbers) => numbers.get(row).map(Cell::Integer),
            Column::Reals(numbers) => numbers.get(row).filter(|it| it.is_finite()).map(Cell::Real),
            Column::Times(times) => times[row].map(Cell::Time),
        }
    }

    /// The cell, unless it says nothing.
    #[inline(always)]
    pub fn cell(&self, row: usize) -> Option<Cell<'_>> {
        match self.raw(row)? {
            Cell::Text(text) => cells::content(text).map(Cell::Text),
            typed => Some(typed),
        }
    }

    #[inline(always)]
    pub fn text(&self, row: usize) -> Option<Cow<'_, str>> {
        Some(match self.cell(row)? {
            Cell::Text(text) => text.into(),
            typed => typed.text(),
        })
    }

    #[inline(always)]
    pub fn is_filled(&self, row: usize) -> bool {
        self.cell(row).is_some()
    }

    /// The cell's text without the space around it, even if that is a word for nothing.
    pub fn trimmed(&self, row: usize) -> Cow<'_, str> {
        match self.raw(row) {
            Some(Cell::Text(text)) => trimmed(text).into(),
            typed => typed.map(Cell::text).unwrap_or_default(),
        }
    }
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Cell::Text(text) => text.into(),
            Cell::Integer(number) => number.to_string().into(),
            // Six decimals cannot be taken for a group of thousands.
            Cell::Real(number) => format!("{number:.6}").into(),
            Cell::Time(time) => time.to_string().into(),
        }
    }

    #[inline]
    pub fn count(self, three_decimals: bool) -> Option<u64> {
        match self {
            Cell::Integer(number) => number.try_into().ok(),
            Cell::Real(number) if number >= 0.0 && number.fract() == 0.0 => Some(number as u64),
            _ => cells::count(&self.text(), three_decimals),
        }
    }

    pub fn usd(self) -> Option<f64> {
        match self {
            Cell::Real(usd) => Some((usd * 1e6).round_ties_even() / 1e6),
            _ => cells::usd(&self.text()),
        }
    }

    #[inline]
    pub fn when(self, order: Option<DayOrder>) -> Result<When, BadTime> {
        match self {
            Cell::Time(time) => Ok(When::At(time)),
            Cell::Integer(number) => cells::numbered(number as f64),
            Cell::Real(number) => cells::numbered(number),
            Cell::Text(text) => cells::when(text, order),
        }
    }
}
