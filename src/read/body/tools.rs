//! Tool definitions, in any dialect.

use serde_json::Value;

use super::content::{canonical, take, take_marker};
use crate::read::content_store::ParsedBlock;
use crate::read::json::ParseError;
use crate::read::raw::Raw;
use crate::trace::{Boundary, Kind, Name};
use crate::units::Ttl;

pub(super) fn parse(raw: Raw<'_>, drafts: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let mut tools = match raw.parse()? {
        Value::Array(tools) => tools,
        tool @ Value::Object(_) => vec![tool],
        _ => return Err("`tools` must be a list".into()),
    };
    tools.sort_by_key(joins_system_prompt);
    for mut tool in tools {
        let marker = take_marker(&mut tool, Ttl::Short)?;
        // Gemini declares many functions in one tool.
        for key in ["functionDeclarations", "function_declarations"] {
            if let Value::Array(functions) = take(&mut tool, key) {
                drafts.extend(functions.into_iter().map(draft));
            }
        }
        // A deferred tool is outside the prefix until the model finds it.
        if tool["defer_loading"] != true && !tool.as_object().is_some_and(|keys| keys.is_empty()) {
            drafts.push(draft(tool));
        }
        if let Some(last) = drafts.last_mut() {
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

fn draft(mut tool: Value) -> ParsedBlock {
    // Chat Completions and Converse wrap the definition.
    let wrapped = ["function", "toolSpec"].map(|key| take(&mut tool, key));
    let tool = wrapped.into_iter().find(Value::is_object).unwrap_or(tool);
    let label = tool["name"].as_str().or(tool["type"].as_str()).map(Name::from);
    ParsedBlock { label, ..ParsedBlock::new(Kind::Tool, Boundary::Block, canonical(tool)) }
}
