//! The result of a replay: a row for each request.

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::merge::Merge;
use crate::price::Rates;
use crate::provider::Miss;
use crate::strategy::assemble::Effects;
use crate::units::{Money, Usage};
use crate::warning::Warning;

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub usage: Usage,
    /// Of `usage` and `overhead` together; zero where the model has no price.
    pub cost: Money,
    pub priced: bool,
    /// Calls that a strategy adds: pings after this request, and a summary before it.
    pub overhead: Option<Box<Usage>>,
    /// Whether it rests on the provider's `upgrade` rule.
    pub upgraded: bool,
    /// Why the cache could not give it the last entry of the request that it continues. Only a
    /// replay that `explains` asks.
    pub miss: Option<Miss>,
}

impl Row {
    pub fn new(usage: Usage, rates: Option<Rates>) -> Row {
        let mut row = Row::default();
        row.bill(usage, rates);
        row
    }

    /// Sets the request's own bill, beside any overhead.
    pub fn bill(&mut self, usage: Usage, rates: Option<Rates>) {
        self.usage = usage;
        self.cost += rates.map_or(Money::ZERO, |rates| rates.cost(&usage));
        self.priced = rates.is_some();
    }

    pub fn times(&self, factor: f64) -> Row {
        Row {
            usage: self.usage.times(factor),
            cost: self.cost.times(factor),
            overhead: self.overhead.as_ref().map(|it| Box::new(it.times(factor))),
            ..*self
        }
    }

    pub fn with_overhead(&self) -> Usage {
        self.overhead
            .as_deref()
            .map_or(self.usage, |&overhead| self.usage + overhead)
    }

    pub fn add_overhead(&mut self, usage: Usage, rates: Option<Rates>) {
        **self.overhead.get_or_insert_default() += usage;
        self.cost += Row::new(usage, rates).cost;
    }
}

/// What each request of a trace would have been billed, in the trace's order.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(crate) rows: Vec<Row>,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) effects: Effects,
}

impl Ledger {
    /// The sum of all requests, with the pings and summary calls that the strategy added.
    pub fn totals(&self) -> Totals {
        self.rows.iter().collect()
    }

    /// Each request's tokens.
    pub fn usage(&self) -> impl Iterator<Item = Usage> {
        self.rows.iter().map(|row| row.usage)
    }

    /// What the result assumes.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// The tokens and cost of some requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// How many.
    pub requests: usize,
    /// Their tokens.
    pub tokens: Usage,
    /// Their cost at list prices, output included.
    pub usd: Money,
    /// How many of them have no price, and so are missing from `usd`.
    pub unpriced: usize,
    /// The part of `tokens` that the hit rate leaves out: what a strategy's own calls use, and what
    /// has no cache counts in its log.
    #[serde(default)]
    pub(crate) uncounted: Usage,
}

impl Totals {
    /// The share of the requests' prompt tokens read from the cache, without pings and summary calls.
    /// It is `None` where the logs have no cache counts.
    pub fn hit_rate(&self) -> Option<f64> {
        (self.tokens - self.uncounted).hit_rate()
    }

    pub(crate) fn add(&mut self, row: &Row) {
        self.requests += 1;
        self.tokens += row.with_overhead();
        self.uncounted += row.overhead.as_deref().copied().unwrap_or_default();
        self.usd += row.cost;
        self.unpriced += usize::from(!row.priced);
    }
}

impl<'a> FromIterator<&'a Row> for Totals {
    fn from_iter<I: IntoIterator<Item = &'a Row>>(rows: I) -> Totals {
        let mut totals = Totals::default();
        rows.into_iter().for_each(|row| totals.add(row));
        totals
    }
}

impl Merge for Totals {
    fn merge(&mut self, later: Totals) {
        self.requests += later.requests;
        self.tokens += later.tokens;
        self.usd += later.usd;
        self.unpriced += later.unpriced;
        self.uncounted += later.uncounted;
    }
}

/// A format that people read gets the hit rate, and a binary one all that it is worked out from.
impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return (
                self.requests,
                self.tokens,
                self.usd,
                self.unpriced,
                self.uncounted,
            )
                .serialize(serializer);
        }
        let mut object = serializer.serialize_struct("Totals", 5)?;
        object.serialize_field("requests", &self.requests)?;
        object.serialize_field("tokens", &self.tokens)?;
        object.serialize_field("hit_rate", &self.hit_rate())?;
        object.serialize_field("usd", &self.usd)?;
        object.serialize_field("unpriced", &self.unpriced)?;
        object.end()
    }
}
