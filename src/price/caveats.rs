//! What a user should know of the prices behind a result.

use std::collections::{BTreeMap, BTreeSet};

use super::{Model, Prices};
use crate::trace::{Route, RouteId, Tariff};
use crate::units::Time;
use crate::warning::{Warning, WarningKind};

/// A sentence that says how to give `model` a price.
pub(crate) fn how_to_add(model: &str) -> String {
    format!(
        "Add one with --prices FILE, or in ~/.config/cachereplay/prices.toml. The file needs the \
         lines `version = 1` and `price = [{{ models = [{model:?}], usd = {{ input = ?, \
         output = ?, read = ?, write_short = ?, write_long = ? }} }}]`, in dollars per million tokens"
    )
}

/// Collects the doubts about the prices of some requests.
pub(crate) struct Caveats<'a> {
    prices: &'a Prices,
    routes: &'a [Route],
    by_route: Vec<RouteDoubts<'a>>,
}

#[derive(Default)]
struct RouteDoubts<'a> {
    price: Option<&'a Model>,
    is_used: bool,
    notes: BTreeSet<&'a str>,
    unpriced_tiers: BTreeSet<&'static str>,
}

impl<'a> Caveats<'a> {
    pub fn new(routes: &'a [Route], prices: &'a Prices) -> Caveats<'a> {
        let unused = |route: &Route| RouteDoubts {
            price: prices.get(&route.model),
            ..RouteDoubts::default()
        };
        Caveats {
            prices,
            routes,
            by_route: routes.iter().map(unused).collect(),
        }
    }

    #[inline]
    pub fn add(&mut self, route: RouteId, billed_at: Option<Time>, tariff: Tariff) {
        let doubts = &mut self.by_route[route];
        doubts.is_used = true;
        let Some(price) = doubts.price else { return };
        let period = price.period(billed_at);
        if let Some(note) = &period.note {
            doubts.notes.insert(note);
        }
        if let Some(tier) = period.unpriced_tier(tariff) {
            doubts.unpriced_tiers.insert(tier);
        }
    }

    /// Adds the requests that `other` has for the same routes.
    pub fn merge(&mut self, other: Caveats<'a>) {
        for (doubts, more) in self.by_route.iter_mut().zip(other.by_route) {
            doubts.is_used |= more.is_used;
            doubts.notes.extend(more.notes);
            doubts.unpriced_tiers.extend(more.unpriced_tiers);
        }
    }

    /// Each model that a request used, with the doubts of one of its routes.
    fn used(&self) -> impl Iterator<Item = (&'a str, &RouteDoubts<'a>)> {
        let models = self.routes.iter().map(|route| &*route.model);
        models.zip(&self.by_route).filter(|(_, it)| it.is_used)
    }

    /// A warning for the prices that may not be what was paid, and one for those that come from a
    /// file which the command line does not name.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut notes = BTreeSet::new();
        let mut tiers = BTreeSet::new();
        for (name, doubts) in self.used() {
            notes.extend(doubts.notes.iter().map(|note| (name, note)));
            tiers.extend(doubts.unpriced_tiers.iter().map(|tier| (name, tier)));
        }
        let notes = notes.iter().map(|(name, note)| format!("{name} ({note})"));
        let tiers = tiers.iter().map(|(name, tier)| {
            format!("{name} (the standard price, as none is known for its {tier} tier)")
        });
        let doubts: Vec<String> = notes.chain(tiers).collect();
        let mut warnings = self.user_files();
        if !doubts.is_empty() {
            let message = format!(
                "a price may not be what you paid: {}. Set your own with --prices",
                doubts.join(", ")
            );
            warnings.push(Warning::new(WarningKind::UncertainPrice, message));
        }
        warnings
    }

    fn user_files(&self) -> Vec<Warning> {
        let mut by_file: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for (model, _) in self.used() {
            if let Some(file) = self.prices.from_user_folder.get(model) {
                by_file.entry(file).or_default().insert(model);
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
