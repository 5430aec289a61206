//! Merging the records of all logs into one list of requests, without copies and in time order.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::untimed::Clock;
use super::{Context, content, copies, hosts, links, stated_cost, warnings};
use crate::catalog::Catalog;
use crate::read::{Bill, Identity, Log, Parent, Prompt, Record, Shares};
use crate::trace::{
    Markers, Numbering, Prefix, Request, RequestId, RouteId, Seat, Thread, ThreadId, Trace,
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
    let (original, possible_copies) = copies::originals(&records, &files);
    copies::absorb(&mut records, &original);
    let (threads, routes) = rayon::join(
        || numbers(&records, |record| &record.thread),
        || {
            numbers(&records, |record| {
                (&record.model, &record.provider, &record.url)
            })
        },
    );
    let starts = links::starts(&records);
    let parents = links::parents(&records, &starts, &original, &threads);
    links::order_times(&mut records, &starts, &parents);
    let has_prompts = records
        .par_iter()
        .any(|it| !matches!(it.prompt, Prompt::Unlogged));
    if has_prompts {
        content::correct_clocks(&mut records, &threads, context.store);
    }

    let order: Vec<usize> = links::by_start(&links::starts(&records))
        .filter(|&index| original[index] == index)
        .collect();
    let mut position = vec![0; records.len()];
    for (&index, place) in order.iter().zip(0..) {
        position[index] = place;
    }

    // Numbered again, in time order and without those that only copies had.
    let thread_of = renumber(&order, &threads, |index| {
        trace.threads.push(Thread::clone(&records[index].thread));
        ThreadId::new(trace.threads.len() - 1)
    });
    let mut plain_routes = Numbering::default();
    let route_of = renumber(&order, &routes, |index| {
        let route = RouteId(plain_routes.of(hosts::route(records[index], catalog)));
        (route, catalog.prices.tariff(&records[index].model))
    });
    trace.routes = plain_routes.into_values();

    let mut unordered: Vec<Option<&mut Record>> = records.into_iter().map(Some).collect();
    let mut records: Vec<&mut Record> = order
        .iter()
        .filter_map(|&at| unordered[at].take())
        .collect();
    let requests = records.par_iter_mut().enumerate().map(|(place, record)| {
        let (route, named) = route_of[place];
        let mut request = request(record, thread_of[place], route);
        request.parent = parents[order[place]]
            .map(|parent| position[parent])
            .filter(|&at| at < place as u32)
            .map(RequestId);
        request.tariff = request.tariff | named;
        request.tariff.regional |= record.regional;
        request
    });
    trace.requests = requests.collect();
    let stated = records.par_iter().enumerate();
    let stated: Vec<_> = stated
        .filter_map(|(place, it)| Some((place, it.stated_usd?)))
        .collect();
    let logged_prompt = |(place, record): (usize, &mut Record)| {
        let mut prompt = std::mem::replace(&mut record.prompt, Prompt::Unlogged);
        if let Prompt::Shares(Shares {
            with: Some(with), ..
        }) = &mut prompt
        {
            *with = position[original[*with]] as usize;
        }
        (!matches!(prompt, Prompt::Unlogged)).then_some((place, prompt))
    };
    let mut prompts = Vec::new();
    if has_prompts {
        prompts.extend(records.into_iter().enumerate().filter_map(logged_prompt));
    }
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
    let answered = records.par_iter_mut().filter(|it| it.answered.is_some());
    for record in answered.collect::<Vec<_>>() {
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
    let odd = logs.par_iter().flat_map_iter(|log| {
        let odd = log
            .records
            .iter()
            .filter(|it| warnings::is_odd_date(it.time));
        odd.map(|record| (&*log.path, record.line))
    });
    warnings::odd_dates(odd.collect::<Vec<_>>().into_iter())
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

/// For each record in `order`, what `new` makes of the first one that has its number.
fn renumber<T: Copy>(order: &[usize], numbers: &[u32], mut new: impl FnMut(usize) -> T) -> Vec<T> {
    let mut known = vec![None; numbers.iter().max().map_or(0, |&last| last as usize + 1)];
    let of = |&index: &usize| *known[numbers[index] as usize].get_or_insert_with(|| new(index));
    order.iter().map(of).collect()
}

/// All records, each with an id and a start, and with indices that count across logs.
pub(super) fn flatten<'a>(logs: &'a mut [Log], warnings: &mut Vec<Warning>) -> Vec<&'a mut Record> {
    let mut count = 0;
    let offset = |log: &Log| {
        count += log.records.len();
        count - log.records.len()
    };
    let offsets: Vec<usize> = logs.iter().map(offset).collect();
    let with_untimed = logs
        .par_iter_mut()
        .zip(offsets)
        .filter_map(|(log, offset)| {
            complete(log, offset);
            log.records
                .iter()
                .any(|it| it.start.is_none())
                .then_some(log)
        });
    let mut clock = Clock::default();
    for log in with_untimed.collect::<Vec<_>>() {
        clock.open_log(log.records.iter().find_map(|record| record.start));
        for record in &mut log.records {
            let start = clock.start(record.start);
            if record.start.replace(start).is_none() {
                record.first_token = Some(start);
            }
        }
    }
    warnings.extend(clock.warning());
    let mut records = Vec::with_capacity(count);
    logs.iter_mut()
        .for_each(|log| records.extend(&mut log.records));
    records
}

/// Gives each record of a log an id, the start that it logged, and indices from `offset` on.
fn complete(log: &mut Log, offset: usize) {
    for record in &mut log.records {
        record.start = record.start.or(record.time);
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
    }
}

/// What stands for the id of a call that has none.
pub(super) fn place(path: &str, line: u64) -> Box<str> {
    let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
    format!("{file}:{line}").into()
}

fn request(record: &mut Record, thread: ThreadId, route: RouteId) -> Request {
    let start = record.start.unwrap_or_default();
    let bare = bare_request(thread, route, start, record.first_token, record.bill.take());
    Request {
        id: record.id.take().unwrap_or_default(),
        no_id: record.identity != Identity::Logged,
        seat: record.seat,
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
        seat: Seat::Own,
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
