//! Trace × strategy × provider → ledger. No I/O and no clock.

mod effects;
mod hindsight;
mod ledger;
mod scope;
mod target;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use foldhash::HashMap;
pub(crate) use ledger::Row;
pub use ledger::{Ledger, Totals};
use rayon::prelude::*;
pub(crate) use target::Target;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::strategy::assemble::{self, Effects};
use crate::strategy::{Candidate, Recorded, Strategy, StrategyFile};
use crate::text::plural;
use crate::trace::{Request, Trace};
use crate::units::{AskedTtl, Ttl};
use crate::warning::{Warning, WarningKind};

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
        }
    }

    /// Assembles and marks requests by `strategy`.
    pub fn strategy(self, strategy: &'a dyn Strategy) -> Replay<'a> {
        Replay { strategy, ..self }
    }

    /// Sends every request to the catalog's provider of this name.
    pub fn provider(self, name: &'a str) -> Replay<'a> {
        Replay { provider: Some(name), ..self }
    }

    /// Sends every request to this model.
    pub fn model(self, name: &'a str) -> Replay<'a> {
        Replay { model: Some(name), ..self }
    }

    /// Gives every marker this TTL.
    pub fn ttl(self, ttl: Ttl) -> Replay<'a> {
        Replay { ttl: Some(AskedTtl { ttl, length: None }), ..self }
    }

    /// Sets which requests share a cache.
    pub fn scope(self, scope: Scope) -> Replay<'a> {
        Replay { scope, ..self }
    }

    /// Simulates every request. It fails only on an unknown provider.
    pub fn run(&self) -> Result<Ledger> {
        let mut warnings = Vec::new();
        let mut ledger = match self.assembled(&mut warnings)? {
            Some((trace, effects)) => {
                let replay = Replay { trace: &trace, ..*self };
                effects::account(replay.marked()?, effects, &replay)?
            }
            None => self.marked()?,
        };
        ledger.warnings.extend(warnings);
        Ok(ledger)
    }

    /// Whether every request goes to its recorded provider and model.
    pub(crate) fn stays(&self) -> bool {
        self.provider.is_none() && self.model.is_none()
    }

    pub(crate) fn run_candidate(&self, candidate: &Candidate) -> Result<Ledger> {
        match candidate {
            Candidate::Hindsight => self.hindsight(),
            Candidate::File(file) => self.run_file(file),
        }
    }

    /// Runs a strategy file, and warns of its rules that match nothing.
    pub(crate) fn run_file(&self, file: &StrategyFile) -> Result<Ledger> {
        let mut ledger = Replay { strategy: file, ..*self }.run()?;
        ledger.warnings.extend(file.unmatched_marks(&self.trace.layers));
        Ok(ledger)
    }

    /// The trace as the strategy would have sent it, unless that is as it was recorded.
    pub(crate) fn assembled(
        &self,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<(Trace, Effects)>> {
        let Some(assembly) = self.strategy.assembly().filter(|assembly| !assembly.is_empty())
        else {
            return Ok(None);
        };
        Ok(assemble::assemble(self.trace, assembly, &effects::windows(self)?, warnings))
    }

    /// The trace's own prompts, with the strategy's markers and pings.
    fn marked(&self) -> Result<Ledger> {
        let targets = self.targets()?;
        // Only a strategy that pings looks ahead.
        let next = LazyLock::new(|| self.trace.next());
        let next = |index: u32| next[index as usize];
        let mut ledger = self.by_scope(&targets, |members, rows| {
            scope::replay(self, &targets, &next, members, rows)
        });
        let upgrades = ledger.rows.iter().filter(|row| row.upgraded).count();
        if upgrades > 0 {
            ledger.warnings.push(Warning::new(
                WarningKind::TtlUpgrade,
                format!(
                    "{} ask for the long TTL over a warm short entry. Reports conflict on what that costs; \
                     the provider's `upgrade` rule decides here",
                    plural(upgrades, "request")
                ),
            ));
        }
        let caches_nothing = || ledger.usage().all(|usage| usage.cached().is_zero());
        if self.ttl.is_some() && self.strategy.caches() && caches_nothing() {
            let message = "the TTL changes nothing, since no marker is on a prefix long enough to cache. \
                           --strategy automatic adds one";
            ledger.warnings.push(Warning::new(WarningKind::TtlUnused, message));
        }
        Ok(ledger)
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
        self.trace.routes.iter().map(|route| Target::of(route, self)).collect()
    }

    /// Runs the scopes in parallel. `run` fills in the row of each of a scope's requests.
    fn by_scope(
        &self,
        targets: &[Target<'_>],
        run: impl Fn(&[u32], Vec<&mut Row>) + Sync,
    ) -> Ledger {
        let mut rows = vec![Row::default(); self.trace.len()];
        let mut free: Vec<Option<&mut Row>> = rows.iter_mut().map(Some).collect();
        let with_rows = |members: Vec<u32>| {
            let mut own = Vec::with_capacity(members.len());
            own.extend(members.iter().filter_map(|&index| free[index as usize].take()));
            (members, own)
        };
        let scopes: Vec<_> = self.scopes(targets).into_iter().map(with_rows).collect();
        scopes.into_par_iter().for_each(|(members, own)| run(&members, own));
        Ledger { rows, warnings: target::warnings(self, targets), effects: Effects::default() }
    }

    /// The requests that share each cache, in time order.
    pub(crate) fn scopes(&self, targets: &[Target<'_>]) -> Vec<Vec<u32>> {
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
        let key =
            |request: &Request| (caches[request.route as usize], places[request.thread as usize]);
        let mut scopes: HashMap<_, Vec<u32>> = HashMap::default();
        for (request, index) in self.trace.requests.iter().zip(0..) {
            scopes.entry(key(request)).or_default().push(index);
        }
        scopes.into_values().collect()
    }
}
