//! The one object that `--json` prints.

use std::io::{self, Write};

use serde::Serialize;

use crate::warning::Warning;

/// Keys are only ever added under one schema number.
const SCHEMA: u32 = 1;

pub fn write(out: &mut dyn Write, result: &impl Serialize, warnings: &[Warning]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        schema: u32,
        warnings: &'a [Warning],
        #[serde(flatten)]
        result: &'a T,
    }
    serde_json::to_writer_pretty(&mut *out, &Envelope { schema: SCHEMA, warnings, result })?;
    writeln!(out)
}
