//! The one form that every input takes. It knows nothing of formats, strategies or providers.

mod block;
mod chains;
mod layer;
mod request;
pub(crate) mod stored;
mod tariff;

use std::sync::Arc;

pub(crate) use block::{Block, Boundary, Content, Digest, Kind, Markable};
pub use chains::Prefix;
pub(crate) use chains::{BlockId, Chains, Node, Rank};
pub(crate) use layer::{Changes, Layer, LayerId, Layers};
pub use request::{Agent, Marker};
pub(crate) use request::{Evidence, Markers, Request, Residual, Route, Thread};
pub(crate) use tariff::Tariff;

use crate::warning::Warning;

/// A short string that many requests share.
pub(crate) type Name = Arc<str>;

/// Recorded traffic: requests in order of start, with their prompts as shared chains of blocks.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// A request's parent precedes it.
    pub(crate) requests: Vec<Request>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) routes: Vec<Route>,
    pub(crate) chains: Chains,
    pub(crate) layers: Layers,
    /// Whether a profile replaced the recorded system prefix, so that prompts and bills differ.
    pub(crate) profiled: bool,
    /// Calls that the logs show to have happened, without their usage.
    pub(crate) unlogged_calls: usize,
    pub(crate) warnings: Vec<Warning>,
}

impl Trace {
    /// The number of requests.
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// Whether it has no request.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// What was skipped or assumed in reading it.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(crate) fn thread(&self, request: &Request) -> &Thread {
        &self.threads[request.thread as usize]
    }

    pub(crate) fn route(&self, request: &Request) -> &Route {
        &self.routes[request.route as usize]
    }

    pub(crate) fn parent(&self, request: &Request) -> Option<&Request> {
        request.parent.map(|parent| &self.requests[parent as usize])
    }

    /// Whether a request has a system prompt whose parts the logs do not show.
    pub(crate) fn hides_layers(&self, request: &Request) -> bool {
        !self.profiled && self.thread(request).evidence != Evidence::Content
    }

    /// For each request, the one before it in its thread.
    pub(crate) fn previous(&self) -> Vec<Option<u32>> {
        let mut latest = vec![None; self.threads.len()];
        let requests = self.requests.iter().zip(0..);
        requests.map(|(request, index)| latest[request.thread as usize].replace(index)).collect()
    }

    /// For each request, the one after it in its thread.
    pub(crate) fn next(&self) -> Vec<Option<u32>> {
        let mut next = vec![None; self.len()];
        for (previous, index) in self.previous().into_iter().zip(0..) {
            if let Some(previous) = previous {
                next[previous as usize] = Some(index);
            }
        }
        next
    }

    /// For each thread, a small number shared by the threads with the same `key`.
    pub(crate) fn number_threads<'a, K: Eq + std::hash::Hash>(
        &'a self,
        key: impl Fn(&'a Thread) -> K,
    ) -> Vec<u32> {
        let mut numbers = Numbering::default();
        self.threads.iter().map(|thread| numbers.of(key(thread))).collect()
    }
}

/// Numbers distinct values from 0, in order of first sight.
pub(crate) struct Numbering<K>(foldhash::HashMap<K, u32>);

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Numbering(foldhash::HashMap::default())
    }
}

impl<K: Eq + std::hash::Hash> Numbering<K> {
    pub fn of(&mut self, key: K) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(key).or_insert(next)
    }

    pub fn into_values(self) -> Vec<K> {
        let mut numbered: Vec<(K, u32)> = self.0.into_iter().collect();
        numbered.sort_unstable_by_key(|&(_, number)| number);
        numbered.into_iter().map(|(key, _)| key).collect()
    }
}
