//! Joining the tables of a run: one numbering of names for all, and each call once.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::totals::Totals;
use super::{Meaning, ROWS_IN_ENTRY, Rows, Run};
use crate::catalog::Catalog;
use crate::infer::copies::{Position, TableCopies};
use crate::infer::untimed::Clock;
use crate::infer::{hidden_writes, hosts, warnings};
use crate::read::{Log, Part};
use crate::trace::{Numbering, Route, RouteId};
use crate::units::Time;
use crate::warning::Warning;

/// Only records can link a row to the original of the copy before it. Past this many rows, such a
/// link is not worth their memory.
const MAX_ROWS_TO_RELINK: usize = 200_000;

impl Rows {
    /// Takes the rows out of `logs` if every log with calls is a usage table of per-request rows.
    pub fn take(logs: &mut [Log], catalog: &Catalog) -> Option<Rows> {
        Rows::take_unless_relinked(logs, catalog, MAX_ROWS_TO_RELINK)
    }

    /// Leaves up to `limit` rows in `logs` if a copy among them changes which row continues which.
    pub(in crate::infer) fn take_unless_relinked(
        logs: &mut [Log],
        catalog: &Catalog,
        limit: usize,
    ) -> Option<Rows> {
        if logs
            .iter()
            .any(|log| !log.records.is_empty() || log.unlogged.kinds().count() > 0)
        {
            return None;
        }
        let tables = || logs.iter().filter_map(|log| log.table.as_deref());
        tables().next()?;
        let parts: Vec<(usize, &Part)> = tables()
            .enumerate()
            .flat_map(|(file, table)| table.parts.iter().map(move |part| (file, part)))
            .collect();
        let (copies, (sessions, names)) = rayon::join(
            || TableCopies::find(&parts, catalog),
            || {
                rayon::join(
                    || number_sessions(&parts),
                    || number_labels(&parts, catalog),
                )
            },
        );
        let count: usize = parts.iter().map(|(_, part)| part.rows.len()).sum();
        if copies.has_moved && count <= limit {
            return None;
        }

        let files: Vec<usize> = parts.iter().map(|&(file, _)| file).collect();
        let parts = logs.iter_mut().filter_map(|log| log.table.take());
        let (meanings, routes) = names;
        let (numbers, sessions) = sessions;
        let named = parts
            .flat_map(|table| table.parts)
            .zip(files)
            .zip(numbers)
            .zip(meanings);
        let run = |(((part, file), sessions), meanings)| Run {
            part,
            file: file as u32,
            first_row: 0,
            sessions,
            meanings,
            starts: Vec::new(),
            absorbed: HashMap::default(),
        };
        let mut runs: Vec<Run> = named.map(run).collect();
        let mut warnings = drop_copies(&mut runs, copies);
        runs.par_iter_mut()
            .for_each(|run| hidden_writes::recover_in_part(&mut run.part, catalog));
        let totals = Totals::of(&runs, &routes, catalog);
        let stand_ins = totals.has_writes.clone();
        warnings.extend(totals.warnings(&routes, catalog));
        let with_stand_in = |(mut route, has_writes): (Route, bool)| {
            let is_unlisted = hosts::give_stand_in(&mut route, has_writes);
            (route, is_unlisted)
        };
        Some(Rows {
            directory: number_rows(&mut runs),
            runs,
            sessions,
            routes: routes
                .into_iter()
                .zip(stand_ins)
                .map(with_stand_in)
                .collect(),
            warnings,
        })
    }
}

/// The number of each part's sessions, and for each number a part and a place that have its name.
fn number_sessions(parts: &[(usize, &Part)]) -> (Vec<Vec<u32>>, Vec<(u32, u32)>) {
    let count = parts.iter().map(|(_, part)| part.sessions.len()).sum();
    let mut known = HashMap::with_capacity_and_hasher(count, Default::default());
    let mut firsts = Vec::new();
    let numbers = parts.iter().zip(0..).map(|((_, part), run)| {
        let number = |place: usize| {
            *known.entry(part.sessions.get(place)).or_insert_with(|| {
                firsts.push((run, place as u32));
                firsts.len() as u32 - 1
            })
        };
        (0..part.sessions.len()).map(number).collect()
    });
    (numbers.collect(), firsts)
}

fn number_labels(parts: &[(usize, &Part)], catalog: &Catalog) -> (Vec<Vec<Meaning>>, Vec<Route>) {
    let mut routes = Numbering::default();
    let mut speakers = Numbering::default();
    let mut spellings = HashMap::default();
    let mut meanings = Vec::new();
    for (_, part) in parts {
        let mut of_part = Vec::with_capacity(part.labels.len());
        for labels in &part.labels {
            let spelling = spellings.entry((&labels.model, &labels.provider));
            let (route, named) = *spelling.or_insert_with(|| {
                let route =
                    hosts::route_by_names(&labels.model, labels.provider.as_deref(), catalog);
                (
                    RouteId(routes.of(route)),
                    catalog.prices.tariff(&labels.model),
                )
            });
            let speaker = speakers.of(&labels.speaker);
            of_part.push(Meaning {
                route,
                named,
                speaker,
            });
        }
        meanings.push(of_part);
    }
    (meanings, routes.into_values())
}

/// Drops the copies, and gives a start to each row that has no time. Returns the warnings of that.
fn drop_copies(runs: &mut [Run], copies: TableCopies) -> Vec<Warning> {
    let place = |runs: &[Run], (run, index): Position| runs[run].part.rows[index].place;
    let by_run = |runs: &[Run], positions: Vec<Position>| {
        let mut places = vec![HashSet::default(); runs.len()];
        for position in positions {
            places[position.0].insert(place(runs, position));
        }
        places
    };
    let drop_rows = |runs: &mut [Run], places: Vec<HashSet<u32>>| {
        let with_copies = runs
            .par_iter_mut()
            .zip(places)
            .filter(|(_, it)| !it.is_empty());
        with_copies
            .for_each(|(run, places)| run.part.rows.retain(|row| !places.contains(&row.place)));
    };
    let repeated = by_run(runs, copies.repeated);
    let by_id = by_run(runs, copies.by_id);
    for (position, absorbed) in copies.absorbed {
        let place = place(runs, position);
        runs[position.0].absorbed.insert(place, absorbed);
    }
    // A copy with an id is a line of its log like any other, and counts in the warnings of times.
    drop_rows(runs, repeated);
    let mut warnings = check_times(runs);
    drop_rows(runs, by_id);
    warnings.extend(copies.doubts.warning());
    warnings
}

fn check_times(runs: &mut [Run]) -> Vec<Warning> {
    let is_usual = |time: Option<Time>| time.is_some() && !warnings::is_odd_date(time);
    if runs
        .par_iter()
        .all(|run| run.part.rows.iter().all(|row| is_usual(row.time)))
    {
        return Vec::new();
    }
    let mut clock = Clock::default();
    for table in runs.chunk_by_mut(|a, b| a.file == b.file) {
        clock.open_log(
            table
                .iter()
                .flat_map(|run| &run.part.rows)
                .find_map(|row| row.time),
        );
        for Run { part, starts, .. } in table {
            for row in &part.rows {
                let start = clock.start(row.time);
                if row.time.is_none() {
                    starts.resize(row.place as usize + 1, start);
                }
            }
        }
    }
    let odd = runs.iter().flat_map(|Run { part, .. }| {
        let rows = part
            .rows
            .iter()
            .filter(|row| warnings::is_odd_date(row.time));
        rows.map(|row| (&*part.path, part.line(row)))
    });
    warnings::odd_dates(odd)
        .into_iter()
        .chain(clock.warning())
        .collect()
}

/// Sets the first row of each run, and returns the directory.
fn number_rows(runs: &mut [Run]) -> Vec<u32> {
    let mut directory = Vec::new();
    let mut end = 0;
    for (run, number) in runs.iter_mut().zip(0..) {
        run.first_row = end;
        end = run.end();
        directory.resize(end.div_ceil(ROWS_IN_ENTRY) as usize, number);
    }
    directory
}
