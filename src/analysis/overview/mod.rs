//! The other analyses together, and the few things that only a report tells.

mod basis;
mod changes;
mod cost_change;
mod history;
mod sessions;
mod spent;
mod ttl_in_use;

pub use basis::Basis;
pub use changes::{Change, Remedy, Saving};
pub use cost_change::CostChange;
use foldhash::HashSet;
pub use history::{History, Period};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
pub use sessions::{DearestDay, Session};
pub use spent::{Purpose, Spent};
pub use ttl_in_use::{AgentTtl, TtlInUse};

use super::compare::{Comparison, Grid, compare};
use super::context::{ContextReport, Source, context};
use super::cost::{self, Cost, cost};
use super::explain::{self, Extras};
use super::optimize::{Optimum, optimize};
use super::ttl::{TtlReport, ttl};
use super::{By, Selection};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::strategy::{Candidate, PRESETS, StrategyFile};
use crate::units::{Money, Time};
use crate::warning::Warning;

const ROWS_IN_FLIGHT: usize = 150_000;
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

/// Each replay in flight holds a ledger, so a long trace gets fewer threads: two at the least.
///
/// A caller's own pool is left in charge. Its thread would take up further reports while it waited
/// for another pool, and each of them would start one more.
pub fn overview(selection: &Selection<'_>) -> Result<Overview> {
    let threads = (ROWS_IN_FLIGHT / selection.trace.len().max(1)).max(2);
    if rayon::current_thread_index().is_some() || threads >= rayon::current_num_threads() {
        return gather(selection);
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::Invalid(error.to_string()))?
        .install(|| gather(selection))
}

fn gather(selection: &Selection<'_>) -> Result<Overview> {
    let selection = &selection.with_baselines()?;
    let trace = selection.trace;
    let hidden = selection
        .requests()
        .filter(|(_, request)| trace.hides_layers(request))
        .count();
    let layered = hidden * 2 < selection.indices.len();

    let strategies = Grid {
        strategies: presets(layered)?,
        ..Grid::default()
    };
    let providers = Grid {
        strategies: vec![Candidate::listed("recorded")?],
        providers: PROVIDERS.map(String::from).into(),
        without_floor: true,
        ..Grid::default()
    };
    let advise = || {
        let ttl = ttl(selection, selection.replay(), &[By::Agent])?;
        let explanation = explain::explain_given(selection, Extras::default(), Some(&ttl.clients))?;
        Ok((ttl, explanation))
    };
    let rank = || {
        rayon::join(
            || compare(selection, &strategies),
            || compare(selection, &providers),
        )
    };
    let (advice, (context, (strategies, providers))): (Result<_>, _) =
        rayon::join(advise, || rayon::join(|| context(selection), rank));
    let context = context?;
    let (ttl, explanation) = advice?;
    let strategies = strategies?;
    let is_application = selection
        .requests()
        .all(|(_, request)| Client::of(trace.thread(request)).writes_requests);
    let optimum = (is_application && strategies.recorded.usd > Money::ZERO)
        .then(|| optimize(selection, selection.replay(), Default::default()))
        .transpose()?;

    let times = selection
        .requests()
        .filter_map(|(_, request)| request.billed_at);
    let ends = times.clone().min().zip(times.max()).map(<[_; 2]>::from);
    let dates = ends.map(|ends| ends.map(|at| at.local(&selection.zone).date()));
    let names: HashSet<_> = selection
        .requests()
        .map(|(_, request)| &trace.thread(request).session)
        .collect();
    let (([cost, projects, agents], grounds), (history, shift)) = rayon::join(
        || {
            let costs = || [By::Model, By::Project, By::Agent].map(|by| cost(selection, &[by]));
            rayon::join(costs, || basis::basis(selection))
        },
        || {
            (
                history::history(selection),
                dates.and_then(|dates| cost_change::cost_change(selection, dates)),
            )
        },
    );
    let in_use = |client| TtlInUse::of(client, selection);
    let ((sessions, dearest_day), ttl_in_use): (_, Vec<_>) = rayon::join(
        || sessions::dearest(selection, &explanation.misses),
        || ttl.clients.iter().map(in_use).collect(),
    );

    let baseline = selection.as_recorded(selection.replay())?;
    let spent = Spent::of(selection, &baseline, &explanation.misses);
    let candidates = ttl
        .clients
        .iter()
        .filter_map(Change::of_ttl)
        .chain(explanation.causes.iter().filter_map(Change::of_cause))
        .chain(context.clients.iter().filter_map(Change::of_limit))
        .chain(context.clients.iter().filter_map(Change::of_habit))
        .chain(optimum.iter().flat_map(Change::of_optimum));
    let (changes, savings) = changes::worth_most(candidates.collect(), spent.usd);
    Ok(Overview {
        requests: selection.indices.len(),
        session_count: names.len(),
        dates,
        time_zone: zone_name(selection, ends.map(|[_, last]| last)),
        zone: selection.zone.clone(),
        is_application,
        spent,
        savings,
        changes,
        cost,
        projects: projects.groups,
        agents: agents.groups,
        history,
        dearest_day,
        shift,
        context,
        grounds: grounds?,
        warnings: ttl.warnings.clone(),
        waste: Waste {
            lost_usd: explanation.lost_usd,
            misses: explanation.misses.len(),
            causes: explanation.causes,
        },
        ttl,
        ttl_in_use,
        layered,
        strategies,
        providers: providers?,
        optimum,
        sessions,
    })
}

/// A zone that has no name, such as one from `TZ=EST5`, is given by its offset at `last`.
fn zone_name(selection: &Selection<'_>, last: Option<Time>) -> String {
    let zone = &selection.zone;
    if let Some(name) = crate::zone::name(zone) {
        return name;
    }
    let instant = last.and_then(|at| jiff::Timestamp::from_millisecond(at.unix_millis()).ok());
    format!("UTC{}", zone.to_offset(instant.unwrap_or_default()))
}

/// Without layers, a harness's preset is left with little but its compaction, which is an estimate.
fn presets(layered: bool) -> Result<Vec<Candidate>> {
    let mut presets = PRESETS
        .iter()
        .map(|preset| Candidate::listed(preset.0))
        .collect::<Result<Vec<_>>>()?;
    presets.retain(|preset| match preset {
        Candidate::File(StrategyFile { assembly, .. }) if !layered => {
            assembly.place.is_empty() && assembly.rewrite.is_empty()
        }
        _ => true,
    });
    Ok(presets)
}

impl Overview {
    /// Numbers projects, sessions and MCP servers, dearest first, and drops whatever may hold a path.
    pub fn anonymize(&mut self) {
        for (session, number) in self.sessions.iter_mut().zip(1..) {
            session.group.key = format!("session {number}");
            let place = |name| self.projects.iter().position(|project| project.key == name);
            session.project = session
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
