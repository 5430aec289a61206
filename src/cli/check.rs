use std::path::PathBuf;

use anyhow::Result;

use super::input::Input;
use super::output::{self, Output};
use crate::analysis::check::{Baseline, Limits, check};
use crate::analysis::explain::Cause;
use crate::read::Depth;
use crate::report::view;
use crate::units::Money;

/// No application means to do these.
const SLIPS: [Cause; 4] =
    [Cause::Timestamp, Cause::Reordered, Cause::Whitespace, Cause::Formatting];

/// Did this change make caching worse? Exits 1 if so
#[derive(clap::Args)]
#[command(after_help = "\
With no limit and no baseline, it forbids timestamp, reordered, whitespace and formatting.

Examples:
  cachereplay check calls.jsonl --min-hit-rate 80% --forbid timestamp,tools_changed
  cachereplay check calls.jsonl --save-baseline cache.json
  cachereplay check calls.jsonl --baseline cache.json")]
pub struct Args {
    /// Fail under this share of prompt tokens read from the cache, such as 0.8 or 80%
    #[arg(long, value_name = "SHARE", value_parser = hit_rate)]
    min_hit_rate: Option<f64>,
    /// Fail if all requests together cost more dollars than this
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_usd: Option<Money>,
    /// Fail on a miss with any of these causes
    #[arg(long, value_name = "CAUSE", value_delimiter = ',')]
    forbid: Vec<Cause>,
    /// Fail if a stable layer differs from this baseline's, or a request costs more
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How far the cost per request may rise over the baseline's
    #[arg(long, value_name = "SHARE", default_value = "10%", value_parser = share, requires = "baseline")]
    tolerance: f64,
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
        let Args { min_hit_rate, max_usd, mut forbid, tolerance, .. } = self;
        let has_baseline = self.baseline.is_some() || self.save_baseline.is_some();
        if min_hit_rate.is_none() && max_usd.is_none() && forbid.is_empty() && !has_baseline {
            forbid = SLIPS.into();
        }
        forbid.sort_unstable();
        forbid.dedup();
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        let loaded = self.input.load(Depth::Text)?;
        let selection = loaded.selection();
        let verdict =
            check(&selection, &Limits { min_hit_rate, max_usd, forbid, baseline, tolerance })?;
        if let Some(path) = &self.save_baseline {
            let inputs: Vec<PathBuf> = loaded.files.iter().cloned().chain(self.baseline).collect();
            output::save(path, &inputs, |out| {
                serde_json::to_writer_pretty(
                    &mut *out,
                    &Baseline::of(&selection, &verdict.totals),
                )?;
                writeln!(out)
            })?;
            output::say(&format!("Wrote {}", path.display()));
        }
        let shown = self.output.show(&verdict, &loaded.warnings(&verdict.warnings), view::check);
        // A closed pipe must not turn a failure into a pass.
        shown.or_else(|error| if output::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
        if verdict.passed { Ok(()) } else { Err(Failed.into()) }
    }
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

fn share(text: &str) -> Result<f64, &'static str> {
    match text.strip_suffix('%') {
        Some(percent) => amount(percent).map(|percent| percent / 100.0),
        None => amount(text).filter(|&share| share <= 1.0),
    }
    .ok_or("give a share from 0 to 1, such as 0.8, or a percentage, such as 80%")
}

fn hit_rate(text: &str) -> Result<f64, &'static str> {
    Some(share(text)?).filter(|&share| share <= 1.0).ok_or("no hit rate is over 100%")
}

fn dollars(text: &str) -> Result<Money, &'static str> {
    amount(text.trim_start_matches('$')).map(Money::from_usd).ok_or("give dollars, such as 2.50")
}
