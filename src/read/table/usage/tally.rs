//! Counting the rows that show how a table is meant.

use rayon::prelude::*;

use super::rows::Table;
use crate::read::table::part::{Part, Sign};

#[derive(Default)]
pub(super) struct Tally {
    /// The rows with cached tokens. The next three count only among these.
    pub cached: usize,
    pub cached_over_input: Lines,
    pub total_includes: usize,
    pub total_excludes: usize,
    /// For each of [`Table::emptiable`], the billed rows that lack it.
    pub empty: [Lines; 6],
    /// These say whether any row does.
    pub counts_cache: bool,
    pub has_many_requests: bool,
    pub is_inside_bucket: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Lines {
    pub count: usize,
    pub first_line: Option<u64>,
}

impl Lines {
    fn add(&mut self, line: u64) {
        self.count += 1;
        self.first_line.get_or_insert(line);
    }

    fn then(self, later: Lines) -> Lines {
        Lines {
            count: self.count + later.count,
            first_line: self.first_line.or(later.first_line),
        }
    }
}

impl Tally {
    pub fn of(table: &Table<'_>, parts: &[Part]) -> Tally {
        let empty_signs: Vec<Sign> = table.emptiable().map(|(_, sign)| sign).collect();
        let tallies = parts
            .par_iter()
            .map(|part| Tally::of_part(part, &empty_signs));
        tallies.reduce(Tally::default, Tally::then)
    }

    fn of_part(part: &Part, empty_signs: &[Sign]) -> Tally {
        let mut tally = Tally::default();
        for row in &part.rows {
            let shows = |sign| row.signs.has(sign);
            tally.counts_cache |= shows(Sign::CountsCache);
            tally.has_many_requests |= shows(Sign::ManyRequests);
            tally.is_inside_bucket |= shows(Sign::InsideBucket);
            for (&sign, lines) in empty_signs.iter().zip(&mut tally.empty) {
                if shows(sign) {
                    lines.add(part.line(row));
                }
            }
            if let Some(usage) = part.usage(row).filter(|usage| !usage.cached().is_zero()) {
                tally.cached += 1;
                tally.total_includes += usize::from(shows(Sign::TotalIncludes));
                tally.total_excludes += usize::from(shows(Sign::TotalExcludes));
                if usage.cached() > usage.uncached {
                    tally.cached_over_input.add(part.line(row));
                }
            }
        }
        tally
    }

    fn then(self, later: Tally) -> Tally {
        Tally {
            cached: self.cached + later.cached,
            cached_over_input: self.cached_over_input.then(later.cached_over_input),
            total_includes: self.total_includes + later.total_includes,
            total_excludes: self.total_excludes + later.total_excludes,
            empty: std::array::from_fn(|at| self.empty[at].then(later.empty[at])),
            counts_cache: self.counts_cache || later.counts_cache,
            has_many_requests: self.has_many_requests || later.has_many_requests,
            is_inside_bucket: self.is_inside_bucket || later.is_inside_bucket,
        }
    }
}
