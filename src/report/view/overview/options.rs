//! The what-ifs: TTLs, strategies and providers. `--plot` draws the same figures.

use super::{NO_PRICES, bar, has_prices};
use crate::analysis::compare::{Cell, Comparison};
use crate::analysis::gaps::{Bucket, Gaps, over};
use crate::analysis::overview::Overview;
use crate::analysis::ttl::{ClientAdvice, TtlReport};
use crate::report::chart::{Bar, Chart, Color, Plot, Series, Shape, Unit};
use crate::report::view::compare::label;
use crate::report::view::ttl::client_heading;
use crate::report::words::{dollars, estimate, percent};
use crate::report::{Figure, Item, Page, Table};
use crate::strategy::{Effect, HINDSIGHT};
use crate::text::plural;
use crate::units::{Duration, Money};

/// Where the axis of gaps begins and ends, in seconds. The first and last buckets are open.
const GAP_AXIS: [f64; 2] = [3.0, 48.0 * 3_600.0];
const FLOOR: &str = "hindsight: the floor";
const AS_RECORDED: &str = "as recorded";

fn verdicts(report: &TtlReport) -> impl Iterator<Item = &ClientAdvice> {
    report
        .weighed()
        .filter(|verdict| verdict.advice.recorded_usd > Money::ZERO)
}

pub fn ttl_figures(report: &TtlReport) -> Vec<Figure> {
    let costs = verdicts(report).flat_map(|verdict| [ttl_options(verdict), keep_alive(verdict)]);
    gaps(&report.gaps, report.main.ttls)
        .into_iter()
        .chain(costs)
        .collect()
}

pub fn ttl(overview: &Overview, page: &mut Page) {
    if !overview.ttl.timed {
        return page.note("These logs hold no times. Log each request's `timestamp` to see this.");
    }
    let report = &overview.ttl;
    match gaps(&report.gaps, report.main.ttls) {
        Some(figure) => {
            let Gaps { count, ref buckets, .. } = report.gaps;
            let is_edge = |ttl: &Duration| buckets.iter().any(|it| it.up_to == Some(*ttl));
            let ttls = report.main.ttls.filter(|ttls| ttls.iter().all(is_edge));
            let [short, long] = ttls.unwrap_or([5, 60].map(Duration::from_mins));
            page.lead(format!(
                "A cache entry expires when it goes unused for its time to live (TTL). Of {} between requests, {} lasted over {short} and {} over {long}.",
                plural(count, "gap"),
                over(buckets, short),
                over(buckets, long)
            ));
            page.figure(figure);
        }
        None => page.note("No conversation has two requests, so there are no gaps to show. Log each request's `session` and `timestamp`."),
    }
    if report.weighed().next().is_none() {
        page.note("These models offer no choice of TTL. `cachereplay ttl --model MODEL` weighs that of another.");
    } else if verdicts(report).next().is_none() {
        page.note(NO_PRICES);
    }
    for verdict @ ClientAdvice { advice, .. } in verdicts(report) {
        let Some(best) = advice.best() else { continue };
        if report.clients.len() > 1 {
            page.items.push(Item::Subheading(client_heading(verdict)));
        }
        let gain = match advice.saving.usd {
            _ if advice.setting.is_none() => "This client has no other".to_owned(),
            Money::ZERO => "That is what these requests cost already".to_owned(),
            loss if loss < Money::ZERO => "What was recorded costs less still".to_owned(),
            _ => format!("It saves {}", estimate(&advice.saving)),
        };
        let close = advice.runner_up.as_ref().filter(|_| advice.too_close);
        let close = close.map_or(String::new(), |name| {
            format!(" Its lead over {name} is too close to call.")
        });
        page.text(format!(
            "The cheapest setting is {}. {gain}.{close}",
            best.about
        ));
        if let Some(setting) = &advice.setting {
            page.text(format!("Set {setting}."));
        }
        page.figure(ttl_options(verdict));
        page.figure(keep_alive(verdict));
    }
    if verdicts(report).next().is_some() {
        page.note("A ping resends the last request, which renews its cache entry for the price of a read. Hindsight is the floor: what knowing every gap beforehand would cost.");
    }
}

fn gaps(gaps: &Gaps, ttls: Option<[Duration; 2]>) -> Option<Figure> {
    let place = |length: Duration| (length.millis() as f64 / 1e3).ln();
    let named = |length: Duration| (place(length), length.to_string());
    let ends = gaps.buckets.iter().filter_map(|bucket| bucket.up_to);
    let [first, last] = GAP_AXIS.map(f64::ln);
    let counts = |count: fn(&Bucket) -> usize| {
        Shape::Stack(
            gaps.buckets
                .iter()
                .map(|bucket| count(bucket) as f64)
                .collect(),
        )
    };
    let marks = ttls.into_iter().flatten().map(named).collect();
    let plot = Plot {
        unit: Unit::Count,
        edges: [first]
            .into_iter()
            .chain(ends.clone().map(place))
            .chain([last])
            .collect(),
        ticks: ends.map(named).collect(),
        axis: "length of the gap (log scale)",
        series: vec![
            Series::new(
                "waiting for a tool",
                Color::Blue,
                counts(|bucket| bucket.tool.count),
            ),
            Series::new(
                "waiting for a person",
                Color::Orange,
                counts(|bucket| bucket.human.count),
            ),
            Series::new("TTL", Color::Red, Shape::Marks(marks)),
        ],
    };
    let mut table = Table::new(&["gap up to", ">for a tool", ">for a person", ">hit rate"]);
    for Bucket {
        up_to,
        human,
        tool,
        hit_rate,
    } in &gaps.buckets
    {
        let end = up_to.map_or("longer".to_owned(), |end| end.to_string());
        table.row(&[&end, &tool.count, &human.count, &percent(*hit_rate)]);
    }
    let title = "Gaps between a conversation's requests".to_owned();
    (gaps.count > 0).then_some(Figure {
        title,
        chart: Chart::Plot(plot),
        table,
    })
}

fn ttl_options(ClientAdvice { advice, .. }: &ClientAdvice) -> Figure {
    let mut table = Table::new(&["option", "meaning", ">cost"]);
    table.row(&[&AS_RECORDED, &"", &advice.recorded_usd]);
    let mut bars = vec![bar(AS_RECORDED, advice.recorded_usd, Color::Orange)];
    for option in &advice.options {
        let is_closed = !option.settable && option.name != HINDSIGHT;
        let sign = if is_closed { "*" } else { "" };
        table.row(&[
            &format!("{}{sign}", option.name),
            &option.about,
            &option.usd,
        ]);
        let label = if option.name == HINDSIGHT {
            FLOOR
        } else {
            &option.about
        };
        let color = if option.settable {
            Color::Blue
        } else {
            Color::Grey
        };
        bars.push(bar(format!("{label}{sign}"), option.usd, color));
    }
    bars.sort_by(|a, b| a.length.total_cmp(&b.length));
    let has_closed = bars.iter().any(|bar| bar.label.ends_with('*'));
    let note = if has_closed {
        " (* not a setting of this client)"
    } else {
        ""
    };
    Figure {
        title: format!("Cost under each TTL policy{note}"),
        chart: Chart::Bars(bars),
        table,
    }
}

fn keep_alive(ClientAdvice { advice, ttls, .. }: &ClientAdvice) -> Figure {
    let mut table = Table::new(&["keep pinging for up to", ">cost"]);
    advice
        .keep_alive
        .iter()
        .for_each(|limit| table.row(&[&limit.until, &limit.usd]));
    let labels = advice
        .keep_alive
        .iter()
        .map(|limit| limit.until.to_string())
        .collect();
    let points = advice
        .keep_alive
        .iter()
        .zip(0..)
        .map(|(limit, column)| (f64::from(column) + 0.5, limit.usd.usd()));
    let plain = advice
        .options
        .iter()
        .take(if ttls.is_some() { 2 } else { 1 })
        .zip([Color::Orange, Color::Red]);
    let plain = plain.map(|(option, color)| {
        Series::new(
            format!("{}, no pings", option.name),
            color,
            Shape::Level(option.usd.usd()),
        )
    });
    let pings = Series::new("with pings", Color::Blue, Shape::Line(points.collect()));
    let series = plain.chain([pings]).collect();
    let chart = Chart::Plot(Plot {
        series,
        ..Plot::over(labels, "keep pinging for up to")
    });
    Figure {
        title: "Cost against keep-alive limit".to_owned(),
        chart,
        table,
    }
}

pub fn compare_figures(comparison: &Comparison) -> Vec<Figure> {
    let parts = match &comparison.against {
        Some(other) => {
            vec![
                ("Cost of the first recording", comparison),
                ("Cost of the second", other),
            ]
        }
        None => vec![("Simulated cost, cheapest first", comparison)],
    };
    let priced = parts
        .into_iter()
        .filter(|(_, part)| part.rows.iter().any(|cell| has_prices(&cell.totals)));
    priced
        .map(|(title, part)| ranking(title, part, |cell| label(cell, part)))
        .collect()
}

/// What was recorded stands out, and the yardsticks stand back.
fn ranking(title: &str, comparison: &Comparison, name: impl Fn(&Cell) -> String) -> Figure {
    let mut rows: Vec<_> = Vec::new();
    for cell in comparison
        .rows
        .iter()
        .filter(|cell| has_prices(&cell.totals))
    {
        let is_yardstick = cell.is_floor || cell.strategy == "none" || cell.provider == "ideal";
        let color = match cell.strategy == "recorded" && cell.totals == comparison.recorded {
            true => Color::Orange,
            false if is_yardstick => Color::Grey,
            false => Color::Blue,
        };
        let cut = match cell.effect {
            Effect::None => "",
            Effect::Moves => " (moves)",
            Effect::Freezes => " (freezes)",
            Effect::Removes => " (drops context)",
        };
        rows.push((name(cell) + cut, &cell.totals, cell.ceiling, color));
    }
    if has_prices(&comparison.recorded) && rows.iter().all(|row| row.3 != Color::Orange) {
        rows.push((
            AS_RECORDED.to_owned(),
            &comparison.recorded,
            false,
            Color::Orange,
        ));
    }
    rows.sort_by_key(|row| row.1.usd);
    let (mut table, mut bars) = (Table::new(&["", ">cost", ">hit rate"]), Vec::new());
    for (name, totals, is_ceiling, color) in rows {
        let rate = format!(
            "{}{}",
            if is_ceiling { "≤" } else { "" },
            percent(totals.hit_rate())
        );
        table.row(&[&name, &dollars(totals), &rate]);
        bars.push(Bar {
            value: dollars(totals),
            ..bar(name, totals.usd, color)
        });
    }
    Figure {
        title: title.to_owned(),
        chart: Chart::Bars(bars),
        table,
    }
}

pub fn strategies(overview: &Overview, page: &mut Page) {
    let comparison = &overview.strategies;
    if !has_prices(&comparison.recorded) {
        return page.note(NO_PRICES);
    }
    page.lead("A strategy is how a client orders a prompt and where it puts cache markers. Each was replayed on these requests.");
    let name = |cell: &Cell| {
        match &*cell.strategy {
            "recorded" => AS_RECORDED,
            "none" => "none: no caching",
            HINDSIGHT => "hindsight: perfect markers",
            "automatic" => "automatic: last message",
            name => name,
        }
        .to_owned()
    };
    page.figure(ranking("Cost under each strategy", comparison, name));
    if let Some(optimum) = overview
        .optimum
        .as_ref()
        .filter(|optimum| !optimum.changes.is_empty())
    {
        page.text(format!(
            "The best strategy that `cachereplay optimize` finds costs {}. It saves {}:",
            dollars(&optimum.best),
            estimate(&optimum.saving)
        ));
        page.items.push(Item::List(optimum.changes.clone()));
    }
    page.note(match overview.layered {
        true => "Hindsight is the floor for the prompts as they were sent; a better order can go below it. `cachereplay strategies` describes each strategy.",
        false => "These logs do not show a prompt's layers, so only markers were varied, and some caches need none. To rank whole layouts, log request bodies or pass `--profile`.",
    });
}

pub fn providers(overview: &Overview, page: &mut Page) {
    page.lead("The same tokens at the same times, under each provider's cache rules and prices.");
    let name = |cell: &Cell| match (&*cell.provider, &*cell.model) {
        ("ideal", _) => "ideal: nothing expires".to_owned(),
        (provider, _) if cell.totals == overview.providers.recorded => {
            format!("{provider}, {AS_RECORDED}")
        }
        (provider, "recorded") => provider.to_owned(),
        (provider, model) => format!("{provider}: {model}"),
    };
    page.figure(ranking("Cost at each provider", &overview.providers, name));
    page.note("Most of these differences are the price of another model, whose answers would differ. Token counts for another tokenizer are estimates, and a best-effort cache is simulated at its best. `cachereplay compare --provider` takes more.");
}
