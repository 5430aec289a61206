//! A page as Markdown for a pull request. Each chart is given as its table.

use std::io::{self, Write};

use super::page::spans;
use super::{Figure, Item, Page, Stat, Table};
use crate::text::{one_line, strip_control_chars};

/// A longer table is folded away.
const SHORT_TABLE: usize = 16;

pub fn write(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    let blocks: Vec<String> = page.items.iter().filter_map(block).collect();
    writeln!(out, "{}", blocks.join("\n\n"))
}

fn block(item: &Item) -> Option<String> {
    let lines = |lines: &mut dyn Iterator<Item = String>| lines.collect::<Vec<_>>().join("\n");
    Some(match item {
        Item::Contents => return None,
        Item::Title(title, about) => format!("# {}\n\n{}", escaped(title), escaped(about)),
        Item::Heading(text) => format!("## {}", escaped(text)),
        Item::Subheading(text) => format!("### {}", escaped(text)),
        Item::Terms(terms) => lines(
            &mut terms
                .iter()
                .map(|(term, meaning)| format!("- **{}**: {}", escaped(term), prose(meaning))),
        ),
        Item::Lead(text) => format!("**{}**", prose(text)),
        Item::Text(text) => prose(text),
        Item::Note(text) => format!("> {}", prose(text)),
        Item::List(items) => lines(&mut items.iter().map(|item| format!("- {}", prose(item)))),
        Item::Stats(stats) => lines(&mut stats.iter().map(
            |Stat {
                 label,
                 value,
                 detail,
             }| {
                format!(
                    "- {}: **{}** {}",
                    escaped(label),
                    escaped(value),
                    prose(detail)
                )
            },
        )),
        Item::Steps(steps) => lines(&mut steps.iter().zip(1..).map(|(step, number)| {
            let label = escaped(&step.label);
            let value = escaped(&step.value);
            format!("{number}. **{label}: {value}.** {}", prose(&step.detail))
        })),
        Item::Table(table) | Item::Folds(table, _) => grid(table),
        Item::Figure(Figure { title, table, .. }) if table.rows.len() > SHORT_TABLE => format!(
            "### {}\n\n<details><summary>{} rows</summary>\n\n{}\n\n</details>",
            escaped(title),
            table.rows.len(),
            grid(table)
        ),
        Item::Figure(Figure { title, table, .. }) => {
            format!("### {}\n\n{}", escaped(title), grid(table))
        }
    })
}

/// One line that is no markup, formula, link or mention.
fn escaped(text: &str) -> String {
    let mut line = String::new();
    for letter in one_line(text).chars() {
        if "\\`*_[]<>|~&#$".contains(letter) {
            line.push('\\');
        }
        line.push(letter);
    }
    // Hosts make links of these even when they are escaped, but not across a word joiner.
    let breaks = [
        ("#", "#&#8288;"),
        ("@", "@&#8288;"),
        ("://", ":&#8288;//"),
        ("www.", "www&#8288;."),
    ];
    breaks
        .iter()
        .fold(line, |line, (whole, broken)| line.replace(whole, broken))
}

fn prose(text: &str) -> String {
    let span = |(part, is_code)| {
        if is_code {
            format!("`{}`", strip_control_chars(part))
        } else {
            escaped(part)
        }
    };
    spans(text).into_iter().map(span).collect()
}

fn grid(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let columns = table.columns.iter();
    let head = columns
        .clone()
        .map(|column| escaped(&column.title))
        .collect();
    let rule = columns
        .map(|column| if column.is_figure { "--:" } else { "---" }.into())
        .collect();
    let body = table
        .rows
        .iter()
        .map(|cells| cells.iter().map(|cell| escaped(cell)).collect());
    [head, rule]
        .into_iter()
        .chain(body)
        .map(row)
        .collect::<Vec<_>>()
        .join("\n")
}
