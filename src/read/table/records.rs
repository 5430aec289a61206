//! From a table's times and counts to records, with a warning for whatever was assumed.

use std::sync::Arc;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::cells::{self, When};
use super::columns::{CACHED, Field, Header, plain};
use super::rows::{Parsed, Table};
use super::{Row, Tables, input, trimmed};
use crate::read::record::Names;
use crate::read::usage::{MAX_TOKENS, inclusive};
use crate::read::{Bill, HiddenWrites, Identity, Log, Origin, Record};
use crate::text::plural;
use crate::trace::{Agent, Evidence, Tariff, Thread};
use crate::units::Usage;
use crate::warning::{Warning, WarningKind};

const CLIENT: &str = "table";
const HOUR_MILLIS: i64 = 3_600_000;

pub(super) fn read(
    path: &str,
    header: &Header,
    rows: Vec<(u64, Row)>,
    tables: &Tables,
) -> Result<Log, String> {
    let mut log = Log::default();
    let table = Table::new(header, &rows, tables.columns.dates)?;
    let rows = table.parse(&rows, &mut log.bad_lines)?;
    let meaning = input::meaning(header, table.input.unwrap_or(Field::Uncached), &rows)?;
    let are_sums = tables
        .columns
        .sums
        .unwrap_or_else(|| are_sums(&table, &rows));
    let counts_cache = |row| {
        CACHED
            .into_iter()
            .any(|field| table.cell(row, field).is_some())
    };
    let empty_is_zero = !header.is_of_ledger() && rows.iter().any(|row| counts_cache(row.row));

    let mut warn = |code, message| log.warn(Warning::new(code, format!("{path}: {message}")));
    missing_counts(&table, &rows)
        .into_iter()
        .for_each(|message| warn(WarningKind::MissingCounts, message));
    rivals(header).for_each(|message| warn(WarningKind::Columns, message));
    meaning
        .note
        .into_iter()
        .for_each(|note| warn(WarningKind::InputMeaning, note));
    if !are_sums && !header.has(Field::Session) {
        warn(WarningKind::NoSessions, "no column names a session, so no row continues another and there are no gaps. Name it with --columns session=HEADER".to_owned());
    }

    // A plain `id` may be an account's, and so shows a copy only at the same time.
    let has_reply_ids = header.is_of_ledger()
        || ["message", "response", "request", "generation"]
            .iter()
            .any(|word| plain(header.name(Field::Id)).contains(word));
    let payer_columns = payer_columns(header);
    let mut uncharged = 0;
    let mut names = Names::default();
    let mut threads = HashSet::<Arc<Thread>>::default();
    for Parsed {
        line,
        row,
        when,
        usage,
        ..
    } in rows
    {
        let says = |field, word| {
            table
                .cell(row, field)
                .is_some_and(|cell| plain(cell) == word)
        };
        let is_apart = are_sums || says(Field::Apart, "true");
        // A report lists its quiet days, and a log its failed calls.
        if usage.map_or(is_apart, |usage| {
            usage == Usage::default() && !says(Field::Apart, "true")
        }) {
            continue;
        }
        // Cursor lists the tokens of a turn that failed, and says that it billed none of them.
        if table
            .cell(row, Field::Kind)
            .map(plain)
            .is_some_and(|kind| kind.ends_with("notcharged") || kind.ends_with("nocharge"))
        {
            uncharged += 1;
            continue;
        }
        let usage = usage.map(|usage| checked(usage, meaning.includes_cached, is_apart));
        let Ok(usage) = usage
            .transpose()
            .map_err(|reason| log.bad_lines.add(line, reason))
        else {
            continue;
        };
        let cache_counts = empty_is_zero || counts_cache(row);
        let model = names.get(table.cell(row, Field::Model).unwrap_or_default());
        let tier = table
            .cell(row, Field::Tier)
            .map(Tariff::of_tier)
            .unwrap_or_default();
        let tariff = Tariff {
            batch: tier.batch || says(Field::Batch, "true") || says(Field::Batch, "1"),
            // Anthropic's priority tier is not its fast mode.
            fast: says(Field::Speed, "fast") || (tier.fast && !plain(&model).contains("claude")),
            regional: says(Field::Geo, "us"),
            ..tier
        };
        let thread = thread(&table, path, line, row, &mut names);
        let thread = threads
            .get(&thread)
            .cloned()
            .unwrap_or_else(|| Arc::new(thread));
        threads.insert(thread.clone());
        let id = table.cell(row, Field::Id);
        // An exported id such as `log.jsonl:12` is a place, which another folder may have too.
        let is_unique = has_reply_ids && id.is_some_and(|id| !id.contains(':'));
        let money = |field| table.cell(row, field).and_then(cells::money);
        let hides_writes = !is_apart && usage.is_some_and(|usage| usage.written().is_zero());
        let cache_cost = if hides_writes {
            money(Field::CacheCost)
        } else {
            None
        };
        let record = Record {
            origin: if are_sums { Origin::Sum } else { Origin::Table },
            payer: payer(row, &payer_columns),
            stated_usd: money(Field::Cost),
            hidden_writes: cache_cost.map(|usd| Box::new(HiddenWrites::InCacheCost(usd))),
            id: id.map(Box::from),
            identity: if is_unique {
                Identity::Logged
            } else {
                Identity::Exported
            },
            provider: table.cell(row, Field::Provider).map(Into::into),
            time: when.and_then(|when| when.time(&tables.zone)),
            ..Record::new(line, thread, model)
        };
        log.aggregated_rows += usize::from(are_sums);
        log.records.push(
            match usage.map(|usage| Bill {
                cache_counts,
                tariff,
                ..Bill::of(usage)
            }) {
                Some(bill) if is_apart => record.standalone(bill),
                bill => Record { bill, ..record },
            },
        );
    }
    if log.records.is_empty() {
        log.warnings.clear();
    }
    if uncharged > 0 {
        let rows = plural(uncharged, "row");
        let message = format!("{path}: left out {rows} marked as not charged");
        log.warn(Warning::new(WarningKind::Columns, message));
    }
    Ok(log)
}

/// The places of the columns that say whose key or account a row was billed to.
fn payer_columns(header: &Header) -> Vec<usize> {
    const WORDS: [&str; 6] = ["key", "account", "org", "team", "deployment", "region"];
    let names_payer = |&place: &usize| {
        let name = plain(&header.names[place]);
        WORDS.iter().any(|word| name.contains(word))
    };
    (0..header.names.len()).filter(names_payer).collect()
}

/// The hashes are summed, so that the order of the columns does not matter.
fn payer(row: &Row, columns: &[usize]) -> u64 {
    let cells = columns.iter().filter_map(|&place| row.get(place));
    let filled = cells.map(|cell| trimmed(cell)).filter(|it| !it.is_empty());
    filled.fold(0, |sum, cell| sum.wrapping_add(xxh3_64(cell.as_bytes())))
}

fn checked(usage: Usage, includes_cached: bool, is_apart: bool) -> Result<Usage, String> {
    if !is_apart && usage.prompt().max(usage.output).0 > MAX_TOKENS {
        return Err(format!(
            "no request has over {MAX_TOKENS} tokens. If rows are sums, give --columns rows=sums"
        ));
    }
    if includes_cached {
        inclusive(usage.uncached, usage)
    } else {
        Ok(usage)
    }
}

/// Whether rows sum many requests: they say so, their times are those of a report's buckets, or
/// they are Cursor's, which sum an agent's whole turn.
fn are_sums(table: &Table<'_>, rows: &[Parsed<'_>]) -> bool {
    let header = table.header;
    let bucket = if header.has(Field::Session) {
        24 * HOUR_MILLIS
    } else {
        HOUR_MILLIS
    };
    let starts_bucket = |row: &Parsed<'_>| match row.when {
        Some(When::At(time)) => time.unix_millis() % bucket == 0,
        _ => true,
    };
    let time = plain(header.name(Field::Time));
    table.input.is_some()
        && !header.is_of_ledger()
        && (rows.iter().any(|row| row.requests > 1)
            || ["usagedateutc", "startingat", "bucketstart"].contains(&&*time)
            || plain(header.name(Field::Uncached)) == "inputwocachewrite"
            || rows.iter().all(starts_bucket))
}

fn thread(table: &Table<'_>, path: &str, line: u64, row: &Row, names: &mut Names) -> Thread {
    let mut name = |field| names.optional(table.cell(row, field));
    let session = name(Field::Session);
    let agent = name(Field::Agent);
    let is_subagent = agent
        .as_deref()
        .is_some_and(|agent| plain(agent) == "subagent");
    let branch = name(Field::Thread).or(agent);
    Thread {
        agent: if is_subagent {
            Agent::Subagent
        } else {
            Agent::Main
        },
        branch: if session.is_some() {
            branch
        } else {
            Some(line.to_string().into())
        },
        project: name(Field::Project),
        user: name(Field::User),
        ..Thread::new(
            CLIENT,
            Evidence::Usage,
            session.unwrap_or_else(|| names.get(path)),
        )
    }
}

fn rivals(header: &Header) -> impl Iterator<Item = String> {
    header.rivals.iter().map(|&(field, rival)| {
        let taken = header.name(field);
        let rival = &header.names[rival];
        let key = field.key();
        format!(
            "`{taken}` is read, and not the later `{rival}`. Choose with --columns {key}=HEADER"
        )
    })
}

/// Names the counts that are missing, and so stand as zero.
fn missing_counts(table: &Table<'_>, rows: &[Parsed<'_>]) -> Vec<String> {
    let header = table.header;
    let mut messages = Vec::new();
    let (Some(input), false) = (table.input, header.is_of_ledger()) else {
        return messages;
    };
    if !header.has(Field::Output) {
        messages.push("no column counts output tokens, so their cost is missing. Name it with --columns output=HEADER".to_owned());
    }
    for field in [input, Field::Output]
        .into_iter()
        .chain(CACHED)
        .filter(|&f| header.has(f))
    {
        let mut empty = rows
            .iter()
            .filter(|row| row.usage.is_some() && table.cell(row.row, field).is_none());
        if let Some(first) = empty.next() {
            let name = header.name(field);
            let rows = plural(empty.count() + 1, "row");
            messages.push(format!(
                "`{name}` is empty in {rows}, from line {}: taken as 0",
                first.line
            ));
        }
    }
    let counts_cache = |name: &&str| {
        let parts = [
            "text", "audio", "image", "cost", "usd", "rate", "ratio", "ttl",
        ];
        // `creation` holds `ratio`.
        let name = plain(name).replace("creation", "");
        name.contains("cache") && !parts.iter().any(|part| name.contains(part))
    };
    messages.extend(header.unused().find(counts_cache).map(|name| {
        format!("`{name}` is not read. If it counts tokens, name it with --columns read=HEADER or write=HEADER")
    }));
    messages
}
