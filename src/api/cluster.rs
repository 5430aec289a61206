//! What a cluster needs to analyse traffic: each task tallies a shard, and the tallies merge into
//! the answer. On one machine, [`Traffic`](crate::Traffic) does all this by itself.

pub use super::tally::{Question, Tally};
pub use crate::shard::{Cut, Role, Session};
