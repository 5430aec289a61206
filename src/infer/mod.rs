//! From records to a trace of what the logs say: copies are merged, and the prompts that the logs
//! hold become chains. It runs no cache; what only the bills reveal is left to `calibrate`.

mod agents;
mod content;
mod copies;
mod hashed;
mod hidden_writes;
mod hosts;
mod merge;
mod stated_cost;
mod stored;

pub(crate) use content::LayerRules;
pub(crate) use content::layers::single::{
    Described, Located, Locator, Stretch, first_holders, landmarks_of,
};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::price;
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
    warn_of_unlogged_calls(&mut trace, &unlogged, has_both_logs);
    warn_of_prices(&mut trace, context.catalog);
    Ok((
        trace,
        bodies
            .into_iter()
            .map(|(index, _)| RequestId::new(index))
            .collect(),
    ))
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

fn warn_of_unlogged_calls(trace: &mut Trace, unlogged: &UnloggedCalls, has_both_logs: bool) {
    let mut missing: Vec<String> = unlogged.kinds().collect();
    let unbilled = trace
        .requests
        .iter()
        .filter(|request| request.billed.is_none())
        .count();
    if unbilled > 0 {
        missing.push(plural(unbilled, "logged request"));
    }
    if !missing.is_empty() {
        let calls = missing.join(", ");
        let message = if has_both_logs && unbilled == 0 {
            format!(
                "the billed total is a lower bound, unless the request log covers the same \
                 sessions: the transcripts have no usage for {calls}"
            )
        } else {
            format!("the billed total is a lower bound: there is no usage for {calls}")
        };
        trace
            .warnings
            .push(Warning::new(WarningKind::LowerBound, message));
    }
}

fn warn_of_prices(trace: &mut Trace, catalog: &Catalog) {
    let mut counts = std::collections::BTreeMap::new();
    let priced: Vec<bool> = trace
        .routes
        .iter()
        .map(|route| catalog.prices.get(&route.model).is_some())
        .collect();
    for request in trace
        .requests
        .iter()
        .filter(|request| !priced[request.route])
    {
        *counts
            .entry(trace.route(request).model.clone())
            .or_insert(0) += 1;
    }
    trace.warnings.extend(counts.into_iter().map(|(model, count)| {
        let requests = plural(count, "request");
        let message = match &*model {
            hosts::NO_MODEL => format!("{requests} name no model: tokens count, dollars do not. A replay can set one with --model"),
            _ => format!("{model} has no price: the tokens of its {requests} count, the dollars do not. {}", price::how_to_add(&model)),
        };
        Warning::new(WarningKind::UnknownModel, message)
    }));
    trace.warnings.extend(catalog.prices.caveats(trace));
}
