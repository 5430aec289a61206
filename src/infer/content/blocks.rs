//! Joining a body's pieces into blocks, cut only where a marker or a layer could need it.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::Marked;
use super::layers::Layered;
use crate::read::{ContentStore, Fragment, List, MarkedFragment};
use crate::trace::{
    Block, BlockId, Boundary, Chains, Changes, Content, Digest, Kind, Layer, LayerId, Layers,
};
use crate::units::Ttl;

/// A shorter shared opening is not worth a marker.
const SCAFFOLD_BYTES: usize = 1_024;

/// A hash of a run of pieces, and of how they stand in their message.
pub(super) fn extend_key(key: u128, fragment: &Fragment) -> u128 {
    let digest = u128::from_le_bytes(std::array::from_fn(|index| {
        fragment.content.digest.0[index]
    }));
    let role =
        (fragment.kind as u128) << 8 | (fragment.opens as u128) << 4 | fragment.carry as u128;
    (key.rotate_left(29) ^ digest ^ role).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
}

pub(super) fn key_of(parts: &[MarkedFragment]) -> u128 {
    parts
        .iter()
        .fold(0, |key, part| extend_key(key, &part.fragment))
}

/// The parts of each content block.
fn content_blocks(parts: &[MarkedFragment]) -> impl Iterator<Item = &[MarkedFragment]> {
    parts.chunk_by(|_, next| next.fragment.opens == Boundary::Cut)
}

pub(super) struct Blocks {
    /// Equal text in two layers of a system prompt is two blocks.
    known: HashMap<(u128, Option<LayerId>), BlockId>,
    /// The block of a system prompt that follows each beginning, by a hash of both.
    after: HashMap<u128, BlockId>,
    /// How many distinct long messages open with each run of lines.
    openings: HashMap<u128, usize>,
    /// For each long message, how many of its lines are a scaffold.
    scaffolds: HashMap<u128, usize>,
}

impl Blocks {
    pub fn new(histories: impl Iterator<Item = List>, store: &ContentStore) -> Blocks {
        let mut openings = HashMap::default();
        let mut seen = HashSet::default();
        let mut lists = HashSet::default();
        let items = histories.flat_map(|history| {
            let (_, items) = store.items_after(history, |list| lists.contains(&list));
            lists.extend(items.iter().map(|&(list, _)| list));
            items
        });
        for (_, parts) in items {
            let long = content_blocks(&parts)
                .filter(|block| block.len() > 1 && block[0].fragment.kind == Kind::Human);
            for block in long.filter(|block| seen.insert(key_of(block))) {
                block.iter().fold(0, |key, part| {
                    let key = extend_key(key, &part.fragment);
                    *openings.entry(key).or_default() += 1;
                    key
                });
            }
        }
        Blocks {
            known: HashMap::default(),
            after: HashMap::default(),
            openings,
            scaffolds: HashMap::default(),
        }
    }

    pub fn settings(&mut self, fragment: &Arc<Fragment>, chains: &mut Chains) -> BlockId {
        self.block(
            &[MarkedFragment {
                fragment: fragment.clone(),
                marker: None,
            }],
            None,
            chains,
        )
        .0
    }

    /// Two prompts that begin with the same text share a cache, so they get the same blocks for it,
    /// even if it was found to be another layer in the second.
    pub fn head(&mut self, layered: &Layered, chains: &mut Chains) -> Vec<Marked> {
        let mut beginning: u128 = 0;
        let block = |(run, layer): &(Range<usize>, LayerId)| {
            let parts = &layered.parts[run.clone()];
            let key = key_of(parts);
            beginning = xxh3_128([beginning, key].map(u128::to_le_bytes).as_flattened());
            let block = self.after.entry(beginning).or_insert_with(|| {
                let known = self.known.entry((key, Some(*layer)));
                *known.or_insert_with(|| chains.add_block(new_block(parts, Some(*layer))))
            });
            (*block, marker_of(parts))
        };
        layered.runs.iter().map(block).collect()
    }

    pub fn history(
        &mut self,
        parts: &[MarkedFragment],
        chains: &mut Chains,
        layers: &mut Layers,
    ) -> Vec<Marked> {
        let mut blocks = Vec::new();
        for block in content_blocks(parts) {
            let (scaffold, rest) = block.split_at(if block.len() > 1 {
                self.scaffold(block)
            } else {
                0
            });
            if !scaffold.is_empty() {
                blocks.push(self.block(
                    scaffold,
                    Some(layers.id(Layer::SCAFFOLD, Changes::Never)),
                    chains,
                ));
            }
            blocks.push(self.block(rest, None, chains));
        }
        blocks
    }

    /// The opening of a message that a marker would save most on: its size times its repeats.
    fn scaffold(&mut self, block: &[MarkedFragment]) -> usize {
        *self.scaffolds.entry(key_of(block)).or_insert_with(|| {
            let mut key = 0;
            let mut bytes = 0;
            let mut best = (0, 0);
            for (part, lines) in block[..block.len() - 1].iter().zip(1..) {
                key = extend_key(key, &part.fragment);
                bytes += part.fragment.content.bytes;
                let saved = bytes * self.openings.get(&key).map_or(0, |count| count - 1);
                if bytes >= SCAFFOLD_BYTES && saved > best.0 {
                    best = (saved, lines);
                }
            }
            best.1
        })
    }

    /// The block for a run of parts of a message, which is not empty.
    fn block(
        &mut self,
        parts: &[MarkedFragment],
        layer: Option<LayerId>,
        chains: &mut Chains,
    ) -> Marked {
        let known = self.known.entry((key_of(parts), None));
        let block = known.or_insert_with(|| chains.add_block(new_block(parts, layer)));
        (*block, marker_of(parts))
    }
}

fn marker_of(parts: &[MarkedFragment]) -> Option<Ttl> {
    parts.last().and_then(|part| part.marker)
}

/// A block of some parts, which are not empty. Its size is an estimate for now.
fn new_block(parts: &[MarkedFragment], layer: Option<LayerId>) -> Block {
    let contents = || parts.iter().map(|part| &part.fragment.content);
    let content = match parts {
        [only] => only.fragment.content.clone(),
        _ => Arc::new(Content {
            digest: Digest::of_all(contents().map(|content| content.digest)),
            bytes: contents().map(|content| content.bytes).sum(),
            label: None,
            text: contents()
                .map(|content| content.text.as_deref())
                .collect::<Option<String>>()
                .map(Box::from),
        }),
    };
    let first = &parts[0].fragment;
    Block {
        kind: first.kind,
        opens: first.opens,
        carry: first.carry,
        tokens: parts.iter().map(|part| part.fragment.estimate).sum(),
        layer,
        content: Some(content),
    }
}
