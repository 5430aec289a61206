//! A page as one HTML file that loads nothing and runs nothing.

use std::io::{self, Write};

use super::chart::{self, NARROW, WIDE};
use super::page::spans;
use super::{Figure, Item, Page, Stat, Table};
use crate::text::strip_control_chars;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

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
            Item::List(lines) => {
                let lines = lines
                    .iter()
                    .map(|line| format!("<li>{}</li>\n", prose(line)));
                writeln!(out, "<ul>\n{}</ul>", lines.collect::<String>())
            }
            Item::Stats(stats) => writeln!(out, "<ul class=\"stats\">\n{}</ul>", cards(stats)),
            Item::Steps(steps) => writeln!(out, "<ol class=\"steps\">\n{}</ol>", cards(steps)),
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

fn cards(stats: &[Stat]) -> String {
    let card = |Stat {
                    label,
                    value,
                    detail,
                }: &Stat| {
        let label = escaped(label);
        let value = escaped(value);
        let detail = prose(detail);
        format!("<li><span>{label}</span> <strong>{value}</strong> <p>{detail}</p></li>\n")
    };
    stats.iter().map(card).collect()
}

fn table(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let row = |tag: &str, cells: &mut dyn Iterator<Item = &String>| {
        let cells = cells.zip(&table.columns).map(|(cell, column)| {
            let class = if column.is_figure {
                ""
            } else {
                " class=\"words\""
            };
            format!("<{tag}{class}>{}</{tag}>", escaped(cell))
        });
        format!("<tr>{}</tr>", cells.collect::<String>())
    };
    let head = row("th", &mut table.columns.iter().map(|column| &column.title));
    writeln!(
        out,
        "<div class=\"table\" tabindex=\"0\"><table>\n<thead>{head}</thead>\n<tbody>"
    )?;
    table
        .rows
        .iter()
        .try_for_each(|cells| writeln!(out, "{}", row("td", &mut cells.iter())))?;
    writeln!(out, "</tbody>\n</table></div>")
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
        items(out, page)?;
        writeln!(out, "</details>")?;
    }
    Ok(())
}
