//! A trace as a strategy would have sent it: the same requests, with other prompts.

mod carry;
mod fold;
mod head;
mod history;
mod packs;
mod prune;
mod rewrite;
mod selection;
mod snapshots;
mod tail;

use foldhash::HashMap;
pub(crate) use head::{Placed, Placer, Sending};
pub(crate) use history::History;
pub(crate) use rewrite::Summary;
pub(crate) use snapshots::Snapshots;
use tail::without_end;
pub(crate) use tail::{lasting_history, lasting_history_of};

use super::assembly::Subagents;
use super::{Assembly, Effect};
use crate::trace::{
    Agent, BlockId, Chains, Edited, Kind, Name, Node, Prefix, Request, RequestId, Surprise, Trace,
};
use crate::units::Tokens;
use crate::warning::{Warning, WarningKind};

/// What assembling did, beside making the trace.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effects {
    /// The strongest thing that was done to what the model sees.
    pub effect: Effect,
    /// Whether a layer was moved, frozen or added.
    pub rearranged: bool,
    /// The context that caps, omissions and rewriting took out of each request.
    pub removed: HashMap<RequestId, Tokens>,
    /// The calls that wrote summaries, each with the request that follows it, in time order.
    pub summaries: Vec<(RequestId, Summary)>,
    /// The requests just before which a history was rewritten, in time order.
    pub rewrites: Vec<RequestId>,
}

/// A trace as a strategy would have sent it.
pub(crate) struct Assembled<'a> {
    pub edited: Edited<'a>,
    pub effects: Effects,
}

/// `None` where every prompt stays as it is. `windows` gives the context window of each route.
pub(crate) fn assemble<'a>(
    trace: &'a Trace,
    assembly: &Assembly,
    windows: &[Tokens],
    warnings: &mut Vec<Warning>,
) -> Option<Assembled<'a>> {
    let wants_layers = !assembly.place.is_empty() || assembly.subagents != Subagents::Recorded;
    let layered = wants_layers && trace.requests.iter().any(|it| has_layers(it, trace));
    if wants_layers
        && trace
            .requests
            .iter()
            .any(|request| trace.hides_layers(request))
    {
        let message = "placement did not apply where the logs show no layers; marking, warming and rewriting did. \
                       Describe the system prompt with --profile to price a layout";
        warnings.push(Warning::new(WarningKind::PlacementSkipped, message));
    }
    warnings.extend(unmatched_clients(assembly, trace));
    let may_rewrite = |request: &Request| {
        assembly.rewrite.iter().any(|rule| {
            rewrite::is_due(rule, request.size, request, windows[request.route])
                && rule.applies_to(trace.thread(request))
        })
    };
    let placer = Placer::new(&assembly.place);
    // Where the logs hide their layers, it has just been said that no rule applied.
    let shows_layers = layered || !trace.requests.iter().all(|it| trace.hides_layers(it));
    if !layered && !trace.requests.iter().any(may_rewrite) {
        if shows_layers {
            warnings.extend(placer.warnings(trace));
        }
        return None;
    }

    let mut new = Edited::new(trace);
    // Rewriting alone only makes chains that the logs do not have, so it need look up none of theirs.
    if layered {
        new.chains.index_all();
    }
    let mut assembler = Assembler {
        recorded: trace,
        assembly,
        placer,
        rewriter: rewrite::Rewriter::default(),
        threads: trace.threads.iter().map(|_| None).collect(),
        mains: HashMap::default(),
        effects: Effects::default(),
    };
    for ((id, request), next) in trace.iter().zip(trace.next()) {
        let parent_has_lost = || {
            let removed = &assembler.effects.removed;
            request.parent.is_some_and(|it| removed.contains_key(&it))
        };
        if layered
            || assembler.threads[request.thread].is_some()
            || may_rewrite(request)
            || parent_has_lost()
        {
            assembler.request(id, next, windows[request.route], &mut new);
        }
        if next.is_none() {
            assembler.threads[request.thread] = None;
        }
    }
    if shows_layers {
        warnings.extend(assembler.placer.warnings(trace));
    }
    Some(Assembled {
        edited: new,
        effects: assembler.effects,
    })
}

/// A warning for each rewriting rule whose client is not in the logs.
fn unmatched_clients(assembly: &Assembly, trace: &Trace) -> impl Iterator<Item = Warning> {
    let rules = assembly.rewrite.iter().zip(1..);
    rules.filter_map(|(rule, number)| {
        let client = rule.client.as_ref()?;
        let is_absent = trace.threads.iter().all(|it| it.client != *client);
        let message = format!("rewrite rule {number} is for {client}, which sent no request here");
        is_absent.then(|| Warning::new(WarningKind::UnmatchedRule, message))
    })
}

fn has_layers(request: &Request, trace: &Trace) -> bool {
    let chains = &trace.chains;
    let mut head = chains.ancestors(request.prompt.head);
    trace.layers.iter().next().is_some() && head.any(|node| chains.block_at(node).layer.is_some())
}

#[derive(Default)]
struct ThreadState {
    history: History,
    past: rewrite::Past,
    snapshots: Snapshots,
    /// The head that a fork keeps.
    inherited: Option<Node>,
    /// Whether the last request was compacted by the strategy.
    compacted: bool,
}

struct Assembler<'a> {
    recorded: &'a Trace,
    assembly: &'a Assembly,
    placer: Placer<'a>,
    rewriter: rewrite::Rewriter,
    /// By thread, its state from when a rule first applies to it until its last request.
    threads: Vec<Option<Box<ThreadState>>>,
    /// The latest request of each session's main thread.
    mains: HashMap<&'a Name, RequestId>,
    effects: Effects,
}

impl<'a> Assembler<'a> {
    fn request(
        &mut self,
        index: RequestId,
        next: Option<RequestId>,
        window: Tokens,
        new: &mut Edited<'_>,
    ) {
        let recorded = self.recorded;
        let request = &self.recorded.requests[index];
        let thread = recorded.thread(request);
        let is_layered = has_layers(request, recorded);
        let next = next.map(|next| &recorded.requests[next]);
        let lasting = lasting_history_of(request, next, recorded);
        let recorded_tail = recorded.chains.between(lasting, request.prompt.history);
        let state = self.threads[request.thread].get_or_insert_default();
        if request.compacted || std::mem::take(&mut state.compacted) {
            state.snapshots = Snapshots::default();
        }
        let placed = if is_layered {
            let sending = Sending {
                prompt: request.prompt,
                lasting_history: lasting,
                is_turn: request.turn,
                agent: thread.agent,
                window,
            };
            self.placer.place(
                &sending,
                &mut state.snapshots,
                &mut new.chains,
                &mut new.layers,
            )
        } else {
            Placed {
                head: request.prompt.head,
                ..Placed::default()
            }
        };
        let has_lost = |parent: &RequestId| {
            !self.assembly.rewrite.is_empty() && self.effects.removed.contains_key(parent)
        };
        let shortened_parent = request.parent.filter(has_lost);
        let sent_before = shortened_parent.map(|parent| new.requests.sent(parent).prompt);
        match thread.agent {
            _ if self.assembly.subagents == Subagents::Recorded => {}
            Agent::Main => drop(self.mains.insert(&thread.session, index)),
            Agent::Subagent
                if request.gap.is_none()
                    && is_layered
                    && let Some(&main) = self.mains.get(&thread.session) =>
            {
                let shared = recorded.chains.common_node(
                    request.prompt.history,
                    recorded.requests[main].prompt.history,
                );
                match self.assembly.subagents {
                    Subagents::Fork if shared == Node::ROOT => {
                        let parent = new.requests.sent(main).prompt;
                        let chains = &mut new.chains;
                        state.inherited = Some(parent.head);
                        let instructions = own_blocks(placed.head, parent.head, chains);
                        state
                            .history
                            .set(Node::ROOT, chains.extend(parent.history, instructions));
                        self.effects.rearranged = true;
                        self.effects.effect.raise_to(Effect::Moves);
                    }
                    Subagents::Fresh if shared != request.prompt.history => {
                        state.history.set(shared, Node::ROOT);
                        if shared != Node::ROOT {
                            self.effects.effect.raise_to(Effect::Removes);
                        }
                    }
                    _ => {}
                }
            }
            Agent::Subagent => {}
        }

        let chains = &mut new.chains;
        let mut prompt = Prefix {
            head: state.inherited.unwrap_or(placed.head),
            history: state.history.follow(request.prompt.history, chains),
        };
        if let Some(sent_before) = sent_before {
            let packs = &self.rewriter.packs;
            prompt = carry::over_break(recorded, request, prompt, sent_before, packs, chains);
        }
        if !placed.with_turn.is_empty() {
            let before = without_end(prompt.history, &recorded_tail, chains);
            let before = before.unwrap_or(prompt.history);
            let after = chains.between(before, prompt.history);
            prompt.history = chains.extend(before, placed.with_turn.into_iter().chain(after));
        }
        let moment = rewrite::Moment {
            request,
            window,
            head_is_inferred: recorded.hides_layers(request),
        };
        let rules = self.assembly.rewrite.iter();
        for rule in rules.filter(|rule| rule.applies_to(thread)) {
            let Some(done) = self
                .rewriter
                .apply(rule, prompt, &moment, &mut state.past, chains)
            else {
                continue;
            };
            state.compacted |= rule.action.restarts();
            self.effects.rewrites.push(index);
            prompt = done.prompt;
            self.effects.effect.raise_to(Effect::Removes);
            self.effects
                .summaries
                .extend(done.summary.map(|summary| (index, summary)));
        }
        let history = prompt.history;
        state.history.set(request.prompt.history, history);
        if let Some(before) = without_end(history, &recorded_tail, chains) {
            state.history.set(lasting, before);
        }

        let removed = if recorded.hides_layers(request) {
            recorded.chains.tokens(request.prompt) - chains.tokens(prompt)
        } else {
            placed.removed
                + (recorded.chains.length(request.prompt.history) - chains.length(history))
        };
        if !removed.is_zero() {
            self.effects.removed.insert(index, removed);
        }
        self.effects.rearranged |= placed.rearranged;
        let done = [
            (placed.rearranged, Effect::Moves),
            (placed.frozen, Effect::Freezes),
            (!removed.is_zero(), Effect::Removes),
        ];
        for (_, effect) in done.into_iter().filter(|&(is_done, _)| is_done) {
            self.effects.effect.raise_to(effect);
        }
        let sent = new.requests.edit(index);
        sent.set_prompt(prompt, chains, |at| {
            let recorded = request.prompt.history;
            state.history.marker_place(at, recorded, history, chains)
        });
        sent.size += head::size(&placed.tail, chains);
        // Nothing outside the logs can have cached what the strategy has just made up.
        let is_rewritten = !state.past.marks.is_empty() || !removed.is_zero();
        sent.is_unshared = placed.is_unshared;
        sent.correction.take_if(|it| {
            placed.is_unshared || (is_rewritten && it.reason != Surprise::WarmedOutside)
        });
        if is_layered {
            carry::outside_warmth(recorded, index, sent, chains, &new.layers);
        }
        if is_rewritten && !placed.is_unshared && !self.assembly.rewrite.is_empty() {
            let is_fresh = self.effects.rewrites.last() == Some(&index);
            carry::correction(recorded, index, is_fresh, sent, chains);
        }
    }
}

/// The blocks of `head` that `parent` lacks, which a fork is told in a message.
fn own_blocks(head: Node, parent: Node, chains: &Chains) -> Vec<BlockId> {
    let inherited = chains.between(Node::ROOT, parent);
    let mut own = chains.between(Node::ROOT, head);
    own.retain(|block| !inherited.contains(block) && chains.block(*block).kind != Kind::Settings);
    own
}
