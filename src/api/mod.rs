//! What a program can ask, and the answers. The command line is built on these and nothing else.
//!
//! The wrappers here are thin on purpose: the analyses and their result types stay private, so that
//! they can change while this surface stays as it was released.

mod analysis;
mod answer;
mod checks;
pub mod cluster;
mod commands;
mod compare;
mod export;
pub mod figures;
mod gather;
mod landmarks;
mod listings;
mod names;
mod planner;
#[cfg(feature = "record")]
mod recorder;
mod save;
mod tally;

pub use analysis::Analysis;
pub use answer::{Answer, Format};
pub use checks::Checks;
pub use compare::Grid;
pub use export::LedgerRow;
pub use planner::{Plan, Planner};
#[cfg(feature = "record")]
pub use recorder::{Notice, Recorded, Recorder, Recording};
