use std::path::PathBuf;

use anyhow::Result;

use super::output::Output;
use crate::analysis::listing;
use crate::catalog::Catalog;
use crate::report::view;

/// The models' prices, with their dates and sources
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay models gemini\n  cachereplay models gpt-5.6-sol --prices mine.toml"
)]
pub struct Args {
    /// Show only the models whose name holds this text
    text: Option<String>,
    /// More prices, as TOML or as LiteLLM's or genai-prices' JSON
    #[arg(long, value_name = "FILE")]
    prices: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut catalog = Catalog::default();
        catalog.add_user_prices()?;
        self.prices.iter().try_for_each(|path| catalog.add_prices(path))?;
        let listed = listing::models(&catalog, &self.text.unwrap_or_default())?;
        self.output.show(&listed, &[], view::models)
    }
}
