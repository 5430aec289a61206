//! Traffic that is too much to replay at once, as shards whose results add up.

pub mod batch;
mod calls;
mod cut;
mod row;
mod run;
mod sample;
mod traces;
mod warmth;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use calls::Calls;
pub use cut::Cut;
pub use row::{Place, Session, Volume};
use traces::Shards;
pub use warmth::Run;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::infer::Rows;
use crate::load::Loader;
use crate::merge::Merge;
use crate::trace::{Depth, Evidence, Trace};
use crate::warning::Warning;

/// The bills of so many rows stay in the processor's cache while they are summed.
const BILLS_AT_ONCE: usize = 8_192;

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
    /// of it may share its history with any other. So is one whose prompts can be laid out anew,
    /// where that would join calls of distant shards.
    pub(crate) fn cut(&self) -> Option<&Cut> {
        let (threads, is_profiled) = match &self.calls {
            Calls::Trace(trace) => (&trace.threads[..], trace.calibration.profiled),
            Calls::Rows(..) => (&[][..], false),
        };
        let has = |evidence| threads.iter().any(|it| it.evidence == evidence);
        if self.len() as u64 <= self.shard_calls || has(Evidence::Structure) {
            return None;
        }
        let cut = &self.shards().cut;
        let has_layouts = is_profiled || has(Evidence::Content);
        (cut.shards() > 1 && (cut.suits_new_layouts() || !has_layouts)).then_some(cut)
    }

    /// Merges what `tally` gives for a question about bills alone, which needs no overlap. It also
    /// gets the number of the call that each request is.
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
}
