//! Errors and warnings, as Python gets them.

use std::fmt::Display;

use cachereplay::Warning;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    cachereplay,
    Error,
    PyException,
    "Why no result could be given. The message says where, and what to try."
);

/// An error's message, which `?` turns into an exception.
#[derive(Clone)]
pub struct Failure(pub String);

pub type Result<T> = std::result::Result<T, Failure>;

pub fn failure(message: impl Display) -> Failure {
    Failure(message.to_string())
}

impl From<cachereplay::Error> for Failure {
    fn from(error: cachereplay::Error) -> Failure {
        failure(error)
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(message): Failure) -> PyErr {
        Error::new_err(message)
    }
}

/// The code and message of each warning.
pub type Notes = Vec<(&'static str, String)>;

/// One note for each kind of warning, as the command prints them.
pub fn notes(warnings: &[Warning]) -> Notes {
    Warning::fold(warnings)
        .into_iter()
        .map(|warning| (warning.code, warning.message))
        .collect()
}
