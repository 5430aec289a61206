//! Joining Claude Code's telemetry to its transcripts, by the id of each request.

use foldhash::HashMap;

use super::call::Call;
use crate::read::{IdHash, Log, Output, Record};

/// Gives each call its transcript's message id, by which the two are later found to be copies, and
/// what the telemetry lacks: the index of bodies has no start, and its last response may be empty.
pub(super) fn join(calls: &mut [Call], logs: &[Log]) {
    let with_id = calls.iter_mut().map(|call| &mut call.record);
    let mut wanted: HashMap<IdHash, &mut Record> = with_id
        .filter_map(|it| Some((it.request_id?, it)))
        .collect();
    if wanted.is_empty() {
        return;
    }
    for logged in logs.iter().flat_map(|log| &log.records) {
        let Some(call) = logged.request_id.and_then(|id| wanted.get_mut(&id)) else {
            continue;
        };
        let size = |record: &Record| record.bill.as_ref().map(|bill| bill.usage.prompt());
        if size(call).is_some_and(|own| Some(own) != size(logged)) {
            continue;
        }
        call.id = logged.id.clone().or(call.id.take());
        call.provider = call.provider.take().or(logged.provider.clone());
        call.version = call.version.take().or(logged.version.clone());
        call.compacted = logged.compacted;
        call.compacted_by_hand = logged.compacted_by_hand;
        if call.start.is_none() {
            call.start = logged.start;
            call.first_token = logged.first_token;
        }
        if call.bill.is_none() || (call.output != Output::Final && logged.output == Output::Final) {
            call.bill = logged.bill.clone();
            call.output = logged.output;
        }
    }
}
