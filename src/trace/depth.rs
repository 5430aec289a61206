//! How much of the logs a trace holds.

use crate::error::{Error, Result};

/// How much of the logs to keep. Billed totals are the same at every depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Depth {
    /// Only what was billed, which is enough for `cost`.
    Bills,
    /// Also what the prompts share, which every replay needs.
    Prefixes,
    /// Also the text of each distinct block, which `explain`, `check` and `report` need.
    #[default]
    Text,
}

impl Depth {
    /// Fails if a trace of this depth lacks what a question needs, since the answer would be wrong.
    pub(crate) fn require(self, needed: Depth) -> Result<()> {
        if self < needed {
            return Err(Error::Invalid(format!(
                "this needs a trace that was read at Depth::{needed:?}, not at Depth::{self:?}"
            )));
        }
        Ok(())
    }
}
