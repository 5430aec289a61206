//! The dearest sessions, and the tables by model, project and agent.

use super::{NO_BILLS, has_prices};
use crate::analysis::cost::Group;
use crate::analysis::overview::{Overview, Session};
use crate::report::chart::{Chart, Color, Plot, Series, Shape, Unit};
use crate::report::words::{clipped, dollars, percent};
use crate::report::{Figure, Item, Page, Table};
use crate::text::plural;
use crate::trace::Agent;
use crate::units::{Tokens, Usage};

const ROWS: usize = 12;
const NAME: usize = 60;

pub fn sessions(overview: &Overview, page: &mut Page) {
    if overview.sessions.is_empty() {
        return page.note(NO_BILLS);
    }
    page.lead(match overview.cost.totals.hit_rate() {
        Some(_) => "Each column is a request. A healthy session is a growing body of reads with a thin rim of new tokens; a stripe through it is a miss.",
        None => "Each column is a request. These logs do not say what was cached, so all of it stands as uncached.",
    });
    let mut table = Table::new(&[
        "session",
        "project",
        "began",
        ">requests",
        ">hit rate",
        ">missed",
        ">cost",
    ]);
    let mut pages = Vec::new();
    for session @ Session {
        group,
        project,
        misses,
        timeline,
        ..
    } in &overview.sessions
    {
        let project = clipped(project.as_deref().unwrap_or_default(), NAME);
        let began = timeline.iter().find_map(|step| step.at);
        let began = began.map_or(String::new(), |at| at.strftime("%-d %b %Y").to_string());
        let (totals, rate) = (&group.totals, percent(group.totals.hit_rate()));
        let name = clipped(&group.key, NAME);
        table.row(&[
            &name,
            &project,
            &began,
            &totals.requests,
            &rate,
            misses,
            &dollars(totals),
        ]);
        let mut page = Page::default();
        page.figure(steps(session));
        if session.stride > 1 {
            let run = plural(session.stride, "request");
            page.note(format!(
                "Of every {run}, the one that sent most tokens afresh is shown."
            ));
        }
        pages.push(page);
    }
    page.items.push(Item::Folds(table, pages));
}

fn steps(Session { timeline, .. }: &Session) -> Figure {
    let mut table = Table::new(&[
        ">request",
        ">time",
        ">read",
        ">written",
        ">uncached",
        ">cost",
        "note",
    ]);
    for step in timeline {
        let time = step
            .at
            .map_or(String::new(), |at| at.strftime("%-d %b %H:%M").to_string());
        let usd = step.usd.map_or("-".to_owned(), |usd| usd.to_string());
        let agent = (step.agent != Agent::Main).then(|| step.agent.name().to_owned());
        let miss = step.miss.map(|cause| cause.to_string().replace('_', " "));
        let note = agent.into_iter().chain(miss).collect::<Vec<_>>().join(", ");
        let bill = &step.billed;
        table.row(&[
            &step.number,
            &time,
            &bill.read,
            &bill.written(),
            &bill.uncached,
            &usd,
            &note,
        ]);
    }
    let stack = |name, color, tokens: fn(&Usage) -> Tokens| {
        let heights = timeline.iter().map(|step| tokens(&step.billed).0 as f64);
        Series::new(name, color, Shape::Stack(heights.collect()))
    };
    let missed = timeline
        .iter()
        .zip(0..)
        .filter(|(step, _)| step.miss.is_some());
    let pins = missed.map(|(_, column)| f64::from(column) + 0.5).collect();
    let plot = Plot {
        unit: Unit::Tokens,
        series: vec![
            stack("read", Color::Blue, |bill| bill.read),
            stack("written", Color::Orange, Usage::written),
            stack("uncached", Color::Purple, |bill| bill.uncached),
            Series::new("miss", Color::Red, Shape::Pins(pins)),
        ],
        ..Plot::over(
            timeline
                .iter()
                .map(|step| step.number.to_string())
                .collect(),
            "request",
        )
    };
    Figure {
        title: "Prompt tokens of each request".to_owned(),
        chart: Chart::Plot(plot),
        table,
    }
}

pub fn tables(overview: &Overview, page: &mut Page) {
    if overview.cost.groups.is_empty() {
        return page.note(NO_BILLS);
    }
    let lists = [
        ("model", &overview.cost.groups),
        ("project", &overview.projects),
        ("agent", &overview.agents),
    ];
    for (name, groups) in lists {
        let mut table = Table::new(&[name, ">requests", ">hit rate", ">cost", ">saved"]);
        for Group { key, totals, spend } in groups.iter().take(ROWS) {
            let saved = if has_prices(totals) && totals.hit_rate().is_some() {
                spend.saved_usd.to_string()
            } else {
                "-".to_owned()
            };
            let rate = percent(totals.hit_rate());
            table.row(&[
                &clipped(key, NAME),
                &totals.requests,
                &rate,
                &dollars(totals),
                &saved,
            ]);
        }
        page.table(table);
        if groups.len() > ROWS {
            let all = groups.len();
            page.note(format!(
                "The dearest {ROWS} of {all}. `cachereplay cost --by {name}` lists them all."
            ));
        }
    }
}
