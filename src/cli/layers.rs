use anyhow::Result;
use cachereplay::Depth;

use super::input::Input;
use super::output::Output;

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
        self.output
            .show(&self.input.load(Depth::Prefixes)?.analysis().layers()?)
    }
}
