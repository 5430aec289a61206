use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};

use super::input::Input;
use super::output::{self, Output};
use crate::analysis::overview::overview;
use crate::read::Depth;
use crate::report::{Figure, Page, chart, html, markdown, view};

/// What was spent, saved and wasted, and which changes are worth most?
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cachereplay report\n  \
    cachereplay report --demo -o report.html\n  \
    cachereplay report --since 2026-06-01 --anonymize -o june.html\n  \
    cachereplay report calls.jsonl -o report.md")]
pub struct Args {
    /// Write the whole report, as a page (.html) or as Markdown (.md)
    #[arg(short = 'o', long = "output", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Document::at))]
    document: Option<Document>,
    /// Replace the names of projects and sessions, and leave out paths
    #[arg(long)]
    anonymize: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone)]
struct Document {
    path: PathBuf,
    write: fn(&mut dyn Write, &Page) -> io::Result<()>,
}

impl Document {
    fn at(path: PathBuf) -> Result<Document, &'static str> {
        match &*extension(&path) {
            "html" | "htm" => Ok(Document { path, write: html::write }),
            "md" | "markdown" => Ok(Document { path, write: markdown::write }),
            _ => Err("the name must end in .html or .md; --json prints JSON"),
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Args {
    pub fn run(self) -> Result<()> {
        let loaded = self.input.load(Depth::Text)?;
        let mut overview = overview(&loaded.selection())?;
        overview.warnings = loaded.warnings(&overview.warnings);
        if self.anonymize {
            overview.anonymize();
        }
        let saved = self.document.map(|Document { path, write }| {
            output::save(&path, &loaded.files, |out| write(out, &view::overview::whole(&overview)))
                .map(|()| path)
        });
        let saved = saved.transpose()?;
        self.output.show(&overview, &overview.warnings, |overview| {
            view::overview::summary(overview, saved.as_deref())
        })
    }
}

/// The charts of another command.
#[derive(clap::Args)]
pub struct Plot {
    /// Also draw the result in this file
    #[arg(long, value_name = "FILE.svg", value_parser = PathBufValueParser::new().try_map(svg))]
    plot: Option<PathBuf>,
}

fn svg(path: PathBuf) -> Result<PathBuf, &'static str> {
    if extension(&path) == "svg" { Ok(path) } else { Err("the name must end in .svg") }
}

impl Plot {
    pub fn save(&self, inputs: &[PathBuf], figures: impl FnOnce() -> Vec<Figure>) -> Result<()> {
        let Some(path) = &self.plot else { return Ok(()) };
        let figures = figures();
        anyhow::ensure!(
            !figures.is_empty(),
            "nothing to plot: these logs have no prices and no gaps"
        );
        output::save(path, inputs, |out| chart::write(out, &figures))?;
        output::say(&format!("Wrote {}", path.display()));
        Ok(())
    }
}
