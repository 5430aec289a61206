//! What fills the prompts, and what a compaction limit would save.

use super::{NO_PRICES, has_prices, recorded_label, with_share};
use crate::analysis::context::ClientContext;
use crate::analysis::overview::Overview;
use crate::report::Page;
use crate::report::view::context::{
    self, assumptions, dearest_results, limit_figure, name, source_figure, without_limit,
};
use crate::report::words::capitalized;
use crate::text::plural;

pub fn context(overview: &Overview, page: &mut Page) {
    let report = &overview.context;
    if !has_prices(&overview.strategies.recorded) {
        return page.note(NO_PRICES);
    }
    page.lead("Each request sends the whole conversation again, so whatever enters it is paid for at every later request. Compacting replaces older history by a summary.");
    if let Some(mut figure) = source_figure(report) {
        // Its last column holds shares of the prompts' cost, and a report's are all of the total.
        figure.table.columns.pop();
        figure.table.rows.iter_mut().for_each(|row| drop(row.pop()));
        page.figure(figure);
    }
    if report.estimates_sizes {
        page.note("These logs hold no prompts, so sizes come from the growth between bills.");
    }
    let mut results = Page::default();
    dearest_results(report, &overview.zone, &mut results);
    if !results.items.is_empty() {
        page.closed("The dearest tool results", results);
    }
    for client in report.clients.iter().filter(|it| context::has_prices(it)) {
        limits(client, overview, page);
    }
    page.note("`cachereplay context` also prices compacting or starting afresh after a pause, and pruning old results.");
}

fn limits(client: &ClientContext, overview: &Overview, page: &mut Page) {
    let mut details = Page::default();
    let recorded = recorded_label(overview.context.clients.len());
    if let Some(figure) = limit_figure(client, recorded) {
        details.figure(figure);
    }
    let mut notes = vec![assumptions(&client.compaction)];
    if client.thresholds.iter().any(|it| it.setting.is_none()) {
        notes.push(format!(
            "In the table, * marks a limit that no setting of {} is known to give safely.",
            client.title
        ));
    }
    details.note(notes.join(" "));
    let Some(advice) = &client.recommendation else {
        let title = format!("No compaction limit is recommended for {}", name(client));
        details.text(without_limit(client));
        return page.closed(title, details);
    };
    page.subheading(format!("A compaction limit for {}", name(client)));
    page.text(format!(
        "Compacting at {} tokens saves an estimated {}, with {}. A lower limit can save more, but leaves the model less of its history.",
        advice.over.in_thousands(),
        with_share(advice.saving.usd, overview),
        plural(advice.compactions, "more compaction"),
    ));
    page.text(format!(
        "{}: `{}`",
        capitalized(advice.place),
        advice.setting
    ));
    page.items.extend(details.items);
}
