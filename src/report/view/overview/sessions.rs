//! The dearest sessions: why each was dear, its requests, and its misses.

use std::cmp::Reverse;

use super::groups::{LONGEST_NAME, project_name};
use super::waste::cause_name;
use super::{NO_BILLS, has_prices};
use crate::analysis::explain::Cause;
use crate::analysis::overview::{Overview, Purpose, Remedy, Session};
use crate::report::chart::{Chart, Color, Plot, Series, Shape, Unit};
use crate::report::words::{clipped, dollars, percent};
use crate::report::{Figure, Item, Link, Page, Table};
use crate::text::listed;
use crate::text::plural;
use crate::units::{Money, Tokens, Usage};

const TITLE: &str = "session";
const SPLIT: &str = "These logs name no sessions, or only ones that are larger than a shard.";
/// A longer list of misses is closed, under a table of their causes.
const FEW_MISSES: usize = 8;
/// This bounds the size of the page. The table of causes still counts every miss.
const MOST_MISSES: usize = 1_000;

/// A link to the session at this place in the report's list.
pub fn link(place: usize, detail: String, overview: &Overview) -> Link {
    Link {
        text: clipped(&overview.sessions[place].group.key, LONGEST_NAME),
        target: format!("{TITLE} {}", place + 1),
        detail,
    }
}

pub fn sessions(overview: &Overview, page: &mut Page) {
    if overview.sessions.is_empty() {
        let is_billed = overview.cost.totals.requests > 0;
        return page.note(if is_billed { SPLIT } else { NO_BILLS });
    }
    let titles = [
        TITLE,
        "project",
        "began",
        ">requests",
        ">hit rate",
        ">missed",
        ">cost",
    ];
    let mut table = Table::new(&titles);
    for session in &overview.sessions {
        let project = session.project.as_deref();
        let began = session.timeline.iter().find_map(|step| step.at);
        let totals = &session.group.totals;
        table.row(&[
            &clipped(&session.group.key, LONGEST_NAME),
            &project.map_or(String::new(), |it| project_name(it, overview)),
            &began.map_or(String::new(), |at| at.strftime("%-d %b %Y").to_string()),
            &totals.requests,
            &percent(totals.hit_rate()),
            &session.misses,
            &dollars(totals),
        ]);
    }
    let pages = overview.sessions.iter().map(|it| story(it, overview));
    page.items.push(Item::Folds(table, pages.collect()));
}

fn story(session: &Session, overview: &Overview) -> Page {
    let mut page = Page::default();
    page.text(why_dear(session) + &limit_for(session, overview).unwrap_or_default());
    page.figure(requests(session));
    if session.stride > 1 {
        let run = plural(session.stride, "request");
        page.note(format!(
            "Of every {run}, the chart shows the one that sent most tokens afresh."
        ));
    }
    misses(session, &overview.time_zone, &mut page);
    page
}

fn why_dear(session: &Session) -> String {
    let requests = plural(session.group.totals.requests, "request");
    let largest = session.largest_prompt;
    let Some(purposes) = session.purposes else {
        return format!(
            "Its {requests} sent up to {largest} tokens each. The logs do not say what was cached."
        );
    };
    if !has_prices(&session.group.totals) {
        return format!("Its {requests} sent up to {largest} tokens each.");
    }
    let [(chief, usd), others @ ..] = purposes.ranked();
    let reason = match chief {
        Purpose::Reread => format!(
            "Its length made it dear: its {requests} read up to {largest} tokens again each time, which cost {usd} even at the cache's discount."
        ),
        Purpose::Resent => {
            let cause = session.causes.iter().find(|it| it.cause != Cause::Cold);
            let cause = cause.map_or(String::new(), |it| {
                format!(", chiefly after {}", it.cause.about())
            });
            format!("Misses made it dear: they cost {usd}{cause}.")
        }
        Purpose::NewText => {
            format!("The largest part, {usd}, paid for text that was sent for the first time.")
        }
        Purpose::Output => format!("The largest part, {usd}, paid for the model's replies."),
    };
    let others = others.into_iter().filter(|&(_, usd)| usd > Money::ZERO);
    let others: Vec<String> = others
        .map(|(purpose, usd)| match purpose {
            Purpose::Reread => format!("{usd} for reading old text again"),
            Purpose::Resent => format!("{usd} for text resent after a miss"),
            Purpose::NewText => format!("{usd} for new text"),
            Purpose::Output => format!("{usd} for replies"),
        })
        .collect();
    if others.is_empty() {
        return reason;
    }
    format!("{reason} The rest was {}.", listed(others))
}

/// Points to the change that would have kept the session shorter, if there is one.
fn limit_for(session: &Session, overview: &Overview) -> Option<String> {
    let mut changes = overview.changes.iter().zip(1..);
    changes.find_map(|(change, number)| match &change.remedy {
        // One that waits for a pause may never have come in this session.
        Remedy::Compaction {
            client,
            over,
            idle: None,
            ..
        } if session.client.as_ref() == Some(client) && session.largest_prompt > *over => {
            Some(format!(
                " Change {number} would have compacted it at {} tokens.",
                over.in_thousands()
            ))
        }
        _ => None,
    })
}

fn misses(session: &Session, zone: &str, page: &mut Page) {
    if session.missed.is_empty() {
        return;
    }
    let cost = |usd: Money| {
        if has_prices(&session.group.totals) {
            usd.to_string()
        } else {
            "-".to_owned()
        }
    };
    let mut shown: Vec<_> = session.missed.iter().collect();
    shown.sort_by_key(|miss| Reverse(miss.usd));
    shown.truncate(MOST_MISSES);
    shown.sort_by_key(|miss| miss.number);
    let time = format!("time ({zone})");
    let mut each = Table::new(&[
        "cause of the miss",
        &time,
        ">request",
        ">tokens resent",
        ">extra cost",
    ]);
    for miss in shown {
        let at = miss.at.map(|at| at.strftime("%-d %b %H:%M").to_string());
        each.row(&[
            &cause_name(miss.cause),
            &at.unwrap_or_default(),
            &miss.number,
            &miss.lost_tokens,
            &cost(miss.usd),
        ]);
    }
    if session.misses <= FEW_MISSES {
        return page.table(each);
    }
    let mut causes = Table::new(&["cause", ">misses", ">extra cost"]);
    for total in &session.causes {
        causes.row(&[&cause_name(total.cause), &total.count, &cost(total.usd)]);
    }
    page.table(causes);
    let title = if session.misses > MOST_MISSES {
        format!("The dearest {MOST_MISSES} of its {} misses", session.misses)
    } else {
        format!("Each of its {} misses", session.misses)
    };
    let mut details = Page::default();
    details.table(each);
    page.closed(title, details);
}

fn requests(session: &Session) -> Figure {
    let mut table = Table::new(&[
        "requests",
        ">largest prompt",
        ">read",
        ">written",
        ">uncached",
        ">cost",
    ]);
    for stretch in &session.stretches {
        let numbers = match stretch.numbers {
            [first, last] if first == last => first.to_string(),
            [first, last] => format!("{first} to {last}"),
        };
        let tokens = &stretch.totals.tokens;
        table.row(&[
            &numbers,
            &stretch.largest_prompt,
            &tokens.read,
            &tokens.written(),
            &tokens.uncached,
            &dollars(&stretch.totals),
        ]);
    }
    let timeline = &session.timeline;
    let stack = |name, color, tokens: fn(&Usage) -> Tokens| {
        let heights = timeline.iter().map(|step| tokens(&step.billed).0 as f64);
        Series::new(name, color, Shape::Stack(heights.collect()))
    };
    // A miss is pinned to the column of its run, whichever request that column shows.
    let mut pins: Vec<f64> = session
        .missed
        .iter()
        .map(|miss| ((miss.number - 1) / session.stride) as f64 + 0.5)
        .collect();
    pins.dedup();
    let numbers = timeline.iter().map(|step| step.number.to_string());
    let plot = Plot {
        unit: Unit::Tokens,
        series: vec![
            stack("read from the cache", Color::Blue, |bill| bill.read),
            stack("written to it", Color::Orange, Usage::written),
            stack("uncached", Color::Purple, |bill| bill.uncached),
            Series::new("miss", Color::Red, Shape::Pins(pins)),
        ],
        ..Plot::over(numbers.collect(), "request")
    };
    Figure {
        title: "Prompt tokens of each request".to_owned(),
        chart: Chart::Plot(plot),
        table,
    }
}
