//! A request body as blocks, and where each ends in it.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::Planner;
use super::content::Spot;
use crate::provider::Spelling;
use crate::trace::{
    Block, Boundary, Chains, Changes, Content, Digest, Kind, Layer, LayerId, Layers, Markable,
    Marker, Prefix,
};
use crate::units::{Tokens, Ttl};

#[derive(Clone, Copy)]
pub enum Location {
    Tool(usize),
    Message(usize, Spot),
}

#[derive(Default)]
pub struct Sketch {
    /// Whether the body has OpenAI's chat shape.
    pub is_chat: bool,
    pub chains: Chains,
    pub layers: Layers,
    pub prompt: Prefix,
    pub locations: HashMap<Prefix, Location>,
    /// The markers that the body came with.
    pub recorded: Vec<Marker>,
}

impl Sketch {
    pub fn add_tool(
        &mut self,
        planner: &Planner<'_>,
        index: usize,
        tool: &Value,
        had: Option<Ttl>,
    ) {
        let can_carry = tool.is_object()
            && tool["defer_loading"] != true
            && planner.spelling == Spelling::CacheControl;
        let block = Block { carry: carry(can_carry), ..block(Kind::Tool, Boundary::Block) };
        self.push(true, block, Location::Tool(index));
        self.recorded.extend(had.map(|ttl| Marker::new(self.prompt, ttl)));
    }

    /// `had` gives the markers of the message that a strategy may keep.
    pub fn add_message(
        &mut self,
        planner: &Planner<'_>,
        index: usize,
        message: &Value,
        had: &[(Spot, Ttl)],
    ) {
        let kind = match message["role"].as_str().unwrap_or_default() {
            "system" | "developer" => Kind::System,
            "user" => Kind::Human,
            "assistant" => Kind::Assistant,
            "tool" => Kind::ToolResult,
            _ => Kind::Other,
        };
        let (is_chat, in_head) = (self.is_chat, kind == Kind::System && self.prompt.is_in_head());
        let [stable, volatile] = [("identity", Changes::Never), ("session", Changes::Session)]
            .map(|(name, changes)| self.layers.id(name, changes));
        let scaffold = self.layers.id(Layer::SCAFFOLD, Changes::Never);
        let had_at = |spot: Spot| had.iter().find(|it| it.0 == spot).map(|it| it.1);
        let mut opens = Boundary::Message;
        let mut push = |kind: Kind, carry: Markable, layer: Option<LayerId>, spot: Spot| {
            let layer = layer.or(in_head.then_some(volatile));
            let next = if matches!(spot, Spot::After(_)) { Boundary::Cut } else { Boundary::Block };
            let own = std::mem::replace(&mut opens, next);
            let own = if kind == Kind::ToolResult && !is_chat { Boundary::Message } else { own };
            let block = Block { carry, layer, ..block(kind, own) };
            self.push(in_head, block, Location::Message(index, spot));
            let kept = had_at(spot).filter(|_| spot != Spot::Whole);
            self.recorded.extend(kept.map(|ttl| Marker::new(self.prompt, ttl)));
        };
        if message["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty()) {
            push(Kind::ToolUse, Markable::No, None, Spot::Whole);
        }
        let parts_only = planner.marks_parts_only();
        let content = &message["content"];
        match content {
            _ if content.is_null() || content == "" => {
                let can_carry = is_chat && planner.spelling == Spelling::CacheControl;
                push(
                    kind,
                    if can_carry { Markable::Envelope } else { Markable::No },
                    None,
                    Spot::Whole,
                )
            }
            _ if kind == Kind::ToolResult
                && !parts_only
                && had.iter().all(|it| it.0 == Spot::Whole) =>
            {
                push(kind, Markable::Yes, None, Spot::Whole)
            }
            Value::String(text) => {
                let prefix = planner.stable_prefix;
                let opening = match kind {
                    _ if in_head
                        && index == 0
                        && !prefix.is_empty()
                        && text.starts_with(prefix) =>
                    {
                        Some((prefix.len(), stable))
                    }
                    Kind::Human => planner.scaffolds.opening(text).map(|end| (end, scaffold)),
                    _ => None,
                };
                if let Some((end, layer)) = opening {
                    push(kind, Markable::Yes, Some(layer), Spot::After(end));
                }
                if opening.is_none_or(|(end, _)| end < text.len()) {
                    push(kind, Markable::Yes, None, Spot::After(text.len()));
                }
            }
            Value::Array(parts) if !parts.is_empty() => {
                for (number, part) in parts.iter().enumerate() {
                    let own = anthropic_kind(part).unwrap_or(kind);
                    let can_carry = part.is_object() && own != Kind::Thinking && part["text"] != "";
                    // Without a declared prefix, the first of several system blocks stands in for it.
                    let is_stable = in_head && !is_chat && number == 0 && parts.len() > 1;
                    push(own, carry(can_carry), is_stable.then_some(stable), Spot::Part(number));
                }
            }
            _ => push(kind, Markable::No, None, Spot::Whole),
        }
        self.recorded.extend(had_at(Spot::Whole).map(|ttl| Marker::new(self.prompt, ttl)));
    }

    fn push(&mut self, in_head: bool, block: Block, location: Location) {
        let span = if in_head { &mut self.prompt.head } else { &mut self.prompt.history };
        *span = self.chains.push_new(*span, block);
        self.locations.insert(self.prompt, location);
    }
}

fn carry(can: bool) -> Markable {
    if can { Markable::Yes } else { Markable::No }
}

/// A block whose kind is known for sure. Its size and text play no part in a plan.
fn block(kind: Kind, opens: Boundary) -> Block {
    let content = Content { digest: Digest([0; 32]), bytes: 0, label: None, text: None };
    Block { opens, content: Some(Arc::new(content)), ..Block::opaque(kind, Tokens::ZERO) }
}

fn anthropic_kind(part: &Value) -> Option<Kind> {
    match part["type"].as_str()? {
        "tool_use" => Some(Kind::ToolUse),
        "tool_result" => Some(Kind::ToolResult),
        "thinking" | "redacted_thinking" => Some(Kind::Thinking),
        _ => None,
    }
}

/// A body that fits both shapes is Anthropic's if it has the `max_tokens` which that requires.
pub fn is_chat(body: &Value) -> bool {
    let each = |key: &str| body[key].as_array().into_iter().flatten();
    let mut parts = each("messages").filter_map(|message| message["content"].as_array()).flatten();
    let is_anthropic = !body["system"].is_null()
        || parts.any(|part| anthropic_kind(part).is_some())
        || each("tools").any(|tool| tool.get("input_schema").is_some());
    let needs_chat = |message: &Value| {
        !matches!(message["role"].as_str(), Some("user" | "assistant"))
            || message.get("tool_calls").is_some()
    };
    !is_anthropic && (body["max_tokens"].is_null() || each("messages").any(needs_chat))
}
