//! The bill by kind of token and over time, and its dearest day.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::{NO_BILLS, bar, sessions, with_share, without_dollars};
use crate::analysis::By;
use crate::analysis::cost::ByKind;
use crate::analysis::overview::{DearestDay, History, Overview, Period};
use crate::report::chart::{Bar, Bars, Chart, Color, Plot, Series, Shape, Unit};
use crate::report::words::{days, dollars, percent};
use crate::report::{Figure, Item, Page, Table};
use crate::text::plural;
use crate::units::{Duration, Money};

/// From the bottom of a stack up.
const KINDS: [(&str, Color); 5] = [
    ("cache reads", Color::Blue),
    ("short-TTL writes", Color::Orange),
    ("long-TTL writes", Color::Red),
    ("uncached input", Color::Purple),
    ("output", Color::Grey),
];
/// Days without requests get a column only in a period of at most this length.
const CALENDAR_DAYS: i32 = 100;

fn amounts(usd: &ByKind) -> [Money; 5] {
    [
        usd.read,
        usd.write_short,
        usd.write_long,
        usd.uncached,
        usd.output,
    ]
}

pub fn spend(overview: &Overview, page: &mut Page) {
    let history = &overview.history;
    let missing = without_dollars(overview);
    match missing {
        Some(why) => page.note(why),
        None => {
            page.lead(worth_of_caching(overview));
            page.figure(by_kind(overview));
        }
    }
    if history.periods.len() < 2 {
        if missing != Some(NO_BILLS) {
            page.note("Spend and hit rate over time need requests with a `timestamp` on two days or more.");
        }
        return;
    }
    let axis = Axis::of(history);
    if missing.is_none() {
        if let Some(day) = &overview.dearest_day {
            dearest_day(day, overview, page);
        }
        page.figure(over_time(history, &axis));
    }
    if overview.cost.totals.hit_rate().is_some() {
        page.figure(hit_rates(history, &axis));
    }
}

fn worth_of_caching(overview: &Overview) -> String {
    const CACHE: &str = "A provider writes a prompt to its cache, often at a premium, and reads it back for a fraction of the price when the next request begins the same way.";
    let saved = overview.cost.spend.saved_usd;
    let verdict = match overview.cost.totals.hit_rate() {
        None => {
            "These logs do not say what was cached, so it all stands as uncached here.".to_owned()
        }
        Some(_) if saved == Money::ZERO => "Here that made no difference.".to_owned(),
        Some(_) if saved < Money::ZERO => {
            format!(
                "Here so little was read back that caching added {} to the bill.",
                saved.abs()
            )
        }
        rate => format!(
            "Here {} of prompt tokens were read back (the hit rate), and without caching the bill would have been {saved} higher.",
            percent(rate)
        ),
    };
    format!("{CACHE} {verdict}")
}

fn dearest_day(day: &DearestDay, overview: &Overview, page: &mut Page) {
    let which = match day.sessions.len() {
        0 => ".",
        shown if shown < day.session_count => ". The dearest of them:",
        _ => ":",
    };
    page.text(format!(
        "The dearest day was {}, with {} in {}{which}",
        days([day.date; 2]),
        with_share(day.totals.usd, overview),
        plural(day.session_count, "session"),
    ));
    let links = day.sessions.iter().map(|share| {
        sessions::link(
            share.session,
            format!(": {} on that day", share.usd),
            overview,
        )
    });
    page.items.push(Item::Links(links.collect()));
}

fn by_kind(overview: &Overview) -> Figure {
    let usd = amounts(&overview.cost.spend.usd_by_kind);
    let all = overview.cost.totals.tokens;
    let tokens = [
        all.read,
        all.write_short,
        all.write_long,
        all.uncached,
        all.output,
    ];
    let mut table = Table::new(&["kind", ">tokens", ">cost"]);
    let mut bars = Vec::new();
    for (((name, color), usd), tokens) in KINDS.into_iter().zip(usd).zip(tokens) {
        if !tokens.is_zero() {
            table.row(&[&name, &tokens, &usd]);
            bars.push(Bar {
                value: format!("{usd} for {tokens} tokens"),
                ..bar(name, usd, color)
            });
        }
    }
    Figure {
        title: "Spend by kind of token".to_owned(),
        // Each bar has a colour of its own, so its label is its legend.
        chart: Chart::Bars(Bars {
            bars,
            legend: Vec::new(),
        }),
        table,
    }
}

/// Where each period's column stands.
struct Axis {
    unit: &'static str,
    columns: Vec<usize>,
    blank: Plot,
}

impl Axis {
    fn of(history: &History) -> Axis {
        let keys = history.periods.iter().map(|period| &period.group.key);
        let dates: Vec<Date> = keys.clone().filter_map(|key| key.parse().ok()).collect();
        let span = dates
            .first()
            .zip(dates.last())
            .map(|(&first, &last)| (first, last));
        let calendar = span.filter(|&(first, last)| (last - first).get_days() < CALENDAR_DAYS);
        let (columns, labels): (Vec<usize>, Vec<String>) = match calendar {
            Some((first, last)) => {
                let all = first
                    .series(jiff::Span::new().days(1))
                    .take_while(|&day| day <= last);
                (
                    dates
                        .iter()
                        .map(|&date| (date - first).get_days() as usize)
                        .collect(),
                    all.map(|day| day.strftime("%-d %b").to_string()).collect(),
                )
            }
            None => keys.cloned().enumerate().unzip(),
        };
        let (unit, axis) = match history.by {
            By::Day if calendar.is_some() => ("day", ""),
            By::Day => ("day", "days with requests"),
            _ => ("month", "months with requests"),
        };
        Axis {
            unit,
            columns,
            blank: Plot::over(labels, axis),
        }
    }

    fn chart(&self, unit: Unit, series: Vec<Series>) -> Chart {
        Chart::Plot(Plot {
            unit,
            series,
            ..self.blank.clone()
        })
    }
}

fn over_time(history: &History, axis: &Axis) -> Figure {
    let titles = [
        axis.unit,
        ">reads",
        ">short writes",
        ">long writes",
        ">uncached",
        ">output",
        ">total",
    ];
    let mut table = Table::new(&titles);
    let mut heights = KINDS.map(|_| vec![0.0; axis.blank.ticks.len()]);
    for (Period { group, .. }, &column) in history.periods.iter().zip(&axis.columns) {
        let usd @ [read, short, long, uncached, output] = amounts(&group.spend.usd_by_kind);
        table.row(&[
            &group.key,
            &read,
            &short,
            &long,
            &uncached,
            &output,
            &dollars(&group.totals),
        ]);
        heights
            .iter_mut()
            .zip(usd)
            .for_each(|(heights, usd)| heights[column] = usd.usd());
    }
    let stacks = KINDS.into_iter().zip(heights);
    let series =
        stacks.map(|((name, color), heights)| Series::new(name, color, Shape::Stack(heights)));
    let chart = axis.chart(Unit::Dollars, series.collect());
    Figure {
        title: format!("Spend per {}", axis.unit),
        chart,
        table,
    }
}

fn hit_rates(history: &History, axis: &Axis) -> Figure {
    let mut table = Table::new(&[
        axis.unit,
        ">requests",
        ">hit rate",
        ">new TTL",
        "new client version",
    ]);
    let mut rates = Vec::new();
    let mut ttls = BTreeMap::new();
    let mut versions = Vec::new();
    for (period, &column) in history.periods.iter().zip(&axis.columns) {
        let Period {
            group,
            new_versions,
            new_ttl,
        } = period;
        let middle = column as f64 + 0.5;
        let rate = group.totals.hit_rate();
        let changed = new_ttl.map_or(String::new(), |ttl| ttl.to_string());
        table.row(&[
            &group.key,
            &group.totals.requests,
            &percent(rate),
            &changed,
            &new_versions.join(", "),
        ]);
        rates.extend(rate.map(|rate| (middle, rate)));
        if let Some(ttl) = *new_ttl {
            ttls.entry(ttl)
                .or_insert_with(Vec::new)
                .push((middle, String::new()));
        }
        versions.extend((!new_versions.is_empty()).then_some(middle));
    }
    let mut series = vec![Series::new("hit rate", Color::Blue, Shape::Line(rates))];
    for (ttl, marks) in ttls {
        let color = if ttl < Duration::from_mins(60) {
            Color::Orange
        } else {
            Color::Red
        };
        series.push(Series::new(
            format!("TTL became {ttl}"),
            color,
            Shape::Marks(marks),
        ));
    }
    series.push(Series::new(
        "new client version",
        Color::Muted,
        Shape::Pins(versions),
    ));
    let title = format!(
        "Share of prompt tokens read from the cache, per {}",
        axis.unit
    );
    Figure {
        title,
        chart: axis.chart(Unit::Share, series),
        table,
    }
}
