use std::path::PathBuf;

use anyhow::Result;

use super::input::{Destination, Input};
use super::output::{self, Output};
use crate::analysis::optimize::optimize;
use crate::report::view;

/// What is the best strategy for this traffic?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay optimize --demo support-bot\n  cachereplay optimize calls.jsonl -o best.toml"
)]
pub struct Args {
    /// Write the strategy to this file
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Also try compacting and pruning the history, which removes context
    #[arg(long)]
    allow_rewrite: bool,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let loaded = self.destination.load(&self.input)?;
        let selection = loaded.selection();
        let optimum =
            optimize(&selection, self.destination.replay(&selection), self.allow_rewrite)?;
        if let Some(path) = &self.file {
            output::save(path, &loaded.files, |out| out.write_all(optimum.strategy.as_bytes()))?;
        }
        self.output.show(&optimum, &loaded.warnings(&optimum.warnings), |optimum| {
            let mut page = view::optimize(optimum);
            page.text(match &self.file {
                Some(path) => format!("Wrote {0}; replay it with --strategy {0}.", path.display()),
                None => "-o FILE writes this as a strategy file.".to_owned(),
            });
            page
        })
    }
}
