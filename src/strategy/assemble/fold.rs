//! Replacing the older part of a history by a summary.

use super::packs::{Opened, Run};
use super::rewrite::{Done, Marks, Moment, Summary};
use crate::strategy::assembly::{Action, Rewrite, SummaryCall};
use crate::trace::{Block, BlockId, Chains, Kind, Node, Prefix};
use crate::units::Tokens;

/// A summary is about this share of what it sums up, until it reaches its limit.
const SUMMARY_SHARE: f64 = 0.2;
/// An inferred head of so many times the whole prompt after a compaction is no system prompt. It is a
/// long history that a bill happened to read only a part of.
const IMPLAUSIBLE_HEAD: f64 = 2.0;

/// A history around what a summary replaces.
pub(super) struct Split {
    /// The beginning that stays where it is.
    intact: Node,
    /// What moves up to it, before the summary.
    before: Vec<BlockId>,
    folded: Vec<BlockId>,
    /// What follows the summary.
    pub rest: Run,
}

impl Split {
    pub fn all_but_the_end(history: Node, keep: Tokens, chains: &Chains) -> Split {
        let rest = Run::whole(history).end(keep, chains);
        Split {
            intact: Node::ROOT,
            before: Vec::new(),
            folded: chains.between(Node::ROOT, rest.from),
            rest,
        }
    }

    /// Folds the first turn of the agent's that no summary holds, with the summary so far. A person's
    /// messages always stay, as do those of the history's `opening`.
    pub fn oldest_agent_turn(
        history: Opened,
        opening: Node,
        keep: Tokens,
        marks: &Marks,
        chains: &Chains,
    ) -> Option<Split> {
        let Opened { front, rest } = history;
        let is_packed = front != Node::ROOT;
        if is_packed && chains.block_at(front).tokens + rest.tokens(chains) <= keep {
            return None;
        }
        let from = if is_packed { rest.from } else { opening };
        let old = chains.after(from, rest.end(keep, chains).from);
        let mut old = is_packed.then_some(front).into_iter().chain(old).peekable();
        let is_human = |node: &Node| chains.shape_at(*node).kind == Kind::Human;
        let is_mark = |node: &Node| marks.contains(&chains.id_at(*node));
        let mut before = Vec::new();
        let mut folded = Vec::new();
        while let Some(node) = old.next_if(|node| is_human(node) || is_mark(node)) {
            let side = if is_mark(&node) {
                &mut folded
            } else {
                &mut before
            };
            side.push(chains.id_at(node));
        }
        let turn = old.take_while(|node| !is_human(node));
        let last = turn
            .inspect(|&node| folded.push(chains.id_at(node)))
            .last()?;
        let from = if last == front { rest.from } else { last };
        Some(Split {
            intact: opening,
            before,
            folded,
            rest: Run { from, ..rest },
        })
    }

    /// The prompt up to the `rest`, with a summary and what the client loads again in place of the
    /// folded part.
    ///
    /// For example, a prompt has a head of 20,000 tokens and a history of 190,000, of which the last
    /// exchange is 2,000. With `summary = 10000` and `after = 50000`, the other 188,000 give way to a
    /// summary of 10,000 and to 18,000 that are loaded again: 20,000 + 18,000 + 10,000 + 2,000 = 50,000.
    pub fn summed_up(
        &self,
        rule: &Rewrite,
        prompt: Prefix,
        min_gain: Tokens,
        moment: &Moment<'_>,
        chains: &mut Chains,
        marks: &mut Marks,
    ) -> Option<Done> {
        let size = chains.tokens(prompt);
        let weigh = |block: &BlockId| chains.block(*block).tokens;
        let head = lasting_head(rule, prompt.head, moment, chains);
        let input = self.folded.iter().map(weigh).sum::<Tokens>()
            + (chains.length(prompt.head) - chains.length(head));
        let earlier_summaries: Tokens = self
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

        let mut blocks = self.before.clone();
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
        let history = chains.extend(self.intact, blocks);
        Some(Done {
            prompt: Prefix { head, history },
            summary,
        })
    }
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
