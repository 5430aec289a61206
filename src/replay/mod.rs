//! Trace × strategy × provider → ledger. No I/O and no clock.

mod hindsight;
mod ledger;
mod marking;
mod scope;
mod target;
#[cfg(test)]
mod tests;
mod window;

use foldhash::HashMap;
pub(crate) use ledger::Row;
pub use ledger::{Ledger, Totals};
use marking::Marking;
use rayon::prelude::*;
pub(crate) use scope::ScopeRun;
pub(crate) use target::Target;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::strategy::assemble::{self, Effects};
use crate::strategy::{Candidate, Recorded, Strategy, StrategyFile};

use crate::trace::{Prefix, Request, RequestId, Trace};
use crate::units::{AskedTtl, Duration, Ttl};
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
        let mut ledger = self.run_assembled(&self.assembled(&mut warnings)?)?;
        ledger.warnings.extend(warnings);
        Ok(ledger)
    }

    /// Marks and replays what [`assembled`](Self::assembled) gave for a strategy that places and
    /// rewrites as this one does.
    pub(crate) fn run_assembled(&self, assembled: &Option<(Trace, Effects)>) -> Result<Ledger> {
        match assembled {
            Some((trace, effects)) => Replay { trace, ..*self }.marked(effects.clone()),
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
            all.extend(markers.implicit.map(|ttl| (request.prompt, ttl)));
        }
        let lifetimes = all.into_iter().map(|(at, ttl)| (at, rules.lifetime(ttl)));
        Ok(lifetimes.collect())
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
        let Some((trace, effects)) = self.assembled(&mut Vec::new())? else {
            return Ok(recorded.clone());
        };
        let rewritten = Replay {
            trace: &trace,
            ..*self
        };
        let targets = rewritten.targets()?;
        let marking = Marking::new(rewritten, &targets);
        let is_changed =
            |&id: &RequestId| trace.requests[id].prompt != self.trace.requests[id].prompt;
        let ledger = rewritten.by_scope(&targets, |members, rows| {
            if members.iter().any(is_changed) {
                return ScopeRun::new(&marking, members, rows)
                    .finish(&effects.summaries, |_, _| {});
            }
            for (row, &id) in rows.into_iter().zip(members) {
                row.clone_from(&recorded.rows[id]);
            }
        });
        Ok(Ledger { effects, ..ledger })
    }

    /// The trace as the strategy would have sent it, unless that is as it was recorded.
    pub(crate) fn assembled(
        &self,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<(Trace, Effects)>> {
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
        let mut ledger = self.by_scope(&targets, |members, rows| {
            if members
                .iter()
                .any(|&id| marking.applies_to(&self.trace.requests[id]))
            {
                ScopeRun::new(&marking, members, rows).finish(&effects.summaries, |_, _| {});
            }
        });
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
            .filter(|(row, request)| row.upgraded && !request.is_guest)
            .count();
        if upgrades > 0 {
            ledger.warnings.push(Warning::new(
                WarningKind::TtlUpgrade,
                format!(
                    "{} ask for the long TTL over a warm short entry. Reports conflict on what that costs; \
                     the provider's `upgrade` rule decides here",
                    Figure::Requests(upgrades) ), ).counting([Figure::Requests(upgrades)]));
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
                let mut rows = vec![Row::default(); members.len()];
                let run = ScopeRun::new(&marking, &members, rows.iter_mut().collect());
                run.finish(&[], |id, run| {
                    answers.extend(observe(id, run).map(|it| (id, it)))
                });
            }
            answers
        };
        let scopes = self.scopes(&targets).into_par_iter();
        let mut answers: Vec<_> = scopes.flat_map_iter(in_scope).collect();
        answers.sort_unstable_by_key(|&(id, _)| id);
        Ok(answers)
    }

    /// The floor under all markers, TTLs and pings for the trace's prompts.
    pub(crate) fn hindsight(&self) -> Result<Ledger> {
        let targets = self.targets()?;
        target::check_floor(&targets)?;
        Ok(self.by_scope(&targets, |members, rows| {
            hindsight::floor(self.trace, &targets, members, rows)
        }))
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

    /// Runs the scopes in parallel. `run` fills in the row of each of a scope's requests.
    fn by_scope(
        &self,
        targets: &[Target<'_>],
        run: impl Fn(&[RequestId], Vec<&mut Row>) + Sync,
    ) -> Ledger {
        let mut rows = vec![Row::default(); self.trace.len()];
        let mut free: Vec<Option<&mut Row>> = rows.iter_mut().map(Some).collect();
        let with_rows = |members: Vec<RequestId>| {
            let mut own = Vec::with_capacity(members.len());
            own.extend(members.iter().filter_map(|&index| free[index].take()));
            (members, own)
        };
        let scopes: Vec<_> = self.scopes(targets).into_iter().map(with_rows).collect();
        scopes
            .into_par_iter()
            .for_each(|(members, own)| run(&members, own));
        Ledger {
            rows,
            warnings: target::warnings(self, targets),
            effects: Effects::default(),
        }
    }

    /// The requests that share each cache, in time order.
    pub(crate) fn scopes(&self, targets: &[Target<'_>]) -> Vec<Vec<RequestId>> {
        let isolated = self.scope == Scope::Session;
        let places = self
            .trace
            .number_threads(|thread| (&thread.workspace, isolated.then_some(&thread.session)));
        let same = |a: &Target<'_>, b: &Target<'_>| {
            a.provider.name() == b.provider.name() && a.model == b.model
        };
        let caches: Vec<_> = targets
            .iter()
            .map(|target| targets.iter().position(|other| same(target, other)))
            .collect();
        // Traffic that is sent elsewhere goes to one host there.
        let keeps_hosts = self.stays();
        let key = |request: &'a Request| {
            let host = if keeps_hosts { &request.host } else { &None };
            (caches[request.route], places[request.thread], host)
        };
        let mut scopes: HashMap<_, Vec<RequestId>> = HashMap::default();
        for (index, request) in self.trace.iter() {
            if self
                .routes
                .is_none_or(|wanted| wanted[request.route.index()])
            {
                scopes.entry(key(request)).or_default().push(index);
            }
        }
        scopes.into_values().collect()
    }
}
