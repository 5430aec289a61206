//! Tallying shards on every core, with one shard in memory for each.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use crate::error::{Error, Result};
use crate::merge::Merge;

/// Merges what `tally` gives for each shard, in the shards' order.
///
/// Each worker has a pool of one thread. In a shared pool, a thread that waits inside one shard
/// would take up another, and memory would have no bound.
pub(super) fn merged<T: Merge + Default + Send>(
    shards: usize,
    tally: impl Fn(usize) -> Result<T> + Sync,
) -> Result<T> {
    let next = &AtomicUsize::new(0);
    let tally = &tally;
    let pools = (0..rayon::current_num_threads().min(shards))
        .map(|_| rayon::ThreadPoolBuilder::new().num_threads(1).build());
    let pools: Vec<_> = pools
        .collect::<Result<_, _>>()
        .map_err(|error| Error::Invalid(error.to_string()))?;
    thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for pool in pools {
            let sender = sender.clone();
            let work = move || {
                let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                // Sending fails once another shard's error has ended the merging.
                mine.take_while(|&shard| shard < shards)
                    .all(|shard| sender.send((shard, tally(shard))).is_ok())
            };
            scope.spawn(move || pool.install(work));
        }
        drop(sender);

        let mut all = T::default();
        let mut due = 0;
        let mut early = BTreeMap::new();
        for (shard, own) in finished {
            early.insert(shard, own);
            while let Some(own) = early.remove(&due) {
                all.merge(own?);
                due += 1;
            }
        }
        Ok(all)
    })
}
