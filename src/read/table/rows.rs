//! From a table's rows of text to times and counts.

use std::borrow::Cow;

use super::cells::{self, BadTime, DayOrder, When};
use super::columns::{self, Field, Header, INPUTS, plain};
use super::{Row, trimmed};
use crate::read::record::{BadLines, MAX_TOTAL_TOKENS};
use crate::units::{Tokens, Ttl, Usage};

/// A header, and what its columns show of how their cells are spelled.
pub(super) struct Table<'a> {
    pub header: &'a Header,
    /// The field that counts the input. Without one, the table has only times.
    pub input: Option<Field>,
    order: Option<DayOrder>,
    three_decimals: bool,
}

pub(super) struct Parsed<'a> {
    pub line: u64,
    pub row: &'a Row,
    pub when: Option<When>,
    pub requests: u64,
    /// With the input count standing as uncached, whatever it includes.
    pub usage: Option<Usage>,
    pub total: Tokens,
}

/// A cell for a message, unless it could be somebody's text.
fn shown(cell: &str) -> String {
    let is_figure = cell.len() <= 32 && cell.starts_with(|letter: char| !letter.is_alphabetic());
    if is_figure {
        format!(" `{}`", cell.escape_debug())
    } else {
        String::new()
    }
}

impl<'a> Table<'a> {
    pub fn new(
        header: &'a Header,
        rows: &[(u64, Row)],
        order: Option<DayOrder>,
    ) -> Result<Table<'a>, String> {
        if let Some(name) = header.missing.first() {
            return Err(format!(
                "--columns names `{name}`, but the header has no such column"
            ));
        }
        let input = INPUTS.into_iter().find(|&field| header.has(field));
        if input.is_none()
            && columns::counts()
                .chain([Field::Total])
                .any(|f| header.has(f))
        {
            return Err(
                "no column counts input tokens. Name it with --columns input=HEADER".into(),
            );
        }
        let table = Table {
            header,
            input,
            order,
            three_decimals: false,
        };
        let proved = || {
            rows.iter()
                .find_map(|(_, row)| cells::day_order(&table.time_cell(row)))
        };
        let three_decimals = rows.iter().any(|(_, row)| {
            columns::counts()
                .filter_map(|f| table.cell(row, f))
                .any(cells::has_three_decimals)
        });
        Ok(Table {
            order: order.or_else(proved),
            three_decimals,
            ..table
        })
    }

    pub fn cell<'r>(&self, row: &'r Row, field: Field) -> Option<&'r str> {
        let cell = trimmed(row.get(self.header.place(field)?)?);
        // Exports put an apostrophe before what a spreadsheet would take for a formula.
        let unguarded = cell
            .strip_prefix('\'')
            .filter(|rest| rest.starts_with(['=', '+', '-', '@']));
        Some(unguarded.unwrap_or(cell)).filter(|cell| !cells::is_empty(cell))
    }

    fn time_cell<'r>(&self, row: &'r Row) -> Cow<'r, str> {
        match (self.cell(row, Field::Date), self.cell(row, Field::Time)) {
            (Some(date), Some(time)) if !cells::has_date(time) => format!("{date} {time}").into(),
            // An hour of the day.
            (Some(date), Some(hour)) if hour.parse::<u8>().is_ok() => {
                format!("{date} {hour}:00").into()
            }
            (date, time) => time.or(date).unwrap_or_default().into(),
        }
    }

    /// The rows that hold data. A bad one costs only itself, unless it leaves all dates in doubt.
    pub fn parse<'r>(
        &self,
        rows: &'r [(u64, Row)],
        faults: &mut BadLines,
    ) -> Result<Vec<Parsed<'r>>, String> {
        let mut parsed = Vec::with_capacity(rows.len());
        let mut sum = Usage::default();
        for (line, row) in rows.iter().filter(|(_, row)| self.is_data(row)) {
            let cell = self.time_cell(row);
            let when = (!cell.is_empty())
                .then(|| cells::when(&cell, self.order))
                .transpose();
            let when = match when {
                Ok(when) => Ok(when),
                Err(BadTime::Unknown) => Err(format!("the time{} cannot be read", shown(&cell))),
                Err(BadTime::Rounded) => Err(format!("the time{} has lost digits", shown(&cell))),
                Err(BadTime::Ambiguous) => {
                    return Err(format!(
                        "line {line}: the date{} could be day first or month first. Give --columns dates=dmy or dates=mdy",
                        shown(&cell)
                    ));
                }
            };
            let row = self.counts(*line, row).and_then(|row| match when {
                Ok(None) | Err(_) if parsed.len() > 1 && self.is_total(&row, sum) => Ok(None),
                Ok(None) if row.usage.is_none() => Ok(None),
                when => Ok(Some(Parsed { when: when?, ..row })),
            });
            match row {
                Ok(row) => {
                    sum += row.as_ref().and_then(|row| row.usage).unwrap_or_default();
                    parsed.extend(row);
                }
                Err(reason) => faults.add(*line, reason),
            }
        }
        if let [first, rest @ ..] = &parsed[..]
            && first.when.is_none()
            && rest.len() > 1
            && self.is_total(first, sum - first.usage.unwrap_or_default())
        {
            parsed.remove(0);
        }
        Ok(parsed)
    }

    /// Whether a row is the `sum` of the others, whatever language its label is in. A model's name
    /// has a digit, and a label none.
    fn is_total(&self, row: &Parsed<'_>, sum: Usage) -> bool {
        let model = self.cell(row.row, Field::Model).unwrap_or_default();
        row.usage == Some(sum) && !model.contains(|letter: char| letter.is_ascii_digit())
    }

    /// Whether it is not empty, a note, a total or the header again.
    fn is_data(&self, row: &Row) -> bool {
        let mut filled = row
            .iter()
            .map(|cell| trimmed(cell))
            .filter(|cell| !cell.is_empty());
        let Some(first) = filled.next() else {
            return false;
        };
        // A spreadsheet labels a subtotal with its group's name, and then the word.
        let label = plain(first.rsplit(' ').next().unwrap_or_default());
        let is_total = ["total", "totals", "subtotal", "grandtotal", "sum"].contains(&&*label)
            && cells::when(&self.time_cell(row), self.order).is_err();
        let is_header = self
            .header
            .used()
            .all(|place| trimmed(&row[place]) == self.header.names[place]);
        let is_note = first.starts_with('#') && filled.next().is_none();
        !(is_total || is_header || is_note)
    }

    fn counts<'r>(&self, line: u64, row: &'r Row) -> Result<Parsed<'r>, String> {
        if row
            .get(self.header.names.len())
            .is_some_and(|extra| !trimmed(extra).is_empty())
        {
            return Err("it has more cells than the header".into());
        }
        let count = |field| {
            let Some(cell) = self.cell(row, field) else {
                return Ok(Tokens::ZERO);
            };
            let count = cells::count(cell, self.three_decimals);
            count
                .filter(|&count| count <= MAX_TOTAL_TOKENS)
                .map(Tokens)
                .ok_or_else(|| {
                    format!(
                        "`{}`: the cell{} is not a count",
                        self.header.name(field),
                        shown(cell)
                    )
                })
        };
        let is_billed = columns::counts().any(|field| self.cell(row, field).is_some());
        let total = count(Field::Total).unwrap_or_default();
        let usage = match self.input {
            Some(input) if is_billed => {
                let ttl = self
                    .cell(row, Field::Ttl)
                    .and_then(|ttl| plain(ttl).parse().ok());
                let is_long = ttl == Some(Ttl::Long) && !self.header.has(Field::WriteLong);
                let write_long = count(if is_long {
                    Field::Write
                } else {
                    Field::WriteLong
                })?;
                let mut usage = Usage {
                    uncached: count(input)?,
                    read: count(Field::Read)?,
                    write_short: count(Field::WriteShort)?.max(count(Field::Write)? - write_long),
                    write_long,
                    output: count(Field::Output)? + count(Field::Thoughts)?,
                };
                let reasoning = count(Field::Reasoning)?;
                let wholes = [usage.uncached, usage.prompt()].map(|it| it + usage.output);
                if !wholes.contains(&total) && wholes.map(|it| it + reasoning).contains(&total) {
                    usage.output += reasoning;
                }
                Some(usage)
            }
            _ => None,
        };
        let requests = count(Field::Requests)?.0;
        Ok(Parsed {
            line,
            row,
            when: None,
            requests,
            usage,
            total,
        })
    }
}
