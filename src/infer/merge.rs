//! Merging the records of all logs into one list of requests, without copies and in time order.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::untimed::Clock;
use super::{Context, content, copies, hosts, stated_cost, warnings};
use crate::catalog::Catalog;
use crate::read::{Bill, Identity, Log, Parent, Prompt, Record, Shares};
use crate::trace::{
    Markers, Numbering, Prefix, Request, RequestId, RouteId, Thread, ThreadId, Trace,
};
use crate::units::{Duration, Time};
use crate::warning::Warning;

/// How long a response takes to begin, where the log does not say.
const USUAL_LATENCY: Duration = Duration::from_secs(1);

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
    trace.warnings.extend(possible_copies.warning());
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

fn odd_dates(logs: &[Log]) -> Option<Warning> {
    warnings::odd_dates(logs.iter().flat_map(|log| {
        let odd = log
            .records
            .iter()
            .filter(|it| warnings::is_odd_date(it.time));
        odd.map(|record| (&*log.path, record.line))
    }))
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
pub(super) fn flatten<'a>(logs: &'a mut [Log], warnings: &mut Vec<Warning>) -> Vec<&'a mut Record> {
    let mut records = Vec::with_capacity(logs.iter().map(|log| log.records.len()).sum());
    let mut clock = Clock::default();
    for log in logs {
        let offset = records.len();
        clock.open_log(log.records.iter().find_map(|it| it.start.or(it.time)));
        for record in &mut log.records {
            let logged = record.start.or(record.time);
            record.start = Some(clock.start(logged));
            if logged.is_none() {
                record.first_token = record.start;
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
                record.id = Some(place(&log.path, record.line));
                record.identity = Identity::Unknown;
            }
            records.push(record);
        }
    }
    warnings.extend(clock.warning());
    records
}

/// What stands for the id of a call that has none.
pub(super) fn place(path: &str, line: u64) -> Box<str> {
    let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
    format!("{file}:{line}").into()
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
    let bare = bare_request(thread, route, start, record.first_token, record.bill.take());
    Request {
        id: record.id.take().unwrap_or_default(),
        no_id: record.identity != Identity::Logged,
        version: record.version.take(),
        host: record.host.take(),
        effort: record.effort.take(),
        end: record.end.unwrap_or(bare.end).max(bare.end),
        billed_at: record.time,
        renewed: record.renewed.filter(|&renewed| renewed <= start),
        miss_label: record.miss_label.take(),
        turn: record.turn,
        compacted: record.compacted,
        compacted_by_hand: record.compacted_by_hand,
        tool_results: (!record.tool_results.is_empty())
            .then(|| std::mem::take(&mut record.tool_results).into()),
        ..bare
    }
}

/// A request of which only the start and the bill are known.
#[inline(always)]
pub(super) fn bare_request(
    thread: ThreadId,
    route: RouteId,
    start: Time,
    first_token: Option<Time>,
    bill: Option<Bill>,
) -> Request {
    let first_token = first_token.unwrap_or(start + USUAL_LATENCY).max(start);
    let billed = bill.as_ref().map(|bill| bill.usage);
    let bill = bill.unwrap_or_default();
    Request {
        id: Box::default(),
        no_id: true,
        is_guest: false,
        thread,
        route,
        parent: None,
        version: None,
        host: None,
        effort: None,
        start,
        first_token,
        end: first_token,
        billed_at: None,
        renewed: None,
        size: bill.prompt_size(),
        billed,
        cache_counts: bill.cache_counts,
        lost_split: bill.lost_split,
        extra_usage: bill.extra_usage,
        tariff: bill.tariff,
        miss_label: None,
        turn: false,
        compacted: false,
        compacted_by_hand: false,
        tool_results: None,
        prompt: Prefix::default(),
        markers: Markers::default(),
        gap: None,
        explicit_cache: false,
        is_chat: false,
        is_converse: false,
        head_with_instructions: None,
    }
}
