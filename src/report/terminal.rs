//! A page as text that fits 80 columns.

use std::io::{self, Write};

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, TableStyle};

use super::{Code, Figure, Item, Page, Stat, Step, Table};
use crate::text::{one_line, strip_control_chars};

const WIDTH: u16 = 80;
const BOLD: &str = "\x1b[1m";
const DIM: &str = "\x1b[2m";
const PLAIN: &str = "\x1b[0m";

pub fn write(out: &mut dyn Write, page: &Page, styled: bool) -> io::Result<()> {
    let blocks: Vec<String> = page
        .items
        .iter()
        .filter_map(|item| block(item, styled))
        .collect();
    for line in blocks.join("\n\n").lines() {
        // A name may stand first in a table or after a wrap, and CI runners obey a line that
        // begins with two colons.
        if line.trim_start().starts_with("::") {
            writeln!(out, "{}", line.replacen(':', "\u{fffd}", 1))?;
        } else {
            writeln!(out, "{line}")?;
        }
    }
    Ok(())
}

fn block(item: &Item, styled: bool) -> Option<String> {
    let style = |code, text| {
        if styled {
            format!("{code}{text}{PLAIN}")
        } else {
            text
        }
    };
    let line = |text: &str| wrapped(&one_line(text));
    let lines: Vec<String> = match item {
        Item::Contents | Item::Links(_) | Item::Closed(..) => return None,
        Item::Heading(text) | Item::Subheading(text) | Item::Lead(text) => {
            vec![style(BOLD, line(text))]
        }
        Item::Text(text) => vec![wrapped(text)],
        Item::Note(text) => vec![style(DIM, wrapped(text))],
        Item::Table(table) | Item::Figure(Figure { table, .. }) | Item::Folds(table, _) => {
            vec![grid(table).trim_fmt()]
        }
        Item::Title(title, about) => vec![line(&format!("{title}: {about}"))],
        Item::List(items) => items
            .iter()
            .map(|item| line(&format!("- {item}")))
            .collect(),
        Item::Terms(terms) => terms
            .iter()
            .map(|(term, meaning)| line(&format!("{term}: {meaning}")))
            .collect(),
        Item::Stats(stats) => aligned(stats).map(|stat| line(&stat)).collect(),
        Item::Steps(steps) => {
            let steps = steps.iter().zip(1..).map(|(step, number)| {
                let head = line(&format!("{number}. {}: {}", step.title, step.worth));
                format!("{}\n{}", style(BOLD, head), step_body(step))
            });
            vec![steps.collect::<Vec<_>>().join("\n\n")]
        }
        Item::Code(lines) => code(lines, ""),
    };
    Some(lines.join("\n"))
}

fn step_body(step: &Step) -> String {
    const INDENT: &str = "   ";
    let parts = step.parts.iter().map(|part| format!("- {part}"));
    let sentences = [step.why.clone()]
        .into_iter()
        .chain(parts)
        .chain([format!("The catch: {}", step.catch)]);
    let mut lines: Vec<String> = sentences
        .filter(|sentence| !sentence.is_empty())
        .map(|sentence| wrapped(&format!("{INDENT}{}", one_line(&sentence))))
        .collect();
    lines.extend(step.code.iter().flat_map(|lines| code(lines, INDENT)));
    lines.join("\n")
}

fn code(code: &Code, indent: &str) -> Vec<String> {
    let sentence = |text: &String| wrapped(&format!("{indent}{}", one_line(text)));
    let lines = code
        .lines
        .iter()
        .map(|line| format!("{indent}    {}", one_line(line)));
    let note = code.note.as_ref().map(sentence);
    [sentence(&code.place)]
        .into_iter()
        .chain(lines)
        .chain(note)
        .collect()
}

/// Breaks lines between words. A longer word, such as a path, stays whole so that it can be copied.
pub fn wrapped(text: &str) -> String {
    let mut lines = Vec::new();
    for paragraph in strip_control_chars(text).lines() {
        let indent = &paragraph[..paragraph.len() - paragraph.trim_start().len()];
        let is_step = paragraph
            .split_once(". ")
            .is_some_and(|(number, _)| number.parse::<u8>().is_ok());
        let mut line = indent.to_owned();
        let indent = if is_step {
            "   ".to_owned()
        } else if paragraph.trim_start().starts_with("- ") {
            format!("{indent}  ")
        } else {
            indent.to_owned()
        };
        for word in paragraph.trim_start().split_inclusive(' ') {
            if line.len() > indent.len()
                && line.chars().count() + word.trim_end().chars().count() > WIDTH.into()
            {
                lines.push(
                    std::mem::replace(&mut line, indent.clone())
                        .trim_end()
                        .to_owned(),
                );
            }
            line.push_str(word);
        }
        lines.push(line);
    }
    lines.join("\n")
}

fn aligned(stats: &[Stat]) -> impl Iterator<Item = String> {
    let widest = |part: fn(&Stat) -> &str| {
        stats
            .iter()
            .map(|stat| part(stat).chars().count())
            .max()
            .unwrap_or(0)
    };
    let labels = widest(|stat| &stat.label);
    let values = widest(|stat| &stat.value);
    stats.iter().map(move |stat| {
        format!(
            "{:labels$}  {:>values$}  {}",
            stat.label, stat.value, stat.detail
        )
    })
}

fn grid(table: &Table) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')))
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH)
        .set_header(table.columns.iter().map(|column| one_line(&column.title)))
        .add_rows(
            table
                .rows
                .iter()
                .map(|row| row.iter().map(|cell| one_line(cell))),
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
