//! CSV and Parquet into rows of text, through polars.

use std::io::Cursor;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use polars::prelude::{
    AnyValue, ArrowDataType, CsvEncoding, CsvReadOptions, DataFrame, ParquetReader, PolarsResult,
    SerReader, TimeUnit,
};

use super::Row;

/// The rows of `body`, each with one cell more than `width` to show a row that is too long.
pub(super) fn csv(body: &[u8], separator: u8, width: usize) -> Result<Vec<Row>, String> {
    // The file's own header may repeat a name, or leave one empty.
    let header: Vec<String> = (0..=width).map(|place| place.to_string()).collect();
    let header = header.join(&char::from(separator).to_string());
    let options = CsvReadOptions::default().with_infer_schema_length(Some(0));
    let options = options.map_parse_options(|options| {
        let options = options
            .with_separator(separator)
            .with_truncate_ragged_lines(true);
        options.with_encoding(CsvEncoding::LossyUtf8)
    });
    let text = Cursor::new([header.as_bytes(), b"\n", body].concat());
    // polars quotes the text around a fault, which may be a prompt.
    guarded(|| rows(&options.into_reader_with_file_handle(text).finish()?))
        .map_err(|_| "not valid CSV: a quote is left open, or stands inside a cell".to_owned())
}

/// Each column's name, and whether it is nested. A struct gives its fields, as `usage.input_tokens`.
pub(super) fn parquet_names(file: &[u8]) -> Result<Vec<(String, bool)>, String> {
    let schema = guarded(|| ParquetReader::new(Cursor::new(file)).schema())?;
    let names = schema.iter().flat_map(|(name, field)| match &field.dtype {
        ArrowDataType::Struct(inner) => inner
            .iter()
            .map(|inner| (format!("{name}.{}", inner.name), true))
            .collect(),
        _ => vec![(name.to_string(), false)],
    });
    Ok(names.collect())
}

/// The rows of the columns with these names, in their order in the file.
pub(super) fn parquet(file: &[u8], names: Vec<String>) -> Result<Vec<Row>, String> {
    guarded(|| {
        rows(
            &ParquetReader::new(Cursor::new(file))
                .with_columns(Some(names))
                .finish()?,
        )
    })
}

/// polars panics on some damaged files, and on column types that it was built without.
fn guarded<T>(read: impl FnOnce() -> PolarsResult<T>) -> Result<T, String> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("the file is damaged, or a column has a type that cannot be read".into()),
    }
}

fn rows(frame: &DataFrame) -> PolarsResult<Vec<Row>> {
    let row = |index| {
        frame
            .columns()
            .iter()
            .map(|column| column.get(index).map(text))
            .collect()
    };
    (0..frame.height()).map(row).collect()
}

fn text(value: AnyValue<'_>) -> Box<str> {
    let instant = |count: i64, nanos_each: i128| {
        Timestamp::from_nanosecond(i128::from(count) * nanos_each).ok()
    };
    let spelled = match value {
        AnyValue::Null => None,
        AnyValue::Date(days) => instant(days.into(), 86_400_000_000_000)
            .map(|time| TimeZone::UTC.to_datetime(time).date().to_string()),
        AnyValue::Datetime(count, unit, _) | AnyValue::DatetimeOwned(count, unit, _) => {
            let nanos_each = match unit {
                TimeUnit::Nanoseconds => 1,
                TimeUnit::Microseconds => 1_000,
                TimeUnit::Milliseconds => 1_000_000,
            };
            instant(count, nanos_each).map(|time| time.to_string())
        }
        // Six decimals cannot be taken for a group of thousands.
        AnyValue::Float64(number) => Some(format!("{number:.6}")),
        AnyValue::Float32(number) => Some(format!("{number:.6}")),
        AnyValue::Decimal(..) => value.extract::<f64>().map(|number| format!("{number:.6}")),
        AnyValue::Binary(bytes) => Some(
            str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), Into::into),
        ),
        other => Some(other.str_value().into_owned()),
    };
    spelled.unwrap_or_default().into()
}
