use std::path::PathBuf;

use anyhow::Result;

use super::input::{self, Input};
use super::output::Output;
use super::report::Plot;
use crate::analysis::compare::{Grid, compare};
use crate::read::Depth;
use crate::report::view;
use crate::strategy::PRESETS;
use crate::units::AskedTtl;
use crate::warning::Warning;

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
        let varies_another = !(self.provider.is_empty()
            && self.model.is_empty()
            && self.ttl.is_empty()
            && self.against.is_none());
        let names: Vec<&str> = match self.strategy[..] {
            [] if varies_another => vec!["recorded"],
            [] => PRESETS.iter().map(|preset| preset.0).collect(),
            _ => self.strategy.iter().map(String::as_str).collect(),
        };
        let mut catalog = self.input.catalog()?;
        let grid = Grid {
            strategies: names.into_iter().map(input::strategy).collect::<Result<_>>()?,
            providers: self
                .provider
                .iter()
                .map(|given| input::provider_name(given, &mut catalog))
                .collect::<Result<_>>()?,
            models: self.model,
            ttls: self.ttl,
            without_floor: false,
        };
        let loaded = self.input.load_with(catalog, Depth::Prefixes)?;
        let mut comparison = compare(&loaded.selection(), &grid)?;
        let mut inputs = loaded.files.clone();
        inputs.extend(self.strategy.iter().chain(&self.provider).map(PathBuf::from));
        if let Some(path) = self.against {
            let second = self.input.of(path).load_with(loaded.catalog.clone(), Depth::Prefixes)?;
            let other = compare(&second.selection(), &grid)?;
            let of_second = |warning: Warning| {
                Warning::new(warning.kind, format!("second recording: {}", warning.message))
            };
            comparison.warnings.extend(second.warnings(&other.warnings).into_iter().map(of_second));
            comparison.against = Some(Box::new(other));
            inputs.extend(second.files);
        }
        self.plot.save(&inputs, || view::overview::compare_figures(&comparison))?;
        self.output.show(&comparison, &loaded.warnings(&comparison.warnings), view::compare)
    }
}
