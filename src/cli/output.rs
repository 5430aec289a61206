//! Results to stdout or a file, and everything else to stderr.

use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::report::{Page, json, terminal};
use crate::warning::{Warning, WarningKind};

#[derive(clap::Args)]
pub struct Output {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn show<T: Serialize>(
        &self,
        result: &T,
        warnings: &[Warning],
        view: impl FnOnce(&T) -> Page,
    ) -> Result<()> {
        warn(warnings);
        let styled = io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        print(|out| match self.json {
            true => json::write(out, result, warnings),
            false => terminal::write(out, &view(result), styled),
        })
    }
}

pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).context("cannot write the result")
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn warn(warnings: &[Warning]) {
    // A doubt about the totals themselves comes last, next to them.
    let (doubts, notes): (Vec<_>, Vec<_>) =
        warnings.iter().partition(|warning| warning.kind == WarningKind::PossibleCopies);
    notes.iter().for_each(|note| say(&format!("note: {}", note.message)));
    doubts.iter().for_each(|doubt| say(&format!("warning: {}", doubt.message)));
}

pub fn say(text: &str) {
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", terminal::strip_control_chars(text));
}

/// Writes a temporary file and renames it, so that a failure leaves nothing half written.
pub fn save(
    path: &Path,
    inputs: &[PathBuf],
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> Result<()> {
    let real = fs::canonicalize(path).ok();
    if real.is_some() && inputs.iter().any(|input| fs::canonicalize(input).ok() == real) {
        bail!("{} is one of the inputs; choose another name", path.display());
    }
    // A link keeps pointing at its file.
    let target = real.as_deref().unwrap_or(path);
    let replace = || {
        // Renaming would put a file in the place of a device or a pipe.
        if fs::metadata(path).is_ok_and(|meta| !meta.is_file()) {
            let mut stream = BufWriter::new(fs::File::options().write(true).open(path)?);
            return write(&mut stream).and_then(|()| stream.flush());
        }
        let folder = target
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        // Created like any file, so that it gets the usual permissions and not a secret's.
        let mut file = BufWriter::new(
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?,
        );
        if let Ok(old) = fs::metadata(target) {
            file.get_ref().as_file().set_permissions(old.permissions())?;
        }
        write(&mut file)?;
        file.into_inner()?.persist(target)?;
        io::Result::Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
