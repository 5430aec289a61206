use anyhow::Result;
use cachereplay::{AskedTtl, Candidate, Tokens};

use super::input::{Destination, Input};
use super::output::Output;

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
    #[arg(
        long,
        value_name = "TOKENS",
        value_delimiter = ',',
        conflicts_with = "all"
    )]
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
    pub fn run(self) -> Result<()> {
        let strategy: Candidate = self.strategy.parse()?;
        let loaded = self.destination.load(&self.input)?;
        let analysis = loaded.analysis().strategy(&strategy).marker_ttl(self.ttl);
        if self.capacity.is_empty() {
            self.output.show(&analysis.replay()?.list_all(self.all))
        } else {
            self.output.show(&analysis.capacity(&self.capacity)?)
        }
    }
}
