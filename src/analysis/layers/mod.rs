//! The layers that a strategy can select, and how each behaves, within each prompt.

mod file;

pub use file::layer_file;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::Selection;
use crate::trace::{BlockId, Boundary, Changes, Kind, LayerId, Name, Node, Numbering, Trace};
use crate::units::Tokens;

/// How much of a first or last line is shown.
const SHOWN_CHARS: usize = 60;

#[derive(Debug, Serialize)]
pub struct Layout {
    /// In order of first use.
    pub prompts: Vec<PromptUse>,
    /// By prompt, and then in prompt order.
    pub layers: Vec<LayerUse>,
    /// The layers as a layer file.
    #[serde(skip)]
    pub file: String,
}

#[derive(Debug, Serialize)]
pub struct PromptUse {
    pub name: Name,
    pub requests: usize,
}

#[derive(Debug, Serialize)]
pub struct LayerUse {
    pub prompt: Name,
    pub name: Name,
    pub changes: Changes,
    /// The mean, over the requests that have it.
    pub tokens: Tokens,
    pub requests: usize,
    /// How many different contents it had.
    pub versions: usize,
    /// A layer file forbids freezing it.
    pub fresh: bool,
    /// A layer file forbids moving it.
    pub pinned: bool,
    /// The other names by which presets select it.
    pub roles: Vec<Name>,
    /// Its first and last line in the first request that has it, if text was asked for.
    pub begins: Option<String>,
    pub ends: Option<String>,
}

/// What has been seen of one layer of one prompt.
struct Tally {
    layer: LayerId,
    tokens: Tokens,
    requests: usize,
    first: Vec<BlockId>,
    versions: HashSet<Vec<BlockId>>,
}

pub fn layers(selection: &Selection<'_>, show_text: bool) -> Layout {
    let trace = selection.trace;
    let mut names = Numbering::default();
    let mut prompts: Vec<(PromptUse, Tallies)> = Vec::new();
    for (head, requests) in heads(selection) {
        let prompt = trace.layers.prompt(head);
        let name = prompt.map_or_else(|| "unknown".into(), |prompt| prompt.name.clone());
        let number = names.of(name.clone()) as usize;
        if number == prompts.len() {
            prompts.push((PromptUse { name, requests: 0 }, Tallies::default()));
        }
        let (prompt, tallies) = &mut prompts[number];
        prompt.requests += requests;
        tallies.add(head, requests, trace);
    }
    prompts.retain(|(_, tallies)| !tallies.by_layer.is_empty());
    let layers = prompts.iter().flat_map(|(prompt, tallies)| {
        let describe = move |tally| describe(tally, &prompt.name, show_text, trace);
        tallies.in_order().map(describe)
    });
    Layout {
        layers: layers.collect(),
        prompts: prompts.into_iter().map(|(prompt, _)| prompt).collect(),
        file: layer_file(selection),
    }
}

/// The distinct heads in order of first use, each with how many requests have it.
fn heads(selection: &Selection<'_>) -> Vec<(Node, usize)> {
    let all = selection.requests().map(|(_, it)| it.whole_prompt().head);
    let mut uses: HashMap<Node, usize> = HashMap::default();
    for head in all.clone() {
        *uses.entry(head).or_default() += 1;
    }
    all.filter_map(|head| uses.remove_entry(&head)).collect()
}

/// The layers of one prompt, as a linked list in prompt order.
#[derive(Default)]
struct Tallies {
    by_layer: HashMap<LayerId, Tally>,
    /// The layer that follows each, and under `None` the first.
    next: HashMap<Option<LayerId>, LayerId>,
}

impl Tallies {
    /// Adds a head that so many `requests` have. A layer that is new goes after the one before it.
    fn add(&mut self, head: Node, requests: usize, trace: &Trace) {
        let mut before = None;
        for (layer, blocks) in layers_of(head, trace) {
            let tally = self.by_layer.entry(layer).or_insert_with(|| {
                if let Some(after) = self.next.insert(before, layer) {
                    self.next.insert(Some(layer), after);
                }
                Tally {
                    layer,
                    tokens: Tokens::ZERO,
                    requests: 0,
                    first: blocks.clone(),
                    versions: HashSet::default(),
                }
            });
            before = Some(layer);
            let sizes = blocks.iter().map(|&id| trace.chains.block(id).tokens);
            tally.tokens += sizes.sum::<Tokens>().times(requests as f64);
            tally.requests += requests;
            tally.versions.insert(blocks);
        }
    }

    fn in_order(&self) -> impl Iterator<Item = &Tally> {
        let layers = std::iter::successors(self.next.get(&None), |&&it| self.next.get(&Some(it)));
        layers.map(|layer| &self.by_layer[layer])
    }
}

/// The blocks of each layer of a head, in order of first appearance.
fn layers_of(head: Node, trace: &Trace) -> Vec<(LayerId, Vec<BlockId>)> {
    let mut numbers = Numbering::default();
    let mut layers: Vec<(LayerId, Vec<BlockId>)> = Vec::new();
    for id in trace.chains.between(Node::ROOT, head) {
        if let Some(layer) = trace.chains.block(id).layer {
            match layers.get_mut(numbers.of(layer) as usize) {
                Some((_, blocks)) => blocks.push(id),
                None => layers.push((layer, vec![id])),
            }
        }
    }
    layers
}

fn describe(tally: &Tally, prompt: &Name, show_text: bool, trace: &Trace) -> LayerUse {
    let layer = trace.layers.get(tally.layer);
    let text = if show_text {
        text_of(&tally.first, trace)
    } else {
        String::new()
    };
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    LayerUse {
        prompt: prompt.clone(),
        name: layer.name.clone(),
        changes: layer.changes,
        tokens: tally.tokens.times(1.0 / tally.requests as f64),
        requests: tally.requests,
        versions: tally.versions.len(),
        fresh: layer.fresh,
        pinned: layer.pinned,
        roles: layer.roles.clone(),
        begins: lines().next().map(beginning),
        ends: lines().next_back().map(ending),
    }
}

/// The text of some blocks, as far as the log has it. A tool stands as its name.
fn text_of(blocks: &[BlockId], trace: &Trace) -> String {
    let mut text = String::new();
    for block in blocks.iter().map(|&id| trace.chains.block(id)) {
        let Some(content) = &block.content else {
            continue;
        };
        if block.opens != Boundary::Cut || block.kind == Kind::Tool {
            text.push('\n');
        }
        text.push_str(match (&content.label, content.prose()) {
            (Some(name), Some(_)) if block.kind == Kind::Tool => name,
            (_, prose) => prose.unwrap_or_default(),
        });
    }
    text
}

fn beginning(line: &str) -> String {
    match line.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    }
}

fn ending(line: &str) -> String {
    match line.char_indices().nth_back(SHOWN_CHARS - 1) {
        Some((cut @ 1.., _)) => format!("…{}", &line[cut..]),
        _ => line.to_owned(),
    }
}
