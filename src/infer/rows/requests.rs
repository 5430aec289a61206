//! From some rows to their trace.

use foldhash::HashMap;

use super::{Rows, Run};
use crate::infer::{merge, set_times};
use crate::read::{Part, Row};
use crate::trace::{Depth, Name, Request, RequestId, RouteId, Thread, ThreadId, Trace};

impl Rows {
    /// The uncalibrated trace of some `rows`, which ascend, and the row of each of its requests. It
    /// has no warnings. For bills alone it has no ids or links, and its threads are right only in
    /// their client, session, agent, project and user.
    pub fn trace(&self, rows: &[u32], depth: Depth) -> (Trace, Vec<u32>) {
        let (mut trace, order) = self.requests(rows, depth > Depth::Bills);
        if depth > Depth::Bills {
            set_times(&mut trace);
        }
        (trace, order)
    }

    pub(in crate::infer) fn requests(&self, rows: &[u32], is_linked: bool) -> (Trace, Vec<u32>) {
        let mut order: Vec<_> = rows.iter().map(|&row| (self.start(row), row)).collect();
        order.sort_unstable();
        let mut trace = Trace::default();
        let mut threads = Threads::new(rows.len(), is_linked);
        let mut routes = vec![None; self.routes.len()];
        let mut latest = Vec::new();
        let request = |(&(start, row), place): (&(_, u32), u32)| {
            let (run, row) = self.get(row);
            let charge = run.charge(row);
            let route = *routes[charge.route].get_or_insert_with(|| {
                let (route, is_unlisted) = &self.routes[charge.route];
                let id = RouteId(trace.routes.len() as u32);
                trace.routes.push(route.clone());
                trace.calibration.unlisted.extend(is_unlisted.then_some(id));
                id
            });
            let thread = threads.of(run, row);
            let first_token = row.time.is_none().then_some(start);
            let mut request = Request {
                billed_at: charge.at,
                tariff: charge.tariff,
                ..merge::bare_request(thread, route, start, first_token, charge.bill)
            };
            if is_linked {
                let part = &run.part;
                let id = part.id(row);
                request.no_id = !id.is_some_and(|id| part.is_reply_id(id));
                request.id = id.map_or_else(|| merge::place(&part.path, part.line(row)), Box::from);
                latest.resize(threads.all.len(), None);
                request.parent = latest[thread].replace(RequestId(place));
            }
            request
        };
        trace.requests = order.iter().zip(0..).map(request).collect();
        trace.threads = threads.all;
        (trace, order.into_iter().map(|(_, row)| row).collect())
    }
}

/// Numbers threads in the order of their first rows.
struct Threads {
    all: Vec<Thread>,
    is_linked: bool,
    client: Name,
    /// By session or else file, and by speaker.
    shared: HashMap<(Result<u32, u32>, u32), ThreadId>,
    apart: HashMap<Thread, ThreadId>,
}

impl Threads {
    fn new(rows: usize, is_linked: bool) -> Threads {
        const USUAL_ROWS_IN_THREAD: usize = 4;
        let count = rows / USUAL_ROWS_IN_THREAD;
        Threads {
            all: Vec::with_capacity(count),
            is_linked,
            client: Part::CLIENT.into(),
            shared: HashMap::with_capacity_and_hasher(count, Default::default()),
            apart: HashMap::default(),
        }
    }

    #[inline]
    fn of(&mut self, run: &Run, row: &Row) -> ThreadId {
        let part = &run.part;
        let mut add = |thread| {
            self.all.push(thread);
            ThreadId::new(self.all.len() - 1)
        };
        let session = run.session(row);
        if self.is_linked && part.is_apart(row) {
            let thread = Thread::clone(&part.record(row).thread);
            *self
                .apart
                .entry(thread)
                .or_insert_with_key(|thread| add(thread.clone()))
        } else if self.is_linked && session.is_none() {
            add(part.thread(row, &self.client))
        } else {
            let key = (session.ok_or(run.file), run.meanings[row.labels()].speaker);
            *self
                .shared
                .entry(key)
                .or_insert_with(|| add(part.session_thread(row, &self.client)))
        }
    }
}
