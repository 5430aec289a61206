//! Results in a form to read. It formats, and computes nothing.
//!
//! A [`view`] turns a result into a [`Page`] of plain text, tables and charts, and a writer such as
//! [`terminal`] turns that into bytes. Only writers escape, so no name from a log gets past them.

pub mod chart;
#[cfg(feature = "polars")]
pub mod frame;
pub mod html;
pub mod markdown;
mod page;
pub mod stored;
pub mod terminal;
pub mod view;
mod words;

pub use page::{Code, Figure, Item, Link, Page, Stat, Step, Table};
