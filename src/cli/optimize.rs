use std::path::PathBuf;

use anyhow::Result;

use super::input::{Destination, Input};
use super::output::Output;

/// What is the best strategy for this traffic?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay optimize --demo support-bot\n  cachereplay optimize calls.jsonl -o best.toml"
)]
pub struct Args {
    /// Write the strategy to this file
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Also try freezing layers for a session, which hides their later changes from the model
    #[arg(long)]
    allow_freeze: bool,
    /// Also try compacting and pruning the history, which removes context
    #[arg(long)]
    allow_rewrite: bool,
    /// Try only what `plan` and `record --strategy` can apply: no pings, no forked subagents, and nothing that
    /// needs a session where the calls name none
    #[arg(long, conflicts_with = "allow_rewrite")]
    plannable: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.destination.load(&self.input)?;
        let mut optimum = loaded
            .analysis()
            .allow_freeze(self.allow_freeze)
            .allow_rewrite(self.allow_rewrite)
            .plannable(self.plannable)
            .optimize()?;
        if let Some(path) = &self.file {
            optimum.save_strategy(path)?;
        }
        self.output.show(&optimum)
    }
}
