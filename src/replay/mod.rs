//! Trace × strategy × provider → ledger. No I/O and no clock.

mod hindsight;
mod ledger;
mod marking;
mod schedule;
mod scope;
mod target;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use ledger::Row;
pub use ledger::{Ledger, Totals};
use marking::Marking;
use rayon::prelude::*;
use schedule::Schedule;
pub(crate) use scope::ScopeRun;
pub(crate) use target::Target;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::strategy::assemble::{self, Assembled, Effects};
use crate::strategy::{Candidate, Recorded, Strategy, StrategyFile};
use crate::trace::{Chains, Correction, Edited, Layers, Prefix, RequestId, Sent, Trace};
use crate::units::{AskedTtl, Duration, Time, Ttl};
use crate::warning::{Figure, Warning, WarningKind};

/// Which requests share a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// All sessions of a workspace that use one model, as at the providers.
    #[default]
    Workspace,
    /// Each session has a cache of its own.
    Session,
}

/// A simulation of a trace: as recorded, but for what is set here.
#[derive(Clone, Copy)]
pub struct Replay<'a> {
    pub(crate) trace: &'a Trace,
    /// What a what-if has changed in the trace.
    pub(crate) edited: Option<&'a Edited<'a>>,
    pub(crate) catalog: &'a Catalog,
    pub(crate) strategy: &'a dyn Strategy,
    pub(crate) provider: Option<&'a str>,
    pub(crate) model: Option<&'a str>,
    pub(crate) ttl: Option<AskedTtl>,
    pub(crate) scope: Scope,
    /// The one client that the strategy and the TTL apply to. Only its rows are then meaningful.
    pub(crate) client: Option<&'a str>,
    /// By route, whether to replay its requests. The rows of the others stay empty.
    pub(crate) routes: Option<&'a [bool]>,
    /// Whether each row says why it missed, which costs a second lookup.
    pub(crate) explains: bool,
}

impl<'a> Replay<'a> {
    /// A replay with the recorded markers, providers and models.
    pub fn new(trace: &'a Trace, catalog: &'a Catalog) -> Replay<'a> {
        Replay {
            trace,
            edited: None,
            catalog,
            strategy: &Recorded,
            provider: None,
            model: None,
            ttl: None,
            scope: Scope::default(),
            client: None,
            routes: None,
            explains: false,
        }
    }

    /// Assembles and marks requests by `strategy`.
    pub fn strategy(self, strategy: &'a dyn Strategy) -> Replay<'a> {
        Replay { strategy, ..self }
    }

    /// Sends every request to the catalog's provider of this name.
    pub fn provider(self, name: &'a str) -> Replay<'a> {
        Replay {
            provider: Some(name),
            ..self
        }
    }

    /// Sends every request to this model.
    pub fn model(self, name: &'a str) -> Replay<'a> {
        Replay {
            model: Some(name),
            ..self
        }
    }

    /// Gives every marker this TTL.
    pub fn ttl(self, ttl: Ttl) -> Replay<'a> {
        Replay {
            ttl: Some(AskedTtl { ttl, length: None }),
            ..self
        }
    }

    /// Sets which requests share a cache.
    pub fn scope(self, scope: Scope) -> Replay<'a> {
        Replay { scope, ..self }
    }

    /// Simulates every request. It fails on an unknown provider, or if only the bills were read.
    pub fn run(&self) -> Result<Ledger> {
        let mut warnings = Vec::new();
        let assembled = self.assembled(&mut warnings)?;
        let mut ledger = self.run_assembled(assembled.as_ref())?;
        ledger.warnings.extend(warnings);
        Ok(ledger)
    }

    /// Marks and replays what [`assembled`](Self::assembled) gave for a strategy that places and
    /// rewrites as this one does.
    pub(crate) fn run_assembled(&self, assembled: Option<&Assembled<'_>>) -> Result<Ledger> {
        match assembled {
            Some(Assembled { edited, effects }) => self.edited(edited).marked(effects.clone()),
            None => self.marked(Effects::default()),
        }
    }

    /// Where the strategy's markers and the provider's own breakpoint stand in a request, each
    /// with its lifetime.
    pub(crate) fn markers_of(&self, id: RequestId) -> Result<Vec<(Prefix, Duration)>> {
        let targets = self.targets()?;
        let request = &self.trace.requests[id];
        let rules = &targets[request.route].rules;
        let marking = Marking::new(*self, &targets);
        let markers = marking.markers(id);
        let mut all: Vec<_> = markers.placed.iter().map(|it| (it.at, it.ttl)).collect();
        if rules.implicit {
            all.extend(markers.implicit.map(|ttl| (self.sent(id).prompt, ttl)));
        }
        let lifetimes = all.into_iter().map(|(at, ttl)| (at, rules.lifetime(ttl)));
        Ok(lifetimes.collect())
    }

    /// Replays the trace with these edits. The strategy must not assemble prompts of its own.
    pub(crate) fn edited(self, edited: &'a Edited<'a>) -> Replay<'a> {
        Replay {
            edited: Some(edited),
            ..self
        }
    }

    pub(crate) fn sent(&self, id: RequestId) -> Sent<'a> {
        match self.edited {
            Some(edited) => edited.requests.sent(id),
            None => Sent::from(&self.trace.requests[id]),
        }
    }

    fn correction(&self, id: RequestId) -> Option<Correction> {
        match self.edited {
            Some(edited) => edited.requests.correction(id),
            None => self.trace.calibration.correction(id),
        }
    }

    /// When calls of other shards, which are of other sessions, sent the heads of which requests.
    fn head_uses(&self) -> &'a [(Time, RequestId)] {
        match self.scope {
            Scope::Workspace => self.trace.head_uses(),
            Scope::Session => &[],
        }
    }

    pub(crate) fn chains(&self) -> &'a Chains {
        self.edited.map_or(&self.trace.chains, |it| &it.chains)
    }

    pub(crate) fn layers(&self) -> &'a Layers {
        self.edited.map_or(&self.trace.layers, |it| &it.layers)
    }

    /// Whether every request goes to its recorded provider and model.
    pub(crate) fn stays(&self) -> bool {
        self.provider.is_none() && self.model.is_none()
    }

    pub(crate) fn run_candidate(&self, candidate: &Candidate) -> Result<Ledger> {
        match candidate {
            Candidate::Hindsight => self.hindsight(),
            Candidate::File(file) => self.run_file(file),
            Candidate::Custom(strategy) => self.strategy(&**strategy).run(),
        }
    }

    /// Runs a strategy file, and warns of its rules that match nothing.
    pub(crate) fn run_file(&self, file: &StrategyFile) -> Result<Ledger> {
        let mut ledger = Replay {
            strategy: file,
            ..*self
        }
        .run()?;
        ledger.warnings.extend(file.warnings(self.trace));
        Ok(ledger)
    }

    /// Runs a strategy that does nothing but rewrite histories. A cache in which no prompt changes
    /// would only repeat its rows of `recorded`, so those are copied.
    pub(crate) fn run_rewriting(&self, recorded: &Ledger) -> Result<Ledger> {
        let Some(Assembled { edited, effects }) = self.assembled(&mut Vec::new())? else {
            return Ok(recorded.clone());
        };
        let rewritten = self.edited(&edited);
        let targets = rewritten.targets()?;
        let is_changed = |id| rewritten.sent(id).prompt != self.trace.requests[id].prompt;
        let marking = Marking::new(rewritten, &targets);
        let rows = scope::run_all(&marking, &effects.summaries, is_changed, |id| {
            recorded.rows[id].clone()
        });
        Ok(Ledger {
            effects,
            ..rewritten.ledger(rows, &targets)
        })
    }

    /// The trace as the strategy would have sent it, unless that is as it was recorded.
    pub(crate) fn assembled(&self, warnings: &mut Vec<Warning>) -> Result<Option<Assembled<'a>>> {
        let Some(assembly) = self
            .strategy
            .assembly()
            .filter(|assembly| !assembly.is_empty())
        else {
            return Ok(None);
        };
        Ok(assemble::assemble(
            self.trace,
            assembly,
            &window::windows(self)?,
            warnings,
        ))
    }

    /// The trace's own prompts, with the strategy's markers and pings.
    fn marked(&self, effects: Effects) -> Result<Ledger> {
        let targets = self.targets()?;
        let marking = Marking::new(*self, &targets);
        let applies = |id| marking.applies_to(&self.trace.requests[id]);
        let rows = scope::run_all(&marking, &effects.summaries, applies, |_| Row::default());
        let mut ledger = self.ledger(rows, &targets);
        if !effects.removed.is_empty() {
            let message = "a strategy that removes context changes what the agent would have done, so its cost is only an estimate";
            ledger
                .warnings
                .push(Warning::new(WarningKind::ContextRemoved, message));
        }
        ledger.effects = effects;
        let upgrades = ledger
            .rows
            .iter()
            .zip(&self.trace.requests)
            .filter(|(row, request)| row.upgraded && !request.is_guest())
            .count();
        if upgrades > 0 {
            ledger.warnings.push(Warning::new(
                WarningKind::TtlUpgrade,
                format!(
                    "{} ask for the long TTL over a warm short entry. Reports conflict on what that costs; \
                     the provider's `upgrade` rule decides here",
                    Figure::Requests(upgrades)
                ),
            ).counting([Figure::Requests(upgrades)]));
        }
        let caches_nothing = || ledger.usage().all(|usage| usage.cached().is_zero());
        if self.ttl.is_some() && self.strategy.caches() && caches_nothing() {
            let message = "the TTL changes nothing, since no marker is on a prefix long enough to cache. \
                           --strategy automatic adds one";
            ledger
                .warnings
                .push(Warning::new(WarningKind::TtlUnused, message));
        }
        Ok(ledger)
    }

    /// Replays each cache, and lets an observer question it just before each request. `observer`
    /// makes one for a cache's requests, or declines that cache. Answers come in time order.
    pub(crate) fn observe<T: Send, O: FnMut(RequestId, &mut ScopeRun<'_>) -> Option<T>>(
        &self,
        observer: impl Fn(&[RequestId]) -> Option<O> + Sync,
    ) -> Result<Vec<(RequestId, T)>> {
        let targets = self.targets()?;
        let marking = Marking::new(*self, &targets);
        let in_scope = |members: Vec<RequestId>| {
            let mut answers = Vec::new();
            if let Some(mut observe) = observer(&members) {
                ScopeRun::observe(&marking, &members, |id, run| {
                    answers.extend(observe(id, run).map(|it| (id, it)))
                });
            }
            answers
        };
        let scopes = marking.schedule.members().into_par_iter();
        let mut answers: Vec<_> = scopes.flat_map_iter(in_scope).collect();
        answers.sort_unstable_by_key(|&(id, _)| id);
        Ok(answers)
    }

    /// The floor under all markers, TTLs and pings for the trace's prompts.
    pub(crate) fn hindsight(&self) -> Result<Ledger> {
        let targets = self.targets()?;
        target::check_floor(&targets)?;
        let mut rows = vec![Row::default(); self.trace.len()];
        let mut free: Vec<Option<&mut Row>> = rows.iter_mut().map(Some).collect();
        let schedule = Schedule::of(self, &targets);
        let with_rows = |members: Vec<RequestId>| {
            let own = Vec::from_iter(members.iter().filter_map(|&id| free[id].take()));
            (members, own)
        };
        let scopes = Vec::from_iter(schedule.members().into_iter().map(with_rows));
        let scopes = scopes.into_par_iter().zip(&schedule.scopes);
        scopes.for_each(|((members, own), shared)| {
            hindsight::floor(self.trace, &targets, &members, &shared.head_uses, own);
        });
        Ok(self.ledger(rows, &targets))
    }

    /// Where the requests of each recorded route go.
    pub(crate) fn targets(&self) -> Result<Vec<Target<'a>>> {
        self.trace.depth.require(crate::trace::Depth::Prefixes)?;
        self.trace
            .routes
            .iter()
            .map(|route| Target::of(route, self))
            .collect()
    }

    fn ledger(&self, rows: Vec<Row>, targets: &[Target<'_>]) -> Ledger {
        Ledger {
            rows,
            warnings: target::warnings(self, targets),
            effects: Effects::default(),
        }
    }

    /// The requests that share each cache, in time order.
    pub(crate) fn scopes(&self, targets: &[Target<'_>]) -> Vec<Vec<RequestId>> {
        Schedule::of(self, targets).members()
    }
}
