//! OpenAI's Responses API, where tools, reasoning, tool calls and their results are items beside
//! the messages. Gemini's Interactions API has the same form.

use serde_json::Value;

use super::content::{self, take};
use super::{messages, tools};
use crate::read::content_store::ParsedBlock;
use crate::read::json::ParseError;
use crate::trace::{Boundary, Content, Kind};
use crate::units::Ttl;

/// The type of an item that declares tools.
pub(super) const TOOLS_ITEM: &str = "additional_tools";
/// The keys of an item that never reach the model.
const BOOKKEEPING: [&str; 2] = ["status", "internal_chat_message_metadata_passthrough"];

/// Adds the tools of an item that opens the input, which stand where those of `tools` would.
pub(super) fn add_tools(mut item: Value, blocks: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    tools::add(take(&mut item, "tools"), blocks)
}

pub(super) fn add(
    mut item: Value,
    ttl: Ttl,
    blocks: &mut Vec<ParsedBlock>,
) -> Result<(), ParseError> {
    let name = match item["type"].as_str() {
        None if item["role"].is_null() && item["id"].is_string() => "item_reference",
        None | Some("message") => return messages::add(item, ttl, blocks),
        Some("function_call") => {
            blocks.push(content::tool_call(
                &item["call_id"],
                &item,
                Boundary::Message,
            ));
            return Ok(());
        }
        // These instruct the server. They hold no tokens, and no breakpoint falls on them.
        Some("configuration_update" | "compaction_trigger") => return Ok(()),
        Some(name) => name,
    };
    let kind = kind_of(name);
    let unknown_type = kind.is_none().then(|| name.into());
    let label = is_compaction(name).then(|| Content::COMPACTION.into());
    for key in BOOKKEEPING {
        take(&mut item, key);
    }
    let marker = content::take_marker(&mut item, ttl)?;
    let block = content::block(
        item,
        kind.unwrap_or(Kind::Assistant),
        Boundary::Message,
        ttl,
    )?;
    blocks.push(ParsedBlock {
        marker: marker.or(block.marker),
        label: label.or(block.label),
        unknown_type,
        ..block
    });
    Ok(())
}

fn kind_of(name: &str) -> Option<Kind> {
    Some(match name {
        "reasoning" | "thought" => Kind::Thinking,
        "item_reference" | "mcp_list_tools" | "model_output" => Kind::Assistant,
        // A message from another agent, or a summary, is input just as a person's message is.
        "agent_message" | "user_input" | "text" | "image" | "audio" | "video" | "document" => {
            Kind::Human
        }
        _ if is_compaction(name) => Kind::Human,
        TOOLS_ITEM => Kind::Other,
        "mcp_approval_request" => Kind::ToolUse,
        "mcp_approval_response" => Kind::ToolResult,
        _ if name.ends_with("_call") => Kind::ToolUse,
        _ if name.ends_with("_output") || name.ends_with("_result") => Kind::ToolResult,
        _ => return None,
    })
}

fn is_compaction(name: &str) -> bool {
    matches!(name, "compaction" | "compaction_summary")
}
