use std::cmp::Reverse;

use foldhash::HashSet;
use jiff::tz::TimeZone;

use crate::analysis::explain::{Cause, Explanation, Group, Miss, Step, TtlDrop};
use crate::report::words::{COSTS_MORE, LIST_PRICES, caution, percent};
use crate::report::{Page, Table};
use crate::text::plural;
use crate::trace::{Layer, Name};
use crate::units::{Money, Time};

const AGENT_WIDTH: usize = 10;
const DROPS_SHOWN: usize = 5;

/// The causes, their fixes, and the `shown` dearest misses.
pub fn explain(explanation: &Explanation, shown: usize, zone: &TimeZone) -> Page {
    let mut page = Page::default();
    page.lead(lead(explanation));
    if explanation
        .causes
        .iter()
        .any(|group| group.saving_usd.is_some())
    {
        caution(explanation.agreement, &mut page);
    }
    if !explanation.causes.is_empty() {
        page.table(causes(explanation));
    }
    let faults = explanation
        .causes
        .iter()
        .filter(|group| group.cause != Cause::Cold);
    let fixes: Vec<String> = faults
        .zip(1..)
        .map(|(group, rank)| fix(group, rank))
        .collect();
    if !fixes.is_empty() {
        page.heading("Fixes");
        page.text_lines(fixes);
    }
    if let Some(saving) = explanation.joint_saving_usd {
        page.text(format!(
            "One change hides another here. Stopping all at once saves {saving}."
        ));
    }
    if let Some(steps) = &explanation.timeline {
        timeline(steps, zone, &mut page);
    }
    ttl_drops(&explanation.ttl_drops, zone, &mut page);
    misses(explanation, shown, zone, &mut page);
    if explanation.without_prompts > 0 {
        page.note(format!(
            "The logs hold no prompt for {}, so a changed prompt shows only if the client or the provider \
             reported it. A request log shows every change.",
            plural(explanation.without_prompts, "request")
        ));
    }
    page.note(format!(
        "A loss is what a miss cost over a hit, on text that had been sent before. Each saving is for that fix alone, so they do not add up. {LIST_PRICES}"
    ));
    page
}

fn count(misses: usize) -> String {
    format!("{misses} {}", if misses == 1 { "miss" } else { "misses" })
}

fn lead(explanation: &Explanation) -> String {
    let requests = plural(explanation.requests, "request");
    let Some(worst) = explanation
        .causes
        .iter()
        .find(|group| group.cause != Cause::Cold)
    else {
        return format!("Nothing broke the cache in {requests}.");
    };
    if explanation.lost_tokens.is_zero() {
        return format!("Nothing was lost in {requests}: each miss wrote only new text.");
    }
    let loss = match explanation.lost_usd {
        Money::ZERO => format!("lost {} tokens", explanation.lost_tokens),
        usd if explanation.has_unpriced_miss => {
            format!("cost at least {usd} more than hits")
        }
        usd => format!("cost {usd} more than hits"),
    };
    let misses = count(explanation.miss_count());
    format!(
        "{misses} in {requests} {loss}. The dearest fault is {}.",
        worst.cause.about()
    )
}

/// Without a price, it counts tokens.
fn causes(explanation: &Explanation) -> Table {
    let is_priced = explanation.lost_usd != Money::ZERO;
    let mut table = Table::new(&["cause", "layer", ">misses", ">lost", ">share", ">fix saves"]);
    for group in &explanation.causes {
        let layers: Vec<&str> = group.layers.iter().map(|loss| &*loss.layer).collect();
        let (lost, share) = if is_priced {
            (
                group.usd.to_string(),
                group.usd.share_of(explanation.lost_usd),
            )
        } else {
            let tokens = group.lost_tokens;
            (tokens.to_string(), tokens.share_of(explanation.lost_tokens))
        };
        let saving = match group.saving_usd {
            Some(saving) if is_priced => saving.to_string(),
            _ => "-".to_owned(),
        };
        table.row(&[
            &group.cause,
            &if layers.is_empty() {
                "-".to_owned()
            } else {
                layers.join(", ")
            },
            &group.count,
            &lost,
            &percent(share),
            &saving,
        ]);
    }
    table
}

fn fix(group: &Group, rank: usize) -> String {
    let verdict = match group.saving_usd {
        _ if group.cause == Cause::Expired => "",
        Some(saving) if saving < Money::ZERO => COSTS_MORE,
        Some(Money::ZERO) if group.usd > Money::ZERO => " Alone, that saves nothing here.",
        _ => "",
    };
    let more = match group.cause {
        Cause::Expired => " `cachereplay ttl` weighs all options.",
        Cause::Compaction => " `cachereplay context` weighs when to compact.",
        _ => "",
    };
    let falls_short = group
        .saving_usd
        .is_some_and(|saving| saving.times(2.0) < group.usd);
    let behind = if falls_short && group.is_possible && !group.also.is_empty() {
        format!(" Also in the way: {}.", listed(&group.also))
    } else {
        String::new()
    };
    format!(
        "{rank}. {}: {}{verdict}{behind}{more}",
        group.cause, group.fix
    )
}

fn listed<'a>(causes: impl IntoIterator<Item = &'a Cause>) -> String {
    causes
        .into_iter()
        .map(Cause::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

fn when(at: Option<Time>, zone: &TimeZone) -> String {
    at.map_or("-".to_owned(), |at| {
        at.local(zone).strftime("%F %T").to_string()
    })
}

fn ttl_drops(drops: &[TtlDrop], zone: &TimeZone, page: &mut Page) {
    if drops.is_empty() {
        return;
    }
    page.heading("TTL drops");
    let mut dearest: Vec<&TtlDrop> = drops.iter().collect();
    dearest.sort_by_key(|drop| Reverse(drop.usd));
    dearest.truncate(DROPS_SHOWN);
    dearest.sort_by_key(|drop| drop.at);
    let mut table = Table::new(&["first seen", "client", "TTL", ">expiries", ">lost"]);
    for TtlDrop {
        at,
        client,
        version,
        from,
        to,
        misses,
        usd,
        ..
    } in dearest
    {
        let client = format!("{client} {}", version.as_deref().unwrap_or_default());
        table.row(&[
            &when(*at, zone),
            &client.trim_end(),
            &format!("{from} to {to}"),
            misses,
            usd,
        ]);
    }
    page.table(table);
    if drops.len() > DROPS_SHOWN {
        page.text(format!(
            "{} more: --json lists every drop.",
            drops.len() - DROPS_SHOWN
        ));
    }
}

/// A row for each request. Only the first of a thread lists the layers that did not change.
fn timeline(steps: &[Step], zone: &TimeZone, page: &mut Page) {
    page.heading("Timeline");
    let mut table = Table::new(&["time", "prefix", "layers", ">prompt", ">read", "miss"]);
    let mut agents = HashSet::default();
    let mut last_day = None;
    let mut last_agent = None;
    let has_several = steps.iter().any(|step| step.agent != steps[0].agent);
    for step in steps {
        let at = step.at.map(|at| at.local(zone));
        let day = at.map(|at| at.date());
        if std::mem::replace(&mut last_day, day) != day {
            table.row(&[
                &day.map(|day| day.to_string()).unwrap_or_default(),
                &"",
                &"",
                &"",
                &"",
                &"",
            ]);
        }
        if last_agent.replace(&step.agent) != Some(&step.agent) && has_several {
            let agent: String = step.agent.chars().take(AGENT_WIDTH).collect();
            table.row(&[&format!("({agent})"), &"", &"", &"", &"", &""]);
        }
        let is_first = agents.insert(&step.agent);
        let all = step.fingerprints.iter().flat_map(|it| &it.layers);
        let hash = |name: &Name| {
            all.clone()
                .find(|it| it.0 == *name)
                .map_or("gone", |it| &it.1)
        };
        let names: Vec<&Name> = if is_first {
            all.clone().map(|(name, _)| name).collect()
        } else {
            let changed = step.changed.iter();
            changed.filter(|name| ***name != *Layer::PREFIX).collect()
        };
        let mark = if step.changed.is_empty() { "" } else { "*" };
        let mut layers = names
            .into_iter()
            .map(|name| format!("{}{mark} {name}", hash(name)));
        table.row(&[
            &at.map_or("-".to_owned(), |at| at.strftime("%T").to_string()),
            &step
                .fingerprints
                .as_ref()
                .map_or("-".to_owned(), |it| format!("{}{mark}", it.prefix)),
            &layers.next().unwrap_or_default(),
            &step.prompt_tokens,
            &step.read_tokens,
            &step
                .cause
                .map(|cause| cause.to_string())
                .unwrap_or_default(),
        ]);
        layers.for_each(|layer| table.row(&[&"", &"", &layer, &"", &"", &""]));
    }
    if steps.iter().all(|step| step.fingerprints.is_none()) {
        table.columns.drain(1..3);
        table.rows.iter_mut().for_each(|row| drop(row.drain(1..3)));
    }
    page.table(table);
    if steps.iter().any(|step| !step.changed.is_empty()) {
        page.note(
            "A * marks a change since the request before. Layers that did not change are left out.",
        );
    }
}

/// All in time order, or else the dearest of each cause before any second one.
fn misses(explanation: &Explanation, shown: usize, zone: &TimeZone, page: &mut Page) {
    let misses = &explanation.misses;
    let mut faults: Vec<&Miss> = misses
        .iter()
        .filter(|it| it.finding.cause != Cause::Cold)
        .collect();
    if faults.is_empty() {
        return;
    }
    let total = faults.len();
    if shown != usize::MAX {
        faults.sort_by_key(|miss| Reverse((miss.usd, miss.finding.lost_tokens)));
        let mut seen = Vec::new();
        faults.retain(|miss| {
            let kind = (miss.finding.cause, &miss.finding.layer);
            !seen.contains(&kind) && {
                seen.push(kind);
                true
            }
        });
        faults.truncate(shown);
    }
    page.heading(if faults.len() == total {
        "Misses"
    } else {
        "The dearest miss of each kind"
    });
    faults
        .iter()
        .for_each(|miss| page.text_lines(describe(miss, zone)));
    if total > faults.len() {
        let more = total - faults.len();
        let hint = match explanation.timeline {
            None => ", and --session ID shows one session's timeline",
            Some(_) => "",
        };
        page.text(format!("{more} more: --all lists them{hint}."));
    }
}

fn describe(
    Miss {
        id,
        session,
        at,
        finding,
        usd,
        ..
    }: &Miss,
    zone: &TimeZone,
) -> Vec<String> {
    let layer = finding
        .layer
        .as_ref()
        .map(|layer| format!(" in {layer}"))
        .unwrap_or_default();
    let cost = if *usd == Money::ZERO {
        String::new()
    } else {
        format!(", {usd}")
    };
    let mut text = vec![format!(
        "{}{layer}: {} tokens{cost}",
        finding.cause, finding.lost_tokens
    )];
    let mut line = |line: String| text.push(format!("  {line}"));
    let place = finding.place.map(|place| {
        let byte = place
            .byte
            .map(|byte| format!(", byte {byte}"))
            .unwrap_or_default();
        format!(" ({} block {}{byte})", place.part, place.block)
    });
    line(format!("{}{}", finding.detail, place.unwrap_or_default()));
    if let Some(diff) = &finding.diff {
        line(format!("- {}", diff.before));
        line(format!("+ {}", diff.after));
    }
    if !finding.also.is_empty() {
        line(format!("also in the way: {}", listed(&finding.also)));
    }
    let time = at
        .map(|_| format!(" at {}", when(*at, zone)))
        .unwrap_or_default();
    line(format!("{id}{time}, session {session}"));
    text
}
