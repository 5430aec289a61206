//! One typical prompt before and after a strategy: its parts, their sizes and its markers.

use serde::Serialize;

use super::design::Design;
use super::layout::{Placement, Section};
use crate::analysis::{By, Selection};
use crate::error::Result;
use crate::replay::Replay;
use crate::strategy::StrategyFile;
use crate::trace::{Kind, Node, RequestId};
use crate::units::{Duration, Tokens};

/// Only the prompts with most requests are outlined.
const MOST_OUTLINES: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct PromptOutline {
    /// Which of the log's prompts it is.
    pub prompt: String,
    pub before: Vec<Part>,
    pub after: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Part {
    pub name: String,
    pub tokens: Tokens,
    /// The TTL of the marker at its end.
    pub marker: Option<Duration>,
}

pub fn outlines(
    selection: &Selection<'_>,
    replay: Replay<'_>,
    design: &Design,
    sections: &[Section],
    file: &StrategyFile,
) -> Result<Vec<PromptOutline>> {
    let assembled = replay.strategy(file).assembled(&mut Vec::new())?;
    let changed = Replay {
        edited: assembled.as_ref().map(|it| &it.edited),
        ..replay.strategy(file)
    };
    // A transcript shows no prompts, but a subagent's is sure to be another than the main one.
    let trace = selection.trace;
    let has_prompt = |&id: &RequestId| {
        trace
            .layers
            .prompt(trace.requests[id].prompt.head)
            .is_some()
    };
    let by = if selection.indices.iter().all(has_prompt) {
        By::Prompt
    } else {
        By::Agent
    };
    let mut groups = selection.groups(&[by]);
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.indices.len()));
    groups.truncate(MOST_OUTLINES);
    let mut outlines = Vec::new();
    for (prompt, mut group) in groups {
        group
            .indices
            .sort_by_key(|&id| selection.trace.requests[id].size);
        let id = group.indices[group.indices.len() / 2];
        let before = parts(replay, id, "history")?;

        let with_turn = design.layout.placed(sections, Placement::WithTurn);
        let sent = |section: &&Section| size_of(section, replay, id) > Tokens::ZERO;
        let history = with_turn
            .filter(sent)
            .fold("history".to_owned(), |name, it| name + " + " + &it.title());
        let mut after = parts(changed, id, &history)?;
        let at_tail = design.layout.placed(sections, Placement::AtTail);
        after.extend(at_tail.filter(sent).map(|section| Part {
            name: section.title(),
            tokens: size_of(section, replay, id),
            marker: None,
        }));
        if before != after {
            outlines.push(PromptOutline {
                prompt: prompt.name(),
                before,
                after,
            });
        }
    }
    Ok(outlines)
}

fn size_of(section: &Section, replay: Replay<'_>, id: RequestId) -> Tokens {
    let chains = &replay.trace.chains;
    let nodes = chains.ancestors(replay.trace.requests[id].prompt.head);
    let own = nodes
        .map(|node| chains.block_at(node))
        .filter(|block| block.layer == Some(section.id));
    own.map(|block| block.tokens).sum()
}

/// A request's blocks, joined where they have one name and no marker between them.
fn parts(replay: Replay<'_>, id: RequestId, history: &str) -> Result<Vec<Part>> {
    let chains = replay.chains();
    let markers = replay.markers_of(id)?;
    let mut blocks: Vec<_> = chains.prefixes(replay.sent(id).prompt).collect();
    blocks.reverse();
    let mut parts: Vec<Part> = Vec::new();
    let marked = markers.iter().map(|it| it.0).filter(|at| !at.is_in_head());
    let last_marked = marked.map(|at| chains.order(at)).max();
    for (end, block) in blocks {
        let name = match (block.kind, block.layer) {
            _ if last_marked.is_some_and(|last| chains.order(end) > last) => {
                "after the last marker"
            }
            _ if end.history != Node::ROOT => history,
            (Kind::Tool, _) => "tools",
            (_, Some(layer)) => &replay.layers().get(layer).name,
            (_, None) => "system prompt",
        };
        let marker = markers.iter().find(|it| it.0 == end).map(|it| it.1);
        match parts.last_mut() {
            Some(last) if block.tokens.is_zero() => last.marker = last.marker.or(marker),
            Some(last) if last.name == name && last.marker.is_none() => {
                last.tokens += block.tokens;
                last.marker = marker;
            }
            None if block.tokens.is_zero() => {}
            _ => parts.push(Part {
                name: name.to_owned(),
                tokens: block.tokens,
                marker,
            }),
        }
    }
    Ok(parts)
}
