use anyhow::Result;
use cachereplay::Depth;

use super::input::Input;
use super::output::{Output, Plot};

/// What fills the prompt, what does carrying it cost, and where should it be compacted?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay context --since 2026-06-01\n  cachereplay context logs/ --plot context.svg"
)]
pub struct Args {
    #[command(flatten)]
    plot: Plot,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut report = self.input.load(Depth::Prefixes)?.analysis().context()?;
        self.plot.save(&mut report)?;
        self.output.show(&report)
    }
}
