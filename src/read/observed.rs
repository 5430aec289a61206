//! Threads for the calls that a tracer or a gateway observed. It may keep the prompts of only some
//! calls of a session, and the session may run through many files.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Body, ContentStore, Log, Origin, Parent, Prompt, Record};
use crate::client::Client;
use crate::trace::{Evidence, Name, Thread};
use crate::units::Tokens;

/// Claude Code's name for the thread of a call that summarises the history.
pub(super) const COMPACTION: &str = "compact";

/// A session, and a thread in it.
type ThreadKey = (Name, Option<Name>);

/// What the calls of a thread have shown so far.
#[derive(Default)]
struct Progress {
    /// The latest whole prompt to each model.
    prompts: HashMap<Name, Body>,
    /// The id of the latest call that cached so many tokens.
    cached: HashMap<Tokens, Box<str>>,
}

/// Has each thread read from its prompts, or else from its counts throughout. As two threads, it
/// would lose the gap between them and gain a cold start.
pub(super) fn settle(logs: &mut [Log], store: &ContentStore) {
    let observed = logs.iter_mut().filter(|log| log.is_observed);
    let mut records: Vec<&mut Record> = observed.flat_map(|log| &mut log.records).collect();
    records.sort_by_key(|record| record.start.or(record.time));
    let with_prompts = mostly_whole(&records);
    let mut progress: HashMap<ThreadKey, Progress> = HashMap::default();
    let mut threads: HashSet<Arc<Thread>> = HashSet::default();
    for record in records {
        let mut thread = Thread::clone(&record.thread);
        let has_session = !thread.session.is_empty();
        let uses_prompts = with_prompts.contains(&key(&thread));
        if has_session && !uses_prompts {
            record.prompt = Prompt::Unlogged;
        } else if has_session {
            let so_far = progress.entry(key(&thread)).or_default();
            so_far.carry_prompt(record, store);
        }
        if matches!(record.prompt, Prompt::Body(_)) {
            thread.evidence = Evidence::Content;
            record.origin = Origin::RequestLog;
        } else {
            if !has_session {
                let own = || {
                    record
                        .id
                        .as_deref()
                        .map_or(record.line.to_string().into(), Name::from)
                };
                thread.session = format!("{} without a session", thread.client).into();
                thread.branch = thread.branch.or_else(|| Some(own()));
            }
            record.parent = progress.entry(key(&thread)).or_default().parent(record);
            read_from_counts(record, &mut thread);
        }
        record.thread = threads.get(&thread).cloned().unwrap_or_else(|| {
            let thread = Arc::new(thread);
            threads.insert(thread.clone());
            thread
        });
        // A summary call resends the main thread's history, which counts alone cannot show.
        if record.origin == Origin::Table
            && record.thread.branch.as_deref() == Some(COMPACTION)
            && let Some(bill) = record.bill.take()
        {
            *record = record.clone().standalone(bill);
        }
    }
}

fn read_from_counts(record: &mut Record, thread: &mut Thread) {
    thread.evidence = Evidence::Usage;
    // A transcript of the same call says more than counts do.
    record.origin = Origin::Table;
    // Without a prompt, what a call shares with others is inferred for its provider as a whole.
    record.host = None;
    // An application's calls to another model are mostly another job, and no switch.
    if !Client::of(thread).is_agent() {
        thread.branch = Some(match &thread.branch {
            Some(branch) => format!("{branch} {}", record.model).into(),
            None => record.model.clone(),
        });
    }
}

fn key(thread: &Thread) -> ThreadKey {
    (thread.session.clone(), thread.branch.clone())
}

/// The threads that open with a whole prompt, and have one for most of their calls.
fn mostly_whole(records: &[&mut Record]) -> HashSet<ThreadKey> {
    let mut tallies: HashMap<ThreadKey, (bool, isize)> = HashMap::default();
    for record in records {
        let is_whole = matches!(record.prompt, Prompt::Body(_));
        let (_, lead) = tallies.entry(key(&record.thread)).or_insert((is_whole, 0));
        *lead += if is_whole { 1 } else { -1 };
    }
    tallies.retain(|_, &mut (opens_whole, lead)| opens_whole && lead > 0);
    tallies.into_keys().collect()
}

impl Progress {
    /// Gives a call without a prompt one that continues the thread's latest with unknown messages, so
    /// that it shows no change.
    fn carry_prompt(&mut self, record: &mut Record, store: &ContentStore) {
        if let Prompt::Body(body) = &record.prompt {
            self.prompts.insert(record.model.clone(), Body::clone(body));
        } else if let Some(latest) = self.prompts.get(&record.model) {
            record.prompt = Prompt::Body(Box::new(Body {
                messages: None,
                top_marker: latest.last_marker(store),
                is_turn: Some(record.turn),
                ..latest.clone()
            }));
        }
    }

    /// Agents that run side by side may share a thread's name. A call continues the one whose cached
    /// tokens it reads.
    fn parent(&mut self, record: &Record) -> Parent {
        let usage = record.bill.as_ref().map(|it| it.usage).unwrap_or_default();
        let parent = self.cached.get(&usage.read).cloned();
        if let Some(id) = record.id.clone().filter(|_| !usage.cached().is_zero()) {
            self.cached.insert(usage.cached(), id);
        }
        parent.map_or(Parent::Previous, Parent::Id)
    }
}
