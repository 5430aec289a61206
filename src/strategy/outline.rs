//! A prompt as a strategy sees it: the places where a marker can go.

use super::messages::Messages;
use crate::provider::Rules;
use crate::trace::{
    Agent, Chains, Changes, Kind, Layer, Layers, Markable, Marker, Node, Prefix, Request, Shape,
};
use crate::units::{Duration, Time, Tokens, Ttl};

/// One request's prompt, without its text.
#[derive(Clone, Copy)]
pub struct Outline<'a> {
    pub(crate) chains: &'a Chains,
    pub(crate) layers: &'a Layers,
    pub(crate) prompt: Prefix,
    pub(crate) agent: Agent,
    pub(crate) recorded: &'a [Marker],
    pub(crate) rules: &'a Rules,
    /// `None` for a single body that is being planned.
    pub(crate) request: Option<&'a Request>,
}

impl<'a> Outline<'a> {
    /// When the request starts, if that is known.
    pub fn start(&self) -> Option<Time> {
        self.request.map(|request| request.start)
    }

    /// The time since the start of the request before it in its thread, if there was one.
    pub fn gap(&self) -> Option<Duration> {
        self.request?.gap
    }

    /// The length of the prompt up to one of its places.
    pub fn tokens_at(&self, at: Prefix) -> Tokens {
        self.chains.tokens(at)
    }

    /// The usual markers of a client that caches: on the system prompt and on the last message.
    pub(crate) fn default_markers(&self, ttl: Ttl) -> impl Iterator<Item = Marker> + use<> {
        [self.system_end(), self.end()]
            .into_iter()
            .flatten()
            .map(move |at| Marker { at, ttl })
    }
    /// Who sends it.
    pub fn agent(&self) -> Agent {
        self.agent
    }

    /// Its size.
    pub fn tokens(&self) -> Tokens {
        self.chains.tokens(self.prompt)
    }

    /// The limits of the provider that it goes to.
    pub fn rules(&self) -> &Rules {
        self.rules
    }

    /// The markers that the client placed. If its recorded provider needed none, or takes them in
    /// another way than this one, they are at the end of the system prompt and of the last message.
    pub fn recorded(&self) -> &[Marker] {
        self.recorded
    }

    /// The end of the last tool.
    pub fn tools_end(&self) -> Option<Prefix> {
        self.last_in_head(|_, block| block.kind == Kind::Tool)
    }

    /// The end of the opening layers that unrelated sessions share.
    pub fn stable_end(&self) -> Option<Prefix> {
        self.end_of_layers_up_to(Changes::Release)
    }

    /// The end of the last layer with this name or role.
    pub fn layer_end(&self, name: &str) -> Option<Prefix> {
        self.end_of_layer(|layer| layer.is_called(name) || layer.has_role(name))
    }

    pub(super) fn end_of_layer(&self, wanted: impl Fn(&Layer) -> bool) -> Option<Prefix> {
        self.last_in_head(|at, _| {
            let layer = self.chains.block_at(at.head).layer;
            layer.is_some_and(|id| wanted(self.layers.get(id)))
        })
    }

    /// The end of the system prompt, or of the tools if there is none.
    pub fn system_end(&self) -> Option<Prefix> {
        self.system_text_end().or_else(|| self.tools_end())
    }

    /// The ends of the messages, newest first.
    pub fn message_ends(&self) -> impl Iterator<Item = Prefix> + use<'a> {
        Messages::of(self).filter_map(|message| message.end)
    }

    /// The last block of the prompt that can carry a marker.
    pub fn end(&self) -> Option<Prefix> {
        self.last_where(self.prompt, |_, _| true)
    }

    pub(super) fn system_text_end(&self) -> Option<Prefix> {
        self.last_in_head(|_, block| block.kind == Kind::System)
    }

    /// Where the logs show no layers, the first system block stands in for the stable ones.
    pub(super) fn end_of_layers_up_to(&self, changes: Changes) -> Option<Prefix> {
        let chains = self.chains;
        let is_past = |&node: &Node| {
            let block = chains.block_at(node);
            let is_later = block.kind == Kind::System && chains.depth(node) > 1;
            block
                .layer
                .map_or(is_later, |layer| self.layers.get(layer).changes > changes)
        };
        let first_past = chains.ancestors(self.prompt.head).filter(is_past).last();
        let stable =
            Prefix::in_head(first_past.map_or(self.prompt.head, |node| chains.parent(node)));
        self.last_where(stable, |_, block| block.kind == Kind::System)
    }

    fn last_in_head(&self, wanted: impl Fn(Prefix, Shape) -> bool) -> Option<Prefix> {
        self.last_where(Prefix::in_head(self.prompt.head), wanted)
    }

    /// The last `wanted` place within a prefix that can carry a marker.
    fn last_where(&self, within: Prefix, wanted: impl Fn(Prefix, Shape) -> bool) -> Option<Prefix> {
        let mut places = self.chains.shapes(within);
        let found = places.find(|&(at, block)| self.carries(block) && wanted(at, block));
        found.map(|(at, _)| at)
    }

    fn carries(&self, block: Shape) -> bool {
        block.carry == Markable::Yes || (block.carry == Markable::Envelope && !self.rules.envelope)
    }

    /// Turns a strategy's wishes into markers that the provider accepts, in prompt order.
    pub(crate) fn fit_to_rules(&self, mut markers: Vec<Marker>) -> Vec<Marker> {
        let mut kept = 0;
        for index in 0..markers.len() {
            let marker = markers[index];
            let is_new = markers[..kept]
                .iter()
                .all(|earlier| earlier.at != marker.at);
            if kept < self.rules.slots && is_new && self.can_carry(marker.at) {
                markers[kept] = Marker {
                    ttl: self.rules.clamp(marker.ttl),
                    ..marker
                };
                kept += 1;
            }
        }
        markers.truncate(kept);
        markers.sort_unstable_by_key(|marker| self.chains.order(marker.at));
        if self.rules.long_first {
            // A long marker pays the long rate for all that precedes it in any case.
            Marker::put_long_first(&mut markers);
        }
        markers
    }

    fn can_carry(&self, at: Prefix) -> bool {
        at != Prefix::default()
            && self.chains.contains(self.prompt, at)
            && self.carries(self.chains.shape_at(at.last_node()))
    }
}
