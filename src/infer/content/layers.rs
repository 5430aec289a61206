//! Finding the layers of system prompts: a name for each run of lines, and how often it changes.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::naming::{Hint, LayerRules};
use super::survey::{Line, Survey};
use crate::read::{Body, ContentStore, List, MarkedFragment};
use crate::trace::{Boundary, Changes, Kind, Layer, LayerId, Trace};
use crate::warning::{Warning, WarningKind};

/// A list of tools or a system prompt, as runs of parts that belong to one layer.
pub(super) struct Layered {
    pub parts: Vec<MarkedFragment>,
    pub runs: Vec<(Range<usize>, LayerId)>,
}

/// The runs of each list.
pub(super) struct Layouts(HashMap<List, Vec<(Range<usize>, LayerId)>>);

impl Layouts {
    /// Each list can be taken once.
    pub fn take(&mut self, list: List, store: &ContentStore) -> Layered {
        Layered {
            parts: store.parts(list),
            runs: self.0.remove(&list).unwrap_or_default(),
        }
    }
}

/// A place in a prompt, which keeps its rate of change whatever text stands in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot<'a> {
    /// A layer whose name was given.
    Given(&'a str),
    /// Lines that change within conversations, and the fixed line before them.
    Restless(&'a str, Option<usize>),
    Steady(&'a str),
}

/// Lines in a row that are alike.
struct Span<'a> {
    end: usize,
    slot: Slot<'a>,
    changes: Changes,
    /// The `--layers` rule that names it.
    rule: Option<usize>,
    /// Whether it may be one block with the span before it.
    joins: bool,
}

pub(super) fn discover(
    trace: &mut Trace,
    bodies: &[(usize, Box<Body>)],
    continues: &[bool],
    store: &ContentStore,
    rules: &LayerRules,
) -> Layouts {
    let survey = Survey::of(trace, bodies, continues, store);
    let prompts: Vec<Vec<Span<'_>>> = (0..survey.prompts())
        .map(|prompt| spans(&survey, prompt, rules))
        .collect();
    let rates = rates(&survey, &prompts);
    for (index, rule) in rules.0.iter().enumerate() {
        if !prompts
            .iter()
            .flatten()
            .any(|span| span.rule == Some(index))
        {
            let message = format!(
                "the layer `{}` of --layers matched no line of any system prompt",
                rule.name
            );
            trace
                .warnings
                .push(Warning::new(WarningKind::UnmatchedRule, message));
        }
    }

    let mut layouts = Vec::new();
    for spans in prompts {
        let mut runs: Vec<(Range<usize>, LayerId)> = Vec::new();
        for Span {
            end,
            slot,
            changes,
            rule,
            joins,
        } in spans
        {
            let (Slot::Given(name) | Slot::Restless(name, _) | Slot::Steady(name)) = slot;
            let declared = rule.and_then(|rule| rules.0[rule].changes);
            let layer = trace.layers.id(
                name,
                declared.or(rates.get(&slot).copied()).unwrap_or(changes),
            );
            if let Some(rule) = rule.map(|rule| &rules.0[rule]) {
                trace.layers.restrict(layer, rule.fresh, rule.pinned);
            }
            match runs.last_mut() {
                Some((run, last)) if *last == layer && joins => run.end = end,
                _ => runs.push((runs.last().map_or(0, |(run, _)| run.end)..end, layer)),
            }
        }
        layouts.push(runs);
    }
    let lists = survey.by_list.iter();
    Layouts(
        lists
            .map(|(&list, &prompt)| (list, std::mem::take(&mut layouts[prompt])))
            .collect(),
    )
}

fn spans<'a>(survey: &'a Survey, prompt: usize, rules: &'a LayerRules) -> Vec<Span<'a>> {
    let is_text = |part: &MarkedFragment| {
        part.fragment.content.label.is_none() && part.fragment.kind == Kind::System
    };
    let parts = || survey.parts(prompt).map(|(part, _)| part);
    let named = match !rules.0.is_empty() && parts().all(is_text) {
        true => rules.apply(&parts().cloned().collect::<Vec<_>>()),
        false => Vec::new(),
    };
    let mut spans: Vec<Span<'_>> = Vec::new();
    let (mut section, mut anchor, mut requests) = (None, None, 0);
    for (index, (part, number)) in survey.parts(prompt).enumerate() {
        let (fragment, line) = (&part.fragment, &survey.lines[number]);
        if fragment.opens != Boundary::Cut {
            section = None;
        }
        let found = match line.hint {
            Hint::Nothing => section,
            Hint::Boundary(name) => {
                section = name;
                name
            }
            Hint::Closes => section.take(),
            Hint::Labelled(name) => section.or(Some(name)),
        };
        let (rule, label) = (
            named.get(index).copied().flatten(),
            fragment.content.label.as_deref(),
        );
        let (slot, changes) = match (
            rule.map(|rule| &*rules.0[rule].name).or(label),
            line.changes,
        ) {
            _ if fragment.kind == Kind::Tool => (Slot::Steady(Layer::TOOLS), Changes::Never),
            (Some(name), changes) => (Slot::Given(name), changes),
            (None, Changes::Turn) => (Slot::Restless(name(line, found), anchor), Changes::Turn),
            (None, changes) => {
                anchor = changes.is_stable().then_some(number).or(anchor);
                (Slot::Steady(name(line, found)), changes)
            }
        };
        // Lines that are sent equally often stay together, so that equal text is cut alike.
        let as_often = std::mem::replace(&mut requests, line.requests) == line.requests;
        let joins = as_often && fragment.opens == Boundary::Cut && label.is_none();
        match spans.last_mut() {
            Some(last)
                if joins && (last.slot, last.changes, last.rule) == (slot, changes, rule) =>
            {
                last.end += 1;
            }
            _ => spans.push(Span {
                end: index + 1,
                slot,
                changes,
                rule,
                joins,
            }),
        }
    }
    spans.shrink_to_fit();
    spans
}

/// `found` is the name that the headings before a line suggest.
fn name(line: &Line, found: Option<&'static str>) -> &'static str {
    match (found, line.changes) {
        (_, Changes::Session | Changes::Turn) if line.tells_time && found != Some("memory") => {
            "clock"
        }
        (Some(name), _) => name,
        (_, Changes::Never | Changes::Release) => "identity",
        (_, Changes::Project) => "context",
        (_, Changes::User) => "user",
        (_, Changes::Session) => "session",
        _ => "dynamic",
    }
}

/// How often each slot that is not steady changes at most. One that changes within conversations
/// does so with each request if it does at half of all steps, and not only when a person writes.
fn rates<'a>(survey: &Survey, prompts: &[Vec<Span<'a>>]) -> HashMap<Slot<'a>, Changes> {
    #[derive(Default)]
    struct Tally {
        /// Steps that are not turns, and steps that are.
        present: [usize; 2],
        changed: [usize; 2],
    }
    let mut rates: HashMap<Slot<'_>, Changes> = HashMap::default();
    for span in prompts
        .iter()
        .flatten()
        .filter(|span| !matches!(span.slot, Slot::Steady(_)))
    {
        let rate = rates.entry(span.slot).or_insert(span.changes);
        *rate = span.changes.max(*rate);
    }
    let mut tallies: HashMap<Slot<'_>, Tally> = HashMap::default();
    for step in &survey.steps {
        let slot_at = |(prompt, place, _): (usize, usize, usize)| {
            prompts[prompt][prompts[prompt].partition_point(|span| span.end <= place)].slot
        };
        let changed: HashSet<Slot<'_>> = survey.changed(step).into_iter().map(slot_at).collect();
        let spans = prompts[step.from].iter().chain(&prompts[step.to]);
        let restless = spans
            .filter(|span| span.changes == Changes::Turn)
            .map(|span| span.slot);
        for slot in restless.collect::<HashSet<_>>() {
            let tally = tallies.entry(slot).or_default();
            tally.present[usize::from(step.turn)] += 1;
            tally.changed[usize::from(step.turn)] += usize::from(changed.contains(&slot));
        }
    }
    for (slot, Tally { present, changed }) in tallies {
        let kind = usize::from(present[0] == 0);
        if 2 * changed[kind] >= present[kind] && changed[0] + changed[1] > 1 {
            rates.insert(slot, Changes::Request);
        }
    }
    rates
}
