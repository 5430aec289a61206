//! Putting the layers of a prompt's head where the `place` rules say.

use foldhash::HashMap;

use super::selection::Selector;
use super::snapshots::{Appended, Snapshots};
use crate::strategy::assembly::{At, Place, Refresh};
use crate::trace::{
    Agent, Block, BlockId, Boundary, Chains, Changes, Kind, Layers, Node, Prefix, Trace,
};
use crate::units::Tokens;
use crate::warning::Warning;

/// A layer over its cap keeps these shares of the cap from its start and its end, around a notice.
const CAP_SHARES: [f64; 2] = [0.7, 0.2];
const CAP_NOTICE: Tokens = Tokens(20);

/// A request, as far as the place of its layers depends on it.
pub(crate) struct Sending {
    pub prompt: Prefix,
    /// The part of its history that later requests have too.
    pub lasting_history: Node,
    pub is_turn: bool,
    pub agent: Agent,
    pub window: Tokens,
}

#[derive(Default)]
pub(crate) struct Placed {
    pub head: Node,
    /// To go after the history, and stay there.
    pub with_turn: Vec<BlockId>,
    /// To go after the history, uncached.
    pub tail: Vec<BlockId>,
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

pub(crate) struct Placer<'a> {
    rules: &'a [Place],
    selector: Selector<'a>,
    derived: HashMap<Derived, BlockId>,
}

/// The parts of a head as it is put together. `None` is a place that a rule's blocks may fill.
#[derive(Default)]
struct Parts {
    settings_before_tools: Vec<BlockId>,
    tools: Vec<Option<BlockId>>,
    placed_tools: Vec<BlockId>,
    settings_before_system: Vec<BlockId>,
    top: Vec<BlockId>,
    system: Vec<Option<BlockId>>,
    placed_system: Vec<BlockId>,
    end: Vec<BlockId>,
    settings_before_messages: Vec<BlockId>,
    prefill: Vec<BlockId>,
}

impl Parts {
    fn into_blocks(self) -> Vec<BlockId> {
        [
            self.settings_before_tools,
            filled(self.tools, self.placed_tools),
            self.settings_before_system,
            self.top,
            filled(self.system, self.placed_system),
            self.end,
            self.settings_before_messages,
            self.prefill,
        ]
        .concat()
    }
}

impl<'a> Placer<'a> {
    pub fn new(rules: &'a [Place]) -> Placer<'a> {
        Placer {
            rules,
            selector: Selector::new(rules),
            derived: HashMap::default(),
        }
    }

    /// What a user should know of how the rules applied to the `recorded` trace.
    pub fn warnings(&self, recorded: &Trace) -> Vec<Warning> {
        self.selector.warnings(&recorded.layers)
    }

    /// Those of the warnings that say what was done against a layer file.
    pub fn overruled(&self) -> Vec<Warning> {
        self.selector.overruled()
    }

    pub fn place(
        &mut self,
        request: &Sending,
        snapshots: &mut Snapshots,
        chains: &mut Chains,
        layers: &mut Layers,
    ) -> Placed {
        let recorded = chains.between(Node::ROOT, request.prompt.head);
        let prompt = layers.prompt(request.prompt.head);
        let prompt = prompt.map(|prompt| prompt.name.clone());
        let (mut parts, groups) = self.taken_apart(&recorded, chains, layers);
        let mut placed = Placed::default();
        for (number, (rule, current)) in self.rules.iter().zip(groups).enumerate() {
            let key = (number, prompt.clone());
            let is_added = rule.add.is_some() && current.is_empty();
            let blocks = match snapshots.frozen.get(&key) {
                Some(frozen) if rule.refresh.holds(request.is_turn) => {
                    if *frozen != current && !is_added {
                        placed.frozen = true;
                        self.selector
                            .note_held_back(frozen, &current, chains, layers);
                    }
                    frozen.clone()
                }
                _ => self.refreshed(number, current, chains, layers),
            };
            if matches!(rule.refresh, Refresh::Turn | Refresh::Session) {
                snapshots.frozen.insert(key.clone(), blocks.clone());
            }
            let is_made_anew =
                rule.refresh == Refresh::Request || (is_added && rule.refresh != Refresh::Live);
            placed.is_unshared |=
                is_made_anew && !blocks.is_empty() && !matches!(rule.at, At::Turn | At::Tail);
            let whole = size(&blocks, chains);
            let mut blocks = match rule.cap {
                _ if rule.omit_for_subagents && request.agent == Agent::Subagent => Vec::new(),
                Some(cap) => self.capped(blocks, cap.at(request.window), chains),
                None => blocks,
            };
            placed.removed += whole - size(&blocks, chains);
            if rule.sort {
                blocks.sort_by_key(|&block| {
                    let content = chains.block(block).content.as_ref();
                    content.map(|content| (content.label.clone(), content.text.clone()))
                });
            }
            let tools = blocks.extract_if(.., |block| chains.block(*block).kind == Kind::Tool);
            parts.placed_tools.extend(tools);
            match rule.at {
                At::Top => parts.top.extend(blocks),
                At::System => parts.placed_system.extend(blocks),
                At::End => parts.end.extend(blocks),
                At::Prefill => parts
                    .prefill
                    .extend(self.moved(&blocks, Kind::Other, chains)),
                At::Tail => placed.tail.extend(blocks),
                At::Turn => {
                    let history = request.prompt.history;
                    let last = snapshots.appended.get(&key);
                    match last.filter(|last| chains.begins_so_far(last.after, history)) {
                        Some(last) if last.blocks == blocks => {}
                        // A change in the middle of a turn has to wait for the next one.
                        Some(last) if !request.is_turn => {
                            placed.frozen = true;
                            self.selector
                                .note_held_back(&last.blocks, &blocks, chains, layers);
                        }
                        _ => {
                            let moved = self.moved(&blocks, Kind::Human, chains);
                            placed.with_turn.extend(moved);
                            let after = request.lasting_history;
                            snapshots.appended.insert(key, Appended { blocks, after });
                        }
                    }
                }
            }
        }

        let blocks = parts.into_blocks();
        self.selector.note_moves(&recorded, &blocks, chains, layers);
        placed.rearranged =
            blocks != recorded || !placed.tail.is_empty() || !placed.with_turn.is_empty();
        placed.head = chains.extend(Node::ROOT, blocks);
        placed
    }

    /// The blocks of a head that stay put, and those that each rule takes.
    fn taken_apart(
        &mut self,
        head: &[BlockId],
        chains: &Chains,
        layers: &Layers,
    ) -> (Parts, Vec<Vec<BlockId>>) {
        let mut parts = Parts::default();
        let mut groups = vec![Vec::new(); self.rules.len()];
        for &id in head {
            let block = chains.block(id);
            let rule = self.selector.rule_of(block, layers);
            if let Some(rule) = rule {
                groups[rule].push(id);
            }
            let stays = rule.is_none().then_some(id);
            match block.kind {
                Kind::Settings if !parts.system.is_empty() => {
                    parts.settings_before_messages.push(id);
                }
                Kind::Settings if !parts.tools.is_empty() => parts.settings_before_system.push(id),
                Kind::Settings => parts.settings_before_tools.push(id),
                Kind::Tool => parts.tools.push(stays),
                _ if rule.is_some_and(|rule| self.rules[rule].at != At::System) => {}
                _ => parts.system.push(stays),
            }
        }
        (parts, groups)
    }

    /// The content that a rule's layers have in this request, where they are not frozen.
    fn refreshed(
        &mut self,
        number: usize,
        mut blocks: Vec<BlockId>,
        chains: &mut Chains,
        layers: &mut Layers,
    ) -> Vec<BlockId> {
        let rule = &self.rules[number];
        if blocks.is_empty()
            && let Some((tokens, name)) = rule.add.zip(rule.layers.first())
        {
            let changes = match rule.refresh {
                Refresh::Live => Changes::Never,
                Refresh::Request => Changes::Request,
                Refresh::Turn => Changes::Turn,
                Refresh::Session => Changes::Session,
            };
            let block = Block {
                opens: Boundary::Block,
                layer: Some(layers.id(name, changes)),
                ..Block::opaque(Kind::System, tokens)
            };
            blocks.push(match rule.refresh {
                Refresh::Live => self.derive(Derived::Added { rule: number }, block, chains),
                _ => chains.add_block(block),
            });
        } else if rule.refresh == Refresh::Request {
            for id in &mut blocks {
                let block = chains.block(*id).clone();
                let name = block.layer.map(|it| layers.get(it).name.clone());
                *id = chains.add_block(Block {
                    layer: name.map(|name| layers.id(&name, Changes::Request)),
                    ..block
                });
            }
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
            let cut_from = start + CAP_NOTICE;
            let cut_to = whole - end;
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

    /// The same text, as part of a message of some `kind`.
    fn moved(&mut self, blocks: &[BlockId], kind: Kind, chains: &mut Chains) -> Vec<BlockId> {
        let moved = |&of: &BlockId| {
            let block = Block {
                kind,
                opens: Boundary::Cut,
                ..chains.block(of).clone()
            };
            self.derive(Derived::Moved { of, kind }, block, chains)
        };
        blocks.iter().map(moved).collect()
    }

    fn derive(&mut self, how: Derived, block: Block, chains: &mut Chains) -> BlockId {
        *self
            .derived
            .entry(how)
            .or_insert_with(|| chains.add_block(block))
    }
}

pub(super) fn size(blocks: &[BlockId], chains: &Chains) -> Tokens {
    blocks.iter().map(|&block| chains.block(block).tokens).sum()
}

/// `places`, with the empty ones filled from `blocks`. Any left over follow the last of those.
fn filled(places: Vec<Option<BlockId>>, blocks: Vec<BlockId>) -> Vec<BlockId> {
    let last = places.iter().rposition(Option::is_none);
    let mut blocks = blocks.into_iter();
    let mut all = Vec::new();
    for (index, place) in places.into_iter().enumerate() {
        all.extend(place.or_else(|| blocks.next()));
        if Some(index) == last {
            all.extend(&mut blocks);
        }
    }
    all.extend(blocks);
    all
}
