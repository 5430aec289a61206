use anyhow::Result;

use super::input::Input;
use super::output::Output;
use crate::analysis::layers::layers;
use crate::read::Depth;
use crate::report::view;

/// Which parts does the system prompt have, and how often does each change?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay layers --demo layered-agent\n  cachereplay layers calls.jsonl --layers names.toml"
)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(Depth::Prefixes)?;
        self.output.show(&layers(&loaded.selection()), &loaded.trace.warnings, view::layers)
    }
}
