use anyhow::Result;
use cachereplay::By;

use super::input::{Input, one_of};
use super::output::{self, Output};

/// What was billed, and what did caching save?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay cost --by day --since 2026-06-01\n  cachereplay cost logs/ --by project,model --json"
)]
pub struct Args {
    /// Group by one or more of these
    #[arg(long, value_delimiter = ',', default_value = "model", value_parser = one_of(By::ALL))]
    by: Vec<By>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(By::depth(&self.by))?;
        let cost = loaded.analysis().cost(&self.by);
        if cost.is_err() && !loaded.traffic.is_empty() {
            // The warnings may say why no request has a bill.
            output::warn(loaded.traffic.warnings());
        }
        self.output.show(&cost?)
    }
}
