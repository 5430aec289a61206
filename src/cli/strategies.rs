use anyhow::Result;
use cachereplay::StrategyFile;

use super::output::Output;

/// List the preset strategies, or print one as a start for your own
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay strategies\n  cachereplay strategies hermes > mine.toml"
)]
pub struct Args {
    /// The preset to print
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.output
            .show(&StrategyFile::presets(self.name.as_deref())?)
    }
}
