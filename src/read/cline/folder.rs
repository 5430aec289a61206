//! The files beside a log, which say what it leaves out. A log is read without them too.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::read::{Input, Source, json};
use crate::trace::Name;

/// The folder that a file lies in.
pub(super) struct Folder(Option<PathBuf>);

impl Folder {
    pub fn of(input: &Input<'_>) -> Folder {
        let file = Path::new(&*input.name).canonicalize().ok();
        Folder(file.and_then(|file| Some(file.parent()?.to_owned())))
    }

    pub fn name(&self) -> Option<Name> {
        Some(self.0.as_ref()?.file_name()?.to_string_lossy().into())
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        let path = Some(self.0.as_ref()?.join(name)).filter(|path| path.is_file())?;
        let source = Source {
            path,
            named: false,
            bytes: 0,
            memory: None,
        };
        source.open(&|_| {}).and_then(Input::whole).ok()
    }

    pub fn parse<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        json::skimmed(&self.bytes(name)?)
    }
}
