use crate::analysis::layers::Layout;
use crate::report::{Page, Table};

pub fn layers(layout: &Layout) -> Page {
    let mut page = Page::default();
    if layout.layers.is_empty() {
        page.lead("These logs show no system prompt");
        page.text("Record a request log to see its layers, or describe them with --profile.");
        return page;
    }
    let mut table = Table::new(&["layer", "changes", ">tokens", ">requests", ">versions"]);
    for layer in &layout.layers {
        table.row(&[
            &layer.name,
            &layer.changes,
            &layer.tokens,
            &layer.requests,
            &layer.versions,
        ]);
    }
    page.table(table);
    page.note("In prompt order. A strategy selects layers by either of the first two columns; --layers gives them your own names.");
    page
}
