//! The headline figures of each [`Answer`](crate::Answer). Its JSON has all the rest.
//!
//! Dollars are at list prices. They leave out the requests whose model has no price, which
//! [`Totals::unpriced`] counts.

use crate::analysis::explain::Cause;
use crate::replay::Totals;
use crate::strategy::Effect;
use crate::trace::Changes;
use crate::units::{Money, Tokens};

/// What was billed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cost {
    /// The requests that have a bill.
    pub totals: Totals,
    /// What they would have cost with no cache, less what they did.
    pub saved_usd: Money,
    /// The totals of each group, by its name. Dates come in order, and others dearest first.
    pub groups: Vec<(String, Totals)>,
}

/// Which TTL to set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TtlAdvice {
    /// The advice for each client, priced on its own traffic.
    pub clients: Vec<ClientAdvice>,
}

/// Which TTL one client should set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientAdvice {
    /// The client, as the exported ledger names it.
    pub client: String,
    /// The cheapest option that the client can set, if there is a choice.
    pub recommended: Option<String>,
    /// How to set it, if the client has a setting.
    pub setting: Option<String>,
    /// What it saves against the recorded settings.
    pub saving_usd: Money,
}

/// What fills the prompts, and what compacting them would save.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    /// What each source cost, dearest first. They add up to the bill less its output.
    pub sources: Vec<Source>,
    /// What the traffic would cost at each compaction limit, lowest limit first.
    pub thresholds: Vec<Threshold>,
    /// The limit to set, for each client where one pays.
    pub limits: Vec<CompactionLimit>,
}

/// One kind of content in the prompts, such as the results of a tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// Its name, as in the JSON.
    pub key: String,
    /// Its tokens, counted at every request that sent them.
    pub tokens: Tokens,
    /// What sending them cost.
    pub usd: Money,
}

/// An estimate of the traffic with every client at one compaction limit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Threshold {
    /// The size of prompt at which to compact.
    pub over: Tokens,
    /// The whole cost, with output and the calls that write summaries.
    pub usd: Money,
    /// What it saves against the recorded settings. It is negative where it costs more.
    pub saving_usd: Money,
    /// What the prompts then lack, summed over the requests.
    pub removed_tokens: Tokens,
    /// How many compactions it adds to those that the logs have.
    pub compactions: usize,
}

/// Where one client should compact. The model then sees less, and the effect on its work is not measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionLimit {
    /// The client, as the exported ledger names it.
    pub client: String,
    /// The size of prompt at which to compact.
    pub over: Tokens,
    /// How to set it.
    pub setting: String,
    /// What it is estimated to save against the recorded settings.
    pub saving_usd: Money,
}

/// What broke the cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// What all misses cost over hits.
    pub lost_usd: Money,
    /// The part of that which each cause accounts for, dearest first.
    pub causes: Vec<Loss>,
}

/// The misses that have one cause.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loss {
    /// Why they missed.
    pub cause: Cause,
    /// What they cost over hits.
    pub usd: Money,
    /// What the fix saves, if there is one to replay. It is negative where the fix costs more.
    pub saving_usd: Option<Money>,
    /// The strongest thing that the fix does to what the model sees.
    pub effect: Effect,
}

/// Whether the traffic passed its checks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// True if no check failed.
    pub passed: bool,
    /// A sentence for each check that failed.
    pub failures: Vec<String>,
}

/// What each combination of a [`Grid`](crate::Grid) would cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// A replay with nothing changed.
    pub recorded: Totals,
    /// The combinations, cheapest first.
    pub rows: Vec<ComparisonRow>,
}

/// One combination. A name is `recorded` where the requests keep several of their own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComparisonRow {
    /// The strategy's name.
    pub strategy: String,
    /// The provider's name.
    pub provider: String,
    /// The model's name.
    pub model: String,
    /// The TTL of every marker, such as `1h`.
    pub ttl: String,
    /// The strongest thing that it does to what the model sees.
    pub effect: Effect,
    /// The simulated tokens and cost.
    pub totals: Totals,
    /// What it saves against the replay with nothing changed: negative where it costs more, and
    /// `None` where the two differ in how many requests have a price.
    pub saving_usd: Option<Money>,
}

/// The best strategy that was found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimum {
    /// The text of its strategy file.
    pub strategy: String,
    /// A replay with it.
    pub best: Totals,
    /// The strongest thing that it does to what the model sees.
    pub effect: Effect,
    /// What it saves against the recorded strategy.
    pub saving_usd: Money,
    /// The best that was found at each effect that was allowed, mildest first. Unlike `strategy`,
    /// one of these is kept even where its saving may be luck. It is empty if no model has a price.
    pub frontier: Vec<BestAtEffect>,
}

/// The best strategy that does no more than one effect allows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BestAtEffect {
    /// The most that it was allowed to do to what the model sees.
    pub effect: Effect,
    /// The text of its strategy file.
    pub strategy: String,
    /// The cost of a replay with it.
    pub usd: Money,
    /// What it saves against the recorded strategy.
    pub saving_usd: Money,
    /// What the prompts then lack, summed over the requests.
    pub removed_tokens: Tokens,
}

/// How often the simulation predicted what a request was billed for reading.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Validation {
    /// How many requests were scored.
    pub compared: usize,
    /// How many were right to the token.
    pub exact: usize,
    /// How many were right to within 1% of their prompt.
    pub close: usize,
    /// What the prompts of the scored requests were billed. Output is left out.
    pub billed_usd: Money,
    /// What was predicted for the same prompts, each before its bill was looked at.
    pub predicted_usd: Money,
    /// The sum of each request's error, so that errors in the two directions do not cancel.
    pub absolute_error_usd: Money,
}

/// The parts of the system prompts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// The layers, by prompt and then in prompt order.
    pub layers: Vec<Layer>,
    /// The text of a layer file that names them, for logs that were read without one.
    pub file: String,
}

/// One part of a system prompt, or its tools.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer {
    /// The name of the prompt that it is part of.
    pub prompt: String,
    /// The name by which a strategy selects it.
    pub name: String,
    /// How often its content changes.
    pub changes: Changes,
    /// Its mean size, over the requests that have it.
    pub tokens: Tokens,
    /// How many different contents it had.
    pub versions: usize,
}

/// One replay, beside the bill.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// The simulated tokens and cost.
    pub totals: Totals,
    /// The requests that have a bill with cache counts, if any do.
    pub billed: Option<Totals>,
}

/// What a bounded cache serves at each size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CapacityCurve {
    /// Each capacity with its totals, smallest first.
    pub points: Vec<(Tokens, Totals)>,
    /// The same cache, never full.
    pub unbounded: Totals,
}

/// What was spent and wasted, and what to change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The requests that have a bill.
    pub billed: Totals,
    /// What all misses cost over hits. No change saves all of it.
    pub lost_usd: Money,
    /// The most that is known to be saved, by the best change of any effect.
    pub saving_usd: Money,
    /// The changes that are worth most. Their savings overlap, and so do not add up.
    pub changes: Vec<Change>,
}

/// One thing to change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// What to set or do.
    pub setting: String,
    /// What it saves.
    pub usd: Money,
    /// The strongest thing that it does to what the model sees.
    pub effect: Effect,
}

/// A file that was exported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// How many requests it holds.
    pub requests: usize,
}

/// Providers, models or preset strategies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// Their names, in the order in which they are shown.
    pub names: Vec<String>,
}
