//! The names and sizes of tool results in a transcript, which tell `context` what made a prompt grow.
//!
//! Values are taken as raw JSON: none of this is needed for a bill, so none of it may fail a line.

use std::sync::LazyLock;

use foldhash::HashMap;
use memchr::memmem::Finder;
use xxhash_rust::xxh3::xxh3_64;

use super::Record;
use super::raw::Raw;
use super::record::Names;
use crate::trace::{Name, ToolResult};

/// A result with an image counts as no more than this, which is the text of as many tokens.
const IMAGE_BYTES: usize = 6_000;
/// The APIs allow no longer name for a tool.
const LONGEST_NAME: usize = 256;

/// The call of a tool, in a log that gives the result on a later line.
pub(super) struct Call {
    id: u64,
    tool: Name,
}

impl Call {
    /// Codex puts the `mcp__SERVER` of a tool's name into a `namespace`.
    pub fn new(
        id: Option<Raw<'_>>,
        namespace: Option<Raw<'_>>,
        name: Option<Raw<'_>>,
        names: &mut Names,
    ) -> Option<Call> {
        let name = tool_name(name?)?;
        let server = namespace.and_then(tool_name);
        let tool = match server.filter(|server| server.starts_with("mcp__")) {
            Some(server) => {
                let [server, name] = [server, name].map(|part| part.trim_matches('_'));
                names.get(&format!("{server}__{name}"))
            }
            None => names.get(name),
        };
        let id = xxh3_64(id?.0);
        Some(Call { id, tool })
    }
}

/// The result of the call with some id.
pub(super) struct Returned {
    id: Option<u64>,
    bytes: u32,
}

impl Returned {
    pub fn new(id: Option<Raw<'_>>, content: Option<Raw<'_>>) -> Returned {
        Returned {
            id: id.map(|Raw(id)| xxh3_64(id)),
            bytes: bytes(content),
        }
    }
}

/// A result in a log that names its tool beside it.
pub(super) fn result(name: Option<Raw<'_>>, content: Option<Raw<'_>>) -> Option<ToolResult> {
    Some(ToolResult {
        tool: tool_name(name?)?.into(),
        bytes: bytes(content),
    })
}

fn tool_name(Raw(json): Raw<'_>) -> Option<&str> {
    let name = str::from_utf8(json).ok()?.trim_matches('"');
    let is_name = (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with(['{', '[']);
    is_name.then_some(name)
}

fn bytes(content: Option<Raw<'_>>) -> u32 {
    static IMAGE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("image\","));
    let json = content.map_or(&[][..], |Raw(json)| json);
    // Inside a string a quote is escaped, so this finds only a block's type.
    let has_image = || json.starts_with(b"[") && IMAGE.find(json).is_some();
    if json.len() > IMAGE_BYTES && has_image() {
        return IMAGE_BYTES as u32;
    }
    json.len().try_into().unwrap_or(u32::MAX)
}

/// Matches the results of one log with their calls.
#[derive(Default)]
pub(super) struct ToolCalls {
    /// The record and the tool of each call that has no result yet.
    open: HashMap<u64, (usize, Name)>,
    results: Vec<(usize, ToolResult)>,
}

impl ToolCalls {
    /// Notes the calls of the reply that the record at this index bills, or will bill.
    pub fn called(&mut self, record: usize, calls: impl IntoIterator<Item = Call>) {
        let calls = calls.into_iter();
        self.open
            .extend(calls.map(|call| (call.id, (record, call.tool))));
    }

    pub fn returned(&mut self, results: impl IntoIterator<Item = Returned>) {
        for Returned { id, bytes } in results {
            if let Some((record, tool)) = id.and_then(|id| self.open.remove(&id)) {
                self.results.push((record, ToolResult { tool, bytes }));
            }
        }
    }

    /// Drops what was noted for a record that will not be made, since its reply was only a copy.
    pub fn forget(&mut self, record: usize) {
        self.open.clear();
        while self.results.pop_if(|last| last.0 == record).is_some() {}
    }

    pub fn finish(self, records: &mut [Record]) {
        for (record, result) in self.results {
            if let Some(record) = records.get_mut(record) {
                record.tool_results.push(result);
            }
        }
    }
}
