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
    if all.compared == 0 {
        page.lead("Nothing to validate against");
        page.text("It takes a thread of two or more requests whose usage has cache counts. Log `response.usage` with each request.");
        return page;
    }
    page.lead(format!(
        "{} of {} predicted to the token",
        share(all.exact, all.compared),
        plural(all.compared, "cache read")
    ));
    let mut table = Table::new(&["requests", ">compared", ">exact", ">close"]);
    let providers = validation
        .providers
        .iter()
        .map(|(name, &score)| (format!("to {name}"), score));
    let providers = providers.filter(|_| validation.providers.len() > 1);
    for (name, score) in [
        ("all".to_owned(), all),
        ("that read something".to_owned(), validation.reading),
    ]
    .into_iter()
    .chain(providers)
    {
        table.row(&[
            &name,
            &score.compared,
            &share(score.exact, score.compared),
            &share(score.close, score.compared),
        ]);
    }
    page.table(table);
    if let Some(dollars) = blind_dollars(&all) {
        page.text(dollars);
    }
    page.note(
        "Each read is what the provider's simulated cache gives before the request's bill is looked at. Where the logs \
         hold no prompts, the prompt is guessed from earlier bills and the request's own size, time, model and TTL. \
         Close is within 1% of the prompt. The first request of a thread is not scored.",
    );
    page
}
