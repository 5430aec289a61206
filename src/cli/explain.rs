use anyhow::Result;
use cachereplay::Depth;

use super::input::Input;
use super::output::Output;

/// What broke the cache, and what is the fix worth?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay explain --demo support-bot --show-text\n  cachereplay explain calls.jsonl --session chat-01"
)]
pub struct Args {
    /// Explain this session only, with a timeline of its fingerprints. The start of its id will do
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Show prompt text: a short diff of each change
    #[arg(long)]
    show_text: bool,
    /// List every miss, not only the dearest of each kind
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(Depth::Text)?;
        let analysis = loaded
            .analysis()
            .session(self.session.as_deref())
            .show_text(self.show_text);
        self.output.show(&analysis.explain()?.list_all(self.all))
    }
}
