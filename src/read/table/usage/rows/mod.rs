//! From a batch's cells to times and counts.

mod counts;

use std::borrow::Cow;
use std::ops::Index;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use xxhash_rust::xxh3::xxh3_64;

use super::batch::{Batch, Cell, Column};
use super::labels::Labeller;
use super::spelling::{Shown, Spelling};
use crate::read::record::BadLines;
use crate::read::table::cells::{self, BadTime, When};
use crate::read::table::columns::{self, FIELD_COUNT, Field, Header, INPUTS, plain};
use crate::read::table::part::{Counts, Part, Row, Sign};
use crate::trace::Name;

const HOUR_MILLIS: i64 = 3_600_000;

/// What holds for all batches of a table.
pub(super) struct Table<'a> {
    pub path: Name,
    pub header: &'a Header,
    /// The field that counts the input. Without one, the table has only times.
    pub input: Option<Field>,
    zone: &'a TimeZone,
}

/// A batch's rows, with the input count standing as uncached, whatever it includes.
#[derive(Default)]
pub(super) struct Draft {
    pub part: Part,
    pub bad_lines: BadLines,
    /// The places of the rows whose time cannot be read, and why. Each is bad unless it is a total.
    pub bad_times: Vec<(u32, String)>,
    /// Why no date of the table can be trusted.
    pub doubt: Option<String>,
    pub shown: Shown,
    pub may_have_total: bool,
}

/// A batch's column for each field.
pub(super) struct Fields<'a>([&'a Column; FIELD_COUNT]);

impl Index<Field> for Fields<'_> {
    type Output = Column;
    #[inline]
    fn index(&self, field: Field) -> &Column {
        self.0[field as usize]
    }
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
    pub fn new(path: Name, header: &'a Header, zone: &'a TimeZone) -> Result<Table<'a>, String> {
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
        Ok(Table {
            path,
            header,
            input,
            zone,
        })
    }

    /// The counts that may be missing from a row, each with the sign of that.
    pub fn emptiable(&self) -> impl Iterator<Item = (Field, Sign)> {
        let input = self.input.map(|input| (input, Sign::EmptyInput));
        let others = [
            (Field::Output, Sign::EmptyOutput),
            (Field::Read, Sign::EmptyRead),
            (Field::Write, Sign::EmptyWrite),
            (Field::WriteShort, Sign::EmptyWriteShort),
            (Field::WriteLong, Sign::EmptyWriteLong),
        ];
        let all = input.into_iter().chain(others);
        all.filter(|&(field, _)| self.header.has(field))
    }

    /// The rows that hold data. It takes a complete batch to tell that of a row without a time.
    pub fn parse(&self, batch: &Batch, spelling: Spelling) -> Option<Draft> {
        let column = |place: Option<usize>| place.map_or(&Column::Unread, |it| &batch.columns[it]);
        let fields = Fields(self.header.places().map(column));
        let reader = Reader {
            table: self,
            batch,
            fields: &fields,
            spelling,
            emptiable: self.emptiable().collect(),
        };
        let mut draft = reader.rows()?;
        draft.shown.note_decimals(&fields, batch.len);
        reader.add_lists(&mut draft.part);
        Some(draft)
    }
}

struct Reader<'a> {
    table: &'a Table<'a>,
    batch: &'a Batch,
    fields: &'a Fields<'a>,
    spelling: Spelling,
    emptiable: Vec<(Field, Sign)>,
}

impl Reader<'_> {
    fn rows(&self) -> Option<Draft> {
        let Reader {
            table,
            batch,
            fields,
            ..
        } = *self;
        let mut draft = Draft::default();
        let part = &mut draft.part;
        part.path = table.path.clone();
        part.first_line = batch.first_line;
        part.lines = batch.lines.clone();
        part.rows.reserve_exact(batch.len);
        let mut labeller = Labeller::new(fields);
        let mut sessions = HashMap::with_capacity_and_hasher(batch.len / 4, Default::default());
        let bucket = HOUR_MILLIS
            * if table.header.has(Field::Session) {
                24
            } else {
                1
            };
        let extra = batch.columns.get(table.header.names.len());
        for (row, place) in (0..batch.len).zip(0..) {
            let when = self.when(row, &mut draft.shown);
            let is_dated = matches!(when, Ok(Some(_)));
            if !is_dated && !batch.is_complete {
                return None;
            } else if !is_dated && !self.is_data(row) {
                continue;
            }
            let line = part.line_at(place);
            if matches!(when, Err(BadTime::Ambiguous)) {
                draft.doubt.get_or_insert_with(|| {
                    format!("line {line}: {}", self.bad_time(row, BadTime::Ambiguous))
                });
                continue;
            }
            if extra.is_some_and(|it| it.raw(row).is_some() && !it.trimmed(row).is_empty()) {
                draft
                    .bad_lines
                    .add(line, "it has more cells than the header");
                continue;
            }
            let labels = labeller.number(row, &mut part.labels);
            let has_long_ttl = part.labels[labels as usize].has_long_ttl;
            let (usage, mut signs) = match self.counts(row, has_long_ttl) {
                Ok(counted) => counted,
                Err(field) => {
                    draft.bad_lines.add(line, self.bad_count(row, field));
                    continue;
                }
            };
            // A model's name has a digit, and the label of a total none.
            let model = &part.labels[labels as usize].model;
            let may_be_total =
                !is_dated && usage.is_some() && !model.contains(|it: char| it.is_ascii_digit());
            signs.set(Sign::MayBeTotal, may_be_total);
            draft.may_have_total |= may_be_total;
            match when {
                Ok(None) if usage.is_none() => continue,
                Ok(Some(When::At(time))) => {
                    signs.set(Sign::InsideBucket, time.unix_millis() % bucket != 0);
                }
                Ok(_) => {}
                Err(fault) if may_be_total => {
                    draft.bad_times.push((place, self.bad_time(row, fault)))
                }
                Err(fault) => {
                    draft.bad_lines.add(line, self.bad_time(row, fault));
                    continue;
                }
            }
            let session = fields[Field::Session].text(row).map(|name| {
                *sessions.entry(name).or_insert_with_key(|name| {
                    part.sessions.push(name);
                    part.sessions.len() as u32 - 1
                })
            });
            let counts = usage.map(|usage| Counts::new(usage, &mut part.large_counts));
            part.rows.push(Row {
                time: when.ok().flatten().and_then(|when| when.time(table.zone)),
                place,
                session: session.unwrap_or(Row::NO_SESSION),
                labels,
                counts: counts.unwrap_or(Counts::Unbilled),
                signs,
            });
        }
        Some(draft)
    }

    /// Adds what a part keeps beside its rows.
    fn add_lists(&self, part: &mut Part) {
        let header = self.table.header;
        let rows = |field| 0..if header.has(field) { self.batch.len } else { 0 };
        let ids = &self.fields[Field::Id];
        part.ids = rows(Field::Id)
            .map(|row| ids.text(row).unwrap_or_default())
            .collect();
        let usd = |field| rows(field).map(move |row| self.fields[field].cell(row)?.usd());
        part.usd = usd(Field::Cost).collect();
        part.cache_usd = usd(Field::CacheCost).collect();
        // The hashes are summed, so that the order of the columns does not matter.
        for column in header.payers().map(|place| &self.batch.columns[place]) {
            part.payers.resize(self.batch.len, 0);
            for (row, payer) in part.payers.iter_mut().enumerate() {
                let cell = column.trimmed(row);
                if !cell.is_empty() {
                    *payer = payer.wrapping_add(xxh3_64(cell.as_bytes()));
                }
            }
        }
        part.sessions.shrink_to_fit();
        part.labels.shrink_to_fit();
    }

    #[inline]
    fn when(&self, row: usize, shown: &mut Shown) -> Result<Option<When>, BadTime> {
        let joined = self.date_and_time(row);
        let Some(cell) = self.time_cell(row, &joined) else {
            return Ok(None);
        };
        let when = cell.when(self.spelling.order);
        if let (Cell::Text(text), None) = (cell, self.spelling.order) {
            shown.note_date(text, &when);
        }
        when.map(Some)
    }

    /// The two cells as one, where the time lacks its day.
    #[inline]
    fn date_and_time(&self, row: usize) -> Option<String> {
        let date = self.fields[Field::Date].text(row)?;
        let time = self.fields[Field::Time].text(row)?;
        if !cells::has_date(&time) {
            return Some(format!("{date} {time}"));
        }
        let is_hour = time.parse::<u8>().is_ok();
        is_hour.then(|| format!("{date} {time}:00"))
    }

    #[inline]
    fn time_cell<'c>(&'c self, row: usize, joined: &'c Option<String>) -> Option<Cell<'c>> {
        let joined = joined.as_deref().map(Cell::Text);
        let time = joined.or_else(|| self.fields[Field::Time].cell(row));
        time.or_else(|| self.fields[Field::Date].cell(row))
    }

    #[cold]
    fn bad_time(&self, row: usize, fault: BadTime) -> String {
        let joined = self.date_and_time(row);
        let cell = self.time_cell(row, &joined).map(Cell::text);
        let cell = shown(&cell.unwrap_or_default());
        match fault {
            BadTime::Unknown => format!("the time{cell} cannot be read"),
            BadTime::Rounded => format!("the time{cell} has lost digits"),
            BadTime::Ambiguous => format!(
                "the date{cell} could be day first or month first. Give --columns dates=dmy or dates=mdy"
            ),
        }
    }

    #[cold]
    fn bad_count(&self, row: usize, field: Field) -> String {
        let cell = shown(&self.fields[field].text(row).unwrap_or_default());
        let name = self.table.header.name(field);
        format!("`{name}`: the cell{cell} is not a count")
    }

    /// Whether a row without a time is not empty, a note, a total or the header again.
    fn is_data(&self, row: usize) -> bool {
        let Batch { columns, .. } = self.batch;
        let cells = columns.iter().map(|column| column.trimmed(row));
        let mut filled = cells.filter(|cell: &Cow<'_, str>| !cell.is_empty());
        let Some(first) = filled.next() else {
            return false;
        };
        // A spreadsheet labels a subtotal with its group's name, and then the word.
        let label = plain(first.rsplit(' ').next().unwrap_or_default());
        let is_total = ["total", "totals", "subtotal", "grandtotal", "sum"].contains(&&*label);
        let header = self.table.header;
        let is_header = header
            .used()
            .all(|place| columns[place].trimmed(row) == header.names[place]);
        let is_note = first.starts_with('#') && filled.next().is_none();
        !(is_total || is_header || is_note)
    }
}
