//! Applying a strategy to a request that is about to be sent.

use std::fmt;
use std::path::Path;

use serde_json::Value;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::infer::{LayerRules, Locator};
use crate::plan::{self, Memory, Scaffolds, digits};
use crate::provider::Provider;
use crate::read::json;
use crate::strategy::{Candidate, Strategy, StrategyFile};
use crate::trace::Agent;
use crate::units::AskedTtl;
use crate::warning::{Warning, WarningKind};

/// The provider that `plan` takes unless it is told another. Unlike a gateway, it has only its own models.
const ANTHROPIC: &str = "anthropic";

/// Turns request bodies into what a strategy would send: layers placed, frozen or sent with the turn,
/// and markers in the API's own spelling. It takes bodies for Anthropic's Messages, OpenAI's Chat
/// Completions and Responses, Gemini's `generateContent` and Bedrock's Converse.
///
/// Keep one planner for all requests, and share it between threads: it remembers each session.
#[must_use]
pub struct Planner<'a> {
    catalog: &'a Catalog,
    provider: &'a dyn Provider,
    strategy: Candidate,
    agent: Agent,
    marker_ttl: Option<AskedTtl>,
    stable_prefix: String,
    scaffolds: Scaffolds,
    layers: LayerRules,
    memory: Memory,
}

/// A request body as a strategy would send it. It displays as JSON, indented with `{:#}`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The body to send. If it was given as text, send the plan's `to_string()`, in which every number
    /// has its own digits.
    pub body: Value,
    /// What was not done. With the code `not_applied`, the body is the one that was given.
    pub warnings: Vec<Warning>,
    /// The body with its numbers wrapped, if `body` cannot hold them all.
    exact: Option<Value>,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = self.exact.as_ref().unwrap_or(&self.body);
        let json = if f.alternate() {
            format!("{body:#}")
        } else {
            body.to_string()
        };
        f.write_str(&digits::unwrap(&json))
    }
}

impl<'a> Planner<'a> {
    /// A planner within the limits of the catalog's provider of this name. It fails for
    /// [`Candidate::Hindsight`], which no client can follow, and for a strategy that keeps
    /// [state for a thread](Strategy::for_thread), since one body shows no thread.
    pub fn new(catalog: &'a Catalog, provider: &str, strategy: Candidate) -> Result<Self> {
        plannable(&strategy)?;
        Ok(Planner {
            catalog,
            provider: catalog.provider(provider)?,
            strategy,
            agent: Agent::Main,
            marker_ttl: None,
            stable_prefix: String::new(),
            scaffolds: Scaffolds::default(),
            layers: LayerRules::default(),
            memory: Memory::default(),
        })
    }

    /// Sets who sends the requests, in place of the main agent.
    pub fn agent(self, agent: Agent) -> Self {
        Planner { agent, ..self }
    }

    /// Gives every marker this TTL.
    pub fn marker_ttl(self, ttl: impl Into<Option<AskedTtl>>) -> Self {
        Planner {
            marker_ttl: ttl.into(),
            ..self
        }
    }

    /// Sets the exact opening of the system prompt that all sessions share.
    pub fn stable_prefix(self, text: impl Into<String>) -> Self {
        Planner {
            stable_prefix: text.into(),
            ..self
        }
    }

    /// Adds the exact, fixed opening of a user message.
    pub fn scaffold(mut self, text: impl Into<String>) -> Self {
        self.scaffolds.register(text.into());
        self
    }

    /// Reads a layer file, which says where the layers that the strategy names are in a prompt. A
    /// strategy that `optimize` wrote from a log with text needs none.
    pub fn layers(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.layers = LayerRules::read(path.as_ref())?;
        Ok(self)
    }

    /// Like [`apply`](Planner::apply), without a session.
    pub fn plan(&self, body: Value) -> Result<Plan> {
        self.apply(body, None)
    }

    /// Turns a body into what the strategy would send. Give the body as the application builds it,
    /// without what was added to earlier ones: the planner adds that again.
    ///
    /// Freezing a layer and sending it with the turn need a `session`. Its requests may get text from
    /// its earlier ones, so two people must never share one.
    pub fn apply(&self, body: Value, session: Option<&str>) -> Result<Plan> {
        self.apply_for(None, body, session)
    }

    /// Like [`plan`](Planner::plan), for a body that is still JSON text.
    pub fn plan_json(&self, body: &str) -> Result<Plan> {
        self.apply_json(body, None)
    }

    /// Like [`apply`](Planner::apply), for a body that is still JSON text. The plan displays each of
    /// its numbers with the digits that it came with.
    pub fn apply_json(&self, body: &str, session: Option<&str>) -> Result<Plan> {
        self.apply_json_for(None, body, session)
    }

    /// `model` counts where the body names none, as some APIs have it only in the URL.
    pub(crate) fn apply_json_for(
        &self,
        model: Option<&str>,
        body: &str,
        session: Option<&str>,
    ) -> Result<Plan> {
        let parse = |text: &str| json::lenient(text).map_err(|bad| Error::Invalid(bad.reason));
        let parsed = parse(body)?;
        let Some(wrapped) = digits::wrap(body) else {
            return self.apply_for(model, parsed, session);
        };
        let plan = self.apply_for(model, parse(&wrapped)?, session)?;
        Ok(Plan {
            body: parse(&plan.to_string())?,
            warnings: plan.warnings,
            exact: Some(plan.body),
        })
    }

    fn apply_for(&self, model: Option<&str>, body: Value, session: Option<&str>) -> Result<Plan> {
        let prices = &self.catalog.prices;
        let named = body["model"]
            .as_str()
            .or(body["modelId"].as_str())
            .or(model);
        let asked_model = prices.resolve(named.unwrap_or_default());
        let model = prices.resolve(self.provider.model_for(&asked_model));
        let rules = self.provider.rules(&model);
        let name = self.provider.name();

        let mut warnings = Vec::new();
        if let Some(message) = self
            .marker_ttl
            .and_then(|asked| rules.stand_in(asked, name))
        {
            warnings.push(Warning::new(WarningKind::TtlDiffers, message));
        } else if rules.slots == 0 {
            let message = format!("{name} takes no markers for {model}");
            warnings.push(Warning::new(WarningKind::NoMarkers, message));
        }
        let maker = self.catalog.maker_of(&asked_model);
        if let Some(maker) = maker.filter(|&maker| name == ANTHROPIC && maker != name) {
            let message = format!(
                "this is planned for {name}, which does not serve {asked_model}, and another API may refuse its markers. \
                 Name the provider that it goes to, such as --provider {maker}"
            );
            warnings.push(Warning::new(WarningKind::UnlistedModel, message));
        }
        let (strategy, file) = plannable(&self.strategy)?;
        // A strategy's own landmarks have the very names that its rules use.
        let own = file.map(|file| &*file.landmarks);
        let own = own.filter(|it| !it.prompt.is_empty() || !it.scaffold.is_empty());
        let planner = plan::Planner {
            strategy,
            file,
            rules: &rules,
            agent: self.agent,
            ttl: self.marker_ttl.map(|asked| asked.ttl),
            stable_prefix: &self.stable_prefix,
            scaffolds: &self.scaffolds,
            locator: Locator {
                landmarks: own.unwrap_or(&self.layers.landmarks),
                rules: &self.layers,
            },
            memory: &self.memory,
        };
        let body = planner.plan(body, session, &mut warnings);
        Ok(Plan {
            body: body.map_err(Error::Invalid)?,
            warnings,
            exact: None,
        })
    }
}

/// A candidate as a strategy that can mark one body, and its file if it has one.
fn plannable(candidate: &Candidate) -> Result<(&dyn Strategy, Option<&StrategyFile>)> {
    match candidate {
        Candidate::File(file) => Ok((file, Some(file))),
        Candidate::Custom(strategy) if strategy.for_thread().is_none() => Ok((&**strategy, None)),
        Candidate::Custom(strategy) => Err(Error::Invalid(format!(
            "`{}` keeps state for each thread, and a planner sees only single requests",
            strategy.name()
        ))),
        Candidate::Hindsight => Err(Candidate::floor_is_no_strategy()),
    }
}
