//! How much of a prompt any cache could have read. Text that was never sent before is no loss.

use foldhash::HashMap;

use super::context::ExplainContext;
use super::{Cause, Finding, from_usage, text};
use crate::trace::{Chains, Node, RequestId, RouteId};
use crate::units::Tokens;

/// The prefixes that earlier requests sent, to whichever cache and however long ago.
pub(super) struct SentBefore<'a> {
    context: &'a ExplainContext<'a>,
    /// The first request that is not yet counted.
    next: usize,
    /// For each head and each beginning of one, the latest request that had all of it as its head,
    /// or else the first to send it.
    heads: HashMap<(RouteId, Node), RequestId>,
    /// For each beginning of a head, the node that last followed it.
    followers: HashMap<(RouteId, Node), Node>,
    /// By node of a history, the head that it first followed. It is empty until a request has a prompt.
    histories: Vec<Option<Node>>,
}

impl<'a> SentBefore<'a> {
    pub fn new(context: &'a ExplainContext<'a>) -> SentBefore<'a> {
        SentBefore {
            context,
            next: 0,
            heads: HashMap::default(),
            followers: HashMap::default(),
            histories: Vec::new(),
        }
    }

    /// Limits the loss of a miss to what had been sent before. `known` is that amount, where a
    /// comparison of two prompts has found it. Requests must come in time order.
    pub fn limit(&mut self, index: RequestId, finding: Finding, known: Option<Tokens>) -> Finding {
        let context = self.context;
        let request = context.request(index);
        let mut finding = finding;
        let sent = match finding.cause {
            Cause::Cold => {
                self.count_until(index);
                let sent = self.longest_prefix(index);
                if let Some(moved) = self.warm_elsewhere(index) {
                    finding = moved.losing(finding.lost_tokens);
                } else if !context.readable(index, sent).is_zero() {
                    finding.detail =
                        "its beginning had been sent before, but no cache held it".into();
                }
                context.readable(index, sent)
            }
            // A transcript does not show what a summary kept, so only the head is sure to be old.
            Cause::Compaction if known.is_none() => {
                context.trace.chains.length(request.prompt.head)
            }
            Cause::InstructionsLast => return finding,
            _ if let Some(known) = known => known,
            _ => return finding,
        };
        let lost = finding.lost_tokens.min(sent - context.paid(index).read);
        finding.losing(lost)
    }

    fn count_until(&mut self, index: RequestId) {
        let trace = self.context.trace;
        for id in (self.next..index.index()).map(RequestId::new) {
            let request = &trace.requests[id];
            let head = request.prompt.head;
            if self.heads.insert((request.route, head), id).is_none() {
                for node in trace.chains.ancestors(head) {
                    self.heads.entry((request.route, node)).or_insert(id);
                    self.followers
                        .insert((request.route, trace.chains.parent(node)), node);
                }
            }
            // A cold request of a transcript is taken to share no history, so none is looked for.
            if self.context.is_transcript(id) {
                continue;
            }
            self.histories.resize(trace.chains.nodes(), None);
            for node in trace.chains.ancestors(request.prompt.history) {
                if self.histories[node.index()].is_some() {
                    break;
                }
                self.histories[node.index()] = Some(head);
            }
        }
        self.next = index.index();
    }

    fn longest_prefix(&self, index: RequestId) -> Tokens {
        let chains = &self.context.trace.chains;
        let request = self.context.request(index);
        let is_sent = |node| self.heads.contains_key(&(request.route, node));
        let head = request.prompt.head;
        if !is_sent(head) {
            let sent = chains.longest(head, is_sent);
            let own = chains.at_depth(head, chains.depth(sent) + 1);
            let other = self.followers.get(&(request.route, sent));
            let opening = other.and_then(|&other| shared_opening(other, own, chains));
            return chains.length(sent) + opening.unwrap_or_default();
        }
        let followed_head = |node: Node| self.histories.get(node.index()) == Some(&Some(head));
        let history = chains
            .ancestors(request.prompt.history)
            .find(|&it| followed_head(it));
        chains.length(head) + chains.length(history.unwrap_or(Node::ROOT))
    }

    /// A finding if another host had the request's head in its cache. Workspaces are kept apart on
    /// purpose, so a new conversation in another one is simply cold.
    fn warm_elsewhere(&self, index: RequestId) -> Option<Finding> {
        let context = self.context;
        let request = context.request(index);
        let &id = self.heads.get(&(request.route, request.prompt.head))?;
        let other = context.request(id);
        let workspace = |request| &context.trace.thread(request).workspace;
        let is_warm = request.start - other.start
            <= context.rules(id).lifetime(other.markers.ttl())
            && !context.cached(id).is_zero()
            && !context
                .readable(index, self.longest_prefix(index))
                .is_zero();
        if is_warm && workspace(other) == workspace(request) {
            from_usage::destination(index, id, context)
        } else {
            None
        }
    }
}

/// How much of the block at `new` is text that the one at `old` begins with too.
fn shared_opening(old: Node, new: Node, chains: &Chains) -> Option<Tokens> {
    if new == Node::ROOT {
        return None;
    }
    let [before, after] = [old, new].map(|node| chains.block_at(node).content.as_ref()?.prose());
    let share = text::first_difference(before?, after?) as f64 / after?.len().max(1) as f64;
    Some(chains.block_at(new).tokens.times(share))
}
