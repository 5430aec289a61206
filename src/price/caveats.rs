//! What a user should know of the prices behind a result.

use std::collections::{BTreeMap, BTreeSet};

use super::Prices;
use crate::trace::Trace;
use crate::warning::{Warning, WarningKind};

/// A sentence that says how to give `model` a price.
pub(crate) fn how_to_add(model: &str) -> String {
    format!(
        "Add one with --prices FILE, or in ~/.config/cachereplay/prices.toml. The file needs the \
         lines `version = 1` and `price = [{{ models = [{model:?}], usd = {{ input = ?, \
         output = ?, read = ?, write_short = ?, write_long = ? }} }}]`, in dollars per million tokens"
    )
}

impl Prices {
    /// A warning for the prices in a trace that may not be what was paid, and one for those that
    /// come from a file which the command line does not name.
    pub fn caveats(&self, trace: &Trace) -> Vec<Warning> {
        let models: Vec<_> = trace
            .routes
            .iter()
            .map(|route| self.get(&route.model))
            .collect();
        let mut notes = BTreeSet::new();
        let mut tiers = BTreeSet::new();
        for request in &trace.requests {
            let Some(model) = models[request.route.index()] else {
                continue;
            };
            let name = &*trace.route(request).model;
            let period = model.period(request.billed_at);
            notes.extend(period.note.as_deref().map(|note| (name, note)));
            tiers.extend(
                period
                    .unpriced_tier(request.tariff)
                    .map(|tier| (name, tier)),
            );
        }
        let notes = notes.iter().map(|(name, note)| format!("{name} ({note})"));
        let tiers = tiers.iter().map(|(name, tier)| {
            format!("{name} (the standard price, as none is known for its {tier} tier)")
        });
        let doubts: Vec<String> = notes.chain(tiers).collect();
        let mut warnings = self.user_files_in(trace);
        if !doubts.is_empty() {
            let message = format!(
                "a price may not be what you paid: {}. Set your own with --prices",
                doubts.join(", ")
            );
            warnings.push(Warning::new(WarningKind::UncertainPrice, message));
        }
        warnings
    }

    fn user_files_in(&self, trace: &Trace) -> Vec<Warning> {
        let mut by_file: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for route in &trace.routes {
            if let Some(file) = self.from_user_folder.get(&*route.model) {
                by_file.entry(file).or_default().insert(&route.model);
            }
        }
        let warning = |(file, models): (&str, BTreeSet<&str>)| {
            let models = Vec::from_iter(models).join(", ");
            Warning::new(
                WarningKind::OwnPrices,
                format!("your file {file} prices {models}"),
            )
        };
        by_file.into_iter().map(warning).collect()
    }
}
