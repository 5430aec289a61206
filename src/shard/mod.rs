//! Traffic that is too much to replay at once, as shards whose results add up.

pub mod batch;
mod calls;
mod cut;
mod run;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use calls::{Calls, Members, Sessions};
pub use cut::{Cut, Role, Session};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::infer::Rows;
use crate::load::Loader;
use crate::merge::Merge;
use crate::trace::{Depth, Evidence, Request, Trace};
use crate::warning::Warning;

/// The bills of so many rows stay in the processor's cache while they are summed.
const BILLS_AT_ONCE: usize = 8_192;
/// An ambiguous id is answered with a few of the sessions that it could mean.
const NAMESAKES: usize = 8;

/// Logs of any size. An [`Analysis`](crate::Analysis) replays many calls a shard at a time, so that
/// its memory follows the size of a shard and not of the logs.
pub struct Traffic {
    calls: Calls,
    warnings: Vec<Warning>,
    pub(crate) depth: Depth,
    pub(crate) files: Arc<[PathBuf]>,
    shard_calls: u64,
    shards: OnceLock<Shards>,
    /// The trace of all rows, once an analysis has needed it.
    whole: OnceLock<Trace>,
}

struct Shards {
    cut: Cut,
    sessions: Sessions,
    members: Vec<Members>,
}

impl Loader<'_> {
    /// Reads as [`read`](Loader::read) does, but keeps the rows of large usage tables in a small
    /// form, from which a shard's trace is made when it is needed.
    pub fn read_traffic(&self, paths: &[impl AsRef<Path>]) -> Result<Traffic> {
        let mut read = self.read_paths(paths)?;
        let Some(rows) = Rows::take(&mut read.logs, self.catalog) else {
            return Ok(Traffic::from(self.build(read)?));
        };
        let finisher = self.finisher(read.files);
        read.warnings.extend_from_slice(rows.warnings());
        if self.depth > Depth::Bills {
            read.warnings.extend(self.layers.unmatched(|_| false));
        }
        Ok(Traffic {
            depth: self.depth,
            files: finisher.files.clone(),
            ..Traffic::new(Calls::Rows(rows, finisher), read.warnings)
        })
    }
}

impl From<Trace> for Traffic {
    fn from(trace: Trace) -> Traffic {
        let warnings = trace.warnings.clone();
        Traffic {
            depth: trace.depth,
            files: trace.files.clone(),
            ..Traffic::new(Calls::Trace(Box::new(trace)), warnings)
        }
    }
}

impl Traffic {
    /// How many calls a shard has, unless that is set.
    pub const SHARD_CALLS: u64 = 100_000;

    fn new(calls: Calls, warnings: Vec<Warning>) -> Traffic {
        Traffic {
            calls,
            warnings,
            depth: Depth::default(),
            files: Arc::default(),
            shard_calls: Traffic::SHARD_CALLS,
            shards: OnceLock::new(),
            whole: OnceLock::new(),
        }
    }

    /// Sets about how many calls count in a shard. Traffic with no more than that is not cut.
    #[must_use]
    pub fn shard_calls(self, calls: u64) -> Traffic {
        Traffic {
            shard_calls: calls.max(1),
            shards: OnceLock::new(),
            ..self
        }
    }

    /// The number of requests.
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// Whether it has no request.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What was skipped or assumed in reading it.
    pub fn warnings(&self) -> &[Warning] {
        self.whole
            .get()
            .map_or(&self.warnings, |whole| &whole.warnings)
    }

    /// All of it as one trace.
    pub(crate) fn whole(&self, catalog: &Catalog) -> Result<&Trace> {
        match (&self.calls, self.whole.get()) {
            (Calls::Trace(whole), _) => Ok(whole),
            (_, Some(whole)) => Ok(whole),
            (Calls::Rows(rows, finisher), None) => {
                let (trace, _) = rows.trace(&Vec::from_iter(0..rows.len() as u32), self.depth);
                let mut trace = finisher.finish(trace, &[], catalog)?;
                trace.warnings.splice(0..0, self.warnings.clone());
                Ok(self.whole.get_or_init(|| trace))
            }
        }
    }

    /// Whether one trace of it all would take far more memory than it does.
    pub(crate) fn is_rows(&self) -> bool {
        matches!(self.calls, Calls::Rows(..))
    }

    /// The warnings that hold beside those of its shards.
    pub(crate) fn shared_warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// How it is cut, unless it is replayed whole. A trace of block hashes is, since any request
    /// of it may share its history with any other.
    pub(crate) fn cut(&self) -> Option<&Cut> {
        let has_hashes = |trace: &Trace| {
            trace
                .threads
                .iter()
                .any(|it| it.evidence == Evidence::Structure)
        };
        let stays_whole = self.len() as u64 <= self.shard_calls
            || matches!(&self.calls, Calls::Trace(trace) if has_hashes(trace));
        (!stays_whole)
            .then(|| &self.shards().cut)
            .filter(|cut| cut.shards() > 1)
    }

    fn shards(&self) -> &Shards {
        self.shards.get_or_init(|| {
            let sessions = self.calls.sessions(self.shard_calls);
            let cut = self.cut_of(sessions.all.iter());
            let mut members = vec![Members::default(); cut.shards()];
            for (call, &session) in (0..).zip(&sessions.by_call) {
                for (shard, role) in cut.seats(sessions.all[session as usize]) {
                    members[shard].add(call, role);
                }
            }
            Shards {
                cut,
                sessions,
                members,
            }
        })
    }

    fn cut_of<'s>(&self, sessions: impl Iterator<Item = &'s Session> + Clone) -> Cut {
        let posts = sessions.clone().filter(|it| it.is_post(self.shard_calls));
        Cut::new(
            sessions.map(|it| it.calls).sum(),
            self.shard_calls,
            posts.copied(),
        )
    }

    /// Merges what `tally` gives for the trace of each shard.
    pub(crate) fn by_shard<T: Merge + Default + Send>(
        &self,
        catalog: &Catalog,
        tally: impl Fn(&Trace) -> Result<T> + Sync,
    ) -> Result<T> {
        let Shards {
            sessions, members, ..
        } = self.shards();
        run::merged(members.len(), |shard| {
            tally(&self.calls.shard(&members[shard], sessions, catalog)?)
        })
    }

    /// The same for a question about bills alone, which needs no overlap. `tally` also gets the
    /// number of the call that each request is.
    pub(crate) fn by_bills<T: Merge + Default + Send>(
        &self,
        tally: impl Fn(&Trace, &[u32]) -> Result<T> + Sync,
    ) -> Result<T> {
        match &self.calls {
            Calls::Trace(trace) => tally(trace, &Vec::from_iter(0..trace.len() as u32)),
            Calls::Rows(rows, _) => run::merged(rows.len().div_ceil(BILLS_AT_ONCE), |batch| {
                let first = batch * BILLS_AT_ONCE;
                let calls =
                    Vec::from_iter(first as u32..rows.len().min(first + BILLS_AT_ONCE) as u32);
                let (trace, order) = rows.trace(&calls, Depth::Bills);
                tally(&trace, &order)
            }),
        }
    }

    /// The sample, drawn from the sessions that have a request which a filter `keeps`.
    pub(crate) fn sample(
        &self,
        catalog: &Catalog,
        keeps: Option<impl Fn(&Request, &Trace) -> bool + Sync>,
    ) -> Result<Trace> {
        let sessions = &self.shards().sessions;
        let mut is_wanted = vec![keeps.is_none(); sessions.all.len()];
        if let Some(keeps) = keeps {
            let kept: Vec<u32> = self.by_bills(|trace, calls| {
                let kept = trace
                    .requests
                    .iter()
                    .zip(calls)
                    .filter(|(it, _)| keeps(it, trace));
                Ok(kept
                    .map(|(_, &call)| sessions.by_call[call as usize])
                    .collect())
            })?;
            kept.into_iter()
                .for_each(|session| is_wanted[session as usize] = true);
        }
        let wanted = sessions.all.iter().zip(&is_wanted).filter(|&(_, &is)| is);
        let cut = self.cut_of(wanted.map(|(session, _)| session));
        let role = |(&session, is_wanted): (&Session, &bool)| {
            // Sessions that the filter leaves out may be far more than the sample has room for.
            cut.in_sample(session).filter(|_| *is_wanted)
        };
        let roles: Vec<Option<Role>> = sessions.all.iter().zip(&is_wanted).map(role).collect();
        let mut members = Members::default();
        for (call, &session) in (0..).zip(&sessions.by_call) {
            if let Some(role) = roles[session as usize] {
                members.add(call, role);
            }
        }
        self.calls.shard(&members, sessions, catalog)
    }

    /// The shard of the session with this id, with a few of those whose ids begin so. Where none does, it is the first shard.
    pub(crate) fn around(&self, id: &str, catalog: &Catalog) -> Result<Trace> {
        let Shards {
            cut,
            sessions,
            members,
        } = self.shards();
        let name = |call: u32| {
            self.calls
                .session_name(call)
                .filter(|name| name.starts_with(id))
        };
        let calls = 0..self.len() as u32;
        let fitting: std::collections::BTreeSet<&str> = calls.clone().filter_map(name).collect();
        let fitting = Vec::from_iter(fitting.into_iter().take(NAMESAKES));
        let mut own = Vec::from_iter(
            calls.filter(|&call| name(call).is_some_and(|it| fitting.contains(&it))),
        );
        let first = own
            .iter()
            .find(|&&call| name(call) == fitting.first().copied());
        let seats = first
            .into_iter()
            .flat_map(|&call| cut.seats(sessions.all[sessions.by_call[call as usize] as usize]));
        let shard = seats
            .filter(|&(_, role)| role == Role::Own)
            .last()
            .map_or(0, |(shard, _)| shard);
        own.extend(members[shard].own.iter().chain(&members[shard].guests));
        own.sort_unstable();
        own.dedup();
        let members = Members {
            own,
            guests: Vec::new(),
        };
        self.calls.shard(&members, sessions, catalog)
    }
}
