//! The tables by model, project and agent.

use super::{NO_BILLS, has_prices};
use crate::analysis::cost::Group;
use crate::analysis::overview::Overview;
use crate::report::words::{clipped, dollars, percent};
use crate::report::{Page, Table};

const ROWS: usize = 12;
pub const LONGEST_NAME: usize = 60;

/// A project's folder without the path to it, unless another project's folder has the same name.
pub fn project_name(project: &str, overview: &Overview) -> String {
    fn folder(path: &str) -> &str {
        path.rsplit(['/', '\\'])
            .find(|part| !part.is_empty())
            .unwrap_or(path)
    }
    let mut others = overview.projects.iter().filter(|it| it.key != project);
    let is_shared = others.any(|other| folder(&other.key) == folder(project));
    clipped(
        if is_shared { project } else { folder(project) },
        LONGEST_NAME,
    )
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
