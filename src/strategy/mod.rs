//! What the client does: place, rewrite, mark and warm. A strategy sees prompts and a provider's
//! limits, never a cache or a price.

pub(crate) mod assemble;
mod assembly;
mod effect;
mod file;
mod mark;
mod messages;
mod origin;
mod outline;
mod profile;
mod sendable;

pub use assembly::Assembly;
pub(crate) use assembly::{At, Place, Refresh};
pub use effect::Effect;
pub use file::{Candidate, StrategyFile};
pub(crate) use file::{HINDSIGHT, PRESETS};
pub(crate) use origin::{OPTIMIZED, needs_comment};
pub use outline::Outline;
pub(crate) use profile::Profile;
pub(crate) use sendable::unsendable;

use crate::trace::Marker;
use crate::units::Duration;

/// A way of assembling requests. Whatever it leaves out stays as it was recorded.
pub trait Strategy: Sync {
    /// The name that results show.
    fn name(&self) -> &str;

    /// Where layers go and how history is rewritten, before anything is marked.
    fn assembly(&self) -> Option<&Assembly> {
        None
    }

    /// The markers for a prompt, most wanted first. Those past the provider's slots are dropped,
    /// and those at one place count once.
    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        prompt.recorded().to_vec()
    }

    /// The pings that keep a prompt warm until the next request. The client is `idle` when it waits
    /// for a person, and not when it waits for a tool.
    fn warm(&self, _prompt: &Outline<'_>, _idle: bool) -> Option<KeepAlive> {
        None
    }

    /// Whether requests use the cache at all, one that needs no markers included.
    fn caches(&self) -> bool {
        true
    }

    /// Fresh state for a thread that begins, if the strategy keeps any. The state then marks and
    /// warms all requests of that thread, in place of [`mark`](Self::mark) and [`warm`](Self::warm).
    fn for_thread(&self) -> Option<Box<dyn ThreadStrategy + '_>> {
        None
    }
}

/// A strategy's state for one thread. It sees the thread's requests once each, in time order.
pub trait ThreadStrategy {
    /// As [`Strategy::mark`].
    fn mark(&mut self, prompt: &Outline<'_>) -> Vec<Marker>;

    /// As [`Strategy::warm`], for the prompt that has just been marked.
    fn warm(&mut self, _prompt: &Outline<'_>, _idle: bool) -> Option<KeepAlive> {
        None
    }
}

/// Resending the last request without output, so that its cache entry does not expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeepAlive {
    /// The time between pings.
    pub every: Duration,
    /// No ping is sent later than this after the last real request.
    pub until: Duration,
}

impl KeepAlive {
    /// No client pings faster than this. The limit bounds the number of events in a replay.
    pub(crate) const FASTEST: Duration = Duration::from_secs(10);

    /// Pings `every` so often, `until` so long after the last real request.
    pub fn new(every: Duration, until: Duration) -> KeepAlive {
        KeepAlive { every, until }
    }

    /// The limits worth trying under a TTL. Each ping leaves a tenth of it to spare, or five
    /// minutes if that is less. Pings that go on for longer cost more than the write that they spare.
    pub(crate) fn choices(lifetime: Duration) -> [KeepAlive; 8] {
        let spare = lifetime.times(0.1).min(Duration::from_mins(5));
        let every = Duration::from_millis(lifetime.millis() - spare.millis());
        let every = every.max(KeepAlive::FASTEST);
        [1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 26.0, 53.0]
            .map(|pings| KeepAlive::new(every, every.times(pings)))
    }
}

/// What the client did.
pub(crate) struct Recorded;

impl Strategy for Recorded {
    fn name(&self) -> &str {
        "recorded"
    }
}
