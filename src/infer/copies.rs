//! Telling which records are one call, logged more than once.

use foldhash::HashMap;

use crate::read::{Identity, Log, Record};
use crate::text::plural;
use crate::trace::Agent;
use crate::units::{Time, Tokens};
use crate::warning::{Warning, WarningKind};

/// For each record, the one that stands for it: itself, unless it is a copy. Resumed sessions, forks,
/// side questions and progress records all repeat replies, under other session ids too.
pub(super) fn originals(records: &[&mut Record]) -> Vec<usize> {
    fn key(record: &Record) -> Option<(&str, Option<Tokens>, Option<Time>)> {
        let (id, size) =
            (record.id.as_deref()?, record.bill.as_ref().map(|bill| bill.usage.prompt()));
        // An id that no provider made may be a gateway's constant, which alone proves nothing.
        let is_unique = id.len() >= 16 || id.starts_with("msg_") || id.starts_with("resp_");
        match record.identity {
            Identity::Unknown => None,
            Identity::Logged => Some((id, Some(size?), record.time.filter(|_| !is_unique))),
            Identity::Exported => Some((id, size, record.start)),
        }
    }
    let mut original: Vec<usize> = (0..records.len()).collect();
    let mut firsts = HashMap::with_capacity_and_hasher(records.len(), Default::default());
    for agent in [Agent::Main, Agent::Subagent] {
        let of_agent =
            records.iter().enumerate().filter(|(_, record)| record.thread.agent == agent);
        for (index, key) in of_agent.filter_map(|(index, record)| Some((index, key(record)?))) {
            original[index] = *firsts.entry(key).or_insert(index);
        }
    }
    // A log beside the trace that was exported from it.
    for (index, record) in records.iter().enumerate() {
        let size = record.bill.as_ref().map(|bill| bill.usage.prompt());
        if let (Identity::Unknown, Some(place)) = (record.identity, record.id.as_deref()) {
            original[index] = firsts.get(&(place, size, record.start)).copied().unwrap_or(index);
        }
    }
    original
}

/// A copy may have the reply's final output count, or its true time.
pub(super) fn absorb(records: &mut [&mut Record], original: &[usize]) {
    for (copy, &kept) in original.iter().enumerate() {
        let Ok([copy, kept]) = records.get_disjoint_mut([copy, kept]) else { continue };
        let output = |record: &Record| Some((record.output, record.bill.as_ref()?.usage.output));
        if output(copy) > output(kept) {
            kept.bill = copy.bill.take();
            kept.output = copy.output;
        }
        kept.time = kept.time.into_iter().chain(copy.time).min();
    }
}

/// What to say where calls without ids look alike across files. They may be copies or parallel calls.
pub(super) fn doubts(logs: &[Log], original: &[usize]) -> Option<Warning> {
    let records = logs.iter().flat_map(|log| log.records.iter().map(move |record| (log, record)));
    let (mut firsts, mut alike) = (HashMap::default(), Vec::new());
    for (index, (log, record)) in records.enumerate() {
        let is_open = record.identity != Identity::Logged && original[index] == index;
        let Some((time, bill)) = record.time.zip(record.bill.as_ref()).filter(|_| is_open) else {
            continue;
        };
        let first = *firsts.entry((time, bill.usage.prompt(), bill.usage.output)).or_insert(log);
        alike.extend((first.path != log.path).then_some((&log.path, record.line, &first.path)));
    }
    let (path, line, other) = alike.first()?;
    let message = format!(
        "{} without an id may be counted twice: {path}:{line} has the time and counts of one in {other}. \
         Log `response.id`, or leave out a file that is a copy",
        plural(alike.len(), "call")
    );
    Some(Warning::new(WarningKind::PossibleCopies, message))
}
