//! The layers that a strategy can select, and how each behaves.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::Selection;
use crate::trace::{BlockId, Changes, LayerId, Name, Node};
use crate::units::Tokens;

#[derive(Debug, Serialize)]
pub struct Layout {
    /// In order of first appearance, which is prompt order.
    pub layers: Vec<LayerUse>,
}

#[derive(Debug, Serialize)]
pub struct LayerUse {
    pub name: Name,
    pub changes: Changes,
    /// The mean, over the requests that have it.
    pub tokens: Tokens,
    pub requests: usize,
    /// How many different contents it had.
    pub versions: usize,
    /// A layer file forbids freezing it.
    pub fresh: bool,
    /// A layer file forbids moving it.
    pub pinned: bool,
}

pub fn layers(selection: &Selection<'_>) -> Layout {
    let chains = &selection.trace.chains;
    let mut found: Vec<(LayerId, Tokens, usize, HashSet<Vec<BlockId>>)> = Vec::new();
    let mut uses: HashMap<Node, usize> = HashMap::default();
    selection
        .requests()
        .for_each(|(_, request)| *uses.entry(request.prompt.head).or_default() += 1);
    for (_, request) in selection.requests() {
        let Some(count) = uses.remove(&request.prompt.head) else {
            continue;
        };
        let mut blocks = chains.between(Node::ROOT, request.prompt.head);
        while let Some(layer) = blocks.iter().find_map(|&block| chains.block(block).layer) {
            let own: Vec<BlockId> = blocks
                .extract_if(.., |block| chains.block(*block).layer == Some(layer))
                .collect();
            let place = found
                .iter()
                .position(|known| known.0 == layer)
                .unwrap_or_else(|| {
                    found.push((layer, Tokens::ZERO, 0, HashSet::default()));
                    found.len() - 1
                });
            let (_, tokens, requests, versions) = &mut found[place];
            *tokens += own
                .iter()
                .map(|&block| chains.block(block).tokens)
                .sum::<Tokens>()
                .times(count as f64);
            *requests += count;
            versions.insert(own);
        }
    }
    let layers = found.into_iter().map(|(id, tokens, requests, versions)| {
        let layer = selection.trace.layers.get(id);
        let tokens = tokens.times(1.0 / requests as f64);
        LayerUse {
            name: layer.name.clone(),
            changes: layer.changes,
            tokens,
            requests,
            versions: versions.len(),
            fresh: layer.fresh,
            pinned: layer.pinned,
        }
    });
    Layout {
        layers: layers.collect(),
    }
}
