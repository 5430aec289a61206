use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::input::{Destination, Input, Loaded};
use super::output::{self, Output};
use crate::report::{Page, stored};
use crate::text::plural;
use crate::units::AskedTtl;
use crate::warning::Warning;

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

#[derive(serde::Serialize)]
struct Written<'a> {
    file: &'a Path,
    requests: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Csv,
    Parquet,
    Trace,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let form = self.form()?;
        let loaded = self.destination.load(&self.input)?;
        let selection = loaded.selection();
        let warnings = if form == Form::Trace {
            let label = self.label.as_deref();
            output::save(&self.file, &loaded.files, |out| stored::write(out, &selection, label))?;
            Vec::new()
        } else {
            self.ledger(form, &loaded)?
        };
        let written = Written { file: &self.file, requests: selection.indices.len() };
        self.output.show(&written, &loaded.warnings(&warnings), |Written { file, requests }| {
            let mut page = Page::default();
            page.text(format!("Wrote {} to {}.", plural(*requests, "request"), file.display()));
            page
        })
    }

    fn form(&self) -> Result<Form> {
        let extension = self.file.extension().unwrap_or_default().to_ascii_lowercase();
        let form = match (extension.to_str(), self.trace) {
            (Some("csv"), false) => Form::Csv,
            (Some("parquet"), false) => Form::Parquet,
            (Some("csv" | "parquet"), true) => bail!("a trace is JSON lines; name the file .jsonl"),
            (Some("jsonl"), _) | (_, true) => Form::Trace,
            _ => bail!("name the file .csv or .parquet for a ledger, or give --trace"),
        };
        let is_what_if = self.strategy.is_some()
            || self.ttl.is_some()
            || self.destination.is_given()
            || self.input.profile.is_some();
        if form == Form::Trace && is_what_if {
            bail!(
                "a trace holds what was recorded. Give --strategy, --provider, --model, --ttl or \
                 --profile to the command that reads it"
            );
        }
        if form != Form::Trace && self.label.is_some() {
            bail!("--label goes with --trace");
        }
        Ok(form)
    }

    #[cfg(feature = "polars")]
    fn ledger(&self, form: Form, loaded: &Loaded) -> Result<Vec<Warning>> {
        use crate::analysis::entries::entries;
        use crate::report::frame;

        let strategy = super::input::strategy(self.strategy.as_deref().unwrap_or("recorded"))?;
        let selection = loaded.selection();
        let replay = crate::Replay { ttl: self.ttl, ..self.destination.replay(&selection) };
        let ledger = replay.run_candidate(&strategy)?;
        let write = if form == Form::Csv { frame::csv } else { frame::parquet };
        output::save(&self.file, &loaded.files, |out| write(out, &entries(&selection, &ledger)))?;
        Ok(ledger.warnings)
    }

    #[cfg(not(feature = "polars"))]
    fn ledger(&self, _: Form, _: &Loaded) -> Result<Vec<Warning>> {
        bail!("this build has no CSV or Parquet; install it with the `polars` feature, the default")
    }
}
