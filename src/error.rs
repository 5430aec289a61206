//! What stops a run.

use std::io;
use std::path::{Path, PathBuf};

use crate::text::{one_line, strip_control_chars};

/// Why no result could be given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be opened or read.
    #[error("{}", one_line(&format!("{}: {cause}", path.display())))]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file could not be written. Any earlier file of that name is as it was.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// An input or a setting is wrong. The message says where, and what to try.
    #[error("{}", strip_control_chars(.0))]
    Invalid(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io {
            path: path.to_owned(),
            cause,
        }
    }
}
