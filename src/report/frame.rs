//! The ledger as a polars frame, and that frame as CSV or Parquet.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;

use polars::prelude::{
    Column, CsvWriter, DataFrame, Int64Chunked, IntoColumn, ParquetWriter, SerWriter, TimeUnit,
    TimeZone,
};
use regex::Regex;

use crate::analysis::entries::{Entry, entries};
use crate::analysis::{Filter, Selection};
use crate::error::{Error, Result};
use crate::replay::Replay;
use crate::text::pattern;
use crate::units::{Money, Tokens, Usage};

/// Columns may be added under one version; none is renamed or changes its meaning.
const SCHEMA: i32 = 1;

/// Who reads a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Program,
    /// It takes times as text, and would take some names for formulas.
    Spreadsheet,
}

impl Replay<'_> {
    /// Runs the replay, and gives a row for each request, billed beside simulated. The columns are
    /// those that `cachereplay export` writes.
    pub fn frame(&self) -> Result<DataFrame> {
        let mut selection = Selection::new(self.trace, self.catalog, &Filter::default());
        selection.scope = self.scope;
        frame(&entries(&selection, &self.run()?)?, Reader::Program)
            .map_err(|cause| Error::Invalid(cause.to_string()))
    }
}

pub fn csv(out: &mut (dyn Write + Send), entries: &[Entry<'_>]) -> io::Result<()> {
    let mut writer = CsvWriter::new(out).with_float_scientific(Some(false));
    Ok(writer.finish(&mut frame(entries, Reader::Spreadsheet)?)?)
}

pub fn parquet(out: &mut (dyn Write + Send), entries: &[Entry<'_>]) -> io::Result<()> {
    ParquetWriter::new(out).finish(&mut frame(entries, Reader::Program)?)?;
    Ok(())
}

fn frame<'a>(entries: &[Entry<'a>], reader: Reader) -> io::Result<DataFrame> {
    let text = |name: &str, of: for<'r> fn(&'r Entry<'a>) -> Option<&'r str>| {
        let cell = |text| {
            if reader == Reader::Spreadsheet {
                escape_formula(text)
            } else {
                text.into()
            }
        };
        let cells: Vec<Option<Cow<'_, str>>> =
            entries.iter().map(|row| of(row).map(cell)).collect();
        Column::new(name.into(), cells)
    };
    let number = |name: &str, of: &dyn Fn(&Entry<'a>) -> Option<f64>| {
        Column::new(name.into(), entries.iter().map(of).collect::<Vec<_>>())
    };
    let mut columns = vec![
        Column::new("schema".into(), vec![SCHEMA; entries.len()]),
        text("id", |row| Some(&row.request.id)),
        times(entries, reader),
        number("gap_seconds", &|row| {
            row.request.gap.map(|gap| gap.millis() as f64 / 1e3)
        }),
        text("session", |row| Some(&row.thread.session)),
        text("thread", |row| row.thread.branch.as_deref()),
        text("agent", |row| Some(row.thread.agent.name())),
        text("project", |row| row.thread.project.as_deref()),
        text("user", |row| row.thread.user.as_deref()),
        text("client", |row| Some(&row.thread.client)),
        text("version", |row| row.request.version.as_deref()),
        text("provider", |row| Some(&row.route.provider)),
        text("model", |row| Some(&row.route.model)),
        text("service_tier", |row| row.request.tariff.service_tier()),
        text("speed", |row| row.request.tariff.fast.then_some("fast")),
        text("inference_geo", |row| {
            row.request.tariff.regional.then_some("us")
        }),
        Column::new(
            "apart".into(),
            entries.iter().map(is_apart).collect::<Vec<_>>(),
        ),
    ];
    columns.extend(counts(
        entries,
        "",
        |row| row.request.billed,
        |row| row.request.adds_to_cache_totals(),
    ));
    columns.push(number("usd", &|row| row.billed_usd.map(Money::usd)));
    columns.extend(counts(
        entries,
        "simulated_",
        |row| Some(row.simulated),
        |_| true,
    ));
    columns.push(number("simulated_usd", &|row| {
        row.simulated_usd.map(Money::usd)
    }));
    let causes = entries.iter().map(|row| Some(row.cause?.to_string()));
    columns.extend([
        Column::new("cause".into(), causes.collect::<Vec<_>>()),
        text("layer", |row| row.layer.as_deref()),
        number("lost_usd", &|row| row.lost_usd.map(Money::usd)),
    ]);
    Ok(DataFrame::new(entries.len(), columns)?)
}

/// Whether the bill is no prompt of a conversation: a call on the side, or a sum of many.
fn is_apart(row: &Entry<'_>) -> bool {
    row.request.extra_usage.is_some() && row.request.size.is_zero()
}

fn times(entries: &[Entry<'_>], reader: Reader) -> Column {
    let times = entries.iter().map(|row| row.request.billed_at);
    if reader == Reader::Spreadsheet {
        let cells: Vec<_> = times.map(|time| Some(time?.to_string())).collect();
        return Column::new("time".into(), cells);
    }
    let millis: Int64Chunked = times.map(|time| Some(time?.unix_millis())).collect();
    let named = millis.with_name("time".into());
    named
        .into_datetime(TimeUnit::Milliseconds, Some(TimeZone::UTC))
        .into_column()
}

/// The cache's three columns are empty where a row does not know them.
fn counts(
    entries: &[Entry<'_>],
    prefix: &str,
    of: fn(&Entry<'_>) -> Option<Usage>,
    knows_cache: fn(&Entry<'_>) -> bool,
) -> [Column; 5] {
    let column = |name: &str, is_known: fn(&Entry<'_>) -> bool, part: fn(Usage) -> Tokens| {
        let usages = entries
            .iter()
            .map(|row| if is_known(row) { of(row) } else { None });
        let cells = usages.map(|usage| i64::try_from(part(usage?).0).ok());
        Column::new(format!("{prefix}{name}").into(), cells.collect::<Vec<_>>())
    };
    [
        column("uncached", |_| true, |usage| usage.uncached),
        column("read", knows_cache, |usage| usage.read),
        column("write_short", knows_cache, |usage| usage.write_short),
        column("write_long", knows_cache, |usage| usage.write_long),
        column("output", |_| true, |usage| usage.output),
    ]
}

/// A name that no spreadsheet takes for a formula, even after trimming it or splitting it at
/// another separator.
fn escape_formula(name: &str) -> Cow<'_, str> {
    static FORMULA: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(^|[;\t\r\n])([[\s"]&&[^\t\r\n]]*[-=+@])"#));
    FORMULA.replace_all(name, "$1'$2")
}
