//! The arguments that every command shares: which logs to read, and which of their requests count.

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::output;
use super::progress::Bar;
use crate::analysis::{Filter, Selection};
use crate::catalog::Catalog;
use crate::generate::Sample;
use crate::infer::LayerRules;
use crate::load::Loader;
use crate::provider::split_capacity;
use crate::read::{self, Columns, Depth, Source, Tables};
use crate::replay::Scope;
use crate::strategy::{Candidate, Profile};
use crate::trace::Trace;
use crate::units::Time;
use crate::warning::{Warning, WarningKind};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// Log files or folders, or - for stdin [default: where the agents keep their logs]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Read a synthetic sample instead
    #[arg(long, value_name = "SAMPLE", num_args = 0..=1, default_missing_value = "coding-agent", conflicts_with = "paths")]
    pub demo: Option<Sample>,
    /// Count requests from this date or time on
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Count requests through this date, or up to this time
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// The zone of days and dates, such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Count only projects whose name holds this text
    #[arg(long, value_name = "TEXT")]
    project: Option<String>,
    /// More prices, as TOML or as LiteLLM's JSON
    #[arg(long, value_name = "FILE")]
    prices: Vec<PathBuf>,
    /// Names for the parts of the system prompt
    #[arg(long, value_name = "FILE")]
    layers: Option<PathBuf>,
    /// Replace the system prompt by the layers that this file describes
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// A usage table's headers, such as time=When,uncached=Tokens in
    #[arg(long, value_name = "FIELD=HEADER,...")]
    columns: Option<Columns>,
    /// Which requests share a cache
    #[arg(long, default_value = "workspace", value_parser = scopes())]
    scope: Scope,
    /// Check every line, and stop at a bad one
    #[arg(long)]
    strict: bool,
}

fn scopes() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(["workspace", "session"])
        .map(|name| if name == "session" { Scope::Session } else { Scope::Workspace })
}

/// Logs that have been read, and hold a request that counts.
pub struct Loaded {
    pub catalog: Catalog,
    /// Left for the end of the process to free, which is quicker.
    pub trace: ManuallyDrop<Trace>,
    pub zone: TimeZone,
    /// Every file that the run read, which no output may replace.
    pub files: Vec<PathBuf>,
    filter: Filter,
    scope: Scope,
}

impl Loaded {
    pub fn selection(&self) -> Selection<'_> {
        let mut selection = Selection::new(&self.trace, &self.catalog, &self.filter);
        (selection.zone, selection.scope) = (self.zone.clone(), self.scope);
        selection
    }

    /// The trace's warnings, and then `more`, each once.
    pub fn warnings<'a>(&'a self, more: impl IntoIterator<Item = &'a Warning>) -> Vec<Warning> {
        let mut warnings: Vec<Warning> = Vec::new();
        for warning in self.trace.warnings.iter().chain(more) {
            if !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        warnings
    }
}

impl Input {
    /// The same options, for other logs.
    pub fn of(&self, path: PathBuf) -> Input {
        Input { paths: vec![path], demo: None, ..self.clone() }
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        self.prices.iter().try_for_each(|path| catalog.add_prices(path))?;
        Ok(catalog)
    }

    pub fn load(&self, depth: Depth) -> Result<Loaded> {
        self.load_with(self.catalog()?, depth)
    }

    pub fn load_with(&self, catalog: Catalog, depth: Depth) -> Result<Loaded> {
        let zone = match &self.timezone {
            Some(name) => TimeZone::get(name)
                .ok()
                .with_context(|| format!("unknown time zone `{name}`; try UTC or Europe/Paris"))?,
            None => TimeZone::system(),
        };
        let filter = Filter {
            since: self.since.as_deref().map(|text| instant(text, &zone, Ok)).transpose()?,
            until: self
                .until
                .as_deref()
                .map(|text| instant(text, &zone, Date::tomorrow))
                .transpose()?,
            project: self.project.clone(),
        };
        let layers = self.layers.as_deref().map(LayerRules::read).transpose()?.unwrap_or_default();
        let profile = self.profile.as_deref().map(Profile::read).transpose()?;
        let tables =
            Tables { columns: self.columns.clone().unwrap_or_default(), zone: zone.clone() };
        let mut warnings = Vec::new();
        let sources = self.sources(&mut warnings)?;
        let files = sources
            .iter()
            .map(|source| &source.path)
            .chain(&self.prices)
            .chain(&self.layers)
            .chain(&self.profile)
            .cloned()
            .collect();
        let mut trace = Loader {
            depth,
            strict: self.strict,
            layers,
            tables,
            progress: &Bar::new(),
            catalog: &catalog,
        }
        .sources(sources, warnings)?;

        if depth != Depth::Bills {
            super::memory::release();
            profile.iter().for_each(|profile| profile.apply(&mut trace));
        }

        let trace = ManuallyDrop::new(trace);
        let loaded = Loaded { catalog, trace, zone, files, filter, scope: self.scope };
        if loaded.trace.is_empty() {
            output::warn(&loaded.trace.warnings);
            bail!(
                "no request found. Give the path of an agent's logs or of a request log, or try --demo"
            );
        }
        if loaded.selection().indices.is_empty() {
            bail!(
                "no request is left of the {} found. Widen --since, --until or --project",
                loaded.trace.len()
            );
        }
        Ok(loaded)
    }

    fn sources(&self, warnings: &mut Vec<Warning>) -> Result<Vec<Source>> {
        if let Some(sample) = self.demo {
            warnings.push(Warning::new(
                WarningKind::Demo,
                format!("this is the synthetic sample {sample}, not real traffic"),
            ));
            return Ok(vec![Source::in_memory(
                &sample.file_name(),
                sample.standard().into_bytes(),
            )]);
        }
        if !self.paths.is_empty() {
            return Ok(read::find(&self.paths, warnings)?);
        }
        let listed = |paths: &[PathBuf]| {
            paths.iter().map(|path| format!("\n  {}", path.display())).collect::<String>()
        };
        let (found, missing): (Vec<_>, Vec<_>) =
            read::default_locations().into_iter().partition(|path| Path::exists(path));
        if found.is_empty() {
            bail!("found no logs. Give their path, or try --demo. Looked in:{}", listed(&missing));
        }
        output::say(&format!("Looking in:{}", listed(&found)));
        Ok(read::find(&found, warnings)?)
    }
}

/// A time with or without an offset, or the start of the day that `day` makes of a date.
fn instant(
    text: &str,
    zone: &TimeZone,
    day: fn(Date) -> Result<Date, jiff::Error>,
) -> Result<Time> {
    let parsed = match text.contains(':') {
        true => text
            .parse::<jiff::Timestamp>()
            .or_else(|_| zone.to_timestamp(text.parse()?))
            .ok()
            .map(Time::from),
        false => text.parse().and_then(day).ok().and_then(|date| Time::start_of(date, zone)),
    };
    parsed.with_context(|| {
        format!("`{text}` is not a date such as 2026-06-01, nor a time such as 2026-06-01T10:00")
    })
}

/// Where a what-if sends the requests.
#[derive(clap::Args)]
pub struct Destination {
    /// Send every request to this provider: a name or a TOML file
    #[arg(long)]
    provider: Option<String>,
    /// Send every request to this model
    #[arg(long)]
    model: Option<String>,
}

impl Destination {
    pub fn is_given(&self) -> bool {
        self.provider.is_some() || self.model.is_some()
    }

    /// Reads the logs, with a catalog that has the provider.
    pub fn load(&mut self, input: &Input) -> Result<Loaded> {
        let mut catalog = input.catalog()?;
        self.provider =
            self.provider.as_deref().map(|given| provider_name(given, &mut catalog)).transpose()?;
        input.load_with(catalog, Depth::Prefixes)
    }

    pub fn replay<'a>(&'a self, selection: &Selection<'a>) -> crate::Replay<'a> {
        crate::Replay {
            provider: self.provider.as_deref(),
            model: self.model.as_deref(),
            ..selection.replay()
        }
    }
}

/// The name of a provider that was given by name or as a file, which is then added to `catalog`.
pub fn provider_name(given: &str, catalog: &mut Catalog) -> Result<String> {
    let (name, _) = split_capacity(given);
    let named = match is_file_name(name) {
        true => catalog.add_provider_file(Path::new(name))? + &given[name.len()..],
        false => given.to_owned(),
    };
    catalog.sized_provider(&named)?;
    Ok(named)
}

/// A preset, or the strategy in a file.
pub fn strategy(given: &str) -> Result<Candidate> {
    if is_file_name(given) {
        return Ok(Candidate::read(Path::new(given))?);
    }
    Ok(Candidate::listed(given)?)
}

/// Whether an argument that takes a built-in name or a file means a file.
pub fn is_file_name(given: &str) -> bool {
    given.contains(['.', '/', '\\'])
}
