//! A page as text that fits 80 columns.

use std::io::{self, Write};

use clap::builder::styling::Style;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, TableStyle};

use super::{Figure, Item, Page, Stat, Table};

const WIDTH: u16 = 80;

pub fn write(out: &mut dyn Write, page: &Page, styled: bool) -> io::Result<()> {
    let [bold, dim] = [Style::new().bold(), Style::new().dimmed()]
        .map(|style| if styled { style } else { Style::new() });
    let items = page.items.iter().filter(|item| !matches!(item, Item::Contents));
    for (index, item) in items.enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        match item {
            Item::Heading(text) | Item::Subheading(text) | Item::Lead(text) => {
                writeln!(out, "{bold}{}{bold:#}", wrapped(text))?
            }
            Item::Text(text) => writeln!(out, "{}", wrapped(text))?,
            Item::Note(text) => writeln!(out, "{dim}{}{dim:#}", wrapped(text))?,
            Item::Table(table) | Item::Figure(Figure { table, .. }) | Item::Folds(table, _) => {
                writeln!(out, "{}", grid(table).trim_fmt())?
            }
            Item::Title(title, about) => {
                writeln!(out, "{}", wrapped(&format!("{title}: {about}")))?
            }
            Item::List(lines) => lines
                .iter()
                .try_for_each(|line| writeln!(out, "{}", wrapped(&format!("- {line}"))))?,
            Item::Terms(terms) => terms.iter().try_for_each(|(term, meaning)| {
                writeln!(out, "{}", wrapped(&format!("{term}: {meaning}")))
            })?,
            Item::Stats(stats) => writeln!(out, "{}", aligned(stats))?,
            Item::Steps(steps) => {
                for (Stat { label, value, detail }, number) in steps.iter().zip(1..) {
                    let (head, detail) =
                        (format!("{number}. {label}: {value}"), format!("   {detail}"));
                    writeln!(out, "{bold}{}{bold:#}\n{}", wrapped(&head), wrapped(&detail))?;
                }
            }
            Item::Contents => {}
        }
    }
    Ok(())
}

/// Text from a log, unable to move the cursor, change colours, reverse what follows it or spoil XML.
pub fn strip_control_chars(text: &str) -> String {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_harmful, "\u{fffd}")
}

/// Breaks lines between words. A longer word, such as a path, stays whole so that it can be copied.
pub fn wrapped(text: &str) -> String {
    let mut lines = Vec::new();
    for paragraph in strip_control_chars(text).lines() {
        let indent = &paragraph[..paragraph.len() - paragraph.trim_start().len()];
        let is_step =
            paragraph.split_once(". ").is_some_and(|(number, _)| number.parse::<u8>().is_ok());
        let (mut line, indent) = (indent.to_owned(), if is_step { "   " } else { indent });
        for word in paragraph.trim_start().split_inclusive(' ') {
            if line.len() > indent.len()
                && line.chars().count() + word.trim_end().chars().count() > WIDTH.into()
            {
                lines.push(std::mem::replace(&mut line, indent.to_owned()).trim_end().to_owned());
            }
            line.push_str(word);
        }
        lines.push(line);
    }
    lines.join("\n")
}

fn aligned(stats: &[Stat]) -> String {
    let widest = |part: fn(&Stat) -> &str| {
        stats.iter().map(|stat| part(stat).chars().count()).max().unwrap_or(0)
    };
    let (labels, values) = (widest(|stat| &stat.label), widest(|stat| &stat.value));
    let line = |Stat { label, value, detail }: &Stat| {
        wrapped(&format!("{label:labels$}  {value:>values$}  {detail}"))
    };
    stats.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn grid(table: &Table) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')))
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH)
        .set_header(table.columns.iter().map(|column| strip_control_chars(&column.title)))
        .add_rows(
            table
                .rows
                .iter()
                .map(|row| row.iter().map(|cell| strip_control_chars(cell).replace('\n', " "))),
        );
    for (shown, column) in grid.column_iter_mut().zip(&table.columns) {
        shown.set_padding((if shown.index == 0 { 0 } else { 2 }, 0));
        if column.is_figure {
            shown
                .set_constraint(ColumnConstraint::ContentWidth)
                .set_cell_alignment(CellAlignment::Right);
        }
    }
    grid
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_from_a_log_do_not_reach_the_terminal() {
        assert_eq!(super::strip_control_chars("a\x1b[2Jb\u{202e}\n"), "a\u{fffd}[2Jb\u{fffd}\n");
    }
}
