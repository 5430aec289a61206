//! The thread that runs `explain` on the latest calls, and reports each new miss.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::{Notice, Notices};
use crate::analysis::explain::{Cause, Miss, explain};
use crate::api::Analysis;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::infer::LayerRules;
use crate::load::Loader;
use crate::record::Exchange;
use crate::text::one_line;
use crate::trace::Depth;
use crate::units::Time;

const MOST_CALLS: usize = 100;
const MOST_BYTES: usize = 16 << 20;
/// A miss shows only beside the call before it, however large both are.
const FEWEST_CALLS: usize = 2;

pub(super) struct Watcher {
    window: Arc<Mutex<Window>>,
    wake: mpsc::SyncSender<()>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Window {
    calls: VecDeque<Call>,
    /// The sessions of the calls that have left it.
    forgotten: HashSet<u64>,
}

struct Call {
    line: Arc<str>,
    start: Time,
    /// A hash of its session's name.
    session: Option<u64>,
    awaits_verdict: bool,
}

pub(super) fn start(
    catalog: Arc<Catalog>,
    layers: Option<&Path>,
    notices: Notices,
) -> Result<Watcher> {
    let layers = layers
        .map(LayerRules::read)
        .transpose()?
        .unwrap_or_default();
    // With one thread, the other cores are left to the calls and to the program that makes them.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let pool = pool.map_err(|cause| Error::Invalid(cause.to_string()))?;
    let window = Arc::new(Mutex::new(Window::default()));
    let shared = window.clone();
    let (wake, woken) = mpsc::sync_channel(1);
    let thread = thread::spawn(move || {
        let mut loader = Loader::new(&catalog).depth(Depth::Text);
        loader.layers = layers;
        let mut known = HashSet::default();
        for () in woken {
            let began = Instant::now();
            let (lines, new) = lock(&shared).take_new();
            // The writer has warned of any call that cannot be read.
            let misses = pool.install(|| misses(&lines, &loader));
            let misses = misses.unwrap_or_default();
            let key = |miss: &Miss| (miss.at, miss.id.clone());
            for miss in &misses {
                let is_new =
                    miss.at.is_some_and(|at| new.contains(&at)) && !known.contains(&key(miss));
                if is_new && miss.finding.cause != Cause::Cold {
                    notices.0(Notice::Miss(describe(miss)));
                }
            }
            known = misses.iter().map(key).collect();
            // Under load it rests three times as long as it has worked, and then takes many calls at once.
            thread::park_timeout(3 * began.elapsed());
        }
    });
    Ok(Watcher {
        window,
        wake,
        thread,
    })
}

impl Watcher {
    pub fn add(&self, exchange: &Exchange, line: String) {
        let session = exchange.session_name().map(|name| xxh3_64(name.as_bytes()));
        lock(&self.window).add(line.into(), exchange.start, session);
        // If the channel is full, a round is due anyway.
        let _ = self.wake.try_send(());
    }

    /// Returns when the last calls have been looked at.
    pub fn finish(self) {
        drop(self.wake);
        self.thread.thread().unpark();
        let _ = self.thread.join();
    }
}

fn lock(window: &Mutex<Window>) -> MutexGuard<'_, Window> {
    window.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Window {
    fn add(&mut self, line: Arc<str>, start: Time, session: Option<u64>) {
        self.calls.push_back(Call {
            line,
            start,
            session,
            awaits_verdict: true,
        });
        while self.is_overfull() {
            let oldest = self.calls.pop_front();
            self.forgotten.extend(oldest.and_then(|call| call.session));
        }
    }

    fn is_overfull(&self) -> bool {
        let bytes: usize = self.calls.iter().map(|call| call.line.len()).sum();
        self.calls.len() > MOST_CALLS || (bytes > MOST_BYTES && self.calls.len() > FEWEST_CALLS)
    }

    /// All the lines, and the starts of the calls that are to get a verdict now. A call gets none if
    /// the one before it in its session has left the window, since any cause would be a guess.
    fn take_new(&mut self) -> (Vec<Arc<str>>, HashSet<Time>) {
        let mut sessions = HashSet::default();
        let mut new = HashSet::default();
        for call in &mut self.calls {
            let is_orphan = |session| sessions.insert(session) && self.forgotten.contains(&session);
            let is_orphan = call.session.is_some_and(is_orphan);
            if std::mem::take(&mut call.awaits_verdict) && !is_orphan {
                new.insert(call.start);
            }
        }
        (
            self.calls.iter().map(|call| call.line.clone()).collect(),
            new,
        )
    }
}

fn misses(lines: &[Arc<str>], loader: &Loader<'_>) -> Result<Vec<Miss>> {
    let trace = loader.read_bytes("the latest calls", lines.concat())?;
    let analysis = Analysis::new(&trace, loader.catalog);
    Ok(explain(&analysis.as_recorded(Depth::Text)?)?.misses)
}

fn describe(miss: &Miss) -> String {
    let finding = &miss.finding;
    let layer = finding.layer.as_ref().map(|layer| format!(" in {layer}"));
    let cost = (miss.usd > Default::default()).then(|| format!(", {:.3}", miss.usd));
    one_line(&format!(
        "{}{}: {} ({} tokens{}, session {})",
        finding.cause,
        layer.unwrap_or_default(),
        finding.detail,
        finding.lost_tokens,
        cost.unwrap_or_default(),
        miss.session,
    ))
}
