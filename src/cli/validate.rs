use anyhow::Result;
use cachereplay::Depth;

use super::input::Input;
use super::output::Output;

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
            let name = catalog.resolve_provider(given)?;
            catalog.set_recorded_provider(&name)?;
        }
        self.output.show(
            &self
                .input
                .load_with(catalog, Depth::Prefixes)?
                .analysis()
                .validate()?,
        )
    }
}
