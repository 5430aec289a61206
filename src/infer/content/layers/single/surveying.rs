//! Working out the landmarks of a log's prompts, and trying them on that log.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;

use super::matching::{Sign, best_fit};
use super::pieces_of;
use crate::stand_in;
use crate::trace::{
    Agent, Boundary, Kind, Landmark, Landmarks, Layer, LayerId, Name, Node, PromptLandmarks,
    RequestId, Scaffold, Trace,
};

/// Of a longer log, this many requests are looked at, evenly spread.
const MOST_REQUESTS: usize = 2_000;
/// Each prompt is tried on every planned request, so only those that are sent most are kept.
const MOST_PROMPTS: usize = 64;
const MOST_SCAFFOLDS: usize = 32;

pub(crate) struct Surveyed {
    pub landmarks: Landmarks,
    /// How many requests with a system prompt were looked at.
    pub tried: usize,
    /// In how many of those the landmarks give the very layers that the whole log does.
    pub found: usize,
}

/// A request's system prompt, cut into its layers.
struct Version {
    request: RequestId,
    agent: Agent,
    signs: Vec<Sign>,
    runs: Vec<(LayerId, Range<usize>)>,
}

/// A place in a prompt, and the lines that stood in it in each version that has it.
struct Slot<'a> {
    layer: LayerId,
    texts: Vec<&'a [Sign]>,
}

pub(crate) fn landmarks_of(trace: &Trace, requests: &[RequestId]) -> Surveyed {
    let (versions, tried) = versions_of(trace, requests);
    let mut by_prompt: BTreeMap<_, Vec<&Version>> = BTreeMap::new();
    for version in &versions {
        let prompt = trace
            .layers
            .prompt(trace.requests[version.request].prompt.head);
        let prompt = by_prompt.entry(prompt.map(|it| &it.name));
        prompt.or_default().push(version);
    }
    let mut prompts = Vec::from_iter(by_prompt.into_values());
    prompts.sort_by_key(|versions| std::cmp::Reverse(versions.len()));
    let prompts = prompts.iter().take(MOST_PROMPTS);
    let landmarks = Landmarks {
        prompt: prompts.map(|versions| describe(versions, trace)).collect(),
        scaffold: scaffolds(trace),
    };
    let is_found = |version: &&Version| {
        let fit = best_fit(&landmarks.prompt, &version.signs);
        let found = fit.iter().flat_map(|fit| &fit.runs);
        let found = found.map(|(landmark, run)| (&landmark.name, landmark.changes, run));
        found.eq(version.runs.iter().map(|(layer, run)| {
            let layer = trace.layers.get(*layer);
            (&layer.name, layer.changes, run)
        }))
    };
    Surveyed {
        found: versions.iter().filter(is_found).count(),
        tried,
        landmarks,
    }
}

/// Each layer that some request has just where the `landmarks` say, with the first such request.
/// Only layers with a known first line count, since any text may fit the others.
pub(crate) fn first_holders(
    landmarks: &Landmarks,
    trace: &Trace,
    requests: &[RequestId],
) -> BTreeMap<Name, RequestId> {
    let mut holders = BTreeMap::new();
    for version in versions_of(trace, requests).0 {
        let fit = best_fit(&landmarks.prompt, &version.signs);
        for (landmark, _) in fit.iter().flat_map(|fit| &fit.runs) {
            if landmark.first.is_some() {
                let holder = holders.entry(landmark.name.clone());
                holder.or_insert(version.request);
            }
        }
    }
    holders
}

impl Landmarks {
    /// Whether the fixed text of a request may end at the node `end` of its head. Its layers may be in
    /// any order, so only the lines up to that place and the one after it can tell.
    pub(crate) fn allow_fixed_end(&self, id: RequestId, end: Node, trace: &Trace) -> bool {
        let mut known = Default::default();
        let heads = [end, trace.requests[id].prompt.head];
        let [Some(before), Some(all)] = heads.map(|it| version_of(id, it, trace, &mut known))
        else {
            return false;
        };
        let before = before.signs;
        let (Some(last), Some(next)) = (before.last(), all.signs.get(before.len())) else {
            return false;
        };
        self.prompt.iter().any(|prompt| {
            let layers = prompt.layers.iter();
            let (fixed, changing): (Vec<_>, Vec<_>) = layers.partition(|it| it.changes.is_stable());
            let opens = |layers: &[&Landmark], sign: &Sign| {
                layers.iter().any(|it| it.first == Some(sign.shape))
            };
            let ends_here = |it: &&Landmark| it.last.is_none_or(|shape| shape == last.shape);
            let may_be_untitled = changing.iter().any(|it| it.first.is_none())
                && !opens(&fixed, next)
                && fixed.iter().any(ends_here);
            before.iter().any(|sign| opens(&fixed, sign))
                && !before.iter().any(|sign| opens(&changing, sign))
                && (opens(&changing, next) || may_be_untitled)
        })
    }
}

/// The system prompts that the log has as text, and how many requests with one were looked at.
fn versions_of(trace: &Trace, requests: &[RequestId]) -> (Vec<Version>, usize) {
    let mut signs = Default::default();
    let mut versions = Vec::new();
    let mut tried = 0;
    let step = requests.len().div_ceil(MOST_REQUESTS).max(1);
    for &id in requests.iter().step_by(step) {
        let request = &trace.requests[id];
        let mut head = trace.chains.ancestors(request.prompt.head);
        if head.any(|node| trace.chains.block_at(node).kind == Kind::System) {
            tried += 1;
            versions.extend(version_of(id, request.prompt.head, trace, &mut signs));
        }
    }
    (versions, tried)
}

/// `known` has the sign of each line so far, by its text and whether it opens a content block.
fn version_of(
    id: RequestId,
    head: Node,
    trace: &Trace,
    known: &mut [HashMap<String, Sign>; 2],
) -> Option<Version> {
    let mut texts: Vec<String> = Vec::new();
    // These are the layers of the blocks, by the content block and the byte at which each starts.
    let mut starts = BTreeMap::new();
    for block in trace.chains.between(Node::ROOT, head) {
        let block = trace.chains.block(block);
        if block.kind != Kind::System {
            continue;
        }
        // A layered log does not show how the application joins its layers.
        let content = block.content.as_ref().filter(|it| it.label.is_none())?;
        if block.opens != Boundary::Cut {
            texts.push(String::new());
        }
        starts.insert((texts.len(), texts.last()?.len()), block.layer?);
        texts.last_mut()?.push_str(content.text.as_deref()?);
    }
    if texts.iter().any(|text| stand_in::is_filled(text)) {
        return None;
    }
    let mut signs = Vec::new();
    let mut runs: Vec<(LayerId, Range<usize>)> = Vec::new();
    for piece in pieces_of(&Vec::from_iter(texts.iter().map(String::as_str))) {
        let known = &mut known[usize::from(piece.start == 0)];
        let sign = known.get(piece.text).copied();
        signs.push(sign.unwrap_or_else(|| {
            let sign = Sign::of(&piece.line());
            known.insert(piece.text.to_owned(), sign);
            sign
        }));
        let (_, &layer) = starts
            .range(..=(piece.block + 1, piece.start))
            .next_back()?;
        match runs.last_mut() {
            Some((last, run)) if *last == layer => run.end = signs.len(),
            _ => runs.push((layer, signs.len() - 1..signs.len())),
        }
    }
    Some(Version {
        request: id,
        agent: trace.thread(&trace.requests[id]).agent,
        signs,
        runs,
    })
}

fn describe(versions: &[&Version], trace: &Trace) -> PromptLandmarks {
    let slots = slots_of(versions);
    let landmark = |slot: &Slot<'_>| {
        let layer = trace.layers.get(slot.layer);
        Landmark {
            name: layer.name.clone(),
            changes: layer.changes,
            roles: layer.roles.clone(),
            first: slot.fixed_line(<[Sign]>::first),
            last: None,
            paragraphs: None,
            lines: None,
            inline: slot.texts.iter().any(|text| !text[0].opens_paragraph),
            optional: slot.texts.len() < versions.len(),
        }
    };
    let mut layers = Vec::from_iter(slots.iter().map(landmark));
    // Whatever is noted can make a later request fit nothing, so only what a cut needs is noted.
    let mut group_start = 0;
    for (index, slot) in slots.iter().enumerate() {
        let later = &layers[index + 1..];
        let required = later.iter().position(|it| !it.optional);
        let mut followers = later.iter().take(required.map_or(usize::MAX, |it| it + 1));
        let is_open = followers.any(|it| it.first.is_none());
        // Fixed text must not take in a layer that follows it under a new title.
        let may_swallow = layers[index].changes.is_stable() && required != Some(0);
        if is_open || may_swallow {
            layers[index].last = slot.fixed_line(<[Sign]>::last);
        }
        if !is_open || layers[index].last.is_some() {
            let group = group_start..index + 1;
            count_all_but_one(&mut layers[group.clone()], &slots[group]);
            group_start = index + 1;
        }
    }
    PromptLandmarks {
        agent: common(versions.iter().map(|version| version.agent)),
        layers,
    }
}

/// The places of a prompt. One that is new goes after the place before it.
fn slots_of<'a>(versions: &[&'a Version]) -> Vec<Slot<'a>> {
    let mut slots: Vec<Slot<'a>> = Vec::new();
    for version in versions {
        let mut next = 0;
        for &(layer, ref run) in &version.runs {
            let known = (next..slots.len()).find(|&place| slots[place].layer == layer);
            let place = known.unwrap_or_else(|| {
                let texts = Vec::new();
                slots.insert(next, Slot { layer, texts });
                next
            });
            slots[place].texts.push(&version.signs[run.clone()]);
            next = place + 1;
        }
    }
    slots
}

/// Gives lengths to layers that no fixed line divides. The one that varies most takes the rest.
fn count_all_but_one(layers: &mut [Landmark], slots: &[Slot<'_>]) {
    let by_paragraph = layers.iter().skip(1).all(|layer| !layer.inline);
    let length = |text: &&[Sign]| {
        let counts = |sign: &&Sign| sign.opens_paragraph || !by_paragraph;
        1 + text[1..].iter().filter(counts).count()
    };
    let lengths = slots.iter().map(|it| common(it.texts.iter().map(length)));
    let lengths = Vec::from_iter(lengths);
    let variety = |&place: &usize| (lengths[place].is_none(), slots[place].texts[0].len());
    let free = (0..layers.len()).max_by_key(variety);
    for (place, layer) in layers.iter_mut().enumerate() {
        let length = lengths[place].filter(|_| Some(place) != free);
        if by_paragraph {
            layer.paragraphs = length;
        } else {
            layer.lines = length;
        }
    }
}

impl Slot<'_> {
    /// The shape of the line that `pick` takes from each text, if it is the same in all.
    fn fixed_line(&self, pick: fn(&[Sign]) -> Option<&Sign>) -> Option<u32> {
        let lines = self.texts.iter().map(|text| pick(text));
        common(lines.map(|sign| sign.filter(|it| !it.is_bare).map(|it| it.shape))).flatten()
    }
}

/// The value that all are equal to, if there is one.
fn common<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

/// The longest fixed openings of people's messages.
fn scaffolds(trace: &Trace) -> Vec<Scaffold> {
    let all = trace.chains.blocks().filter_map(|(_, block)| {
        let layer = trace.layers.get(block.layer?);
        let content = block.content.as_ref()?;
        (*layer.name == *Layer::SCAFFOLD).then_some(Scaffold {
            bytes: content.bytes,
            sha: content.digest,
        })
    });
    let longest_first = BTreeSet::from_iter(all).into_iter().rev();
    longest_first.take(MOST_SCAFFOLDS).collect()
}
