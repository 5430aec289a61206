//! A method for each command that analyses logs.

use super::answer::{Answer, Detail};
use super::gather::Gathered;
use super::{Analysis, figures, landmarks};
use crate::analysis::explain::Extras;
use crate::analysis::extent::Sampled;
use crate::analysis::overview::FromSample;
use crate::analysis::question::Wanted;
use crate::analysis::unpriced::at_assumed_prices;
use crate::analysis::{
    By, Selection, capacity, context, layers, optimize, overview, simulation, validate,
};
use crate::error::{Error, Result};
use crate::replay::Replay;
use crate::strategy::Candidate;
use crate::trace::Depth;
use crate::units::Tokens;
use crate::warning::{Warning, WarningKind};

/// The commands. Each fails if no request counts.
impl<'a> Analysis<'a> {
    /// What was billed, and what did caching save?
    pub fn cost(&self, by: &[By]) -> Result<Answer<figures::Cost>> {
        self.refuse_changes()?;
        let gathered = self.gather(By::depth(by), Wanted::Cost(by))?;
        let cost = gathered.sums.parts.cost.conclude(by);
        if cost.totals.requests == 0 {
            let message = "no request has a bill. Log `response.usage`, or estimate the cost with \
                           `cachereplay replay`";
            return Err(Error::Invalid(message.to_owned()));
        }
        let figures = figures::Cost {
            totals: cost.totals,
            saved_usd: cost.spend.saved_usd,
            groups: cost
                .groups
                .iter()
                .map(|group| (group.key.clone(), group.totals))
                .collect(),
        };
        Ok(self.answer_with(figures, gathered.warnings, Detail::Cost(cost)))
    }

    /// 5m, 1h, a mix, or keep-alive pings? It also advises on each group.
    pub fn ttl(&self, by: &[By]) -> Result<Answer<figures::TtlAdvice>> {
        self.refuse_strategy()?;
        let Gathered { sums, mut warnings } = self.gather(Depth::Prefixes, Wanted::Ttl(by))?;
        let mut report = sums.parts.ttl.conclude();
        let mut shares = sums.shares.conclude(self.catalog);
        if let Some(shares) = &mut shares {
            let assumed = sums.assumed.ttl.conclude();
            shares.add_ttl(&assumed);
            report.adopt_choices(&assumed);
        }
        let clients = report.clients.iter().map(|own| figures::ClientAdvice {
            client: own.client.as_deref().unwrap_or_default().to_owned(),
            recommended: own.advice.recommended.clone(),
            setting: own.advice.setting.clone(),
            saving_usd: own.advice.saving.usd,
        });
        let figures = figures::TtlAdvice {
            clients: clients.collect(),
        };
        warnings.extend_from_slice(&report.warnings);
        let answer = self.answer_with(figures, warnings, Detail::Ttl(report));
        Ok(answer.and_shares(shares))
    }

    /// What fills the prompt, what does carrying it cost, and where should it be compacted?
    pub fn context(&self) -> Result<Answer<figures::Context>> {
        self.refuse_changes()?;
        let analyse = |selection: &Selection<'_>, replay: Replay<'_>| {
            let report = context::context_with_habits(selection)?;
            Ok((
                Sampled::new(report, selection, replay)?,
                assumed_context(selection)?,
            ))
        };
        let what = "the sources, dearest results, limits and habits are";
        let (Gathered { sums, mut warnings }, (report, assumed)) =
            self.gather_with_sample(Depth::Prefixes, Wanted::Extent, what, analyse)?;
        let report = report.scaled_to(&sums.parts.extent);
        let mut shares = sums.shares.conclude(self.catalog);
        if let Some((shares, assumed)) = shares.as_mut().zip(assumed) {
            shares.add_limits(&assumed.scaled_to(&sums.assumed.extent));
        }
        let limits = report.clients.iter().filter_map(|own| {
            let advice = own.recommendation.as_ref()?;
            Some(figures::CompactionLimit {
                client: own.client.to_string(),
                over: advice.over,
                setting: advice.setting.clone(),
                saving_usd: advice.saving.usd,
            })
        });
        let sources = report.sources.iter().map(|source| figures::Source {
            key: source.key.to_string(),
            tokens: source.tokens,
            usd: source.usd,
        });
        let thresholds = report.thresholds.iter().map(|limit| figures::Threshold {
            over: limit.over,
            usd: limit.outcome.usd,
            saving_usd: limit.outcome.saving.usd,
            removed_tokens: limit.outcome.removed_tokens,
            compactions: limit.outcome.compactions,
        });
        let figures = figures::Context {
            sources: sources.collect(),
            thresholds: thresholds.collect(),
            limits: limits.collect(),
        };
        warnings.extend_from_slice(&report.warnings);
        let answer = self.answer_with(figures, warnings, Detail::Context(report));
        Ok(answer.and_shares(shares))
    }

    /// What broke the cache, and what is the fix worth?
    pub fn explain(&self) -> Result<Answer<figures::Explanation>> {
        self.refuse_changes()?;
        let extras = Extras {
            lists: true,
            text: self.show_text,
            timeline: self.session.is_some(),
        };
        let Gathered { sums, mut warnings } = self.gather(Depth::Text, Wanted::Explain(extras))?;
        if !sums.parts.explain.has_lists() {
            let message = "single misses, TTL drops and new versions are not gathered from other processes. \
                           To see them, explain a part of the traffic in one";
            warnings.push(Warning::new(WarningKind::Sharded, message));
        }
        let found = sums.parts.explanation();
        let mut shares = sums.shares.conclude(self.catalog);
        if let Some(shares) = &mut shares {
            shares.add_causes(&sums.assumed.explanation());
        }
        let causes = found.causes.iter().map(|group| figures::Loss {
            cause: group.cause,
            usd: group.usd,
            saving_usd: group.saving_usd,
            effect: group.effect,
        });
        let figures = figures::Explanation {
            lost_usd: found.lost_usd,
            causes: causes.collect(),
        };
        warnings.extend_from_slice(&found.warnings);
        let answer = self.answer_with(figures, warnings, Detail::Explanation(found));
        Ok(answer.and_shares(shares))
    }

    /// What is the best strategy for this traffic?
    pub fn optimize(&self) -> Result<Answer<figures::Optimum>> {
        self.refuse_strategy()?;
        let search = |selection: &Selection<'_>, replay: Replay<'_>| {
            let mut optimum = optimize::optimize(selection, replay, self.allowed)?;
            let assumed = at_assumed_prices(selection, replay, |unpriced, replay| {
                let assumed = optimize::optimize(unpriced, replay, self.allowed)?;
                if unpriced.indices.len() == selection.indices.len() {
                    optimum.adopt_strategy(&assumed);
                }
                Sampled::new(assumed, unpriced, replay)
            })?;
            landmarks::add_to(&mut optimum, selection)?;
            Ok((Sampled::new(optimum, selection, replay)?, assumed))
        };
        let what = "the strategy, its check, its cost and the floor are";
        let (Gathered { sums, mut warnings }, (optimum, assumed)) =
            self.gather_with_sample(Depth::Prefixes, Wanted::Extent, what, search)?;
        let optimum = optimum.scaled_to(&sums.parts.extent);
        let mut shares = sums.shares.conclude(self.catalog);
        if let Some((shares, assumed)) = shares.as_mut().zip(assumed) {
            shares.add_optimum(&assumed.scaled_to(&sums.assumed.extent));
        }
        let frontier = optimum.frontier.iter().map(|best| figures::BestAtEffect {
            effect: best.effect,
            strategy: best.strategy.clone(),
            usd: best.usd,
            saving_usd: best.saving.usd,
            removed_tokens: best.removed_tokens,
        });
        let figures = figures::Optimum {
            strategy: optimum.strategy.clone(),
            best: optimum.best,
            effect: optimum.effect,
            saving_usd: optimum.saving.usd,
            frontier: frontier.collect(),
        };
        warnings.extend_from_slice(&optimum.warnings);
        let answer = self.answer_with(figures, warnings, Detail::Optimum(optimum));
        Ok(answer.and_shares(shares))
    }

    /// How far can the simulation be trusted on these logs? To try another provider's rules, call
    /// [`Catalog::set_recorded_provider`] before reading them.
    pub fn validate(&self) -> Result<Answer<figures::Validation>> {
        let validation = validate::validate(&self.as_recorded(Depth::Prefixes)?)?;
        let score = validation.score;
        let figures = figures::Validation {
            compared: score.compared,
            exact: score.exact,
            close: score.close,
            billed_usd: score.billed_usd,
            predicted_usd: score.predicted_usd,
            absolute_error_usd: score.absolute_error_usd,
        };
        Ok(self.answer(figures, Vec::new(), Detail::Validation(validation)))
    }

    /// Which parts does the system prompt have, and how often does each change?
    pub fn layers(&self) -> Result<Answer<figures::Layout>> {
        let selection = self.as_recorded(Depth::Prefixes)?;
        let mut layout = layers::layers(&selection, self.show_text);
        layout.file += &landmarks::for_layer_file(&selection);
        let layers = layout.layers.iter().map(|layer| figures::Layer {
            prompt: layer.prompt.to_string(),
            name: layer.name.to_string(),
            changes: layer.changes,
            tokens: layer.tokens,
            versions: layer.versions,
        });
        let figures = figures::Layout {
            layers: layers.collect(),
            file: layout.file.clone(),
        };
        Ok(self.answer(figures, Vec::new(), Detail::Layers(layout)))
    }

    /// What happens, as recorded or with something changed? [`rows`](Analysis::rows) gives the
    /// same replay request by request.
    pub fn replay(&self) -> Result<Answer<figures::Simulation>> {
        let (selection, ledger) = self.simulate()?;
        let simulation = simulation::simulation(&selection, &ledger);
        let figures = figures::Simulation {
            totals: simulation.totals,
            billed: simulation.billed,
        };
        Ok(self.answer(figures, ledger.warnings, Detail::Simulation(simulation)))
    }

    /// What does a self-hosted cache serve at each of these sizes?
    pub fn capacity(&self, capacities: &[Tokens]) -> Result<Answer<figures::CapacityCurve>> {
        let selection = self.selection(Depth::Prefixes)?;
        let candidate = match self.strategy {
            Some(candidate) => candidate,
            None => &Candidate::listed("recorded")?,
        };
        let curve = capacity::curve(
            &selection,
            self.destination(&selection),
            candidate,
            capacities,
        )?;
        let figures = figures::CapacityCurve {
            points: curve
                .curve
                .iter()
                .map(|point| (point.capacity, point.totals))
                .collect(),
            unbounded: curve.unbounded,
        };
        Ok(self.answer(figures, curve.warnings.clone(), Detail::Curve(curve)))
    }

    /// What was spent, how much of it can be saved, and how?
    pub fn report(&self) -> Result<Answer<figures::Report>> {
        self.refuse_changes()?;
        let analyse = |selection: &Selection<'_>, _: Replay<'_>| {
            let sampled =
                FromSample::of(selection, |optimum| landmarks::add_to(optimum, selection))?;
            Ok((sampled, assumed_context(selection)?))
        };
        let what = "what fills the prompts, and what compacting or a new strategy would save, are";
        let (Gathered { sums, mut warnings }, (sampled, assumed)) =
            self.gather_with_sample(Depth::Text, Wanted::Report, what, analyse)?;
        let mut overview = overview::conclude(sums.parts, sampled, self.catalog, &self.zone.0)?;
        let mut shares = sums.shares.conclude(self.catalog);
        if let Some(shares) = &mut shares {
            let ttl = sums.assumed.ttl.conclude();
            shares.add_ttl(&ttl);
            if let Some(context) = assumed {
                shares.add_limits(&context.scaled_to(&sums.assumed.extent));
            }
            shares.add_causes(&sums.assumed.explain.conclude(&ttl.clients));
            overview.ttl.adopt_choices(&ttl);
        }
        let changes = overview.changes.iter().map(|change| figures::Change {
            setting: change.setting.clone(),
            usd: change.usd,
            effect: change.effect,
        });
        let figures = figures::Report {
            billed: overview.cost.totals,
            lost_usd: overview.waste.lost_usd,
            saving_usd: overview.savings.last().map(|it| it.usd).unwrap_or_default(),
            changes: changes.collect(),
        };
        warnings.append(&mut overview.warnings);
        let warnings = Warning::distinct(warnings);
        overview.warnings = Warning::fold(&warnings);
        let answer = self.answer_with(figures, warnings, Detail::Report(overview));
        Ok(answer.and_shares(shares))
    }
}

/// What `context` finds on the requests without a price.
fn assumed_context(selection: &Selection<'_>) -> Result<Option<Sampled<context::ContextReport>>> {
    at_assumed_prices(selection, selection.replay(), |unpriced, replay| {
        Sampled::new(context::context(unpriced)?, unpriced, replay)
    })
}
