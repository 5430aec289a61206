//! Finding, among the earlier requests to one cache, those that a prompt repeats.

use foldhash::HashMap;

use super::text::fingerprint_of_letters;
use crate::trace::{BlockId, Chains, Node, Prefix, Rank, RequestId, Trace};
use crate::units::Duration;

pub(super) struct RecentRequests<'a> {
    trace: &'a Trace,
    /// All requests to the cache, sorted so that those with a common prefix are a range.
    sorted: Vec<(Rank, RequestId)>,
    /// A segment tree over `sorted`, of the latest request that has been passed.
    latest: Vec<Option<RequestId>>,
    /// The latest head to hold each block.
    holders: HashMap<BlockId, Node>,
    /// The latest head with each fingerprint of its letters.
    anagrams: HashMap<u64, Node>,
    /// That fingerprint of each head, and of each beginning of one.
    letters: HashMap<Node, u64>,
    last_head: Node,
}

impl<'a> RecentRequests<'a> {
    pub fn new(trace: &'a Trace, members: &[RequestId]) -> RecentRequests<'a> {
        let rank = |&index: &RequestId| (trace.chains.rank(trace.requests[index].prompt), index);
        let mut sorted: Vec<(Rank, RequestId)> = members.iter().map(rank).collect();
        sorted.sort_unstable();
        let latest = vec![None; 2 * sorted.len()];
        let heads = members
            .iter()
            .map(|&index| trace.requests[index].prompt.head);
        RecentRequests {
            letters: letters_by_head(heads, &trace.chains),
            anagrams: HashMap::default(),
            trace,
            sorted,
            latest,
            holders: HashMap::default(),
            last_head: Node::ROOT,
        }
    }

    /// Makes a request one of the earlier ones. They must come in time order.
    pub fn pass(&mut self, index: RequestId) {
        let chains = &self.trace.chains;
        let prompt = self.trace.requests[index].prompt;
        let place = self
            .sorted
            .partition_point(|&other| other < (chains.rank(prompt), index));
        let mut node = self.sorted.len() + place;
        while node > 0 {
            self.latest[node] = Some(index);
            node /= 2;
        }
        if std::mem::replace(&mut self.last_head, prompt.head) != prompt.head {
            self.anagrams
                .insert(self.letters[&prompt.head], prompt.head);
            self.holders.extend(
                chains
                    .ancestors(prompt.head)
                    .map(|it| (chains.id_at(it), prompt.head)),
            );
        }
    }

    /// The latest request whose prompt begins with `prefix`.
    pub fn latest_with(&self, prefix: Prefix) -> Option<RequestId> {
        let chains = &self.trace.chains;
        let len = self.sorted.len();
        let first = chains.rank(prefix);
        let start = self.sorted.partition_point(|&(rank, _)| rank < first);
        let holds = |&(_, index): &(Rank, RequestId)| {
            chains.contains(self.trace.requests[index].prompt, prefix)
        };
        let mut from = len + start;
        let mut to = from + self.sorted[start..].partition_point(holds);
        let mut latest = None;
        while from < to {
            latest = latest.max(self.latest[from]).max(self.latest[to - 1]);
            from = from.div_ceil(2);
            to /= 2;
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
        let chains = &self.trace.chains;
        let prompt = self.trace.requests[index].prompt;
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

    /// A request, `within` so long before one, whose head has the same letters in another order.
    pub fn rearranged(&self, index: RequestId, within: Duration) -> Option<RequestId> {
        let own = self.trace.requests[index].prompt.head;
        let letters = self.letters[&own];
        let &head = self.anagrams.get(&letters)?;
        if head == own || letters == 0 {
            return None;
        }
        self.recent_with(Prefix::in_head(head), index, within)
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

/// The text of each block is read once, however many heads hold it.
fn letters_by_head(heads: impl Iterator<Item = Node>, chains: &Chains) -> HashMap<Node, u64> {
    let mut by_head: HashMap<Node, u64> = [(Node::ROOT, 0)].into_iter().collect();
    let mut by_block: HashMap<BlockId, u64> = HashMap::default();
    for head in heads {
        let unknown = chains
            .ancestors(head)
            .take_while(|it| !by_head.contains_key(it));
        for node in unknown.collect::<Vec<Node>>().into_iter().rev() {
            let own = by_block.entry(chains.id_at(node)).or_insert_with(|| {
                let content = chains.block_at(node).content.as_ref();
                content
                    .and_then(|it| it.prose())
                    .map_or(0, fingerprint_of_letters)
            });
            by_head.insert(node, by_head[&chains.parent(node)].wrapping_add(*own));
        }
    }
    by_head
}
