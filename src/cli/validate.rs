use anyhow::Result;

use super::input::{self, Input};
use super::output::Output;
use crate::analysis::validate::validate;
use crate::read::Depth;
use crate::report::view;

/// How far can the simulation be trusted on these logs?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay validate\n  cachereplay validate calls.jsonl --json"
)]
pub struct Args {
    /// The provider that billed these logs: a name or a TOML file [default: as the logs suggest]
    #[arg(long)]
    provider: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut catalog = self.input.catalog()?;
        if let Some(given) = &self.provider {
            let name = input::provider_name(given, &mut catalog)?;
            catalog.host = Some(catalog.provider(&name)?.name().to_owned());
        }
        let loaded = self.input.load_with(catalog, Depth::Prefixes)?;
        self.output.show(&validate(&loaded.selection())?, &loaded.trace.warnings, view::validate)
    }
}
