//! A trace, and the requests of it that a question is about.
//!
//! Filters pick rows after a replay, so that leaving out a day or a project chills no cache. In a
//! sample, sums count each request for as many as it stands for.

use std::borrow::Cow;

use std::sync::{Arc, OnceLock};

use jiff::tz::TimeZone;

use super::cost::Bill;
use super::spread::{Census, Spread, Units};

use super::what_if::AsRecorded;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::price::{Model, Rates};
use crate::replay::{Ledger, Replay, Row, Scope, Totals};
use crate::trace::{Agent, Request, RequestId, RouteId, Trace};
use crate::units::{Money, Time, Tokens, Usage};
use crate::warning::WarningKind;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Time>,
    /// The first instant that is left out.
    pub until: Option<Time>,
    /// A part of the project's name.
    pub project: Option<String>,
}

impl Filter {
    pub fn keeps_all(&self) -> bool {
        self.since.is_none() && self.until.is_none() && self.project.is_none()
    }

    pub fn keeps(&self, request: &Request, trace: &Trace) -> bool {
        let project = || trace.thread(request).project.as_deref().unwrap_or_default();
        self.since
            .is_none_or(|since| request.billed_at.is_some_and(|at| at >= since))
            && self
                .until
                .is_none_or(|until| request.billed_at.is_some_and(|at| at < until))
            && self
                .project
                .as_ref()
                .is_none_or(|part| project().contains(part))
    }
}

#[derive(Clone)]
pub struct Selection<'a> {
    pub trace: &'a Trace,
    pub catalog: &'a Catalog,
    pub zone: TimeZone,
    pub scope: Scope,
    /// Indices of the requests that count, in time order.
    pub indices: Vec<RequestId>,
    /// By route.
    prices: Arc<[Option<&'a Model>]>,
    pub baselines: Baselines,
    /// By route, whether a replay needs its requests. `None` is all of them.
    routes: Option<&'a [bool]>,
    units: Arc<OnceLock<Units>>,
}

/// The two replays that most analyses start from, where they have been run ahead.
#[derive(Clone, Default)]
pub struct Baselines {
    recorded: Option<Arc<AsRecorded>>,
    floor: Option<Arc<Ledger>>,
}

impl<'a> Selection<'a> {
    pub fn new(trace: &'a Trace, catalog: &'a Catalog, filter: &Filter) -> Selection<'a> {
        let kept = trace
            .iter()
            .filter(|(_, request)| !request.is_guest() && filter.keeps(request, trace));
        Selection {
            trace,
            catalog,
            zone: TimeZone::UTC,
            scope: Scope::default(),
            indices: kept.map(|(id, _)| id).collect(),
            baselines: Baselines::default(),
            routes: None,
            units: Arc::default(),
            prices: trace
                .routes
                .iter()
                .map(|route| catalog.prices.get(&route.model))
                .collect(),
        }
    }

    /// The same requests under another catalog. They all lie on `routes`, so no other is replayed.
    pub fn repriced(&self, catalog: &'a Catalog, routes: &'a [bool]) -> Selection<'a> {
        Selection {
            zone: self.zone.clone(),
            scope: self.scope,
            indices: self.indices.clone(),
            routes: Some(routes),
            ..Selection::new(self.trace, catalog, &Filter::default())
        }
    }

    /// Other requests of the same trace, with the same settings.
    pub fn of(&self, indices: Vec<RequestId>) -> Selection<'a> {
        let is_same = indices == self.indices;
        Selection {
            units: if is_same {
                self.units.clone()
            } else {
                Arc::default()
            },
            indices,
            zone: self.zone.clone(),
            baselines: self.baselines.clone(),
            prices: self.prices.clone(),
            ..*self
        }
    }

    pub fn only(&self, keeps: impl Fn(&Request) -> bool) -> Selection<'a> {
        self.of(self
            .requests()
            .filter(|(_, request)| keeps(request))
            .map(|(index, _)| index)
            .collect())
    }

    /// Its requests, and those that only warm the cache of a shard.
    pub fn with_guests(&self) -> Selection<'a> {
        let guests = self.trace.iter().filter(|(_, request)| request.is_guest());
        let mut indices = self.indices.clone();
        indices.extend(guests.map(|(id, _)| id));
        indices.sort();
        self.of(indices)
    }

    pub fn requests(&self) -> impl Iterator<Item = (RequestId, &'a Request)> + Clone {
        self.indices
            .iter()
            .map(|&index| (index, &self.trace.requests[index]))
    }

    /// The kinds of agent that sent its requests.
    pub fn agents(&self) -> Vec<Agent> {
        let occurs = |&agent: &Agent| {
            self.requests()
                .any(|(_, request)| self.trace.thread(request).agent == agent)
        };
        [Agent::Main, Agent::Subagent]
            .into_iter()
            .filter(occurs)
            .collect()
    }

    /// The routes of its requests, in order.
    pub fn routes_in_use(&self) -> Vec<RouteId> {
        let mut is_used = vec![false; self.trace.routes.len()];
        self.requests()
            .for_each(|(_, request)| is_used[request.route] = true);
        (0..is_used.len() as u32)
            .map(RouteId)
            .filter(|&route| is_used[route])
            .collect()
    }

    pub fn replay(&self) -> Replay<'a> {
        Replay {
            routes: self.routes,
            ..Replay::new(self.trace, self.catalog).scope(self.scope)
        }
    }

    /// The same selection, for several analyses that would each run the same two replays.
    pub fn with_baselines(&self, wants_floor: bool) -> Result<Selection<'a>> {
        let replay = self.replay();
        let floor = || wants_floor.then(|| replay.hindsight().ok()).flatten();
        let (recorded, floor) = rayon::join(|| AsRecorded::of(replay), floor);
        let baselines = Baselines {
            recorded: Some(Arc::new(recorded?)),
            floor: floor.map(Arc::new),
        };
        Ok(Selection {
            baselines,
            ..self.clone()
        })
    }

    /// The recorded settings, at the provider and model of `replay`.
    pub fn as_recorded(&self, replay: Replay<'_>) -> Result<Arc<AsRecorded>> {
        match &self.baselines.recorded {
            Some(known) if replay.stays() => Ok(known.clone()),
            _ => AsRecorded::of(replay).map(Arc::new),
        }
    }

    /// Hindsight, at the provider and model of `replay`.
    pub fn floor(&self, replay: Replay<'_>) -> Result<Arc<Ledger>> {
        match &self.baselines.floor {
            Some(known) if replay.stays() => Ok(known.clone()),
            _ => replay.hindsight().map(Arc::new),
        }
    }

    /// An amount of one request, for all that it stands for.
    #[inline]
    pub fn weighed(&self, id: RequestId, amount: Money) -> Money {
        let weight = self.trace.weight(id);
        weight.map_or(amount, |weight| amount.times(weight))
    }

    #[inline]
    pub fn weighed_row<'l>(&self, id: RequestId, ledger: &'l Ledger) -> Cow<'l, Row> {
        let row = &ledger.rows[id];
        let weight = self.trace.weight(id);
        weight.map_or(Cow::Borrowed(row), |weight| Cow::Owned(row.times(weight)))
    }

    /// How many requests those of `ids` that count stand for.
    pub fn count(&self, ids: impl IntoIterator<Item = RequestId>) -> usize {
        let own = ids
            .into_iter()
            .filter(|id| self.indices.binary_search(id).is_ok());
        let weights = own.map(|id| self.trace.weight(id).unwrap_or(1.0));
        weights.sum::<f64>().round() as usize
    }

    pub fn tokens(&self, of: impl Fn(RequestId) -> Tokens) -> Tokens {
        let weighed = |&id: &RequestId| match self.trace.weight(id) {
            Some(weight) => of(id).times(weight),
            None => of(id),
        };
        self.indices.iter().map(weighed).sum()
    }

    pub fn totals(&self, ledger: &Ledger) -> Totals {
        let mut totals = Totals::default();
        for &id in &self.indices {
            totals.add(&self.weighed_row(id, ledger));
        }
        totals
    }

    /// The context that a strategy took out of the prompts.
    pub fn removed(&self, ledger: &Ledger) -> Tokens {
        let removed = &ledger.effects.removed;
        self.tokens(|id| removed.get(&id).copied().unwrap_or_default())
    }

    /// The list prices of a request as it was recorded.
    pub fn rates(&self, request: &Request) -> Option<Rates> {
        let model = self.prices[request.route]?;
        Some(model.rates(request.billed_at, request.size, request.tariff))
    }

    /// What the logs say was billed. Calls without usage are left out.
    pub fn billed(&self) -> Totals {
        Bill::of(self).totals
    }

    /// A request's bill, if it can stand in place of its replay.
    pub fn bill_with_cache_counts(&self, request: &Request) -> Option<Usage> {
        request
            .billed
            .filter(|_| request.adds_to_cache_totals() && !self.trace.calibration.profiled)
    }

    /// The requests whose bills can be set beside a replay, if there are any.
    pub fn with_bills(&self) -> Option<Selection<'a>> {
        let billed = self.only(|request| self.bill_with_cache_counts(request).is_some());
        (!billed.indices.is_empty()).then_some(billed)
    }

    /// False where no request has a time, so that the gaps are made up.
    pub fn is_timed(&self) -> bool {
        self.trace
            .warnings
            .iter()
            .all(|warning| warning.kind != WarningKind::NoTimes)
            || self
                .requests()
                .any(|(_, request)| request.billed_at.is_some())
    }

    /// How many sessions and people it has.
    pub fn census(&self) -> &Census {
        &self.units().census
    }

    /// An amount of each request, summed by session and by person.
    pub fn spread(&self, amount: impl Fn(RequestId) -> Money) -> Spread {
        let weighed = |id| self.weighed(id, amount(id));
        self.units().spread(&self.indices, weighed)
    }

    fn units(&self) -> &Units {
        self.units.get_or_init(|| Units::of(self))
    }
}
