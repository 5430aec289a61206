//! Getting the sums for a question: from one replay of everything, from shards, or from a tally
//! that other processes have made.

use super::Analysis;
use super::tally::Tally;
use crate::analysis::Selection;
use crate::analysis::question::{Sums, Wanted};
use crate::error::{Error, Result};
use crate::replay::Replay;
use crate::shard::{Cut, Traffic};
use crate::text::plural;
use crate::trace::{Depth, Seat, Trace};
use crate::warning::{Warning, WarningKind};

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Trace(&'a Trace),
    Traffic(&'a Traffic),
    Tally {
        tally: &'a Tally,
        cut: &'a Cut,
        sample: Option<&'a Trace>,
    },
}

pub(super) struct Gathered {
    pub sums: Sums,
    /// Those of the logs, and of how they were replayed.
    pub warnings: Vec<Warning>,
}

impl<'a> Analysis<'a> {
    /// All requests as one trace.
    pub(super) fn whole(&self) -> Result<&'a Trace> {
        match self.source {
            Source::Trace(trace) => Ok(trace),
            Source::Traffic(traffic) => traffic.whole(self.catalog),
            Source::Tally { .. } => Err(Error::Invalid(
                "this needs all requests in one process, and cannot be answered from shards"
                    .to_owned(),
            )),
        }
    }

    pub(super) fn gather(&self, needed: Depth, wanted: Wanted<'_>) -> Result<Gathered> {
        if let Some(gathered) = self.by_shard(needed, wanted)? {
            return Ok(gathered);
        }
        let (gathered, ()) = self.at_once(needed, wanted, |_, _| Ok(()))?;
        Ok(gathered)
    }

    /// Also runs `analyse`, whose findings do not add up across shards. Where there are shards, it
    /// gets a sample, and a warning says that `what` it found is from that.
    pub(super) fn gather_with_sample<T: Send>(
        &self,
        needed: Depth,
        wanted: Wanted<'_>,
        what: &str,
        analyse: impl FnOnce(&Selection<'_>, Replay<'_>) -> Result<T> + Send,
    ) -> Result<(Gathered, T)> {
        let Some(mut gathered) = self.by_shard(needed, wanted)? else {
            return self.at_once(needed, wanted, analyse);
        };
        let drawn;
        let sample = match self.source {
            Source::Traffic(traffic) => {
                let keeps = |request: &_, trace: &_| self.filter.keeps(request, trace);
                drawn =
                    traffic.sample(self.catalog, (!self.filter.keeps_all()).then_some(keeps))?;
                &drawn
            }
            Source::Tally {
                sample: Some(sample),
                ..
            } => sample,
            _ => {
                return Err(Error::Invalid(
                    "this needs a sample beside the tally".to_owned(),
                ));
            }
        };
        let selection = self.selection_in(sample, needed)?;
        gathered
            .warnings
            .extend(sample_warning(&selection, gathered.sums.requests, what));
        let selection = &Wanted::Extent.prepare(&selection, self.destination(&selection))?;
        Ok((gathered, analyse(selection, self.destination(selection))?))
    }

    /// `None` where the requests are to be replayed at once.
    fn by_shard(&self, needed: Depth, wanted: Wanted<'_>) -> Result<Option<Gathered>> {
        let (sums, mut warnings, cut) = match self.source {
            Source::Trace(_) => return Ok(None),
            Source::Traffic(traffic) if self.session.is_some() || traffic.is_empty() => {
                return Ok(None);
            }
            Source::Traffic(traffic) => {
                traffic.depth.require(needed)?;
                let tally = |trace: &Trace| self.sums_of_shard(trace, wanted);
                let (sums, cut) = if needed == Depth::Bills {
                    (traffic.by_bills(|trace, _| tally(trace))?, None)
                } else if let Some(cut) = traffic.cut() {
                    (traffic.by_shard(self.catalog, tally)?, Some(cut))
                } else {
                    return Ok(None);
                };
                if sums.needs_whole {
                    return Ok(None);
                }
                if sums.requests == 0 {
                    return Err(none_left(traffic.len()));
                }
                (sums, traffic.shared_warnings().to_vec(), cut)
            }
            Source::Tally { tally, cut, .. } => {
                let sums = tally.sums_for(wanted)?;
                (sums, Vec::new(), (needed > Depth::Bills).then_some(cut))
            }
        };
        warnings.extend(sums.warnings.conclude());
        warnings.extend(cut.and_then(Cut::warning));
        Ok(Some(Gathered { sums, warnings }))
    }

    pub(super) fn sums_of_shard(&self, trace: &Trace, wanted: Wanted<'_>) -> Result<Sums> {
        let selection = self.filtered(trace);
        Sums::of_shard(&selection, self.destination(&selection), wanted)
    }

    fn at_once<T: Send>(
        &self,
        needed: Depth,
        wanted: Wanted<'_>,
        analyse: impl FnOnce(&Selection<'_>, Replay<'_>) -> Result<T> + Send,
    ) -> Result<(Gathered, T)> {
        let mut warnings = Vec::new();
        let around;
        let trace = match (self.source, self.session) {
            (Source::Traffic(traffic), Some(id))
                if traffic.is_rows() && traffic.cut().is_some() =>
            {
                warnings.extend_from_slice(traffic.shared_warnings());
                around = traffic.around(id, self.catalog)?;
                &around
            }
            _ => self.whole()?,
        };
        warnings.extend_from_slice(&trace.warnings);
        let selection = self.selection_in(trace, needed)?;
        let selection = &wanted.prepare(&selection, self.destination(&selection))?;
        let replay = self.destination(selection);
        let (sums, found) = rayon::join(
            || Sums::of(selection, replay, wanted),
            || analyse(selection, replay),
        );
        Ok((
            Gathered {
                sums: sums?,
                warnings,
            },
            found?,
        ))
    }
}

pub(super) fn none_left(requests: usize) -> Error {
    Error::Invalid(format!(
        "no request is left of the {requests} found. Widen --since, --until or --project"
    ))
}

/// `None` where the sample has `all` requests.
fn sample_warning(sample: &Selection<'_>, all: usize, what: &str) -> Option<Warning> {
    let requests = sample.indices.len();
    let trace = sample.trace;
    let is_whole = sample
        .requests()
        .all(|(_, it)| !trace.is_split(&trace.thread(it).session));
    let mut of = String::new();
    if is_whole {
        let sessions = |of: &Selection<'_>| of.census().sessions.count();
        of += &format!(", in {}", plural(sessions(sample), "whole session"));
        let large = sessions(&sample.only(|it| matches!(it.seat, Seat::Drawn(_))));
        if large > 0 {
            of += &format!(", {large} of them drawn for their size");
        }
    }
    let message = format!(
        "{what} from a sample: {requests} of the {all} requests{of}. They were replayed among {} around them, \
         which share their cache, and the figures are scaled up to all requests",
        plural(trace.len() - requests, "other request"),
    );
    (requests < all).then(|| Warning::new(WarningKind::Sampled, message))
}
