//! Splitting traffic into the parts that one setting would govern.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::policy::Lifetimes;
use crate::analysis::Selection;
use crate::client::Client;
use crate::replay::Target;
use crate::trace::{Evidence, Name, Request, RequestId};

/// What the requests that are advised together have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind {
    pub(super) name: Name,
    pub(super) lifetimes: Lifetimes,
    /// Whether the provider has a long TTL, and the requests' API can ask for it.
    pub(super) takes_long: bool,
    /// A best-effort cache promises no lifetime, so what a ping gains there cannot be known.
    pub(super) best_effort: bool,
    writes_requests: bool,
    has_setting: bool,
    /// An agent's user sets no key of a request, so for an agent this is empty.
    key: String,
}

/// What finds the client and its setting for a kind of requests. It is taken from the first of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sender {
    pub evidence: Evidence,
    pub provider: String,
    /// The provider's key for a TTL in a request.
    pub key: String,
}

impl Sender {
    pub fn of(request: &Request, selection: &Selection<'_>, target: &Target<'_>) -> Sender {
        let provider = selection
            .catalog
            .known_as(target.provider.name(), &target.model);
        Sender {
            evidence: selection.trace.thread(request).evidence,
            provider: provider.to_owned(),
            key: target.ttl_key(request),
        }
    }
}

impl Kind {
    /// `None` for a request to a cache without a TTL.
    fn of(request: &Request, selection: &Selection<'_>, target: &Target<'_>) -> Option<Kind> {
        let thread = selection.trace.thread(request);
        let client = Client::of(thread);
        let sender = Sender::of(request, selection, target);
        let rules = &target.rules;
        Some(Kind {
            name: thread.client.clone(),
            lifetimes: Lifetimes {
                short: rules.short?,
                long: rules.long,
            },
            takes_long: target.takes_long_ttl(request),
            best_effort: rules.best_effort,
            writes_requests: client.writes_requests,
            has_setting: client.ttl_setting(&sender.provider).is_some(),
            key: if client.is_agent() {
                String::new()
            } else {
                sender.key
            },
        })
    }
}

/// Splits a selection by client, and by what the client can set where its requests go.
pub(super) fn by_kind<'a>(
    selection: &Selection<'a>,
    targets: &[Target<'_>],
) -> Vec<(Kind, Selection<'a>)> {
    let clients = selection
        .trace
        .number_threads(|thread| (&thread.client, thread.evidence));
    let mut places: BTreeMap<Kind, usize> = BTreeMap::new();
    let mut members: Vec<Vec<RequestId>> = Vec::new();
    let mut known = HashMap::default();
    for (id, request) in selection.requests() {
        let target = &targets[request.route];
        // These settle a request's kind, which is slow to work out.
        let signs = (
            clients[request.thread],
            request.route,
            target.takes_long_ttl(request),
            request.is_converse,
        );
        let place = *known.entry(signs).or_insert_with(|| {
            let kind = Kind::of(request, selection, target)?;
            Some(*places.entry(kind).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            }))
        });
        if let Some(place) = place {
            members[place].push(id);
        }
    }
    let with_requests =
        |(kind, place): (Kind, usize)| (kind, selection.of(std::mem::take(&mut members[place])));
    places.into_iter().map(with_requests).collect()
}
