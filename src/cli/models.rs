use std::path::PathBuf;

use anyhow::Result;

use super::input;
use super::output::Output;

/// The models' prices, with their dates and sources
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay models gemini\n  cachereplay models gpt-5.6-sol --prices mine.toml"
)]
pub struct Args {
    /// Show only the models whose name holds this text
    text: Option<String>,
    /// More prices, as TOML or as LiteLLM's JSON
    #[arg(long, value_name = "FILE")]
    prices: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let catalog = input::catalog(&self.prices)?;
        self.output
            .show(&catalog.models(&self.text.unwrap_or_default())?)
    }
}
