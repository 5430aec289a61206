//! Some rows of a table or lines of a log, as a cluster hands them to one of its tasks.

use super::record::Refusal;
use super::{Context, Log, Source, calls, format_of, report_bad_lines, table};
use crate::error::{Error, Result};
use crate::warning::Warning;

/// Its format is said, since a few rows may not show what the whole is.
#[derive(Clone, Copy)]
pub enum Batch<'a> {
    /// Rows of a usage table, as Parquet.
    Table(&'a [u8]),
    /// Lines of a request log, each with its line break.
    Lines(&'a [u8]),
}

impl Batch<'_> {
    fn source(self, name: &str) -> Source {
        let (Batch::Table(bytes) | Batch::Lines(bytes)) = self;
        Source::in_memory(name, bytes.to_vec())
    }

    /// The name of the format that a file of these bytes would be read as, if that is another.
    pub(crate) fn other_format(self, context: &Context<'_>) -> Option<&'static str> {
        let own = match self {
            Batch::Table(_) => table::PARQUET.name,
            Batch::Lines(_) => calls::batch::FORMAT_NAME,
        };
        let mut input = self.source("").open(context.progress).ok()?;
        Some(format_of(&mut input, context)?.name).filter(|&name| name != own)
    }

    /// Its log, whose warnings include that of its bad lines. Messages call it `name`.
    pub(crate) fn read(self, name: &str, context: &Context<'_>) -> Result<(Log, Vec<Warning>)> {
        let failure = |reason: String| Error::Invalid(format!("{name}: {reason}"));
        let opened = self.source(name).open(context.progress);
        let input = opened.map_err(|cause| failure(cause.to_string()))?;
        let mut log = match self {
            Batch::Table(_) => (table::PARQUET.read)(input, context),
            Batch::Lines(_) => calls::batch::read(input, context),
        };
        match (log.refusal.take(), log.bad_lines.stopped.take()) {
            (Some(Refusal::Unrelated), _) => {
                let reason = "its columns are no usage table's. Say what they hold with --columns";
                return Err(failure(reason.to_owned()));
            }
            (Some(Refusal::Unreadable(reason)), _) | (_, Some((_, reason))) => {
                return Err(failure(reason));
            }
            (None, None) => {}
        }
        log.path = name.into();
        let mut warnings = std::mem::take(&mut log.warnings);
        report_bad_lines(std::slice::from_ref(&log), context.strict, &mut warnings)?;
        Ok((log, warnings))
    }
}
