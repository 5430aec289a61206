//! Compacting and pruning a history. No log holds a summary that was never written, so its size is
//! a rule of thumb and every result is an estimate.

use foldhash::HashSet;

use crate::strategy::assembly::{Action, Rewrite, SummaryCall};
use crate::trace::{Block, BlockId, Boundary, Chains, Kind, Node, Prefix, Request};
use crate::units::Tokens;

/// A summary is about this share of what it sums up, until it reaches its limit.
const SUMMARY_SHARE: f64 = 0.2;
const PLACEHOLDER: Tokens = Tokens(15);
/// An inferred head of so many times the whole prompt after a compaction is no system prompt. It is a
/// long history that a bill happened to read only a part of.
const IMPLAUSIBLE_HEAD: f64 = 2.0;

/// The request that is about to be sent.
pub(super) struct Moment<'a> {
    pub request: &'a Request,
    pub window: Tokens,
    /// Whether only bills say where its system prompt ends.
    pub head_is_inferred: bool,
}

/// The summaries and placeholders that rewriting has put into a thread.
pub(super) type Marks = HashSet<BlockId>;

/// The call that writes a summary.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
    pub input: Tokens,
    pub output: Tokens,
    /// Whether its input is the session's own prompt, which may be cached.
    pub forks: bool,
}

pub(super) struct Done {
    pub prompt: Prefix,
    pub summary: Option<Summary>,
}

/// Whether a rule wants to act on a prompt of this size. Only a compaction can interrupt a turn.
pub(super) fn is_due(rule: &Rewrite, size: Tokens, request: &Request, window: Tokens) -> bool {
    size > rule.over.at(window)
        && (request.turn || rule.action == Action::Compact)
        && rule
            .idle
            .is_none_or(|idle| request.gap.is_some_and(|gap| gap > idle))
}

/// The prompt as a rule leaves it, or `None` if the rule does nothing to it now.
pub(super) fn apply(
    rule: &Rewrite,
    prompt: Prefix,
    moment: &Moment<'_>,
    chains: &mut Chains,
    marks: &mut Marks,
) -> Option<Done> {
    if !is_due(rule, chains.tokens(prompt), moment.request, moment.window) {
        return None;
    }
    let reread = rule.reread.at(moment.window);
    let min_gain = rule.min_gain.at(moment.window) + reread;
    let mut done = if rule.action == Action::Prune {
        let keep = rule.keep.at(moment.window);
        let history = prune(prompt.history, keep, min_gain, chains, marks)?;
        Done {
            prompt: Prefix { history, ..prompt },
            summary: None,
        }
    } else {
        fold(rule, prompt, min_gain, moment, chains, marks)?
    };
    // An agent reads things again over its next requests. Adding them at once errs on the dear side.
    if !reread.is_zero() {
        let results = Block::opaque(Kind::ToolResult, reread);
        done.prompt.history = chains.push_new(done.prompt.history, results);
    }
    Some(done)
}

/// Replaces the older part of a history by a summary, and by what the client loads again.
///
/// For example, a prompt has a head of 20,000 tokens and a history of 190,000, of which the last
/// exchange is 2,000. With `summary = 10000` and `after = 50000`, the other 188,000 give way to a
/// summary of 10,000 and to 18,000 that are loaded again: 20,000 + 18,000 + 10,000 + 2,000 = 50,000.
fn fold(
    rule: &Rewrite,
    prompt: Prefix,
    min_gain: Tokens,
    moment: &Moment<'_>,
    chains: &mut Chains,
    marks: &mut Marks,
) -> Option<Done> {
    let size = chains.tokens(prompt);
    let history = prompt.history;
    let old = before_tail(history, rule.keep.at(moment.window), chains);
    let blocks = chains.between(Node::ROOT, old);
    let split = match rule.action {
        Action::Micro => oldest_agent_turn(blocks, chains, marks)?,
        _ => Split {
            folded: blocks,
            ..Split::default()
        },
    };
    let weigh = |block: &BlockId| chains.block(*block).tokens;
    let head = lasting_head(rule, prompt.head, moment, chains);
    let input = split.folded.iter().map(weigh).sum::<Tokens>()
        + (chains.length(prompt.head) - chains.length(head));
    let earlier_summaries: Tokens = split
        .folded
        .iter()
        .filter(|block| marks.contains(block) && chains.block(**block).kind == Kind::Assistant)
        .map(weigh)
        .sum();
    let fresh = input - earlier_summaries;
    let writes_summary = rule.action != Action::Clear;
    let output = if writes_summary {
        (earlier_summaries + fresh.times(SUMMARY_SHARE)).min(rule.summary.at(moment.window))
    } else {
        Tokens::ZERO
    };
    let reloaded = rule.after.map_or(Tokens::ZERO, |after| {
        after.at(moment.window) - (size - input + output)
    });
    let gain = input - (output + reloaded);
    // A tail that is over the threshold by itself would be compacted again at every request.
    let is_futile = rule.action == Action::Compact && fresh < earlier_summaries;
    if gain.is_zero() || gain < min_gain || is_futile {
        return None;
    }

    let mut blocks = split.before;
    if !reloaded.is_zero() {
        blocks.push(chains.add_block(Block::opaque(Kind::Human, reloaded)));
    }
    let mut summary = None;
    if writes_summary {
        let block = chains.add_block(Block::opaque(Kind::Assistant, output));
        marks.insert(block);
        blocks.push(block);
        let forks = rule.call == SummaryCall::Fork;
        summary = Some(Summary {
            input: if forks { size } else { input },
            output,
            forks,
        });
    }
    blocks.extend(split.after);
    blocks.extend(chains.between(old, history));
    let intact = chains.at_depth(old, split.intact as u32);
    let history = chains.extend(intact, blocks);
    Some(Done {
        prompt: Prefix { head, history },
        summary,
    })
}

/// The part of a head that outlasts a compaction, which as a rule is all of it.
fn lasting_head(rule: &Rewrite, head: Node, moment: &Moment<'_>, chains: &Chains) -> Node {
    match rule.after.map(|after| after.at(moment.window)) {
        Some(after)
            if moment.head_is_inferred && chains.length(head) > after.times(IMPLAUSIBLE_HEAD) =>
        {
            chains.longest(head, |node| chains.length(node) < after)
        }
        _ => head,
    }
}

/// The history without its last `keep` tokens, and at least its last message. The cut never parts a
/// message, nor a call from its results.
fn before_tail(history: Node, keep: Tokens, chains: &Chains) -> Node {
    let opens_exchange = |&node: &Node| {
        let block = chains.block_at(node);
        block.opens == Boundary::Message && block.kind != Kind::ToolResult
    };
    let mut cuts = chains
        .ancestors(history)
        .filter(opens_exchange)
        .map(|node| chains.parent(node));
    let last = cuts.next().unwrap_or(Node::ROOT);
    cuts.take_while(|&cut| chains.length(history) - chains.length(cut) <= keep)
        .last()
        .unwrap_or(last)
}

/// A history around what a summary replaces.
#[derive(Default)]
struct Split {
    /// How many blocks at its start stay where they are.
    intact: usize,
    before: Vec<BlockId>,
    folded: Vec<BlockId>,
    after: Vec<BlockId>,
}

/// Folds the first turn of the agent's that no summary holds, with the summary so far. A person's
/// messages always stay.
fn oldest_agent_turn(mut blocks: Vec<BlockId>, chains: &Chains, marks: &Marks) -> Option<Split> {
    let is_human = |block: &BlockId| chains.block(*block).kind == Kind::Human;
    let intact = blocks.iter().position(|block| !is_human(block))?;
    let mut before = blocks.split_off(intact);
    let start = before
        .iter()
        .position(|block| !is_human(block) && !marks.contains(block))?;
    let length = before[start..]
        .iter()
        .position(is_human)
        .unwrap_or(before.len() - start);
    let after = before.split_off(start + length);
    let mut folded = before.split_off(start);
    folded.extend(before.extract_if(.., |block| marks.contains(block)));
    Some(Split {
        intact,
        before,
        folded,
        after,
    })
}

/// Replaces all but the newest `keep` tokens of tool results by placeholders.
fn prune(
    history: Node,
    keep: Tokens,
    min_gain: Tokens,
    chains: &mut Chains,
    marks: &mut Marks,
) -> Option<Node> {
    let mut newer = Tokens::ZERO;
    let results = chains
        .ancestors(history)
        .filter(|&node| chains.block_at(node).kind == Kind::ToolResult);
    let stale = results
        .take_while(|&node| !marks.contains(&chains.id_at(node)))
        .filter(|&node| {
            newer += chains.block_at(node).tokens;
            newer > keep && chains.block_at(node).tokens > PLACEHOLDER
        });
    let mut stale: Vec<Node> = stale.collect();
    if stale
        .iter()
        .map(|&node| chains.block_at(node).tokens - PLACEHOLDER)
        .sum::<Tokens>()
        < min_gain
    {
        return None;
    }
    let intact = chains.parent(*stale.last()?);
    let nodes: Vec<Node> = chains
        .ancestors(history)
        .take_while(|&node| node != intact)
        .collect();
    Some(nodes.into_iter().rev().fold(intact, |new, node| {
        let mut block = chains.id_at(node);
        if stale.pop_if(|next| *next == node).is_some() {
            block = chains.add_block(Block {
                tokens: PLACEHOLDER,
                ..chains.block(block).clone()
            });
            marks.insert(block);
        }
        chains.push(new, block)
    }))
}
