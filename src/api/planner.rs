//! Putting a strategy's markers into a request that is about to be sent.

use std::path::Path;

use serde_json::Value;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::infer::LayerRules;
use crate::plan::{self, Scaffolds};
use crate::provider::Provider;
use crate::read::json;
use crate::strategy::{Candidate, Strategy, StrategyFile};
use crate::trace::Agent;
use crate::units::AskedTtl;
use crate::warning::{Warning, WarningKind};

/// Places a strategy's markers in request bodies, in Anthropic's shape or OpenAI's chat shape.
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
}

/// A request body with its markers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The body to send.
    pub body: Value,
    /// Where the provider cannot do what was asked.
    pub warnings: Vec<Warning>,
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

    /// Reads a layer file, which says where the layers that the strategy names are in a prompt.
    pub fn layers(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.layers = LayerRules::read(path.as_ref())?;
        Ok(self)
    }

    /// Like [`apply`](Planner::apply), without a session.
    pub fn plan(&self, body: Value) -> Result<Plan> {
        self.apply(body, None)
    }

    /// Turns a body into what the strategy would send in a session.
    pub fn apply(&self, body: Value, _session: Option<&str>) -> Result<Plan> {
        let prices = &self.catalog.prices;
        let asked_model = prices.resolve(body["model"].as_str().unwrap_or_default());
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
        let (strategy, file) = plannable(&self.strategy)?;
        if strategy
            .assembly()
            .is_some_and(|it| it.place.iter().any(|rule| !rule.optional))
        {
            let message = if self.layers.is_empty() {
                "no layer file says where the layers are, so the request is left as it was"
            } else {
                "the planner cannot place layers, so the request is left as it was"
            };
            warnings.push(Warning::new(WarningKind::NotApplied, message));
            return Ok(Plan { body, warnings });
        }
        let planner = plan::Planner {
            strategy,
            file,
            rules: &rules,
            spelling: rules.spelling,
            agent: self.agent,
            ttl: self.marker_ttl.map(|asked| asked.ttl),
            stable_prefix: &self.stable_prefix,
            scaffolds: &self.scaffolds,
        };
        Ok(Plan {
            body: planner.plan(body).map_err(Error::Invalid)?,
            warnings,
        })
    }

    /// Like [`plan`](Planner::plan), for a body that is still JSON text.
    pub fn plan_json(&self, body: &str) -> Result<Plan> {
        self.plan(json::lenient(body).map_err(|bad| Error::Invalid(bad.reason))?)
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
