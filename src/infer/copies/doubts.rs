//! The warning about calls that may be copies, where nothing proves it.

use foldhash::HashMap;
use rayon::prelude::*;

use super::repeated_rows::Row;
use super::{Pair, Position};
use crate::read::{Identity, Log, Origin, Record};
use crate::text::plural;
use crate::trace::Name;
use crate::warning::{Warning, WarningKind};

/// Each log's path, with the number of records up to its end.
pub(crate) struct Files(Vec<(Name, usize)>);

impl Files {
    pub fn of(logs: &[Log]) -> Files {
        let mut end = 0;
        let files = logs.iter().map(|log| {
            end += log.records.len();
            (log.path.clone(), end)
        });
        Files(files.collect())
    }

    fn path(&self, record: usize) -> &str {
        &self.0[self.0.partition_point(|&(_, end)| end <= record)].0
    }
}

/// Calls without ids that have the time and counts of one in another file, and so are copies or
/// parallel calls. A sum needs no equal counts, since it grows until its period is over.
pub(super) fn alike_across_files(
    records: &[&mut Record],
    original: &[usize],
    files: &Files,
) -> Vec<Pair> {
    let mut firsts = HashMap::default();
    let mut pairs = Vec::new();
    let lacks_id = |&at: &usize| records[at].identity != Identity::Logged && original[at] == at;
    let without_ids: Vec<usize> = (0..records.len())
        .into_par_iter()
        .filter(lacks_id)
        .collect();
    for copy in without_ids {
        let record = &*records[copy];
        let Some((time, bill)) = record.time.zip(record.bill.as_ref()) else {
            continue;
        };
        let key = if record.origin == Origin::Sum {
            (
                time,
                None,
                Some((&record.model, &record.thread.project, &record.thread.user)),
            )
        } else {
            (time, Some((bill.usage.prompt(), bill.usage.output)), None)
        };
        let kept = *firsts.entry(key).or_insert(copy);
        if kept == copy || files.path(kept) == files.path(copy) {
            continue;
        }
        // An identical row is still here only because its own export has it more often.
        let [row, first_row] = [copy, kept].map(|at| Row::of(records[at], files.path(at)));
        if row.is_none() || row != first_row {
            pairs.push(Pair { copy, kept });
        }
    }
    pairs
}

/// The calls that may count twice.
#[derive(Default)]
pub(crate) struct Doubts {
    count: usize,
    /// The first one's rank among all calls, its place, and that of the call that it resembles.
    first: Option<(Position, String, String)>,
}

impl Doubts {
    pub(super) fn of(mut pairs: Vec<Pair>, records: &[&mut Record], files: &Files) -> Doubts {
        pairs.sort_by_key(|pair| pair.copy);
        pairs.dedup_by_key(|pair| pair.copy);
        let place = |index: usize| format!("{}:{}", files.path(index), records[index].line);
        Doubts {
            count: pairs.len(),
            first: pairs
                .first()
                .map(|it| ((0, it.copy), place(it.copy), place(it.kept))),
        }
    }

    /// Says where each record stands among all calls, if the records were only some of them.
    pub(super) fn rank_by(&mut self, position: impl Fn(usize) -> Position) {
        if let Some((rank, ..)) = &mut self.first {
            *rank = position(rank.1);
        }
    }

    pub(super) fn merge(&mut self, other: Doubts) {
        self.count += other.count;
        self.first = self.first.take().into_iter().chain(other.first).min();
    }

    pub fn warning(self) -> Option<Warning> {
        let (_, copy, kept) = self.first?;
        let message = format!(
            "the totals may be too high, since {} may be counted twice. {copy} seems to overlap {kept}, \
             and no id proves it. If the files cover the same calls, give only one of them",
            plural(self.count, "call"),
        );
        Some(Warning::new(WarningKind::PossibleCopies, message))
    }
}
