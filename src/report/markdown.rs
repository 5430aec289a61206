//! A page as Markdown for a pull request. Each chart is given as its table.

use std::io::{self, Write};

use super::page::spans;
use super::{Code, Figure, Item, Link, Page, Stat, Step, Table};
use crate::text::{one_line, strip_control_chars};

/// A longer table is folded away.
const SHORT_TABLE: usize = 16;

pub fn write(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    writeln!(out, "{}", blocks(page))
}

fn blocks(page: &Page) -> String {
    let blocks: Vec<String> = page.items.iter().filter_map(block).collect();
    blocks.join("\n\n")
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
        Item::Stats(stats) => lines(&mut stats.iter().map(stat)),
        Item::Steps(steps) => lines(&mut steps.iter().zip(1..).map(step)),
        Item::Code(lines) => code(lines),
        Item::Links(links) => lines(
            &mut links
                .iter()
                .map(|Link { text, detail, .. }| format!("- {}{}", escaped(text), prose(detail))),
        ),
        Item::Table(table) => grid(table),
        Item::Folds(table, pages) => {
            let folds = table.rows.iter().zip(pages).map(|(row, page)| {
                let name = row.first().map_or("", String::as_str);
                format!(
                    "\n\n**{}**\n\n{}",
                    escaped(name),
                    closed("Details", &blocks(page))
                )
            });
            grid(table) + &folds.collect::<String>()
        }
        Item::Closed(title, details) => closed(title, &blocks(details)),
        Item::Figure(Figure { title, table, .. }) if table.rows.len() > SHORT_TABLE => {
            let rows = format!("{} rows", table.rows.len());
            format!("### {}\n\n{}", escaped(title), closed(&rows, &grid(table)))
        }
        Item::Figure(Figure { title, table, .. }) => {
            format!("### {}\n\n{}", escaped(title), grid(table))
        }
    })
}

fn stat(stat: &Stat) -> String {
    format!(
        "- {}: **{}** {}",
        escaped(&stat.label),
        escaped(&stat.value),
        prose(&stat.detail)
    )
}

fn step((step, number): (&Step, usize)) -> String {
    let mut blocks = vec![prose(&step.why)];
    blocks.extend(step.parts.iter().map(|part| format!("- {}", prose(part))));
    blocks.push(format!("*The catch:* {}", prose(&step.catch)));
    blocks.extend(step.code.as_ref().map(code));
    let body = blocks.join("\n\n");
    let indented = body
        .lines()
        .map(|line| format!("   {line}").trim_end().to_owned() + "\n");
    format!(
        "{number}. **{}: {}.**\n{}",
        prose(&step.title),
        escaped(&step.worth),
        indented.collect::<String>()
    )
}

/// The lines are indented and not fenced, since a name from a log could close a fence.
fn code(code: &Code) -> String {
    let lines = code
        .lines
        .iter()
        .map(|line| format!("\n    {}", one_line(line)));
    let note = code
        .note
        .as_ref()
        .map(|note| format!("\n\n{}", prose(note)));
    format!(
        "{}\n{}{}",
        prose(&code.place),
        lines.collect::<String>(),
        note.unwrap_or_default()
    )
}

/// The title stands inside HTML, where a backslash escapes nothing.
fn closed(title: &str, body: &str) -> String {
    let title = one_line(title).replace('&', "&amp;").replace('<', "&lt;");
    format!("<details><summary>{title}</summary>\n\n{body}\n\n</details>")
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
