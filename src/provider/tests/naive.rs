//! Each mechanism against a model that is slow and plainly right, on random traffic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::generate::biller::{Biller, Chunk};

/// Requests that branch off earlier ones, with gaps on both sides of every lifetime.
fn traffic() -> impl Strategy<Value = Vec<Ask>> {
    let gap = prop::sample::select(vec![0, 1, 2, 30, 140, 290, 300, 301, 1_700, 3_600, 3_601]);
    let kept = prop_oneof![2 => Just(usize::MAX), 1 => 0..8usize];
    let new = prop_oneof![
        5 => prop::collection::vec(0..3u64, 0..4),
        1 => prop::collection::vec(0..3u64, 17..23),
    ];
    let back = prop::collection::vec(prop_oneof![0..3usize, 0..40usize], 0..=4);
    let step = (
        gap,
        0..4usize,
        kept,
        new,
        back,
        prop_oneof![Just(0), 0..5usize],
    );
    prop::collection::vec(step, 1..40).prop_map(|steps| {
        let mut asks: Vec<Ask> = Vec::new();
        for (gap, parent, kept, new, back, long) in steps {
            let earlier = asks
                .iter()
                .rev()
                .nth(parent)
                .map_or(&[][..], |ask| &ask.parts);
            let mut parts: Vec<Part> = earlier.iter().take(kept).copied().collect();
            for text in new {
                // The system prompt has up to two blocks.
                let in_head = text > 0 && parts.len() < 2 && parts.iter().all(|part| part.1 > 0);
                parts.push((
                    if in_head { Kind::System } else { Kind::Human },
                    text,
                    100 + 450 * text,
                ));
            }
            let mut places: Vec<usize> = back
                .iter()
                .map(|&back| parts.len().saturating_sub(back))
                .filter(|&at| at > 0)
                .collect();
            places.sort_unstable();
            places.dedup();
            let ttl = |index| if index < long { Ttl::Long } else { Ttl::Short };
            let markers = places
                .into_iter()
                .enumerate()
                .map(|(index, at)| (at, ttl(index)))
                .collect();
            asks.push(Ask {
                markers,
                ..ask(asks.last().map_or(0, |ask| ask.start) + gap, parts)
            });
        }
        asks
    })
}

fn size(parts: &[Part]) -> u64 {
    parts.iter().map(|&(.., tokens)| tokens).sum()
}

/// The longest match with any prompt that was sent within the lifetime.
fn automatic(asks: &[Ask], lifetime: u64, step: u64, minimum: u64) -> Vec<u64> {
    let read = |(index, now): (usize, &Ask)| {
        let live = asks[..index]
            .iter()
            .filter(|old| old.start + lifetime >= now.start);
        let shared = |old: &Ask| {
            old.parts
                .iter()
                .zip(&now.parts)
                .take_while(|(a, b)| a == b)
                .count()
        };
        let longest = live.map(shared).max().unwrap_or(0);
        Some(size(&now.parts[..longest]) / step * step)
            .filter(|&read| read >= minimum)
            .unwrap_or(0)
    };
    asks.iter().enumerate().map(read).collect()
}

/// A queue of blocks, each named by its end and by the parts that reach that far.
fn lru(asks: &[Ask], block: u64, capacity: u64) -> Vec<u64> {
    let mut queue: Vec<(u64, &[Part])> = Vec::new();
    let mut reads = Vec::new();
    for Ask { parts, .. } in asks {
        let mut own = Vec::new();
        for count in 1..=parts.len() {
            let ends = size(&parts[..count - 1]) / block + 1..=size(&parts[..count]) / block;
            own.extend(ends.map(|end| (end, &parts[..count])));
        }
        let hits = own.iter().take_while(|block| queue.contains(block)).count() as u64;
        reads.push(hits.min(size(parts).saturating_sub(1) / block) * block);
        queue.retain(|block| !own.contains(block));
        queue.extend(own.into_iter().rev());
        queue.drain(..queue.len().saturating_sub((capacity / block) as usize));
    }
    reads
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn anthropics_cache_bills_as_the_naive_one(asks in traffic()) {
        let mut biller = Biller::default();
        for (ask, bill) in asks.iter().zip(serve(&rules("anthropic", "claude-sonnet-4-6"), &asks)) {
            let chunk = |(&(kind, text, tokens), place): (&Part, usize)| Chunk {
                id: text * 100 + kind as u64,
                tokens: Tokens(tokens),
                marker: ask.markers.iter().find(|marker| marker.0 == place).map(|marker| marker.1),
            };
            let chunks: Vec<Chunk> = ask.parts.iter().zip(1..).map(chunk).collect();
            prop_assert_eq!(bill, biller.bill(&chunks, time(ask.start), time(ask.first_token)));
            prop_assert_eq!(bill.prompt(), Tokens(size(&ask.parts)));
        }
    }

    #[test]
    fn the_automatic_cache_reads_as_the_naive_one(asks in traffic()) {
        let at_once = Rules { readable: Readable::Start, ..rules("openai", "gpt-4o") };
        prop_assert_eq!(reads(&at_once, &asks), automatic(&asks, 30 * MINUTE, 128, 1_024));
        prop_assert_eq!(reads(&rules("ideal", ""), &asks), automatic(&asks, u64::MAX / 2, 1, 0));
    }

    #[test]
    fn the_automatic_cache_reads_only_from_calls_that_have_begun_to_answer(asks in traffic()) {
        let slow = Rules { readable: Readable::FirstToken, ..rules("ideal", "") };
        for (index, read) in reads(&slow, &asks).into_iter().enumerate() {
            let now = &asks[index];
            let answered = asks[..index].iter().filter(|old| old.first_token <= now.start);
            let known = Vec::from_iter(answered.chain([now]).cloned());
            prop_assert_eq!(Some(read), automatic(&known, u64::MAX / 2, 1, 0).pop());
        }
    }

    #[test]
    fn the_bounded_cache_reads_as_a_queue_of_blocks(asks in traffic(), capacity in 1..30_000u64) {
        let bounded =
            Rules { step: Tokens(256), capacity: Some(Tokens(capacity)), ..rules("self-hosted", "") };
        prop_assert_eq!(reads(&bounded, &asks), lru(&asks, 256, capacity));
    }
}
