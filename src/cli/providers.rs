use anyhow::Result;
use cachereplay::Catalog;

use super::output::Output;

/// The providers' cache rules, with their dates, sources and assumptions
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay providers\n  cachereplay providers anthropic > mine.toml"
)]
pub struct Args {
    /// Print this provider's TOML, as a start for your own; or check such a file
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut catalog = Catalog::default();
        let name = self
            .name
            .map(|given| catalog.resolve_provider(&given))
            .transpose()?;
        self.output.show(&catalog.providers(name.as_deref())?)
    }
}
