//! Compacting and pruning a history. No log holds a summary that was never written, so its size is
//! a rule of thumb and every result is an estimate.

use foldhash::HashSet;

use crate::strategy::assembly::{Action, Rewrite, SummaryCall};
use crate::trace::{Block, BlockId, Boundary, Chains, Kind, Node};
use crate::units::{Duration, Tokens};

/// A summary is about this share of what it sums up, until it reaches its limit.
const SUMMARY_SHARE: f64 = 0.2;
const PLACEHOLDER: Tokens = Tokens(15);

pub(super) struct Moment {
    pub turn: bool,
    pub gap: Option<Duration>,
    pub head: Tokens,
    pub window: Tokens,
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
    pub history: Node,
    pub summary: Option<Summary>,
}

pub(super) fn apply(
    rule: &Rewrite,
    history: Node,
    moment: &Moment,
    chains: &mut Chains,
    marks: &mut Marks,
) -> Option<Done> {
    let size = moment.head + chains.length(history);
    let is_due = size > rule.over.at(moment.window)
        && (moment.turn || rule.action == Action::Compact)
        && rule
            .idle
            .is_none_or(|idle| moment.gap.is_some_and(|gap| gap > idle));
    if !is_due {
        return None;
    }
    let (keep, min_gain) = (rule.keep.at(moment.window), rule.min_gain.at(moment.window));
    if rule.action == Action::Prune {
        return prune(history, keep, min_gain, chains, marks).map(|history| Done {
            history,
            summary: None,
        });
    }

    let old = before_tail(history, keep, chains);
    let blocks = chains.between(Node::ROOT, old);
    let Split {
        intact,
        before,
        folded,
        after,
    } = match rule.action {
        Action::Micro => oldest_agent_turn(blocks, chains, marks)?,
        _ => Split {
            folded: blocks,
            ..Split::default()
        },
    };
    let weigh = |block: &BlockId| chains.block(*block).tokens;
    let input: Tokens = folded.iter().map(weigh).sum();
    let earlier: Tokens = folded
        .iter()
        .filter(|block| marks.contains(block) && chains.block(**block).kind == Kind::Assistant)
        .map(weigh)
        .sum();
    let output =
        (earlier + (input - earlier).times(SUMMARY_SHARE)).min(rule.summary.at(moment.window));
    // A tail that is over the threshold by itself would be compacted again at every request.
    let is_futile = rule.action == Action::Compact && input - earlier < earlier;
    if input <= output || input - output < min_gain || is_futile {
        return None;
    }
    let summary = chains.add_block(Block::opaque(Kind::Assistant, output));
    marks.insert(summary);
    let blocks = before
        .into_iter()
        .chain([summary])
        .chain(after)
        .chain(chains.between(old, history));
    let forks = rule.call == SummaryCall::Fork;
    let summary = Some(Summary {
        input: if forks { size } else { input },
        output,
        forks,
    });
    let intact = chains.longest(old, |node| chains.depth(node) as usize <= intact);
    Some(Done {
        history: chains.extend(intact, blocks),
        summary,
    })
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
