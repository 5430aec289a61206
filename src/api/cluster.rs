//! What the Python package needs to analyse traffic on a cluster: each task tallies a shard, and the
//! tallies merge into the answer. The package is built with this library, so all this may change in
//! any release.

pub use super::tally::{Question, Tally};
pub use crate::config::user_folder;
pub use crate::read::Batch;
pub use crate::shard::batch::*;
pub use crate::shard::{Cut, Place, Run, Session, Volume};
pub use crate::trace::Seat;
