//! Putting each call's record into its log, with what only the calls before it can tell.

use std::sync::Arc;

use foldhash::HashMap;

use super::call::Call;
use super::prompt::LoggedPrompt;
use crate::read::endpoint;
use crate::read::observed::COMPACTION;
use crate::read::{IdHash, Log, Prompt, Record};
use crate::trace::Name;

/// Where a thread stands.
#[derive(Default)]
struct Progress {
    turn: Option<IdHash>,
    is_compacted: bool,
}

pub(super) fn add(mut calls: Vec<Call>, logs: &mut [Log]) {
    calls.sort_by_cached_key(|call| call.record.start.or(call.record.time));
    let mut counts = vec![0; logs.len()];
    calls.iter().for_each(|call| counts[call.log] += 1);
    for (log, count) in logs.iter_mut().zip(counts) {
        log.records.reserve_exact(count);
    }
    let mut threads: HashMap<(Name, Option<Name>), Progress> = HashMap::default();
    for call in calls {
        let mut record = call.record;
        // With neither markers nor cache counts, a prompt to Claude would pass for an unmarked one.
        let shows_caching = record.bill.as_ref().is_some_and(|bill| bill.cache_counts);
        if let LoggedPrompt::Whole {
            mut body,
            has_markers,
        } = call.prompt
            && (has_markers || shows_caching || !record.model.contains("claude"))
        {
            // A list of messages does not show its API, but the id of OpenAI's response does.
            body.is_chat &= !record.id.as_ref().is_some_and(|id| id.starts_with("resp_"));
            record.prompt = Prompt::Body(body);
        } else if record.thread.session.is_empty() {
            // A trace is seldom more than one turn, but its calls do continue each other.
            Arc::make_mut(&mut record.thread).branch = call.trace.map(|it| it.to_string().into());
        }
        record.host = record
            .url
            .as_deref()
            .and_then(endpoint::host)
            .map(Name::from);

        let (session, branch) = (&record.thread.session, &record.thread.branch);
        if branch.as_deref() == Some(COMPACTION) {
            threads
                .entry((session.clone(), None))
                .or_default()
                .is_compacted = true;
        }
        let so_far = threads
            .entry((session.clone(), branch.clone()))
            .or_default();
        record.turn = call.turn.is_none() || call.turn != so_far.turn;
        record.compacted |= std::mem::take(&mut so_far.is_compacted);
        so_far.turn = call.turn;

        let inner = call.inner.into_iter();
        let inner = inner.map(|(model, bill)| (model.unwrap_or(record.model.clone()), bill));
        let inner: Vec<Record> = record.inner_calls(inner.collect()).collect();
        let log = &mut logs[call.log];
        log.is_observed = true;
        log.records.push(record);
        log.records.extend(inner);
    }
}
