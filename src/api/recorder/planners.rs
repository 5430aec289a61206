//! The thread that applies a strategy to each body before it is sent.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use foldhash::HashMap;
use serde_json::Value;

use super::Notices;
use crate::api::{Plan, Planner};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::read::endpoint;
use crate::record::proxy::{Applied, Rewrite};
use crate::record::{Exchange, SESSION_HEADER};
use crate::strategy::Candidate;
use crate::trace::Agent;
use crate::warning::{Warning, WarningKind};

/// A strategy is tried on this provider before any call, so that one which cannot be applied is refused.
const USUAL_PROVIDER: &str = "anthropic";

struct Planners<'a> {
    catalog: &'a Catalog,
    strategy: Candidate,
    layers: Option<PathBuf>,
    made: HashMap<(&'a str, Agent), Planner<'a>>,
}

pub(super) fn start(
    catalog: Arc<Catalog>,
    strategy: Candidate,
    layers: Option<PathBuf>,
    notices: Notices,
) -> Result<mpsc::Sender<Rewrite>> {
    Planners::new(&catalog, &strategy, &layers).of(USUAL_PROVIDER, Agent::Main)?;
    let (sender, calls) = mpsc::channel::<Rewrite>();
    thread::spawn(move || {
        let mut planners = Planners::new(&catalog, &strategy, &layers);
        for Rewrite { exchange, answer } in calls {
            match planners.plan(&exchange) {
                Ok(plan) => {
                    for warning in &plan.warnings {
                        notices.warn(with_remedy(warning, &exchange));
                    }
                    let has = |kind| plan.warnings.iter().any(|it| it.kind == kind);
                    let applied = if has(WarningKind::PartlyApplied) {
                        Applied::Part
                    } else {
                        Applied::All
                    };
                    if !has(WarningKind::NotApplied) {
                        // The client may have left meanwhile.
                        let _ = answer.send((plan.body.to_string().into_bytes(), applied));
                    }
                }
                Err(error) => notices.warn(format!("a call went without the strategy: {error}")),
            }
        }
    });
    Ok(sender)
}

/// The planner asks for a session, and only the recorder knows how a call to it names one.
fn with_remedy(warning: &Warning, call: &Exchange) -> String {
    let message = &warning.message;
    let lacks_remedy = message.contains("session") && !message.contains(SESSION_HEADER);
    if call.session_name().is_none() && lacks_remedy {
        format!("{message}. Name each call's session in the header `{SESSION_HEADER}`")
    } else {
        message.clone()
    }
}

impl<'a> Planners<'a> {
    fn new(catalog: &'a Catalog, strategy: &Candidate, layers: &Option<PathBuf>) -> Self {
        Planners {
            catalog,
            strategy: strategy.clone(),
            layers: layers.clone(),
            made: HashMap::default(),
        }
    }

    fn plan(&mut self, call: &Exchange) -> Result<Plan> {
        let body = call.body();
        let mut body = body.map_err(|cause| Error::Invalid(format!("its body {cause}")))?;
        // The planner needs the model for its limits, and some APIs name that only in the URL.
        let borrowed = endpoint::model(&call.url).filter(|_| body.get("model").is_none());
        if let Some(model) = &borrowed {
            body["model"] = model.as_str().into();
        }
        let provider = provider(self.catalog, &call.url, &body)?;
        let agent = call.agent_name().map_or(Agent::Main, |_| Agent::Subagent);
        let mut plan = self.of(provider, agent)?.apply(body, call.session_name())?;
        if let (Some(_), Value::Object(keys)) = (borrowed, &mut plan.body) {
            keys.shift_remove("model");
        }
        Ok(plan)
    }

    fn of(&mut self, provider: &'a str, agent: Agent) -> Result<&Planner<'a>> {
        Ok(match self.made.entry((provider, agent)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let planner =
                    Planner::new(self.catalog, provider, self.strategy.clone())?.agent(agent);
                place.insert(match &self.layers {
                    Some(path) => planner.layers(path)?,
                    None => planner,
                })
            }
        })
    }
}

/// Whose cache a call goes to, as the log of it will be read.
fn provider<'a>(catalog: &'a Catalog, url: &str, body: &Value) -> Result<&'a str> {
    let model = body["model"].as_str().unwrap_or_default();
    let host = catalog.provider_at(url).or(catalog.provider_at(model));
    host.or_else(|| catalog.maker_of(&catalog.prices.resolve(model)))
        .ok_or_else(|| {
            Error::Invalid(format!(
                "neither {url} nor the model `{model}` shows whose cache it uses"
            ))
        })
}
