//! Taking the requests elsewhere: as rows in memory, as a ledger file, or as a text-free trace.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::answer::{Answer, Detail};
use super::save::{Content, save};
use super::{Analysis, figures};
use crate::analysis::Selection;
use crate::analysis::entries::entries;
use crate::analysis::explain::Cause;
use crate::error::{Error, Result};
use crate::report::{Page, stored};
use crate::text::plural;
use crate::trace::{Agent, Depth};
use crate::units::{Duration, Money, Time, Usage};
use crate::warning::Warning;

/// One request's bill, beside its simulation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LedgerRow {
    /// The provider's message id, or else the file and line.
    pub id: String,
    /// When it was billed, if the log says.
    pub time: Option<Time>,
    /// The time since the start of the request before it in its conversation.
    pub gap: Option<Duration>,
    /// The session's id.
    pub session: String,
    /// Whether the main agent or a subagent sent it.
    pub agent: Agent,
    /// The project, if the log names one.
    pub project: Option<String>,
    /// The person, or the label of an exported trace.
    pub user: Option<String>,
    /// The client or the kind of log, such as `claude-code` or `request-log`.
    pub client: String,
    /// The recorded provider.
    pub provider: String,
    /// The recorded model.
    pub model: String,
    /// The billed tokens, if the log has them.
    pub billed: Option<Usage>,
    /// Their cost at list prices, if the model has a price.
    pub billed_usd: Option<Money>,
    /// The simulated tokens, with any pings and summary calls that the strategy adds.
    pub simulated: Usage,
    /// Their cost at list prices, if the model has a price.
    pub simulated_usd: Option<Money>,
    /// Why it missed the cache as recorded. Only a trace read at [`Depth::Text`] gives causes.
    pub cause: Option<Cause>,
    /// The layer that the miss is blamed on, if any.
    pub layer: Option<String>,
    /// What the miss cost over a hit, if the model has a price.
    pub lost_usd: Option<Money>,
}

/// The ledger, and exports. A file is written whole or not at all, and never over an input or a
/// log, other than an earlier export of the same kind.
impl Analysis<'_> {
    /// Runs a replay, and gives a row for each request, in order of time.
    pub fn rows(&self) -> Result<Vec<LedgerRow>> {
        let (selection, ledger) = self.simulate()?;
        let rows = entries(&selection, &ledger)?
            .into_iter()
            .map(|entry| LedgerRow {
                id: entry.request.id.to_string(),
                time: entry.request.billed_at,
                gap: entry.request.gap,
                session: entry.thread.session.to_string(),
                agent: entry.thread.agent,
                project: entry.thread.project.as_deref().map(str::to_owned),
                user: entry.thread.user.as_deref().map(str::to_owned),
                client: entry.thread.client.to_string(),
                provider: entry.route.provider.to_string(),
                model: entry.route.model.to_string(),
                billed: entry.request.billed,
                billed_usd: entry.billed_usd,
                simulated: entry.simulated,
                simulated_usd: entry.simulated_usd,
                cause: entry.cause,
                layer: entry.layer.as_deref().map(str::to_owned),
                lost_usd: entry.lost_usd,
            });
        Ok(rows.collect())
    }

    /// Writes the ledger to a `.csv` or `.parquet` file. It fails without the `polars` feature.
    pub fn export_ledger(&self, path: impl AsRef<Path>) -> Result<Answer<figures::Export>> {
        self.write_ledger(path.as_ref())
    }

    #[cfg(feature = "polars")]
    fn write_ledger(&self, path: &Path) -> Result<Answer<figures::Export>> {
        use crate::report::frame;

        let write = match path
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase()
            .to_str()
        {
            Some("csv") => frame::csv,
            Some("parquet") => frame::parquet,
            _ => return Err(Error::Invalid("name a ledger .csv or .parquet".to_owned())),
        };
        let (selection, ledger) = self.simulate()?;
        let entries = entries(&selection, &ledger)?;
        save(path, Content::Ledger, &self.inputs(), |out| {
            write(out, &entries)
        })?;
        Ok(self.exported(path, &selection, ledger.warnings))
    }

    #[cfg(not(feature = "polars"))]
    fn write_ledger(&self, _: &Path) -> Result<Answer<figures::Export>> {
        let message =
            "this build has no CSV or Parquet; install it with the `polars` feature, the default";
        Err(Error::Invalid(message.to_owned()))
    }

    /// Writes a trace that every command reads back: counts, times, names and hashes, but no text.
    /// `label` becomes the user of every request.
    pub fn export_trace(
        &self,
        path: impl AsRef<Path>,
        label: Option<&str>,
    ) -> Result<Answer<figures::Export>> {
        if self.whole()?.calibration.profiled {
            let message = "a trace holds what was recorded, so export it without a profile";
            return Err(Error::Invalid(message.to_owned()));
        }
        let path = path.as_ref();
        let selection = self.as_recorded(Depth::Prefixes)?;
        save(path, Content::Trace, &self.inputs(), |out| {
            stored::write(out, &selection, label)
        })?;
        Ok(self.exported(path, &selection, Vec::new()))
    }

    fn exported(
        &self,
        path: &Path,
        selection: &Selection<'_>,
        warnings: Vec<Warning>,
    ) -> Answer<figures::Export> {
        let requests = selection.indices.len();
        let mut page = Page::default();
        page.text(format!(
            "Wrote {} to {}.",
            plural(requests, "request"),
            path.display()
        ));
        let json = json!({"file": path.to_string_lossy(), "requests": requests});
        let detail = Detail::Rendered {
            json,
            page,
            toml: None,
        };
        self.answer(figures::Export { requests }, warnings, detail)
    }
}
