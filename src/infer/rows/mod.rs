//! Usage tables that stay in their compact form, and become a trace only some rows at a time.

mod requests;
mod take;
mod totals;

use foldhash::HashMap;

use super::copies::Absorbed;
use crate::read::{Bill, Part, Row};
use crate::trace::{Route, RouteId, Tariff};
use crate::units::{Money, Time, Tokens};
use crate::warning::Warning;

/// How far apart the rows are whose runs [`Rows::directory`] names.
const ROWS_IN_ENTRY: u32 = 1 << 10;

/// The per-request rows of all usage tables of a run, without copies. They are numbered from 0, in
/// the order of their files.
pub(crate) struct Rows {
    runs: Vec<Run>,
    directory: Vec<u32>,
    /// For each session, a run that has it and its place there.
    sessions: Vec<(u32, u32)>,
    /// Each with whether its provider is a stand-in.
    routes: Vec<(Route, bool)>,
    warnings: Vec<Warning>,
}

/// A part of a table, and what its names stand for among all tables.
struct Run {
    part: Part,
    file: u32,
    first_row: u32,
    /// By [`Part::sessions`].
    sessions: Vec<u32>,
    /// By [`Part::labels`].
    meanings: Vec<Meaning>,
    /// By [`Row::place`], if any row has no time.
    starts: Vec<Time>,
    /// By [`Row::place`].
    absorbed: HashMap<u32, Absorbed>,
}

#[derive(Clone, Copy)]
struct Meaning {
    route: RouteId,
    /// The tariff that the model's name implies.
    named: Tariff,
    speaker: u32,
}

/// What a row was billed.
struct Charge {
    route: RouteId,
    bill: Option<Bill>,
    tariff: Tariff,
    at: Option<Time>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end() as usize)
    }

    pub fn start(&self, row: u32) -> Time {
        let (run, row) = self.get(row);
        run.start(row)
    }

    /// The size of its prompt.
    pub fn size(&self, row: u32) -> Tokens {
        let (run, row) = self.get(row);
        run.part.usage(row).unwrap_or_default().prompt()
    }

    /// A number below [`Rows::session_count`]. A row without a session stands alone.
    pub fn session(&self, row: u32) -> Option<u32> {
        let (run, row) = self.get(row);
        run.session(row)
    }

    pub fn session_count(&self) -> usize {
        self.sessions.len()
    }

    pub fn session_name(&self, session: u32) -> &str {
        let (run, place) = self.sessions[session as usize];
        self.runs[run as usize].part.sessions.get(place as usize)
    }

    /// The line that a row starts on, or in Parquet its number from 1.
    pub fn line(&self, row: u32) -> u64 {
        let (run, row) = self.get(row);
        run.part.line(row)
    }

    /// What there is to say of all rows together.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    #[inline]
    fn get(&self, row: u32) -> (&Run, &Row) {
        let mut run = self.directory[(row / ROWS_IN_ENTRY) as usize] as usize;
        while row >= self.runs[run].end() {
            run += 1;
        }
        let run = &self.runs[run];
        (run, &run.part.rows[(row - run.first_row) as usize])
    }
}

impl Run {
    fn end(&self) -> u32 {
        self.first_row + self.part.rows.len() as u32
    }

    fn start(&self, row: &Row) -> Time {
        row.time.unwrap_or_else(|| self.starts[row.place as usize])
    }

    fn session(&self, row: &Row) -> Option<u32> {
        row.session().map(|place| self.sessions[place])
    }

    #[inline(always)]
    fn charge(&self, row: &Row) -> Charge {
        let meaning = self.meanings[row.labels()];
        let (bill, at) = match self.absorbed.get(&row.place) {
            Some(absorbed) => (absorbed.bill.clone(), absorbed.time),
            None if self.part.is_apart(row) => (self.part.bill(row).map(Bill::apart), row.time),
            None => (self.part.bill(row), row.time),
        };
        Charge {
            route: meaning.route,
            tariff: bill.as_ref().map(|bill| bill.tariff).unwrap_or_default() | meaning.named,
            bill,
            at,
        }
    }

    fn stated_usd(&self, row: &Row) -> Option<Money> {
        match self.absorbed.get(&row.place) {
            Some(absorbed) => absorbed.stated_usd,
            None => self.part.stated_usd(row),
        }
    }
}
