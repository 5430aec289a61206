//! Arguments and exit codes; a file for each command.
//!
//! This module uses only the library's public items, which a test proves by compiling it apart.

mod check;
mod compare;
mod context;
mod cost;
mod explain;
mod export;
mod generate;
mod input;
mod layers;
mod manual;
mod memory;
mod models;
mod optimize;
mod output;
mod plan;
mod progress;
mod providers;
#[cfg(feature = "record")]
mod record;
mod replay;
mod report;
mod strategies;
mod ttl;
mod validate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Replays recorded LLM traffic through models of the providers' prompt caches. Only `record` uses the network.
#[derive(Parser)]
#[command(name = "cachereplay", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  cachereplay report             Sum up your agents' logs on this machine
  cachereplay report --demo      Try it on a synthetic sample
  cachereplay cost --by month    What each month cost
  cachereplay ttl calls.jsonl    Which TTL suits an application's request log";

#[derive(Subcommand)]
enum Command {
    Report(report::Args),
    Cost(cost::Args),
    Ttl(ttl::Args),
    Context(context::Args),
    Explain(explain::Args),
    Check(check::Args),
    Compare(compare::Args),
    Optimize(optimize::Args),
    Replay(replay::Args),
    Validate(validate::Args),
    Export(export::Args),
    Providers(providers::Args),
    Models(models::Args),
    Layers(layers::Args),
    Plan(plan::Args),
    #[cfg(feature = "record")]
    Record(record::Args),
    Strategies(strategies::Args),
    Generate(generate::Args),
    Completions(manual::Completions),
    Man(manual::Man),
}

/// Runs the command line of this process.
pub fn run() -> ExitCode {
    run_with(std::env::args_os().collect())
}

/// Runs a command line, whose first word is the program's name.
pub fn run_with(words: Vec<std::ffi::OsString>) -> ExitCode {
    memory::configure();
    quieten_polars();
    let result = match Cli::parse_from(words).command {
        Command::Report(args) => args.run(),
        Command::Cost(args) => args.run(),
        Command::Ttl(args) => args.run(),
        Command::Context(args) => args.run(),
        Command::Explain(args) => args.run(),
        Command::Check(args) => args.run(),
        Command::Compare(args) => args.run(),
        Command::Optimize(args) => args.run(),
        Command::Layers(args) => args.run(),
        Command::Plan(args) => args.run(),
        #[cfg(feature = "record")]
        Command::Record(args) => match args.run() {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Strategies(args) => args.run(),
        Command::Replay(args) => args.run(),
        Command::Validate(args) => args.run(),
        Command::Providers(args) => args.run(),
        Command::Models(args) => args.run(),
        Command::Generate(args) => args.run(),
        Command::Export(args) => args.run(),
        Command::Completions(args) => args.run(),
        Command::Man(args) => args.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<check::Failed>() => ExitCode::FAILURE,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::say(&format!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

/// polars panics on some damaged files. The reader catches that and names the file, so a report of a
/// crash would mislead.
fn quieten_polars() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match panic.location() {
        Some(place) if place.file().contains("polars-") => output::say("note: polars failed"),
        _ => report(panic),
    }));
}
