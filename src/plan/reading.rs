//! A body's blocks, as the readers' parser gives them, with their places in the JSON.

use serde_json::Value;

use crate::provider::Rules;
use crate::read::json::ParseError;
use crate::read::{Place, PlacedBlock, RawBody};
use crate::trace::Kind;
use crate::units::Ttl;

/// The parser takes several spellings of the key of a system prompt, and gives the first of each list.
const SYSTEM_KEYS: [&[&str]; 2] = [
    &["/system", "/system_instruction"],
    &[
        "/systemInstruction",
        "/systemInstruction/parts",
        "/system_instruction",
        "/system_instruction/parts",
    ],
];

pub struct Reading {
    /// In the order in which the server caches them.
    pub tools: Vec<PlacedBlock>,
    pub system: Vec<PlacedBlock>,
    pub history: Vec<PlacedBlock>,
    /// The marker on the request itself.
    pub top_marker: Option<Ttl>,
    /// The TTL of the breakpoint that some providers add themselves, unless it is turned off.
    pub implicit: Option<Ttl>,
    /// Whether the server holds part of the prompt.
    pub is_partial: bool,
}

impl Reading {
    pub fn of(body: &Value, rules: &Rules) -> Result<Reading, String> {
        Reading::parse(body, rules).map_err(|error| error.unplaced().reason)
    }

    fn parse(body: &Value, rules: &Rules) -> Result<Reading, ParseError> {
        let json = body.to_string();
        let raw: RawBody<'_> = serde_json::from_str(&json)?;
        let (head, history) = raw.placed_blocks()?;
        let (tools, mut system): (Vec<_>, Vec<_>) = head
            .into_iter()
            .partition(|placed| placed.block.kind == Kind::Tool);
        if rules.instructions_last {
            system.retain(|placed| placed.pointer != "/instructions");
        }
        for placed in &mut system {
            respell(placed, body);
        }
        Ok(Reading {
            tools,
            system,
            history,
            top_marker: raw.top_marker()?,
            implicit: raw.implicit()?,
            is_partial: raw.is_continued() || raw.has_stored_system(),
        })
    }

    /// The index of the last block of the history that a person or a tool wrote.
    pub fn input_end(&self) -> Option<usize> {
        let is_input = |it: &PlacedBlock| matches!(it.block.kind, Kind::Human | Kind::ToolResult);
        self.history.iter().rposition(is_input)
    }
}

/// The pointer of the string or list that holds a block, and the block's index in it.
pub fn holder_of(placed: &PlacedBlock) -> (&str, usize) {
    match (placed.block.place, placed.pointer.rsplit_once('/')) {
        (Place::Part(index), Some((list, _))) => (list, index),
        _ => (&placed.pointer, 0),
    }
}

/// Whether a block is just the text that stands at its place, so that it can be cut.
pub fn is_text(placed: &PlacedBlock, body: &Value) -> bool {
    let value = body.pointer(&placed.pointer).unwrap_or(&Value::Null);
    value.as_str().or(value["text"].as_str()) == Some(&placed.block.text)
}

fn respell(placed: &mut PlacedBlock, body: &Value) {
    let (holder, _) = holder_of(placed);
    let is_there =
        |key: &&&str| matches!(body.pointer(key), Some(Value::String(_) | Value::Array(_)));
    let keys = SYSTEM_KEYS.iter().find(|keys| keys[0] == holder);
    if let Some(key) = keys.and_then(|keys| keys.iter().find(is_there)) {
        placed.pointer = format!("{key}{}", &placed.pointer[holder.len()..]);
    }
}
