//! A usage table's Parquet into rows of text. Each member of a struct or a map is a column of its
//! own, as `usage.input_tokens`.

use std::io;

use serde_json::{Map, Value};

use super::Row;
use super::parquet::Parquet;
use crate::read::Input;

/// A map whose keys are ids would give columns without end, and none of them is a count.
const MAX_MEMBERS: usize = 1_000;

/// The keys that lead to a cell, the first being its column's name.
pub(super) type Path = Vec<String>;

/// Only the rows show which keys a map has.
pub(super) fn paths(input: &Input<'_>) -> io::Result<Vec<Path>> {
    let file = Parquet::open(input)?;
    let columns = file.columns();
    let mut members = vec![Vec::new(); columns.len()];
    for row in file.rows(|name| columns.contains(&(name.to_owned(), true))) {
        let row = row?;
        for ((name, _), found) in columns.iter().zip(&mut members) {
            if let Some(Value::Object(object)) = row.get(name) {
                add_members(object, &mut vec![name], found);
            }
        }
    }
    let paths = columns
        .into_iter()
        .zip(members)
        .flat_map(|(column, members)| match column {
            (_, true) => members,
            (name, false) => vec![vec![name]],
        });
    Ok(paths.collect())
}

fn add_members<'a>(
    object: &'a Map<String, Value>,
    path: &mut Vec<&'a String>,
    found: &mut Vec<Path>,
) {
    for (key, value) in object {
        path.push(key);
        if let Value::Object(inner) = value {
            add_members(inner, path, found);
        } else if !value.is_null()
            && found.len() < MAX_MEMBERS
            && !found.iter().any(|it| it.iter().eq(path.iter().copied()))
        {
            found.push(path.iter().copied().cloned().collect());
        }
        path.pop();
    }
}

/// Rows with a cell for each of `paths`, of which only those at the places `used` are filled.
pub(super) fn rows(input: &Input<'_>, paths: &[Path], used: &[usize]) -> io::Result<Vec<Row>> {
    let cells = |row: Map<String, Value>| {
        let row = Value::Object(row);
        let mut cells = vec![Box::default(); paths.len()];
        for &place in used {
            cells[place] = text(paths[place].iter().fold(&row, |value, key| &value[key]));
        }
        cells
    };
    let rows = Parquet::open(input)?.rows(|name| used.iter().any(|&place| paths[place][0] == name));
    rows.map(|row| row.map(cells)).collect()
}

fn text(value: &Value) -> Box<str> {
    match (value, value.as_f64()) {
        (Value::Null, _) => Box::default(),
        (Value::String(text), _) => text.as_str().into(),
        // Six decimals cannot be taken for a group of thousands.
        (_, Some(number)) if value.is_f64() => format!("{number:.6}").into(),
        _ => value.to_string().into(),
    }
}
