//! The thread that applies a strategy to each body before it is sent.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use foldhash::HashMap;
use serde_json::Value;

use super::Notices;
use crate::api::Planner;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::record::proxy::Rewrite;
use crate::strategy::Candidate;

/// A strategy is tried on this provider before any call, so that one which cannot be applied is refused.
const USUAL_PROVIDER: &str = "anthropic";

struct Planners<'a> {
    catalog: &'a Catalog,
    strategy: Candidate,
    layers: Option<PathBuf>,
    by_provider: HashMap<&'a str, Planner<'a>>,
}

pub(super) fn start(
    catalog: Arc<Catalog>,
    strategy: Candidate,
    layers: Option<PathBuf>,
    notices: Notices,
) -> Result<mpsc::Sender<Rewrite>> {
    Planners::new(&catalog, &strategy, &layers).of(USUAL_PROVIDER)?;
    let (sender, calls) = mpsc::channel::<Rewrite>();
    thread::spawn(move || {
        let mut planners = Planners::new(&catalog, &strategy, &layers);
        for call in calls {
            let planned = call.with(|url, body, session| {
                let plan = planners
                    .of(provider(&catalog, url, &body)?)?
                    .apply(body, session)?;
                plan.warnings
                    .iter()
                    .for_each(|it| notices.warn(&it.message));
                Ok(plan.body)
            });
            if let Err(error) = planned {
                notices.warn(format!("a call went without the strategy: {error}"));
            }
        }
    });
    Ok(sender)
}

impl<'a> Planners<'a> {
    fn new(catalog: &'a Catalog, strategy: &Candidate, layers: &Option<PathBuf>) -> Self {
        Planners {
            catalog,
            strategy: strategy.clone(),
            layers: layers.clone(),
            by_provider: HashMap::default(),
        }
    }

    fn of(&mut self, provider: &'a str) -> Result<&Planner<'a>> {
        Ok(match self.by_provider.entry(provider) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let planner = Planner::new(self.catalog, provider, self.strategy.clone())?;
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
