//! What a report rests on: the check against the bills, the prices and the providers' rules.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::analysis::Selection;
use crate::analysis::validate::{Score, Validation, scores};
use crate::calibrate;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::merge::tally;
use crate::trace::{Name, Route};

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

tally! {
    pub(super) struct BasisTally {
        validation: Score,
        reading: Score,
        /// The provider and model of each route in use.
        routes: BTreeSet<[Name; 2]>,
    }
}

impl BasisTally {
    pub fn of(selection: &Selection<'_>) -> Result<BasisTally> {
        let predictions = calibrate::predictions(selection.replay())?;
        let Validation { score, reading, .. } = scores(selection, &predictions);
        let used = selection
            .routes_in_use()
            .into_iter()
            .map(|route| selection.trace.routes[route].clone());
        Ok(BasisTally {
            validation: score,
            reading,
            routes: used.map(|it| [it.provider, it.model]).collect(),
        })
    }

    pub fn conclude(self, catalog: &Catalog) -> Basis {
        let routes = Vec::from_iter(
            self.routes
                .into_iter()
                .map(|[provider, model]| Route { provider, model }),
        );
        let models = routes
            .iter()
            .filter_map(|route| catalog.prices.get(&route.model));
        let prices = models.map(|model| PriceList {
            source: Some(model.source.clone()),
            checked: model.checked.map(|at| at.local(&TimeZone::UTC).date()),
        });
        let names: BTreeSet<&str> = routes
            .iter()
            .map(|route| catalog.provider_of(route).name())
            .collect();
        let files = catalog
            .files
            .iter()
            .filter(|file| names.contains(&*file.name));
        let providers = files.map(|file| Assumptions {
            provider: file.name.clone(),
            checked: file.checked.map(|date| date.to_string()),
            assumptions: file.assumptions.clone(),
        });
        Basis {
            validation: self.validation,
            reading: self.reading,
            prices: prices.collect::<BTreeSet<_>>().into_iter().collect(),
            providers: providers.collect(),
        }
    }
}
