//! Logs that have been read, and the analyses of them.

use std::path::PathBuf;
use std::sync::Arc;

use cachereplay::cluster::{Cut, Tally};
use cachereplay::{Analysis, AskedTtl, Candidate, Depth, Trace, Traffic, Warning};
use pyo3::prelude::*;

use crate::answer::{Answer, AnyAnswer};
use crate::failure::{Failure, Notes, Result, failure, notes};
use crate::in_parallel;
use crate::ledger::Ledger;
use crate::options::{Choices, Input, Limits, Options, Settings, parse, parse_all, provider_name};

pub enum Source {
    Traffic(Box<Traffic>),
    /// What a cluster has tallied for one question, and the sample if that needs one.
    Tally(Box<Tally>, Arc<Cut>, Option<Box<Trace>>),
}

#[pyclass(frozen, module = "cachereplay._native")]
pub struct Logs {
    source: Source,
    settings: Arc<Settings>,
    /// The warnings that were given when the logs were read.
    given: Vec<Warning>,
    /// Why only `cost` can answer, if the logs hold nothing but sums of many calls.
    only_sums: Option<Failure>,
}

#[pymethods]
impl Logs {
    #[new]
    fn new(
        py: Python<'_>,
        paths: Option<Vec<PathBuf>>,
        demo: Option<String>,
        shard_calls: u64,
        input: Input,
    ) -> Result<Logs> {
        in_parallel(py, || {
            let settings = Settings::new(input)?;
            let read = |depth| settings.read(&paths, &demo, depth);
            let (traffic, only_sums) = match read(Depth::Text) {
                Err(why) if why.0.contains("aggregated row") => (read(Depth::Bills)?, Some(why)),
                other => (other?, None),
            };
            Ok(Logs {
                only_sums,
                ..Logs::of_traffic(traffic.shard_calls(shard_calls), Arc::new(settings))
            })
        })
    }

    /// Unless they are in a cluster.
    #[getter]
    fn requests(&self) -> Option<usize> {
        match &self.source {
            Source::Traffic(traffic) => Some(traffic.len()),
            Source::Tally(..) => None,
        }
    }

    #[getter]
    fn notes(&self) -> Notes {
        notes(&self.given)
    }

    fn analyse(&self, py: Python<'_>, command: &str, options: Options) -> Result<Answer> {
        self.with_options(py, &options, |analysis| {
            Ok(match command {
                "report" if options.anonymize => self.answer(analysis.report()?.anonymize()),
                "report" => self.answer(analysis.report()?),
                "ttl" => self.answer(analysis.ttl(&parse_all(&options.by)?)?),
                "context" => self.answer(analysis.context()?),
                "explain" => self.answer(analysis.explain()?.list_all(options.all)),
                "optimize" => self.answer(analysis.optimize()?),
                "layers" => self.answer(analysis.layers()?),
                "validate" => self.answer(analysis.validate()?),
                "replay" if options.capacity.is_empty() => {
                    self.answer(analysis.replay()?.list_all(options.all))
                }
                "replay" => self.answer(analysis.capacity(&parse_all(&options.capacity)?)?),
                _ => return Err(failure(format!("no analysis is called `{command}`"))),
            })
        })
    }

    fn cost(&self, py: Python<'_>, by: Vec<String>) -> Result<Answer> {
        in_parallel(py, || Ok(self.answer(self.bills().cost(&parse_all(&by)?)?)))
    }

    fn compare(&self, py: Python<'_>, choices: Choices, against: Option<&Logs>) -> Result<Answer> {
        in_parallel(py, || {
            let against = against.map(Logs::analysis).transpose()?;
            let grid = choices.grid()?;
            Ok(self.answer(self.analysis()?.compare(&grid, against.as_ref())?))
        })
    }

    fn check(&self, py: Python<'_>, limits: Limits) -> Result<Answer> {
        in_parallel(py, || {
            Ok(self.answer(self.analysis()?.check(&limits.checks()?)?))
        })
    }

    fn export_trace(&self, py: Python<'_>, path: PathBuf, label: Option<&str>) -> Result<Answer> {
        in_parallel(py, || {
            Ok(self.answer(self.analysis()?.export_trace(path, label)?))
        })
    }

    fn ledger(&self, py: Python<'_>, options: Options) -> Result<(Ledger, Notes)> {
        self.with_options(py, &options, |analysis| {
            let (ledger, export) = Ledger::of(&analysis)?;
            Ok((ledger, self.new_notes(&export)))
        })
    }
}

impl Logs {
    pub fn of(source: Source, settings: Arc<Settings>) -> Logs {
        Logs {
            source,
            settings,
            given: Vec::new(),
            only_sums: None,
        }
    }

    pub fn of_traffic(traffic: Traffic, settings: Arc<Settings>) -> Logs {
        Logs {
            given: traffic.warnings().to_vec(),
            ..Logs::of(Source::Traffic(Box::new(traffic)), settings)
        }
    }

    fn analysis(&self) -> Result<Analysis<'_>> {
        self.only_sums.clone().map_or_else(|| Ok(self.bills()), Err)
    }

    fn bills(&self) -> Analysis<'_> {
        let catalog = &self.settings.catalog;
        self.settings.apply(match &self.source {
            Source::Traffic(traffic) => Analysis::of_traffic(traffic, catalog),
            Source::Tally(tally, cut, sample) => {
                Analysis::of_tally(tally, cut, sample.as_deref(), catalog)
            }
        })
    }

    fn with_options<T: Send>(
        &self,
        py: Python<'_>,
        options: &Options,
        run: impl FnOnce(Analysis<'_>) -> Result<T> + Send,
    ) -> Result<T> {
        in_parallel(py, || {
            let strategy = parse::<Candidate>(&options.strategy)?;
            let provider = options.provider.as_deref().map(provider_name);
            run(self
                .analysis()?
                .session(options.session.as_deref())
                .strategy(strategy.as_ref())
                .provider(provider.transpose()?)
                .model(options.model.as_deref())
                .marker_ttl(parse::<AskedTtl>(&options.ttl)?)
                .show_text(options.show_text)
                .allow_freeze(options.allow_freeze)
                .allow_rewrite(options.allow_rewrite)
                .plannable(options.plannable))
        })
    }

    fn answer(&self, answer: impl AnyAnswer) -> Answer {
        let notes = self.new_notes(&answer);
        Answer::new(Box::new(answer), notes)
    }

    /// An answer repeats the warnings of its logs, which were given when they were read.
    fn new_notes(&self, answer: &impl AnyAnswer) -> Notes {
        let mut warnings = answer.warnings().to_vec();
        warnings.retain(|warning| !self.given.contains(warning));
        notes(&warnings)
    }
}
