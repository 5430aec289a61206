//! The line that says what a producer did not record, and how to have it recorded.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::call::Call;
use super::dialect::Producer;
use super::prompt::LoggedPrompt;
use crate::read::List;
use crate::text::{listed, plural};
use crate::warning::{Warning, WarningKind};

/// In order of harm: the first four change the totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Loss {
    Usage,
    CacheCounts,
    Writes,
    Split,
    Sessions,
    Starts,
    Prompts,
    WholePrompts,
    Tools,
    Markers,
}

impl Loss {
    /// Its name, and what is done without it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Loss::Usage => ("token counts", "left out"),
            Loss::Starts => ("start times", "taken as the ends"),
            Loss::CacheCounts => ("cache reads", "priced as plain input"),
            Loss::Writes => ("OpenAI's cache writes", "priced as plain input"),
            Loss::Split => ("the TTL split", "5m unless the request shows 1h"),
            Loss::Sessions => ("sessions", "linked only by prompt or trace"),
            Loss::Prompts => ("prompts", "read from counts"),
            Loss::WholePrompts => ("uncut prompts", "read from counts"),
            Loss::Tools => ("tool definitions", "taken as unchanged"),
            Loss::Markers => ("markers", "inferred from the bills"),
        }
    }

    /// `logs_writes` says whether the producer counted writes for any call to OpenAI.
    fn of(call: &Call, logs_writes: bool) -> Vec<Loss> {
        let record = &call.record;
        let Some(bill) = &record.bill else {
            return Vec::from_iter(call.dropped_attributes.then_some(Loss::Usage));
        };
        let (usage, has_reads) = (bill.usage, bill.cache_counts);
        let is_claude = record.model.contains("claude");
        let (body, has_markers) = match &call.prompt {
            LoggedPrompt::Whole { body, has_markers } => (Some(body), *has_markers),
            _ => (None, true),
        };
        let lacks_tools = body.is_some_and(|body| body.tools == List::default());
        [
            (Loss::CacheCounts, !has_reads),
            (
                Loss::Writes,
                has_reads && !logs_writes && charges_for_writes(&record.model),
            ),
            (
                Loss::Split,
                is_claude && !call.has_split && !usage.written().is_zero(),
            ),
            (Loss::Sessions, record.thread.session.is_empty()),
            (Loss::Starts, record.start.is_none() && record.end.is_some()),
            (Loss::Prompts, matches!(call.prompt, LoggedPrompt::Absent)),
            (Loss::WholePrompts, matches!(call.prompt, LoggedPrompt::Cut)),
            (Loss::Tools, lacks_tools && call.producer.drops_tools),
            (
                Loss::Markers,
                is_claude && !has_markers && !usage.cached().is_zero(),
            ),
        ]
        .into_iter()
        .filter_map(|(loss, is_lost)| is_lost.then_some(loss))
        .collect()
    }
}

/// OpenAI has charged for writes since GPT-5.6.
fn charges_for_writes(model: &str) -> bool {
    let version = model.split_once("gpt-").map_or("", |(_, rest)| rest);
    let number = version.split('-').next().and_then(|it| it.parse().ok());
    number.is_some_and(|number: f64| (5.6..30.0).contains(&number))
}

/// A warning for each producer that lost something.
pub(super) fn warnings(calls: &[Call]) -> Vec<Warning> {
    let mut by_producer: BTreeMap<usize, Vec<&Call>> = BTreeMap::new();
    for call in calls {
        by_producer
            .entry(call.producer.rank)
            .or_default()
            .push(call);
    }
    let warning = |calls: Vec<&Call>| {
        let counts_writes =
            |call: &&Call| call.has_writes && charges_for_writes(&call.record.model);
        let logs_writes = calls.iter().any(counts_writes);
        let mut losses: BTreeMap<Loss, usize> = BTreeMap::new();
        for loss in calls.iter().flat_map(|call| Loss::of(call, logs_writes)) {
            *losses.entry(loss).or_default() += 1;
        }
        // No transcript has the calls beside a conversation, and their gaps do not matter.
        losses.retain(|&loss, &mut count| loss != Loss::Starts || 2 * count > calls.len());
        let message = sentence(calls[0].producer, &losses, calls.len());
        (!losses.is_empty()).then(|| Warning::new(WarningKind::NotRecorded, message))
    };
    by_producer.into_values().filter_map(warning).collect()
}

/// Losses that have one remedy are named together.
fn sentence(producer: &Producer, losses: &BTreeMap<Loss, usize>, calls: usize) -> String {
    let mut lacks = Vec::new();
    let mut by_remedy: Vec<(&str, Vec<String>)> = Vec::new();
    for (&loss, &count) in losses {
        let (name, instead) = loss.words();
        lacks.push(if count < calls {
            format!("{name} ({}; {instead})", plural(count, "call"))
        } else {
            format!("{name} ({instead})")
        });
        let remedy = producer.to_record(loss);
        match by_remedy.iter_mut().find(|(own, _)| *own == remedy) {
            Some((_, names)) => names.push(name.to_owned()),
            None => by_remedy.push((remedy, vec![name.to_owned()])),
        }
    }
    let remedies = by_remedy.iter();
    let remedies =
        remedies.map(|(remedy, names)| format!(". For {}, {remedy}", listed(names.clone())));
    let remedies: String = remedies.collect();
    format!("{} lacks {}{remedies}", producer.title, listed(lacks))
}
