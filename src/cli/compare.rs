use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use cachereplay::{AskedTtl, Depth, Grid};

use super::input::{Input, Loaded};
use super::output::{Output, Plot};

/// Which strategy, provider, model or TTL is cheapest?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay compare --demo layered-agent --plot strategies.svg\n  \
    cachereplay compare calls.jsonl --strategy recorded,mine.toml --ttl 5m,1h\n  \
    cachereplay compare --provider anthropic,openai,deepseek\n  \
    cachereplay compare main.jsonl --against branch.jsonl"
)]
pub struct Args {
    /// Presets or TOML files [default: every preset, or `recorded` when another list is given]
    #[arg(long, value_delimiter = ',')]
    strategy: Vec<String>,
    /// Providers, by name or as TOML files
    #[arg(long, value_delimiter = ',')]
    provider: Vec<String>,
    /// Models
    #[arg(long, value_delimiter = ',')]
    model: Vec<String>,
    /// TTLs to give every marker: 5m, 1h
    #[arg(long, value_delimiter = ',')]
    ttl: Vec<AskedTtl>,
    /// A second recording to set beside the first, replayed apart
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    #[command(flatten)]
    plot: Plot,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if let Some(plot) = &self.plot.plot
            && let Ok(target) = fs::canonicalize(plot)
        {
            let is_target = |given| fs::canonicalize(given).is_ok_and(|file| file == target);
            let is_input = self.strategy.iter().any(is_target);
            ensure!(
                !is_input,
                "{} is one of the inputs; choose another name",
                plot.display()
            );
        }
        let mut catalog = self.input.catalog()?;
        let strategies = self.strategy.iter().map(|given| given.parse());
        let providers = self
            .provider
            .iter()
            .map(|given| catalog.resolve_provider(given));
        let grid = Grid::default()
            .strategies(strategies.collect::<Result<Vec<_>, _>>()?)
            .providers(providers.collect::<Result<Vec<_>, _>>()?)
            .models(self.model)
            .ttls(self.ttl);

        let first = self.input.load_with(catalog.clone(), Depth::Prefixes)?;
        let second = self
            .against
            .map(|path| self.input.of(path).load_with(catalog, Depth::Prefixes))
            .transpose()?;
        let against = second.as_ref().map(Loaded::analysis);
        let mut comparison = first.analysis().compare(&grid, against.as_ref())?;
        self.plot.save(&mut comparison)?;
        self.output.show(&comparison)
    }
}
