//! Whether a log follows a strategy: it does if the strategy would change none of its requests.

use std::collections::BTreeMap;

use super::{Outcome, Verdict};
use crate::analysis::Selection;
use crate::error::{Error, Result};
use crate::provider::Rules;
use crate::strategy::assemble::lasting_history_of;
use crate::strategy::{At, Outline, Strategy, StrategyFile};
use crate::text::plural;
use crate::trace::{
    Agent, BlockId, Changes, Evidence, Kind, LayerId, Layers, Marker, Name, Node, Prefix, Request,
    RequestId, Trace,
};
use crate::warning::{Warning, WarningKind};

/// A strategy that traffic is held to.
pub struct Followed {
    pub file: StrategyFile,
    /// The layers that a request has just where the strategy's landmarks say, each with the first
    /// such request. A short log may show them under other names.
    pub unmoved: BTreeMap<Name, RequestId>,
}

/// One way in which requests differ, by its check, its layer and its words.
type Difference = (&'static str, Option<Name>, String);

/// For each difference: how many requests have it, and what the first of them shows.
#[derive(Default)]
struct Differences(BTreeMap<Difference, (usize, String)>);

const LAYOUT: &str = "layout";
const MARKERS: &str = "markers";

pub(super) fn hold_to(
    followed: &Followed,
    selection: &Selection<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let trace = selection.trace;
    let file = &followed.file;
    let is_inferred = |it: &Warning| it.kind == WarningKind::InferredMarkers;
    let lacks_body = |(_, it): (_, &Request)| {
        let end = it.prompt.history;
        trace.thread(it).evidence != Evidence::Content
            || (end != Node::ROOT && trace.chains.block_at(end).content.is_none())
    };
    if selection.requests().any(lacks_body) || trace.warnings.iter().any(is_inferred) {
        let why = "--strategy cannot be checked, since these logs do not hold each request's body. \
                   `cachereplay record` writes a log that does";
        return Err(Error::Invalid(why.into()));
    }
    let mut differences = Differences::default();
    compare_layouts(followed, selection, &mut differences)?;
    compare_markers(file, selection, &mut differences)?;

    let total = selection.indices.len();
    for (check, passed) in [
        (LAYOUT, "would move, freeze and rewrite nothing"),
        (MARKERS, "has the same markers"),
    ] {
        if differences.0.keys().all(|it| it.0 != check) {
            let message = format!("`{}` {passed} in {}", file.name, plural(total, "request"));
            verdict.add(true, Outcome::new(check, message));
        }
    }
    for ((check, layer, what), (count, first)) in differences.0 {
        let message = match count {
            0 => format!("{what}{first}"),
            _ => format!("{what} in {count} of {}{first}", plural(total, "request")),
        };
        let outcome = Outcome::new(check, message);
        verdict.add(false, Outcome { layer, ..outcome });
    }
    if file.pings() {
        let message = format!(
            "whether the pings of `{}` were sent is not checked",
            file.name
        );
        let warning = Warning::new(WarningKind::NotChecked, message);
        verdict.warnings.push(warning);
    }
    Ok(())
}

impl Differences {
    fn add(&mut self, difference: Difference, first: impl FnOnce() -> String) {
        self.0.entry(difference).or_insert_with(|| (0, first())).0 += 1;
    }
}

fn still_there(name: &Name) -> Difference {
    let what = format!("`{name}` is still in the system prompt");
    (LAYOUT, Some(name.clone()), what)
}

fn compare_layouts(
    Followed { file, unmoved }: &Followed,
    selection: &Selection<'_>,
    differences: &mut Differences,
) -> Result<()> {
    let trace = selection.trace;
    let first_at = |request: &Request| format!(", first at {}", request.id);
    let replay = selection.replay().strategy(file);
    if let Some(assembled) = replay.assembled(&mut Vec::new())? {
        let (wanted, effects) = (assembled.edited.into_trace(), assembled.effects);
        let layers = with_known_rates(file, &wanted);
        let is_fitted = !file.landmarks.prompt.is_empty();
        for (id, request) in selection.requests() {
            let heads = [request.prompt.head, wanted.requests[id].prompt.head];
            let mut found = head_differences(heads[0], heads[1], &wanted);
            if is_fitted && !found.is_empty() && swaps_only_fixed_text(heads, &layers, &wanted) {
                found.clear();
            }
            if effects.rewrites.binary_search(&id).is_ok() {
                found.push((LAYOUT, None, "the history is not rewritten".into()));
            }
            for difference in found {
                differences.add(difference, || first_at(request));
            }
        }
    }
    let rules = || file.assembly.place.iter();
    let leaving = rules().filter(|it| matches!(it.at, At::Turn | At::Tail | At::Prefill));
    for name in leaving
        .filter(|it| it.changes.is_empty())
        .flat_map(|it| &it.layers)
    {
        if let Some(&id) = unmoved.get(name) {
            let entry = differences.0.entry(still_there(name));
            entry.or_insert_with(|| (0, first_at(&trace.requests[id])));
        }
    }
    let next = trace.next();
    let has_tail = |(id, request): (RequestId, &Request)| {
        let next = next[id].map(|next| &trace.requests[next]);
        lasting_history_of(request, next, trace) != request.prompt.history
    };
    let needs_tail = rules().any(|rule| rule.at == At::Tail && !rule.optional);
    // Where a request has neither a marker nor a successor, a tail cannot be told from its message.
    let would_show =
        |(id, it): (RequestId, &Request)| next[id].is_some() || !it.markers.placed.is_empty();
    if needs_tail
        && differences.0.is_empty()
        && selection.requests().any(would_show)
        && !selection.requests().any(has_tail)
    {
        let what =
            "no request ends with text that follows its last marker and stays out of the history";
        let difference = (LAYOUT, None, what.to_owned());
        differences.0.insert(difference, (0, String::new()));
    }
    Ok(())
}

/// Whether two heads differ only in the order of the system prompt's fixed text. Such layers are
/// numbered as they are discovered, so another log may give them each other's names.
fn swaps_only_fixed_text(heads: [Node; 2], layers: &Layers, trace: &Trace) -> bool {
    let is_fixed = |&id: &BlockId| {
        let block = trace.chains.block(id);
        let layer = block.layer.filter(|_| block.kind == Kind::System);
        layer.is_some_and(|it| layers.get(it).changes.is_stable())
    };
    let [sent, wanted] = heads.map(|head| {
        let mut blocks = trace.chains.between(Node::ROOT, head);
        let stretches = blocks.split_mut(|id| !is_fixed(id));
        stretches.for_each(|fixed| fixed.sort_unstable_by_key(|id| id.index()));
        blocks
    });
    sent == wanted
}

/// How the head that was `sent` differs from the `wanted` one. Both are chains of `trace`.
fn head_differences(sent: Node, wanted: Node, trace: &Trace) -> Vec<Difference> {
    if sent == wanted {
        return Vec::new();
    }
    let by_layer = |head: Node| {
        let mut layers: BTreeMap<LayerId, Vec<BlockId>> = BTreeMap::new();
        for id in trace.chains.between(Node::ROOT, head) {
            let block = trace.chains.block(id);
            if let Some(layer) = block.layer.filter(|_| block.kind != Kind::Other) {
                layers.entry(layer).or_default().push(id);
            }
        }
        layers
    };
    let mut wanted = by_layer(wanted);
    let mut found = Vec::new();
    let mut add = |layer: LayerId, what: &str| {
        let name = &trace.layers.get(layer).name;
        found.push(match what {
            "" => still_there(name),
            _ => (LAYOUT, Some(name.clone()), format!("`{name}` {what}")),
        });
    };
    for (layer, sent) in by_layer(sent) {
        match wanted.remove(&layer) {
            None => add(layer, ""),
            Some(wanted) if wanted == sent => {}
            Some(wanted)
                if wanted.len() == sent.len() && wanted.iter().all(|it| sent.contains(it)) =>
            {
                add(layer, "is in another order");
            }
            Some(_) => add(layer, "is not frozen or capped as the strategy says"),
        }
    }
    wanted
        .into_keys()
        .for_each(|layer| add(layer, "is missing"));
    if found.is_empty() {
        found.push((LAYOUT, None, "the layers are in another order".into()));
    }
    found
}

fn compare_markers(
    file: &StrategyFile,
    selection: &Selection<'_>,
    differences: &mut Differences,
) -> Result<()> {
    let trace = selection.trace;
    let targets = selection.replay().targets()?;
    let layers = with_known_rates(file, trace);
    let [all_fixed, none_fixed] = [Changes::Never, Changes::Request].map(|changes| {
        let mut layers = layers.clone();
        layers.iter_mut().for_each(|layer| layer.changes = changes);
        layers
    });
    let has_tail = file.assembly.place.iter().any(|rule| rule.at == At::Tail);
    // A planner tells a subagent by its prompt, and a log may not say who sent a request.
    let mut prompts = file.landmarks.prompt.iter();
    let has_subagents = prompts.any(|it| it.agent == Some(Agent::Subagent));
    let next = trace.next();
    for (id, request) in selection.requests() {
        let rules = targets[request.route].rules_for(request);
        let mut prompt = request.prompt;
        if has_tail {
            let next = next[id].map(|next| &trace.requests[next]);
            prompt.history = lasting_history_of(request, next, trace);
        }
        // The provider's own breakpoints stand in for markers at the ends of the head and the prompt.
        let is_implied = |marker: &Marker| {
            let ends = [prompt, Prefix::in_head(prompt.head)];
            rules.implicit
                && request.markers.implicit == Some(marker.ttl)
                && ends.contains(&marker.at)
        };
        let explicit = |mut markers: Vec<Marker>| {
            markers.retain(|marker| !is_implied(marker) && rules.slots > 0);
            markers
        };
        // `fixed_end` is where the fixed text ends, in place of what the log's layers say.
        let wanted_of = |agent: Agent, fixed_end: Option<Prefix>| {
            let outline = Outline {
                chains: &trace.chains,
                layers: &layers,
                prompt,
                agent,
                recorded: &request.markers.placed,
                rules,
                request: Some(request),
            };
            let wishes = file.caches().then(|| {
                let Some(end) = fixed_end else {
                    return file.mark(&outline);
                };
                let mut wishes = file.mark(&Outline {
                    prompt: end,
                    layers: &all_fixed,
                    ..outline
                });
                wishes.retain(|marker| marker.at == end);
                wishes.extend(file.mark(&Outline {
                    layers: &none_fixed,
                    ..outline
                }));
                wishes
            });
            explicit(outline.fit_to_rules(wishes.unwrap_or_default()))
        };
        let sent = explicit(request.markers.placed.clone());
        let agent = trace.thread(request).agent;
        let is_wanted = |fixed_end: Option<Prefix>| {
            sent == wanted_of(agent, fixed_end)
                || (has_subagents && sent == wanted_of(Agent::Subagent, fixed_end))
        };
        // A short log takes text for fixed that the strategy's landmarks know to change.
        let ends_fixed_text = |&Marker { at, .. }: &Marker| {
            file.marks_stable_layers()
                && at == Prefix::in_head(at.head)
                && is_wanted(Some(at))
                && file.landmarks.allow_fixed_end(id, at.head, trace)
        };
        if !is_wanted(None) && !sent.iter().any(ends_fixed_text) {
            let wanted = wanted_of(agent, None);
            differences.add((MARKERS, None, "the markers differ".into()), || {
                let [sent, wanted] = [&sent, &wanted].map(|it| listed(it, prompt, rules, trace));
                format!("; {} has {sent}, and the strategy {wanted}", request.id)
            });
        }
    }
    Ok(())
}

/// The layers of a trace, with the rates of change that the strategy was found with. A layer that is
/// frozen now, or that a short log shows in one version only, would else seem to change less.
fn with_known_rates(file: &StrategyFile, trace: &Trace) -> Layers {
    let mut layers = trace.layers.clone();
    for layer in layers.iter_mut() {
        let namesakes = file
            .landmarks
            .layers()
            .filter(|it| layer.is_called(&it.name));
        let rates = Vec::from_iter(namesakes.map(|landmark| landmark.changes));
        if !rates.contains(&layer.changes) {
            layer.changes = rates.into_iter().max().unwrap_or(layer.changes);
        }
    }
    layers
}

fn listed(markers: &[Marker], prompt: Prefix, rules: &Rules, trace: &Trace) -> String {
    let chains = &trace.chains;
    let described = markers.iter().map(|marker| {
        let layer = chains.block_at(marker.at.last_node()).layer;
        let behind = chains.order(prompt).checked_sub(chains.order(marker.at));
        let place = match (layer, behind) {
            (Some(layer), _) => format!("after `{}`", trace.layers.get(layer).name),
            (None, Some(0)) => "at the end of the history".to_owned(),
            (None, Some(blocks)) => format!("{} before its end", plural(blocks as usize, "block")),
            (None, None) => "after the tail".to_owned(),
        };
        format!("{} {place}", rules.lifetime(marker.ttl))
    });
    match Vec::from_iter(described).join(" and ") {
        none if none.is_empty() => "none".to_owned(),
        all => all,
    }
}
