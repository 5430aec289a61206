//! Merging the records of all logs into one list of requests, without copies and in time order.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Context, content, copies, hosts, stated_cost};
use crate::catalog::Catalog;
use crate::read::{Bill, Identity, Log, Parent, Prompt, Record, Shares};
use crate::text::plural;
use crate::trace::{
    Markers, Numbering, Prefix, Request, RequestId, RouteId, Thread, ThreadId, Trace,
};
use crate::units::{Duration, Time};
use crate::warning::{Warning, WarningKind};

/// How long a response takes to begin, where the log does not say.
const USUAL_LATENCY: Duration = Duration::from_secs(1);
const BACK_TO_BACK: Duration = Duration::from_millis(1);

/// A trace without prefixes, and what its requests logged of their prompts.
pub(super) fn merge(mut logs: Vec<Log>, context: &Context<'_>) -> (Trace, Vec<(usize, Prompt)>) {
    let catalog = context.catalog;
    let mut trace = Trace::default();
    trace.warnings.extend(odd_dates(&logs));
    let files = copies::Files::of(&logs);
    let mut records = flatten(&mut logs, &mut trace.warnings);
    take_answering_models(&mut records, catalog);
    let ((original, possible_copies), routes) = rayon::join(
        || copies::originals(&records, &files),
        || {
            numbers(&records, |record| {
                (&record.model, &record.provider, &record.url)
            })
        },
    );
    copies::absorb(&mut records, &original);
    let threads = numbers(&records, |record| &record.thread);
    let parents = parents(&records, &original, &threads);
    order_times(&mut records, &parents);
    content::correct_clocks(&mut records, &threads, context.store);

    let order: Vec<usize> = by_start(&records)
        .filter(|&index| original[index] == index)
        .collect();
    let mut position = vec![0; records.len()];
    for (&index, place) in order.iter().zip(0..) {
        position[index] = place;
    }

    // Numbered again, in time order and without those that only copies had.
    let mut thread_of = HashMap::default();
    let mut route_of = HashMap::default();
    let mut plain_routes = Numbering::default();
    let mut prompts = Vec::new();
    let mut stated = Vec::new();
    trace.requests.reserve_exact(order.len());
    for (index, place) in order.into_iter().zip(0..) {
        let record = &mut *records[index];
        let thread = *thread_of.entry(threads[index]).or_insert_with(|| {
            trace.threads.push(Thread::clone(&record.thread));
            ThreadId::new(trace.threads.len() - 1)
        });
        let (route, named) = *route_of.entry(routes[index]).or_insert_with(|| {
            (
                RouteId(plain_routes.of(hosts::route(record, catalog))),
                catalog.prices.tariff(&record.model),
            )
        });
        let mut prompt = std::mem::replace(&mut record.prompt, Prompt::Unlogged);
        if let Prompt::Shares(Shares {
            with: Some(with), ..
        }) = &mut prompt
        {
            *with = position[original[*with]] as usize;
        }
        if !matches!(prompt, Prompt::Unlogged) {
            prompts.push((place as usize, prompt));
        }
        stated.extend(record.stated_usd.map(|usd| (place as usize, usd)));
        let mut request = request(record, thread, route);
        request.parent = parents[index]
            .map(|parent| position[parent])
            .filter(|&at| at < place)
            .map(RequestId);
        request.tariff = request.tariff | named;
        request.tariff.regional |= record.regional;
        trace.requests.push(request);
    }
    trace.routes = plain_routes.into_values();
    trace.warnings.extend(possible_copies);
    trace
        .warnings
        .extend(stated_cost::compare(&trace, &stated, catalog));
    // Freeing the logs is slow, so an idle thread does it. A caller's own pool may have none to
    // spare, and the logs of one read after another would pile up there.
    if rayon::current_thread_index().is_none() {
        rayon::spawn(|| drop(logs));
    }
    (trace, prompts)
}

/// A router, an alias or a deployment's name hides the model that was billed, and the response names
/// it. One without a price is only another name for the model that was asked for.
fn take_answering_models(records: &mut [&mut Record], catalog: &Catalog) {
    let prices = &catalog.prices;
    let mut known = HashMap::default();
    for record in records {
        let Some(answered) = record.answered.take() else {
            continue;
        };
        let is_other = known
            .entry((record.model.clone(), answered.clone()))
            .or_insert_with(|| {
                let model = prices.resolve(&answered);
                prices.get(&model).is_some() && model != prices.resolve(&record.model)
            });
        if *is_other {
            record.model = answered;
        }
    }
}

/// A clock that was never set, or a time in the wrong unit, makes gaps of years.
fn odd_dates(logs: &[Log]) -> Option<Warning> {
    let [from, until] =
        [1_577_836_800, 4_102_444_800].map(|s: i64| Time::from_unix_millis(s * 1_000));
    let mut odd = logs.iter().flat_map(|log| {
        let is_odd = move |record: &&Record| record.time.is_some_and(|at| at < from || at >= until);
        log.records
            .iter()
            .filter(is_odd)
            .map(|record| (&log.path, record.line))
    });
    let (path, line) = odd.next()?;
    let calls = plural(odd.count() + 1, "call");
    let message = format!(
        "the date of {calls} is before 2020 or after 2099, first at {path}:{line}. Tokens still count, but gaps and what-ifs will be off"
    );
    Some(Warning::new(WarningKind::OddDates, message))
}

/// For each record, a number that it shares with those of the same `key`. Neighbours mostly do.
fn numbers<'a, K: Copy + Eq + Hash>(
    records: &'a [&mut Record],
    key: fn(&'a Record) -> K,
) -> Vec<u32> {
    let mut numbering = Numbering::default();
    let runs = records.chunk_by(|a, b| {
        Arc::ptr_eq(&a.thread, &b.thread)
            && a.model == b.model
            && a.provider == b.provider
            && a.url == b.url
    });
    runs.flat_map(|run| std::iter::repeat_n(numbering.of(key(run[0])), run.len()))
        .collect()
}

/// Records of one instant keep the order of their log.
fn by_start(records: &[&mut Record]) -> impl Iterator<Item = usize> + use<> {
    let starts = records
        .iter()
        .map(|record| record.start.unwrap_or_default());
    let mut order: Vec<(Time, u32)> = starts.zip(0..).collect();
    order.par_sort();
    order.into_iter().map(|(_, index)| index as usize)
}

/// All records, each with an id and a start, and with indices that count across logs.
fn flatten<'a>(logs: &'a mut [Log], warnings: &mut Vec<Warning>) -> Vec<&'a mut Record> {
    let mut records = Vec::with_capacity(logs.iter().map(|log| log.records.len()).sum());
    let mut untimed = 0;
    let mut clock = Time::default();
    for log in logs {
        let offset = records.len();
        let file = log.path.rsplit(['/', '\\']).next().unwrap_or_default();
        let mut latest = log
            .records
            .iter()
            .find_map(|record| record.start.or(record.time));
        for record in &mut log.records {
            record.start = record.start.or(record.time);
            if record.start.is_none() {
                untimed += 1;
                let last = latest.as_mut().unwrap_or(&mut clock);
                *last = *last + BACK_TO_BACK;
                (record.start, record.first_token) = (Some(*last), Some(*last));
            } else {
                latest = record.start;
            }
            if let Parent::Index(index) = &mut record.parent {
                *index += offset;
            }
            if let Prompt::Shares(Shares {
                with: Some(index), ..
            }) = &mut record.prompt
            {
                *index += offset;
            }
            if record.id.is_none() {
                record.id = Some(format!("{file}:{}", record.line).into());
                record.identity = Identity::Unknown;
            }
            records.push(record);
        }
    }
    if untimed > 0 {
        let calls = plural(untimed, "call");
        let message = format!(
            "no time on {calls}: taken as back to back, so nothing expires. Log `timestamp` to see the gaps"
        );
        warnings.push(Warning::new(WarningKind::NoTimes, message));
    }
    records
}

/// For each record, the original of the one that it continues.
fn parents(records: &[&mut Record], original: &[usize], threads: &[u32]) -> Vec<Option<usize>> {
    let wanted = records.iter().filter_map(|record| match &record.parent {
        Parent::Id(id) => Some((&**id, None)),
        _ => None,
    });
    let mut by_id: HashMap<&str, Option<usize>> = wanted.collect();
    for (index, record) in records.iter().enumerate() {
        if let Some(found) = record.id.as_deref().and_then(|id| by_id.get_mut(id)) {
            *found = Some(index);
        }
    }
    let mut latest = vec![None; threads.iter().max().map_or(0, |&last| last as usize + 1)];
    let mut previous = vec![None; records.len()];
    for index in by_start(records) {
        previous[index] = latest[threads[index] as usize].replace(index);
    }
    let parents = records
        .iter()
        .zip(previous)
        .zip(original)
        .map(|((record, previous), &own)| {
            let parent = match (&record.parent, &record.prompt) {
                (Parent::Index(parent), _) => Some(*parent),
                (Parent::Id(id), _) => by_id[&**id],
                // Messages show better than order does which request a body continues.
                (Parent::None, _) | (Parent::Previous, Prompt::Body(_)) => None,
                (Parent::Previous, _) => previous,
            };
            parent
                .map(|parent| original[parent])
                .filter(|&parent| parent != own)
        });
    parents.collect()
}

/// Makes each request start no earlier than its parent. Clients stamp old records anew when they
/// resume a session, so a parent that seems later than its child is moved back; a child that seems
/// older than the whole conversation is moved forward.
fn order_times(records: &mut [&mut Record], parents: &[Option<usize>]) {
    let links = || {
        parents
            .iter()
            .enumerate()
            .filter_map(|(child, parent)| Some((child, parent.filter(|&parent| parent < child)?)))
    };
    let mut opened: Vec<Option<Time>> = records.iter().map(|record| record.start).collect();
    for (child, parent) in links() {
        opened[child] = opened[parent];
        if records[child].start < opened[child] {
            records[child].start = records[parent].start;
        }
    }
    for (child, parent) in links().rev() {
        records[parent].start = records[parent].start.min(records[child].start);
    }
}

fn request(record: &mut Record, thread: ThreadId, route: RouteId) -> Request {
    let start = record.start.unwrap_or_default();
    let first_token = record
        .first_token
        .unwrap_or(start + USUAL_LATENCY)
        .max(start);
    let bill = record.bill.clone();
    let billed = bill.as_ref().map(|bill| bill.usage);
    let Bill {
        usage,
        cache_counts,
        lost_split,
        extra_usage,
        tariff,
    } = bill.unwrap_or_default();
    Request {
        id: record.id.take().unwrap_or_default(),
        no_id: record.identity != Identity::Logged,
        thread,
        route,
        parent: None,
        version: record.version.take(),
        host: record.host.take(),
        effort: record.effort.take(),
        start,
        first_token,
        end: record.end.unwrap_or(first_token).max(first_token),
        billed_at: record.time,
        renewed: record.renewed.filter(|&renewed| renewed <= start),
        size: extra_usage
            .as_deref()
            .map_or(usage, |&extra_usage| usage - extra_usage)
            .prompt(),
        billed,
        cache_counts,
        lost_split,
        extra_usage,
        tariff,
        miss_label: record.miss_label.take(),
        turn: record.turn,
        compacted: record.compacted,
        compacted_by_hand: record.compacted_by_hand,
        tool_results: (!record.tool_results.is_empty())
            .then(|| std::mem::take(&mut record.tool_results).into()),
        prompt: Prefix::default(),
        markers: Markers::default(),
        gap: None,
        explicit_cache: false,
        is_chat: false,
        is_converse: false,
        head_with_instructions: None,
    }
}
