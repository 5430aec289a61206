//! Comparing strategies, providers, models and TTLs on one trace.

use super::answer::{Answer, Detail};
use super::gather::Gathered;
use super::{Analysis, figures};
use crate::analysis::compare;
use crate::analysis::question::Wanted;
use crate::analysis::unpriced::Shares;
use crate::error::Result;
use crate::strategy::{Candidate, PRESETS};
use crate::trace::Depth;
use crate::units::{AskedTtl, Money};
use crate::warning::Warning;

/// What [`Analysis::compare`] combines. An empty list keeps what was recorded, except that a grid
/// with nothing in it compares all preset strategies.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Grid {
    strategies: Vec<Candidate>,
    providers: Vec<String>,
    models: Vec<String>,
    ttls: Vec<AskedTtl>,
}

impl Grid {
    /// Sets the strategies.
    pub fn strategies(self, strategies: impl IntoIterator<Item = Candidate>) -> Grid {
        Grid {
            strategies: strategies.into_iter().collect(),
            ..self
        }
    }

    /// Sets the providers, by their names in the catalog.
    pub fn providers(self, names: impl IntoIterator<Item = impl Into<String>>) -> Grid {
        Grid {
            providers: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets the models.
    pub fn models(self, names: impl IntoIterator<Item = impl Into<String>>) -> Grid {
        Grid {
            models: names.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets the TTLs to give every marker.
    pub fn ttls(self, ttls: impl IntoIterator<Item = impl Into<AskedTtl>>) -> Grid {
        Grid {
            ttls: ttls.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    pub(super) fn resolve(&self, has_second_trace: bool) -> Result<compare::Grid> {
        let Grid {
            mut strategies,
            providers,
            models,
            ttls,
        } = self.clone();
        if strategies.is_empty() {
            let varies_nothing =
                providers.is_empty() && models.is_empty() && ttls.is_empty() && !has_second_trace;
            let names = PRESETS.iter().map(|preset| preset.0);
            let wanted = names.filter(|&name| varies_nothing || name == "recorded");
            strategies = wanted.map(str::parse).collect::<Result<_>>()?;
        }
        Ok(compare::Grid {
            strategies,
            providers,
            models,
            ttls,
            ..compare::Grid::default()
        })
    }
}

impl Analysis<'_> {
    /// Which strategy, provider, model or TTL is cheapest? The JSON and the text set the same grid
    /// on a second recording beside it, if there is one to compare `against`.
    pub fn compare(
        &self,
        grid: &Grid,
        against: Option<&Analysis<'_>>,
    ) -> Result<Answer<figures::Comparison>> {
        let grid = grid.resolve(against.is_some())?;
        let (mut comparison, shares, mut warnings) = self.comparison(&grid)?;
        if let Some(second) = against {
            let (other, _, own) = second.comparison(&grid)?;
            warnings.extend(own.into_iter().map(|warning| Warning {
                message: format!("second recording: {}", warning.message),
                ..warning
            }));
            comparison.against = Some(Box::new(other));
        }
        let rows = comparison.rows.iter().map(|cell| figures::ComparisonRow {
            strategy: cell.strategy.clone(),
            provider: cell.provider.clone(),
            model: cell.model.clone(),
            ttl: cell.ttl.clone(),
            totals: cell.totals,
            effect: cell.effect,
            saving_usd: cell.vs_recorded.map(|extra| Money::ZERO - extra.usd),
        });
        let figures = figures::Comparison {
            recorded: comparison.recorded,
            rows: rows.collect(),
        };
        let mut answer = self.answer_with(figures, warnings, Detail::Comparison(comparison));
        answer
            .inputs
            .extend(against.into_iter().flat_map(Analysis::inputs));
        Ok(answer.and_shares(shares))
    }

    fn comparison(
        &self,
        grid: &compare::Grid,
    ) -> Result<(compare::Comparison, Option<Shares>, Vec<Warning>)> {
        self.refuse_changes()?;
        let Gathered { sums, mut warnings } =
            self.gather(Depth::Prefixes, Wanted::Compare(grid))?;
        let comparison = sums.parts.compare.conclude(grid);
        let mut shares = sums.shares.conclude(self.catalog);
        if let Some(shares) = &mut shares {
            shares.add_comparison(&sums.assumed.compare.conclude(grid));
        }
        warnings.extend_from_slice(&comparison.warnings);
        Ok((comparison, shares, warnings))
    }
}
