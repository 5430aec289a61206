//! From files to records. A format is one file here and one line in [`FORMATS`]; none knows of
//! strategies, providers or prices.

mod batch;
mod body;
mod buffer;
mod calls;
mod claude_code;
mod cline;
mod codex;
mod content_store;
mod conversation;
mod copilot_cli;
mod documents;
mod drift;
mod gemini_cli;
mod goose;
mod hashes;
mod hermes;
pub(crate) mod json;
mod lines;
mod logged_call;
mod observed;
mod opencode;
mod own_output;
mod packed;
mod pi;
mod qwen_code;
mod raw;
mod record;
mod skim;
mod source;
mod sqlite;
mod stated;
mod stored;
mod table;
mod telemetry;
mod tool_calls;
mod unlogged;
mod usage;
mod usage_report;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub use batch::Batch;
pub(crate) use body::{PlacedBlock, RawBody};
pub(crate) use calls::endpoint;
pub(crate) use content_store::{
    Body, ContentFlags, ContentStore, Fragment, KeptHead, List, MarkedFragment, ParsedBlock, Place,
};
use json::Keys;
pub use logged_call::LoggedCall;
pub(crate) use logged_call::log_of_calls;
pub(crate) use own_output::UNFINISHED;
use rayon::prelude::*;
use record::{BadLines, IdHash, Refusal};
pub(crate) use record::{
    Bill, HiddenWrites, Identity, Log, Origin, Parent, Prompt, RANDOM_ID_BYTES, Record, Shares,
};
use source::Input;
pub(crate) use source::{Source, find};
pub(crate) use stored::StoredPrompt;
pub use table::Columns;
pub(crate) use table::{Part, Row, Tables, UsageTable};
pub(crate) use unlogged::UnloggedCalls;

use crate::error::{Error, Result};
use crate::text::{one_line, plural};
pub(crate) use crate::trace::Depth;
use crate::warning::{Warning, WarningKind};

const FORMATS: &[Format] = &[
    stored::FORMAT,
    // Claude Code's detector would take Qwen Code's lines too.
    qwen_code::FORMAT,
    claude_code::FORMAT,
    codex::FORMAT,
    pi::FORMAT,
    opencode::FORMAT,
    cline::FORMAT,
    cline::tasks::FORMAT,
    gemini_cli::FORMAT,
    sqlite::FORMAT,
    hashes::mooncake::FORMAT,
    hashes::kv_cache_tester::FORMAT,
    usage_report::FORMAT,
];

/// These come last, since an export has a usage table's columns too, without its cache counts.
const TABLES: &[Format] = &[table::PARQUET, table::CSV];

fn formats() -> impl Iterator<Item = &'static Format> {
    let lists = [telemetry::FORMATS, FORMATS, calls::FORMATS, TABLES];
    lists.into_iter().flatten()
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

/// Is told of each run of bytes that has been read.
type Progress<'a> = &'a (dyn Fn(u64) + Sync);

pub(crate) struct Context<'a> {
    /// Lines that hold no usage may be passed over, and with them the links and start times.
    pub bills_only: bool,
    /// A bad line or an unreadable file ends the run.
    pub strict: bool,
    pub tables: &'a Tables,
    pub store: &'a ContentStore,
    pub progress: Progress<'a>,
}

/// Every place where an agent is known to keep logs, whether or not it exists.
pub(crate) fn default_locations() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for home in formats().flat_map(|format| format.default_locations) {
        let set = home
            .variable
            .and_then(|name| env::var(name).ok())
            .filter(|value| !value.is_empty());
        let roots: Vec<PathBuf> = match set {
            Some(value) => value.split(',').map(|root| root.trim().into()).collect(),
            None => env::home_dir()
                .map(|user| user.join(home.default))
                .into_iter()
                .collect(),
        };
        for path in roots
            .into_iter()
            .flat_map(|root| expand(&root, home.inside))
        {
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
        let folders = fs::read_dir(root.join(before))
            .into_iter()
            .flatten()
            .flatten();
        paths.extend(
            folders
                .map(|folder| folder.path().join(after))
                .filter(|path| path.exists()),
        );
        paths.sort();
    }
    if paths.is_empty() {
        vec![root.join(inside)]
    } else {
        paths
    }
}

fn recognise(input: &Input<'_>, context: &Context<'_>) -> Option<&'static Format> {
    // A database or a table may hold JSON among its first bytes.
    let by_head =
        |format: &&Format| matches!(format.detector, Detector::Head(is) if is(input, context));
    if let Some(format) = formats().find(by_head) {
        return Some(format);
    }
    let head = &*input.head;
    let lines = head
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.trim_ascii().is_empty());
    // Lines of a document that is spread over many are indented, and say nothing of the whole.
    let later = lines
        .skip(1)
        .filter(|line| line.starts_with(b"{"))
        .take(LINES_TRIED);
    let fits = |format: &Format, keys: &Keys<'_>| matches!(format.detector, Detector::Keys(is) if is(keys));
    if let Some(first) = head.trim_ascii_start().strip_prefix(b"[").map(Keys::of)
        && let Some(format) = calls::FORMATS.iter().find(|format| fits(format, &first))
    {
        return Some(format);
    }
    let mut candidates = std::iter::once(head).chain(later).map(Keys::of);
    candidates.find_map(|keys| formats().find(|format| fits(format, &keys)))
}

/// Recognises a format, and reads further into a file whose first lines are very long.
fn format_of(input: &mut Input<'_>, context: &Context<'_>) -> Option<&'static Format> {
    let mut format = recognise(input, context);
    while format.is_none() && input.look_further() {
        format = recognise(input, context);
    }
    format
}

/// Whether a file is in one of the formats of logs, to judge by how it begins.
pub(crate) fn is_log(path: &Path) -> io::Result<bool> {
    let context = Context {
        bills_only: true,
        strict: false,
        tables: &Tables::default(),
        store: &ContentStore::new(Depth::Bills),
        progress: &|_| {},
    };
    // The path is made absolute so that a file called `-` is not taken for standard input.
    let source = Source {
        path: fs::canonicalize(path)?,
        named: true,
        bytes: 0,
        memory: None,
    };
    let mut input = source.open(context.progress)?;
    Ok(!own_output::is_result(&input.head) && format_of(&mut input, &context).is_some())
}

enum Outcome {
    Read(Box<Log>),
    /// The file is a result of an earlier run.
    OwnOutput,
    UnknownFormat,
    Failed(io::Error),
}

fn read_one(source: Source, context: &Context<'_>) -> Outcome {
    let mut input = match source.open(context.progress) {
        Ok(input) => input,
        Err(cause) => return Outcome::Failed(cause),
    };
    if input.is_small() && input.head.trim_ascii().is_empty() {
        return Outcome::Read(Box::default());
    }
    if own_output::is_result(&input.head) {
        return Outcome::OwnOutput;
    }
    let Some(format) = format_of(&mut input, context) else {
        return Outcome::UnknownFormat;
    };
    let path = input.name.clone();
    let mut log = (format.read)(input, context);
    match log.refusal {
        None => {
            // The records are moved to a list of their size, so that the room they grew in serves
            // the next file.
            let records = log.records.drain(..).collect();
            Outcome::Read(Box::new(Log {
                path,
                records,
                ..log
            }))
        }
        Some(Refusal::Unrelated) => Outcome::UnknownFormat,
        Some(Refusal::Unreadable(reason)) => Outcome::Failed(io::Error::other(reason)),
    }
}

/// Reads all sources in parallel. It returns their logs, in the sources' order, and the files that
/// count as inputs: all but earlier results, and unrelated files that only lay in a folder.
pub(crate) fn read_all(
    sources: Vec<Source>,
    context: &Context<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<Log>, Vec<PathBuf>)> {
    let read = |source: Source| {
        let file = source.memory.is_none().then(|| source.path.clone());
        (
            source.path.clone(),
            file,
            source.named,
            read_one(source, context),
        )
    };
    let outcomes: Vec<_> = sources.into_par_iter().with_max_len(1).map(read).collect();

    let mut logs = Vec::new();
    let mut inputs = Vec::new();
    let mut unread = Vec::new();
    let mut skipped = Vec::new();
    let mut skipped_a_named_file = false;
    for (path, file, named, outcome) in outcomes {
        match outcome {
            Outcome::Read(mut log) => {
                log.warnings.retain(|warning| !warnings.contains(warning));
                warnings.append(&mut log.warnings);
                unread.extend(log.bad_lines.stopped.take().map(|(line, reason)| {
                    format!(
                        "{}:{line}: {reason}; the rest of the file was not read",
                        log.path
                    )
                }));
                logs.push(*log);
                inputs.extend(file);
            }
            Outcome::OwnOutput if !named => {}
            Outcome::OwnOutput | Outcome::UnknownFormat if named && context.strict => {
                return Err(Error::Invalid(unknown_format(&[path], true)));
            }
            Outcome::UnknownFormat if named => {
                skipped_a_named_file = true;
                skipped.push(path);
                inputs.extend(file);
            }
            Outcome::OwnOutput | Outcome::UnknownFormat => skipped.push(path),
            Outcome::Failed(cause) if context.strict => return Err(Error::Io { path, cause }),
            Outcome::Failed(cause) => {
                unread.push(Error::Io { path, cause }.to_string());
                inputs.extend(file);
            }
        }
    }
    if context.strict
        && let Some(first) = unread.first()
    {
        return Err(Error::Invalid(one_line(first)));
    }
    warnings.extend(unreadable(unread));
    // Telemetry takes the projects of its sessions from the records of all other logs.
    if logs.iter().any(|log| log.spans.is_some()) {
        logs.iter_mut().for_each(Log::expand_table);
    }
    telemetry::finish(&mut logs, context.store, warnings);
    observed::settle(&mut logs, context.store);
    warnings.extend(drift::warnings(&logs));
    if !skipped.is_empty() {
        let needs_help = skipped_a_named_file || !logs.iter().any(Log::has_calls);
        let message = unknown_format(&skipped, needs_help);
        warnings.push(Warning::new(WarningKind::SkippedFiles, message));
    }
    report_bad_lines(&logs, context.strict, warnings)?;
    Ok((logs, inputs))
}

/// A warning for each of the first files that could not be read to their end, and one for the rest.
fn unreadable(mut reasons: Vec<String>) -> impl Iterator<Item = Warning> {
    if let more @ 2.. = reasons.len().saturating_sub(BadLines::SHOWN) {
        reasons.splice(
            BadLines::SHOWN..,
            [format!("{more} more files could not be read")],
        );
    }
    reasons
        .into_iter()
        .map(|reason| Warning::new(WarningKind::Unreadable, reason))
}

fn unknown_format(paths: &[PathBuf], with_help: bool) -> String {
    let mut formats: Vec<&str> = formats().map(|format| format.name).collect();
    formats.sort_unstable();
    formats.dedup();
    let first: Vec<String> = paths
        .iter()
        .take(3)
        .map(|path| path.display().to_string())
        .collect();
    let help = format!(
        ". The formats are {}. For a table with other headers, give --columns",
        formats.join(", ")
    );
    format!(
        "skipped {} in no known format: {}{}{}",
        plural(paths.len(), "file"),
        one_line(&first.join(", ")),
        if paths.len() > first.len() {
            " and more"
        } else {
            ""
        },
        if with_help { &help } else { "" },
    )
}

fn report_bad_lines(logs: &[Log], strict: bool, warnings: &mut Vec<Warning>) -> Result<()> {
    let count: usize = logs.iter().map(|log| log.bad_lines.count).sum();
    if count == 0 {
        return Ok(());
    }
    let places = logs.iter().flat_map(|log| {
        log.bad_lines
            .first
            .iter()
            .map(|(line, reason)| format!("{}:{line}: {reason}", log.path))
    });
    let lines = plural(count, "bad line");
    let heading = if strict {
        format!("{lines}:")
    } else {
        format!("skipped {lines}:")
    };
    let warning =
        Warning::new(WarningKind::BadLines, heading).listing(places.take(BadLines::SHOWN));
    if strict {
        return Err(Error::Invalid(warning.message));
    }
    warnings.push(Warning {
        skipped_lines: count,
        ..warning
    });
    Ok(())
}
