//! Finding the prompts of a log, and the layers of each, by their place in the text.
//!
//! | Step | Works out |
//! |---|---|
//! | [`survey`], [`mod@line`] | The distinct system prompts, as lines, and who sent each |
//! | [`prompts`] | Which of them are versions of one prompt |
//! | [`template`], [`sections`] | The sections that its headings, tags and a [layer file](rules) mark |
//! | [`align`], [`cells`] | Within a section, which places change, and at what [`rate`] |
//! | [`parts`], [`found`] | Which places belong together, and their names |
//!
//! [`single`] finds the same layers again in one prompt, which is all that a planner sees.

mod align;
mod cells;
mod found;
mod line;
mod parts;
mod prompts;
mod rate;
mod rules;
mod sections;
pub(in crate::infer) mod single;
mod survey;
mod template;

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use found::{Found, FoundLayers, Source};
use line::Opens;
use prompts::Prompt;
pub(crate) use rules::LayerRules;
use survey::{LineId, Survey};

use crate::read::{Body, ContentStore, List, MarkedFragment};
use crate::trace::{Agent, Changes, Layer, LayerId, Layers, Name, PromptName, Trace};

/// A list of tools or a system prompt, as runs of parts that are each to be one block.
pub(super) struct Layered {
    pub parts: Vec<MarkedFragment>,
    pub runs: Vec<(Range<usize>, LayerId)>,
}

/// The layers of every system prompt of a log.
pub(super) struct Layouts {
    survey: Survey,
    versions: HashMap<List, Layout>,
    /// The pairs of lines between which a layer ends in any version.
    borders: HashSet<[LineId; 2]>,
}

struct Layout {
    version: usize,
    prompt: PromptName,
    /// Each layer, and how many lines it has here.
    runs: Vec<(LayerId, u32)>,
}

pub(super) fn discover(
    trace: &mut Trace,
    bodies: &[(usize, Box<Body>)],
    continues: &[bool],
    store: &ContentStore,
    rules: &LayerRules,
) -> Layouts {
    let survey = Survey::of(trace, bodies, continues, store);
    let heading_rules = Vec::from_iter(survey.lines.iter().map(|it| rules.of_heading(it.text())));
    let prompts = prompts::find(&survey);
    let found = Vec::from_iter(prompts.iter().map(|prompt| {
        let outline = sections::find(prompt, &survey, rules, &heading_rules);
        found::find(prompt, &outline, &survey, rules)
    }));
    let names = prompt_names(&prompts, &found, &survey, trace);

    let mut registry = Registry::new(&found, rules);
    let mut versions = HashMap::default();
    let mut borders = HashSet::default();
    for ((prompt, found), name) in prompts.iter().zip(&found).zip(names) {
        let ids = found.layers.iter();
        let ids = Vec::from_iter(ids.map(|layer| registry.add(layer, &mut trace.layers)));
        for (&version, runs) in prompt.versions.iter().zip(&found.runs) {
            let lines = survey.lines_of(version);
            let mut start = 0;
            for &(_, length) in runs {
                borders.extend(lines[..start].last().map(|&before| [before, lines[start]]));
                start += length as usize;
            }
            let layout = Layout {
                version,
                prompt: name.clone(),
                runs: Vec::from_iter(runs.iter().map(|&(it, lines)| (ids[it as usize], lines))),
            };
            versions.insert(survey.versions[version].list, layout);
        }
    }
    let warnings = rules.unmatched(|rule| registry.matched.contains(&rule));
    trace.warnings.extend(warnings);
    Layouts {
        survey,
        versions,
        borders,
    }
}

impl Layouts {
    pub fn prompt(&self, system: List) -> PromptName {
        self.versions[&system].prompt.clone()
    }

    /// Whether a block ends between two lines depends on those lines alone. Equal text is thus cut
    /// alike wherever it stands, and prompts that begin alike have equal blocks up to where they part.
    pub fn system(&self, list: List, store: &ContentStore) -> Layered {
        let layout = &self.versions[&list];
        let lines = self.survey.lines_of(layout.version);
        let joins = |&before: &LineId, &next: &LineId| {
            let line = self.survey.line(next);
            !self.borders.contains(&[before, next])
                && line.opens != Opens::Block
                && line.label().is_none()
                && line.requests == self.survey.line(before).requests
        };
        let mut runs = Vec::new();
        let mut start = 0;
        for &(layer, length) in &layout.runs {
            for block in lines[start..][..length as usize].chunk_by(joins) {
                runs.push((start..start + block.len(), layer));
                start += block.len();
            }
        }
        Layered {
            parts: store.parts(list),
            runs,
        }
    }
}

/// Each tool is a block of its own.
pub(super) fn tools(list: List, store: &ContentStore, layers: &mut Layers) -> Layered {
    let parts = store.parts(list);
    let run = |place: usize| (place..place + 1, layers.id(Layer::TOOLS, Changes::Never));
    Layered {
        runs: (0..parts.len()).map(run).collect(),
        parts,
    }
}

/// Turns the layers of each prompt into those of the trace.
struct Registry<'a> {
    rules: &'a LayerRules,
    /// A name that a user gave is one layer in all prompts, which changes as often as in any.
    given: HashMap<&'a Name, Changes>,
    matched: HashSet<usize>,
    registered: HashSet<LayerId>,
}

impl<'a> Registry<'a> {
    fn new(found: &'a [FoundLayers], rules: &'a LayerRules) -> Registry<'a> {
        let mut given: HashMap<&Name, Changes> = HashMap::default();
        for layer in found.iter().flat_map(|prompt| &prompt.layers) {
            if layer.source == Source::Label {
                let changes = given.entry(&layer.name).or_insert(layer.changes);
                *changes = layer.changes.max(*changes);
            }
        }
        // Tools are the same layer whether a body lists them or a layered log names them.
        given.retain(|name, _| ***name != *Layer::TOOLS);
        Registry {
            rules,
            given,
            matched: HashSet::default(),
            registered: HashSet::default(),
        }
    }

    fn add(&mut self, found: &Found, layers: &mut Layers) -> LayerId {
        let index = match found.source {
            Source::Rule(index) => Some(index),
            _ => self.rules.of_found(&found.name),
        };
        self.matched.extend(index);
        let rule = index.map(|index| self.rules.get(index));
        let measured = match found.source {
            Source::Label => self.given.get(&found.name).map_or(Changes::Never, |it| *it),
            _ => found.changes,
        };
        let name = rule.map_or(&found.name, |rule| &rule.name);
        let id = layers.id(name, rule.and_then(|it| it.changes).unwrap_or(measured));
        if let Some(rule) = rule {
            layers.restrict(id, rule.fresh, rule.pinned);
        }
        for role in &found.roles {
            layers.add_role(id, role);
        }
        let layer = layers.get_mut(id);
        layer.is_quoted |= found.source == Source::Title && rule.is_none();
        if self.registered.insert(id) {
            layer.heading = found.heading.clone();
        } else if layer.heading != found.heading {
            layer.heading = None;
        }
        id
    }
}

/// A prompt is named after the agent that the log says sent it. Otherwise the main agent's prompt with
/// most tokens is `main`, and the others go by a title or label that no other prompt has.
fn prompt_names(
    prompts: &[Prompt],
    found: &[FoundLayers],
    survey: &Survey,
    trace: &Trace,
) -> Vec<PromptName> {
    let mut uses: HashMap<&Name, usize> = HashMap::default();
    for prompt in found {
        for name in HashSet::from_iter(prompt.layers.iter().map(|layer| &layer.name)) {
            *uses.entry(name).or_default() += 1;
        }
    }
    let is_main = |&index: &usize| {
        prompts[index].sendings[0].agent == Agent::Main && !found[index].layers.is_empty()
    };
    let mains = (0..prompts.len()).rev().filter(is_main);
    let main = mains.max_by_key(|&index| prompts[index].tokens_sent(survey));
    let mut taken: HashMap<Name, usize> = HashMap::default();
    let name = |(index, (prompt, found)): (usize, (&Prompt, &FoundLayers))| {
        let mut agents = prompt
            .sendings
            .iter()
            .map(|it| &trace.threads[it.thread].branch);
        let first = agents.next().and_then(Option::as_ref);
        let agent = first.filter(|&first| agents.all(|other| other.as_ref() == Some(first)));
        let is_own = |layer: &&Found| {
            layer.source != Source::Role && layer.changes.is_stable() && uses[&layer.name] == 1
        };
        let (name, is_quoted) = match (agent, found.layers.iter().find(is_own)) {
            _ if found.layers.is_empty() => ("no-system-prompt".into(), false),
            (Some(agent), _) => (agent.clone(), false),
            _ if main == Some(index) => ("main".into(), false),
            (None, Some(layer)) => (layer.name.clone(), layer.source == Source::Title),
            _ if prompt.sendings[0].agent == Agent::Subagent => ("subagent".into(), false),
            _ => ("prompt".into(), false),
        };
        let count = taken.entry(Name::clone(&name)).or_default();
        *count += 1;
        let name = match *count {
            1 => name,
            count => format!("{name}-{count}").into(),
        };
        PromptName { name, is_quoted }
    };
    prompts.iter().zip(found).enumerate().map(name).collect()
}
