//! What fills the prompt, what carrying it costs, and what carrying less would save.
//!
//! | Module | Works out |
//! |---|---|
//! | [`sources`] | Whose tokens the prompt side of the bill paid for |
//! | [`model`] | What a compaction leaves and costs, from the logs' own compactions |
//! | [`rules`] | A way to carry less, as the rules of a strategy file |
//! | [`limits`] | The cost at each compaction limit, and the limit to recommend |
//! | [`habits`] | The cost of compacting or starting afresh after a pause, and of pruning |
//! | [`by_hand`] | When to ask for a compaction, where no setting pays |

mod by_hand;
mod habits;
mod limits;
mod model;
mod outcome;
mod rules;
mod sources;

use std::cmp::Reverse;

pub use by_hand::ByHand;
pub use habits::{Habit, PricedHabit};
use limits::ClientLimits;
pub use limits::{LOSES_HISTORY, Recommendation, Threshold};
pub use model::{ClientModel, CompactionModel};
pub use outcome::Outcome;
use outcome::Pricer;
pub use rules::Reduction;
use serde::Serialize;
pub use sources::{DearResult, Source, SourceCost};

use super::Selection;
use super::what_if::Agreement;
use crate::error::Result;
use crate::trace::{Evidence, Name};
use crate::units::Money;
use crate::warning::Warning;

#[derive(Debug, Serialize)]
pub struct ContextReport {
    /// The bill less its output, which is what `sources` add up to.
    pub prompt_usd: Money,
    pub output_usd: Money,
    /// How many requests have no bill with cache counts, so that their replay stands in for it.
    pub simulated_requests: usize,
    /// How many requests have no price. Their tokens count, and their dollars are missing.
    pub unpriced_requests: usize,
    /// Whether any log holds no prompts, so that sizes come from the growth between its bills.
    pub estimates_sizes: bool,
    /// Dearest first.
    pub sources: Vec<SourceCost>,
    pub dearest_results: Vec<DearResult>,
    /// A replay with nothing changed, which every saving is measured against.
    pub recorded_usd: Money,
    pub agreement: Option<Agreement>,
    /// All clients at one limit, lowest first. One that the limit leaves no room to work stays as it was.
    pub thresholds: Vec<Threshold>,
    /// Dearest first.
    pub clients: Vec<ClientContext>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

/// What carrying less would do to one client's traffic.
#[derive(Debug, Serialize)]
pub struct ClientContext {
    /// As in the exported ledger.
    pub client: Name,
    /// The client's name in a sentence.
    #[serde(skip)]
    pub title: &'static str,
    pub requests: usize,
    pub recorded_usd: Money,
    pub agreement: Option<Agreement>,
    pub compaction: ClientModel,
    pub thresholds: Vec<Threshold>,
    /// Null where no limit that the client allows saves enough to be worth the lost context.
    pub recommendation: Option<Recommendation>,
    /// Whether nothing is advised because the client seems to compact sooner by now than it did.
    pub is_limited: bool,
    /// Whether nothing is advised because most of its tokens have no price.
    pub is_mostly_unpriced: bool,
    /// What pays instead, where there is no `recommendation`.
    pub by_hand: Option<ByHand>,
    pub habits: Vec<PricedHabit>,
}

/// The sources, the limits, and the one habit that can be advised if a client needs it. It takes a
/// replay for each, and four for the break-even.
pub fn context(selection: &Selection<'_>) -> Result<ContextReport> {
    report(selection, false)
}

/// The same, with a replay for every habit.
pub fn context_with_habits(selection: &Selection<'_>) -> Result<ContextReport> {
    report(selection, true)
}

fn report(selection: &Selection<'_>, all_habits: bool) -> Result<ContextReport> {
    let baseline = selection.as_recorded(selection.replay())?;
    let model = CompactionModel::of(selection);
    let pricer = Pricer::new(selection, &baseline, &model);
    let (limits, shares) = rayon::join(
        || limits::price(&pricer),
        || sources::share_bill(selection, &baseline),
    );
    let (thresholds, by_client) = limits?;
    let wanted: &[Habit] = if all_habits {
        &Habit::ALL
    } else if by_client.iter().any(ClientLimits::lacks_advice) {
        &[Habit::CompactAfterExpiry]
    } else {
        &[]
    };
    let habits = habits::price(&pricer, wanted)?;
    let mut clients = Vec::new();
    for ((traffic, limits), habits) in pricer.clients.iter().zip(by_client).zip(habits) {
        let own = &traffic.selection;
        let by_hand =
            by_hand::best(traffic, &limits.thresholds, &habits).filter(|_| limits.lacks_advice());
        clients.push(ClientContext {
            client: traffic.model.name.clone(),
            title: &traffic.model.client.title,
            requests: own.indices.len(),
            recorded_usd: traffic.recorded_usd,
            agreement: baseline.agreement(own),
            compaction: traffic.model.clone(),
            thresholds: limits.thresholds,
            recommendation: limits.recommendation,
            is_limited: limits.is_limited,
            is_mostly_unpriced: traffic.is_mostly_unpriced,
            by_hand,
            habits,
        });
    }
    clients.sort_by_key(|client| Reverse(client.recorded_usd));
    let recorded = selection.totals(&baseline.ledger);
    Ok(ContextReport {
        prompt_usd: shares.sources.iter().map(|source| source.usd).sum(),
        output_usd: shares.output_usd,
        simulated_requests: shares.simulated_requests,
        unpriced_requests: recorded.unpriced,
        estimates_sizes: selection
            .requests()
            .any(|(_, request)| selection.trace.thread(request).evidence != Evidence::Content),
        sources: shares.sources,
        dearest_results: shares.dearest_results,
        recorded_usd: recorded.usd,
        agreement: baseline.agreement(selection),
        thresholds,
        clients,
        warnings: baseline.ledger.warnings.clone(),
    })
}
