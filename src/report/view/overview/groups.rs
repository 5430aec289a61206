//! The tables by model, project and agent.

use super::{NO_BILLS, has_prices};
use crate::analysis::cost::Group;
use crate::analysis::overview::Overview;
use crate::report::words::{clipped, dollars, percent};
use crate::report::{Page, Table};

const ROWS: usize = 12;
pub const LONGEST_NAME: usize = 60;

/// The end of a project's path, from as few folders as tell it from every other project.
pub fn project_name(project: &str, overview: &Overview) -> String {
    let separators = project
        .trim_end_matches(['/', '\\'])
        .rmatch_indices(['/', '\\']);
    let mut ends = separators.map(|(at, _)| &project[at..]);
    let is_unique = |end: &&str| {
        let mut others = overview.projects.iter().filter(|it| it.key != project);
        !others.any(|other| other.key.ends_with(end))
    };
    let name = ends.find(is_unique).map_or(project, |end| &end[1..]);
    clipped(name, LONGEST_NAME)
}

pub fn tables(overview: &Overview, page: &mut Page) {
    if overview.cost.groups.is_empty() {
        return page.note(NO_BILLS);
    }
    let whole = |key: &str| clipped(key, LONGEST_NAME);
    table("model", &overview.cost.groups, whole, page);
    table(
        "project",
        &overview.projects,
        |key| project_name(key, overview),
        page,
    );
    table("agent", &overview.agents, whole, page);
}

fn table(by: &str, groups: &[Group], name: impl Fn(&str) -> String, page: &mut Page) {
    let mut table = Table::new(&[by, ">requests", ">hit rate", ">cost", ">saved by caching"]);
    for Group { key, totals, spend } in groups.iter().take(ROWS) {
        let saved = if has_prices(totals) && totals.hit_rate().is_some() {
            spend.saved_usd.to_string()
        } else {
            "-".to_owned()
        };
        let rate = percent(totals.hit_rate());
        table.row(&[
            &name(key),
            &totals.requests,
            &rate,
            &dollars(totals),
            &saved,
        ]);
    }
    page.table(table);
    if groups.len() > ROWS {
        let all = groups.len();
        page.note(format!(
            "The dearest {ROWS} of {all}. `cachereplay cost --by {by}` lists them all."
        ));
    }
}
