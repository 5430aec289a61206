//! The other analyses together, and the few things that only a report tells.

mod basis;
mod changes;
mod cost_change;
mod dearest;
mod history;
mod sessions;
mod spent;

pub use basis::Basis;
use basis::BasisTally;
pub use changes::{Change, Remedy, Saving};
pub use cost_change::CostChange;
use dearest::Dearest;
pub use dearest::DearestDay;
use history::Days;
pub use history::{History, Period};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
pub use sessions::Session;
use spent::SpentTally;
pub use spent::{Purpose, Spent};

use super::compare::{CompareTally, Comparison, Grid};
use super::context::{ContextReport, Source, context};
use super::cost::{self, Cost, CostTally};
use super::explain::{self, ExplainTally, Extras};
use super::extent::Sampled;
use super::optimize::{Optimum, optimize};
use super::question::Parts;
use super::spread::Sessions;
use super::ttl::{AgentTtl, TtlReport};
use super::{By, Selection};
use crate::catalog::Catalog;
use crate::client::Client;
use crate::error::Result;
use crate::merge::{Ends, tally};
use crate::strategy::{Candidate, PRESETS};
use crate::trace::Name;
use crate::units::{Money, Time};
use crate::warning::Warning;

/// The best known, and the yardstick. Each costs a replay.
const PROVIDERS: [&str; 5] = ["anthropic", "openai", "gemini", "deepseek", "ideal"];

#[derive(Debug, Serialize)]
pub struct Overview {
    pub requests: usize,
    pub session_count: usize,
    pub dates: Option<[Date; 2]>,
    /// That of every date and time of day in the report.
    pub time_zone: String,
    #[serde(skip)]
    pub zone: TimeZone,
    /// Whether every request is an application's, whose owner pays by the token and writes its prompts.
    #[serde(skip)]
    pub is_application: bool,
    pub spent: Spent,
    /// Mildest first. The last is the most that can be saved.
    pub savings: Vec<Saving>,
    /// Dearest first. They overlap, so their savings do not add up.
    pub changes: Vec<Change>,
    /// By model.
    pub cost: Cost,
    pub projects: Vec<cost::Group>,
    pub agents: Vec<cost::Group>,
    pub history: History,
    pub dearest_day: Option<DearestDay>,
    pub shift: Option<CostChange>,
    pub context: ContextReport,
    pub waste: Waste,
    pub ttl: TtlReport,
    /// One for each of `ttl.clients`.
    pub ttl_in_use: Vec<TtlInUse>,
    /// Whether most prompts show their layers. If not, only strategies that just mark are ranked.
    pub layered: bool,
    pub strategies: Comparison,
    pub providers: Comparison,
    /// It is searched for only in an application's request log, since only its owner could follow it.
    pub optimum: Option<Optimum>,
    pub sessions: Vec<Session>,
    pub grounds: Basis,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

/// An explanation, without its list of misses.
#[derive(Debug, Serialize)]
pub struct Waste {
    pub lost_usd: Money,
    pub misses: usize,
    pub causes: Vec<explain::Group>,
}

/// One for each client of the TTL advice.
#[derive(Debug, Serialize)]
pub struct TtlInUse {
    pub client: Option<Name>,
    pub agents: Vec<AgentTtl>,
}

/// What a report's costs are grouped by.
const GROUPS: [By; 3] = [By::Model, By::Project, By::Agent];

tally! {
    /// All that a report adds to the TTL advice and the explanation.
    pub struct OverviewTally {
        sessions: Sessions,
        times: Ends,
        /// Whether some request is not an application's.
        has_other_client: bool,
        /// Whether most prompts of some shard hide their layers.
        hides_layers: bool,
        costs: [CostTally; 3],
        days: Days,
        dearest: Dearest,
        spent: SpentTally,
        basis: BasisTally,
        strategies: CompareTally,
        providers: CompareTally,
    }
}

/// What a report takes from a sample of the traffic.
pub struct FromSample {
    context: Sampled<ContextReport>,
    optimum: Option<Sampled<Optimum>>,
}

impl FromSample {
    /// `complete` is given the optimum, if there is one.
    pub fn of(
        selection: &Selection<'_>,
        complete: impl FnOnce(&mut Optimum) -> Result<()>,
    ) -> Result<FromSample> {
        let replay = selection.replay();
        let context = context(selection)?;
        let mut optimum = None;
        if is_application(selection) && context.recorded_usd > Money::ZERO {
            let mut found = optimize(selection, replay, Default::default())?;
            complete(&mut found)?;
            optimum = Some(Sampled::new(found, selection, replay)?);
        }
        Ok(FromSample {
            context: Sampled::new(context, selection, replay)?,
            optimum,
        })
    }
}

fn is_application(selection: &Selection<'_>) -> bool {
    selection
        .requests()
        .all(|(_, request)| Client::of(selection.trace.thread(request)).writes_requests)
}

/// A report's own tally, and that of the explanation, whose misses it needs too.
pub fn tally(selection: &Selection<'_>) -> Result<(OverviewTally, ExplainTally)> {
    let trace = selection.trace;
    let hidden = selection
        .requests()
        .filter(|(_, request)| trace.hides_layers(request));
    let hides_layers = hidden.count() * 2 >= selection.indices.len();
    // Without layers, a harness's preset is left with little but its compaction, which is an estimate.
    let grids = [
        Grid {
            only_marking: hides_layers,
            ..presets()?
        },
        providers()?,
    ];
    let rank = || {
        rayon::join(
            || CompareTally::of(selection, &grids[0]),
            || CompareTally::of(selection, &grids[1]),
        )
    };
    let describe = || -> Result<_> {
        let mut tally = OverviewTally {
            sessions: selection.census().sessions.clone(),
            times: selection
                .requests()
                .filter_map(|(_, request)| request.billed_at)
                .collect(),
            has_other_client: !is_application(selection),
            hides_layers,
            costs: GROUPS.map(|by| CostTally::of(selection, &[by])),
            days: Days::of(selection),
            basis: BasisTally::of(selection)?,
            ..OverviewTally::default()
        };
        let baseline = selection.as_recorded(selection.replay())?;
        let explained = ExplainTally::of(selection, Extras::default(), |misses| {
            tally.dearest = Dearest::of(selection, &tally.days, misses);
            tally.spent = SpentTally::of(selection, &baseline, misses);
        })?;
        Ok((tally, explained))
    };
    let (described, (strategies, providers)) = rayon::join(describe, rank);
    let (tally, explained) = described?;
    Ok((
        OverviewTally {
            strategies: strategies?,
            providers: providers?,
            ..tally
        },
        explained,
    ))
}

pub fn conclude(
    parts: Parts,
    sample: FromSample,
    catalog: &Catalog,
    zone: &TimeZone,
) -> Result<Overview> {
    let tally = parts.overview;
    let ttl = parts.ttl.conclude();
    let explanation = parts.explain.conclude(&ttl.clients);
    let context = sample.context.scaled_to(&parts.extent);
    let optimum = sample.optimum.filter(|_| !tally.has_other_client);
    let optimum = optimum.map(|it| it.scaled_to(&parts.extent));
    let spent = tally.spent.conclude(&tally.costs[0].total());
    let candidates = ttl
        .clients
        .iter()
        .filter_map(Change::of_ttl)
        .chain(explanation.causes.iter().filter_map(Change::of_cause))
        .chain(context.clients.iter().filter_map(Change::of_limit))
        .chain(context.clients.iter().filter_map(Change::of_habit))
        .chain(optimum.iter().flat_map(Change::of_optimum));
    let (changes, savings) = changes::worth_most(candidates.collect(), spent.usd);
    let dates = tally
        .times
        .0
        .map(|ends| ends.map(|at| at.local(zone).date()));
    let [cost, projects, agents] =
        std::array::from_fn(|it| tally.costs[it].conclude(&[GROUPS[it]]));
    let (sessions, dearest_day) = tally.dearest.conclude(&tally.days);
    let in_use = ttl.clients.iter().map(|it| TtlInUse {
        client: it.client.clone(),
        agents: it.agents.clone(),
    });
    Ok(Overview {
        requests: explanation.requests,
        session_count: tally.sessions.count(),
        dates,
        time_zone: zone_name(zone, tally.times.0.map(|[_, last]| last)),
        zone: zone.clone(),
        is_application: !tally.has_other_client,
        spent,
        savings,
        changes,
        cost,
        projects: projects.groups,
        agents: agents.groups,
        history: tally.days.history(),
        dearest_day,
        shift: dates.and_then(|dates| cost_change::cost_change(&tally.days, dates)),
        context,
        grounds: tally.basis.conclude(catalog),
        warnings: ttl.warnings.clone(),
        waste: Waste {
            lost_usd: explanation.lost_usd,
            misses: explanation.miss_count(),
            causes: explanation.causes,
        },
        ttl_in_use: in_use.collect(),
        ttl,
        layered: !tally.hides_layers,
        strategies: tally.strategies.conclude(&presets()?),
        providers: tally.providers.conclude(&providers()?),
        optimum,
        sessions,
    })
}

/// A zone that has no name, such as one from `TZ=EST5`, is given by its offset at `last`.
fn zone_name(zone: &TimeZone, last: Option<Time>) -> String {
    if let Some(name) = crate::zone::name(zone) {
        return name;
    }
    let instant = last.and_then(|at| jiff::Timestamp::from_millisecond(at.unix_millis()).ok());
    format!("UTC{}", zone.to_offset(instant.unwrap_or_default()))
}

fn presets() -> Result<Grid> {
    let presets = PRESETS.iter().map(|preset| Candidate::listed(preset.0));
    Ok(Grid {
        strategies: presets.collect::<Result<_>>()?,
        ..Grid::default()
    })
}

fn providers() -> Result<Grid> {
    Ok(Grid {
        strategies: vec![Candidate::listed("recorded")?],
        providers: PROVIDERS.map(String::from).into(),
        without_floor: true,
        ..Grid::default()
    })
}

impl Overview {
    /// Numbers projects, sessions and MCP servers, dearest first, and drops whatever may hold a path.
    pub fn anonymize(&mut self) {
        for (session, number) in self.sessions.iter_mut().zip(1..) {
            session.group.key = format!("session {number}");
            let place = |name| self.projects.iter().position(|project| project.key == name);
            session.story.project = session
                .story
                .project
                .take()
                .and_then(place)
                .map(|place| format!("project {}", place + 1));
        }
        for (project, number) in self.projects.iter_mut().zip(1..) {
            project.key = format!("project {number}");
        }
        self.context.dearest_results.clear();
        let servers = self.context.sources.iter_mut();
        let servers = servers.filter(|source| matches!(source.key, Source::McpServer(_)));
        for (source, number) in servers.zip(1..) {
            source.key = Source::McpServer(number.to_string().into());
        }
        if let Some(optimum) = &mut self.optimum {
            for path in std::mem::take(&mut optimum.needs) {
                let files = optimum.frontier.iter_mut().map(|it| &mut it.strategy);
                for file in files.chain([&mut optimum.strategy]) {
                    *file = file.replace(&path, "a layer file");
                }
            }
        }
        self.grounds
            .prices
            .iter_mut()
            .for_each(|price| price.source = None);
        for warning in self
            .warnings
            .iter_mut()
            .filter(|warning| !warning.kind.is_anonymous())
        {
            let kind = warning.code.replace('_', " ");
            warning.message = format!("{kind}: run without --anonymize for the details");
        }
        self.warnings.dedup();
    }
}
