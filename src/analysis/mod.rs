//! Questions put to a trace. Each answer is a plain value, which `report` shows and JSON holds.

pub mod capacity;
pub mod ceiling;
pub mod check;
pub mod compare;
pub mod context;
pub mod cost;
pub mod entries;
pub mod explain;
pub mod extent;
pub mod gaps;
mod groups;
pub mod interval;
pub mod layers;
pub mod listing;
pub mod optimize;
pub mod overview;
pub mod question;
mod selection;
pub mod simulation;
pub mod snippet;
mod spread;
pub mod ttl;
pub mod unpriced;
pub mod validate;
pub mod what_if;

pub use explain::explain;
pub use groups::By;
pub use selection::{Filter, Selection};
