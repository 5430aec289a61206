//! The one form that every input takes. It knows nothing of formats, strategies or providers.

mod block;
mod calibration;
mod chains;
mod children;
pub(crate) mod cuts;
mod depth;
mod edit;
mod id;
mod landmarks;
mod layer;
mod length_chains;
mod part;
mod request;
pub(crate) mod role;
mod shared_list;
pub(crate) mod stored;
mod surroundings;
mod tariff;

use std::sync::Arc;

pub(crate) use block::{Block, Boundary, Content, Digest, Kind, Markable, Shape};
pub(crate) use calibration::{Calibration, Correction, Surprise};
pub use chains::Prefix;
pub(crate) use chains::{BlockId, Chains, Node, Rank};
pub use depth::Depth;
pub(crate) use edit::{Edit, Edited, Sent, place_in_head};
pub(crate) use id::{RequestId, RouteId, ThreadId};
pub(crate) use landmarks::{Landmark, Landmarks, PromptLandmarks, Scaffold};
pub use layer::Changes;
pub(crate) use layer::{Layer, LayerId, Layers, PromptName};
pub(crate) use length_chains::ChainBuilder;
pub use request::{Agent, Marker};
pub(crate) use request::{Evidence, Markers, Request, Route, Thread, ToolResult};
pub use surroundings::Seat;
pub(crate) use surroundings::Surroundings;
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
    pub(crate) calibration: Calibration,
    /// Calls that the logs show to have happened, without their usage.
    pub(crate) unlogged_calls: usize,
    /// Whether a call takes part of its head from its input items, or from an earlier call.
    pub(crate) has_pieced_heads: bool,
    /// Only a shard has these.
    pub(crate) surroundings: Option<Surroundings>,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) depth: Depth,
    /// The files that it was read from, which no output may replace.
    pub(crate) files: Arc<[std::path::PathBuf]>,
    /// Those of `files` that name or describe its layers.
    pub(crate) layer_files: Arc<[std::path::PathBuf]>,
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

    /// Every request with its id, in time order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (RequestId, &Request)> + Clone {
        (0..).map(RequestId).zip(&self.requests)
    }

    pub(crate) fn thread(&self, request: &Request) -> &Thread {
        &self.threads[request.thread]
    }

    pub(crate) fn route(&self, request: &Request) -> &Route {
        &self.routes[request.route]
    }

    pub(crate) fn parent(&self, request: &Request) -> Option<&Request> {
        request.parent.map(|parent| &self.requests[parent])
    }

    /// Whether a request's prompt is known only from bills.
    pub(crate) fn is_transcript(&self, request: &Request) -> bool {
        self.thread(request).evidence == Evidence::Usage
    }

    /// Whether a request's unseen system prompt may be its project's alone, as in an application with
    /// one for each tenant. An agent, which names its version, begins alike in all projects.
    pub(crate) fn may_have_tenants(&self, request: &Request) -> bool {
        self.is_transcript(request) && request.version.is_none()
    }

    /// Whether a request has a system prompt whose parts the logs do not show.
    pub(crate) fn hides_layers(&self, request: &Request) -> bool {
        !self.calibration.profiled && self.thread(request).evidence != Evidence::Content
    }

    /// For each request, the one before it in its thread.
    pub(crate) fn previous(&self) -> Vec<Option<RequestId>> {
        let mut latest = vec![None; self.threads.len()];
        self.iter()
            .map(|(id, request)| latest[request.thread].replace(id))
            .collect()
    }

    /// For each request, the one after it in its thread.
    pub(crate) fn next(&self) -> Vec<Option<RequestId>> {
        let mut next = vec![None; self.len()];
        for ((id, _), previous) in self.iter().zip(self.previous()) {
            if let Some(previous) = previous {
                next[previous] = Some(id);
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
        self.threads
            .iter()
            .map(|thread| numbers.of(key(thread)))
            .collect()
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
