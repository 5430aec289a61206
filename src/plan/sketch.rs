//! One request as a trace, which is what the replay's [`Placer`] works on.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::memory::{Anchor, Conversation};
use super::piece::{Marked, Piece};
use super::reading::Reading;
use crate::infer::Described;
use crate::read::PlacedBlock;
use crate::strategy::assemble::{Placed, Placer, Sending, lasting_history};
use crate::trace::{Block, BlockId, Changes, Content, Digest, Kind, Layer, LayerId, Node, Trace};
use crate::units::{Tokens, Ttl};

#[derive(Default)]
pub struct Sketch {
    pub trace: Trace,
    /// Equal pieces are one block. A block that is made of another keeps its digest.
    blocks: HashMap<Digest, (BlockId, Arc<Piece>)>,
    /// The end of each block of the history.
    pub history: Vec<(Node, Anchor)>,
}

impl Sketch {
    /// A layer whose rate nobody has measured is not taken to be shared between sessions.
    pub fn layer(&mut self, layer: &Described) -> LayerId {
        let layers = &mut self.trace.layers;
        let id = layers.id(&layer.name, layer.changes.unwrap_or(Changes::Session));
        layers.restrict(id, layer.fresh, layer.pinned);
        layer.roles.iter().for_each(|it| layers.add_role(id, it));
        id
    }

    pub fn block(&self, id: BlockId) -> &Block {
        self.trace.chains.block(id)
    }

    fn add(&mut self, piece: &Arc<Piece>) -> BlockId {
        let layer = match (&piece.layer, piece.kind) {
            (_, Kind::Tool) => self.trace.layers.id(Layer::TOOLS, Changes::Never),
            (Some(layer), _) => self.layer(layer),
            (None, _) => self.trace.layers.id("", Changes::Session),
        };
        let place = format!("{layer:?} {} {}", piece.opens_block, piece.holder);
        let digest = Digest::of_all([&place, &piece.text].map(|it| Digest::of(it.as_bytes())));
        let new = || {
            let content = Content {
                digest,
                bytes: piece.text.len(),
                label: piece.label.clone(),
                text: Some(piece.text.as_str().into()),
            };
            let block = Block {
                layer: Some(layer),
                content: Some(Arc::new(content)),
                ..Block::opaque(piece.kind, Tokens::ZERO)
            };
            (self.trace.chains.add_block(block), piece.clone())
        };
        self.blocks.entry(digest).or_insert_with(new).0
    }

    fn piece(&self, id: BlockId) -> Option<Arc<Piece>> {
        let digest = self.block(id).content.as_ref()?.digest;
        Some(self.blocks.get(&digest)?.1.clone())
    }

    pub fn pieces(&self, ids: &[BlockId]) -> Vec<Arc<Piece>> {
        ids.iter().filter_map(|&id| self.piece(id)).collect()
    }

    /// The end of each piece of a head.
    pub fn head(&mut self, pieces: &[Marked<Ttl>]) -> Vec<Node> {
        let mut end = Node::ROOT;
        let push = |(piece, _): &Marked<Ttl>| {
            let block = self.add(piece);
            end = self.trace.chains.push(end, block);
            end
        };
        pieces.iter().map(push).collect()
    }

    /// Clients often drop the thinking of earlier turns, so that is no part of an anchor.
    pub fn add_history(&mut self, history: &[PlacedBlock]) {
        let (mut end, mut anchor) = (Node::ROOT, 0);
        for PlacedBlock { block, .. } in history {
            let content = block.fragment(&block.text, block.opens, false).content;
            if block.kind != Kind::Thinking {
                let before = Anchor::to_le_bytes(anchor);
                anchor = xxh3_128(&[&before[..], &content.digest.0].concat());
            }
            let block = Block {
                content: Some(content),
                ..Block::opaque(block.kind, Tokens::ZERO)
            };
            end = self.trace.chains.push_new(end, block);
            self.history.push((end, anchor));
        }
    }

    /// The index of the last block of input that the application will send again.
    pub fn lasting_end(&self, reading: &Reading) -> Option<usize> {
        let input = &reading.history[..=reading.input_end()?];
        let marked = input.iter().rposition(|it| it.block.marker.is_some());
        let marked = marked.map(|index| self.history[index].0);
        let chains = &self.trace.chains;
        let end = lasting_history(self.history[input.len() - 1].0, None, marked, chains);
        Some(chains.depth(end) as usize - 1)
    }

    /// Runs the placer with what a conversation has frozen and added so far, and updates that.
    pub fn place(
        &mut self,
        placer: &mut Placer<'_>,
        sending: &Sending,
        conversation: &mut Conversation,
    ) -> Placed {
        let history = std::mem::take(&mut self.history);
        let mut snapshots = conversation.snapshots.converted(
            |piece| Some(self.add(piece)),
            |&anchor| history.iter().find(|it| it.1 == anchor).map(|it| it.0),
        );
        let Trace { chains, layers, .. } = &mut self.trace;
        let placed = placer.place(sending, &mut snapshots, chains, layers);
        conversation.snapshots = snapshots.converted(
            |&id| self.piece(id),
            |&node| history.iter().find(|it| it.0 == node).map(|it| it.1),
        );
        self.history = history;
        placed
    }
}
