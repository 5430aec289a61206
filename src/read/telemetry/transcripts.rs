//! Joining Claude Code's telemetry to its transcripts, by the id of each request.

use std::sync::Arc;

use foldhash::HashMap;

use super::call::Call;
use crate::read::{IdHash, Log, Record};
use crate::trace::Name;

/// Gives each call its transcript's message id, by which the two are later found to be copies, and
/// what the telemetry lacks: the index of bodies has no start, and its last response may be empty.
pub(super) fn join(calls: &mut [Call], logs: &[Log]) {
    let mut wanted: HashMap<IdHash, &mut Call> = calls
        .iter_mut()
        .filter_map(|call| Some((call.record.request_id?, call)))
        .collect();
    if wanted.is_empty() {
        return;
    }
    for logged in logs.iter().flat_map(|log| &log.records) {
        let Some(Call {
            record: call,
            has_split,
            ..
        }) = logged.request_id.and_then(|id| wanted.get_mut(&id))
        else {
            continue;
        };
        let size = |record: &Record| record.bill.as_ref().map(|bill| bill.usage.prompt());
        if size(call).is_some_and(|own| Some(own) != size(logged)) {
            continue;
        }
        *has_split = true;
        call.id = logged.id.clone().or(call.id.take());
        call.provider = call.provider.take().or(logged.provider.clone());
        call.version = call.version.take().or(logged.version.clone());
        call.compacted = logged.compacted;
        call.compacted_by_hand = logged.compacted_by_hand;
        if call.start.is_none() {
            call.start = logged.start.or(logged.time);
            call.first_token = logged.first_token;
        }
        if call.bill.is_none() {
            call.bill = logged.bill.clone();
            call.output = logged.output;
        }
    }
    // A call that no transcript has, such as a compaction, belongs to its session's project.
    let threads = logs
        .iter()
        .flat_map(|log| &log.records)
        .map(|it| &it.thread);
    let projects: HashMap<&Name, &Name> = threads
        .filter_map(|thread| Some((&thread.session, thread.project.as_ref()?)))
        .collect();
    for call in calls
        .iter_mut()
        .filter(|call| call.producer.agent.is_some())
    {
        let thread = Arc::make_mut(&mut call.record.thread);
        thread.project = projects.get(&thread.session).copied().cloned();
    }
}
