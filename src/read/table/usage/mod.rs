//! Reading a usage table: batches are parsed in parallel, and then all rows together settle what
//! the table means.

mod batch;
mod csv;
mod flattened;
mod input;
mod labels;
mod rows;
mod settle;
mod spelling;
mod tally;
mod totals;

use batch::Batch;
use rayon::prelude::*;
use rows::{Draft, Table};
use spelling::Spelling;

use super::columns::Header;
use super::parquet::Parquet;
use super::{Columns, Found};
use crate::read::record::Refusal;
use crate::read::{Context, Input, Log};

/// What one wave of batches proves of the spelling is known to the next.
const BATCHES_IN_WAVE: usize = 64;

pub(super) fn read_csv(
    input: Input<'_>,
    found: Found,
    context: &Context<'_>,
) -> Result<Log, String> {
    let table = Table::new(input.name.clone(), &found.header, &context.tables.zone)?;
    let named = input.named;
    let parser = csv::Parser::new(&input, &found);
    let pieces = csv::Pieces::new(input, &found);
    let decode = |piece: &csv::Piece, complete| parser.batch(piece, complete);
    let log = read(&table, &context.tables.columns, pieces, decode)?;
    // Prose and source code can have a line that lists the same words.
    let is_unrelated = !named && !log.has_calls() && log.bad_lines.count == 0;
    Ok(if is_unrelated {
        Log::refused(Refusal::Unrelated)
    } else {
        log
    })
}

pub(super) fn read_parquet(input: Input<'_>, context: &Context<'_>) -> Result<Log, String> {
    let reason = |cause: std::io::Error| cause.to_string();
    let mut file = Parquet::open(&input).map_err(reason)?;
    let paths = flattened::paths(&mut file).map_err(reason)?;
    let names = paths.iter().map(|path| path.join(".")).collect();
    let header = Header::new(names, &context.tables.columns);
    if !header.is_of_usage(input.named) {
        return Ok(Log::refused(Refusal::Unrelated));
    }
    let table = Table::new(input.name.clone(), &header, &context.tables.zone)?;
    drop(input);
    let slices = file.slices(|name| header.used().any(|place| paths[place][0] == name));
    read(
        &table,
        &context.tables.columns,
        slices.map(|slice| slice.map_err(reason)),
        |slice, _| flattened::batch(slice, &paths, &header).map_err(reason),
    )
}

/// `decode` makes a batch of a piece of the file, and a complete one if it is asked to.
fn read<P: Send + Sync>(
    table: &Table<'_>,
    columns: &Columns,
    mut pieces: impl Iterator<Item = Result<P, String>> + Send,
    decode: impl Fn(&P, bool) -> Result<Batch, String> + Sync,
) -> Result<Log, String> {
    let parse = |piece: &P, spelling| match table.parse(&decode(piece, false)?, spelling) {
        Some(draft) => Ok::<Draft, String>(draft),
        None => table
            .parse(&decode(piece, true)?, spelling)
            .ok_or_else(|| "a row cannot be read".into()),
    };
    let mut spelling = Spelling {
        order: columns.dates,
        three_decimals: columns.three_decimals,
    };
    // A piece is kept, with the spelling that it was read by, for as long as that leaves a cell open.
    let mut drafts: Vec<(Draft, Option<(P, Spelling)>)> = Vec::new();
    loop {
        let parse_new = |piece: Result<P, String>| {
            let piece = piece?;
            let draft = parse(&piece, spelling)?;
            let open = spelling
                .leaves_open(&draft.shown)
                .then_some((piece, spelling));
            Ok::<_, String>((draft, open))
        };
        let wave = pieces
            .by_ref()
            .take(BATCHES_IN_WAVE)
            .enumerate()
            .par_bridge();
        let mut wave: Vec<_> = wave.map(|(at, piece)| (at, parse_new(piece))).collect();
        if wave.is_empty() {
            break;
        }
        wave.sort_unstable_by_key(|&(at, _)| at);
        for (_, parsed) in wave {
            let (draft, open) = parsed?;
            spelling.learn(&draft.shown);
            drafts.push((draft, open));
        }
        let overturned = drafts.iter_mut().filter(|(draft, open)| {
            open.as_ref()
                .is_some_and(|&(_, earlier)| spelling.overturns(earlier, &draft.shown))
        });
        overturned
            .collect::<Vec<_>>()
            .into_par_iter()
            .try_for_each(|(draft, open)| {
                if let Some((piece, _)) = open.take() {
                    *draft = parse(&piece, spelling)?;
                    *open = spelling
                        .leaves_open(&draft.shown)
                        .then_some((piece, spelling));
                }
                Ok::<_, String>(())
            })?;
    }
    let drafts = drafts.into_iter().map(|(draft, _)| draft).collect();
    settle::log(table, drafts, spelling, columns)
}
