//! The arguments that every command shares: which logs to read, and which of their requests count.

use std::error::Error;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use cachereplay::{
    Analysis, Catalog, Columns, Depth, Loader, Sample, Scope, Time, TimeZone, Traffic,
};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::progress::Bar;
use super::{memory, output};

const MOST_PLACES_SHOWN: usize = 15;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// Log files or folders, or - for stdin [default: where the agents keep their logs]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read a synthetic sample instead
    #[arg(long, value_name = "SAMPLE", num_args = 0..=1, default_missing_value = "coding-agent", conflicts_with = "paths", value_parser = samples())]
    demo: Option<Sample>,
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
    /// Replay more requests than this in shards of about this size
    #[arg(long, value_name = "N", default_value_t = Traffic::SHARD_CALLS, value_parser = clap::value_parser!(u64).range(100..))]
    shard_calls: u64,
    /// Check every line, and stop at a bad one
    #[arg(long)]
    strict: bool,
}

fn scopes() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(["workspace", "session"]).map(|name| {
        if name == "session" {
            Scope::Session
        } else {
            Scope::Workspace
        }
    })
}

/// Parses one of these choices by its name, and lists them in the help.
pub fn one_of<T>(choices: &[T]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: ToString + FromStr<Err: Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(choices.iter().map(possible_value)).try_map(|name| name.parse::<T>())
}

pub fn samples() -> impl TypedValueParser<Value = Sample> {
    let described = |sample: &Sample| possible_value(sample).help(sample.about());
    PossibleValuesParser::new(Sample::ALL.iter().map(described)).try_map(|name| name.parse())
}

fn possible_value(choice: &impl ToString) -> PossibleValue {
    // clap keeps these few names for as long as the process runs.
    PossibleValue::new(&*choice.to_string().leak())
}

/// The built-in providers and prices, the user's own, and the prices in these files.
pub fn catalog(prices: &[PathBuf]) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    catalog.add_user_prices()?;
    prices
        .iter()
        .try_for_each(|path| catalog.add_prices(path))?;
    Ok(catalog)
}

/// Logs that have been read, with the flags that say what to do with them.
pub struct Loaded {
    /// It is left for the end of the process to free, which is quicker.
    pub traffic: ManuallyDrop<Traffic>,
    catalog: Catalog,
    zone: TimeZone,
    since: Option<Time>,
    until: Option<Time>,
    project: Option<String>,
    scope: Scope,
    provider: Option<String>,
    model: Option<String>,
}

impl Loaded {
    pub fn analysis(&self) -> Analysis<'_> {
        Analysis::of_traffic(&self.traffic, &self.catalog)
            .time_zone(self.zone.clone())
            .since(self.since)
            .until(self.until)
            .project(self.project.as_deref())
            .scope(self.scope)
            .provider(self.provider.as_deref())
            .model(self.model.as_deref())
    }
}

impl Input {
    /// The same options, for other logs.
    pub fn of(&self, path: PathBuf) -> Input {
        Input {
            paths: vec![path],
            demo: None,
            ..self.clone()
        }
    }

    pub fn catalog(&self) -> Result<Catalog> {
        catalog(&self.prices)
    }

    pub fn load(&self, depth: Depth) -> Result<Loaded> {
        self.load_with(self.catalog()?, depth)
    }

    pub fn load_with(&self, catalog: Catalog, depth: Depth) -> Result<Loaded> {
        let zone = self
            .timezone
            .as_deref()
            .map_or_else(|| Ok(TimeZone::system()), str::parse)?;
        let since = self
            .since
            .as_deref()
            .map(|text| zone.start_of(text))
            .transpose()?;
        let until = self
            .until
            .as_deref()
            .map(|text| zone.end_of(text))
            .transpose()?;
        let traffic = self.read(Loader::new(&catalog).depth(depth).time_zone(zone.clone()))?;
        if depth != Depth::Bills {
            memory::release();
        }
        if traffic.is_empty() {
            // Every analysis refuses empty logs, and the warnings may say why they are empty.
            output::warn(traffic.warnings());
        }
        Ok(Loaded {
            traffic: ManuallyDrop::new(traffic.shard_calls(self.shard_calls)),
            catalog,
            zone,
            since,
            until,
            project: self.project.clone(),
            scope: self.scope,
            provider: None,
            model: None,
        })
    }

    fn read(&self, loader: Loader<'_>) -> Result<Traffic> {
        let bar = Bar::new();
        let mut loader = loader
            .strict(self.strict)
            .columns(self.columns.clone().unwrap_or_default())
            .progress(move |done, total| bar.show(done, total));
        if let Some(path) = &self.layers {
            loader = loader.layers(path)?;
        }
        if let Some(path) = &self.profile {
            loader = loader.profile(path)?;
        }
        if let Some(sample) = self.demo {
            return Ok(loader.read_sample(sample)?.into());
        }
        if !self.paths.is_empty() {
            return Ok(loader.read_traffic(&self.paths)?);
        }
        let found = Loader::agent_logs()?;
        // Some agents keep a folder for each task.
        let shown = found.iter().take(MOST_PLACES_SHOWN);
        let mut listed: String = shown
            .map(|path| format!("\n  {}", path.display()))
            .collect();
        if let more @ 1.. = found.len().saturating_sub(MOST_PLACES_SHOWN) {
            listed += &format!("\n  and {more} more");
        }
        output::say(&format!("Looking in:{listed}"));
        Ok(loader.read_traffic(&found)?)
    }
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

    /// Reads the logs, for an analysis that sends the requests here.
    pub fn load(&self, input: &Input) -> Result<Loaded> {
        self.load_at(input, Depth::Prefixes)
    }

    pub fn load_at(&self, input: &Input, depth: Depth) -> Result<Loaded> {
        let mut catalog = input.catalog()?;
        let given = self.provider.as_deref();
        let provider = given
            .map(|given| catalog.resolve_provider(given))
            .transpose()?;
        let loaded = input.load_with(catalog, depth)?;
        Ok(Loaded {
            provider,
            model: self.model.clone(),
            ..loaded
        })
    }
}
