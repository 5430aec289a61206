//! A body's blocks as a strategy sees them, and where in the body a marker on each would go.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde_json::Value;

use super::Job;
use super::edit::{Target, is_marked};
use super::layout::Layout;
use super::piece::takes_markers;
use super::reading::{Reading, holder_of, is_text};
use super::shape::Shape;
use crate::provider::Spelling;
use crate::read::{Place, PlacedBlock};
use crate::trace::{
    Block, Boundary, Chains, Changes, Kind, Layer, LayerId, Layers, Markable, Marker, Prefix,
};
use crate::units::Ttl;

#[derive(Default)]
pub struct Prompt {
    pub chains: Chains,
    pub layers: Layers,
    pub end: Prefix,
    /// The target of each block that can carry a marker.
    pub targets: HashMap<Prefix, Target>,
    /// The markers that the body came with, on its blocks and on the request itself.
    pub recorded: Vec<Marker>,
    pub top_marker: Option<Ttl>,
    /// The TTL of the breakpoint that the provider will add itself, if it will add one.
    pub implicit: Option<Ttl>,
}

/// The layers of a block, each with the byte at which it ends. The last takes all the rest.
type Ends = Vec<(Option<LayerId>, usize)>;

impl Prompt {
    /// With a tail, the prompt ends at the block of the history that the tail is to follow.
    pub(super) fn of(
        body: &Value,
        reading: &Reading,
        layout: Layout,
        tail_after: Option<usize>,
        job: &Job<'_>,
    ) -> Prompt {
        let mut builder = Builder {
            body,
            job,
            has_layers: layout.spans.is_some(),
            prompt: Prompt {
                layers: layout.layers,
                top_marker: reading.top_marker,
                implicit: reading.implicit.filter(|_| job.rules.implicit),
                ..Prompt::default()
            },
        };
        // Harnesses mark the tool that is listed last, even if the server puts another after it.
        let mut tools = Vec::from_iter(&reading.tools);
        tools.sort_by_key(|placed| placed.block.place);
        let layer = builder.layer(Layer::TOOLS, Changes::Never);
        for placed in tools {
            builder.add(placed, true, vec![(layer, 0)]);
        }
        let mut spans = layout.spans.map(VecDeque::from);
        for (index, placed) in reading.system.iter().enumerate() {
            let ends = match &mut spans {
                Some(spans) => take_ends(spans, placed.block.text.len()),
                None => builder.declared_ends(index, &reading.system),
            };
            builder.add(placed, true, ends);
        }
        let length = tail_after.map_or(reading.history.len(), |index| index + 1);
        for (index, placed) in reading.history[..length].iter().enumerate() {
            if index == 0 && layout.prefill.is_some() {
                builder.add(placed, true, vec![(layout.prefill, 0)]);
                continue;
            }
            let scaffold = builder.scaffold_bytes(placed);
            let scaffold =
                scaffold.map(|end| (builder.layer(Layer::SCAFFOLD, Changes::Never), end));
            builder.add(
                placed,
                false,
                scaffold.into_iter().chain([(None, 0)]).collect(),
            );
        }
        builder.prompt
    }
}

/// Takes the spans of the next block, which has so many `bytes`.
fn take_ends(spans: &mut VecDeque<(LayerId, usize)>, bytes: usize) -> Ends {
    let mut ends = Vec::new();
    let mut end = 0;
    while let Some((layer, length)) = spans.pop_front_if(|_| end < bytes) {
        end += length;
        ends.push((Some(layer), end));
    }
    ends
}

struct Builder<'a> {
    body: &'a Value,
    job: &'a Job<'a>,
    has_layers: bool,
    prompt: Prompt,
}

impl Builder<'_> {
    fn layer(&mut self, name: &str, changes: Changes) -> Option<LayerId> {
        Some(self.prompt.layers.id(name, changes))
    }

    /// Without known layers, the stable prefix says how much of a system prompt all sessions share.
    /// Of several blocks in Anthropic's shape, the first is taken to be stable.
    fn declared_ends(&mut self, index: usize, system: &[PlacedBlock]) -> Ends {
        let first = &system[0].block;
        let prefix = self.job.planner.stable_prefix;
        let stable = if index > 0 {
            None
        } else if first.place == Place::Text {
            (!prefix.is_empty() && first.text.starts_with(prefix)).then_some(prefix.len())
        } else {
            (self.job.shape != Shape::Chat && system.len() > 1).then_some(first.text.len())
        };
        let stable = stable.map(|end| (self.layer("identity", Changes::Never), end));
        let rest = (self.layer("session", Changes::Session), 0);
        stable.into_iter().chain([rest]).collect()
    }

    fn scaffold_bytes(&self, PlacedBlock { block, .. }: &PlacedBlock) -> Option<usize> {
        if block.kind != Kind::Human {
            return None;
        }
        let planner = self.job.planner;
        let declared = planner.scaffolds.opening(&block.text);
        let mut known = planner.locator.landmarks.scaffold.iter();
        declared
            .filter(|_| block.place == Place::Text)
            .or_else(|| Some(known.find(|it| it.opens(&block.text))?.bytes))
    }

    /// Adds a block, as one for each of its layers.
    fn add(&mut self, placed: &PlacedBlock, in_head: bool, ends: Ends) {
        let parsed = &placed.block;
        let (carry, target) = self.target(placed);
        let (holder, part) = holder_of(placed);
        // Anthropic refuses a part that is only white space, so no cut between layers may leave one.
        // A declared opening is cut just where it ends, as Hermes cuts it.
        let has_layers = self.has_layers;
        let is_part = |text: &str| !(if has_layers { text.trim() } else { text }).is_empty();
        let can_cut = |start: usize, end: usize| {
            let sides = [parsed.text.get(start..end), parsed.text.get(end..)];
            sides.iter().all(|it| it.is_some_and(is_part))
        };
        let mut start = 0;
        let mut ends = ends.into_iter().peekable();
        loop {
            let (layer, end) = ends.next().unwrap_or_default();
            let is_cut = ends.peek().is_some() && can_cut(start, end) && is_text(placed, self.body);
            if ends.peek().is_some() && parsed.text.get(start..end).is_some_and(|it| !is_part(it)) {
                continue;
            }
            let end = if is_cut { end } else { parsed.text.len() };
            let opens = if start == 0 {
                parsed.opens
            } else {
                Boundary::Cut
            };
            let fragment = parsed.fragment(&parsed.text[start..end], opens, false);
            let block = Block {
                kind: parsed.kind,
                opens,
                carry,
                tokens: fragment.estimate,
                layer,
                content: Some(fragment.content),
            };
            let target = if is_cut && target != Target::Nowhere {
                let pointer = holder.to_owned();
                Target::Text { pointer, part, end }
            } else {
                target.clone()
            };
            self.push(block, in_head, target);
            if !is_cut {
                break;
            }
            start = end;
        }
        let marker = parsed.marker.map(|ttl| Marker::new(self.prompt.end, ttl));
        self.prompt.recorded.extend(marker);
    }

    fn push(&mut self, block: Block, in_head: bool, target: Target) {
        let Prompt {
            chains,
            end,
            targets,
            ..
        } = &mut self.prompt;
        let span = if in_head {
            &mut end.head
        } else {
            &mut end.history
        };
        *span = chains.push_new(*span, block);
        targets.insert(*end, target);
    }

    /// Whether a block can carry a marker in this body's shape and spelling, and where it would go.
    fn target(&self, placed: &PlacedBlock) -> (Markable, Target) {
        let PlacedBlock {
            block,
            message,
            pointer,
        } = placed;
        let job = self.job;
        let at = |pointer: &str| self.body.pointer(pointer).unwrap_or(&Value::Null);
        let is_cache_control = job.spelling == Spelling::CacheControl;
        let carry_if = |condition: bool, carry| if condition { carry } else { Markable::No };
        let text_at = |pointer: String| {
            let text = at(&pointer).as_str().filter(|text| !text.is_empty());
            let (part, end) = (0, text.map_or(0, str::len));
            let carry = carry_if(text.is_some(), block.carry);
            (carry, Target::Text { pointer, part, end })
        };
        let is_responses = job.shape == Shape::Responses;
        match (block.place, message) {
            _ if !takes_markers(pointer) => (block.carry, Target::Nowhere),
            // The Responses API takes markers on input only: on its text, and on a tool's output.
            (Place::Message, _) if is_responses && block.kind == Kind::ToolResult => {
                match at(pointer)["output"].as_array().map(Vec::len) {
                    Some(parts @ 1..) => {
                        let last = format!("{pointer}/output/{}", parts - 1);
                        (block.carry, Target::Object(last))
                    }
                    _ => text_at(format!("{pointer}/output")),
                }
            }
            _ if is_responses && block.kind == Kind::Assistant => (Markable::No, Target::Nowhere),
            // A marker on a chat message itself stands for its end. New markers go there only if
            // the message has no content.
            (Place::Message, _) => {
                let content = &at(pointer)["content"];
                let is_free = content.is_null() || content == "" || block.marker.is_some();
                let carry = carry_if(
                    job.shape == Shape::Chat && is_cache_control && is_free,
                    Markable::Envelope,
                );
                (carry, Target::Object(pointer.clone()))
            }
            // A chat's tool result is marked as a whole, unless its marker is on a part already.
            (_, Some(message))
                if at(message)["role"] == "tool"
                    && !job.marks_parts_only()
                    && (block.marker.is_none() || is_marked(at(message))) =>
            {
                (block.carry, Target::Object(message.clone()))
            }
            (Place::Text, _) => text_at(pointer.clone()),
            (Place::Part(_), _) => {
                let takes_it =
                    at(pointer).is_object() && (block.kind != Kind::Tool || is_cache_control);
                (
                    carry_if(takes_it, block.carry),
                    Target::Object(pointer.clone()),
                )
            }
        }
    }
}
