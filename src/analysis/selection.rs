//! A trace, and the requests of it that a question is about.
//!
//! Filters pick rows after a replay, so that leaving out a day or a project chills no cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::what_if::AsRecorded;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::price::{Model, Rates};
use crate::replay::{Ledger, Replay, Row, Scope, Totals};
use crate::trace::{Agent, Depth, Name, Request, RequestId, Trace};
use crate::units::{Time, Tokens};
use crate::warning::WarningKind;

/// What requests can be grouped by. It displays as its name, and is parsed from that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum By {
    /// The day of the bill.
    Day,
    /// The month of the bill.
    Month,
    /// The model.
    Model,
    /// The project, which for a coding agent is its folder.
    Project,
    /// The session.
    Session,
    /// Main agent or subagent.
    Agent,
    /// The client's version.
    Version,
    /// The person, or the label of an exported trace.
    User,
    /// The system prompt, in whatever version: one for each agent, route or helper call.
    Prompt,
}

impl By {
    /// How deeply logs must be read for their bills to be grouped by all of these.
    pub fn depth(all: &[By]) -> Depth {
        if all.contains(&By::Prompt) {
            Depth::Prefixes
        } else {
            Depth::Bills
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Time>,
    /// The first instant that is left out.
    pub until: Option<Time>,
    /// A part of the project's name.
    pub project: Option<String>,
}

impl Filter {
    fn keeps(&self, request: &Request, trace: &Trace) -> bool {
        let project = trace.thread(request).project.as_deref().unwrap_or_default();
        self.since
            .is_none_or(|since| request.billed_at.is_some_and(|at| at >= since))
            && self
                .until
                .is_none_or(|until| request.billed_at.is_some_and(|at| at < until))
            && self
                .project
                .as_ref()
                .is_none_or(|part| project.contains(part))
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
            .filter(|(_, request)| filter.keeps(request, trace));
        Selection {
            trace,
            catalog,
            zone: TimeZone::UTC,
            scope: Scope::default(),
            indices: kept.map(|(id, _)| id).collect(),
            baselines: Baselines::default(),
            routes: None,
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
        Selection {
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

    pub fn replay(&self) -> Replay<'a> {
        Replay {
            routes: self.routes,
            ..Replay::new(self.trace, self.catalog).scope(self.scope)
        }
    }

    /// The same selection, for several analyses that would each run the same two replays.
    pub fn with_baselines(&self) -> Result<Selection<'a>> {
        let replay = self.replay();
        let (recorded, floor) = rayon::join(|| AsRecorded::of(replay), || replay.hindsight());
        let baselines = Baselines {
            recorded: Some(Arc::new(recorded?)),
            floor: floor.ok().map(Arc::new),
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

    pub fn totals(&self, ledger: &Ledger) -> Totals {
        self.indices
            .iter()
            .map(|&index| &ledger.rows[index])
            .collect()
    }

    /// The context that a strategy took out of the prompts.
    pub fn removed(&self, ledger: &Ledger) -> Tokens {
        self.indices
            .iter()
            .filter_map(|index| ledger.effects.removed.get(index))
            .copied()
            .sum()
    }

    /// The list prices of a request as it was recorded.
    pub fn rates(&self, request: &Request) -> Option<Rates> {
        let model = self.prices[request.route]?;
        Some(model.rates(request.billed_at, request.size, request.tariff))
    }

    /// Whether most of its prompt tokens have no price in a replay, so that the dollars of the rest
    /// must not choose a setting for all.
    pub fn is_mostly_unpriced(&self, ledger: &Ledger) -> bool {
        let tokens = |priced: bool| -> Tokens {
            let rows = self.indices.iter().map(|&id| &ledger.rows[id]);
            rows.filter(|row| row.priced == priced)
                .map(|row| row.usage.prompt())
                .sum()
        };
        tokens(false) > tokens(true)
    }

    /// What the logs say was billed. Calls without usage are left out.
    pub fn billed(&self) -> Totals {
        let mut totals = Totals::default();
        for (_, request) in self.requests() {
            let Some(usage) = request.billed else {
                continue;
            };
            totals.add(&Row::new(usage, self.rates(request)));
            if !request.adds_to_cache_totals() {
                totals.uncounted += usage;
            }
        }
        totals
    }

    /// The requests whose bills can be set beside a replay, if there are any.
    pub fn with_bills(&self) -> Option<Selection<'a>> {
        let billed = self.only(|request| request.adds_to_cache_totals());
        (!billed.indices.is_empty() && !self.trace.calibration.profiled).then_some(billed)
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

    /// The requests of each group, in order of key.
    pub fn groups(&self, by: &[By]) -> Vec<(String, Selection<'a>)> {
        let (mut groups, mut keys) = (HashMap::<_, Vec<RequestId>>::default(), Vec::new());
        for (index, request) in self.requests() {
            keys.splice(.., by.iter().map(|&by| self.key(by, request)));
            match groups.get_mut(&keys) {
                Some(group) => group.push(index),
                None => drop(groups.insert(keys.clone(), vec![index])),
            }
        }
        let groups = BTreeMap::from_iter(groups);
        let name = |keys: Vec<Key<'_>>| {
            keys.iter()
                .map(Key::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        };
        groups
            .into_iter()
            .map(|(keys, indices)| (name(keys), self.of(indices)))
            .collect()
    }

    fn key(&self, by: By, request: &'a Request) -> Key<'a> {
        let thread = self.trace.thread(request);
        let date = || request.billed_at.map(|at| at.local(&self.zone).date());
        let named = |name: &'a Option<Name>| name.as_deref().map(Key::Name);
        let key = match by {
            By::Day => date().map(Key::Day),
            By::Month => date().map(|date| Key::Month(date.year(), date.month())),
            By::Model => Some(Key::Name(&self.trace.route(request).model)),
            By::Project => named(&thread.project),
            By::Session => Some(Key::Name(&thread.session)),
            By::Agent => Some(Key::Name(thread.agent.name())),
            By::Version => named(&request.version),
            By::User => named(&thread.user),
            By::Prompt => self
                .trace
                .layers
                .prompt(request.prompt.head)
                .map(|prompt| Key::Name(&prompt.name)),
        };
        key.unwrap_or(Key::Name("unknown"))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key<'a> {
    Day(jiff::civil::Date),
    Month(i16, i8),
    Name(&'a str),
}

impl std::fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Key::Day(date) => write!(f, "{date}"),
            Key::Month(year, month) => write!(f, "{year}-{month:02}"),
            Key::Name(name) => f.write_str(name),
        }
    }
}
