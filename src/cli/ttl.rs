use anyhow::Result;

use super::input::{Destination, Input};
use super::output::Output;
use super::report::Plot;
use crate::analysis::{By, ttl};
use crate::report::view;

/// 5m, 1h, a mix, or keep-alive pings?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay ttl --since 2026-06-01\n  cachereplay ttl logs/ --by project --plot ttl.svg"
)]
pub struct Args {
    /// Also advise on each of these groups
    #[arg(long, value_delimiter = ',', default_value = "agent")]
    by: Vec<By>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    plot: Plot,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let loaded = self.destination.load(&self.input)?;
        let selection = loaded.selection();
        let report = ttl::ttl(&selection, self.destination.replay(&selection), &self.by)?;
        self.plot.save(&loaded.files, || view::overview::ttl_figures(&report))?;
        self.output.show(&report, &loaded.warnings(&report.warnings), view::ttl)
    }
}
