//! The page of each result.

mod capacity;
mod ceiling;
mod check;
mod compare;
pub mod context;
mod cost;
mod explain;
mod layers;
mod listing;
mod optimize;
pub mod overview;
mod simulation;
mod ttl;
mod unpriced;
mod validate;

pub use capacity::curve;
pub use check::check;
pub use compare::compare;
pub use cost::cost;
pub use explain::explain;
pub use layers::layers;
pub use listing::{models, providers};
pub use optimize::{optimize, planning};
pub use simulation::simulation;
pub use ttl::ttl;
pub use unpriced::shares;
pub use validate::validate;
