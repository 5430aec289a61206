//! Gemini's `generateContent`.

use serde_json::Value;

use super::content::{self, take};
use crate::read::content_store::ParsedBlock;
use crate::read::json::ParseError;
use crate::trace::{Boundary, Kind};
use crate::units::{Tokens, Ttl};

/// The least that an explicit cache holds. A bill gives its real size.
const STORED_TOKENS: Tokens = Tokens(2_048);

/// Adds the name of an explicit cache, which stands in for the system prompt and the tools.
pub(super) fn add_cache(name: Value, blocks: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let block = ParsedBlock::new(Kind::System, Boundary::Block, serde_json::from_value(name)?);
    blocks.push(ParsedBlock {
        estimate: Some(STORED_TOKENS),
        ..block
    });
    Ok(())
}

pub(super) fn add(message: Value, blocks: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let role = if message["role"] == "model" {
        Kind::Assistant
    } else {
        Kind::Human
    };
    content::add(parts(message), role, Ttl::Short, blocks)?;
    content::mark_last(None, role, blocks);
    Ok(())
}

/// The API takes one part in place of a list, and its SDKs take text or parts in place of a message.
pub(super) fn parts(mut content: Value) -> Value {
    let is_message = content.get("parts").or(content.get("role")).is_some();
    match if is_message {
        take(&mut content, "parts")
    } else {
        content
    } {
        part @ Value::Object(_) => vec![part].into(),
        parts => parts,
    }
}
