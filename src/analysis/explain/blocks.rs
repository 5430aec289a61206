//! Runs of blocks, read as the text that they were cut from.

use super::context::ExplainContext;
use super::finding::{Finding, Place, SETTINGS, SYSTEM};
use super::text::{self, Edit};
use crate::trace::{Block, BlockId, Boundary, Kind, Trace};
use crate::units::Tokens;

/// The layer of a block of a head.
pub(super) fn layer_of(id: BlockId, trace: &Trace) -> &str {
    let block = trace.chains.block(id);
    let unnamed = if block.kind == Kind::Settings {
        SETTINGS
    } else {
        SYSTEM
    };
    block
        .layer
        .map_or(unnamed, |layer| &trace.layers.get(layer).name)
}

/// Whether a block is the rest of a content block. Each entry of a layered log counts as one.
pub(super) fn is_rest(block: &Block) -> bool {
    block.opens == Boundary::Cut && block.content.as_ref().is_none_or(|it| it.label.is_none())
}

/// `None` unless the log holds the text of each.
pub(super) fn text_of(blocks: &[BlockId], trace: &Trace) -> Option<String> {
    let mut text = String::new();
    for block in blocks.iter().map(|&id| trace.chains.block(id)) {
        if !text.is_empty() && !is_rest(block) {
            text.push('\n');
        }
        text.push_str(block.content.as_ref()?.prose()?);
    }
    Some(text)
}

pub(super) fn edit(old: &[BlockId], new: &[BlockId], trace: &Trace) -> Edit {
    let texts = text_of(old, trace).zip(text_of(new, trace));
    texts.map_or(Edit::Unknown, |(old, new)| text::classify(&old, &new))
}

pub(super) fn size(blocks: &[BlockId], trace: &Trace) -> Tokens {
    blocks.iter().map(|&id| trace.chains.block(id).tokens).sum()
}

/// How much of the `added` blocks the `removed` ones do not hold. `None` unless the log has their text.
pub(super) fn novel(removed: &[BlockId], added: &[BlockId], trace: &Trace) -> Option<Tokens> {
    let kept = text::kept_share(&text_of(removed, trace)?, &text_of(added, trace)?);
    Some(size(added, trace).times(1.0 - kept))
}

/// How many blocks two lists open with alike.
pub(super) fn alike(old: &[BlockId], new: &[BlockId]) -> usize {
    old.iter()
        .zip(new)
        .take_while(|(old, new)| old == new)
        .count()
}

/// The content block that `blocks[at]` belongs to, as a range of them.
pub(super) fn whole(blocks: &[BlockId], at: usize, trace: &Trace) -> std::ops::Range<usize> {
    let goes_on = |&at: &usize| {
        blocks
            .get(at)
            .is_some_and(|&id| is_rest(trace.chains.block(id)))
    };
    let start = (0..=at).rfind(|at| !goes_on(at)).unwrap_or(0);
    start.min(blocks.len())..(at + 1 + (at + 1..).take_while(goes_on).count()).min(blocks.len())
}

/// Says where two versions of a `part` of the prompt first differ.
pub(super) fn locate(
    finding: Finding,
    part: &'static str,
    [old, new]: [&[BlockId]; 2],
    context: &ExplainContext<'_>,
) -> Finding {
    let trace = context.trace;
    let at = alike(old, new);
    let start = whole(old, at, trace).start.min(whole(new, at, trace).start);
    let opened = |(at, &id): (usize, &BlockId)| at == 0 || !is_rest(trace.chains.block(id));
    let block = new[..start]
        .iter()
        .enumerate()
        .filter(|&it| opened(it))
        .count();
    let [old, new] = [old, new].map(|blocks| text_of(&blocks[whole(blocks, start, trace)], trace));
    let texts = old.as_deref().zip(new.as_deref());
    Finding {
        place: Some(Place {
            part,
            block,
            byte: texts.map(|(old, new)| text::first_difference(old, new)),
        }),
        diff: match texts {
            Some((old, new)) if context.show_text => Some(text::diff(old, new)),
            _ => None,
        },
        ..finding
    }
}
