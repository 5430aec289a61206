use crate::analysis::ceiling::Ceiling;
use crate::report::words::percent;
use crate::report::{Page, Table};

pub fn show_ceilings(rows: &[Ceiling], page: &mut Page) {
    if rows.is_empty() {
        return;
    }
    page.heading("Best-effort caches: the hit rate billed, and its ceiling if nothing were lost");
    let mut table = Table::new(&[">gap up to", ">requests", ">billed", ">ceiling"]);
    for row in rows {
        let end = row.up_to.map_or("longer".to_owned(), |end| end.to_string());
        table.row(&[
            &end,
            &row.requests,
            &percent(row.hit_rate),
            &percent(row.ceiling),
        ]);
    }
    page.table(table);
}
