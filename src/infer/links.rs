//! Which record continues which, and starts that agree with that.

use foldhash::HashMap;
use rayon::prelude::*;

use crate::read::{Parent, Prompt, Record};
use crate::units::Time;

/// Records are large, so what the loops below need of them is fetched once, in parallel.
pub(super) fn starts(records: &[&mut Record]) -> Vec<Time> {
    let starts = records.par_iter().map(|it| it.start.unwrap_or_default());
    starts.collect()
}

/// Records of one instant keep the order of their log.
pub(super) fn by_start(starts: &[Time]) -> impl Iterator<Item = usize> + use<> {
    let mut order: Vec<(Time, u32)> = starts.iter().copied().zip(0..).collect();
    order.par_sort();
    order.into_iter().map(|(_, index)| index as usize)
}

/// For each record, the original of the one that it continues.
pub(super) fn parents(
    records: &[&mut Record],
    starts: &[Time],
    original: &[usize],
    threads: &[u32],
) -> Vec<Option<usize>> {
    let (by_id, previous) = rayon::join(|| named_parents(records), || previous(starts, threads));
    let parent = |((record, previous), &own): ((&&mut Record, Option<usize>), &usize)| {
        let parent = match (&record.parent, &record.prompt) {
            (Parent::Index(parent), _) => Some(*parent),
            (Parent::Id(id), _) => by_id[&**id],
            // Messages show better than order does which request a body continues.
            (Parent::None, _) | (Parent::Previous, Prompt::Body(_)) => None,
            (Parent::Previous, _) => previous,
        };
        parent
            .map(|parent| original[parent])
            .filter(|&parent| parent != own)
    };
    records
        .par_iter()
        .zip(previous)
        .zip(original)
        .map(parent)
        .collect()
}

/// The last record with each id that some record names as its parent.
fn named_parents<'a>(records: &'a [&mut Record]) -> HashMap<&'a str, Option<usize>> {
    let wanted = records
        .par_iter()
        .filter_map(|record| match &record.parent {
            Parent::Id(id) => Some((&**id, None)),
            _ => None,
        });
    let mut by_id: HashMap<&str, Option<usize>> = wanted.collect();
    if by_id.is_empty() {
        return by_id;
    }
    for (index, record) in records.iter().enumerate() {
        if let Some(found) = record.id.as_deref().and_then(|id| by_id.get_mut(id)) {
            *found = Some(index);
        }
    }
    by_id
}

/// For each record, the one before it in its thread.
fn previous(starts: &[Time], threads: &[u32]) -> Vec<Option<usize>> {
    let mut latest = vec![None; threads.iter().max().map_or(0, |&last| last as usize + 1)];
    let mut previous = vec![None; starts.len()];
    for index in by_start(starts) {
        previous[index] = latest[threads[index] as usize].replace(index);
    }
    previous
}

/// Makes each request start no earlier than its parent. Clients stamp old records anew when they
/// resume a session, so a parent that seems later than its child is moved back; a child that seems
/// older than the whole conversation is moved forward.
pub(super) fn order_times(records: &mut [&mut Record], logged: &[Time], parents: &[Option<usize>]) {
    let links = || {
        parents
            .iter()
            .enumerate()
            .filter_map(|(child, parent)| Some((child, parent.filter(|&parent| parent < child)?)))
    };
    let mut starts = logged.to_vec();
    let mut opened = logged.to_vec();
    for (child, parent) in links() {
        opened[child] = opened[parent];
        if starts[child] < opened[child] {
            starts[child] = starts[parent];
        }
    }
    for (child, parent) in links().rev() {
        starts[parent] = starts[parent].min(starts[child]);
    }
    for index in (0..starts.len()).filter(|&index| starts[index] != logged[index]) {
        records[index].start = Some(starts[index]);
    }
}
