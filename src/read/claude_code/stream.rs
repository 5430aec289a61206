//! What `claude -p --output-format stream-json` prints beside its messages.
//!
//! A message in that stream has the output count of its first moment. The true count comes in a
//! `message_delta` if partial messages were asked for, and otherwise only in the sums of a `result`.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;

use crate::read::json::ParseError;
use crate::read::raw::Raw;
use crate::read::record::Output;
use crate::read::{Log, Record, stated};
use crate::trace::{Agent, Name};
use crate::units::{Tokens, Usage};

const ONLY_SUMMED: &str = "calls that a `claude -p` stream has only in its sums";

/// The sums that end a turn.
pub(super) struct Sums {
    pub session: Name,
    /// The main agent's calls in this turn.
    turn: CallSum,
    /// All calls of the session so far, with those of subagents, helpers and earlier runs.
    models: BTreeMap<String, CallSum>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CallSum {
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: u64,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u32,
    #[serde(rename = "costUSD")]
    usd: Option<f64>,
}

impl CallSum {
    fn prompt(&self) -> Tokens {
        let cached = self
            .cache_read_input_tokens
            .saturating_add(self.cache_creation_input_tokens);
        Tokens(self.input_tokens.saturating_add(cached))
    }
}

impl Sums {
    pub fn parse(
        session: Name,
        turn: Raw<'_>,
        models: Option<Raw<'_>>,
    ) -> Result<Sums, ParseError> {
        let models = models.map(Raw::parse).transpose()?.unwrap_or_default();
        Ok(Sums {
            session,
            turn: turn.parse()?,
            models,
        })
    }
}

/// The calls of one session's stream, as indices of the log's records.
#[derive(Default)]
struct Session {
    calls: Vec<usize>,
    /// Where the calls of the current turn begin.
    turn_start: usize,
    models: BTreeMap<String, CallSum>,
}

#[derive(Default)]
pub(super) struct Streams(HashMap<Name, Session>);

impl Streams {
    pub fn add_call(&mut self, session: Name, index: usize) {
        self.0.entry(session).or_default().calls.push(index);
    }

    pub fn end_turn(&mut self, sums: Sums, log: &mut Log) {
        let session = self.0.entry(sums.session).or_default();
        let mut calls = session.calls[session.turn_start..].to_vec();
        calls.retain(|&index| log.records[index].thread.agent == Agent::Main);
        settle(&calls, sums.turn, log);
        session.turn_start = session.calls.len();
        session.models = sums.models;
    }

    /// Holds each session's calls against its last sums by model.
    pub fn finish(self, log: &mut Log) {
        for session in self.0.into_values() {
            let mut unsummed = session.calls;
            // In reverse, `claude-opus-5-5` takes its calls before `claude-opus-5` could.
            for (name, sum) in session.models.into_iter().rev() {
                // A model is named as the user set it, which may end in a window such as `[1m]`.
                let model = name.split('[').next().unwrap_or_default();
                let is_its = |index: &mut usize| log.records[*index].model.contains(model);
                let calls: Vec<usize> = unsummed.extract_if(.., is_its).collect();
                if settle(&calls, sum, log) {
                    let share = sum
                        .usd
                        .and_then(|usd| stated::dollars(usd / calls.len() as f64));
                    calls
                        .iter()
                        .for_each(|&index| log.records[index].stated_usd = share);
                }
            }
        }
        if log
            .records
            .iter()
            .any(|record| record.output == Output::StandIn)
        {
            log.unlogged
                .add_uncounted("the output of some replies in a `claude -p` stream");
        }
    }
}

/// Takes the counts of a `message_delta`. Server tools make the input grow while a reply streams.
pub(super) fn complete(record: &mut Record, counts: Usage) {
    let Some(bill) = &mut record.bill else { return };
    let usage = &mut bill.usage;
    let more_written = counts.written() - usage.written();
    if usage.write_long.is_zero() {
        usage.write_short += more_written;
    } else {
        usage.write_long += more_written;
    }
    usage.uncached = usage.uncached.max(counts.uncached);
    usage.read = usage.read.max(counts.read);
    usage.output = usage.output.max(counts.output);
    record.output = Output::Final;
}

/// Shares the output that `sum` has over its `calls` evenly among those without a final count.
/// Returns whether these are all the calls of the sum; if they are not, it changes none.
fn settle(calls: &[usize], sum: CallSum, log: &mut Log) -> bool {
    let bills = calls
        .iter()
        .filter_map(|&index| log.records[index].bill.as_ref());
    let logged = bills.fold(Usage::default(), |total, bill| total + bill.usage);
    if sum.prompt() > logged.prompt() {
        log.unlogged.add_uncounted(ONLY_SUMMED);
    }
    if sum.prompt() != logged.prompt() {
        return false;
    }
    let mut missing = Tokens(sum.output_tokens.into()) - logged.output;
    let is_open = |index: &&usize| log.records[**index].output == Output::StandIn;
    let open: Vec<usize> = calls.iter().filter(is_open).copied().collect();
    for (place, &index) in open.iter().enumerate() {
        let share = Tokens(missing.0 / (open.len() - place) as u64);
        missing = missing - share;
        let record = &mut log.records[index];
        record
            .bill
            .iter_mut()
            .for_each(|bill| bill.usage.output += share);
        record.output = Output::Share;
    }
    true
}
