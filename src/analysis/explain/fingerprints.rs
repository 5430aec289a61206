//! Hashes of a prompt's prefix and of each of its layers, and their timeline in a session.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Serialize, Serializer};
use sha2::{Digest as _, Sha256};

use super::blocks::{is_rest, layer_of};
use super::context::ExplainContext;
use super::{Cause, Miss};
use crate::analysis::Selection;
use crate::trace::{BlockId, Content, Digest, Layer, Name, Node, ThreadId, Trace};
use crate::units::{Time, Tokens};

const DIGITS: usize = 12;

#[derive(Clone, Debug, Serialize)]
pub struct Fingerprints {
    /// Of the tools, settings and system prompt together.
    pub prefix: String,
    /// In prompt order.
    #[serde(serialize_with = "as_object")]
    pub layers: Vec<(Name, String)>,
}

/// One request of a timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub id: Box<str>,
    pub at: Option<Time>,
    /// `main`, or what the log calls another thread of the session.
    pub agent: Name,
    /// `None` where the log does not show the prefix.
    pub fingerprints: Option<Arc<Fingerprints>>,
    /// The layers that differ from the request before in the same thread.
    pub changed: Vec<Name>,
    pub prompt_tokens: Tokens,
    pub read_tokens: Tokens,
    pub cause: Option<Cause>,
}

fn as_object<S: Serializer>(layers: &[(Name, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(layers.iter().map(|(name, hash)| (name, hash)))
}

/// It hashes text, not blocks, since where blocks are cut depends on the rest of the log. A
/// hex fingerprint that a log gave stays as it is.
fn fingerprint(blocks: &[BlockId], trace: &Trace) -> String {
    let contents = || {
        blocks
            .iter()
            .map(|&id| trace.chains.block(id).content.as_deref())
    };
    if blocks.len() == 1
        && let Some(given) = contents().flatten().find_map(Content::given_hash)
        && given.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        return given.chars().take(DIGITS).collect();
    }
    let mut hasher = Sha256::new();
    for (place, content) in contents().flatten().enumerate() {
        hasher.update(match &content.text {
            // A line is cut off with the break before it, which is no part of its layer.
            Some(text) if place == 0 && is_rest(trace.chains.block(blocks[0])) => {
                text.trim_start_matches(['\r', '\n']).as_bytes()
            }
            Some(text) => text.as_bytes(),
            None => &content.digest.0,
        });
    }
    Digest(hasher.finalize().into()).to_string()
}

/// The fingerprint of each layer among `blocks`, in their order.
pub fn layer_fingerprints(mut blocks: Vec<BlockId>, trace: &Trace) -> Vec<(Name, String)> {
    blocks.retain(|&id| trace.chains.block(id).content.is_some());
    let mut layers = Vec::new();
    while let Some(name) = blocks.first().map(|&id| layer_of(id, trace)) {
        let own: Vec<BlockId> = blocks
            .extract_if(.., |id| layer_of(*id, trace) == name)
            .collect();
        layers.push((name.into(), fingerprint(&own, trace)));
    }
    layers
}

impl Fingerprints {
    /// `None` where the log shows nothing of the head.
    fn of(head: Node, trace: &Trace) -> Option<Fingerprints> {
        let blocks = trace.chains.between(Node::ROOT, head);
        let mut layers = layer_fingerprints(blocks.clone(), trace);
        let prefix = match layers.iter().position(|(name, _)| **name == *Layer::PREFIX) {
            Some(given) => layers.remove(given).1,
            None if layers.is_empty() => return None,
            None => fingerprint(&blocks, trace),
        };
        Some(Fingerprints { prefix, layers })
    }

    fn changes_since(&self, before: &Fingerprints) -> Vec<Name> {
        let [old, new] =
            [before, self].map(|it| it.layers.iter().cloned().collect::<BTreeMap<_, _>>());
        let gone = before
            .layers
            .iter()
            .filter(|(name, _)| !new.contains_key(name));
        let changed = self
            .layers
            .iter()
            .filter(|(name, hash)| old.get(name) != Some(hash));
        let mut names: Vec<Name> = changed.chain(gone).map(|(name, _)| name.clone()).collect();
        if names.is_empty() && self.prefix != before.prefix {
            names.push(Layer::PREFIX.into());
        }
        names
    }
}

pub(super) fn timeline(
    selection: &Selection<'_>,
    context: &ExplainContext<'_>,
    misses: &[Miss],
) -> Vec<Step> {
    let trace = selection.trace;
    let mut misses = misses.iter().peekable();
    let mut known: HashMap<Node, Option<Arc<Fingerprints>>> = HashMap::default();
    let mut latest: HashMap<ThreadId, Arc<Fingerprints>> = HashMap::default();
    let steps = selection.requests().map(|(index, request)| {
        let head = request.prompt.head;
        let thread = trace.thread(request);
        let hash = || Fingerprints::of(head, trace).map(Arc::new);
        let fingerprints = known.entry(head).or_insert_with(hash).clone();
        let changed = fingerprints.as_ref().and_then(|own| {
            let before = latest.insert(request.thread, own.clone())?;
            Some(own.changes_since(&before))
        });
        Step {
            id: request.id.clone(),
            at: request.billed_at,
            agent: thread
                .branch
                .clone()
                .unwrap_or_else(|| thread.agent.name().into()),
            fingerprints,
            changed: changed.unwrap_or_default(),
            prompt_tokens: request.size,
            read_tokens: context.paid(index).read,
            cause: misses
                .next_if(|miss| miss.request == index)
                .map(|miss| miss.finding.cause),
        }
    });
    steps.collect()
}
