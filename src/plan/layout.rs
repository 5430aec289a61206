//! Moving and freezing the layers of one body.
//!
//! The body becomes a trace of one request, and the replay's own [`Placer`] decides where each of its
//! pieces goes. What it froze and what it sent with a turn are then kept for the next request.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::edit::{self, Beside};
use super::memory::Conversation;
use super::piece::{self, Marked, Writer};
use super::reading::Reading;
use super::sketch::Sketch;
use super::{Job, obstacles};
use crate::infer::Located;
use crate::read::PlacedBlock;
use crate::strategy::assemble::{Placer, Sending};
use crate::strategy::{Place, Refresh};
use crate::trace::{
    Agent, BlockId, Boundary, Content, Kind, LayerId, Layers, Node, Prefix, place_in_head,
};
use crate::units::{Tokens, Ttl};
use crate::warning::Warning;

/// What marking needs to know of a body whose layers have been placed.
#[derive(Default)]
pub struct Layout {
    pub layers: Layers,
    /// The layers of the system prompt, each with its length in bytes. `None` if none is known.
    pub spans: Option<Vec<(LayerId, usize)>>,
    /// Whether it is known how often each of them changes.
    pub knows_rates: bool,
    /// The last layer of the text that now opens the history, if any was put there.
    pub prefill: Option<LayerId>,
    /// The text that is to follow the last marker.
    pub tail: String,
    /// Who sends such a prompt, if its landmarks say.
    pub agent: Option<Agent>,
}

impl Job<'_> {
    /// Places the layers, or says why not and leaves the body as it is.
    pub(super) fn lay_out(
        &self,
        body: &mut Value,
        reading: &Reading,
        warnings: &mut Vec<Warning>,
    ) -> Result<Layout, String> {
        let texts = Vec::from_iter(reading.system.iter().map(|it| &*it.block.text));
        let located = self.planner.locator.locate(&texts);
        let mut doubts = obstacles::of_layers(self, body, reading, &located)?;
        let old = piece::pieces(body, reading, &located.stretches).ok_or(obstacles::ODD_FORM)?;

        let mut sketch = Sketch::default();
        for layer in self.planner.locator.findable(located.prompt.is_some()) {
            sketch.layer(&layer);
        }
        let nodes = sketch.head(&old);
        sketch.add_history(&reading.history);
        let lasting = sketch.lasting_end(reading);
        let agent = self.agent(located.agent);
        let key = self.conversation_key(reading, &located, agent);
        let recalled = key.and_then(|key| self.planner.memory.recall(key));
        let is_new = recalled.is_none();
        let mut conversation = recalled.unwrap_or_default();
        let sending = Sending {
            prompt: Prefix {
                head: nodes.last().copied().unwrap_or_default(),
                history: sketch.history.last().map(|it| it.0).unwrap_or_default(),
            },
            lasting_history: lasting.map(|it| sketch.history[it].0).unwrap_or_default(),
            is_turn: is_turn(&reading.history),
            agent,
            window: Tokens::ZERO,
        };
        let mut placer = Placer::new(&self.rules_of_place);
        let placed = sketch.place(&mut placer, &sending, &mut conversation);
        doubts.extend(obstacles::of_placement(
            self,
            body,
            reading,
            &placed,
            &conversation,
            is_new,
        )?);
        warnings.extend(doubts.into_iter().chain(placer.overruled()));

        let new = sketch.trace.chains.between(Node::ROOT, placed.head);
        let is_prefill = |&id: &BlockId| sketch.trace.chains.block(id).kind == Kind::Other;
        let (new, prefill) = new.split_at(new.partition_point(|id| !is_prefill(id)));
        if let Some(end) = lasting.filter(|_| !placed.with_turn.is_empty()) {
            let fresh = sketch.pieces(&placed.with_turn);
            let added = conversation.additions.entry(sketch.history[end].1);
            let added = added.or_default();
            // A request that is sent again gets the newer text in place of the older.
            added.retain(|old| fresh.iter().all(|new| new.layer != old.layer));
            added.extend(fresh);
        }
        self.add_to_history(body, reading, &sketch, &conversation, prefill);
        let spans = self.write_head(body, reading, &sketch, (&old, &nodes), (new, placed.head));
        if let Some(key) = key.filter(|_| !conversation.snapshots.is_empty()) {
            self.planner.memory.keep(key, conversation);
        }
        let knows_layers = located.stretches.iter().any(|it| it.layer.is_some());
        Ok(Layout {
            spans: knows_layers.then_some(spans),
            knows_rates: located
                .stretches
                .iter()
                .all(|it| it.layer.as_ref().is_some_and(|it| it.changes.is_some())),
            prefill: prefill.last().and_then(|&id| sketch.block(id).layer),
            tail: piece::joined(&sketch.pieces(&placed.tail)),
            agent: located.agent,
            layers: sketch.trace.layers,
        })
    }

    /// A session may hold several conversations, and none may get another's text. Only the main
    /// agent's goes on when its opening message changes, as it does in a replay, until a compaction.
    fn conversation_key(&self, reading: &Reading, located: &Located, agent: Agent) -> Option<u128> {
        let session = self.session.filter(|_| !reading.system.is_empty())?;
        let holds_for_turns = |rule: &Place| rule.refresh == Refresh::Turn;
        let is_one_line = (agent, located.agent) == (Agent::Main, Some(Agent::Main))
            && !self.rules_of_place.iter().any(holds_for_turns);
        let blocks = || reading.history.iter().map(|placed| &placed.block);
        let summary = blocks().rfind(|block| {
            block.holds.summary || block.label.as_deref() == Some(Content::COMPACTION)
        });
        let opening = summary.or(blocks().next().filter(|_| !is_one_line));
        let opening = opening.map(|block| xxh3_128(block.text.as_bytes()));
        let key = format!("{:?} {opening:?} {session}", located.prompt);
        Some(xxh3_128(key.as_bytes()))
    }

    /// Adds what was sent with each turn so far, and the `prefill`.
    fn add_to_history(
        &self,
        body: &mut Value,
        reading: &Reading,
        sketch: &Sketch,
        conversation: &Conversation,
        prefill: &[BlockId],
    ) {
        // Each addition moves what follows it, so the last goes in first.
        for (placed, (_, anchor)) in reading.history.iter().zip(&sketch.history).rev() {
            let added = conversation.additions.get(anchor);
            if let Some(added) = added.filter(|_| placed.block.kind != Kind::Thinking) {
                let text = piece::joined(added);
                edit::add_text(body, self.shape, placed, Beside::After, &text);
            }
        }
        if let Some(first) = reading.history.first() {
            let text = piece::joined(&sketch.pieces(prefill));
            edit::add_text(body, self.shape, first, Beside::Before, &text);
        }
    }

    /// Writes the tools and the system prompt where they differ, and gives the spans of the latter.
    fn write_head(
        &self,
        body: &mut Value,
        reading: &Reading,
        sketch: &Sketch,
        (old, old_nodes): (&[Marked<Ttl>], &[Node]),
        (new, new_head): (&[BlockId], Node),
    ) -> Vec<(LayerId, usize)> {
        let chains = &sketch.trace.chains;
        let mut marked = Vec::from_iter(sketch.pieces(new).into_iter().map(|it| (it, None)));
        let old_head = old_nodes.last().copied().unwrap_or_default();
        for ((_, ttl), &at) in old.iter().zip(old_nodes) {
            if let Some(ttl) = ttl.filter(|_| self.keeps_recorded_markers())
                && let Some(at) = place_in_head(at, old_head, new_head, chains)
                && let Some((_, marker)) = marked.get_mut(chains.depth(at) as usize - 1)
            {
                *marker = Some((self.spelling.key(), self.spelling.marker(ttl, self.rules)));
            }
        }
        let old_ids = Vec::from_iter(old_nodes.iter().map(|&node| chains.id_at(node)));
        let is_tool = |&id: &BlockId| chains.block(id).kind == Kind::Tool;
        let [old_tools, tools] = [&old_ids[..], new].map(|ids| ids.partition_point(is_tool));
        let mut writer = Writer {
            body,
            shape: self.shape,
            reading,
        };
        if old_ids[..old_tools] != new[..tools] {
            writer.tools(&old[..old_tools], &marked[..tools]);
        }
        let lengths = if old_ids[old_tools..] == new[tools..] {
            Vec::from_iter(marked[tools..].iter().map(|(piece, _)| piece.text.len()))
        } else {
            writer.system(&marked[tools..])
        };
        let layers = new[tools..].iter().filter_map(|&id| chains.block(id).layer);
        layers.zip(lengths).collect()
    }
}

/// Whether the last message that is no instruction is a person's.
fn is_turn(history: &[PlacedBlock]) -> bool {
    let blocks = history.iter().map(|placed| &placed.block);
    let mut openers = blocks.filter(|block| block.opens == Boundary::Message);
    let last = openers.rfind(|block| !matches!(block.kind, Kind::System | Kind::Other));
    last.is_none_or(|block| block.kind == Kind::Human)
}
