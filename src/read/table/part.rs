//! The rows of a usage table as they are kept: about 70 bytes each, a batch to a part.

use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::Columns;
use crate::read::{Bill, HiddenWrites, Identity, Origin, Record};
use crate::trace::{Agent, Evidence, Name, Tariff, Thread};
use crate::units::{Money, Time, Tokens, Usage};

const USUAL_ID_BYTES: usize = 40;

/// A table with a row for each request.
#[derive(Debug)]
pub(crate) struct UsageTable {
    /// In the order of the file. None is empty.
    pub parts: Vec<Part>,
    /// What the user said of the table, and what its rows decided.
    pub settled: Columns,
}

impl UsageTable {
    pub fn into_records(self) -> Vec<Record> {
        let parts = self.parts.into_par_iter();
        parts.flat_map_iter(|part| part.records()).collect()
    }
}

/// Consecutive rows of one table. What few tables have is in lists beside the rows, by
/// [`Row::place`], and such a list is empty where the table lacks it.
#[derive(Debug, Default)]
pub(crate) struct Part {
    pub path: Name,
    pub rows: Vec<Row>,
    pub sessions: Texts,
    pub labels: Vec<Labels>,
    pub(super) first_line: u64,
    /// How many lines below the first each row starts, where a cell holds a line break.
    pub(super) lines: Vec<u32>,
    pub(super) ids: Texts,
    /// A plain `id` may be an account's, and so shows a copy only at the same time.
    pub(super) has_reply_ids: bool,
    pub(super) are_sums: bool,
    pub(super) large_counts: Vec<Usage>,
    pub(super) usd: Vec<Option<f64>>,
    pub(super) cache_usd: Vec<Option<f64>>,
    pub(super) payers: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub time: Option<Time>,
    /// Its number among the rows of its batch, with those that were left out.
    pub place: u32,
    pub(super) session: u32,
    pub(super) labels: u32,
    pub(super) counts: Counts,
    pub(super) signs: Signs,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Counts {
    Unbilled,
    Small([u32; 5]),
    /// The place in [`Part::large_counts`].
    Large(u32),
}

/// What a row shows of how its whole table is to be read, as a set of bits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs(u32);

#[derive(Clone, Copy)]
pub(super) enum Sign {
    EmptyInput,
    EmptyOutput,
    EmptyRead,
    EmptyWrite,
    EmptyWriteShort,
    EmptyWriteLong,
    /// It says what it cached, or its table shows that it cached nothing.
    CountsCache,
    /// Its total is its input and output.
    TotalIncludes,
    /// Its total is its input, its cached tokens and its output.
    TotalExcludes,
    ManyRequests,
    /// Its time is not the start of a report's bucket.
    InsideBucket,
    /// It has no time that can be read, and a label in place of a model.
    MayBeTotal,
}

impl Signs {
    pub fn set(&mut self, sign: Sign, is_shown: bool) {
        self.0 |= u32::from(is_shown) << sign as u32;
    }

    pub fn has(self, sign: Sign) -> bool {
        self.0 >> sign as u32 & 1 == 1
    }
}

/// What many rows have in common.
#[derive(Debug)]
pub(crate) struct Labels {
    pub model: Name,
    pub provider: Option<Name>,
    pub tariff: Tariff,
    pub speaker: Speaker,
    /// Whether the row is no prompt of its conversation.
    pub is_apart: bool,
    pub(super) is_uncharged: bool,
    pub(super) has_long_ttl: bool,
}

/// What tells apart the threads of one session.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Speaker {
    pub(super) agent: Agent,
    pub(super) branch: Option<Name>,
    pub(super) project: Option<Name>,
    pub(super) user: Option<Name>,
}

/// Many short texts in one allocation.
#[derive(Debug, Default)]
pub(crate) struct Texts {
    text: String,
    ends: Vec<u32>,
}

impl Texts {
    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len() as u32);
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// It is empty past the end.
    pub fn get(&self, index: usize) -> &str {
        let Some(&end) = self.ends.get(index) else {
            return "";
        };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..end as usize]
    }
}

impl<T: AsRef<str>> FromIterator<T> for Texts {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Texts {
        let texts = texts.into_iter();
        let count = texts.size_hint().0;
        let mut all = Texts {
            text: String::with_capacity(count * USUAL_ID_BYTES),
            ends: Vec::with_capacity(count),
        };
        texts.for_each(|text| all.push(text.as_ref()));
        // A copy of the exact size lets the next batch use the room again.
        all.text = all.text.as_str().into();
        all
    }
}

impl Row {
    pub(super) const NO_SESSION: u32 = u32::MAX;

    /// Its place in [`Part::sessions`].
    pub fn session(&self) -> Option<usize> {
        (self.session != Row::NO_SESSION).then_some(self.session as usize)
    }

    /// Its place in [`Part::labels`].
    pub fn labels(&self) -> usize {
        self.labels as usize
    }
}

impl Counts {
    pub fn new(usage: Usage, large: &mut Vec<Usage>) -> Counts {
        let counts = [
            usage.uncached,
            usage.read,
            usage.write_short,
            usage.write_long,
            usage.output,
        ];
        if counts.iter().all(|count| u32::try_from(count.0).is_ok()) {
            return Counts::Small(counts.map(|count| count.0 as u32));
        }
        large.push(usage);
        Counts::Large(large.len() as u32 - 1)
    }
}

impl Part {
    pub const CLIENT: &str = "table";

    pub fn line(&self, row: &Row) -> u64 {
        self.line_at(row.place)
    }

    pub(super) fn line_at(&self, place: u32) -> u64 {
        self.first_line + u64::from(*self.lines.get(place as usize).unwrap_or(&place))
    }

    pub fn id(&self, row: &Row) -> Option<&str> {
        Some(self.ids.get(row.place as usize)).filter(|id| !id.is_empty())
    }

    pub fn has_reply_ids(&self) -> bool {
        self.has_reply_ids
    }

    /// An exported id such as `log.jsonl:12` is a place, which another folder may have too.
    pub fn is_reply_id(&self, id: &str) -> bool {
        self.has_reply_ids && !id.contains(':')
    }

    #[inline]
    pub fn usage(&self, row: &Row) -> Option<Usage> {
        match row.counts {
            Counts::Unbilled => None,
            Counts::Large(place) => Some(self.large_counts[place as usize]),
            Counts::Small(counts) => {
                let [uncached, read, write_short, write_long, output] =
                    counts.map(|count| Tokens(count.into()));
                Some(Usage {
                    uncached,
                    read,
                    write_short,
                    write_long,
                    output,
                })
            }
        }
    }

    pub fn set_usage(&mut self, index: usize, usage: Usage) {
        self.rows[index].counts = Counts::new(usage, &mut self.large_counts);
    }

    /// The bill as that of a prompt, even if the row is apart.
    #[inline]
    pub fn bill(&self, row: &Row) -> Option<Bill> {
        Some(Bill {
            cache_counts: row.signs.has(Sign::CountsCache),
            tariff: self.labels[row.labels()].tariff,
            ..Bill::of(self.usage(row)?)
        })
    }

    pub fn is_apart(&self, row: &Row) -> bool {
        self.are_sums || self.labels[row.labels()].is_apart
    }

    pub fn stated_usd(&self, row: &Row) -> Option<Money> {
        self.usd.get(row.place as usize)?.map(Money::from_usd)
    }

    pub fn has_cache_costs(&self) -> bool {
        !self.cache_usd.is_empty()
    }

    /// What caching added to the cost of a prompt whose counts show no write.
    pub fn cache_cost(&self, row: &Row) -> Option<Money> {
        let usd = (*self.cache_usd.get(row.place as usize)?)?;
        let hides_writes = !self.is_apart(row) && self.usage(row)?.written().is_zero();
        hides_writes.then(|| Money::from_usd(usd))
    }

    /// The thread of a row's session. Rows without one are a session that is named after their file.
    pub fn session_thread(&self, row: &Row, client: &Name) -> Thread {
        let speaker = &self.labels[row.labels()].speaker;
        let session = row.session().map(|place| self.sessions.get(place));
        Thread {
            client: client.clone(),
            evidence: Evidence::Usage,
            session: session.map_or_else(|| self.path.clone(), Name::from),
            agent: speaker.agent,
            branch: speaker.branch.clone(),
            project: speaker.project.clone(),
            user: speaker.user.clone(),
            workspace: None,
        }
    }

    /// The same, but a row without a session has a thread to itself.
    pub fn thread(&self, row: &Row, client: &Name) -> Thread {
        let mut thread = self.session_thread(row, client);
        if row.session().is_none() {
            thread.branch = Some(self.line(row).to_string().into());
        }
        thread
    }

    pub fn record(&self, row: &Row) -> Record {
        self.record_in(Arc::new(self.thread(row, &Part::CLIENT.into())), row)
    }

    fn records(&self) -> Vec<Record> {
        let client = Name::from(Part::CLIENT);
        let mut threads = HashMap::default();
        let record = |row: &Row| {
            let new = || Arc::new(self.thread(row, &client));
            let thread = match row.session() {
                Some(session) => {
                    Arc::clone(threads.entry((session, row.labels)).or_insert_with(new))
                }
                None => new(),
            };
            self.record_in(thread, row)
        };
        self.rows.iter().map(record).collect()
    }

    fn record_in(&self, thread: Arc<Thread>, row: &Row) -> Record {
        let labels = &self.labels[row.labels()];
        let id = self.id(row);
        let cache_cost = self.cache_cost(row).map(HiddenWrites::InCacheCost);
        let record = Record {
            origin: if self.are_sums {
                Origin::Sum
            } else {
                Origin::Table
            },
            payer: *self.payers.get(row.place as usize).unwrap_or(&0),
            stated_usd: self.stated_usd(row),
            hidden_writes: cache_cost.map(Box::new),
            id: id.map(Box::from),
            identity: if id.is_some_and(|id| self.is_reply_id(id)) {
                Identity::Logged
            } else {
                Identity::Exported
            },
            provider: labels.provider.clone(),
            time: row.time,
            ..Record::new(self.line(row), thread, labels.model.clone())
        };
        match self.bill(row) {
            Some(bill) if self.is_apart(row) => record.standalone(bill),
            bill => Record { bill, ..record },
        }
    }
}
