//! The folder that Claude Code fills under `OTEL_LOG_RAW_API_BODIES=file:DIR`: a file for each request
//! and each response, and an index. Each is read as a span that holds a part of its call, and the
//! files' names tie the parts together.

use std::path::Path;

use super::dialect::Producer;
use super::facts::{Attribute, Encoded};
use super::{Collector, Item};
use crate::read::json::{self, Keys, Members, ParseError};
use crate::read::record::{Names, Refusal};
use crate::read::table::Export;
use crate::read::{Context, Detector, Format, Input, Log};

const SCOPE: &str = "claude-code-bodies";
const INDEX_LINES: Export = Export(|keys| keys.has("query_source") && keys.has("request_file"));

pub(super) const INDEX: Format = Format {
    name: "claude-code-bodies",
    detector: Detector::Head(|input, _| INDEX_LINES.is(input)),
    read: |input, context| super::read_rows(INDEX_LINES.rows(input), context, add_index_line),
    default_locations: &[],
};

pub(super) const BODY: Format = Format {
    name: INDEX.name,
    detector: Detector::Head(|input, _| Side::of(input).is_some()),
    read: read_body,
    default_locations: &[],
};

/// A request or a response.
struct Side {
    ending: &'static str,
    /// A key that its body has near its start.
    key: &'static str,
    kind: &'static str,
    /// The attributes for its body and for its file's name.
    attributes: [&'static str; 2],
}

const SIDES: [Side; 2] = [
    Side {
        ending: ".request.json",
        key: "model",
        kind: "api_request_body",
        attributes: ["request", "request_file"],
    },
    Side {
        ending: ".response.json",
        key: "role",
        kind: "api_response_body",
        attributes: ["response", "response_file"],
    },
];

impl Side {
    /// The side, and the file's name as the index has it, whatever was added by compressing it.
    fn of(input: &Input<'_>) -> Option<(&'static Side, String)> {
        let name = Path::new(&*input.name).file_name()?.to_str()?;
        SIDES.iter().find_map(|side| {
            let end = name.find(side.ending)? + side.ending.len();
            let is_body = Keys::of(&input.head).has(side.key);
            is_body.then(|| (side, name[..end].to_owned()))
        })
    }
}

fn add_index_line(line: &[u8], out: &mut Collector<'_>) -> Result<(), ParseError> {
    json::each_skimmed(line, out.strict, |members: Members<'_>| {
        add("api_request", super::attributes_of(members), out);
        Ok(())
    })
}

fn read_body(input: Input<'_>, context: &Context<'_>) -> Log {
    let Some((side, name)) = Side::of(&input) else {
        return Log::default();
    };
    let body = match input.whole() {
        Ok(body) => body,
        Err(cause) => return Log::refused(Refusal::Unreadable(cause.to_string())),
    };
    let values = [String::from_utf8_lossy(&body), name.into()].map(Encoded::Text);
    let attributes = side.attributes.into_iter().zip(values);
    let attributes = attributes.map(|(name, value)| Attribute::new(name, value));
    let names = &mut Names::default();
    let mut out = Collector::new(context, names);
    add(side.kind, attributes.collect(), &mut out);
    let mut log = Log::default();
    out.events
        .into_iter()
        .for_each(|event| event.add_to(&mut log, 1));
    log
}

fn add(kind: &'static str, mut attributes: Vec<Attribute<'_>>, out: &mut Collector<'_>) {
    attributes.push(Attribute::new("@event", Encoded::Text(kind.into())));
    out.add(Item {
        producer: Producer::of(SCOPE),
        scope: SCOPE,
        is_event: true,
        attributes: &attributes,
        resource: &[],
    });
}
