//! The parts of a prompt of which only the size is known, from the growth between bills.
//!
//! For example, a first bill has a prompt of 20,000 tokens, and 300 of output that call `Read` and
//! `Grep`. The second has a prompt of 24,300. It is those 20,000, the reply of 300, and 4,000 of results.
//! If the log has 9,000 bytes from `Read` and 3,000 from `Grep`, they get 3,000 and 1,000 tokens.
//!
//! These chains follow the conversation and not the cache: a break changes the price of a part, and not
//! what it is.

use foldhash::HashMap;

use super::{Part, Source};
use crate::analysis::context::model::median;
use crate::client::Client;
use crate::trace::{
    Agent, Block, BlockId, Chains, Evidence, Kind, Name, Node, Prefix, Request, RequestId,
    ToolResult, Trace,
};
use crate::units::Tokens;

/// A first prompt of so many times the usual size has more than a system prompt and a message: as a
/// rule, the history of a session that was resumed.
const RESUMED: f64 = 3.0;
/// A prompt that keeps less than this share of the one before was made anew, and not trimmed.
const MADE_ANEW: f64 = 0.7;
/// Only where results come together with a person's message is their size guessed from their bytes.
const TOKENS_PER_BYTE: f64 = 0.3;
/// So many requests back are searched for the one that a prompt grew from.
const LOOKBACK: usize = 50;

pub(super) struct Prompts {
    pub chains: Chains,
    /// By block.
    parts: Vec<Part>,
    /// By request. A request with a body has the empty chain.
    ends: Vec<Node>,
}

impl Prompts {
    pub fn of(trace: &Trace) -> Prompts {
        let mut prompts = Prompts {
            chains: Chains::default(),
            parts: Vec::new(),
            ends: Vec::with_capacity(trace.len()),
        };
        let usual = usual_openings(trace);
        let is_agent = trace.threads.iter().map(|it| Client::of(it).is_agent());
        let is_agent: Vec<bool> = is_agent.collect();
        let mut is_continued = vec![false; trace.len()];
        for parent in trace.requests.iter().filter_map(|request| request.parent) {
            is_continued[parent] = true;
        }
        for (id, request) in trace.iter() {
            let thread = trace.thread(request);
            let parent = continued_request(request, trace);
            let before = parent.map_or(Node::ROOT, |it| prompts.ends[it]);
            let end = match parent.map(|it| &trace.requests[it]) {
                _ if thread.evidence == Evidence::Content => Node::ROOT,
                Some(parent) if before != Node::ROOT => {
                    // A table of usage does not say whether a person or a tool spoke.
                    let shows_turns =
                        is_agent[request.thread] || thread.evidence == Evidence::Structure;
                    prompts.continued(before, parent, request, shows_turns)
                }
                // Nor does it say that a row on its own is the beginning of anything.
                _ if !is_agent[request.thread] && !is_continued[id] => {
                    prompts.push(Node::ROOT, Source::Unknown, request.size)
                }
                _ => prompts.opening(request, usual.get(&(&thread.client, thread.agent))),
            };
            prompts.ends.push(end);
        }
        prompts
    }

    pub fn prompt(&self, id: RequestId) -> Prefix {
        Prefix {
            head: Node::ROOT,
            history: self.ends[id],
        }
    }

    pub fn part(&self, node: Node) -> Part {
        self.parts[self.chains.id_at(node).index()].clone()
    }

    fn opening(&mut self, request: &Request, usual: Option<&Tokens>) -> Node {
        let system = match usual {
            Some(&usual) if request.size > usual.times(RESUMED) => usual,
            _ => request.size,
        };
        let end = self.push(Node::ROOT, Source::System, system);
        self.push(end, Source::Unknown, request.size - system)
    }

    fn continued(
        &mut self,
        before: Node,
        parent: &Request,
        request: &Request,
        shows_turns: bool,
    ) -> Node {
        if request.size < parent.size.times(MADE_ANEW) {
            let opening = self.trimmed(self.chains.first(before), request.size);
            let source = if request.compacted {
                Source::Summaries
            } else {
                Source::Unknown
            };
            return self.push(opening, source, request.size - self.chains.length(opening));
        }
        if request.size <= parent.size {
            return self.trimmed(before, request.size);
        }
        let growth = request.size - parent.size;
        let reply = parent.output().min(growth);
        let end = self.push(before, Source::Replies, reply);
        let input = growth - reply;
        // Another model may count the same history as more tokens.
        if !shows_turns || request.route != parent.route {
            return self.push(end, Source::Unknown, input);
        }
        let results = parent.tool_results.as_deref().unwrap_or_default();
        let of_results = if request.turn {
            bytes(results).times(TOKENS_PER_BYTE).min(input)
        } else {
            input
        };
        let end = self.push_results(end, results, of_results);
        self.push(end, Source::Messages, input - of_results)
    }

    /// Shares `tokens` among results by their bytes.
    fn push_results(&mut self, mut end: Node, results: &[ToolResult], mut tokens: Tokens) -> Node {
        let mut bytes_left = bytes(results);
        for result in results {
            let own = bytes(std::slice::from_ref(result));
            let size = tokens.times(own.share_of(bytes_left).unwrap_or(1.0));
            end = self.push_result(end, Some(result.tool.clone()), size);
            tokens = tokens - size;
            bytes_left = bytes_left - own;
        }
        self.push_result(end, None, tokens)
    }

    /// The first `size` tokens of a chain. No bill says what a client dropped, so the newest parts go.
    fn trimmed(&mut self, end: Node, size: Tokens) -> Node {
        let chains = &self.chains;
        let whole = chains.longest(end, |node| chains.length(node) <= size);
        if whole == end {
            return end;
        }
        let part = self.part(chains.at_depth(end, chains.depth(whole) + 1));
        self.push_part(whole, size - self.chains.length(whole), |_| part)
    }

    fn push(&mut self, end: Node, source: Source, size: Tokens) -> Node {
        self.push_part(end, size, |_| Part::Of(source))
    }

    fn push_result(&mut self, end: Node, tool: Option<Name>, size: Tokens) -> Node {
        self.push_part(end, size, |whole| Part::Result { tool, whole })
    }

    fn push_part(&mut self, end: Node, size: Tokens, part: impl FnOnce(BlockId) -> Part) -> Node {
        if size.is_zero() {
            return end;
        }
        let node = self.chains.push_new(end, Block::opaque(Kind::Other, size));
        self.parts.push(part(self.chains.id_at(node)));
        node
    }
}

/// The request whose prompt this one grew from. A block-hash trace has calls on the side in among those
/// of a conversation, but shows which recent prompt shares the most.
fn continued_request(request: &Request, trace: &Trace) -> Option<RequestId> {
    if trace.thread(request).evidence != Evidence::Structure {
        return request.parent;
    }
    let shared = |&id: &RequestId| {
        let common = trace
            .chains
            .common(request.prompt, trace.requests[id].prompt);
        (trace.chains.tokens(common), id)
    };
    std::iter::successors(request.parent, |&it| trace.requests[it].parent)
        .take(LOOKBACK)
        .max_by_key(shared)
}

/// The weight of some results. Even an empty one has a few tokens around it.
fn bytes(results: &[ToolResult]) -> Tokens {
    let each = results.iter().map(|it| Tokens(it.bytes.max(1).into()));
    each.sum()
}

/// The median first prompt of each client's main threads, and of its subagents.
fn usual_openings(trace: &Trace) -> HashMap<(&Name, Agent), Tokens> {
    let mut openings: HashMap<_, Vec<Tokens>> = HashMap::default();
    for request in &trace.requests {
        if request.parent.is_none() && !request.size.is_zero() {
            let thread = trace.thread(request);
            let key = (&thread.client, thread.agent);
            openings.entry(key).or_default().push(request.size);
        }
    }
    let medians = openings
        .into_iter()
        .filter_map(|(key, sizes)| Some((key, median(sizes.into_iter())?)));
    medians.collect()
}
