//! Checking our prices against the costs that logs state themselves.

use crate::catalog::Catalog;
use crate::text::plural;
use crate::trace::Trace;
use crate::units::Money;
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
    let prices: Vec<_> = trace
        .routes
        .iter()
        .map(|route| catalog.prices.get(&route.model))
        .collect();
    let mut by_route = vec![Costs::default(); trace.routes.len()];
    // Clients write a cost of zero under a subscription, or where they know no price.
    for &(index, usd) in stated.iter().filter(|&&(_, usd)| usd > Money::ZERO) {
        let request = &trace.requests[index];
        let route = request.route.index();
        let Some((model, usage)) = prices[route].zip(request.billed) else {
            continue;
        };
        let costs = &mut by_route[route];
        costs.calls += 1;
        costs.stated += usd;
        costs.ours += model
            .rates(request.billed_at, request.size, request.tariff)
            .cost(&usage);
    }

    // Gaps are summed by model, so that one priced too high cannot hide one priced too low.
    let gaps: Money = by_route.iter().map(Costs::gap).sum();
    let stated: Money = by_route.iter().map(|costs| costs.stated).sum();
    if gaps.share_of(stated)? <= TOLERANCE {
        return None;
    }
    let ours: Money = by_route.iter().map(|costs| costs.ours).sum();
    let calls = plural(by_route.iter().map(|costs| costs.calls).sum(), "call");
    let (widest, _) = trace
        .routes
        .iter()
        .zip(&by_route)
        .max_by_key(|(_, costs)| costs.gap())?;
    let message = format!(
        "the logs state a cost of {stated} for {calls}, where the prices used here give {ours}. \
         The widest gap is on {}; if you pay other prices, set them with --prices",
        widest.model
    );
    Some(Warning::new(WarningKind::StatedCost, message))
}
