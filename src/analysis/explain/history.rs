//! How the messages of a request differ from those of an earlier one, apart from being more.

use foldhash::HashMap;

use super::Cause;
use super::blocks::{self, text_of, whole};
use super::context::ExplainContext;
use super::finding::{Finding, HISTORY};
use super::from_usage::COMPACTED;
use super::head::Pair;
use super::text::{self, Edit};
use crate::trace::{BlockId, Boundary, Kind, Node};

pub(super) struct Rewrite {
    pub finding: Finding,
    /// Where the old history, and the new one's version of it, end. `None` where nothing can undo it.
    pub ends: Option<[Node; 2]>,
    /// Whether the new history holds a block that the old one had after the change.
    pub rejoins: bool,
}

/// `None` where the new history extends the old one or only branches off it, as a retry does.
pub(super) fn compare(pair: Pair, context: &ExplainContext<'_>) -> Option<Rewrite> {
    let (trace, chains) = (context.trace, &context.trace.chains);
    let [mut old_tip, tip] =
        [pair.old, pair.new].map(|index| context.request(index).prompt.history);
    let up_to =
        |tip: Node, depth: usize| chains.longest(tip, |it| chains.depth(it) as usize <= depth);
    if !pair.continues {
        old_tip = up_to(old_tip, chains.depth(tip) as usize);
    }
    let common = chains.common_node(old_tip, tip);
    if common == old_tip || common == tip {
        return None;
    }
    let is_shorter = chains.length(tip) < chains.length(old_tip).times(COMPACTED);
    let found = |cause, detail: &str| Finding::new(cause, detail).within(HISTORY);
    if pair.continues
        && context.request(pair.new).compacted
        && chains.block_at(tip).content.is_some()
    {
        let finding = found(Cause::Compaction, "the client compacted");
        return Some(Rewrite {
            finding,
            ends: None,
            rejoins: true,
        });
    }
    if chains.block_at(tip).content.is_none() && chains.block_at(old_tip).content.is_none() {
        let finding = match context.request(pair.new).compacted || is_shorter {
            true => found(
                Cause::Compaction,
                "the history was replaced by a shorter one",
            ),
            false => found(
                Cause::HistoryRewritten,
                "the history changed before its end",
            ),
        };
        return (pair.continues && !context.is_aside(pair)).then_some(Rewrite {
            finding,
            ends: None,
            rejoins: false,
        });
    }

    let [old, new] = [old_tip, tip].map(|tip| chains.between(Node::ROOT, tip));
    let at = chains.depth(common) as usize;
    let matches = matches(&old[at..], &new[at..], context);
    let (old_is_kept, new_is_known) = (
        matches.iter().any(|&(old, _)| old == 0),
        matches.iter().any(|&(_, new)| new == 0),
    );
    let [old_block, new_block] = [&old, &new].map(|blocks| whole(blocks, at, trace));
    let broken = [&old[old_block.clone()], &new[new_block.clone()]];
    let messages = |blocks: &[BlockId]| {
        blocks
            .iter()
            .filter(|&&id| chains.block(id).opens == Boundary::Message)
            .count()
    };
    let (before, after) = (messages(&old), messages(&new));
    let is_compacted = is_shorter && after < before;

    let edit = blocks::edit(broken[0], broken[1], trace);
    let mild = match edit {
        _ if old_is_kept && new_is_known => Some((Cause::Reordered, Edit::Reordered("blocks"))),
        _ if old_is_kept || new_is_known => None,
        Edit::Id => Some((Cause::Timestamp, edit)),
        _ => edit.cause().map(|cause| (cause, edit)),
    };
    let is_near = || {
        let texts = text_of(broken[0], trace).zip(text_of(broken[1], trace));
        texts.is_some_and(|(old, new)| 2 * text::shared_bytes(&old, &new) >= old.len())
    };
    let goes_on =
        !matches.is_empty() || (after > before && (at > 0 || after > before + 1 || is_near()));
    // The newest message bore the time, and has lost it to the one that is newest now.
    let hands_on_clock = || {
        let newest = |blocks: &[BlockId]| {
            blocks
                .iter()
                .rposition(|&id| chains.block(id).opens == Boundary::Message)
                .unwrap_or(0)
        };
        let [was, is] = broken.map(|blocks| text_of(blocks, trace).unwrap_or_default());
        at >= newest(&old)
            && after > before
            && (text::drops_a_clock(&was, &is) || (!old_is_kept && text::drops_a_clock(&was, "")))
            && text_of(&new[newest(&new)..], trace).is_some_and(|text| text::has_time(&text))
    };
    let finding = match mild {
        None if pair.continues && hands_on_clock() => found(
            Cause::Timestamp,
            "a date or time was cached with the last message, then dropped",
        ),
        // A short message that holds only a time or an id is simply another message.
        Some((cause, edit)) if pair.continues || is_near() => found(cause, &edit.describe()),
        _ if !pair.continues || (before, after) == (1, 1) => return None,
        _ if is_compacted
            && !matches.is_empty()
            && chains.block(old[at]).kind != Kind::Thinking =>
        {
            found(
                Cause::Compaction,
                &format!("{before} messages became {after}"),
            )
        }
        _ if goes_on => {
            let detail = match chains.block(old[at]).kind {
                Kind::Thinking if !old_is_kept && context.rules(pair.new).drops_thinking => {
                    "earlier thinking was dropped, as this model does when a person writes"
                }
                Kind::Thinking if !old_is_kept => "earlier thinking was dropped or changed",
                _ if old_is_kept => "a block was put among the earlier messages",
                _ if new_is_known => "earlier messages were dropped",
                Kind::ToolResult => "an earlier tool result was edited",
                Kind::ToolUse => "an earlier tool call was edited",
                _ => "an earlier message was edited",
            };
            found(Cause::HistoryRewritten, detail)
        }
        _ if is_compacted && 2 * at < old.len() && !context.is_aside(pair) => found(
            Cause::Compaction,
            &format!("{before} messages became {after}"),
        ),
        _ => return None,
    };
    let ends = [
        matches
            .iter()
            .map(|&(old, _)| at + old + 1)
            .max()
            .unwrap_or(0)
            .max(old_block.end),
        matches
            .last()
            .map_or(new_block.end, |&(_, new)| at + new + 1),
    ];
    Some(Rewrite {
        rejoins: !matches.is_empty(),
        ends: (finding.cause != Cause::Compaction)
            .then(|| [up_to(old_tip, ends[0]), up_to(tip, ends[1])]),
        finding: blocks::locate(finding, "messages", [&old, &new], context),
    })
}

/// The places of blocks with equal content, in the order of `new`.
fn matches(old: &[BlockId], new: &[BlockId], context: &ExplainContext<'_>) -> Vec<(usize, usize)> {
    let digest = |id: BlockId| Some(context.trace.chains.block(id).content.as_ref()?.digest);
    let mut places: HashMap<_, Vec<usize>> = HashMap::default();
    for (place, &id) in old.iter().enumerate().rev() {
        places.entry(digest(id)).or_default().push(place);
    }
    let matched = |(place, &id)| Some((places.get_mut(&Some(digest(id)?))?.pop()?, place));
    new.iter().enumerate().filter_map(matched).collect()
}
