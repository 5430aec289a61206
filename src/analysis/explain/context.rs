//! What each request paid and left in the cache: by its bill, or else by a replay.

use std::sync::{Arc, OnceLock};

use super::head::Pair;
use super::{Cause, Finding};
use crate::analysis::Selection;
use crate::analysis::what_if::AsRecorded;
use crate::error::Result;
use crate::provider::{Call, Rules};
use crate::replay::Target;
use crate::trace::{Boundary, Marker, Prefix, Request, RequestId, Trace};
use crate::units::{Money, Tokens, Usage};

/// A repeat is worth a marker from this many tokens on, and from this share of its prompt.
const NOTABLE: (Tokens, f64) = (Tokens(256), 0.05);

pub(super) struct ExplainContext<'a> {
    pub trace: &'a Trace,
    pub targets: Vec<Target<'a>>,
    pub baseline: Arc<AsRecorded>,
    pub show_text: bool,
    /// These are made when first asked for, since most logs need neither.
    last_children: OnceLock<Vec<Option<RequestId>>>,
    logged_lengths: OnceLock<Vec<Tokens>>,
}

impl<'a> ExplainContext<'a> {
    pub fn of(selection: &Selection<'a>, show_text: bool) -> Result<ExplainContext<'a>> {
        let trace = selection.trace;
        let replay = selection.replay();

        Ok(ExplainContext {
            trace,
            targets: replay.targets()?,
            baseline: selection.as_recorded(replay)?,
            show_text,
            last_children: OnceLock::new(),
            logged_lengths: OnceLock::new(),
        })
    }

    /// The last request that continues this one.
    fn last_child(&self, index: RequestId) -> Option<RequestId> {
        let all = self.last_children.get_or_init(|| {
            let mut children = vec![None; self.trace.len()];
            for (child, request) in self.trace.iter() {
                if let Some(parent) = request.parent {
                    children[parent] = Some(child);
                }
            }
            children
        });
        all[index]
    }

    /// The tokens of a prefix, counting no more for a block than it has bytes in the log.
    pub fn logged_tokens(&self, prefix: Prefix) -> Tokens {
        let chains = &self.trace.chains;
        let lengths = self.logged_lengths.get_or_init(|| {
            let mut lengths = vec![Tokens::ZERO; chains.nodes()];
            for node in chains.all_nodes() {
                let block = chains.block_at(node);
                let own = match &block.content {
                    // A layered log declares its sizes, whatever the length of a hash.
                    Some(content) if block.opens != Boundary::Cut || content.label.is_none() => {
                        block.tokens.min(Tokens(content.bytes as u64))
                    }
                    _ => block.tokens,
                };
                lengths[node.index()] = lengths[chains.parent(node).index()] + own;
            }
            lengths
        });
        lengths[prefix.head.index()] + lengths[prefix.history.index()]
    }

    /// Whether it is a conversation of one request.
    pub fn is_lone(&self, index: RequestId) -> bool {
        self.request(index).parent.is_none() && self.last_child(index).is_none()
    }

    /// Whether the old request's conversation goes on later, without the new one.
    pub fn is_aside(&self, pair: Pair) -> bool {
        self.last_child(pair.old)
            .is_some_and(|child| child > pair.new)
    }

    pub fn request(&self, index: RequestId) -> &'a Request {
        &self.trace.requests[index]
    }

    fn target(&self, index: RequestId) -> &Target<'a> {
        &self.targets[self.request(index).route]
    }

    pub fn rules(&self, index: RequestId) -> &Rules {
        &self.target(index).rules
    }

    /// Whether its prompt is known only from bills.
    pub fn is_transcript(&self, index: RequestId) -> bool {
        !self.trace.calibration.profiled && self.trace.is_transcript(self.request(index))
    }

    pub fn bill(&self, index: RequestId) -> Option<Usage> {
        if self.trace.calibration.profiled {
            None
        } else {
            self.request(index).prompt_bill()
        }
    }

    pub fn simulated(&self, index: RequestId) -> Usage {
        self.baseline.ledger.rows[index].usage - self.target(index).fixed(self.request(index))
    }

    pub fn paid(&self, index: RequestId) -> Usage {
        self.bill(index).unwrap_or_else(|| self.simulated(index))
    }

    pub fn was_denied_long_ttl(&self, index: RequestId) -> bool {
        let denied = &self.trace.calibration.denied_long_ttl;
        denied.binary_search(&index).is_ok()
    }

    /// The end of its last entry, where a cache keeps entries only at breakpoints and it has one.
    pub fn last_breakpoint(&self, index: RequestId) -> Option<Prefix> {
        let request = self.request(index);
        if self
            .rules(index)
            .keeps_every_prefix(&request.markers.placed)
        {
            return None;
        }
        self.entry(index, request.prompt).map(|entry| entry.at)
    }

    /// Whether only what it marks is cached.
    pub fn needs_markers(&self, index: RequestId) -> bool {
        let rules = self.rules(index);
        let markers = &self.request(index).markers;
        let has_implicit = rules.implicit && markers.implicit.is_some();
        !rules.keeps_every_prefix(&markers.placed) && !has_implicit
    }

    /// A request as it reached the provider.
    pub fn call(&self, index: RequestId) -> Call<'a> {
        let request = self.request(index);
        self.target(index)
            .call(&self.trace.chains, request.into(), &request.markers)
    }

    /// The longest entry that a request asks for within a `prefix` of its prompt.
    pub fn entry(&self, index: RequestId, prefix: Prefix) -> Option<Marker> {
        self.rules(index).entry_within(prefix, &self.call(index))
    }

    /// The size of a request's instructions, where the server put them out of the cache's reach.
    pub fn uncached_instructions(&self, index: RequestId) -> Tokens {
        let request = self.request(index);
        self.trace.chains.tokens(request.whole_prompt()) - self.trace.chains.tokens(request.prompt)
    }

    /// How much of a request's prompt a later request can read.
    pub fn cached(&self, index: RequestId) -> Tokens {
        if self.needs_markers(index) {
            return self.paid(index).cached();
        }
        self.readable(
            index,
            self.request(index).size - self.uncached_instructions(index),
        )
    }

    /// What it would read if the cache held so many `tokens` of it.
    pub fn readable(&self, index: RequestId, tokens: Tokens) -> Tokens {
        self.rules(index).read_of(tokens, self.request(index).size)
    }

    /// By how much a hit on so many `tokens` can fall short and still be one. A replay of
    /// markers is exact, while a cache without them hits in steps from a hidden start.
    pub fn slack(&self, index: RequestId, tokens: Tokens) -> Tokens {
        if !self.needs_markers(index) {
            return self
                .rules(index)
                .step
                .times(2.0)
                .max(NOTABLE.0)
                .max(tokens.times(NOTABLE.1));
        }
        if self.bill(index).is_some() {
            Tokens::FRAMING
        } else {
            Tokens::ZERO
        }
    }

    /// Whether it repeats enough, beyond what it read, that the repeat should have been cached.
    pub fn is_notable(&self, index: RequestId, repeated: Tokens) -> bool {
        let least = NOTABLE.0.max(self.request(index).size.times(NOTABLE.1));
        repeated - self.paid(index).read >= least
    }

    /// The price of `usage` on the model and date of a request.
    pub fn cost(&self, index: RequestId, usage: &Usage) -> Money {
        let rates = self.target(index).rates(self.request(index));
        rates.map_or(Money::ZERO, |rates| rates.cost(usage))
    }

    /// What a request paid over a hit on the tokens that it lost. They follow its read, where long
    /// writes come first, then short ones, then plain input.
    pub fn excess(&self, index: RequestId, finding: &Finding) -> Money {
        let lost = finding.lost_tokens;
        let paid = match finding.cause {
            Cause::InstructionsLast => Usage {
                uncached: lost,
                ..Usage::default()
            },
            _ => self.paid(index),
        };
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
