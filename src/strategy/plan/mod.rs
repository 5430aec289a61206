//! One request body with a strategy's markers, in Anthropic's shape or OpenAI's chat shape.

mod content;
mod registry;
mod sketch;

pub use registry::Scaffolds;
use serde_json::{Value, json};
use sketch::{Location, Sketch};

use super::mark::Spot;
use super::{Outline, Strategy, StrategyFile};
use crate::provider::{Rules, Spelling};
use crate::trace::{Agent, Marker};
use crate::units::Ttl;

pub struct Planner<'a> {
    pub strategy: &'a StrategyFile,
    pub rules: &'a Rules,
    pub spelling: Spelling,
    pub agent: Agent,
    pub ttl: Option<Ttl>,
    /// The opening of the system prompt that every session shares.
    pub stable_prefix: &'a str,
    pub scaffolds: &'a Scaffolds,
}

impl Planner<'_> {
    pub fn plan(&self, mut body: Value) -> Result<Value, String> {
        let has_roles = |all: &&Vec<Value>| all.iter().all(|message| message["role"].is_string());
        let Some(mut messages) = body["messages"].as_array().filter(has_roles).cloned() else {
            return Err("expected a request body whose `messages` each have a `role`".to_owned());
        };
        let mut sketch = Sketch { is_chat: sketch::is_chat(&body), ..Sketch::default() };
        let top_marker = content::take_marker(&mut body);
        // Anthropic's system prompt is planned as the message that it is in a chat.
        let system = body.get("system").filter(|system| !system.is_null()).cloned();
        messages
            .splice(0..0, system.iter().map(|system| json!({"role": "system", "content": system})));

        let tools =
            body.get_mut("tools").and_then(Value::as_array_mut).map_or(&mut [][..], |tools| tools);
        for (index, tool) in tools.iter_mut().enumerate() {
            let had = content::take_marker(tool);
            sketch.add_tool(self, index, tool, had);
        }
        for (index, message) in messages.iter_mut().enumerate() {
            let mut had = content::take_markers(message);
            if !self.keeps_markers() {
                let joins = |first: &str| sketch.is_chat || first == self.stable_prefix;
                content::rejoin(message, &std::mem::take(&mut had), joins);
            }
            sketch.add_message(self, index, message, &had);
        }

        let (mut spots, key) = (vec![Vec::new(); messages.len()], self.spelling.key());
        for Marker { at, ttl } in self.markers(&sketch, top_marker) {
            let marker = self.spelling.marker(ttl, self.rules);
            match sketch.locations[&at] {
                Location::Tool(index) => tools[index][key] = marker,
                Location::Message(index, spot) => spots[index].push((spot, marker)),
            }
        }
        for (message, spots) in messages.iter_mut().zip(spots) {
            content::put(message, key, &spots);
        }
        if system.is_some() {
            body["system"] = messages.remove(0)["content"].take();
        }
        body["messages"] = messages.into();
        Ok(body)
    }

    fn markers(&self, sketch: &Sketch, top_marker: Option<Ttl>) -> Vec<Marker> {
        if !self.strategy.caches() {
            return Vec::new();
        }
        let Sketch { chains, layers, prompt, .. } = sketch;
        let (agent, rules) = (self.agent, self.rules);
        let bare =
            Outline { chains, layers, prompt: *prompt, agent, recorded: &[], rules, request: None };
        let mut recorded = sketch.recorded.clone();
        recorded.extend(bare.end().zip(top_marker).map(|(at, ttl)| Marker::new(at, ttl)));
        let mut wanted = self.strategy.mark(&Outline { recorded: &recorded, ..bare });
        wanted.iter_mut().for_each(|marker| marker.ttl = self.ttl.unwrap_or(marker.ttl));
        bare.fit_to_rules(wanted)
    }

    fn keeps_markers(&self) -> bool {
        let rules = self.strategy.mark.as_deref();
        rules.is_none_or(|rules| rules.iter().any(|rule| rule.at == Spot::Recorded))
    }

    /// Whether a marker on a message itself would have no effect.
    fn marks_parts_only(&self) -> bool {
        self.rules.envelope
            || self.spelling == Spelling::Breakpoint
            || self.strategy.mark.iter().flatten().any(|rule| rule.envelope)
    }
}
