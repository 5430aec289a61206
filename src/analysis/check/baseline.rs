//! What one release's traffic looked like, without its text, to hold the next against.
//!
//! Users keep these files. A change here needs a new [`VERSION`], and must still read the old ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::first_release::{OldLayers, is_text};
use super::{Outcome, Verdict};
use crate::analysis::Selection;
use crate::analysis::explain::layer_fingerprints;
use crate::config;
use crate::error::{Error, Result};
use crate::replay::Totals;
use crate::trace::{Block, Changes, Layer, Name, Node};
use crate::units::Money;
use crate::warning::{Warning, WarningKind};

const VERSION: u32 = 2;
/// A baseline of this version has the same keys, but the layers that cachereplay 0.1.0 found.
const FIRST_VERSION: u32 = 1;

type Records = BTreeMap<Name, Record>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    version: u32,
    requests: usize,
    /// `None` where a model had no price.
    usd_per_request: Option<f64>,
    layers: Records,
}

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    /// How often the layer changes. Where its parts differ in that, the most frequent counts.
    changes: Changes,
    /// Of its stable part. There are several where agents have prompts of their own.
    fingerprints: BTreeSet<String>,
}

impl Baseline {
    pub fn of(selection: &Selection<'_>, totals: &Totals) -> Baseline {
        let each = totals.usd.times(1.0 / totals.requests as f64);
        let usd_per_request = (totals.unpriced == 0).then(|| each.usd());
        Baseline {
            version: VERSION,
            requests: totals.requests,
            usd_per_request,
            layers: records(selection, |_| true),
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
            FIRST_VERSION | VERSION => serde_json::from_str(&text).map_err(malformed),
            other => Err(invalid(&format!(
                "this cachereplay reads baselines up to version {VERSION}, and this one has version {other}"
            ))),
        }
    }

    pub(super) fn usd_per_request(&self) -> Option<Money> {
        self.usd_per_request.map(Money::from_usd)
    }

    /// Adds a failure for each stable layer that has drifted.
    pub(super) fn compare(&self, selection: &Selection<'_>, verdict: &mut Verdict) -> Result<()> {
        let now = if self.version == FIRST_VERSION {
            first_version_records(selection)?
        } else {
            records(selection, |_| true)
        };
        let layers = selection.trace.layers.iter();
        let shown: HashMap<Name, &Name> = layers.map(|it| (it.stored_name(), &it.name)).collect();
        let shown = |name: &Name| Name::clone(shown.get(name).copied().unwrap_or(name));
        let names: BTreeSet<&Name> = self.layers.keys().chain(now.keys()).collect();
        let drift = |name: &Name| drift(self.layers.get(name), now.get(name));
        let mut drifts: Vec<_> = names
            .into_iter()
            .filter_map(|it| Some((shown(it), drift(it)?)))
            .collect();
        if drifts.len() > 1 {
            drifts.retain(|(name, _)| **name != *Layer::PREFIX);
        }
        let stable = self
            .layers
            .iter()
            .filter(|(_, record)| !record.fingerprints.is_empty());
        let stable: Vec<Name> = stable.map(|(name, _)| shown(name)).collect();
        if stable.is_empty() {
            let message = "the baseline holds no stable layer, so none was compared. A request log shows them";
            verdict
                .warnings
                .push(Warning::new(WarningKind::BaselineWithoutLayers, message));
        } else if drifts.is_empty() {
            let message = format!("no drift in {}", stable.join(", "));
            verdict.add(true, Outcome::new("drift", message));
        } else if self.version == FIRST_VERSION && selection.trace.has_pieced_heads {
            let message = "the baseline's layers were not compared: the version that saved it misread the tools or the continued calls of such a log. Save a new one with --save-baseline";
            verdict
                .warnings
                .push(Warning::new(WarningKind::BaselineWithoutLayers, message));
        } else {
            for (name, how) in drifts {
                let mut outcome = Outcome::new("drift", format!("the stable layer `{name}` {how}"));
                outcome.layer = Some(name);
                verdict.add(false, outcome);
            }
        }
        if self.usd_per_request.is_none() {
            let message = "a model of the baseline had no price, so costs were not compared";
            verdict
                .warnings
                .push(Warning::new(WarningKind::BaselineWithoutCost, message));
        }
        Ok(())
    }
}

fn heads(selection: &Selection<'_>) -> HashSet<Node> {
    selection.requests().map(|(_, it)| it.prompt.head).collect()
}

fn note(records: &mut Records, name: Name, changes: Changes) -> &mut Record {
    let record = records.entry(name).or_insert(Record {
        changes,
        fingerprints: BTreeSet::new(),
    });
    record.changes = record.changes.max(changes);
    record
}

/// A record of the layer of each block that is `wanted`.
fn records(selection: &Selection<'_>, wanted: impl Fn(&Block) -> bool) -> Records {
    let trace = selection.trace;
    let layer = |id| {
        let block = Some(trace.chains.block(id)).filter(|block| wanted(block))?;
        Some(trace.layers.get(block.layer?))
    };
    let stored = trace.layers.iter().map(|it| (&it.name, it.stored_name()));
    let stored: HashMap<&Name, Name> = stored.collect();
    let mut records = Records::new();
    let mut hashed = HashSet::default();
    for head in heads(selection) {
        let mut blocks = trace.chains.between(Node::ROOT, head);
        for layer in blocks.iter().filter_map(|&id| layer(id)) {
            note(&mut records, stored[&layer.name].clone(), layer.changes);
        }
        blocks.retain(|&id| layer(id).is_some_and(|layer| layer.changes.is_stable()));
        if hashed.insert(blocks.clone()) {
            for (name, fingerprint) in layer_fingerprints(blocks, trace) {
                let record = note(&mut records, stored[&name].clone(), Changes::Never);
                record.fingerprints.insert(fingerprint);
            }
        }
    }
    records
}

/// The records that cachereplay 0.1.0 would have made of the same requests.
fn first_version_records(selection: &Selection<'_>) -> Result<Records> {
    let trace = selection.trace;
    let was_found_anew = |block: &Block| {
        let has_role = |id| !trace.layers.get(id).roles.is_empty();
        !is_text(block) && block.layer.is_some_and(has_role)
    };
    if trace
        .chains
        .blocks()
        .any(|(_, block)| was_found_anew(block))
    {
        let message = "a baseline of version 1 can be compared only with the request log, not with a trace \
                       that this cachereplay exported from it. Save a new one with --save-baseline";
        return Err(Error::Invalid(message.to_owned()));
    }
    let mut records = records(selection, |block| !is_text(block));
    let old = OldLayers::of(trace);
    for layer in heads(selection).into_iter().flat_map(|it| old.in_head(it)) {
        let record = note(&mut records, layer.name, layer.changes);
        record.fingerprints.extend(layer.fingerprint);
    }
    // A layer file may declare a layer stable although some of its lines change.
    let declared = self::records(selection, is_text);
    for layer in trace.layers.iter().filter(|layer| layer.roles.is_empty()) {
        if let Some(now) = declared.get(&layer.name)
            && let Some(record) = records.get_mut(&layer.name)
            && now.changes.is_stable()
            && !record.changes.is_stable()
        {
            record.changes = now.changes;
            record.fingerprints.clone_from(&now.fingerprints);
        }
    }
    Ok(records)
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
