use anyhow::Result;

use super::input::provider_name;
use super::output::{self, Output};
use crate::analysis::listing;
use crate::catalog::Catalog;
use crate::provider::split_capacity;
use crate::report::{terminal, view};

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
        let name = self.name.map(|given| provider_name(&given, &mut catalog)).transpose()?;
        let listed =
            listing::providers(&catalog, name.as_deref().map(|name| split_capacity(name).0));
        match &listed.providers[..] {
            [one] if !self.output.json => {
                let text =
                    terminal::strip_control_chars(&one.toml.replace('\r', "").replace('\t', " "));
                output::print(|out| out.write_all(text.as_bytes()))
            }
            _ => self.output.show(&listed, &[], view::providers),
        }
    }
}
