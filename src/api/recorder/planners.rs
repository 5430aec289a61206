//! The thread that applies a strategy to each body before it is sent.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use foldhash::HashMap;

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
                        let _ = answer.send((plan.to_string().into_bytes(), applied));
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
        let unfit = |cause| Error::Invalid(format!("its body {cause}"));
        let body = call.body().map_err(unfit)?;
        // The planner needs the model for its limits, and some APIs name that only in the URL.
        let in_url = endpoint::model(&call.url);
        let model = body["model"].as_str().or(in_url.as_deref());
        let provider = provider(self.catalog, &call.url, model.unwrap_or_default())?;
        let agent = call.agent_name().map_or(Agent::Main, |_| Agent::Subagent);
        // The text is planned, and not the parsed body, so that every number keeps its digits.
        let text = call.text().map_err(unfit)?;
        self.of(provider, agent)?
            .apply_json_for(model, &text, call.session_name())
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
fn provider<'a>(catalog: &'a Catalog, url: &str, model: &str) -> Result<&'a str> {
    let host = catalog.provider_at(url).or(catalog.provider_at(model));
    host.or_else(|| catalog.maker_of(&catalog.prices.resolve(model)))
        .ok_or_else(|| {
            Error::Invalid(format!(
                "neither {url} nor the model `{model}` shows whose cache it uses"
            ))
        })
}
