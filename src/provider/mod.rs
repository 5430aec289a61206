//! What the server does. A cache says how far it read and wrote; it knows nothing of prices.

mod automatic;
mod breakpoints;
mod capacity;
mod file;
mod lru;
mod rules;
mod spelling;
#[cfg(test)]
mod tests;
mod window;

pub(crate) use capacity::{parse_capacity, split_capacity};
pub(crate) use file::{BUILTIN, ProviderFile};
pub use rules::Rules;
pub(crate) use rules::{Mechanism, Readable, Renewal, Upgrade};
pub(crate) use spelling::Spelling;

use crate::trace::{Chains, Marker, Prefix};
use crate::units::{Duration, Time, Tokens, Ttl, Usage};

/// A provider's prompt cache. The built-in ones are TOML files; implement this for a mechanism that
/// they cannot express, and add it to a [`Catalog`](crate::Catalog).
pub trait Provider: Send + Sync {
    /// The name by which a replay asks for it.
    fn name(&self) -> &str;

    /// Its limits for a model.
    fn rules(&self, model: &str) -> Rules;

    /// An empty cache for one scope: a model in a workspace.
    fn open(&self, rules: &Rules) -> Box<dyn Cache>;

    /// The model on which it prices traffic that was recorded on `model`.
    fn model_for<'a>(&'a self, model: &'a str) -> &'a str {
        model
    }
}

/// The state of one scope's cache. Calls come in order of their start.
pub trait Cache {
    /// Looks a request up, and stores what it leaves behind.
    fn serve(&mut self, call: &Call<'_>) -> Outcome;

    /// Renews what a call would have read, and writes nothing. It stands for summary calls, and for
    /// calls that a log mentions without their usage.
    fn renew(&mut self, _call: &Call<'_>) {}

    /// A short cut for pings. `call` has just been served without a write, and comes again `every` so
    /// often through `last`. It says whether it has taken all those as served, with the same outcome.
    #[doc(hidden)]
    fn hold(&mut self, _call: &Call<'_>, _every: Duration, _last: Time) -> bool {
        false
    }

    /// Why `call`, which is about to be served, cannot read the `entry` that an earlier call left;
    /// `None` if it can. For an entry that is no prefix of the call, it says whether it could have.
    fn why_missed(&mut self, _entry: Prefix, _call: &Call<'_>) -> Option<Miss> {
        None
    }
}

/// Why a cache cannot give a call what an earlier call left in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Miss {
    /// The earlier call left nothing, for lack of a marker or of the minimum length.
    NotCached,
    /// The entry went unused for longer than its lifetime.
    Expired,
    /// Newer entries took its room.
    Evicted,
    /// The call that writes it has not yet begun to answer.
    NotReadableYet,
    /// The call asks for the long TTL, so the short entry is written again.
    ShortTtl,
    /// None of the call's markers looks back as far as the entry.
    OutOfReach,
}

/// A request as it reaches the provider.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) chains: &'a Chains,
    pub(crate) prompt: Prefix,
    pub(crate) markers: &'a [Marker],
    pub(crate) implicit: Option<Ttl>,
    pub(crate) start: Time,
    pub(crate) readable: Time,
    /// The ratio of this model's token counts to the recorded model's.
    pub(crate) scale: Option<f64>,
}

impl Call<'_> {
    /// The same call, sent again at another time and answered at once.
    pub(crate) fn at(self, start: Time) -> Self {
        Call {
            start,
            readable: start,
            ..self
        }
    }

    /// The whole prompt.
    pub fn prompt(&self) -> Prefix {
        self.prompt
    }

    /// Its markers, in prompt order.
    pub fn markers(&self) -> &[Marker] {
        self.markers
    }

    /// When it starts.
    pub fn start(&self) -> Time {
        self.start
    }

    /// When its response begins, and others can read what it writes.
    pub fn readable(&self) -> Time {
        self.readable
    }

    /// The length of a prefix.
    pub fn tokens(&self, prefix: Prefix) -> Tokens {
        scaled(self.chains.tokens(prefix), self.scale)
    }

    /// The prefixes that end with a content block, from `from` back to the start of the prompt.
    pub fn positions(&self, from: Prefix) -> impl Iterator<Item = Prefix> {
        window::Window::EVERY_BLOCK.from(from, self.chains)
    }

    /// The longest prefix that the prompt has in common with an earlier one.
    pub fn shared_with(&self, other: Prefix) -> Prefix {
        self.chains.common(self.prompt, other)
    }
}

pub(crate) fn scaled(tokens: Tokens, scale: Option<f64>) -> Tokens {
    scale.map_or(tokens, |factor| tokens.times(factor))
}

/// What a cache did with a request, as offsets from the start of its prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The end of what was read.
    pub read: Tokens,
    /// From the read to here, tokens are billed as long writes.
    pub long_until: Tokens,
    /// From there to here, as short writes. The rest is plain input.
    pub written_until: Tokens,
    /// The entry that was read, where the cache keeps entries at markers.
    pub hit: Option<Prefix>,
    /// Whether it rests on what a long marker does over a short entry, which is not documented.
    pub(crate) upgraded: bool,
}

impl Outcome {
    /// The bill of a prompt of `size`. Offsets are clamped, so that no cache can invent tokens.
    pub(crate) fn usage(&self, size: Tokens) -> Usage {
        let read = self.read.min(size);
        let long_until = self.long_until.clamp(read, size);
        let written_until = self.written_until.clamp(long_until, size);
        Usage {
            uncached: size - written_until,
            read,
            write_short: written_until - long_until,
            write_long: long_until - read,
            output: Tokens::ZERO,
        }
    }
}
