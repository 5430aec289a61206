//! Where the search may put each layer of the system prompt.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::analysis::Selection;
use crate::strategy::Effect;
use crate::trace::{BlockId, Changes, Kind, Layer, LayerId, Node, ThreadId, Trace};
use crate::units::Tokens;

/// A layer of at most this size is a clock or a status line, and not material for an answer.
const ONE_LINE: Tokens = Tokens(50);
/// A memory is added to or corrected. Text that loses more than this share when it changes is
/// looked up anew.
const MOST_AMENDED: f64 = 0.25;
/// The beginnings of the words in a layer's name that say what it holds.
const RETRIEVAL_WORDS: &str = "article chunk citation doc evidence excerpt faq kb knowledge passage \
    rag recall reference relevant result retriev search snippet source";
const MEMORY_WORDS: &str = "memor remember";
/// Each layer that is placed on its own costs several replays, so only the largest are.
const MOST_PLACED_APART: usize = 8;

/// A layer, and how it behaved in the logs.
#[derive(Clone, Debug)]
pub struct Section {
    pub id: LayerId,
    pub layer: Layer,
    /// Whether a layer with another rate of change has the same name.
    shares_name: bool,
    /// Its tokens, summed over all requests.
    weight: Tokens,
    largest: Tokens,
    /// How many later messages from a person it came with, and at how many of those it was new.
    turns: usize,
    changes_at_turns: usize,
    changes_in_tool_loops: usize,
    /// Summed over its changes: the tokens that it had before, and those of them that were dropped.
    before_changes: Tokens,
    dropped: Tokens,
    /// Whether a planner is to apply the strategy, and would get this layer in calls without a session.
    pub lacks_session: bool,
}

/// What is done with one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    InSystem,
    AtTail,
    WithTurn,
    Frozen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Whether layers go in order of how often they change.
    pub tiered: bool,
    /// By section.
    pub placements: Vec<Placement>,
    pub sorted_tools: bool,
    pub forks: bool,
}

/// The layers of the system prompt, in the order in which they first appear.
pub fn sections(selection: &Selection<'_>, only_plannable: bool) -> Vec<Section> {
    let trace = selection.trace;
    let unnamed = unnamed_sessions(trace);
    let mut sections: Vec<Section> = Vec::new();
    let mut places: HashMap<LayerId, usize> = HashMap::default();
    for (_, request) in selection.requests() {
        let now = contents(trace, request.prompt.head);
        let before = trace
            .parent(request)
            .filter(|parent| parent.thread == request.thread)
            .map(|parent| contents(trace, parent.prompt.head));
        for (id, blocks) in &now {
            let place = *places.entry(*id).or_insert_with(|| {
                sections.push(Section::new(*id, trace));
                sections.len() - 1
            });
            let section = &mut sections[place];
            let tokens = blocks.iter().map(|&it| trace.chains.block(it).tokens).sum();
            section.lacks_session |= only_plannable && unnamed.contains(&request.thread);
            section.weight += tokens;
            section.largest = section.largest.max(tokens);
            let Some(before) = &before else { continue };
            let old = before.iter().find(|old| old.0 == *id);
            let old = old.map_or(&[][..], |(_, old)| old);
            let is_new = old != blocks;
            if is_new {
                section.note_change(old, blocks, trace);
            }
            if request.turn {
                section.turns += 1;
                section.changes_at_turns += usize::from(is_new);
            } else {
                section.changes_in_tool_loops += usize::from(is_new);
            }
        }
    }
    let mut namesakes: HashMap<_, usize> = HashMap::default();
    for section in &sections {
        *namesakes.entry(section.layer.name.clone()).or_default() += 1;
    }
    for section in &mut sections {
        section.shares_name = namesakes[&section.layer.name] > 1;
    }
    sections
}

/// The threads whose calls named no session. Each was inferred from its messages, and is called after
/// its first request, with `#2` and so on where that id recurs.
fn unnamed_sessions(trace: &Trace) -> HashSet<ThreadId> {
    let named_after = trace.requests.iter().filter(|request| {
        let rest = trace.thread(request).session.strip_prefix(&*request.id);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
    });
    named_after.map(|request| request.thread).collect()
}

/// The blocks of each layer in a head, the tools aside.
fn contents(trace: &Trace, head: Node) -> Vec<(LayerId, Vec<BlockId>)> {
    let mut layers: Vec<(LayerId, Vec<BlockId>)> = Vec::new();
    for id in trace.chains.between(Node::ROOT, head) {
        let block = trace.chains.block(id);
        let Some(layer) = block.layer else { continue };
        if block.kind == Kind::Tool || *trace.layers.get(layer).name == *Layer::TOOLS {
            continue;
        }
        match layers.iter_mut().rfind(|known| known.0 == layer) {
            Some((_, blocks)) => blocks.push(id),
            None => layers.push((layer, vec![id])),
        }
    }
    layers
}

impl Section {
    fn new(id: LayerId, trace: &Trace) -> Section {
        Section {
            id,
            layer: trace.layers.get(id).clone(),
            shares_name: false,
            weight: Tokens::ZERO,
            largest: Tokens::ZERO,
            turns: 0,
            changes_at_turns: 0,
            changes_in_tool_loops: 0,
            before_changes: Tokens::ZERO,
            dropped: Tokens::ZERO,
            lacks_session: false,
        }
    }

    fn note_change(&mut self, old: &[BlockId], new: &[BlockId], trace: &Trace) {
        let kept = HashSet::from_iter(new);
        for id in old {
            let tokens = trace.chains.block(*id).tokens;
            self.before_changes += tokens;
            if !kept.contains(id) {
                self.dropped += tokens;
            }
        }
    }

    /// Its name in a sentence.
    pub fn title(&self) -> String {
        if self.shares_name && !self.layer.changes.is_stable() {
            format!("{} (per {})", self.layer.name, self.layer.changes)
        } else {
            self.layer.name.to_string()
        }
    }

    pub fn is_volatile(&self) -> bool {
        self.layer.changes >= Changes::Turn
    }

    /// Whether its name or role has a word that begins with one of the `beginnings`.
    fn is_named_for(&self, beginnings: &str) -> bool {
        let names = self.layer.roles.iter().chain([&self.layer.name]);
        let names = Vec::from_iter(names.map(|name| name.to_lowercase()));
        let mut words = names
            .iter()
            .flat_map(|name| name.split(|c: char| !c.is_alphabetic()));
        words.any(|word| beginnings.split(' ').any(|it| word.starts_with(it)))
    }

    /// Whether it was looked up for a question, by its name or by how it changes.
    fn is_retrieved(&self) -> bool {
        let follows_questions = self.changes_at_turns * 2 > self.turns;
        let is_replaced = self.dropped > self.before_changes.times(MOST_AMENDED)
            && !self.is_named_for(MEMORY_WORDS);
        self.is_named_for(RETRIEVAL_WORDS)
            || (self.largest > ONE_LINE && (follows_questions || is_replaced))
    }

    /// Retrieved text is never a candidate, since later questions would get an earlier one's.
    pub fn may_freeze(&self) -> bool {
        self.is_volatile() && !self.layer.fresh && !self.is_retrieved() && !self.lacks_session
    }

    /// Whether sending it with the person's message would hold back changes until the next one.
    pub fn lags_with_turn(&self) -> bool {
        self.changes_in_tool_loops > 0
    }

    /// The placements that do no more than `allowed`, mildest first.
    pub fn placements(&self, allowed: Effect) -> Vec<Placement> {
        let mut placements = vec![Placement::InSystem];
        if self.is_volatile() && !self.layer.pinned {
            placements.push(Placement::AtTail);
            let may_lag = allowed >= Effect::Freezes && self.may_freeze();
            if !self.lacks_session && (!self.lags_with_turn() || may_lag) {
                placements.push(Placement::WithTurn);
            }
        }
        if allowed >= Effect::Freezes && self.may_freeze() {
            placements.push(Placement::Frozen);
        }
        placements
    }

    /// The keys of a `place` rule that select it.
    fn selector(&self) -> String {
        let name = toml::Value::from(&*self.layer.name);
        if self.shares_name {
            format!("layers = [{name}]\nchanges = [\"{}\"]", self.layer.changes)
        } else {
            format!("layers = [{name}]")
        }
    }
}

/// The places in `sections` of the layers that are worth placing one by one.
pub fn largest_volatile(sections: &[Section]) -> Vec<usize> {
    let mut places: Vec<usize> = (0..sections.len()).collect();
    places.retain(|&place| sections[place].is_volatile());
    places.sort_by_key(|&place| Reverse(sections[place].weight));
    places.truncate(MOST_PLACED_APART);
    places
}

impl Layout {
    pub fn recorded(sections: &[Section]) -> Layout {
        Layout {
            tiered: false,
            placements: vec![Placement::InSystem; sections.len()],
            sorted_tools: false,
            forks: false,
        }
    }

    pub fn with(&self, place: usize, placement: Placement) -> Layout {
        let mut changed = self.clone();
        changed.placements[place] = placement;
        changed
    }

    /// The sections that have a placement.
    pub fn placed<'a>(
        &'a self,
        sections: &'a [Section],
        placement: Placement,
    ) -> impl Iterator<Item = &'a Section> {
        let all = sections.iter().zip(&self.placements);
        all.filter(move |(_, own)| **own == placement)
            .map(|(section, _)| section)
    }

    /// Every section with its placement, in the order in which it is sent. No layer passes a pinned
    /// one, so each stretch between two pinned layers is sorted by itself.
    pub fn in_order<'a>(&self, sections: &'a [Section]) -> Vec<(&'a Section, Placement)> {
        let mut all: Vec<_> = sections.iter().zip(self.placements.clone()).collect();
        if self.tiered {
            for stretch in all.split_mut(|(section, _)| section.layer.pinned) {
                stretch.sort_by_key(|&(section, placement)| match placement {
                    Placement::Frozen => (Changes::Session, 1),
                    _ => (
                        section.layer.changes,
                        section.changes_at_turns + section.changes_in_tool_loops,
                    ),
                });
            }
        }
        all
    }

    /// The bodies of its `place` rules.
    pub fn rules(&self, sections: &[Section]) -> Vec<String> {
        let mut rules = Vec::new();
        if self.sorted_tools {
            rules.push("layers = [\"tools\"]\nsort = true".to_owned());
        }
        for (section, placement) in self.in_order(sections) {
            let how = match placement {
                Placement::InSystem if !self.tiered || section.layer.pinned => continue,
                Placement::InSystem => "",
                Placement::AtTail => "\nat = \"tail\"",
                Placement::WithTurn => "\nat = \"turn\"",
                Placement::Frozen => "\nrefresh = \"session\"",
            };
            rules.push(section.selector() + how);
        }
        rules
    }

    /// What to change, in plain words.
    pub fn steps(&self, sections: &[Section]) -> Vec<String> {
        let mut steps = Vec::new();
        if self.sorted_tools {
            steps.push("Sort the tools by name.".to_owned());
        }
        if self.tiered {
            let mut staying = self.in_order(sections);
            staying.retain(|(_, it)| matches!(it, Placement::InSystem | Placement::Frozen));
            let names = titles(staying.into_iter().map(|(section, _)| section));
            steps.push(format!(
                "Order the system prompt by how often its parts change: {names}."
            ));
        }
        let at_tail = titles(self.placed(sections, Placement::AtTail));
        if !at_tail.is_empty() {
            steps.push(format!(
                "Take {at_tail} out of the system prompt. Send that text at the very end of each \
                 request, after the last marker, and keep it out of the history."
            ));
        }
        for section in self.placed(sections, Placement::WithTurn) {
            let catch = if section.lags_with_turn() {
                " A change during a tool loop then waits for the next message."
            } else {
                ""
            };
            steps.push(format!(
                "Take {} out of the system prompt. When it has changed, append it to the person's \
                 message, and leave earlier versions in the history.{catch}",
                section.title()
            ));
        }
        for section in self.placed(sections, Placement::Frozen) {
            steps.push(format!(
                "Freeze {} for the length of a session. The model then misses its later changes.",
                section.title()
            ));
        }
        if self.forks {
            steps.push(
                "Fork subagents from their parent's prompt. They then see its history too."
                    .to_owned(),
            );
        }
        steps
    }
}

fn titles<'a>(sections: impl Iterator<Item = &'a Section>) -> String {
    Vec::from_iter(sections.map(Section::title)).join(", ")
}
