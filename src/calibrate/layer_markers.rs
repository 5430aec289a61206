//! The markers between the layers of a layered log, which lists no markers itself.
//!
//! A cache reads and writes only up to a marker, so a count on a bill that ends with a layer shows
//! one there. For example, a prompt has a policy of 2,500 tokens and a memory of 700, and the first
//! call of a session reads 2,500. Every version of that prompt then has a marker after its policy.

use foldhash::{HashMap, HashSet};

use super::markers::nearest_place;
use crate::catalog::Catalog;
use crate::text::plural;
use crate::trace::{Chains, Kind, LayerId, Marker, Name, Node, Prefix, Request, RequestId, Trace};
use crate::units::{Tokens, Ttl};
use crate::warning::{Warning, WarningKind};

/// Declared sizes may come from another tokenizer, and so be off by this share.
const SIZE_ERROR: f64 = 0.25;

/// A prompt's name, and one of its layers.
type LayerOfPrompt = (Option<Name>, Option<LayerId>);

/// The places where bills showed a marker, and its TTL.
#[derive(Default)]
struct Shown {
    after_layer: HashMap<LayerOfPrompt, Ttl>,
    /// The entry that one prompt read may have been written by another that begins alike.
    at_node: HashMap<Node, Ttl>,
}

pub(super) fn infer(trace: &mut Trace, bodies: &[RequestId], catalog: &Catalog) {
    let rules = catalog.rules_by_route(&trace.routes);
    let mut layered = bodies.to_vec();
    layered.retain(|&id| {
        let request = &trace.requests[id];
        rules[request.route].needs_markers()
            && !request.markers.placed.is_empty()
            && !request.explicit_cache
            && is_layered(request.prompt.head, &trace.chains)
    });
    let shown = Shown::by_bills(&layered, trace);
    let mut changed = 0;
    for id in layered {
        let request = &trace.requests[id];
        let markers = markers_of(request, &shown, rules[request.route].slots, trace);
        changed += usize::from(markers != request.markers.placed);
        trace.requests[id].markers.placed = markers;
    }
    if changed > 0 {
        let message = format!(
            "a layered log shows no markers among its layers, so those of {} are inferred from where the bills' reads and writes end",
            plural(changed, "request")
        );
        let warning = Warning::new(WarningKind::InferredMarkers, message);
        trace.warnings.push(warning);
    }
}

fn is_layered(head: Node, chains: &Chains) -> bool {
    chains.ancestors(head).any(|node| {
        let block = chains.block_at(node);
        let content = block.content.as_ref();
        block.kind == Kind::System && content.is_some_and(|it| it.label.is_some())
    })
}

impl Shown {
    fn by_bills(layered: &[RequestId], trace: &Trace) -> Shown {
        let requests = || layered.iter().map(|&id| &trace.requests[id]);
        let markers = requests().flat_map(|request| &request.markers.placed);
        let in_head = markers.filter(|marker| marker.at.is_in_head());
        let marked = HashSet::from_iter(in_head.map(|marker| marker.at.head));
        let mut shown = Shown::default();
        for request in requests() {
            let Some(bill) = request.prompt_bill() else {
                continue;
            };
            let end = |tokens| layer_end(request, tokens, &trace.chains);
            // A shorter version of the prompt may have left an entry at its own end.
            if let Some(node) = end(bill.read).filter(|node| !marked.contains(node)) {
                shown.note(request, node, Ttl::Short, trace);
            }
            if !bill.write_long.is_zero()
                && !bill.write_short.is_zero()
                && let Some(node) = end(bill.read + bill.write_long)
            {
                shown.note(request, node, Ttl::Long, trace);
            }
        }
        shown
    }

    fn note(&mut self, request: &Request, node: Node, ttl: Ttl, trace: &Trace) {
        let layer = layer_of_prompt(request, node, trace);
        let after_layer = self.after_layer.entry(layer).or_insert(ttl);
        *after_layer = ttl.max(*after_layer);
        self.at_node.insert(node, ttl);
    }

    /// The markers in a request's head, the last first.
    fn in_head(&self, request: &Request, trace: &Trace) -> Vec<Marker> {
        let mut markers = Vec::new();
        let mut later_layer = None;
        for node in trace.chains.ancestors(request.prompt.head) {
            let layer = trace.chains.block_at(node).layer;
            let mut ttl = self.at_node.get(&node);
            if std::mem::replace(&mut later_layer, layer) != layer {
                ttl = ttl.max(self.after_layer.get(&layer_of_prompt(request, node, trace)));
            }
            markers.extend(ttl.map(|&ttl| Marker::new(Prefix::in_head(node), ttl)));
        }
        markers
    }
}

fn layer_of_prompt(request: &Request, node: Node, trace: &Trace) -> LayerOfPrompt {
    let prompt = trace.layers.prompt(request.prompt.head);
    let name = prompt.map(|prompt| prompt.name.clone());
    (name, trace.chains.block_at(node).layer)
}

/// The end of the layer that lies about so many `tokens` into a request, if one does.
fn layer_end(request: &Request, tokens: Tokens, chains: &Chains) -> Option<Node> {
    let at = nearest_place(request.prompt, tokens, chains);
    let is_near = chains.tokens(at).distance(tokens) <= tokens.times(SIZE_ERROR);
    (is_near && at.is_in_head() && at.head != Node::ROOT).then_some(at.head)
}

/// Where a request's last marker is, if its log has no messages and its bill cached none.
fn last_marker_in_head(request: &Request, chains: &Chains) -> Option<Node> {
    let bill = request.prompt_bill()?;
    let prompt = request.prompt;
    let lacks_messages = !prompt.is_in_head() && chains.block_at(prompt.history).content.is_none();
    let ends_in_head = bill.uncached > Tokens::FRAMING
        && bill.cached() <= chains.length(prompt.head) + Tokens::FRAMING;
    if lacks_messages && ends_in_head {
        layer_end(request, bill.cached(), chains)
    } else {
        None
    }
}

/// A request's markers in order: those that it has, and those that were `shown` before its last.
fn markers_of(request: &Request, shown: &Shown, slots: usize, trace: &Trace) -> Vec<Marker> {
    let chains = &trace.chains;
    let mut markers = request.markers.placed.clone();
    if let Some(node) = last_marker_in_head(request, chains) {
        let last = Prefix::in_head(node);
        markers.retain(|marker| chains.order(marker.at) < chains.order(last));
        markers.push(Marker::new(last, request.markers.ttl()));
    }
    let end = markers.last().map_or(0, |last| chains.order(last.at));
    for marker in shown.in_head(request, trace) {
        if let Some(known) = markers.iter_mut().find(|known| known.at == marker.at) {
            known.ttl = known.ttl.max(marker.ttl);
        } else if chains.order(marker.at) < end && markers.len() < slots {
            markers.push(marker);
        }
    }
    markers.sort_by_key(|marker| chains.order(marker.at));
    // Providers want the longer TTL before the shorter.
    Marker::put_long_first(&mut markers);
    markers
}
