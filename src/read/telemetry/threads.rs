//! Putting calls into threads: by their prompts where those are whole, and else by their counts.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::call::Call;
use super::prompt::LoggedPrompt;
use crate::read::calls::endpoint;
use crate::read::{Body, ContentStore, IdHash, Log, Origin, Parent, Prompt, Record};
use crate::trace::{Evidence, Name, Thread};
use crate::units::Tokens;

/// Claude Code's name for the thread of a call that summarises the history.
const COMPACTION: &str = "compact";

/// A session, and a thread in it.
type ThreadKey = (Name, Option<Name>);

/// What the calls of a thread have shown so far.
#[derive(Default)]
struct Progress {
    turn: Option<IdHash>,
    is_compacted: bool,
    /// The latest whole prompt to each model.
    heads: HashMap<Name, Body>,
    /// The id of the latest call that cached so many tokens.
    cached: HashMap<Tokens, Box<str>>,
}

pub(super) fn add_records(mut calls: Vec<Call>, logs: &mut [Log], store: &ContentStore) {
    calls.sort_by_cached_key(|call| call.record.start.or(call.record.time));
    let with_prompts = mostly_whole(&calls);
    let mut progress: HashMap<ThreadKey, Progress> = HashMap::default();
    let mut threads: HashSet<Arc<Thread>> = HashSet::default();
    for call in calls {
        let Call {
            mut record, inner, ..
        } = call;
        let log = &mut logs[call.log];
        let mut thread = Thread::clone(&record.thread);
        let has_session = !thread.session.is_empty();
        let uses_prompts = !has_session || with_prompts.contains(&key(&thread));
        let is_compaction = thread.branch.as_deref() == Some(COMPACTION);
        if is_compaction {
            let main = (thread.session.clone(), None);
            progress.entry(main).or_default().is_compacted = true;
        }
        let body = match call.prompt {
            LoggedPrompt::Whole { body, .. } if uses_prompts => Some(*body),
            _ => None,
        };
        if body.is_none() && !has_session {
            // A trace is seldom more than one turn, but its calls do continue each other.
            let place = call.trace.unwrap_or(IdHash::of(record.line));
            thread.session = log.path.clone();
            thread.branch = Some(place.to_string().into());
        }
        let so_far = progress.entry(key(&thread)).or_default();
        record.turn =
            call.turn.is_none() || std::mem::replace(&mut so_far.turn, call.turn) != call.turn;
        record.compacted |= std::mem::take(&mut so_far.is_compacted);
        match so_far.prompt(body, &record, store) {
            Some(body) => {
                thread.evidence = Evidence::Content;
                record.origin = Origin::RequestLog;
                record.host = record
                    .url
                    .as_deref()
                    .and_then(endpoint::host)
                    .map(Name::from);
                record.prompt = Prompt::Body(Box::new(body));
            }
            None => {
                // A transcript of the same call says more than counts do.
                record.origin = Origin::Table;
                record.parent = so_far.parent(&record);
                // An application's calls to another model are mostly another job, and no switch.
                if !call.producer.is_agent {
                    let branch = thread.branch.unwrap_or_default();
                    thread.branch = Some(format!("{branch} {}", record.model).trim().into());
                }
            }
        }
        record.thread = threads.get(&thread).cloned().unwrap_or_else(|| {
            let thread = Arc::new(thread);
            threads.insert(thread.clone());
            thread
        });
        let named =
            |(model, bill): (Option<Name>, _)| (model.unwrap_or(record.model.clone()), bill);
        let inner: Vec<Record> = record
            .inner_calls(inner.into_iter().map(named).collect())
            .collect();
        log.records.push(match record.bill.clone() {
            // It resends the main thread's history, which counts alone cannot show.
            Some(bill) if is_compaction && record.origin == Origin::Table => {
                record.standalone(bill)
            }
            _ => record,
        });
        log.records.extend(inner);
    }
}

fn key(thread: &Thread) -> ThreadKey {
    (thread.session.clone(), thread.branch.clone())
}

/// The threads that open with a whole prompt, and have one for most of their calls. The others are
/// read from their counts throughout, since counts cannot be compared with a prompt.
fn mostly_whole(calls: &[Call]) -> HashSet<ThreadKey> {
    let mut tallies: HashMap<ThreadKey, (bool, isize)> = HashMap::default();
    for call in calls {
        let is_whole = matches!(call.prompt, LoggedPrompt::Whole { .. });
        let tally = tallies.entry(key(&call.record.thread));
        tally.or_insert((is_whole, 0)).1 += if is_whole { 1 } else { -1 };
    }
    let kept = tallies
        .into_iter()
        .filter(|&(_, (opens_whole, lead))| opens_whole && lead > 0);
    kept.map(|(key, _)| key).collect()
}

impl Progress {
    /// A call's own prompt, or else one that continues the thread's latest with unknown messages, so
    /// that the thread keeps its gaps and shows no change.
    fn prompt(&mut self, own: Option<Body>, record: &Record, store: &ContentStore) -> Option<Body> {
        let Some(mut body) = own else {
            let latest = self.heads.get(&record.model)?;
            return Some(Body {
                messages: None,
                top_marker: latest.last_marker(store),
                is_turn: Some(record.turn),
                ..latest.clone()
            });
        };
        // A list of messages does not show its API, but the id of OpenAI's response does.
        body.is_chat &= !record
            .id
            .as_deref()
            .is_some_and(|id| id.starts_with("resp_"));
        self.heads.insert(record.model.clone(), body.clone());
        Some(body)
    }

    /// Agents that run side by side may share a thread's name. A call continues the one whose cached
    /// tokens it reads.
    fn parent(&mut self, record: &Record) -> Parent {
        let usage = record
            .bill
            .as_ref()
            .map(|bill| bill.usage)
            .unwrap_or_default();
        let parent = self.cached.get(&usage.read).cloned();
        if let Some(id) = record.id.clone().filter(|_| !usage.cached().is_zero()) {
            self.cached.insert(usage.cached(), id);
        }
        parent.map_or(Parent::Previous, Parent::Id)
    }
}
