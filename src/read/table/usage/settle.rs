//! What all rows of a table together decide, with a warning for whatever was assumed.

use rayon::prelude::*;

use super::rows::{Draft, Table};
use super::spelling::Spelling;
use super::tally::Tally;
use super::{input, totals};
use crate::read::Log;
use crate::read::record::BadLines;
use crate::read::table::Columns;
use crate::read::table::columns::{Field, Header, plain};
use crate::read::table::part::{Counts, Part, Sign, UsageTable};
use crate::read::usage::{MAX_TOKENS, inclusive};
use crate::text::plural;
use crate::units::Usage;
use crate::warning::{Warning, WarningKind};

struct Decisions {
    includes_cached: bool,
    are_sums: bool,
    /// Whether a row with no cache counts cached nothing.
    empty_is_zero: bool,
    has_reply_ids: bool,
}

pub(super) fn log(
    table: &Table<'_>,
    mut drafts: Vec<Draft>,
    spelling: Spelling,
    columns: &Columns,
) -> Result<Log, String> {
    if let Some(doubt) = drafts.iter_mut().find_map(|draft| draft.doubt.take()) {
        return Err(doubt);
    }
    totals::drop_totals(&mut drafts);
    let mut log = Log::default();
    let mut parts = Vec::new();
    for draft in drafts {
        log.bad_lines.append(draft.bad_lines);
        parts.push(draft.part);
    }
    let Table { path, header, .. } = table;
    let tally = Tally::of(table, &parts);
    let meaning = input::meaning(header, table.input.unwrap_or(Field::Uncached), &tally)?;
    let id = plain(header.name(Field::Id));
    let replies = ["message", "response", "request", "generation"];
    let decisions = Decisions {
        includes_cached: meaning.includes_cached,
        are_sums: columns.sums.unwrap_or_else(|| are_sums(table, &tally)),
        empty_is_zero: columns.empty_is_zero || (!header.is_of_ledger() && tally.counts_cache),
        has_reply_ids: header.is_of_ledger() || replies.iter().any(|word| id.contains(word)),
    };

    let finished: Vec<_> = parts
        .par_iter_mut()
        .map(|part| finish(part, &decisions))
        .collect();
    let mut uncharged = 0;
    for (bad_lines, count) in finished {
        log.bad_lines.append(bad_lines);
        uncharged += count;
    }
    parts.retain(|part| !part.rows.is_empty());

    let mut warn = |code, message| log.warn(Warning::new(code, format!("{path}: {message}")));
    if !parts.is_empty() {
        for message in missing_counts(table, &tally) {
            warn(WarningKind::MissingCounts, message);
        }
        rivals(header).for_each(|message| warn(WarningKind::Columns, message));
        if let Some(note) = meaning.note {
            warn(WarningKind::InputMeaning, note);
        }
        if !decisions.are_sums && !header.has(Field::Session) {
            warn(WarningKind::NoSessions, "no column names a session, so no row continues another and there are no gaps. Name it with --columns session=HEADER".to_owned());
        }
    }
    if uncharged > 0 {
        let rows = plural(uncharged, "row");
        warn(
            WarningKind::Columns,
            format!("left out {rows} marked as not charged"),
        );
    }

    let settled = decisions.settle(columns, table, spelling);
    log.table = (!parts.is_empty()).then(|| Box::new(UsageTable { parts, settled }));
    if decisions.are_sums {
        log.expand_table();
        log.aggregated_rows = log.records.len();
    }
    Ok(log)
}

impl Decisions {
    /// The user's `columns`, with all that was left to the rows.
    fn settle(&self, columns: &Columns, table: &Table<'_>, spelling: Spelling) -> Columns {
        let mut settled = columns.clone();
        settled.dates = spelling.order;
        settled.three_decimals = spelling.three_decimals;
        settled.sums = Some(self.are_sums);
        settled.empty_is_zero = self.empty_is_zero;
        if table.input == Some(Field::Input) {
            settled.settle_input(table.header.name(Field::Input), self.includes_cached);
        }
        settled
    }
}

/// Leaves a part with the rows that were billed, as they were billed. Returns its bad lines, and
/// how many rows were not charged.
fn finish(part: &mut Part, decisions: &Decisions) -> (BadLines, usize) {
    part.are_sums = decisions.are_sums;
    part.has_reply_ids = decisions.has_reply_ids;
    let mut bad_lines = BadLines::default();
    let mut uncharged = 0;
    let mut rows = std::mem::take(&mut part.rows);
    rows.retain_mut(|row| {
        let labels = &part.labels[row.labels()];
        let is_apart = part.is_apart(row);
        let usage = part.usage(row);
        // A report lists its quiet days, and a log its failed calls.
        if usage.map_or(is_apart, |usage| {
            usage == Usage::default() && !labels.is_apart
        }) {
            return false;
        } else if labels.is_uncharged {
            uncharged += 1;
            return false;
        }
        row.signs.set(Sign::CountsCache, decisions.empty_is_zero);
        match usage.map(|usage| checked(usage, decisions.includes_cached, is_apart)) {
            Some(Err(reason)) => {
                bad_lines.add(part.line(row), reason);
                return false;
            }
            Some(Ok(usage)) if decisions.includes_cached => {
                row.counts = Counts::new(usage, &mut part.large_counts);
            }
            _ => {}
        }
        true
    });
    part.rows = rows;
    (bad_lines, uncharged)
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
fn are_sums(table: &Table<'_>, tally: &Tally) -> bool {
    let header = table.header;
    let time = plain(header.name(Field::Time));
    table.input.is_some()
        && !header.is_of_ledger()
        && (tally.has_many_requests
            || ["usagedateutc", "startingat", "bucketstart"].contains(&&*time)
            || plain(header.name(Field::Uncached)) == "inputwocachewrite"
            || !tally.is_inside_bucket)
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
fn missing_counts(table: &Table<'_>, tally: &Tally) -> Vec<String> {
    let header = table.header;
    let mut messages = Vec::new();
    if table.input.is_none() || header.is_of_ledger() {
        return messages;
    }
    if !header.has(Field::Output) {
        messages.push("no column counts output tokens, so their cost is missing. Name it with --columns output=HEADER".to_owned());
    }
    for ((field, _), empty) in table.emptiable().zip(&tally.empty) {
        if let Some(line) = empty.first_line {
            let name = header.name(field);
            let rows = plural(empty.count, "row");
            messages.push(format!(
                "`{name}` is empty in {rows}, from line {line}: taken as 0"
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
