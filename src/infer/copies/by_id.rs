//! Copies that share an id. Resumed sessions, forks, side questions and progress records all repeat
//! replies, under other session ids too.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::{hashes, origin};
use crate::read::{Identity, Log, Origin, Prompt, RANDOM_ID_BYTES, Record};
use crate::units::{Duration, Tokens};

/// No call takes so long that two logs of it would lie further apart.
const LONGEST_CALL: Duration = Duration::from_mins(10);

/// A request log has one entry for each call, so an id that it gives to different calls is a test
/// server's or a gateway's constant. Such calls are treated as if they had no id.
pub(super) fn drop_constant_ids(logs: &mut [Log]) {
    let mut uses = HashMap::default();
    let mut first_anywhere = HashMap::default();
    let mut constants = HashSet::<Box<str>>::default();
    let is_request_log = |log: &Log| {
        log.records
            .first()
            .is_some_and(|it| it.origin == Origin::RequestLog)
    };
    for (file, log) in logs
        .iter()
        .enumerate()
        .filter(|(_, log)| is_request_log(log))
    {
        let has_one_id = log
            .records
            .iter()
            .all(|record| record.id == log.records[0].id);
        for record in &log.records {
            let Some(id) = record.id.as_deref() else {
                continue;
            };
            let is_random = id.len() >= RANDOM_ID_BYTES;
            // A random id is judged within its file, since other files may hold copies of its call.
            let (first, other_times) = uses
                .entry((id, is_random.then_some(file)))
                .or_insert((record, 0));
            *other_times += usize::from(record.time != first.time);
            // An application and its proxy may log a call to one file, each at its own time.
            let may_be_logged_twice = is_random && !has_one_id;
            if *other_times > usize::from(may_be_logged_twice)
                || is_another_call(record, first_anywhere.entry(id).or_insert(record))
                || prompt_size(record) != prompt_size(first)
                || (record.thread.session != first.thread.session && !may_be_logged_twice)
            {
                constants.insert(id.into());
            }
        }
    }
    if constants.is_empty() {
        return;
    }
    for record in logs.iter_mut().flat_map(|log| &mut log.records) {
        record
            .id
            .take_if(|id| record.origin == Origin::RequestLog && constants.contains(id));
    }
}

/// Either sign alone may come from a copy: a proxy can edit the messages, and a clock can be in
/// another zone.
fn is_another_call(a: &Record, b: &Record) -> bool {
    let (Prompt::Body(one), Prompt::Body(other)) = (&a.prompt, &b.prompt) else {
        return false;
    };
    let times = a.time.zip(b.time);
    one.messages != other.messages && times.is_some_and(|(a, b)| a.max(b) - a.min(b) > LONGEST_CALL)
}

/// For each record, the best of those with its id and prompt size.
pub(super) fn originals(records: &[&mut Record]) -> Vec<usize> {
    let mut original: Vec<usize> = (0..records.len()).collect();
    let mut best_first = with_shared_ids(records);
    best_first.sort_by_cached_key(|&index| {
        let record = &*records[index];
        let is_stored = matches!(record.prompt, Prompt::Stored(_));
        (
            record.identity == Identity::Exported,
            origin(record),
            is_stored,
            record.thread.agent,
        )
    });
    let mut firsts = HashMap::with_capacity_and_hasher(best_first.len(), Default::default());
    for index in best_first {
        let record = &*records[index];
        let Some(id) = record.id.as_deref() else {
            continue;
        };
        let size = prompt_size(record);
        let at_any_time = (id, size, None);
        let at_its_time = (id, size, Some(record.time));
        original[index] = match record.identity {
            Identity::Logged if size.is_some() && is_unique(id) => {
                *firsts.entry(at_any_time).or_insert(index)
            }
            Identity::Logged => *firsts.entry(at_its_time).or_insert(index),
            // Files of one name in two folders share their places, so only an export is a copy.
            Identity::Unknown => {
                firsts.entry(at_its_time).or_insert(index);
                index
            }
            Identity::Exported => match firsts.get(&at_any_time) {
                Some(&logged) => logged,
                None => *firsts.entry(at_its_time).or_insert(index),
            },
        };
    }
    original
}

/// The records whose id another may have too.
fn with_shared_ids(records: &[&mut Record]) -> Vec<usize> {
    let hash = |record: &&mut Record| xxh3_64(record.id.as_deref().unwrap_or_default().as_bytes());
    let all = [records.par_iter().map(hash).collect::<Vec<u64>>()];
    let shared = hashes::repeated(&all);
    let [all] = all;
    (0..all.len())
        .filter(|&index| shared.contains(&all[index]))
        .collect()
}

fn prompt_size(record: &Record) -> Option<Tokens> {
    record.bill.as_ref().map(|bill| bill.usage.prompt())
}

/// Whether an id is a provider's, which needs no time beside it to prove a copy.
fn is_unique(id: &str) -> bool {
    id.len() >= RANDOM_ID_BYTES || id.starts_with("msg_") || id.starts_with("resp_")
}

/// Whether two records have different ids of one form, which proves them different calls. Ids of
/// different forms prove nothing, since some clients and gateways make their own.
pub(super) fn tells_apart(a: &Record, b: &Record) -> bool {
    fn form(record: &Record) -> Option<(usize, &str)> {
        let id = record.id.as_deref()?;
        let (prefix, _) = id.split_once(['_', '-'])?;
        (record.identity == Identity::Logged).then_some((id.len(), prefix))
    }
    a.id != b.id && form(a).is_some() && form(a) == form(b)
}
