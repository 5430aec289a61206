//! How much traffic there is, so that what was found on a sample can be scaled to all of it. The
//! sample's weights come near, and this makes its totals the true ones.

use std::collections::BTreeMap;

use super::Selection;
use super::context::{ContextReport, Outcome};
use super::interval::Estimate;
use super::optimize::Optimum;
use super::what_if::{AsRecorded, Recorded};
use crate::error::Result;
use crate::merge::{Greatest, Merge, tally};
use crate::replay::Replay;
use crate::trace::{Name, RequestId};
use crate::units::{Money, Tokens};

tally! {
    pub struct Extent {
        clients: BTreeMap<Name, Recorded>,
        largest_prompts: BTreeMap<Name, Greatest<Tokens>>,
        /// The bills, or the replay of a request that has none with cache counts.
        prompt_tokens: Tokens,
        prompt_usd: Money,
        output_usd: Money,
        simulated_requests: usize,
    }
}

impl Extent {
    /// `replay` says which provider and model the requests go to.
    pub fn of(selection: &Selection<'_>, replay: Replay<'_>) -> Result<Extent> {
        let baseline: &AsRecorded = &*selection.as_recorded(replay)?;
        let mut extent = Extent::default();
        for (name, own) in selection.by_client() {
            extent.clients.insert(name.clone(), baseline.tally(&own));
            let largest = own.requests().map(|(_, request)| request.size).max();
            extent
                .largest_prompts
                .insert(name.clone(), Greatest(largest.unwrap_or_default()));
        }
        let bill = |id: RequestId| selection.bill_with_cache_counts(&selection.trace.requests[id]);
        let usage = |id: RequestId| bill(id).unwrap_or(baseline.ledger.rows[id].usage);
        extent.prompt_tokens = selection.tokens(|id| usage(id).prompt());
        for (id, request) in selection.requests() {
            extent.simulated_requests += usize::from(bill(id).is_none());
            let rates = selection.rates(request).unwrap_or_default();
            let output_usd = rates.output * usage(id).output;
            extent.prompt_usd += selection.weighed(id, rates.cost(&usage(id)) - output_usd);
            extent.output_usd += selection.weighed(id, output_usd);
        }
        Ok(extent)
    }

    pub fn recorded(&self) -> Recorded {
        let mut all = Recorded::default();
        self.clients.values().for_each(|own| all.merge(own.clone()));
        all
    }
}

/// What was found on some of the traffic, which may be all of it.
pub struct Sampled<T> {
    found: T,
    extent: Extent,
}

impl<T: ScaleUp> Sampled<T> {
    pub fn new(found: T, selection: &Selection<'_>, replay: Replay<'_>) -> Result<Sampled<T>> {
        // A trace that is no shard is all there is, so it need not be measured.
        let extent = if selection.trace.is_shard() {
            Extent::of(selection, replay)?
        } else {
            Extent::default()
        };
        Ok(Sampled { found, extent })
    }

    pub fn scaled_to(mut self, whole: &Extent) -> T {
        if (1..whole.recorded().totals.requests).contains(&self.extent.recorded().totals.requests) {
            self.found.scale_up(&self.extent, whole);
        }
        self.found
    }
}

pub trait ScaleUp {
    /// Makes each figure the same share of the `whole` as it was of the `sample`.
    fn scale_up(&mut self, sample: &Extent, whole: &Extent);
}

/// How many times a sample's dollars and tokens the whole has.
#[derive(Clone, Copy)]
struct Factors {
    usd: f64,
    tokens: f64,
}

impl Factors {
    fn between(sample: &Recorded, whole: &Recorded) -> Factors {
        let tokens = whole
            .totals
            .tokens
            .prompt()
            .share_of(sample.totals.tokens.prompt())
            .unwrap_or(1.0);
        Factors {
            usd: whole
                .totals
                .usd
                .share_of(sample.totals.usd)
                .unwrap_or(tokens),
            tokens,
        }
    }

    /// The interval stays that of the sample's sessions, so it shows how rough the scaling is.
    fn estimate(self, estimate: &mut Estimate) {
        *estimate = estimate.map(|usd| usd.times(self.usd));
    }

    fn count(self, count: &mut usize) {
        *count = (*count as f64 * self.usd).round() as usize;
    }

    fn outcome(self, outcome: &mut Outcome) {
        outcome.usd = outcome.usd.times(self.usd);
        outcome.removed_tokens = outcome.removed_tokens.times(self.tokens);
        self.estimate(&mut outcome.saving);
        self.count(&mut outcome.compactions);
    }
}

impl ScaleUp for ContextReport {
    fn scale_up(&mut self, sample: &Extent, whole: &Extent) {
        let usd = whole.prompt_usd.share_of(sample.prompt_usd).unwrap_or(1.0);
        let tokens = whole
            .prompt_tokens
            .share_of(sample.prompt_tokens)
            .unwrap_or(1.0);
        for source in &mut self.sources {
            source.tokens = source.tokens.times(tokens);
            source.usd = source.usd.times(usd);
            source.read_usd = source.read_usd.times(usd);
        }
        let recorded = whole.recorded();
        self.prompt_usd = whole.prompt_usd;
        self.output_usd = whole.output_usd;
        self.simulated_requests = whole.simulated_requests;
        self.unpriced_requests = recorded.totals.unpriced;
        self.recorded_usd = recorded.totals.usd;
        self.agreement = recorded.agreement();
        let factors = Factors::between(&sample.recorded(), &recorded);
        self.thresholds
            .iter_mut()
            .for_each(|limit| factors.outcome(&mut limit.outcome));

        for client in &mut self.clients {
            let Some((part, all)) = sample
                .clients
                .get(&client.client)
                .zip(whole.clients.get(&client.client))
            else {
                continue;
            };
            if let Some(&Greatest(largest)) = whole.largest_prompts.get(&client.client) {
                client.compaction.largest_prompt = largest;
            }
            client.requests = all.totals.requests;
            client.recorded_usd = all.totals.usd;
            client.agreement = all.agreement();
            let factors = Factors::between(part, all);
            client
                .thresholds
                .iter_mut()
                .for_each(|limit| factors.outcome(&mut limit.outcome));
            client
                .habits
                .iter_mut()
                .for_each(|habit| factors.outcome(&mut habit.outcome));
            if let Some(advice) = &mut client.recommendation {
                factors.estimate(&mut advice.saving);
                factors.count(&mut advice.compactions);
            }
            if let Some(advice) = &mut client.by_hand {
                factors.estimate(&mut advice.saving);
                factors.count(&mut advice.compactions);
            }
        }
    }
}

/// The check on held-out sessions counts those of the sample, and the dollars that they stand for.
impl ScaleUp for Optimum {
    fn scale_up(&mut self, sample: &Extent, whole: &Extent) {
        let recorded = whole.recorded();
        let factors = Factors::between(&sample.recorded(), &recorded);
        self.recorded = recorded.totals;
        self.agreement = recorded.agreement();
        self.best.requests = recorded.totals.requests;
        self.best.unpriced = recorded.totals.unpriced;
        self.best.tokens = self.best.tokens.times(factors.tokens);
        self.best.uncounted = self.best.uncounted.times(factors.tokens);
        factors.estimate(&mut self.saving);
        for best in &mut self.frontier {
            factors.estimate(&mut best.saving);
            best.removed_tokens = best.removed_tokens.times(factors.tokens);
        }
        self.removed_tokens = self.removed_tokens.times(factors.tokens);
        let amounts = [&mut self.best.usd]
            .into_iter()
            .chain(&mut self.hindsight_usd)
            .chain(self.with_usual_compactions.iter_mut().map(|it| &mut it.usd))
            .chain(self.frontier.iter_mut().map(|it| &mut it.usd))
            .chain(self.freezing.iter_mut().map(|it| &mut it.saving_usd));
        amounts.for_each(|usd| *usd = usd.times(factors.usd));
    }
}
