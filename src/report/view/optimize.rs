use crate::analysis::optimize::Optimum;
use crate::report::words::{LIST_PRICES, agreement, caution, dollars, estimate, percent};
use crate::report::{Page, Table};

pub fn optimize(optimum: &Optimum) -> Page {
    let mut page = Page::default();
    let (best, recorded) = (dollars(&optimum.best), dollars(&optimum.recorded));
    let numbered = |steps: &[String]| {
        steps
            .iter()
            .zip(1..)
            .map(|(step, number)| format!("{number}. {step}"))
            .collect::<Vec<_>>()
    };
    caution(optimum.agreement, &mut page);
    if optimum.changes.is_empty() {
        page.lead(format!(
            "Nothing that was tried beats the recorded strategy, at {recorded}"
        ));
    } else {
        page.lead(format!(
            "{best} with these changes, against {recorded} as recorded"
        ));
        page.text_lines(numbered(&optimum.changes));
        page.text(format!("The saving is {}.", estimate(&optimum.saving)));
    }
    if !optimum.rejected.is_empty() {
        page.text_lines(
            [
                vec!["This came closest:".to_owned()],
                numbered(&optimum.rejected),
            ]
            .concat(),
        );
    }
    if !optimum.changes.is_empty() || !optimum.rejected.is_empty() {
        let mut table = Table::new(&["", ">sessions", ">recorded", ">changed", ">saving"]);
        for (name, fit) in [
            ("chosen on", Some(&optimum.chosen_on)),
            ("held out", optimum.held_out.as_ref()),
        ] {
            let Some(fit) = fit else { continue };
            let share = percent((fit.recorded_usd - fit.found_usd).share_of(fit.recorded_usd));
            table.row(&[
                &name,
                &fit.sessions,
                &fit.recorded_usd,
                &fit.found_usd,
                &share,
            ]);
        }
        page.table(table);
        match &optimum.held_out {
            None => {
                page.text("There are too few sessions to hold any out, so this may be a lucky fit.")
            }
            Some(fit) if fit.found_usd >= fit.recorded_usd => {
                page.text("It saves nothing on the held-out sessions, so it may be a lucky fit.")
            }
            Some(_) => {}
        }
    }
    if !optimum.removed_tokens.is_zero() {
        page.text(format!(
            "It removes {} tokens of context, so its cost is only an estimate.",
            optimum.removed_tokens
        ));
    }
    if let Some(checked) = optimum.agreement.filter(|it| !it.is_far()) {
        page.note(agreement(checked));
    }
    let floor = optimum.hindsight_usd.map_or(String::new(), |floor| {
        format!("No markers, TTLs or pings could bring the recorded prompts under {floor}. ")
    });
    page.note(format!("{floor}Costs are simulated. {LIST_PRICES}"));
    page
}
