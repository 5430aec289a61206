//! What fills the prompt, and what compacting it would save.

use jiff::tz::TimeZone;

use crate::analysis::context::{
    ClientContext, ClientModel, ContextReport, Habit, LOSES_HISTORY, Outcome, PricedHabit, Source,
    SourceCost,
};
use crate::report::chart::{Bar, Bars, Chart, Color, Plot, Series, Shape, Unit};
use crate::report::words::{LIST_PRICES, capitalized, caution, clipped, estimate, percent, signed};
use crate::report::{Figure, Page, Table};
use crate::text::plural;
use crate::units::{Money, Tokens};

const SOURCES_SHOWN: usize = 12;
const RESULTS_SHOWN: usize = 5;
const NAME_LENGTH: usize = 40;

/// The page of the `context` command.
pub fn page(report: &ContextReport, zone: &TimeZone) -> Page {
    let mut page = Page::default();
    sources(report, &mut page);
    dearest_results(report, zone, &mut page);
    let (priced, unpriced): (Vec<_>, Vec<_>) = report.clients.iter().partition(|it| has_prices(it));
    for client in priced {
        page.heading(format!("Carrying less in {}", name(client)));
        limits(client, &mut page);
    }
    if !unpriced.is_empty() {
        page.text_lines(unpriced.into_iter().map(nothing_to_price));
    }
    page.note(format!(
        "Costs under other settings are simulated. {LIST_PRICES}"
    ));
    page
}

/// The charts of the `context` command.
pub fn figures(report: &ContextReport) -> Vec<Figure> {
    let limits = report
        .clients
        .iter()
        .filter_map(|it| limit_figure(it, "as recorded"));
    limits.chain(source_figure(report)).collect()
}

/// Whether there is any way to carry less to show for a client.
pub fn has_prices(client: &ClientContext) -> bool {
    client.recorded_usd > Money::ZERO && !(client.thresholds.is_empty() && client.habits.is_empty())
}

fn nothing_to_price(client: &ClientContext) -> String {
    let name = name(client);
    if client.recorded_usd == Money::ZERO {
        return format!(
            "No limit can be priced for {name}: give its models a price with --prices."
        );
    }
    let model = &client.compaction;
    format!(
        "No limit is worth pricing for {name}: its largest prompt has {} tokens, and a compaction would leave about {}.",
        model.largest_prompt, model.after
    )
}

/// `Claude Code`, or `the application (request-log)`.
pub fn name(client: &ClientContext) -> String {
    if client.title.starts_with("the ") {
        return format!("{} ({})", client.title, client.client);
    }
    client.title.to_owned()
}

/// Adds what the prompts cost, and whose tokens they were.
pub fn sources(report: &ContextReport, page: &mut Page) {
    let read: Money = report.sources.iter().map(|it| it.read_usd).sum();
    if report.prompt_usd == Money::ZERO {
        page.lead("These prompts have no price, so only their tokens are shown");
    } else {
        let whole = report.prompt_usd + report.output_usd;
        page.lead(format!(
            "Prompts cost {} of {whole} in all",
            report.prompt_usd
        ));
        page.text(format!(
            "Each request sends the whole conversation again, so what enters it is paid for at every later request. Reading it again from the cache cost {read}."
        ));
    }
    match source_figure(report) {
        Some(figure) => page.figure(figure),
        None => page.table(source_table(report)),
    }
    let mut notes = Vec::new();
    if report.estimates_sizes {
        notes.push("These logs hold no prompts, so sizes come from the growth between bills. A conversation's first message counts with the system prompt, and text that the client adds counts with the message or result beside it.".to_owned());
    }
    if report.sources.iter().any(|it| it.key == Source::Unknown) {
        notes.push("Not shown by the logs: such things as the history that a resumed session began with, and calls on the side.".to_owned());
    }
    if report.simulated_requests > 0 {
        let requests = plural(report.simulated_requests, "request");
        notes.push(format!(
            "The cost of {requests} is simulated, for want of a bill that says what was cached."
        ));
    }
    if report.unpriced_requests > 0 {
        let requests = plural(report.unpriced_requests, "request");
        notes.push(format!("The dollars leave out {requests} without a price."));
    }
    if !notes.is_empty() {
        page.note_lines(notes);
    }
}

fn source_name(source: &Source) -> String {
    match source {
        Source::System => "System prompt and tools".to_owned(),
        Source::Messages => "People's messages".to_owned(),
        Source::Replies => "The model's replies".to_owned(),
        Source::Summaries => "Summaries from compactions".to_owned(),
        Source::Tool(tool) => format!("Results of {}", clipped(tool, NAME_LENGTH)),
        Source::McpServer(server) => {
            format!("Results of MCP server {}", clipped(server, NAME_LENGTH))
        }
        Source::ToolResults => "Results of unnamed tools".to_owned(),
        Source::Unknown => "Not shown by the logs".to_owned(),
    }
}

/// The dearest sources by name, and then the rest as one.
fn source_rows(report: &ContextReport) -> Vec<(String, Tokens, Money)> {
    let row = |it: &SourceCost| (source_name(&it.key), it.tokens, it.usd);
    if report.sources.len() <= SOURCES_SHOWN {
        return report.sources.iter().map(row).collect();
    }
    let (shown, rest) = report.sources.split_at(SOURCES_SHOWN - 1);
    let others = (
        plural(rest.len(), "other source"),
        rest.iter().map(|it| it.tokens).sum(),
        rest.iter().map(|it| it.usd).sum(),
    );
    shown.iter().map(row).chain([others]).collect()
}

fn source_table(report: &ContextReport) -> Table {
    let mut table = Table::new(&["source", ">tokens sent", ">cost", ">share"]);
    for (name, tokens, usd) in source_rows(report) {
        let share = usd.share_of(report.prompt_usd);
        let cost = share.map_or("no price".to_owned(), |_| usd.to_string());
        table.row(&[&name, &tokens, &cost, &percent(share)]);
    }
    table
}

pub fn source_figure(report: &ContextReport) -> Option<Figure> {
    let bars = source_rows(report).into_iter().map(|(label, _, usd)| Bar {
        label,
        length: usd.usd(),
        value: usd.to_string(),
        color: Color::Blue,
        marks: Vec::new(),
    });
    (report.prompt_usd > Money::ZERO).then(|| Figure {
        title: "What the prompts cost, by source".to_owned(),
        chart: Chart::Bars(Bars {
            bars: bars.collect(),
            legend: Vec::new(),
        }),
        table: source_table(report),
    })
}

/// Adds the tool results that cost most to carry.
pub fn dearest_results(report: &ContextReport, zone: &TimeZone, page: &mut Page) {
    if report.dearest_results.is_empty() {
        return;
    }
    let zone_name = crate::zone::name(zone).unwrap_or_else(|| "local time".to_owned());
    let mut table = Table::new(&[
        "tool",
        "session",
        "first sent",
        ">tokens",
        ">times sent",
        ">cost",
    ]);
    for result in report.dearest_results.iter().take(RESULTS_SHOWN) {
        let start = result.start.map_or("-".to_owned(), |start| {
            start.local(zone).strftime("%Y-%m-%d %H:%M").to_string()
        });
        table.row(&[
            &clipped(result.tool.as_deref().unwrap_or("unnamed"), NAME_LENGTH),
            &session_prefix(&result.session),
            &start,
            &result.size,
            &result.requests,
            &result.usd,
        ]);
    }
    page.text(format!(
        "The single tool results that cost most to carry (times in {zone_name}):"
    ));
    page.table(table);
}

/// A session that is named by a UUID goes by its beginning, which `explain --session` takes too.
fn session_prefix(name: &str) -> String {
    match name.split_once('-') {
        Some((first, _)) if name.len() == 36 && first.len() == 8 => name.chars().take(13).collect(),
        _ => clipped(name, NAME_LENGTH),
    }
}

/// Adds one client's recommended limit, the cost at each limit, and what those figures assume.
pub fn limits(client: &ClientContext, page: &mut Page) {
    caution(client.agreement, page);
    verdict(client, page);
    if let Some(figure) = limit_figure(client, "as recorded") {
        page.figure(figure);
    }
    if !client.habits.is_empty() {
        let mut table = outcome_table("or else", ">times");
        for habit in &client.habits {
            outcome_row(&habit_name(habit), &habit.outcome, &mut table);
        }
        page.table(table);
    }
    let mut notes = Vec::new();
    if client.thresholds.iter().any(|it| it.setting.is_none()) {
        notes.push(format!(
            "* No setting of {} is known to give this limit safely.",
            client.title
        ));
        notes.extend(client.compaction.why_not_lower().map(str::to_owned));
    }
    notes.push(assumptions(&client.compaction));
    page.note_lines(notes);
}

fn verdict(client: &ClientContext, page: &mut Page) {
    let Some(advice) = &client.recommendation else {
        page.lead("No compaction limit is recommended");
        return page.text(without_limit(client));
    };
    page.lead(format!(
        "Compact at {} tokens, to save about {}",
        advice.over.in_thousands(),
        percent(advice.saving.usd.share_of(client.recorded_usd))
    ));
    page.text(format!(
        "That is an estimated {} of {}, for {}.",
        estimate(&advice.saving),
        client.recorded_usd,
        plural(advice.compactions, "more compaction")
    ));
    let mut setting = format!("{}: `{}`", capitalized(advice.place), advice.setting);
    setting.extend(advice.caveat.iter().map(|caveat| format!(". {caveat}")));
    page.text(setting);
    page.text(advice.catch());
}

/// Says so where the limit that would have paid is no lower than the one that the client has by now.
pub fn limit_in_use(client: &ClientContext) -> Option<String> {
    let limit = client
        .compaction
        .limit_in_use
        .filter(|_| client.is_limited)?;
    let next = limit.since.map_or(String::new(), |day| {
        format!(" To see whether a lower limit would pay, add `--since {day}`.")
    });
    Some(format!(
        "{} already seems to compact at about {} tokens.{next}",
        capitalized(client.title),
        limit.peak.in_thousands()
    ))
}

/// Why no limit is recommended, and what pays instead.
pub fn without_limit(client: &ClientContext) -> String {
    let model = &client.compaction;
    if client.is_mostly_unpriced {
        return "Most of its tokens have no price, so the advice is among their shares.".to_owned();
    }
    if let Some(sentence) = limit_in_use(client) {
        return sentence;
    }
    let reason = if client.thresholds.is_empty() {
        format!(
            "The largest prompt has only {} tokens.",
            model.largest_prompt
        )
    } else {
        "None that can be set, from 100,000 tokens up, clearly saves 2% or more.".to_owned()
    };
    match &client.by_hand {
        Some(habit) => format!(
            "{reason} But you can {}. That saves an estimated {} of {}. {LOSES_HISTORY}",
            habit.instruction,
            estimate(&habit.saving),
            client.recorded_usd
        ),
        None => reason,
    }
}

pub fn assumptions(model: &ClientModel) -> String {
    let (sizes, reread) = match (model.own_compactions, model.reread_is_measured) {
        (0, _) => (
            "These logs have no compaction, so the figures come from 11 real ones in Claude Code"
                .to_owned(),
            "",
        ),
        (count, measured) => (
            format!(
                "The figures come from {} in these logs",
                plural(count, "compaction")
            ),
            if measured {
                ""
            } else {
                ", but for the re-reading, which is that of 11 real ones in Claude Code"
            },
        ),
    };
    format!(
        "Each compaction is taken to leave {} tokens, to pay for a summary of up to {}, and to make the agent read {} again. {sizes}{reread}.",
        model.after, model.summary, model.reread
    )
}

fn habit_name(habit: &PricedHabit) -> String {
    let action = match habit.key {
        Habit::CompactAfterExpiry => "compact",
        Habit::FreshStartAfterExpiry => "start afresh",
        Habit::PruneAfterExpiry | Habit::Prune => "prune results",
    };
    match habit.idle {
        Some(idle) => format!("{action} after {idle} idle"),
        None => format!("{action} at any turn"),
    }
}

fn outcome_table(change: &str, count: &str) -> Table {
    Table::new(&[change, ">cost", ">vs recorded", ">context removed", count])
}

fn outcome_row(name: &str, outcome: &Outcome, table: &mut Table) {
    table.row(&[
        &name,
        &outcome.usd,
        &signed(Money::ZERO - outcome.saving.usd),
        &percent(outcome.removed_share),
        &outcome.compactions,
    ]);
}

/// `recorded` is the label of the client's cost with nothing changed.
pub fn limit_figure(client: &ClientContext, recorded: &str) -> Option<Figure> {
    let highest = client.thresholds.last()?.over;
    if client.recorded_usd == Money::ZERO {
        return None;
    }
    let recommended = client.recommendation.as_ref().map(|advice| advice.over);
    let mut table = outcome_table("compact at", ">compactions");
    for threshold in &client.thresholds {
        let mark = match &threshold.setting {
            None => "*",
            Some(_) if Some(threshold.over) == recommended => " (recommended)",
            Some(_) => "",
        };
        let name = format!("{}{mark}", threshold.over.in_thousands());
        outcome_row(&name, &threshold.outcome, &mut table);
    }
    table.row(&[&recorded, &client.recorded_usd, &"", &"", &""]);

    let place = |over: Tokens| over.0 as f64;
    let limits = client.thresholds.iter();
    let costs = limits
        .clone()
        .map(|it| (place(it.over), it.outcome.usd.usd()));
    let ticks = limits.map(|it| (place(it.over), format!("{}k", it.over.0 / 1_000)));
    let marks = recommended.map(|over| (place(over), "recommended".to_owned()));
    let level = Shape::Level(client.recorded_usd.usd());
    let plot = Plot {
        unit: Unit::Dollars,
        edges: vec![0.0, place(highest) * 1.1],
        ticks: ticks.collect(),
        axis: "compact at so many tokens",
        series: vec![
            Series::new(recorded, Color::Orange, level),
            Series::new(
                "with the limit (estimate)",
                Color::Blue,
                Shape::Line(costs.collect()),
            ),
            Series::new(
                "limit to set",
                Color::Green,
                Shape::Marks(Vec::from_iter(marks)),
            ),
        ],
    };
    Some(Figure {
        title: format!("Cost against the compaction limit in {}", name(client)),
        chart: Chart::Plot(plot),
        table,
    })
}
