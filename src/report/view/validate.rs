use crate::analysis::validate::Validation;
use crate::report::words::share;
use crate::report::{Page, Table};
use crate::text::plural;

pub fn validate(validation: &Validation) -> Page {
    let (mut page, all) = (Page::default(), validation.score);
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
    let providers = validation.providers.iter().map(|(name, &score)| (format!("to {name}"), score));
    let providers = providers.filter(|_| validation.providers.len() > 1);
    for (name, score) in
        [("all".to_owned(), all), ("that read something".to_owned(), validation.reading)]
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
    page.note(
        "Each read is predicted from earlier bills and the request's own size, time, model and TTL, before its bill is \
         looked at. Close is within 1% of the prompt. The first request of a thread is not scored.",
    );
    page
}
