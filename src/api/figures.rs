//! The headline figures of each [`Answer`](crate::Answer). Its JSON has all the rest.

use crate::analysis::explain::Cause;
use crate::replay::Totals;
use crate::strategy::Effect;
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
    /// What each source cost, by its key and dearest first. They add up to the bill less its output.
    pub sources: Vec<(String, Money)>,
    /// What the traffic would cost at each compaction limit, lowest limit first.
    pub thresholds: Vec<(Tokens, Money)>,
    /// The limit to set, for each client where one pays.
    pub limits: Vec<CompactionLimit>,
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
    pub causes: Vec<(Cause, Money)>,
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

/// Layers, providers, models or preset strategies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// Their names, in the order in which they are shown.
    pub names: Vec<String>,
}
