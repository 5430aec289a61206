//! The keyword arguments of `read` and of the analyses, which arrive as dicts.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use cachereplay::{
    Analysis, AskedTtl, Candidate, Catalog, Cause, Checks, Depth, Grid, Loader, Money, Sample,
    Scope, Time, TimeZone, Traffic,
};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::failure::{Result, failure};

pub fn parse<T: FromStr<Err: Display>>(text: &Option<String>) -> Result<Option<T>> {
    text.as_deref().map(str::parse).transpose().map_err(failure)
}

pub fn parse_all<T: FromStr<Err: Display>>(texts: &[String]) -> Result<Vec<T>> {
    let parsed = texts.iter().map(|text| text.parse().map_err(failure));
    parsed.collect()
}

/// A provider's file can change how logs are read, so it cannot be added afterwards.
pub fn provider_name(given: &str) -> Result<&str> {
    if given.ends_with(".toml") {
        return Err(failure(format!(
            "give `{given}` to read(providers=...), and here the name that is in it"
        )));
    }
    Ok(given)
}

/// How to read logs, and which of their requests count.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Input {
    since: Option<String>,
    until: Option<String>,
    timezone: Option<String>,
    project: Option<String>,
    /// Whether to add the prices in the user's folder on this machine.
    user_prices: bool,
    prices: Vec<PathBuf>,
    providers: Vec<PathBuf>,
    billed_by: Option<String>,
    layers: Option<PathBuf>,
    profile: Option<PathBuf>,
    columns: Option<String>,
    scope: String,
    strict: bool,
}

/// An [`Input`] that has been checked, with its prices and providers.
pub struct Settings {
    input: Input,
    pub catalog: Catalog,
    zone: TimeZone,
    since: Option<Time>,
    until: Option<Time>,
    scope: Scope,
}

impl Settings {
    pub fn new(input: Input) -> Result<Settings> {
        let mut catalog = Catalog::default();
        if input.user_prices {
            catalog.add_user_prices()?;
        }
        for path in &input.prices {
            catalog.add_prices(path)?;
        }
        for path in &input.providers {
            catalog.add_provider_file(path)?;
        }
        if let Some(name) = &input.billed_by {
            catalog.set_recorded_provider(name)?;
        }
        let zone = parse(&input.timezone)?.unwrap_or_else(TimeZone::system);
        let since = input.since.as_deref().map(|text| zone.start_of(text));
        let until = input.until.as_deref().map(|text| zone.end_of(text));
        Ok(Settings {
            since: since.transpose()?,
            until: until.transpose()?,
            scope: match &*input.scope {
                "workspace" => Scope::Workspace,
                "session" => Scope::Session,
                other => return Err(failure(format!("`{other}` is none of workspace, session"))),
            },
            input,
            catalog,
            zone,
        })
    }

    pub fn loader(&self, depth: Depth) -> Result<Loader<'_>> {
        let mut loader = Loader::new(&self.catalog)
            .depth(depth)
            .time_zone(self.zone.clone())
            .strict(self.input.strict)
            .columns(parse(&self.input.columns)?.unwrap_or_default());
        if let Some(path) = &self.input.layers {
            loader = loader.layers(path)?;
        }
        if let Some(path) = &self.input.profile {
            loader = loader.profile(path)?;
        }
        Ok(loader)
    }

    pub fn read(
        &self,
        paths: &Option<Vec<PathBuf>>,
        demo: &Option<String>,
        depth: Depth,
    ) -> Result<Traffic> {
        let loader = self.loader(depth)?;
        Ok(match (paths, parse::<Sample>(demo)?) {
            (Some(_), Some(_)) => return Err(failure("give paths or a demo, not both")),
            (Some(paths), None) if paths.is_empty() => {
                return Err(failure("the list of paths is empty"));
            }
            (Some(paths), None) => loader.read_traffic(paths)?,
            (None, Some(sample)) => loader.read_sample(sample)?.into(),
            (None, None) => loader.read_traffic(&Loader::agent_logs()?)?,
        })
    }

    pub fn apply<'a>(&'a self, analysis: Analysis<'a>) -> Analysis<'a> {
        analysis
            .scope(self.scope)
            .project(self.input.project.as_deref())
            .time_zone(self.zone.clone())
            .since(self.since)
            .until(self.until)
    }

    /// Whether a call counts in an analysis to which these settings have been applied.
    pub fn keeps(&self, billed_at: Option<Time>, project: Option<&str>) -> bool {
        let part = self.input.project.as_deref();
        self.since.is_none_or(|since| billed_at >= Some(since))
            && self
                .until
                .is_none_or(|until| billed_at.is_some_and(|at| at < until))
            && part.is_none_or(|part| project.unwrap_or_default().contains(part))
    }
}

/// The options of all the analyses. Each gives only those that it has.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub by: Vec<String>,
    pub session: Option<String>,
    pub strategy: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub ttl: Option<String>,
    pub capacity: Vec<String>,
    pub show_text: bool,
    pub all: bool,
    pub allow_freeze: bool,
    pub allow_rewrite: bool,
    pub plannable: bool,
    pub anonymize: bool,
}

impl FromPyObject<'_, '_> for Options {
    type Error = PyErr;
    fn extract(dict: Borrowed<'_, '_, PyAny>) -> PyResult<Options> {
        Ok(pythonize::depythonize(&dict)?)
    }
}

/// What `compare` combines.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Choices {
    strategy: Vec<String>,
    provider: Vec<String>,
    model: Vec<String>,
    ttl: Vec<String>,
}

impl Choices {
    pub fn grid(self) -> Result<Grid> {
        let providers = self.provider.iter().map(|given| provider_name(given));
        Ok(Grid::default()
            .strategies(parse_all(&self.strategy)?)
            .providers(providers.collect::<Result<Vec<_>>>()?)
            .models(self.model)
            .ttls(parse_all::<AskedTtl>(&self.ttl)?))
    }
}

/// What `check` holds traffic to.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Limits {
    min_hit_rate: Option<f64>,
    max_usd: Option<f64>,
    forbid: Vec<String>,
    baseline: Option<PathBuf>,
    tolerance: f64,
    cost_only: bool,
    save_baseline: Option<PathBuf>,
    strategy: Option<String>,
}

impl Limits {
    pub fn checks(self) -> Result<Checks> {
        // A limit that is no number would let everything pass.
        let is_within =
            |limit: Option<f64>, most| limit.is_none_or(|it| (0.0..=most).contains(&it));
        if !is_within(self.min_hit_rate, 1.0) {
            return Err(failure("min_hit_rate is a share from 0 to 1, such as 0.8"));
        }
        if !is_within(self.max_usd, f64::MAX) || !is_within(Some(self.tolerance), f64::MAX) {
            return Err(failure("max_usd and tolerance are numbers from 0 up"));
        }
        if self.cost_only && self.baseline.is_none() {
            return Err(failure("cost_only needs a baseline"));
        }
        let mut checks = Checks::default()
            .min_hit_rate(self.min_hit_rate)
            .max_usd(self.max_usd.map(Money::from_usd))
            .cost_only(self.cost_only)
            .strategy(parse::<Candidate>(&self.strategy)?)
            .forbid(parse_all::<Cause>(&self.forbid)?);
        if let Some(path) = &self.baseline {
            checks = checks.baseline(path, self.tolerance);
        }
        if let Some(path) = &self.save_baseline {
            checks = checks.save_baseline(path);
        }
        Ok(checks)
    }
}
