//! A trace as a strategy would have sent it: the same requests, with other prompts.

mod head;
mod history;
mod rewrite;
mod selection;

use foldhash::HashMap;
use head::Placer;
pub(crate) use history::History;
pub(crate) use rewrite::Summary;

use super::assembly::{Action, Subagents};
use super::{Assembly, Effect};
use crate::trace::{
    Agent, BlockId, Chains, Kind, Name, Node, Prefix, Request, RequestId, Surprise, ThreadId, Trace,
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
}

/// `None` where every prompt stays as it is. `windows` gives the context window of each route.
pub(crate) fn assemble(
    trace: &Trace,
    assembly: &Assembly,
    windows: &[Tokens],
    warnings: &mut Vec<Warning>,
) -> Option<(Trace, Effects)> {
    let wants_layers = !assembly.place.is_empty() || assembly.subagents != Subagents::Recorded;
    let layered = if wants_layers {
        trace
            .requests
            .iter()
            .filter(|request| has_layers(request, &trace.chains))
            .count()
    } else {
        0
    };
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
    let may_rewrite = |request: &Request| {
        let window = windows[request.route];
        assembly.rewrite.iter().any(|rule| {
            request.size > rule.over.at(window) && (request.turn || rule.action == Action::Compact)
        })
    };
    let placer = Placer::new(&assembly.place);
    // Where the logs hide their layers, it has just been said that no rule applied.
    let shows_layers = layered > 0 || !trace.requests.iter().all(|it| trace.hides_layers(it));
    if layered == 0 && !trace.requests.iter().any(may_rewrite) {
        if shows_layers {
            warnings.extend(placer.warnings(trace));
        }
        return None;
    }

    let mut new = trace.clone();
    new.chains.index_all();
    let mut assembler = Assembler {
        recorded: trace,
        assembly,
        placer,
        threads: HashMap::default(),
        mains: HashMap::default(),
        effects: Effects::default(),
    };
    for ((id, request), next) in trace.iter().zip(trace.next()) {
        assembler.request(id, windows[request.route], &mut new);
        if next.is_none() {
            assembler.threads.remove(&request.thread);
        }
    }
    if shows_layers {
        warnings.extend(assembler.placer.warnings(trace));
    }
    Some((new, assembler.effects))
}

fn has_layers(request: &Request, chains: &Chains) -> bool {
    chains
        .ancestors(request.prompt.head)
        .any(|node| chains.block_at(node).layer.is_some())
}

#[derive(Default)]
struct ThreadState {
    history: History,
    snapshots: head::Snapshots,
    /// The head that a fork keeps.
    inherited: Option<Node>,
    /// Whether the last request was compacted by the strategy.
    compacted: bool,
}

struct Assembler<'a> {
    recorded: &'a Trace,
    assembly: &'a Assembly,
    placer: Placer<'a>,
    threads: HashMap<ThreadId, ThreadState>,
    /// The latest request of each session's main thread.
    mains: HashMap<&'a Name, RequestId>,
    effects: Effects,
}

impl<'a> Assembler<'a> {
    fn request(&mut self, index: RequestId, window: Tokens, new: &mut Trace) {
        let (recorded, request) = (self.recorded, &self.recorded.requests[index]);
        let (thread, is_layered) = (
            recorded.thread(request),
            has_layers(request, &recorded.chains),
        );
        let state = self.threads.entry(request.thread).or_default();
        if request.compacted || std::mem::take(&mut state.compacted) {
            state.snapshots.clear();
        }
        let placed = match is_layered {
            true => self
                .placer
                .place(request, thread.agent, window, &mut state.snapshots, new),
            false => head::Placed {
                head: request.prompt.head,
                ..head::Placed::default()
            },
        };
        let chains = &mut new.chains;
        match (thread.agent, self.mains.get(&thread.session)) {
            (Agent::Main, _) => drop(self.mains.insert(&thread.session, index)),
            (Agent::Subagent, Some(&main)) if request.gap.is_none() && is_layered => {
                let shared = recorded.chains.common_node(
                    request.prompt.history,
                    recorded.requests[main].prompt.history,
                );
                match self.assembly.subagents {
                    Subagents::Fork if shared == Node::ROOT => {
                        let parent = new.requests[main].prompt;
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
            _ => {}
        }

        let head = state.inherited.unwrap_or(placed.head);
        let followed = state.history.follow(request.prompt.history, chains);
        let mut history = chains.extend(followed, placed.with_turn);
        for rule in &self.assembly.rewrite {
            let moment = rewrite::Moment {
                turn: request.turn,
                gap: request.gap,
                head: chains.length(head),
                window,
            };
            let Some(done) =
                rewrite::apply(rule, history, &moment, chains, &mut state.history.marks)
            else {
                continue;
            };
            state.compacted |= rule.action == Action::Compact;
            history = done.history;
            self.effects.effect.raise_to(Effect::Removes);
            self.effects
                .summaries
                .extend(done.summary.map(|summary| (index, summary)));
        }
        state.history.set(request.prompt.history, history);

        let prompt = Prefix { head, history };
        let removed = placed.removed
            + (recorded.chains.length(request.prompt.history) - chains.length(history));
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
        new.set_prompt(index, prompt, |at, chains| {
            state
                .history
                .marker_place(at, request.prompt.history, history, chains)
        });
        new.requests[index].size += placed.tail;
        // Nothing outside the logs can have cached what the strategy has just made up.
        let is_rewritten = !state.history.marks.is_empty() || !removed.is_zero();
        new.drop_correction(index, |reason| {
            placed.is_unshared || (is_rewritten && reason != Surprise::WarmedOutside)
        });
    }
}

/// The blocks of `head` that `parent` lacks, which a fork is told in a message.
fn own_blocks(head: Node, parent: Node, chains: &Chains) -> Vec<BlockId> {
    let inherited = chains.between(Node::ROOT, parent);
    let mut own = chains.between(Node::ROOT, head);
    own.retain(|block| !inherited.contains(block) && chains.block(*block).kind != Kind::Settings);
    own
}
