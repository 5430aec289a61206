//! The command and the library as users meet them. Tests marked `#[ignore]` need the real logs that
//! `.ci/run` unpacks.

mod application;
mod apply;
mod architecture;
mod calls;
mod context;
mod cost;
mod docs;
mod engine;
mod explain;
mod export;
mod gateways;
mod inputs;
mod layers;
mod library;
mod optimize;
mod plan;
mod providers;
#[cfg(feature = "record")]
mod record;
mod released;
mod replay;
mod reports;
mod robustness;
mod shards;
mod strategies;
mod support;
mod telemetry;
