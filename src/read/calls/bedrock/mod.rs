//! Amazon Bedrock's model invocation logs, as S3 and CloudWatch Logs deliver them.

mod invocation;
mod large_bodies;

use large_bodies::LargeBodies;
use memchr::memmem;
use serde::Deserialize;

use super::{Calls, gateway};
use crate::read::json::{ParseError, Text};
use crate::read::table::{Export, Rows};
use crate::read::{Context, Detector, Format, Input, Log};
use crate::units::Time;

pub(super) const FORMAT: Format = Format {
    name: "bedrock",
    detector: Detector::Head(|input, _| delivery(input).is_some()),
    read,
    default_locations: &[],
};

/// `schemaType` would be surer, but newer records have it after their bodies.
const RECORDS: Export = Export(|columns| {
    let has_outcome = columns.has("input") || (columns.has("errorCode") && columns.has("identity"));
    columns.has("requestId") && columns.has("modelId") && has_outcome
});

const SUBSCRIPTION: Export = Export(|columns| columns.has("logEvents"));
/// The runs of a tracer have events too.
const QUERY: Export = Export(|columns| columns.has("events") && !columns.has("id"));

enum Delivery {
    Records,
    /// CloudWatch's events, in a list under this key, each with a record as its `message`.
    Events(&'static str),
    /// CloudWatch's export to S3, which puts a time before each record.
    TimedLines,
    /// No records, but a body that one of them names.
    LargeBody,
}

fn delivery(input: &Input<'_>) -> Option<Delivery> {
    let in_cloudwatch = if large_bodies::is_one(&input.name) {
        return Some(Delivery::LargeBody);
    } else if RECORDS.is(input) {
        return Some(Delivery::Records);
    } else if SUBSCRIPTION.is(input) {
        Delivery::Events("logEvents")
    } else if QUERY.is(input) {
        Delivery::Events("events")
    } else {
        after_time(&input.head).map(|_| Delivery::TimedLines)?
    };
    // Any service's log has these shapes. The first is the name of Bedrock's stream.
    let signs = ["aws/bedrock/modelinvocations", "ModelInvocationLog"];
    let has = |sign: &&str| memmem::find(&input.head, sign.as_bytes()).is_some();
    signs.iter().any(has).then_some(in_cloudwatch)
}

fn read(input: Input<'_>, context: &Context<'_>) -> Log {
    #[derive(Deserialize)]
    #[serde(expecting = "a log event")]
    struct Event<'a> {
        #[serde(borrow)]
        message: Text<'a>,
    }
    let bodies = LargeBodies::beside(&input.name);
    let add = |record: &[u8], calls: &mut Calls<'_>| {
        calls.each(record, |record, calls| {
            invocation::add(record, &bodies, calls)
        })
    };
    // CloudWatch and Bedrock each test a destination with a plain sentence.
    let add_message = |message: &[u8], calls: &mut Calls<'_>| match memchr::memchr(b'{', message) {
        Some(start) => add(&message[start..], calls),
        None => Ok(()),
    };
    let log = match delivery(&input) {
        None | Some(Delivery::LargeBody) => return Log::default(),
        Some(Delivery::Records) => super::read_rows(RECORDS.rows(input), context, add),
        Some(Delivery::Events(key)) => {
            super::read_rows(Rows::of_json(input, Some(key)), context, |row, calls| {
                let event: Event<'_> = serde_json::from_slice(row)?;
                add_message(event.message.as_bytes(), calls).map_err(super::within("message"))
            })
        }
        Some(Delivery::TimedLines) => {
            super::read_rows(Rows::of_lines(input), context, |line, calls| {
                let fault = || ParseError::from("expected a time, and then a record");
                add_message(after_time(line).ok_or_else(fault)?, calls)
            })
        }
    };
    gateway::finish(log, &invocation::LOSSES)
}

fn after_time(line: &[u8]) -> Option<&[u8]> {
    const LONGEST_TIME: usize = 40;
    let end = line.iter().take(LONGEST_TIME).position(|&it| it == b' ')?;
    str::from_utf8(&line[..end]).ok()?.parse::<Time>().ok()?;
    Some(&line[end..])
}
