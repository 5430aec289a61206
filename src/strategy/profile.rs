//! A system prompt described by its layers, to be priced on real traffic before it is built.

use std::num::NonZeroU32;
use std::path::Path;

use foldhash::HashMap;
use serde::Deserialize;

use crate::config::{self, Document};
use crate::error::Result;
use crate::trace::{
    Agent, Block, Boundary, Changes, Edit, Kind, Layer, Marker, Name, Node, Prefix, RequestId,
    ThreadId, Trace,
};
use crate::units::Tokens;
use crate::warning::{Warning, WarningKind};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    #[serde(rename = "version")]
    _version: u32,
    layer: Vec<Entry>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Name,
    tokens: u32,
    changes: Changes,
    /// It changes at every so many turns or requests.
    every: Option<NonZeroU32>,
    /// The one kind of agent that sends it.
    agent: Option<Agent>,
    #[serde(default)]
    fresh: bool,
    #[serde(default)]
    pinned: bool,
}

/// What tells one version of a layer from another.
#[derive(PartialEq, Eq, Hash)]
enum Version {
    Named(Option<Name>),
    Counted { thread: ThreadId, count: u32 },
}

impl Profile {
    pub fn read(path: &Path) -> Result<Profile> {
        Document {
            origin: &path.display().to_string(),
            text: &config::read_text(path)?,
        }
        .parse()
    }

    /// Replaces the head of every prompt, and keeps its history and timing.
    pub fn apply(&self, trace: &mut Trace) {
        let mut blocks = HashMap::default();
        // These are each thread's turns and requests so far.
        let mut counts = vec![(0, 0); trace.threads.len()];
        trace.calibration.corrections.clear();
        for id in (0..trace.len()).map(RequestId::new) {
            let Trace {
                requests,
                threads,
                chains,
                layers,
                ..
            } = trace;
            let request = &requests[id];
            let thread = &threads[request.thread];
            let (turns, sent) = &mut counts[request.thread];
            *turns += u32::from(request.turn && *sent > 0);
            let mut head = Node::ROOT;
            for (number, entry) in self
                .layer
                .iter()
                .enumerate()
                .filter(|(_, entry)| entry.agent.is_none_or(|agent| agent == thread.agent))
            {
                let counted = |count: u32| Version::Counted {
                    thread: request.thread,
                    count: count / entry.every.map_or(1, u32::from),
                };
                let version = match entry.changes {
                    Changes::Never => Version::Named(None),
                    Changes::Release => Version::Named(request.version.clone()),
                    Changes::Project => Version::Named(thread.project.clone()),
                    Changes::User => Version::Named(thread.user.clone()),
                    Changes::Session => Version::Named(Some(thread.session.clone())),
                    Changes::Turn => counted(*turns),
                    Changes::Request => counted(*sent),
                };
                let block = *blocks.entry((number, version)).or_insert_with(|| {
                    let kind = if *entry.name == *Layer::TOOLS {
                        Kind::Tool
                    } else {
                        Kind::System
                    };
                    let layer = layers.id(&entry.name, entry.changes);
                    layers.restrict(layer, entry.fresh, entry.pinned);
                    chains.add_block(Block {
                        opens: Boundary::Block,
                        layer: Some(layer),
                        ..Block::opaque(kind, Tokens(entry.tokens.into()))
                    })
                });
                head = chains.push(head, block);
            }
            *sent += 1;

            let recorded = request.prompt;
            let mut edit = Edit::of(request, None);
            edit.set_prompt(Prefix { head, ..recorded }, chains, |history| history);
            edit.apply_to(&mut requests[id]);
            // A client that marked its history would have marked this new system prompt too.
            let markers = &mut trace.requests[id].markers.placed;
            if recorded.head == Node::ROOT && head != Node::ROOT && !markers.is_empty() {
                markers.insert(0, Marker::new(Prefix::in_head(head), markers[0].ttl));
            }
        }
        trace.calibration.profiled = true;
        trace
            .warnings
            .retain(|warning| warning.kind != WarningKind::OutsideWarmth);
        trace.warnings.push(Warning::new(WarningKind::Profile, "the profile stands in for the recorded system prompt, so simulated costs are estimates that no bill can check"));
    }
}
