//! Which requests a question is about, and what is to change about them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::answer::{Answer, Detail};
use super::gather::{Source, none_left};
use crate::analysis::{Filter, Selection, optimize};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::replay::{Ledger, Replay, Scope};
use crate::shard::Traffic;
use crate::strategy::Candidate;
use crate::text::one_line;
use crate::trace::{Depth, Trace};
use crate::units::{AskedTtl, Time};
use crate::warning::Warning;
use crate::zone::TimeZone;

/// The analyses of the command line, on one trace or on [`Traffic`] of any size.
///
/// The first methods say which requests count, and what to change about them. The others each run
/// the command of their name. One that cannot honour a change fails, and never ignores it.
#[derive(Clone)]
#[must_use]
pub struct Analysis<'a> {
    pub(super) source: Source<'a>,
    pub(super) catalog: &'a Catalog,
    pub(super) filter: Filter,
    pub(super) session: Option<&'a str>,
    pub(super) zone: TimeZone,
    scope: Scope,
    provider: Option<&'a str>,
    model: Option<&'a str>,
    pub(super) strategy: Option<&'a Candidate>,
    marker_ttl: Option<AskedTtl>,
    pub(super) show_text: bool,
    pub(super) allowed: optimize::Allowed,
}

/// Which requests count. Filters pick rows after a replay, so they chill no cache.
impl<'a> Analysis<'a> {
    /// All requests of `trace`, as recorded. Give it the catalog that the trace was read with.
    pub fn new(trace: &'a Trace, catalog: &'a Catalog) -> Analysis<'a> {
        Analysis::of(Source::Trace(trace), catalog)
    }

    /// The same for traffic that may be too much to replay at once. `cost`, `ttl`, `compare`,
    /// `explain` and `report` then add up its shards, and `context` and `optimize` scale up from a
    /// sample. The other methods make one trace of it all.
    pub fn of_traffic(traffic: &'a Traffic, catalog: &'a Catalog) -> Analysis<'a> {
        Analysis::of(Source::Traffic(traffic), catalog)
    }

    pub(super) fn of(source: Source<'a>, catalog: &'a Catalog) -> Analysis<'a> {
        Analysis {
            source,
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

impl<'a> Analysis<'a> {
    pub(super) fn selection(&self, needed: Depth) -> Result<Selection<'a>> {
        self.selection_in(self.whole()?, needed)
    }

    /// The requests of a trace that count, of which there must be some.
    pub(super) fn selection_in<'t>(&self, trace: &'t Trace, needed: Depth) -> Result<Selection<'t>>
    where
        'a: 't,
    {
        trace.depth.require(needed)?;
        if trace.is_empty() {
            let message = "no request found. Give the path of an agent's logs or of a request log, \
                           or try --demo";
            return Err(Error::Invalid(message.to_owned()));
        }
        let selection = self.filtered(trace);
        if selection.indices.is_empty() {
            return Err(none_left(trace.len()));
        }
        match self.session {
            Some(id) => only_session(&selection, id),
            None => Ok(selection),
        }
    }

    pub(super) fn filtered<'t>(&self, trace: &'t Trace) -> Selection<'t>
    where
        'a: 't,
    {
        let mut selection = Selection::new(trace, self.catalog, &self.filter);
        selection.zone = self.zone.0.clone();
        selection.scope = self.scope;
        selection
    }

    /// For an analysis that chooses strategies and TTLs itself.
    pub(super) fn refuse_strategy(&self) -> Result<()> {
        if self.strategy.is_some() || self.marker_ttl.is_some() {
            let message = "only `replay`, `capacity` and the ledger take a strategy or a TTL";
            return Err(Error::Invalid(message.to_owned()));
        }
        Ok(())
    }

    /// For an analysis that starts from the traffic as it was.
    pub(super) fn refuse_changes(&self) -> Result<()> {
        if self.provider.is_some() || self.model.is_some() {
            let message = "only `ttl`, `optimize`, `replay`, `capacity` and the ledger take a \
                           provider or a model";
            return Err(Error::Invalid(message.to_owned()));
        }
        self.refuse_strategy()
    }

    /// The requests, for an analysis that starts from all the traffic as it was.
    pub(super) fn as_recorded(&self, needed: Depth) -> Result<Selection<'a>> {
        self.refuse_changes()?;
        self.selection(needed)
    }

    pub(super) fn destination<'t>(&self, selection: &Selection<'t>) -> Replay<'t>
    where
        'a: 't,
    {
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
        let logs: &[PathBuf] = match self.source {
            Source::Trace(trace) => &trace.files,
            Source::Traffic(traffic) => &traffic.files,
            Source::Tally { .. } => &[],
        };
        logs.iter().chain(&self.catalog.paths).cloned().collect()
    }

    /// An answer that was found on the whole trace, with the analysis's `own` warnings.
    pub(super) fn answer<T>(&self, figures: T, own: Vec<Warning>, detail: Detail) -> Answer<T> {
        let of_logs = self.whole().map_or(&[][..], Trace::warnings);
        self.answer_with(figures, [of_logs, &own].concat(), detail)
    }

    /// An answer with these warnings alone, each once.
    pub(super) fn answer_with<T>(
        &self,
        figures: T,
        warnings: Vec<Warning>,
        detail: Detail,
    ) -> Answer<T> {
        let mut answer = Answer::new(figures, detail, Warning::distinct(warnings));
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
