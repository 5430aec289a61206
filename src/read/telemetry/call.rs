//! One call, from all the spans that show it.

use std::cmp::Reverse;
use std::sync::Arc;

use super::dialect::Producer;
use super::prompt::LoggedPrompt;
use super::span::Span;
use super::tree::Position;
use crate::read::endpoint;
use crate::read::{Bill, ContentStore, IdHash, List, Record};
use crate::trace::{Agent, Evidence, Name, Thread};
use crate::units::Ttl;

/// A record that has no prompt yet, and whose thread is only what its spans say.
pub(super) struct Call {
    pub record: Record,
    pub prompt: LoggedPrompt,
    /// The bills of the calls that the server made for it.
    pub inner: Vec<(Option<Name>, Bill)>,
    pub producer: &'static Producer,
    pub log: usize,
    pub trace: Option<IdHash>,
    pub turn: Option<IdHash>,
    pub has_writes: bool,
    pub has_split: bool,
    pub dropped_attributes: bool,
}

impl Call {
    /// The call that some spans show, unless it failed. It takes their prompts and counts.
    pub fn of(
        mut group: Vec<usize>,
        spans: &mut [Span],
        positions: &[Position],
        store: &ContentStore,
    ) -> Option<Call> {
        group.retain(|&index| !spans[index].is_failure());
        group.sort_by_key(|&index| {
            (
                Reverse(worth(&spans[index].prompt)),
                spans[index].producer.rank,
            )
        });
        let &main = group.iter().find(|&&index| spans[index].is_call())?;
        let prompt = std::mem::take(&mut spans[group[0]].prompt);
        // Of equally detailed counts the innermost are taken, since each layer copies the one below.
        let best = group.iter().copied().max_by_key(|&index| {
            let detail = spans[index].counts.as_ref().map(|counts| counts.detail());
            (detail, positions[index].depth)
        })?;
        let mut counts = spans[best].counts.take();

        let members = || group.iter().map(|&index| &spans[index]);
        let first = |field: fn(&Span) -> &Option<Name>| members().find_map(|it| field(it).clone());
        if let Some(counts) = &mut counts {
            let stated = members().filter_map(|span| span.counts.as_ref());
            let bill = &mut counts.bill;
            bill.tariff = stated.fold(bill.tariff, |all, other| all | other.bill.tariff);
            let ttl = prompt.ttl(store).or(members().find_map(|span| span.ttl));
            let is_claude = members().any(Span::is_claude);
            bill.lost_split =
                is_claude && !counts.has_split && ttl.is_none() && !bill.usage.written().is_zero();
            if !counts.has_split && ttl == Some(Ttl::Long) {
                bill.usage.write_long = std::mem::take(&mut bill.usage.write_short);
            }
        }
        let (bill, counts) = match counts {
            Some(mut counts) => (Some(std::mem::take(&mut counts.bill)), counts),
            None => Default::default(),
        };
        let producer = spans[main].producer;
        let agent = producer.agent.as_deref();
        let is_side = |name: &Name| !producer.main_threads.iter().any(|it| name.starts_with(it));
        let branch = first(|span| &span.thread).filter(is_side);
        let thread = Thread {
            agent: if branch.is_some() {
                Agent::Subagent
            } else {
                Agent::Main
            },
            branch,
            // An agent's service is named after the agent, and its transcript knows the project.
            project: first(|span| &span.project).filter(|_| agent.is_none()),
            user: first(|span| &span.own.user),
            ..Thread::new(
                agent.unwrap_or(Thread::TELEMETRY),
                Evidence::Usage,
                first(|span| &span.own.session).unwrap_or_default(),
            )
        };
        let asked = first(|span| &span.own.model).unwrap_or_default();
        let answered = first(|span| &span.answering_model).filter(|it| *it != asked);
        let request_id = members().find_map(|span| span.request_id.as_deref());
        let response_id = members().find_map(|span| span.response_id.as_deref());
        // The innermost layer knows the path too.
        let url = members()
            .filter_map(|span| span.url.clone())
            .max_by_key(|url| url.len());
        // An outer span may cover attempts that failed.
        let start = members().filter_map(|span| span.own.start).max();
        let end = members().filter_map(|span| span.end).max();
        let record = Record {
            id: response_id.or(request_id).map(Box::from),
            request_id: request_id.map(IdHash::of),
            answered: answered.filter(|_| counts.fallback.is_none()),
            regional: url.as_deref().is_some_and(endpoint::is_regional),
            provider: members().find_map(|span| span.host).map(Name::from),
            url,
            version: first(|span| &span.version),
            effort: first(|span| &span.effort),
            time: start.or(end),
            start,
            first_token: members().filter_map(|span| span.first_token).min().or(end),
            end,
            bill,
            stated_usd: members().find_map(|span| span.stated_usd),
            ..Record::new(
                spans[main].line,
                Arc::new(thread),
                counts.fallback.unwrap_or(asked),
            )
        };
        Some(Call {
            has_split: counts.has_split || prompt.has_one_ttl(store),
            record,
            prompt,
            inner: counts.inner,
            producer,
            log: spans[main].log,
            trace: members().find_map(|span| span.trace),
            turn: members().find_map(|span| span.turn),
            has_writes: counts.has_writes,
            dropped_attributes: members().any(|span| span.dropped_attributes),
        })
    }
}

/// How much a prompt shows, from least to most.
fn worth(prompt: &LoggedPrompt) -> (u8, bool, bool) {
    match prompt {
        LoggedPrompt::Absent => (0, false, false),
        LoggedPrompt::Cut => (1, false, false),
        LoggedPrompt::Whole { body, has_markers } => {
            (2, body.tools != List::default(), *has_markers)
        }
    }
}
