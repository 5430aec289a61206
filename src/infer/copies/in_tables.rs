//! Copies among the rows of usage tables. Few rows could be copies at all, so only those become
//! records and go through the rules.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::hashes::repeated;
use super::{Doubts, Files};
use crate::catalog::Catalog;
use crate::infer::{hidden_writes, merge};
use crate::read::{Bill, Log, Part, Record, Row};
use crate::units::{Money, Time, Tokens};

/// About this many records are in memory for each thread.
const SUSPECTS_AT_ONCE: usize = 10_000;

/// A part, and a row's index in it.
pub(crate) type Position = (usize, usize);

#[derive(Default)]
pub(in crate::infer) struct TableCopies {
    /// The rows that overlapping exports repeat.
    pub repeated: Vec<Position>,
    /// The rows that an id shows to be copies.
    pub by_id: Vec<Position>,
    pub absorbed: Vec<(Position, Absorbed)>,
    /// Whether a copy has another thread or time than its original, so that the row after it in its
    /// session continues the original.
    pub has_moved: bool,
    pub doubts: Doubts,
}

/// What a row has once it knows all that its copies do.
#[derive(PartialEq)]
pub(in crate::infer) struct Absorbed {
    pub bill: Option<Bill>,
    pub stated_usd: Option<Money>,
    pub time: Option<Time>,
}

impl Absorbed {
    fn of(record: &Record) -> Absorbed {
        Absorbed {
            bill: record.bill.clone(),
            stated_usd: record.stated_usd,
            time: record.time,
        }
    }
}

impl TableCopies {
    /// Each of `parts` comes with the number of its file, in order.
    pub fn find(parts: &[(usize, &Part)], catalog: &Catalog) -> TableCopies {
        let mut suspects = suspects(parts);
        // Every rule wants prompts of one size, so each size can be judged by itself.
        suspects.par_sort_unstable();
        let mut runs = Vec::new();
        let mut rest = &suspects[..];
        while let Some(&(size, _)) = rest.get(SUSPECTS_AT_ONCE).or(rest.last()) {
            let (run, later) = rest.split_at(rest.partition_point(|it| it.0 <= size));
            runs.push(run);
            rest = later;
        }
        let found = runs.into_par_iter().map(|run| {
            let mut positions: Vec<Position> = run.iter().map(|&(_, at)| at).collect();
            positions.sort_unstable();
            TableCopies::among(&positions, parts, catalog)
        });
        found.reduce(TableCopies::default, TableCopies::and)
    }

    fn among(positions: &[Position], parts: &[(usize, &Part)], catalog: &Catalog) -> TableCopies {
        let row = |&(part, index): &Position| (parts[part].1, &parts[part].1.rows[index]);
        let by_file = || positions.chunk_by(|a, b| parts[a.0].0 == parts[b.0].0);
        let log = |positions: &[Position]| Log {
            path: row(&positions[0]).0.path.clone(),
            records: positions
                .iter()
                .map(row)
                .map(|(part, row)| part.record(row))
                .collect(),
            ..Log::default()
        };
        let mut logs: Vec<Log> = by_file().map(log).collect();
        hidden_writes::recover(&mut logs, catalog);
        super::prepare(&mut logs);

        let mut found = TableCopies::default();
        let mut left = Vec::new();
        for (positions, log) in by_file().zip(&logs) {
            let mut records = log.records.iter().peekable();
            for position in positions {
                let (part, row) = row(position);
                match records.next_if(|record| record.line == part.line(row)) {
                    Some(_) => left.push(*position),
                    None => found.repeated.push(*position),
                }
            }
        }

        let files = Files::of(&logs);
        let mut records = merge::flatten(&mut logs, &mut Vec::new());
        let (original, mut doubts) = super::originals(&records, &files);
        doubts.rank_by(|index| left[index]);
        found.doubts = doubts;
        for (copy, &kept) in original
            .iter()
            .enumerate()
            .filter(|(copy, kept)| copy != *kept)
        {
            found.by_id.push(left[copy]);
            let has_session = row(&left[copy]).1.session().is_some();
            let (copy, kept) = (&records[copy], &records[kept]);
            found.has_moved |=
                has_session && (copy.time != kept.time || copy.thread != kept.thread);
        }
        let before: Vec<Absorbed> = records.iter().map(|record| Absorbed::of(record)).collect();
        super::absorb(&mut records, &original);
        for (index, before) in before.into_iter().enumerate() {
            let after = Absorbed::of(records[index]);
            if original[index] == index && after != before {
                found.absorbed.push((left[index], after));
            }
        }
        found
    }

    fn and(mut self, mut other: TableCopies) -> TableCopies {
        self.repeated.append(&mut other.repeated);
        self.by_id.append(&mut other.by_id);
        self.absorbed.append(&mut other.absorbed);
        self.has_moved |= other.has_moved;
        self.doubts.merge(other.doubts);
        self
    }
}

fn prompt_size(part: &Part, row: &Row) -> Option<Tokens> {
    part.usage(row).map(|usage| usage.prompt())
}

/// The rows that have the prompt size of another, and also its id or its time.
fn suspects(parts: &[(usize, &Part)]) -> Vec<(Option<Tokens>, Position)> {
    let has_reply_ids = parts.iter().any(|(_, part)| part.has_reply_ids());
    let has_many_files = parts.first().map(|it| it.0) != parts.last().map(|it| it.0);
    let hasher = FixedState::default();
    let keys = move |part: &Part, row: &Row| {
        let size = prompt_size(part, row).unwrap_or_default();
        let id = part.id(row);
        let time = if has_reply_ids { None } else { row.time };
        let by_id = id.map(|id| hasher.hash_one((id, size, time)));
        let needs_time = has_many_files && !id.is_some_and(|id| part.is_reply_id(id));
        let by_time = needs_time.then(|| hasher.hash_one((size, row.time)));
        by_id.into_iter().chain(by_time)
    };
    let keys = &keys;
    let all = parts.par_iter().map(|(_, part)| {
        let mut all = Vec::with_capacity(part.rows.len());
        part.rows.iter().for_each(|row| all.extend(keys(part, row)));
        all
    });
    let shared = repeated(&all.collect::<Vec<_>>());
    if shared.is_empty() {
        return Vec::new();
    }
    let shared = &shared;
    let suspects = parts
        .par_iter()
        .enumerate()
        .flat_map_iter(|(number, &(_, part))| {
            let rows = part.rows.iter().enumerate();
            rows.filter(move |(_, row)| keys(part, row).any(|key| shared.contains(&key)))
                .map(move |(index, row)| (prompt_size(part, row), (number, index)))
        });
    suspects.collect()
}
