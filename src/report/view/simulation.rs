use jiff::tz::TimeZone;

use crate::analysis::simulation::Simulation;
use crate::report::words::{LIST_PRICES, dollars, percent};
use crate::report::{Page, Table};
use crate::text::plural;

/// The totals, and the first `shown` requests.
pub fn simulation(simulation: &Simulation, shown: usize, zone: &TimeZone) -> Page {
    let mut page = Page::default();
    let totals = &simulation.totals;
    page.lead(format!(
        "{} for {}, simulated",
        dollars(totals),
        plural(totals.requests, "request")
    ));

    let mut sums = Table::new(&[
        "",
        ">uncached",
        ">read",
        ">written",
        ">output",
        ">hit rate",
        ">cost",
    ]);
    let billed = match simulation.billed {
        Some(bill) if bill.requests < totals.requests => format!("{} billed", bill.requests),
        _ => "billed".to_owned(),
    };
    for (name, totals) in [
        ("simulated", Some(totals)),
        (&billed, simulation.billed.as_ref()),
    ] {
        let Some(totals) = totals else { continue };
        let tokens = totals.tokens;
        sums.row(&[
            &name,
            &tokens.uncached,
            &tokens.read,
            &tokens.written(),
            &tokens.output,
            &percent(totals.hit_rate()),
            &dollars(totals),
        ]);
    }
    page.table(sums);
    if !simulation.removed_tokens.is_zero() {
        page.text(format!(
            "The strategy removes {} tokens of context, so the model sees less.",
            simulation.removed_tokens
        ));
    }

    let mut lines = Table::new(&[
        "start",
        "session",
        ">uncached",
        ">read",
        ">written",
        ">billed read",
        ">cost",
    ]);
    for line in simulation.requests.iter().take(shown) {
        let usage = line.simulated;
        let dash = || "-".to_owned();
        let session: String = line.session.chars().take(8).collect();
        let billed = line
            .billed
            .map_or_else(dash, |billed| billed.read.to_string());
        let usd = line.usd.map_or_else(dash, |usd| format!("{usd:.4}"));
        let start = line.start.local(zone).strftime("%F %T");
        lines.row(&[
            &start,
            &session,
            &usage.uncached,
            &usage.read,
            &usage.written(),
            &billed,
            &usd,
        ]);
    }
    page.table(lines);
    if simulation.requests.len() > shown {
        page.text(format!(
            "{} more: --all or --json lists every request.",
            simulation.requests.len() - shown
        ));
    }
    page.note(format!(
        "An estimate: `cachereplay validate` says how far to trust it on these logs. {LIST_PRICES}"
    ));
    page
}
