use crate::analysis::check::Verdict;
use crate::report::words::{dollars, percent};
use crate::report::{Page, Table};
use crate::text::plural;

pub fn check(verdict: &Verdict) -> Page {
    let mut page = Page::default();
    let totals = &verdict.totals;
    let word = match (verdict.passed, verdict.passes.is_empty()) {
        (true, true) => "Measured",
        (true, false) => "Passed",
        (false, _) => "Failed",
    };
    page.lead(format!(
        "{word}: {}, hit rate {}, {}",
        plural(totals.requests, "request"),
        percent(totals.hit_rate()),
        dollars(totals)
    ));
    let mut table = Table::new(&["result", "check", "found"]);
    for (result, outcomes) in [("FAIL", &verdict.failures), ("ok", &verdict.passes)] {
        outcomes
            .iter()
            .for_each(|it| table.row(&[&result, &it.check, &it.message]));
    }
    if !table.rows.is_empty() {
        page.table(table);
    }
    if verdict
        .failures
        .iter()
        .any(|failure| failure.cause.is_some())
    {
        page.text("`cachereplay explain --show-text` shows what changed.");
    }
    if verdict
        .failures
        .iter()
        .any(|failure| failure.check == "drift")
    {
        page.text("If the drift is meant, write a new baseline with --save-baseline, or pass --cost-only.");
    }
    page
}
