//! Logs that have been read, and the analyses of them.

use std::path::PathBuf;

use cachereplay::{Analysis, AskedTtl, Candidate, Catalog, Depth, Scope, Time, TimeZone, Trace};
use pyo3::prelude::*;

use crate::answer::{Answer, AnyAnswer};
use crate::failure::{Failure, Notes, Result, failure, notes};
use crate::in_parallel;
use crate::ledger::Ledger;
use crate::options::{Choices, Input, Limits, Options, parse, parse_all, provider_name};

#[pyclass(frozen, module = "cachereplay._native")]
pub struct Logs {
    trace: Trace,
    catalog: Catalog,
    zone: TimeZone,
    since: Option<Time>,
    until: Option<Time>,
    project: Option<String>,
    scope: Scope,
    /// Why only `cost` can answer, if the logs hold nothing but sums of many calls.
    only_sums: Option<Failure>,
}

#[pymethods]
impl Logs {
    #[new]
    fn new(py: Python<'_>, input: Input) -> Result<Logs> {
        in_parallel(py, || {
            let catalog = input.catalog()?;
            let zone = parse(&input.timezone)?.unwrap_or_else(TimeZone::system);
            let since = input.since.as_deref().map(|text| zone.start_of(text));
            let until = input.until.as_deref().map(|text| zone.end_of(text));
            let read = |depth| input.read(&catalog, zone.clone(), depth);
            let (trace, only_sums) = match read(Depth::Text) {
                Err(why) if why.0.contains("aggregated row") => (read(Depth::Bills)?, Some(why)),
                other => (other?, None),
            };
            Ok(Logs {
                since: since.transpose()?,
                until: until.transpose()?,
                scope: input.scope()?,
                project: input.project,
                trace,
                only_sums,
                catalog,
                zone,
            })
        })
    }

    #[getter]
    fn requests(&self) -> usize {
        self.trace.len()
    }

    #[getter]
    fn notes(&self) -> Notes {
        notes(self.trace.warnings())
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
    fn analysis(&self) -> Result<Analysis<'_>> {
        self.only_sums.clone().map_or_else(|| Ok(self.bills()), Err)
    }

    fn bills(&self) -> Analysis<'_> {
        Analysis::new(&self.trace, &self.catalog)
            .scope(self.scope)
            .project(self.project.as_deref())
            .time_zone(self.zone.clone())
            .since(self.since)
            .until(self.until)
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
        warnings.retain(|warning| !self.trace.warnings().contains(warning));
        notes(&warnings)
    }
}
