//! OpenAI's Responses API, where reasoning, tool calls and their results are items beside messages.

use serde_json::Value;

use super::content::{self, take};
use super::{Items, RawBody, messages};
use crate::read::content_store::{Body, ContentStore, List, ParsedBlock};
use crate::read::json::ParseError;
use crate::trace::{Boundary, Kind};
use crate::units::Ttl;

pub(super) fn prompt(raw: &RawBody<'_>, store: &ContentStore) -> Result<Body, ParseError> {
    let (ttl, items) = (raw.ttl()?, raw.input.as_ref().map(Items::raw).unwrap_or_default());
    let (opening, history) = if raw.is_continued() {
        (List::default(), &items[..])
    } else {
        messages::opening(&items, ttl, store)?
    };
    let history =
        store.list(("input", ttl), history, |raw, drafts| item(raw.parse()?, ttl, drafts))?;
    Ok(Body {
        system: store.join(messages::system(raw.instructions.or(raw.system), store)?, opening),
        kept_system: opening,
        has_instructions: raw.instructions.is_some(),
        messages: Some(history),
        ..Body::default()
    })
}

fn item(mut item: Value, ttl: Ttl, drafts: &mut Vec<ParsedBlock>) -> Result<(), ParseError> {
    let kind = match item["type"].as_str() {
        None if item["role"].is_null() && item["id"].is_string() => Kind::Assistant,
        None | Some("message") => return messages::add(item, ttl, drafts),
        Some("function_call") => {
            drafts.push(content::tool_call(&item["call_id"], &item, Boundary::Message));
            return Ok(());
        }
        Some(name) if name.ends_with("_output") => Kind::ToolResult,
        Some(name) if name.ends_with("_call") => Kind::ToolUse,
        Some(_) => Kind::Assistant,
    };
    take(&mut item, "status");
    let marker = content::take_marker(&mut item, ttl)?;
    let draft = content::draft(item, kind, Boundary::Message, ttl)?;
    drafts.push(ParsedBlock { marker: marker.or(draft.marker), ..draft });
    Ok(())
}
