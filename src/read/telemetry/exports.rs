//! The exports of Langfuse and LangSmith. A row is a span, and its columns are the attributes.

use super::dialect::Producer;
use super::{Collector, Item, attributes_of, read_rows};
use crate::read::json::{self, Members, ParseError};
use crate::read::table::{ColumnNames, Export};
use crate::read::{Context, Detector, Format, Input, Log};

/// Blob storage spells the columns in snake case, and the API and the UI in camel case.
fn has_any(columns: &ColumnNames, names: &[&str]) -> bool {
    names.iter().any(|name| columns.has_like(name))
}

const OBSERVATIONS: Export = Export(|columns| {
    ["id", "type", "trace_id"]
        .iter()
        .all(|it| columns.has_like(it))
        && has_any(columns, &["parent_observation_id", "usage_details"])
});

/// The older layout keeps the sessions in a table of their own.
const TRACES: Export = Export(|columns| {
    let own = ["id", "timestamp", "environment", "tags", "session_id"];
    own.iter().all(|name| columns.has_like(name)) && !has_any(columns, &["trace_id", "model"])
});

const RUNS: Export = Export(|columns| {
    ["id", "run_type"].iter().all(|name| columns.has_like(name))
        && has_any(columns, &["trace_id", "dotted_order", "parent_run_id"])
});

pub(super) const LANGFUSE: Format = Format {
    name: "langfuse",
    detector: Detector::Head(|input, _| OBSERVATIONS.is(input)),
    read: |input, context| read(OBSERVATIONS, "langfuse-export", input, context),
    default_locations: &[],
};

pub(super) const LANGFUSE_TRACES: Format = Format {
    detector: Detector::Head(|input, _| TRACES.is(input)),
    read: |input, context| read(TRACES, "langfuse-traces", input, context),
    ..LANGFUSE
};

pub(super) const LANGSMITH: Format = Format {
    name: "langsmith",
    detector: Detector::Head(|input, _| RUNS.is(input)),
    read: |input, context| read(RUNS, "langsmith-export", input, context),
    default_locations: &[],
};

fn read(export: Export, scope: &str, input: Input<'_>, context: &Context<'_>) -> Log {
    let rows = export.rows_spelled(input, &Producer::of(scope).columns());
    read_rows(rows, context, |row, out| add(scope, row, out))
}

fn add(scope: &str, row: &[u8], out: &mut Collector<'_>) -> Result<(), ParseError> {
    json::each_skimmed(row, out.strict, |row: Members<'_>| {
        if row.get("id").is_none() {
            return Err("a row has no `id`".into());
        }
        out.add(Item {
            producer: Producer::of(scope),
            scope,
            is_event: false,
            attributes: &attributes_of(row),
            resource: &[],
        });
        Ok(())
    })
}
