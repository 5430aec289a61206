//! What the tasks of a cluster and its driver need of the library. `cachereplay.spark` calls it.
//!
//! Columns of numbers travel as the bytes of a matrix of 64-bit integers, row after row.

use std::path::PathBuf;
use std::sync::Arc;

use cachereplay::cluster::{
    self, Batch, Place, Question, Run, Seat, Session, Shard, Tally, Volume,
};
use cachereplay::{Analysis, By, Depth, Time, Tokens, Trace};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::failure::{Result, failure};
use crate::in_parallel;
use crate::logs::{Logs, Source};
use crate::options::{Choices, Input, Options, Settings, parse_all, provider_name};

/// The start of a call that has no time, which puts it after the others of its session.
const NO_START: i64 = i64::MAX;
/// The sample's place among the shards.
const SAMPLE: i64 = -1;

fn rows_of<const N: usize>(matrix: &[u8]) -> impl Iterator<Item = [i64; N]> {
    let (numbers, _) = matrix.as_chunks::<8>();
    let (rows, _) = numbers.as_chunks::<N>();
    rows.iter().map(|row| row.map(i64::from_ne_bytes))
}

fn matrix<const N: usize>(rows: impl IntoIterator<Item = [i64; N]>) -> Vec<u8> {
    let bytes = rows.into_iter().flatten().map(i64::to_ne_bytes);
    Vec::from_iter(bytes).into_flattened()
}

/// A session's row is its workspace, id, start, end, calls, tokens, and whether any of its calls counts.
type SessionRow = [i64; 7];

fn session([workspace, id, start, end, calls, tokens, _]: SessionRow) -> Session {
    let time = |millis| Time::from_unix_millis(if millis == NO_START { 0 } else { millis });
    Session {
        place: Place {
            workspace: workspace as u64,
            start: time(start),
            id: id as u64,
        },
        end: time(end),
        volume: Volume {
            calls: calls as u64,
            tokens: Tokens(tokens as u64),
        },
    }
}

fn seat_number(seat: Seat) -> i64 {
    match seat {
        Seat::Guest => -1,
        Seat::Own => 0,
        Seat::Drawn(power) => i64::from(power) + 1,
    }
}

fn seat_of([number]: [i64; 1]) -> Seat {
    match number {
        ..0 => Seat::Guest,
        0 => Seat::Own,
        _ => Seat::Drawn(number as u8 - 1),
    }
}

/// A cluster runs a task on each core already.
fn on_one_core<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    py.detach(|| pool.map_err(failure)?.install(work))
}

#[pyfunction]
pub fn session_hash(name: &str) -> i64 {
    Session::hash(name.as_bytes()) as i64
}

#[pyfunction]
pub fn user_folder() -> Option<PathBuf> {
    cluster::user_folder()
}

/// Those of the sessions that a cut needs.
#[pyfunction]
pub fn posts(sessions: &[u8], shard_calls: u64) -> Vec<u8> {
    matrix(rows_of(sessions).filter(|&row| session(row).is_post(shard_calls)))
}

#[pyclass(frozen, module = "cachereplay._native")]
pub struct Cut(Arc<cluster::Cut>);

#[pymethods]
impl Cut {
    #[new]
    fn new(bytes: &[u8]) -> Result<Cut> {
        Ok(Cut(Arc::new(cluster::cut_from_bytes(bytes)?)))
    }

    #[staticmethod]
    fn at(calls: u64, tokens: u64, shard_calls: u64, posts: &[u8]) -> Cut {
        let tokens = Tokens(tokens);
        let posts = rows_of(posts).map(session);
        Cut(Arc::new(cluster::Cut::new(
            Volume { calls, tokens },
            shard_calls,
            posts,
        )))
    }

    fn to_bytes(&self) -> Vec<u8> {
        cluster::cut_to_bytes(&self.0)
    }

    #[getter]
    fn shards(&self) -> usize {
        self.0.shards()
    }

    /// By how many milliseconds a run must begin before one that it warms. `None` where guests will do.
    #[getter]
    fn warmth_latency(&self) -> Option<u64> {
        self.0.needs_warmth().then(|| Run::LATENCY.millis())
    }

    #[getter]
    fn suits_new_layouts(&self) -> bool {
        self.0.suits_new_layouts()
    }

    /// For each seat of these sessions: the session's row, the shard, and the seat's number.
    /// `counted` is the cut of the sessions that count, which has the sample.
    fn seats(&self, counted: &Cut, sessions: &[u8]) -> Vec<u8> {
        let mut seats = Vec::new();
        for (row, place) in rows_of(sessions).zip(0..) {
            let [_, id, _, _, calls, _, counts] = row;
            let seated = |shard, seat| [place, shard, seat_number(seat)];
            if calls == 0 {
                // A row without a call goes to some shard, so that it is reported once.
                seats.push(seated(id.rem_euclid(self.shards() as i64), Seat::Own));
                continue;
            }
            let in_shards = self.0.seats(&session(row));
            seats.extend(in_shards.map(|(shard, seat)| seated(shard as i64, seat)));
            if counts != 0 {
                let in_sample = counted.0.in_sample(&session(row));
                seats.extend(in_sample.map(|seat| seated(SAMPLE, seat)));
            }
        }
        matrix(seats)
    }
}

/// The rows of a shard, as [`Shard`] describes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Rows {
    number: usize,
    rows: PyBackedBytes,
    seats: PyBackedBytes,
    head_uses: PyBackedBytes,
    own: Option<PyBackedBytes>,
    input_note: Option<String>,
}

/// Reads batches that are all Parquet, or all lines of a request log.
#[pyclass(frozen, module = "cachereplay._native")]
pub struct Reader {
    settings: Arc<Settings>,
    has_lines: bool,
}

#[pymethods]
impl Reader {
    #[new]
    fn new(input: Input, has_lines: bool) -> Result<Reader> {
        let settings = Settings::new(input)?;
        drop(settings.loader(Depth::Text)?);
        Ok(Reader {
            settings: Arc::new(settings),
            has_lines,
        })
    }

    fn needed_columns(&self, headers: Vec<String>) -> Result<(Vec<usize>, bool)> {
        let loader = self.settings.loader(Depth::Bills)?;
        Ok(cluster::needed_columns(&loader, &headers))
    }

    fn other_format(&self, py: Python<'_>, head: &[u8]) -> Result<Option<&'static str>> {
        on_one_core(py, || {
            let loader = self.settings.loader(Depth::Bills)?;
            Ok(cluster::other_format(&loader, self.batch(head)))
        })
    }

    /// What the rows settle, the note on their input count, and whether they look like sums.
    fn survey(
        &self,
        py: Python<'_>,
        rows: &[u8],
    ) -> Result<(Option<String>, Option<String>, bool)> {
        on_one_core(py, || {
            let found = cluster::survey(&self.settings.loader(Depth::Bills)?, self.batch(rows))?;
            let settled = found.settled.map(|columns| columns.to_string());
            Ok((settled, found.input_note, found.are_sums))
        })
    }

    /// For each of `count` rows: its workspace, session or 0, start, calls, whether it counts, its
    /// size, and whether the session is a guess.
    fn keys(&self, py: Python<'_>, rows: &[u8], count: usize) -> Result<Vec<u8>> {
        on_one_core(py, || {
            let mut all = vec![[0, 0, NO_START, 0, 0, 0, 0]; count];
            let keys = cluster::keys(&self.settings.loader(Depth::Bills)?, self.batch(rows))?;
            // A line's first call is its own, and any others were made on its behalf.
            for key in keys.iter().rev() {
                let [_, _, _, calls, ..] = all[key.row];
                all[key.row] = [
                    key.workspace as i64,
                    key.session.unwrap_or(0) as i64,
                    key.start.map_or(NO_START, Time::unix_millis),
                    calls + 1,
                    self.settings
                        .keeps(key.billed_at, key.project.as_deref())
                        .into(),
                    key.size.0 as i64,
                    key.is_guess.into(),
                ];
            }
            Ok(matrix(all))
        })
    }

    /// For each run of a shard: its head, and the starts of its first and last calls.
    fn runs(&self, py: Python<'_>, shard: Rows) -> Result<Vec<u8>> {
        on_one_core(py, || {
            let row = |it: Run| {
                [
                    it.head as i64,
                    it.from.unix_millis(),
                    it.until.unix_millis(),
                ]
            };
            let runs = Run::all(&self.trace(&shard, Depth::Text)?);
            Ok(matrix(runs.into_iter().map(row)))
        })
    }

    fn tally(
        &self,
        py: Python<'_>,
        shard: Rows,
        command: &str,
        options: Options,
        choices: Choices,
    ) -> Result<Vec<u8>> {
        on_one_core(py, || {
            let by: Vec<By> = parse_all(&options.by)?;
            let grid = choices.grid()?;
            let (question, depth) = match command {
                "cost" => (Question::Cost(&by), By::depth(&by)),
                "ttl" => (Question::Ttl(&by), Depth::Text),
                "compare" => (Question::Compare(&grid), Depth::Text),
                "explain" => (Question::Explain, Depth::Text),
                "context" => (Question::Context, Depth::Text),
                "optimize" => (Question::Optimize, Depth::Text),
                "report" => (Question::Report, Depth::Text),
                _ => return Err(failure(format!("no analysis is called `{command}`"))),
            };
            let trace = self.trace(&shard, depth)?;
            let provider = options.provider.as_deref().map(provider_name);
            let analysis = Analysis::new(&trace, &self.settings.catalog)
                .provider(provider.transpose()?)
                .model(options.model.as_deref());
            Ok(self.settings.apply(analysis).tally(question)?.to_bytes())
        })
    }

    /// Logs that answer the question of these tallies, which come in the order of their shards.
    fn merged(
        &self,
        py: Python<'_>,
        tallies: &Bound<'_, PyAny>,
        cut: &Cut,
        counted: &Cut,
        sample: Option<Rows>,
    ) -> PyResult<Logs> {
        let mut all: Option<Tally> = None;
        for bytes in tallies.try_iter()? {
            let mut add = |bytes: &[u8]| -> Result<()> {
                let next = Tally::from_bytes(bytes)?;
                match &mut all {
                    Some(all) => all.merge(next)?,
                    None => all = Some(next),
                }
                Ok(())
            };
            add(&bytes?.extract::<PyBackedBytes>()?)?;
        }
        let all = all.ok_or_else(|| failure("no request found"))?;
        let read = |rows| {
            let mut trace = self.trace(&rows, Depth::Text)?;
            counted.0.weigh_sample(&mut trace);
            Ok(Box::new(trace))
        };
        let sample = in_parallel(py, || sample.map(read).transpose())?;
        let source = Source::Tally(Box::new(all), cut.0.clone(), sample);
        Ok(Logs::of(source, self.settings.clone()))
    }

    /// The logs of one shard, to be replayed at once.
    fn logs(&self, py: Python<'_>, shard: Rows) -> Result<Logs> {
        in_parallel(py, || {
            let traffic = cachereplay::Traffic::from(self.trace(&shard, Depth::Text)?);
            let whole = traffic.shard_calls(u64::MAX);
            Ok(Logs::of_traffic(whole, self.settings.clone()))
        })
    }
}

impl Reader {
    fn batch<'a>(&self, bytes: &'a [u8]) -> Batch<'a> {
        if self.has_lines {
            Batch::Lines(bytes)
        } else {
            Batch::Table(bytes)
        }
    }

    fn trace(&self, shard: &Rows, depth: Depth) -> Result<Trace> {
        let head_use = |[head, at]: [i64; 2]| (head as u64, Time::from_unix_millis(at));
        let shard = Shard {
            number: shard.number,
            rows: self.batch(&shard.rows),
            seats: &Vec::from_iter(rows_of(&shard.seats).map(seat_of)),
            head_uses: &Vec::from_iter(rows_of(&shard.head_uses).map(head_use)),
            own: shard.own.as_deref().map(|own| self.batch(own)),
            input_note: shard.input_note.as_deref(),
        };
        Ok(cluster::read_shard(&self.settings.loader(depth)?, &shard)?)
    }
}
