use std::path::PathBuf;

use anyhow::Result;
use cachereplay::{Cause, Checks, Depth, Money};

use super::input::{Input, one_of};
use super::output::{self, Output};

/// Did this change make caching worse? Exits 1 if so
#[derive(clap::Args)]
#[command(after_help = "\
With no limit, baseline or strategy, it forbids timestamp, reordered, whitespace and formatting.

Examples:
  cachereplay check calls.jsonl --min-hit-rate 80% --forbid timestamp,tools_changed
  cachereplay check calls.jsonl --save-baseline cache.json
  cachereplay check calls.jsonl --baseline cache.json --cost-only
  cachereplay check calls.jsonl --strategy best.toml")]
pub struct Args {
    /// Fail under this share of prompt tokens read from the cache, such as 0.8 or 80%
    #[arg(long, value_name = "SHARE", value_parser = hit_rate)]
    min_hit_rate: Option<f64>,
    /// Fail if all requests together cost more dollars than this
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_usd: Option<Money>,
    /// Fail on a miss with any of these causes
    #[arg(long, value_name = "CAUSE", value_delimiter = ',', value_parser = one_of(Cause::ALL))]
    forbid: Vec<Cause>,
    /// Fail if a stable layer differs from this baseline's, or a request costs more
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How far the cost per request may rise over the baseline's
    #[arg(long, value_name = "SHARE", default_value = "10%", value_parser = share, requires = "baseline")]
    tolerance: f64,
    /// Compare only the baseline's cost, so that an intended edit of the prompt passes
    #[arg(long, requires = "baseline")]
    cost_only: bool,
    /// Fail if the requests are not laid out and marked as this preset or TOML file says
    #[arg(long)]
    strategy: Option<String>,
    /// Write this traffic's baseline, which holds no prompt text
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

/// A check failed, and the result has said which.
#[derive(Debug, thiserror::Error)]
#[error("a check failed")]
pub struct Failed;

impl Args {
    pub fn run(self) -> Result<()> {
        let mut checks = Checks::default()
            .min_hit_rate(self.min_hit_rate)
            .max_usd(self.max_usd)
            .cost_only(self.cost_only)
            .strategy(self.strategy.as_deref().map(str::parse).transpose()?)
            .forbid(self.forbid);
        if let Some(path) = &self.baseline {
            checks = checks.baseline(path, self.tolerance);
        }
        if let Some(path) = &self.save_baseline {
            checks = checks.save_baseline(path);
        }
        let verdict = self.input.load(Depth::Text)?.analysis().check(&checks)?;
        if let Some(path) = &self.save_baseline {
            output::say(&format!("Wrote {}", path.display()));
        }
        match self.output.show(&verdict) {
            Err(error) if !output::is_closed_pipe(&error) => Err(error),
            // A closed pipe must not turn a failure into a pass.
            _ if !verdict.passed => Err(Failed.into()),
            _ => Ok(()),
        }
    }
}

fn amount(text: &str) -> Option<f64> {
    text.trim()
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

fn share(text: &str) -> Result<f64, &'static str> {
    match text.strip_suffix('%') {
        Some(percent) => amount(percent).map(|percent| percent / 100.0),
        None => amount(text).filter(|&share| share <= 1.0),
    }
    .ok_or("give a share from 0 to 1, such as 0.8, or a percentage, such as 80%")
}

fn hit_rate(text: &str) -> Result<f64, &'static str> {
    Some(share(text)?)
        .filter(|&share| share <= 1.0)
        .ok_or("no hit rate is over 100%")
}

fn dollars(text: &str) -> Result<Money, &'static str> {
    amount(text.trim_start_matches('$'))
        .map(Money::from_usd)
        .ok_or("give dollars, such as 2.50")
}
