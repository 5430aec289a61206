//! What a report rests on: the check against the bills, the prices and the providers' rules.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::analysis::Selection;
use crate::analysis::validate::{Score, Validation, scores};
use crate::calibrate;
use crate::error::Result;
use crate::trace::Name;

#[derive(Debug, Serialize)]
pub struct Basis {
    pub validation: Score,
    /// Only the requests that read something.
    pub reading: Score,
    pub prices: Vec<PriceList>,
    pub providers: Vec<Assumptions>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PriceList {
    /// It can be a path, so an anonymous report has none.
    pub source: Option<Name>,
    pub checked: Option<Date>,
}

#[derive(Debug, Serialize)]
pub struct Assumptions {
    pub provider: String,
    pub checked: Option<String>,
    pub assumptions: Vec<String>,
}

pub(super) fn basis(selection: &Selection<'_>) -> Result<Basis> {
    let predictions = calibrate::predictions(selection.replay())?;
    let Validation { score, reading, .. } = scores(selection, &predictions);
    let used: BTreeSet<_> = selection
        .requests()
        .map(|(_, request)| request.route)
        .collect();
    let routes = used.iter().map(|&route| &selection.trace.routes[route]);
    let models = routes
        .clone()
        .filter_map(|route| selection.catalog.prices.get(&route.model));
    let prices = models.map(|model| PriceList {
        source: Some(model.source.clone()),
        checked: model.checked.map(|at| at.local(&TimeZone::UTC).date()),
    });
    let names: BTreeSet<&str> = routes
        .map(|route| selection.catalog.provider_of(route).name())
        .collect();
    let files = selection
        .catalog
        .files
        .iter()
        .filter(|file| names.contains(&*file.name));
    let providers = files.map(|file| Assumptions {
        provider: file.name.clone(),
        checked: file.checked.map(|date| date.to_string()),
        assumptions: file.assumptions.clone(),
    });
    Ok(Basis {
        validation: score,
        reading,
        prices: prices.collect::<BTreeSet<_>>().into_iter().collect(),
        providers: providers.collect(),
    })
}
