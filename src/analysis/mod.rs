//! Questions put to a trace. Each answer is a plain value, which `report` shows and JSON holds.

pub mod capacity;
pub mod ceiling;
pub mod check;
pub mod compare;
pub mod context;
pub mod cost;
pub mod entries;
pub mod explain;
pub mod gaps;
pub mod interval;
pub mod layers;
pub mod listing;
pub mod optimize;
pub mod overview;
mod selection;
pub mod simulation;
pub mod snippet;
pub mod ttl;
pub mod unpriced;
pub mod validate;
pub mod what_if;

pub use explain::explain;
pub use selection::{By, Filter, Selection};
