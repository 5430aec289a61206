//! A history as a harness sees it: messages, newest first.

use super::Outline;
use crate::trace::{Block, Boundary, Kind, Layer, Markable, Prefix};

#[derive(Clone, Copy)]
pub(super) struct Message {
    /// `Assistant` for any message of the model's.
    pub kind: Kind,
    /// Its last block that can carry a marker.
    pub end: Option<Prefix>,
    /// Its last such block that is no tool call.
    pub text_end: Option<Prefix>,
    pub scaffold: Option<Prefix>,
    /// Whether it holds more than tool calls and thinking.
    pub has_content: bool,
    pub is_endpoint: bool,
    calls_tools: bool,
    /// Whether the log shows only its size.
    is_opaque: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Messages<'a> {
    outline: Outline<'a>,
    rest: Prefix,
    newer: Option<Kind>,
}

impl<'a> Messages<'a> {
    pub fn of(outline: &Outline<'a>) -> Messages<'a> {
        Messages {
            outline: *outline,
            rest: outline.prompt,
            newer: None,
        }
    }

    /// Passes over the messages that hold nothing of a person's, which in one long task are nearly all.
    pub fn skip_to_human(&mut self) {
        let chains = self.outline.chains;
        let human = chains.last_human(self.rest.history);
        let later = chains.after(human, self.rest.history);
        let own = later.take_while(|&node| chains.shape_at(node).opens != Boundary::Message);
        self.rest.history = own.last().unwrap_or(human);
    }

    /// The next message, without looking at its neighbours.
    fn pop(&mut self) -> Option<Message> {
        let chains = self.outline.chains;
        let mut found: Option<Message> = None;
        while !self.rest.is_in_head() {
            let at = self.rest;
            let block = chains.block_at(self.rest.history);
            self.rest.history = chains.parent(at.history);
            let message = found.get_or_insert(Message {
                kind: block.kind,
                end: None,
                text_end: None,
                scaffold: None,
                has_content: false,
                is_endpoint: false,
                calls_tools: false,
                is_opaque: block.content.is_none(),
            });
            message.kind = if matches!(block.kind, Kind::ToolUse | Kind::Thinking) {
                Kind::Assistant
            } else {
                block.kind
            };
            if block.carry != Markable::No {
                message.end.get_or_insert(at);
                message.text_end = message
                    .text_end
                    .or((block.kind != Kind::ToolUse).then_some(at));
            }
            message.scaffold = message.scaffold.or(self.is_scaffold(block).then_some(at));
            message.has_content |= !matches!(block.kind, Kind::ToolUse | Kind::Thinking)
                && block.carry != Markable::Envelope;
            message.calls_tools |= block.kind == Kind::ToolUse;
            if block.opens == Boundary::Message {
                break;
            }
        }
        found
    }

    fn is_scaffold(&self, block: &Block) -> bool {
        block
            .layer
            .is_some_and(|layer| *self.outline.layers.get(layer).name == *Layer::SCAFFOLD)
    }

    /// Whether the run of results that goes on from here comes straight after a call.
    fn answers_a_call(mut self) -> bool {
        std::iter::from_fn(|| self.pop())
            .find(|message| message.kind != Kind::ToolResult)
            .is_some_and(|message| message.calls_tools)
    }
}

impl Iterator for Messages<'_> {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        let message = self.pop()?;
        let newer = self.newer.replace(message.kind);
        let is_answered = newer == Some(Kind::ToolResult);
        let is_endpoint = match message.kind {
            Kind::ToolResult => !is_answered && (message.is_opaque || self.answers_a_call()),
            Kind::Assistant => {
                message.has_content && !message.calls_tools && !(message.is_opaque && is_answered)
            }
            Kind::Human => newer.is_none(),
            Kind::System => false,
            _ => true,
        };
        Some(Message {
            is_endpoint,
            ..message
        })
    }
}
