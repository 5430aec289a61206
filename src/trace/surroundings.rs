//! What the trace of a shard, or of the sample, knows of the traffic around it.

use std::hash::{Hash, Hasher};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::Xxh3;

use super::{Name, Node, Request, RequestId, RouteId, Trace};
use crate::units::Time;

/// What a session is to a shard, or to the sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seat {
    /// It counts here.
    #[default]
    Own,
    /// It counts elsewhere, and only warms the cache.
    Guest,
    /// It was drawn into the sample for its size, by a chance of one in 2 to this power.
    Drawn(u8),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Surroundings {
    /// Those of its sessions that go on in other shards.
    pub split_sessions: HashSet<Name>,
    /// When a call of another shard sent the head of which request.
    pub head_uses: Vec<(Time, RequestId)>,
    /// By request, how many it stands for. Only a sample has these.
    pub weights: Vec<f64>,
}

impl Request {
    pub fn is_guest(&self) -> bool {
        self.seat == Seat::Guest
    }
}

impl Trace {
    /// Whether it is one shard of more traffic.
    pub(crate) fn is_shard(&self) -> bool {
        self.surroundings.is_some()
    }

    /// Whether the session of this name goes on in another shard.
    pub(crate) fn is_split(&self, session: &str) -> bool {
        let around = self.surroundings.as_ref();
        around.is_some_and(|it| it.split_sessions.contains(session))
    }

    pub(crate) fn head_uses(&self) -> &[(Time, RequestId)] {
        self.surroundings.as_ref().map_or(&[], |it| &it.head_uses)
    }

    /// How many requests this one stands for, if it is of a sample.
    #[inline]
    pub(crate) fn weight(&self, id: RequestId) -> Option<f64> {
        self.surroundings.as_ref()?.weights.get(id.index()).copied()
    }

    /// The heads that several threads send, or that a bill shows to have been read. The others may
    /// be as many as the requests, and a transcript's are only guessed.
    pub(crate) fn shared_heads(&self) -> HashSet<(RouteId, Node)> {
        let mut first_senders = HashMap::default();
        let mut shared = HashSet::default();
        for request in &self.requests {
            let key = (request.route, request.prompt.head);
            let is_read = || {
                let bill = request.prompt_bill();
                bill.is_some_and(|bill| bill.read == self.chains.length(key.1))
            };
            if *first_senders.entry(key).or_insert(request.thread) != request.thread || is_read() {
                shared.insert(key);
            }
        }
        shared
    }

    /// What a request's model and head are called in every shard. A transcript's head is known by
    /// its size, and any other by its content.
    pub(crate) fn head_name(&self, request: &Request) -> u64 {
        let chains = &self.chains;
        let mut hasher = Xxh3::new();
        self.route(request).hash(&mut hasher);
        if self.is_transcript(request) {
            chains.length(request.prompt.head).hash(&mut hasher);
        }
        for node in chains.ancestors(request.prompt.head) {
            if let Some(content) = &chains.block_at(node).content {
                content.digest.hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}
