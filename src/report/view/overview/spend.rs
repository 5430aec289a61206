//! The bill by kind of token and over time, and why it changed.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::{NO_BILLS, bar, without_dollars};
use crate::analysis::By;
use crate::analysis::cost::ByKind;
use crate::analysis::overview::{CostChange, History, Overview, Period};
use crate::report::chart::{Bar, Chart, Color, Plot, Series, Shape, Unit};
use crate::report::words::{days, dollars, percent, signed};
use crate::report::{Figure, Page, Table};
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
    let (history, missing) = (&overview.history, without_dollars(overview));
    match missing {
        Some(why) => page.note(why),
        None => page.figure(by_kind(overview)),
    }
    if history.periods.len() < 2 {
        if missing != Some(NO_BILLS) {
            page.note("Spend and hit rate over time need requests with a `timestamp` on two days or more.");
        }
        return;
    }
    let axis = Axis::of(history);
    if missing.is_none() {
        page.figure(over_time(history, &axis));
    }
    if overview.cost.totals.hit_rate().is_some() {
        page.figure(hit_rates(history, &axis));
    }
}

fn by_kind(overview: &Overview) -> Figure {
    let (totals, usd) = (
        &overview.cost.totals,
        amounts(&overview.cost.spend.usd_by_kind),
    );
    let all = totals.tokens;
    let tokens = [
        all.read,
        all.write_short,
        all.write_long,
        all.uncached,
        all.output,
    ];
    let (mut table, mut bars) = (Table::new(&["kind", ">tokens", ">cost"]), Vec::new());
    for (((name, color), usd), tokens) in KINDS.into_iter().zip(usd).zip(tokens) {
        if !tokens.is_zero() {
            table.row(&[&name, &tokens, &usd]);
            bars.push(Bar {
                value: format!("{usd} for {tokens}"),
                ..bar(name, usd, color)
            });
        }
    }
    Figure {
        title: "Spend by kind of token".to_owned(),
        chart: Chart::Bars(bars),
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
    let (mut rates, mut ttls, mut versions) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (period, &column) in history.periods.iter().zip(&axis.columns) {
        let Period {
            group,
            new_versions,
            new_ttl,
        } = period;
        let (middle, rate) = (column as f64 + 0.5, group.totals.hit_rate());
        let (requests, changed) = (
            group.totals.requests,
            new_ttl.map_or(String::new(), |ttl| ttl.to_string()),
        );
        table.row(&[
            &group.key,
            &requests,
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

pub fn shift(overview: &Overview, page: &mut Page) {
    let Some(
        shift @ CostChange {
            before,
            after,
            change_usd,
            ..
        },
    ) = &overview.shift
    else {
        let why = "This needs priced requests with a `timestamp` on two days or more.";
        return page.note(without_dollars(overview).unwrap_or(why));
    };
    let factors = [
        (
            "volume",
            "requests",
            shift.volume_usd,
            [before, after].map(|it| it.totals.requests.to_string()),
        ),
        (
            "prompt size",
            "tokens",
            shift.prompt_size_usd,
            [before, after].map(|it| it.mean_prompt.to_string()),
        ),
        (
            "reply size",
            "tokens",
            shift.reply_size_usd,
            [before, after].map(|it| it.mean_reply.to_string()),
        ),
        (
            "model mix",
            "per million in",
            shift.model_mix_usd,
            [before, after].map(|it| it.usd_per_million.to_string()),
        ),
        (
            "hit rate and TTL",
            "read",
            shift.hit_rate_usd,
            [before, after].map(|it| percent(it.totals.hit_rate())),
        ),
    ];
    let mut table = Table::new(&["factor", ">before", ">after", "", ">effect"]);
    let mut bars = Vec::new();
    for (name, unit, usd, [old, new]) in &factors {
        table.row(&[name, old, new, unit, &signed(*usd)]);
        let color = if *usd > Money::ZERO {
            Color::Red
        } else {
            Color::Blue
        };
        bars.push(Bar {
            value: signed(*usd),
            ..bar(format!("{name}: {old} → {new}"), *usd, color)
        });
    }
    let rose = *change_usd > Money::ZERO;
    let chief = factors.iter().max_by_key(|factor| {
        if rose {
            factor.2
        } else {
            Money::ZERO - factor.2
        }
    });
    let chief = chief.filter(|_| *change_usd != Money::ZERO);
    page.lead(format!(
        "Spend went from {} ({}) to {} ({}){}.",
        before.totals.usd,
        days(before.dates),
        after.totals.usd,
        days(after.dates),
        chief.map_or(String::new(), |factor| format!(
            ", chiefly because of {}",
            factor.0
        )),
    ));
    let title = format!(
        "What made up the {} of {}",
        if rose { "rise" } else { "fall" },
        change_usd.abs()
    );
    page.figure(Figure {
        title,
        chart: Chart::Bars(bars),
        table,
    });
    page.note("Volume is the number of requests, sizes are mean tokens a request, and model mix is the mean list price of a million input tokens.");
}
