//! What all rows together show of their routes and prices.

use rayon::prelude::*;

use super::Run;
use crate::catalog::Catalog;
use crate::infer::stated_cost::StatedCosts;
use crate::infer::warnings;
use crate::price::Caveats;
use crate::read::UnloggedCalls;
use crate::trace::Route;
use crate::warning::Warning;

pub(super) struct Totals<'a> {
    /// By route, as is the next.
    requests: Vec<usize>,
    pub has_writes: Vec<bool>,
    unbilled: usize,
    stated: StatedCosts<'a>,
    caveats: Caveats<'a>,
}

impl<'a> Totals<'a> {
    pub fn of(runs: &[Run], routes: &'a [Route], catalog: &'a Catalog) -> Totals<'a> {
        let new = || Totals {
            requests: vec![0; routes.len()],
            has_writes: vec![false; routes.len()],
            unbilled: 0,
            stated: StatedCosts::new(routes, catalog),
            caveats: Caveats::new(routes, &catalog.prices),
        };
        runs.par_iter()
            .fold(new, Totals::with)
            .reduce(new, Totals::and)
    }

    fn with(mut self, run: &Run) -> Self {
        for row in &run.part.rows {
            let charge = run.charge(row);
            self.requests[charge.route] += 1;
            self.caveats.add(charge.route, charge.at, charge.tariff);
            let Some(bill) = charge.bill else {
                self.unbilled += 1;
                continue;
            };
            self.has_writes[charge.route] |= !bill.usage.written().is_zero();
            if let Some(usd) = run.stated_usd(row) {
                self.stated.add(charge.route, usd, bill.usage, |price| {
                    price.rates(charge.at, bill.prompt_size(), charge.tariff)
                });
            }
        }
        self
    }

    fn and(mut self, other: Self) -> Self {
        for route in 0..self.requests.len() {
            self.requests[route] += other.requests[route];
            self.has_writes[route] |= other.has_writes[route];
        }
        self.unbilled += other.unbilled;
        self.stated.merge(other.stated);
        self.caveats.merge(other.caveats);
        self
    }

    pub fn warnings(self, routes: &[Route], catalog: &Catalog) -> Vec<Warning> {
        let mut all = Vec::from_iter(self.stated.warning());
        all.extend(warnings::lower_bound(
            &UnloggedCalls::default(),
            self.unbilled,
            false,
        ));
        all.extend(warnings::unknown_models(routes, &self.requests, catalog));
        all.extend(self.caveats.warnings());
        all
    }
}
