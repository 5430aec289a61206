//! The parameters of a cache, for one model at one provider.

use serde::{Deserialize, Serialize};

use super::{Call, Spelling};
use crate::trace::{Chains, Markable, Marker, Prefix};
use crate::units::{AskedTtl, Duration, Tokens, Ttl};

/// What decides whether a prefix is found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mechanism {
    /// Entries are written at markers, for a fee.
    #[default]
    Breakpoints,
    /// Every prefix of every prompt is kept for a while.
    Automatic,
    /// Every prefix is kept until newer ones need its room.
    Lru,
}

/// What a long marker does over a prefix that is cached only for the short TTL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Upgrade {
    #[default]
    Rewrite,
    /// It reads the prefix and pays the long rate on new tokens only.
    Read,
}

/// Whose TTL a hit renews an entry for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Renewal {
    #[default]
    Entry,
    /// The reading request's, if that is shorter.
    Request,
}

/// From when other requests can read what a request writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Readable {
    Start,
    #[default]
    FirstToken,
    End,
}

/// The limits of a cache, which strategies plan within and analyses reason from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rules {
    pub(crate) mechanism: Mechanism,
    /// How many markers a request may carry.
    pub slots: usize,
    /// The shortest prefix that is cached.
    pub minimum: Tokens,
    /// The lifetime of [`Ttl::Short`]; `None` is for ever.
    pub short: Option<Duration>,
    /// The lifetime of [`Ttl::Long`], if that is on offer.
    pub long: Option<Duration>,
    /// Whether the provider may miss a live prefix, so that a simulation is a ceiling.
    pub best_effort: bool,
    /// How many positions a marker looks at, its own being the first.
    pub(crate) lookback: usize,
    /// Whether adjacent tool calls are one position, and so adjacent results.
    pub(crate) tool_runs: bool,
    /// Whether a long marker after a short one is refused.
    pub(crate) long_first: bool,
    /// Whether the provider adds a breakpoint of its own at the end of the prompt.
    pub(crate) implicit: bool,
    /// Reads are rounded down to a multiple of this.
    pub(crate) step: Tokens,
    /// How many tokens at the end of a prompt are computed even if they are cached.
    pub(crate) tail: Tokens,
    /// How many tokens it holds; `None` is any number.
    pub(crate) capacity: Option<Tokens>,
    /// Whether a request without markers goes to an automatic cache instead.
    pub(crate) automatic_unmarked: bool,
    /// Whether markers travel on the parts of chat messages, so that an empty message can carry none.
    pub(crate) envelope: bool,
    pub(crate) upgrade: Upgrade,
    pub(crate) renewal: Renewal,
    pub(crate) readable: Readable,
    /// Whether a person's message makes the server drop all earlier thinking.
    pub(crate) drops_thinking: bool,
    pub(crate) spelling: Spelling,
    /// The effort of a request that names none. Naming it changes nothing, so it breaks no cache.
    pub(crate) default_effort: Option<String>,
    /// Whether the server puts top-level `instructions` after the input, where nothing is cached.
    pub(crate) instructions_last: bool,
    /// Whether a request to the Chat Completions API can ask for the long TTL.
    pub(crate) long_on_chat: bool,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules {
            mechanism: Mechanism::default(),
            slots: 0,
            minimum: Tokens::ZERO,
            short: None,
            long: None,
            best_effort: false,
            lookback: 1,
            tool_runs: false,
            long_first: false,
            implicit: false,
            step: Tokens(1),
            tail: Tokens::ZERO,
            capacity: None,
            automatic_unmarked: false,
            envelope: false,
            upgrade: Upgrade::default(),
            renewal: Renewal::default(),
            readable: Readable::default(),
            drops_thinking: false,
            spelling: Spelling::default(),
            default_effort: None,
            instructions_last: false,
            long_on_chat: true,
        }
    }
}

/// A place where a call leaves an entry.
#[derive(Clone, Copy)]
pub(crate) struct Breakpoint {
    pub marker: Marker,
    /// Whether it also finds entries at the positions before its own.
    pub looks_back: bool,
}

impl Rules {
    /// The rules of a cache that needs no markers and bills no writes. [`Rules::default`] gives
    /// those of one that does.
    pub fn automatic() -> Rules {
        Rules {
            mechanism: Mechanism::Automatic,
            ..Rules::default()
        }
    }

    /// The markers that count: the latest, as many as there are slots beside an implicit breakpoint.
    pub(crate) fn honored<'m>(&self, markers: &'m [Marker], implicit: Option<Ttl>) -> &'m [Marker] {
        let slots = self
            .slots
            .saturating_sub(usize::from(self.implicit && implicit.is_some()));
        &markers[markers.len().saturating_sub(slots)..]
    }

    /// A call's markers that count, and the provider's own breakpoints.
    pub(crate) fn breakpoints(&self, call: &Call<'_>) -> impl Iterator<Item = Breakpoint> {
        let explicit = self.honored(call.markers, call.implicit).iter();
        let explicit = explicit.map(|&marker| Breakpoint {
            marker,
            looks_back: !self.implicit,
        });
        let implicit_ttl = if self.implicit { call.implicit } else { None };
        let implicit = |at: Prefix, looks_back: bool| {
            let marker = Marker::new(at, implicit_ttl?);
            Some(Breakpoint { marker, looks_back })
        };
        explicit
            .chain(implicit(Prefix::in_head(call.prompt.head), false))
            .chain(implicit(call.prompt, true))
    }

    /// Whether a prefix of this length is long enough to be cached.
    pub(crate) fn caches(&self, length: Tokens) -> bool {
        length >= self.minimum.max(Tokens(1))
    }

    /// The key that sets a TTL in a request.
    pub(crate) fn ttl_key(&self) -> String {
        let holder = if self.implicit {
            "prompt_cache_options"
        } else {
            self.spelling.key()
        };
        format!("{holder}.ttl")
    }

    /// The longest entry that a call asks for within a `prefix` of its prompt.
    pub(crate) fn entry_within(&self, prefix: Prefix, call: &Call<'_>) -> Option<Marker> {
        if self.keeps_every_prefix(call.markers) {
            return Some(Marker {
                at: prefix,
                ttl: Ttl::Short,
            });
        }
        let markers = self.breakpoints(call).map(|point| point.marker);
        let within = markers.filter(|marker| call.chains.contains(prefix, marker.at));
        within.max_by_key(|marker| call.chains.order(marker.at))
    }

    /// Whether a request with these markers goes to a cache that has no breakpoints.
    pub(crate) fn keeps_every_prefix(&self, markers: &[Marker]) -> bool {
        !self.bills_writes() || (self.automatic_unmarked && markers.is_empty())
    }

    /// Whether the two caches take markers alike and are equally sure to hit.
    pub(crate) fn works_like(&self, other: &Rules) -> bool {
        let kind = |it: &Rules| {
            (
                it.mechanism,
                it.implicit,
                it.automatic_unmarked,
                it.best_effort,
            )
        };
        kind(self) == kind(other)
    }

    /// The rules for a request to the Chat Completions API, where they differ: it lacks the long TTL.
    pub(crate) fn on_chat(&self) -> Option<Rules> {
        (self.long.is_some() && !self.long_on_chat).then(|| Rules {
            long: None,
            ..self.clone()
        })
    }

    /// The TTL that a request for `ttl` gets.
    pub(crate) fn clamp(&self, ttl: Ttl) -> Ttl {
        if self.long.is_some() { ttl } else { Ttl::Short }
    }

    pub(crate) fn lifetime(&self, ttl: Ttl) -> Duration {
        match (ttl, self.long) {
            (Ttl::Long, Some(long)) => long,
            _ => self.short.unwrap_or(Duration::FOREVER),
        }
    }

    /// Says which TTL is taken, where `provider` offers a choice without the length that was asked for.
    pub(crate) fn stand_in(&self, asked: AskedTtl, provider: &str) -> Option<String> {
        let length = asked.length?;
        let taken = self.lifetime(asked.ttl);
        if length == taken {
            return None;
        }
        let (short, long) = self.short.zip(self.long)?;
        Some(format!(
            "{provider} offers {short} and {long}, so {taken} stands in for {length}"
        ))
    }

    pub(super) fn whole_steps(&self, tokens: Tokens) -> Tokens {
        Tokens(tokens.0 - tokens.0 % self.step.0.max(1))
    }

    /// What a cache without markers reads of a prompt of `size`, when it holds `cached` of it.
    pub(crate) fn read_of(&self, cached: Tokens, size: Tokens) -> Tokens {
        let read = self.whole_steps(cached.min(size - self.tail));
        if read < self.minimum {
            Tokens::ZERO
        } else {
            read
        }
    }

    /// Why these rules cannot be what their author meant.
    pub(super) fn flaw(&self) -> Option<&'static str> {
        let marked = self.mechanism == Mechanism::Breakpoints;
        let bounded = self.mechanism == Mechanism::Lru;
        let is_longer = |long| self.short.is_some_and(|short| short < long);
        let flaws = [
            (self.step.is_zero(), "`step` must be 1 or more"),
            (
                self.short == Some(Duration::ZERO),
                "`short` must be longer than 0s",
            ),
            (
                marked && self.slots == 0,
                "a `breakpoints` cache needs `slots` of 1 or more",
            ),
            (
                marked && self.lookback == 0,
                "`lookback` counts the marker's own block: 1 or more",
            ),
            (
                !marked && self.long.is_some(),
                "only a `breakpoints` cache can offer `long`",
            ),
            (
                !self.long.is_none_or(is_longer),
                "`long` needs a `short` that is shorter",
            ),
            (
                !bounded && self.capacity.is_some(),
                "only an `lru` cache has a `capacity`",
            ),
            (
                bounded && self.short.is_some(),
                "an `lru` cache evicts by capacity, and has no `short`",
            ),
        ];
        flaws
            .into_iter()
            .find_map(|(found, flaw)| found.then_some(flaw))
    }

    /// Whether writes are billed as such, rather than as plain input.
    pub(crate) fn bills_writes(&self) -> bool {
        self.mechanism == Mechanism::Breakpoints
    }

    /// Whether only what the client marks is cached, so that a bill shows where its markers were.
    pub(crate) fn needs_markers(&self) -> bool {
        self.mechanism == Mechanism::Breakpoints && !self.implicit
    }

    /// Why the API would answer these markers with HTTP 400.
    pub(crate) fn refusal(&self, markers: &[Marker], chains: &Chains) -> Option<String> {
        if !self.needs_markers() {
            None
        } else if markers.len() > self.slots {
            Some(format!(
                "{} markers, where {} are allowed",
                markers.len(),
                self.slots
            ))
        } else if self.long_first && markers.windows(2).any(|pair| pair[0].ttl < pair[1].ttl) {
            let [short, long] = [Ttl::Short, Ttl::Long].map(|ttl| self.lifetime(ttl));
            Some(format!("a {long} marker after a {short} one"))
        } else if markers
            .iter()
            .any(|marker| chains.block_at(marker.at.last_node()).carry == Markable::No)
        {
            Some("a marker on an empty or thinking block".to_owned())
        } else {
            None
        }
    }
}
