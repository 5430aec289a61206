//! Replaying rewriting rules, and what they come to for each client.

use serde::Serialize;

use super::rules::file_with;
use super::{ClientModel, CompactionModel};
use crate::analysis::Selection;
use crate::analysis::interval::Estimate;
use crate::analysis::what_if::{AsRecorded, WhatIf};
use crate::error::Result;
use crate::replay::Ledger;
use crate::strategy::{Effect, StrategyFile};
use crate::units::{Money, Tokens};

/// A saving under this share of a client's cost is not worth any loss of context.
const LEAST_SAVING: f64 = 0.02;

/// What some requests would have come to, had their histories been rewritten.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// Their whole cost, with output and the calls that write summaries.
    pub usd: Money,
    pub saving: Estimate,
    pub effect: Effect,
    /// What the prompts lack, summed over the requests.
    pub removed_tokens: Tokens,
    /// That as a share of the recorded prompts.
    pub removed_share: Option<f64>,
    /// How often a history is rewritten, beside any compactions that the logs have.
    pub compactions: usize,
    /// The strategy file that `compare` prices the same.
    pub strategy: String,
}

impl Outcome {
    /// Whether it clearly saves enough of `recorded` to be worth a loss of context.
    pub(super) fn is_worthwhile(&self, recorded: Money) -> bool {
        let Estimate { usd, interval } = self.saving;
        usd > recorded.times(LEAST_SAVING) && interval.is_none_or(|it| it.low >= Money::ZERO)
    }
}

pub(super) struct ClientTraffic<'a> {
    pub model: &'a ClientModel,
    pub selection: Selection<'a>,
    pub recorded_usd: Money,
    pub is_mostly_unpriced: bool,
}

/// Each rule names its client, so one replay prices a change for all clients.
pub(super) struct Pricer<'a> {
    pub selection: &'a Selection<'a>,
    pub baseline: &'a AsRecorded,
    pub model: &'a CompactionModel,
    pub clients: Vec<ClientTraffic<'a>>,
}

impl<'a> Pricer<'a> {
    pub fn new(
        selection: &'a Selection<'a>,
        baseline: &'a AsRecorded,
        model: &'a CompactionModel,
    ) -> Pricer<'a> {
        let traffic = |model: &'a ClientModel| {
            let own = selection.only(|it| selection.trace.thread(it).client == model.name);
            let recorded = baseline.tally(&own);
            ClientTraffic {
                model,
                recorded_usd: recorded.totals.usd,
                is_mostly_unpriced: recorded.is_mostly_unpriced(),
                selection: own,
            }
        };
        Pricer {
            selection,
            baseline,
            model,
            clients: model.clients.iter().map(traffic).collect(),
        }
    }

    pub fn replay(&self, rules: &str) -> Result<Ledger> {
        let file: StrategyFile = file_with(rules).parse()?;
        let replay = self.selection.replay().strategy(&file);
        replay.run_rewriting(&self.baseline.ledger)
    }

    /// What the `requests` come to in a replay, of whose rules `rules` are those that apply to them.
    pub fn outcome(&self, ledger: &Ledger, requests: &Selection<'_>, rules: &str) -> Outcome {
        let what_if = WhatIf::of(ledger);
        let removed_tokens = requests.removed(ledger);
        let recorded = requests.tokens(|id| requests.trace.requests[id].size);
        Outcome {
            usd: what_if.total(requests),
            saving: what_if.saving(requests, self.baseline),
            effect: what_if.effect,
            removed_tokens,
            removed_share: removed_tokens.share_of(recorded),
            compactions: requests.count(ledger.effects.rewrites.iter().copied()),
            strategy: file_with(rules),
        }
    }
}
