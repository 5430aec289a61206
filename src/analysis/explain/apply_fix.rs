//! A trace as it would have been sent with one fault fixed, and all others left in.

use foldhash::{HashMap, HashSet};

use super::context::ExplainContext;
use super::from_content::Diagnosis;
use super::undo::undo_changes;
use super::{Cause, Miss};
use crate::trace::{
    Block, BlockId, Boundary, Edited, Kind, Marker, Node, Prefix, Request, RequestId,
};
use crate::units::Tokens;

impl Diagnosis {
    /// Whether [`with_fix`] changes anything for it.
    pub fn is_fixed_by(&self, cause: Cause) -> bool {
        let is_plain = matches!(
            cause,
            Cause::Unmarked | Cause::Lookback | Cause::Concurrent | Cause::BelowMinimum
        );
        let is_stuck = cause == Cause::PerUser && self.is_entangled;
        self.layers
            .iter()
            .any(|layer| layer.cause == Some(cause) && !is_stuck)
            || self.rewrite.as_ref().is_some_and(|(own, _)| *own == cause)
            || cause == Cause::InstructionsLast
            || (is_plain && self.unread_for(cause).is_some())
    }

    /// The request that it was held against, and the prefix that it did not read for this `cause`.
    fn unread_for(&self, cause: Cause) -> Option<(RequestId, Prefix)> {
        let finding = self
            .finding
            .as_ref()
            .filter(|finding| finding.cause == cause);
        finding.and(self.pair.map(|pair| pair.old).zip(self.unread))
    }
}

/// `misses` are those of this cause that the fix can be replayed for.
pub(super) fn with_fix<'a>(
    cause: Cause,
    diagnoses: &[(RequestId, Diagnosis)],
    misses: &[&Miss],
    context: &ExplainContext<'a>,
) -> Edited<'a> {
    let mut trace = Edited::new(context.trace);
    let unread = diagnoses
        .iter()
        .filter_map(|(index, it)| Some((*index, it.unread_for(cause)?)));
    match cause {
        Cause::Unmarked | Cause::Lookback => {
            // A transcript shows only that a request repeated its parent's prompt.
            let in_transcripts = misses.iter().filter_map(|miss| {
                let request = context.request(miss.request);
                if !context.is_transcript(miss.request) {
                    return None;
                }
                let parent = request.parent?;
                let shared = context
                    .trace
                    .chains
                    .common(request.prompt, context.request(parent).prompt);
                Some((miss.request, (parent, shared)))
            });
            for (index, (source, at)) in unread.chain(in_transcripts) {
                mark(source, at, &mut trace, context);
                mark(index, at, &mut trace, context);
            }
        }
        // To wait for the first reply costs what a write that is readable at once would.
        Cause::Concurrent => {
            for (_, (source, _)) in unread {
                trace.requests.edit(source).answers_at_once = true;
            }
        }
        Cause::BelowMinimum => pad(
            unread.map(|(index, (_, at))| (index, at)),
            &mut trace,
            context,
        ),
        Cause::InstructionsLast => {
            for (index, request) in context.trace.iter() {
                trace.set_head(index, request.whole_prompt().head);
                trace.requests.edit(index).size = request.size;
            }
        }
        Cause::HostChanged => trace.has_one_host = true,
        Cause::PerUser => share_first(diagnoses, &mut trace, context),
        _ => undo_changes(&[cause], diagnoses, &mut trace, context),
    }
    trace
}

/// Moves the layers that tell sessions apart to the end of the system prompt, and marks the rest.
fn share_first(
    diagnoses: &[(RequestId, Diagnosis)],
    trace: &mut Edited<'_>,
    context: &ExplainContext<'_>,
) {
    let recorded = context.trace;
    let private = changed_layers(Cause::PerUser, diagnoses);
    for &(index, _) in diagnoses {
        let request = context.request(index);
        let mut blocks = recorded.chains.between(Node::ROOT, request.prompt.head);
        let is_private = |id: &mut BlockId| {
            let layer = recorded
                .chains
                .block(*id)
                .layer
                .map(|layer| recorded.layers.get(layer));
            layer.is_some_and(|layer| {
                !layer.changes.is_stable() && !layer.pinned && private.contains(&*layer.name)
            })
        };
        let moved: Vec<BlockId> = blocks.extract_if(.., is_private).collect();
        let is_prose = |&id: &BlockId| recorded.chains.block(id).kind != Kind::Settings;
        let Some(last) = blocks.iter().rposition(is_prose) else {
            continue;
        };
        let shared = trace.chains.extend(Node::ROOT, blocks.drain(..=last));
        let head = trace.chains.extend(shared, moved.into_iter().chain(blocks));
        trace.set_head(index, head);
        if context.entry(index, request.prompt).is_some() {
            mark(index, Prefix::in_head(shared), trace, context);
        }
    }
}

pub(super) fn changed_layers(cause: Cause, diagnoses: &[(RequestId, Diagnosis)]) -> HashSet<&str> {
    let layers = diagnoses
        .iter()
        .flat_map(|(_, diagnosis)| &diagnosis.layers);
    layers
        .filter(|layer| layer.cause == Some(cause))
        .map(|layer| &*layer.name)
        .collect()
}

/// Adds a marker. If there is no slot for it, the nearest one before it gives way.
fn mark(index: RequestId, at: Prefix, trace: &mut Edited<'_>, context: &ExplainContext<'_>) {
    let last_ttl = trace.requests.sent(index).ttl();
    let markers = &mut trace.requests.edit(index).markers;
    let chains = &trace.chains;
    let Err(place) = markers.binary_search_by_key(&chains.order(at), |it| chains.order(it.at))
    else {
        return;
    };
    let ttl = markers.get(place).map_or(last_ttl, |later| later.ttl);
    markers.insert(place, Marker { at, ttl });
    if markers.len() > context.rules(index).slots {
        markers.remove(if place == 0 {
            markers.len().min(2) - 1
        } else {
            place - 1
        });
    }
}

/// Lengthens each head that is too short, in all requests that have it.
fn pad(
    short: impl Iterator<Item = (RequestId, Prefix)>,
    trace: &mut Edited<'_>,
    context: &ExplainContext<'_>,
) {
    let chains = &context.trace.chains;
    let opening = |request: &Request| (request.route, chains.first(request.prompt.head));
    let mut lacks: HashMap<_, Tokens> = HashMap::default();
    for (index, at) in short {
        let lack = lacks.entry(opening(context.request(index))).or_default();
        *lack = (*lack).max(context.rules(index).minimum - chains.tokens(at));
    }
    let mut fillers: HashMap<_, BlockId> = HashMap::default();
    for (index, request) in context.trace.iter() {
        if context.is_transcript(index) {
            continue;
        }
        let Some(&lack) = lacks.get(&opening(request)) else {
            continue;
        };
        let filler = Block {
            opens: Boundary::Block,
            ..Block::opaque(Kind::System, lack)
        };
        let filler = *fillers
            .entry(opening(request))
            .or_insert_with(|| trace.chains.add_block(filler));
        let blocks = [filler]
            .into_iter()
            .chain(chains.between(Node::ROOT, request.prompt.head));
        let head = trace.chains.extend(Node::ROOT, blocks);
        trace.set_head(index, head);
    }
}
