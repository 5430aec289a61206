//! The steps that a cluster takes on batches of input, where one machine has all calls at hand.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::warmth::{self, HeadUse};
use super::{Cut, Session};
use crate::error::{Error, Result};
use crate::infer::{self, Rows};
use crate::load::Loader;
use crate::read::{self, Batch, Columns, ContentStore, Log, Part, Prompt, Record};
use crate::text::pattern;
use crate::trace::{Depth, Kind, Name, RequestId, Seat, Surroundings, Trace};
use crate::units::{Time, Tokens};
use crate::warning::{Figure, Warning, WarningKind};

/// What messages call the input.
const NAME: &str = "DataFrame";

/// What some rows of a table show of how all of it is to be read.
pub struct Survey {
    /// What these rows alone decide, unless they have no call or are sums.
    pub settled: Option<Columns>,
    /// Why the input count is taken as it is, where these rows show that.
    pub input_note: Option<String>,
    /// Whether these rows alone would be taken for sums of many calls.
    pub are_sums: bool,
}

/// What decides the shard of a call.
pub struct Key {
    /// The row or line of its batch, from 0. A line may have several calls, and a bad one has none.
    pub row: usize,
    /// A hash of the name, or 0.
    pub workspace: u64,
    /// The hash of its session's name, or else of something that its copies have too.
    pub session: Option<u64>,
    /// Whether `session` only stands for a first message, which other conversations may have too.
    pub is_guess: bool,
    /// When it began.
    pub start: Option<Time>,
    /// Its prompt's, which orders a session's calls of one instant.
    pub size: Tokens,
    /// When it was billed, which is what a filter goes by.
    pub billed_at: Option<Time>,
    /// A filter goes by this too.
    pub project: Option<Arc<str>>,
}

/// The rows of a shard or of the sample.
pub struct Shard<'a> {
    /// Calls without an id are named after it.
    pub number: usize,
    /// All of them, in an order that does not depend on who is a guest.
    pub rows: Batch<'a>,
    /// For each of `rows`.
    pub seats: &'a [Seat],
    /// When other shards sent the heads of its calls.
    pub head_uses: &'a [HeadUse],
    /// The rows that are no guests, unless all are. The warnings count only these.
    pub own: Option<Batch<'a>>,
    /// That of the whole table's [`Survey`].
    pub input_note: Option<&'a str>,
}

/// The hash by which a [`Key`] knows a session.
fn session_hash(name: &str) -> u64 {
    Session::hash(name.as_bytes())
}

/// The places of the `headers` that reading a table needs, and whether one of them counts requests.
pub fn needed_columns(loader: &Loader<'_>, headers: &[String]) -> (Vec<usize>, bool) {
    let columns = &loader.tables.columns;
    (
        columns.needed(headers.to_vec()),
        columns.counts_requests(headers.to_vec()),
    )
}

/// The format of the first rows of some input, if it is not the one that `head` claims.
pub fn other_format(loader: &Loader<'_>, head: Batch<'_>) -> Option<&'static str> {
    let store = ContentStore::new(Depth::Bills);
    head.other_format(&context(loader, &store, false))
}

/// It fails where these rows leave open what only other rows, or the user, can settle.
pub fn survey(loader: &Loader<'_>, rows: Batch<'_>) -> Result<Survey> {
    let store = ContentStore::new(Depth::Bills);
    let read = rows.read(NAME, &context(loader, &store, false));
    let (log, warnings) = read.map_err(|error| Error::Invalid(unplaced(&error.to_string())))?;
    let note = warnings
        .iter()
        .find(|it| it.kind == WarningKind::InputMeaning);
    Ok(Survey {
        are_sums: log.aggregated_rows > 0,
        settled: log.table.map(|table| table.settled),
        input_note: note.map(|it| unplaced(&it.message)),
    })
}

/// A key for each call, copies too. They stand for sessions as those of [`Traffic`](super::Traffic) do.
pub fn keys(loader: &Loader<'_>, rows: Batch<'_>) -> Result<Vec<Key>> {
    let store = ContentStore::new(Depth::Bills);
    let (log, _) = rows.read(NAME, &context(loader, &store, false))?;
    let parts = log.table.iter().flat_map(|table| &table.parts);
    let of_lines = log.records.iter().map(|it| key_of_record(it, &store));
    Ok(parts.flat_map(keys_of_part).chain(of_lines).collect())
}

fn keys_of_part(part: &Part) -> impl Iterator<Item = Key> {
    let client = Name::from(Part::CLIENT);
    let mut projects = vec![None; part.labels.len()];
    part.rows.iter().map(move |row| {
        let session = row.session().map(|place| part.sessions.get(place));
        let id = || part.id(row).filter(|id| part.is_reply_id(id));
        let project = &mut projects[row.labels()];
        let project = project.get_or_insert_with(|| part.session_thread(row, &client).project);
        Key {
            row: part.line(row) as usize - 1,
            workspace: 0,
            session: session.or_else(id).map(session_hash),
            is_guess: false,
            start: row.time,
            size: part.usage(row).unwrap_or_default().prompt(),
            billed_at: row.time,
            project: project.clone(),
        }
    })
}

fn key_of_record(record: &Record, store: &ContentStore) -> Key {
    let thread = &record.thread;
    let is_guess = thread.session.is_empty();
    Key {
        row: record.line as usize - 1,
        workspace: thread.workspace.as_deref().map_or(0, session_hash),
        session: if is_guess {
            first_message(record, store)
        } else {
            Some(session_hash(&thread.session))
        },
        is_guess,
        start: record.start.or(record.time),
        size: record.bill.clone().unwrap_or_default().prompt_size(),
        billed_at: record.time,
        project: thread.project.clone(),
    }
}

/// A hash of the first message that a person wrote.
fn first_message(record: &Record, store: &ContentStore) -> Option<u64> {
    let Prompt::Body(body) = &record.prompt else {
        return None;
    };
    let messages = store.passages(body.messages?);
    let first = messages
        .iter()
        .find(|parts| parts.iter().any(|it| it.fragment.kind == Kind::Human))?;
    let digests = first.iter().flat_map(|it| it.fragment.content.digest.0);
    Some(Session::hash(&Vec::from_iter(digests)))
}

/// The trace of a shard, with warnings whose counts add up across shards.
pub fn read_shard(loader: &Loader<'_>, shard: &Shard<'_>) -> Result<Trace> {
    // A table's rows without a session are one session, which has the table's name in every shard.
    let name = match shard.rows {
        Batch::Table(_) => NAME.to_owned(),
        Batch::Lines(_) => format!("{NAME}-{}", shard.number),
    };
    let read = |rows, seats| {
        facts(loader, &name, rows, seats)
            .map_err(|error| Error::Invalid(unplaced(&error.to_string())))
    };
    let own = shard.own.map(|rows| read(rows, None));
    let own = own.transpose()?.map(|(trace, _)| trace.warnings);
    let (mut trace, bodies) = read(shard.rows, Some(shard.seats))?;

    let note = shard.input_note;
    let note = note.map(|note| Warning::new(WarningKind::InputMeaning, note));
    let of_rows = own.unwrap_or(trace.warnings).into_iter().map(addable);
    trace.warnings = note.into_iter().chain(of_rows).collect();
    trace.surroundings = Some(Surroundings {
        split_sessions: [Name::from(NAME)].into_iter().collect(),
        ..Surroundings::default()
    });
    let finisher = loader.finisher(Vec::new());
    let mut trace = finisher.finish(trace, &bodies, loader.catalog)?;
    if loader.depth > Depth::Bills {
        warmth::add(&mut trace, shard.head_uses, loader.catalog)?;
    }
    Ok(trace)
}

/// An uncalibrated trace, and its requests that have a body. Without `seats`, only its warnings
/// are wanted.
fn facts(
    loader: &Loader<'_>,
    name: &str,
    rows: Batch<'_>,
    seats: Option<&[Seat]>,
) -> Result<(Trace, Vec<RequestId>)> {
    let store = ContentStore::new(loader.depth);
    let (log, mut warnings) = rows.read(name, &context(loader, &store, loader.strict))?;
    let seat_at = |line: u64| seats.map_or(Seat::Own, |all| all[line as usize - 1]);
    let mut logs: Vec<Log> = vec![log];
    if let Some(rows) = Rows::take(&mut logs, loader.catalog) {
        let wanted = seats.map_or(0, |_| rows.len() as u32);
        let (mut trace, order) = rows.trace(&Vec::from_iter(0..wanted), loader.depth);
        for (request, row) in trace.requests.iter_mut().zip(order) {
            request.seat = seat_at(rows.line(row));
        }
        warnings.extend_from_slice(rows.warnings());
        if loader.depth > Depth::Bills {
            warnings.extend(loader.layers.unmatched(|_| false));
        }
        trace.warnings = warnings;
        return Ok((trace, Vec::new()));
    }
    logs[0].expand_table();
    for record in &mut logs[0].records {
        record.seat = seat_at(record.line);
    }
    let context = infer::Context {
        catalog: loader.catalog,
        store: &store,
        layers: &loader.layers,
        bills_only: loader.depth == Depth::Bills,
    };
    let (mut trace, bodies) = infer::trace(logs, &context)?;
    trace.warnings.splice(0..0, warnings);
    Ok((trace, bodies))
}

fn context<'a>(loader: &'a Loader<'_>, store: &'a ContentStore, strict: bool) -> read::Context<'a> {
    read::Context {
        bills_only: false,
        strict,
        tables: &loader.tables,
        store,
        progress: &|_| {},
    }
}

/// A message without the numbers of lines, which mean nothing once rows have been shuffled.
fn unplaced(message: &str) -> String {
    static PLACES: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (
                pattern(&format!(
                    r", first at {NAME}[-0-9]*:[0-9]+|, from line [0-9]+|{NAME}[-0-9]*:[0-9]+: |line [0-9]+: "
                )),
                "",
            ),
            (pattern("since line [0-9]+"), "since a row"),
            (pattern(&format!("{NAME}-[0-9]+: ")), "DataFrame: "),
        ]
    });
    let replace = |message: String, (place, with): &(Regex, &str)| {
        place.replace_all(&message, *with).into_owned()
    };
    PLACES.iter().fold(message.to_owned(), replace)
}

/// A warning of reading, with the count of rows or calls that it holds marked as one that adds up.
fn addable(warning: Warning) -> Warning {
    static COUNT: LazyLock<Regex> =
        LazyLock::new(|| pattern("([0-9]+) (request|logged request|call|row|bad line)"));
    let message = unplaced(&warning.message);
    let figure = COUNT.captures(&message).and_then(|found| {
        let count = found[1].parse().ok()?;
        Some(match &found[2] {
            "request" => Figure::Requests(count),
            "logged request" => Figure::LoggedRequests(count),
            "call" => Figure::Calls(count),
            "row" => Figure::Rows(count),
            _ => Figure::BadLines(count),
        })
    });
    // The dollars of a stated cost would stay those of one shard, beside the calls of all.
    let figure = figure.filter(|_| warning.kind != WarningKind::StatedCost);
    Warning { message, ..warning }.counting(figure)
}

/// The bytes to send to another process of the same release.
pub fn cut_to_bytes(cut: &Cut) -> Vec<u8> {
    postcard::to_extend(cut, Vec::new()).expect("every list of a cut has a known length")
}

/// Reads what [`cut_to_bytes`] gave.
pub fn cut_from_bytes(bytes: &[u8]) -> Result<Cut> {
    postcard::from_bytes(bytes).map_err(|_| {
        Error::Invalid("these bytes are no cut of this release of cachereplay".to_owned())
    })
}
