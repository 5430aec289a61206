//! OpenAI's Responses API, where reasoning, tool calls and their results are items beside messages.

use serde_json::Value;

use super::content::{self, take};
use super::messages;
use crate::read::content_store::ParsedBlock;
use crate::read::json::ParseError;
use crate::trace::{Boundary, Kind};
use crate::units::Ttl;

pub(super) fn add(
    mut item: Value,
    ttl: Ttl,
    blocks: &mut Vec<ParsedBlock>,
) -> Result<(), ParseError> {
    let kind = match item["type"].as_str() {
        None if item["role"].is_null() && item["id"].is_string() => Kind::Assistant,
        None | Some("message") => return messages::add(item, ttl, blocks),
        Some("function_call") => {
            blocks.push(content::tool_call(&item["call_id"], &item, Boundary::Message));
            return Ok(());
        }
        Some(name) if name.ends_with("_output") => Kind::ToolResult,
        Some(name) if name.ends_with("_call") => Kind::ToolUse,
        Some(_) => Kind::Assistant,
    };
    take(&mut item, "status");
    let marker = content::take_marker(&mut item, ttl)?;
    let block = content::block(item, kind, Boundary::Message, ttl)?;
    blocks.push(ParsedBlock { marker: marker.or(block.marker), ..block });
    Ok(())
}
