use std::path::PathBuf;

use anyhow::{Result, bail};
use cachereplay::{AskedTtl, Candidate, Depth};

use super::input::{Destination, Input};
use super::output::Output;

/// Write a row for each request as CSV or Parquet, or a text-free trace to share
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cachereplay export -o ledger.parquet\n  \
    cachereplay export --ttl 1h -o what-if.csv\n  \
    cachereplay export --trace --label laptop -o laptop.jsonl")]
pub struct Args {
    /// The file to write: .csv or .parquet, or .jsonl for a trace
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: PathBuf,
    /// Write a trace that every command reads back: counts, times, names and hashes, but no text
    #[arg(long)]
    trace: bool,
    /// Name the trace's owner, for --by user
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// For the simulated columns: a preset (see `strategies`) or a TOML file [default: recorded]
    #[arg(long)]
    strategy: Option<String>,
    #[command(flatten)]
    destination: Destination,
    /// For the simulated columns: give every marker this TTL, 5m or 1h
    #[arg(long)]
    ttl: Option<AskedTtl>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let is_trace = self.is_trace()?;
        let strategy: Option<Candidate> = self.strategy.as_deref().map(str::parse).transpose()?;
        let loaded = if is_trace {
            self.input.load(Depth::Prefixes)?
        } else {
            self.destination.load_at(&self.input, Depth::Text)?
        };
        let analysis = loaded
            .analysis()
            .strategy(strategy.as_ref())
            .marker_ttl(self.ttl);
        let written = if is_trace {
            analysis.export_trace(&self.file, self.label.as_deref())?
        } else {
            analysis.export_ledger(&self.file)?
        };
        self.output.show(&written)
    }

    /// Whether a trace is wanted and not a ledger. It fails on flags that suit only the other.
    fn is_trace(&self) -> Result<bool> {
        let extension = self
            .file
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let is_trace = match (extension.to_str(), self.trace) {
            (Some("csv" | "parquet"), false) => false,
            (Some("csv" | "parquet"), true) => bail!("a trace is JSON lines; name the file .jsonl"),
            (Some("jsonl"), _) | (_, true) => true,
            _ => bail!("name the file .csv or .parquet for a ledger, or give --trace"),
        };
        let is_what_if = self.strategy.is_some()
            || self.ttl.is_some()
            || self.destination.is_given()
            || self.input.profile.is_some();
        if is_trace && is_what_if {
            bail!(
                "a trace holds what was recorded. Give --strategy, --provider, --model, --ttl or \
                 --profile to the command that reads it"
            );
        }
        if !is_trace && self.label.is_some() {
            bail!("--label goes with --trace");
        }
        Ok(is_trace)
    }
}
