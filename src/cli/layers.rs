use std::path::PathBuf;

use anyhow::Result;
use cachereplay::Depth;

use super::input::Input;
use super::output::Output;

/// Which parts does the system prompt have, and how often does each change?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay layers --demo support-bot --show-text\n  cachereplay layers calls.jsonl -o layers.toml"
)]
pub struct Args {
    /// Show prompt text: the first and last line of each layer
    #[arg(long)]
    show_text: bool,
    /// Write the layers to this file, to edit and give to --layers
    #[arg(short = 'o', long = "output", value_name = "FILE", conflicts_with_all = ["layers", "profile"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(Depth::Prefixes)?;
        let mut layers = loaded.analysis().show_text(self.show_text).layers()?;
        if let Some(path) = &self.file {
            layers.save_layers(path)?;
        }
        self.output.show(&layers)
    }
}
