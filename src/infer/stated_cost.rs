//! Checking our prices against the costs that logs state themselves.

use crate::catalog::Catalog;
use crate::price::{Model, Rates};
use crate::text::plural;
use crate::trace::{Route, RouteId, Trace};
use crate::units::{Money, Usage};
use crate::warning::{Warning, WarningKind};

/// The share of the stated cost by which ours may differ without a warning.
const TOLERANCE: f64 = 0.01;

#[derive(Clone, Copy, Default)]
struct Costs {
    calls: usize,
    stated: Money,
    ours: Money,
}

impl Costs {
    fn add(&mut self, more: Costs) {
        self.calls += more.calls;
        self.stated += more.stated;
        self.ours += more.ours;
    }

    fn gap(&self) -> Money {
        (self.ours - self.stated).abs()
    }
}

/// Warns if list prices do not give the `stated` costs, each of which comes with its request's index.
pub(super) fn compare(
    trace: &Trace,
    stated: &[(usize, Money)],
    catalog: &Catalog,
) -> Option<Warning> {
    let mut costs = StatedCosts::new(&trace.routes, catalog);
    for &(index, usd) in stated {
        let request = &trace.requests[index];
        if let Some(usage) = request.billed {
            costs.add(request.route, usd, usage, |price| {
                price.rates(request.billed_at, request.size, request.tariff)
            });
        }
    }
    costs.warning()
}

/// The stated costs beside ours, by route.
pub(super) struct StatedCosts<'a> {
    routes: &'a [Route],
    prices: Vec<Option<&'a Model>>,
    by_route: Vec<Costs>,
}

impl<'a> StatedCosts<'a> {
    pub fn new(routes: &'a [Route], catalog: &'a Catalog) -> StatedCosts<'a> {
        StatedCosts {
            routes,
            prices: routes
                .iter()
                .map(|it| catalog.prices.get(&it.model))
                .collect(),
            by_route: vec![Costs::default(); routes.len()],
        }
    }

    pub fn add(
        &mut self,
        route: RouteId,
        stated: Money,
        usage: Usage,
        rates: impl Fn(&Model) -> Rates,
    ) {
        // Clients write a cost of zero under a subscription, or where they know no price.
        if let Some(price) = self.prices[route]
            && stated > Money::ZERO
        {
            self.by_route[route].add(Costs {
                calls: 1,
                stated,
                ours: rates(price).cost(&usage),
            });
        }
    }

    pub fn merge(&mut self, other: StatedCosts<'_>) {
        for (costs, more) in self.by_route.iter_mut().zip(other.by_route) {
            costs.add(more);
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        let by_route = &self.by_route;
        // Gaps are summed by model, so that one priced too high cannot hide one priced too low.
        let gaps: Money = by_route.iter().map(Costs::gap).sum();
        let stated: Money = by_route.iter().map(|costs| costs.stated).sum();
        if gaps.share_of(stated)? <= TOLERANCE {
            return None;
        }
        let ours: Money = by_route.iter().map(|costs| costs.ours).sum();
        let calls = plural(by_route.iter().map(|costs| costs.calls).sum(), "call");
        let (widest, _) = self
            .routes
            .iter()
            .zip(by_route)
            .max_by_key(|(_, costs)| costs.gap())?;
        let message = format!(
            "the logs state a cost of {stated} for {calls}, where the prices used here give {ours}. \
         The widest gap is on {}; if you pay other prices, set them with --prices",
            widest.model
        );
        Some(Warning::new(WarningKind::StatedCost, message))
    }
}
