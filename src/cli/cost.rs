use anyhow::{Result, bail};

use super::input::Input;
use super::output::{self, Output};
use crate::analysis::{By, cost};
use crate::read::Depth;
use crate::report::view;

/// What was billed, and what did caching save?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay cost --by day --since 2026-06-01\n  cachereplay cost logs/ --by project,model --json"
)]
pub struct Args {
    /// Group by one or more of these
    #[arg(long, value_delimiter = ',', default_value = "model")]
    by: Vec<By>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(Depth::Bills)?;
        let cost = cost::cost(&loaded.selection(), &self.by);
        if cost.totals.requests == 0 {
            output::warn(&loaded.trace.warnings);
            bail!(
                "no request has a bill. Log `response.usage`, or estimate the cost with `cachereplay replay`"
            );
        }
        self.output.show(&cost, &loaded.trace.warnings, |cost| view::cost(cost, &loaded.zone))
    }
}
