//! How a table spells dates and counts. One cell anywhere may settle that for all the others.

use super::batch::{Cell, Column};
use super::rows::Fields;
use crate::read::table::cells::{self, BadTime, DayOrder, When};
use crate::read::table::columns;

#[derive(Clone, Copy)]
pub(super) struct Spelling {
    pub order: Option<DayOrder>,
    /// Whether `2.000` is 2.
    pub three_decimals: bool,
}

/// What a batch proves of the spelling, and what its cells leave open.
#[derive(Default)]
pub(super) struct Shown {
    order: Option<DayOrder>,
    three_decimals: bool,
    needs_order: bool,
    needs_decimals: bool,
}

impl Shown {
    /// Notes a time that was read without a known order.
    #[inline]
    pub fn note_date(&mut self, cell: &str, when: &Result<When, BadTime>) {
        self.order = self.order.or_else(|| cells::day_order(cell));
        self.needs_order |= matches!(when, Err(BadTime::Ambiguous));
    }

    pub fn note_decimals(&mut self, fields: &Fields<'_>, rows: usize) {
        for field in columns::numbers().filter(|&it| matches!(fields[it], Column::Texts(_))) {
            for row in 0..rows {
                if let Some(Cell::Text(cell)) = fields[field].cell(row)
                    && cells::without_three_zeros(cell).is_some()
                {
                    self.needs_decimals = true;
                    self.three_decimals |=
                        cells::has_three_decimals(cell) && columns::counts().any(|it| it == field);
                }
            }
        }
    }
}

impl Spelling {
    /// Of dates that contradict each other, the first decides.
    pub fn learn(&mut self, shown: &Shown) {
        self.order = self.order.or(shown.order);
        self.three_decimals |= shown.three_decimals;
    }

    /// Whether a batch that was read by this spelling could read otherwise once more is known.
    pub fn leaves_open(self, shown: &Shown) -> bool {
        (shown.needs_order && self.order.is_none())
            || (shown.needs_decimals && !self.three_decimals)
    }

    /// Whether a batch that was read by an `earlier` spelling reads otherwise by this one.
    pub fn overturns(self, earlier: Spelling, shown: &Shown) -> bool {
        (shown.needs_order && self.order != earlier.order)
            || (shown.needs_decimals && self.three_decimals != earlier.three_decimals)
    }
}
