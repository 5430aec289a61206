use crate::analysis::validate::{Score, Validation};
use crate::report::words::{percent, share};
use crate::report::{Page, Table};
use crate::text::plural;

/// The error of the predictions in dollars, where the models have a price.
pub fn blind_dollars(score: &Score) -> Option<String> {
    let Score {
        billed_usd,
        predicted_usd,
        absolute_error_usd,
        ..
    } = *score;
    let excess = (predicted_usd - billed_usd).share_of(billed_usd)?;
    Some(format!(
        "Predicted blind, these prompts cost {} {} than their bills. Request by request, the errors add up to {absolute_error_usd}, or {} of those bills.",
        percent(Some(excess.abs())),
        if excess > 0.0 { "more" } else { "less" },
        percent(absolute_error_usd.share_of(billed_usd)),
    ))
}

pub fn validate(validation: &Validation) -> Page {
    let mut page = Page::default();
    let all = validation.score;
    if all.compared + all.unread == 0 {
        page.lead("Nothing to validate against");
        page.text("It takes requests whose usage has cache counts, and either their bodies or a thread of two or more. Log `response.usage` with each request.");
        return page;
    }
    if all.compared == 0 {
        page.lead(format!(
            "No cache read was billed for {}, and none was predicted",
            plural(all.unread, "request")
        ));
    } else {
        show_scores(validation, &mut page);
    }
    if let Some(dollars) = blind_dollars(&all) {
        page.text(dollars);
    }
    page.note(
        "Each read is what the provider's simulated cache gives before the request's bill is looked at. Where the logs \
         hold no prompts, the prompt is guessed from earlier bills and the request's own size, time, model and TTL. \
         Close is within 1% of the prompt. The first request of a thread is scored only if its prompt is logged.",
    );
    page
}

fn show_scores(validation: &Validation, page: &mut Page) {
    let all = validation.score;
    page.lead(format!(
        "{} of {}, billed or predicted, matched to the token",
        share(all.exact, all.compared),
        plural(all.compared, "cache read")
    ));
    let mut table = Table::new(&["reads", ">compared", ">exact", ">close"]);
    let mut row = |name: &str, score: Score| {
        table.row(&[
            &name,
            &score.compared,
            &share(score.exact, score.compared),
            &share(score.close, score.compared),
        ]);
    };
    row("billed or predicted", all);
    row("billed", validation.reading);
    if validation.providers.len() > 1 {
        for (name, &score) in &validation.providers {
            row(&format!("at {name}"), score);
        }
    }
    page.table(table);
    if all.unread > 0 {
        page.text(format!(
            "{} read nothing, as predicted. That counts in the dollars, but not in the score.",
            plural(all.unread, "other request")
        ));
    }
}
