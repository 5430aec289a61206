use crate::analysis::unpriced::Shares;
use crate::report::words::percent;
use crate::report::{Page, Table};
use crate::text::plural;

/// The section on models without a price.
pub fn shares(shares: &Shares) -> Page {
    let mut page = Page::default();
    let requests = plural(shares.requests, "request");
    page.heading(format!(
        "{requests} without a price, in shares of their cost"
    ));
    let rest = if shares.whole {
        ""
    } else {
        ": they are in the other counts, but in none of the amounts"
    };
    page.text(format!(
        "Their dollars are unknown{rest}. {} of their prompt tokens are read from the cache.",
        percent(shares.hit_rate)
    ));
    for setting in shares.changes.iter().filter_map(|it| it.setting.as_ref()) {
        page.lead(setting);
    }
    if !shares.changes.is_empty() {
        let mut table = Table::new(&["change", ">saves", "effect"]);
        for change in &shares.changes {
            let saving = percent(Some(change.saving_share));
            table.row(&[&change.name, &saving, &change.effect]);
        }
        page.table(table);
    }
    if !shares.causes.is_empty() {
        let mut table = Table::new(&["cause of misses", ">lost", ">fix saves"]);
        for cause in &shares.causes {
            let lost = percent(Some(cause.lost_share));
            table.row(&[&cause.cause, &lost, &percent(cause.saving_share)]);
        }
        page.table(table);
    }
    let assumptions: Vec<String> = shares
        .models
        .iter()
        .map(|it| format!("{} has {}", it.model.escape_debug(), it.assumed))
        .collect();
    let alike = if shares.models.len() > 1 {
        ", and that input costs the same for each"
    } else {
        ""
    };
    page.note(format!(
        "The shares assume what reads, writes and output cost beside plain input: that {}{alike}. \
         Give a price with `--prices` to see dollars.",
        assumptions.join(", that ")
    ));
    page
}
