//! The questions that can be put to a trace.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::answer::{Answer, Detail};
use super::{figures, landmarks};
use crate::analysis::explain::{Extras, explain_with};
use crate::analysis::{
    By, Filter, Selection, capacity, context, cost, layers, optimize, overview, simulation, ttl,
    unpriced, validate,
};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::replay::{Ledger, Replay, Scope};
use crate::strategy::Candidate;
use crate::text::one_line;
use crate::trace::{Depth, Trace};
use crate::units::{AskedTtl, Time, Tokens};
use crate::warning::Warning;
use crate::zone::TimeZone;

/// The analyses of the command line, on one trace.
///
/// The first methods say which requests count, and what to change about them. The others each run
/// the command of their name. One that cannot honour a change fails, and never ignores it.
#[derive(Clone)]
#[must_use]
pub struct Analysis<'a> {
    pub(super) trace: &'a Trace,
    catalog: &'a Catalog,
    filter: Filter,
    session: Option<&'a str>,
    zone: TimeZone,
    scope: Scope,
    provider: Option<&'a str>,
    model: Option<&'a str>,
    strategy: Option<&'a Candidate>,
    marker_ttl: Option<AskedTtl>,
    show_text: bool,
    allowed: optimize::Allowed,
}

/// Which requests count. Filters pick rows after a replay, so they chill no cache.
impl<'a> Analysis<'a> {
    /// All requests of `trace`, as recorded. Give it the catalog that the trace was read with.
    pub fn new(trace: &'a Trace, catalog: &'a Catalog) -> Analysis<'a> {
        Analysis {
            trace,
            catalog,
            filter: Filter::default(),
            session: None,
            zone: TimeZone::default(),
            scope: Scope::default(),
            provider: None,
            model: None,
            strategy: None,
            marker_ttl: None,
            show_text: false,
            allowed: optimize::Allowed::default(),
        }
    }

    /// Counts requests from this instant on.
    pub fn since(mut self, start: impl Into<Option<Time>>) -> Self {
        self.filter.since = start.into();
        self
    }

    /// Counts requests before this instant.
    pub fn until(mut self, end: impl Into<Option<Time>>) -> Self {
        self.filter.until = end.into();
        self
    }

    /// Counts only the projects whose name holds this text.
    pub fn project(mut self, text: impl Into<Option<&'a str>>) -> Self {
        self.filter.project = text.into().map(str::to_owned);
        self
    }

    /// Counts only the session with this id, or the only one whose id begins so. `explain` then
    /// adds a timeline of its fingerprints.
    pub fn session(self, id: impl Into<Option<&'a str>>) -> Self {
        Analysis {
            session: id.into(),
            ..self
        }
    }

    /// Sets the zone of the days and dates in answers, in place of UTC.
    pub fn time_zone(self, zone: TimeZone) -> Self {
        Analysis { zone, ..self }
    }

    /// Sets which requests share a cache.
    pub fn scope(self, scope: Scope) -> Self {
        Analysis { scope, ..self }
    }
}

/// What to change, and what to allow.
impl<'a> Analysis<'a> {
    /// Sends every request to the catalog's provider of this name, in `ttl`, `optimize`, `replay`,
    /// `capacity` and the ledger.
    pub fn provider(self, name: impl Into<Option<&'a str>>) -> Self {
        Analysis {
            provider: name.into(),
            ..self
        }
    }

    /// Sends every request to this model, wherever a [`provider`](Analysis::provider) can be set.
    pub fn model(self, name: impl Into<Option<&'a str>>) -> Self {
        Analysis {
            model: name.into(),
            ..self
        }
    }

    /// Assembles and marks requests by this strategy, in `replay`, `capacity` and the ledger.
    pub fn strategy(self, strategy: impl Into<Option<&'a Candidate>>) -> Self {
        Analysis {
            strategy: strategy.into(),
            ..self
        }
    }

    /// Gives every marker this TTL, wherever a [`strategy`](Analysis::strategy) can be set.
    pub fn marker_ttl(self, ttl: impl Into<Option<AskedTtl>>) -> Self {
        Analysis {
            marker_ttl: ttl.into(),
            ..self
        }
    }

    /// Lets answers show prompt text: in `explain` a short diff of each change, and in `layers` the
    /// first and last line of each layer.
    pub fn show_text(self, show_text: bool) -> Self {
        Analysis { show_text, ..self }
    }

    /// Lets `optimize` try freezing layers, so that the model sees an older version of them.
    pub fn allow_freeze(mut self, allow_freeze: bool) -> Self {
        self.allowed.freezing = allow_freeze;
        self
    }

    /// Lets `optimize` try compacting and pruning the history, which removes context.
    pub fn allow_rewrite(mut self, allow_rewrite: bool) -> Self {
        self.allowed.rewriting = allow_rewrite;
        self
    }

    /// Keeps `optimize` to what a [`Planner`](crate::Planner) can apply: no pings, no forked
    /// subagents and no rewriting.
    pub fn plannable(mut self, plannable: bool) -> Self {
        self.allowed.only_plannable = plannable;
        self
    }
}

/// The commands. Each fails if no request counts.
impl<'a> Analysis<'a> {
    /// What was billed, and what did caching save?
    pub fn cost(&self, by: &[By]) -> Result<Answer<figures::Cost>> {
        let cost = cost::cost(&self.as_recorded(By::depth(by))?, by);
        if cost.totals.requests == 0 {
            let message = "no request has a bill. Log `response.usage`, or estimate the cost with \
                           `cachereplay replay`";
            return Err(Error::Invalid(message.to_owned()));
        }
        let figures = figures::Cost {
            totals: cost.totals,
            saved_usd: cost.spend.saved_usd,
            groups: cost
                .groups
                .iter()
                .map(|group| (group.key.clone(), group.totals))
                .collect(),
        };
        Ok(self.answer(figures, Vec::new(), Detail::Cost(cost)))
    }

    /// 5m, 1h, a mix, or keep-alive pings? It also advises on each group.
    pub fn ttl(&self, by: &[By]) -> Result<Answer<figures::TtlAdvice>> {
        let selection = self.with_recorded_strategy(Depth::Prefixes)?;
        let replay = self.destination(&selection);
        let mut report = ttl::ttl(&selection, replay, by)?;
        let shares = unpriced::shares(&selection, replay, |unpriced, replay, shares| {
            let assumed = ttl::ttl(unpriced, replay, by)?;
            shares.add_ttl(&assumed);
            report.adopt_choices(&assumed);
            Ok(())
        })?;
        let clients = report.clients.iter().map(|own| figures::ClientAdvice {
            client: own.client.as_deref().unwrap_or_default().to_owned(),
            recommended: own.advice.recommended.clone(),
            setting: own.advice.setting.clone(),
            saving_usd: own.advice.saving.usd,
        });
        let figures = figures::TtlAdvice {
            clients: clients.collect(),
        };
        let answer = self.answer(figures, report.warnings.clone(), Detail::Ttl(report));
        Ok(answer.and_shares(shares))
    }

    /// What fills the prompt, what does carrying it cost, and where should it be compacted?
    pub fn context(&self) -> Result<Answer<figures::Context>> {
        let selection = self.as_recorded(Depth::Prefixes)?;
        let report = context::context_with_habits(&selection)?;
        let shares = unpriced::shares(&selection, selection.replay(), |unpriced, _, shares| {
            shares.add_limits(&context::context(unpriced)?);
            Ok(())
        })?;
        let limits = report.clients.iter().filter_map(|own| {
            let advice = own.recommendation.as_ref()?;
            Some(figures::CompactionLimit {
                client: own.client.to_string(),
                over: advice.over,
                setting: advice.setting.clone(),
                saving_usd: advice.saving.usd,
            })
        });
        let sources = report.sources.iter().map(|source| figures::Source {
            key: source.key.to_string(),
            tokens: source.tokens,
            usd: source.usd,
        });
        let thresholds = report.thresholds.iter().map(|limit| figures::Threshold {
            over: limit.over,
            usd: limit.outcome.usd,
            saving_usd: limit.outcome.saving.usd,
            removed_tokens: limit.outcome.removed_tokens,
            compactions: limit.outcome.compactions,
        });
        let figures = figures::Context {
            sources: sources.collect(),
            thresholds: thresholds.collect(),
            limits: limits.collect(),
        };
        let answer = self.answer(figures, report.warnings.clone(), Detail::Context(report));
        Ok(answer.and_shares(shares))
    }

    /// What broke the cache, and what is the fix worth?
    pub fn explain(&self) -> Result<Answer<figures::Explanation>> {
        let extras = Extras {
            text: self.show_text,
            timeline: self.session.is_some(),
        };
        let selection = self.as_recorded(Depth::Text)?;
        let found = explain_with(&selection, extras)?;
        let shares = unpriced::shares(&selection, selection.replay(), |unpriced, _, shares| {
            shares.add_causes(&explain_with(unpriced, Extras::default())?);
            Ok(())
        })?;
        let causes = found.causes.iter().map(|group| figures::Loss {
            cause: group.cause,
            usd: group.usd,
            saving_usd: group.saving_usd,
            effect: group.effect,
        });
        let figures = figures::Explanation {
            lost_usd: found.lost_usd,
            causes: causes.collect(),
        };
        let answer = self.answer(figures, found.warnings.clone(), Detail::Explanation(found));
        Ok(answer.and_shares(shares))
    }

    /// What is the best strategy for this traffic?
    pub fn optimize(&self) -> Result<Answer<figures::Optimum>> {
        let selection = self.with_recorded_strategy(Depth::Prefixes)?;
        let replay = self.destination(&selection);
        let mut optimum = optimize::optimize(&selection, replay, self.allowed)?;
        let shares = unpriced::shares(&selection, replay, |unpriced, replay, shares| {
            let assumed = optimize::optimize(unpriced, replay, self.allowed)?;
            shares.add_optimum(&assumed);
            if shares.whole {
                optimum.adopt_strategy(assumed);
            }
            Ok(())
        })?;
        landmarks::add_to(&mut optimum, &selection)?;
        let frontier = optimum.frontier.iter().map(|best| figures::BestAtEffect {
            effect: best.effect,
            strategy: best.strategy.clone(),
            usd: best.usd,
            saving_usd: best.saving.usd,
            removed_tokens: best.removed_tokens,
        });
        let figures = figures::Optimum {
            strategy: optimum.strategy.clone(),
            best: optimum.best,
            effect: optimum.effect,
            saving_usd: optimum.saving.usd,
            frontier: frontier.collect(),
        };
        let answer = self.answer(figures, optimum.warnings.clone(), Detail::Optimum(optimum));
        Ok(answer.and_shares(shares))
    }

    /// How far can the simulation be trusted on these logs? To try another provider's rules, call
    /// [`Catalog::set_recorded_provider`] before reading them.
    pub fn validate(&self) -> Result<Answer<figures::Validation>> {
        let validation = validate::validate(&self.as_recorded(Depth::Prefixes)?)?;
        let score = validation.score;
        let figures = figures::Validation {
            compared: score.compared,
            exact: score.exact,
            close: score.close,
            billed_usd: score.billed_usd,
            predicted_usd: score.predicted_usd,
            absolute_error_usd: score.absolute_error_usd,
        };
        Ok(self.answer(figures, Vec::new(), Detail::Validation(validation)))
    }

    /// Which parts does the system prompt have, and how often does each change?
    pub fn layers(&self) -> Result<Answer<figures::Layout>> {
        let selection = self.as_recorded(Depth::Prefixes)?;
        let mut layout = layers::layers(&selection, self.show_text);
        layout.file += &landmarks::for_layer_file(&selection);
        let layers = layout.layers.iter().map(|layer| figures::Layer {
            prompt: layer.prompt.to_string(),
            name: layer.name.to_string(),
            changes: layer.changes,
            tokens: layer.tokens,
            versions: layer.versions,
        });
        let figures = figures::Layout {
            layers: layers.collect(),
            file: layout.file.clone(),
        };
        Ok(self.answer(figures, Vec::new(), Detail::Layers(layout)))
    }

    /// What happens, as recorded or with something changed? [`rows`](Analysis::rows) gives the
    /// same replay request by request.
    pub fn replay(&self) -> Result<Answer<figures::Simulation>> {
        let (selection, ledger) = self.simulate()?;
        let simulation = simulation::simulation(&selection, &ledger);
        let figures = figures::Simulation {
            totals: simulation.totals,
            billed: simulation.billed,
        };
        Ok(self.answer(figures, ledger.warnings, Detail::Simulation(simulation)))
    }

    /// What does a self-hosted cache serve at each of these sizes?
    pub fn capacity(&self, capacities: &[Tokens]) -> Result<Answer<figures::CapacityCurve>> {
        let selection = self.selection(Depth::Prefixes)?;
        let candidate = match self.strategy {
            Some(candidate) => candidate,
            None => &Candidate::listed("recorded")?,
        };
        let curve = capacity::curve(
            &selection,
            self.destination(&selection),
            candidate,
            capacities,
        )?;
        let figures = figures::CapacityCurve {
            points: curve
                .curve
                .iter()
                .map(|point| (point.capacity, point.totals))
                .collect(),
            unbounded: curve.unbounded,
        };
        Ok(self.answer(figures, curve.warnings.clone(), Detail::Curve(curve)))
    }

    /// What was spent, how much of it can be saved, and how?
    pub fn report(&self) -> Result<Answer<figures::Report>> {
        let selection = self.as_recorded(Depth::Text)?;
        let mut overview = overview::overview(&selection)?;
        let shares = unpriced::shares(
            &selection,
            selection.replay(),
            |unpriced, replay, shares| {
                let assumed = ttl::ttl(unpriced, replay, &[])?;
                shares.add_ttl(&assumed);
                shares.add_limits(&context::context(unpriced)?);
                shares.add_causes(&explain_with(unpriced, Extras::default())?);
                overview.ttl.adopt_choices(&assumed);
                Ok(())
            },
        )?;
        if let Some(optimum) = &mut overview.optimum {
            landmarks::add_to(optimum, &selection)?;
        }
        let changes = overview.changes.iter().map(|change| figures::Change {
            setting: change.setting.clone(),
            usd: change.usd,
            effect: change.effect,
        });
        let figures = figures::Report {
            billed: overview.cost.totals,
            lost_usd: overview.waste.lost_usd,
            saving_usd: overview.savings.last().map(|it| it.usd).unwrap_or_default(),
            changes: changes.collect(),
        };
        let warnings = std::mem::take(&mut overview.warnings);
        overview.warnings = Warning::fold(&self.all_warnings(warnings.clone()));
        let answer = self.answer(figures, warnings, Detail::Report(overview));
        Ok(answer.and_shares(shares))
    }

    fn selection(&self, needed: Depth) -> Result<Selection<'a>> {
        self.trace.depth.require(needed)?;
        if self.trace.is_empty() {
            let message = "no request found. Give the path of an agent's logs or of a request log, \
                           or try --demo";
            return Err(Error::Invalid(message.to_owned()));
        }
        let mut selection = Selection::new(self.trace, self.catalog, &self.filter);
        selection.zone = self.zone.0.clone();
        selection.scope = self.scope;
        if selection.indices.is_empty() {
            return Err(Error::Invalid(format!(
                "no request is left of the {} found. Widen --since, --until or --project",
                self.trace.len()
            )));
        }
        match self.session {
            Some(id) => only_session(&selection, id),
            None => Ok(selection),
        }
    }

    /// The requests, for an analysis that chooses strategies and TTLs itself.
    fn with_recorded_strategy(&self, needed: Depth) -> Result<Selection<'a>> {
        if self.strategy.is_some() || self.marker_ttl.is_some() {
            let message = "only `replay`, `capacity` and the ledger take a strategy or a TTL";
            return Err(Error::Invalid(message.to_owned()));
        }
        self.selection(needed)
    }

    /// The requests, for an analysis that starts from the traffic as it was.
    pub(super) fn as_recorded(&self, needed: Depth) -> Result<Selection<'a>> {
        if self.provider.is_some() || self.model.is_some() {
            let message = "only `ttl`, `optimize`, `replay`, `capacity` and the ledger take a \
                           provider or a model";
            return Err(Error::Invalid(message.to_owned()));
        }
        self.with_recorded_strategy(needed)
    }

    fn destination(&self, selection: &Selection<'a>) -> Replay<'a> {
        Replay {
            provider: self.provider,
            model: self.model,
            ttl: self.marker_ttl,
            ..selection.replay()
        }
    }

    /// The requests, and a replay with every change that was asked for.
    pub(super) fn simulate(&self) -> Result<(Selection<'a>, Ledger)> {
        let selection = self.selection(Depth::Prefixes)?;
        let replay = self.destination(&selection);
        let ledger = match self.strategy {
            Some(candidate) => replay.run_candidate(candidate),
            None => replay.run(),
        };
        Ok((selection, ledger?))
    }

    pub(super) fn inputs(&self) -> Vec<PathBuf> {
        self.trace
            .files
            .iter()
            .chain(&self.catalog.paths)
            .cloned()
            .collect()
    }

    /// The trace's warnings, and then those of an analysis, each once.
    fn all_warnings(&self, own: Vec<Warning>) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for warning in self.trace.warnings.iter().cloned().chain(own) {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        warnings
    }

    pub(super) fn answer<T>(&self, figures: T, own: Vec<Warning>, detail: Detail) -> Answer<T> {
        let mut answer = Answer::new(figures, detail, self.all_warnings(own));
        answer.zone = self.zone.clone();
        answer.inputs = self.inputs();
        answer
    }
}

/// The requests of the session with this id, or of the only one whose id begins with it.
fn only_session<'a>(selection: &Selection<'a>, id: &str) -> Result<Selection<'a>> {
    const SHOWN: usize = 5;
    let trace = selection.trace;
    let all: BTreeSet<&str> = selection
        .requests()
        .map(|(_, request)| &*trace.thread(request).session)
        .collect();
    let fitting: Vec<&str> = all
        .iter()
        .copied()
        .filter(|name| name.starts_with(id))
        .collect();
    let listed = |names: &[&str]| {
        let more = if names.len() > SHOWN { " and more" } else { "" };
        one_line(&names[..names.len().min(SHOWN)].join(", ")) + more
    };
    let message = match fitting[..] {
        [] => {
            format!(
                "no session is called `{id}`. The logs have {}",
                listed(&Vec::from_iter(all))
            )
        }
        [first, _, ..] if first != id => format!("`{id}` could be {}", listed(&fitting)),
        [name, ..] => return Ok(selection.only(|request| *trace.thread(request).session == *name)),
    };
    Err(Error::Invalid(message))
}
