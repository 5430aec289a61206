//! The calls of some traffic, in a form from which a trace of any of them can be made.

use foldhash::{HashMap, HashSet};

use super::cut::{Role, Session};
use crate::calibrate;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::infer::Rows;
use crate::load::Finisher;
use crate::trace::{Name, RequestId, Trace};
use crate::units::Time;
use crate::warning::WarningKind;

pub(super) enum Calls {
    /// Logs whose prompts and links take all calls at once to work out.
    Trace(Box<Trace>),
    /// Usage tables, whose rows take little room until they become a trace.
    Rows(Rows, Finisher),
}

/// The sessions of some calls. Where calls stand alone, each is a session of its own here.
pub(super) struct Sessions {
    pub all: Vec<Session>,
    /// For each of `all`, whether it is only a part of what the logs take for one session.
    pub is_part: Vec<bool>,
    /// A place in `all`.
    pub by_call: Vec<u32>,
}

/// The calls of a shard, by their numbers in ascending order.
#[derive(Clone, Default)]
pub(super) struct Members {
    pub own: Vec<u32>,
    pub guests: Vec<u32>,
}

impl Members {
    pub fn add(&mut self, call: u32, role: Role) {
        match role {
            Role::Own => self.own.push(call),
            Role::Guest => self.guests.push(call),
        }
    }
}

impl Sessions {
    fn with_room(calls: usize) -> Sessions {
        Sessions {
            all: Vec::new(),
            is_part: Vec::new(),
            by_call: Vec::with_capacity(calls),
        }
    }

    /// Adds the next call. `known` is the place of its session, once `session` has made that.
    fn add(
        &mut self,
        known: &mut Option<u32>,
        is_part: bool,
        start: Time,
        session: impl FnOnce() -> Session,
    ) {
        let place = *known.get_or_insert_with(|| {
            self.all.push(session());
            self.is_part.push(is_part);
            self.all.len() as u32 - 1
        });
        let session = &mut self.all[place as usize];
        session.calls += 1;
        session.place.start = session.place.start.min(start);
        self.by_call.push(place);
    }
}

impl Calls {
    pub fn len(&self) -> usize {
        match self {
            Calls::Trace(trace) => trace.len(),
            Calls::Rows(rows, _) => rows.len(),
        }
    }

    /// A session with more than `most` calls is taken thread by thread.
    pub fn sessions(&self, most: u64) -> Sessions {
        match self {
            Calls::Trace(trace) => sessions_of_trace(trace, most),
            Calls::Rows(rows, _) => sessions_of_rows(rows),
        }
    }

    pub fn session_name(&self, call: u32) -> Option<&str> {
        match self {
            Calls::Trace(trace) => Some(&trace.thread(&trace.requests[RequestId(call)]).session),
            Calls::Rows(rows, _) => rows.session(call).map(|session| rows.session_name(session)),
        }
    }

    /// The trace of a shard. Its warnings are those that only making it has brought to light.
    pub fn shard(
        &self,
        members: &Members,
        sessions: &Sessions,
        catalog: &Catalog,
    ) -> Result<Trace> {
        let mut calls = [&members.own[..], &members.guests].concat();
        calls.sort();
        let seat = |trace: &mut Trace, order: &[u32]| {
            let mut split: HashSet<Name> = HashSet::default();
            for (request, call) in trace.requests.iter_mut().zip(order) {
                request.is_guest = members.guests.binary_search(call).is_ok();
                if sessions.is_part[sessions.by_call[*call as usize] as usize] {
                    let name = &trace.threads[request.thread].session;
                    if !split.contains(name) {
                        split.insert(name.clone());
                    }
                }
            }
            trace.split_sessions = Some(split.into());
        };
        let (mut trace, all_warnings) = match self {
            Calls::Trace(whole) => {
                let mut trace = whole.part(&Vec::from_iter(calls.iter().copied().map(RequestId)));
                seat(&mut trace, &calls);
                calibrate::correct_part(&mut trace, catalog)?;
                (trace, &whole.warnings[..])
            }
            Calls::Rows(rows, finisher) => {
                let (mut trace, order) = rows.trace(&calls, finisher.depth);
                seat(&mut trace, &order);
                (finisher.finish(trace, &[], catalog)?, rows.warnings())
            }
        };
        // The advice on TTLs goes by this one.
        let untimed = all_warnings
            .iter()
            .filter(|it| it.kind == WarningKind::NoTimes);
        trace.warnings.extend(untimed.cloned());
        Ok(trace)
    }
}

fn sessions_of_rows(rows: &Rows) -> Sessions {
    let mut sessions = Sessions::with_room(rows.len());
    let mut known = vec![None; rows.session_count()];
    for row in 0..rows.len() as u32 {
        let start = rows.start(row);
        let named = |name: &[u8]| Session::new(0, Session::hash(name), start, 0);
        match rows.session(row) {
            Some(number) => {
                sessions.add(&mut known[number as usize], false, start, || {
                    named(rows.session_name(number).as_bytes())
                });
            }
            None => sessions.add(&mut None, true, start, || named(&row.to_le_bytes())),
        }
    }
    sessions
}

fn sessions_of_trace(trace: &Trace, most: u64) -> Sessions {
    let numbers = trace.number_threads(|thread| &thread.session);
    let mut calls = vec![0; trace.threads.len()];
    trace
        .requests
        .iter()
        .for_each(|request| calls[numbers[request.thread] as usize] += 1);
    let mut sessions = Sessions::with_room(trace.len());
    let mut known = HashMap::default();
    for request in &trace.requests {
        let number = numbers[request.thread];
        let own_thread = (calls[number as usize] > most).then_some(request.thread);
        let session = || {
            let thread = trace.thread(request);
            let workspace = thread
                .workspace
                .as_ref()
                .map_or(0, |name| Session::hash(name.as_bytes()));
            let id = match own_thread {
                Some(thread) => Session::hash(&thread.0.to_le_bytes()),
                None => Session::hash(thread.session.as_bytes()),
            };
            Session::new(workspace, id, request.start, 0)
        };
        sessions.add(
            known.entry((number, own_thread)).or_default(),
            own_thread.is_some(),
            request.start,
            session,
        );
    }
    sessions
}
