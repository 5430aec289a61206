//! The exports of Langfuse and LangSmith. A row is a span, and its columns are the attributes.

use super::dialect::Producer;
use super::{Collector, Item, attributes_of, read_rows};
use crate::read::json::{self, Members, ParseError};
use crate::read::table::{ColumnNames, Export};
use crate::read::{Detector, Format};

/// Blob storage spells the columns in snake case, and the API and the UI in camel case.
fn has_any(columns: &ColumnNames, names: &[&str]) -> bool {
    names.iter().any(|name| columns.has(name))
}

const OBSERVATIONS: Export = Export(|columns| {
    columns.has("type")
        && has_any(columns, &["trace_id", "traceId"])
        && has_any(
            columns,
            &[
                "parent_observation_id",
                "parentObservationId",
                "usage_details",
                "usageDetails",
            ],
        )
});

/// The older layout keeps the sessions in a table of their own.
const TRACES: Export = Export(|columns| {
    ["id", "timestamp", "environment", "tags"]
        .iter()
        .all(|name| columns.has(name))
        && has_any(columns, &["session_id", "sessionId"])
        && !has_any(columns, &["trace_id", "traceId", "model"])
});

const RUNS: Export = Export(|columns| {
    columns.has("run_type")
        && columns.has("id")
        && has_any(columns, &["trace_id", "dotted_order", "parent_run_id"])
});

pub(super) const LANGFUSE: Format = Format {
    name: "langfuse",
    detector: Detector::Head(|input, _| OBSERVATIONS.is(input)),
    read: |input, context| {
        let parse = |row: &[u8], out: &mut Collector<'_>| add("langfuse-export", row, out);
        read_rows(OBSERVATIONS.rows(input), context, parse)
    },
    default_locations: &[],
};

pub(super) const LANGFUSE_TRACES: Format = Format {
    detector: Detector::Head(|input, _| TRACES.is(input)),
    read: |input, context| {
        let parse = |row: &[u8], out: &mut Collector<'_>| add("langfuse-traces", row, out);
        read_rows(TRACES.rows(input), context, parse)
    },
    ..LANGFUSE
};

pub(super) const LANGSMITH: Format = Format {
    name: "langsmith",
    detector: Detector::Head(|input, _| RUNS.is(input)),
    read: |input, context| {
        let parse = |row: &[u8], out: &mut Collector<'_>| add("langsmith-export", row, out);
        read_rows(RUNS.rows(input), context, parse)
    },
    default_locations: &[],
};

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
