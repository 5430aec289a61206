//! Prompts from stored traces. Equal hashes are one block, so that traces from many machines share
//! what their requests shared.

use std::sync::Arc;

use foldhash::HashMap;

use crate::read::StoredPrompt;
use crate::trace::stored::{self, Place};
use crate::trace::{Block, BlockId, Content, Digest, Kind, Layers, Markable, Marker, Markers};
use crate::trace::{Boundary, Name, Node, Prefix, PromptName, Trace};
use crate::units::Tokens;

/// What a provider sees of a block.
type Sent = (Digest, Kind, Boundary, Markable);

#[derive(Default)]
struct Importer {
    /// One text can be in two layers, each with a size of its own.
    blocks: HashMap<(Sent, Option<Name>), BlockId>,
    /// Prompts that begin alike share a prefix, whatever their traces call its layers.
    after: HashMap<(Node, Sent), BlockId>,
    /// For each file, the node of each of its blocks.
    files: HashMap<*const stored::Block, Vec<Node>>,
}

pub(super) fn build(trace: &mut Trace, prompts: Vec<(usize, Box<StoredPrompt>)>) {
    let mut importer = Importer::default();
    for (_, stored) in &prompts {
        importer.import(&stored.blocks, trace);
    }
    let Trace {
        chains,
        requests,
        layers,
        ..
    } = trace;
    for (index, stored) in &prompts {
        let nodes = &importer.files[&stored.blocks.as_ptr()];
        let prompt = &stored.prompt;
        let at = |[head, history]: Place| Prefix {
            head: nodes[head as usize],
            history: nodes[history as usize],
        };
        let markers = prompt
            .markers
            .iter()
            .map(|&(place, ttl)| Marker::new(at(place), ttl));
        let mut placed: Vec<Marker> = markers
            .filter(|marker| chains.contains(at(prompt.end), marker.at))
            .collect();
        placed.sort_by_key(|marker| chains.order(marker.at));
        let request = &mut requests[*index];
        request.prompt = at(prompt.end);
        if let Some(name) = prompt.name.clone() {
            layers.set_prompt(
                request.prompt.head,
                PromptName {
                    name,
                    is_quoted: false,
                },
            );
        }
        request.size = Tokens(prompt.tokens.into());
        request.markers = Markers {
            placed,
            implicit: prompt.implicit,
        };
        request.explicit_cache = prompt.explicit_cache.is_some();
        request.is_chat = prompt.chat;
        request.is_converse = prompt.converse;
        request.head_with_instructions = prompt.head_with_instructions.map(|n| nodes[n as usize]);
    }
}

impl Importer {
    fn import(&mut self, file: &[stored::Block], trace: &mut Trace) {
        let Trace {
            chains,
            layers,
            calibration,
            ..
        } = trace;
        self.files.entry(file.as_ptr()).or_insert_with(|| {
            let mut nodes = vec![Node::ROOT];
            for stored in file {
                let key = (stored.sha256, stored.kind, stored.opens, stored.carry);
                let new = || chains.add_block(block(stored, layers));
                let parent = nodes[stored.after as usize];
                let layer = stored.layer.as_ref().map(|(name, _)| name.clone());
                let known = || *self.blocks.entry((key, layer)).or_insert_with(new);
                let id = *self.after.entry((parent, key)).or_insert_with(known);
                if let Some(tokens) = stored.blind_tokens {
                    calibration
                        .blind_sizes
                        .entry(id)
                        .or_insert(Tokens(tokens.into()));
                }
                nodes.push(chains.push(parent, id));
            }
            nodes
        });
    }
}

fn block(stored: &stored::Block, layers: &mut Layers) -> Block {
    let content = |bytes| Content {
        digest: stored.sha256,
        bytes: bytes as usize,
        label: stored.label.clone(),
        text: None,
    };
    Block {
        kind: stored.kind,
        opens: stored.opens,
        carry: stored.carry,
        tokens: Tokens(stored.tokens.into()),
        layer: stored.layer.as_ref().map(|(name, changes)| {
            let layer = layers.id(name, *changes);
            layers.restrict(layer, stored.fresh, stored.pinned);
            for role in &stored.roles {
                layers.add_role(layer, role);
            }
            layer
        }),
        content: stored.bytes.map(content).map(Arc::new),
    }
}
