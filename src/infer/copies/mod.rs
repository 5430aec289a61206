//! Telling which records are one call, logged more than once. Ids settle most of it, and counts and
//! times the rest. A call that only may be a copy is kept, with a warning.

mod by_counts;
mod by_id;
mod doubts;
mod hashes;
mod in_tables;
mod repeated_rows;

use std::sync::Arc;

pub(super) use doubts::{Doubts, Files};
pub(super) use in_tables::{Absorbed, Position, TableCopies};

use crate::read::{Bill, Log, Origin, Record};
use crate::trace::{Evidence, Thread};

/// Two records, by their indices, that are or may be one call.
#[derive(Clone, Copy)]
struct Pair {
    copy: usize,
    kept: usize,
}

/// Drops the rows that overlapping exports repeat, and the ids that stand for more than one call.
pub(super) fn prepare(logs: &mut [Log]) {
    by_id::drop_constant_ids(logs);
    repeated_rows::drop_repeated_rows(logs);
}

/// For each record, the one that stands for it: itself, unless another shows more of the same call.
/// The doubts are about the calls that may still count twice.
pub(super) fn originals(records: &[&mut Record], files: &Files) -> (Vec<usize>, Doubts) {
    let mut original = by_id::originals(records);
    let mut unproved = by_counts::link(records, &mut original);
    unproved.extend(doubts::alike_across_files(records, &original, files));
    (original, Doubts::of(unproved, records, files))
}

/// Gives each kept record what only its copies know.
pub(super) fn absorb(records: &mut [&mut Record], original: &[usize]) {
    // A copy may have the reply's final output count, or the cache counts that the other log hides.
    let detail = |record: &Record| {
        let Bill {
            usage,
            cache_counts,
            lost_split,
            ..
        } = record.bill.as_ref()?;
        let writes = (
            !usage.written().is_zero(),
            !usage.write_long.is_zero(),
            !lost_split,
        );
        Some((record.output, usage.output, *cache_counts, writes))
    };
    for (copy, &kept) in original.iter().enumerate() {
        let Ok([copy, kept]) = records.get_disjoint_mut([copy, kept]) else {
            continue;
        };
        if origin(kept) == Origin::RequestLog && origin(copy) < Origin::Table {
            adopt_names(kept, copy);
        }
        if is_sum(copy) && !is_sum(kept) {
            continue;
        }
        if detail(copy) > detail(kept) {
            kept.bill = copy.bill.take();
            kept.output = copy.output;
        }
        if copy.tool_results.len() > kept.tool_results.len() {
            kept.tool_results = std::mem::take(&mut copy.tool_results);
        }
        kept.stated_usd = kept.stated_usd.or(copy.stated_usd);
        kept.time = kept.time.into_iter().chain(copy.time).min();
    }
}

/// A request log seldom says which client and project a call came from, and a transcript does.
fn adopt_names(kept: &mut Record, copy: &Record) {
    if origin(copy) != Origin::RequestLog {
        kept.thread = Arc::new(Thread {
            client: copy.thread.client.clone(),
            project: kept.thread.project.clone().or(copy.thread.project.clone()),
            user: kept.thread.user.clone().or(copy.thread.user.clone()),
            ..Thread::clone(&kept.thread)
        });
    }
}

/// An exported trace does not store where its calls came from, but only a request log has content.
fn origin(record: &Record) -> Origin {
    if record.thread.evidence == Evidence::Content {
        Origin::RequestLog
    } else {
        record.origin
    }
}

/// Whether a record's counts may be those of several calls, or a share of those. An agent may log
/// the calls that it makes beside a conversation as one.
fn is_sum(record: &Record) -> bool {
    let is_apart = |bill: &Bill| bill.extra_usage.as_deref() == Some(&bill.usage);
    match origin(record) {
        Origin::Share | Origin::Sum => true,
        Origin::Transcript => record.bill.as_ref().is_some_and(is_apart),
        Origin::RequestLog | Origin::Table => false,
    }
}
