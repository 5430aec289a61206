//! Finding, among the earlier requests to one cache, those that a prompt repeats.

use foldhash::HashMap;

use crate::trace::{BlockId, Node, Prefix, Rank, RequestId, Trace};
use crate::units::Duration;

pub(super) struct RecentRequests<'a> {
    trace: &'a Trace,
    /// All requests to the cache, sorted so that those with a common prefix are a range.
    sorted: Vec<(Rank, RequestId)>,
    /// A segment tree over `sorted`, of the latest request that has been passed.
    latest: Vec<Option<RequestId>>,
    /// The latest head to hold each block.
    holders: HashMap<BlockId, Node>,
    last_head: Node,
}

impl<'a> RecentRequests<'a> {
    pub fn new(trace: &'a Trace, members: &[RequestId]) -> RecentRequests<'a> {
        let rank = |&index: &RequestId| (trace.chains.rank(trace.requests[index].prompt), index);
        let mut sorted: Vec<(Rank, RequestId)> = members.iter().map(rank).collect();
        sorted.sort_unstable();
        let latest = vec![None; 2 * sorted.len()];
        RecentRequests {
            trace,
            sorted,
            latest,
            holders: HashMap::default(),
            last_head: Node::ROOT,
        }
    }

    /// Makes a request one of the earlier ones. They must come in time order.
    pub fn pass(&mut self, index: RequestId) {
        let (chains, prompt) = (&self.trace.chains, self.trace.requests[index].prompt);
        let place = self
            .sorted
            .partition_point(|&other| other < (chains.rank(prompt), index));
        let mut node = self.sorted.len() + place;
        while node > 0 {
            self.latest[node] = Some(index);
            node /= 2;
        }
        if std::mem::replace(&mut self.last_head, prompt.head) != prompt.head {
            self.holders.extend(
                chains
                    .ancestors(prompt.head)
                    .map(|it| (chains.id_at(it), prompt.head)),
            );
        }
    }

    /// The latest request whose prompt begins with `prefix`.
    pub fn latest_with(&self, prefix: Prefix) -> Option<RequestId> {
        let (chains, len) = (&self.trace.chains, self.sorted.len());
        let first = chains.rank(prefix);
        let start = self.sorted.partition_point(|&(rank, _)| rank < first);
        let holds = |&(_, index): &(Rank, RequestId)| {
            chains.contains(self.trace.requests[index].prompt, prefix)
        };
        let (mut from, mut to) = (
            len + start,
            len + start + self.sorted[start..].partition_point(holds),
        );
        let mut latest = None;
        while from < to {
            latest = latest.max(self.latest[from]).max(self.latest[to - 1]);
            (from, to) = (from.div_ceil(2), to / 2);
        }
        latest
    }

    fn recent_with(&self, prefix: Prefix, index: RequestId, within: Duration) -> Option<RequestId> {
        let start = |index: RequestId| self.trace.requests[index].start;
        self.latest_with(prefix)
            .filter(|&other| start(index) - start(other) <= within)
    }

    /// The latest of the requests, `within` so long before one, that share its longest prefix.
    pub fn closest(&self, index: RequestId, within: Duration) -> Option<RequestId> {
        let (chains, prompt) = (&self.trace.chains, self.trace.requests[index].prompt);
        let is_known = |prefix| self.recent_with(prefix, index, within).is_some();
        let mut shared =
            Prefix::in_head(chains.longest(prompt.head, |it| is_known(Prefix::in_head(it))));
        if shared.head == prompt.head {
            shared.history = chains.longest(prompt.history, |history| {
                is_known(Prefix { history, ..prompt })
            });
        }
        self.recent_with(shared, index, within)
    }

    /// A request, `within` so long before one, that holds the largest known block of its head after
    /// `shared`. It finds what a clock on top hides from any search by prefix.
    pub fn similar(&self, index: RequestId, shared: Node, within: Duration) -> Option<RequestId> {
        let chains = &self.trace.chains;
        let blocks = chains.between(shared, self.trace.requests[index].prompt.head);
        let known = blocks
            .iter()
            .filter_map(|id| Some((chains.block(*id).tokens, self.holders.get(id)?)));
        let (_, &head) = known.max_by_key(|&(tokens, _)| tokens)?;
        self.recent_with(Prefix::in_head(head), index, within)
    }
}
