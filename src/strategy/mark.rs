//! The `mark` rules of a strategy file. Earlier rules get the provider's slots first.

use serde::Deserialize;

use super::messages::{Message, Messages};
use super::{Outline, StrategyFile};
use crate::trace::{Agent, Changes, Kind, Marker, Name, Prefix};
use crate::units::Ttl;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mark {
    pub at: Spot,
    ttl: Option<Ttl>,
    /// In place of `ttl`, for subagents.
    subagent_ttl: Option<Ttl>,
    /// How many of the newest such messages.
    take: Option<usize>,
    pub layer: Option<Name>,
    /// Whether `layer` also means the layers with that role, even where a layer has the name.
    #[serde(skip)]
    pub name_is_role: bool,
    /// How often the layers of a stable prefix may change.
    changes: Option<Changes>,
    /// Whether a message that opens with a scaffold is marked at the end of that instead.
    #[serde(default)]
    pub scaffold: bool,
    /// Whether a message with text and tool calls is marked at the end of its text.
    #[serde(default)]
    before_calls: bool,
    /// Whether only messages with content of their own can carry a marker.
    #[serde(default)]
    envelope: bool,
    pub agent: Option<Agent>,
    /// Applies only to requests with tools, or only to those without.
    tools: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spot {
    Recorded,
    Tools,
    Stable,
    Layer,
    System,
    Message,
    Human,
    /// A tool result newer than the last message from a person.
    Result,
    /// Where a tool transaction or a reply is complete.
    Endpoint,
}

impl Mark {
    pub fn fault(&self) -> Option<&'static str> {
        let in_messages = matches!(
            self.at,
            Spot::Message | Spot::Human | Spot::Result | Spot::Endpoint
        );
        if (self.at == Spot::Layer) != self.layer.is_some() {
            Some("`at = \"layer\"` and the key `layer` go together")
        } else if self.changes.is_some() && self.at != Spot::Stable {
            Some("`changes` goes with `at = \"stable\"`")
        } else if !in_messages
            && (self.take.is_some() || self.scaffold || self.before_calls || self.envelope)
        {
            Some(
                "`take`, `scaffold`, `before_calls` and `envelope` go with `at` = message, human, result or endpoint",
            )
        } else {
            None
        }
    }

    fn applies(&self, prompt: &Outline<'_>) -> bool {
        self.agent.is_none_or(|agent| agent == prompt.agent())
            && self
                .tools
                .is_none_or(|tools| tools == prompt.tools_end().is_some())
    }

    fn in_messages(&self, prompt: &Outline<'_>, free: usize) -> impl Iterator<Item = Prefix> {
        let envelope = self.envelope || prompt.rules().envelope;
        let mut messages = Messages::of(prompt);
        let next = move || {
            if self.at == Spot::Human {
                messages.skip_to_human();
            }
            messages.next()
        };
        let mut places = std::iter::from_fn(next)
            .take_while(|message| self.at != Spot::Result || message.kind != Kind::Human)
            .filter(|message| self.takes(message))
            .filter(move |message| !envelope || (message.has_content && message.end.is_some()))
            .map(|message| self.place_in(&message));
        // As in Hermes, a message that can carry no marker still counts towards `take`. If all of
        // the newest are such, the first older one that can carry a marker gets it.
        let count = self.take.unwrap_or(1).min(free);
        let first = places
            .by_ref()
            .enumerate()
            .find_map(|(passed, at)| Some((passed, at?)));
        let more = first.map_or(0, |(passed, _)| count.saturating_sub(passed + 1));
        first
            .map(|(_, at)| at)
            .into_iter()
            .chain(places.take(more).flatten())
            .take(count)
    }

    fn place_in(&self, message: &Message) -> Option<Prefix> {
        let scaffold = if self.scaffold {
            message.scaffold
        } else {
            None
        };
        let text_end = if self.before_calls {
            message.text_end
        } else {
            None
        };
        scaffold.or(text_end).or(message.end)
    }

    fn takes(&self, message: &Message) -> bool {
        match self.at {
            Spot::Human => message.kind == Kind::Human,
            Spot::Result => message.kind == Kind::ToolResult,
            Spot::Endpoint => message.is_endpoint,
            _ => message.kind != Kind::System,
        }
    }
}

impl StrategyFile {
    /// Whether any of the markers that a request came with may stay.
    pub(crate) fn keeps_recorded_markers(&self) -> bool {
        let rules = self.mark.as_deref();
        rules.is_none_or(|rules| rules.iter().any(|rule| rule.at == Spot::Recorded))
    }

    /// Whether it is written for a route where a marker on a message itself has no effect.
    pub(crate) fn marks_parts_only(&self) -> bool {
        self.mark.iter().flatten().any(|rule| rule.envelope)
    }
}

pub(super) fn place(rules: &[Mark], prompt: &Outline<'_>) -> Vec<Marker> {
    let mut markers: Vec<Marker> = Vec::new();
    for rule in rules.iter().filter(|rule| rule.applies(prompt)) {
        let ttl = match prompt.agent() {
            Agent::Subagent => rule.subagent_ttl.or(rule.ttl),
            Agent::Main => rule.ttl,
        };
        let free = prompt.rules().slots.saturating_sub(markers.len());
        let mut add = |at: Prefix, usual: Ttl| {
            if markers.iter().all(|marker| marker.at != at) {
                markers.push(Marker::new(at, ttl.unwrap_or(usual)));
            }
        };
        let in_head = match rule.at {
            Spot::Tools => prompt.tools_end(),
            Spot::Stable => prompt.end_of_layers_up_to(rule.changes.unwrap_or(Changes::Release)),
            Spot::Layer => rule.layer.as_ref().and_then(|name| {
                if rule.name_is_role {
                    return prompt.layer_end(name);
                }
                // A trace can have a layer for each tenant, so all of them are searched last.
                let by_role = || {
                    prompt
                        .layer_end(name)
                        .filter(|_| !prompt.layers.has_name(name))
                };
                prompt
                    .end_of_layer(|layer| layer.is_called(name))
                    .or_else(by_role)
            }),
            Spot::System => prompt.system_text_end(),
            Spot::Recorded => {
                prompt
                    .recorded()
                    .iter()
                    .for_each(|marker| add(marker.at, marker.ttl));
                continue;
            }
            Spot::Message | Spot::Human | Spot::Result | Spot::Endpoint => {
                rule.in_messages(prompt, free)
                    .for_each(|at| add(at, Ttl::Short));
                continue;
            }
        };
        in_head.into_iter().for_each(|at| add(at, Ttl::Short));
    }
    markers
}
