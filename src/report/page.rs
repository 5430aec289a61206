//! A result as headings, sentences, tables and charts, for any writer.

use super::chart::Chart;
use crate::text::one_line;

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub items: Vec<Item>,
}

#[derive(Clone, Debug)]
pub enum Item {
    /// What a whole document is, and a line under that.
    Title(String, String),
    /// Links to the headings that follow, where a writer has links.
    Contents,
    Heading(String),
    Subheading(String),
    /// The answer, in a sentence or two.
    Lead(String),
    Text(String),
    /// A caveat or a method.
    Note(String),
    Table(Table),
    List(Vec<String>),
    /// Words, each with its meaning.
    Terms(Vec<(String, String)>),
    /// The few figures that a reader should leave with.
    Stats(Vec<Stat>),
    /// Things to do, in order.
    Steps(Vec<Step>),
    Code(Code),
    /// Ways to other parts of the document.
    Links(Vec<Link>),
    Figure(Figure),
    /// A table whose rows open, where a writer can, each to its page. A [`Link`] finds the third
    /// row under the title `session` as `session 3`.
    Folds(Table, Vec<Page>),
    /// Details under a title, which stay closed until the reader asks, where a writer can do that.
    Closed(String, Page),
}

/// One thing to do.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub title: String,
    /// What it gains, in a few words.
    pub worth: String,
    pub why: String,
    /// What it consists of, where that is several things.
    pub parts: Vec<String>,
    /// What it costs other than money.
    pub catch: String,
    pub code: Option<Code>,
}

/// Lines to copy. No writer wraps them in a way that a copy would keep.
#[derive(Clone, Debug)]
pub struct Code {
    /// Where they go, as the words that lead up to them.
    pub place: String,
    pub lines: Vec<String>,
    /// What else to know about them.
    pub note: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Link {
    pub text: String,
    /// A heading, or a row of [`Item::Folds`].
    pub target: String,
    /// What follows the link on its line.
    pub detail: String,
}

#[derive(Clone, Debug)]
pub struct Stat {
    pub label: String,
    pub value: String,
    pub detail: String,
}

/// A chart, and the table that stands in for it where nothing can be drawn.
#[derive(Clone, Debug)]
pub struct Figure {
    pub title: String,
    pub chart: Chart,
    pub table: Table,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub title: String,
    /// Figures are set to the right, and never wrapped.
    pub is_figure: bool,
}

impl Table {
    /// A title that begins with `>` heads a column of figures.
    pub fn new(titles: &[&str]) -> Table {
        let column = |title: &&str| Column {
            title: title.trim_start_matches('>').to_owned(),
            is_figure: title.starts_with('>'),
        };
        Table {
            columns: titles.iter().map(column).collect(),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: &[&dyn ToString]) {
        self.rows
            .push(cells.iter().map(|cell| cell.to_string()).collect());
    }
}

impl Stat {
    pub fn new(label: impl ToString, value: impl ToString, detail: impl ToString) -> Stat {
        Stat {
            label: label.to_string(),
            value: value.to_string(),
            detail: detail.to_string(),
        }
    }
}

/// The parts of a sentence, each with whether it is code, which stands between backticks.
pub fn spans(text: &str) -> Vec<(&str, bool)> {
    let parts: Vec<(&str, bool)> = text
        .split('`')
        .zip([false, true].into_iter().cycle())
        .collect();
    let is_sound = |&(part, is_code): &(&str, bool)| {
        !is_code || !(part.trim().is_empty() || part.contains('\n'))
    };
    let is_paired = parts.len() % 2 == 1 && !text.contains("``");
    if is_paired && parts.iter().all(is_sound) {
        parts
    } else {
        vec![(text, false)]
    }
}

/// A line break comes only from a view's list of lines, so that a name from a log cannot add one.
fn joined(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines
        .into_iter()
        .map(|line| one_line(line.as_ref()))
        .collect::<Vec<_>>()
        .join("\n")
}

impl Page {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.items.push(Item::Heading(text.into()));
    }

    pub fn subheading(&mut self, text: impl Into<String>) {
        self.items.push(Item::Subheading(text.into()));
    }

    pub fn closed(&mut self, title: impl Into<String>, details: Page) {
        self.items.push(Item::Closed(title.into(), details));
    }

    pub fn lead(&mut self, text: impl Into<String>) {
        self.items.push(Item::Lead(text.into()));
    }

    pub fn text(&mut self, text: impl AsRef<str>) {
        self.text_lines([text]);
    }

    pub fn note(&mut self, text: impl AsRef<str>) {
        self.note_lines([text]);
    }

    pub fn text_lines(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        self.items.push(Item::Text(joined(lines)));
    }

    pub fn note_lines(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        self.items.push(Item::Note(joined(lines)));
    }

    pub fn table(&mut self, table: Table) {
        self.items.push(Item::Table(table));
    }

    pub fn figure(&mut self, figure: Figure) {
        self.items.push(Item::Figure(figure));
    }
}
