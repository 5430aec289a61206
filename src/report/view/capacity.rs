use crate::analysis::capacity::Curve;
use crate::report::words::{dollars, percent};
use crate::report::{Page, Table};
use crate::text::plural;

const BAR: f64 = 30.0;

pub fn curve(result: &Curve) -> Page {
    let mut page = Page::default();
    page.lead(format!(
        "Hit rate by capacity, for {}: at most {}",
        plural(result.unbounded.requests, "request"),
        percent(result.unbounded.hit_rate())
    ));
    let mut table = Table::new(&[">capacity", ">hit rate", ">recomputed", ">cost", ""]);
    let points = result
        .curve
        .iter()
        .map(|point| (point.capacity.to_string(), &point.totals));
    for (capacity, totals) in points.chain([("no limit".to_owned(), &result.unbounded)]) {
        let bar = "█".repeat((totals.hit_rate().unwrap_or(0.0) * BAR).round() as usize);
        let recomputed = totals.tokens.prompt() - totals.tokens.read;
        table.row(&[
            &capacity,
            &percent(totals.hit_rate()),
            &recomputed,
            &dollars(totals),
            &bar,
        ]);
    }
    page.table(table);
    page.note(
        "Simulated. Capacity is in prompt tokens, for each model. Costs are at the models' list \
         prices, not those of a server.",
    );
    page
}
