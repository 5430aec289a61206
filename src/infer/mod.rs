//! From records to a trace of what the logs say: copies are merged, and the prompts that the logs
//! hold become chains. It runs no cache; what only the bills reveal is left to `calibrate`.

mod agents;
mod content;
mod copies;
mod hashed;
mod hidden_writes;
mod hosts;
mod links;
mod merge;
mod rows;
mod stated_cost;
mod stored;
mod untimed;
mod warnings;

pub(crate) use content::LayerRules;
pub(crate) use content::layers::single::{
    Described, Located, Locator, Stretch, first_holders, landmarks_of,
};
pub(crate) use rows::Rows;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::price::Caveats;
use crate::read::{ContentStore, Log, Origin, Prompt, UnloggedCalls};
use crate::text::plural;
use crate::trace::{RequestId, Trace};
use crate::warning::{Warning, WarningKind};

pub(crate) struct Context<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a ContentStore,
    pub layers: &'a LayerRules,
    /// Whether only bills are wanted, so that no prefix need be inferred.
    pub bills_only: bool,
}

/// The trace, and those of its requests that came with a body.
pub(crate) fn trace(mut logs: Vec<Log>, context: &Context<'_>) -> Result<(Trace, Vec<RequestId>)> {
    if let Some(rows) = Rows::take_unless_relinked(&mut logs, context.catalog, usize::MAX) {
        return Ok((trace_of_all(&rows, context), Vec::new()));
    }
    logs.iter_mut().for_each(Log::expand_table);
    hidden_writes::recover(&mut logs, context.catalog);
    copies::prepare(&mut logs);
    let mut unlogged = UnloggedCalls::default();
    logs.iter().for_each(|log| unlogged.merge(&log.unlogged));
    let firsts = || logs.iter().filter_map(|log| log.records.first());
    let has = |origins: &[Origin]| firsts().any(|record| origins.contains(&record.origin));
    let has_both_logs = has(&[Origin::RequestLog]) && has(&[Origin::Transcript, Origin::Share]);
    let aggregated = aggregated_rows(&logs, context.bills_only)?;
    let (mut trace, prompts) = merge::merge(logs, context);
    trace.unlogged_calls = unlogged.count();
    trace.warnings.extend(aggregated);
    hosts::choose_stand_ins(&mut trace, &prompts, context.store);
    let rules = context.catalog.rules_by_route(&trace.routes);

    let mut bodies = Vec::new();
    let mut hashed = Vec::new();
    let mut stored = Vec::new();
    for (index, prompt) in prompts {
        match prompt {
            Prompt::Body(body) => {
                trace.requests[index].is_converse = body.is_converse;
                bodies.push((index, body));
            }
            Prompt::Shares(shares) => hashed.push((index, shares)),
            Prompt::Stored(prompt) => stored.push((index, prompt)),
            Prompt::Unlogged => {}
        }
    }
    content::build(&mut trace, &mut bodies, &rules, context);
    if !context.bills_only {
        agents::name(&mut trace);
        stored::build(&mut trace, stored);
        hashed::build(&mut trace, &hashed, &rules);
        set_times(&mut trace);
    }
    let unbilled = trace.requests.iter().filter(|it| it.billed.is_none());
    let lower_bound = warnings::lower_bound(&unlogged, unbilled.count(), has_both_logs);
    trace.warnings.extend(lower_bound);
    warn_of_prices(&mut trace, context.catalog);
    Ok((
        trace,
        bodies
            .into_iter()
            .map(|(index, _)| RequestId::new(index))
            .collect(),
    ))
}

fn trace_of_all(rows: &Rows, context: &Context<'_>) -> Trace {
    let all: Vec<u32> = (0..rows.len() as u32).collect();
    let (mut trace, _) = rows.requests(&all, true);
    trace.warnings = rows.warnings().to_vec();
    if !context.bills_only {
        trace.warnings.extend(context.layers.unmatched(|_| false));
        set_times(&mut trace);
    }
    trace
}

/// Sets each request's gap, and ends each reply of a transcript before the request that holds it.
fn set_times(trace: &mut Trace) {
    for (index, previous) in trace.previous().into_iter().enumerate() {
        let request = &trace.requests[index];
        let start = request.start;
        if let Some(parent) = request.parent
            && trace.is_transcript(request)
        {
            let parent = &mut trace.requests[parent];
            parent.first_token = parent.first_token.min(start);
            parent.end = parent.end.min(start);
        }
        trace.requests[index].gap = previous.map(|it| start - trace.requests[it].start);
    }
}

/// What to say of rows that sum many calls. A question about prefixes fails if there is nothing else.
fn aggregated_rows(logs: &[Log], bills_only: bool) -> Result<Option<Warning>> {
    let count: usize = logs.iter().map(|log| log.aggregated_rows).sum();
    if count == 0 {
        return Ok(None);
    }
    let rows = plural(count, "aggregated row");
    let why = "a sum of many calls shows no prompts or gaps";
    let message = if bills_only {
        format!(
            "{rows}: each counts as one request, and takes a long-context price only if it says so"
        )
    } else if logs
        .iter()
        .any(|log| log.records.len() > log.aggregated_rows)
    {
        format!("the simulation skipped {rows}, since {why}; their bills are added unchanged")
    } else {
        return Err(Error::Invalid(format!(
            "skipped {rows}, since {why}, and nothing else was found. `cachereplay cost` gives their costs \
             and hit rates; this command needs a row for each request, with its time and session"
        )));
    };
    Ok(Some(Warning::new(WarningKind::AggregatedRows, message)))
}

fn warn_of_prices(trace: &mut Trace, catalog: &Catalog) {
    let mut counts = vec![0; trace.routes.len()];
    let mut caveats = Caveats::new(&trace.routes, &catalog.prices);
    for request in &trace.requests {
        counts[request.route] += 1;
        caveats.add(request.route, request.billed_at, request.tariff);
    }
    let unknown = warnings::unknown_models(&trace.routes, &counts, catalog);
    trace
        .warnings
        .extend(unknown.into_iter().chain(caveats.warnings()));
}
