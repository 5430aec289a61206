use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::{input, output};
use crate::catalog::Catalog;
use crate::config;
use crate::plan::{Planner, Scaffolds};
use crate::read::json;
use crate::strategy::{Candidate, HINDSIGHT, StrategyFile};
use crate::trace::Agent;
use crate::units::AskedTtl;

/// Where would a strategy put the markers in this request?
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cachereplay plan --strategy claude-code body.json\n  \
    cachereplay plan --strategy hermes --stable-prefix identity.txt - < body.json")]
pub struct Args {
    /// A request body in Anthropic's shape or OpenAI's chat shape, or - for stdin
    body: PathBuf,
    /// A preset (see `strategies`) or a TOML file
    #[arg(long)]
    strategy: String,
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
        let strategy = match input::strategy(&self.strategy)? {
            Candidate::File(file) => file,
            Candidate::Hindsight => StrategyFile::preset(HINDSIGHT)?,
        };
        let mut catalog = Catalog::default();
        let provider = input::provider_name(&self.provider, &mut catalog)?;
        let mut scaffolds = Scaffolds::default();
        for path in &self.scaffold {
            scaffolds.register(config::read_text(path)?);
        }
        let stable_prefix =
            self.stable_prefix.as_deref().map(config::read_text).transpose()?.unwrap_or_default();

        let text = if self.body == Path::new("-") {
            io::read_to_string(io::stdin()).context("stdin")?
        } else {
            config::read_text(&self.body)?
        };
        let at_body = |reason: String| anyhow!("{}: {reason}", self.body.display());
        let body: serde_json::Value = json::lenient(&text).map_err(|bad| at_body(bad.reason))?;
        let model = body["model"].as_str().unwrap_or_default();
        let served = catalog.provider(&provider)?;
        let model = catalog.prices.resolve(served.model_for(&catalog.prices.resolve(model)));
        let rules = served.rules(&model);
        let unmarked =
            (rules.slots == 0).then(|| format!("{provider} takes no markers for {model}"));
        let notes = self.ttl.and_then(|asked| rules.stand_in(asked, &provider)).or(unmarked);
        notes.into_iter().for_each(|note| output::say(&format!("note: {note}")));
        let planner = Planner {
            strategy: &strategy,
            rules: &rules,
            spelling: rules.spelling,
            agent: if self.subagent { Agent::Subagent } else { Agent::Main },
            ttl: self.ttl.map(|asked| asked.ttl),
            stable_prefix: &stable_prefix,
            scaffolds: &scaffolds,
        };
        let planned = planner.plan(body).map_err(at_body)?;
        output::print(|out| writeln!(out, "{planned:#}"))
    }
}
