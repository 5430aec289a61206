//! From files to records. A format is one file here and one line in [`FORMATS`]; none knows of
//! strategies, providers or prices.

mod body;
mod buffer;
mod calls;
mod claude_code;
mod codex;
mod content_store;
mod cuts;
mod documents;
mod gemini_cli;
mod hashes;
mod hermes;
pub(crate) mod json;
mod lines;
mod opencode;
mod packed;
mod pi;
mod raw;
mod record;
mod skim;
mod source;
mod sqlite;
mod stored;
mod table;
mod usage;
mod usage_report;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub(crate) use body::{PlacedBlock, RawBody};
pub(crate) use content_store::{Body, ContentStore, Fragment, List, MarkedFragment, Place};
use json::Keys;
use rayon::prelude::*;
use record::{BadLines, Refusal};
pub(crate) use record::{
    Bill, HiddenWrites, Identity, Log, Origin, Parent, Prompt, Record, Shares,
};
use source::Input;
pub(crate) use source::{Source, find};
pub(crate) use stored::StoredPrompt;
pub(crate) use table::{Columns, Tables};

use crate::error::{Error, Result};
use crate::text::plural;
use crate::warning::{Warning, WarningKind};

const FORMATS: &[Format] = &[
    stored::FORMAT,
    claude_code::FORMAT,
    codex::FORMAT,
    pi::FORMAT,
    opencode::FORMAT,
    gemini_cli::FORMAT,
    sqlite::FORMAT,
    hashes::mooncake::FORMAT,
    hashes::kv_cache_tester::FORMAT,
    usage_report::FORMAT,
    table::PARQUET,
    table::CSV,
];

fn formats() -> impl Iterator<Item = &'static Format> {
    FORMATS.iter().chain(calls::FORMATS)
}

/// How many of a file's first lines may be unfamiliar before it is given up on.
const LINES_TRIED: usize = 100;

struct Format {
    name: &'static str,
    detector: Detector,
    read: fn(Input<'_>, &Context<'_>) -> Log,
    /// Where its agent keeps it.
    default_locations: &'static [DefaultLocation],
}

/// How a format is recognised.
enum Detector {
    /// By the keys of the file's JSON document, or of one of its first lines.
    Keys(fn(&Keys<'_>) -> bool),
    /// By its first bytes, for what is not JSON.
    Head(fn(&Input<'_>, &Context<'_>) -> bool),
}

/// A folder `inside` the one that `variable` names, or else inside `default` under the user's home.
/// A `*` stands for every folder at its place.
struct DefaultLocation {
    variable: Option<&'static str>,
    default: &'static str,
    inside: &'static str,
}

/// How much of the logs a command needs. Totals are the same at every depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Depth {
    Bills,
    #[default]
    Prefixes,
    /// Prefixes, and the text of each distinct block, for telling how two differ.
    Text,
}

/// Told how far a read has come.
pub(crate) trait Progress: Sync {
    fn begin(&self, _bytes: u64) {}
    fn advance(&self, _bytes: u64) {}
}

impl Progress for () {}

pub(crate) struct Context<'a> {
    /// Lines that hold no usage may be passed over, and with them the links and start times.
    pub bills_only: bool,
    /// A bad line or an unreadable file ends the run.
    pub strict: bool,
    pub tables: &'a Tables,
    pub store: &'a ContentStore,
    pub progress: &'a dyn Progress,
}

/// Every place where an agent is known to keep logs, whether or not it exists.
pub(crate) fn default_locations() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for home in formats().flat_map(|format| format.default_locations) {
        let set =
            home.variable.and_then(|name| env::var(name).ok()).filter(|value| !value.is_empty());
        let roots: Vec<PathBuf> = match set {
            Some(value) => value.split(',').map(|root| root.trim().into()).collect(),
            None => env::home_dir().map(|user| user.join(home.default)).into_iter().collect(),
        };
        for path in roots.into_iter().flat_map(|root| expand(&root, home.inside)) {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    paths
}

/// The paths that match `inside`, or else the pattern itself, to show where nothing was found.
fn expand(root: &Path, inside: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if let Some((before, after)) = inside.split_once("/*/") {
        let folders = fs::read_dir(root.join(before)).into_iter().flatten().flatten();
        paths.extend(folders.map(|folder| folder.path().join(after)).filter(|path| path.exists()));
        paths.sort();
    }
    if paths.is_empty() { vec![root.join(inside)] } else { paths }
}

fn recognise(input: &Input<'_>, context: &Context<'_>) -> Option<&'static Format> {
    // A database or a table may hold JSON among its first bytes.
    let by_head =
        |format: &&Format| matches!(format.detector, Detector::Head(is) if is(input, context));
    if let Some(format) = formats().find(by_head) {
        return Some(format);
    }
    let head = &*input.head;
    let lines = head.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    // Lines of a document that is spread over many are indented, and say nothing of the whole.
    let later = lines.skip(1).filter(|line| line.starts_with(b"{")).take(LINES_TRIED);
    let fits = |format: &Format, keys: &Keys<'_>| matches!(format.detector, Detector::Keys(is) if is(keys));
    if let Some(first) = head.trim_ascii_start().strip_prefix(b"[").map(Keys::of)
        && let Some(format) = calls::FORMATS.iter().find(|format| fits(format, &first))
    {
        return Some(format);
    }
    let mut candidates = std::iter::once(head).chain(later).map(Keys::of);
    candidates.find_map(|keys| formats().find(|format| fits(format, &keys)))
}

enum Outcome {
    Read(Log),
    Skipped { path: PathBuf, named: bool },
    Failed(Error),
}

fn read_one(source: Source, context: &Context<'_>) -> Outcome {
    let (path, named) = (source.path.clone(), source.named);
    match source.open(context.progress) {
        Err(cause) => Outcome::Failed(Error::Io { path, cause }),
        Ok(input) if input.is_small() && input.head.trim_ascii().is_empty() => {
            Outcome::Read(Log::default())
        }
        Ok(mut input) => {
            let name = input.name.clone();
            let mut format = recognise(&input, context);
            while format.is_none() && input.look_further() {
                format = recognise(&input, context);
            }
            let mut log = match format {
                Some(format) => (format.read)(input, context),
                None => Log::refused(Refusal::Unrelated),
            };
            match log.refusal {
                None => {
                    // Moved rather than shrunk, so that the room it grew in serves the next file.
                    let records = log.records.drain(..).collect();
                    Outcome::Read(Log { path: name, records, ..log })
                }
                Some(Refusal::Unrelated) => Outcome::Skipped { path, named },
                Some(Refusal::Unreadable(reason)) => {
                    Outcome::Failed(Error::Io { path, cause: io::Error::other(reason) })
                }
            }
        }
    }
}

/// Reads all sources in parallel. The logs come back in the sources' order.
pub(crate) fn read_all(
    sources: Vec<Source>,
    context: &Context<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Log>> {
    let mut unread = Vec::new();
    context.progress.begin(sources.iter().map(|source| source.bytes).sum());
    let outcomes: Vec<Outcome> =
        sources.into_par_iter().with_max_len(1).map(|source| read_one(source, context)).collect();

    let (mut logs, mut skipped, mut any_named) = (Vec::new(), Vec::new(), false);
    for outcome in outcomes {
        match outcome {
            Outcome::Read(mut log) => {
                log.warnings.retain(|warning| !warnings.contains(warning));
                warnings.append(&mut log.warnings);
                unread.extend(log.bad_lines.stopped.take().map(|(line, reason)| {
                    format!("{}:{line}: {reason}; the rest of the file was not read", log.path)
                }));
                logs.push(log);
            }
            Outcome::Skipped { path, named: true } if context.strict => {
                return Err(Error::Invalid(unknown_format(&[path], true)));
            }
            Outcome::Skipped { path, named } => {
                any_named |= named;
                skipped.push(path);
            }
            Outcome::Failed(error) if context.strict => return Err(error),
            Outcome::Failed(error) => unread.push(error.to_string()),
        }
    }
    if let Some(first) = unread.first().filter(|_| context.strict) {
        return Err(Error::Invalid(first.clone()));
    }
    warnings.extend(unreadable(unread));
    if !skipped.is_empty() {
        let surprises = any_named || logs.iter().all(|log| log.records.is_empty());
        warnings.push(Warning::new(WarningKind::SkippedFiles, unknown_format(&skipped, surprises)));
    }
    match bad_lines(&logs) {
        Some(message) if context.strict => return Err(Error::Invalid(message)),
        Some(message) => {
            warnings.push(Warning::new(WarningKind::BadLines, format!("skipped {message}")))
        }
        None => {}
    }
    Ok(logs)
}

/// A warning for each of the first files that could not be read to their end, and one for the rest.
fn unreadable(mut reasons: Vec<String>) -> impl Iterator<Item = Warning> {
    if let more @ 2.. = reasons.len().saturating_sub(BadLines::SHOWN) {
        reasons.splice(BadLines::SHOWN.., [format!("{more} more files could not be read")]);
    }
    reasons.into_iter().map(|reason| Warning::new(WarningKind::Unreadable, reason))
}

fn unknown_format(paths: &[PathBuf], with_help: bool) -> String {
    let formats: Vec<&str> = formats().map(|format| format.name).collect();
    let first: Vec<String> = paths.iter().take(3).map(|path| path.display().to_string()).collect();
    let help = format!(
        ". The formats are {}. For a table with other headers, give --columns",
        formats.join(", ")
    );
    format!(
        "skipped {} in no known format: {}{}{}",
        plural(paths.len(), "file"),
        first.join(", "),
        if paths.len() > first.len() { " and more" } else { "" },
        if with_help { &help } else { "" },
    )
}

fn bad_lines(logs: &[Log]) -> Option<String> {
    let count: usize = logs.iter().map(|log| log.bad_lines.count).sum();
    let shown = logs.iter().flat_map(|log| {
        log.bad_lines
            .first
            .iter()
            .map(|(line, reason)| format!("\n  {}:{line}: {reason}", log.path))
    });
    let shown: String = shown.take(BadLines::SHOWN).collect();
    (count > 0).then(|| format!("{}:{shown}", plural(count, "bad line")))
}
