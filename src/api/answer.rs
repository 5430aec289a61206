//! A result, and the forms in which it can be written.

use std::fmt;
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::figures::{Layout, Optimum, Report};
use super::save::{Content, save};
use crate::analysis::unpriced::Shares;
use crate::analysis::{
    capacity, check, compare, context, cost, explain, layers, optimize, overview, simulation, ttl,
    validate,
};
use crate::error::{Error, Result};
use crate::report::{Figure, Page, chart, html, markdown, terminal, view};
use crate::warning::Warning;
use crate::zone::TimeZone;

/// Keys are only ever added under one schema number.
const SCHEMA: u32 = 1;
/// How many items a page lists, unless it is asked for all.
const MISSES_SHOWN: usize = 5;
const REQUESTS_SHOWN: usize = 15;

/// A form in which an [`Answer`] can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// What the command prints.
    Text,
    /// The same, with a terminal's codes for bold and dim.
    StyledText,
    /// What the command prints with `--json`.
    Json,
    /// One page that loads nothing. That of a report is the whole report.
    Html,
    /// The same for a pull request, with a table in place of each chart.
    Markdown,
    /// The charts of `ttl`, `context` or `compare`.
    Svg,
}

/// The result of a command. It owns its data, and dereferences to its [headline
/// figures](crate::figures). It displays as the command's text, and serialises as its JSON.
pub struct Answer<T> {
    figures: T,
    detail: Box<Detail>,
    warnings: Vec<Warning>,
    /// What was found for the models that have no price.
    shares: Option<Shares>,
    pub(super) zone: TimeZone,
    /// The files that it was made from, which no output may replace.
    pub(super) inputs: Vec<PathBuf>,
    lists_all: bool,
    /// Where the whole report or the best strategy was saved, for the text to mention.
    saved: Option<PathBuf>,
}

/// All that an analysis found.
#[derive(Serialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "an answer holds one, in a box")]
pub(super) enum Detail {
    Cost(cost::Cost),
    Ttl(ttl::TtlReport),
    Context(context::ContextReport),
    Explanation(explain::Explanation),
    Verdict(check::Verdict),
    Comparison(compare::Comparison),
    Optimum(optimize::Optimum),
    Validation(validate::Validation),
    Layers(layers::Layout),
    Simulation(simulation::Simulation),
    Curve(capacity::Curve),
    Report(overview::Overview),
    /// A small result, which was rendered at once so that it need not borrow the catalog.
    Rendered {
        #[serde(flatten)]
        json: Value,
        #[serde(skip)]
        page: Page,
        /// The TOML of one provider or preset, which as text is shown in place of the page.
        #[serde(skip)]
        toml: Option<String>,
    },
}

impl<T> Answer<T> {
    pub(super) fn new(figures: T, detail: Detail, warnings: Vec<Warning>) -> Answer<T> {
        Answer {
            figures,
            detail: Box::new(detail),
            warnings,
            shares: None,
            zone: TimeZone::default(),
            inputs: Vec::new(),
            lists_all: false,
            saved: None,
        }
    }

    pub(super) fn and_shares(self, shares: Option<Shares>) -> Answer<T> {
        Answer { shares, ..self }
    }

    /// What was skipped or assumed, in reading the logs and in the analysis.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Lists every miss or request in the text too, as the JSON always does.
    #[must_use]
    pub fn list_all(self, lists_all: bool) -> Answer<T> {
        Answer { lists_all, ..self }
    }

    /// Writes the answer. Text leaves out the warnings.
    pub fn write(&self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        match (format, &*self.detail) {
            (
                Format::Text | Format::StyledText,
                Detail::Rendered {
                    toml: Some(toml), ..
                },
            ) => out.write_all(toml.as_bytes()),
            (Format::Text, _) => terminal::write(out, &self.page(), false),
            (Format::StyledText, _) => terminal::write(out, &self.page(), true),
            (Format::Json, _) => {
                serde_json::to_writer_pretty(&mut *out, self)?;
                writeln!(out)
            }
            (Format::Html, _) => html::write(out, &self.document()),
            (Format::Markdown, _) => markdown::write(out, &self.document()),
            (Format::Svg, _) => chart::write(out, &self.charts().map_err(io::Error::other)?),
        }
    }

    /// Writes the answer to a file, whole or not at all. It never replaces a log or an input.
    pub fn save(&mut self, path: impl AsRef<Path>, format: Format) -> Result<()> {
        let path = path.as_ref();
        if format == Format::Svg {
            self.charts()?;
        }
        save(path, Content::Result, &self.inputs, |out| {
            self.write(out, format)
        })?;
        if let (Detail::Report(_), Format::Html | Format::Markdown) = (&*self.detail, format) {
            self.saved = Some(path.to_owned());
        }
        Ok(())
    }

    fn page(&self) -> Page {
        let page = self.page_in_dollars();
        match &*self.detail {
            // A report places the shares itself.
            Detail::Report(_) => page,
            _ => self.with_shares(page),
        }
    }

    /// Shares come last, unless they are about most of the tokens.
    fn with_shares(&self, mut page: Page) -> Page {
        if let Some(shares) = &self.shares {
            let at = if shares.is_most { 0 } else { page.items.len() };
            page.items.splice(at..at, view::shares(shares).items);
        }
        page
    }

    fn page_in_dollars(&self) -> Page {
        let zone = &self.zone.0;
        let shown = |few| if self.lists_all { usize::MAX } else { few };
        match &*self.detail {
            Detail::Cost(cost) => view::cost(cost, zone),
            Detail::Ttl(report) => view::ttl(report),
            Detail::Context(report) => view::context::page(report, zone),
            Detail::Explanation(found) => view::explain(found, shown(MISSES_SHOWN), zone),
            Detail::Verdict(verdict) => view::check(verdict),
            Detail::Comparison(comparison) => view::compare(comparison),
            Detail::Optimum(optimum) => {
                let mut page = view::optimize(optimum);
                page.text(match &self.saved {
                    Some(path) => {
                        format!("Wrote {0}; replay it with --strategy {0}.", path.display())
                    }
                    None => "-o FILE writes this as a strategy file.".to_owned(),
                });
                if let Some(planning) = &optimum.planning {
                    page.text(view::planning(planning));
                }
                page
            }
            Detail::Validation(validation) => view::validate(validation),
            Detail::Layers(layout) => {
                let mut page = view::layers(layout);
                if let Some(path) = &self.saved {
                    page.text(format!(
                        "Wrote {0}; use it with --layers {0}.",
                        path.display()
                    ));
                } else if !layout.layers.is_empty() {
                    page.note("-o FILE writes a layer file, in which you can rename layers and mark them fresh or pinned.");
                }
                page
            }
            Detail::Simulation(replay) => view::simulation(replay, shown(REQUESTS_SHOWN), zone),
            Detail::Curve(curve) => view::curve(curve),
            Detail::Report(overview) => {
                view::overview::summary(overview, self.shares.as_ref(), self.saved.as_deref())
            }
            Detail::Rendered { page, .. } => page.clone(),
        }
    }

    fn document(&self) -> Page {
        match &*self.detail {
            Detail::Report(overview) => view::overview::whole(overview, self.shares.as_ref()),
            _ => self.page(),
        }
    }

    fn charts(&self) -> Result<Vec<Figure>> {
        let charts = match &*self.detail {
            Detail::Ttl(report) => view::overview::ttl_figures(report),
            Detail::Context(report) => view::context::figures(report),
            Detail::Comparison(comparison) => view::overview::compare_figures(comparison),
            _ => {
                return Err(Error::Invalid(
                    "only `ttl`, `context` and `compare` have charts".to_owned(),
                ));
            }
        };
        if charts.is_empty() {
            let message = "nothing to plot: these logs have no prices and no gaps";
            return Err(Error::Invalid(message.to_owned()));
        }
        Ok(charts)
    }
}

impl Answer<Optimum> {
    /// Writes the strategy file, with the same care as [`save`](Answer::save).
    pub fn save_strategy(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        save(path, Content::Result, &self.inputs, |out| {
            out.write_all(self.strategy.as_bytes())
        })?;
        self.saved = Some(path.to_owned());
        Ok(())
    }
}

impl Answer<Layout> {
    /// Writes the layer file, with the same care as [`save`](Answer::save).
    pub fn save_layers(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        save(path, Content::Result, &self.inputs, |out| {
            out.write_all(self.file.as_bytes())
        })?;
        self.saved = Some(path.to_owned());
        Ok(())
    }
}

impl Answer<Report> {
    /// Numbers the projects and sessions in place of their names, and leaves out paths.
    #[must_use]
    pub fn anonymize(mut self) -> Answer<Report> {
        if let Detail::Report(overview) = &mut *self.detail {
            overview.warnings = self.warnings;
            overview.anonymize();
            self.warnings = std::mem::take(&mut overview.warnings);
            overview.warnings = Warning::fold(&self.warnings);
        }
        self
    }
}

impl<T> Deref for Answer<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.figures
    }
}

impl<T> Serialize for Answer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Envelope<'a> {
            schema: u32,
            warnings: &'a [Warning],
            #[serde(flatten)]
            detail: &'a Detail,
            #[serde(skip_serializing_if = "Option::is_none")]
            unpriced_shares: Option<&'a Shares>,
        }
        Envelope {
            schema: SCHEMA,
            warnings: &self.warnings,
            detail: &self.detail,
            unpriced_shares: self.shares.as_ref(),
        }
        .serialize(serializer)
    }
}

impl<T> fmt::Display for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text, Format::Text)
            .map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl<T: fmt::Debug> fmt::Debug for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.figures.fmt(f)
    }
}
