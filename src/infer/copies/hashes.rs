//! Finding the few hashes that are not unique among millions.

use foldhash::HashSet;
use rayon::prelude::*;

/// The hashes that come more than once. A table of bits clears nearly all others, far quicker than a
/// set of them all would.
pub(super) fn repeated(hashes: &[Vec<u64>]) -> HashSet<u64> {
    const HASHES_IN_WORD: usize = 4;
    let count: usize = hashes.iter().map(Vec::len).sum();
    let mut words = vec![0u64; (count / HASHES_IN_WORD).next_power_of_two()];
    let last_word = words.len() - 1;
    let mut likely = HashSet::default();
    for &hash in hashes.iter().flatten() {
        let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63);
        let word = &mut words[hash as usize & last_word];
        if *word & bits == bits {
            likely.insert(hash);
        }
        *word |= bits;
    }
    let all = hashes
        .par_iter()
        .flat_map_iter(|hashes| hashes.iter().filter(|hash| likely.contains(hash)));
    let mut sorted: Vec<u64> = all.copied().collect();
    sorted.par_sort_unstable();
    let pairs = sorted.windows(2).filter(|pair| pair[0] == pair[1]);
    pairs.map(|pair| pair[0]).collect()
}
