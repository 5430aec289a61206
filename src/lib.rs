//! Replays recorded LLM traffic through models of the providers' prompt caches.
//!
//! Logs become a [`Trace`]. A [`Replay`] sends it through a [`Strategy`], which is what the client
//! does, and a [`Provider`], which is what the server does, and gives a [`Ledger`]. The [`Catalog`]
//! holds the providers and the prices.
//!
//! ```
//! use cachereplay::{Catalog, Replay, Trace, Ttl};
//!
//! let catalog = Catalog::default();
//! let trace = Trace::read(&["datasets/coding-agent.jsonl"], &catalog)?;
//! let short = Replay::new(&trace, &catalog).ttl(Ttl::Short).run()?.totals();
//! let long = Replay::new(&trace, &catalog).ttl(Ttl::Long).run()?.totals();
//!
//! println!("5m costs {}, 1h costs {}", short.usd, long.usd);
//! assert_eq!(short.tokens.prompt(), long.tokens.prompt());
//! assert!(long.tokens.read > short.tokens.read);
//! # Ok::<(), cachereplay::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod analysis;
mod calibrate;
mod catalog;
mod cli;
mod client;
mod config;
mod error;
mod generate;
mod infer;
mod load;
mod model_name;
mod plan;
mod price;
mod provider;
mod read;
mod replay;
mod report;
mod strategy;
mod text;
mod trace;
mod units;
mod warning;

pub use catalog::Catalog;
#[doc(hidden)]
pub use cli::run as run_command_line;
pub use error::Error;
#[cfg(feature = "polars")]
pub use polars;
pub use provider::{Cache, Call, Miss, Outcome, Provider, Rules};
pub use replay::{Ledger, Replay, Scope, Totals};
pub use strategy::{Assembly, Effect, KeepAlive, Outline, Strategy, StrategyFile, ThreadStrategy};
pub use trace::{Agent, Marker, Prefix, Trace};
pub use units::{Duration, Money, Time, Tokens, Ttl, Usage};
pub use warning::Warning;
