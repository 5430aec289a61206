//! A usage table's Parquet as batches. Each member of a struct or a map is a column of its own, as
//! `usage.input_tokens`.

use std::borrow::Cow;
use std::io;

use polars::prelude::PolarsResult;
use polars_arrow::array::{Array, PrimitiveArray, StructArray, Utf8ViewArray};
use polars_arrow::compute::utils::combine_validities_and;
use polars_arrow::datatypes::{ArrowDataType, Field as ArrowField};
use serde_json::Value;

use super::batch::{Batch, Cell, Column};
use crate::read::table::columns::{Field, Header};
use crate::read::table::parquet::{Parquet, Slice, guarded, value};
use crate::units::Time;

/// A map whose keys are ids would give columns without end, and none of them is a count.
const MAX_MEMBERS: usize = 1_000;

/// The keys that lead to a cell, the first being its column's name.
pub(super) type Path = Vec<String>;

/// Only the rows show which keys a map has, and which members of a struct are ever filled.
pub(super) fn paths(file: &mut Parquet) -> io::Result<Vec<Path>> {
    let mut paths = Vec::new();
    for field in file.fields().to_vec() {
        let mut path = vec![field.name.to_string()];
        if !value::is_object(&field.dtype) {
            paths.push(path);
            continue;
        }
        let mut found = Vec::new();
        for slice in file.slices(|name| name == field.name) {
            let array = slice?.column(&field.name)?;
            guarded(|| add_members(&*array, &mut path, &mut found))?;
            if Some(found.len()) == member_count(&field.dtype) {
                break;
            }
        }
        paths.append(&mut found);
    }
    Ok(paths)
}

/// How many members a type has, unless it holds a map.
fn member_count(dtype: &ArrowDataType) -> Option<usize> {
    match dtype {
        ArrowDataType::Struct(members) => members.iter().map(|it| member_count(&it.dtype)).sum(),
        _ => (!value::is_object(dtype)).then_some(1),
    }
}

/// Each member is null wherever its struct is.
fn members(parts: &StructArray) -> impl Iterator<Item = (&ArrowField, Box<dyn Array>)> {
    let members = parts.values().iter().map(|member| {
        if member.null_count() == member.len() {
            return member.clone();
        }
        member.with_validity(combine_validities_and(parts.validity(), member.validity()))
    });
    parts.fields().iter().zip(members)
}

fn add_members(array: &dyn Array, path: &mut Path, found: &mut Vec<Path>) -> PolarsResult<()> {
    if let Some(parts) = array.as_any().downcast_ref() {
        for (field, member) in members(parts) {
            path.push(field.name.to_string());
            add_members(&*member, path, found)?;
            path.pop();
        }
    } else if value::is_object(array.dtype()) {
        for row in 0..array.len() {
            add_keys(&value::at(array, row)?, path, found);
        }
    } else if array.null_count() < array.len() {
        add(path, found);
    }
    Ok(())
}

fn add_keys(value: &Value, path: &mut Path, found: &mut Vec<Path>) {
    match value {
        Value::Null => {}
        Value::Object(object) => {
            for (key, inner) in object {
                path.push(key.clone());
                add_keys(inner, path, found);
                path.pop();
            }
        }
        _ => add(path, found),
    }
}

fn add(path: &Path, found: &mut Vec<Path>) {
    if found.len() < MAX_MEMBERS && !found.contains(path) {
        found.push(path.clone());
    }
}

/// A batch with the columns that `header` uses.
pub(super) fn batch(slice: &Slice, paths: &[Path], header: &Header) -> io::Result<Batch> {
    let mut columns: Vec<Column> = paths.iter().map(|_| Column::Unread).collect();
    for name in slice.names() {
        let array = slice.column(name)?;
        for place in header.used().filter(|&place| paths[place][0] == name) {
            let is_time = [Field::Time, Field::Date]
                .iter()
                .any(|&field| header.place(field) == Some(place));
            columns[place] = guarded(|| column(&*array, &paths[place][1..], is_time))?;
        }
    }
    Ok(Batch {
        len: slice.len(),
        first_line: slice.rows_above() + 1,
        lines: Vec::new(),
        columns,
        is_complete: true,
    })
}

/// What `keys` lead to in each row of `array`.
fn column(array: &dyn Array, keys: &[String], is_time: bool) -> PolarsResult<Column> {
    if let Some((key, rest)) = keys.split_first()
        && let Some(parts) = array.as_any().downcast_ref()
        && let Some((_, member)) = members(parts).find(|(field, _)| field.name == key.as_str())
    {
        return column(&*member, rest, is_time);
    }
    if let Some(typed) = typed(array, is_time) {
        return Ok(typed);
    }
    let cell = |row| {
        let whole = value::at(array, row)?;
        Ok(text(keys.iter().fold(&whole, |value, key| &value[key])).into_owned())
    };
    let texts: Vec<String> = (0..array.len()).map(cell).collect::<PolarsResult<_>>()?;
    Ok(Column::Texts(Utf8ViewArray::from_slice_values(texts)))
}

fn typed(array: &dyn Array, is_time: bool) -> Option<Column> {
    use ArrowDataType::{Float64, Int32, Int64, Timestamp, UInt32, UInt64, Utf8View};
    macro_rules! integers {
        ($width:ty) => {{
            let numbers: &PrimitiveArray<$width> = array.as_any().downcast_ref()?;
            let wide = numbers
                .values_iter()
                .map(|&it| i128::from(it).try_into().ok());
            let wide = PrimitiveArray::<i64>::from_vec(wide.collect::<Option<_>>()?);
            Some(Column::Integers(
                wide.with_validity(numbers.validity().cloned()),
            ))
        }};
    }
    match array.dtype() {
        Utf8View | Int64 | Float64 => Column::of(array),
        Int32 => integers!(i32),
        UInt32 => integers!(u32),
        UInt64 => integers!(u64),
        Timestamp(unit, _) if is_time => {
            let ticks: &PrimitiveArray<i64> = array.as_any().downcast_ref()?;
            let nanos = value::nanos_in(*unit);
            let time = |ticks: Option<&i64>| {
                let millis = match nanos {
                    ..1_000_000 => ticks? / (1_000_000 / nanos),
                    _ => ticks?.checked_mul(nanos / 1_000_000)?,
                };
                jiff::Timestamp::from_millisecond(millis)
                    .ok()
                    .map(Time::from)
            };
            Some(Column::Times(ticks.iter().map(time).collect()))
        }
        _ => None,
    }
}

fn text(value: &Value) -> Cow<'_, str> {
    match (value, value.as_f64()) {
        (Value::Null, _) => Cow::default(),
        (Value::String(text), _) => text.into(),
        (_, Some(number)) if value.is_f64() => Cell::Real(number).text(),
        _ => value.to_string().into(),
    }
}
