//! The layers that were found, as a layer file to edit.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{heads, text_of};
use crate::analysis::Selection;
use crate::trace::{Layer, Name, Node, Numbering, Trace};

const PREAMBLE: &str = "\
# The layers that cachereplay found. Edit this file, and give it to any command with --layers.
# `fresh = true` forbids freezing a layer, and `pinned = true` moving it.
# In place of `found`, `heading` or `pattern` says where a layer is in the text.
version = 1
";

/// A layer file that, as it stands, gives the same layers again. It quotes their headings.
pub fn layer_file(selection: &Selection<'_>) -> String {
    let trace = selection.trace;
    let mut names = Numbering::default();
    // These are the layers of each name, and the lines of each prompt, with the names of their layers.
    let mut namesakes: Vec<Vec<&Layer>> = Vec::new();
    let mut lines: BTreeSet<(String, &str)> = BTreeSet::new();
    let mut prompts = HashSet::default();
    let mut seen = HashSet::default();
    for (head, _) in heads(selection) {
        if prompts.insert(trace.layers.prompt(head).map(|prompt| &prompt.name)) {
            lines.extend(lines_of(head, trace));
        }
        let blocks = trace.chains.between(Node::ROOT, head);
        let ids = blocks.iter().filter_map(|&id| trace.chains.block(id).layer);
        for layer in ids
            .filter(|&id| seen.insert(id))
            .map(|id| trace.layers.get(id))
        {
            match namesakes.get_mut(names.of(&layer.name) as usize) {
                Some(layers) => layers.push(layer),
                None => namesakes.push(vec![layer]),
            }
        }
    }
    let mut file = PREAMBLE.to_owned();
    if namesakes.is_empty() {
        file += "layer = []\n";
    }
    for layers in namesakes {
        file += &entry(&layers, &lines);
    }
    file
}

/// The entry for the `layers` of one name.
fn entry(layers: &[&Layer], lines: &BTreeSet<(String, &str)>) -> String {
    let first = layers[0];
    // A heading matches every line that begins with it, so it must begin none of another layer.
    let is_unambiguous = |heading: &&Name| {
        let later = lines.range((heading.to_string(), "")..);
        let mut alike = later.take_while(|(line, _)| line.starts_with(&***heading));
        layers.iter().all(|layer| layer.heading == first.heading)
            && alike.all(|(_, name)| *name == &*first.name)
    };
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let place = match first.heading.as_ref().filter(is_unambiguous) {
        Some(heading) => format!("heading = {}", quoted(heading)),
        None => format!("found = {}", quoted(&first.name)),
    };
    let fresh = layers.iter().any(|layer| layer.fresh);
    let pinned = layers.iter().any(|layer| layer.pinned);
    format!(
        "\n[[layer]]\nname = {}\n{place}\nfresh = {fresh}\npinned = {pinned}\n",
        quoted(&first.name)
    )
}

/// Each line of a head, with the name of its layer.
fn lines_of(head: Node, trace: &Trace) -> Vec<(String, &str)> {
    let mut lines = Vec::new();
    for id in trace.chains.between(Node::ROOT, head) {
        if let Some(layer) = trace.chains.block(id).layer {
            let name = &*trace.layers.get(layer).name;
            let text = text_of(&[id], trace);
            lines.extend(text.lines().map(|line| (line.trim().to_owned(), name)));
        }
    }
    lines
}
