//! Traffic that is too much to replay at once, as shards whose results add up.

pub mod batch;
mod calls;
mod cut;
mod row;
mod run;
mod sample;
mod warmth;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use calls::{Calls, Sessions};
pub use cut::Cut;
pub use row::{Place, Session, Volume};
pub use warmth::Run;
use warmth::Warmth;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::infer::Rows;
use crate::load::Loader;
use crate::merge::Merge;
use crate::trace::{Depth, Evidence, Request, Seat, Trace};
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
    /// By shard, the numbers of its calls and of its guests', in ascending order.
    members: Vec<Vec<u32>>,
    warmth: OnceLock<Warmth>,
}

impl Shards {
    /// What a session, by its place among `sessions`, is to a shard that has it.
    fn seat(&self, session: usize, shard: usize) -> Seat {
        let mut seats = self.cut.seats(&self.sessions.all[session]);
        let here = seats.find(|&(number, _)| number == shard);
        here.map_or(Seat::Guest, |(_, seat)| seat)
    }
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
            let mut members = vec![Vec::new(); cut.shards()];
            for call in 0..self.len() as u32 {
                for (shard, _) in cut.seats(&sessions.all[sessions.of(call)]) {
                    members[shard].push(call);
                }
            }
            Shards {
                cut,
                sessions,
                members,
                warmth: OnceLock::new(),
            }
        })
    }

    fn cut_of<'s>(&self, sessions: impl Iterator<Item = &'s Session> + Clone) -> Cut {
        let volumes = sessions.clone().map(|it| it.volume);
        let posts = sessions.filter(|it| it.is_post(self.shard_calls));
        let all = volumes.fold(Volume::default(), Volume::and);
        Cut::new(all, self.shard_calls, posts.copied())
    }

    fn cold_shard(&self, shard: usize, catalog: &Catalog) -> Result<Trace> {
        let shards = self.shards();
        let seat = |session| shards.seat(session, shard);
        self.calls
            .trace(&shards.members[shard], &shards.sessions, seat, catalog)
    }

    /// Where the cut needs it, this takes a pass over all shards.
    fn warmth(&self, catalog: &Catalog) -> Result<Option<&Warmth>> {
        let Shards { cut, warmth, .. } = self.shards();
        if warmth.get().is_some() || !cut.needs_warmth() {
            return Ok(warmth.get());
        }
        let runs: Vec<(Run, usize)> = run::merged(cut.shards(), |shard| {
            let runs = Run::all(&self.cold_shard(shard, catalog)?);
            Ok(runs.into_iter().map(|run| (run, shard)).collect())
        })?;
        Ok(Some(warmth.get_or_init(|| Warmth::of(runs))))
    }

    /// `shard` is the one that the trace is of, if any.
    fn warmed(&self, trace: Trace, shard: Option<usize>, catalog: &Catalog) -> Result<Trace> {
        let uses = self.warmth(catalog)?.map(|it| it.uses_for(&trace, shard));
        self.calls.warmed(trace, &uses.unwrap_or_default(), catalog)
    }

    /// Merges what `tally` gives for the trace of each shard.
    pub(crate) fn by_shard<T: Merge + Default + Send>(
        &self,
        catalog: &Catalog,
        tally: impl Fn(&Trace) -> Result<T> + Sync,
    ) -> Result<T> {
        // Otherwise each worker would begin that pass by itself.
        self.warmth(catalog)?;
        run::merged(self.shards().cut.shards(), |shard| {
            tally(&self.warmed(self.cold_shard(shard, catalog)?, Some(shard), catalog)?)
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
            let kept: Vec<usize> = self.by_bills(|trace, calls| {
                let with_calls = trace.requests.iter().zip(calls);
                let kept = with_calls.filter(|(request, _)| keeps(request, trace));
                Ok(kept.map(|(_, &call)| sessions.of(call)).collect())
            })?;
            kept.into_iter()
                .for_each(|session| is_wanted[session] = true);
        }
        let wanted = sessions.all.iter().zip(&is_wanted).filter(|&(_, &is)| is);
        let cut = self.cut_of(wanted.map(|(session, _)| session));
        // Sessions that the filter leaves out may be far more than the sample has room for.
        let seat = |(session, &is_wanted)| cut.in_sample(session).filter(|_| is_wanted);
        let seats: Vec<Option<Seat>> = sessions.all.iter().zip(&is_wanted).map(seat).collect();
        let calls = (0..self.len() as u32).filter(|&call| seats[sessions.of(call)].is_some());
        let seat = |session: usize| seats[session].unwrap_or_default();
        let trace = self
            .calls
            .trace(&Vec::from_iter(calls), sessions, seat, catalog)?;
        let mut trace = self.warmed(trace, None, catalog)?;
        cut.weigh_sample(&mut trace);
        Ok(trace)
    }

    /// The shard of the session with this id, and a few of the sessions whose ids begin so. Where
    /// none does, it is the first shard.
    pub(crate) fn around(&self, id: &str, catalog: &Catalog) -> Result<Trace> {
        let shards = self.shards();
        let sessions = &shards.sessions;
        let name = |call: u32| {
            self.calls
                .session_name(call)
                .filter(|it| it.starts_with(id))
        };
        let calls = 0..self.len() as u32;
        let fitting: BTreeSet<&str> = calls.clone().filter_map(name).collect();
        let fitting = Vec::from_iter(fitting.into_iter().take(NAMESAKES));
        let is_fitting = |&call: &u32| name(call).is_some_and(|it| fitting.contains(&it));
        let mut calls = Vec::from_iter(calls.filter(is_fitting));
        let first = calls
            .iter()
            .find(|&&call| name(call) == fitting.first().copied());
        let own_shard = |&call: &u32| {
            let mut seats = shards.cut.seats(&sessions.all[sessions.of(call)]);
            Some(seats.find(|&(_, seat)| seat == Seat::Own)?.0)
        };
        let shard = first.and_then(own_shard).unwrap_or(0);
        calls.extend(&shards.members[shard]);
        calls.sort_unstable();
        calls.dedup();
        let trace = self.calls.trace(&calls, sessions, |_| Seat::Own, catalog)?;
        self.warmed(trace, Some(shard), catalog)
    }
}
