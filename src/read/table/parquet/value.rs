//! One cell of a Parquet column as a JSON value.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use polars::prelude::{PolarsResult, polars_bail};
use polars_arrow::array::{
    Array, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray,
    PrimitiveArray, StructArray, Utf8ViewArray,
};
use polars_arrow::datatypes::{ArrowDataType, TimeUnit};
use polars_arrow::types::NativeType;
use serde_json::Value;

pub fn is_object(dtype: &ArrowDataType) -> bool {
    match dtype {
        ArrowDataType::Struct(_) | ArrowDataType::Map(..) => true,
        // polars gives most maps as lists of their entries.
        ArrowDataType::LargeList(item) => matches!(
            &item.dtype,
            ArrowDataType::Struct(parts) if parts.iter().map(|it| &*it.name).eq(["key", "value"])
        ),
        _ => false,
    }
}

pub fn at(array: &dyn Array, index: usize) -> PolarsResult<Value> {
    let any = array.as_any();
    Ok(if array.is_null(index) {
        Value::Null
    } else if let Some(texts) = any.downcast_ref::<Utf8ViewArray>() {
        texts.value(index).into()
    } else if let Some(whole) = integer(array, index) {
        of_integer(whole, array.dtype())
    } else if let Some(number) = native(array, index).or(native::<f32>(array, index).map(f64::from))
    {
        number.into()
    } else if let Some(flags) = any.downcast_ref::<BooleanArray>() {
        flags.value(index).into()
    } else if let Some(bytes) = any.downcast_ref::<BinaryViewArray>() {
        text(bytes.value(index)).into()
    } else if let Some(bytes) = any.downcast_ref::<FixedSizeBinaryArray>() {
        let bytes = bytes.value(index);
        bytes.try_into().map_or_else(|_| text(bytes), uuid).into()
    } else if let Some(parts) = any.downcast_ref::<StructArray>() {
        let members = parts.fields().iter().zip(parts.values());
        let members =
            members.map(|(field, part)| Ok((field.name.to_string(), at(&**part, index)?)));
        members.collect::<PolarsResult<_>>()?
    } else if let Some(lists) = any.downcast_ref::<ListArray<i64>>() {
        of_items(&*lists.value(index), array.dtype())?
    } else if let Some(maps) = any.downcast_ref::<MapArray>() {
        of_items(&*maps.value(index), array.dtype())?
    } else {
        polars_bail!(ComputeError: "a column has the type {:?}, which cannot be read", array.dtype())
    })
}

fn native<T: NativeType>(array: &dyn Array, index: usize) -> Option<T> {
    let numbers = array.as_any().downcast_ref::<PrimitiveArray<T>>()?;
    Some(numbers.value(index))
}

fn integer(array: &dyn Array, index: usize) -> Option<i128> {
    macro_rules! widened {
        ($($width:ty)*) => { None$(.or_else(|| native::<$width>(array, index).map(i128::from)))* };
    }
    widened!(i64 u64 i32 u32 i16 u16 i8 u8 i128)
}

/// Times, dates and decimals are stored as integers too.
fn of_integer(whole: i128, dtype: &ArrowDataType) -> Value {
    let instant = |nanos_each: i128| Timestamp::from_nanosecond(whole * nanos_each).ok();
    let spelled = match dtype {
        ArrowDataType::Decimal(_, scale) => {
            return (whole as f64 / 10f64.powi(*scale as i32)).into();
        }
        ArrowDataType::Date32 => instant(86_400_000_000_000)
            .map(|time| TimeZone::UTC.to_datetime(time).date().to_string()),
        ArrowDataType::Timestamp(unit, _) => {
            instant(nanos_in(*unit).into()).map(|time| time.to_string())
        }
        _ => return serde_json::Number::from_i128(whole).into(),
    };
    spelled.into()
}

pub fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Nanosecond => 1,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Second => 1_000_000_000,
    }
}

/// A list, or a map from the list of its entries.
fn of_items(items: &dyn Array, dtype: &ArrowDataType) -> PolarsResult<Value> {
    let items = (0..items.len()).map(|index| at(items, index));
    if !is_object(dtype) {
        return items.collect();
    }
    let member = |mut entry: Value| match (entry["key"].take(), entry["value"].take()) {
        (Value::String(key), value) => (key, value),
        (key, value) => (key.to_string(), value),
    };
    items.map(|entry| entry.map(member)).collect()
}

fn text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), Into::into)
}

fn uuid(bytes: [u8; 16]) -> String {
    let mut text = format!("{:032x}", u128::from_be_bytes(bytes));
    for place in [20, 16, 12, 8] {
        text.insert(place, '-');
    }
    text
}
