//! The answer of any analysis.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cachereplay::figures::{Layout, Optimum};
use cachereplay::{Format, Warning};
use pyo3::prelude::*;

use crate::failure::{Notes, Result, failure};

/// What the library's answers have in common, whatever their figures.
pub trait AnyAnswer: Any + Send {
    fn warnings(&self) -> &[Warning];
    fn write(&self, out: &mut Vec<u8>, format: Format) -> io::Result<()>;
    fn save(&mut self, path: &Path, format: Format) -> Result<()>;
}

impl<T: Send + 'static> AnyAnswer for cachereplay::Answer<T> {
    fn warnings(&self) -> &[Warning] {
        self.warnings()
    }

    fn write(&self, out: &mut Vec<u8>, format: Format) -> io::Result<()> {
        self.write(out, format)
    }

    fn save(&mut self, path: &Path, format: Format) -> Result<()> {
        Ok(self.save(path, format)?)
    }
}

#[pyclass(frozen, module = "cachereplay._native")]
pub struct Answer {
    answer: Mutex<Box<dyn AnyAnswer>>,
    /// The warnings that reading the logs had not given already.
    #[pyo3(get)]
    notes: Notes,
}

#[pymethods]
impl Answer {
    /// The answer as the text of a file with this extension.
    fn render(&self, py: Python<'_>, extension: &str) -> Result<String> {
        py.detach(|| {
            let mut text = Vec::new();
            let written = self.lock().write(&mut text, format(extension)?);
            written.map_err(failure)?;
            String::from_utf8(text).map_err(failure)
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        py.detach(|| match &*extension.to_string_lossy() {
            "toml" => save_settings(&mut **self.lock(), &path),
            other => self.lock().save(&path, format(other)?),
        })
    }
}

impl Answer {
    pub fn new(answer: Box<dyn AnyAnswer>, notes: Notes) -> Answer {
        Answer {
            answer: Mutex::new(answer),
            notes,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Box<dyn AnyAnswer>> {
        self.answer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn format(extension: &str) -> Result<Format> {
    match extension {
        "txt" => Ok(Format::Text),
        "json" => Ok(Format::Json),
        "html" | "htm" => Ok(Format::Html),
        "md" | "markdown" => Ok(Format::Markdown),
        "svg" => Ok(Format::Svg),
        _ => Err(failure(
            "the name must end in .html, .md, .txt, .json, .svg or .toml",
        )),
    }
}

fn save_settings(answer: &mut dyn Any, path: &Path) -> Result<()> {
    if let Some(optimum) = answer.downcast_mut::<cachereplay::Answer<Optimum>>() {
        return Ok(optimum.save_strategy(path)?);
    }
    if let Some(layout) = answer.downcast_mut::<cachereplay::Answer<Layout>>() {
        return Ok(layout.save_layers(path)?);
    }
    Err(failure("only `optimize` and `layers` write a .toml file"))
}
