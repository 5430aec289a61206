//! Replays recorded LLM traffic through models of the providers' prompt caches.
//!
//! The library does all that the `cachereplay` command does, and the command is built on it.
//!
//! 1. A [`Catalog`] holds the providers and the prices.
//! 2. [`Trace::read`] reads logs into a [`Trace`]. A [`Loader`] does so with options, or builds one
//!    from [`LoggedCall`]s.
//! 3. An [`Analysis`] has a method for each command. Each gives an [`Answer`], which has a few
//!    typed [`figures`], prints as the command does, and serialises to the command's JSON.
//!
//! ```
//! use cachereplay::{Analysis, AskedTtl, By, Catalog, Trace, Ttl};
//!
//! let catalog = Catalog::default();
//! let trace = Trace::read(&["datasets/coding-agent.jsonl"], &catalog)?;
//! let analysis = Analysis::new(&trace, &catalog);
//!
//! let cost = analysis.cost(&[By::Model])?;
//! println!("{cost}");
//!
//! let long = analysis.marker_ttl(AskedTtl::from(Ttl::Long)).replay()?;
//! println!("the bill was {}, and 1h would cost {}", cost.totals.usd, long.totals.usd);
//! assert!(long.totals.tokens.read > cost.totals.tokens.read);
//! # Ok::<(), cachereplay::Error>(())
//! ```
//!
//! Underneath, a [`Replay`] sends a trace through a [`Strategy`], which is what the client does,
//! and a [`Provider`], which is what the server does. A program can implement either. A [`Planner`]
//! puts a strategy's markers into a live request.
//!
//! Work runs on rayon's global pool, or on the pool from which it is called. One thread is enough,
//! and the figures are the same at any number.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// The command line names the library as any other program would.
extern crate self as cachereplay;

mod analysis;
mod api;
mod calibrate;
mod catalog;
mod cli;
mod client;
mod config;
mod error;
mod generate;
mod infer;
mod load;
mod merge;
mod model_name;
mod plan;
mod price;
mod provider;
mod read;
mod record;
mod replay;
mod report;
mod shard;
mod stand_in;
mod strategy;
mod text;
mod trace;
mod units;
mod warning;
mod zone;

pub use analysis::By;
pub use analysis::explain::Cause;
#[doc(hidden)]
pub use api::cluster;
pub use api::{Analysis, Answer, Checks, Format, Grid, LedgerRow, Plan, Planner, figures};
#[cfg(feature = "record")]
pub use api::{Notice, Recorded, Recorder, Recording};
pub use catalog::Catalog;
#[doc(hidden)]
pub use cli::{run as run_command_line, run_with as run_command_line_with};
#[doc(hidden)]
pub use config::read_text;
pub use error::Error;
pub use generate::Sample;
pub use load::Loader;
#[cfg(feature = "polars")]
pub use polars;
pub use provider::{Cache, Call, Miss, Outcome, Provider, Rules};
pub use read::{Columns, LoggedCall};
pub use record::{Exchange, RequestLog};
pub use replay::{Ledger, Replay, Scope, Totals};
pub use shard::Traffic;
pub use strategy::{
    Assembly, Candidate, Effect, KeepAlive, Outline, Strategy, StrategyFile, ThreadStrategy,
};
pub use trace::{Agent, Changes, Depth, Marker, Prefix, Trace};
pub use units::{AskedTtl, Duration, Money, Time, Tokens, Ttl, Usage};
pub use warning::Warning;
pub use zone::TimeZone;
