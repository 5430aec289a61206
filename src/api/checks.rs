//! The gate for CI: limits, forbidden causes, baselines and strategies.

use std::path::{Path, PathBuf};

use super::answer::{Answer, Detail};
use super::save::{Content, save};
use super::{Analysis, figures};
use crate::analysis::Selection;
use crate::analysis::check::{Baseline, Followed, Limits, check};
use crate::analysis::explain::Cause;
use crate::error::{Error, Result};
use crate::infer::first_holders;
use crate::strategy::{Candidate, StrategyFile};
use crate::trace::Depth;
use crate::units::Money;

/// The causes of misses that no application intends.
const SLIPS: [Cause; 4] = [
    Cause::Timestamp,
    Cause::Reordered,
    Cause::Whitespace,
    Cause::Formatting,
];

/// What [`Analysis::check`] holds traffic to. With nothing set, it forbids the causes `timestamp`,
/// `reordered`, `whitespace` and `formatting`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Checks {
    min_hit_rate: Option<f64>,
    max_usd: Option<Money>,
    forbid: Vec<Cause>,
    baseline: Option<PathBuf>,
    tolerance: f64,
    cost_only: bool,
    save_baseline: Option<PathBuf>,
    strategy: Option<Candidate>,
}

impl Checks {
    /// Fails under this share of prompt tokens read from the cache, from 0 to 1.
    pub fn min_hit_rate(self, share: impl Into<Option<f64>>) -> Checks {
        Checks {
            min_hit_rate: share.into(),
            ..self
        }
    }

    /// Fails if all requests together cost more than this.
    pub fn max_usd(self, most: impl Into<Option<Money>>) -> Checks {
        Checks {
            max_usd: most.into(),
            ..self
        }
    }

    /// Fails on a miss with any of these causes.
    pub fn forbid(self, causes: impl IntoIterator<Item = Cause>) -> Checks {
        Checks {
            forbid: causes.into_iter().collect(),
            ..self
        }
    }

    /// Fails if a stable layer differs from this baseline's, or if the cost per request has risen
    /// by more than the share `tolerance`.
    pub fn baseline(self, path: impl AsRef<Path>, tolerance: f64) -> Checks {
        Checks {
            baseline: Some(path.as_ref().to_owned()),
            tolerance,
            ..self
        }
    }

    /// Holds traffic to the baseline's cost alone, so that an intended edit of the prompt passes.
    pub fn cost_only(self, cost_only: bool) -> Checks {
        Checks { cost_only, ..self }
    }

    /// Also writes this traffic's baseline, which holds no prompt text.
    pub fn save_baseline(self, path: impl AsRef<Path>) -> Checks {
        Checks {
            save_baseline: Some(path.as_ref().to_owned()),
            ..self
        }
    }

    /// Fails if this preset or file would lay out, rewrite or mark any request otherwise.
    pub fn strategy(self, strategy: impl Into<Option<Candidate>>) -> Checks {
        Checks {
            strategy: strategy.into(),
            ..self
        }
    }

    fn limits(&self) -> Result<Limits> {
        let Checks {
            min_hit_rate,
            max_usd,
            tolerance,
            ..
        } = *self;
        let has_limit = min_hit_rate.is_some() || max_usd.is_some() || !self.forbid.is_empty();
        let has_baseline = self.baseline.is_some() || self.save_baseline.is_some();
        let mut forbid = if has_limit || has_baseline || self.strategy.is_some() {
            self.forbid.clone()
        } else {
            SLIPS.into()
        };
        forbid.sort_unstable();
        forbid.dedup();
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        Ok(Limits {
            min_hit_rate,
            max_usd,
            forbid,
            baseline,
            tolerance,
            cost_only: self.cost_only,
            strategy: None,
        })
    }
}

fn followed(strategy: &Candidate, selection: &Selection<'_>) -> Result<Followed> {
    let file: &StrategyFile = match strategy {
        Candidate::File(file) => file,
        Candidate::Hindsight => return Err(Candidate::floor_is_no_strategy()),
        Candidate::Custom(_) => {
            let why = "traffic can be held only to a preset or a strategy file";
            return Err(Error::Invalid(why.to_owned()));
        }
    };
    Ok(Followed {
        unmoved: first_holders(&file.landmarks, selection.trace, &selection.indices),
        file: file.clone(),
    })
}

impl Analysis<'_> {
    /// Did this change make caching worse? A limit that the logs cannot be held to is an error,
    /// never a pass.
    pub fn check(&self, checks: &Checks) -> Result<Answer<figures::Verdict>> {
        let mut limits = checks.limits()?;
        let selection = self.as_recorded(Depth::Text)?;
        if let Some(strategy) = &checks.strategy {
            limits.strategy = Some(followed(strategy, &selection)?);
        }
        let verdict = check(&selection, &limits)?;
        if let Some(path) = &checks.save_baseline {
            let mut inputs = self.inputs();
            inputs.extend(checks.baseline.clone());
            let baseline = Baseline::of(&selection, &verdict.totals);
            save(path, Content::Result, &inputs, |out| {
                serde_json::to_writer_pretty(&mut *out, &baseline)?;
                writeln!(out)
            })?;
        }
        let figures = figures::Verdict {
            passed: verdict.passed,
            failures: verdict
                .failures
                .iter()
                .map(|failure| failure.message.clone())
                .collect(),
        };
        let mut answer = self.answer(figures, verdict.warnings.clone(), Detail::Verdict(verdict));
        answer.inputs.extend(checks.baseline.clone());
        Ok(answer)
    }
}
