//! Reading logs into a trace: the one way in, for the command line and the library alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::calibrate::calibrate;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::generate::Sample;
use crate::infer::{self, LayerRules};
use crate::read::{self, Columns, ContentStore, Depth, Log, LoggedCall, Source, Tables};
use crate::strategy::Profile;
use crate::trace::{RequestId, Trace};
use crate::warning::{Warning, WarningKind};
use crate::zone::TimeZone;

/// Reads a [`Trace`], with options. [`Trace::read`] does the same without any.
#[must_use]
pub struct Loader<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) depth: Depth,
    pub(crate) strict: bool,
    pub(crate) layers: LayerRules,
    pub(crate) profile: Option<Arc<Profile>>,
    pub(crate) tables: Tables,
    pub(crate) progress: Box<dyn Fn(u64, u64) + Sync + 'a>,
    /// The layer and profile files, which no output may replace.
    pub(crate) settings_files: Vec<PathBuf>,
}

impl<'a> Loader<'a> {
    /// A loader that keeps all that any analysis needs, and takes dates as UTC.
    pub fn new(catalog: &'a Catalog) -> Loader<'a> {
        Loader {
            catalog,
            depth: Depth::default(),
            strict: false,
            layers: LayerRules::default(),
            profile: None,
            tables: Tables::default(),
            progress: Box::new(|_, _| {}),
            settings_files: Vec::new(),
        }
    }

    /// Keeps less of the logs, which is quicker. An analysis that needs more then fails.
    pub fn depth(self, depth: Depth) -> Self {
        Loader { depth, ..self }
    }

    /// Checks every line, and makes a bad line or file an error in place of a warning.
    pub fn strict(self, strict: bool) -> Self {
        Loader { strict, ..self }
    }

    /// Names the parts of the system prompt by the rules of a layer file.
    pub fn layers(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.layers = LayerRules::read(path.as_ref())?;
        self.settings_files.push(path.as_ref().to_owned());
        Ok(self)
    }

    /// Replaces the system prompt by the layers that a profile describes.
    pub fn profile(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.profile = Some(Arc::new(Profile::read(path.as_ref())?));
        self.settings_files.push(path.as_ref().to_owned());
        Ok(self)
    }

    /// Says what the headers of usage tables mean.
    pub fn columns(mut self, columns: Columns) -> Self {
        self.tables.columns = columns;
        self
    }

    /// Sets the zone in which a usage table's dates begin.
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.tables.zone = zone.0;
        self
    }

    /// Calls `report`, from any thread, with the bytes read so far and the bytes in all.
    pub fn progress(self, report: impl Fn(u64, u64) + Sync + 'a) -> Self {
        Loader {
            progress: Box::new(report),
            ..self
        }
    }

    /// The folders and files in which coding agents keep their logs on this machine. The error
    /// lists the places that were tried, if none exists.
    pub fn agent_logs() -> Result<Vec<PathBuf>> {
        let (found, missing): (Vec<_>, Vec<_>) = read::default_locations()
            .into_iter()
            .partition(|path| path.exists());
        if found.is_empty() {
            let tried: String = missing
                .iter()
                .map(|path| format!("\n  {}", path.display()))
                .collect();
            return Err(Error::Invalid(format!(
                "found no logs. Give their path, or try --demo. Looked in:{tried}"
            )));
        }
        Ok(found)
    }

    /// Reads files and folders of logs, in any mix of formats. The path `-` is standard input.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<Trace> {
        self.build(self.read_paths(paths)?)
    }

    /// Reads one log that is already in memory. Warnings call it `name`.
    pub fn read_bytes(&self, name: &str, bytes: impl Into<Vec<u8>>) -> Result<Trace> {
        self.sources(vec![Source::in_memory(name, bytes.into())], Vec::new())
    }

    /// Reads a synthetic sample.
    pub fn read_sample(&self, sample: Sample) -> Result<Trace> {
        let source = Source::in_memory(&sample.file_name(), sample.standard().into_bytes());
        let message = format!("this is the synthetic sample {sample}, not real traffic");
        self.sources(vec![source], vec![Warning::new(WarningKind::Demo, message)])
    }

    /// Builds a trace from calls that a program has at hand, in any order. A bad call is an error.
    pub fn read_calls(&self, calls: impl IntoIterator<Item = LoggedCall>) -> Result<Trace> {
        let store = ContentStore::new(self.depth);
        let log = read::log_of_calls(calls, &store)?;
        for record in &log.records {
            if let Some(name) = &record.provider
                && let Err(unknown) = self.catalog.provider(name)
            {
                return Err(Error::Invalid(format!("call {}: {unknown}", record.line)));
            }
        }
        self.build(Logs {
            logs: vec![log],
            store,
            files: Vec::new(),
            warnings: Vec::new(),
        })
    }

    pub(crate) fn read_paths(&self, paths: &[impl AsRef<Path>]) -> Result<Logs> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let mut warnings = Vec::new();
        let sources = read::find(&paths, &mut warnings)?;
        self.read_sources(sources, warnings)
    }

    pub(crate) fn sources(&self, sources: Vec<Source>, warnings: Vec<Warning>) -> Result<Trace> {
        self.build(self.read_sources(sources, warnings)?)
    }

    pub(crate) fn read_sources(
        &self,
        sources: Vec<Source>,
        mut warnings: Vec<Warning>,
    ) -> Result<Logs> {
        let store = ContentStore::new(self.depth);
        let total: u64 = sources.iter().map(|source| source.bytes).sum();
        let done = AtomicU64::new(0);
        let context = read::Context {
            bills_only: self.depth == Depth::Bills && !self.strict,
            strict: self.strict,
            tables: &self.tables,
            store: &store,
            progress: &|bytes| {
                (self.progress)(done.fetch_add(bytes, Ordering::Relaxed) + bytes, total)
            },
        };
        let (logs, files) = read::read_all(sources, &context, &mut warnings)?;
        Ok(Logs {
            logs,
            store,
            files,
            warnings,
        })
    }

    pub(crate) fn build(&self, read: Logs) -> Result<Trace> {
        let context = infer::Context {
            catalog: self.catalog,
            store: &read.store,
            layers: &self.layers,
            bills_only: self.depth == Depth::Bills,
        };
        let (mut trace, bodies) = infer::trace(read.logs, &context)?;
        trace.warnings.splice(0..0, read.warnings);
        self.finisher(read.files)
            .finish(trace, &bodies, self.catalog)
    }

    /// `logs` are the files that were read.
    pub(crate) fn finisher(&self, logs: Vec<PathBuf>) -> Finisher {
        Finisher {
            depth: self.depth,
            profile: self.profile.clone(),
            files: Arc::from_iter(logs.into_iter().chain(self.settings_files.clone())),
            layer_files: Arc::from(self.settings_files.clone()),
        }
    }
}

/// What has been read, before it is one trace.
pub(crate) struct Logs {
    pub logs: Vec<Log>,
    store: ContentStore,
    pub files: Vec<PathBuf>,
    pub warnings: Vec<Warning>,
}

/// The steps of loading that come after the logs' facts are a trace. Shards take them later.
pub(crate) struct Finisher {
    pub depth: Depth,
    profile: Option<Arc<Profile>>,
    pub files: Arc<[PathBuf]>,
    layer_files: Arc<[PathBuf]>,
}

impl Finisher {
    /// `bodies` are the requests that came with one.
    pub fn finish(
        &self,
        mut trace: Trace,
        bodies: &[RequestId],
        catalog: &Catalog,
    ) -> Result<Trace> {
        if self.depth > Depth::Bills {
            calibrate(&mut trace, bodies, catalog)?;
            if let Some(profile) = &self.profile {
                profile.apply(&mut trace);
            }
        }
        trace.depth = self.depth;
        trace.files = self.files.clone();
        trace.layer_files = self.layer_files.clone();
        Ok(trace)
    }
}

impl Trace {
    /// Reads files and folders of logs, in any mix of formats. Bad lines and files become
    /// [`warnings`](Trace::warnings); only a missing path is an error.
    pub fn read(paths: &[impl AsRef<Path>], catalog: &Catalog) -> Result<Trace> {
        Loader::new(catalog).read(paths)
    }

    /// Reads one log that is already in memory. Warnings call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>, catalog: &Catalog) -> Result<Trace> {
        Loader::new(catalog).read_bytes(name, bytes)
    }
}
