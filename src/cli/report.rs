use std::path::PathBuf;

use anyhow::Result;
use cachereplay::{Depth, Format};
use clap::builder::{PathBufValueParser, TypedValueParser};

use super::input::Input;
use super::output::{Output, extension};

/// What was spent, how much of it can be saved, and how?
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
    format: Format,
}

impl Document {
    fn at(path: PathBuf) -> Result<Document, &'static str> {
        match &*extension(&path) {
            "html" | "htm" => Ok(Document {
                path,
                format: Format::Html,
            }),
            "md" | "markdown" => Ok(Document {
                path,
                format: Format::Markdown,
            }),
            _ => Err("the name must end in .html or .md; --json prints JSON"),
        }
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut report = self.input.load(Depth::Text)?.analysis().report()?;
        if self.anonymize {
            report = report.anonymize();
        }
        if let Some(Document { path, format }) = self.document {
            report.save(path, format)?;
        }
        self.output.show(&report)
    }
}
