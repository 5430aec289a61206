use anyhow::Result;

use super::input::{self, Destination, Input};
use super::output::Output;
use crate::analysis::capacity;
use crate::analysis::simulation::simulation;
use crate::provider::parse_capacity;
use crate::replay::Replay;
use crate::report::view;
use crate::units::{AskedTtl, Tokens};

const SHOWN: usize = 15;

/// What happens, request by request, as recorded or with something changed?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay replay --ttl 1h\n  cachereplay replay calls.jsonl --strategy hermes --provider openai --json"
)]
pub struct Args {
    /// A preset (see `strategies`) or a TOML file
    #[arg(long, default_value = "recorded")]
    strategy: String,
    #[command(flatten)]
    destination: Destination,
    /// Give every marker this TTL: 5m or 1h (30m or 12h at OpenAI)
    #[arg(long)]
    ttl: Option<AskedTtl>,
    /// Show the hit rate of a self-hosted cache at each of these sizes in tokens, such as 1M,4M,16M
    #[arg(long, value_name = "TOKENS", value_delimiter = ',', value_parser = parse_capacity, conflicts_with = "all")]
    capacity: Vec<Tokens>,
    /// List every request, not the first few
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let strategy = input::strategy(&self.strategy)?;
        let loaded = self.destination.load(&self.input)?;
        let selection = loaded.selection();
        let replay = Replay { ttl: self.ttl, ..self.destination.replay(&selection) };
        if !self.capacity.is_empty() {
            let curve = capacity::curve(&selection, replay, &strategy, &self.capacity)?;
            return self.output.show(&curve, &loaded.warnings(&curve.warnings), view::curve);
        }
        let ledger = replay.run_candidate(&strategy)?;
        let shown = if self.all { usize::MAX } else { SHOWN };
        let warnings = loaded.warnings(&ledger.warnings);
        self.output.show(&simulation(&selection, &ledger), &warnings, |result| {
            view::simulation(result, shown, &loaded.zone)
        })
    }
}
