//! Puts a strategy's markers into one request body, in Anthropic's shape or OpenAI's chat shape.
//!
//! The readers' parser turns the body into blocks, and the strategy marks them as it does in a
//! replay. Only the way back, from a marked block to the JSON, belongs to this module.

mod edit;
mod prompt;
mod scaffolds;

use prompt::Prompt;
pub use scaffolds::Scaffolds;
use serde_json::Value;

use crate::provider::{Rules, Spelling};
use crate::read::RawBody;
use crate::strategy::{Outline, Strategy, StrategyFile};
use crate::trace::{Agent, Marker};
use crate::units::Ttl;

pub struct Planner<'a> {
    pub strategy: &'a dyn Strategy,
    /// The same strategy if it is a file, whose rules can be read without running them.
    pub file: Option<&'a StrategyFile>,
    pub rules: &'a Rules,
    pub spelling: Spelling,
    pub agent: Agent,
    pub ttl: Option<Ttl>,
    /// The opening of the system prompt that every session shares.
    pub stable_prefix: &'a str,
    pub scaffolds: &'a Scaffolds,
}

impl Planner<'_> {
    pub fn plan(&self, body: Value) -> Result<Value, String> {
        // Only bodies with `messages` are planned, and at OpenAI those go to Chat Completions.
        let Some(rules) = &self.rules.on_chat() else {
            return self.mark(body);
        };
        if self.ttl == Some(Ttl::Long) {
            let [short, long] = [Ttl::Short, Ttl::Long].map(|ttl| self.rules.lifetime(ttl));
            return Err(format!(
                "a request to Chat Completions cannot ask this provider for {long}, only for {short}"
            ));
        }
        Planner { rules, ..*self }.mark(body)
    }

    fn mark(&self, mut body: Value) -> Result<Value, String> {
        let has_role = |message: &Value| message["role"].is_string();
        if !body["messages"]
            .as_array()
            .is_some_and(|messages| messages.iter().all(has_role))
        {
            return Err("expected a request body whose `messages` each have a `role`".to_owned());
        }
        if is_converse(&body) {
            return Err(
                "this body is for Bedrock's Converse API, whose `cachePoint` blocks cannot be planned. \
                 Give one in Anthropic's shape, as InvokeModel takes it, or in OpenAI's chat shape"
                    .to_owned(),
            );
        }
        let is_chat = is_chat(&body);
        if self.file.is_some_and(|file| !file.keeps_recorded_markers()) {
            edit::undo_plan(&mut body, |first| is_chat || first == self.stable_prefix);
        }
        let prompt = Prompt::of(&body, is_chat, self).map_err(|error| error.unplaced().reason)?;
        let markers = self.markers(&prompt);

        edit::remove_markers(&mut body);
        // Marking a text cuts it into parts, so the last marker goes in first.
        for Marker { at, ttl } in markers.into_iter().rev() {
            edit::add_marker(
                &mut body,
                &prompt.targets[&at],
                self.spelling,
                ttl,
                self.rules,
            );
        }
        Ok(body)
    }

    /// The strategy's markers, in prompt order.
    fn markers(&self, prompt: &Prompt) -> Vec<Marker> {
        if !self.strategy.caches() {
            return Vec::new();
        }
        let unmarked = Outline {
            request: None,
            chains: &prompt.chains,
            layers: &prompt.layers,
            prompt: prompt.end,
            agent: self.agent,
            recorded: &[],
            rules: self.rules,
        };
        let mut recorded = prompt.recorded.clone();
        recorded.extend(
            unmarked
                .end()
                .zip(prompt.top_marker)
                .map(|(at, ttl)| Marker { at, ttl }),
        );
        let mut wanted = self.strategy.mark(&Outline {
            recorded: &recorded,
            ..unmarked
        });
        wanted
            .iter_mut()
            .for_each(|marker| marker.ttl = self.ttl.unwrap_or(marker.ttl));
        unmarked.fit_to_rules(wanted)
    }

    /// Whether a marker on a message itself would have no effect.
    fn marks_parts_only(&self) -> bool {
        self.rules.envelope
            || self.spelling == Spelling::Breakpoint
            || self.file.is_some_and(StrategyFile::marks_parts_only)
    }
}

fn is_converse(body: &Value) -> bool {
    serde_json::from_str(&body.to_string()).is_ok_and(|raw: RawBody<'_>| raw.is_converse())
}

/// Whether a body has OpenAI's chat shape. A body that fits both shapes is Anthropic's if it has
/// `max_tokens`, which Anthropic requires.
fn is_chat(body: &Value) -> bool {
    let each = |key: &str| body[key].as_array().into_iter().flatten();
    let mut parts = each("messages")
        .filter_map(|message| message["content"].as_array())
        .flatten();
    let anthropic_types = ["tool_use", "tool_result", "thinking", "redacted_thinking"];
    let is_anthropic = !body["system"].is_null()
        || parts.any(|part| anthropic_types.iter().any(|name| part["type"] == *name))
        || each("tools").any(|tool| tool.get("input_schema").is_some());
    let needs_chat = |message: &Value| {
        !matches!(message["role"].as_str(), Some("user" | "assistant"))
            || message.get("tool_calls").is_some()
    };
    !is_anthropic && (body["max_tokens"].is_null() || each("messages").any(needs_chat))
}
