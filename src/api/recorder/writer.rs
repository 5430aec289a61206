//! The thread that logs each call and adds up the bills.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::watcher::Watcher;
use super::{Notices, Recorded};
use crate::api::Analysis;
use crate::catalog::Catalog;
use crate::load::Loader;
use crate::record::RequestLog;
use crate::record::proxy::{Applied, Ended};
use crate::trace::Depth;

/// With more than this to write, new calls wait for the writer, so that memory stays flat.
const USUAL_WAITING_BYTES: usize = 64 << 20;
/// A disk that hangs for this long must not stop the calls, and must not use up the memory either.
const STUCK: Duration = Duration::from_secs(1);
const MOST_WAITING_BYTES: usize = 512 << 20;

enum Job {
    Call(Box<Ended>),
    /// A call for which there was no room.
    Dropped,
    /// The proxy's warnings come this way too, since a terminal can block whoever writes to it.
    Warning(String),
}

/// The way to the writer, which ends when all copies of this are gone.
#[derive(Clone)]
pub(super) struct Queue {
    jobs: mpsc::Sender<Job>,
    backlog: Arc<Mutex<Backlog>>,
}

struct Backlog {
    bytes: usize,
    /// When the writer last took a call.
    moved: Instant,
}

impl Backlog {
    fn take(&mut self, call: &Ended) {
        self.bytes -= call.exchange.bytes();
        self.moved = Instant::now();
    }
}

fn lock(backlog: &Mutex<Backlog>) -> MutexGuard<'_, Backlog> {
    backlog.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    pub fn add(&self, call: Ended) {
        let mut backlog = lock(&self.backlog);
        let job = if backlog.bytes > MOST_WAITING_BYTES {
            Job::Dropped
        } else {
            backlog.bytes += call.exchange.bytes();
            Job::Call(Box::new(call))
        };
        let _ = self.jobs.send(job);
    }

    pub fn is_catching_up(&self) -> bool {
        let backlog = lock(&self.backlog);
        backlog.bytes > USUAL_WAITING_BYTES && backlog.moved.elapsed() < STUCK
    }

    pub fn warn(&self, message: String) {
        let _ = self.jobs.send(Job::Warning(message));
    }
}

struct Writer {
    log: RequestLog,
    catalog: Arc<Catalog>,
    watcher: Watcher,
    notices: Notices,
    has_strategy: bool,
    recorded: Recorded,
}

pub(super) fn start(
    log: RequestLog,
    catalog: Arc<Catalog>,
    watcher: Watcher,
    notices: Notices,
    has_strategy: bool,
) -> (Queue, JoinHandle<Recorded>) {
    let (jobs, queued) = mpsc::channel();
    let backlog = Arc::new(Mutex::new(Backlog {
        bytes: 0,
        moved: Instant::now(),
    }));
    let queue = Queue {
        jobs,
        backlog: backlog.clone(),
    };
    let mut writer = Writer {
        log,
        catalog,
        watcher,
        notices,
        has_strategy,
        recorded: Recorded::default(),
    };
    let thread = thread::spawn(move || {
        for job in queued {
            match job {
                Job::Call(call) => {
                    lock(&backlog).take(&call);
                    writer.write(&call);
                }
                Job::Dropped => {
                    writer.lose("the log takes no more calls for now, so some are left out")
                }
                Job::Warning(message) => writer.notices.warn(message),
            }
        }
        writer.watcher.finish();
        writer.recorded
    });
    (queue, thread)
}

impl Writer {
    fn write(&mut self, call: &Ended) {
        let line = match self.log.line(&call.exchange) {
            Ok(Some(line)) => line,
            Ok(None) => return,
            Err(error) => return self.lose(error),
        };
        match self.log.append(&line) {
            Ok(()) => self.count(call, &line),
            Err(error) => self.lose(format!("{error}. Calls go on, but are not logged")),
        }
        self.watcher.add(&call.exchange, line);
    }

    fn lose(&mut self, why: impl std::fmt::Display) {
        self.recorded.lost += 1;
        self.notices.warn(why);
    }

    /// The bill is read back from the line, so that the summary is what `cost` will say.
    fn count(&mut self, call: &Ended, line: &str) {
        let recorded = &mut self.recorded;
        recorded.calls += 1;
        recorded.unchanged += usize::from(self.has_strategy && call.applied == Applied::Nothing);
        recorded.partly_changed += usize::from(call.applied == Applied::Part);
        if let Some(why) = &call.cut_off {
            let message = format!("a reply was cut off: {why}. Its bill in the log may be too low");
            self.notices.warn(message);
        }
        let loader = Loader::new(&self.catalog).depth(Depth::Bills).strict(true);
        let cost = match loader.read_bytes("a logged call", line) {
            Ok(trace) => Analysis::new(&trace, &self.catalog).cost(&[]).ok(),
            Err(error) => {
                self.notices
                    .warn(format!("other commands will skip {error}"));
                None
            }
        };
        match cost.filter(|cost| cost.totals.requests > 0) {
            Some(cost) => {
                recorded.tokens += cost.totals.tokens;
                recorded.uncounted += cost.totals.uncounted;
                recorded.usd += cost.totals.usd;
                recorded.unpriced += usize::from(cost.totals.unpriced > 0);
            }
            None => recorded.unbilled += 1,
        }
    }
}
