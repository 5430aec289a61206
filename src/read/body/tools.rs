//! Tool definitions, in any dialect.

use serde_json::Value;

use super::content::{canonical, take, take_marker};
use crate::read::content_store::{ParsedBlock, Place};
use crate::read::json::ParseError;
use crate::trace::{Boundary, Kind, Name};
use crate::units::Ttl;

pub(super) fn add(tools: Value, blocks: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let mut tools: Vec<(usize, Value)> = match tools {
        Value::Array(tools) => tools.into_iter().enumerate().collect(),
        tool @ Value::Object(_) => vec![(0, tool)],
        _ => return Err("`tools` must be a list".into()),
    };
    tools.sort_by_key(|(_, tool)| joins_system_prompt(tool));
    for (index, mut tool) in tools {
        let placed = |tool| ParsedBlock {
            place: Place::Part(index),
            ..block(tool)
        };
        let marker = take_marker(&mut tool, Ttl::Short)?;
        // Gemini declares many functions in one tool.
        for key in ["functionDeclarations", "function_declarations"] {
            if let Value::Array(functions) = take(&mut tool, key) {
                blocks.extend(functions.into_iter().map(placed));
            }
        }
        // A deferred tool is outside the prefix until the model finds it.
        if tool["defer_loading"] != true && !tool.as_object().is_some_and(|keys| keys.is_empty()) {
            blocks.push(placed(tool));
        }
        if let Some(last) = blocks.last_mut() {
            last.marker = marker.or(last.marker);
        }
    }
    Ok(())
}

/// Turning on Anthropic's web search or fetch leaves the other tools cached, wherever it is listed.
fn joins_system_prompt(tool: &Value) -> bool {
    let kind = tool["type"].as_str().unwrap_or_default();
    tool["name"].is_string() && (kind.starts_with("web_search_") || kind.starts_with("web_fetch_"))
}

fn block(mut tool: Value) -> ParsedBlock {
    // Chat Completions and Converse wrap the definition.
    let wrapped = ["function", "toolSpec"].map(|key| take(&mut tool, key));
    let tool = wrapped.into_iter().find(Value::is_object).unwrap_or(tool);
    let label = tool["name"]
        .as_str()
        .or(tool["type"].as_str())
        .map(Name::from);
    ParsedBlock {
        label,
        ..ParsedBlock::new(Kind::Tool, Boundary::Block, canonical(tool))
    }
}
