//! A page as one HTML file that loads nothing and runs nothing.

use std::io::{self, Write};

use super::chart::{self, NARROW, WIDE};
use super::page::spans;
use super::{Code, Figure, Item, Link, Page, Stat, Step, Table};
use crate::text::strip_control_chars;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// On a phone, a table with more columns than this gives each row a few lines of its own.
const PHONE_COLUMNS: usize = 3;

pub fn write(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    let title = match page.items.first() {
        Some(Item::Title(title, about)) => escaped(&format!("{title}: {about}")),
        _ => String::new(),
    };
    // The empty icon keeps a browser from asking a server for one.
    writeln!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<link rel=\"icon\" href=\"data:,\">\n\
         <style>\n{}{}</style>\n</head>\n<body>\n<main>",
        chart::stylesheet(),
        include_str!("page.css"),
    )?;
    items(out, page)?;
    writeln!(out, "</main>\n</body>\n</html>")
}

fn items(out: &mut dyn Write, page: &Page) -> io::Result<()> {
    for (index, item) in page.items.iter().enumerate() {
        match item {
            Item::Title(title, about) => writeln!(
                out,
                "<header>\n<h1>{}</h1>\n<p>{}</p>\n</header>",
                escaped(title),
                escaped(about)
            ),
            Item::Contents => contents(out, &page.items[index..]),
            Item::Heading(text) => {
                writeln!(out, "<h2 id=\"{}\">{}</h2>", anchor(text), escaped(text))
            }
            Item::Subheading(text) => writeln!(out, "<h3>{}</h3>", escaped(text)),
            Item::Terms(terms) => {
                let terms = terms.iter().map(|(term, meaning)| {
                    format!("<dt>{}</dt><dd>{}</dd>\n", escaped(term), prose(meaning))
                });
                writeln!(out, "<dl>\n{}</dl>", terms.collect::<String>())
            }
            Item::Lead(text) => writeln!(out, "<p class=\"lead\">{}</p>", prose(text)),
            Item::Text(text) => writeln!(out, "<p>{}</p>", prose(text)),
            Item::Note(text) => writeln!(out, "<p class=\"note\">{}</p>", prose(text)),
            Item::List(lines) => list(out, lines),
            Item::Stats(stats) => writeln!(out, "<ul class=\"stats\">\n{}</ul>", cards(stats)),
            Item::Steps(steps) => {
                writeln!(out, "<ol class=\"steps\">")?;
                steps.iter().try_for_each(|each| step(out, each))?;
                writeln!(out, "</ol>")
            }
            Item::Code(lines) => code(out, lines),
            Item::Links(all) => links(out, all),
            Item::Closed(title, details) => {
                writeln!(out, "<details>\n<summary>{}</summary>", escaped(title))?;
                items(out, details)?;
                writeln!(out, "</details>")
            }
            Item::Table(rows) => table(out, rows),
            Item::Figure(shown) => figure(out, shown),
            Item::Folds(rows, pages) => folds(out, rows, pages),
        }?;
    }
    Ok(())
}

fn escaped(text: &str) -> String {
    let entities = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&quot;"),
    ];
    entities
        .iter()
        .fold(strip_control_chars(text), |text, (sign, entity)| {
            text.replace(*sign, entity)
        })
}

fn prose(text: &str) -> String {
    let span = |(part, is_code)| {
        if is_code {
            format!("<code>{}</code>", escaped(part))
        } else {
            escaped(part).replace('\n', "<br>")
        }
    };
    spans(text).into_iter().map(span).collect()
}

fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

fn contents(out: &mut dyn Write, items: &[Item]) -> io::Result<()> {
    writeln!(out, "<nav>")?;
    for item in items {
        if let Item::Heading(text) = item {
            writeln!(out, "<a href=\"#{}\">{}</a>", anchor(text), escaped(text))?;
        }
    }
    writeln!(out, "</nav>")
}

fn links(out: &mut dyn Write, links: &[Link]) -> io::Result<()> {
    writeln!(out, "<ul class=\"links\">")?;
    for link in links {
        writeln!(
            out,
            "<li><a href=\"#{}\">{}</a>{}</li>",
            anchor(&link.target),
            escaped(&link.text),
            prose(&link.detail)
        )?;
    }
    writeln!(out, "</ul>")
}

fn list(out: &mut dyn Write, lines: &[String]) -> io::Result<()> {
    writeln!(out, "<ul>")?;
    for line in lines {
        writeln!(out, "<li>{}</li>", prose(line))?;
    }
    writeln!(out, "</ul>")
}

fn cards(stats: &[Stat]) -> String {
    let card = |stat: &Stat| {
        format!(
            "<li><span>{}</span> <strong>{}</strong> <p>{}</p></li>\n",
            escaped(&stat.label),
            escaped(&stat.value),
            prose(&stat.detail)
        )
    };
    stats.iter().map(card).collect()
}

fn step(out: &mut dyn Write, step: &Step) -> io::Result<()> {
    writeln!(
        out,
        "<li><h3>{}</h3> <strong>{}</strong>\n<div>\n<p>{}</p>",
        prose(&step.title),
        escaped(&step.worth),
        prose(&step.why)
    )?;
    if !step.parts.is_empty() {
        list(out, &step.parts)?;
    }
    writeln!(out, "<p><b>The catch:</b> {}</p>", prose(&step.catch))?;
    if let Some(lines) = &step.code {
        code(out, lines)?;
    }
    writeln!(out, "</div></li>")
}

fn code(out: &mut dyn Write, code: &Code) -> io::Result<()> {
    let note = code
        .note
        .as_ref()
        .map(|note| format!("<p>{}</p>", prose(note)));
    writeln!(
        out,
        "<div class=\"code\"><p>{}</p><pre>{}</pre>{}</div>",
        prose(&code.place),
        escaped(&code.lines.join("\n")),
        note.unwrap_or_default()
    )
}

fn table(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let is_broad = table.columns.len() > PHONE_COLUMNS;
    let row = |tag: &str, cells: &mut dyn Iterator<Item = &String>| {
        let cells = cells.zip(&table.columns).map(|(cell, column)| {
            let mut attributes = String::new();
            if !column.is_figure {
                attributes += " class=\"words\"";
            } else if is_broad && tag == "td" {
                attributes += &format!(" data-title=\"{}\"", escaped(&column.title));
            }
            format!("<{tag}{attributes}>{}</{tag}>", escaped(cell))
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let head = row("th", &mut table.columns.iter().map(|column| &column.title));
    let class = if is_broad { " class=\"broad\"" } else { "" };
    writeln!(out, "<table{class}>\n<thead>{head}</thead>\n<tbody>")?;
    for cells in &table.rows {
        writeln!(out, "{}", row("td", &mut cells.iter()))?;
    }
    writeln!(out, "</tbody>\n</table>")
}

fn figure(out: &mut dyn Write, figure: &Figure) -> io::Result<()> {
    let title = escaped(&figure.title);
    writeln!(out, "<figure>\n<figcaption>{title}</figcaption>")?;
    for (class, width) in [("wide", WIDE), ("narrow", NARROW)] {
        let svg = figure.chart.svg(width)?;
        writeln!(
            out,
            "<div class=\"{class}\" role=\"img\" aria-label=\"{title}\">{svg}</div>"
        )?;
    }
    writeln!(out, "<details>\n<summary>As a table</summary>")?;
    table(out, &figure.table)?;
    writeln!(out, "</details>\n</figure>")
}

/// A row's first cell is its name, and its last its worth. The others go under them.
fn folds(out: &mut dyn Write, table: &Table, pages: &[Page]) -> io::Result<()> {
    for (index, (row, page)) in table.rows.iter().zip(pages).enumerate() {
        let [name, middle @ .., value] = &row[..] else {
            continue;
        };
        let facts = middle.iter().zip(&table.columns[1..]);
        let facts = facts.filter(|(cell, _)| !["", "-"].contains(&cell.as_str()));
        let facts = facts.map(|(cell, column)| {
            let title = if column.is_figure { &column.title } else { "" };
            format!("<span>{} {}</span> ", escaped(cell), escaped(title))
        });
        writeln!(
            out,
            "<details class=\"fold\"{}>\n<summary><b>{}</b> <strong>{}</strong> <small>{}</small></summary>",
            if index == 0 { " open" } else { "" },
            escaped(name),
            escaped(value),
            facts.collect::<String>(),
        )?;
        // A browser opens a fold when a link leads to something inside it.
        let id = anchor(&format!("{} {}", table.columns[0].title, index + 1));
        writeln!(out, "<div id=\"{id}\">")?;
        items(out, page)?;
        writeln!(out, "</div>\n</details>")?;
    }
    Ok(())
}
