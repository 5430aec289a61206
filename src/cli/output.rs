//! Results to stdout or a chart, and everything else to stderr.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cachereplay::{Answer, Error, Format, Warning};
use clap::builder::{PathBufValueParser, TypedValueParser};

#[derive(clap::Args)]
pub struct Output {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Output {
    pub fn show<T>(&self, answer: &Answer<T>) -> Result<()> {
        warn(answer.warnings());
        let allows_color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let format = if self.json {
            Format::Json
        } else if allows_color && io::stdout().is_terminal() {
            Format::StyledText
        } else {
            Format::Text
        };
        print(|out| answer.write(out, format))
    }
}

#[derive(clap::Args)]
pub struct Plot {
    /// Also draw the result in this file
    #[arg(long, value_name = "FILE.svg", value_parser = PathBufValueParser::new().try_map(svg))]
    pub plot: Option<PathBuf>,
}

impl Plot {
    pub fn save<T>(&self, answer: &mut Answer<T>) -> Result<()> {
        if let Some(path) = &self.plot {
            answer.save(path, Format::Svg)?;
            say(&format!("Wrote {}", path.display()));
        }
        Ok(())
    }
}

fn svg(path: PathBuf) -> Result<PathBuf, &'static str> {
    if extension(&path) == "svg" {
        Ok(path)
    } else {
        Err("the name must end in .svg")
    }
}

pub fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out)
        .and_then(|()| out.flush())
        .context("cannot write the result")
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(Error::Write { cause, .. }) => Some(cause),
        _ => error.downcast_ref(),
    };
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn warn(warnings: &[Warning]) {
    // A doubt about the totals themselves comes last, next to them.
    let (doubts, notes): (Vec<_>, Vec<_>) = Warning::fold(warnings)
        .into_iter()
        .partition(|warning| warning.code == "possible_copies");
    notes
        .iter()
        .for_each(|note| say(&format!("note: {}", note.message)));
    doubts
        .iter()
        .for_each(|doubt| say(&format!("warning: {}", doubt.message)));
}

pub fn say(text: &str) {
    // The library's messages are safe for a terminal already, but a file's name may not be.
    let text = text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{text}");
}
