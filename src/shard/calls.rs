//! The calls of some traffic, in a form from which a trace of any of them can be made.

use foldhash::HashMap;

use super::row::{Place, Session, Volume};
use super::warmth::{self, HeadUse};
use crate::calibrate;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::infer::Rows;
use crate::load::Finisher;
use crate::trace::{RequestId, Seat, Surroundings, Trace};
use crate::units::{Time, Tokens};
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

impl Sessions {
    fn with_room(calls: usize) -> Sessions {
        Sessions {
            all: Vec::new(),
            is_part: Vec::new(),
            by_call: Vec::with_capacity(calls),
        }
    }

    /// The place in `all` of a call's session.
    pub fn of(&self, call: u32) -> usize {
        self.by_call[call as usize] as usize
    }

    /// Adds the next call. `known` is the place of its session, once `names` has given the hashes of
    /// its workspace and its id.
    fn add(
        &mut self,
        known: &mut Option<u32>,
        is_part: bool,
        (start, tokens): (Time, Tokens),
        names: impl FnOnce() -> (u64, u64),
    ) {
        let place = *known.get_or_insert_with(|| {
            let (workspace, id) = names();
            self.all.push(Session {
                place: Place {
                    workspace,
                    start,
                    id,
                },
                end: start,
                volume: Volume::default(),
            });
            self.is_part.push(is_part);
            self.all.len() as u32 - 1
        });
        let session = &mut self.all[place as usize];
        session.volume = session.volume.and(Volume { calls: 1, tokens });
        session.place.start = session.place.start.min(start);
        session.end = session.end.max(start);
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

    /// The trace of some `calls`, which ascend. `seat` says what a session, by its place among
    /// `sessions`, is to them. It is not yet [`warmed`](Calls::warmed).
    pub fn trace(
        &self,
        calls: &[u32],
        sessions: &Sessions,
        seat: impl Fn(usize) -> Seat,
        catalog: &Catalog,
    ) -> Result<Trace> {
        let seat_all = |trace: &mut Trace, order: &[u32]| {
            let mut around = Surroundings::default();
            for (request, &call) in trace.requests.iter_mut().zip(order) {
                request.seat = seat(sessions.of(call));
                let name = &trace.threads[request.thread].session;
                if sessions.is_part[sessions.of(call)] && !around.split_sessions.contains(name) {
                    around.split_sessions.insert(name.clone());
                }
            }
            trace.surroundings = Some(around);
        };
        match self {
            Calls::Trace(whole) => {
                let mut trace = whole.part(&Vec::from_iter(calls.iter().copied().map(RequestId)));
                seat_all(&mut trace, calls);
                Ok(trace)
            }
            Calls::Rows(rows, finisher) => {
                let (mut trace, order) = rows.trace(calls, finisher.depth);
                seat_all(&mut trace, &order);
                finisher.finish(trace, &[], catalog)
            }
        }
    }

    /// Makes a shard's trace ready to replay. Its warnings are those that only making it has brought
    /// to light.
    pub fn warmed(&self, mut trace: Trace, uses: &[HeadUse], catalog: &Catalog) -> Result<Trace> {
        let all_warnings = match self {
            Calls::Trace(whole) => {
                warmth::note_uses(&mut trace, uses);
                calibrate::correct_again(&mut trace, catalog)?;
                // The whole trace has said how much warmth the logs lack.
                trace.warnings.clear();
                &whole.warnings[..]
            }
            Calls::Rows(rows, _) => {
                warmth::add(&mut trace, uses, catalog)?;
                rows.warnings()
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
        let call = (rows.start(row), rows.size(row));
        match rows.session(row) {
            Some(number) => {
                let names = || (0, Session::hash(rows.session_name(number).as_bytes()));
                sessions.add(&mut known[number as usize], false, call, names);
            }
            None => sessions.add(&mut None, true, call, || {
                (0, Session::hash(&row.to_le_bytes()))
            }),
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
        let names = || {
            let thread = trace.thread(request);
            let workspace = thread
                .workspace
                .as_ref()
                .map_or(0, |name| Session::hash(name.as_bytes()));
            let id = match own_thread {
                Some(thread) => Session::hash(&thread.0.to_le_bytes()),
                None => Session::hash(thread.session.as_bytes()),
            };
            (workspace, id)
        };
        sessions.add(
            known.entry((number, own_thread)).or_default(),
            own_thread.is_some(),
            (request.start, request.size),
            names,
        );
    }
    sessions
}
