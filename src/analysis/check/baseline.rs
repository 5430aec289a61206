//! What one release's traffic looked like, without its text, to hold the next against.
//!
//! Users keep these files. A change here needs a new [`VERSION`], and must still read the old ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{Outcome, Verdict};
use crate::analysis::Selection;
use crate::analysis::explain::layer_fingerprints;
use crate::config;
use crate::error::{Error, Result};
use crate::replay::Totals;
use crate::trace::{Changes, Layer, Name, Node};
use crate::units::Money;
use crate::warning::{Warning, WarningKind};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    version: u32,
    requests: usize,
    /// `None` where a model had no price.
    usd_per_request: Option<f64>,
    layers: BTreeMap<Name, Record>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    /// How often its most restless part changes.
    changes: Changes,
    /// Of its stable part. There are several where agents have prompts of their own.
    fingerprints: BTreeSet<String>,
}

impl Baseline {
    pub fn of(selection: &Selection<'_>, totals: &Totals) -> Baseline {
        let trace = selection.trace;
        let layer = |id| {
            trace
                .chains
                .block(id)
                .layer
                .map(|layer| trace.layers.get(layer))
        };
        let heads: HashSet<Node> = selection.requests().map(|(_, it)| it.prompt.head).collect();
        let mut layers: BTreeMap<Name, Record> = BTreeMap::new();
        let mut hashed = HashSet::default();
        for head in heads {
            let mut blocks = trace.chains.between(Node::ROOT, head);
            for &Layer {
                ref name, changes, ..
            } in blocks.iter().filter_map(|&id| layer(id))
            {
                let new = || Record {
                    changes,
                    fingerprints: BTreeSet::new(),
                };
                let record = layers.entry(name.clone()).or_insert_with(new);
                record.changes = record.changes.max(changes);
            }
            blocks.retain(|&id| layer(id).is_some_and(|layer| layer.changes.is_stable()));
            if hashed.insert(blocks.clone()) {
                for (name, fingerprint) in layer_fingerprints(blocks, trace) {
                    layers
                        .entry(name)
                        .and_modify(|it| it.fingerprints.extend([fingerprint]));
                }
            }
        }
        let each = totals.usd.times(1.0 / totals.requests as f64);
        let usd_per_request = (totals.unpriced == 0).then(|| each.usd());
        Baseline {
            version: VERSION,
            requests: totals.requests,
            usd_per_request,
            layers,
        }
    }

    pub fn read(path: &Path) -> Result<Baseline> {
        #[derive(Deserialize)]
        #[serde(expecting = "a baseline")]
        struct Versioned {
            version: u32,
        }
        let text = config::read_text(path)?;
        let invalid = |reason: &str| Error::Invalid(format!("{}: {reason}", path.display()));
        let malformed = |error: serde_json::Error| {
            invalid(&format!(
                "{}. Write a baseline with --save-baseline",
                config::without_values(&error.to_string())
            ))
        };
        match serde_json::from_str::<Versioned>(&text)
            .map_err(malformed)?
            .version
        {
            VERSION => serde_json::from_str(&text).map_err(malformed),
            other => Err(invalid(&format!(
                "this cachereplay reads baselines of version {VERSION}, and this one has version {other}"
            ))),
        }
    }

    pub(super) fn usd_per_request(&self) -> Option<Money> {
        self.usd_per_request.map(Money::from_usd)
    }

    /// Adds a failure for each stable layer that has drifted.
    pub(super) fn compare(&self, now: &Baseline, verdict: &mut Verdict) {
        let names: BTreeSet<&Name> = self.layers.keys().chain(now.layers.keys()).collect();
        let drift = |name: &Name| drift(self.layers.get(name), now.layers.get(name));
        let mut drifts: Vec<_> = names
            .into_iter()
            .filter_map(|it| Some((it, drift(it)?)))
            .collect();
        if drifts.len() > 1 {
            drifts.retain(|(name, _)| ***name != *Layer::PREFIX);
        }
        let stable = self
            .layers
            .iter()
            .filter(|(_, record)| !record.fingerprints.is_empty());
        let stable: Vec<&str> = stable.map(|(name, _)| &**name).collect();
        if stable.is_empty() {
            let message = "the baseline holds no stable layer, so none was compared. A request log shows them";
            verdict
                .warnings
                .push(Warning::new(WarningKind::BaselineWithoutLayers, message));
        } else if drifts.is_empty() {
            verdict.add(
                true,
                Outcome::new("drift", format!("no drift in {}", stable.join(", "))),
            );
        }
        for (name, how) in drifts.into_iter().filter(|_| !stable.is_empty()) {
            let outcome = Outcome::new("drift", format!("the stable layer `{name}` {how}"));
            verdict.add(
                false,
                Outcome {
                    layer: Some(name.clone()),
                    ..outcome
                },
            );
        }
        if self.usd_per_request.is_none() {
            let message = "a model of the baseline had no price, so costs were not compared";
            verdict
                .warnings
                .push(Warning::new(WarningKind::BaselineWithoutCost, message));
        }
    }
}

fn drift(before: Option<&Record>, now: Option<&Record>) -> Option<String> {
    let (before, now) = match (before, now) {
        (Some(before), Some(now)) => (before, now),
        (Some(only), None) => return only.changes.is_stable().then(|| "is gone".to_owned()),
        (None, only) => return only?.changes.is_stable().then(|| "is new".to_owned()),
    };
    let old = before
        .fingerprints
        .difference(&now.fingerprints)
        .next()
        .or(before.fingerprints.first())?;
    match now.fingerprints.difference(&before.fingerprints).next() {
        // In a short log, a part that is free to change may happen not to.
        _ if !before.changes.is_stable() && now.changes.is_stable() => None,
        Some(new) => Some(format!("drifted from {old} to {new}")),
        None if before.changes.is_stable() && !now.changes.is_stable() => {
            Some(format!("now changes by {}", now.changes))
        }
        None => None,
    }
}
