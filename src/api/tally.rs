//! Answering a question on many machines: each tallies its shards, and one merges the tallies.

use serde::{Deserialize, Serialize};

use super::gather::Source;
use super::{Analysis, Grid};
use crate::analysis::By;
use crate::analysis::explain::Extras;
use crate::analysis::question::{Sums, Wanted};
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::merge::Merge;
use crate::shard::Cut;
use crate::trace::{Depth, Trace};

/// A method of [`Analysis`] that can be answered from shards, with its arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Question<'a> {
    /// [`Analysis::cost`].
    Cost(&'a [By]),
    /// [`Analysis::ttl`].
    Ttl(&'a [By]),
    /// [`Analysis::compare`], without a second recording.
    Compare(&'a Grid),
    /// [`Analysis::explain`]. Its answer has the causes, and lists no single miss.
    Explain,
    /// [`Analysis::context`], which also needs the sample.
    Context,
    /// [`Analysis::optimize`], which also needs the sample.
    Optimize,
    /// [`Analysis::report`], which also needs the sample.
    Report,
}

/// The sums of some shards, from which a [`Question`] about all of them is answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    /// Only sums of one release and one question add up.
    asked: String,
    sums: Sums,
}

fn asked(wanted: Wanted<'_>) -> String {
    format!("{wanted} in cachereplay {}", env!("CARGO_PKG_VERSION"))
}

impl Tally {
    /// Adds the tally of the next shard. It fails on that of another question.
    pub fn merge(&mut self, next: Tally) -> Result<()> {
        self.check(&next.asked)?;
        self.sums.merge(next.sums);
        Ok(())
    }

    /// The bytes to send to another process of the same release. They are no format for storing.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::new()).expect("every list of a tally has a known length")
    }

    /// Reads what [`to_bytes`](Tally::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Tally> {
        postcard::from_bytes(bytes).map_err(|_| {
            Error::Invalid("these bytes are no tally of this release of cachereplay".to_owned())
        })
    }

    fn check(&self, asked: &str) -> Result<()> {
        if self.asked == asked {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "a tally for {} does not serve {asked}",
            self.asked
        )))
    }

    pub(super) fn sums_for(&self, wanted: Wanted<'_>) -> Result<Sums> {
        self.check(&asked(wanted))?;
        let refusal = if self.sums.needs_whole {
            "a cache of bounded size cannot be replayed in shards, since what it evicts depends on all traffic"
        } else if self.sums.requests == 0 {
            "no request counts in any shard"
        } else {
            return Ok(self.sums.clone());
        };
        Err(Error::Invalid(refusal.to_owned()))
    }
}

/// Answering from shards in other processes.
#[doc(hidden)]
impl<'a> Analysis<'a> {
    /// Tallies the trace as one shard of more traffic.
    pub fn tally(&self, question: Question<'_>) -> Result<Tally> {
        let grid;
        let (wanted, needed) = match question {
            Question::Cost(by) => (Wanted::Cost(by), By::depth(by)),
            Question::Ttl(by) => (Wanted::Ttl(by), Depth::Prefixes),
            Question::Compare(given) => {
                grid = given.resolve(false)?;
                (Wanted::Compare(&grid), Depth::Prefixes)
            }
            Question::Explain => (Wanted::Explain(Extras::default()), Depth::Text),
            Question::Context | Question::Optimize => (Wanted::Extent, Depth::Prefixes),
            Question::Report => (Wanted::Report, Depth::Text),
        };
        match question {
            Question::Ttl(_) | Question::Optimize => self.refuse_strategy()?,
            _ => self.refuse_changes()?,
        }
        let trace = self.whole()?;
        trace.depth.require(needed)?;
        if !trace.is_shard() || self.session.is_some() {
            return Err(Error::Invalid(
                "only all sessions of a shard can be tallied".to_owned(),
            ));
        }
        Ok(Tally {
            asked: asked(wanted),
            sums: self.sums_of_shard(trace, wanted)?,
        })
    }

    /// Answers the question of the merged `tally` of all shards of a `cut`. Give it the settings
    /// with which they were tallied.
    pub fn of_tally(
        tally: &'a Tally,
        cut: &'a Cut,
        sample: Option<&'a Trace>,
        catalog: &'a Catalog,
    ) -> Analysis<'a> {
        Analysis::of(Source::Tally { tally, cut, sample }, catalog)
    }
}
