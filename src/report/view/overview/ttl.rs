//! Which TTL each client has and should have. `ttl --plot` draws the same figures.

use super::{NO_PRICES, bar, code, recorded_label};
use crate::analysis::gaps::{Bucket, Gaps, over};
use crate::analysis::overview::{Overview, TtlInUse};
use crate::analysis::ttl::AgentTtl;
use crate::analysis::ttl::{Asked, ClientAdvice, HIDDEN_TTL, KeepAliveLimit, TtlOption, TtlReport};
use crate::report::chart::{Bars, Chart, Color, Plot, Series, Shape, Unit};
use crate::report::view::ttl::client_heading;
use crate::report::words::{estimate, percent};
use crate::report::{Figure, Item, Page, Table};
use crate::strategy::HINDSIGHT;
use crate::text::listed;
use crate::text::plural;
use crate::trace::Agent;
use crate::units::{Duration, Money};

/// Where the axis of gaps begins and ends, in seconds. The first and last buckets are open.
const GAP_AXIS: [f64; 2] = [3.0, 48.0 * 3_600.0];

pub fn ttl_figures(report: &TtlReport) -> Vec<Figure> {
    let verdicts = report.clients.iter().filter(|client| client.has_verdict());
    let costs = verdicts
        .flat_map(|client| [vec![ttl_options(client, report)], keep_alive(client)].concat());
    let title = "Gaps between a conversation's requests";
    gaps(title, &report.gaps, report.main.ttls)
        .into_iter()
        .chain(costs)
        .collect()
}

pub fn ttl(overview: &Overview, page: &mut Page) {
    let report = &overview.ttl;
    if !report.timed {
        return page.note("These logs hold no times. Log each request's `timestamp` to see this.");
    }
    page.lead("A provider drops a cached prompt that goes unused for its time to live (TTL). A longer TTL outlasts more pauses, but makes each write dearer.");
    if overview
        .optimum
        .as_ref()
        .is_some_and(|it| !it.changes.is_empty())
    {
        page.note("This is for the prompts and markers as they are. The best strategy, below, names TTLs of its own.");
    }
    if report.gaps.count == 0 {
        page.note("No conversation has two requests, so there are no gaps to show. Log each request's `session` and `timestamp`.");
    }
    for (client, in_use) in report.clients.iter().zip(&overview.ttl_in_use) {
        page.subheading(client_heading(client));
        let has_choice = client.has_verdict() && client.advice.setting.is_some();
        if has_choice {
            advise(client, in_use, page);
            page.figure(ttl_options(client, report));
        } else if client.hides_ttl {
            page.text(HIDDEN_TTL);
        } else if client.advice.recommended.is_some() && !client.has_verdict() {
            page.note(NO_PRICES);
        } else {
            page.text(format!(
                "There is no TTL to choose in {} for these models.",
                client.title
            ));
        }
        let mut details = Page::default();
        let shown = if has_choice { &mut *page } else { &mut details };
        for agent in in_use.agents.iter().filter(|it| it.gaps.count > 0) {
            show_gaps(agent, client, shown);
        }
        if client.has_verdict() && !has_choice {
            details.figure(ttl_options(client, report));
        }
        details
            .items
            .extend(keep_alive(client).into_iter().map(Item::Figure));
        if !details.items.is_empty() {
            let title = if has_choice {
                "What pings would cost"
            } else {
                "Details"
            };
            page.closed(title, details);
        }
    }
    if report.clients.iter().any(ClientAdvice::has_verdict) {
        page.note("A marker tells the provider how much of a prompt to cache. A ping resends the last request, which renews its cache entry for the price of a read.");
    }
}

fn threads(agent: Agent) -> &'static str {
    match agent {
        Agent::Main => "main threads",
        _ => "subagents",
    }
}

/// What is set now, what to set, and what the other settings would cost.
fn advise(client: &ClientAdvice, in_use: &TtlInUse, page: &mut Page) {
    let advice = &client.advice;
    let Some(best) = advice.best() else { return };
    let mut terms = Vec::new();
    if let Some([short, long]) = client.ttls {
        let now = in_use.agents.iter().map(|it| {
            let ttl = match it.now {
                Asked::Nothing => "no caching".to_owned(),
                Asked::Short => short.to_string(),
                Asked::Long => long.to_string(),
                Asked::Both => format!("a mix of {short} and {long}"),
            };
            format!("{ttl} for {}", threads(it.agent))
        });
        let now = format!("{}, in their latest requests.", listed(now.collect()));
        terms.push(("Set now".to_owned(), now));
    }

    let is_advised = client.is_set || !advice.adds_markers || advice.saving.usd > Money::ZERO;
    let verdict = match advice.saving.usd {
        _ if !is_advised => {
            "Nothing: no TTL makes caching pay for these prompts as they are.".to_owned()
        }
        _ if client.is_set => format!("Keep {}. No other setting is cheaper.", best.about),
        Money::ZERO => format!("{}. It costs the same as what was recorded.", best.about),
        loss if loss < Money::ZERO => format!(
            "{}. It is the cheapest single setting, though the recorded mix cost {} less.",
            best.about,
            loss.abs()
        ),
        _ => format!("{}. It saves {}.", best.about, estimate(&advice.saving)),
    };
    let doubt = match &advice.runner_up {
        Some(name) if advice.too_close && is_advised => {
            format!(" Its lead over {name} is too close to call.")
        }
        _ => String::new(),
    };
    terms.push(("What to set".to_owned(), verdict + &doubt));

    // The first two options are the short and the long TTL throughout.
    let others = advice.options.iter().take(2);
    let others = others
        .filter(|it| it.settable && it.name != best.name)
        .map(|it| format!("{} would cost {} more", it.about, it.usd - best.usd));
    let others = listed(others.collect());
    if is_advised && !others.is_empty() {
        terms.push(("Otherwise".to_owned(), others + "."));
    }
    page.items.push(Item::Terms(terms));
    if let (Some(snippet), true) = (&best.code, is_advised) {
        page.items.push(Item::Code(code(snippet)));
    }
}

fn show_gaps(agent: &AgentTtl, client: &ClientAdvice, page: &mut Page) {
    let title = format!("Gaps between the requests of {}", threads(agent.agent));
    page.items
        .extend(gaps(&title, &agent.gaps, client.ttls).map(Item::Figure));
    // Gaps are counted exactly only against the ends of the buckets.
    let buckets = &agent.gaps.buckets;
    let is_edge = |ttl: &Duration| buckets.iter().any(|it| it.up_to == Some(*ttl));
    let ttls = client.ttls.filter(|ttls| ttls.iter().all(is_edge));
    let [short, long] = ttls.unwrap_or([5, 60].map(Duration::from_mins));
    page.note(format!(
        "Of {} in {}, {} lasted over {short} and {} over {long}.",
        plural(agent.gaps.count, "gap"),
        threads(agent.agent),
        over(buckets, short),
        over(buckets, long)
    ));
}

fn gaps(title: &str, gaps: &Gaps, ttls: Option<[Duration; 2]>) -> Option<Figure> {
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
    (gaps.count > 0).then_some(Figure {
        title: title.to_owned(),
        chart: Chart::Plot(plot),
        table,
    })
}

fn ttl_options(client: &ClientAdvice, report: &TtlReport) -> Figure {
    let advice = &client.advice;
    let recorded = recorded_label(report.clients.len());
    let mut table = Table::new(&["option", "meaning", ">cost"]);
    table.row(&[&recorded, &"", &advice.recorded_usd]);
    let mut bars = vec![bar(recorded, advice.recorded_usd, Color::Orange)];
    for option @ TtlOption {
        name, about, usd, ..
    } in &advice.options
    {
        if option.settable {
            table.row(&[name, about, usd]);
            bars.push(bar(about, *usd, Color::Blue));
        } else {
            table.row(&[name, &format!("{about} (cannot be set)"), usd]);
            let label = if name == HINDSIGHT {
                "hindsight: every gap foreseen"
            } else {
                about
            };
            bars.push(bar(label, *usd, Color::Grey));
        }
    }
    bars.sort_by(|a, b| a.length.total_cmp(&b.length));
    let legend = vec![
        (Color::Orange, "what happened"),
        (Color::Blue, "can be set"),
        (Color::Grey, "cannot be set"),
    ];
    Figure {
        title: format!("Cost under each TTL setting, in {}", client.title),
        chart: Chart::Bars(Bars { bars, legend }),
        table,
    }
}

/// A figure for pings under the short TTL, and one for those under the long.
fn keep_alive(client: &ClientAdvice) -> Vec<Figure> {
    let advice = &client.advice;
    let tried = [&advice.keep_alive, &advice.long_keep_alive];
    // The first two options are the short and the long TTL throughout.
    let figures = tried.into_iter().zip(&advice.options);
    figures
        .filter(|(limits, _)| !limits.is_empty() && client.has_verdict())
        .map(|(limits, plain)| pings(limits, plain))
        .collect()
}

fn pings(limits: &[KeepAliveLimit], plain: &TtlOption) -> Figure {
    let mut table = Table::new(&["keep pinging for up to", ">cost"]);
    for limit in limits {
        table.row(&[&limit.until, &limit.usd]);
    }
    let labels = limits.iter().map(|limit| limit.until.to_string());
    let points = limits
        .iter()
        .zip(0..)
        .map(|(limit, column)| (f64::from(column) + 0.5, limit.usd.usd()));
    let series = vec![
        Series::new(
            "without pings",
            Color::Orange,
            Shape::Level(plain.usd.usd()),
        ),
        Series::new("with pings", Color::Blue, Shape::Line(points.collect())),
    ];
    Figure {
        title: format!("Cost against keep-alive limit, under {}", plain.name),
        chart: Chart::Plot(Plot {
            series,
            ..Plot::over(labels.collect(), "keep pinging for up to")
        }),
        table,
    }
}
