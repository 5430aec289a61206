//! A usage table's CSV into rows of text, through polars.

use std::io::{self, Cursor};

use polars::prelude::{CsvEncoding, CsvReadOptions, DataFrame, PolarsResult, SerReader};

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

/// polars panics on some damaged files.
pub(super) fn guarded<T>(read: impl FnOnce() -> PolarsResult<T>) -> io::Result<T> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(io::Error::other),
        Err(_) => Err(io::Error::other(
            "the file is damaged, or a column has a type that cannot be read",
        )),
    }
}

fn rows(frame: &DataFrame) -> PolarsResult<Vec<Row>> {
    let row = |index| {
        frame
            .columns()
            .iter()
            .map(|column| Ok(column.str()?.get(index).unwrap_or_default().into()))
            .collect()
    };
    (0..frame.height()).map(row).collect()
}
