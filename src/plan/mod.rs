//! Turns one request body into what a strategy would send.
//!
//! The readers' parser turns the body into blocks, and the strategy places and marks them as it does
//! in a replay. Only the way back, from blocks to JSON, belongs to this module.
//!
//! | Step | Does |
//! |---|---|
//! | [`digits`] | Keeps the numbers of a body that came as text |
//! | [`shape`], [`reading`] | Tells the API, and reads the blocks |
//! | [`obstacles`] | Says what cannot be done |
//! | [`layout`], with [`piece`], [`sketch`] and [`memory`] | Moves and freezes layers |
//! | [`prompt`], [`edit`] | Places the markers, and then the tail |

pub mod digits;
mod edit;
mod layout;
mod memory;
mod obstacles;
mod piece;
mod prompt;
mod reading;
mod scaffolds;
mod shape;
mod sketch;

use edit::{Beside, Target};
use layout::Layout;
pub use memory::Memory;
use prompt::Prompt;
use reading::Reading;
pub use scaffolds::Scaffolds;
use serde_json::Value;
use shape::Shape;

use crate::infer::Locator;
use crate::provider::{Rules, Spelling};
use crate::strategy::{Assembly, Outline, Place, Strategy, StrategyFile, unsendable};
use crate::trace::{Agent, Marker, Prefix};
use crate::units::Ttl;
use crate::warning::{Warning, WarningKind};

pub struct Planner<'a> {
    pub strategy: &'a dyn Strategy,
    /// The same strategy if it is a file, whose rules can be read without running them.
    pub file: Option<&'a StrategyFile>,
    pub rules: &'a Rules,
    pub agent: Agent,
    pub ttl: Option<Ttl>,
    /// The opening of the system prompt that every session shares.
    pub stable_prefix: &'a str,
    pub scaffolds: &'a Scaffolds,
    pub locator: Locator<'a>,
    pub memory: &'a Memory,
}

/// The planning of one body.
struct Job<'a> {
    planner: &'a Planner<'a>,
    session: Option<&'a str>,
    shape: Shape,
    /// The provider's, for this API.
    rules: &'a Rules,
    spelling: Spelling,
    rules_of_place: Vec<Place>,
}

impl Planner<'_> {
    pub fn plan(
        &self,
        body: Value,
        session: Option<&str>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Value, String> {
        let shape = Shape::of(&body)?;
        let chat_rules = self.rules.on_chat().filter(|_| shape != Shape::Responses);
        if chat_rules.is_some() && self.ttl == Some(Ttl::Long) {
            let [short, long] = [Ttl::Short, Ttl::Long].map(|ttl| self.rules.lifetime(ttl));
            return Err(format!(
                "a request to Chat Completions cannot ask this provider for {long}, only for {short}"
            ));
        }
        let rules = chat_rules.as_ref().unwrap_or(self.rules);
        let assembly = self.strategy.assembly();
        let job = Job {
            planner: self,
            session,
            shape,
            rules,
            spelling: shape.spelling(rules)?,
            rules_of_place: assembly.map(Assembly::sendable).unwrap_or_default(),
        };
        job.run(body, warnings)
    }
}

impl Job<'_> {
    fn run(&self, original: Value, warnings: &mut Vec<Warning>) -> Result<Value, String> {
        let planner = self.planner;
        let name = planner.strategy.name();
        let mut body = original.clone();
        self.shape.open(&mut body);
        let is_blind = planner.locator.is_blind();
        let is_chat = self.shape == Shape::Chat;
        if is_blind && !self.keeps_recorded_markers() && (is_chat || self.shape == Shape::Anthropic)
        {
            edit::rejoin(&mut body, |first| is_chat || first == planner.stable_prefix);
        }

        let mut layout = Layout::default();
        let mut is_laid_out = true;
        if !is_blind || !self.rules_of_place.is_empty() {
            let reading = Reading::of(&body, self.rules)?;
            match self.lay_out(&mut body, &reading, warnings) {
                Ok(done) => layout = done,
                // A preset's markers are those of a client, whatever prompts that client sends.
                Err(why) if self.is_preset() => {
                    is_laid_out = false;
                    let message = format!("`{name}` places its markers, but no layer: {why}");
                    warnings.push(obstacles::partly(message));
                }
                // The markers were chosen for the layout, and may cost dearly without it.
                Err(why) => {
                    let message = format!(
                        "`{name}` is not applied, and the request is left as it was: {why}"
                    );
                    warnings.push(Warning::new(WarningKind::NotApplied, message));
                    return Ok(original);
                }
            }
        }
        if let Some(parts) = unsendable(planner.strategy, planner.file) {
            warnings.push(obstacles::partly(format!(
                "`{name}` {parts}, which a planner cannot do, so the bill will differ from its replay"
            )));
        }

        if !self.keeps_recorded_markers() {
            edit::remove_markers(&mut body);
        }
        let reading = Reading::of(&body, self.rules)?;
        let tail = std::mem::take(&mut layout.tail);
        let tail_after = reading.input_end().filter(|_| !tail.is_empty());
        let agent = self.agent(layout.agent);
        let knows_rates = layout.knows_rates
            || reading.system.is_empty()
            || (layout.spans.is_none() && !planner.stable_prefix.is_empty());
        let prompt = Prompt::of(&body, &reading, layout, tail_after, self);
        if is_laid_out && self.rules.slots > 0 {
            let has = |name: &str| prompt.layers.has(name);
            warnings.extend(obstacles::of_marks(self, knows_rates, has));
        }
        let markers = self.markers(&prompt, agent, tail_after.is_some());
        self.write_markers(&mut body, &prompt, markers, tail_after.is_some(), warnings);
        if let Some(index) = tail_after {
            // A provider with a breakpoint of its own looks for earlier entries at message ends only.
            let beside = if self.rules.implicit {
                Beside::Apart
            } else {
                Beside::AtEnd
            };
            edit::add_text(
                &mut body,
                self.shape,
                &reading.history[index],
                beside,
                &tail,
            );
        }
        self.shape.close(&mut body);
        Ok(body)
    }

    /// The strategy's markers, in prompt order.
    fn markers(&self, prompt: &Prompt, agent: Agent, has_tail: bool) -> Vec<Marker> {
        let Planner { strategy, ttl, .. } = *self.planner;
        if !strategy.caches() {
            return Vec::new();
        }
        let unmarked = Outline {
            request: None,
            chains: &prompt.chains,
            layers: &prompt.layers,
            prompt: prompt.end,
            agent,
            recorded: &[],
            rules: self.rules,
        };
        let at_end = |ttl: Option<Ttl>| Some(Marker::new(unmarked.end()?, ttl?));
        let mut recorded = prompt.recorded.clone();
        recorded.extend(at_end(prompt.top_marker));
        let mut wanted = strategy.mark(&Outline {
            recorded: &recorded,
            ..unmarked
        });
        // The provider's own breakpoint will follow the tail, so a marker has to stand in for it.
        if has_tail && let Some(own) = at_end(prompt.implicit) {
            let place = wanted.iter().position(|marker| marker.at == own.at);
            let marker = place.map_or(own, |place| wanted.remove(place));
            wanted.insert(0, marker);
            wanted.truncate(self.rules.slots.saturating_sub(1));
        }
        wanted
            .iter_mut()
            .for_each(|marker| marker.ttl = ttl.unwrap_or(marker.ttl));
        unmarked.fit_to_rules(wanted)
    }

    fn write_markers(
        &self,
        body: &mut Value,
        prompt: &Prompt,
        mut markers: Vec<Marker>,
        has_tail: bool,
        warnings: &mut Vec<Warning>,
    ) {
        edit::remove_markers(body);
        // The provider's own breakpoint takes a slot, and the TTL of a marker in its place.
        let at_end = markers.last().filter(|it| it.at == prompt.end && !has_tail);
        if let (Some(own), Some(&Marker { ttl, .. })) = (prompt.implicit, at_end) {
            if own != ttl {
                edit::set_implicit_ttl(body, self.rules.lifetime(ttl));
            }
            markers.truncate(self.rules.slots.saturating_sub(1));
        }
        // Marking a text cuts it into parts, so the last marker goes in first.
        for Marker { at, ttl } in markers.into_iter().rev() {
            let is_implied = prompt.implicit.is_some() && at == Prefix::in_head(prompt.end.head);
            match &prompt.targets[&at] {
                Target::Nowhere if is_implied && ttl == Ttl::Short => {}
                Target::Nowhere => warnings.push(obstacles::partly(
                    "a marker is left out, since `instructions` can carry none. Send that text as a developer message",
                )),
                target => edit::add_marker(body, target, ttl, self),
            }
        }
    }

    /// Who sends the request. `named` is the agent that the landmarks of its prompt name.
    fn agent(&self, named: Option<Agent>) -> Agent {
        match self.planner.agent {
            Agent::Main => named.unwrap_or(Agent::Main),
            Agent::Subagent => Agent::Subagent,
        }
    }

    /// Whether its `place` rules are a preset's, which describe a harness and not one application.
    fn is_preset(&self) -> bool {
        let rules = &self.rules_of_place;
        !rules.is_empty() && rules.iter().all(|rule| rule.optional)
    }

    fn keeps_recorded_markers(&self) -> bool {
        let file = self.planner.file;
        file.is_none_or(StrategyFile::keeps_recorded_markers)
    }

    /// Whether a marker on a message itself would have no effect.
    fn marks_parts_only(&self) -> bool {
        self.rules.envelope
            || self.spelling == Spelling::Breakpoint
            || self
                .planner
                .file
                .is_some_and(StrategyFile::marks_parts_only)
    }
}
