use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cachereplay::{Agent, AskedTtl, Candidate, Catalog, Planner, read_text};

use super::output;

/// What would a strategy send in place of this request?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cachereplay plan --strategy best.toml body.json\n  \
    cachereplay plan --strategy mine.toml --layers layers.toml --provider openai body.json\n  \
    cachereplay plan --strategy hermes --stable-prefix identity.txt - < body.json"
)]
pub struct Args {
    /// A request body for Anthropic, OpenAI, Gemini or Bedrock's Converse, or - for stdin
    body: PathBuf,
    /// A preset (see `strategies`) or a TOML file
    #[arg(long)]
    strategy: String,
    /// A layer file, which says where the layers are. A strategy from `optimize` says that itself
    #[arg(long, value_name = "FILE")]
    layers: Option<PathBuf>,
    /// Whose limits apply: a name or a TOML file
    #[arg(long, default_value = "anthropic")]
    provider: String,
    /// Give every marker this TTL: 5m or 1h
    #[arg(long)]
    ttl: Option<AskedTtl>,
    /// Plan it as a subagent's request
    #[arg(long)]
    subagent: bool,
    /// A file with the exact opening of the system prompt that all sessions share
    #[arg(long, value_name = "FILE")]
    stable_prefix: Option<PathBuf>,
    /// A file with the exact, fixed opening of a user message; may be repeated
    #[arg(long, value_name = "FILE")]
    scaffold: Vec<PathBuf>,
    /// The body is JSON with or without this
    #[arg(long, hide = true)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let strategy: Candidate = self.strategy.parse()?;
        let mut catalog = Catalog::default();
        let provider = catalog.resolve_provider(&self.provider)?;
        let mut planner = Planner::new(&catalog, &provider, strategy)?
            .agent(if self.subagent {
                Agent::Subagent
            } else {
                Agent::Main
            })
            .marker_ttl(self.ttl);
        if let Some(path) = &self.layers {
            planner = planner.layers(path)?;
        }
        for path in &self.scaffold {
            planner = planner.scaffold(read_text(path)?);
        }
        if let Some(path) = &self.stable_prefix {
            planner = planner.stable_prefix(read_text(path)?);
        }

        let body = if self.body == Path::new("-") {
            io::read_to_string(io::stdin()).context("stdin")?
        } else {
            read_text(&self.body)?
        };
        let plan = planner
            .plan_json(&body)
            .with_context(|| self.body.display().to_string())?;
        output::warn(&plan.warnings);
        output::print(|out| writeln!(out, "{plan:#}"))
    }
}
