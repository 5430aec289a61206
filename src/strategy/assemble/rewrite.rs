//! Compacting and pruning a history. No log holds a summary that was never written, so its size is
//! a rule of thumb and every result is an estimate.

use foldhash::HashSet;

use super::fold::Split;
use super::packs::Packs;
use super::prune::Results;
use crate::strategy::assembly::{Action, Rewrite};
use crate::trace::{Block, BlockId, Chains, Kind, Node, Prefix, Request};
use crate::units::Tokens;

/// The request that is about to be sent.
pub(super) struct Moment<'a> {
    pub request: &'a Request,
    pub window: Tokens,
    /// Whether only bills say where its system prompt ends.
    pub head_is_inferred: bool,
}

/// The summaries and placeholders that rewriting has put into a thread.
pub(super) type Marks = HashSet<BlockId>;

/// What rewriting remembers of a thread.
#[derive(Default)]
pub(super) struct Past {
    pub marks: Marks,
    /// What [`Past::opening`] found last. Folding makes it grow by a message a turn.
    opening: Node,
}

impl Past {
    /// The beginning of a history that holds only a person's messages.
    fn opening(&mut self, history: Node, chains: &Chains) -> Node {
        let known = chains.longest(self.opening, |node| chains.begins_so_far(node, history));
        let later = chains.after(known, history);
        let humans = later.take_while(|&node| chains.shape_at(node).kind == Kind::Human);
        self.opening = humans.last().unwrap_or(known);
        self.opening
    }
}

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

/// Applies the rules to the threads of one trace.
#[derive(Default)]
pub(super) struct Rewriter {
    pub packs: Packs,
    results: Results,
}

impl Rewriter {
    /// The prompt as a rule leaves it, or `None` if the rule does nothing to it now.
    pub fn apply(
        &mut self,
        rule: &Rewrite,
        mut prompt: Prefix,
        moment: &Moment<'_>,
        past: &mut Past,
        chains: &mut Chains,
    ) -> Option<Done> {
        if !is_due(rule, chains.tokens(prompt), moment.request, moment.window) {
            return None;
        }
        let reread = rule.reread.at(moment.window);
        let min_gain = rule.min_gain.at(moment.window) + reread;
        let keep = rule.keep.at(moment.window);
        let opening = past.opening(prompt.history, chains);
        let history = self.packs.open(prompt.history, opening, chains);
        let marks = &mut past.marks;
        let mut done = if rule.action == Action::Prune {
            let whole = history.whole(chains);
            prompt.history = self.results.prune(whole, keep, min_gain, chains, marks)?;
            Done {
                prompt,
                summary: None,
            }
        } else {
            let split = match rule.action {
                Action::Micro => Split::oldest_agent_turn(history, opening, keep, marks, chains)?,
                _ => Split::all_but_the_end(history.whole(chains), keep, chains),
            };
            let folded = split.summed_up(rule, prompt, min_gain, moment, chains, marks)?;
            let history = match rule.action {
                Action::Micro => self.packs.append(folded.prompt.history, split.rest, chains),
                _ => split.rest.append_to(folded.prompt.history, chains),
            };
            prompt = Prefix {
                history,
                ..folded.prompt
            };
            Done { prompt, ..folded }
        };
        // An agent reads things again over its next requests. Adding them at once errs on the dear side.
        if !reread.is_zero() {
            let results = Block::opaque(Kind::ToolResult, reread);
            done.prompt.history = chains.push_new(done.prompt.history, results);
        }
        Some(done)
    }
}
