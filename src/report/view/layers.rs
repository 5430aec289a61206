//! The layers of each prompt.

use crate::analysis::layers::{LayerUse, Layout};
use crate::report::{Page, Table};
use crate::text::plural;

pub fn layers(layout: &Layout) -> Page {
    let mut page = Page::default();
    if layout.layers.is_empty() {
        page.lead("These logs show no system prompt");
        page.text("Record a request log to see its layers, or describe them with --profile.");
        return page;
    }
    let by_prompt = layout.layers.chunk_by(|a, b| a.prompt == b.prompt);
    for (prompt, layers) in layout.prompts.iter().zip(by_prompt) {
        if layout.prompts.len() > 1 {
            let requests = plural(prompt.requests, "request");
            page.heading(format!("Prompt {}, {requests}", prompt.name));
        }
        page.table(table(layers));
        if layers.iter().any(|layer| layer.begins.is_some()) {
            page.table(bounds(layers));
        }
    }
    page.note("In prompt order. A strategy selects layers by either of the first two columns.");
    if layout.layers.iter().all(|layer| layer.begins.is_none()) {
        page.note("Where the logs hold text, --show-text shows where each layer begins and ends.");
    }
    page
}

fn table(layers: &[LayerUse]) -> Table {
    let mut table = Table::new(&["layer", "changes", ">tokens", ">requests", ">versions"]);
    for layer in layers {
        let limits = match (layer.fresh, layer.pinned) {
            (true, true) => " (fresh, pinned)",
            (true, false) => " (fresh)",
            (false, true) => " (pinned)",
            (false, false) => "",
        };
        table.row(&[
            &format!("{}{limits}", layer.name),
            &layer.changes,
            &layer.tokens,
            &layer.requests,
            &layer.versions,
        ]);
    }
    table
}

fn bounds(layers: &[LayerUse]) -> Table {
    let mut table = Table::new(&["layer", "begins", "ends"]);
    for layer in layers {
        if let (Some(begins), Some(ends)) = (&layer.begins, &layer.ends) {
            table.row(&[&layer.name, begins, ends]);
        }
    }
    table
}
