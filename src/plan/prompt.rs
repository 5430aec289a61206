//! A body's blocks as a strategy sees them, and where in the body a marker on each would go.

use foldhash::HashMap;
use serde_json::Value;

use super::Planner;
use super::edit::{Target, is_marked};
use crate::provider::Spelling;
use crate::read::json::ParseError;
use crate::read::{Place, PlacedBlock, RawBody};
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
}

impl Prompt {
    pub fn of(body: &Value, is_chat: bool, planner: &Planner<'_>) -> Result<Prompt, ParseError> {
        let json = body.to_string();
        let raw: RawBody<'_> = serde_json::from_str(&json)?;
        let (mut head, history) = raw.placed_blocks()?;
        // Harnesses mark the tool that is listed last, even if the server puts another after it.
        let tools = head.partition_point(|placed| placed.block.kind == Kind::Tool);
        head[..tools].sort_by_key(|placed| placed.block.place);

        let mut builder = Builder {
            body,
            is_chat,
            planner,
            prompt: Prompt::default(),
        };
        for (index, placed) in head.iter().enumerate() {
            let is_first_text = index == tools;
            let opening = if is_first_text {
                builder.stable_bytes(&head[tools..])
            } else {
                None
            };
            builder.add(placed, true, opening.map(|bytes| (bytes, "identity")));
        }
        for placed in &history {
            let opening = builder.scaffold_bytes(placed);
            builder.add(placed, false, opening.map(|bytes| (bytes, Layer::SCAFFOLD)));
        }
        Ok(Prompt {
            top_marker: raw.top_marker()?,
            ..builder.prompt
        })
    }
}

struct Builder<'a> {
    body: &'a Value,
    is_chat: bool,
    planner: &'a Planner<'a>,
    prompt: Prompt,
}

impl Builder<'_> {
    /// How much of the first block of a system prompt all sessions share. Of several blocks in
    /// Anthropic's shape, the first is taken to be stable.
    fn stable_bytes(&self, system: &[PlacedBlock]) -> Option<usize> {
        let first = &system[0].block;
        let prefix = self.planner.stable_prefix;
        if first.place == Place::Text {
            (!prefix.is_empty() && first.text.starts_with(prefix)).then_some(prefix.len())
        } else {
            (!self.is_chat && system.len() > 1).then_some(first.text.len())
        }
    }

    fn scaffold_bytes(&self, PlacedBlock { block, .. }: &PlacedBlock) -> Option<usize> {
        let is_human_text = block.kind == Kind::Human && block.place == Place::Text;
        is_human_text.then(|| self.planner.scaffolds.opening(&block.text))?
    }

    /// Adds a block. If it has an `opening` that never changes, so many bytes become a block of
    /// their own, in the layer named.
    fn add(&mut self, placed: &PlacedBlock, in_head: bool, opening: Option<(usize, &str)>) {
        let parsed = &placed.block;
        let (carry, target) = self.target(placed);
        let block = |text: &str, opens: Boundary, layer: Option<LayerId>| {
            let fragment = parsed.fragment(text, opens, false);
            let content = Some(fragment.content);
            Block {
                kind: parsed.kind,
                opens,
                carry,
                tokens: fragment.estimate,
                layer,
                content,
            }
        };
        let layers = &mut self.prompt.layers;
        let is_system_prompt = in_head && parsed.kind == Kind::System;
        let volatile = is_system_prompt.then(|| layers.id("session", Changes::Session));
        let last = match opening.map(|(bytes, name)| (bytes, layers.id(name, Changes::Never))) {
            Some((bytes, stable)) if bytes < parsed.text.len() => {
                let (opening, rest) = parsed.text.split_at(bytes);
                let cut = Target::Text {
                    pointer: placed.pointer.clone(),
                    end: bytes,
                };
                self.push(block(opening, parsed.opens, Some(stable)), in_head, cut);
                block(rest, Boundary::Cut, volatile)
            }
            Some((_, stable)) => block(&parsed.text, parsed.opens, Some(stable)),
            None => block(&parsed.text, parsed.opens, volatile),
        };
        self.push(last, in_head, target);
        self.prompt
            .recorded
            .extend(parsed.marker.map(|ttl| Marker::new(self.prompt.end, ttl)));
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
    fn target(
        &self,
        PlacedBlock {
            block,
            message,
            pointer,
        }: &PlacedBlock,
    ) -> (Markable, Target) {
        let at = |pointer: &str| self.body.pointer(pointer).unwrap_or(&Value::Null);
        let is_cache_control = self.planner.spelling == Spelling::CacheControl;
        let carry_if = |condition: bool, carry| if condition { carry } else { Markable::No };
        match (block.place, message) {
            // A marker on a chat message itself stands for its end. New markers go there only if
            // the message has no content.
            (Place::Message, _) => {
                let content = &at(pointer)["content"];
                let is_free = content.is_null() || content == "" || block.marker.is_some();
                let carry = carry_if(
                    self.is_chat && is_cache_control && is_free,
                    Markable::Envelope,
                );
                (carry, Target::Object(pointer.clone()))
            }
            // A chat's tool result is marked as a whole, unless its marker is on a part already.
            (_, Some(message))
                if at(message)["role"] == "tool"
                    && !self.planner.marks_parts_only()
                    && (block.marker.is_none() || is_marked(at(message))) =>
            {
                (block.carry, Target::Object(message.clone()))
            }
            (Place::Text, _) => {
                let text = at(pointer).as_str();
                let end = text.map_or(0, str::len);
                (
                    carry_if(text.is_some(), block.carry),
                    Target::Text {
                        pointer: pointer.clone(),
                        end,
                    },
                )
            }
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
