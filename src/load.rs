//! Reading logs into a trace: the one way in, for the command line and the library alike.

use std::path::{Path, PathBuf};

use crate::calibrate::calibrate;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::infer::{self, LayerRules};
use crate::read::{self, ContentStore, Depth, Progress, Source, Tables};
use crate::trace::Trace;
use crate::warning::Warning;

pub(crate) struct Loader<'a> {
    pub catalog: &'a Catalog,
    pub depth: Depth,
    pub strict: bool,
    pub layers: LayerRules,
    pub tables: Tables,
    pub progress: &'a dyn Progress,
}

impl<'a> Loader<'a> {
    pub fn new(catalog: &'a Catalog) -> Loader<'a> {
        Loader {
            catalog,
            depth: Depth::default(),
            strict: false,
            layers: LayerRules::default(),
            tables: Tables::default(),
            progress: &(),
        }
    }

    pub fn paths(&self, paths: &[PathBuf]) -> Result<Trace> {
        let mut warnings = Vec::new();
        let sources = read::find(paths, &mut warnings)?;
        self.sources(sources, warnings)
    }

    pub fn sources(&self, sources: Vec<Source>, mut warnings: Vec<Warning>) -> Result<Trace> {
        let store = &ContentStore::new(self.depth);
        let bills_only = self.depth == Depth::Bills;
        let Loader { catalog, strict, progress, .. } = *self;
        let context = read::Context {
            bills_only: bills_only && !strict,
            strict,
            tables: &self.tables,
            store,
            progress,
        };
        let logs = read::read_all(sources, &context, &mut warnings)?;
        let (mut trace, bodies) = infer::trace(
            logs,
            &infer::Context { catalog, store, layers: &self.layers, bills_only },
        )?;
        if !bills_only {
            calibrate(&mut trace, &bodies, catalog)?;
        }
        trace.warnings.splice(0..0, warnings);
        Ok(trace)
    }
}

impl Trace {
    /// Reads files and folders of logs, in any mix of formats. Bad lines and files become
    /// [`warnings`](Trace::warnings); only a missing path is an error.
    pub fn read(paths: &[impl AsRef<Path>], catalog: &Catalog) -> Result<Trace> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Loader::new(catalog).paths(&paths)
    }

    /// Reads one log that is already in memory. Warnings call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>, catalog: &Catalog) -> Result<Trace> {
        Loader::new(catalog).sources(vec![Source::in_memory(name, bytes.into())], Vec::new())
    }
}
