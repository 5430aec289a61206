//! Putting the layers of a prompt's head where the `place` rules say.

use foldhash::HashMap;

use crate::strategy::assembly::{At, Place, Refresh};
use crate::trace::{Agent, Block, BlockId, Boundary, Chains, Changes, Kind, Node, Request, Trace};
use crate::units::Tokens;
use crate::warning::{Warning, WarningKind};

/// A layer over its cap keeps these shares of the cap from its start and its end, around a notice.
const CAP_SHARES: [f64; 2] = [0.7, 0.2];
const CAP_NOTICE: Tokens = Tokens(20);

/// By rule: the blocks that a thread has frozen, and those that it last put into its history.
#[derive(Default)]
pub(super) struct Snapshots {
    frozen: HashMap<usize, Vec<BlockId>>,
    appended: HashMap<usize, Vec<BlockId>>,
}

impl Snapshots {
    pub fn clear(&mut self) {
        *self = Snapshots::default();
    }
}

#[derive(Default)]
pub(super) struct Placed {
    pub head: Node,
    /// To go after the history, and stay there.
    pub with_turn: Vec<BlockId>,
    /// To go after the history, uncached.
    pub tail: Tokens,
    pub removed: Tokens,
    pub rearranged: bool,
    /// Whether the model gets an older version of a layer than it did.
    pub frozen: bool,
    /// Whether the head now has a layer that no other session shares.
    pub is_unshared: bool,
}

/// How a block is made of another, so that equal content stays equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Derived {
    Added { rule: usize },
    Part { of: BlockId, tokens: Tokens },
    Moved { of: BlockId, kind: Kind },
}

pub(super) struct Placer<'a> {
    rules: &'a [Place],
    matched: Vec<bool>,
    derived: HashMap<Derived, BlockId>,
}

impl<'a> Placer<'a> {
    pub fn new(rules: &'a [Place]) -> Placer<'a> {
        Placer {
            rules,
            matched: vec![false; rules.len()],
            derived: HashMap::default(),
        }
    }

    pub fn unmatched(&self) -> impl Iterator<Item = Warning> {
        let idle = self
            .rules
            .iter()
            .zip(&self.matched)
            .zip(1..)
            .filter(|((rule, matched), _)| !rule.optional && !**matched);
        idle.map(|((rule, _), number)| {
            let names: Vec<String> = rule
                .layers
                .iter()
                .map(ToString::to_string)
                .chain(rule.changes.iter().map(ToString::to_string))
                .collect();
            let message = format!(
                "place rule {number} ({}) matched no layer; `cachereplay layers` lists them",
                names.join(", ")
            );
            Warning::new(WarningKind::UnmatchedRule, message)
        })
    }

    /// A rule that names a layer goes before one that only gives its rate of change.
    fn rule_of(&self, block: &Block, trace: &Trace) -> Option<usize> {
        let layer = trace.layers.get(block.layer?);
        let matching = || (0..self.rules.len()).filter(|&rule| self.rules[rule].matches(layer));
        let named = matching().find(|&rule| !self.rules[rule].layers.is_empty());
        named.or_else(|| matching().next().filter(|_| block.kind != Kind::Tool))
    }

    pub fn place(
        &mut self,
        request: &Request,
        agent: Agent,
        window: Tokens,
        snapshots: &mut Snapshots,
        trace: &mut Trace,
    ) -> Placed {
        let recorded = trace.chains.between(Node::ROOT, request.prompt.head);
        let mut groups = vec![Vec::new(); self.rules.len()];
        // The blocks that stay put, with `None` for each place that a rule may fill.
        let (mut tools, mut system, mut settings) =
            (Vec::new(), Vec::new(), [Vec::new(), Vec::new(), Vec::new()]);
        for &id in &recorded {
            let block = trace.chains.block(id);
            let rule = self
                .rule_of(block, trace)
                .inspect(|&rule| groups[rule].push(id));
            match block.kind {
                Kind::Settings if !system.is_empty() => settings[2].push(id),
                Kind::Settings => settings[usize::from(!tools.is_empty())].push(id),
                Kind::Tool => tools.push(rule.is_none().then_some(id)),
                _ if rule.is_some_and(|rule| self.rules[rule].at != At::System) => {}
                _ => system.push(rule.is_none().then_some(id)),
            }
        }

        let mut placed = Placed::default();
        let [mut placed_tools, mut top, mut middle, mut end, mut prefill] =
            [const { Vec::new() }; 5];
        for (number, (rule, blocks)) in self.rules.iter().zip(groups).enumerate() {
            let frozen = snapshots
                .frozen
                .get(&number)
                .filter(|_| rule.refresh.holds(request.turn));
            let is_added = rule.add.is_some() && blocks.is_empty();
            placed.frozen |= frozen.is_some_and(|frozen| *frozen != blocks && !is_added);
            let blocks = match frozen {
                Some(frozen) => frozen.clone(),
                None => self.refreshed(number, blocks, snapshots, trace),
            };
            let chains = &mut trace.chains;
            self.matched[number] |= !blocks.is_empty();
            let is_made_anew =
                rule.refresh == Refresh::Request || (is_added && rule.refresh != Refresh::Live);
            placed.is_unshared |=
                is_made_anew && !blocks.is_empty() && !matches!(rule.at, At::Turn | At::Tail);
            let whole = size(&blocks, chains);
            let mut blocks = match rule.cap {
                _ if rule.omit_for_subagents && agent == Agent::Subagent => Vec::new(),
                Some(cap) => self.capped(blocks, cap.at(window), chains),
                None => blocks,
            };
            placed.removed += whole - size(&blocks, chains);
            if rule.sort {
                blocks.sort_by_key(|&block| {
                    chains
                        .block(block)
                        .content
                        .as_ref()
                        .map(|content| (content.label.clone(), content.text.clone()))
                });
            }
            placed_tools
                .extend(blocks.extract_if(.., |block| chains.block(*block).kind == Kind::Tool));
            match rule.at {
                At::Top => top.extend(blocks),
                At::System => middle.extend(blocks),
                At::End => end.extend(blocks),
                At::Prefill => prefill.extend(
                    blocks
                        .into_iter()
                        .map(|block| self.moved(block, Kind::Other, chains)),
                ),
                At::Tail => placed.tail += size(&blocks, chains),
                At::Turn => {
                    let last = snapshots.appended.get(&number);
                    if last.is_none_or(|last| request.turn && *last != blocks) {
                        placed.with_turn.extend(
                            blocks
                                .iter()
                                .map(|&block| self.moved(block, Kind::Human, chains)),
                        );
                        snapshots.appended.insert(number, blocks);
                    } else {
                        // A change in the middle of a turn has to wait for the next one.
                        placed.frozen |= last != Some(&blocks);
                    }
                }
            }
        }

        let [before_tools, before_system, before_messages] = settings;
        let (tools, system) = (filled(tools, placed_tools), filled(system, middle));
        let blocks = [
            before_tools,
            tools,
            before_system,
            top,
            system,
            end,
            before_messages,
            prefill,
        ]
        .concat();
        placed.rearranged =
            blocks != recorded || !placed.tail.is_zero() || !placed.with_turn.is_empty();
        placed.head = trace.chains.extend(Node::ROOT, blocks);
        placed
    }

    /// The content that a rule's layers have in this request.
    fn refreshed(
        &mut self,
        number: usize,
        mut blocks: Vec<BlockId>,
        snapshots: &mut Snapshots,
        trace: &mut Trace,
    ) -> Vec<BlockId> {
        let rule = &self.rules[number];
        let chains = &mut trace.chains;
        if let Some((tokens, name)) = rule
            .add
            .zip(rule.layers.first())
            .filter(|_| blocks.is_empty())
        {
            let changes = match rule.refresh {
                Refresh::Live => Changes::Never,
                Refresh::Request => Changes::Request,
                Refresh::Turn => Changes::Turn,
                Refresh::Session => Changes::Session,
            };
            let block = Block {
                opens: Boundary::Block,
                layer: Some(trace.layers.id(name, changes)),
                ..Block::opaque(Kind::System, tokens)
            };
            blocks.push(match rule.refresh {
                Refresh::Live => self.derive(Derived::Added { rule: number }, block, chains),
                _ => chains.add_block(block),
            });
        } else if rule.refresh == Refresh::Request {
            for id in &mut blocks {
                let block = chains.block(*id).clone();
                let name = block
                    .layer
                    .map(|layer| trace.layers.get(layer).name.clone());
                *id = chains.add_block(Block {
                    layer: name.map(|name| trace.layers.id(&name, Changes::Request)),
                    ..block
                });
            }
        }
        if matches!(rule.refresh, Refresh::Turn | Refresh::Session) {
            snapshots.frozen.insert(number, blocks.clone());
        }
        blocks
    }

    /// Each layer within `cap`, with its middle cut out.
    fn capped(&mut self, blocks: Vec<BlockId>, cap: Tokens, chains: &mut Chains) -> Vec<BlockId> {
        let layers: Vec<&[BlockId]> = blocks
            .chunk_by(|&a, &b| chains.block(a).layer == chains.block(b).layer)
            .collect();
        let mut kept = Vec::new();
        for layer in layers {
            let whole = size(layer, chains);
            let [start, end] = CAP_SHARES.map(|share| cap.times(share));
            let (cut_from, cut_to) = (start + CAP_NOTICE, whole - end);
            let mut offset = Tokens::ZERO;
            for &id in layer {
                let block = chains.block(id).clone();
                let lost = if whole > cap {
                    (offset + block.tokens).min(cut_to) - offset.max(cut_from)
                } else {
                    Tokens::ZERO
                };
                offset += block.tokens;
                let tokens = block.tokens - lost;
                if lost.is_zero() {
                    kept.push(id);
                } else if !tokens.is_zero() {
                    kept.push(self.derive(
                        Derived::Part { of: id, tokens },
                        Block { tokens, ..block },
                        chains,
                    ));
                }
            }
        }
        kept
    }

    fn moved(&mut self, of: BlockId, kind: Kind, chains: &mut Chains) -> BlockId {
        let block = Block {
            kind,
            opens: Boundary::Cut,
            ..chains.block(of).clone()
        };
        self.derive(Derived::Moved { of, kind }, block, chains)
    }

    fn derive(&mut self, how: Derived, block: Block, chains: &mut Chains) -> BlockId {
        *self
            .derived
            .entry(how)
            .or_insert_with(|| chains.add_block(block))
    }
}

fn size(blocks: &[BlockId], chains: &Chains) -> Tokens {
    blocks.iter().map(|&block| chains.block(block).tokens).sum()
}

/// `places`, with the empty ones filled from `blocks`. Any left over follow the last of those.
fn filled(places: Vec<Option<BlockId>>, blocks: Vec<BlockId>) -> Vec<BlockId> {
    let (last, mut blocks, mut all) = (
        places.iter().rposition(Option::is_none),
        blocks.into_iter(),
        Vec::new(),
    );
    for (index, place) in places.into_iter().enumerate() {
        all.extend(place.or_else(|| blocks.next()));
        if Some(index) == last {
            all.extend(&mut blocks);
        }
    }
    all.extend(blocks);
    all
}
