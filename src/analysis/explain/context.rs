//! What each request paid and left in the cache: by its bill, or else by a replay.

use std::sync::Arc;

use super::head::Pair;
use crate::analysis::Selection;
use crate::error::Result;
use crate::provider::Rules;
use crate::replay::{Ledger, Target};
use crate::trace::{Evidence, Marker, Prefix, Request, Trace};
use crate::units::{Money, Time, Tokens, Usage};

/// Up to this many tokens are the API's framing, which nothing could cache.
const FRAMING: Tokens = Tokens(32);
/// A repeat is worth a marker from this many tokens on, and from this share of its prompt.
const NOTABLE: (Tokens, f64) = (Tokens(256), 0.05);

pub(super) struct ExplainContext<'a> {
    pub trace: &'a Trace,
    pub targets: Vec<Target<'a>>,
    /// The replay of the recorded settings.
    pub recorded: Arc<Ledger>,
    pub show_text: bool,
    /// For each request, the last one that continues it.
    last_child: Vec<Option<u32>>,
}

impl<'a> ExplainContext<'a> {
    pub fn of(selection: &Selection<'a>, show_text: bool) -> Result<ExplainContext<'a>> {
        let (trace, replay) = (selection.trace, selection.replay());
        let mut last_child = vec![None; trace.len()];
        for (request, index) in trace.requests.iter().zip(0..) {
            if let Some(parent) = request.parent {
                last_child[parent as usize] = Some(index);
            }
        }
        Ok(ExplainContext {
            trace,
            targets: replay.targets()?,
            recorded: selection.recorded(replay)?,
            show_text,
            last_child,
        })
    }

    /// Whether it is a conversation of one request.
    pub fn is_lone(&self, index: usize) -> bool {
        self.request(index).parent.is_none() && self.last_child[index].is_none()
    }

    /// Whether the old request's conversation goes on later, without the new one.
    pub fn is_aside(&self, pair: Pair) -> bool {
        self.last_child[pair.old].is_some_and(|child| child as usize > pair.new)
    }

    pub fn request(&self, index: usize) -> &'a Request {
        &self.trace.requests[index]
    }

    fn target(&self, index: usize) -> &Target<'a> {
        &self.targets[self.request(index).route as usize]
    }

    pub fn rules(&self, index: usize) -> &Rules {
        &self.target(index).rules
    }

    /// Whether its prompt is known only from bills.
    pub fn is_transcript(&self, index: usize) -> bool {
        !self.trace.profiled && self.trace.thread(self.request(index)).evidence == Evidence::Usage
    }

    pub fn bill(&self, index: usize) -> Option<Usage> {
        self.request(index).prompt_bill().filter(|_| !self.trace.profiled)
    }

    pub fn simulated(&self, index: usize) -> Usage {
        self.recorded.rows[index].usage - self.target(index).fixed(self.request(index))
    }

    pub fn paid(&self, index: usize) -> Usage {
        self.bill(index).unwrap_or_else(|| self.simulated(index))
    }

    /// Whether only what it marks is cached.
    pub fn needs_markers(&self, index: usize) -> bool {
        let (rules, markers) = (self.rules(index), &self.request(index).markers);
        let falls_back = rules.automatic_unmarked && markers.placed.is_empty();
        let is_implicit = rules.implicit && markers.implicit.is_some();
        rules.bills_writes() && !falls_back && !is_implicit
    }

    /// The places where it leaves entries. `None` where the cache keeps every prefix.
    pub fn breakpoints(&self, index: usize) -> Option<impl Iterator<Item = Marker> + use<'a>> {
        let (rules, request) = (self.rules(index), self.request(index));
        let ends = [Prefix::in_head(request.prompt.head), request.prompt];
        let implicit = request.markers.implicit.filter(|_| rules.implicit);
        let own = implicit.into_iter().flat_map(move |ttl| ends.map(|at| Marker { at, ttl }));
        (self.needs_markers(index) || implicit.is_some())
            .then(|| request.markers.placed.iter().copied().chain(own))
    }

    /// The longest entry that it asks for within a `prefix` of its prompt.
    pub fn entry(&self, index: usize, prefix: Prefix) -> Option<Marker> {
        let chains = &self.trace.chains;
        let Some(points) = self.breakpoints(index) else {
            return Some(Marker { at: prefix, ttl: self.request(index).markers.ttl() });
        };
        points.filter(|it| chains.contains(prefix, it.at)).max_by_key(|it| chains.order(it.at))
    }

    /// From when others can read what it writes.
    pub fn readable_from(&self, index: usize) -> Time {
        let request = self.request(index);
        self.target(index).call(self.trace, request, &request.markers).readable()
    }

    /// How much of its prompt a later request can read.
    pub fn cached(&self, index: usize) -> Tokens {
        match self.needs_markers(index) {
            true => self.paid(index).cached(),
            false => self.readable(index, self.request(index).size),
        }
    }

    /// What it would read if the cache held so many `tokens` of it.
    pub fn readable(&self, index: usize, tokens: Tokens) -> Tokens {
        self.rules(index).read_of(tokens, self.request(index).size)
    }

    /// By how much a hit on so many `tokens` can fall short and still be one. A replay of
    /// markers is exact, while a cache without them hits in steps from a hidden start.
    pub fn slack(&self, index: usize, tokens: Tokens) -> Tokens {
        match self.needs_markers(index) {
            true if self.bill(index).is_none() => Tokens::ZERO,
            true => FRAMING,
            false => self.rules(index).step.times(2.0).max(NOTABLE.0).max(tokens.times(NOTABLE.1)),
        }
    }

    /// Whether it repeats enough, beyond what it read, that the repeat should have been cached.
    pub fn is_notable(&self, index: usize, repeated: Tokens) -> bool {
        let least = NOTABLE.0.max(self.request(index).size.times(NOTABLE.1));
        repeated - self.paid(index).read >= least
    }

    /// The price of `usage` on the model and date of a request.
    pub fn cost(&self, index: usize, usage: &Usage) -> Money {
        let rates = self.target(index).rates(self.request(index));
        rates.map_or(Money::ZERO, |rates| rates.cost(usage))
    }

    /// What it paid over a hit on the `lost` tokens after its read. In a prompt, long writes come
    /// first, then short ones, then plain input.
    pub fn excess(&self, index: usize, lost: Tokens) -> Money {
        let paid = self.paid(index);
        let hit = Usage {
            read: paid.read + lost,
            write_long: paid.write_long - lost,
            write_short: paid.write_short - (lost - paid.write_long),
            uncached: paid.uncached - (lost - paid.written()),
            ..paid
        };
        self.cost(index, &paid) - self.cost(index, &hit)
    }
}
