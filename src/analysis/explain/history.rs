//! How the messages of a request differ from those of an earlier one, apart from being more.

use foldhash::{HashMap, HashSet};

use super::Cause;
use super::blocks::{self, text_of, whole};
use super::cause::Special;
use super::context::ExplainContext;
use super::finding::{Finding, HISTORY};
use super::from_usage::COMPACTED;
use super::head::{Pair, VALUE};
use super::text::{self, Edit};
use crate::trace::{BlockId, Boundary, Chains, Kind, Node};
use crate::units::Tokens;

pub(super) struct Rewrite {
    pub finding: Finding,
    /// `None` where nothing can undo it.
    pub undo: Option<Undo>,
    /// Whether the new history holds a block that the old one had after the change.
    pub rejoins: bool,
    /// How much of the new history the old one had, in any place.
    pub repeated: Tokens,
}

/// How to send a history as an extension of the one before it, without losing anything new.
///
/// For example, `[question, note]` is followed by `[question, call, result, note]`. The old history
/// ends after its note, and the new one is cut after `call`, which is carried over. That gives
/// `[question, note, call, result, note]`.
#[derive(Clone)]
pub(super) struct Undo {
    /// The old history up to here takes the place of the new one up to `new_end`.
    pub old_end: Node,
    pub new_end: Node,
    /// The blocks before `new_end` that the old history lacks. They go after it.
    pub carried: Vec<BlockId>,
}

/// `None` where the new history extends the old one or only branches off it, as a retry does.
pub(super) fn compare(pair: Pair, context: &ExplainContext<'_>) -> Option<Rewrite> {
    let trace = context.trace;
    let chains = &trace.chains;
    let [mut old_tip, tip] =
        [pair.old, pair.new].map(|index| context.request(index).prompt.history);
    let up_to = |tip: Node, depth: usize| chains.at_depth(tip, depth as u32);
    if !pair.continues {
        old_tip = up_to(old_tip, chains.depth(tip) as usize);
    }
    let common = chains.common_node(old_tip, tip);
    if common == old_tip || common == tip {
        return None;
    }
    let is_shorter = chains.length(tip) < chains.length(old_tip).times(COMPACTED);
    let found = |cause, detail: &str| Finding::new(cause, detail).within(HISTORY);
    if chains.block_at(tip).content.is_none() && chains.block_at(old_tip).content.is_none() {
        let (finding, repeated) = if context.request(pair.new).compacted || is_shorter {
            let detail = "the history was replaced by a shorter one";
            (found(Cause::Compaction, detail), common)
        } else {
            let detail = "the history changed before its end";
            (found(Cause::HistoryRewritten, detail), tip)
        };
        return (pair.continues && !context.is_aside(pair)).then_some(Rewrite {
            finding,
            undo: None,
            rejoins: false,
            repeated: chains.length(repeated),
        });
    }

    let [old, new] = [old_tip, tip].map(|tip| chains.between(Node::ROOT, tip));
    let at = chains.depth(common) as usize;
    let mut matches = matches(&old[at..], &new[at..], context);
    let is_sent_again = |&(_, place): &(usize, usize)| chains.block(new[at + place]).tokens;
    let in_any_place = chains.length(common) + matches.iter().map(is_sent_again).sum();
    if pair.continues
        && context.request(pair.new).compacted
        && chains.block_at(tip).content.is_some()
    {
        return Some(Rewrite {
            finding: found(Cause::Compaction, "the client compacted"),
            undo: None,
            rejoins: true,
            repeated: in_any_place,
        });
    }
    let has_matches = !matches.is_empty();
    // What follows the reply is new, even where it equals something old, as a recurring note does.
    let reply = reply_start(&old[at..], &new[at..], &matches, chains);
    matches.retain(|&(_, place)| reply.is_none_or(|reply| place < reply));
    let old_is_kept = matches.iter().any(|&(old, _)| old == 0);
    let new_is_known = matches.iter().any(|&(_, new)| new == 0);
    // The blocks that moved are the same ones only if none came or went among them.
    let is_shuffled = begins_with_permutation(&matches);
    let [old_block, new_block] = [&old, &new].map(|blocks| whole(blocks, at, trace));
    let broken = [&old[old_block.clone()], &new[new_block.clone()]];
    let messages = |blocks: &[BlockId]| {
        blocks
            .iter()
            .filter(|&&id| chains.block(id).opens == Boundary::Message)
            .count()
    };
    let before = messages(&old);
    let after = messages(&new);
    let is_compacted = is_shorter && after < before;

    let edit = blocks::edit(broken[0], broken[1], trace);
    let mild = match edit {
        _ if is_shuffled => Some((Cause::Reordered, Edit::Reordered("blocks"))),
        _ if old_is_kept || new_is_known => None,
        Edit::Id => Some((Cause::Timestamp, edit)),
        _ => edit.cause().map(|cause| (cause, edit)),
    };
    let is_near = || {
        let texts = text_of(broken[0], trace).zip(text_of(broken[1], trace));
        texts.is_some_and(|(old, new)| 2 * text::shared_bytes(&old, &new) >= old.len())
    };
    let goes_on = has_matches || (after > before && (at > 0 || after > before + 1 || is_near()));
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
        _ if is_compacted && has_matches && chains.block(old[at]).kind != Kind::Thinking => found(
            Cause::Compaction,
            &format!("{before} messages became {after}"),
        ),
        _ if goes_on
            && chains.block(old[at]).kind == Kind::Thinking
            && !old_is_kept
            && context.rules(pair.new).drops_thinking =>
        {
            let detail = "earlier thinking was dropped, as this model does when a person writes";
            found(Cause::HistoryRewritten, detail).special(Special::ServerDropsThinking)
        }
        _ if goes_on => {
            let detail = match chains.block(old[at]).kind {
                Kind::Thinking if !old_is_kept => "earlier thinking was dropped or changed",
                _ if reply == Some(0) => "the end of the previous prompt was taken out again",
                _ if old_is_kept && new_is_known => "earlier messages were moved and changed",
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
    let finding = blocks::locate(finding, "messages", [&old, &new], context);
    if finding.cause == Cause::Compaction {
        return Some(Rewrite {
            finding,
            undo: None,
            rejoins: has_matches,
            repeated: in_any_place,
        });
    }

    let last_matched = matches.iter().map(|&(old, _)| at + old + 1).max();
    let mut old_end = old_block.end.max(last_matched.unwrap_or(0));
    let mut new_end = matches
        .last()
        .map_or(new_block.end, |&(_, new)| at + new + 1);
    if let Some(reply) = reply
        && pair.continues
    {
        let cached = context.last_breakpoint(pair.old).map(|at| at.history);
        old_end = old_end.max(chains.depth(cached.unwrap_or(old_tip)) as usize);
        new_end = at + reply;
    }
    let (in_old, in_new): (HashSet<usize>, HashSet<usize>) = matches.iter().copied().unzip();
    let unmatched = |blocks: &[BlockId], matched: &HashSet<usize>| -> Vec<BlockId> {
        let places = (0..blocks.len()).filter(|place| !matched.contains(place));
        places.map(|place| blocks[place]).collect()
    };
    let removed = unmatched(&old[at..old_end], &in_old);
    let mut carried = unmatched(&new[at..new_end], &in_new);
    if finding.cause != Cause::HistoryRewritten || is_stand_in(&removed, &carried, context) {
        carried.clear();
    }
    let novel = blocks::novel(&removed, &carried, trace);
    let repeated =
        chains.length(up_to(tip, new_end)) - novel.unwrap_or(blocks::size(&carried, trace));
    // Other requests share the node where the histories part, so it must keep its meaning.
    if new_end == at {
        carried.push(new[at]);
        new_end += 1;
    }
    Some(Rewrite {
        finding,
        rejoins: !matches.is_empty(),
        repeated,
        undo: Some(Undo {
            old_end: up_to(old_tip, old_end),
            new_end: up_to(tip, new_end),
            carried,
        }),
    })
}

/// Whether the `added` blocks say next to nothing that the `removed` ones do not, as a trimmed text
/// or a placeholder does. Sending the old blocks in their place then loses no content.
fn is_stand_in(removed: &[BlockId], added: &[BlockId], context: &ExplainContext<'_>) -> bool {
    let trace = context.trace;
    let size = blocks::size(added, trace);
    let is_trimmed = size.times(2.0) <= blocks::size(removed, trace);
    let is_small =
        |novel: Tokens| novel <= VALUE.times(added.len() as f64) && (is_trimmed || novel <= VALUE);
    !removed.is_empty()
        && blocks::novel(removed, added, trace).map_or(is_trimmed || size <= VALUE, is_small)
}

/// Whether the first few new blocks are the first few old ones, in another order.
fn begins_with_permutation(matches: &[(usize, usize)]) -> bool {
    let mut furthest = 0;
    for (count, &(old, new)) in matches.iter().enumerate() {
        furthest = furthest.max(old);
        if new != count {
            return false;
        } else if furthest == count {
            return count > 0;
        }
    }
    false
}

/// Where in `new` the model's reply to `old` begins. Both start where they first differ.
fn reply_start(
    old: &[BlockId],
    new: &[BlockId],
    matches: &[(usize, usize)],
    chains: &Chains,
) -> Option<usize> {
    let is_models = |id: BlockId| {
        matches!(
            chains.block(id).kind,
            Kind::Assistant | Kind::Thinking | Kind::ToolUse
        )
    };
    // The model's turns after the last one that both lists have. Those of `old` were edited or dropped.
    let last_known = matches.iter().rfind(|&&(_, place)| is_models(new[place]));
    let turns = |blocks: &[BlockId], from: usize| -> Vec<usize> {
        let opens = |&at: &usize| is_models(blocks[at]) && (at == 0 || !is_models(blocks[at - 1]));
        (from..blocks.len()).filter(opens).collect()
    };
    let old_turns = turns(old, last_known.map_or(0, |&(old, _)| old + 1));
    let new_turns = turns(new, last_known.map_or(0, |&(_, new)| new + 1));
    let ends_alike = matches.last() == Some(&(old.len() - 1, new.len() - 1));
    match new_turns.get(old_turns.len()) {
        Some(&reply) => Some(reply),
        None if ends_alike => None,
        None => new_turns.last().copied(),
    }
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
